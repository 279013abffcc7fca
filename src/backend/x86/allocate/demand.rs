//! Measures what each loop wants from the registers.

use crate::backend::x86::opcodes::*;
use crate::backend::x86::program::*;

/// A count of registers for each class.
type Counts = [u32; 3];

/// Rare branches are left out.
#[derive(Clone, Default)]
pub struct Demand {
    /// The most variables of its own that are live at once.
    pub own: Counts,
    /// The same, with the registers that it takes to use invariants that are kept in memory.
    pub own_and_reloaded: Counts,
    /// The variables from outside that it reads, each with what a register would save it.
    pub invariants: Vec<(Variable, u32)>,
    pub is_innermost: bool,
}

/// What a use weighs if it takes a separate load, where a memory operand weighs 1.
const RELOAD_WEIGHT: u32 = 4;
/// How many passes an inner loop is taken to make.
const INNER_PASSES: u32 = 8;

/// The demand of each region; a branch's is empty. Inner loops go first, and then count as one step.
pub fn measure_loops(program: &Program) -> Vec<Demand> {
    let mut demands = vec![Demand::default(); program.regions.len()];
    let mut meter = Meter {
        program,
        live: [0; 3],
        deaths: vec![[0; 3]; program.steps.len()],
        weights: vec![0; program.variables.len()],
        weighed: Vec::new(),
    };
    for (index, region) in program.regions.iter().enumerate().rev().filter(|(_, region)| region.is_loop()) {
        demands[index] = meter.measure(region, &demands);
    }
    demands
}

/// Between loops, all of its counts are 0.
struct Meter<'a> {
    program: &'a Program,
    live: Counts,
    /// How many of the live variables end at each position.
    deaths: Vec<Counts>,
    weights: Vec<u32>,
    weighed: Vec<Variable>,
}

impl Meter<'_> {
    fn measure(&mut self, measured: &Region, demands: &[Demand]) -> Demand {
        let program = self.program;
        let mut demand = Demand { is_innermost: true, ..Demand::default() };
        measured.joins.iter().for_each(|join| self.define(join.current, measured.enter));
        let (mut position, mut rare_until) = (measured.enter, 0);
        while position < measured.leave {
            if position >= rare_until {
                raise(&mut demand.own, self.live, [0; 3]);
            }
            position += 1;
            let is_usual = position >= rare_until;
            let (before, dying) = (self.live, std::mem::take(&mut self.deaths[position as usize]));
            self.live = std::array::from_fn(|class| before[class] - dying[class]);
            match program.steps[position as usize] {
                Step::Run(ref instruction) => {
                    if is_usual {
                        let reloads = self.weigh_operands(instruction, measured.enter);
                        raise(&mut demand.own_and_reloaded, before, reloads);
                    }
                    self.define(instruction.result, position);
                }
                Step::Enter(index) => {
                    let (region, inner) = (&program.regions[index as usize], &demands[index as usize]);
                    match region.kind {
                        RegionKind::Loop(_) => position = region.leave - 1,
                        RegionKind::RareBranch => rare_until = rare_until.max(region.leave),
                        RegionKind::Branch => {}
                    }
                    if region.is_loop() && is_usual {
                        demand.is_innermost = false;
                        raise(&mut demand.own, self.live, inner.own);
                        raise(&mut demand.own_and_reloaded, self.live, inner.own_and_reloaded);
                        for &(variable, weight) in &inner.invariants {
                            if program[variable].defined < measured.enter {
                                self.weigh(variable, weight.saturating_mul(INNER_PASSES));
                            }
                        }
                    }
                }
                Step::Leave(index) if position < measured.leave => {
                    program.regions[index as usize].joins.iter().for_each(|join| self.define(join.result, position));
                }
                _ => {}
            }
        }
        // One vector register saves more loads by serving each burst of uses in turn than by keeping one invariant.
        raise(&mut demand.own_and_reloaded, demand.own, [0, 0, 1]);
        let with_weight = |variable: Variable| (variable, std::mem::take(&mut self.weights[variable.index()]));
        demand.invariants = self.weighed.drain(..).map(with_weight).collect();
        demand
    }

    fn define(&mut self, variable: Variable, position: u32) {
        if variable.exists() {
            let Facts { class, needed_until, .. } = self.program[variable];
            self.live[class as usize] += 1;
            self.deaths[needed_until.max(position + 1) as usize][class as usize] += 1;
        }
    }

    fn weigh(&mut self, variable: Variable, cost: u32) {
        let weight = &mut self.weights[variable.index()];
        if *weight == 0 {
            self.weighed.push(variable);
        }
        *weight = weight.saturating_add(cost);
    }

    /// Weighs the operands defined before `enter`, and counts those that must be in registers.
    fn weigh_operands(&mut self, instruction: &Instruction, enter: u32) -> Counts {
        let opcode = instruction.opcode;
        let is_fma = opcode.layout == Layout::Fma;
        let mut has_memory_operand = !instruction.has_address() && opcode.memory != MemorySize::No;
        let mut reloads = [0; 3];
        for (place, &input) in instruction.inputs().iter().enumerate() {
            if input.exists() && self.program[input].defined < enter {
                let fits_rm = place == 1 || is_fma || (place == 0 && opcode.has(COMMUTES));
                let is_free = fits_rm && std::mem::take(&mut has_memory_operand);
                reloads[self.program[input].class as usize] += u32::from(!is_free);
                // An FMA with two invariants copies one of them in any case, if its third operand lives on.
                self.weigh(input, if is_free { 1 } else { RELOAD_WEIGHT >> u32::from(is_fma) });
            }
        }
        reloads
    }
}

fn raise(peak: &mut Counts, live: Counts, extra: Counts) {
    *peak = std::array::from_fn(|class| peak[class].max(live[class] + extra[class]));
}
