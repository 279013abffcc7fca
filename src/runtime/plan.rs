//! The plan of a function, as plain data, and how a call's arguments are bound to it.
//!
//! Every address, stride and size of a call lives in one file of registers.

use std::fmt;
use std::sync::Arc;

use fuselift_ir::{DType, Error, ErrorKind, Literal, Result, Signature, TensorType};

use super::arithmetic::{Operand, Program, Stop};
use super::invalid;
use super::view::{Layout, View};

pub struct Plan {
    pub signature: Arc<Signature>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// Where each symbol gets its value.
    pub bindings: Vec<Binding>,
    /// Computes the inputs' shapes from the symbols.
    pub input_sizes: Program,
    /// Checks the signature's constraints, whose positions are its labels, and computes all other sizes.
    pub sizes: Program,
    /// Each tensor constant, and the register of its address.
    pub constants: Vec<(u32, Literal)>,
    /// The register of each temporary's address, and its offset in the arena.
    pub temporaries: Vec<(u32, Operand)>,
    pub arena_bytes: Operand,
    pub steps: Vec<Step>,
}

/// A tensor of the caller's.
pub struct Port {
    /// The register of its address. Those of its strides follow.
    pub address: u32,
    pub shape: Vec<Operand>,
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
}

pub struct Launch {
    /// Which of the executable's kernels.
    pub kernel: usize,
    pub arguments: Vec<Operand>,
    /// What each status from 1 up means.
    pub failures: Vec<String>,
}

impl Plan {
    pub fn registers(&self) -> usize {
        self.sizes.registers
    }

    /// Checks the inputs, and computes every size of the call.
    #[inline]
    pub fn bind_inputs(&self, inputs: &[View], registers: &mut [i64]) -> Result<()> {
        let declared = &self.signature.inputs;
        if inputs.len() != declared.len() {
            return Err(self.wrong_count("inputs", declared.iter().map(|input| &input.name), inputs.len()));
        }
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
        for ((given, port), input) in inputs.iter().zip(&self.inputs).zip(declared) {
            if !port.bind(given.layout(), input.ty.dtype, registers) {
                return Err(mismatch("input", &input.name, &input.ty, given.layout(), Some(port.shape(registers))));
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
        for ((given, port), output) in outputs.zip(&self.outputs).zip(declared) {
            if !port.bind(given, output.ty.dtype, registers) {
                return Err(mismatch("output", &output.name, &output.ty, given, Some(port.shape(registers))));
            }
        }
        Ok(())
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

impl Port {
    pub fn shape<'a>(&'a self, registers: &'a [i64]) -> impl Iterator<Item = i64> + 'a {
        self.shape.iter().map(|size| size.get(registers))
    }

    /// False if the tensor has another dtype or shape.
    #[inline]
    fn bind(&self, given: &Layout, dtype: DType, registers: &mut [i64]) -> bool {
        if given.dtype != dtype || !self.shape(registers).eq(given.shape.iter().map(|&size| size as i64)) {
            return false;
        }
        let own = &mut registers[self.address as usize..][..=self.shape.len()];
        own[0] = given.first.expose_provenance() as i64;
        own[1..].iter_mut().zip(&given.strides).for_each(|(register, &stride)| *register = stride as i64);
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
        self.temporaries.iter().try_for_each(|(register, offset)| writeln!(f, "r{register} = arena + {offset}"))?;
        for Step::Launch(launch) in &self.steps {
            let arguments: Vec<String> = launch.arguments.iter().map(Operand::to_string).collect();
            writeln!(f, "launch kernel {} ({})", launch.kernel, arguments.join(", "))?;
        }
        Ok(())
    }
}
