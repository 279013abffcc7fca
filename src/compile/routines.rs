//! Makes the machine code of a routine on demand, as `Jit` does for a fused kernel.

use fuselift_ir::{Dim, Result};

use super::{Jit, sizes};
use crate::backend::Emitter;
use crate::cache::{Key, Subject};
use crate::indexing::{Facts, Guard};
use crate::loops::Function;
use crate::loops::routine::{Routine, Specialised};
use crate::runtime::variant::Variant;

impl Jit {
    /// The routine with this kernel number, unless that is a fused kernel's.
    pub(super) fn routine(&self, kernel: usize) -> Option<Routine> {
        Some(self.routines[kernel.checked_sub(self.kernels.len())?].routine)
    }

    pub(super) fn routine_variant(&self, kernel: usize, routine: Routine, arguments: &[i64]) -> Result<Variant> {
        let (emitter, features, max_lanes) = (self.emitter, self.features, self.max_lanes);
        let (specialised, guards) = self.specialise_routine(routine, arguments, emitter);
        self.note_miss(kernel, arguments, &guards, false);
        let Some(own) = specialised else { return sizes::variant_of(&[], [&Dim::ZERO; 2], &guards, arguments.len()) };
        let bytes = [&own.scratch_bytes, &Dim::ZERO];
        let variant = sizes::variant_of(&[(&own.tasks, &own.work)], bytes, &guards, arguments.len())?;
        let key = Key { kernel: Subject::Routine(routine), guards, in_place: false, emitter, features, max_lanes };
        let code = self.code(kernel, key, || self.lower_routine(&own, emitter))?;
        Ok(Variant { code: Some(code), ..variant })
    }

    pub(super) fn specialise_routine(
        &self,
        routine: Routine,
        arguments: &[i64],
        emitter: Emitter,
    ) -> (Option<Specialised>, Vec<Guard>) {
        let facts = Facts::from_example(arguments);
        (routine.specialise(&facts, emitter.capabilities(self.features), self.max_lanes), facts.into_guards())
    }

    pub(super) fn lower_routine(&self, specialised: &Specialised, emitter: Emitter) -> Result<Function> {
        let capabilities = emitter.capabilities(self.features);
        super::verified(specialised.lower(capabilities), capabilities, specialised)
    }
}
