//! Plans in a module. Each number that refers to a register, a check, a block or an input is checked as it is read.

use std::sync::Arc;

use fuselift_ir::{Constraint, MAX_RANK, Result, Signature};

use super::wire::{Limits, Reader, Stored, Writer, numbered, out_of_range, require};
use crate::runtime::arithmetic::{Comparison, Instruction, Operand, Operation, Program};
use crate::runtime::plan::{Binding, Bound, Plan, Slot};
use crate::runtime::step::{Launch, Step};

/// A slot takes a few bytes, and has a register for each of its strides.
const REGISTERS_FOR_A_BYTE: usize = MAX_RANK;

impl Stored for Plan {
    fn write(&self, writer: &mut Writer) {
        writer.put(&*self.signature).put(&self.checks).put(&self.registers()).put(&self.blocks);
        writer.put(&self.inputs).put(&self.outputs).put(&self.output_blocks).put(&self.bindings);
        writer.put(&self.input_sizes).put(&self.sizes).put(&self.constants.len());
        self.constants.iter().for_each(|(register, bytes)| _ = writer.put(&Register(*register)).put(bytes));
        let writes: Vec<_> = self.writes.iter().map(|&step| (step != usize::MAX).then_some(step)).collect();
        writer.put(&self.temporaries).put(&self.arena_bytes).put(&self.steps).put(&self.last_reads).put(&writes);
    }

    fn read(reader: &mut Reader) -> Result<Plan> {
        let (signature, checks): (Signature, Vec<Constraint>) = reader.read()?;
        let (registers, blocks) = (register_count(reader)?, reader.count(1, "the count of blocks")?);
        reader.limits = Limits { registers, labels: checks.len(), blocks };
        let plan = Plan {
            signature: signature.into(),
            checks,
            blocks,
            inputs: reader.read()?,
            outputs: reader.read()?,
            output_blocks: reader.read()?,
            bindings: reader.read()?,
            input_sizes: reader.read()?,
            sizes: reader.read()?,
            constants: reader.list(|reader| Ok((register(reader)?, reader.read()?)))?,
            temporaries: reader.read()?,
            arena_bytes: reader.read()?,
            steps: reader.read()?,
            last_reads: reader.read()?,
            writes: reader.list(|reader| Ok(reader.read::<Option<usize>>()?.unwrap_or(usize::MAX)))?,
        };
        let (inputs, outputs) = (plan.signature.inputs.len(), plan.signature.outputs.len());
        require([plan.inputs.len(), plan.last_reads.len()] == [inputs; 2], "the count of inputs")?;
        let counts = [plan.outputs.len(), plan.output_blocks.len(), plan.writes.len()];
        require(counts == [outputs; 3], "the count of outputs")?;
        require(plan.bindings.iter().all(|binding| binding.input < inputs), "an input")?;
        require(plan.inputs.iter().all(|slot| slot.is_strided), "a kind of input")?;
        let is_placed = |(slot, block): (&Slot, &Option<usize>)| match block {
            Some(block) => *block < blocks && !slot.is_strided,
            None => slot.is_strided,
        };
        require(plan.outputs.iter().zip(&plan.output_blocks).all(is_placed), "the block of an output")?;
        Ok(plan)
    }
}

fn register_count(reader: &mut Reader) -> Result<usize> {
    let count = reader.count(REGISTERS_FOR_A_BYTE, "the count of registers")?;
    require(u32::try_from(count).is_ok(), "the count of registers").map(|()| count)
}

struct Register(u32);

impl Stored for Register {
    fn write(&self, writer: &mut Writer) {
        writer.number(self.0.into());
    }

    fn read(reader: &mut Reader) -> Result<Register> {
        Ok(Register(reader.below(reader.limits.registers, "a register")? as u32))
    }
}

fn register(reader: &mut Reader) -> Result<u32> {
    reader.read().map(|Register(number)| number)
}

/// 0 and a constant, or one more than a register.
impl Stored for Operand {
    fn write(&self, writer: &mut Writer) {
        match *self {
            Operand::Constant(value) => writer.number(0).put(&value),
            Operand::Register(number) => writer.number(u64::from(number) + 1),
        };
    }

    fn read(reader: &mut Reader) -> Result<Operand> {
        Ok(match reader.below(reader.limits.registers + 1, "a register")? {
            0 => Operand::Constant(reader.read()?),
            number => Operand::Register(number as u32 - 1),
        })
    }
}

numbered!(Operation: 0 Add, 1 Mul, 2 FloorDiv, 3 Min, 4 Max);
numbered!(Comparison: 0 Equal, 1 NotEqual, 2 AtMost);

