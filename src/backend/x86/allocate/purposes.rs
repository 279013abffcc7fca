//! For a dump, notes what each item of the listing is for.

use super::Allocator;
use crate::backend::x86::assemble::Place;
use crate::backend::x86::encode::Fields;
use crate::backend::x86::program::*;
use crate::backend::{Purpose, Role};

impl Allocator<'_> {
    /// The items without a purpose so far are for the present step.
    #[inline]
    pub(super) fn note_step(&mut self) {
        if let Some(sites) = &self.program.sites {
            let purpose = Purpose::plain(sites.steps[self.position as usize]);
            self.listing.purposes.resize(self.listing.items.len(), purpose);
        }
    }

    /// Emits an instruction that copies the variable, and so belongs to it.
    #[inline]
    pub(super) fn emit_copy(&mut self, variable: Variable, role: Role, fields: Fields<Place>) {
        if self.program.sites.is_some() {
            self.note_step();
            self.listing.purposes.push(self.purpose_of_copy(variable, role));
        }
        self.emit(fields);
    }

    /// Many statements share a constant or an argument, so one that is loaded for an instruction is that one's.
    pub(super) fn purpose_of_copy(&self, variable: Variable, role: Role) -> Purpose {
        let (Some(sites), position) = (&self.program.sites, self.position as usize) else { return Purpose::default() };
        let is_borrowed =
            self.program[variable].home != Home::Stack && matches!(self.program.steps[position], Step::Run(_));
        Purpose { site: if is_borrowed { sites.steps[position] } else { sites.variables[variable.index()] }, role }
    }
}
