//! The plan of a function, as plain data, and how a call's arguments are bound to it.
//!
//! Every address, stride and size of a call lives in one file of registers.

use std::cmp::Ordering;
use std::sync::Arc;

use fuselift_ir::{Constraint, DType, Error, ErrorKind, Literal, Result, Signature, TensorType};

use super::arithmetic::{Operand, Program, Stop};
use super::invalid;
use super::layout::{Layout, Sizes, for_each_axis};
use super::step::Step;
use super::view::View;

/// A longer formula says less than the sizes that go into it.
const LONGEST_SHOWN_CHECK: u32 = 12;

pub struct Plan {
    pub signature: Arc<Signature>,
    pub inputs: Vec<Slot>,
    pub outputs: Vec<Slot>,
    /// For each output whose shape is known only afterwards, the block that the steps leave it in, dense.
    pub output_blocks: Vec<Option<usize>>,
    /// Where each symbol gets its value.
    pub bindings: Vec<Binding>,
    /// Computes the inputs' shapes from the symbols.
    pub input_sizes: Program,
    /// Checks the constraints on the inputs, and computes the sizes that the first steps need.
    pub sizes: Program,
    /// What the label of each check means.
    pub checks: Vec<Constraint>,
    /// Each tensor constant, and the register of its address.
    pub constants: Vec<(u32, Literal)>,
    /// Each temporary, and its offset in the arena.
    pub temporaries: Vec<(Slot, Operand)>,
    pub arena_bytes: Operand,
    /// How many blocks of memory the steps allocate.
    pub blocks: usize,
    pub steps: Vec<Step>,
    /// For each input, the last step that reads it.
    pub last_reads: Vec<Option<usize>>,
    /// For each output, the first step that writes it; `usize::MAX` if it is in a block.
    pub writes: Vec<usize>,
}

/// A tensor of a call.
#[derive(Clone)]
pub struct Slot {
    pub dtype: DType,
    pub shape: Vec<Operand>,
    /// The register of its address.
    pub address: u32,
    /// Whether the registers of its strides follow, as for the caller's tensors. Else it is dense.
    pub is_strided: bool,
}

pub struct Binding {
    pub register: u32,
    pub input: usize,
    pub from: Bound,
}

#[derive(Clone, Copy)]
pub enum Bound {
    /// The size of this axis.
    Axis(usize),
    /// The element at this row-major position.
    Element(usize),
}

/// How an output may use an input's memory.
pub enum Overwriting {
    /// In any way.
    AfterLastRead,
    /// Element for element, by a variant of this step that runs in place.
    InPlace { step: usize },
}

impl Plan {
    pub fn registers(&self) -> usize {
        self.sizes.registers
    }

    /// Whether every size and launch of a call is known from its inputs' shapes and host values.
    pub fn is_foreseen(&self) -> bool {
        self.steps.iter().all(Step::is_foreseen)
    }

    #[inline]
    pub fn has_late_outputs(&self) -> bool {
        self.blocks > 0 && self.output_blocks.iter().any(Option::is_some)
    }

    #[inline]
    pub fn check_input_count(&self, given: usize) -> Result<()> {
        match given == self.inputs.len() {
            true => Ok(()),
            false => Err(self.wrong_count("inputs", self.signature.inputs.iter().map(|input| &input.name), given)),
        }
    }

    /// Checks the inputs, and computes every size of the call.
    #[inline]
    pub fn bind_inputs(&self, inputs: &[View], registers: &mut [i64]) -> Result<()> {
        let declared = &self.signature.inputs;
        self.check_input_count(inputs.len())?;
        for binding in &self.bindings {
            let (given, input) = (&inputs[binding.input], &declared[binding.input]);
            let value = match binding.from {
                Bound::Axis(axis) => given.shape().get(axis).map(|&size| size as i64),
                Bound::Element(position) => given.integer_at(position),
            };
            registers[binding.register as usize] = value.ok_or_else(|| {
                mismatch("input", &input.name, &input.ty, given.layout(), None::<std::iter::Empty<i64>>)
            })?;
        }
        self.input_sizes.run(registers).map_err(|stop| self.stopped(stop, registers))?;
        for (position, (given, slot)) in inputs.iter().zip(&self.inputs).enumerate() {
            if !slot.bind(given.layout(), registers) {
                let input = &declared[position];
                return Err(mismatch("input", &input.name, &input.ty, given.layout(), Some(slot.sizes(registers))));
            }
        }
        self.sizes.run(registers).map_err(|stop| self.stopped(stop, registers))
    }

