//! The verifier. The invariants of a graph:
//!
//! 1. An operand comes before its user, and a node's type is the one that its op gives on its
//!    operands, within the limits. [`Graph::push`] admits no other node, so these need no check here.
//! 2. Inputs have distinct names and types within the limits, and at most one node reads each.
//! 3. Outputs have distinct names, and each has a node of its declared type.
//! 4. A host input is a static integer tensor with a signed symbol of its own for each element.
//! 5. Every symbol is bound, as the whole size of an input's axis or as a host value, and no two
//!    symbols share a name.
//! 6. Whatever an op requires of its sizes is provable, or is among the constraints.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Condition, Verdict, check_limits};
use crate::error::{ensure, invalid};
use crate::{Dim, Graph, Op, Result, Symbol};

impl Graph {
    /// Checks every invariant. A graph that passes reads nothing outside its inputs whenever its
    /// constraints hold.
    pub fn verify(&self) -> Result<()> {
        self.verify_structure()?;
        self.verify_constraints()
    }

    /// Checks all but that the constraints are complete. This is for a graph that a pass derived:
    /// what its merged ops require follows from the constraints without being among them.
    #[doc(hidden)]
    pub fn verify_structure(&self) -> Result<()> {
        self.verify_inputs()?;
        self.verify_outputs()?;
        self.verify_symbols()
    }

    fn verify_inputs(&self) -> Result<()> {
        let (mut names, mut host_values) = (FxHashSet::default(), FxHashSet::default());
        for input in &self.signature.inputs {
            let name = &input.name;
            ensure!(names.insert(name), "two inputs are called `{name}`");
            check_limits(&input.ty)?;
            if !input.host_values.is_empty() {
                let is_static = input.ty.static_shape().is_some();
                ensure!(
                    input.ty.dtype.is_integer() && is_static,
                    "the host input `{name}` must be integers of a static shape"
                );
                let count = input.host_values.len();
                ensure!(
                    input.ty.elements() == count as i64,
                    "the host input `{name}` is {}, but names {count} values",
                    input.ty
                );
            }
            for symbol in &input.host_values {
                ensure!(
                    symbol.is_signed() && host_values.insert(symbol),
                    "the host value `{symbol}` needs a symbol of its own"
                );
            }
        }
        let mut is_read = vec![false; self.signature.inputs.len()];
        for node in self.nodes() {
            if let Op::Input(position) = *self.op(node) {
                ensure!(!std::mem::replace(&mut is_read[position], true), "two nodes read input {position}");
            }
        }
        Ok(())
    }

    fn verify_outputs(&self) -> Result<()> {
        let declared = &self.signature.outputs;
        ensure!(declared.len() == self.outputs.len(), "{} outputs have {} nodes", declared.len(), self.outputs.len());
        let mut names = FxHashSet::default();
        for (output, &node) in declared.iter().zip(&self.outputs) {
            let name = &output.name;
            ensure!(names.insert(name), "two outputs are called `{name}`");
            ensure!(node.index() < self.len(), "the output `{name}` is not in this graph");
            ensure!(
                !matches!(self.op(node), Op::Opaque(_)),
                "the output `{name}` is an opaque node, not a result of one"
            );
            ensure!(*self.ty(node) == output.ty, "the output `{name}` is {}, not {}", self.ty(node), output.ty);
        }
        Ok(())
    }

    fn verify_symbols(&self) -> Result<()> {
        let inputs = &self.signature.inputs;
        let sizes = || inputs.iter().flat_map(|input| &input.ty.shape);
        let mut bound: FxHashSet<&Symbol> = FxHashSet::default();
        let mut by_name = FxHashMap::default();
        for symbol in sizes().filter_map(Dim::as_symbol).chain(inputs.iter().flat_map(|input| &input.host_values)) {
            bound.insert(symbol);
            if let Some(name) = symbol.name() {
                ensure!(
                    *by_name.entry(name).or_insert(symbol) == symbol,
                    "`{name}` names both a size and a host value"
                );
            }
        }
        let check = |dim: &Dim| {
            let mut result = Ok(());
            dim.for_each_symbol(|symbol| {
                if !bound.contains(symbol) {
                    result =
                        Err(invalid!("no input gives the size `{symbol}`: it must be a whole axis or a host value"));
                }
            });
            result
        };
        sizes().try_for_each(check)?;
        self.signature
            .constraints
            .iter()
            .flat_map(|constraint| [&constraint.left, &constraint.right])
            .try_for_each(check)?;
        self.nodes().try_for_each(|node| match self.op(node) {
            Op::Size(dim) | Op::Iota(dim) => check(dim),
            Op::Broadcast(shape) | Op::Reshape(shape) => shape.iter().try_for_each(check),
            Op::Slice(axes) => axes.iter().flat_map(|axis| [&axis.start, &axis.step, &axis.count]).try_for_each(check),
            Op::Window(window) => {
                [&window.count, &window.size, &window.step, &window.dilation].into_iter().try_for_each(check)
            }
            Op::Pad(axes) => axes.iter().flat_map(|axis| [&axis.before, &axis.after]).try_for_each(check),
            Op::Opaque(opaque) => opaque.results.iter().flat_map(|ty| &ty.shape).try_for_each(check),
            _ => Ok(()),
        })
    }

    fn verify_constraints(&self) -> Result<()> {
        let checked: FxHashSet<Condition> = (self.signature.constraints.iter())
            .map(|given| Condition { left: given.left.clone(), relation: given.relation, right: given.right.clone() })
            .collect();
        self.nodes().try_for_each(|node| {
            self.requirements(self.op(node), self.operands(node), self.ty(node), &mut |condition, reason| {
                let is_met = checked.contains(&condition) || condition.verdict()? == Verdict::Holds;
                ensure!(is_met, "no constraint guards {node:?}, {}", reason());
                Ok(())
            })
        })
    }
}
