//! The completion of asynchronous work, and the scheduling of that work.
//!
//! An event holds its work until some thread claims it: one of the device's, once the events that
//! it awaits are complete, or any thread that waits for it. So waiting never depends on a pool that
//! may be busy, or of which the waiter is the only thread.

use std::cell::Cell;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::{Context, Poll, Waker};

use fuselift_ir::{Error, ErrorKind, Result};

use super::Device;
use crate::runtime::fork;

/// The outcome of asynchronous work, once there is one. Clones are handles to one event.
///
/// It is also a [`Future`], for any executor. The work owns all that it uses, and goes on whether
/// or not the event is kept. If it fails, so does everything that depends on it, with the same error.
/// In a forked child, what was in flight at the fork has failed.
#[derive(Clone)]
pub struct Event(Option<Arc<Shared>>);

struct Shared {
    outcome: OnceLock<Result<()>>,
    generation: usize,
    state: Mutex<State>,
    completed: Condvar,
}

#[derive(Default)]
struct State {
    /// Until a thread claims it.
    task: Option<Task>,
    dependents: Vec<Arc<Shared>>,
    callbacks: Vec<Box<dyn FnOnce(Result<()>) + Send>>,
    wakers: Vec<Waker>,
    sleepers: usize,
}

struct Task {
    device: Device,
    awaited: Vec<Event>,
    work: Box<dyn FnOnce() -> Result<()> + Send>,
}

impl Event {
    /// Whether the work has ended, well or not.
    pub fn is_ready(&self) -> bool {
        self.try_wait().is_some()
    }

    /// The outcome, if the work has ended. It never blocks.
    pub fn try_wait(&self) -> Option<Result<()>> {
        self.0.as_ref().map_or(Some(Ok(())), |shared| shared.outcome())
    }

    /// Blocks until the work has ended. This thread runs whatever of it, and of the work that it
    /// depends on, has not begun; so it may be a thread of the device's pool.
    pub fn wait(&self) -> Result<()> {
        let mut wanted = Vec::new();
        loop {
            if let Some(outcome) = self.try_wait() {
                return outcome;
            }
            let Some(next) = wanted.pop().or_else(|| self.0.clone()) else { continue };
            let unready = next.lock().task.as_ref().and_then(Task::unready);
            match unready {
                Some(awaited) => wanted.extend([next, awaited]),
                None => {
                    run(next.clone());
                    next.sleep();
                }
            }
        }
    }

    /// Calls `callback` with the outcome: now if there is one, and else on the thread that ends the
    /// work, which it should not hold up. A panic on that thread is ignored.
    pub fn on_ready(&self, callback: impl FnOnce(Result<()>) + Send + 'static) {
        match self.pending() {
            Ok(mut state) => state.callbacks.push(Box::new(callback)),
            Err(outcome) => callback(outcome),
        }
    }

    pub(super) const READY: Event = Event(None);

    /// Runs `work` on the device once all of `awaited` have succeeded.
    pub(super) fn schedule(
        device: &Device,
        mut awaited: Vec<Event>,
        work: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Event {
        awaited.retain(|event| event.try_wait() != Some(Ok(())));
        let task = Task { device: device.clone(), awaited: awaited.clone(), work: Box::new(work) };
        let shared = Arc::new(Shared {
            outcome: OnceLock::new(),
            generation: fork::generation(),
            state: Mutex::new(State { task: Some(task), ..State::default() }),
            completed: Condvar::new(),
        });
        for mut state in awaited.iter().flat_map(Event::pending) {
            state.dependents.push(shared.clone());
        }
        if let Some(own) = dispatch(shared.clone()) {
            run(own);
        }
        Event(Some(shared))
    }

    /// The locked state, whose lists are still to be served; or else the outcome.
    fn pending(&self) -> Result<MutexGuard<'_, State>, Result<()>> {
        let Some(shared) = &self.0 else { return Err(Ok(())) };
        // Looking first keeps a forked child away from the lock.
        shared.outcome().map_or(Ok(()), Err)?;
        let state = shared.lock();
        shared.outcome().map_or(Ok(state), Err)
    }
}

