//! The embedding API, through what is public.

#[cfg(target_os = "linux")]
mod alone;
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
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod refusals;
#[cfg(target_os = "linux")]
mod soak;
mod support;
