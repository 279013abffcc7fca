//! Many threads compile, run, evict, donate and delete at once, on executables and buffers that they share.
//!
//! It makes a few rounds, or as many as fit in `FUSELIFT_TEST_SECONDS`. The caches are so small that each round
//! turns them over, and the budget so small that some calls exceed it.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;
use std::{env, fs, thread};

use fastrand::Rng;
use fuselift::{
    Backend, Buffer, Callback, Client, CompileOptions, DeviceOptions, ErrorKind, KernelCache, LoadedExecutable, Result,
    Threads, View,
};

use crate::alone::{alone, anonymous_mappings, bytes_of_code};
use crate::memory::{heap_bytes, large_block_bytes};
use crate::support::*;

const THREADS: usize = 12;
const STEPS_IN_A_ROUND: usize = 40;
const FEWEST_ROUNDS: usize = 4;
/// Of executables, and of buffers.
const SLOTS: usize = 8;
const LENGTHS: [usize; 7] = [0, 1, 3, 19, 1000, 20_000, 200_000];

/// Each function adds its number, and each buffer counts up from its own.
type Slots<T> = [Mutex<Option<(T, usize)>>; SLOTS];

struct Soak {
    client: Client,
    functions: Slots<LoadedExecutable>,
    buffers: Slots<Buffer<'static>>,
    /// How many results were right, and how many steps were refused.
    checked: AtomicUsize,
    refused: AtomicUsize,
}

/// Bytes in small blocks of the heap and in large ones, bytes of code, mappings, and resident bytes.
type Usage = [usize; 5];

/// There is room for what the caches happen to hold, and for the 64 freed blocks that the runtime may keep.
const MOST_GROWTH: Usage = [4 << 20, 64 << 20, 1 << 20, 200, 200 << 20];

#[test]
fn results_are_right_and_memory_is_level() {
    alone("soak::results_are_right_and_memory_is_level", &[], || {
        let seconds: u64 = env::var("FUSELIFT_TEST_SECONDS").map_or(0, |seconds| seconds.parse().unwrap());
        let (code, soak, start) = (bytes_of_code(), Soak::new(), Instant::now());
        let (mut rounds, mut usual) = (0, Usage::default());
        while rounds < FEWEST_ROUNDS || start.elapsed().as_secs() < seconds {
            let now = soak.round(rounds);
            rounds += 1;
            if rounds.is_power_of_two() {
                let elapsed = start.elapsed().as_secs();
                println!("{elapsed:5} s, round {rounds:6}: small, large, code, mappings, resident {now:?}");
            }
            if rounds == 2 {
                usual = now;
            }
            let bounds = usual.iter().zip(MOST_GROWTH).map(|(usual, growth)| usual + growth);
            assert!(rounds < 2 || now.iter().zip(bounds).all(|(&now, bound)| now <= bound), "{now:?} after {usual:?}");
        }
        let (checked, refused) = (soak.checked.load(Relaxed), soak.refused.load(Relaxed));
        let compiles = soak.client.kernel_cache().statistics().compiles;
        println!("{rounds} rounds, {compiles} kernels, {checked} results right, {refused} refusals, {:?}", usage());
        assert!(checked > rounds * STEPS_IN_A_ROUND && refused > 0 && compiles > 20 * rounds);
        drop(soak);
        assert_eq!(bytes_of_code(), code);
    });
}

fn usage() -> Usage {
    let pages: usize = fs::read_to_string("/proc/self/statm").unwrap().split(' ').nth(1).unwrap().parse().unwrap();
    [heap_bytes(), large_block_bytes(), bytes_of_code(), anonymous_mappings().len(), pages * 4096]
}

impl Soak {
    fn new() -> Soak {
        let client = Client::builder()
            .device(DeviceOptions::new().threads(Threads::Own(3)))
            .kernel_cache(KernelCache::with_capacity(16 * 4096))
            .executable_cache_bytes(200_000)
            .memory_budget(4_000_000);
        let (functions, buffers) = Default::default();
        Soak { client: client.build().unwrap(), functions, buffers, checked: 0.into(), refused: 0.into() }
    }

