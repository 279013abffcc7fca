//! State that a forked child must not inherit: the child has none of its parent's other threads, so
//! their queues are never served and the locks that they held are never released.

use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

/// A value that each process makes for itself, on first use. A child leaks its parent's.
pub struct PerProcess<T> {
    current: AtomicPtr<(usize, T)>,
    /// Any thread may make, use or drop the value, as with this type.
    value: PhantomData<std::sync::OnceLock<T>>,
}

impl<T> PerProcess<T> {
    pub const fn new() -> PerProcess<T> {
        PerProcess { current: AtomicPtr::new(null_mut()), value: PhantomData }
    }

    /// If several threads race to make the value, all but one of theirs are dropped.
    pub fn get_or_init(&self, make: impl Fn() -> T) -> &T {
        let generation = generation();
        loop {
            let known = self.current.load(Ordering::Acquire);
            // SAFETY: a published value is freed only with `self`.
            if let Some((_, value)) = unsafe { known.as_ref() }.filter(|(made_in, _)| *made_in == generation) {
                return value;
            }
            let new = Box::into_raw(Box::new((generation, make())));
            if self.current.compare_exchange(known, new, Ordering::AcqRel, Ordering::Acquire).is_err() {
                // SAFETY: no other thread has seen it.
                drop(unsafe { Box::from_raw(new) });
            }
        }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let current = *self.current.get_mut();
        // SAFETY: it came from a box, and nothing borrows `self` any more.
        unsafe {
            if !current.is_null() && (*current).0 == generation() {
                drop(Box::from_raw(current));
            }
        }
    }
}

/// A number that differs between a process and its children. It is cheaper than the process id.
pub fn generation() -> usize {
    static FORKS: AtomicUsize = AtomicUsize::new(0);
    #[cfg(unix)]
    {
        use std::sync::atomic::AtomicBool;
        extern "C" fn count_fork() {
            FORKS.fetch_add(1, Ordering::Relaxed);
        }
        // A `Once` could be inherited half run. A handler that is registered twice does no harm.
        static IS_WATCHING: AtomicBool = AtomicBool::new(false);
        if !IS_WATCHING.load(Ordering::Acquire) {
            // SAFETY: the handler only adds to an atomic, which a child may do straight after the fork.
            IS_WATCHING.store(unsafe { libc::pthread_atfork(None, None, Some(count_fork)) } == 0, Ordering::Release);
        }
    }
    FORKS.load(Ordering::Relaxed)
}
