//! Checks what a C caller passes. Each function here needs its pointer to be NULL or valid for `'a`.

use std::ffi::{CStr, CString, c_char};
use std::path::Path;

use fuselift::{Error, ErrorKind, Result};

pub fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

pub fn null(name: &str) -> Error {
    invalid(format!("`{name}` is NULL"))
}

pub unsafe fn given<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    pointer.as_ref().ok_or_else(|| null(name))
}

/// It may be NULL if it is empty.
pub unsafe fn array<'a, T>(first: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    check_array(first, count, name)?;
    Ok(if count == 0 { &[] } else { std::slice::from_raw_parts(first, count) })
}

pub fn check_array<T>(first: *const T, count: usize, name: &str) -> Result<()> {
    match std::alloc::Layout::array::<T>(count) {
        _ if count > 0 && first.is_null() => Err(null(name)),
        Err(_) => Err(invalid(format!("`{name}` cannot have a length of {count}"))),
        Ok(_) => Ok(()),
    }
}

pub unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    given(pointer, name)?;
    CStr::from_ptr(pointer).to_str().map_err(|_| invalid(format!("`{name}` is not UTF-8")))
}

/// On Unix, a path is any bytes.
pub unsafe fn file_path<'a>(pointer: *const c_char) -> Result<&'a Path> {
    #[cfg(unix)]
    if !pointer.is_null() {
        let bytes = CStr::from_ptr(pointer).to_bytes();
        return Ok(Path::new(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes)));
    }
    text(pointer, "path").map(Path::new)
}

pub fn item<'a, T>(items: &'a [T], index: usize, what: &str) -> Result<&'a T> {
    items.get(index).ok_or_else(|| invalid(format!("there is no {what} {index}, since there are {}", items.len())))
}

/// Writes a result.
pub unsafe fn give<T>(place: *mut T, name: &str, value: T) -> Result<()> {
    check_array(place, 1, name).map(|()| place.write(value))
}

/// Writes a new handle, or NULL if there is none.
pub unsafe fn give_handle<T>(place: *mut *mut T, name: &str, make: impl FnOnce() -> Result<T>) -> Result<()> {
    give(place, name, std::ptr::null_mut())?;
    give(place, name, Box::into_raw(Box::new(make()?)))
}

pub unsafe fn release<T>(handle: *mut T) {
    if !handle.is_null() {
        _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| drop(Box::from_raw(handle))));
    }
}

/// A NUL, which a model may have in a name, would end it early.
pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}