impl Shared {
    fn outcome(&self) -> Option<Result<()>> {
        let forked = || Err(Error::new(ErrorKind::Unsupported, "this work was in flight when the process forked"));
        self.outcome.get().cloned().or_else(|| (self.generation != fork::generation()).then(forked))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Until the thread that has claimed the task has finished it.
    fn sleep(&self) {
        let mut state = self.lock();
        state.sleepers += 1;
        drop(self.completed.wait_while(state, |_| self.outcome.get().is_none()));
    }

    /// Returns the dependents that are this thread's to run.
    fn complete(&self, outcome: Result<()>) -> Vec<Arc<Shared>> {
        let outcome = self.outcome.get_or_init(|| outcome);
        let State { dependents, callbacks, wakers, sleepers, .. } = std::mem::take(&mut *self.lock());
        if sleepers > 0 {
            self.completed.notify_all();
        }
        let own = dependents.into_iter().filter_map(dispatch).collect();
        wakers.into_iter().for_each(|waker| ignoring_panic(|| waker.wake()));
        callbacks.into_iter().for_each(|callback| ignoring_panic(|| callback(outcome.clone())));
        own
    }
}

impl Task {
    fn unready(&self) -> Option<Arc<Shared>> {
        self.awaited.iter().find(|event| !event.is_ready())?.0.clone()
    }

    /// Everything that the work holds is dropped before anyone learns the outcome.
    fn perform(self) -> Result<()> {
        let Task { device, awaited, work } = self;
        let work = || awaited.iter().filter_map(Event::try_wait).collect::<Result<()>>().and_then(|()| work());
        let outcome = catch_unwind(AssertUnwindSafe(work));
        // The last handle drops the host's pool, which may try to join this very thread.
        ignoring_panic(|| drop(device));
        outcome.unwrap_or_else(|_| Err(Error::new(ErrorKind::Internal, "an asynchronous call panicked")))
    }
}

/// Gives a task to its device's threads, if it awaits nothing more. It comes back if there are
/// none, or if a host's pool runs or drops the job on the spot: running it there could nest without end.
fn dispatch(event: Arc<Shared>) -> Option<Arc<Shared>> {
    let device = event.lock().task.as_ref().filter(|task| task.unready().is_none())?.device.clone();
    let (errand, outer) = (Errand(event.clone()), DISPATCHING.replace(Arc::as_ptr(&event)));
    // If the host's pool panics, it has dropped the job.
    ignoring_panic(|| device.context.team.spawn(Box::new(|| drop(errand))));
    ignoring_panic(|| drop(device));
    DISPATCHING.replace(outer).is_null().then_some(event)
}

thread_local! {
    /// The event that this thread is dispatching, until its errand comes back.
    static DISPATCHING: Cell<*const Shared> = const { Cell::new(std::ptr::null()) };
}

/// Runs a task when it is dropped: by the job that holds it, or by a pool that discards that job.
struct Errand(Arc<Shared>);

impl Drop for Errand {
    fn drop(&mut self) {
        if DISPATCHING.get() == Arc::as_ptr(&self.0) {
            DISPATCHING.set(std::ptr::null());
        } else if self.0.outcome().is_none() {
            run(self.0.clone());
        }
    }
}

/// For the host's code, whose fault must not keep an event from completing.
fn ignoring_panic(work: impl FnOnce()) {
    _ = catch_unwind(AssertUnwindSafe(work));
}

/// Runs a task unless it has been claimed, and then those that it leaves to this thread. A loop
/// does that, since a chain of calls may be longer than the stack is deep.
fn run(first: Arc<Shared>) {
    let (mut next, mut own) = (Some(first), Vec::new());
    while let Some(event) = next.take().or_else(|| own.pop()) {
        let task = event.lock().task.take();
        if let Some(task) = task {
            own.extend(event.complete(task.perform()));
        }
    }
}

impl Future for Event {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Event>, context: &mut Context<'_>) -> Poll<Result<()>> {
        match self.pending() {
            Ok(state) if state.wakers.iter().any(|waker| waker.will_wake(context.waker())) => Poll::Pending,
            Ok(mut state) => {
                state.wakers.push(context.waker().clone());
                Poll::Pending
            }
            Err(outcome) => Poll::Ready(outcome),
        }
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Event").field(&self.try_wait()).finish()
    }
}
