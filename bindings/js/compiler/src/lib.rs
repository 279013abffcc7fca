//! fuselift's compiler as a WebAssembly module: it turns one ONNX model into standalone modules.
//!
//! The host writes JSON into the buffer from [`request`], calls [`load`] once, and then [`compile`] and
//! [`place`] for each module. Each returns the address of JSON that ends with a zero byte, which is
//! `{"error", "needs_inputs"}` after a failure. Bytes come and go through the imports in `host`.
//!
//! Large weights do not stay here. They pass from the host's files to the new module's memory one at a
//! time, and are packed on the way, so a model can fill all of that memory's 4 GB.

#![cfg(target_family = "wasm")]

mod compiler;
mod host;
mod request;

use std::cell::RefCell;

use fuselift::{ErrorKind, Result};
use serde_json::{Value, json};

use compiler::Compiler;
use request::Request;

thread_local! {
    static COMPILER: RefCell<Compiler> = RefCell::default();
    /// The request, and then the reply.
    static TEXT: RefCell<Vec<u8>> = RefCell::default();
}

/// A buffer for the JSON of the next call.
#[unsafe(no_mangle)]
pub extern "C" fn request(bytes: usize) -> *mut u8 {
    host::report_panics();
    TEXT.set(vec![0; bytes]);
    TEXT.with_borrow_mut(|text| text.as_mut_ptr())
}

/// `{"model": {"file", "bytes"}, "external"?: [{"location", "file", "bytes"}], "dimensions"?: {NAME: SIZE}}`
/// gives `{"inputs", "outputs"}`, each a list of `{"name", "dtype", "shape"}`. If the model needs more external
/// files, the failure lists their locations in `missing`.
#[unsafe(no_mangle)]
pub extern "C" fn load() -> *const u8 {
    answer(|compiler| compiler.load(Request::of(&parsed()?)))
}

/// `{"outputs"?, "relaxed_simd"?, "weights_inside"?, "feeds"?: [{"name", "dtype", "shape", "file"}]}` gives
/// `{"address", "bytes", "pieces"}`: a module, which lasts until the next one, and the count of its weights.
#[unsafe(no_mangle)]
pub extern "C" fn compile() -> *const u8 {
    answer(|compiler| compiler.compile(Request::of(&parsed()?)))
}

/// Writes the last module's weights from `first` up to `end`. What it reads does not depend on the bytes that it
/// gets, and none are kept, so a host may call it once without data to learn when it can free each range.
#[unsafe(no_mangle)]
pub extern "C" fn place(first: usize, end: usize) -> *const u8 {
    answer(|compiler| compiler.place(first..end).map(|()| json!({})))
}

fn parsed() -> Result<Value> {
    serde_json::from_slice(&TEXT.take()).map_err(|error| request::invalid(format!("the request is no JSON: {error}")))
}

fn answer(action: impl FnOnce(&mut Compiler) -> Result<Value>) -> *const u8 {
    let reply = COMPILER.with_borrow_mut(action).unwrap_or_else(
        |error| json!({ "error": error.to_string(), "needs_inputs": error.kind() == ErrorKind::NeedsInputs }),
    );
    TEXT.set(format!("{reply}\0").into_bytes());
    TEXT.with_borrow(|text| text.as_ptr())
}
