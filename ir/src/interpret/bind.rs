//! Checks a call's inputs against the signature, and gives each symbol its value.

use rustc_hash::FxHashMap;

use super::evaluate_size;
use crate::error::{ensure, invalid, over_limit};
use crate::number::Number;
use crate::{Constraint, Dim, Literal, Result, Signature, Symbol};

pub(super) type Bindings = FxHashMap<Symbol, i64>;

pub(super) fn bind(signature: &Signature, inputs: &[Literal]) -> Result<Bindings> {
    let (name, expected) = (&signature.name, signature.inputs.len());
    ensure!(inputs.len() == expected, "`{name}` takes {expected} inputs, but {} were given", inputs.len());
    let mismatch = |position: usize, values: String| {
        let input = &signature.inputs[position];
        invalid!("the input `{}` must be {}{values}, but is {}", input.name, input.ty, inputs[position].ty())
    };

    let mut bindings = Bindings::default();
    for (position, (input, given)) in signature.inputs.iter().zip(inputs).enumerate() {
        if given.dtype() != input.ty.dtype || given.shape().len() != input.ty.rank() {
            return Err(mismatch(position, String::new()));
        }
        for (size, &given_size) in input.ty.shape.iter().zip(given.shape()) {
            if let Some(symbol) = size.as_symbol() {
                bindings.entry(symbol.clone()).or_insert(given_size as i64);
            } else if size.as_constant().is_some_and(|size| size != given_size as i64) {
                return Err(mismatch(position, String::new()));
            }
        }
        for (at, symbol) in input.host_values.iter().enumerate() {
            let Number::Integer(value) = given.number_at(at) else { return Err(mismatch(position, String::new())) };
            let value =
                i64::try_from(value).map_err(|_| over_limit!("{symbol} = {value} is over the limit of an i64"))?;
            bindings.insert(symbol.clone(), value);
        }
    }

    let size = |dim: &Dim| evaluate_size(dim, &|symbol| bindings.get(symbol).copied());
    for (position, (input, given)) in signature.inputs.iter().zip(inputs).enumerate() {
        for (dim, &given_size) in input.ty.shape.iter().zip(given.shape()) {
            if size(dim)? != given_size as i64 {
                return Err(mismatch(position, describe_values(&[dim], &bindings)));
            }
        }
    }
    Ok(bindings)
}

pub(super) fn check(constraints: &[&Constraint], bindings: &Bindings) -> Result<()> {
    let size = |dim: &Dim| evaluate_size(dim, &|symbol| bindings.get(symbol).copied());
    for constraint in constraints {
        let (left, right) = (&constraint.left, &constraint.right);
        let holds = constraint.relation.holds(size(left)?, size(right)?);
        ensure!(holds, "{}{}", constraint.reason, describe_values(&[left, right], bindings));
    }
    Ok(())
}

/// ` (with m = 2, n = 3)`
fn describe_values(dims: &[&Dim], bindings: &Bindings) -> String {
    let mut values = std::collections::BTreeSet::new();
    for dim in dims {
        dim.for_each_symbol(|symbol| values.extend(bindings.get(symbol).map(|value| format!("{symbol} = {value}"))));
    }
    format!(" (with {})", Vec::from_iter(values).join(", "))
}
