//! Object files that need no library: the functions of a standalone unit, with a C interface and its header.

mod cpu;
mod exports;
mod file;
mod header;
mod names;
#[cfg(test)]
mod tests;
mod text;

use std::fmt;
use std::path::Path;

use fuselift_ir::{Error, ErrorKind, Graph, Result};

use crate::compile::ExportOptions;
use crate::compile::ahead::Ahead;
use crate::loops::Op;
use crate::runtime::invalid;
use crate::standalone::{self, Member, Runner, Unit};
use crate::target::FeatureSet;
use names::Names;

/// A linker reaches 2 GiB from the code, and the rest of the program needs some of that.
const MAX_WEIGHT_BYTES: u64 = 2_000_000_000;

/// An object file and its C header. It links with any C compiler, and needs no library, not even C's.
///
/// ```
/// use fuselift::{ExportOptions, ObjectFile, ObjectFormat, parse};
///
/// let module = parse("func mul(a: f32[n], b: f32[n]) -> (c) { c = a * b }")?;
/// let object = ObjectFile::compile(module.functions(), &ExportOptions::new().name("demo"), ObjectFormat::HOST)?;
/// assert!(object.header().contains("int demo_mul_run("));
/// # Ok::<(), fuselift::Error>(())
/// ```
pub struct ObjectFile {
    bytes: Vec<u8>,
    header: String,
}

/// The kind of object file, which also decides how its functions are called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ObjectFormat {
    /// For Linux and the like.
    Elf,
    /// For macOS.
    MachO,
    /// For Windows.
    Coff,
}

impl ObjectFormat {
    /// That of this system.
    pub const HOST: ObjectFormat = match () {
        () if cfg!(target_vendor = "apple") => Self::MachO,
        () if cfg!(windows) => Self::Coff,
        () => Self::Elf,
    };
}

impl ObjectFile {
    /// Compiles functions, for feature sets of one architecture. The options' name starts the name of
    /// each symbol. The same functions and options give the same bytes.
    pub fn compile(functions: &[Graph], options: &ExportOptions, format: ObjectFormat) -> Result<ObjectFile> {
        options.check(functions)?;
        let wanted = options.feature_sets();
        check_architecture(&wanted)?;
        let ahead = |graph| Ahead::new(graph, &options.compile, &options.coverage);
        let functions: Vec<Ahead> = functions.iter().map(ahead).collect::<Result<_>>()?;
        let lower = |sets: &[FeatureSet]| {
            let capabilities = sets.iter().map(|&set| Ok(options.emitter(set)?.capabilities(set)));
            standalone::lower(&functions, &capabilities.collect::<Result<Vec<_>>>()?, Runner::Processor)
        };
        let mut sets = without_idle_vnni(&wanted);
        let mut unit = lower(&sets)?;
        if sets != wanted && has_dot_pairs(&unit) {
            (unit, sets) = (lower(&wanted)?, wanted);
        }
        if unit.weight_bytes > MAX_WEIGHT_BYTES {
            let cause = format!("{} bytes of weights are over an object file's limit of 2 GB", unit.weight_bytes);
            return Err(Error::new(ErrorKind::OverLimit, cause + "; a module has no such limit"));
        }

        let names = Names::new(&options.name, unit.entries.iter().map(|entry| &*entry.signature.name));
        let emitters = sets.iter().map(|&set| Ok((options.emitter(set)?, set))).collect::<Result<Vec<_>>>()?;
        let mut text = text::Text::of(&unit, &names, &emitters, format)?;
        exports::add(&mut text, &unit, &names, &sets)?;
        Ok(ObjectFile { bytes: file::write(text, &unit, &names)?, header: header::write(&unit, &names, &sets) })
    }

    /// The contents of the object file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The header, for C99 and C++.
    pub fn header(&self) -> &str {
        &self.header
    }

    /// Writes the object file, and beside it the header, with the extension `h`. Neither replaces a
    /// file before both are whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, header) = (path.as_ref(), path.as_ref().with_extension("h"));
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("h")) {
            return Err(invalid(format!("{} is the name of the header, not of the object file", path.display())));
        }
        crate::files::replace(&[(path, &[&self.bytes]), (&header, &[self.header.as_bytes()])])
    }
}

fn check_architecture(sets: &[FeatureSet]) -> Result<()> {
    match sets.iter().find(|set| set.architecture() != sets[0].architecture()) {
        Some(other) => Err(invalid(format!("an object file is for one architecture, not for {} and {other}", sets[0]))),
        None => Ok(()),
    }
}

/// Without the sets that only add VNNI to another of them, which changes no op but `DotPairs`.
fn without_idle_vnni(sets: &[FeatureSet]) -> Vec<FeatureSet> {
    let but_vnni = |set: FeatureSet| set.features().filter(|name| !name.ends_with("vnni"));
    let is_idle = |set: FeatureSet| sets.iter().any(|&base| base != set && base.features().eq(but_vnni(set)));
    sets.iter().copied().filter(|&set| !is_idle(set)).collect()
}

fn has_dot_pairs(unit: &Unit) -> bool {
    unit.functions.iter().any(|member| match member {
        Member::Kernel(_, function) => function.values.iter().any(|value| matches!(value.op, Op::DotPairs(..))),
        Member::Linked(_) | Member::Hook => false,
    })
}

impl fmt::Debug for ObjectFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ObjectFile").field("bytes", &self.bytes.len()).finish_non_exhaustive()
    }
}
