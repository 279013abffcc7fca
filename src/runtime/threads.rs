//! Whose threads a device runs on.

use std::fmt;
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;

use super::fork::PerProcess;
use super::guest::Guest;
use super::pool::Pool;

const MAX_THREADS: usize = 256;

/// The threads of a [`Device`](crate::Device). In a synchronous call, the caller's thread is one of them.
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum Threads {
    /// The one pool of the process, with a thread for each CPU that the process may use.
    #[default]
    Shared,
    /// Only the caller's thread. An asynchronous call runs before it returns, or else on the thread
    /// that completes its last input.
    Inline,
    /// A pool of the device's own, with this many threads for a call, or one for each CPU if it is
    /// 0. They start when they are first wanted, and end with the device.
    Own(usize),
    /// The host's pool. The device starts no thread.
    Host(Arc<dyn ThreadPool>),
}

/// A host framework's thread pool.
///
/// No call waits for a job to start: the thread that needs a result does itself what the pool has
/// not begun. So a call from inside the pool cannot deadlock, however busy the pool is.
///
/// An asynchronous call holds a handle to the pool, so the last one may be dropped on a thread of the pool.
pub trait ThreadPool: Send + Sync + 'static {
    /// How many threads one call may use, the caller's included.
    fn threads(&self) -> usize;

    /// Runs `job` on one of the threads, without waiting for it. A job never panics.
    fn spawn(&self, job: Box<dyn FnOnce() + Send>);

    /// For a pool whose threads only work together, as OpenMP's do: calls `work` on each of them,
    /// with its number from 0, and waits for all. `work` never panics.
    ///
    /// If this calls nothing, as by default, a kernel's tasks are shared through [`spawn`](Self::spawn).
    fn fork_and_join(&self, work: &(dyn Fn(usize) + Sync)) {
        let _ = work;
    }
}

#[cfg(feature = "rayon")]
impl ThreadPool for rayon_core::ThreadPool {
    fn threads(&self) -> usize {
        self.current_num_threads()
    }

    fn spawn(&self, job: Job) {
        rayon_core::ThreadPool::spawn(self, job);
    }
}

#[cfg(feature = "rayon")]
impl Threads {
    /// The rayon pool that each call is made from, or the global one outside any. For one
    /// particular pool, pass it to [`Threads::Host`]. It needs the cargo feature `rayon`.
    pub fn rayon() -> Threads {
        struct Current;
        impl ThreadPool for Current {
            fn threads(&self) -> usize {
                rayon_core::current_num_threads()
            }

            fn spawn(&self, job: Job) {
                rayon_core::spawn(job);
            }
        }
        Threads::Host(Arc::new(Current))
    }
}

pub type Job = Box<dyn FnOnce() + Send>;

/// The running form of [`Threads`].
pub enum Team {
    Shared(Queue),
    Inline,
    Own { threads: usize, pool: PerProcess<Pool>, queue: Queue },
    Host(Guest),
}

impl Team {
    pub fn new(threads: Threads) -> Team {
        let own = |threads: usize| Team::Own { threads, pool: PerProcess::new(), queue: Queue(PerProcess::new()) };
        match threads {
            Threads::Shared => Team::Shared(Queue(PerProcess::new())),
            Threads::Inline => Team::Inline,
            Threads::Own(0) => own(available_threads()),
            Threads::Own(threads) => own(threads.min(MAX_THREADS)),
            Threads::Host(pool) => Team::Host(Guest::new(pool)),
        }
    }

    /// How many one call may use, if the executable's options say `wanted`. Only the shared pool grows on request.
    pub fn threads(&self, wanted: Option<usize>) -> usize {
        let size = match self {
            Team::Shared(_) => wanted.unwrap_or_else(available_threads),
            Team::Inline => 1,
            Team::Own { threads, .. } => *threads,
            Team::Host(guest) => guest.pool.threads(),
        };
        size.min(wanted.unwrap_or(size)).clamp(1, MAX_THREADS)
    }

    /// As [`Pool::share`].
    pub fn share(&self, threads: usize, work: &(dyn Fn(usize) + Sync)) {
        static SHARED: PerProcess<Pool> = PerProcess::new();
        match self {
            Team::Shared(_) => {
                let workers = || available_threads() - 1;
                SHARED.get_or_init(|| Pool::new(MAX_THREADS - 1)).share(threads, workers, work);
            }
            Team::Inline => work(0),
            Team::Own { threads: size, pool, .. } => {
                pool.get_or_init(|| Pool::new(size - 1)).share(threads, || size - 1, work);
            }
            Team::Host(guest) => guest.share(threads, work),
        }
    }

    /// Has another thread run the job. If there is none, the job is dropped.
    pub fn spawn(&self, job: Job) {
        match self {
            Team::Shared(queue) | Team::Own { queue, .. } => queue.push(job),
            Team::Inline => {}
            Team::Host(guest) => guest.pool.spawn(job),
        }
    }
}

impl Default for Team {
    fn default() -> Team {
        Team::new(Threads::Shared)
    }
}

/// A thread that stands in for the caller of asynchronous calls, one after another. It starts with
/// the first, and ends when the queue is dropped.
pub struct Queue(PerProcess<mpsc::Sender<Job>>);

impl Queue {
    fn push(&self, job: Job) {
        let start = || {
            let (sender, jobs) = mpsc::channel::<Job>();
            _ = thread::Builder::new().name("fuselift-queue".into()).spawn(|| jobs.into_iter().for_each(|job| job()));
            sender
        };
        _ = self.0.get_or_init(start).send(job);
    }
}

/// How many threads this process may run at once, by its CPU affinity and its cgroup's quota.
fn available_threads() -> usize {
    static AVAILABLE: OnceLock<usize> = OnceLock::new();
    AVAILABLE.get().copied().unwrap_or_else(|| {
        // Asking takes long, so it happens outside the lock, which a fork must not find held.
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        *AVAILABLE.get_or_init(|| threads)
    })
}

impl fmt::Debug for Threads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Threads::Shared => f.write_str("Shared"),
            Threads::Inline => f.write_str("Inline"),
            Threads::Own(threads) => write!(f, "Own({threads})"),
            Threads::Host(_) => f.write_str("Host(..)"),
        }
    }
}
