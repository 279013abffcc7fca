//! Kernels whose steps along one axis depend on each other, which fused expressions cannot say.
//!
//! They are written straight in the loops IR. Like any kernel they take sizes and strides at run
//! time, and guards choose their variants. The other axes are independent, and make the tasks.

mod cumulative;
mod scatter;
mod sort;
mod walk;

use std::fmt;

use fuselift_ir::{BinaryOp, DType, Dim};

use super::{Builder, Function};
use crate::indexing::{Facts, argument_symbol};
use crate::target::Capabilities;
use walk::Walk;

/// The arguments are: one that is unused, the result's length along the axis, the shape of the last
/// operand, and then the address and the strides of the result and of each operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Routine {
    pub kind: Kind,
    /// Of the last operand.
    pub dtype: DType,
    pub rank: usize,
    pub axis: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Changes its result in place. The operands are the indices and the updates, and an index out
    /// of range gives the status 1.
    Scatter {
        indices: DType,
        combine: Option<BinaryOp>,
    },
    Cumulative {
        op: BinaryOp,
        exclusive: bool,
        reverse: bool,
    },
    ArgSort {
        descending: bool,
    },
}

/// A routine for one class of sizes and strides.
pub struct Specialised {
    routine: Routine,
    walk: Walk,
    /// For a sort, whether it keeps so few elements that it inserts them one by one.
    is_short: bool,
    /// For a sort, whether a key and a position fit one word.
    is_packed: bool,
    pub tasks: Dim,
    pub work: Dim,
    pub scratch_bytes: Dim,
}

impl Routine {
    /// `None` if there is nothing to do.
    pub fn specialise(self, facts: &Facts, capabilities: Capabilities, max_lanes: usize) -> Option<Specialised> {
        let result_length = result_length();
        let is_sort = matches!(self.kind, Kind::ArgSort { .. });
        if is_sort && !facts.at_least(&result_length, 1) {
            return None;
        }
        let lane_bytes = super::elementwise::register_lane(self.dtype).bytes().max(if is_sort { 4 } else { 1 });
        let walk = Walk::new(self, facts, (capabilities.vector_bytes / lane_bytes).min(max_lanes))?;
        let (mut is_short, mut is_packed) = (false, false);
        let (cost, scratch_bytes) = match self.kind {
            Kind::Scatter { .. } => (8, Dim::ZERO),
            Kind::Cumulative { .. } => (8, walk.columns.as_ref().map_or(0, |_| walk::CHUNK * lane_bytes as i64).into()),
            Kind::ArgSort { .. } => {
                let capacity = sort::capacity(&walk.along.extent, &result_length);
                is_short = facts.at_most(&capacity, sort::MOST_INSERTED);
                is_packed = self.dtype.size() <= 4 && facts.at_most(&walk.along.extent, i64::from(i32::MAX));
                (8, sort::scratch_bytes(&capacity, is_packed))
            }
        };
        let sorting = if is_sort { walk.tasks() * result_length * 100 } else { Dim::ZERO };
        let work = (walk.elements() * cost).floor_div(&walk.lanes.into()) + sorting;
        Some(Specialised { routine: self, tasks: walk.tasks(), work, scratch_bytes, walk, is_short, is_packed })
    }

    /// It has nothing to do if one of these is 0.
    pub fn extents(self) -> Vec<Dim> {
        let first = if matches!(self.kind, Kind::ArgSort { .. }) { 1 } else { 2 };
        (first..2 + self.rank).map(|position| argument_symbol(position, false).into()).collect()
    }

    /// The dtypes of the result and the operands.
    fn tensors(self) -> Vec<DType> {
        match self.kind {
            Kind::Scatter { indices, .. } => vec![self.dtype, indices, self.dtype],
            Kind::Cumulative { .. } => vec![self.dtype, self.dtype],
            Kind::ArgSort { .. } => vec![DType::I64, self.dtype],
        }
    }
}

impl Specialised {
    #[cfg(feature = "explain")]
    pub fn lanes(&self) -> usize {
        self.walk.lanes
    }

    pub fn lower(&self, capabilities: Capabilities) -> Function {
        let (mut b, dtype) = (Builder::new(capabilities), self.routine.dtype);
        self.walk.each_task(&mut b, |b, task| match self.routine.kind {
            Kind::Scatter { combine, .. } => scatter::lower(b, task, combine),
            Kind::Cumulative { op, exclusive, reverse } => cumulative::lower(b, task, op, exclusive, reverse),
            Kind::ArgSort { descending } => {
                sort::Sorter { dtype, descending, is_short: self.is_short, is_packed: self.is_packed }.lower(b, task)
            }
        });
        b.finish()
    }
}

fn result_length() -> Dim {
    argument_symbol(1, false).into()
}

impl fmt::Display for Routine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flag = |is_set: bool, word: &'static str| if is_set { word } else { "" };
        match self.kind {
            Kind::Scatter { indices, combine } => {
                write!(f, "  scatter at {indices} indices, by {}", combine.map_or("replacing", BinaryOp::name))?;
            }
            Kind::Cumulative { op, exclusive, reverse } => {
                write!(f, "  running {}{}{}", op.name(), flag(exclusive, ", exclusive"), flag(reverse, ", reverse"))?;
            }
            Kind::ArgSort { descending } => write!(f, "  argsort{}", flag(descending, ", descending"))?,
        }
        writeln!(f, ": {} along axis {} of {}", self.dtype, self.axis, self.rank)
    }
}

impl fmt::Display for Specialised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = if self.walk.columns.is_some() { "adjacent lines" } else { "one line" };
        writeln!(f, "{}  {} tasks of {unit}, in {} lanes", self.routine, self.tasks, self.walk.lanes)
    }
}
