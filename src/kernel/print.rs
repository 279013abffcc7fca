//! Kernels as text.

use std::fmt::{self, Display, Formatter};

use fuselift_ir::Dim;
use rustc_hash::FxHashMap;

use super::{Expr, ExprId, Expressions, Kernel, Memory, Nest, Place};
use crate::indexing::{axis_symbol, lookup_symbol};
use crate::scalar::scalar_text;

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.nests().try_for_each(|nest| self.write_nest(nest, f))
    }
}

impl Kernel {
    fn write_nest(&self, nest: &Nest, f: &mut Formatter<'_>) -> fmt::Result {
        let domain = &nest.domain;
        for (title, axes) in [("for", domain.outer_axes()), ("reducing over", domain.inner_axes())] {
            let ranges: Vec<String> =
                axes.iter().map(|&axis| format!("{} < {}", axis_symbol(axis), domain.extent(axis))).collect();
            if !ranges.is_empty() {
                writeln!(f, "  {title} {}", ranges.join(", "))?;
            }
        }
        let mut printer = ExprPrinter::new(&self.exprs);
        for store in &nest.stores {
            let value = printer.define(store.value, 2, f)?;
            let note = if store.per_row { "  # once a row" } else { "" };
            writeln!(f, "    {} = {value}{note}", store.place)?;
        }
        Ok(())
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
#[derive(Clone)]
pub struct ExprPrinter<'a> {
    exprs: &'a Expressions,
    numbers: FxHashMap<ExprId, usize>,
    written: usize,
}

impl<'a> ExprPrinter<'a> {
    pub fn new(exprs: &'a Expressions) -> Self {
        ExprPrinter { exprs, numbers: FxHashMap::default(), written: 0 }
    }

    /// Ends a scope: what was written after `earlier` was cloned is written again if it is needed.
    pub fn forget_since(&mut self, earlier: ExprPrinter) {
        self.numbers = earlier.numbers;
    }

    /// Writes the lines that `root` needs and that are not there yet, and returns its name.
    pub fn define(&mut self, root: ExprId, depth: usize, f: &mut Formatter<'_>) -> Result<String, fmt::Error> {
        for id in self.exprs.reachable([root], |id| self.numbers.contains_key(&id)) {
            if !self.numbers.contains_key(&id) && !matches!(self.exprs.get(id), Expr::Scalar(_) | Expr::Folded(_)) {
                self.numbers.insert(id, self.written);
                self.written += 1;
                writeln!(f, "{:1$}{2}: {3} = {4}", "", 2 * depth, self.name(id), self.exprs.dtype(id), self.text(id))?;
            }
        }
        Ok(self.name(root))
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
