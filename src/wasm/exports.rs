//! The functions that a host sees. `docs/webassembly.md` describes them.

use fuselift_ir::Result;
use wasm_encoder::ValType::{I32, I64};

use super::WasmOptions;
use super::calls::Calls;
use super::heap::Heap;
use super::image::{Image, NOT_FUSED};
use super::tensors::Tensors;
use crate::backend::wasm::Code;
use crate::loops::{Builder, Condition, Fma, Function, Lane, Op, Type};
use crate::standalone::words::function;
use crate::standalone::{Unit, messages};

pub fn add(code: &mut Code, unit: &Unit, image: &Image, options: &WasmOptions) -> Result<()> {
    let heap = Heap::add(code, image)?;
    let (tensors, mut calls) = (Tensors::add(code, heap)?, Vec::new());
    for (number, entry) in unit.entries.iter().enumerate() {
        calls.push(Calls { image, heap, tensors, entry, number }.add(code)?);
    }
    code.export("allocate", heap.allocate, &[I64], Some(I32));
    code.export("free", heap.free, &[I32], None);

    let choice = |kind: usize| choose(image, options, calls.iter().map(|both| both[kind]));
    for (name, parameters, function) in [
        ("description", 0, address(image.description)),
        ("weights", 0, address(image.weights)),
        ("message", 1, messages::lookup(image.message_count, |b| b.word(image.messages))),
        ("query", 3, choice(0)),
        ("run", 3, choice(1)),
    ] {
        let number = super::add(code, name, &function)?;
        code.export(name, number, &[I32; 3][..parameters], Some(I32));
    }
    Ok(())
}

fn address(address: i64) -> Function {
    function(|b, _| {
        let address = b.word(address);
        b.return_unless_zero(address);
    })
}

/// `fn(function, inputs, outputs) -> status`, by the callee of that function.
fn choose(image: &Image, options: &WasmOptions, callees: impl ExactSizeIterator<Item = u32>) -> Function {
    function(|b, [wanted, inputs, outputs, _]| {
        let is_unknown = b.is_less(callees.len() as i64 - 1, wanted);
        b.return_if(is_unknown, image.no_such_function);
        let place = b.word(image.stamp.0);
        let stamp = b.load_word(place, 0);
        let differs = b.differing_bits(stamp, image.stamp.1);
        b.return_if(differs, image.wrong_weights);
        if options.relaxed_simd {
            require_fusion(b);
        }
        for (number, callee) in (0_i64..).zip(callees) {
            let is_wanted = b.is_equal(wanted, number);
            b.when(is_wanted, |b| b.try_call(callee, &[inputs, outputs]));
        }
    })
}

/// An engine may round the product first, and maths that counts on FMA would then be far off.
fn require_fusion(b: &mut Builder) {
    let ty = Type::Vector(Lane::F32, 4);
    let (factor, rounded_square) = (1.0 + f32::EPSILON, 1.0 + 2.0 * f32::EPSILON);
    let [factor, addend, zero] = [factor, -rounded_square, 0.0].map(|number| b.constant(ty, number.to_bits().into()));
    let rest = b.pure(ty, Op::Fma(Fma::MulAdd, factor, factor, addend));
    let is_lost = b.compare(Condition::Equal, rest, zero);
    let is_lost = b.pure(Type::Word, Op::Any(is_lost));
    b.return_if(is_lost, NOT_FUSED);
}
