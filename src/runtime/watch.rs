//! Cancelling and timing a call. A call that is not watched pays one test for each step.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use fuselift_ir::{Error, ErrorKind, Result};

/// A switch that stops runs from another thread. Clones are handles to one switch.
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    /// A switch that is off.
    pub fn new() -> Cancellation {
        Cancellation::default()
    }

    /// Makes every run that has this switch fail soon with [`ErrorKind::Cancelled`], later ones too.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        if self.is_cancelled() { Err(Error::new(ErrorKind::Cancelled, "the run was cancelled")) } else { Ok(()) }
    }
}

/// Who looks on at a call.
#[derive(Clone, Default)]
pub struct Watch {
    pub cancellation: Option<Cancellation>,
    pub spans: Option<Arc<dyn Recorder>>,
}

/// Is told of each activity as it ends.
pub trait Recorder: Send + Sync {
    fn add(&self, activity: Activity, start: Instant);
}

/// The names of the nodes that a launch computes.
pub type NodeNames = Arc<[Arc<str>]>;

/// What any number of threads have spent their time on.
#[derive(Default)]
pub struct Spans(Mutex<Vec<Span>>);

pub struct Span {
    pub activity: Activity,
    pub thread: ThreadId,
    pub start: Instant,
    pub duration: Duration,
}

pub enum Activity {
    /// A launch of the kernel with this number.
    Kernel(usize, NodeNames),
    /// The callback with this number among the plan's, and where its node came from.
    Callback(usize, Arc<str>),
    /// Making a kernel's code for a new class of sizes.
    Emit(NodeNames),
    Compile,
    Run,
}

impl Watch {
    pub fn is_idle(&self) -> bool {
        self.cancellation.is_none() && self.spans.is_none()
    }

    /// A loop calls this in each round, also if its body launches nothing.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.cancellation.as_ref().map_or(Ok(()), Cancellation::check)
    }

    /// Does the work and times it, unless the call is cancelled before or meanwhile.
    #[inline]
    pub fn over<T>(&self, activity: impl FnOnce() -> Activity, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check()?;
        let timed = self.spans.as_ref().map(|spans| (spans, Instant::now()));
        let result = work();
        if let Some((spans, start)) = timed {
            spans.add(activity(), start);
        }
        self.check().and(result)
    }
}

impl Spans {
    /// Bounds the memory of a profile that nobody ends.
    pub const MAX: usize = 1 << 20;

    pub fn take(&self) -> Vec<Span> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Recorder for Spans {
    #[cold]
    fn add(&self, activity: Activity, start: Instant) {
        let span = Span { activity, duration: start.elapsed(), start, thread: thread::current().id() };
        let mut spans = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if spans.len() < Spans::MAX {
            spans.push(span);
        }
    }
}
