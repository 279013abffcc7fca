//! Builds the plan: the registers of a call, its size arithmetic and its launches.

use fuselift_ir::{Dim, Graph, NodeId, Op, Opaque, Relation, Result, Signature, Symbol, TensorType};
use rustc_hash::{FxHashMap, FxHashSet};

use super::sizes::Sizes;
use super::{arena, in_place};
use crate::fuse::Fusion;
use crate::kernel::{Argument, Bindings, Kernel, Storage};
use crate::runtime::arithmetic::{Comparison, Operand};
use crate::runtime::plan::{Binding, Bound, CallbackStep, Launch, Plan, Slot, Step};

/// What a step is made from.
#[derive(Clone, Copy)]
enum Work {
    Kernel(usize),
    Opaque(NodeId),
}

pub fn plan(
    graph: &Graph,
    abbreviations: &[(Symbol, Dim)],
    fusion: &Fusion,
    kernels: &[Kernel],
    launches: &[Bindings],
) -> Result<Plan> {
    let (signature, mut sizes) = (graph.signature(), Sizes::default());
    let bindings = bind_symbols(signature, &mut sizes);
    let inputs = signature.inputs.iter().map(|input| slot(&input.ty, true, &mut sizes)).collect::<Result<Vec<_>>>()?;
    let input_sizes = sizes.take_program();
    for (label, constraint) in (0..).zip(&signature.constraints) {
        let comparison = if constraint.relation == Relation::Equal { Comparison::Equal } else { Comparison::AtMost };
        sizes.require(&constraint.left, comparison, &constraint.right, label)?;
    }
    for (symbol, meaning) in abbreviations {
        sizes.define(symbol, meaning)?;
    }
    let outputs =
        signature.outputs.iter().map(|output| slot(&output.ty, true, &mut sizes)).collect::<Result<Vec<_>>>()?;
    for group in &fusion.groups {
        // A broadcast can make more points than any tensor has. Computing their number catches that.
        sizes.operand(&group.domain.volume(&group.domain.axes()))?;
    }

    let order = in_running_order(fusion);
    let touched: Vec<Vec<Storage>> = order.iter().map(|&work| tensors_of(work, graph, fusion, launches)).collect();
    let arena = arena::lay_out(graph, &touched, &mut sizes)?;
    let mut slots: FxHashMap<Storage, Slot> = FxHashMap::default();
    slots.extend(inputs.iter().enumerate().map(|(position, slot)| (Storage::Input(position), slot.clone())));
    slots.extend(outputs.iter().enumerate().map(|(position, slot)| (Storage::Output(position), slot.clone())));
    let (mut temporaries, mut constants) = (Vec::new(), Vec::new());
    for (tensor, offset) in arena.offsets {
        slots.insert(tensor, slot(&type_of(graph, tensor), false, &mut sizes)?);
        temporaries.push((slots[&tensor].clone(), offset));
    }
    let (mut last_reads, mut writes) = (vec![None; inputs.len()], vec![usize::MAX; outputs.len()]);
    for (step, &tensor) in touched.iter().enumerate().flat_map(|(step, all)| all.iter().map(move |one| (step, one))) {
        match tensor {
            Storage::Input(input) => last_reads[input] = Some(step),
            Storage::Output(output) => writes[output] = writes[output].min(step),
            Storage::Constant(position) if !slots.contains_key(&tensor) => {
                slots.insert(tensor, slot(&type_of(graph, tensor), false, &mut sizes)?);
                constants.push((slots[&tensor].address, graph.constant(position).clone()));
            }
            _ => {}
        }
    }

    let step = |work: Work| match work {
        Work::Kernel(kernel) => {
            let operand = |argument: &Argument| match argument {
                Argument::Shared => Ok(Operand::Constant(0)),
                Argument::Size(size) => sizes.operand(size),
                Argument::Address(tensor) => Ok(Operand::Register(slots[tensor].address)),
                Argument::Stride(tensor, axis) => Ok(Operand::Register(slots[tensor].address + 1 + *axis as u32)),
            };
            let Bindings { arguments, checks } = &launches[kernel];
            Ok(Step::Launch(Launch {
                kernel,
                arguments: arguments.iter().map(operand).collect::<Result<_>>()?,
                failures: checks.iter().map(|&gather| out_of_range(graph, gather)).collect(),
                in_place: in_place::pairs(graph.signature(), &kernels[kernel], arguments),
                nodes: fusion.groups[kernel].node_names(graph).into(),
            }))
        }
        Work::Opaque(node) => Ok(Step::Callback(CallbackStep {
            callback: opaque(graph, node).callback.clone(),
            operands: operands_of(node, graph, fusion).map(|tensor| slots[&tensor].clone()).collect(),
            results: results_of(node, graph).map(|tensor| slots[&tensor].clone()).collect(),
            source: graph.describe_source(graph.source(node)).to_string(),
        })),
    };
    Ok(Plan {
        steps: order.into_iter().map(step).collect::<Result<_>>()?,
        signature: signature.clone().into(),
        inputs,
        outputs,
        bindings,
        input_sizes,
        sizes: sizes.take_program(),
        constants,
        temporaries,
        arena_bytes: arena.bytes,
        last_reads,
        writes,
    })
}

