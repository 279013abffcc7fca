//! The imports, and the failures that end the instance: they are reported, where Rust would only trap.

use std::alloc::{GlobalAlloc, Layout, System};

mod imports {
    #[link(wasm_import_module = "host")]
    unsafe extern "C" {
        /// Copies from one of the host's files, which may be longer than 32 bits can count.
        pub fn read(file: u32, offset: f64, to: *mut u8, length: usize);
        /// Copies to this offset among the weights of the new module.
        pub fn write(offset: u32, from: *const u8, length: usize);
        /// Throws this UTF-8.
        pub fn fail(message: *const u8, length: usize) -> !;
    }
}

pub fn read(file: u32, offset: u64, bytes: &mut [u8]) {
    // SAFETY: the host writes only these bytes.
    unsafe { imports::read(file, offset as f64, bytes.as_mut_ptr(), bytes.len()) }
}

/// The first bytes of a file. They are not cleared first, since a model may have hundreds of megabytes.
pub fn read_start(file: u32, length: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(length);
    // SAFETY: the vector has this much room, and the host fills it or throws.
    unsafe {
        imports::read(file, 0.0, bytes.as_mut_ptr(), length);
        bytes.set_len(length);
    }
    bytes
}

pub fn write(offset: u32, bytes: &[u8]) {
    // SAFETY: the host only reads these bytes.
    unsafe { imports::write(offset, bytes.as_ptr(), bytes.len()) }
}

pub fn report_panics() {
    std::panic::set_hook(Box::new(|panic| fail(&format!("a bug in fuselift stopped the compiler: {panic}"))));
}

fn fail(message: &str) -> ! {
    // SAFETY: the host only reads these bytes.
    unsafe { imports::fail(message.as_ptr(), message.len()) }
}

struct Reporting;

#[global_allocator]
static ALLOCATOR: Reporting = Reporting;

// SAFETY: all is left to `System`.
unsafe impl GlobalAlloc for Reporting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: passed on to the caller.
        granted(unsafe { System.alloc(layout) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: passed on to the caller.
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: passed on to the caller.
        granted(unsafe { System.realloc(block, layout, size) })
    }
}

fn granted(block: *mut u8) -> *mut u8 {
    if block.is_null() { fail("the compiler is out of memory, of which wasm32 has at most 4 GB") } else { block }
}
