//! Calls the functions of linked objects through `driver.c`, all in one run.

use std::iter::zip;

use fuselift::ir::{DType, Literal, Op};

use crate::support::Outcome;
use crate::support::array::{Array, Edge};
use crate::support::example::Example;

pub struct Call<'a> {
    /// Its position in the driver's table.
    pub function: usize,
    pub example: &'a Example,
    pub inputs: &'a [Literal],
    /// What the outputs will be like, unless it should fail.
    pub like: Option<&'a [Literal]>,
    pub edge: Edge,
}

impl Call<'_> {
    pub fn write(&self, stream: &mut Vec<u8>) {
        let (graph, at_end) = (&self.example.graph, matches!(self.edge, Edge::End));
        let decides = |op: &Op| !op.binds().is_empty() || matches!(op, Op::Branch(_) | Op::Loop(_));
        let is_foreseen = !graph.nodes().any(|node| decides(graph.op(node)));
        let (inputs, outputs) = (self.example.place(self.inputs, self.edge), self.blank_outputs());
        put(stream, [self.function, at_end.into(), is_foreseen.into(), self.like.is_none().into()].map(|n| n as i64));
        put(stream, [inputs.len() as i64, outputs.len() as i64]);
        for mut array in inputs.into_iter().chain(outputs) {
            let view = array.view().unwrap();
            let size = view.dtype().size();
            put(stream, [dtype_number(view.dtype()), size as i64, view.shape().len() as i64]);
            put(stream, zip(view.shape(), view.strides()).flat_map(|(&size, &stride)| [size as i64, stride as i64]));
            drop(view);
            let (first, span) = array.span_mut();
            put(stream, [first * size, span.as_ptr().addr() % size, span.len()].map(|n| n as i64));
            stream.extend_from_slice(span);
        }
    }

    /// The outputs or the message of a failure; `None` if the driver has died.
    pub fn read(&self, stream: &mut &[u8]) -> Option<Outcome<Vec<Literal>>> {
        let message = get_bytes(stream)?;
        if !message.is_empty() {
            return Some(Err(String::from_utf8_lossy(message).into()));
        }
        let mut outputs = Vec::new();
        for mut array in self.blank_outputs() {
            let number = get(stream)?;
            let dtype = *DType::ALL.iter().find(|&&dtype| dtype_number(dtype) == number)?;
            let sizes = get_bytes(stream)?.as_chunks().0.iter();
            let shape = Vec::from_iter(sizes.map(|&size| i64::from_le_bytes(size) as usize));
            let (is_late, bytes) = (get(stream)? != 0, get_bytes(stream)?);
            outputs.push(if is_late || self.like.is_none() {
                Literal::from_bytes(dtype, &shape, bytes.to_vec()).map_err(Into::into)
            } else if array.view().is_ok_and(|view| view.dtype() == dtype && view.shape() == shape) {
                array.span_mut().1.copy_from_slice(bytes);
                array.into_literal()
            } else {
                Err(format!("the query describes an output as {dtype}{shape:?}").into())
            });
        }
        Some(outputs.into_iter().collect())
    }

    fn blank_outputs(&self) -> Vec<Array> {
        let unknown = |dtype| Array::blank(dtype, &[], &Default::default(), self.edge);
        match self.like {
            Some(like) => self.example.blank_outputs(like, self.edge),
            None => self.example.graph.signature().outputs.iter().map(|output| unknown(output.ty.dtype)).collect(),
        }
    }
}

pub fn end(stream: &mut Vec<u8>) {
    put(stream, [-1]);
}

fn dtype_number(dtype: DType) -> i64 {
    let names =
        ["", "f32", "u8", "i8", "u16", "i16", "i32", "i64", "", "bool", "f16", "f64", "u32", "u64", "", "", "bf16"];
    names.iter().position(|&name| name == dtype.name()).unwrap() as i64
}

fn put(stream: &mut Vec<u8>, words: impl IntoIterator<Item = i64>) {
    stream.extend(words.into_iter().flat_map(i64::to_le_bytes));
}

fn get(stream: &mut &[u8]) -> Option<i64> {
    Some(i64::from_le_bytes(stream.split_off(..8)?.try_into().ok()?))
}

fn get_bytes<'a>(stream: &mut &'a [u8]) -> Option<&'a [u8]> {
    let count = get(stream)?;
    stream.split_off(..count as usize)
}
