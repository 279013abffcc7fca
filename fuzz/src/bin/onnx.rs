//! ONNX import.
#![no_main]

use fastrand::Rng;
use fuselift_fuzz::{accepted, exercise, protobuf};
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

fuzz_target!(|bytes: &[u8]| {
    accepted(fuselift::onnx::from_bytes(bytes)).and_then(|graph| exercise(&graph));
});

fuzz_mutator!(|buffer: &mut [u8], length: usize, room: usize, seed: u32| {
    let mut change_bytes = |bytes: &mut Vec<u8>| {
        let (length, room) = (bytes.len(), bytes.len() + 8);
        bytes.resize(room, 0);
        let length = fuzzer_mutate(bytes, length, room);
        bytes.truncate(length);
    };
    match protobuf::mutate(&buffer[..length], &mut Rng::with_seed(seed.into()), &mut change_bytes) {
        Some(model) if model.len() <= room && !seed.is_multiple_of(8) => {
            buffer[..model.len()].copy_from_slice(&model);
            model.len()
        }
        _ => fuzzer_mutate(buffer, length, room),
    }
});
