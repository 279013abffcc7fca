//! The structure of a module, behind a right length and checksum.
#![no_main]

use fuselift::{Module, Stage};
use fuselift_fuzz::accepted;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut bytes = bytes.to_vec();
    if let length @ 32.. = bytes.len() {
        bytes[16..24].copy_from_slice(&(length as u64).to_le_bytes());
        let checksum = crc32fast::hash(&bytes[16..]);
        bytes[12..16].copy_from_slice(&checksum.to_le_bytes());
    }
    // SAFETY: none of its code is called.
    let Some(module) = accepted(unsafe { Module::from_bytes(bytes) }) else { return };
    assert!(format!("{module:?}").starts_with("Module"));
    for function in module.functions() {
        accepted(function.dump(Stage::Plan, &[]));
    }
});
