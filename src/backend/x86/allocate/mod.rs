//! Register allocation, in one walk over the program that keeps its order.
//!
//! - A variable that loses its register is stored once, straight after its definition. So no path
//!   needs to know what another has stored, and no loop stores what it did not compute. Only a rare
//!   branch stores for itself, as it begins.
//! - Constants and arguments are never stored, and are loaded only if an instruction needs a
//!   register, or if one is to spare for a whole loop or for a burst of uses.
//! - Each region ends with the registers as they were when it began.

mod demand;
mod instructions;
mod moves;
mod purposes;
mod regions;

use super::assemble::{Item, Label, Listing, Place, Spill};
use super::encode::Fields;
use super::frame::{ARGUMENTS, PARAMETERS, PRESERVED, Slot};
use super::liveness::Uses;
use super::program::*;
use super::registers::*;
use crate::backend::Role;

pub fn allocate(program: &Program, uses: Uses) -> Listing {
    let available = RegisterSet::range(Class::General, 0, 16)
        .without(RSP)
        .without(ARGUMENTS)
        .union(RegisterSet::range(Class::Mask, 1, 8))
        .union(RegisterSet::range(Class::Vector, 0, program.capabilities.vector_registers));
    let mut allocator = Allocator {
        program,
        uses,
        demands: demand::measure_loops(program),
        listing: Listing {
            items: Vec::with_capacity(program.steps.len() * 5 / 4),
            has_streaming_stores: program.has_streaming_stores,
            ..Listing::default()
        },
        position: 0,
        available,
        contents: Contents::EMPTY,
        locked: RegisterSet::EMPTY,
        whereabouts: vec![Whereabouts::default(); program.variables.len()],
        pooled: vec![[None; 2]; program.constants.len()],
        open: Vec::new(),
    };
    for (parameter, register) in program.parameters.into_iter().zip(PARAMETERS) {
        allocator.define(parameter, register);
    }
    allocator.release_dead();
    for (position, step) in (0..).zip(&program.steps) {
        allocator.position = position;
        match *step {
            Step::Nothing => {}
            Step::Run(ref instruction) => allocator.instruction(instruction),
            Step::Enter(region) => allocator.enter(region as usize),
            Step::Leave(_) => allocator.leave(),
            Step::Fail(flags, status) => allocator.listing.items.push(Item::Fail(flags, status)),
        }
        allocator.note_step();
    }
    allocator.listing
}

struct Allocator<'a> {
    program: &'a Program,
    uses: Uses,
    /// For each region.
    demands: Vec<demand::Demand>,
    listing: Listing,
    position: u32,
    available: RegisterSet,
    contents: Contents,
    /// Registers that the current instruction has claimed.
    locked: RegisterSet,
    whereabouts: Vec<Whereabouts>,
    /// For each constant, its places in the narrow and the wide pool.
    pooled: Vec<[Option<u32>; 2]>,
    /// The regions around the position, the outermost first.
    open: Vec<OpenRegion<'a>>,
}

/// Which variable each register holds.
#[derive(Clone, Copy)]
struct Contents {
    variables: [Variable; REGISTER_COUNT],
    occupied: RegisterSet,
}

#[derive(Clone, Copy, Default)]
struct Whereabouts {
    register: Option<Register>,
    /// The register that it is defined in. For the result of a join, known from the region's start.
    first_register: Option<Register>,
    /// The index of the item after its definition.
    first_item: u32,
    slot: Option<u32>,
    /// Whether its slot is valid wherever it is visible.
    is_stored: bool,
    /// The start of the last rare branch that stored it.
    stored_by_branch: u32,
}

struct OpenRegion<'a> {
    region: &'a Region,
    /// The registers at the top of its body.
    entry: Contents,
    /// The index of the body's first item.
    first_item: u32,
    /// The registers that hold something again at its end.
    reserved: RegisterSet,
    head: Label,
    exit: Label,
    is_out_of_line: bool,
}

impl Contents {
    const EMPTY: Contents = Contents { variables: [Variable::NONE; REGISTER_COUNT], occupied: RegisterSet::EMPTY };

    fn get(&self, register: Register) -> Variable {
        self.variables[register.index()]
    }

    fn set(&mut self, register: Register, variable: Variable) {
        self.variables[register.index()] = variable;
        self.occupied = self.occupied.with(register);
    }

    fn clear(&mut self, register: Register) {
        self.variables[register.index()] = Variable::NONE;
        self.occupied = self.occupied.without(register);
    }

    fn find(&self, variable: Variable) -> Option<Register> {
        self.occupied.into_iter().find(|&register| self.get(register) == variable)
    }
}

