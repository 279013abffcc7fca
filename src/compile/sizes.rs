//! Turns size expressions into the runtime's arithmetic.

use fuselift_ir::{Atom, Dim, Error, ErrorKind, Result, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::indexing::{Guard, Test, as_argument};
use crate::runtime::arithmetic::{Comparison, Instruction, Operand, Operation, Program};
use crate::runtime::plan::Slot;
use crate::runtime::variant::{Phase, Variant};
use crate::schedule::Schedule;

/// A variant without its code.
pub fn variant(schedule: &Schedule, guards: &[Guard], arguments: usize) -> Result<Variant> {
    let phases: Vec<_> = schedule.phases.iter().map(|phase| (&phase.tasks, &phase.work)).collect();
    variant_of(&phases, [&schedule.scratch_bytes, &schedule.shared_bytes], guards, arguments)
}

/// From the tasks and the work of each phase, and the bytes of its scratch and of its shared memory.
pub fn variant_of(amounts: &[(&Dim, &Dim)], bytes: [&Dim; 2], guards: &[Guard], arguments: usize) -> Result<Variant> {
    let mut sizes = Sizes::default();
    sizes.reserve(arguments);
    for Guard { value, test } in guards {
        // With the negative terms on the other side, the usual guard is one instruction.
        let negative: Dim =
            value.terms().iter().filter(|term| term.coefficient() < 0).map(|term| Dim::from(term.clone())).sum();
        let moved = if negative == 0 || negative.terms().len() < value.terms().len() {
            &negative + value.constant_term()
        } else {
            negative
        };
        let comparison = match test {
            Test::Zero => Comparison::Equal,
            Test::NotZero => Comparison::NotEqual,
            Test::NotNegative => Comparison::AtMost,
        };
        let (left, right) = (sizes.operand(&-&moved)?, sizes.operand(&(value - &moved))?);
        sizes.compare(left, comparison, right, 0);
    }
    let mut phases = Vec::new();
    for (tasks, work) in amounts {
        phases.push(Phase { tasks: sizes.operand(tasks)?, work: sizes.operand(work)? });
    }
    let (scratch_bytes, shared_bytes) = (sizes.operand(bytes[0])?, sizes.operand(bytes[1])?);
    Ok(Variant { guards: sizes.take_program(), phases, scratch_bytes, shared_bytes, code: None })
}

/// Builds programs that compute each value once. A launch's argument `k` is register `k`.
#[derive(Default)]
pub struct Sizes {
    instructions: Vec<Instruction>,
    registers: u32,
    symbols: FxHashMap<Symbol, u32>,
    computed: FxHashMap<(Operation, Operand, Operand), u32>,
    /// What has been added to those two, so that a scope can take it back.
    history: Vec<Addition>,
}

enum Addition {
    /// With the register that it had before.
    Symbol(Symbol, Option<u32>),
    Computed((Operation, Operand, Operand)),
}

/// What is computed or named in a scope is forgotten at its end, since it may not have run.
pub struct Scope(usize);

impl Sizes {
    /// Registers that the runtime sets; the first of them.
    pub fn reserve(&mut self, count: usize) -> u32 {
        self.registers += count as u32;
        self.registers - count as u32
    }

    /// The instructions so far. Later ones may use their results.
    pub fn take_program(&mut self) -> Program {
        Program { instructions: std::mem::take(&mut self.instructions), registers: self.registers as usize }
    }

    pub fn compare(&mut self, left: Operand, comparison: Comparison, right: Operand, label: u32) {
        self.instructions.push(Instruction::Require { comparison, left, right, label });
    }

    /// Makes `symbol` stand for `meaning` from here on.
    pub fn define(&mut self, symbol: &Symbol, meaning: &Dim) -> Result<()> {
        let Operand::Register(register) = self.operand(meaning)? else {
            return Err(super::internal(format!("{symbol} stands for the constant {meaning}")));
        };
        self.name(symbol, register);
        Ok(())
    }

    /// Gives the symbol a register, which something else sets.
    pub fn declare(&mut self, symbol: &Symbol) -> u32 {
        let register = self.reserve(1);
        self.name(symbol, register);
        register
    }

    pub fn name(&mut self, symbol: &Symbol, register: u32) {
        self.history.push(Addition::Symbol(symbol.clone(), self.symbols.insert(symbol.clone(), register)));
    }

    pub fn register_of(&self, symbol: &Symbol) -> Result<u32> {
        self.symbols.get(symbol).copied().ok_or_else(|| super::internal(format!("nothing binds {symbol}")))
    }

    pub fn open_scope(&self) -> Scope {
        Scope(self.history.len())
    }

    pub fn close_scope(&mut self, scope: Scope) {
        for addition in self.history.drain(scope.0..).rev() {
            match addition {
                Addition::Symbol(symbol, Some(earlier)) => self.symbols.insert(symbol, earlier),
                Addition::Symbol(symbol, None) => self.symbols.remove(&symbol),
                Addition::Computed(key) => self.computed.remove(&key),
            };
        }
    }

    pub fn compute_into(&mut self, into: u32, operation: Operation, left: Operand, right: Operand) {
        self.instructions.push(Instruction::Compute { operation, left, right, into });
    }

    pub fn assign(&mut self, into: u32, value: Operand) {
        self.compute_into(into, Operation::Add, value, Operand::Constant(0));
    }

    /// Each register gets what its operand was before any of them.
    pub fn assign_at_once(&mut self, mut moves: Vec<(u32, Operand)>) {
        let targets: FxHashSet<Operand> = moves.iter().map(|(into, _)| Operand::Register(*into)).collect();
        for (_, value) in moves.iter_mut().filter(|(_, value)| targets.contains(value)) {
            let saved = self.reserve(1);
            self.assign(saved, std::mem::replace(value, Operand::Register(saved)));
        }
        moves.into_iter().for_each(|(into, value)| self.assign(into, value));
    }

    pub fn stride_of(&mut self, slot: &Slot, axis: usize) -> Operand {
        match slot.is_strided {
            true => Operand::Register(slot.address + 1 + axis as u32),
            false => self.product(1, &slot.shape[axis + 1..]),
        }
    }

    pub fn bytes_of(&mut self, slot: &Slot) -> Operand {
        self.product(slot.dtype.size(), &slot.shape)
    }

    /// The product of the factors. Multiplied out, equal ones are one operand, but that may have too many terms.
    pub fn volume(&mut self, factors: &[Dim]) -> Result<Operand> {
        let whole: Dim = factors.iter().product();
        if !whole.is_overflowed() || factors.iter().all(|factor| factor.as_constant().is_some()) {
            return self.operand(&whole);
        }
        let factors: Vec<Operand> = factors.iter().map(|factor| self.operand(factor)).collect::<Result<_>>()?;
        Ok(self.product(1, &factors))
    }

    fn product(&mut self, first: usize, factors: &[Operand]) -> Operand {
        factors
            .iter()
            .rfold(Operand::Constant(first as i64), |so_far, &next| self.compute(Operation::Mul, next, so_far))
    }

    pub fn operand(&mut self, dim: &Dim) -> Result<Operand> {
        if dim.is_overflowed() {
            return Err(Error::new(
                ErrorKind::OverLimit,
                "a size is over the limit of 64-bit index arithmetic, or has too many terms",
            ));
        }
        let mut sum = Operand::Constant(0);
        for term in dim.terms() {
            let mut product = Operand::Constant(1);
            for atom in term.factors() {
                let factor = self.atom(atom)?;
                product = self.compute(Operation::Mul, product, factor);
            }
            product = self.compute(Operation::Mul, product, Operand::Constant(term.coefficient()));
            sum = self.compute(Operation::Add, sum, product);
        }
        Ok(self.compute(Operation::Add, sum, Operand::Constant(dim.constant_term())))
    }

    pub fn compute(&mut self, operation: Operation, left: Operand, right: Operand) -> Operand {
        match (operation, left, right) {
            (Operation::Add, Operand::Constant(0), other) | (Operation::Add, other, Operand::Constant(0)) => other,
            (Operation::Mul, Operand::Constant(1), other) | (Operation::Mul, other, Operand::Constant(1)) => other,
            (Operation::Mul, _, Operand::Constant(0)) => right,
            (Operation::Max, ..) if left == right => left,
            (_, Operand::Constant(a), Operand::Constant(b)) if let Some(value) = operation.apply(a, b) => {
                Operand::Constant(value)
            }
            _ => Operand::Register(*self.computed.entry((operation, left, right)).or_insert_with(|| {
                self.instructions.push(Instruction::Compute { operation, left, right, into: self.registers });
                self.history.push(Addition::Computed((operation, left, right)));
                self.registers += 1;
                self.registers - 1
            })),
        }
    }

    fn atom(&mut self, atom: &Atom) -> Result<Operand> {
        let (operation, left, right) = match atom {
            Atom::Symbol(symbol) if let Some(position) = as_argument(symbol) => {
                return Ok(Operand::Register(position as u32));
            }
            Atom::Symbol(symbol) if let Some(&register) = self.symbols.get(symbol) => {
                return Ok(Operand::Register(register));
            }
            Atom::Div(left, right) => (Operation::FloorDiv, left, right),
            Atom::Min(left, right) => (Operation::Min, left, right),
            Atom::Max(left, right) => (Operation::Max, left, right),
            _ => return Err(super::internal(format!("nothing binds {atom:?}"))),
        };
        let (left, right) = (self.operand(left)?, self.operand(right)?);
        Ok(self.compute(operation, left, right))
    }
}
