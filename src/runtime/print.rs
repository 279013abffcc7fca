//! A plan as text.

use std::fmt::{self, Formatter};

use super::arithmetic::Operand;
use super::plan::{Binding, Bound, Plan, Slot};
use super::step::{CallbackStep, Step};

impl Plan {
    /// `contents` says what each kernel computes, by its number, as far as that is known.
    pub fn listing(&self, contents: &[&str]) -> String {
        fmt::from_fn(|f| self.write(contents, f)).to_string()
    }

    fn write(&self, contents: &[&str], f: &mut Formatter<'_>) -> fmt::Result {
        let inputs = self.signature.inputs.iter().map(|input| ("input", &input.name, &input.ty)).zip(&self.inputs);
        let outputs =
            self.signature.outputs.iter().map(|output| ("output", &output.name, &output.ty)).zip(&self.outputs);
        for ((what, name, ty), port) in inputs.chain(outputs) {
            let strides = (port.address + 1..).take(if port.is_strided { ty.rank() } else { 0 });
            let strides: Vec<String> = strides.map(|register| format!("r{register}")).collect();
            let ty = ty.to_string();
            writeln!(f, "r{}[{}] = {what} {name:?}: {}", port.address, strides.join(", "), ty.escape_debug())?;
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
        self.write_steps(&self.steps, contents, "", f)
    }

    fn write_steps(&self, steps: &[Step], contents: &[&str], indent: &str, f: &mut Formatter<'_>) -> fmt::Result {
        let addresses =
            |slots: &[Slot]| Vec::from_iter(slots.iter().map(|slot| format!("r{}", slot.address))).join(", ");
        let deeper = format!("{indent}  ");
        for step in steps {
            match step {
                Step::Launch(launch) => {
                    let arguments: Vec<String> = launch.arguments.iter().map(Operand::to_string).collect();
                    let comment = contents.get(launch.kernel).map(|own| format!("  # {own}")).unwrap_or_default();
                    writeln!(f, "{indent}launch kernel {} ({}){comment}", launch.kernel, arguments.join(", "))?;
                    for &(input, output) in &launch.in_place {
                        let (input, output) = (&self.signature.inputs[input], &self.signature.outputs[output]);
                        writeln!(f, "  {:?} may overwrite {:?}", output.name, input.name)?;
                    }
                }
                Step::Callback(CallbackStep { callback, operands, results, source, .. }) => {
                    writeln!(
                        f,
                        "{indent}call {:?} ({}) -> ({})  # {source}",
                        callback.name(),
                        addresses(operands),
                        addresses(results)
                    )?;
                }
                Step::Compute(program) => {
                    program.instructions.iter().try_for_each(|instruction| writeln!(f, "{indent}{instruction}"))?;
                }
                Step::Read { dtype, address, into } => writeln!(f, "{indent}r{into} = the {dtype} at {address}")?,
                Step::Allocate { block, bytes, kept, into } => {
                    writeln!(f, "{indent}r{into} = block {block} of {bytes} bytes, keeping {kept}")?;
                }
                Step::Branch { condition, arms } => {
                    writeln!(f, "{indent}if {condition}:")?;
                    self.write_steps(&arms[0], contents, &deeper, f)?;
                    writeln!(f, "{indent}else:")?;
                    self.write_steps(&arms[1], contents, &deeper, f)?;
                }
                Step::Loop { condition, body } => {
                    writeln!(f, "{indent}while r{condition}:")?;
                    self.write_steps(body, contents, &deeper, f)?;
                }
            }
        }
        Ok(())
    }
}
