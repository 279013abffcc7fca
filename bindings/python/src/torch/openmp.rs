//! PyTorch's OpenMP threads as a pool. They spin after each of its ops, so threads of our own would
//! have to fight them for the cores.

use std::ffi::{c_int, c_uint, c_void};

use fuselift::ThreadPool;

type Body = unsafe extern "C" fn(data: *mut c_void);
type Parallel = unsafe extern "C" fn(body: Body, data: *mut c_void, threads: c_uint, flags: c_uint);
type Query = unsafe extern "C" fn() -> c_int;

/// The entry points of a runtime that is already loaded. LLVM's and Intel's have GNU's too.
pub struct OpenMp {
    parallel: Parallel,
    thread_number: Query,
    max_threads: Query,
}

struct Region<'a> {
    work: &'a (dyn Fn(usize) + Sync),
    thread_number: Query,
}

impl OpenMp {
    /// # Safety
    /// These are the addresses of `GOMP_parallel`, `omp_get_thread_num` and `omp_get_max_threads`,
    /// in a library that is never unloaded.
    pub unsafe fn at((parallel, thread_number, max_threads): (usize, usize, usize)) -> OpenMp {
        // SAFETY: passed on to the caller.
        unsafe {
            OpenMp {
                parallel: std::mem::transmute::<usize, Parallel>(parallel),
                thread_number: std::mem::transmute::<usize, Query>(thread_number),
                max_threads: std::mem::transmute::<usize, Query>(max_threads),
            }
        }
    }
}

impl ThreadPool for OpenMp {
    fn threads(&self) -> usize {
        // SAFETY: any thread may ask at any time.
        unsafe { (self.max_threads)() }.max(1) as usize
    }

    fn spawn(&self, job: Box<dyn FnOnce() + Send>) {
        std::thread::spawn(job);
    }

    fn fork_and_join(&self, work: &(dyn Fn(usize) + Sync)) {
        unsafe extern "C" fn body(region: *mut c_void) {
            // SAFETY: it is the region below, which outlives the team's work.
            let region = unsafe { &*region.cast::<Region>() };
            // SAFETY: any thread may ask at any time.
            (region.work)(unsafe { (region.thread_number)() } as usize);
        }
        // Always the whole team: GNU's runtime ends the threads that a region leaves out.
        const ALL_THREADS: c_uint = 0;
        let mut region = Region { work, thread_number: self.thread_number };
        // SAFETY: it returns when every thread has left `body`, which does not unwind.
        unsafe { (self.parallel)(body, (&raw mut region).cast(), ALL_THREADS, 0) };
    }
}
