//! How compile time and memory grow with a graph, from its text or its ONNX bytes to all code ready.
//!
//! Usage: `cargo bench --bench scaling -- [NODES] [FILTER]`. Each kind of graph is compiled with about
//! NODES nodes and with ten times as many, and a ratio near 10 is linear. Time is the thread's CPU
//! time, and memory the peak of the heap.

mod families;
mod meter;
mod program;

use fuselift::{CompileOptions, DType, Executable, Graph, KernelCache, Result, View};

use families::FAMILIES;
use meter::{Cost, measure};
use program::Program;

const NODES: usize = 10_000;
/// Of every symbolic size.
const LENGTH: usize = 19;

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1).filter(|argument| !argument.starts_with("--")));
    let nodes = arguments.iter().find_map(|argument| argument.parse().ok()).unwrap_or(NODES);
    let filter = arguments.iter().find(|argument| argument.parse::<usize>().is_err()).map_or("", |text| text);
    println!("{:24} {:>7} {:>9} {:>9} {:>6} {:>8} {:>6}", "", "nodes", "read ms", "all ms", "ratio", "MB", "ratio");
    for family in FAMILIES {
        for is_onnx in [false, true] {
            let name = format!("{}/{}", family.name, if is_onnx { "onnx" } else { "text" });
            if name.contains(filter) {
                let largest = (10 * nodes).min(family.most_nodes);
                let (_, _, small) = compile(&(family.make)(largest / 10), is_onnx)?;
                let (nodes, reading, Cost { ms, mb }) = compile(&(family.make)(largest), is_onnx)?;
                let (time_ratio, memory_ratio) = (ms / small.ms, mb / small.mb);
                println!(
                    "{name:24} {nodes:7} {:9.0} {ms:9.0} {time_ratio:6.1} {mb:8.1} {memory_ratio:6.1}",
                    reading.ms
                );
            }
        }
    }
    Ok(())
}

/// The nodes of the graph, the cost of reading it, and the whole cost.
fn compile(program: &Program, is_onnx: bool) -> Result<(usize, Cost, Cost)> {
    let (text, bytes) = (program.to_text(), program.to_onnx());
    let read = || match is_onnx {
        true => fuselift::onnx::from_bytes(bytes),
        false => Ok(fuselift::parse(&text)?.into_functions().remove(0)),
    };
    let (graph, reading) = measure(read);
    let graph = graph?;
    let (prepared, compiling) = measure(|| prepare(&graph));
    prepared.map(|()| (graph.len(), reading, Cost { ms: reading.ms + compiling.ms, mb: reading.mb.max(compiling.mb) }))
}

/// A plan with branches makes its code only as it runs, so this calls it.
fn prepare(graph: &Graph) -> Result<()> {
    let executable = Executable::compile(graph, &CompileOptions::new().threads(1).cache(KernelCache::new()))?;
    let zeros = [0; 4 * LENGTH * LENGTH];
    let view = |dtype: DType, shape: Vec<usize>| {
        let strides = Vec::from_iter((1..=shape.len()).map(|axis| shape[axis..].iter().product::<usize>() as isize));
        View::from_bytes(dtype, &zeros, &shape, &strides, 0)
    };
    let inputs = graph.signature().inputs.iter().map(|input| {
        let sizes = input.ty.shape.iter().map(|size| size.as_constant().map_or(LENGTH, |size| size as usize));
        view(input.ty.dtype, sizes.collect())
    });
    executable.call(&inputs.collect::<Result<Vec<_>>>()?).map(drop)
}
