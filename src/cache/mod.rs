//! The kernel cache.

pub(crate) mod memory;
