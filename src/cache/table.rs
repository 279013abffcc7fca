//! A concurrent map whose values are made once, behind double-checked locks.
//!
//! The map's own locks are held only to clone a key's slot. Making a value holds that slot's lock
//! alone, so different values are made in parallel, and those who want the same one wait for it.

use std::hash::Hash;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use dashmap::DashMap;
use fuselift_ir::Result;
use rustc_hash::FxBuildHasher;

use crate::runtime::fork::PerProcess;

/// Fixed, because the default asks the system for its CPUs, which takes as long as a compile.
const SHARDS: usize = 16;

pub struct Table<K, V> {
    /// A forked child starts empty: a thread that it does not have may hold any of the locks.
    contents: PerProcess<Contents<K, V>>,
    capacity: usize,
    clock: AtomicUsize,
    hits: AtomicUsize,
    made: AtomicUsize,
}

struct Contents<K, V> {
    slots: DashMap<K, Arc<Slot<V>>, FxBuildHasher>,
    bytes: AtomicUsize,
}

struct Slot<V> {
    /// With its size in bytes.
    value: OnceLock<(Arc<V>, usize)>,
    making: Mutex<()>,
    last_wanted: AtomicUsize,
}

impl<K: Hash + Eq + Clone, V> Table<K, V> {
    pub fn new(capacity: usize) -> Self {
        Table { contents: PerProcess::new(), capacity, clock: 0.into(), hits: 0.into(), made: 0.into() }
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The hits, the values made, and the bytes held.
    pub fn counters(&self) -> (usize, usize, usize) {
        (self.hits.load(Relaxed), self.made.load(Relaxed), self.contents().bytes.load(Relaxed))
    }

    /// `make` returns the value and its size. If it fails or panics, the next caller tries again.
    pub fn get_or_make(&self, key: K, make: impl FnOnce() -> Result<(V, usize)>) -> Result<Arc<V>> {
        let contents = self.contents();
        let empty = || Arc::new(Slot { value: OnceLock::new(), making: Mutex::new(()), last_wanted: 0.into() });
        let slot = contents.slots.entry(key).or_insert_with(empty).clone();
        slot.last_wanted.store(self.clock.fetch_add(1, Relaxed), Relaxed);
        let hit = || slot.value.get().inspect(|_| _ = self.hits.fetch_add(1, Relaxed)).map(|(value, _)| value.clone());
        if let Some(value) = hit() {
            return Ok(value);
        }
        let making = slot.making.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(value) = hit() {
            return Ok(value);
        }
        // A failure sweeps out the empty slots of earlier ones, so that they cannot pile up.
        let (value, bytes) = make().inspect_err(|_| self.remove_where(|_| false))?;
        self.made.fetch_add(1, Relaxed);
        let total = contents.bytes.fetch_add(bytes, Relaxed) + bytes;
        let value = slot.value.get_or_init(|| (Arc::new(value), bytes)).0.clone();
        drop(making);
        if total > self.capacity {
            self.evict();
        }
        Ok(value)
    }

    pub fn remove_where(&self, is_unwanted: impl Fn(&V) -> bool) {
        self.remove_slots(|_, value| is_unwanted(value));
    }

    fn contents(&self) -> &Contents<K, V> {
        let slots = || DashMap::with_hasher_and_shard_amount(FxBuildHasher, SHARDS);
        self.contents.get_or_init(|| Contents { slots: slots(), bytes: 0.into() })
    }

    /// Frees a quarter of the capacity at once, so that the sorting is paid for rarely.
    fn evict(&self) {
        let sized = |slot: &Slot<V>| Some((slot.last_wanted.load(Relaxed), slot.value.get()?.1));
        let mut ages: Vec<(usize, usize)> = self.contents().slots.iter().filter_map(|entry| sized(&entry)).collect();
        ages.sort_unstable_by(|a, b| b.cmp(a));
        let mut kept = 0;
        let beyond_budget = ages.into_iter().find(|(_, bytes)| {
            kept += bytes;
            kept > self.capacity - self.capacity / 4
        });
        if let Some((newest_evicted, _)) = beyond_budget {
            self.remove_slots(|wanted, _| wanted <= newest_evicted);
            tracing::info!(capacity = self.capacity, "a cache is full, and has dropped its oldest entries");
        }
    }

    /// `is_unwanted` is told when each value was last wanted.
    fn remove_slots(&self, is_unwanted: impl Fn(usize, &V) -> bool) {
        let contents = self.contents();
        // Values are dropped outside the map's locks: that may run a host's code, which may come back here.
        let mut removed = Vec::new();
        contents.slots.retain(|_, slot| match slot.value.get() {
            Some((value, bytes)) if is_unwanted(slot.last_wanted.load(Relaxed), value) => {
                contents.bytes.fetch_sub(*bytes, Relaxed);
                removed.push(value.clone());
                false
            }
            // An empty slot that nobody is filling is left from a failure.
            held => held.is_some() || Arc::strong_count(slot) > 1,
        });
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Barrier, mpsc};
    use std::thread;

    use fuselift_ir::{Error, ErrorKind};

    use super::*;

    #[test]
    fn sixteen_threads_make_one_value_once() {
        let (table, calls, barrier) = (Table::new(100), AtomicUsize::new(0), Barrier::new(16));
        let make = || {
            // Every thread has its slot before the first is done.
            while table.clock.load(Relaxed) < 16 {
                thread::yield_now();
            }
            Ok((calls.fetch_add(1, Relaxed), 1))
        };
        thread::scope(|scope| {
            for _ in 0..16 {
                scope.spawn(|| {
                    barrier.wait();
                    assert_eq!(*table.get_or_make("key", make).unwrap(), 0);
                });
            }
        });
        assert_eq!(table.counters(), (15, 1, 1));
    }

    #[test]
    fn a_slow_value_blocks_no_other() {
        let table = &Table::new(10_000);
        let ((started, has_started), (release, is_released)) = (mpsc::channel(), mpsc::channel());
        thread::scope(|scope| {
            let slow = scope.spawn(move || {
                table.get_or_make(0, || {
                    started.send(()).unwrap();
                    Ok((is_released.recv().unwrap(), 1))
                })
            });
            has_started.recv().unwrap();
            // So many keys that some share the slow one's shard.
            (1..500).for_each(|key| assert_eq!(*table.get_or_make(key, || Ok((key, 1))).unwrap(), key));
            assert!(!slow.is_finished());
            release.send(7).unwrap();
            assert_eq!(*slow.join().unwrap().unwrap(), 7);
        });
    }

    #[test]
    fn a_failure_or_a_panic_poisons_nothing() {
        let table = Table::new(100);
        assert!(table.get_or_make(1, || Err(Error::new(ErrorKind::Internal, "failed"))).is_err());
        assert!(thread::scope(|scope| scope.spawn(|| table.get_or_make(1, || panic!("failed"))).join().is_err()));
        assert_eq!(*table.get_or_make(1, || Ok((5, 1))).unwrap(), 5);
    }

    #[test]
    fn eviction_spares_what_is_wanted_and_what_is_in_use() {
        let table = Table::new(100);
        let in_use = table.get_or_make(0, || Ok((0, 10))).unwrap();
        for key in 2..100 {
            table.get_or_make(1, || Ok((key, 10))).unwrap();
            table.get_or_make(key, || Ok((key, 10))).unwrap();
            assert!(table.counters().2 <= 100);
        }
        assert_eq!(*table.get_or_make(1, || Ok((-1, 10))).unwrap(), 2);
        assert_eq!((*in_use, Arc::strong_count(&in_use)), (0, 1));
    }
}