impl Allocator<'_> {
    fn emit(&mut self, fields: Fields<Place>) {
        self.listing.items.push(Item::Instruction(fields));
    }

    fn register_of(&self, variable: Variable) -> Option<Register> {
        self.whereabouts.get(variable.index())?.register
    }

    /// Whether nothing after this position needs it.
    fn dies(&self, variable: Variable) -> bool {
        self.program[variable].needed_until <= self.position
    }

    fn is_in_memory(&self, variable: Variable) -> bool {
        self.program[variable].home != Home::Stack || self.whereabouts[variable.index()].is_stored
    }

    /// Whether taking this register costs neither a store nor a load at the end of the region.
    fn is_mere_copy(&self, register: Register) -> bool {
        let variable = self.contents.get(register);
        self.is_in_memory(variable) && self.open.last().is_none_or(|open| open.entry.get(register) != variable)
    }

    fn hinted_register(&self, variable: Variable) -> Option<Register> {
        self.whereabouts.get(self.program[variable].hint.index())?.first_register
    }

    fn bind(&mut self, variable: Variable, register: Register) {
        self.contents.set(register, variable);
        self.whereabouts[variable.index()].register = Some(register);
        self.listing.written = self.listing.written.with(register);
    }

    /// The last item has put a new variable in this register.
    fn define(&mut self, variable: Variable, register: Register) {
        self.bind(variable, register);
        let whereabouts = &mut self.whereabouts[variable.index()];
        whereabouts.first_register = Some(register);
        whereabouts.first_item = self.listing.items.len() as u32;
    }

    fn release(&mut self, register: Register) {
        if let Some(whereabouts) = self.whereabouts.get_mut(self.contents.get(register).index()) {
            whereabouts.register = None;
        }
        self.contents.clear(register);
    }

    fn release_dead(&mut self) {
        for register in self.contents.occupied {
            if self.dies(self.contents.get(register)) {
                self.release(register);
            }
        }
    }

    /// The best of some free registers for a variable.
    fn choose(&self, variable: Variable, free: RegisterSet) -> Option<Register> {
        let free = free.of_class(self.program[variable].class);
        let unreserved = free.difference(self.open.last().map_or(RegisterSet::EMPTY, |open| open.reserved));
        let needs_saving = PRESERVED.difference(self.listing.written);
        self.hinted_register(variable)
            .filter(|&hinted| free.contains(hinted))
            .or(unreserved.difference(needs_saving).first())
            .or(unreserved.first())
            .or(free.first())
    }

    fn free_registers(&self) -> RegisterSet {
        self.available.difference(self.locked).difference(self.contents.occupied)
    }

    /// The register to give a variable: an empty one, or else a mere copy's before any other, and
    /// among equals the one that is next used last.
    fn cheapest_register(&mut self, variable: Variable) -> Register {
        if let Some(register) = self.choose(variable, self.free_registers()) {
            return register;
        }
        let candidates = self.available.of_class(self.program[variable].class).difference(self.locked);
        let copies =
            candidates.filter(|&register| self.is_mere_copy(register)).fold(RegisterSet::EMPTY, RegisterSet::with);
        (if copies == RegisterSet::EMPTY { candidates } else { copies })
            .max_by_key(|&register| self.uses.next(self.contents.get(register), self.position + 1))
            .expect("an instruction has fewer operands than a class has registers")
    }

    fn vacate(&mut self, register: Register) {
        let variable = self.contents.get(register);
        if variable.exists() {
            self.ensure_in_memory(variable);
            self.release(register);
        }
    }

    fn vacate_for(&mut self, variable: Variable) -> Register {
        let register = self.cheapest_register(variable);
        self.vacate(register);
        register
    }

    /// Puts the variable in a register, if it is not in one, and locks that.
    fn load(&mut self, variable: Variable) -> Register {
        let register = self.register_of(variable).unwrap_or_else(|| {
            let register = self.vacate_for(variable);
            self.copy_into(register, variable);
            self.bind(variable, register);
            register
        });
        self.locked = self.locked.with(register);
        register
    }

    fn ensure_in_memory(&mut self, variable: Variable) {
        if self.is_in_memory(variable) {
            return;
        }
        let facts = self.program[variable];
        let slot = self.whereabouts[variable.index()].slot;
        let slot = slot.unwrap_or_else(|| self.new_slot(facts.bytes, facts.defined, facts.needed_until));
        let whereabouts = &mut self.whereabouts[variable.index()];
        whereabouts.slot = Some(slot);
        let is_rare = |open: &&OpenRegion| open.region.kind == RegionKind::RareBranch;
        let (before, register) = match self.open.iter().filter(is_rare).find(|open| open.region.enter > facts.defined) {
            Some(branch) if whereabouts.stored_by_branch == branch.region.enter => return,
            Some(branch) => {
                whereabouts.stored_by_branch = branch.region.enter;
                (branch.first_item, branch.entry.find(variable))
            }
            None => {
                whereabouts.is_stored = true;
                (whereabouts.first_item, whereabouts.first_register)
            }
        };
        let register = register.expect("a variable stays in a register until it is stored");
        let (store, purpose) = (moves::store(slot, register, facts.bytes), self.purpose_of_copy(variable, Role::Spill));
        self.listing.spills.push(Spill { before, store, purpose });
    }

    fn new_slot(&mut self, bytes: u8, from: u32, until: u32) -> u32 {
        self.listing.slots.push(Slot { bytes, from, until });
        self.listing.slots.len() as u32 - 1
    }
}
