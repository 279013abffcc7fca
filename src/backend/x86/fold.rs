//! Removes the instructions that selection made needless, and merges loads and stores into others.

use super::opcodes::*;
use super::program::*;
use super::registers::Class;

/// Also counts the uses of each variable.
pub fn remove_dead_code(program: &mut Program) {
    let Program { steps, variables, regions, .. } = program;
    let mut flags_are_read = false;
    for step in steps.iter_mut().rev() {
        if let Step::Run(instruction) = step {
            let is_dead = match instruction.opcode.layout {
                Layout::Test => !flags_are_read,
                _ => instruction.result.exists() && variables[instruction.result.index()].use_count == 0,
            };
            flags_are_read = !is_dead && instruction.opcode.has(READS_FLAGS);
            if is_dead {
                *step = Step::Nothing;
            }
        } else {
            flags_are_read = true;
        }
        step.for_each_use(regions, |variable| variables[variable.index()].use_count += 1);
    }
}

/// A load with one use becomes its user's memory operand, unless a store or the edge of a region
/// lies between them. An instruction that can write to memory takes the place of its result's store.
pub fn fold_memory_operands(program: &mut Program) {
    let mut remaining_uses: Vec<u32> = program.variables.iter().map(|facts| facts.use_count).collect();
    let (mut last_edge, mut last_barrier) = (0, 0);
    for position in 0..program.steps.len() as u32 {
        let mut step = program.steps[position as usize];
        step.for_each_use(&program.regions, |variable| remaining_uses[variable.index()] -= 1);
        let absorbed = match &mut step {
            Step::Run(store) if store.result == Variable::MEMORY => {
                last_barrier = position;
                fold_store(program, store, last_edge)
            }
            Step::Run(user) if !user.has_address() => {
                let dies = |operand: Variable| {
                    remaining_uses[operand.index()] == 0 && program[operand].defined >= last_edge.max(1)
                };
                fold_load(program, user, last_barrier, dies)
            }
            Step::Enter(_) | Step::Leave(_) => {
                (last_edge, last_barrier) = (position, position);
                None
            }
            _ => None,
        };
        if let Some(variable) = absorbed {
            let defined = program[variable].defined;
            program.steps[defined as usize] = Step::Nothing;
            program.steps[position as usize] = step;
        }
    }
}

/// The instruction that defines a variable, if that lies after `edge` and the variable has one use.
fn private_definition(program: &Program, variable: Variable, edge: u32) -> Option<&Instruction> {
    let is_private = variable.exists() && program[variable].use_count == 1 && program[variable].defined > edge;
    if is_private { program.definition(variable) } else { None }
}

/// Returns the variable that is no longer needed.
fn fold_store(program: &Program, store: &mut Instruction, edge: u32) -> Option<Variable> {
    let stored = store.operands[0];
    let producer = private_definition(program, stored, edge)?;
    let fits = store.opcode.has(MOVES)
        && program[stored].class == Class::Vector
        && producer.opcode.layout == Layout::IntoRm
        && producer.opcode.memory_bytes(producer.length) == store.opcode.memory_bytes(store.length);
    fits.then(|| {
        *store = Instruction { result: Variable::MEMORY, address: store.address, ..*producer };
        stored
    })
}

/// Returns the variable that is no longer needed.
fn fold_load(
    program: &Program,
    user: &mut Instruction,
    barrier: u32,
    dies: impl Fn(Variable) -> bool,
) -> Option<Variable> {
    let read_bytes = user.opcode.memory_bytes(user.length)?;
    let is_fma = user.opcode.layout == Layout::Fma;
    let candidates: &[usize] = match () {
        _ if is_fma => &[1, 0, 2],
        _ if user.opcode.has(COMMUTES) => &[1, 0],
        _ => &[1],
    };
    for &place in candidates {
        let loaded = user.operands[place];
        let Some(load) = private_definition(program, loaded, barrier) else { continue };
        if !load.has_address() || !load.opcode.has(MOVES | SPLATS) {
            continue;
        }
        let loaded_bytes = load.opcode.memory_bytes(load.length)?;
        let broadcast = read_bytes > loaded_bytes;
        let can_broadcast =
            program.has_avx512() && load.opcode.has(SPLATS) && user.opcode.broadcast_bytes() == Some(loaded_bytes);
        // An FMA overwrites an operand. If no other one dies, the load is better than a move.
        let needs_register = is_fma && !user.operands.iter().any(|&other| other != loaded && dies(other));
        if (broadcast && !can_broadcast) || needs_register {
            continue;
        }
        user.operands[place] = Variable::MEMORY;
        if place == 0 {
            user.operands.swap(0, 1);
        }
        (user.address, user.broadcast) = (load.address, broadcast);
        return Some(loaded);
    }
    None
}