    #[inline]
    pub fn bind_outputs<'a>(
        &self,
        outputs: impl ExactSizeIterator<Item = &'a Layout>,
        registers: &mut [i64],
    ) -> Result<()> {
        let declared = &self.signature.outputs;
        if outputs.len() != declared.len() {
            return Err(self.wrong_count("outputs", declared.iter().map(|output| &output.name), outputs.len()));
        }
        for (position, (given, slot)) in outputs.zip(&self.outputs).enumerate() {
            if slot.is_strided && !slot.bind(given, registers) {
                return Err(self.wrong_output(position, given, slot.sizes(registers)));
            }
        }
        Ok(())
    }

    #[cold]
    pub fn wrong_output(&self, position: usize, given: &Layout, wanted: impl Iterator<Item = i64>) -> Error {
        let output = &self.signature.outputs[position];
        mismatch("output", &output.name, &output.ty, given, Some(wanted))
    }

    /// Sets the addresses of the constants and the temporaries.
    #[inline]
    pub fn bind_memory(&self, arena: *mut u8, registers: &mut [i64]) {
        for (register, literal) in &self.constants {
            registers[*register as usize] = literal.bytes().as_ptr().expose_provenance() as i64;
        }
        for (slot, offset) in &self.temporaries {
            registers[slot.address as usize] = arena.expose_provenance() as i64 + offset.get(registers);
        }
    }

    /// `None` if the output would destroy what is still to be read.
    pub fn overwriting(&self, input: usize, output: usize) -> Option<Overwriting> {
        let step = self.writes[output];
        match (self.last_reads[input].cmp(&Some(step)), self.steps.get(step)) {
            (Ordering::Less, _) => Some(Overwriting::AfterLastRead),
            (Ordering::Equal, Some(Step::Launch(launch))) if launch.in_place.contains(&(input, output)) => {
                Some(Overwriting::InPlace { step })
            }
            _ => None,
        }
    }

    /// The sizes of the tensors that each step touches, added up, for a plan that is foreseen.
    pub fn bytes_moved(&self, registers: &[i64]) -> usize {
        let bytes_of = |slot: &Slot| slot.shape(registers).into_iter().fold(slot.dtype.size(), usize::saturating_mul);
        let mut bytes_at = vec![0; self.registers()];
        for slot in self.inputs.iter().chain(&self.outputs).chain(self.temporaries.iter().map(|(slot, _)| slot)) {
            bytes_at[slot.address as usize] = bytes_of(slot);
        }
        self.constants.iter().for_each(|(register, literal)| bytes_at[*register as usize] = literal.bytes().len());
        let mut total: usize = 0;
        let mut add = |register: u32| total = total.saturating_add(bytes_at[register as usize]);
        for step in &self.steps {
            match step {
                Step::Launch(launch) => launch.arguments.iter().for_each(|argument| match *argument {
                    Operand::Register(register) => add(register),
                    Operand::Constant(_) => {}
                }),
                Step::Callback(step) => step.operands.iter().chain(&step.results).for_each(|slot| add(slot.address)),
                _ => {}
            }
        }
        total
    }

    #[cold]
    fn wrong_count<'a>(&self, what: &str, names: impl Iterator<Item = &'a String>, given: usize) -> Error {
        let names: Vec<&str> = names.map(String::as_str).collect();
        invalid(format!("`{}` has the {what} ({}), but the call has {given}", self.signature.name, names.join(", ")))
    }

    #[cold]
    pub fn stopped(&self, stop: Stop, registers: &[i64]) -> Error {
        match stop {
            Stop::Overflow => {
                Error::new(ErrorKind::OverLimit, "a size of this call is over the limit of what fits in isize bytes")
            }
            Stop::Unmet { label, left, right } => {
                let unmet = &self.checks[label as usize];
                let (needs, relation, of) = (&unmet.left, unmet.relation, &unmet.right);
                let (reason, sizes) = (&unmet.reason, self.sizes_in(unmet, registers));
                match needs.weight() + of.weight() <= LONGEST_SHOWN_CHECK || sizes.is_empty() {
                    true => {
                        invalid(format!("{reason}: it needs {needs} {relation} {of}, but these are {left} and {right}"))
                    }
                    false => invalid(format!("{reason}, but in this call {}", sizes.join(", "))),
                }
            }
        }
    }

    /// Each size of the inputs that a check depends on, as `n = 3`.
    fn sizes_in(&self, check: &Constraint, registers: &[i64]) -> Vec<String> {
        let shown = |binding: &Binding| {
            let input = &self.signature.inputs[binding.input];
            let symbol = match binding.from {
                Bound::Axis(axis) => input.ty.shape.get(axis)?.as_symbol()?,
                Bound::Element(position) => input.host_values.get(position)?,
            };
            let is_used = [&check.left, &check.right].iter().any(|side| side.any_symbol(&mut |own| own == symbol));
            is_used.then(|| format!("{symbol} = {}", registers[binding.register as usize]))
        };
        self.bindings.iter().filter_map(shown).collect()
    }
}

