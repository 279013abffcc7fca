//! Builds the plan: the registers of a call, its size arithmetic and its launches.

use fuselift_ir::{Dim, Graph, NodeId, Op, Relation, Result, Signature, Symbol, TensorType};
use rustc_hash::FxHashMap;

use super::arena;
use super::sizes::Sizes;
use crate::fuse::Fusion;
use crate::kernel::{Argument, Bindings, Storage};
use crate::runtime::arithmetic::{Comparison, Operand};
use crate::runtime::plan::{Binding, Bound, Launch, Plan, Port, Step};

pub fn plan(graph: &Graph, abbreviations: &[(Symbol, Dim)], fusion: &Fusion, launches: &[Bindings]) -> Result<Plan> {
    let (signature, mut sizes) = (graph.signature(), Sizes::default());
    let bindings = bind_symbols(signature, &mut sizes);
    let inputs = signature.inputs.iter().map(|input| port(&input.ty, &mut sizes)).collect::<Result<Vec<_>>>()?;
    let input_sizes = sizes.take_program();
    for (label, constraint) in (0..).zip(&signature.constraints) {
        let comparison = if constraint.relation == Relation::Equal { Comparison::Equal } else { Comparison::AtMost };
        sizes.require(&constraint.left, comparison, &constraint.right, label)?;
    }
    for (symbol, meaning) in abbreviations {
        sizes.define(symbol, meaning)?;
    }
    let outputs = signature.outputs.iter().map(|output| port(&output.ty, &mut sizes)).collect::<Result<Vec<_>>>()?;
    for group in &fusion.groups {
        // A broadcast can make more points than any tensor has. Computing their number catches that.
        sizes.operand(&group.domain.volume(&group.domain.axes()))?;
    }

    let arena = arena::lay_out(graph, launches, &mut sizes)?;
    let mut addresses: FxHashMap<Storage, u32> = FxHashMap::default();
    addresses.extend(inputs.iter().enumerate().map(|(position, port)| (Storage::Input(position), port.address)));
    addresses.extend(outputs.iter().enumerate().map(|(position, port)| (Storage::Output(position), port.address)));
    let (mut temporaries, mut constants, mut steps) = (Vec::new(), Vec::new(), Vec::new());
    for (node, offset) in arena.offsets {
        temporaries.push((*addresses.entry(Storage::Temporary(node)).or_insert(sizes.reserve(1)), offset));
    }
    for (kernel, launch) in launches.iter().enumerate() {
        let mut arguments = Vec::new();
        for argument in &launch.arguments {
            arguments.push(match argument {
                Argument::Shared => Operand::Constant(0),
                Argument::Size(size) => sizes.operand(size)?,
                Argument::Stride(storage, axis) => Operand::Register(addresses[storage] + 1 + *axis as u32),
                Argument::Address(storage @ Storage::Constant(position)) => {
                    Operand::Register(*addresses.entry(*storage).or_insert_with(|| {
                        constants.push((sizes.reserve(1), graph.constant(*position).clone()));
                        constants[constants.len() - 1].0
                    }))
                }
                Argument::Address(storage) => Operand::Register(addresses[storage]),
            });
        }
        let failures = launch.checks.iter().map(|&gather| out_of_range(graph, gather)).collect();
        steps.push(Step::Launch(Launch { kernel, arguments, failures }));
    }
    let (signature, sizes) = (signature.clone().into(), sizes.take_program());
    Ok(Plan {
        signature,
        inputs,
        outputs,
        bindings,
        input_sizes,
        sizes,
        constants,
        temporaries,
        arena_bytes: arena.bytes,
        steps,
    })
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

fn port(ty: &TensorType, sizes: &mut Sizes) -> Result<Port> {
    let shape = ty.shape.iter().map(|size| sizes.operand(size)).collect::<Result<_>>()?;
    Ok(Port { address: sizes.reserve(1 + ty.rank()), shape })
}

fn out_of_range(graph: &Graph, gather: NodeId) -> String {
    let (source, data) = (graph.describe_source(graph.source(gather)), graph.ty(graph.operands(gather)[0]));
    let axis = if let Op::Gather(axis) = graph.op(gather) { *axis } else { 0 };
    format!("{source}: a gather index is out of range for axis {axis} of {data}")
}
