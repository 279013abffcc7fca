//! Turns size expressions into the runtime's arithmetic.

use fuselift_ir::{Atom, Dim, Error, ErrorKind, Result, Symbol};
use rustc_hash::FxHashMap;

use crate::indexing::{Guard, Test, as_argument};
use crate::runtime::arithmetic::{Comparison, Instruction, Operand, Operation, Program};
use crate::runtime::variant::{Phase, Variant};
use crate::schedule::Schedule;

/// A variant without its code.
pub fn variant(schedule: &Schedule, guards: &[Guard], arguments: usize) -> Result<Variant> {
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
        sizes.require(&-&moved, comparison, &(value - &moved), 0)?;
    }
    let mut phases = Vec::new();
    for phase in &schedule.phases {
        phases.push(Phase { tasks: sizes.operand(&phase.tasks)?, work: sizes.operand(&phase.work)? });
    }
    let (scratch_bytes, shared_bytes) =
        (sizes.operand(&schedule.scratch_bytes)?, sizes.operand(&schedule.shared_bytes)?);
    Ok(Variant { guards: sizes.take_program(), phases, scratch_bytes, shared_bytes, code: None })
}

/// Builds programs that compute each value once. A launch's argument `k` is register `k`.
#[derive(Default)]
pub struct Sizes {
    instructions: Vec<Instruction>,
    registers: u32,
    pub symbols: FxHashMap<Symbol, u32>,
    computed: FxHashMap<(Operation, Operand, Operand), u32>,
}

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

    pub fn require(&mut self, left: &Dim, comparison: Comparison, right: &Dim, label: u32) -> Result<()> {
        let (left, right) = (self.operand(left)?, self.operand(right)?);
        self.instructions.push(Instruction::Require { comparison, left, right, label });
        Ok(())
    }

    /// Makes `symbol` stand for `meaning` from here on.
    pub fn define(&mut self, symbol: &Symbol, meaning: &Dim) -> Result<()> {
        let Operand::Register(register) = self.operand(meaning)? else {
            return Err(super::internal(format!("{symbol} stands for the constant {meaning}")));
        };
        self.symbols.insert(symbol.clone(), register);
        Ok(())
    }

    pub fn operand(&mut self, dim: &Dim) -> Result<Operand> {
        if dim.is_overflowed() {
            return Err(Error::new(ErrorKind::OverLimit, "a size is over the limit of 64-bit index arithmetic"));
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
            (Operation::Max, ..) if left == right => left,
            (_, Operand::Constant(a), Operand::Constant(b)) if let Some(value) = operation.apply(a, b) => {
                Operand::Constant(value)
            }
            _ => Operand::Register(*self.computed.entry((operation, left, right)).or_insert_with(|| {
                self.instructions.push(Instruction::Compute { operation, left, right, into: self.registers });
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
