//! The types of the ops that walk along one axis, and of the one that reads sizes.

use crate::error::{ensure, invalid};
use crate::{BinaryOp, DType, Op, Result, TensorType};

pub(super) fn infer(op: &Op, operands: &[&TensorType]) -> Result<TensorType> {
    let check_axis = |axis: usize, x: &TensorType| match axis < x.rank() {
        true => Ok(x.clone()),
        false => Err(invalid!("there is no axis {axis}")),
    };
    match (op, operands) {
        (Op::Scatter(scatter), [data, indices, updates]) => {
            ensure!(indices.dtype.is_integer(), "the indices must be integers");
            ensure!(data.dtype == updates.dtype, "the dtypes {} and {} differ; cast one", data.dtype, updates.dtype);
            ensure!(indices.shape == updates.shape, "the indices and the updates must have one shape");
            ensure!(data.rank() == updates.rank(), "the ranks differ");
            if let Some(op) = scatter.combine {
                let is_known = matches!(op, BinaryOp::Add | BinaryOp::Mul | BinaryOp::Min | BinaryOp::Max);
                ensure!(is_known && op.accepts(data.dtype), "it cannot combine {} with {}", data.dtype, op.name());
            }
            check_axis(scatter.axis, data)
        }
        (Op::Cumulative(running), [x]) => {
            ensure!(
                matches!(running.op, BinaryOp::Add | BinaryOp::Mul),
                "it cannot combine with {}",
                running.op.name()
            );
            ensure!(running.op.accepts(x.dtype), "it is not defined for {}", x.dtype);
            check_axis(running.axis, x)
        }
        (Op::ArgSort(sort), [x]) => {
            let mut shape = check_axis(sort.axis, x)?.shape;
            shape[sort.axis] = sort.count.clone();
            Ok(TensorType { dtype: DType::I64, shape })
        }
        (Op::Read(symbols), [x]) => {
            ensure!(!x.dtype.is_float(), "only integers and bools can give sizes");
            ensure!(x.static_shape().is_some(), "only a tensor of a static shape can give sizes");
            ensure!(x.elements() == symbols.len() as i64, "it names {} sizes", symbols.len());
            Ok(TensorType::new(DType::Bool, [0]))
        }
        _ => Err(invalid!("wrong number of operands")),
    }
}
