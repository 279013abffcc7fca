//! Every opcode of the table, in each of its forms, against an independent decoder.

use iced_x86::{Decoder, DecoderOptions, EncodingKind, Instruction, OpKind};

use super::is_within;
use crate::backend::x86::encode::{Fields, Memory, Operand, encode};
use crate::backend::x86::opcodes::*;
use crate::backend::x86::registers::{RSP, Register};
use crate::target::FeatureSet;

/// Pairs of a name in the table and what the other of VEX and EVEX calls the same opcode.
const OTHER_NAMES: &[(&str, &str)] = &[
    ("VINSERTF128", "VINSERTF32X4"),
    ("VEXTRACTF128", "VEXTRACTF32X4"),
    ("VROUNDPS", "VRNDSCALEPS"),
    ("VROUNDPD", "VRNDSCALEPD"),
    ("VPANDD", "VPAND"),
    ("VPANDQ", "VPAND"),
    ("VPANDND", "VPANDN"),
    ("VPANDNQ", "VPANDN"),
    ("VPORD", "VPOR"),
    ("VPORQ", "VPOR"),
    ("VPXORD", "VPXOR"),
    ("VPXORQ", "VPXOR"),
];

/// The table's rows and all that are derived from them, each with its mnemonic.
fn opcodes() -> Vec<(String, Opcode)> {
    let mut all = Vec::new();
    for &(name, opcode) in TABLE {
        let name = name.split('_').next().unwrap();
        let has_scalar = ["VADDPS", "VSUBPS", "VMULPS", "VDIVPS", "VMINPS", "VMAXPS", "VSQRTPS"].contains(&name)
            || opcode.layout == Layout::Fma;
        let has_double = has_scalar || ["VANDPS", "VANDNPS", "VORPS", "VXORPS", "VCMPPS"].contains(&name);
        let mut forms = vec![(name.to_string(), opcode)];
        for (suffix, exists) in [("PD", has_double), ("SS", has_scalar), ("SD", has_scalar)] {
            if exists {
                forms.push((name.replace("PS", suffix), opcode.for_floats(suffix.ends_with('D'), suffix != "PD")));
            }
        }
        for (name, opcode) in forms {
            if opcode.layout == Layout::Fma {
                let orders = [("213", FmaOrder::Order213), ("231", FmaOrder::Order231)];
                all.extend(orders.map(|(digits, order)| (name.replace("132", digits), opcode.in_order(order))));
            }
            if opcode.has(READS_FLAGS) {
                let conditions =
                    [("E", Flags::EQUAL), ("NE", Flags::NOT_EQUAL), ("L", Flags::LESS), ("G", Flags::GREATER)];
                all.extend(
                    conditions
                        .map(|(suffix, flags)| (format!("{}{suffix}", &name[..name.len() - 1]), opcode.when(flags))),
                );
            }
            all.push((name, opcode));
        }
    }
    all
}

/// The vector lengths that an opcode exists in.
fn lengths(name: &str, opcode: Opcode) -> &'static [u8] {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let is_scalar = matches!(opcode.memory, MemorySize::Fixed(4 | 8)) && !opcode.has(SPLATS);
    match () {
        _ if !starts(&["V"]) || is_scalar || starts(&["VMOVQ", "VPINSR", "VPEXTR"]) => &[16],
        _ if name.ends_with("64X4") => &[64],
        _ if name.ends_with("F128") || name == "VPERMQ" => &[32],
        _ if opcode.has(EVEX) => &[16, 32, 64],
        _ => &[16, 32],
    }
}

fn decoded(fields: &Fields) -> Instruction {
    let mut code = Vec::new();
    encode(fields, &mut code);
    let instruction = Decoder::new(64, &code, DecoderOptions::NONE).decode();
    assert!(instruction.is_invalid() || instruction.len() == code.len(), "{fields:?} leaves bytes over");
    instruction
}

fn register_numbers(instruction: &Instruction) -> Vec<u8> {
    let operands = (0..instruction.op_count()).filter(|&k| instruction.op_kind(k) == OpKind::Register);
    operands.map(|k| instruction.op_register(k).full_register().number() as u8).collect()
}

