//! Finds how long each variable is needed, where it is used, and which register it would like.

use super::opcodes::Layout;
use super::program::*;

/// For each variable, a list of the positions that use it, in order. It leaves out uses in a rare
/// branch of what was defined outside it, which are no reason to keep a register.
pub struct Uses {
    heads: Vec<u32>,
    /// A position and the next link. Link 0 ends every list.
    links: Vec<(u32, u32)>,
}

impl Uses {
    /// The first use at or after `position`, or `u32::MAX`. Positions must be asked for in order.
    pub fn next(&mut self, variable: Variable, position: u32) -> u32 {
        let head = &mut self.heads[variable.index()];
        while self.links[*head as usize].0 < position {
            *head = self.links[*head as usize].1;
        }
        self.links[*head as usize].0
    }

    /// Whether it has at least `count` uses from `position` up to `end`.
    pub fn has_at_least(&mut self, count: usize, variable: Variable, position: u32, end: u32) -> bool {
        self.next(variable, position);
        let last = (1..count).fold(self.heads[variable.index()], |link, _| self.links[link as usize].1);
        self.links[last as usize].0 < end
    }
}

/// Fills in [`Facts::needed_until`] and [`Facts::hint`].
pub fn analyse(program: &mut Program) -> Uses {
    let Program { steps, variables, regions, .. } = program;
    let mut uses = Uses { heads: vec![0; variables.len()], links: Vec::with_capacity(2 * steps.len()) };
    uses.links.push((u32::MAX, 0));
    let mut open_loops: Vec<&Region> = Vec::new();
    let mut rare_entries: Vec<u32> = Vec::new();

    for (position, step) in steps.iter().enumerate().rev() {
        let position = position as u32;
        match *step {
            Step::Leave(region) => {
                let region = &regions[region as usize];
                match region.kind {
                    RegionKind::Loop(_) => open_loops.push(region),
                    RegionKind::RareBranch => rare_entries.push(region.enter),
                    RegionKind::Branch => {}
                }
                for join in &region.joins {
                    if variables[join.next.index()].defined > region.enter {
                        variables[join.next.index()].hint = join.result;
                    }
                }
            }
            Step::Enter(region) => {
                let region = &regions[region as usize];
                open_loops.pop_if(|open| open.enter == position);
                rare_entries.pop_if(|entry| *entry == position);
                region.joins.iter().for_each(|join| pass_hint(variables, join.result, &[join.initial]));
            }
            Step::Run(Instruction { opcode, result, operands: [a, b, c], .. }) => match opcode.layout {
                Layout::Fma => pass_hint(variables, result, &[c, a, b]),
                Layout::Tied => pass_hint(variables, result, &[a]),
                _ => {}
            },
            Step::Nothing | Step::Fail(..) => {}
        }
        step.for_each_use(regions, |variable| {
            let facts = &mut variables[variable.index()];
            if facts.needed_until == 0 {
                let outermost = open_loops.iter().find(|open| open.enter > facts.defined);
                facts.needed_until = outermost.map_or(position, |open| open.leave);
            }
            if rare_entries.last().is_none_or(|&entry| entry < facts.defined) {
                let head = &mut uses.heads[variable.index()];
                uses.links.push((position, *head));
                *head = uses.links.len() as u32 - 1;
            }
        });
    }
    uses
}

/// `result` will take over the register of a source that dies, so the first such source gets its hint.
fn pass_hint(variables: &mut [Facts], result: Variable, sources: &[Variable]) {
    let hint = variables[result.index()].hint;
    let dies = |source: &&Variable| {
        source.exists() && variables[source.index()].needed_until == 0 && variables[source.index()].defined > 0
    };
    if hint.exists()
        && let Some(source) = sources.iter().find(dies)
    {
        variables[source.index()].hint = hint;
    }
}
