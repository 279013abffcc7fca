//! Loops, branches and failures.

use super::catalogue::vector_and_mask_types;
use super::program::{Program, TASKS};
use super::{Case, check};
use crate::loops::{Condition, Lane, Op, Pass, Type, Value, WordOp};

/// A word that depends on both, and on their order.
fn mix(program: &mut Program, state: Value, word: Value) -> Value {
    let scaled = program.word_op_with(WordOp::Mul, state, 31);
    program.word_op(WordOp::Add, scaled, word)
}

fn for_each_type(build: fn(&mut Program, Type)) {
    check(4, |capabilities| {
        let types = vector_and_mask_types(capabilities).into_iter().chain([Type::Word]);
        types.map(|ty| Case::new(ty.to_string(), move |program| build(program, ty))).collect()
    });
}

fn exclusive_or(program: &mut Program, a: Value, b: Value) -> Value {
    if program.ty(a) == Type::Word { program.word_op(WordOp::Xor, a, b) } else { program.xor(a, b) }
}

#[test]
fn loop_bounds() {
    let far = 1 << 40;
    let ranges = [(0, 0, 1), (5, 2, 1), (0, 1, 1), (0, 7, 3), (0, 6, 3), (-9, -2, 2), (-3, 4, 100), (3, -4, 1)];
    let large = [(far, far + 3, 1), (-far, 2 - far, 1), (0, 1 << 32, i32::MAX), (i64::MAX, i64::MIN, 1)];
    let case = |(start, end, step): (i64, i64, i32)| {
        Case::new(format!("{start}..{end} step {step}"), move |program| {
            for start in [program.word(start), program.opaque(start)] {
                for end in [program.word(end), program.opaque(end)] {
                    let initial = [program.word(1), start];
                    let results = program.repeat((start, end, step), &initial, |program, counter, current| {
                        vec![mix(program, current[0], counter), counter]
                    });
                    program.output(&[results[0], results[1], start, end]);
                }
            }
        })
    };
    check(4, |_| ranges.into_iter().chain(large).map(case).collect());
}

#[test]
fn tasks_and_many_arguments() {
    let build = |program: &mut Program| {
        let tasks = (program.pure(Type::Word, Op::FirstTask), program.pure(Type::Word, Op::LastTask), 1);
        let (arguments, zero): (Vec<Value>, _) =
            ((0..600).map(|k| program.opaque(k * k - 7)).collect(), program.word(0));
        let results = program.repeat(tasks, &[zero], |program, task, current| {
            vec![arguments.iter().chain([&task]).fold(current[0], |state, &word| mix(program, state, word))]
        });
        program.output(&[results[0], tasks.0, tasks.1]);
    };
    check(1, |_| vec![Case::new(format!("tasks {TASKS:?}"), build)]);
}

#[test]
fn a_frame_of_several_pages() {
    let build = |program: &mut Program| {
        let ty = Type::Vector(Lane::I32, program.capabilities().vector_bytes as u8 / 4);
        let values: Vec<Value> = (0..1500).map(|element| program.input(ty, element)).collect();
        program.output(&values);
    };
    check(1, |_| vec![Case::new("1500 live vectors", build)]);
}

#[test]
fn variables_that_swap_rotate_stay_and_repeat() {
    for_each_type(|program, ty| {
        for passes in [0, 1, 2, 5] {
            let mut initial: Vec<Value> = (0..8).map(|k| program.input(ty, 256 + 5 * k)).collect();
            initial.extend([initial[0], program.constant(ty, 0), initial[1]]);
            let results = program.count_to(passes, &initial, |program, _, x| {
                let (changed, constant) = (exclusive_or(program, x[6], x[0]), program.constant(ty, 1));
                vec![x[1], x[0], x[3], x[4], x[2], x[5], changed, x[6], changed, initial[2], constant]
            });
            program.output(&results);
            program.output(&initial);
        }
    });
}

