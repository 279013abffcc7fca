//! The type of each op's result, and the checks that need no symbol's value.

use smallvec::SmallVec;

use crate::error::{ensure, invalid, over_limit};
use crate::literal::element_count;
use crate::number::bit_mask;
use crate::{DType, Dim, Graph, NodeId, Op, ReduceOp, Result, Shape, TensorType};

impl Graph {
    /// The type that `op` gives on these operands.
    pub(crate) fn infer(&self, op: &Op, operands: &[NodeId]) -> Result<TensorType> {
        ensure!(operands.iter().all(|operand| operand.index() < self.len()), "an operand is not in this graph");
        let types: SmallVec<[&TensorType; 4]> = operands.iter().map(|&operand| self.ty(operand)).collect();
        let no_tensor = operands.iter().map(|&operand| self.op(operand)).find(|op| op.results().is_some());
        let ty = match op {
            Op::Result(position) => self.result_type(*position, operands),
            _ if let Some(Op::Opaque(_)) = no_tensor => Err(invalid!("an opaque node is no tensor; use its results")),
            _ if let Some(op) = no_tensor => Err(invalid!("the node of `{}` is no tensor; use its results", op.name())),
            Op::Scatter(_) | Op::Cumulative(_) | Op::ArgSort(_) | Op::Read(_) => super::ordered::infer(op, &types),
            _ if let Some(results) = op.results() => {
                let checked = check_steering(op).and_then(|()| results.iter().try_for_each(check_limits));
                checked.map(|()| TensorType::new(DType::Bool, [0]))
            }
            Op::Unary(_) | Op::Binary(_) | Op::Compare(_) | Op::Select | Op::Bitcast(_) => {
                // The result is no larger than an operand, so it is within the limits.
                return elementwise(op, &types).map_err(|error| error.context(Application(op, &types)));
            }
            _ if types.is_empty() => self.leaf(op),
            _ => reshaping(op, &types),
        };
        ty.and_then(|ty| check_limits(&ty).map(|()| ty)).map_err(|error| error.context(Application(op, &types)))
    }

    fn result_type(&self, position: usize, operands: &[NodeId]) -> Result<TensorType> {
        match operands {
            &[call] if let Some(results) = self.op(call).results() => {
                results.get(position).cloned().ok_or_else(|| invalid!("there is no result {position}"))
            }
            _ => Err(invalid!("it needs one opaque node, branch or loop")),
        }
    }

    fn leaf(&self, op: &Op) -> Result<TensorType> {
        match op {
            Op::Input(position) => match self.signature.inputs.get(*position) {
                Some(input) => Ok(input.ty.clone()),
                None => Err(invalid!("there is no input {position}")),
            },
            Op::Constant(position) => match self.constants.get(*position) {
                Some(literal) => Ok(literal.ty()),
                None => Err(invalid!("there is no constant {position}")),
            },
            Op::Scalar(dtype, bits) => {
                ensure!(bits & !bit_mask(*dtype) == 0, "{bits:#x} are not the bits of a {dtype}");
                Ok(TensorType { dtype: *dtype, shape: Shape::new() })
            }
            Op::Size(size) => check_dim(size).map(|()| TensorType { dtype: DType::I64, shape: Shape::new() }),
            Op::Iota(length) => Ok(TensorType::new(DType::I64, [length])),
            _ => Err(invalid!("it needs an operand")),
        }
    }
}

fn elementwise(op: &Op, operands: &[&TensorType]) -> Result<TensorType> {
    let (accepted, dtype, alike) = match (op, operands) {
        (Op::Unary(op), [x]) => (op.accepts(x.dtype), op.result_dtype(x.dtype), operands),
        (Op::Binary(op), [x, _]) => (op.accepts(x.dtype), x.dtype, operands),
        (Op::Compare(op), [x, _]) => (op.accepts(x.dtype), DType::Bool, operands),
        (Op::Select, [condition, x, _]) => {
            ensure!(condition.dtype == DType::Bool, "the condition must be bool");
            (true, x.dtype, &operands[1..])
        }
        (Op::Bitcast(to), [x]) => {
            ensure!(to.size() == x.dtype.size() && *to != DType::Bool, "its bits cannot be read as {to}");
            (x.dtype != DType::Bool, *to, operands)
        }
        _ => return Err(invalid!("wrong number of operands")),
    };
    check_same_dtype(alike)?;
    ensure!(accepted, "it is not defined for {}", alike[0].dtype);
    ensure!(operands[1..].iter().all(|other| other.shape == operands[0].shape), "the shapes differ");
    Ok(TensorType { dtype, shape: operands[0].shape.clone() })
}

