//! The meaning of branches, loops and reading sizes.

use std::iter::zip;

use super::bind::Bindings;
use super::{evaluate_shape, evaluate_size, run};
use crate::error::{ensure, over_limit};
use crate::number::Number;
use crate::{Branch, Dim, Literal, Loop, Op, Result, Symbol, TensorType};

/// The results of a node, which binds its symbols.
pub(super) fn evaluate(op: &Op, operands: &[Literal], bindings: &mut Bindings) -> Result<Vec<Literal>> {
    match op {
        Op::Branch(branch) => take_arm(op, branch, operands, bindings),
        Op::Loop(repeat) => make_trips(op, repeat, operands, bindings),
        _ => read(op.binds(), &operands[0], bindings).map(|()| Vec::new()),
    }
}

fn read(symbols: &[Symbol], tensor: &Literal, bindings: &mut Bindings) -> Result<()> {
    for (at, symbol) in symbols.iter().enumerate() {
        let value = match tensor.number_at(at) {
            Number::Integer(value) => i64::try_from(value).unwrap_or(i64::MAX),
            other => (other.to_f64() != 0.0).into(),
        };
        ensure!(symbol.is_signed() || value >= 0, "a size must not be negative, but {symbol} is {value}");
        bindings.insert(symbol.clone(), value);
    }
    Ok(())
}

fn take_arm(op: &Op, branch: &Branch, operands: &[Literal], bindings: &mut Bindings) -> Result<Vec<Literal>> {
    let (first, second) = operands.split_at(branch.arms[0].signature().inputs.len());
    let results = match size(&branch.condition, bindings)? {
        0 => run(&branch.arms[1], second, bindings)?,
        _ => run(&branch.arms[0], first, bindings)?,
    };
    zip(&branch.results, &results).for_each(|(ty, result)| bind_axes(op, &ty.shape, result.shape(), bindings));
    Ok(results)
}

fn make_trips(op: &Op, repeat: &Loop, operands: &[Literal], bindings: &mut Bindings) -> Result<Vec<Literal>> {
    let (carried_types, stacked_types) = repeat.results.split_at(repeat.carried);
    let (mut inputs, trips) = (operands.to_vec(), size(&repeat.trips, bindings)?);
    let mut stacks: Vec<(Option<Vec<usize>>, Vec<u8>)> = vec![Default::default(); stacked_types.len()];
    let mut proceeds = true;
    for trip in 0.. {
        bindings.insert(repeat.counter.clone(), trip);
        zip(carried_types, &inputs).for_each(|(ty, value)| bind_axes(op, &ty.shape, value.shape(), bindings));
        if trip >= trips || !proceeds {
            break;
        }
        let mut outputs = run(&repeat.body, &inputs, bindings)?;
        proceeds = size(&repeat.proceed, bindings)? != 0;
        for ((shape, bytes), row) in zip(&mut stacks, outputs.split_off(repeat.carried)) {
            let (first, now) = (shape.get_or_insert_with(|| row.shape().to_vec()), row.shape());
            ensure!(first == now, "a stacked value must keep its shape, but it is {first:?} and then {now:?}");
            bytes.try_reserve(row.bytes().len()).map_err(|_| over_limit!("out of memory for a stacked value"))?;
            bytes.extend(row.bytes());
        }
        inputs.splice(..repeat.carried, outputs);
    }
    inputs.truncate(repeat.carried);
    for (ty @ TensorType { dtype, shape }, (row, bytes)) in zip(stacked_types, stacks) {
        bind_axes(op, &shape[1..], &row.unwrap_or_else(|| vec![0; shape.len() - 1]), bindings);
        inputs.push(Literal::from_bytes(*dtype, &evaluate_shape(ty, &|symbol| bindings.get(symbol).copied())?, bytes)?);
    }
    Ok(inputs)
}

fn bind_axes(op: &Op, declared: &[Dim], given: &[usize], bindings: &mut Bindings) {
    for (size, &value) in zip(declared, given).filter(|(size, _)| op.binds_size(size)) {
        bindings.extend(size.as_symbol().map(|symbol| (symbol.clone(), value as i64)));
    }
}

fn size(dim: &Dim, bindings: &Bindings) -> Result<i64> {
    evaluate_size(dim, &|symbol| bindings.get(symbol).copied())
}
