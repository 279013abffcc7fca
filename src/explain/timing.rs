//! Times warm calls, and each unit within them.

use std::hint::black_box;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use fuselift_ir::Result;

use super::outline::Outline;
use crate::runtime::watch::{Activity, Recorder, Watch};
use crate::runtime::{Executable, View};

/// Rounds go on for the first of these, and up to the second if there have been too few.
const USUAL_TIME: Duration = Duration::from_millis(200);
const LONGEST_TIME: Duration = Duration::from_secs(2);
const FEWEST_ROUNDS: usize = 7;
const MOST_ROUNDS: usize = 301;

/// Medians, in seconds.
pub struct Times {
    /// Of a whole call that nothing watches, with its outputs allocated and freed.
    pub call: f64,
    /// Of all the launches of each unit in one call.
    pub units: Vec<f64>,
    pub rounds: usize,
    /// The fastest call.
    pub best: f64,
}

/// Units are timed within whole calls, so that each finds in the caches what it would in use.
pub fn measure(executable: &Executable, inputs: &[View], outline: &Outline) -> Result<Times> {
    let stopwatch = Arc::new(Stopwatch::new(outline));
    let watched = stopwatch.watch(executable);
    let (mut calls, mut laps) = (Vec::new(), Vec::new());
    executable.call(inputs)?;
    let first = Instant::now();
    let allowed = |rounds: usize| if rounds < FEWEST_ROUNDS { LONGEST_TIME } else { USUAL_TIME };
    while calls.is_empty() || calls.len() < MOST_ROUNDS && first.elapsed() < allowed(calls.len()) {
        watched.call(inputs)?;
        let start = Instant::now();
        drop(black_box(executable.call(inputs)?));
        calls.push(start.elapsed());
        laps.push(stopwatch.take());
    }
    let units = (0..outline.units.len()).map(|unit| median(laps.iter().map(|lap| lap[unit].time).collect()));
    let best = calls.iter().min().map_or(0.0, Duration::as_secs_f64);
    Ok(Times { units: units.collect(), rounds: calls.len(), best, call: median(calls) })
}

fn median(mut times: Vec<Duration>) -> f64 {
    times.sort_unstable();
    times[(times.len() - 1) / 2].as_secs_f64()
}

/// Adds up the runs of each unit, in memory that does not grow with a loop's trips.
pub struct Stopwatch {
    laps: Mutex<Vec<Lap>>,
    first_callback: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Lap {
    pub count: u64,
    time: Duration,
}

impl Stopwatch {
    pub fn new(outline: &Outline) -> Stopwatch {
        Stopwatch { laps: vec![Lap::default(); outline.units.len()].into(), first_callback: outline.first_callback }
    }

    pub fn watch(self: &Arc<Self>, executable: &Executable) -> Executable {
        executable.watched(&Watch { spans: Some(self.clone()), ..Watch::default() })
    }

    /// Starts again from nothing.
    pub fn take(&self) -> Vec<Lap> {
        self.laps().iter_mut().map(std::mem::take).collect()
    }

    fn laps(&self) -> MutexGuard<'_, Vec<Lap>> {
        self.laps.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Recorder for Stopwatch {
    fn add(&self, activity: Activity, start: Instant) {
        let time = start.elapsed();
        let unit = match activity {
            Activity::Kernel(number, _) => number,
            Activity::Callback(number, _) => self.first_callback + number,
            _ => return,
        };
        let lap = &mut self.laps()[unit];
        *lap = Lap { count: lap.count + 1, time: lap.time + time };
    }
}
