//! A kernel that is ready to call, and its calling convention.

/// `fn(arguments, scratch, first_task, last_task) -> status`, where 0 is success.
///
/// The convention is System V's on Windows too, so that code depends on the feature set alone.
#[cfg(target_arch = "x86_64")]
pub(crate) type Entry = unsafe extern "sysv64" fn(*const i64, *mut u8, i64, i64) -> i64;
#[cfg(not(target_arch = "x86_64"))]
pub(crate) type Entry = unsafe extern "C" fn(*const i64, *mut u8, i64, i64) -> i64;

/// Executable memory, which is unmapped when this is dropped.
pub(crate) struct Code {
    entry: Entry,
    _memory: Box<dyn Send + Sync>,
}

impl Code {
    /// # Safety
    /// `entry` must stay executable for as long as `memory` lives.
    pub unsafe fn new(entry: Entry, memory: Box<dyn Send + Sync>) -> Code {
        Code { entry, _memory: memory }
    }

    pub fn address(&self) -> usize {
        self.entry as usize
    }

    /// Runs the tasks from `first` up to `last`, and returns the kernel's status.
    ///
    /// # Safety
    /// The arguments and the scratch must be what the kernel was compiled for.
    pub unsafe fn call(&self, arguments: *const i64, scratch: *mut u8, first: i64, last: i64) -> i64 {
        // SAFETY: the code is mapped while `self` lives, and the caller vouches for the rest.
        unsafe { (self.entry)(arguments, scratch, first, last) }
    }
}
