//! Where everything lies in linear memory: an unused page, the tables, the state of a call, the
//! weights, and then the heap.

use fuselift_ir::{Result, TensorType};

use super::weights::{STAMP_BYTES, Weights};
use super::{WasmOptions, description, heap, over_memory};
use crate::backend::wasm::FIRST_ADDRESS;
use crate::standalone::interface::{dtype_number, status, tensor};
use crate::standalone::{Entry, Unit, messages};
use crate::target::CACHE_LINE;

pub const OUT_OF_MEMORY: i64 = status::ARENA_TOO_SMALL as i64;
pub const TOO_LARGE: i64 = status::OVERFLOW as i64;
pub const STRAY_ARRAY: i64 = status::NULL_ARGUMENT as i64;
pub const NOT_FUSED: i64 = status::UNSUPPORTED_CPU as i64;

/// The byte offsets in the constant record of an input or an output.
pub mod port {
    pub const DTYPE: i32 = 0;
    pub const RANK: i32 = 8;
    pub const ELEMENT_BYTES: i32 = 16;
    /// The status for data that is not the caller's to give.
    pub const STRAY: i32 = 24;
    /// 1 for an input that gives sizes, and for an output whose shape only a run finds.
    pub const DECIDES: i32 = 32;
    pub const BYTES: i32 = 40;
}

#[derive(Default)]
pub struct Image {
    /// All that is constant, from the address of the tables on.
    pub bytes: Vec<u8>,
    pub tables: i64,
    pub description: i64,
    pub messages: i64,
    pub message_count: usize,
    /// For each entry, the records of its inputs and then of its outputs.
    pub ports: Vec<i64>,
    pub no_such_function: i64,
    pub wrong_weights: i64,

    /// A word: how many bytes of the heap have been handed out, with the gaps between them.
    pub heap_bytes: i64,
    /// A word: the arena of the call in hand, or 0.
    pub arena: i64,
    /// A word for each entry: the size of the arena that last sufficed.
    pub arena_hints: i64,
    pub frame: i64,
    /// The module's own copies of the call's descriptions: the inputs, and then the outputs.
    pub tensors: i64,
    /// A word for each output: what the call has allocated for it, or 0.
    pub allocated: i64,

    pub weights: i64,
    /// Its address and its value.
    pub stamp: (i64, i64),
    pub heap: i64,
}

impl Image {
    pub fn new(unit: &Unit, weights: &Weights, name: &str, options: &WasmOptions) -> Result<Image> {
        let (mut image, mut texts) = (Image::default(), unit.messages.clone());
        for (status, text) in [
            (OUT_OF_MEMORY, "out of memory"),
            (TOO_LARGE, "a size of this call is over the limit of wasm32's 4 GB"),
            (STRAY_ARRAY, "the descriptions of the inputs or of the outputs do not lie within one allocation"),
            (NOT_FUSED, "this engine does not fuse relaxed SIMD's multiply-add: compile without relaxed SIMD"),
        ] {
            texts[status as usize] = text.into();
        }
        image.no_such_function = new_status(&mut texts, "there is no function with this number".into());
        image.wrong_weights = new_status(&mut texts, "the weights are not loaded, or are not this module's".into());

        image.tables = image.constant(&unit.tables);
        image.ports = unit.entries.iter().map(|entry| image.constant(&ports(entry, &mut texts))).collect();
        (image.messages, image.message_count) = (image.constant(&messages::table(&texts)), texts.len());
        let json = description::describe(name, unit, weights.bytes, options);
        image.description = image.constant((json + "\0").as_bytes());

        let most = |size: fn(&Entry) -> usize| unit.entries.iter().map(size).max().unwrap_or(0);
        let mut next = image.constant(&[]);
        let mut take = |bytes: usize| {
            let start = next;
            next += (bytes as u64).next_multiple_of(CACHE_LINE as u64) as i64;
            start
        };
        (image.heap_bytes, image.arena, image.arena_hints) = (take(8), take(8), take(8 * unit.entries.len()));
        image.frame = take(most(|entry| entry.frame_bytes));
        let tensors = most(|entry| entry.signature.inputs.len() + entry.signature.outputs.len());
        (image.tensors, image.allocated) = (take(tensors * tensor::BYTES as usize), take(8 * tensors));
        (image.weights, image.heap) = (take(0), take(0) + weights.bytes.next_multiple_of(CACHE_LINE as u64) as i64);
        image.stamp = (image.weights + (weights.bytes - STAMP_BYTES) as i64, weights.stamp);
        if image.heap > heap::END { Err(over_memory(image.heap)) } else { Ok(image) }
    }

    /// Returns its address.
    fn constant(&mut self, bytes: &[u8]) -> i64 {
        let start = self.bytes.len().next_multiple_of(CACHE_LINE);
        self.bytes.resize(start, 0);
        self.bytes.extend_from_slice(bytes);
        (FIRST_ADDRESS + start) as i64
    }
}

fn new_status(texts: &mut Vec<String>, text: String) -> i64 {
    texts.push(text);
    texts.len() as i64 - 1
}

fn ports(entry: &Entry, texts: &mut Vec<String>) -> Vec<u8> {
    let mut words = Vec::new();
    let mut add = |what: &str, name: &str, ty: &TensorType, decides: bool| {
        let stray = new_status(texts, format!("{what} `{name}` must be dense, and lie within one allocation"));
        words.extend([dtype_number(ty.dtype), ty.rank() as i64, ty.dtype.size() as i64, stray, decides.into()]);
    };
    for input in &entry.signature.inputs {
        add("input", &input.name, &input.ty, !input.host_values.is_empty());
    }
    for (output, &is_late) in entry.signature.outputs.iter().zip(&entry.late_outputs) {
        add("output", &output.name, &output.ty, is_late);
    }
    words.into_iter().flat_map(i64::to_le_bytes).collect()
}
