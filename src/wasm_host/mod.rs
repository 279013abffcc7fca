//! Runs standalone WebAssembly modules on wasmtime. Nothing that a module says or returns is trusted.

mod description;
mod guest;
mod tensors;
mod timer;

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use fuselift_ir::{Error, Result, Signature};

use crate::runtime::{Tensor, View, invalid};
use description::{Description, Function};
use guest::{Guest, Program};
use tensors::Placed;

/// An instance of a module from `fuselift compile --emit wasm`, in wasmtime's sandbox.
///
/// It stays usable after any error, and keeps its inputs from run to run.
///
/// ```no_run
/// use fuselift::{GraphExecutor, GraphExecutorOptions, View};
///
/// let mut executor = GraphExecutor::instantiate("square.wasm", &GraphExecutorOptions::new())?;
/// executor.set_input("x", &View::new(&[2.0_f32, 3.0], &[2])?)?;
/// executor.run()?;
/// assert_eq!(executor.get_output("y")?.as_slice::<f32>()?, [4.0, 9.0]);
/// # Ok::<(), fuselift::Error>(())
/// ```
pub struct GraphExecutor {
    program: Program,
    guest: Guest,
    description: Description,
    /// A position in the description's functions.
    selected: usize,
    inputs: Vec<Option<Placed>>,
    /// Of the last run, if that succeeded.
    outputs: Option<Vec<Placed>>,
}

/// What a [`GraphExecutor`]'s module may use.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct GraphExecutorOptions {
    memory_limit: Option<usize>,
    time_limit: Option<Duration>,
}

impl GraphExecutorOptions {
    /// wasm32's 4 GB of memory, and any amount of time.
    pub fn new() -> GraphExecutorOptions {
        GraphExecutorOptions::default()
    }

    /// The most bytes of linear memory, which holds the weights, the tensors and the intermediates.
    /// What needs more fails with [`OverLimit`](crate::ErrorKind::OverLimit).
    pub fn memory_limit(self, bytes: usize) -> GraphExecutorOptions {
        GraphExecutorOptions { memory_limit: Some(bytes), ..self }
    }

    /// How long the module's code may run in one method of the executor. After that the method fails
    /// with [`Cancelled`](crate::ErrorKind::Cancelled). Compiling the module does not count.
    pub fn time_limit(self, time: Duration) -> GraphExecutorOptions {
        GraphExecutorOptions { time_limit: Some(time), ..self }
    }
}

impl GraphExecutor {
    /// Compiles a `.wasm` file to native code, and selects its first function. Weights that are beside
    /// it come from the same path with `.data` added.
    pub fn instantiate(path: impl AsRef<Path>, options: &GraphExecutorOptions) -> Result<GraphExecutor> {
        let (path, beside) = (path.as_ref(), path.as_ref().with_added_extension("data"));
        let bytes = fs::read(path).map_err(|error| invalid(error.to_string()));
        let executor = bytes.and_then(|bytes| GraphExecutor::without_weights(&bytes, options));
        let mut executor = executor.map_err(|error| error.context(path.display()))?;
        if executor.description.bytes_beside.is_some() {
            let file = File::open(&beside).map_err(unreadable_weights);
            file.and_then(|file| executor.read_weights(file)).map_err(|error| error.context(beside.display()))?;
        }
        Ok(executor)
    }

    /// As [`instantiate`](Self::instantiate), from the contents of the two files. `weights` is read
    /// only if they are beside the module, and else may be [`io::empty`].
    pub fn from_bytes(wasm: &[u8], weights: impl Read, options: &GraphExecutorOptions) -> Result<GraphExecutor> {
        let mut executor = GraphExecutor::without_weights(wasm, options)?;
        executor.read_weights(weights)?;
        Ok(executor)
    }

