//! Who allocates what: nobody in a warm call, the host's allocator, a workspace, and the budget.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fuselift::ErrorKind::{InvalidInput, OverLimit};
use fuselift::{
    Allocator, Argument, Buffer, Client, CompileOptions, DeviceOptions, Executable, Threads, View, ViewMut,
};

use crate::support::*;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

/// Of the whole process, without the large blocks.
static HEAP_BYTES: AtomicUsize = AtomicUsize::new(0);
/// Of the large blocks, of which the runtime keeps a varying number for reuse.
static LARGE_BLOCK_BYTES: AtomicUsize = AtomicUsize::new(0);

#[cfg(target_os = "linux")]
pub fn heap_bytes() -> usize {
    HEAP_BYTES.load(Relaxed)
}

#[cfg(target_os = "linux")]
pub fn large_block_bytes() -> usize {
    LARGE_BLOCK_BYTES.load(Relaxed)
}

fn counter(layout: Layout) -> &'static AtomicUsize {
    if layout.size() < 64 << 10 { &HEAP_BYTES } else { &LARGE_BLOCK_BYTES }
}

struct Counting;

#[global_allocator]
static COUNTING: Counting = Counting;

// SAFETY: it passes everything on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        counter(layout).fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        counter(layout).fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(start, layout) }
    }
}