fn reshaping(op: &Op, operands: &[&TensorType]) -> Result<TensorType> {
    let (mut dtype, shape) = (operands[0].dtype, &operands[0].shape);
    let rank = shape.len();
    let check_axis = |axis: usize| match axis < rank {
        true => Ok(()),
        false => Err(invalid!("there is no axis {axis}")),
    };
    let check_axes = |axes: &[usize]| {
        ensure!(!axes.is_empty() && axes.is_sorted_by(|a, b| a < b), "the axes {axes:?} must be distinct and ascend");
        check_axis(axes[axes.len() - 1])
    };
    let shape = match (op, &operands[1..]) {
        (Op::Cast(to), []) => {
            dtype = *to;
            shape.clone()
        }
        (Op::Reduce(op, axes), []) => {
            ensure!(op.accepts(dtype), "it is not defined for {dtype}");
            check_axes(axes)?;
            if matches!(op, ReduceOp::ArgMin | ReduceOp::ArgMax) {
                dtype = DType::I64;
            }
            (0..rank).map(|axis| if axes.contains(&axis) { Dim::ONE } else { shape[axis].clone() }).collect()
        }
        (Op::Contract(axes), [other]) => {
            check_same_dtype(operands)?;
            ensure!(dtype != DType::Bool, "it is not defined for bool");
            ensure!(other.rank() == rank, "the ranks differ");
            check_axes(axes)?;
            let agree = shape.iter().zip(&other.shape).all(|(a, b)| a == b || *a == 1 || *b == 1);
            ensure!(agree, "the sizes of an axis differ, and neither is 1");
            let mut common = operands[0].terms_with(other);
            axes.iter().for_each(|&axis| common[axis] = Dim::ONE);
            common
        }
        (Op::Window(window), []) => {
            check_axis(window.axis)?;
            [&window.step, &window.dilation].into_iter().try_for_each(check_dim)?;
            let (before, after) = (&shape[..window.axis], &shape[window.axis + 1..]);
            before.iter().chain([&window.count, &window.size]).chain(after).cloned().collect()
        }
        (Op::Broadcast(target), []) => {
            ensure!(target.len() >= rank, "the shape {target:?} has too few axes");
            target.clone()
        }
        (Op::Transpose(permutation), []) => {
            let is_permutation = permutation.len() == rank && (0..rank).all(|axis| permutation.contains(&axis));
            ensure!(is_permutation, "{permutation:?} is not a permutation of its axes");
            permutation.iter().map(|&axis| shape[axis].clone()).collect()
        }
        (Op::Reshape(target), []) => target.clone(),
        (Op::Slice(axes), []) => {
            ensure!(axes.len() == rank, "it has {rank} axes, not {}", axes.len());
            axes.iter().flat_map(|axis| [&axis.start, &axis.step]).try_for_each(check_dim)?;
            axes.iter().map(|axis| axis.count.clone()).collect()
        }
        (Op::Concat(axis), _) => {
            check_axis(*axis)?;
            concatenated(operands, *axis)?
        }
        (Op::Pad(axes), [fill]) => {
            ensure!(axes.len() == rank, "it has {rank} axes, not {}", axes.len());
            ensure!(fill.rank() == 0, "the fill value must be 0-d");
            check_same_dtype(operands)?;
            shape.iter().zip(axes).map(|(size, axis)| size + &axis.before + &axis.after).collect()
        }
        (Op::Gather(axis), [indices]) => {
            check_axis(*axis)?;
            ensure!(indices.dtype.is_integer(), "the indices must be integers");
            shape[..*axis].iter().chain(&indices.shape).chain(&shape[axis + 1..]).cloned().collect()
        }
        _ => return Err(invalid!("wrong number of operands")),
    };
    Ok(TensorType { dtype, shape })
}

/// Off the axis the sizes must be equal, and a number says more than a symbol.
fn concatenated(operands: &[&TensorType], joined: usize) -> Result<Shape> {
    let first = operands[0];
    check_same_dtype(operands)?;
    ensure!(operands.iter().all(|other| other.rank() == first.rank()), "the ranks differ");
    let size_of = |axis: usize| {
        let mut sizes = operands.iter().map(|operand| &operand.shape[axis]);
        match axis == joined {
            true => sizes.sum(),
            false => sizes.find(|size| size.as_constant().is_some()).unwrap_or(&first.shape[axis]).clone(),
        }
    };
    Ok((0..first.rank()).map(size_of).collect())
}

fn check_same_dtype(operands: &[&TensorType]) -> Result<()> {
    match operands.iter().find(|other| other.dtype != operands[0].dtype) {
        Some(other) => Err(invalid!("the dtypes {} and {} differ; cast one", operands[0].dtype, other.dtype)),
        None => Ok(()),
    }
}

fn check_steering(op: &Op) -> Result<()> {
    match op {
        Op::Branch(branch) => check_dim(&branch.condition),
        Op::Loop(repeat) => check_dim(&repeat.trips).and(check_dim(&repeat.proceed)),
        _ => Ok(()),
    }
}

pub(crate) fn check_dim(dim: &Dim) -> Result<()> {
    match dim.is_overflowed() {
        true => Err(over_limit!("a size is over the limit of 64 bits, or its expression has too many terms")),
        false => Ok(()),
    }
}

/// Checks the rank, and the sizes as far as they are known.
pub(crate) fn check_limits(ty: &TensorType) -> Result<()> {
    let mut smallest: SmallVec<[usize; 8]> = SmallVec::new();
    for size in &ty.shape {
        check_dim(size)?;
        let known = size.as_constant().unwrap_or(1);
        ensure!(known >= 0, "the shape {:?} has a negative size", ty.shape);
        smallest.push(usize::try_from(known).unwrap_or(usize::MAX));
    }
    element_count(ty.dtype, &smallest).map(drop)
}

/// An op with the types of its operands, as errors show it: `add(f32[2], i32[2])`.
pub(super) struct Application<'a>(pub &'a Op, pub &'a [&'a TensorType]);

impl std::fmt::Display for Application<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        const SHOWN: usize = 6;
        let Application(op, operands) = self;
        f.write_str(op.name())?;
        if operands.is_empty() {
            return Ok(());
        }
        let shown: Vec<String> = operands.iter().take(SHOWN).map(ToString::to_string).collect();
        write!(f, "({}{})", shown.join(", "), if operands.len() > SHOWN { ", ..." } else { "" })
    }
}
