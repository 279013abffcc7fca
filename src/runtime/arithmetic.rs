//! Size arithmetic as data: straight-line code over a file of i64 registers.

use std::fmt;

use fuselift_ir::Dim;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Constant(i64),
    Register(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Add,
    Mul,
    FloorDiv,
    Min,
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Equal,
    NotEqual,
    AtMost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instruction {
    Compute {
        operation: Operation,
        left: Operand,
        right: Operand,
        into: u32,
    },
    /// Stops the program unless the comparison holds. `label` tells the caller which one it was.
    Require {
        comparison: Comparison,
        left: Operand,
        right: Operand,
        label: u32,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    pub instructions: Vec<Instruction>,
    /// How many it uses, those that are set before it runs included.
    pub registers: usize,
}

pub enum Stop {
    Overflow,
    Unmet { label: u32, left: i64, right: i64 },
}

impl Operand {
    #[inline]
    pub fn get(self, registers: &[i64]) -> i64 {
        match self {
            Operand::Constant(value) => value,
            Operand::Register(register) => registers[register as usize],
        }
    }
}

impl Operation {
    /// `None` if it overflows.
    #[inline]
    pub fn apply(self, left: i64, right: i64) -> Option<i64> {
        match self {
            Operation::Add => left.checked_add(right),
            Operation::Mul => left.checked_mul(right),
            // Most divisors are lane counts and task sizes, and a division takes as long as ten other steps.
            Operation::FloorDiv if right > 0 && right & (right - 1) == 0 => Some(left >> right.trailing_zeros()),
            Operation::FloorDiv => Dim::floor_div_values(left, right),
            Operation::Min => Some(left.min(right)),
            Operation::Max => Some(left.max(right)),
        }
    }
}

impl Program {
    #[inline]
    pub fn run(&self, registers: &mut [i64]) -> Result<(), Stop> {
        for instruction in &self.instructions {
            match *instruction {
                Instruction::Compute { operation, left, right, into } => {
                    let result = operation.apply(left.get(registers), right.get(registers));
                    registers[into as usize] = result.ok_or(Stop::Overflow)?;
                }
                Instruction::Require { comparison, left, right, label } => {
                    let (left, right) = (left.get(registers), right.get(registers));
                    let holds = match comparison {
                        Comparison::Equal => left == right,
                        Comparison::NotEqual => left != right,
                        Comparison::AtMost => left <= right,
                    };
                    if !holds {
                        return Err(Stop::Unmet { label, left, right });
                    }
                }
            }
        }
        Ok(())
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Operand::Constant(value) => write!(f, "{value}"),
            Operand::Register(register) => write!(f, "r{register}"),
        }
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Instruction::Compute { operation, left, right, into } => match operation {
                Operation::Add => write!(f, "r{into} = {left} + {right}"),
                Operation::Mul => write!(f, "r{into} = {left} * {right}"),
                Operation::FloorDiv => write!(f, "r{into} = {left} // {right}"),
                Operation::Min => write!(f, "r{into} = min({left}, {right})"),
                Operation::Max => write!(f, "r{into} = max({left}, {right})"),
            },
            Instruction::Require { comparison, left, right, .. } => match comparison {
                Comparison::Equal => write!(f, "require {left} == {right}"),
                Comparison::NotEqual => write!(f, "require {left} != {right}"),
                Comparison::AtMost => write!(f, "require {left} <= {right}"),
            },
        }
    }
}
