//! Small graphs, clients and buffers; a gate that holds work up; and an allocator that counts.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex};

use fuselift::{
    Allocator, Buffer, Builder, Callback, Client, DType, Device, DeviceOptions, ErrorKind, Graph, Result, ThreadPool,
    Threads, View, shape,
};

pub const INCREMENT: &str = "func increment(x: f32[n]) -> (y) { y = x + 1 }";
/// Two kernels, with a row between them.
pub const CENTRE: &str = "func centre(x: f32[m, n]) -> (y) {
    c = x - sum(x, axes=[0], keepdims=true)
    y = c - reduce_max(c, axes=[1], keepdims=true)
}";
pub const LOOKUP: &str = "func lookup(x: f32[n], at: i32[k]) -> (y) { y = gather(x, at, axis=0) }";
/// So many elements are worth several threads.
pub const LARGE: usize = 1 << 20;

pub fn graph(text: &str) -> Graph {
    fuselift::parse(text).unwrap().functions()[0].clone()
}

pub fn client_on(threads: Threads) -> (Client, Device) {
    let client = Client::builder().device(DeviceOptions::new().threads(threads)).build().unwrap();
    (client.clone(), client.devices()[0].clone())
}

pub fn all_kinds_of_threads() -> [Threads; 4] {
    [Threads::Shared, Threads::Inline, Threads::Own(3), Threads::Host(rayon_pool(2))]
}

pub fn upload<T: fuselift::ir::Element>(device: &Device, elements: &[T]) -> Buffer<'static> {
    Buffer::copy_from_host(device, &View::new(elements, &[elements.len()]).unwrap()).unwrap()
}

pub fn download(buffer: &Buffer) -> Vec<f32> {
    buffer.to_tensor().unwrap().as_slice().unwrap().to_vec()
}

pub fn address(buffer: &Buffer) -> usize {
    buffer.read().unwrap().view().as_ptr().addr()
}

pub fn counting(length: usize) -> Vec<f32> {
    (0..length).map(|at| at as f32).collect()
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.message().contains(words), "{error:?}");
}

/// Without the `rayon` feature, the same adapter as a host would write it.
pub fn rayon_pool(threads: usize) -> Arc<Rayon> {
    Arc::new(Rayon(Arc::new(rayon_core::ThreadPoolBuilder::new().num_threads(threads).build().unwrap())))
}

pub struct Rayon(pub Arc<rayon_core::ThreadPool>);

impl ThreadPool for Rayon {
    fn threads(&self) -> usize {
        self.0.current_num_threads()
    }

    fn spawn(&self, job: Box<dyn FnOnce() + Send>) {
        self.0.spawn(job);
    }
}

/// Does with each job what its function says, and claims more threads each time it is asked.
pub struct Unhelpful<F>(pub F, pub AtomicUsize);

impl<F: Fn(Box<dyn FnOnce() + Send>) + Send + Sync + 'static> ThreadPool for Unhelpful<F> {
    fn threads(&self) -> usize {
        self.1.fetch_add(1, Relaxed).min(4)
    }

    fn spawn(&self, job: Box<dyn FnOnce() + Send>) {
        self.0(job);
    }
}

/// A count that threads wait for.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<usize>, Condvar)>);

impl Gate {
    pub fn open(&self) {
        *self.0.0.lock().unwrap() += 1;
        self.0.1.notify_all();
    }

    pub fn wait_for(&self, openings: usize) {
        drop(self.0.1.wait_while(self.0.0.lock().unwrap(), |count| *count < openings));
    }

    /// `y = x`, once the gate has been opened.
    pub fn graph(&self) -> Graph {
        let gate = self.clone();
        identity_after(move || gate.wait_for(1))
    }
}

/// `y = x` on `f32[n]`, through a callback that first runs `action`.
pub fn identity_after(action: impl Fn() + Send + Sync + 'static) -> Graph {
    through(&Callback::new("identity", move |operands, results| {
        action();
        results[0].bytes_mut().copy_from_slice(operands[0].bytes());
        Ok(())
    }))
}

/// `y = callback(x)` on `f32[n]`.
pub fn through(callback: &Callback) -> Graph {
    let builder = Builder::new("through");
    let x = builder.input("x", DType::F32, shape!["n"]);
    builder.output("y", builder.opaque(callback, &[x], &[x.ty()])[0]);
    builder.finish().unwrap()
}

/// A host's allocator, which refuses blocks over `largest`.
pub struct Ledger {
    pub blocks: AtomicUsize,
    pub bytes_held: AtomicUsize,
    pub largest: AtomicUsize,
}

impl Ledger {
    pub fn client(threads: Threads) -> (Client, Arc<Ledger>) {
        let ledger = Arc::new(Ledger { blocks: 0.into(), bytes_held: 0.into(), largest: usize::MAX.into() });
        let device = DeviceOptions::new().threads(threads).allocator(ledger.clone());
        (Client::builder().device(device).build().unwrap(), ledger)
    }
}

// SAFETY: it passes everything on to the system's allocator.
unsafe impl Allocator for Ledger {
    fn allocate(&self, layout: Layout) -> Option<NonNull<u8>> {
        (layout.size() <= self.largest.load(Relaxed)).then_some(())?;
        self.blocks.fetch_add(1, Relaxed);
        self.bytes_held.fetch_add(layout.size(), Relaxed);
        // SAFETY: the size is never 0.
        NonNull::new(unsafe { System.alloc(layout) })
    }

    unsafe fn deallocate(&self, start: NonNull<u8>, layout: Layout) {
        self.bytes_held.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the block came from `allocate`.
        unsafe { System.dealloc(start.as_ptr(), layout) }
    }
}
