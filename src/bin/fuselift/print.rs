//! Tensors as text for people to read.

use std::fmt::Debug;

use fuselift::Tensor;
use fuselift::ir::DType;
use half::{bf16, f16};

/// A tensor with more elements than this is summarised.
const MOST_ELEMENTS: usize = 1000;
/// How many positions a summary shows at each end of an axis.
const EDGE: usize = 3;
/// Longer rows wrap, though never a summarised one.
const LINE_WIDTH: usize = 100;

/// The name and the type, then the elements in nested brackets, aligned in columns.
pub fn tensor(name: &str, tensor: &Tensor) -> String {
    let (dtype, shape) = (tensor.dtype(), tensor.shape());
    let heading = format!("{}: {dtype}{shape:?}", name.escape_debug());
    if tensor.bytes().is_empty() {
        return format!("{heading} = []\n");
    }
    let mut printer = Printer { tensor, shown: shown_positions(shape), width: 0, text: String::new() };
    // The first pass only finds the width of the columns.
    printer.block(0, 0);
    printer.text.clear();
    printer.block(0, 0);
    let separator = if printer.text.contains('\n') { '\n' } else { ' ' };
    format!("{heading} ={separator}{}\n", printer.text)
}

/// For each axis, the positions to print; `None` stands for those left out.
fn shown_positions(shape: &[usize]) -> Vec<Vec<Option<usize>>> {
    let summarise = shape.iter().product::<usize>() > MOST_ELEMENTS;
    let mut shown = Vec::new();
    let mut elements = 1;
    for &size in shape.iter().rev() {
        let (front, back) = match summarise {
            false => (size, 0),
            true if elements * size.min(2 * EDGE) <= MOST_ELEMENTS => (EDGE, EDGE),
            true => (1, 0),
        };
        elements *= size.min(front + back);
        shown.push(match size <= front + back {
            true => (0..size).map(Some).collect(),
            false => (0..front).map(Some).chain([None]).chain((size - back..size).map(Some)).collect(),
        });
    }
    shown.reverse();
    shown
}

struct Printer<'a> {
    tensor: &'a Tensor,
    shown: Vec<Vec<Option<usize>>>,
    width: usize,
    text: String,
}

impl Printer<'_> {
    /// Prints the block with this row-major number among those that start at `axis`.
    fn block(&mut self, axis: usize, number: usize) {
        let (dtype, shape) = (self.tensor.dtype(), self.tensor.shape());
        if axis == shape.len() {
            let element = element(dtype, &self.tensor.bytes()[number * dtype.size()..]);
            self.width = self.width.max(element.len());
            self.text += &format!("{element:>0$}", self.width);
            return;
        }
        let per_line = if axis + 1 == shape.len() { (LINE_WIDTH / (self.width + 2)).max(2 * EDGE + 1) } else { 1 };
        let gap = if axis + 2 < shape.len() { "\n\n" } else { "\n" };
        self.text.push('[');
        for (count, position) in self.shown[axis].clone().into_iter().enumerate() {
            match count {
                0 => {}
                _ if count % per_line == 0 => self.text += &format!(",{gap}{:1$}", "", axis + 1),
                _ => self.text += ", ",
            }
            match position {
                Some(position) => self.block(axis + 1, number * shape[axis] + position),
                None => self.text += "...",
            }
        }
        self.text.push(']');
    }
}

/// The element at the start of `bytes`, with enough digits to tell it from its neighbours.
fn element(dtype: DType, bytes: &[u8]) -> String {
    fn show<const SIZE: usize, T: Debug>(bytes: &[u8], decode: fn([u8; SIZE]) -> T) -> String {
        format!("{:?}", decode(std::array::from_fn(|position| bytes[position])))
    }
    match dtype {
        DType::F16 => show(bytes, f16::from_ne_bytes),
        DType::BF16 => show(bytes, bf16::from_ne_bytes),
        DType::F32 => show(bytes, f32::from_ne_bytes),
        DType::F64 => show(bytes, f64::from_ne_bytes),
        DType::I8 => show(bytes, i8::from_ne_bytes),
        DType::I16 => show(bytes, i16::from_ne_bytes),
        DType::I32 => show(bytes, i32::from_ne_bytes),
        DType::I64 => show(bytes, i64::from_ne_bytes),
        DType::U8 => show(bytes, u8::from_ne_bytes),
        DType::U16 => show(bytes, u16::from_ne_bytes),
        DType::U32 => show(bytes, u32::from_ne_bytes),
        DType::U64 => show(bytes, u64::from_ne_bytes),
        DType::Bool => (bytes[0] != 0).to_string(),
        _ => format!("{:02x?}", &bytes[..dtype.size()]),
    }
}
