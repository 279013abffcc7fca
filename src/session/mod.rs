//! Runs whole models by the names of their inputs and outputs.

mod compiled;
mod dispatch;
mod options;
mod ports;
mod profile;
mod programs;
mod source;
mod statistics;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use fuselift_ir::{ErrorKind, Graph, Result};
use smallvec::SmallVec;

pub use options::{RunOptions, SessionOptions};
pub use profile::Profile;

use crate::cache::KernelCache;
use crate::check::{CheckOptions, CheckReport};
use crate::compile::CompileOptions;
use crate::onnx::{Metadata, Model, Parts, ValueInfo};
use crate::runtime::arenas::Arenas;
use crate::runtime::watch::Watch;
use crate::runtime::{Context, Executable, Tensor, View, ViewMut, invalid, memory};
use ports::Ports;
use profile::Profiler;
use programs::{Program, Programs};
use source::{Feeds, Source};

/// A loaded model. Any number of threads may run it at once, and dropping it frees its weights,
/// code and temporaries.
///
/// ```no_run
/// use fuselift::{Session, SessionOptions, View};
///
/// let session = Session::load("model.onnx", &SessionOptions::new())?;
/// let tokens = View::new(&[101_i64, 7592, 102], &[1, 3])?;
/// let outputs = session.run(&[("input_ids", tokens)], &["logits"])?;
/// println!("{:?}", outputs[0].as_slice::<f32>()?);
/// # Ok::<(), fuselift::Error>(())
/// ```
pub struct Session {
    source: Source,
    ports: Ports,
    metadata: Metadata,
    programs: Programs,
    compile_options: CompileOptions,
    context: Arc<Context>,
    profiler: Profiler,
    /// Last, so that it finds what the other fields have freed.
    _sweeper: Sweeper,
}

impl Session {
    /// Maps an ONNX file and its external data, which must not be written to while the session lives.
    ///
    /// An op or attribute that is not supported is an error now. Compiling waits for the first
    /// run, or for [`prepare`](Self::prepare).
    pub fn load(path: impl AsRef<Path>, options: &SessionOptions) -> Result<Session> {
        let path = path.as_ref();
        Model::load(path, &options.supplies)
            .and_then(|model| Session::of_model(model, options))
            .map_err(|error| error.context(path.display()))
    }

