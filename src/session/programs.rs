//! The graphs that a session has made for its requests, and their executables.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use fuselift_ir::{Graph, Result, Signature};
use smallvec::SmallVec;

use super::ports::{Ports, Positions, Request};
use super::source::Constants;
use crate::runtime::fork::PerProcess;
use crate::runtime::{Executable, View};

/// Beyond this many, the one that has gone unused for longest is dropped.
const MAX_PROGRAMS: usize = 64;

pub type Arguments<'a> = SmallVec<[View<'a>; 4]>;

pub struct Program {
    /// `None` if it came compiled.
    pub graph: Option<Graph>,
    /// It is compiled when it is first wanted.
    pub executable: OnceLock<Executable>,
    /// The position in the session of each of the graph's inputs.
    pub inputs: Vec<usize>,
    /// Why earlier programs did not do.
    pub reason: Option<String>,
    outputs: Positions,
    intermediates: Vec<String>,
    overrides: Positions,
    constants: Constants,
    is_used: AtomicBool,
}

/// A forked child keeps the usual program, and makes the others again: their locks may have been held.
pub struct Programs {
    /// For all outputs, if the model can be imported without knowing its feeds.
    pub usual: Option<Arc<Program>>,
    /// The one that was used last comes first.
    others: PerProcess<Mutex<Vec<Arc<Program>>>>,
    making: PerProcess<Mutex<()>>,
}

impl Program {
    pub fn new(graph: Graph, constants: Constants, ports: &Ports, request: &Request) -> Result<Program> {
        let program = Program::of(graph.signature(), ports, request)?;
        Ok(Program { constants, graph: Some(graph), ..program })
    }

    pub fn compiled(executable: Executable, ports: &Ports, request: &Request) -> Result<Program> {
        Ok(Program { executable: executable.clone().into(), ..Program::of(executable.signature(), ports, request)? })
    }

    fn of(signature: &Signature, ports: &Ports, request: &Request) -> Result<Program> {
        let inputs = signature.inputs.iter().map(|input| ports.input(&input.name)).collect::<Result<_>>()?;
        let (outputs, overrides) = (request.outputs.clone(), request.overrides.clone());
        Ok(Program {
            graph: None,
            executable: OnceLock::new(),
            inputs,
            reason: None,
            outputs,
            intermediates: request.intermediates.clone(),
            overrides,
            constants: Vec::new(),
            is_used: false.into(),
        })
    }

    /// Whether it is for this kind of request. Its graph may still refuse the feeds.
    pub fn is_for(&self, request: &Request) -> bool {
        self.has_outputs_of(request) && self.overrides == request.overrides && self.other_constant(request).is_none()
    }

    pub fn has_outputs_of(&self, request: &Request) -> bool {
        self.outputs == request.outputs && self.intermediates == request.intermediates
    }

    /// An input that is a constant of its graph, and that the request does not feed with that value.
    pub fn other_constant(&self, request: &Request) -> Option<usize> {
        let is_fed = |(input, constant): &(usize, _)| {
            request.feeds[*input].is_some_and(|view| view.to_literal().is_ok_and(|fed| fed == *constant))
        };
        self.constants.iter().find(|constant| !is_fed(constant)).map(|(input, _)| *input)
    }

    /// Returns whether this use is the first.
    pub fn note_first_use(&self) -> bool {
        !self.is_used.load(Ordering::Relaxed) && !self.is_used.swap(true, Ordering::Relaxed)
    }

    /// `None` if an input is missing.
    pub fn arguments<'a>(&self, request: &Request<'a>) -> Option<Arguments<'a>> {
        self.inputs.iter().map(|&input| request.feeds[input].cloned()).collect()
    }
}

impl Programs {
    pub fn new(usual: Option<Program>) -> Programs {
        Programs { usual: usual.map(Arc::new), others: PerProcess::new(), making: PerProcess::new() }
    }

    /// The one that was used last comes last, but the usual one first.
    pub fn all(&self) -> Vec<Arc<Program>> {
        self.usual.iter().chain(self.others().iter().rev()).cloned().collect()
    }

    /// All that are for this kind of request.
    pub fn candidates(&self, request: &Request) -> SmallVec<[Arc<Program>; 2]> {
        self.usual.iter().chain(self.others().iter()).filter(|program| program.is_for(request)).cloned().collect()
    }

    pub fn note_use(&self, program: &Arc<Program>) {
        let mut others = self.others();
        if let Some(position) = others.iter().position(|other| Arc::ptr_eq(other, program)) {
            others[..=position].rotate_right(1);
        }
    }

    /// Returns the program to use, which is an earlier one if that is the same.
    pub fn add(&self, program: Program, request: &Request) -> Arc<Program> {
        let same = self.candidates(request).into_iter().find(|earlier| earlier.graph == program.graph);
        same.unwrap_or_else(|| {
            let (program, mut others) = (Arc::new(program), self.others());
            others.insert(0, program.clone());
            others.truncate(MAX_PROGRAMS);
            program
        })
    }

    /// Keeps other threads from making what this one is about to.
    pub fn lock_for_making(&self) -> MutexGuard<'_, ()> {
        self.making.get_or_init(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn others(&self) -> MutexGuard<'_, Vec<Arc<Program>>> {
        self.others.get_or_init(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner)
    }
}
