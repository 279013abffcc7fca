//! The verifier. The invariants of a graph:
//!
//! 1. An operand comes before its user, and a node's type is the one that its op gives on its
//!    operands, within the limits. [`Graph::push`] admits no other node, so these need no check here.
//! 2. Inputs have distinct names and types within the limits, and at most one node reads each.
//! 3. Outputs have distinct names, and each has a node of its declared type.
//! 4. A host input is a static integer tensor with a signed symbol of its own for each element.
//! 5. Every symbol is bound, as the whole size of an input's axis, as a host value or by a node, and
//!    no two symbols share a name. `nesting` has the rules for subgraphs.
//! 6. Whatever an op requires of its sizes is provable, or is among the constraints.

use rustc_hash::FxHashSet;

use super::nesting::Visible;
use super::{Condition, Verdict, check_limits};
use crate::error::ensure;
use crate::{Dim, Graph, NodeId, Op, Result};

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
        self.verify_among(&mut Visible::default())
    }

    pub(super) fn verify_among(&self, visible: &mut Visible) -> Result<()> {
        self.verify_inputs()?;
        self.verify_outputs()?;
        self.verify_symbols(visible)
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

    pub(super) fn verify_outputs(&self) -> Result<()> {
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
            ensure!(self.op(node).results().is_none(), "the output `{name}` is no tensor");
            ensure!(*self.ty(node) == output.ty, "the output `{name}` is {}, not {}", self.ty(node), output.ty);
        }
        Ok(())
    }

    fn verify_symbols(&self, visible: &mut Visible) -> Result<()> {
        let inputs = &self.signature.inputs;
        let sizes = || inputs.iter().flat_map(|input| &input.ty.shape);
        let mut host_values = inputs.iter().flat_map(|input| &input.host_values);
        match visible.depth {
            0 => sizes().filter_map(Dim::as_symbol).chain(host_values).try_for_each(|symbol| visible.share(symbol))?,
            _ => ensure!(host_values.next().is_none(), "a subgraph can have no host input"),
        }
        sizes().try_for_each(|size| visible.check(size))?;
        for node in self.nodes() {
            self.verify_flow(node, visible)?;
            self.verify_sizes_of(node, &|size| visible.check(size))?;
        }
        let mut compared = self.signature.constraints.iter().flat_map(|given| [&given.left, &given.right]);
        compared.try_for_each(|size| visible.check(size))
    }

    fn verify_sizes_of(&self, node: NodeId, check: &dyn Fn(&Dim) -> Result<()>) -> Result<()> {
        match self.op(node) {
            Op::Size(dim) | Op::Iota(dim) => check(dim),
            Op::Broadcast(shape) | Op::Reshape(shape) => shape.iter().try_for_each(check),
            Op::Slice(axes) => axes.iter().flat_map(|axis| [&axis.start, &axis.step, &axis.count]).try_for_each(check),
            Op::Window(window) => {
                [&window.count, &window.size, &window.step, &window.dilation].into_iter().try_for_each(check)
            }
            Op::Pad(axes) => axes.iter().flat_map(|axis| [&axis.before, &axis.after]).try_for_each(check),
            Op::Opaque(opaque) => opaque.results.iter().flat_map(|ty| &ty.shape).try_for_each(check),
            Op::ArgSort(sort) => check(&sort.count),
            _ => Ok(()),
        }
    }

    fn verify_constraints(&self) -> Result<()> {
        let checked = Condition::all_of(self);
        self.nodes().try_for_each(|node| {
            self.op(node).subgraphs().iter().try_for_each(|inner| inner.verify_constraints())?;
            self.requirements(self.op(node), self.operands(node), self.ty(node), &mut |condition, reason| {
                let is_met = checked.contains(&condition) || condition.verdict()? == Verdict::Holds;
                ensure!(is_met, "no constraint guards {node:?}, {}", reason());
                Ok(())
            })
        })
    }
}
