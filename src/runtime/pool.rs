//! The threads that help callers with large kernels.
//!
//! A caller offers its job to idle workers, starts on it itself, and at the end takes back the
//! offers that nobody took up. So it never waits for a worker to wake, and any number of callers can
//! share the pool. A worker spins briefly after a job, since the next is usually near, then sleeps.

use std::ptr::{self, null_mut};
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

pub const MAX_THREADS: usize = 256;
const SPIN: Duration = Duration::from_micros(100);

/// Runs `work(0)` on this thread, and perhaps `work(seat)` for other seats below `threads` on
/// others. Any one of these calls must be able to do the whole job.
pub fn share(threads: usize, work: &(dyn Fn(usize) + Sync)) {
    let job = Job { work, finished: AtomicUsize::new(0) };
    let offer = ptr::from_ref(&job).cast_mut().cast::<()>();
    let mut offered: SmallVec<[&Worker; 16]> = SmallVec::new();
    for worker in
        Pool::get().workers[..threads - 1].iter().filter_map(|worker| worker.get_or_init(Worker::spawn).as_ref())
    {
        if worker.offer(offer, offered.len() + 1) {
            offered.push(worker);
        }
    }
    work(0);
    let taken = offered.iter().filter(|worker| !worker.withdraw(offer)).count();
    for spins in 0_u64.. {
        match job.finished.load(Ordering::Acquire) {
            finished if finished == taken => break,
            _ if spins < 4096 => std::hint::spin_loop(),
            _ => thread::yield_now(),
        }
    }
}

/// How many threads this process may run at once, by its CPU affinity and its cgroup's quota.
pub fn available_threads() -> usize {
    static AVAILABLE: OnceLock<usize> = OnceLock::new();
    *AVAILABLE.get_or_init(|| thread::available_parallelism().map_or(1, usize::from))
}

struct Job<'a> {
    work: &'a (dyn Fn(usize) + Sync),
    finished: AtomicUsize,
}

struct Pool {
    process: u32,
    /// Each starts when it is first wanted; `None` if the system refused.
    workers: Vec<OnceLock<Option<Worker>>>,
}

struct Worker {
    mailbox: Arc<Mailbox>,
    thread: Thread,
}

/// On a cache line of its own, which the worker spins on.
#[derive(Default)]
#[repr(align(128))]
struct Mailbox {
    /// Null when idle, [`BUSY`], or a job on offer.
    job: AtomicPtr<()>,
    seat: AtomicUsize,
}

const BUSY: *mut () = ptr::dangling_mut();

impl Pool {
    /// A forked child has none of its parent's threads, so it makes a pool of its own.
    fn get() -> &'static Pool {
        static POOL: AtomicPtr<Pool> = AtomicPtr::new(null_mut());
        let (process, known) = (std::process::id(), POOL.load(Ordering::Acquire));
        // SAFETY: a pool is never freed.
        if let Some(pool) = unsafe { known.as_ref() }.filter(|pool| pool.process == process) {
            return pool;
        }
        let new = Box::leak(Box::new(Pool { process, workers: (1..MAX_THREADS).map(|_| OnceLock::new()).collect() }));
        _ = POOL.compare_exchange(known, new, Ordering::AcqRel, Ordering::Acquire);
        Pool::get()
    }
}

impl Worker {
    fn spawn() -> Option<Worker> {
        let mailbox = Arc::new(Mailbox::default());
        let own = mailbox.clone();
        let handle = thread::Builder::new().name("fuselift".into()).spawn(move || own.serve()).ok()?;
        Some(Worker { mailbox, thread: handle.thread().clone() })
    }

    fn offer(&self, job: *mut (), seat: usize) -> bool {
        let was_idle =
            self.mailbox.job.compare_exchange(null_mut(), BUSY, Ordering::Acquire, Ordering::Relaxed).is_ok();
        if was_idle {
            self.mailbox.seat.store(seat, Ordering::Relaxed);
            self.mailbox.job.store(job, Ordering::Release);
            self.thread.unpark();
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
        loop {
            let offer = self.wait();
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
            }
            thread::park();
        }
    }
}
