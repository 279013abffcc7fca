//! Measures what a loop wants from the registers.

use super::Allocator;
use crate::backend::x86::opcodes::*;
use crate::backend::x86::program::*;

/// The counts are by class, and leave out rare branches.
#[derive(Default)]
pub struct Demand {
    /// The most variables of its own that are live at once.
    pub own: [usize; 3],
    /// The same, with the registers that it takes to use invariants that are kept in memory.
    pub own_and_reloaded: [usize; 3],
    /// The variables from outside that it reads, those that gain most from a register first.
    pub invariants: Vec<Variable>,
    pub is_innermost: bool,
}

/// What a use weighs if it takes a separate load, where a memory operand weighs 1.
const RELOAD_WEIGHT: u32 = 4;

impl Allocator<'_> {
    pub(super) fn measure_demand(&mut self, measured: &Region) -> Demand {
        let program = self.program;
        let mut demand = Demand { is_innermost: true, ..Demand::default() };
        let mut live = [0; 3];
        let mut deaths = vec![[0u32; 3]; (measured.leave - measured.enter) as usize + 1];
        let (mut depth, mut rare_until) = (0, 0);

        for position in measured.enter..measured.leave {
            let step = &program.steps[position as usize];
            let is_usual = position >= rare_until;
            if let (Step::Run(instruction), true) = (step, is_usual) {
                let reloads = self.weigh_invariants(instruction, measured.enter, depth, &mut demand.invariants);
                raise(&mut demand.own_and_reloaded, std::array::from_fn(|class| live[class] + reloads[class]));
            }
            let dying = deaths[(position - measured.enter) as usize];
            live = std::array::from_fn(|class| live[class] - dying[class] as usize);
            let mut define = |variable: Variable| {
                if variable.exists() {
                    let Facts { class, needed_until, .. } = program[variable];
                    live[class as usize] += 1;
                    deaths[(needed_until.max(position + 1) - measured.enter) as usize][class as usize] += 1;
                }
            };
            match *step {
                Step::Run(ref instruction) => define(instruction.result),
                Step::Enter(region) => {
                    let region = &program.regions[region as usize];
                    region.joins.iter().for_each(|join| define(join.current));
                    depth += u32::from(region.is_loop());
                    demand.is_innermost &= !(region.is_loop() && depth > 1 && is_usual);
                    if region.kind == RegionKind::RareBranch {
                        rare_until = rare_until.max(region.leave);
                    }
                }
                Step::Leave(region) => {
                    let region = &program.regions[region as usize];
                    region.joins.iter().for_each(|join| define(join.result));
                    depth -= u32::from(region.is_loop());
                }
                Step::Nothing | Step::Fail(..) => {}
            }
            if is_usual {
                raise(&mut demand.own, live);
            }
        }
        raise(&mut demand.own_and_reloaded, demand.own);

        let rank = |variable: &Variable| {
            let whereabouts = &mut self.whereabouts[variable.index()];
            let weight = std::mem::take(&mut whereabouts.weight).saturating_mul(2);
            (!(weight | u32::from(whereabouts.register.is_some())), variable.0)
        };
        let mut ranked: Vec<(u32, u32)> = demand.invariants.iter().map(rank).collect();
        ranked.sort_unstable();
        demand.invariants = ranked.into_iter().map(|(_, variable)| Variable(variable)).collect();
        demand
    }

    /// Adds to the weights of the operands defined before `enter`, and counts those that must be in registers.
    fn weigh_invariants(
        &mut self,
        instruction: &Instruction,
        enter: u32,
        depth: u32,
        invariants: &mut Vec<Variable>,
    ) -> [usize; 3] {
        let opcode = instruction.opcode;
        let mut has_memory_operand = !instruction.has_address() && opcode.memory != MemorySize::No;
        let mut reloads = [0; 3];
        for (place, input) in instruction.inputs().into_iter().enumerate() {
            if !input.exists() || self.program[input].defined >= enter {
                continue;
            }
            let fits_rm = place == 1 || opcode.layout == Layout::Fma || (place == 0 && opcode.has(COMMUTES));
            let is_free = fits_rm && std::mem::take(&mut has_memory_operand);
            reloads[self.program[input].class as usize] += usize::from(!is_free);
            let weight = &mut self.whereabouts[input.index()].weight;
            if *weight == 0 {
                invariants.push(input);
            }
            // An FMA with two invariants copies one of them in any case, if its third operand lives on.
            let cost = if is_free { 1 } else { RELOAD_WEIGHT >> u32::from(opcode.layout == Layout::Fma) };
            *weight = weight.saturating_add(cost << (3 * depth.min(6)));
        }
        reloads
    }
}

fn raise(peak: &mut [usize; 3], now: [usize; 3]) {
    *peak = std::array::from_fn(|class| peak[class].max(now[class]));
}
