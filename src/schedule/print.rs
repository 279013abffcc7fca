//! Schedules as text.

use std::fmt::{self, Display, Formatter};

use fuselift_ir::NodeId;

use super::{Fold, Multiply, Range, Schedule, Statement, Sweep, Tile, Transpose, Write, task_symbol};
use crate::kernel::{ExprId, ExprPrinter};
use crate::lines::{Line, merge, write_plain};

impl Schedule {
    pub fn lines(&self) -> Vec<Line> {
        let mut printer = ExprPrinter::new(&self.exprs);
        for (title, bytes) in [("scratch", &self.scratch_bytes), ("shared", &self.shared_bytes)] {
            if *bytes != 0 {
                printer.line(1, format_args!("{title}: {bytes} bytes"), &[]);
            }
        }
        for phase in &self.phases {
            printer.line(1, format_args!("for task {} in 0..{}:", task_symbol(), phase.tasks), &[]);
            write_block(&phase.body, 2, &[], &mut printer);
        }
        printer.finish()
    }
}

impl Display for Schedule {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_plain(&self.lines(), f)
    }
}

impl Display for Range {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}..{}", self.counter, self.start, self.end)
    }
}

/// `totals` has the nodes of each accumulator of the fold or the tile around it.
fn write_block(block: &[Statement], depth: usize, totals: &[&[NodeId]], printer: &mut ExprPrinter) {
    if !block.is_empty() {
        printer.scope(|printer| block.iter().for_each(|statement| write_statement(statement, depth, totals, printer)));
    }
}

fn write_statement(statement: &Statement, depth: usize, totals: &[&[NodeId]], printer: &mut ExprPrinter) {
    let (exprs, mut nodes, mut totals) = (printer.exprs, Vec::new(), totals.to_vec());
    let (text, body): (String, &[Statement]) = match statement {
        Statement::Let(name, value) => (format!("{name} = {value}"), &[]),
        Statement::Evaluate(values) => return values.iter().for_each(|&value| _ = printer.define(value, depth)),
        Statement::Loop { range, body } => (format!("for {range}:"), body),
        Statement::When { condition, body } => (format!("if {condition} != 0:"), body),
        Statement::Piece { task, tasks, body } => (format!("piece, as task {task} of {tasks}:"), body),
        Statement::Sweep(Sweep { range, slot, width, body }) => {
            (format!("sweep {range}, {} x {} lanes, slot {slot}:", width.unroll, width.lanes), body)
        }
        Statement::Fold(Fold { accumulators, body, .. }) => {
            let names = accumulators.iter().map(|own| format!("{} by {}", printer.name(own.result), own.op.name()));
            totals = accumulators.iter().map(|own| exprs.nodes_of(own.result)).collect();
            totals.iter().for_each(|total| merge(&mut nodes, total));
            (format!("fold {}:", Vec::from_iter(names).join(", ")), body)
        }
        Statement::Compute { writes, updates } => return write_compute(writes, updates, depth, &totals, printer),
        Statement::Tile(Tile { lanes, vectors, sums, terms_before, body, result, .. }) => {
            (nodes, totals) = (exprs.nodes_of(*result).to_vec(), vec![exprs.nodes_of(*result)]);
            let shape = format!("{} x {vectors} x {lanes}", sums.len());
            (format!("tile of {shape} sums into {}, after {terms_before} terms:", sums[0]), body)
        }
        Statement::Multiply(Multiply { scalars, vectors, prefetches, .. }) => {
            for (what, places) in [("prefetch", prefetches), ("vector", vectors), ("times", scalars)] {
                places.iter().for_each(|place| printer.line(depth, format_args!("{what} {place}"), totals[0]));
            }
            return;
        }
        Statement::Prefetch(place, load) => {
            nodes = exprs.nodes_of(*load).to_vec();
            (format!("prefetch {place}"), &[])
        }
        Statement::Transpose(Transpose { from, to, along, across, value, .. }) => {
            nodes = exprs.nodes_of_store(to, *value).to_vec();
            (format!("transpose {across}, {along}: {to} = {from}"), &[])
        }
    };
    printer.line(depth, text, &nodes);
    write_block(body, depth + 1, &totals, printer);
}

fn write_compute(writes: &[Write], updates: &[ExprId], depth: usize, totals: &[&[NodeId]], printer: &mut ExprPrinter) {
    let (exprs, mut effects) = (printer.exprs, Vec::new());
    for Write { place, value, streaming } in writes {
        let (name, note) = (printer.define(*value, depth), if *streaming { ", past the cache" } else { "" });
        effects.push((format!("{place} = {name}{note}"), exprs.nodes_of_store(place, *value)));
    }
    for (&update, &total) in updates.iter().zip(totals) {
        effects.push((format!("accumulate {}", printer.define(update, depth)), total));
    }
    effects.into_iter().for_each(|(text, nodes)| printer.line(depth, text, nodes));
}
