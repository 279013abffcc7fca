//! Schedules as text.

use std::fmt::{self, Display, Formatter};

use super::{Fold, Multiply, Range, Schedule, Statement, Sweep, Tile, Transpose, task_symbol};
use crate::kernel::ExprPrinter;

impl Display for Schedule {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (title, bytes) in [("scratch", &self.scratch_bytes), ("shared", &self.shared_bytes)] {
            if *bytes != 0 {
                writeln!(f, "  {title}: {bytes} bytes")?;
            }
        }
        let mut printer = ExprPrinter::new(&self.exprs);
        for phase in &self.phases {
            writeln!(f, "  for task {} in 0..{}:", task_symbol(), phase.tasks)?;
            write_block(&phase.body, 2, &mut printer, f)?;
        }
        Ok(())
    }
}

impl Display for Range {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}..{}", self.counter, self.start, self.end)
    }
}

fn write_block(block: &[Statement], depth: usize, printer: &mut ExprPrinter, f: &mut Formatter<'_>) -> fmt::Result {
    let indent = "  ".repeat(depth);
    let outside = printer.clone();
    for statement in block {
        let body: &[Statement] = match statement {
            Statement::Let(name, value) => {
                writeln!(f, "{indent}{name} = {value}")?;
                &[]
            }
            Statement::Evaluate(values) => {
                values.iter().try_for_each(|&value| printer.define(value, depth, f).map(drop))?;
                &[]
            }
            Statement::Loop { range, body } => {
                writeln!(f, "{indent}for {range}:")?;
                body
            }
            Statement::Piece { task, tasks, body } => {
                writeln!(f, "{indent}piece, as task {task} of {tasks}:")?;
                body
            }
            Statement::Sweep(Sweep { range, slot, width, body }) => {
                writeln!(f, "{indent}sweep {range}, {} x {} lanes, slot {slot}:", width.unroll, width.lanes)?;
                body
            }
            Statement::Fold(Fold { accumulators, body, .. }) => {
                let names: Vec<String> = accumulators
                    .iter()
                    .map(|own| format!("{} by {}", printer.name(own.result), own.op.name()))
                    .collect();
                writeln!(f, "{indent}fold {}:", names.join(", "))?;
                body
            }
            Statement::Compute { writes, updates } => {
                let mut lines = Vec::new();
                for write in writes {
                    let note = if write.streaming { "  # past the cache" } else { "" };
                    lines.push(format!("{} = {}{note}", write.place, printer.define(write.value, depth, f)?));
                }
                for &update in updates {
                    lines.push(format!("accumulate {}", printer.define(update, depth, f)?));
                }
                lines.iter().try_for_each(|line| writeln!(f, "{indent}{line}"))?;
                &[]
            }
            Statement::Tile(Tile { lanes, vectors, sums, terms_before, body, .. }) => {
                let rows = sums.len();
                writeln!(
                    f,
                    "{indent}tile of {rows} x {vectors} x {lanes} sums into {}, after {terms_before} terms:",
                    sums[0]
                )?;
                body
            }
            Statement::Multiply(Multiply { scalars, vectors, prefetches, .. }) => {
                for (what, places) in [("prefetch", prefetches), ("vector", vectors), ("times", scalars)] {
                    places.iter().try_for_each(|place| writeln!(f, "{indent}{what} {place}"))?;
                }
                &[]
            }
            Statement::Prefetch(place, _) => {
                writeln!(f, "{indent}prefetch {place}")?;
                &[]
            }
            Statement::Transpose(Transpose { from, to, along, across, .. }) => {
                writeln!(f, "{indent}transpose {across}, {along}: {to} = {from}")?;
                &[]
            }
        };
        write_block(body, depth + 1, printer, f)?;
    }
    printer.forget_since(outside);
    Ok(())
}
