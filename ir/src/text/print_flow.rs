//! Branches and loops as text: the variables that get their results, and their blocks.

use std::fmt::{self, Formatter};
use std::iter::zip;

use super::lexer::Name;
use super::print::{Printer, commas, size, symbol, tensor_type};
use crate::{Dim, Graph, NodeId, Op};

impl Printer<'_> {
    /// The statement of a node that has subgraphs or reads sizes, up to its `=`.
    pub(super) fn targets(&self, node: NodeId, f: &mut Formatter<'_>) -> fmt::Result {
        let op = self.graph.op(node);
        if let Op::Read(symbols) = op {
            let keyword = if symbols.iter().any(|symbol| symbol.is_signed()) { "values" } else { "sizes" };
            return write!(f, "{keyword} [{}] = ", commas(symbols.iter().map(symbol)));
        }
        let types = op.results().unwrap_or_default();
        let mut users = vec![None; types.len()];
        for user in self.graph.users(node) {
            if let Op::Result(position) = self.graph.op(user) {
                users[*position] = Some(user);
            }
        }
        for (position, (ty, user)) in zip(types, users).enumerate() {
            write!(f, "{}{}", if position == 0 { "" } else { ", " }, user.map_or(Name("_"), |user| self.name(user)))?;
            if self.is_dump || ty.shape.iter().any(|size| op.binds_size(size)) {
                write!(f, ": {}", tensor_type(ty))?;
            }
        }
        f.write_str(if types.is_empty() { "" } else { " = " })
    }

    /// What stands after the `=` of a branch or a loop.
    pub(super) fn control(&self, node: NodeId, f: &mut Formatter<'_>) -> fmt::Result {
        let (op, operands) = (self.graph.op(node), self.graph.operands(node));
        match op {
            Op::Branch(branch) => {
                let (first, second) = operands.split_at(branch.arms[0].signature().inputs.len());
                write!(f, "if {}", size(&branch.condition))?;
                self.inner(&branch.arms[0], 0, first).block(&Dim::ONE, f)?;
                f.write_str(" else")?;
                self.inner(&branch.arms[1], 0, second).block(&Dim::ONE, f)
            }
            Op::Loop(repeat) => {
                let body = self.inner(&repeat.body, repeat.carried, &operands[repeat.carried..]);
                write!(f, "for {}", symbol(&repeat.counter))?;
                if repeat.trips != i64::MAX {
                    write!(f, " < {}", size(&repeat.trips))?;
                }
                for (position, (own, &initial)) in zip(repeat.body.nodes(), operands).take(repeat.carried).enumerate() {
                    write!(f, "{}{}", if position == 0 { " with " } else { ", " }, body.name(own))?;
                    if self.is_dump || repeat.body.ty(own) != self.graph.ty(initial) {
                        write!(f, ": {}", tensor_type(repeat.body.ty(own)))?;
                    }
                    write!(f, " = {}", self.name(initial))?;
                }
                body.block(&repeat.proceed, f)
            }
            _ => Ok(()),
        }
    }

    /// The printer of a subgraph, whose captured values have the names that they have outside.
    fn inner<'g>(&self, graph: &'g Graph, carried: usize, captures: &[NodeId]) -> Printer<'g> {
        let captured = captures.iter().map(|&capture| Some(self.name(capture).0));
        let inputs: Vec<Option<&str>> = std::iter::repeat_n(None, carried).chain(captured).collect();
        Printer { graph, names: graph.names_after(&inputs, &[]), is_dump: self.is_dump, depth: self.depth + 1 }
    }

    fn block(&self, proceed: &Dim, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(" {\n")?;
        self.statements(f)?;
        let values = commas(self.graph.outputs().iter().map(|&output| self.name(output)));
        write!(f, "{:1$}yield {values}", "", 2 * self.depth)?;
        if *proceed != 1 {
            write!(f, " while {}", size(proceed))?;
        }
        write!(f, "\n{:1$}}}", "", 2 * self.depth - 2)
    }
}
