//! A workload's graph and its random inputs.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use fuselift::ir::{self, DType, Graph, Input};
use fuselift::{Tensor, View};
use half::f16;

pub struct Workload {
    pub graph: Graph,
    pub inputs: Vec<Tensor>,
}

/// The name and the file of every workload, in alphabetical order.
pub fn files() -> Vec<(String, PathBuf)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/workloads");
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        paths.filter_map(|path| Some((path.file_name()?.to_str()?.strip_suffix(".fl")?.to_owned(), path))).collect();
    files.sort();
    files
}

impl Workload {
    pub fn load(path: &Path) -> Workload {
        let text = fs::read_to_string(path).unwrap();
        let graph = ir::parse(&text).unwrap().into_functions().remove(0);
        let mut random = fastrand::Rng::with_seed(0);
        let inputs = graph.signature().inputs.iter();
        let inputs = inputs.map(|input| uniform(input, range(&text, &input.name), &mut random)).collect();
        Workload { graph, inputs }
    }

    pub fn views(&self) -> Vec<View<'_>> {
        self.inputs.iter().map(Tensor::view).collect()
    }
}

/// What a line `# range NAME LOW HIGH` says, or else -2 to 2.
fn range(text: &str, input: &str) -> Range<f32> {
    let stated = text.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["#", "range", name, low, high] if name == input => Some(low.parse().unwrap()..high.parse().unwrap()),
        _ => None,
    });
    stated.unwrap_or(-2.0..2.0)
}

fn uniform(input: &Input, range: Range<f32>, random: &mut fastrand::Rng) -> Tensor {
    let dtype = input.ty.dtype;
    let mut tensor = Tensor::zeros(dtype, &input.ty.static_shape().expect("a workload has fixed sizes")).unwrap();
    for element in tensor.bytes_mut().chunks_exact_mut(dtype.size()) {
        let value = range.start + (range.end - range.start) * random.f32();
        match dtype {
            DType::F32 => element.copy_from_slice(&value.to_ne_bytes()),
            DType::F16 => element.copy_from_slice(&f16::from_f32(value).to_ne_bytes()),
            DType::U8 => element[0] = value as u8,
            _ => panic!("input '{}' has the dtype {dtype}, for which there are no random values", input.name),
        }
    }
    tensor
}