#[test]
fn nested_loops_that_hand_variables_in_and_out() {
    for_each_type(|program, ty| {
        let initial = [program.input(ty, 256), program.input(ty, 270), program.word(0)];
        let results = program.count_to(4, &initial, |program, outer, x| {
            let zero = program.word(0);
            let y = program.repeat((zero, outer, 1), x, |program, middle, y| {
                program.repeat((middle, outer, 2), y, |program, inner, z| {
                    vec![z[1], exclusive_or(program, z[0], x[1]), mix(program, z[2], inner)]
                })
            });
            vec![exclusive_or(program, y[0], x[0]), y[1], mix(program, y[2], x[2])]
        });
        program.output(&results);
    });
}

#[test]
fn loops_that_end_early() {
    for_each_type(|program, ty| {
        for (passes, last) in [(0, 0), (5, 0), (5, 2), (5, 4), (5, 9)] {
            let initial = [program.input(ty, 256), program.input(ty, 270), program.opaque(last)];
            let last = initial[2];
            for form in 0..3 {
                let results = program.count_to(passes, &initial, |program, counter, x| {
                    let proceed = [program.word_op(WordOp::Less, counter, last), x[2], program.word(0)][form];
                    let remaining = program.word_op_with(WordOp::Sub, x[2], 1);
                    Pass { next: vec![x[1], exclusive_or(program, x[0], x[1]), remaining], proceed: Some(proceed) }
                });
                program.output(&results);
            }
        }
    });
}

#[test]
fn branches_with_loops_and_branches_inside() {
    for_each_type(|program, ty| {
        for (rare, inner_rare) in [(false, false), (false, true), (true, false), (true, true)] {
            let initial = [program.input(ty, 256), program.input(ty, 270), program.word(1)];
            let results = program.count_to(7, &initial, |program, counter, x| {
                // Only the high half of this condition is ever set.
                let odd = program.word_op_with(WordOp::And, counter, 1);
                let odd = program.word_op_with(WordOp::Mul, odd, 1 << 40);
                let y = program.branch(odd, rare, x, |program| {
                    program.count_to(3, x, |program, inner, y| {
                        let below = program.word_op(WordOp::Less, inner, counter);
                        program.branch(below, inner_rare, &[y[1], y[0], y[2]], |program| {
                            program.output(&y[..1]);
                            vec![exclusive_or(program, y[0], y[1]), program.constant(ty, 1), mix(program, y[2], inner)]
                        })
                    })
                });
                vec![y[0], exclusive_or(program, y[1], x[0]), mix(program, y[2], odd)]
            });
            program.output(&results);
        }
    });
}

#[test]
fn branches_on_constants() {
    for_each_type(|program, ty| {
        for (condition, rare) in [(0, false), (0, true), (1, false), (-1 << 32, true)] {
            let (condition, skipped) = (program.word(condition), program.input(ty, 256));
            let results = program.branch(condition, rare, &[skipped], |program| vec![program.input(ty, 270)]);
            program.output(&results);
        }
    });
}

#[test]
fn a_failure_returns_its_status_after_the_stores_before_it() {
    let case = |(pass, status, rare): (i64, u32, bool)| {
        Case::new(format!("status {status} in pass {pass}"), move |program| {
            let (never, pass) = (program.opaque(0), program.opaque(pass));
            program.fail_if(never, 99);
            let ty = Type::Vector(Lane::I32, program.capabilities().vector_bytes as u8 / 4);
            let trail = program.reserve(5 * 8);
            program.count_to(5, &[], |program, counter, _| {
                let address = program.row(trail, Type::Word, counter);
                program.write(address, counter);
                program.branch(counter, rare, &[], |program| {
                    let [counter, pass] = [counter, pass].map(|word| program.pure(ty, Op::FromWord(word)));
                    let is_due = program.compare(Condition::Equal, counter, pass);
                    let is_due = program.any(is_due);
                    program.fail_if(is_due, status);
                    Vec::new()
                })
            });
            program.fail_if(pass, 7);
            program.output(&[pass]);
        })
    };
    let failures = [(0, 1, false), (1, 2, true), (3, 1 << 31, false), (4, u32::MAX, true), (1 << 32, 3, false)];
    check(1, |_| failures.into_iter().map(case).collect());
}
