//! Checks the description of a caller's tensor, and brings it into the frame.

use fuselift_ir::{DType, TensorType};

use super::arithmetic::Arithmetic;
use super::interface::{dtype_number, status, tensor};
use super::words::function;
use crate::loops::{Builder, Function, Pass, Value};
use crate::runtime::arithmetic::Operation;

/// The byte offsets in what the frame holds of a tensor.
pub mod bound {
    /// The addresses of its lowest byte and past its highest; or twice 0 if it is empty.
    pub const LOW: i32 = 0;
    pub const HIGH: i32 = 8;
    pub const RANK: i32 = 16;
    pub const ADDRESS: i32 = 24;
    /// One for each axis. The next tensor follows them.
    pub const STRIDES: i32 = 32;
}

/// The statuses of a tensor after its first, which is for a wrong dtype or shape.
pub mod problem {
    pub const NO_DATA: i64 = 1;
    pub const OVERLAP: i64 = 2;
}

pub fn messages(name: &str, ty: &TensorType, is_output: bool) -> Vec<String> {
    let what = if is_output { "output" } else { "input" };
    let overlap = is_output.then(|| format!("output `{name}` overlaps itself, an input or another output"));
    let always = [format!("{what} `{name}` must be {ty}"), format!("the data of {what} `{name}` is a null pointer")];
    always.into_iter().chain(overlap).collect()
}

/// What [`bind`] is to expect, in one word. `needs_data` is 0 or 1.
pub fn expectation(b: &mut Builder, dtype: DType, rank: usize, needs_data: Value) -> Value {
    let flag = b.times(needs_data, 1 << 24);
    b.either(flag, dtype_number(dtype) | (rank as i64) << 8 | (dtype.size() as i64) << 16)
}

/// `fn(description, bound, expectation, first_status)`. As in the executor, a stride that is never
/// used gets its row-major value.
pub fn bind(arithmetic: Arithmetic) -> Function {
    function(|b, [description, bound, expectation, first_status]| {
        let [dtype, rank, element_bytes, needs_data] = [0, 8, 16, 24].map(|bits| {
            let field = b.shifted_right(expectation, bits);
            b.both(field, 0xff)
        });
        for (field, expected) in [(tensor::DTYPE, dtype), (tensor::RANK, rank)] {
            let given = b.load_word(description, field);
            let differs = b.differing_bits(given, expected);
            b.return_if(differs, first_status);
        }
        let checked = |b: &mut Builder, operation, left, right| {
            let (result, overflows) = arithmetic.compute(b, operation, left, right);
            b.fail_if(overflows, status::OVERFLOW);
            result
        };
        let (zero, one) = (b.word(0), b.word(1));
        let [_, has_elements] = b.count_to((rank, 1), [element_bytes, one], |b, axis, [bytes, has_elements]| {
            let size = size_of_axis(b, description, axis);
            let is_negative = b.is_less(size, 0);
            b.return_if(is_negative, first_status);
            let factor = b.most(size, 1);
            [checked(b, Operation::Mul, bytes, factor), b.least(has_elements, size)]
        });

        let [data, strides] = [tensor::DATA, tensor::STRIDES].map(|field| b.load_word(description, field));
        let (is_null, is_read) = (b.is_equal(data, 0), b.both(needs_data, has_elements));
        let (is_missing, no_data) = (b.both(is_null, is_read), b.plus(first_status, problem::NO_DATA));
        b.return_if(is_missing, no_data);
        let (are_dense, last_axis) = (b.is_equal(strides, 0), b.minus(rank, 1));
        let are_given = b.is_less(are_dense, has_elements);
        let initial = [one, zero, element_bytes];
        let [_, below, above] = b.count_to((rank, 1), initial, |b, count, [dense, below, above]| {
            let axis = b.minus(last_axis, count);
            let size = size_of_axis(b, description, axis);
            let moves = b.is_less(1, size);
            let is_used = b.both(moves, are_given);
            let stride = b.branch(is_used, false, &[dense], |b| {
                let place = b.nth_word(strides, axis);
                vec![b.load_word(place, 0)]
            })[0];
            let place = b.nth_word(bound, axis);
            b.store_word(place, bound::STRIDES, stride);
            let steps = b.minus(size, 1);
            let steps_in_bytes = b.times(steps, element_bytes);
            let reach = checked(b, Operation::Mul, steps_in_bytes, stride);
            let (down, up) = (b.least(reach, 0), b.most(reach, 0));
            [b.times(dense, size), checked(b, Operation::Add, below, down), checked(b, Operation::Add, above, up)]
        });
        for (field, distance) in [(bound::LOW, below), (bound::HIGH, above)] {
            let address = b.plus(data, distance);
            let address = b.times(address, has_elements);
            b.store_word(bound, field, address);
        }
        b.store_word(bound, bound::RANK, rank);
        b.store_word(bound, bound::ADDRESS, data);
    })
}

fn size_of_axis(b: &mut Builder, description: Value, axis: Value) -> Value {
    let place = b.nth_word(description, axis);
    b.load_word(place, tensor::SHAPE)
}

/// `fn(first_bound, bound, first_status)`, for an output: it must keep clear of the tensors from
/// `first_bound` up to itself, and repeat no element by a stride of 0.
pub fn require_apart() -> Function {
    function(|b, [first_bound, bound, first_status, _]| {
        let overlap = b.plus(first_status, problem::OVERLAP);
        let [low, high, rank] = [bound::LOW, bound::HIGH, bound::RANK].map(|field| b.load_word(bound, field));
        let has_elements = b.is_less(low, high);
        b.when(has_elements, |b| {
            b.count_to((rank, 1), [], |b, axis, []| {
                let place = b.nth_word(bound, axis);
                let stride = b.load_word(place, bound::STRIDES);
                let repeats = b.is_equal(stride, 0);
                b.return_if(repeats, overlap);
                []
            });
            // The records differ in length, so the counter only ends the loop.
            b.repeat((first_bound, bound, 1), &[first_bound], |b, _, other| {
                let [from, to, rank] = [bound::LOW, bound::HIGH, bound::RANK].map(|field| b.load_word(other[0], field));
                let (from, to) = (b.most(from, low), b.least(to, high));
                let meets = b.is_less(from, to);
                b.return_if(meets, overlap);
                let past_rank = b.nth_word(other[0], rank);
                let next = b.plus(past_rank, i64::from(bound::STRIDES));
                Pass { next: vec![next], proceed: Some(b.is_less(next, bound)) }
            });
        });
    })
}
