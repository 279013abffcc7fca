//! Wakes running WebAssembly once its deadline has passed.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use fuselift_ir::{Error, ErrorKind, Result};
use wasmtime::Engine;

/// Code that is just then handling an earlier tick can miss one, so they repeat.
const TICK: Duration = Duration::from_millis(1);

/// A thread that sleeps until a deadline. It ends with the last clone.
#[derive(Clone)]
pub struct Timer {
    pub limit: Duration,
    deadlines: Sender<Option<Instant>>,
}

impl Timer {
    pub fn new(engine: Engine, limit: Duration) -> Result<Timer> {
        let (deadlines, receiver) = mpsc::channel();
        match thread::Builder::new().name("fuselift-timer".into()).spawn(move || watch(&engine, &receiver)) {
            Ok(_) => Ok(Timer { limit, deadlines }),
            Err(error) => Err(Error::new(ErrorKind::OverLimit, format!("cannot start the timer's thread: {error}"))),
        }
    }

    /// Returns the deadline, unless that is beyond the clock's range.
    pub fn start(&self) -> Option<Instant> {
        let deadline = Instant::now().checked_add(self.limit);
        _ = self.deadlines.send(deadline);
        deadline
    }

    pub fn stop(&self) {
        _ = self.deadlines.send(None);
    }
}

fn watch(engine: &Engine, deadlines: &Receiver<Option<Instant>>) {
    let mut deadline: Option<Instant> = None;
    loop {
        let wait = deadline.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()).max(TICK));
        match deadlines.recv_timeout(wait) {
            Ok(next) => deadline = next,
            Err(RecvTimeoutError::Timeout) => engine.increment_epoch(),
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}
