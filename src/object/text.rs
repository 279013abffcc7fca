//! The code of an object file: its functions end to end, with the calls between them resolved.

use std::ops::Range;

use fuselift_ir::{Error, ErrorKind, Result};

use super::ObjectFormat;
use super::names::Names;
use crate::backend::Emitter;
use crate::backend::cranelift::linked::{Field, LinkedCode, Reference, compile_linked};
use crate::compile::internal;
use crate::loops::Function;
use crate::standalone::{Member, Unit};
use crate::target::FeatureSet;

/// What a kernel needs; and what makes a call quick.
pub const KERNEL_ALIGNMENT: usize = 64;
const ALIGNMENT: usize = 16;
/// How far aarch64's `bl` reaches.
const MAX_BYTES: usize = 128 << 20;

pub struct Text {
    pub format: ObjectFormat,
    /// The least of the architecture, which all but the kernels keep to.
    pub baseline: FeatureSet,
    pub bytes: Vec<u8>,
    /// By number.
    pub functions: Vec<Placed>,
    /// Those to data, which are the linker's to resolve.
    pub references: Vec<Reference>,
}

pub struct Placed {
    pub name: String,
    pub is_exported: bool,
    pub range: Range<usize>,
}

impl Text {
    pub fn new(format: ObjectFormat, baseline: FeatureSet) -> Text {
        Text { format, baseline, bytes: Vec::new(), functions: Vec::new(), references: Vec::new() }
    }

    pub fn of(unit: &Unit, names: &Names, targets: &[(Emitter, FeatureSet)], format: ObjectFormat) -> Result<Text> {
        let baseline = if targets[0].1 == FeatureSet::Neon { FeatureSet::Neon } else { FeatureSet::Sse42 };
        let mut text = Text::new(format, baseline);
        for (number, member) in unit.functions.iter().enumerate() {
            match member {
                Member::Linked(function) => text.add(format!("{}.plan{number}", names.prefix), function)?,
                Member::Hook => unreachable!("an object file asks for no hook"),
                Member::Kernel(target, function) => {
                    let (emitter, features) = targets[*target];
                    let bytes = emitter.compile(function, features).map_err(internal)?.bytes;
                    text.bytes.resize(text.bytes.len().next_multiple_of(KERNEL_ALIGNMENT), 0);
                    text.add_bytes(format!("{}.kernel{number}.{features}", names.prefix), bytes)?
                }
            };
        }
        Ok(text)
    }

    /// Each of these returns the function's number. Its callees must have been added.
    pub fn add(&mut self, name: String, function: &Function) -> Result<u32> {
        self.place(name, false, compile_linked(function, self.baseline, false).map_err(internal)?)
    }

    pub fn export(&mut self, name: String, function: &Function) -> Result<u32> {
        let for_windows = self.format == ObjectFormat::Coff;
        self.place(name, true, compile_linked(function, self.baseline, for_windows).map_err(internal)?)
    }

    pub fn add_bytes(&mut self, name: String, bytes: Vec<u8>) -> Result<u32> {
        self.place(name, false, LinkedCode { bytes, references: Vec::new() })
    }

    fn place(&mut self, name: String, is_exported: bool, mut code: LinkedCode) -> Result<u32> {
        let start = self.bytes.len().next_multiple_of(ALIGNMENT);
        if start + code.bytes.len() > MAX_BYTES {
            let cause = format!("the code is over an object file's limit of {} MiB", MAX_BYTES >> 20);
            return Err(Error::new(ErrorKind::OverLimit, cause));
        }
        for Reference { offset, field, target } in code.references {
            let distance = || self.functions[target as usize].range.start as i32 - (start + offset) as i32;
            let word = match field {
                Field::X86Call => (distance() - 4).cast_unsigned(),
                Field::ArmCall => 0x9400_0000 | (distance() >> 2).cast_unsigned() & 0x03ff_ffff,
                Field::X86Address | Field::ArmPage | Field::ArmPageOffset => {
                    self.references.push(Reference { offset: start + offset, field, target });
                    continue;
                }
            };
            code.bytes[offset..][..4].copy_from_slice(&word.to_le_bytes());
        }
        self.bytes.resize(start, 0);
        self.bytes.append(&mut code.bytes);
        self.functions.push(Placed { name, is_exported, range: start..self.bytes.len() });
        Ok(self.functions.len() as u32 - 1)
    }
}