pub fn type_of(graph: &Graph, tensor: Storage) -> TensorType {
    match tensor {
        Storage::Input(position) => graph.signature().inputs[position].ty.clone(),
        Storage::Output(position) => graph.signature().outputs[position].ty.clone(),
        Storage::Constant(position) => graph.constant(position).ty(),
        Storage::Temporary(node) => graph.ty(node).clone(),
        Storage::Result(node, position) => opaque(graph, node).results[position].clone(),
    }
}

fn in_running_order(fusion: &Fusion) -> Vec<Work> {
    let callbacks = fusion.callbacks.iter().map(|&(kernels_before, node)| (kernels_before, Work::Opaque(node)));
    let mut order: Vec<_> =
        callbacks.chain((0..fusion.groups.len()).map(|kernel| (kernel, Work::Kernel(kernel)))).collect();
    order.sort_by_key(|(kernels_before, _)| *kernels_before);
    order.into_iter().map(|(_, work)| work).collect()
}

/// Each once.
fn tensors_of(work: Work, graph: &Graph, fusion: &Fusion, launches: &[Bindings]) -> Vec<Storage> {
    match work {
        Work::Kernel(kernel) => launches[kernel].arguments.iter().filter_map(Argument::as_address).collect(),
        Work::Opaque(node) => {
            let mut seen = FxHashSet::default();
            operands_of(node, graph, fusion)
                .chain(results_of(node, graph))
                .filter(|tensor| seen.insert(*tensor))
                .collect()
        }
    }
}

fn operands_of(node: NodeId, graph: &Graph, fusion: &Fusion) -> impl Iterator<Item = Storage> {
    graph.operands(node).iter().map(|&operand| Storage::of(graph, fusion, operand))
}

fn results_of(node: NodeId, graph: &Graph) -> impl Iterator<Item = Storage> {
    (0..opaque(graph, node).results.len()).map(move |position| Storage::Result(node, position))
}

fn opaque(graph: &Graph, node: NodeId) -> &Opaque {
    match graph.op(node) {
        Op::Opaque(opaque) => opaque,
        op => unreachable!("{op:?} was taken for an opaque node"),
    }
}

/// Each symbol takes its value from the first input that has it.
fn bind_symbols(signature: &Signature, sizes: &mut Sizes) -> Vec<Binding> {
    let mut bindings = Vec::new();
    for (input, declared) in signature.inputs.iter().enumerate() {
        let axes = declared
            .ty
            .shape
            .iter()
            .enumerate()
            .filter_map(|(axis, size)| Some((size.as_symbol()?, Bound::Axis(axis))));
        let elements =
            declared.host_values.iter().enumerate().map(|(position, symbol)| (symbol, Bound::Element(position)));
        for (symbol, from) in elements.chain(axes) {
            if !sizes.symbols.contains_key(symbol) {
                let register = sizes.reserve(1);
                sizes.symbols.insert(symbol.clone(), register);
                bindings.push(Binding { register, input, from });
            }
        }
    }
    bindings
}

fn slot(ty: &TensorType, is_strided: bool, sizes: &mut Sizes) -> Result<Slot> {
    let shape = ty.shape.iter().map(|size| sizes.operand(size)).collect::<Result<_>>()?;
    let address = sizes.reserve(if is_strided { 1 + ty.rank() } else { 1 });
    Ok(Slot { dtype: ty.dtype, shape, address, is_strided })
}

fn out_of_range(graph: &Graph, gather: NodeId) -> String {
    let (source, data) = (graph.describe_source(graph.source(gather)), graph.ty(graph.operands(gather)[0]));
    let axis = if let Op::Gather(axis) = graph.op(gather) { *axis } else { 0 };
    format!("{source}: a gather index is out of range for axis {axis} of {data}")
}