    /// As [`load`](Self::load), from memory. The session keeps the bytes, and its weights stay in them.
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + 'static, options: &SessionOptions) -> Result<Session> {
        Session::of_model(Model::from_bytes(bytes, &options.supplies)?, options)
    }

    /// A session for a graph from another front end. Each run must feed all of its inputs.
    pub fn from_graph(graph: Graph, options: &CompileOptions) -> Result<Session> {
        let ports = Ports::of(graph.signature());
        let metadata = Metadata { graph_name: graph.signature().name.clone(), ..Metadata::default() };
        Session::new(Source::Graph(graph), ports, metadata, options)
    }

    /// The inputs that have no default.
    pub fn inputs(&self) -> &[ValueInfo] {
        &self.ports.inputs[..self.ports.required]
    }

    /// The inputs that have an initializer as their default. Each is a constant unless it is fed.
    pub fn overridable_initializers(&self) -> &[ValueInfo] {
        &self.ports.inputs[self.ports.required..]
    }

    /// The outputs, as the model declares them, or else as they follow from its inputs.
    pub fn outputs(&self) -> &[ValueInfo] {
        &self.ports.outputs
    }

    /// What the model says of itself.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The bytes that it was loaded from; `None` for a session [of a graph](Self::from_graph).
    #[doc(hidden)]
    pub fn parts(&self) -> Result<Option<Parts>> {
        self.check_files()?;
        Ok(self.source.model().map(Model::parts))
    }

    /// Computes the named outputs, in that order, or all if none is named.
    ///
    /// Only what those outputs need is computed, and only that must be fed. A name may also be that
    /// of any other value outside the model's branches and loops.
    pub fn run(&self, feeds: &[(&str, View)], outputs: &[&str]) -> Result<Vec<Tensor>> {
        self.run_with(feeds, outputs, &RunOptions::new())
    }

    /// As [`run`](Self::run), with options.
    pub fn run_with(&self, feeds: &[(&str, View)], outputs: &[&str], options: &RunOptions) -> Result<Vec<Tensor>> {
        let request = self.request(feeds, outputs)?;
        let results = self.dispatch(&request, options, Executable::call)?;
        if request.is_in_order() { Ok(results) } else { arranged(results, &request.order) }
    }

    /// As [`run_with`](Self::run_with), into the caller's memory, whose dtypes and shapes must be right.
    pub fn run_into(
        &self,
        feeds: &[(&str, View)],
        outputs: &mut [(&str, ViewMut)],
        options: &RunOptions,
    ) -> Result<()> {
        let request = self.ports.request(feeds, outputs.iter().map(|(name, _)| *name))?;
        if request.results() != outputs.len() {
            return Err(invalid("a run into the caller's memory needs at least one output, and each only once".into()));
        }
        let mut places: SmallVec<[_; 4]> = request.order.iter().zip(outputs).collect();
        places.sort_unstable_by_key(|(place, _)| **place);
        let mut views: SmallVec<[ViewMut; 4]> = places.into_iter().map(|(_, (_, view))| view.reborrow()).collect();
        self.dispatch(&request, options, |executable, arguments| executable.call_into(arguments, &mut views))
    }

    /// Compiles what a run with these feeds and outputs needs, and returns the executable that it
    /// would call, whose outputs are in the model's order.
    ///
    /// Feeds may be left out. Machine code is then left to the first run, and if the graph depends
    /// on a missing feed, the error is [`NeedsInputs`](ErrorKind::NeedsInputs).
    pub fn prepare(&self, feeds: &[(&str, View)], outputs: &[&str]) -> Result<Executable> {
        self.check_files()?;
        let request = self.request(feeds, outputs)?;
        let watch = Watch { cancellation: None, spans: self.profiler.spans() };
        let (program, executable) = self.find(&request, Feeds::Any, &watch)?;
        if let Some(arguments) = program.arguments(&request) {
            executable.watched(&watch).prepare(&arguments)?;
            program.note_first_use();
        }
        Ok(executable)
    }

    /// Makes a [run](Self::run) beside the interpreter, as [`Executable::check`] does.
    pub fn check(&self, feeds: &[(&str, View)], outputs: &[&str], options: &CheckOptions) -> Result<CheckReport> {
        let request = self.request(feeds, outputs)?;
        self.dispatch(&request, &RunOptions::new(), |executable, arguments| executable.check(arguments, options))
    }

    /// The graph that computes the named outputs, or all if none is named, for any feeds. If there is
    /// no one such graph, the error is [`NeedsInputs`](ErrorKind::NeedsInputs).
    pub fn graph(&self, outputs: &[&str]) -> Result<Graph> {
        self.graph_for(&[], outputs)
    }

    /// As [`graph`](Self::graph), for feeds like these. It checks the ranks and integers that it relies
    /// on. A feed that an op needs as a constant becomes one, and is then no input of the graph.
    #[doc(hidden)]
    pub fn graph_for(&self, feeds: &[(&str, View)], outputs: &[&str]) -> Result<Graph> {
        self.check_files()?;
        let request = self.request(feeds, outputs)?;
        let usual = self.programs.usual.as_ref().filter(|usual| feeds.is_empty() && usual.is_for(&request));
        match usual.and_then(|usual| usual.graph.clone()) {
            Some(graph) => Ok(graph),
            None => Ok(self.source.graph(&self.ports, &request, Feeds::Any)?.0),
        }
    }

    /// Reports on the kernels of a [run](Self::run) with these feeds and outputs, as [`Executable::explain`] does.
    #[cfg(feature = "explain")]
    pub fn explain(
        &self,
        feeds: &[(&str, View)],
        outputs: &[&str],
        options: &crate::ExplainOptions,
    ) -> Result<crate::Explanation> {
        let request = self.request(feeds, outputs)?;
        self.dispatch(&request, &RunOptions::new(), |executable, arguments| executable.explain(arguments, options))
    }

    /// Times each kernel of the runs that start from now on. It does nothing if they are being timed.
    pub fn start_profiling(&self) {
        self.profiler.start();
    }

    /// Stops timing, and returns what was recorded; `None` if profiling had not started.
    pub fn end_profiling(&self) -> Option<Profile> {
        self.profiler.end()
    }

    fn of_model(model: Model, options: &SessionOptions) -> Result<Session> {
        let (inputs, overridable) = model.inputs();
        let (ports, metadata) = (Ports::new(inputs, overridable, model.outputs()), model.metadata());
        Session::new(Source::Onnx(Box::new(model)), ports, metadata, &options.compile)
    }

    fn new(source: Source, mut ports: Ports, metadata: Metadata, options: &CompileOptions) -> Result<Session> {
        let request = ports.request(&[], std::iter::empty())?;
        let usual = match source.graph(&ports, &request, Feeds::Any) {
            Ok((graph, constants)) => {
                ports.complete(graph.signature());
                Some(Program::new(graph, constants, &ports, &request)?)
            }
            Err(error) if error.kind() == ErrorKind::NeedsInputs => None,
            Err(error) => return Err(error),
        };
        source.model().inspect(|model| model.release_files());
        Ok(Session::assemble(source, ports, metadata, usual, options))
    }

    fn assemble(
        source: Source,
        ports: Ports,
        metadata: Metadata,
        usual: Option<Program>,
        options: &CompileOptions,
    ) -> Session {
        let mut compile_options = options.clone();
        compile_options.cache.get_or_insert_with(KernelCache::new);
        Session {
            source,
            ports,
            metadata,
            programs: Programs::new(usual),
            compile_options,
            context: Arc::new(Context { arenas: Some(Arenas::default()), ..Context::default() }),
            profiler: Profiler::default(),
            _sweeper: Sweeper,
        }
    }
}

/// The tensors at these places. One that is wanted again is copied.
fn arranged(tensors: Vec<Tensor>, places: &[usize]) -> Result<Vec<Tensor>> {
    let mut waiting: Vec<Option<Tensor>> = tensors.into_iter().map(Some).collect();
    let mut moved_to = vec![0; waiting.len()];
    let mut arranged: Vec<Tensor> = Vec::with_capacity(places.len());
    for &place in places {
        let tensor = waiting[place].take().map_or_else(|| arranged[moved_to[place]].view().to_tensor(), Ok)?;
        moved_to[place] = arranged.len();
        arranged.push(tensor);
    }
    Ok(arranged)
}

/// Gives the system back the freed blocks that the runtime keeps for reuse.
struct Sweeper;

impl Drop for Sweeper {
    fn drop(&mut self) {
        memory::free_recycled();
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("graph", &self.metadata.graph_name).finish_non_exhaustive()
    }
}