    /// The names and types of each function's inputs and outputs, without constraints or host values.
    /// A size that is an expression is one symbol, named by its text.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = &Signature> {
        self.description.functions.iter().map(|function| &function.signature)
    }

    /// That of the selected function.
    pub fn signature(&self) -> &Signature {
        &self.function().signature
    }

    /// Makes the other methods refer to this function, and drops all inputs and outputs.
    pub fn select(&mut self, function: &str) -> Result<()> {
        self.selected = position("function", function, self.functions().map(|signature| &*signature.name))?;
        let unset = vec![None; self.signature().inputs.len()];
        let inputs = std::mem::replace(&mut self.inputs, unset).into_iter().flatten();
        let tensors = inputs.chain(self.outputs.take().into_iter().flatten());
        self.guest.timed(|guest| tensors.into_iter().try_for_each(|tensor| guest.free(tensor.address)))
    }

    /// Copies a tensor, at any strides, into the module's memory. After a failure the input is not set.
    pub fn set_input(&mut self, name: &str, value: &View) -> Result<()> {
        let position = position("input", name, self.signature().inputs.iter().map(|input| &*input.name))?;
        if let Some(old) = self.inputs[position].take() {
            self.guest.timed(|guest| guest.free(old.address))?;
        }
        tensors::check_input(&self.signature().inputs[position], value)?;
        self.recover()?;
        let placed = self.guest.timed(|guest| Placed::copy_of(value, guest));
        self.inputs[position] = Some(placed.map_err(|error| error.context(format_args!("input {name:?}")))?);
        Ok(())
    }

    /// Computes all outputs, on the calling thread.
    pub fn run(&mut self) -> Result<()> {
        let old = self.outputs.take().unwrap_or_default();
        self.guest.timed(|guest| old.iter().try_for_each(|output| guest.free(output.address)))?;
        self.recover()?;
        let function = &self.description.functions[self.selected];
        let inputs = self.inputs.iter().zip(&function.signature.inputs).map(|(placed, input)| {
            placed.as_ref().ok_or_else(|| invalid(format!("input {:?} is not set", input.name)))
        });
        let inputs: Vec<&Placed> = inputs.collect::<Result<_>>()?;
        self.outputs = Some(self.guest.timed(|guest| tensors::run(guest, self.selected, function, &inputs))?);
        Ok(())
    }

    /// A copy of an output of the last run.
    pub fn get_output(&self, name: &str) -> Result<Tensor> {
        let position = position("output", name, self.signature().outputs.iter().map(|output| &*output.name))?;
        let outputs =
            self.outputs.as_ref().ok_or_else(|| invalid("there are no outputs until a run succeeds".into()))?;
        outputs[position].view(&self.guest)?.to_tensor()
    }

    fn without_weights(wasm: &[u8], options: &GraphExecutorOptions) -> Result<GraphExecutor> {
        let program = Program::compile(wasm, options)?;
        let guest = Guest::new(&program)?;
        let description = Description::parse(guest.description()?)?;
        let inputs = vec![None; description.functions[0].signature.inputs.len()];
        Ok(GraphExecutor { program, guest, description, selected: 0, inputs, outputs: None })
    }

    fn read_weights(&mut self, mut source: impl Read) -> Result<()> {
        let Some(bytes) = self.description.bytes_beside else { return Ok(()) };
        let mut place = self.guest.weights_mut(bytes)?;
        let copied = io::copy(&mut source.by_ref().take(bytes), &mut place).map_err(unreadable_weights)?;
        let surplus = io::copy(&mut source.take(1), &mut io::sink()).map_err(unreadable_weights)?;
        match (copied == bytes, surplus) {
            (true, 0) => Ok(()),
            (true, _) => Err(invalid(format!("the weights are longer than the module's {bytes} bytes"))),
            (false, _) => Err(invalid(format!("the weights end after {copied} of the module's {bytes} bytes"))),
        }
    }

    /// Code that was stopped may have left its heap half changed, so the weights and the inputs move
    /// to a new instance. If that fails, the next call tries again.
    fn recover(&mut self) -> Result<()> {
        if !self.guest.is_spoiled() {
            return Ok(());
        }
        let mut fresh = Guest::new(&self.program)?;
        if let Some(bytes) = self.description.bytes_beside {
            fresh.weights_mut(bytes)?.copy_from_slice(self.guest.weights(bytes)?);
        }
        let mut moved = |input: &Placed| fresh.timed(|fresh| Placed::copy_of(&input.view(&self.guest)?, fresh));
        self.inputs =
            self.inputs.iter().map(|input| input.as_ref().map(&mut moved).transpose()).collect::<Result<_>>()?;
        (self.guest, self.outputs) = (fresh, None);
        Ok(())
    }

    fn function(&self) -> &Function {
        &self.description.functions[self.selected]
    }
}

fn position<'a>(what: &str, wanted: &str, names: impl Iterator<Item = &'a str>) -> Result<usize> {
    let names: Vec<&str> = names.collect();
    let position = names.iter().position(|&name| name == wanted);
    position.ok_or_else(|| invalid(format!("there is no {what} {wanted:?}; the {what}s are {names:?}")))
}

fn unreadable_weights(error: io::Error) -> Error {
    invalid(format!("cannot read the module's weights: {error}"))
}

/// For a module that breaks the rules of its exports.
fn malformed(problem: impl fmt::Display) -> Error {
    invalid(format!("the module is damaged, or not from `fuselift compile --emit wasm`: {}", without_controls(problem)))
}

/// So that a module's words, such as the names of its sizes, cannot steer a terminal.
fn without_controls(text: impl fmt::Display) -> String {
    text.to_string().replace(char::is_control, " ")
}

impl fmt::Debug for GraphExecutor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GraphExecutor").field("function", &self.signature().name).finish_non_exhaustive()
    }
}
