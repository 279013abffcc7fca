//! Measures what this machine can do at best, for just the working sets and thread counts that are asked for.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use fuselift_ir::{DType, Result};

use super::arithmetic::Class;
use super::probes::{self, Transfer};
use crate::backend::Emitter;
use crate::compile::internal;
use crate::loops::{Function, Store};
use crate::runtime::Tensor;
use crate::runtime::code::Code;
use crate::runtime::threads::Team;
use crate::target::{Capabilities, FeatureSet};

/// Each thread's part of a working set is a multiple of this, and the whole is no larger than the
/// second, which is far beyond the caches of nearly every processor.
const UNIT_BYTES: usize = 8 << 10;
const LARGEST_WORKING_SET: usize = 256 << 20;
/// From here on, stores past the caches are tried too.
const STREAMING_BYTES: usize = 8 << 20;
/// A trial is long enough to hide the start of its threads. The best of a few counts. Those that some
/// thread did not come to in time are made again, while there is time.
const SHORTEST_TRIAL: Duration = Duration::from_micros(300);
const TRIALS: usize = 4;
const TIME_FOR_TRIALS: Duration = Duration::from_millis(25);

/// In bytes a second. A copy counts what it reads and what it writes.
#[derive(Clone, Copy)]
pub struct Bandwidth {
    pub read: f64,
    pub copy: f64,
    pub write: f64,
}

/// All that has been measured on some number of threads.
#[derive(Default)]
pub struct Rates {
    /// For each [`Class`], the bytes of lanes a second.
    pub lane_bytes: [f64; 4],
    /// By the size of the working set.
    pub bandwidths: BTreeMap<usize, Bandwidth>,
}

pub struct Machine<'a> {
    team: &'a Team,
    features: FeatureSet,
    memory: Tensor,
    /// By the number of threads.
    pub rates: BTreeMap<usize, Rates>,
}

/// The widest back end for a feature set. Limits are its, whichever back end made the kernels.
pub fn best_emitter(features: FeatureSet) -> Emitter {
    Emitter::wide(features).unwrap_or(Emitter::Cranelift)
}

impl Rates {
    /// Operations a second, on elements of four bytes.
    pub fn of_f32(&self, class: Class) -> f64 {
        self.lane_bytes[class as usize] / 4.0
    }
}

impl Bandwidth {
    pub fn seconds(&self, read: f64, written: f64) -> f64 {
        let copied = read.min(written);
        2.0 * copied / self.copy + (read - copied) / self.read + (written - copied) / self.write
    }
}

