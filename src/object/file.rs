//! The sections, symbols and relocations of an object file, in each format.

use fuselift_ir::{Error, ErrorKind, Result};
use object::write::{
    MachOBuildVersion, Object, Relocation, SectionId, StandardSection, Symbol, SymbolId, SymbolSection,
};
use object::{
    Architecture, BinaryFormat, Endianness, RelocationEncoding, RelocationFlags, RelocationKind, SectionKind,
    SymbolFlags, SymbolKind, SymbolScope, elf, macho, pe,
};

use super::ObjectFormat;
use super::exports::Data;
use super::names::Names;
use super::text::{KERNEL_ALIGNMENT, Text};
use crate::backend::cranelift::linked::Field;
use crate::compile::internal;
use crate::standalone::{Unit, messages};
use crate::target::{CACHE_LINE, FeatureSet};

pub fn write(text: Text, unit: &Unit, names: &Names) -> Result<Vec<u8>> {
    let mut file = empty(text.format, text.baseline);
    let code = file.section_id(StandardSection::Text);
    file.set_section_data(code, text.bytes, KERNEL_ALIGNMENT as u64);
    for function in text.functions {
        let (value, size) = (function.range.start as u64, function.range.len() as u64);
        let scope = if function.is_exported { SymbolScope::Dynamic } else { SymbolScope::Compilation };
        file.add_symbol(Symbol { kind: SymbolKind::Text, scope, ..local(function.name, code, value, size) });
    }
    let symbols = add_data(&mut file, unit, names)?;
    for reference in text.references {
        let (flags, addend) = relocation(text.format, reference.field);
        let (offset, symbol) = (reference.offset as u64, symbols[reference.target as usize]);
        file.add_relocation(code, Relocation { offset, symbol, addend, flags }).map_err(failure)?;
    }
    file.write().map_err(failure)
}

fn empty(format: ObjectFormat, baseline: FeatureSet) -> Object<'static> {
    let architecture = if baseline == FeatureSet::Neon { Architecture::Aarch64 } else { Architecture::X86_64 };
    let new = |format| Object::new(format, architecture, Endianness::Little);
    match format {
        ObjectFormat::Elf => {
            let mut file = new(BinaryFormat::Elf);
            // Without it the linker makes the whole program's stack executable.
            file.add_section(Vec::new(), b".note.GNU-stack".into(), SectionKind::Other);
            file
        }
        ObjectFormat::MachO => {
            let (mut file, mut version) = (new(BinaryFormat::MachO), MachOBuildVersion::default());
            (version.platform, version.minos) = (macho::PLATFORM_MACOS, 11 << 16);
            file.set_macho_build_version(version);
            file
        }
        ObjectFormat::Coff => new(BinaryFormat::Coff),
    }
}

/// The symbol of each of [`Data::ALL`].
fn add_data(file: &mut Object, unit: &Unit, names: &Names) -> Result<[SymbolId; 4]> {
    let constants = file.section_id(StandardSection::ReadOnlyData);
    let zeros = file.section_id(StandardSection::UninitializedData);
    let (messages, mut bytes) = (messages::table(&unit.messages), Vec::new());
    let room = unit.tables.len() + messages.len() + unit.weight_bytes as usize + 3 * CACHE_LINE;
    let exhausted = |_| Error::new(ErrorKind::OverLimit, format!("no memory for an object file of {room} bytes"));
    bytes.try_reserve_exact(room).map_err(exhausted)?;
    let symbols = Data::ALL.map(|data| {
        let name = format!("{}.{data:?}", names.prefix).to_lowercase();
        let start = bytes.len().next_multiple_of(CACHE_LINE);
        bytes.resize(start, 0);
        match data {
            Data::Tables => bytes.extend_from_slice(&unit.tables),
            Data::Messages => bytes.extend_from_slice(&messages),
            Data::ChosenTarget => {
                let offset = file.append_section_bss(zeros, 8, 8);
                return file.add_symbol(local(name, zeros, offset, 8));
            }
            Data::Weights => {
                for (offset, literal) in &unit.weights {
                    bytes.resize(start + *offset as usize, 0);
                    bytes.extend_from_slice(literal.bytes());
                }
                // A symbol at the very end of a section would seem to be in the next.
                bytes.resize(bytes.len().max(start + 1), 0);
            }
        }
        file.add_symbol(local(name, constants, start as u64, (bytes.len() - start) as u64))
    });
    file.set_section_data(constants, bytes, CACHE_LINE as u64);
    Ok(symbols)
}

fn local(name: String, section: SectionId, value: u64, size: u64) -> Symbol {
    Symbol {
        name: name.into_bytes(),
        value,
        size,
        kind: SymbolKind::Data,
        scope: SymbolScope::Compilation,
        weak: false,
        section: SymbolSection::Section(section),
        flags: SymbolFlags::None,
    }
}

/// With its addend.
fn relocation(format: ObjectFormat, field: Field) -> (RelocationFlags, i64) {
    let (r_type, macho_type, typ) = match field {
        Field::ArmPage => {
            (elf::R_AARCH64_ADR_PREL_PG_HI21, macho::ARM64_RELOC_PAGE21, pe::IMAGE_REL_ARM64_PAGEBASE_REL21)
        }
        Field::ArmPageOffset => {
            (elf::R_AARCH64_ADD_ABS_LO12_NC, macho::ARM64_RELOC_PAGEOFF12, pe::IMAGE_REL_ARM64_PAGEOFFSET_12A)
        }
        Field::X86Address => {
            let (kind, encoding) = (RelocationKind::Relative, RelocationEncoding::X86RipRelative);
            return (RelocationFlags::Generic { kind, encoding, size: 32 }, -4);
        }
        Field::X86Call | Field::ArmCall => unreachable!("calls stay within the text"),
    };
    let flags = match format {
        ObjectFormat::Elf => RelocationFlags::Elf { r_type },
        ObjectFormat::MachO => {
            RelocationFlags::MachO { r_type: macho_type, r_pcrel: field == Field::ArmPage, r_length: 2 }
        }
        ObjectFormat::Coff => RelocationFlags::Coff { typ },
    };
    (flags, 0)
}

fn failure(error: object::write::Error) -> Error {
    internal(error.to_string())
}
