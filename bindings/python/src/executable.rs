//! A compiled graph, called on arrays.

use fuselift::{Backend, CompileOptions, FeatureSet, Result, View, ViewMut};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use smallvec::SmallVec;

use crate::arrays::{Array, to_numpy};
use crate::error::{guarded, one_of};
use crate::explain::Explanation;
use crate::graph::Graph;

/// A call whose ops have at most this many elements in all keeps the GIL: getting it back from
/// another thread would take far longer than the call.
const BRIEF_ELEMENTS: i64 = 1 << 15;

#[pyclass(frozen, module = "fuselift._native")]
pub struct Executable {
    pub compiled: fuselift::Executable,
    /// A call is brief if no axis of an input is longer than this.
    brief_extent: Option<usize>,
}

/// The options of `fuselift run`, by the same names. 0 threads are all.
pub fn compile_options(
    backend: &str,
    features: &str,
    threads: usize,
    fuse: bool,
    fast_math: bool,
) -> PyResult<CompileOptions> {
    use Backend::*;
    let backends = [("auto", Auto), ("cranelift", Cranelift), ("x86", X86), ("interpreter", Interpreter)];
    let feature_sets = [
        ("host", FeatureSet::host()),
        ("avx512", FeatureSet::Avx512),
        ("avx2", FeatureSet::Avx2),
        ("baseline", FeatureSet::BASELINE),
    ];
    let options = CompileOptions::new().threads(threads).fuse(fuse).fast_math(fast_math);
    Ok(options.backend(one_of("back end", backend, backends)?).features(one_of("feature set", features, feature_sets)?))
}

fn brief_extent(graph: &fuselift::Graph) -> Option<usize> {
    let inputs = &graph.signature().inputs;
    let is_brief = |extent: &usize| {
        let value_of = |symbol: &fuselift::ir::Symbol| (!symbol.is_signed()).then_some(*extent as i64);
        let add = |total: i64, node| {
            let mut sizes = graph.ty(node).shape.iter().map(|size| size.evaluate(&value_of));
            let elements = sizes.try_fold(1, |product: i64, size| product.checked_mul(size?))?;
            total.checked_add(elements).filter(|&total| total <= BRIEF_ELEMENTS)
        };
        graph.nodes().try_fold(0, add).is_some()
    };
    let gives_sizes = inputs.iter().flat_map(|input| &input.host_values).any(|symbol| !symbol.is_signed());
    [4096, 1024, 256, 64, 16, 4].into_iter().find(is_brief).filter(|_| !gives_sizes)
}

impl Executable {
    /// Runs `work` on these inputs, without the GIL unless it is brief.
    #[inline]
    pub fn run<T: Send>(
        &self,
        py: Python<'_>,
        inputs: &[View],
        work: impl FnOnce(&fuselift::Executable) -> Result<T> + Send,
    ) -> PyResult<T> {
        let is_within = |extent| inputs.iter().flat_map(View::shape).all(|&size| size <= extent);
        match self.brief_extent.is_some_and(is_within) {
            true => guarded(|| work(&self.compiled)),
            false => guarded(|| py.detach(|| work(&self.compiled))),
        }
    }

    fn borrow_inputs<'py>(&self, objects: &[Bound<'py, PyAny>]) -> PyResult<SmallVec<[Array<'py>; 4]>> {
        let arrays: SmallVec<[Array; 4]> = objects.iter().map(Array::borrow).collect::<PyResult<_>>()?;
        for (array, input) in arrays.iter().zip(&self.compiled.signature().inputs) {
            if array.dtype != input.ty.dtype {
                let (name, wanted, dtype, shape) = (&input.name, &input.ty, array.dtype, &array.shape);
                return Err(PyTypeError::new_err(format!("input `{name}` must be {wanted}, not {dtype}{shape:?}")));
            }
        }
        Ok(arrays)
    }
}

pub fn views<'a>(arrays: &'a [Array]) -> PyResult<SmallVec<[View<'a>; 4]>> {
    arrays.iter().map(Array::view).collect()
}

#[pymethods]
impl Executable {
    #[new]
    #[pyo3(signature = (graph, *, backend = "auto", features = "host", threads = 0, fuse = true, fast_math = false))]
    fn new(
        graph: &Bound<'_, Graph>,
        backend: &str,
        features: &str,
        threads: usize,
        fuse: bool,
        fast_math: bool,
    ) -> PyResult<Executable> {
        let options = compile_options(backend, features, threads, fuse, fast_math)?;
        let (py, graph) = (graph.py(), &graph.get().0);
        let compiled = guarded(|| py.detach(|| fuselift::Executable::compile(graph, &options)))?;
        Ok(Executable { compiled, brief_extent: brief_extent(graph) })
    }

    /// Runs it, into new NumPy arrays.
    fn call<'py>(&self, py: Python<'py>, inputs: Vec<Bound<'py, PyAny>>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let arrays = self.borrow_inputs(&inputs)?;
        let inputs = views(&arrays)?;
        let outputs = self.run(py, &inputs, |compiled| compiled.call(&inputs))?;
        outputs.into_iter().map(|tensor| to_numpy(py, tensor)).collect()
    }

    /// Runs it, into arrays that may overlap the inputs but not each other.
    fn call_into(&self, py: Python<'_>, inputs: Vec<Bound<'_, PyAny>>, outputs: Vec<Bound<'_, PyAny>>) -> PyResult<()> {
        let arrays = self.borrow_inputs(&inputs)?;
        let inputs = views(&arrays)?;
        let targets: SmallVec<[Array; 2]> = outputs.iter().map(Array::borrow).collect::<PyResult<_>>()?;
        let mut outputs: SmallVec<[ViewMut; 2]> = targets.iter().map(Array::view_mut).collect::<PyResult<_>>()?;
        let outputs = outputs.as_mut_slice();
        self.run(py, &inputs, |compiled| compiled.call_into(&inputs, outputs))
    }

    /// Reports on the kernels of a call on these inputs.
    #[pyo3(signature = (*inputs, timing = true))]
    fn explain(&self, py: Python<'_>, inputs: Vec<Bound<'_, PyAny>>, timing: bool) -> PyResult<Explanation> {
        let arrays = self.borrow_inputs(&inputs)?;
        Explanation::of(py, &self.compiled, &views(&arrays)?, timing)
    }
}
