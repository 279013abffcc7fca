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

/// Fixed, because the default asks the system for its CPUs, which takes as long as a compile.
const SHARDS: usize = 16;

pub struct Table<K, V> {
    slots: DashMap<K, Arc<Slot<V>>, FxBuildHasher>,
    capacity: usize,
    bytes: AtomicUsize,
    clock: AtomicUsize,
    hits: AtomicUsize,
    made: AtomicUsize,
}

struct Slot<V> {
    /// With its size in bytes.
    value: OnceLock<(Arc<V>, usize)>,
    making: Mutex<()>,
    last_wanted: AtomicUsize,
}

impl<K: Hash + Eq + Clone, V> Table<K, V> {
    pub fn new(capacity: usize) -> Self {
        let slots = DashMap::with_hasher_and_shard_amount(FxBuildHasher, SHARDS);
        Table { slots, capacity, bytes: 0.into(), clock: 0.into(), hits: 0.into(), made: 0.into() }
    }

    /// The hits, the values made, and the bytes held.
    pub fn counters(&self) -> (usize, usize, usize) {
        (self.hits.load(Relaxed), self.made.load(Relaxed), self.bytes.load(Relaxed))
    }

    /// `make` returns the value and its size. If it fails or panics, the next caller tries again.
    pub fn get_or_make(&self, key: K, make: impl FnOnce() -> Result<(V, usize)>) -> Result<Arc<V>> {
        let empty = || Arc::new(Slot { value: OnceLock::new(), making: Mutex::new(()), last_wanted: 0.into() });
        let slot = self.slots.entry(key).or_insert_with(empty).clone();
        slot.last_wanted.store(self.clock.fetch_add(1, Relaxed), Relaxed);
        let hit = || slot.value.get().inspect(|_| _ = self.hits.fetch_add(1, Relaxed)).map(|(value, _)| value.clone());
        if let Some(value) = hit() {
            return Ok(value);
        }
        let making = slot.making.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(value) = hit() {
            return Ok(value);
        }
        let (value, bytes) = make()?;
        self.made.fetch_add(1, Relaxed);
        let total = self.bytes.fetch_add(bytes, Relaxed) + bytes;
        let value = slot.value.get_or_init(|| (Arc::new(value), bytes)).0.clone();
        drop(making);
        if total > self.capacity {
            self.evict();
        }
        Ok(value)
    }

    /// Frees a quarter of the capacity at once, so that the sorting is paid for rarely.
    fn evict(&self) {
        let sized = |slot: &Slot<V>| Some((slot.last_wanted.load(Relaxed), slot.value.get()?.1));
        let mut ages: Vec<(usize, usize)> = self.slots.iter().filter_map(|entry| sized(entry.value())).collect();
        ages.sort_unstable_by(|a, b| b.cmp(a));
        let mut kept = 0;
        let beyond_budget = ages.into_iter().find(|(_, bytes)| {
            kept += bytes;
            kept > self.capacity - self.capacity / 4
        });
        let Some((newest_evicted, _)) = beyond_budget else { return };
        self.slots.retain(|_, slot| match sized(slot) {
            Some((wanted, bytes)) if wanted <= newest_evicted => {
                self.bytes.fetch_sub(bytes, Relaxed);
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