/// Of this thread, the second time.
fn warm_allocations(mut work: impl FnMut()) -> usize {
    work();
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

#[test]
fn a_warm_call_into_given_outputs_allocates_nothing() {
    let texts = [
        "func f(x: f32[8, 9]) -> (y) { y = exp(x) }",
        "func f(x: f32[m, n]) -> (y) { y = softmax(x, axes=[1]) }",
        CENTRE,
    ];
    for text in texts {
        let (input, mut output) = (counting(72), [0.0_f32; 72]);
        let compiled = Executable::compile(&graph(text), &CompileOptions::new()).unwrap();
        for executable in [Client::new().load(&compiled).unwrap().executable().unwrap(), compiled] {
            let into = warm_allocations(|| {
                let (input, output) =
                    (View::new(&input, &[8, 9]).unwrap(), ViewMut::new(&mut output, &[8, 9]).unwrap());
                executable.call_into(&[input], &mut [output]).unwrap();
            });
            let in_place = warm_allocations(|| {
                let output = ViewMut::new(&mut output, &[8, 9]).unwrap();
                executable.call_in_place(&[Argument::Output(0)], &mut [output]).unwrap();
            });
            let new = warm_allocations(|| drop(executable.call(&[View::new(&input, &[8, 9]).unwrap()]).unwrap()));
            // The last is the output, and the list that holds it.
            assert_eq!((into, in_place, new), (0, 0, 2), "{text}");
        }
    }
}

#[test]
fn the_hosts_allocator_supplies_outputs_and_temporaries_and_gets_them_back() {
    let (client, ledger) = Ledger::client(Threads::Own(2));
    let (loaded, elements) = (client.compile(&graph(CENTRE)).unwrap(), counting(6000));
    let input = Buffer::borrowed(&client.devices()[0], View::new(&elements, &[20, 300]).unwrap());
    let outputs = loaded.execute_sync(&[&input]).unwrap();
    assert!(ledger.blocks.load(Relaxed) >= 2);
    assert_eq!(ledger.bytes_held.load(Relaxed), 6000 * 4);
    drop(outputs);
    assert_eq!(ledger.bytes_held.load(Relaxed), 0);

    ledger.largest.store(1000, Relaxed);
    assert_fails(loaded.execute_sync(&[&input]), OverLimit, "out of memory");
    ledger.largest.store(usize::MAX, Relaxed);
    assert_eq!(download(&loaded.execute_sync(&[&input]).unwrap()[0])[299], -(19.0 * 299.0));
}

#[test]
fn a_block_that_is_not_aligned_is_refused_and_given_back() {
    struct Askew(AtomicUsize);
    // SAFETY: only the alignment is wrong, and such a block is never used.
    unsafe impl Allocator for Askew {
        fn allocate(&self, _: Layout) -> Option<NonNull<u8>> {
            NonNull::new(std::ptr::without_provenance_mut(16))
        }

        unsafe fn deallocate(&self, start: NonNull<u8>, _: Layout) {
            self.0.store(start.addr().get(), Relaxed);
        }
    }
    let askew = Arc::new(Askew(0.into()));
    let client = Client::builder().device(DeviceOptions::new().allocator(askew.clone())).build().unwrap();
    let copy = Buffer::copy_from_host(&client.devices()[0], &View::new(&[1.0_f32], &[1]).unwrap());
    assert_fails(copy, InvalidInput, "not aligned to 64 bytes");
    assert_eq!(askew.0.load(Relaxed), 16);
}

#[test]
fn a_workspace_of_the_size_asked_for_is_all_that_a_call_uses() {
    let (client, ledger) = Ledger::client(Threads::Own(3));
    let executable = client.compile(&graph(CENTRE)).unwrap().executable().unwrap();
    for shape in [[3, 5], [1024, 1024]] {
        let (elements, mut result) = (counting(shape[0] * shape[1]), vec![0.0_f32; shape[0] * shape[1]]);
        let inputs = [View::new(&elements, &shape).unwrap()];
        let expected = executable.call(&inputs).unwrap();
        let mut outputs = [ViewMut::new(&mut result, &shape).unwrap()];
        let (bytes, blocks) = (executable.workspace_bytes(&inputs, &outputs).unwrap(), ledger.blocks.load(Relaxed));
        for skipped in [0, 1, 17, 63] {
            let mut memory = vec![MaybeUninit::new(0xa5); bytes + 128];
            executable.call_with_workspace(&inputs, &mut outputs, &mut memory[skipped..][..bytes]).unwrap();
            // SAFETY: all of it has been initialised.
            let is_filler = |byte: &MaybeUninit<u8>| unsafe { byte.assume_init() } == 0xa5;
            assert!(memory[..skipped].iter().chain(&memory[skipped + bytes..]).all(is_filler));
            assert!(!memory.iter().all(is_filler));
        }
        let too_small =
            executable.call_with_workspace(&inputs, &mut outputs, &mut vec![MaybeUninit::uninit(); bytes - 64]);
        assert_fails(too_small, InvalidInput, "the workspace is too small");
        executable.call_with_workspace(&inputs, &mut outputs, &mut vec![MaybeUninit::uninit(); bytes]).unwrap();
        assert!(result == expected[0].as_slice::<f32>().unwrap() && ledger.blocks.load(Relaxed) == blocks);
    }
}

#[test]
fn an_exhausted_budget_is_an_error_and_leaves_the_client_usable() {
    let client = Client::builder().memory_budget(10_000).build().unwrap();
    let (device, loaded) = (&client.devices()[0], client.compile(&graph(INCREMENT)).unwrap());
    let first = upload(device, &counting(1000));
    let second = loaded.execute_sync(&[&first]).unwrap().remove(0);
    assert_eq!((client.memory_in_use(), Client::new().memory_in_use()), (Some(8000), None));

    let words = "4000 more bytes are over the client's memory budget of 10000, of which 8000 are in use";
    assert_fails(loaded.execute_sync(&[&second]), OverLimit, words);
    assert_fails(loaded.execute(&[&second]).unwrap().event.wait(), OverLimit, words);
    assert_fails(second.copy_to_device(device).unwrap().to_tensor(), OverLimit, words);
    assert_fails(Buffer::copy_from_host(device, &first.read().unwrap().view()), OverLimit, words);
    first.delete();
    assert_eq!(download(&loaded.execute(&[&second]).unwrap().outputs[0]), counting(1002)[2..]);
    drop(second);
    assert_eq!(client.memory_in_use(), Some(0));
}

#[test]
fn temporaries_count_against_the_budget() {
    let client = Client::builder().memory_budget(1000).build().unwrap();
    let executable = client.compile(&graph(CENTRE)).unwrap().executable().unwrap();
    let (input, mut output) = ([View::strided(&[1.0_f32], &[9, 500], &[0, 0], 0).unwrap()], [0.0_f32; 4500]);
    assert_fails(
        executable.call_into(&input, &mut [ViewMut::new(&mut output, &[9, 500]).unwrap()]),
        OverLimit,
        "budget",
    );
    assert_eq!(client.memory_in_use(), Some(0));
}
