//! The graph's nodes behind each statement, in a table beside a function that is built for a dump.

use fuselift_ir::NodeId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::ir::*;
use crate::lines::merge;

/// Names a statement, wherever hoisting and interleaving move it. A back end tells by these what
/// each of its instructions is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Site {
    Value(Value),
    Store(Address, Value),
    Prefetch(Address),
}

impl Statement {
    /// A loop goes with its counter, and any other control with its condition.
    pub fn site(&self) -> Site {
        match *self {
            Statement::Let(value) | Statement::FailIf { condition: value, .. } | Statement::ReturnUnlessZero(value) => {
                Site::Value(value)
            }
            Statement::Store(_, address, value) => Site::Store(address, value),
            Statement::Prefetch(address) => Site::Prefetch(address),
            Statement::Loop(ref repeat) => Site::Value(repeat.counter),
            Statement::Branch(ref branch) => Site::Value(branch.condition),
        }
    }
}

#[derive(Clone, Default)]
pub struct Sources(FxHashMap<Site, Vec<NodeId>>);

impl Sources {
    pub fn of(&self, site: Site) -> &[NodeId] {
        self.0.get(&site).map_or(&[], Vec::as_slice)
    }

    pub(super) fn add(&mut self, site: Site, nodes: &[NodeId]) {
        merge(self.0.entry(site).or_default(), nodes);
    }

    /// The sources for machine code that has instructions for the `emitted` sites. A vector without
    /// any, such as a load that became a memory operand, hands its nodes to its users.
    pub fn after_folding(&self, function: &Function, emitted: &FxHashSet<Site>) -> Sources {
        let mut folding = Folding { function, emitted, handed_on: FxHashMap::default(), sources: self.clone() };
        folding.block(&function.body);
        folding.sources
    }
}

struct Folding<'a> {
    function: &'a Function,
    emitted: &'a FxHashSet<Site>,
    handed_on: FxHashMap<Value, Vec<NodeId>>,
    sources: Sources,
}

impl Folding<'_> {
    fn block(&mut self, block: &[Statement]) {
        for statement in block {
            match statement {
                Statement::Loop(repeat) => self.block(&repeat.body),
                Statement::Branch(branch) => self.block(&branch.body),
                _ => self.absorb_operands(statement),
            }
        }
    }

    fn absorb_operands(&mut self, statement: &Statement) {
        let (site, mut absorbed) = (statement.site(), Vec::new());
        statement.for_each_use(&self.function.values, &mut |operand| {
            merge(&mut absorbed, self.handed_on.get(&operand).map_or(&[], Vec::as_slice));
        });
        match *statement {
            Statement::Let(value) if !self.emitted.contains(&site) => {
                if is_work(self.function, value) {
                    merge(&mut absorbed, self.sources.of(site));
                }
                self.handed_on.insert(value, absorbed);
            }
            _ => self.sources.add(site, &absorbed),
        }
    }
}

/// Not so for a constant, a mere change of type, or an index, which all accesses of a loop may share.
fn is_work(function: &Function, value: Value) -> bool {
    use Conversion::{Bitcast, MaskToInt, ResizeMask};
    let op = function.op(value);
    function.ty(value) != Type::Word
        && !matches!(
            op,
            Op::Constant(_) | Op::LaneNumbers | Op::Low(_) | Op::Convert(Bitcast | MaskToInt | ResizeMask, _)
        )
}
