//! The edges of loops and branches, where the paths that meet must agree on the registers.

use super::demand::Demand;
use super::{Allocator, Contents, OpenRegion, moves};
use crate::backend::Role;
use crate::backend::x86::assemble::{Item, Label};
use crate::backend::x86::program::*;
use crate::backend::x86::registers::*;

/// Joins leave this many registers of a class for the work between them. The rest are on the stack.
const WORKING_REGISTERS: usize = 2;

impl Allocator<'_> {
    pub(super) fn enter(&mut self, index: usize) {
        let region = &self.program.regions[index];
        let joins = self.put_excess_joins_on_stack(region);
        let (head, exit) = (Label(self.listing.label_count), Label(self.listing.label_count + 1));
        self.listing.label_count += 2;
        let is_out_of_line = region.kind == RegionKind::RareBranch && !self.open.iter().any(|open| open.is_out_of_line);
        let skip = region.skip.map(|flags| Item::Jump(Some(flags), exit));

        let reserved = if region.is_loop() {
            let demand = std::mem::take(&mut self.demands[index]);
            self.arrange_for_loop(&joins, &demand);
            self.listing.items.extend(skip);
            self.listing.items.push(if demand.is_innermost { Item::LoopHead(head) } else { Item::Label(head) });
            for join in &joins {
                self.define(join.current, self.register_of_join(join));
            }
            self.contents.occupied
        } else {
            let reserved = self.arrange_for_branch(region, &joins);
            if is_out_of_line {
                let jump = Item::Jump(region.skip.map(|flags| flags.negated()), head);
                self.listing.items.extend([jump, Item::OutOfLine(true), Item::Label(head)]);
            } else {
                self.listing.items.extend(skip);
            }
            reserved
        };
        let first_item = self.listing.items.len() as u32;
        self.open.push(OpenRegion { region, entry: self.contents, first_item, reserved, head, exit, is_out_of_line });
        self.release_dead();
    }

    pub(super) fn leave(&mut self) {
        let Some(&OpenRegion { region, entry, head, exit, is_out_of_line, .. }) = self.open.last() else { return };
        for join in &region.joins {
            if let Some(slot) = self.whereabouts[join.result.index()].slot {
                self.store_join(slot, join.next, join);
            }
        }
        self.open.pop();

        let mut after = entry;
        for register in entry.occupied {
            let variable = entry.get(register);
            if !region.is_loop() && (self.dies(variable) || self.is_not_worth_restoring(region, register, variable)) {
                after.clear(register);
            }
        }
        let mut wanted = after;
        for join in &region.joins {
            if let Some(register) = self.whereabouts[join.result.index()].first_register {
                wanted.set(register, join.next);
                after.set(register, join.result);
            }
        }
        self.shuffle_into(&wanted);

        if let RegionKind::Loop(repeat) = region.kind {
            self.listing.items.push(Item::Jump(Some(repeat), head));
        } else if is_out_of_line {
            self.listing.items.extend([Item::Jump(None, exit), Item::OutOfLine(false)]);
        }
        self.listing.items.push(Item::Label(exit));
        self.adopt(&after);
        for join in &region.joins {
            if let Some(register) = self.register_of(join.result) {
                self.define(join.result, register);
            }
        }
        self.release_dead();
    }

    /// A copy that a branch has displaced is loaded again when needed, unless the usual path would pay.
    fn is_not_worth_restoring(&self, branch: &Region, register: Register, variable: Variable) -> bool {
        branch.kind == RegionKind::Branch
            && self.register_of(variable) != Some(register)
            && self.is_in_memory(variable)
            && self.open.last().is_none_or(|outer| outer.entry.get(register) != variable)
    }

    fn register_of_join(&self, join: &Join) -> Register {
        self.whereabouts[join.result.index()].first_register.expect("the join was given a register")
    }

    fn adopt(&mut self, contents: &Contents) {
        self.contents.occupied.for_each(|register| self.release(register));
        contents.occupied.for_each(|register| self.bind(contents.get(register), register));
    }

    /// Returns the joins that get registers.
    fn put_excess_joins_on_stack(&mut self, region: &Region) -> Vec<Join> {
        let mut room = Class::ALL.map(|class| self.available.of_class(class).size() - WORKING_REGISTERS);
        let mut in_registers = Vec::with_capacity(region.joins.len());
        for join in &region.joins {
            let Facts { class, bytes, needed_until, .. } = self.program[join.result];
            if room[class as usize] > 0 {
                room[class as usize] -= 1;
                in_registers.push(*join);
                continue;
            }
            let slot = self.new_slot(bytes, region.enter, needed_until.max(region.leave));
            for name in [join.current, join.result].into_iter().filter(|name| name.exists()) {
                let whereabouts = &mut self.whereabouts[name.index()];
                (whereabouts.slot, whereabouts.is_stored) = (Some(slot), true);
            }
            self.store_join(slot, join.initial, join);
        }
        in_registers
    }

    fn store_join(&mut self, slot: u32, source: Variable, join: &Join) {
        if source != join.current {
            let register = self.load(source);
            self.emit_copy(join.result, Role::Spill, moves::store(slot, register, self.program[join.result].bytes));
            self.locked = RegisterSet::EMPTY;
        }
    }

    /// The registers that the loop's own variables leave over go to the invariants that it reads,
    /// and only then to variables that merely outlive it.
    fn variables_kept_through_loop(&mut self, demand: &Demand) -> Vec<Variable> {
        let program = self.program;
        let mut invariant_counts = [0; 3];
        let mut bystanders = self.contents.occupied;
        // The keys put the heaviest invariants first, and of equals those that have a register.
        let mut invariants: Vec<(u32, u32)> = Vec::with_capacity(demand.invariants.len());
        for &(variable, weight) in &demand.invariants {
            let register = self.register_of(variable);
            invariant_counts[program[variable].class as usize] += 1;
            bystanders = register.map_or(bystanders, |register| bystanders.without(register));
            invariants.push((!(weight.saturating_mul(2) | u32::from(register.is_some())), variable.0));
        }
        invariants.sort_unstable();
        // These keys put first what would have to be stored, and then what is used soonest.
        let mut survivors: Vec<(u32, u32)> = Vec::new();
        for register in bystanders {
            let variable = self.contents.get(register);
            if !self.dies(variable) {
                let distance = self.uses.next(variable, self.position + 1) / 2;
                survivors.push((u32::from(self.is_mere_copy(register)) << 31 | distance, variable.0));
            }
        }
        survivors.sort_unstable();

        let mut room = Class::ALL.map(|class| {
            let (registers, class) = (self.available.of_class(class).size() as u32, class as usize);
            let all_fit = demand.own[class] + invariant_counts[class] <= registers;
            registers.saturating_sub(if all_fit { demand.own } else { demand.own_and_reloaded }[class])
        });
        let candidates = invariants.into_iter().chain(survivors).map(|(_, variable)| Variable(variable));
        candidates
            .filter(|&variable| {
                let room = &mut room[program[variable].class as usize];
                std::mem::replace(room, room.saturating_sub(1)) > 0
            })
            .collect()
    }

    fn arrange_for_loop(&mut self, joins: &[Join], demand: &Demand) {
        let kept = self.variables_kept_through_loop(demand);
        let mut wanted = Contents::EMPTY;
        for register in self.contents.occupied {
            let variable = self.contents.get(register);
            if kept.contains(&variable) {
                wanted.set(register, variable);
            } else if !self.dies(variable) {
                self.ensure_in_memory(variable);
            }
        }
        let mut after = wanted;
        let mut displaced = Vec::new();
        for join in joins {
            match self.register_of(join.initial).filter(|&register| !wanted.occupied.contains(register)) {
                Some(register) => {
                    wanted.set(register, join.initial);
                    self.whereabouts[join.result.index()].first_register = Some(register);
                }
                None => displaced.push((join.result, join.initial)),
            }
        }
        displaced.extend(kept.iter().filter(|&&kept| self.register_of(kept).is_none()).map(|&kept| (kept, kept)));
        for (variable, source) in displaced {
            let free = self.available.difference(wanted.occupied);
            // An invariant goes back to where the loop around this one keeps it.
            let former = self.open.last().and_then(|outer| outer.entry.find(variable));
            let register = former.filter(|&former| free.contains(former)).or_else(|| self.choose(variable, free));
            let register = register.expect("the joins were counted in the loop's demand");
            wanted.set(register, source);
            if variable == source {
                after.set(register, variable);
            } else {
                self.whereabouts[variable.index()].first_register = Some(register);
            }
        }
        self.shuffle_into(&wanted);
        self.adopt(&after);
    }

    /// Puts what each join is if the branch is skipped in its register, which the body may use
    /// meanwhile. Returns the registers that are taken after the branch.
    fn arrange_for_branch(&mut self, branch: &Region, joins: &[Join]) -> RegisterSet {
        for join in joins {
            let ends_in_branch = self.program[join.initial].needed_until <= branch.leave;
            let register = match self.register_of(join.initial) {
                Some(register) if ends_in_branch && !self.locked.contains(register) => register,
                _ => {
                    let register = self.vacate_for(join.result);
                    self.copy_into(register, join.initial);
                    register
                }
            };
            self.locked = self.locked.with(register);
            self.whereabouts[join.result.index()].first_register = Some(register);
        }
        self.listing.written = self.listing.written.union(self.locked);
        std::mem::take(&mut self.locked).union(self.contents.occupied)
    }
}
