//! Checks that the plan cannot make: that a tensor is the caller's memory, and fits 32 bits.

use fuselift_ir::Result;

use super::add;
use super::heap::{END, Heap};
use super::image::{OUT_OF_MEMORY, TOO_LARGE, port};
use crate::backend::wasm::Code;
use crate::loops::{Builder, Function, Value};
use crate::standalone::interface::tensor;
use crate::standalone::words::function;

/// The numbers of functions that take a description and the record of its port.
#[derive(Clone, Copy)]
pub struct Tensors {
    /// Its bytes, or some number above [`END`].
    pub bytes: u32,
    /// A status.
    pub require_held: u32,
}

impl Tensors {
    pub fn add(code: &mut Code, heap: Heap) -> Result<Tensors> {
        let bytes = add(code, "bytes", &bytes())?;
        Ok(Tensors { bytes, require_held: add(code, "require_held", &require_held(heap, bytes))? })
    }
}

fn bytes() -> Function {
    function(|b, [description, port, ..]| {
        let [rank, element_bytes] = [port::RANK, port::ELEMENT_BYTES].map(|field| b.load_word(port, field));
        let [bytes] = b.count_to((rank, 1), [element_bytes], |b, axis, [bytes]| {
            let place = b.nth_word(description, axis);
            let (size, divisor) = (b.load_word(place, tensor::SHAPE), b.most(bytes, 1));
            // A size that is cut down leaves the product above 2^32.
            let (size, most) = (b.most(size, 0), b.over_unsigned(1_i64 << 33, divisor));
            let size = b.least(size, most);
            [b.times(bytes, size)]
        });
        b.return_unless_zero(bytes);
    })
}

/// A wrong dtype or rank passes here: the plan refuses it before it reads, and says what it expects.
fn require_held(heap: Heap, bytes_of: u32) -> Function {
    function(|b, [description, port, ..]| {
        let differences = [(tensor::DTYPE, port::DTYPE), (tensor::RANK, port::RANK)].map(|(given, declared)| {
            let (given, declared) = (b.load_word(description, given), b.load_word(port, declared));
            b.differing_bits(given, declared)
        });
        let differs = b.either(differences[0], differences[1]);
        b.unless(differs, |b| {
            let (data, bytes) = (b.load_word(description, tensor::DATA), b.call(bytes_of, &[description, port]));
            require_addressable(b, bytes);
            let (is_held, stray) = (b.call(heap.holds, &[data, bytes]), b.load_word(port, port::STRAY));
            b.unless(is_held, |b| b.return_unless_zero(stray));
        });
    })
}

fn require_addressable(b: &mut Builder, bytes: Value) {
    let is_too_large = b.is_less(END, bytes);
    b.return_if(is_too_large, TOO_LARGE);
}

/// Gives the address, which it also leaves in the word at `record`. Or the function returns a status.
pub fn allocate_or_fail(b: &mut Builder, heap: Heap, bytes: Value, record: Value) -> Value {
    require_addressable(b, bytes);
    let address = b.call(heap.allocate, &[bytes]);
    b.store_word(record, 0, address);
    let is_null = b.is_equal(address, 0);
    b.return_if(is_null, OUT_OF_MEMORY);
    address
}
