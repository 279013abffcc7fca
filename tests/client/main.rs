//! The embedding API, through what is public.

mod buffers;
mod caches;
mod devices;
mod donation;
mod events;
mod flow;
mod memory;
mod opaque;
mod overlap;
#[cfg(target_os = "linux")]
mod process;
mod support;
