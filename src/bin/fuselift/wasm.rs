//! The run of a WebAssembly module that the command line describes.

use std::path::Path;
use std::time::{Duration, Instant};

use fuselift::{CompileOptions, FeatureSet, GraphExecutor, GraphExecutorOptions, Tensor};

use crate::arguments::{Job, Limits};
use crate::inputs::{Inputs, Missing};
use crate::npy::Array;
use crate::terminal::doing;
use crate::{Result, arrays, model};

pub struct WasmCall {
    executor: GraphExecutor,
    arrays: Vec<(String, Array)>,
    outputs: Vec<String>,
    /// From the file to an instance with its weights.
    pub compile_time: Duration,
}

impl WasmCall {
    pub fn prepare(job: &Job, limits: &Limits, profile: Option<&Path>, missing: Missing) -> Result<WasmCall> {
        let source = &job.source;
        let is_plain = job.compilation.options() == CompileOptions::new() && job.features == FeatureSet::host();
        if !is_plain || !source.weights.is_empty() || profile.is_some() {
            return Err(
                "a .wasm file is already compiled: it takes no option of compiling, --weights or --profile".into()
            );
        }
        doing("compiling");
        let start = Instant::now();
        let mut executor = GraphExecutor::instantiate(&source.model, &options(limits))?;
        let compile_time = start.elapsed();

        let signature = model::choose(executor.functions().cloned().collect(), |own| own, source.function.as_deref())?;
        executor.select(&signature.name)?;
        let given = arrays::read(&job.inputs, &Vec::from_iter(signature.inputs.iter().map(|input| &*input.name)))?;
        // A wrong name or type is a better message than what follows from it.
        set_inputs(&mut executor, &given)?;
        let arrays = Inputs::new(&signature, given, &job.dims)?.complete(missing)?;
        let outputs = match source.outputs.is_empty() {
            true => signature.outputs.into_iter().map(|output| output.name).collect(),
            false => source.outputs.clone(),
        };
        Ok(WasmCall { executor, arrays, outputs, compile_time })
    }

    /// Copies the inputs in and the outputs out.
    pub fn run(&mut self) -> Result<Vec<Tensor>> {
        set_inputs(&mut self.executor, &self.arrays)?;
        self.executor.run()?;
        self.outputs.iter().map(|name| Ok(self.executor.get_output(name)?)).collect()
    }

    pub fn output_names(&self) -> Vec<&str> {
        self.outputs.iter().map(String::as_str).collect()
    }
}

fn options(limits: &Limits) -> GraphExecutorOptions {
    let options = limits.time_limit.into_iter().fold(GraphExecutorOptions::new(), GraphExecutorOptions::time_limit);
    let bytes = limits.memory_limit.map(|megabytes| megabytes.saturating_mul(1_000_000));
    bytes.into_iter().fold(options, GraphExecutorOptions::memory_limit)
}

fn set_inputs(executor: &mut GraphExecutor, arrays: &[(String, Array)]) -> Result<()> {
    arrays.iter().try_for_each(|(name, array)| Ok(executor.set_input(name, &array.view()?)?))
}
