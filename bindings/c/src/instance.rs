//! Instances, their allocators, and the drivers that make devices.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::NonNull;
use std::sync::Arc;

use fuselift::{Client, DeviceOptions, Result, Tensor, Threads, View};

use crate::arguments::{give, give_handle, given, invalid, item, null, release, text};
use crate::status::{Status, status_of};

/// What modules and devices are made from.
pub struct Instance {
    allocator: Option<Arc<dyn fuselift::Allocator>>,
}

/// The threads that functions run on.
pub struct Device {
    pub client: Client,
}

/// The caller's memory manager, for buffers, a call's temporaries and copies of modules. Machine
/// code and small records do not come from it. It is called on any thread, and must work until
/// every handle that stems from the instance is released.
#[repr(C)]
pub struct Allocator {
    /// Passed to both functions.
    pub context: *mut c_void,
    /// Returns `size` bytes, never 0, at a multiple of `alignment`, a power of two; or NULL.
    pub allocate: Option<unsafe extern "C" fn(context: *mut c_void, size: usize, alignment: usize) -> *mut c_void>,
    /// Takes back a block, with the size and the alignment that it was asked for with.
    pub deallocate:
        Option<unsafe extern "C" fn(context: *mut c_void, block: *mut c_void, size: usize, alignment: usize)>,
}

const DRIVERS: [(&CStr, &CStr); 2] = [
    (c"inline", c"Runs on the calling thread alone"),
    (c"threaded", c"Shares large kernels between the calling thread and a pool of the device's own"),
];

/// The release of the library, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn fuselift_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Makes an instance. The allocator is copied; with NULL, the library uses its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_instance_create(
    allocator: *const Allocator,
    instance: *mut *mut Instance,
) -> *mut Status {
    let make = || {
        let Some(&Allocator { context, allocate, deallocate }) = allocator.as_ref() else {
            return Ok(Instance { allocator: None });
        };
        let (allocate, deallocate) = (allocate.ok_or(null("allocate"))?, deallocate.ok_or(null("deallocate"))?);
        Ok(Instance { allocator: Some(Arc::new(Callbacks { context, allocate, deallocate })) })
    };
    status_of(|| give_handle(instance, "instance", make))
}

/// Releases an instance.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_instance_release(instance: *mut Instance) {
    release(instance);
}

/// How many drivers there are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_driver_count(instance: *const Instance, count: *mut usize) -> *mut Status {
    status_of(|| given(instance, "instance").and_then(|_| give(count, "count", DRIVERS.len())))
}

/// The name of a driver, and a line about it. Both live for ever.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_driver_info(
    instance: *const Instance,
    index: usize,
    name: *mut *const c_char,
    description: *mut *const c_char,
) -> *mut Status {
    status_of(|| {
        given(instance, "instance")?;
        let driver = item(&DRIVERS, index, "driver")?;
        give(name, "name", driver.0.as_ptr())?;
        give(description, "description", driver.1.as_ptr())
    })
}

/// Makes a device with the driver "inline" or "threaded". `threads` is the most that one call uses,
/// the caller's included; 0 is one for each CPU. No result depends on it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_device_create(
    instance: *const Instance,
    driver: *const c_char,
    threads: usize,
    device: *mut *mut Device,
) -> *mut Status {
    let make = || {
        given(instance, "instance")?.device(match text(driver, "driver")? {
            "inline" => Threads::Inline,
            "threaded" => Threads::Own(threads),
            other => return Err(invalid(format!("there is no driver `{other}`, only inline and threaded"))),
        })
    };
    status_of(|| give_handle(device, "device", make))
}

/// Releases a device. Its threads end with the last of its functions.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_device_release(device: *mut Device) {
    release(device);
}

impl Instance {
    pub fn device(&self, threads: Threads) -> Result<Device> {
        let options = self.allocator.iter().cloned().fold(DeviceOptions::new(), DeviceOptions::allocator);
        Ok(Device { client: Client::builder().device(options.threads(threads)).build()? })
    }
}

impl Device {
    /// A dense copy, in memory from its allocator.
    pub fn copy(&self, view: &View) -> Result<Tensor> {
        fuselift::Buffer::copy_from_host(&self.client.devices()[0], view)?.into_tensor()
    }
}

struct Callbacks {
    context: *mut c_void,
    allocate: unsafe extern "C" fn(*mut c_void, usize, usize) -> *mut c_void,
    deallocate: unsafe extern "C" fn(*mut c_void, *mut c_void, usize, usize),
}

// SAFETY: the header says that they are called on any thread.
unsafe impl Send for Callbacks {}
// SAFETY: as above.
unsafe impl Sync for Callbacks {}

// SAFETY: the header asks of the callbacks what the trait does.
unsafe impl fuselift::Allocator for Callbacks {
    fn allocate(&self, layout: std::alloc::Layout) -> Option<NonNull<u8>> {
        // SAFETY: the caller keeps the callbacks working while any handle lives.
        NonNull::new(unsafe { (self.allocate)(self.context, layout.size(), layout.align()) }.cast())
    }

    unsafe fn deallocate(&self, start: NonNull<u8>, layout: std::alloc::Layout) {
        (self.deallocate)(self.context, start.as_ptr().cast(), layout.size(), layout.align());
    }
}
