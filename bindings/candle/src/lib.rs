//! Fused functions over [candle](candle_core) tensors on the CPU, with gradients.
//!
//! Write a formula once, over fuselift's [`Value`]s, and call it on any number of tensors. They are
//! read where they are, at any layout, and the results take part in candle's `backward`.
//!
//! ```
//! use candle_core::{Device, Tensor, Var};
//! use fuselift_candle::Fused;
//!
//! let swiglu = Fused::new("swiglu", |inputs| vec![inputs[0].silu() * inputs[1]]);
//!
//! let gate = Var::new(&[[0.0_f32, 100.0], [-100.0, 0.0]], &Device::Cpu)?;
//! let up = Tensor::new(&[2.0_f32, 3.0], &Device::Cpu)?;
//! let y = swiglu.call(&[&gate, &up])?.remove(0);
//! assert_eq!(y.to_vec2::<f32>()?[0], [0.0, 300.0]);
//!
//! let gradients = y.sum_all()?.backward()?;
//! assert_eq!(gradients.get(&gate).unwrap().to_vec2::<f32>()?[0], [1.0, 3.0]);
//! # Ok::<(), candle_core::Error>(())
//! ```

mod autograd;
mod function;
mod memo;
mod storage;

use std::fmt;
use std::sync::Arc;

use candle_core::{Error, Result, Tensor};
pub use fuselift;
use fuselift::ir::Dim;
pub use fuselift::ir::Value;
use fuselift::{Builder, CompileOptions, DType, Graph};

use function::Function;
use memo::Memo;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/frameworks.md")]
struct Manual;

/// A function of candle tensors that runs as fused kernels. Any number of threads may call it at once.
///
/// It runs on the rayon pool that it is called from, as candle's own ops do, and starts no thread.
/// The dtypes are `u8`, `u32`, `i16`, `i32`, `i64`, `bf16`, `f16`, `f32` and `f64`. candle has no
/// bool: its masks are `u8`, so a bool output becomes one, and `mask.ne(0)` reads one.
///
/// The backward function is compiled when `backward` first needs it. Its results are detached, so
/// there are no second derivatives.
pub struct Fused {
    name: String,
    definition: Definition,
    options: CompileOptions,
    functions: Memo<Vec<(DType, Vec<Size>)>, Function>,
}

enum Definition {
    Formula(Box<Formula>),
    Graph(Graph),
}

type Formula = dyn for<'b> Fn(&[Value<'b>]) -> Vec<Value<'b>> + Send + Sync;

/// What a formula is told of a size.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Size {
    One,
    /// The position among the distinct other sizes of a call.
    Distinct(usize),
}

impl Fused {
    /// A function that computes `formula`, from a value for each tensor to a value for each result.
    ///
    /// The formula sees dtypes, ranks, which sizes are 1 and which are equal. It is traced once for
    /// each combination of those, so what changes between calls must be a tensor, 0-d for a scalar.
    pub fn new(name: &str, formula: impl for<'b> Fn(&[Value<'b>]) -> Vec<Value<'b>> + Send + Sync + 'static) -> Fused {
        Fused::defined_by(name.into(), Definition::Formula(Box::new(formula)))
    }

    /// A function with the graph's own signature: from the builder, the text form or ONNX.
    pub fn from_graph(graph: Graph) -> Fused {
        Fused::defined_by(graph.signature().name.clone(), Definition::Graph(graph))
    }

    /// The same function, compiled with these options.
    #[must_use]
    pub fn with_options(self, options: CompileOptions) -> Fused {
        Fused { options, functions: Memo::default(), ..self }
    }

    /// Runs it, into new contiguous tensors.
    pub fn call(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let wrap = |error: fuselift::Error| Error::wrap(error.context(format_args!("`{}`", self.name)));
        let function = self.function_for(inputs).map_err(wrap)?;
        let outputs = storage::run(&function.forward, inputs).map_err(wrap)?;
        autograd::record(function, inputs, outputs)
    }

    fn defined_by(name: String, definition: Definition) -> Fused {
        Fused { name, definition, options: CompileOptions::new(), functions: Memo::default() }
    }

    fn function_for(&self, inputs: &[&Tensor]) -> fuselift::Result<Arc<Function>> {
        let formula = match &self.definition {
            Definition::Graph(graph) => {
                return self.functions.get_or_make(Vec::new(), |_| Function::compile(graph.clone(), &self.options));
            }
            Definition::Formula(formula) => formula,
        };
        self.functions.get_or_make(abstract_types(inputs)?, |types| {
            let builder = Builder::new(&self.name);
            let add_input = |(position, (dtype, shape)): (usize, &(DType, Vec<Size>))| {
                builder.input(&format!("input{position}"), *dtype, shape.iter().copied().map(Size::to_dim))
            };
            let inputs: Vec<Value> = types.iter().enumerate().map(add_input).collect();
            for (position, output) in formula(&inputs).into_iter().enumerate() {
                builder.output(&format!("output{position}"), output);
            }
            Function::compile(builder.finish()?, &self.options)
        })
    }
}

fn abstract_types(inputs: &[&Tensor]) -> fuselift::Result<Vec<(DType, Vec<Size>)>> {
    let mut distinct = Vec::new();
    let mut classify = |&size: &usize| match distinct.iter().position(|&seen| seen == size) {
        _ if size == 1 => Size::One,
        Some(position) => Size::Distinct(position),
        None => {
            distinct.push(size);
            Size::Distinct(distinct.len() - 1)
        }
    };
    let abstract_type =
        |input: &&Tensor| Ok((storage::dtype(input.dtype())?, input.dims().iter().map(&mut classify).collect()));
    inputs.iter().map(abstract_type).collect()
}

impl Size {
    fn to_dim(self) -> Dim {
        match self {
            Size::One => Dim::ONE,
            Size::Distinct(position) => Dim::named(&format!("n{position}")),
        }
    }
}

impl fmt::Debug for Fused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fused").field("name", &self.name).finish_non_exhaustive()
    }
}
