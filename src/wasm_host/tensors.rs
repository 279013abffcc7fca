//! Tensors in a module's memory, and the arrays of words that describe them to `run`.

use std::collections::HashMap;

use fuselift_ir::{DType, Dim, Input, MAX_RANK, Output, Result};

use super::description::Function;
use super::guest::Guest;
use super::{malformed, without_controls};
use crate::runtime::layout::{Layout, byte_size};
use crate::runtime::{View, invalid};

/// The address, the dtype's number, the rank, the shape and a 0.
const WORDS: usize = 4 + MAX_RANK;
const RECORD_BYTES: usize = 8 * WORDS;

/// A dense tensor that the host has to free.
#[derive(Clone)]
pub struct Placed {
    pub address: u32,
    dtype: DType,
    shape: Vec<usize>,
}

impl Placed {
    pub fn copy_of(value: &View, guest: &mut Guest) -> Result<Placed> {
        let (dtype, shape) = (value.dtype(), value.shape());
        let bytes = byte_size(dtype, shape)?;
        let address = guest.allocate(bytes)?;
        let place = guest.bytes_mut(address, bytes as u64)?;
        // SAFETY: `place` has room for all elements, and the view cannot share what is borrowed mutably.
        unsafe { value.layout().copy_to(&Layout::dense(dtype, place.as_mut_ptr(), shape)) };
        Ok(Placed { address, dtype, shape: shape.to_vec() })
    }

    pub fn view<'a>(&self, guest: &'a Guest) -> Result<View<'a>> {
        let bytes = guest.bytes(self.address, byte_size(self.dtype, &self.shape).map_err(malformed)? as u64)?;
        Ok(View::over(Layout::dense(self.dtype, bytes.as_ptr().cast_mut(), &self.shape)))
    }

    fn write_record(&self, dtype_number: u64, record: &mut [u8]) {
        let head = [self.address.into(), dtype_number, self.shape.len() as u64];
        let words = head.into_iter().chain(self.shape.iter().map(|&size| size as u64));
        record.as_chunks_mut().0.iter_mut().zip(words).for_each(|(place, word)| *place = word.to_le_bytes());
    }

    /// `sizes` has those of the symbols that the inputs bind.
    fn from_record(record: &[u8], output: &Output, dtype_number: u64, sizes: &HashMap<&Dim, usize>) -> Result<Placed> {
        let words: Vec<u64> = record.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect();
        let (address, number, rank, ty) = (words[0], words[1], words[2], &output.ty);
        if (number, rank) != (dtype_number, ty.rank() as u64) {
            return Err(malformed(format!("it gives dtype number {number} and rank {rank} for {ty}")));
        }
        let shape: Vec<usize> =
            words[3..][..ty.rank()].iter().map(|&size| size.try_into().unwrap_or(usize::MAX)).collect();
        let agrees = |(dim, size): (&Dim, &usize)| admits(dim, *size) && sizes.get(dim).is_none_or(|own| own == size);
        if !ty.shape.iter().zip(&shape).all(agrees) {
            return Err(malformed(format!("it gives the shape {shape:?} for {ty}")));
        }
        let address =
            address.try_into().map_err(|_| malformed(format!("the address {address} is outside its memory")))?;
        Ok(Placed { address, dtype: ty.dtype, shape })
    }
}

/// How the inputs' sizes must relate to each other is left to the run.
pub fn check_input(Input { name, ty, .. }: &Input, value: &View) -> Result<()> {
    let (dtype, shape) = (value.dtype(), value.shape());
    let has_sizes = ty.shape.iter().zip(shape).all(|(dim, &size)| admits(dim, size));
    match dtype == ty.dtype && shape.len() == ty.rank() && has_sizes {
        true => Ok(()),
        false => Err(invalid(format!("input {name:?} must be {}, but is {dtype}{shape:?}", without_controls(ty)))),
    }
}

/// The module allocates the outputs, so late ones are like any other.
pub fn run(guest: &mut Guest, number: usize, function: &Function, inputs: &[&Placed]) -> Result<Vec<Placed>> {
    let records = guest.allocate((inputs.len() + function.signature.outputs.len()) * RECORD_BYTES)?;
    let outputs = run_with(records, guest, number, function, inputs);
    guest.free(records)?;
    outputs
}

fn run_with(
    records: u32,
    guest: &mut Guest,
    number: usize,
    Function { signature, dtype_numbers }: &Function,
    inputs: &[&Placed],
) -> Result<Vec<Placed>> {
    let (input_bytes, output_bytes) = (inputs.len() * RECORD_BYTES, signature.outputs.len() * RECORD_BYTES);
    let (input_numbers, output_numbers) = dtype_numbers.split_at(inputs.len());
    let place = guest.bytes_mut(records, (input_bytes + output_bytes) as u64)?;
    place.fill(0);
    for ((input, &number), record) in inputs.iter().zip(input_numbers).zip(place.chunks_mut(RECORD_BYTES)) {
        input.write_record(number, record);
    }
    let output_records = records.wrapping_add(input_bytes as u32);
    guest.run(number, records, output_records)?;

    let axes = signature.inputs.iter().zip(inputs).flat_map(|(input, given)| input.ty.shape.iter().zip(&given.shape));
    let sizes = axes.map(|(dim, &size)| (dim, size)).collect();
    let records = guest.bytes(output_records, output_bytes as u64)?.chunks(RECORD_BYTES);
    let outputs = signature.outputs.iter().zip(output_numbers).zip(records).map(|((output, &number), record)| {
        let placed = Placed::from_record(record, output, number, &sizes);
        let checked = placed.and_then(|placed| placed.view(guest).map(|_| placed));
        checked.map_err(|error| error.context(format_args!("output {:?}", output.name)))
    });
    outputs.collect()
}

fn admits(dim: &Dim, size: usize) -> bool {
    dim.as_constant().is_none_or(|constant| usize::try_from(constant) == Ok(size))
}