impl<'a> Machine<'a> {
    pub fn new(team: &'a Team, features: FeatureSet) -> Result<Machine<'a>> {
        Ok(Machine { team, features, memory: Tensor::zeros(DType::F32, &[0])?, rates: BTreeMap::new() })
    }

    pub fn arithmetic(&mut self, threads: usize) -> Result<[f64; 4]> {
        if !self.rates.contains_key(&threads) {
            let (capabilities, mut rates) = (self.capabilities(), Rates::default());
            for class in Class::ALL {
                self.reserve(threads * UNIT_BYTES)?;
                self.memory.as_mut_slice::<f32>()?[..threads * UNIT_BYTES / 4].fill(1.0);
                let passes = self.passes_a_second(&probes::arithmetic(class, capabilities), threads, UNIT_BYTES)?;
                rates.lane_bytes[class as usize] =
                    passes * (threads * probes::chains(capabilities) * capabilities.vector_bytes) as f64;
            }
            rates.lane_bytes[Class::Any as usize] = rates.lane_bytes.into_iter().fold(0.0, f64::max);
            self.rates.insert(threads, rates);
        }
        Ok(self.rates[&threads].lane_bytes)
    }

    /// The working set is rounded down to its first two bits, so that few sizes are measured.
    pub fn bandwidth(&mut self, threads: usize, working_set: f64) -> Result<Bandwidth> {
        self.arithmetic(threads)?;
        let units = ((working_set as usize).min(LARGEST_WORKING_SET) / threads / UNIT_BYTES).max(1);
        let dropped = units.ilog2().saturating_sub(1);
        let share = (units >> dropped << dropped) * UNIT_BYTES;
        let bytes = share * threads;
        if let Some(known) = self.rates[&threads].bandwidths.get(&bytes) {
            return Ok(*known);
        }
        self.reserve(bytes)?;
        let capabilities = self.capabilities();
        let streams = capabilities.streaming_stores && bytes >= STREAMING_BYTES;
        let stores: &[Store] = if streams { &[Store::Whole, Store::Streaming] } else { &[Store::Whole] };
        let mut best = |transfers: Vec<Transfer>| {
            transfers.into_iter().try_fold(0.0, |best: f64, transfer| {
                let passes = self.passes_a_second(&probes::memory(transfer, capabilities), threads, share);
                passes.map(|passes| best.max(passes * bytes as f64))
            })
        };
        // Writing comes first: untouched pages all share one frame, and would flatter the reads.
        let bandwidth = Bandwidth {
            write: best(stores.iter().copied().map(Transfer::Write).collect())?,
            copy: best(stores.iter().copied().map(Transfer::Copy).collect())?,
            read: best(vec![Transfer::Read { streams: 1 }, Transfer::Read { streams: 4 }])?,
        };
        self.rates.entry(threads).or_default().bandwidths.insert(bytes, bandwidth);
        Ok(bandwidth)
    }

    fn capabilities(&self) -> Capabilities {
        best_emitter(self.features).capabilities(self.features)
    }

    fn reserve(&mut self, bytes: usize) -> Result<()> {
        if self.memory.bytes().len() < bytes {
            self.memory = Tensor::zeros(DType::F32, &[bytes / 4])?;
        }
        Ok(())
    }

    /// Each thread runs the probe on `share` bytes of its own.
    fn passes_a_second(&mut self, probe: &Function, threads: usize, share: usize) -> Result<f64> {
        let code = crate::cache::load(&best_emitter(self.features).compile(probe, self.features).map_err(internal)?)?;
        let (mut passes, mut best, start) = (1, 0.0, Instant::now());
        let (mut trials, mut whole_trials) = (0, 0);
        while trials < TRIALS || whole_trials < TRIALS && start.elapsed() < TIME_FOR_TRIALS {
            match self.trial(&code, threads, share, passes) {
                (time, _) if time < SHORTEST_TRIAL => passes *= 2,
                (time, is_whole) => {
                    best = f64::max(best, passes as f64 / time.as_secs_f64());
                    (trials, whole_trials) = (trials + 1, whole_trials + usize::from(is_whole));
                }
            }
        }
        Ok(best)
    }

    /// How long it took, and whether each thread did its own part.
    fn trial(&mut self, code: &Code, threads: usize, share: usize, passes: i64) -> (Duration, bool) {
        let first = self.memory.bytes_mut()[..threads * share].as_mut_ptr().expose_provenance();
        let claims: Vec<AtomicBool> = (0..threads).map(|_| false.into()).collect();
        let is_whole = AtomicBool::new(true);
        // A thread starts on its own part, as in a kernel, and takes over those that nobody has come for.
        let work = |seat: usize| {
            for part in (seat..threads).chain(0..seat).filter(|&part| !claims[part].swap(true, Ordering::Relaxed)) {
                is_whole.fetch_and(part == seat, Ordering::Relaxed);
                let arguments = [(first + part * share) as i64, share as i64, passes];
                // SAFETY: a probe stays within its part, which is aligned to a cache line and claimed by one thread.
                unsafe { code.call(arguments.as_ptr(), std::ptr::null_mut(), 0, 1) };
            }
        };
        let start = Instant::now();
        if threads == 1 {
            work(0)
        } else {
            self.team.share(threads, &work)
        }
        (start.elapsed(), is_whole.into_inner())
    }
}
