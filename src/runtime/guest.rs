//! Shares a kernel's tasks with the threads of a host's pool.
//!
//! A scope or a join would have the caller wait for jobs that have not started, or run the host's
//! other jobs while it waits; either can deadlock. So the caller only invites helpers, does the work
//! itself, and then waits for those that came in time. One that comes later finds the door closed.
//! Only a host that has no other way is left to fork and join.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use smallvec::SmallVec;

use super::pool::spin_until;
use super::threads::ThreadPool;

/// A pool that is too busy to open this many invitations for each thread gets no more.
const MAX_UNOPENED: usize = 8;
const CLOSED: usize = 1 << (usize::BITS - 1);

pub struct Guest {
    pub pool: Arc<dyn ThreadPool>,
    /// Each job that is still in the pool holds a clone.
    tickets: Arc<()>,
}

struct Door {
    /// Valid until the door is closed and all have left.
    work: *const (dyn Fn(usize) + Sync),
    /// How many helpers are inside, and [`CLOSED`].
    state: AtomicUsize,
}

// SAFETY: the work is `Sync`, and is only called through the pointer.
unsafe impl Send for Door {}
// SAFETY: as above.
unsafe impl Sync for Door {}

/// Closes the door also if the host's `spawn` panics.
struct Closer(Arc<Door>);

impl Guest {
    pub fn new(pool: Arc<dyn ThreadPool>) -> Guest {
        Guest { pool, tickets: Arc::default() }
    }

    /// As [`Pool::share`](super::pool::Pool::share).
    pub fn share(&self, threads: usize, work: &(dyn Fn(usize) + Sync)) {
        // A seat has its own scratch, so the host is not trusted to give out each number once.
        let taken: SmallVec<[AtomicBool; 64]> = (0..threads).map(|_| AtomicBool::new(false)).collect();
        self.pool.fork_and_join(&|seat| {
            if taken.get(seat).is_some_and(|seat| !seat.swap(true, Ordering::Relaxed)) {
                work(seat);
            }
        });
        if !taken.into_iter().any(AtomicBool::into_inner) {
            self.invite(threads, work);
        }
    }

    fn invite(&self, threads: usize, work: &(dyn Fn(usize) + Sync)) {
        // SAFETY: only the lifetime changes, and `Closer` ends every use before this function is left.
        let erased = unsafe { std::mem::transmute::<&(dyn Fn(usize) + Sync), *const (dyn Fn(usize) + Sync)>(work) };
        let closer = Closer(Arc::new(Door { work: erased, state: AtomicUsize::new(0) }));
        for seat in (1..threads).take_while(|_| Arc::strong_count(&self.tickets) <= MAX_UNOPENED * threads) {
            let (door, ticket) = (closer.0.clone(), self.tickets.clone());
            self.pool.spawn(Box::new(move || {
                drop(ticket);
                door.help(seat);
            }));
        }
        work(0);
    }
}

impl Door {
    fn help(&self, seat: usize) {
        let enter = |state: usize| (state & CLOSED == 0).then_some(state + 1);
        if self.state.fetch_update(Ordering::Acquire, Ordering::Relaxed, enter).is_ok() {
            // SAFETY: the caller keeps the work alive while a helper is inside.
            unsafe { (*self.work)(seat) };
            self.state.fetch_sub(1, Ordering::Release);
        }
    }
}

impl Drop for Closer {
    fn drop(&mut self) {
        self.0.state.fetch_or(CLOSED, Ordering::Relaxed);
        spin_until(|| self.0.state.load(Ordering::Acquire) == CLOSED);
    }
}
