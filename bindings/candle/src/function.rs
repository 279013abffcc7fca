//! A graph, its code, and the code of its gradients.

use std::sync::{Arc, LazyLock};

use fuselift::ir::GradientOptions;
use fuselift::{Client, CompileOptions, DeviceOptions, Executable, Graph, Result, Threads};

use crate::memo::Memo;

static CLIENT: LazyLock<Result<Client>> =
    LazyLock::new(|| Client::builder().device(DeviceOptions::new().threads(Threads::rayon())).build());

pub struct Function {
    pub forward: Executable,
    graph: Graph,
    options: CompileOptions,
    backward: Memo<GradientOptions, Executable>,
}

impl Function {
    pub fn compile(graph: Graph, options: &CompileOptions) -> Result<Function> {
        Ok(Function { forward: compile(&graph, options)?, graph, options: options.clone(), backward: Memo::default() })
    }

    /// Takes all the inputs, these outputs and their cotangents, and gives the gradients of these inputs.
    pub fn backward(&self, inputs: &[usize], outputs: &[usize]) -> Result<Arc<Executable>> {
        let signature = self.graph.signature();
        let wanted = GradientOptions::new()
            .with_respect_to(inputs.iter().map(|&input| &signature.inputs[input].name))
            .of(outputs.iter().map(|&output| &signature.outputs[output].name))
            .reuse_outputs(true);
        self.backward.get_or_make(wanted, |wanted| compile(&self.graph.gradient(wanted)?, &self.options))
    }
}

fn compile(graph: &Graph, options: &CompileOptions) -> Result<Executable> {
    CLIENT.clone()?.compile_with(graph).options(options).finish()?.executable()
}
