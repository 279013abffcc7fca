//! The steps that run a fused kernel, a routine or a callback.

use fuselift_ir::{Graph, NodeId, Op, Opaque, Result};

use super::PlannedRoutine;
use super::part::PartPlanner;
use crate::compile::{in_place, internal};
use crate::fuse::node_name;
use crate::kernel::{Argument, Bindings, Storage};
use crate::loops::routine::{Kind, Routine};
use crate::runtime::arithmetic::Operand;
use crate::runtime::plan::Slot;
use crate::runtime::step::{CallbackStep, Launch, Step};

impl PartPlanner<'_, '_> {
    pub fn kernel(&mut self, group: usize) -> Result<()> {
        let (graph, own, kernel) = (&self.part.graph, &self.part.fusion.groups[group], self.part.first_kernel + group);
        let (sizes, Bindings { arguments, checks, .. }) = (&mut self.planner.sizes, &self.part.bindings[group]);
        // A broadcast can make more points than any tensor has. Computing their number catches that.
        for domain in own.parts().map(|part| &part.domain) {
            sizes.volume(&Vec::from_iter(domain.axes().into_iter().map(|axis| domain.extent(axis).clone())))?;
        }
        let operand = |argument: &Argument| match argument {
            Argument::Shared => Ok(Operand::Constant(0)),
            Argument::Size(size) => sizes.operand(size),
            Argument::Address(tensor) => Ok(Operand::Register(self.slots[tensor].address)),
            Argument::Stride(tensor, axis) => Ok(sizes.stride_of(&self.slots[tensor], *axis)),
        };
        let launch = Launch {
            kernel,
            arguments: arguments.iter().map(operand).collect::<Result<_>>()?,
            failures: checks.iter().map(|&gather| out_of_range(graph, gather)).collect(),
            in_place: match self.is_root {
                true => in_place::pairs(graph.signature(), &self.planner.kernels[kernel], arguments),
                false => Vec::new(),
            },
            nodes: own.node_names(graph).into(),
        };
        self.push(Step::Launch(launch));
        Ok(())
    }

    pub fn routine(&mut self, node: NodeId) -> Result<()> {
        let (graph, mut operands) = (&self.part.graph, self.part.graph.operands(node));
        let (mut stored, last) = (Vec::from_iter(self.part.operands_of(node)), graph.ty(operands[operands.len() - 1]));
        let (kind, axis) = match graph.op(node) {
            Op::Scatter(own)
                if graph.users(operands[0]).count() == 1 && matches!(graph.op(operands[0]), Op::Reshape(_)) =>
            {
                // Its first operand is a copy of the data, in the memory of its result.
                (operands, _) = (&operands[1..], stored.remove(0));
                (Kind::Scatter { indices: graph.ty(operands[0]).dtype, combine: own.combine }, own.axis)
            }
            Op::Cumulative(own) => {
                (Kind::Cumulative { op: own.op, exclusive: own.exclusive, reverse: own.reverse }, own.axis)
            }
            Op::ArgSort(own) => (Kind::ArgSort { descending: own.descending }, own.axis),
            op => return Err(internal(format!("this {} cannot be planned", op.name()))),
        };
        let (sizes, result) = (&mut self.planner.sizes, &self.slots[&self.part.results_of(node)[0]]);
        let mut arguments = vec![Operand::Constant(0), result.shape[axis]];
        last.shape.iter().try_for_each(|size| sizes.operand(size).map(|size| arguments.push(size)))?;
        sizes.volume(&last.shape)?;
        arguments.push(Operand::Register(result.address));
        arguments.extend((0..last.rank()).map(|axis| sizes.stride_of(result, axis)));
        for slot in stored.iter().map(|tensor| &self.slots[tensor]) {
            // What is stored may be what the operand is a broadcast of.
            arguments.push(Operand::Register(slot.address));
            arguments.extend((0..last.rank()).map(|axis| match (axis + slot.shape.len()).checked_sub(last.rank()) {
                Some(own) if slot.shape[own] != Operand::Constant(1) => sizes.stride_of(slot, own),
                _ => Operand::Constant(0),
            }));
        }
        let routines = &mut self.planner.routines;
        let routine = Routine { kind, dtype: last.dtype, rank: last.rank(), axis };
        routines.push(PlannedRoutine { routine, graph_number: self.part.number, node });
        let launch = Launch {
            kernel: self.planner.kernels.len() + routines.len() - 1,
            arguments,
            failures: Vec::from_iter(matches!(kind, Kind::Scatter { .. }).then(|| out_of_range(graph, node))),
            in_place: Vec::new(),
            nodes: node_name(graph, node).into_iter().cloned().collect(),
        };
        self.push(Step::Launch(launch));
        Ok(())
    }

    pub fn callback(&mut self, node: NodeId, opaque: &Opaque) -> Result<()> {
        let graph = &self.part.graph;
        let step = CallbackStep {
            number: self.planner.callbacks,
            callback: opaque.callback.clone(),
            operands: self.slots_of(self.part.operands_of(node)),
            results: self.slots_of(self.part.results_of(node)),
            source: graph.describe_source(graph.source(node)).to_string().into(),
        };
        self.planner.callbacks += 1;
        self.push(Step::Callback(step));
        Ok(())
    }

    pub fn slots_of(&self, tensors: impl IntoIterator<Item = Storage>) -> Vec<Slot> {
        tensors.into_iter().map(|tensor| self.slots[&tensor].clone()).collect()
    }
}

fn out_of_range(graph: &Graph, node: NodeId) -> String {
    let (source, data) = (graph.describe_source(graph.source(node)), graph.ty(graph.operands(node)[0]));
    let axis = match graph.op(node) {
        Op::Gather(axis) => *axis,
        Op::Scatter(scatter) => scatter.axis,
        _ => 0,
    };
    format!("{source}: a {} index is out of range for axis {axis} of {data}", graph.op(node).name())
}