impl Stored for Instruction {
    fn write(&self, writer: &mut Writer) {
        match self {
            Instruction::Compute { operation, left, right, into } => {
                writer.number(0).put(operation).put(left).put(right).put(&Register(*into))
            }
            Instruction::Require { comparison, left, right, label } => {
                writer.number(1).put(comparison).put(left).put(right).number((*label).into())
            }
        };
    }

    fn read(reader: &mut Reader) -> Result<Instruction> {
        Ok(match reader.number()? {
            0 => {
                let (operation, (left, right)) = reader.read()?;
                Instruction::Compute { operation, left, right, into: register(reader)? }
            }
            1 => {
                let (comparison, (left, right)) = reader.read()?;
                let label = reader.below(reader.limits.labels, "a check")? as u32;
                Instruction::Require { comparison, left, right, label }
            }
            _ => return out_of_range("a kind of instruction"),
        })
    }
}

impl Stored for Program {
    fn write(&self, writer: &mut Writer) {
        writer.put(&self.instructions);
    }

    fn read(reader: &mut Reader) -> Result<Program> {
        Ok(Program { instructions: reader.read()?, registers: reader.limits.registers })
    }
}

impl Stored for Slot {
    fn write(&self, writer: &mut Writer) {
        writer.put(&self.dtype).put(&self.shape).put(&Register(self.address)).put(&self.is_strided);
    }

    fn read(reader: &mut Reader) -> Result<Slot> {
        let (dtype, shape) = reader.read()?;
        let slot = Slot { dtype, shape, address: register(reader)?, is_strided: reader.read()? };
        require(slot.shape.len() <= MAX_RANK, "a rank")?;
        let last = slot.address as usize + if slot.is_strided { slot.shape.len() } else { 0 };
        require(last < reader.limits.registers, "a register").map(|()| slot)
    }
}

impl Stored for Binding {
    fn write(&self, writer: &mut Writer) {
        writer.put(&Register(self.register)).put(&self.input).put(&match self.from {
            Bound::Axis(axis) => (false, axis),
            Bound::Element(position) => (true, position),
        });
    }

    fn read(reader: &mut Reader) -> Result<Binding> {
        let (register, input, (is_element, at)) = (register(reader)?, reader.read()?, reader.read()?);
        Ok(Binding { register, input, from: if is_element { Bound::Element(at) } else { Bound::Axis(at) } })
    }
}

impl Stored for Step {
    fn write(&self, writer: &mut Writer) {
        match self {
            Step::Launch(launch) => writer.number(0).put(launch),
            Step::Compute(program) => writer.number(1).put(program),
            Step::Read { dtype, address, into } => writer.number(2).put(dtype).put(address).put(&Register(*into)),
            Step::Allocate { block, bytes, kept, into } => {
                writer.number(3).put(block).put(bytes).put(kept).put(&Register(*into))
            }
            Step::Branch { condition, arms } => writer.number(4).put(condition).put(&arms[0]).put(&arms[1]),
            Step::Loop { condition, body } => writer.number(5).put(&Register(*condition)).put(body),
            Step::Callback(_) => unreachable!("a plan that is made ahead of time has no callback"),
        };
    }

    fn read(reader: &mut Reader) -> Result<Step> {
        Ok(match reader.number()? {
            0 => Step::Launch(reader.read()?),
            1 => Step::Compute(reader.read()?),
            2 => Step::Read { dtype: reader.read()?, address: reader.read()?, into: register(reader)? },
            3 => {
                let block = reader.read()?;
                if let Operand::Constant(block) = block {
                    require(usize::try_from(block).is_ok_and(|block| block < reader.limits.blocks), "a block")?;
                }
                Step::Allocate { block, bytes: reader.read()?, kept: reader.read()?, into: register(reader)? }
            }
            4 => Step::Branch { condition: reader.read()?, arms: [reader.read()?, reader.read()?] },
            5 => Step::Loop { condition: register(reader)?, body: reader.read()? },
            _ => return out_of_range("a kind of step"),
        })
    }
}

/// The number of its kernel is checked once the code has been read.
impl Stored for Launch {
    fn write(&self, writer: &mut Writer) {
        writer.put(&self.kernel).put(&self.arguments).put(&self.failures).list(&self.nodes);
    }

    fn read(reader: &mut Reader) -> Result<Launch> {
        let (kernel, arguments, failures) = (reader.read()?, reader.read()?, reader.read()?);
        let nodes: Vec<Arc<str>> = reader.read()?;
        let launch = Launch { kernel, arguments, failures, in_place: Vec::new(), nodes: nodes.into() };
        require(!launch.arguments.is_empty(), "the count of a launch's arguments").map(|()| launch)
    }
}
