//! Arenas that belong to a context, not to the calling threads.

use std::sync::Mutex;

use super::memory::Block;

/// The arenas, of any size, that calls have finished with: at most one for each concurrent call.
///
/// Nobody waits for the lock, so it cannot hang a forked child.
#[derive(Default)]
pub struct Arenas(Mutex<Vec<Block>>);

impl Arenas {
    /// The one that was used last, which may still be in the cache.
    pub fn take(&self) -> Block {
        self.0.try_lock().ok().and_then(|mut idle| idle.pop()).unwrap_or_default()
    }

    pub fn put_back(&self, arena: Block) {
        if let Ok(mut idle) = self.0.try_lock() {
            idle.push(arena);
        }
    }
}

impl Drop for Arenas {
    fn drop(&mut self) {
        self.0.get_mut().into_iter().flatten().for_each(Block::free);
    }
}
