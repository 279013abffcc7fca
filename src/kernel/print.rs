//! Kernels as text.

use std::fmt::{self, Display, Formatter};

use fuselift_ir::{Dim, NodeId};
use rustc_hash::FxHashMap;

use super::{Expr, ExprId, Expressions, Kernel, Memory, Nest, Place, Store};
use crate::indexing::{axis_symbol, lookup_symbol};
use crate::lines::Line;
use crate::scalar::scalar_text;

impl Kernel {
    pub fn lines(&self) -> Vec<Line> {
        self.nests().flat_map(|nest| self.lines_of(nest)).collect()
    }

    fn lines_of(&self, nest: &Nest) -> Vec<Line> {
        let (domain, mut printer) = (&nest.domain, ExprPrinter::new(&self.exprs));
        for (title, axes) in [("for", domain.outer_axes()), ("reducing over", domain.inner_axes())] {
            let ranges: Vec<String> =
                axes.iter().map(|&axis| format!("{} < {}", axis_symbol(axis), domain.extent(axis))).collect();
            if !ranges.is_empty() {
                printer.line(1, format_args!("{title} {}", ranges.join(", ")), &[]);
            }
        }
        for Store { place, value, per_row } in &nest.stores {
            let (name, note) = (printer.define(*value, 2), if *per_row { ", once a row" } else { "" });
            printer.line(2, format_args!("{place} = {name}{note}"), self.exprs.nodes_of_store(place, *value));
        }
        printer.finish()
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.memory {
            Memory::Tensor(argument) => write!(f, "p{argument}[{}]", self.offset),
            Memory::Panels(argument) => write!(f, "panels(p{argument})[{}]", self.offset),
            Memory::Between(nest) => write!(f, "between{nest}[{}]", self.offset),
            Memory::Scratch => write!(f, "scratch[{}]", self.offset),
            Memory::Shared => write!(f, "shared[{}]", self.offset),
        }
    }
}

/// Writes expressions one a line, numbered in the order in which they are first needed.
pub struct ExprPrinter<'a> {
    pub exprs: &'a Expressions,
    numbers: FxHashMap<ExprId, usize>,
    written: usize,
    lines: Vec<Line>,
}

impl<'a> ExprPrinter<'a> {
    pub fn new(exprs: &'a Expressions) -> Self {
        ExprPrinter { exprs, numbers: FxHashMap::default(), written: 0, lines: Vec::new() }
    }

    pub fn finish(self) -> Vec<Line> {
        self.lines
    }

    pub fn line(&mut self, depth: usize, text: impl Display, nodes: &[NodeId]) {
        self.lines.push(Line::new(depth, text, nodes));
    }

    /// What `write` defines is written again if it is needed later.
    pub fn scope(&mut self, write: impl FnOnce(&mut Self)) {
        let outside = self.written;
        write(self);
        self.numbers.retain(|_, number| *number < outside);
    }

    /// Writes the lines that `root` needs and that are not there yet, and returns its name.
    pub fn define(&mut self, root: ExprId, depth: usize) -> String {
        for id in self.exprs.reachable([root], |id| self.numbers.contains_key(&id)) {
            if !self.numbers.contains_key(&id) && !matches!(self.exprs.get(id), Expr::Scalar(_) | Expr::Folded(_)) {
                self.numbers.insert(id, self.written);
                self.written += 1;
                let text = format!("{}: {} = {}", self.name(id), self.exprs.dtype(id), self.text(id));
                self.line(depth, text, self.exprs.nodes_of(id));
            }
        }
        self.name(root)
    }

    pub fn name(&self, id: ExprId) -> String {
        match *self.exprs.get(id) {
            Expr::Scalar(bits) => scalar_text(bits, self.exprs.dtype(id)),
            Expr::Folded(number) => format!("total{number}"),
            _ => lookup_symbol(self.numbers[&id]).to_string(),
        }
    }

    fn text(&self, id: ExprId) -> String {
        let expr = self.exprs.get(id);
        let index = |dim: &Dim| {
            dim.substitute(&mut |symbol| Some(lookup_symbol(*self.numbers.get(&ExprId::from_lookup(symbol)?)?).into()))
        };
        let condition = |when: &Option<ExprId>| when.map(|when| format!(" if {}", self.name(when))).unwrap_or_default();
        let function = match expr {
            Expr::Scalar(_) | Expr::Folded(_) => return self.name(id),
            Expr::Index(dim) => return index(dim).to_string(),
            Expr::Negative(dim) => return format!("{} < 0", index(dim)),
            Expr::Load { place, when } => {
                return format!("{}{}", Place { memory: place.memory, offset: index(&place.offset) }, condition(when));
            }
            Expr::Checked { index, bound, when, .. } => {
                return format!("checked({}, {bound}){}", self.name(*index), condition(when));
            }
            Expr::Reduce(op, value) => return format!("reduce({}, {})", op.name(), self.name(*value)),
            Expr::Unary(op, _) => op.name(),
            Expr::Binary(op, ..) => op.name(),
            Expr::Compare(op, ..) => op.name(),
            Expr::After(..) => "after",
            Expr::Decay(_) => "exp_of_non_positive",
            Expr::Select(..) => "select",
            Expr::Cast(_) => "cast",
            Expr::Bitcast(_) => "bitcast",
            Expr::Product(..) => "product",
            Expr::MulAdd(..) => "mul_add",
        };
        let operands: Vec<String> = expr.operands().into_iter().map(|operand| self.name(operand)).collect();
        format!("{function}({})", operands.join(", "))
    }
}
