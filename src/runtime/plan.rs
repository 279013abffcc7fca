//! The plan of a function, as plain data, and how a call's arguments are bound to it.
//!
//! Every address, stride and size of a call lives in one file of registers.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use fuselift_ir::{Callback, DType, Error, ErrorKind, Literal, Result, Signature, TensorType};

use super::arithmetic::{Operand, Program, Stop};
use super::invalid;
use super::layout::{Layout, Sizes, for_each_axis};
use super::view::View;
use super::watch::NodeNames;

pub struct Plan {
    pub signature: Arc<Signature>,
    pub inputs: Vec<Slot>,
    pub outputs: Vec<Slot>,
    /// Where each symbol gets its value.
    pub bindings: Vec<Binding>,
    /// Computes the inputs' shapes from the symbols.
    pub input_sizes: Program,
    /// Checks the signature's constraints, whose positions are its labels, and computes all other sizes.
    pub sizes: Program,
    /// Each tensor constant, and the register of its address.
    pub constants: Vec<(u32, Literal)>,
    /// Each temporary, and its offset in the arena.
    pub temporaries: Vec<(Slot, Operand)>,
    pub arena_bytes: Operand,
    pub steps: Vec<Step>,
    /// For each input, the last step that reads it.
    pub last_reads: Vec<Option<usize>>,
    /// For each output, the step that writes it.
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

pub enum Step {
    Launch(Launch),
    Callback(CallbackStep),
}

pub struct Launch {
    /// Which of the executable's kernels.
    pub kernel: usize,
    pub arguments: Vec<Operand>,
    /// What each status from 1 up means.
    pub failures: Vec<String>,
    /// The pairs of an input and an output that may be the same elements in memory.
    pub in_place: Vec<(usize, usize)>,
    /// For profiles.
    pub nodes: NodeNames,
}

pub struct CallbackStep {
    pub callback: Callback,
    pub operands: Vec<Slot>,
    /// All of them are temporaries.
    pub results: Vec<Slot>,
    /// Where the node came from, for errors.
    pub source: String,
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
        self.input_sizes.run(registers).map_err(|stop| self.stopped(stop))?;
        for (position, (given, slot)) in inputs.iter().zip(&self.inputs).enumerate() {
            if !slot.bind(given.layout(), registers) {
                let input = &declared[position];
                return Err(mismatch("input", &input.name, &input.ty, given.layout(), Some(slot.sizes(registers))));
            }
        }
        self.sizes.run(registers).map_err(|stop| self.stopped(stop))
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
            if !slot.bind(given, registers) {
                let output = &declared[position];
                return Err(mismatch("output", &output.name, &output.ty, given, Some(slot.sizes(registers))));
            }
        }
        Ok(())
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
        match (self.last_reads[input].cmp(&Some(step)), &self.steps[step]) {
            (Ordering::Less, _) => Some(Overwriting::AfterLastRead),
            (Ordering::Equal, Step::Launch(launch)) if launch.in_place.contains(&(input, output)) => {
                Some(Overwriting::InPlace { step })
            }
            _ => None,
        }
    }

    /// The sizes of the tensors that each step touches, added up.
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
    fn stopped(&self, stop: Stop) -> Error {
        match stop {
            Stop::Overflow => {
                Error::new(ErrorKind::OverLimit, "a size of this call is over the limit of what fits in isize bytes")
            }
            Stop::Unmet { label, left, right } => {
                let unmet = &self.signature.constraints[label as usize];
                let (needs, relation, of) = (&unmet.left, unmet.relation, &unmet.right);
                invalid(format!("{}: it needs {needs} {relation} {of}, but these are {left} and {right}", unmet.reason))
            }
        }
    }
}

impl Launch {
    #[inline]
    pub fn gather_arguments(&self, registers: &[i64], arguments: &mut Vec<i64>) {
        arguments.clear();
        arguments.extend(self.arguments.iter().map(|argument| argument.get(registers)));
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

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inputs = self.signature.inputs.iter().map(|input| ("input", &input.name, &input.ty)).zip(&self.inputs);
        let outputs =
            self.signature.outputs.iter().map(|output| ("output", &output.name, &output.ty)).zip(&self.outputs);
        for ((what, name, ty), port) in inputs.chain(outputs) {
            let strides: Vec<String> =
                (port.address + 1..).take(ty.rank()).map(|register| format!("r{register}")).collect();
            writeln!(f, "r{}[{}] = {what} {name:?}: {ty}", port.address, strides.join(", "))?;
        }
        for Binding { register, input, from } in &self.bindings {
            let name = &self.signature.inputs[*input].name;
            match from {
                Bound::Axis(axis) => writeln!(f, "r{register} = axis {axis} of {name:?}")?,
                Bound::Element(position) => writeln!(f, "r{register} = element {position} of {name:?}")?,
            }
        }
        self.input_sizes
            .instructions
            .iter()
            .chain(&self.sizes.instructions)
            .try_for_each(|instruction| writeln!(f, "{instruction}"))?;
        self.constants
            .iter()
            .try_for_each(|(register, literal)| writeln!(f, "r{register} = constant {}", literal.ty()))?;
        writeln!(f, "arena of {} bytes", self.arena_bytes)?;
        self.temporaries.iter().try_for_each(|(slot, offset)| writeln!(f, "r{} = arena + {offset}", slot.address))?;
        let addresses =
            |slots: &[Slot]| Vec::from_iter(slots.iter().map(|slot| format!("r{}", slot.address))).join(", ");
        for step in &self.steps {
            match step {
                Step::Launch(launch) => {
                    let arguments: Vec<String> = launch.arguments.iter().map(Operand::to_string).collect();
                    writeln!(f, "launch kernel {} ({})", launch.kernel, arguments.join(", "))?;
                    for &(input, output) in &launch.in_place {
                        let (input, output) = (&self.signature.inputs[input], &self.signature.outputs[output]);
                        writeln!(f, "  {:?} may overwrite {:?}", output.name, input.name)?;
                    }
                }
                Step::Callback(CallbackStep { callback, operands, results, .. }) => {
                    writeln!(f, "call {:?} ({}) -> ({})", callback.name(), addresses(operands), addresses(results))?;
                }
            }
        }
        Ok(())
    }
}
