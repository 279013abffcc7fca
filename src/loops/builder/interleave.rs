//! Interleaves independent chains, so that the processor finds work while one of them waits.

use rustc_hash::FxHashSet;

use super::Builder;
use crate::loops::ir::*;

impl Builder {
    /// Calls `build` for each of `copies` chains, and deals their statements out in turn.
    ///
    /// The chains' rare branches on [`Op::Any`] become one, so such a branch must leave the lanes
    /// outside its mask as they are, even if that is all of them.
    pub fn interleaved<T>(&mut self, copies: usize, mut build: impl FnMut(&mut Builder, usize) -> T) -> Vec<T> {
        let depth = self.frames.len() - 1;
        let mut bounds = vec![self.frames[depth].statements.len()];
        let mut results = Vec::with_capacity(copies);
        for copy in 0..copies {
            results.push(build(self, copy));
            bounds.push(self.frames[depth].statements.len());
        }
        if copies > 1 && bounds.windows(2).any(|chain| chain[1] - chain[0] > 1) {
            let statements = &mut self.frames[depth].statements;
            let mut chains: Vec<Block> = bounds[..copies].iter().rev().map(|&at| statements.split_off(at)).collect();
            chains.reverse();
            deal(chains, &self.values)
                .into_iter()
                .for_each(|statement| self.push_joining_branches(statement, bounds[0]));
        }
        results
    }

    /// Statements before position `from` are left alone.
    fn push_joining_branches(&mut self, statement: Statement, from: usize) {
        let depth = self.frames.len() - 1;
        let mask_of = |statement: &Statement| match statement {
            Statement::Branch(branch) if let (true, Op::Any(mask)) = (branch.rare, self.op(branch.condition)) => {
                Some(mask)
            }
            _ => None,
        };
        let last = self.frames[depth].statements[from..].last();
        let masks = last.and_then(mask_of).zip(mask_of(&statement));
        let is_independent = |last: &Statement| {
            let (mut results, mut independent) = (Vec::new(), true);
            last.for_each_result(|result| results.push(result));
            statement.for_each_use(&self.values, &mut |used| independent &= !results.contains(&used));
            independent
        };
        let masks =
            masks.filter(|&(first, second)| self.ty(first) == self.ty(second) && last.is_some_and(is_independent));
        match (masks, statement) {
            (Some((first, second)), Statement::Branch(next))
                if let Some(Statement::Branch(mut joined)) = self.frames[depth].statements.pop() =>
            {
                let either = self.pinned(self.ty(first), Op::Binary(BinaryOp::Or, first, second));
                joined.condition = self.pinned(Type::Word, Op::Any(either));
                joined.body.extend(next.body);
                joined.merged.extend(next.merged);
                self.push(Statement::Branch(joined));
            }
            (_, statement) => self.push(statement),
        }
    }
}

/// Takes one statement from each chain in turn. A chain waits for a value that it shares with an
/// earlier one; the earliest never waits.
fn deal(chains: Vec<Block>, values: &[Definition]) -> Block {
    let mut pending = FxHashSet::default();
    for statement in chains.iter().flatten() {
        statement.for_each_result(|value| _ = pending.insert(value));
    }
    let total = chains.iter().map(Vec::len).sum();
    let mut into = Block::with_capacity(total);
    let mut chains: Vec<_> = chains.into_iter().map(|chain| chain.into_iter().peekable()).collect();
    while into.len() < total {
        for chain in &mut chains {
            let is_ready = |statement: &Statement| {
                let mut ready = true;
                statement.for_each_use(values, &mut |value| ready &= !pending.contains(&value));
                ready
            };
            if let Some(statement) = chain.next_if(is_ready) {
                statement.for_each_result(|value| _ = pending.remove(&value));
                into.push(statement);
            }
        }
    }
    into
}
