//! The threads that help callers with large kernels.
//!
//! A caller offers its job to idle workers, starts on it itself, and at the end takes back the
//! offers that nobody took up. So it never waits for a worker to wake, and any number of callers can
//! share the pool. A worker spins briefly after a job, since the next is usually near, then sleeps.

use std::ptr::{self, null_mut};
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

const SPIN: Duration = Duration::from_micros(100);

/// Dropping it ends its threads.
pub struct Pool {
    /// Each starts when it is first wanted; `None` if the system refused.
    workers: Vec<OnceLock<Option<Worker>>>,
    /// How many threads are in [`share`](Self::share).
    callers: AtomicUsize,
}

impl Pool {
    pub fn new(workers: usize) -> Pool {
        Pool { workers: (0..workers).map(|_| OnceLock::new()).collect(), callers: AtomicUsize::new(0) }
    }

    /// Runs `work(0)` on this thread, and perhaps `work(seat)` for other seats below `threads` on
    /// idle workers. If some of the first are busy, it tries up to `workers()`, which may be slow to
    /// find out. Any one of these calls must be able to do the whole job, and none may panic.
    pub fn share(&self, threads: usize, workers: impl Fn() -> usize, work: &(dyn Fn(usize) + Sync)) {
        // With more threads than CPUs, a caller would wait for a helper that the system has put aside.
        let threads = match self.callers.fetch_add(1, Ordering::Relaxed) {
            0 => threads,
            others => threads.min((workers() + 1) / (others + 1)),
        };
        let job = Job { work, finished: AtomicUsize::new(0) };
        let offer = ptr::from_ref(&job).cast_mut().cast::<()>();
        let mut offered: SmallVec<[&Worker; 16]> = SmallVec::new();
        let allowed =
            self.workers.iter().enumerate().take_while(|(position, _)| position + 1 < threads || *position < workers());
        let mut workers = allowed.flat_map(|(_, worker)| worker.get_or_init(Worker::spawn));
        while offered.len() + 1 < threads
            && let Some(worker) = workers.next()
        {
            if worker.offer(offer, offered.len() + 1) {
                offered.push(worker);
            }
        }
        work(0);
        let taken = offered.iter().filter(|worker| !worker.withdraw(offer)).count();
        spin_until(|| job.finished.load(Ordering::Acquire) == taken);
        self.callers.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Waits for threads that are at their last tasks.
pub fn spin_until(is_done: impl Fn() -> bool) {
    for spins in (0_u64..).take_while(|_| !is_done()) {
        if spins < 4096 { std::hint::spin_loop() } else { thread::yield_now() }
    }
}

struct Job<'a> {
    work: &'a (dyn Fn(usize) + Sync),
    finished: AtomicUsize,
}

struct Worker {
    mailbox: Arc<Mailbox>,
    handle: JoinHandle<()>,
}

/// On a cache line of its own, which the worker spins on.
#[derive(Default)]
#[repr(align(128))]
struct Mailbox {
    /// Null when idle, [`BUSY`], [`QUIT`], or a job on offer.
    job: AtomicPtr<()>,
    seat: AtomicUsize,
}

const BUSY: *mut () = ptr::without_provenance_mut(1);
const QUIT: *mut () = ptr::without_provenance_mut(2);

impl Drop for Pool {
    fn drop(&mut self) {
        // No caller is left, so every worker is idle.
        for worker in self.workers.drain(..).filter_map(|worker| worker.into_inner().flatten()) {
            worker.offer(QUIT, 0);
            _ = worker.handle.join();
        }
    }
}

impl Worker {
    fn spawn() -> Option<Worker> {
        let mailbox = Arc::new(Mailbox::default());
        let own = mailbox.clone();
        let handle = thread::Builder::new().name("fuselift".into()).spawn(move || own.serve()).ok()?;
        Some(Worker { mailbox, handle })
    }

    fn offer(&self, job: *mut (), seat: usize) -> bool {
        let was_idle =
            self.mailbox.job.compare_exchange(null_mut(), BUSY, Ordering::Acquire, Ordering::Relaxed).is_ok();
        if was_idle {
            self.mailbox.seat.store(seat, Ordering::Relaxed);
            self.mailbox.job.store(job, Ordering::Release);
            self.handle.thread().unpark();
        }
        was_idle
    }

    /// False if the worker has taken the job.
    fn withdraw(&self, job: *mut ()) -> bool {
        self.mailbox.job.compare_exchange(job, null_mut(), Ordering::Relaxed, Ordering::Relaxed).is_ok()
    }
}

impl Mailbox {
    fn serve(&self) {
        for offer in std::iter::repeat_with(|| self.wait()).take_while(|&offer| offer != QUIT) {
            // SAFETY: the caller keeps a job that was taken alive until `finished` has counted this worker.
            let job = unsafe { &*offer.cast::<Job>() };
            (job.work)(self.seat.load(Ordering::Relaxed));
            self.job.store(null_mut(), Ordering::Release);
            job.finished.fetch_add(1, Ordering::Release);
        }
    }

    /// Takes the next job.
    fn wait(&self) -> *mut () {
        loop {
            let awake_since = Instant::now();
            while awake_since.elapsed() < SPIN {
                for _ in 0..32 {
                    let job = self.job.load(Ordering::Relaxed);
                    let take = || self.job.compare_exchange(job, BUSY, Ordering::Acquire, Ordering::Relaxed).is_ok();
                    if !job.is_null() && job != BUSY && take() {
                        return job;
                    }
                    std::hint::spin_loop();
                }
                // The system may have put this thread on the caller's core.
                thread::yield_now();
            }
            thread::park();
        }
    }
}
