//! Nests that run inside a task of another: those that prepare a product's operands, its
//! epilogue, and those of a chain.
//!
//! They cover one block, whose start and length are symbols that do not change while they run.

use fuselift_ir::{Dim, Symbol};

use super::{Range, Scheduler, Statement, task_symbol};
use crate::indexing::{Domain, as_axis, axis_dim, block_symbol};
use crate::kernel::{Finish, Nest, Rewriter};

/// An axis in parts of nearly equal lengths. Each is a number of units, but the last takes the remainder too.
pub struct Cut {
    extent: Dim,
    unit: i64,
    pub count: Dim,
    /// No part is longer.
    pub room: i64,
}

/// A part of an axis.
#[derive(Clone)]
pub struct Part {
    pub start: Dim,
    pub length: Dim,
}

impl Cut {
    /// `target` is a multiple of the unit, and the extent is at least 1.
    pub fn new(extent: &Dim, unit: i64, target: i64) -> Cut {
        let units = extent.floor_div(&unit.into());
        let count = units.ceil_div(&(target / unit).into()).maximum(&Dim::ONE);
        let longest = units.ceil_div(&count) * unit + extent.modulo(&unit.into());
        Cut { extent: extent.clone(), unit, room: longest.as_constant().unwrap_or(target + unit - 1), count }
    }
}

impl Scheduler<'_> {
    /// The statements that run a whole nest on the present thread.
    pub(super) fn inline(&mut self, nest: Nest) -> Vec<Statement> {
        let (was_inline, used) = (std::mem::replace(&mut self.is_inline, true), self.scratch.used.clone());
        let mut statements = Vec::new();
        for phase in self.phases_of(nest) {
            let task = self.counter();
            let body = [vec![Statement::Let(task_symbol(), task.clone().into())], phase.body].concat();
            statements.push(Statement::Loop { range: Range::new(task, Dim::ZERO, phase.tasks), body });
        }
        self.scratch.release_to(used);
        self.is_inline = was_inline;
        statements
    }

    /// A symbol for an index that is never negative, and that inline nests take for a constant.
    pub(super) fn fixed(&mut self, index: Dim, statements: &mut Vec<Statement>) -> Dim {
        if index.as_constant().is_some() {
            return index;
        }
        let name = self.block_counter();
        statements.push(Statement::Let(name.clone(), index));
        name.into()
    }

    pub(super) fn block_counter(&mut self) -> Symbol {
        self.counters += 1;
        block_symbol(self.counters - 1)
    }

    /// The present task's position along axes of these extents, the last the fastest.
    pub(super) fn coordinates(&mut self, extents: &[Dim], statements: &mut Vec<Statement>) -> Vec<Dim> {
        let mut rest = self.fixed(task_symbol().into(), statements);
        let mut positions = vec![Dim::ZERO; extents.len()];
        let mut moving = (0..extents.len()).filter(|&axis| extents[axis] != 1);
        let outermost = moving.next();
        for axis in moving.rev() {
            let extent = self.fixed(extents[axis].clone(), statements);
            let outer = self.fixed(rest.floor_div(&extent), statements);
            positions[axis] = self.fixed(rest - &outer * extent, statements);
            rest = outer;
        }
        outermost.into_iter().for_each(|axis| positions[axis] = rest.clone());
        positions
    }

    /// A length that varies is the least that it can be plus a symbol, so that facts about it can be known.
    pub(super) fn part_of(&mut self, cut: &Cut, number: &Dim, statements: &mut Vec<Statement>) -> Part {
        let Cut { extent, unit, count, .. } = cut;
        if *count == 1 {
            return Part { start: Dim::ZERO, length: extent.clone() };
        }
        if let Some(length) = extent.exact_div(count).filter(|length| length.exact_div(&(*unit).into()).is_some()) {
            return Part { start: number * &length, length };
        }
        let (units, count) = (extent.floor_div(&(*unit).into()), self.fixed(count.clone(), statements));
        let boundary = |number: &Dim| (number * &units).floor_div(&count);
        let start = self.fixed(boundary(number), statements) * *unit;
        let end = boundary(&(number + 1)) * *unit + super::tasks::is_last(number, &count) * (extent - &units * *unit);
        let least = extent.minimum(&(*unit).into());
        Part { length: self.fixed(end - &start - &least, statements) + least, start }
    }
}

/// What stands for each axis of a nest in one block.
#[derive(Clone)]
pub struct Positions(Vec<Dim>);

impl Positions {
    pub fn new(domain: &Domain) -> Positions {
        Positions(vec![Dim::ZERO; domain.len()])
    }

    pub fn unchanged(domain: &Domain) -> Positions {
        Positions((0..domain.len()).map(axis_dim).collect())
    }

    pub fn set(&mut self, axis: usize, position: Dim) {
        self.0[axis] = position;
    }

    /// Puts the axes at the point with this row-major number.
    pub fn set_flat(&mut self, domain: &Domain, axes: &[usize], mut flat: Dim) {
        for (outer, &axis) in axes.iter().enumerate().rev() {
            let rest = if outer == 0 { Dim::ZERO } else { flat.floor_div(domain.extent(axis)) };
            self.0[axis] = flat - &rest * domain.extent(axis);
            flat = rest;
        }
    }

    pub fn apply(&self, index: &Dim) -> Dim {
        index.substitute(&mut |symbol| Some(self.0[as_axis(symbol)?].clone()))
    }

    pub fn rewriter(&self) -> Rewriter<impl Fn(&Dim) -> Dim, Finish> {
        Rewriter::of_dims(|index: &Dim| self.apply(index))
    }
}
