//! Runs one variant of one kernel, on as many threads as its work is worth.

use std::sync::atomic::{AtomicI64, Ordering};

use fuselift_ir::Result;
use smallvec::SmallVec;

use super::code::Code;
use super::executor::Room;
use super::threads::Team;
use super::variant::{PHASE_SHIFT, Phase, SHARED_ARGUMENT, Variant};
use super::watch::Cancellation;

/// One more thread is worth this many instructions of work.
const WORK_FOR_A_THREAD: i64 = 40_000;
/// A thread claims its share in this many parts, so that others can take over what it is late with.
const CLAIMS_IN_A_SHARE: i64 = 8;
/// A call that can be cancelled looks whether it is after about this many instructions.
const WORK_BETWEEN_CHECKS: i64 = 10_000_000;
/// A kernel may read one vector of scratch in place of an element that is not there. The rest keeps
/// neighbouring threads' scratch off each other's pages, where prefetchers would share it.
const SCRATCH_MARGIN: usize = 4096;

/// The scratch of every kernel that writes none.
static NO_SCRATCH: NoScratch = NoScratch([0; SCRATCH_MARGIN]);

#[repr(align(64))]
struct NoScratch([u8; SCRATCH_MARGIN]);

/// The threads that one call may use.
#[derive(Clone, Copy)]
pub struct Crew<'a> {
    pub team: &'a Team,
    pub limit: Option<usize>,
    pub cancellation: Option<&'a Cancellation>,
}

/// The memory of one launch: each thread's scratch, and then what its phases share.
struct Needs {
    threads: usize,
    scratch_bytes: usize,
    total_bytes: usize,
}

impl Crew<'_> {
    /// Returns the kernel's status.
    ///
    /// # Safety
    /// The variant's guards have passed on `arguments`, whose addresses and strides describe live
    /// tensors of the shapes that the kernel expects.
    #[inline]
    pub unsafe fn launch(self, variant: &Variant, arguments: &mut [i64], room: &mut Room) -> Result<i64> {
        let Some(code) = &variant.code else { return Ok(0) };
        let Needs { threads, scratch_bytes, total_bytes } = self.needs(variant, arguments);
        let memory = if total_bytes == 0 { NO_SCRATCH.0.as_ptr() } else { room.reserve(total_bytes)? };
        let scratch = memory.expose_provenance();
        arguments[SHARED_ARGUMENT] = (scratch + scratch_bytes * threads) as i64;

        let call = Call { code, arguments, scratch, scratch_bytes };
        for (number, phase) in (0..).zip(&variant.phases) {
            let (first, tasks) = (number << PHASE_SHIFT, phase.tasks.get(arguments));
            let checks = self.cancellation.map_or(0, |_| phase.work.get(arguments) / WORK_BETWEEN_CHECKS);
            // SAFETY: the caller vouches for the arguments, and there is scratch for `threads`.
            let status = unsafe {
                match if threads > 1 { threads_worth(phase, arguments).min(threads) } else { 1 } {
                    1 if checks == 0 => call.run(0, first, first + tasks),
                    threads => call.run_on(self, threads, first, tasks, checks),
                }
            };
            if status != 0 {
                return Ok(status);
            }
            self.cancellation.map_or(Ok(()), Cancellation::check)?;
        }
        Ok(0)
    }

    /// How much a launch reserves.
    pub fn scratch_bytes(self, variant: &Variant, arguments: &[i64]) -> usize {
        self.needs(variant, arguments).total_bytes
    }

    /// How many threads a launch is shared among.
    #[cfg(feature = "explain")]
    pub fn threads(self, variant: &Variant, arguments: &[i64]) -> usize {
        self.needs(variant, arguments).threads
    }

    #[inline]
    fn needs(self, variant: &Variant, arguments: &[i64]) -> Needs {
        let wanted = variant.phases.iter().map(|phase| threads_worth(phase, arguments)).max().unwrap_or(1);
        let threads = if wanted > 1 { wanted.min(self.team.threads(self.limit)) } else { 1 };
        let (own, shared) =
            (variant.scratch_bytes.get(arguments) as usize, variant.shared_bytes.get(arguments) as usize);
        let scratch_bytes = if own == 0 && shared == 0 { 0 } else { own + SCRATCH_MARGIN };
        Needs { threads, scratch_bytes, total_bytes: scratch_bytes.saturating_mul(threads).saturating_add(shared) }
    }
}

#[inline]
fn threads_worth(phase: &Phase, arguments: &[i64]) -> usize {
    match phase.work.get(arguments) {
        work if work < 2 * WORK_FOR_A_THREAD => 1,
        work => (work / WORK_FOR_A_THREAD).min(phase.tasks.get(arguments)).max(1) as usize,
    }
}

struct Call<'a> {
    code: &'a Code,
    arguments: &'a [i64],
    scratch: usize,
    scratch_bytes: usize,
}

/// The tasks that one thread starts on. A thread gets the same ones in every call, so their memory
/// tends to be in its cache.
#[repr(align(128))]
struct Share {
    next: AtomicI64,
    end: i64,
}

impl Call<'_> {
    /// # Safety
    /// As for [`Crew::launch`]; and no other thread uses the seat's scratch or runs these tasks.
    #[inline]
    unsafe fn run(&self, seat: usize, first: i64, last: i64) -> i64 {
        let scratch = std::ptr::with_exposed_provenance_mut(self.scratch + seat * self.scratch_bytes);
        // SAFETY: passed on to the caller.
        unsafe { self.code.call(self.arguments.as_ptr(), scratch, first, last) }
    }

    /// # Safety
    /// As for [`Crew::launch`]; and there is scratch for `threads` seats.
    #[inline(never)]
    unsafe fn run_on(&self, crew: Crew, threads: usize, first: i64, tasks: i64, least_claims: i64) -> i64 {
        let boundary = |seat: usize| first + (i128::from(tasks) * seat as i128 / threads as i128) as i64;
        let shares: SmallVec<[Share; 8]> =
            (0..threads).map(|seat| Share { next: boundary(seat).into(), end: boundary(seat + 1) }).collect();
        let claim = (tasks / (threads as i64 * CLAIMS_IN_A_SHARE).max(least_claims)).max(1);
        let is_cancelled = || crew.cancellation.is_some_and(Cancellation::is_cancelled);
        let failure = AtomicI64::new(0);
        crew.team.share(threads, &|seat| {
            for share in shares[seat..].iter().chain(&shares[..seat]) {
                let claims = std::iter::repeat_with(|| share.next.fetch_add(claim, Ordering::Relaxed));
                for start in claims.take_while(|&start| start < share.end && !is_cancelled()) {
                    // SAFETY: each seat has one thread, and each task is claimed once.
                    let status = unsafe { self.run(seat, start, share.end.min(start + claim)) };
                    if status != 0 {
                        failure.store(status, Ordering::Relaxed);
                    }
                }
            }
        });
        failure.into_inner()
    }
}