impl Slot {
    #[inline]
    pub fn shape(&self, registers: &[i64]) -> Sizes {
        for_each_axis(self.shape.len(), |axis| self.shape[axis].get(registers) as usize)
    }

    /// Where it is, once it is bound.
    pub fn layout(&self, registers: &[i64]) -> Result<Layout> {
        let mut layout = Layout::nowhere(self.dtype, &self.shape(registers))?;
        let own = &registers[self.address as usize..];
        layout.first = std::ptr::with_exposed_provenance_mut(own[0] as usize);
        if self.is_strided {
            layout.strides.iter_mut().zip(&own[1..]).for_each(|(stride, &register)| *stride = register as isize);
        }
        Ok(layout)
    }

    #[inline]
    fn sizes<'a>(&'a self, registers: &'a [i64]) -> impl Iterator<Item = i64> + 'a {
        self.shape.iter().map(|size| size.get(registers))
    }

    /// False if the tensor has another dtype or shape.
    #[inline]
    fn bind(&self, given: &Layout, registers: &mut [i64]) -> bool {
        let (shape, strides, address) = (&given.shape[..], &given.strides[..], self.address as usize);
        if given.dtype != self.dtype || shape.len() != self.shape.len() {
            return false;
        }
        registers[address] = given.first.expose_provenance() as i64;
        for (axis, ((size, &given), &stride)) in self.shape.iter().zip(shape).zip(strides).enumerate() {
            if size.get(registers) != given as i64 {
                return false;
            }
            registers[address + 1 + axis] = stride as i64;
        }
        true
    }
}

#[cold]
fn mismatch(
    what: &str,
    name: &str,
    ty: &TensorType,
    given: &Layout,
    wanted: Option<impl Iterator<Item = i64>>,
) -> Error {
    let wanted: Option<Vec<i64>> =
        wanted.filter(|_| ty.static_shape().is_none() && ty.rank() == given.shape.len()).map(Iterator::collect);
    let here = wanted.map(|shape| format!(", which is {}{shape:?} in this call", ty.dtype)).unwrap_or_default();
    invalid(format!("{what} `{name}` must be {ty}{here}, but it is {}{:?}", given.dtype, given.shape))
}
