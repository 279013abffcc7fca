//! Orders a nest's reductions into stages: passes over a row, each needing only the ones before.

use fuselift_ir::BinaryOp;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Write;
use crate::kernel::{Expr, ExprId, Expressions, Nest, Rewriter};

#[derive(Default)]
pub struct Stage {
    pub reductions: Vec<Reduction>,
    /// At each point of the row.
    pub writes: Vec<Write>,
}

#[derive(Clone, Copy)]
pub struct Reduction {
    pub op: BinaryOp,
    pub value: ExprId,
    /// The `Reduce` expression.
    pub result: ExprId,
}

pub struct Stages {
    pub passes: Vec<Stage>,
    /// Once a row, after the last reduction.
    pub row_writes: Vec<Write>,
    /// The expressions that change within a row.
    pub within_row: FxHashSet<ExprId>,
}

impl Stages {
    pub fn of(nest: &Nest, exprs: &Expressions) -> Stages {
        let mut stages = Stages { passes: Vec::new(), row_writes: Vec::new(), within_row: FxHashSet::default() };
        let mut passes_before: FxHashMap<ExprId, usize> = FxHashMap::default();
        for id in nest.live(exprs) {
            let (expr, operands) = (exprs.get(id), exprs.get(id).operands());
            let mut before = operands.iter().map(|operand| passes_before[operand]).max().unwrap_or(0);
            if let Expr::Reduce(op, value) = *expr {
                stages.pass(before).reductions.push(Reduction { op, value, result: id });
                before += 1;
            } else if expr.dim().is_some_and(|dim| nest.domain.reaches_inside(dim))
                || operands.iter().any(|operand| stages.within_row.contains(operand))
            {
                stages.within_row.insert(id);
            }
            passes_before.insert(id, before);
        }
        for store in &nest.stores {
            let writes = if store.per_row {
                &mut stages.row_writes
            } else {
                &mut stages.pass(passes_before[&store.value]).writes
            };
            writes.push(Write::new(store.place.clone(), store.value));
        }
        stages
    }

    fn pass(&mut self, position: usize) -> &mut Stage {
        self.passes.resize_with(self.passes.len().max(position + 1), Stage::default);
        &mut self.passes[position]
    }
}

impl Stage {
    /// What it computes at each point.
    pub fn values(&self) -> Vec<ExprId> {
        self.reductions
            .iter()
            .map(|reduction| reduction.value)
            .chain(self.writes.iter().map(|write| write.value))
            .collect()
    }

    pub fn replace(&mut self, exprs: &mut Expressions, replacements: &FxHashMap<ExprId, ExprId>) {
        let mut rewriter = Rewriter::replacing(replacements.clone());
        let values = self.reductions.iter_mut().map(|reduction| &mut reduction.value);
        values
            .chain(self.writes.iter_mut().map(|write| &mut write.value))
            .for_each(|value| *value = rewriter.expr(exprs, *value));
    }
}
