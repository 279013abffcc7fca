//! Runs one variant of one kernel, on as many threads as its work is worth.

use std::sync::atomic::{AtomicI64, Ordering};

use fuselift_ir::Result;
use smallvec::SmallVec;

use super::code::Code;
use super::memory::{Block, Heap};
use super::threads::Team;
use super::variant::{PHASE_SHIFT, SHARED_ARGUMENT, Variant};

/// One more thread is worth this many instructions of work.
const WORK_FOR_A_THREAD: i64 = 40_000;
/// A thread claims its share in this many parts, so that others can take over what it is late with.
const CLAIMS_IN_A_SHARE: i64 = 8;
/// A kernel may read one vector of scratch in place of an element that is not there. The rest keeps
/// neighbouring threads' scratch off each other's pages, where prefetchers would share it.
const SCRATCH_MARGIN: usize = 4096;

/// Returns the kernel's status. `threads` is the most to use, or `None` for all of the team.
///
/// # Safety
/// The variant's guards have passed on `arguments`, whose addresses and strides describe live
/// tensors of the shapes that the kernel expects.
#[inline]
pub unsafe fn launch(
    variant: &Variant,
    arguments: &mut [i64],
    team: &Team,
    threads: Option<usize>,
    heap: &Heap,
    workspace: &mut Block,
) -> Result<i64> {
    let Some(code) = &variant.code else { return Ok(0) };
    let threads_for = |phase: &super::variant::Phase, arguments: &[i64]| {
        let wanted = (phase.work.get(arguments) / WORK_FOR_A_THREAD).min(phase.tasks.get(arguments)) as usize;
        if wanted < 2 { 1 } else { wanted.min(team.threads(threads)) }
    };
    let most_threads = variant.phases.iter().map(|phase| threads_for(phase, arguments)).max().unwrap_or(1);
    let (shared_bytes, scratch_bytes) =
        (variant.shared_bytes.get(arguments) as usize, variant.scratch_bytes.get(arguments) as usize + SCRATCH_MARGIN);
    let memory = workspace
        .reserve(scratch_bytes.saturating_mul(most_threads).saturating_add(shared_bytes), heap)?
        .expose_provenance();
    arguments[SHARED_ARGUMENT] = (memory + scratch_bytes * most_threads) as i64;

    let call = Call { code, arguments, scratch: memory, scratch_bytes };
    for (number, phase) in (0..).zip(&variant.phases) {
        let (first, tasks) = (number << PHASE_SHIFT, phase.tasks.get(arguments));
        // SAFETY: the caller vouches for the arguments, and there is scratch for this many threads.
        let status = unsafe {
            match threads_for(phase, arguments) {
                1 => call.run(0, first, first + tasks),
                threads => call.run_on(team, threads, first, tasks),
            }
        };
        if status != 0 {
            return Ok(status);
        }
    }
    Ok(0)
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
    /// As for [`launch`]; and no other thread uses the seat's scratch or runs these tasks.
    #[inline]
    unsafe fn run(&self, seat: usize, first: i64, last: i64) -> i64 {
        let scratch = std::ptr::with_exposed_provenance_mut(self.scratch + seat * self.scratch_bytes);
        // SAFETY: passed on to the caller.
        unsafe { self.code.call(self.arguments.as_ptr(), scratch, first, last) }
    }

    /// # Safety
    /// As for [`launch`]; and there is scratch for `threads` seats.
    unsafe fn run_on(&self, team: &Team, threads: usize, first: i64, tasks: i64) -> i64 {
        let boundary = |seat: usize| first + (i128::from(tasks) * seat as i128 / threads as i128) as i64;
        let shares: SmallVec<[Share; 8]> =
            (0..threads).map(|seat| Share { next: boundary(seat).into(), end: boundary(seat + 1) }).collect();
        let claim = (tasks / (threads as i64 * CLAIMS_IN_A_SHARE)).max(1);
        let failure = AtomicI64::new(0);
        team.share(threads, &|seat| {
            for share in shares[seat..].iter().chain(&shares[..seat]) {
                let claims = std::iter::repeat_with(|| share.next.fetch_add(claim, Ordering::Relaxed));
                for start in claims.take_while(|&start| start < share.end) {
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
