//! Machine instructions over any number of variables, each assigned once, in one list.
//!
//! A position is an index into that list. Loops and branches are regions of it, which nest.

use std::ops::{Index, IndexMut};

use super::opcodes::{Flags, Opcode};
use super::registers::Class;
use crate::loops::Site;
use crate::target::Capabilities;

pub struct Program {
    pub capabilities: Capabilities,
    /// The first does nothing: position 0 defines the parameters, arguments and constants.
    pub steps: Vec<Step>,
    pub variables: Vec<Facts>,
    pub regions: Vec<Region>,
    pub constants: Vec<Constant>,
    /// The scratch, the first task and the last task.
    pub parameters: [Variable; 3],
    pub has_streaming_stores: bool,
    /// Only for a dump.
    pub sites: Option<Sites>,
}

/// The statement that each step and each variable was selected for.
#[derive(Default)]
pub struct Sites {
    pub steps: Vec<Option<Site>>,
    pub variables: Vec<Option<Site>>,
    /// That of the next ones.
    pub current: Option<Site>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable(pub u32);

impl Variable {
    /// An operand that the instruction does not have.
    pub const NONE: Variable = Variable(u32::MAX);
    /// An operand or a result that is the memory at the instruction's address.
    pub const MEMORY: Variable = Variable(u32::MAX - 1);

    pub fn exists(self) -> bool {
        self.0 < Variable::MEMORY.0
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What is known about a variable.
#[derive(Clone, Copy, Debug)]
pub struct Facts {
    pub class: Class,
    /// How much of its register matters.
    pub bytes: u8,
    pub home: Home,
    pub defined: u32,
    /// Counted when dead code is removed.
    pub use_count: u32,
    /// The last position that needs it: a use, or the end of a loop that may use it again. 0 if none.
    pub needed_until: u32,
    /// The result of a join that it flows into, and whose register would save a move.
    pub hint: Variable,
}

/// Where a variable is when it is not in a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    Stack,
    Argument(u32),
    /// An index into [`Program::constants`].
    Constant(u32),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Constant {
    /// These 8 bytes, over and over.
    Repeated(u64),
    /// A whole register's bytes.
    Table(Vec<u8>),
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Nothing,
    Run(Instruction),
    /// The start of this region.
    Enter(u32),
    Leave(u32),
    /// Returns the status if the flags say so.
    Fail(Flags, u32),
}

/// The opcode's layout says what the operands mean. Flags are read by the step after the one that
/// sets them, and nothing that the allocator puts between the two changes them.
#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub opcode: Opcode,
    /// The vector length in bytes: 16, 32 or 64.
    pub length: u8,
    pub broadcast: bool,
    pub result: Variable,
    pub operands: [Variable; 3],
    pub address: Address,
    pub immediate: i32,
}

#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub base: Variable,
    pub index: Variable,
    pub scale: u8,
    pub offset: i32,
}

pub struct Region {
    pub kind: RegionKind,
    /// The flags on entry that skip it.
    pub skip: Option<Flags>,
    pub joins: Vec<Join>,
    pub enter: u32,
    pub leave: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegionKind {
    /// Runs again while the flags at its end say so.
    Loop(Flags),
    Branch,
    RareBranch,
}

/// One place that holds `initial` on entering a region, `next` at its end, and `result` after it.
#[derive(Clone, Copy, Debug)]
pub struct Join {
    pub initial: Variable,
    /// Its name inside a loop; a branch has none.
    pub current: Variable,
    /// Never the `current` of another join of this loop.
    pub next: Variable,
    pub result: Variable,
}

impl Instruction {
    pub fn new(opcode: Opcode, bytes: usize, first: Variable, second: Variable) -> Instruction {
        Instruction {
            opcode,
            length: bytes.max(16) as u8,
            broadcast: false,
            result: Variable::NONE,
            operands: [first, second, Variable::NONE],
            address: Address { base: Variable::NONE, index: Variable::NONE, scale: 1, offset: 0 },
            immediate: 0,
        }
    }

    pub fn third(mut self, third: Variable) -> Instruction {
        self.operands[2] = third;
        self
    }

    pub fn immediate(self, immediate: impl Into<i32>) -> Instruction {
        Instruction { immediate: immediate.into(), ..self }
    }

    pub fn at(self, address: Address) -> Instruction {
        Instruction { address, ..self }
    }

    pub fn has_address(&self) -> bool {
        self.address.base.exists()
    }

    /// The operands and the parts of the address, whether they exist or not.
    pub fn inputs(&self) -> [Variable; 5] {
        let [first, second, third] = self.operands;
        [first, second, third, self.address.base, self.address.index]
    }
}

impl Region {
    pub fn is_loop(&self) -> bool {
        matches!(self.kind, RegionKind::Loop(_))
    }
}

impl Step {
    pub fn for_each_use(&self, regions: &[Region], mut visit: impl FnMut(Variable)) {
        match *self {
            Step::Run(ref instruction) => {
                for &input in &instruction.inputs() {
                    if input.exists() {
                        visit(input);
                    }
                }
            }
            Step::Enter(region) => regions[region as usize].joins.iter().for_each(|join| visit(join.initial)),
            Step::Leave(region) => regions[region as usize].joins.iter().for_each(|join| visit(join.next)),
            Step::Nothing | Step::Fail(..) => {}
        }
    }
}

impl Index<Variable> for Program {
    type Output = Facts;

    fn index(&self, variable: Variable) -> &Facts {
        &self.variables[variable.index()]
    }
}

impl IndexMut<Variable> for Program {
    fn index_mut(&mut self, variable: Variable) -> &mut Facts {
        &mut self.variables[variable.index()]
    }
}

impl Program {
    pub fn has_avx512(&self) -> bool {
        self.capabilities.vector_bytes == 64
    }

    /// The instruction whose result this is.
    pub fn definition(&self, variable: Variable) -> Option<&Instruction> {
        match &self.steps[self[variable].defined as usize] {
            Step::Run(instruction) => Some(instruction),
            _ => None,
        }
    }

    /// The 8 bytes that a constant repeats.
    pub fn repeated_bits(&self, variable: Variable) -> Option<u64> {
        let Home::Constant(constant) = self[variable].home else { return None };
        match self.constants[constant as usize] {
            Constant::Repeated(bits) => Some(bits),
            Constant::Table(_) => None,
        }
    }
}
