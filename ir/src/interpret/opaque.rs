//! Runs the callback of an opaque node.

use super::evaluate_shape;
use crate::literal::{element_count, try_with_capacity};
use crate::{DType, Dense, DenseMut, Literal, Opaque, Result, Symbol};

pub(super) fn call(
    opaque: &Opaque,
    operands: &[Literal],
    value_of: &dyn Fn(&Symbol) -> Option<i64>,
) -> Result<Vec<Literal>> {
    let copy = |operand: &Literal| {
        let mut copy = Aligned::zeros(operand.dtype(), operand.shape().to_vec())?;
        copy.bytes[copy.start..].copy_from_slice(operand.bytes());
        if operand.dtype() == DType::Bool {
            copy.bytes.iter_mut().for_each(|byte| *byte = (*byte != 0).into());
        }
        Ok(copy)
    };
    let operands = operands.iter().map(copy).collect::<Result<Vec<_>>>()?;
    let results = opaque.results.iter().map(|ty| Aligned::zeros(ty.dtype, evaluate_shape(ty, value_of)?));
    let mut results = results.collect::<Result<Vec<_>>>()?;

    let read = operands.iter().map(|own| Dense::new(own.dtype, &own.shape, &own.bytes[own.start..]));
    let written = results.iter_mut().map(|own| DenseMut::new(own.dtype, &own.shape, &mut own.bytes[own.start..]));
    opaque.callback.call(&read.collect::<Result<Vec<_>>>()?, &mut written.collect::<Result<Vec<_>>>()?)?;
    let literal = |Aligned { dtype, shape, bytes, start }| {
        let range = start..bytes.len();
        Literal::from_shared(dtype, &shape, std::sync::Arc::new(bytes), range)
    };
    results.into_iter().map(literal).collect()
}

/// A tensor in the bytes from `start` on.
struct Aligned {
    dtype: DType,
    shape: Vec<usize>,
    bytes: Vec<u8>,
    start: usize,
}

impl Aligned {
    fn zeros(dtype: DType, shape: Vec<usize>) -> Result<Aligned> {
        let length = element_count(dtype, &shape)? * dtype.size();
        let mut bytes: Vec<u8> = try_with_capacity(length + dtype.size())?;
        let start = bytes.as_ptr().addr().wrapping_neg() % dtype.size();
        bytes.resize(start + length, 0);
        Ok(Aligned { dtype, shape, bytes, start })
    }
}
