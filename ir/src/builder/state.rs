//! The graph while it is built, and the constraints that its nodes bring.

use std::panic::Location;

use rustc_hash::FxHashSet;

use super::broadcast::Broadcasts;
use super::region::Regions;
use crate::error::{ensure, invalid, over_limit};
use crate::graph::{Condition, Verdict};
use crate::{Constraint, Dim, Error, Graph, NodeId, Op, Origin, Result, Symbol};

/// The most elements that a host input may have.
pub(super) const MAX_HOST_VALUES: usize = 1024;

#[derive(Default)]
pub(super) struct State {
    pub graph: Graph,
    pub outputs: Vec<NodeId>,
    /// The conditions that are among the constraints, or are proved.
    pub settled: FxHashSet<Condition>,
    pub broadcasts: Broadcasts,
    pub regions: Regions,
    pub origin: Option<Origin>,
    /// Whether the next nodes are for the gradient of what is at their origin.
    pub is_gradient: bool,
    pub error: Option<Error>,
}

impl State {
    pub(super) fn push(&mut self, op: Op, operands: &[NodeId], caller: &'static Location<'static>) -> Result<NodeId> {
        let ty = self.graph.infer(&op, operands)?;
        if let (Op::Cast(_) | Op::Bitcast(_) | Op::Broadcast(_) | Op::Reshape(_) | Op::Concat(_), &[operand]) =
            (&op, operands)
            && *self.graph.ty(operand) == ty
        {
            return Ok(operand);
        }
        let mut unproved = Vec::new();
        self.graph.requirements(&op, operands, &ty, &mut |condition, reason| {
            if !self.settled.contains(&condition) && condition.verdict()? != Verdict::Holds {
                unproved.push((condition, reason()));
            }
            Ok(())
        })?;
        self.require(unproved)?;
        self.regions.reserve_those_of(&op, &ty);
        let source = self.graph.add_source(self.origin.clone().unwrap_or(Origin::Rust(caller)), self.is_gradient);
        self.graph.push_typed(op, ty, operands, source)
    }

    pub(super) fn require(&mut self, conditions: Vec<(Condition, String)>) -> Result<()> {
        for (condition, reason) in conditions {
            let verdict = condition.verdict()?;
            ensure!(verdict != Verdict::Fails, "{reason}");
            if self.settled.insert(condition.clone()) && verdict == Verdict::Open {
                let Condition { left, relation, right } = condition;
                let reason = match &self.origin {
                    Some(node @ Origin::Node(_)) => format!("{node}: {reason}"),
                    _ => reason,
                };
                self.graph.signature_mut().constraints.push(Constraint { left, relation, right, reason });
            }
        }
        Ok(())
    }

    /// Gives a host input the symbols that `name` makes from its name and length, unless it has some.
    pub(super) fn bind_host_values(
        &mut self,
        node: NodeId,
        name: impl FnOnce(&str, usize) -> Vec<Symbol>,
    ) -> Result<Vec<Dim>> {
        let Op::Input(position) = *self.graph.op(node) else {
            return Err(invalid!("only an input can give sizes, not the result of {}", self.graph.op(node).name()));
        };
        let input = &mut self.graph.signature_mut().inputs[position];
        let count = match input.ty.static_shape() {
            Some(shape) if input.ty.dtype.is_integer() => shape.iter().product(),
            _ => {
                return Err(invalid!(
                    "`{}` is {}, but only integers of a static shape can give sizes",
                    input.name,
                    input.ty
                ));
            }
        };
        if count > MAX_HOST_VALUES {
            return Err(over_limit!("`{}` is over the limit of {MAX_HOST_VALUES} values in a host input", input.name));
        }
        if input.host_values.is_empty() {
            input.host_values = name(&input.name, count);
        }
        Ok(input.host_values.iter().cloned().map(Dim::from).collect())
    }
}