/// Checks all that does not depend on the layout, and returns the instruction.
fn check(name: &str, fields: &Fields) -> Instruction {
    let (instruction, opcode) = (decoded(fields), fields.opcode);
    let code = instruction.code();
    let context = format_args!("{name}: {fields:?} is {code:?}");
    let mnemonic = format!("{:?}", instruction.mnemonic()).to_uppercase();
    assert!(mnemonic == name || OTHER_NAMES.contains(&(name, &mnemonic)), "{context}");
    let is_evex = instruction.encoding() == EncodingKind::EVEX;
    let needs_avx512 = is_evex || name.starts_with('K');
    assert!(
        is_within(&instruction, if needs_avx512 { FeatureSet::Avx512Vnni } else { FeatureSet::Avx2Vnni }),
        "{context}"
    );
    assert_eq!(instruction.is_broadcast(), fields.broadcast, "{context}");
    assert_eq!(instruction.op_mask().number() as u8, fields.mask, "{context}");
    if opcode.has(IMM8 | IMM32) && !name.contains("BLENDV") {
        assert_eq!(instruction.immediate(instruction.op_count() - 1) as i32, fields.immediate, "{context}");
    }
    if let Operand::Memory(Memory { base, index, scale, offset }) = fields.rm {
        assert_eq!(instruction.memory_base().number() as u8, base.number(), "{context}");
        let found_index = Some(instruction.memory_index()).filter(|&index| index != iced_x86::Register::None);
        let found_index = found_index.map(|index| (index.number() as u8, instruction.memory_index_scale() as u8));
        assert_eq!(found_index, (index != RSP).then_some((index.number(), scale)), "{context}");
        assert_eq!(instruction.memory_displacement64() as i64, i64::from(offset), "{context}");
        let bytes = if fields.broadcast { opcode.broadcast_bytes() } else { opcode.memory_bytes(fields.length) };
        assert!(bytes.is_none_or(|bytes| instruction.memory_size().size() == bytes as usize), "{context}");
    }
    assert_eq!(instruction.is_ip_rel_memory_operand(), fields.rm == Operand::Relative, "{context}");
    instruction
}

fn forms() -> impl Iterator<Item = (String, Fields)> {
    opcodes().into_iter().flat_map(|(name, opcode)| {
        let form = move |length| Fields::new(opcode, Operand::Register(Register(0))).length(length).immediate(5);
        lengths(&name, opcode).iter().map(move |&length| (name.clone(), form(length)))
    })
}

#[test]
fn registers_land_in_their_fields() {
    for (name, plain) in forms().filter(|(_, plain)| plain.opcode.memory != MemorySize::Address) {
        let opcode = plain.opcode;
        if ["VMOVNTPS", "KMOVQ"].contains(&name.as_str()) && opcode.layout == Layout::IntoRm {
            continue;
        }
        let mut plain = plain;
        plain.immediate = if name.contains("BLENDV") { 0x90 } else { 5 };
        let base = check(&name, &plain);
        let has_vvvv = opcode.has(VEX | EVEX) && !decoded(&Fields { vvvv: 1, ..plain }).is_invalid();
        // The operand that each field is, in Intel's order.
        let last = 1 + u32::from(has_vvvv);
        let (reg, vvvv, rm) = match opcode.layout {
            Layout::IntoVvvv => (None, Some(0), 1),
            _ if opcode.digit.is_some() => (None, None, 0),
            Layout::IntoRm => (Some(1), None, 0),
            _ if ["TEST", "XCHG"].contains(&name.as_str()) => (Some(1), None, 0),
            _ => (Some(0), has_vvvv.then_some(1), last),
        };
        for (field, operand) in [reg, vvvv, Some(rm)].into_iter().enumerate() {
            let Some(operand) = operand else { continue };
            let kind = base.op_register(operand);
            let count = match () {
                _ if kind.is_k() => 8,
                _ if kind.is_vector_register() && opcode.has(EVEX) => 32,
                _ => 16,
            };
            for number in 0..count {
                let fields = match field {
                    0 => Fields { reg: number, ..plain },
                    1 => Fields { vvvv: number, ..plain },
                    _ => plain.with_rm(Operand::Register(Register(32 + number))),
                };
                let mut expected = register_numbers(&base);
                expected[operand as usize] = number;
                assert_eq!(register_numbers(&check(&name, &fields)), expected, "{name}: {fields:?}");
            }
        }
        if name.contains("BLENDM") {
            (1..8).for_each(|mask| _ = check(&name, &Fields { mask, ..plain }));
        }
        if opcode.has(IMM32) {
            [-1, 127, 128, -128, -129, i32::MIN]
                .into_iter()
                .for_each(|value| _ = check(&name, &plain.immediate(value)));
        }
    }
}

#[test]
fn memory_operands_have_their_address_and_size() {
    let offsets = [0, 1, 4, -8, 64, 127, 128, -128, -129, 127 * 16, 127 * 64, 128 * 64, -128 * 64, i32::MIN];
    for (name, plain) in forms().filter(|(_, plain)| plain.opcode.memory != MemorySize::No) {
        let opcode = plain.opcode;
        let mut variants = vec![plain];
        if opcode.has(VEX) && opcode.has(EVEX) {
            variants.push(Fields { reg: 17, ..plain });
        }
        if opcode.has(BROADCASTS) {
            variants.push(Fields { broadcast: true, ..plain });
        }
        for variant in variants {
            check(&name, &variant.with_rm(Operand::Relative));
            for k in 0..32 {
                let index = if k < 16 { RSP } else { Register(k * 7 % 16) };
                let offset = if k % 8 == 5 { 0 } else { offsets[k as usize % offsets.len()] };
                let memory = Memory { base: Register(k % 16), index, scale: 1 << (k % 4), offset };
                check(&name, &variant.with_rm(Operand::Memory(memory)));
            }
        }
    }
}
