//! What the code of a plan and its caller agree on. Every field is a 64-bit word, addresses too.

use fuselift_ir::{DType, MAX_RANK};

/// The byte offsets in the description of a tensor.
pub mod tensor {
    /// The address of the element whose indices are all 0.
    pub const DATA: i32 = 0;
    /// As [`dtype_number`](super::dtype_number) gives it.
    pub const DTYPE: i32 = 8;
    pub const RANK: i32 = 16;
    pub const SHAPE: i32 = 24;
    /// The address of a stride for each axis, in elements; or 0 if the tensor is dense.
    pub const STRIDES: i32 = SHAPE + 8 * super::MAX_RANK as i32;
    pub const BYTES: i32 = STRIDES + 8;
}

/// The byte offsets in the frame, which is all the state of a call. The caller sets the words up to `TARGET`.
pub mod frame {
    /// The addresses of two arrays of tensors.
    pub const INPUTS: i32 = 0;
    pub const OUTPUTS: i32 = 8;
    /// The addresses of the unit's two pieces of data, each a multiple of 64.
    pub const TABLES: i32 = 16;
    pub const WEIGHTS: i32 = 24;
    /// At any alignment. A query ignores both, and leaves the size that a run needs.
    pub const ARENA: i32 = 32;
    pub const ARENA_BYTES: i32 = 40;
    /// 1 to check the inputs, and describe the outputs and the arena; 0 to run.
    pub const IS_QUERY: i32 = 48;
    /// Whose kernels run.
    pub const TARGET: i32 = 56;

    pub const ZERO: i32 = 64;
    /// The first free byte of the arena, on a cache line; and one past the last.
    pub const TOP: i32 = 72;
    pub const END: i32 = 80;
    /// The most scratch that a launch of a query has asked for.
    pub const SCRATCH_BYTES: i32 = 88;
    /// Those of the launch in hand. The plan's registers follow them.
    pub const ARGUMENTS: i32 = 96;
}

/// The statuses that mean the same in every unit. The others follow.
pub mod status {
    pub const ARENA_TOO_SMALL: u32 = 1;
    pub const OVERFLOW: u32 = 2;
    pub const NULL_ARGUMENT: u32 = 3;
    pub const UNSUPPORTED_CPU: u32 = 4;

    pub const MESSAGES: [&str; 5] = [
        "success",
        "the arena is too small",
        "a size of this call is over the limit of 64-bit index arithmetic",
        "an argument is a null pointer",
        "this CPU lacks features that the code needs",
    ];
}

/// ONNX's number for it.
pub fn dtype_number(dtype: DType) -> i64 {
    use DType::*;
    let numbered = [F32, U8, I8, U16, I16, I32, I64].into_iter().zip(1..);
    let mut numbered = numbered.chain([(Bool, 9), (F16, 10), (F64, 11), (U32, 12), (U64, 13), (BF16, 16)]);
    numbered.find(|(own, _)| *own == dtype).expect("every dtype is listed").1
}