    /// What is in use once the threads have ended and the slots are empty.
    fn round(&self, number: usize) -> Usage {
        thread::scope(|scope| {
            for seed in number * THREADS..(number + 1) * THREADS {
                let mut random = Rng::with_seed(seed as u64);
                scope.spawn(move || (0..STEPS_IN_A_ROUND).for_each(|_| self.allowing_refusals(self.step(&mut random))));
            }
        });
        self.functions.iter().for_each(|slot| *slot.lock().unwrap() = None);
        self.buffers.iter().for_each(|slot| *slot.lock().unwrap() = None);
        assert_eq!(self.client.memory_in_use(), Some(0));
        usage()
    }

    fn step(&self, random: &mut Rng) -> Result<()> {
        let function_slot = &self.functions[random.usize(..SLOTS)];
        let buffer_slot = &self.buffers[random.usize(..SLOTS)];
        let (function, buffer) = (function_slot.lock().unwrap().clone(), buffer_slot.lock().unwrap().clone());
        let function = function.filter(|(function, _)| !function.is_deleted() && random.u8(..8) > 0);
        let buffer = buffer.filter(|(buffer, _)| !buffer.is_deleted() && random.u8(..4) > 0);
        let (function, added) = function.map_or_else(|| self.compile(random), Ok)?;
        let (input, first) = buffer.map_or_else(|| self.upload(random), Ok)?;
        *function_slot.lock().unwrap() = Some((function.clone(), added));
        *buffer_slot.lock().unwrap() = Some((input.clone(), first));

        let (output, ended) = match random.bool() {
            true => (function.execute_sync(&[&input])?.remove(0), None),
            false => function.execute(&[&input]).map(|mut started| (started.outputs.remove(0), Some(started.event)))?,
        };
        *self.buffers[random.usize(..SLOTS)].lock().unwrap() = Some((output.clone(), first + added));
        match random.u8(..16) {
            0 => function.delete(),
            1 | 2 => input.delete(),
            _ => {}
        }
        ended.map_or(Ok(()), |event| event.wait())?;
        self.check(&output, first + added).and_then(|()| self.check(&input, first))
    }

    /// Half of them are among a few that many threads want, and the others are new.
    fn compile(&self, random: &mut Rng) -> Result<(LoadedExecutable, usize)> {
        let added = if random.bool() { random.usize(1..4) } else { random.usize(..50_000) };
        let body = match random.u8(..16) {
            0 => {
                let panicking = Callback::new("panicking", |_, _| std::panic::resume_unwind(Box::new("on purpose")));
                return Ok((self.client.compile(&through(&panicking))?, 0));
            }
            1..=3 => format!("y = cumsum(x * 0 + 1, exclusive=true) + reduce_min(x) + {added}"),
            4..=6 => format!("y = for i < 2 with v = x + {added} {{ yield v[::-1] }}"),
            _ => format!("y = x + {added}"),
        };
        let graph = graph(&format!("func f(x: f32[n]) -> y {{ {body} }}"));
        let options = CompileOptions::new().backend(if random.bool() { Backend::Auto } else { Backend::Cranelift });
        let loader = self.client.compile_with(&graph).options(&options);
        Ok((if random.u8(..3) == 0 { loader.donate(0) } else { loader }.finish()?, added))
    }

    fn upload(&self, random: &mut Rng) -> Result<(Buffer<'static>, usize)> {
        let elements = counting(LENGTHS[random.usize(..LENGTHS.len())]);
        Ok((Buffer::copy_from_host(&self.client.devices()[0], &View::new(&elements, &[elements.len()])?)?, 0))
    }

    fn check(&self, buffer: &Buffer, first: usize) -> Result<()> {
        let tensor = buffer.to_tensor()?;
        let mut elements = tensor.as_slice::<f32>()?.iter().zip(first..);
        assert!(elements.all(|(&element, expected)| element == expected as f32), "{tensor:?} from {first}");
        self.checked.fetch_add(1, Relaxed);
        Ok(())
    }

    fn allowing_refusals(&self, outcome: Result<()>) {
        let Err(error) = outcome else { return };
        let is_expected =
            ["deleted", "donated", "memory budget", "on purpose"].iter().any(|cause| error.message().contains(cause));
        assert!(is_expected && error.kind() != ErrorKind::Internal, "{error}");
        self.refused.fetch_add(1, Relaxed);
    }
}
