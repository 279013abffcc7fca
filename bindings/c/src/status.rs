//! How a call tells that it has failed.

use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use fuselift::{Error, ErrorKind, Result};

use crate::arguments::{c_string, release};

/// Why a call failed. NULL is success.
pub struct Status {
    code: Code,
    message: CString,
}

/// Whose fault a failure is. Later releases may add codes.
pub type Code = i32;

/// Success.
pub const FUSELIFT_OK: Code = 0;
/// A model, a file, a handle or a shape is wrong.
pub const FUSELIFT_INVALID_INPUT: Code = 1;
/// The input is right, but this library or this machine cannot handle it.
pub const FUSELIFT_UNSUPPORTED: Code = 2;
/// The input is beyond a documented limit, or memory ran out.
pub const FUSELIFT_OVER_LIMIT: Code = 3;
/// A bug in fuselift.
pub const FUSELIFT_INTERNAL: Code = 4;

/// The code of a status; FUSELIFT_OK for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_status_code(status: *const Status) -> Code {
    status.as_ref().map_or(FUSELIFT_OK, |status| status.code)
}

/// What went wrong, and where; "ok" for NULL. It lives as long as the status.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_status_message(status: *const Status) -> *const c_char {
    status.as_ref().map_or(c"ok", |status| &status.message).as_ptr()
}

/// Releases a status.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_status_release(status: *mut Status) {
    release(status);
}

/// The body of an exported function, which no panic may leave.
pub fn status_of(work: impl FnOnce() -> Result<()>) -> *mut Status {
    let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::new(ErrorKind::Internal, format!("a bug in fuselift: {}", cause.unwrap_or("a panic"))))
    });
    let Err(error) = result else { return std::ptr::null_mut() };
    let code = match error.kind() {
        ErrorKind::InvalidInput => FUSELIFT_INVALID_INPUT,
        ErrorKind::Unsupported | ErrorKind::NeedsInputs => FUSELIFT_UNSUPPORTED,
        ErrorKind::OverLimit => FUSELIFT_OVER_LIMIT,
        _ => FUSELIFT_INTERNAL,
    };
    Box::into_raw(Box::new(Status { code, message: c_string(error.message()) }))
}

#[test]
fn a_panic_becomes_a_status() {
    // SAFETY: the status is new, and this is its one owner.
    let status = unsafe { Box::from_raw(status_of(|| panic!("lost at step {}", 1 + 1))) };
    assert_eq!((status.code, &*status.message), (FUSELIFT_INTERNAL, c"a bug in fuselift: lost at step 2"));
}
