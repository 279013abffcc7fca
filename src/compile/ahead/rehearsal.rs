//! Walks a plan without data, to see what its launches would get: both arms of a branch, and one trip of a loop.

use rustc_hash::FxHashSet;

use super::Launched;
use super::examples::{Arrangement, Example};
use crate::runtime::arithmetic::{Instruction, Program};
use crate::runtime::plan::{Plan, Slot};
use crate::runtime::step::Step;

/// The elements between the rows of a slice; too many to pass for a small stride.
const GAP: i64 = 7;

pub fn collect_calls(plan: &Plan, examples: &[Example], kernels: &mut [Launched]) {
    let mut seen = FxHashSet::default();
    for (position, example) in examples.iter().enumerate() {
        let mut registers = vec![0; plan.registers()];
        for (binding, (_, size)) in plan.bindings.iter().zip(&example.sizes) {
            registers[binding.register as usize] = *size;
        }
        compute(&plan.input_sizes, &mut registers);
        plan.inputs.iter().for_each(|slot| place(slot, example.arrangement, &mut registers));
        compute(&plan.sizes, &mut registers);
        plan.outputs.iter().for_each(|slot| place(slot, example.arrangement, &mut registers));
        walk(&plan.steps, example, &mut registers, &mut |kernel, arguments| {
            if seen.insert((kernel, example.is_required, arguments.clone())) {
                kernels[kernel].calls.push((position, arguments));
            }
        });
    }
}

fn walk(steps: &[Step], example: &Example, registers: &mut [i64], launch: &mut impl FnMut(usize, Vec<i64>)) {
    for step in steps {
        match step {
            Step::Launch(own) => launch(own.kernel, own.arguments.iter().map(|value| value.get(registers)).collect()),
            Step::Compute(program) => compute(program, registers),
            Step::Read { into, .. } => registers[*into as usize] = example.other_size,
            Step::Branch { arms, .. } => arms.iter().for_each(|arm| walk(arm, example, registers, launch)),
            Step::Loop { body, .. } => walk(body, example, registers, launch),
            Step::Allocate { .. } | Step::Callback(_) => {}
        }
    }
}

/// It checks nothing, and what overflows is 0.
fn compute(program: &Program, registers: &mut [i64]) {
    for instruction in &program.instructions {
        if let Instruction::Compute { operation, left, right, into } = *instruction {
            registers[into as usize] = operation.apply(left.get(registers), right.get(registers)).unwrap_or(0);
        }
    }
}

/// Our own memory keeps the address 0, which is aligned as it is.
fn place(slot: &Slot, arrangement: Arrangement, registers: &mut [i64]) {
    if !slot.is_strided {
        return;
    }
    let address = slot.address as usize;
    registers[address] = if arrangement == Arrangement::Dense { 0 } else { slot.dtype.size() as i64 };
    let (mut stride, mut dense) = (1_i64, 1_i64);
    for (axis, size) in slot.shape.iter().enumerate().rev() {
        // As in a view, an axis with one element has the dense stride.
        let size = size.get(registers);
        registers[address + 1 + axis] = if size == 1 { dense } else { stride };
        let gap = if arrangement == Arrangement::Sliced && size != 1 { GAP } else { 0 };
        (stride, dense) = (stride.saturating_mul(size).saturating_add(gap), dense.saturating_mul(size));
    }
}
