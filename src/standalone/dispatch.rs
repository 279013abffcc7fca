//! Runs a kernel on a launch's arguments, by the first variant whose guards pass.
//!
//! Each function here is `fn(arguments, frame, status_offset) -> status`. A kernel's own status comes
//! back with the offset added. In a query every variant that would take the launch notes its scratch
//! and then declines, so that the answer holds at whatever alignment the tensors turn out to have.

use fuselift_ir::Result;

use super::arithmetic::{Arithmetic, Registers};
use super::interface::{frame, status};
use super::words::function;
use super::{Member, Parts, Runner, arena};
use crate::compile::ahead::Ahead;
use crate::loops::{Builder, Function, Pass, Value};
use crate::runtime::arithmetic::Operand;
use crate::runtime::variant::{PHASE_SHIFT, SHARED_ARGUMENT, Variant};
use crate::target::{CACHE_LINE, Capabilities};

/// If all variants decline, a size has overflowed.
const DECLINED: u32 = status::OVERFLOW;

/// For each kernel number of the function's launches.
pub fn dispatchers(
    parts: &mut Parts,
    arithmetic: Arithmetic,
    ahead: &Ahead,
    targets: &[Capabilities],
    runner: Runner,
) -> Result<Vec<u32>> {
    let mut choices: Vec<Vec<Vec<u32>>> = Vec::new();
    for (target, &capabilities) in targets.iter().enumerate() {
        for (kernel, chosen) in ahead.variants(capabilities).enumerate() {
            let chosen = chosen?;
            let code: Vec<u32> =
                chosen.functions.into_iter().map(|own| parts.add(Member::Kernel(target, own))).collect();
            let variants = chosen.variants.iter().map(|(variant, position)| {
                parts.linked(attempt(arithmetic, variant, position.map(|position| code[position]), runner))
            });
            choices.resize(choices.len().max(kernel + 1), Vec::new());
            choices[kernel].push(variants.collect());
        }
    }
    Ok(choices.iter().map(|for_each_target| parts.linked(dispatcher(for_each_target))).collect())
}

fn dispatcher(for_each_target: &[Vec<u32>]) -> Function {
    function(|b, [arguments, frame, status_offset, _]| {
        let chosen = b.load_word(frame, frame::TARGET);
        for (target, variants) in (0..).zip(for_each_target) {
            let is_chosen = b.is_equal(chosen, target as i64);
            b.when(is_chosen, |b| {
                let mut status = b.word(DECLINED.into());
                for &variant in variants {
                    let is_open = b.is_equal(status, i64::from(DECLINED));
                    status = b.branch(is_open, false, &[status], |b| {
                        vec![b.call(variant, &[arguments, frame, status_offset])]
                    })[0];
                }
                b.return_unless_zero(status);
            });
        }
    })
}

fn attempt(arithmetic: Arithmetic, variant: &Variant, kernel: Option<u32>, runner: Runner) -> Function {
    function(|b, [arguments, frame, status_offset, _]| {
        let mut registers = InValues(vec![None; variant.guards.registers]);
        arithmetic.run(b, &variant.guards, &mut registers, |_| DECLINED);
        let Some(kernel) = kernel else { return };

        let [own, shared] = [variant.scratch_bytes, variant.shared_bytes].map(|bytes| registers.get(b, bytes));
        let is_query = b.load_word(frame, frame::IS_QUERY);
        let scratch = if [own, shared].map(|bytes| b.as_word(bytes)) == [Some(0); 2] {
            b.fail_if(is_query, DECLINED);
            b.load_word(frame, frame::TABLES)
        } else {
            let [own, shared] = [own, shared].map(|bytes| b.least(bytes, arena::MAX_BYTES));
            // A kernel may read one vector of scratch in place of an element that is not there.
            let own = b.plus(own, CACHE_LINE as i64);
            let bytes = b.plus(own, shared);
            let most = b.load_word(frame, frame::SCRATCH_BYTES);
            let most = b.most(most, bytes);
            b.store_word(frame, frame::SCRATCH_BYTES, most);
            b.fail_if(is_query, DECLINED);

            let scratch = b.load_word(frame, frame::TOP);
            arena::require_room(b, frame, scratch, bytes);
            let shared = b.plus(scratch, own);
            b.store_word(arguments, 8 * SHARED_ARGUMENT as i32, shared);
            scratch
        };
        for (number, phase) in (0..).zip(&variant.phases) {
            let (first, tasks) = (b.word(number << PHASE_SHIFT), registers.get(b, phase.tasks));
            let last = b.plus(first, tasks);
            let run = |b: &mut Builder, start, end| {
                let status = b.call(kernel, &[arguments, scratch, start, end]);
                let in_unit = b.plus(status, status_offset);
                b.return_if(status, in_unit);
            };
            match runner == Runner::Engine && b.as_word(tasks) != Some(1) {
                true => in_growing_parts(b, first, last, run),
                false => run(b, first, last),
            }
        }
    })
}

/// Each part of the tasks is one more than half of all before it, so a million take about 30 calls.
fn in_growing_parts(b: &mut Builder, first: Value, last: Value, run: impl Fn(&mut Builder, Value, Value)) {
    let endless = (b.word(0), b.word(i64::MAX), 1);
    b.repeat(endless, &[first], |b, _, current| {
        let (start, done) = (current[0], b.minus(current[0], first));
        let (half, next) = (b.shifted_right(done, 1), b.plus(start, 1));
        let end = b.plus(next, half);
        let end = b.least(end, last);
        run(b, start, end);
        Pass { next: vec![end], proceed: Some(b.is_less(end, last)) }
    });
}

/// Guards set each register once, and those that they do not set are the launch's arguments.
struct InValues(Vec<Option<Value>>);

impl Registers for InValues {
    fn get(&mut self, b: &mut Builder, operand: Operand) -> Value {
        match operand {
            Operand::Constant(value) => b.word(value),
            Operand::Register(register) => self.0[register as usize].unwrap_or_else(|| b.argument(register as usize)),
        }
    }

    fn set(&mut self, _: &mut Builder, register: u32, value: Value) {
        self.0[register as usize] = Some(value);
    }
}
