//! Lays out allocated instructions, rare paths and constants, and resolves the references among them.

use super::encode::{Fields, Memory, Operand, encode};
use super::frame::{Frame, Slot};
use super::opcodes::*;
use super::registers::{RAX, Register, RegisterSet};
use crate::backend::{MachineCode, Purpose, Spans};

/// A function in machine registers, whose stack slots, constants and labels have no addresses yet.
#[derive(Default)]
pub struct Listing {
    pub items: Vec<Item>,
    /// For a dump, that of each item; else empty.
    pub purposes: Vec<Purpose>,
    pub spills: Vec<Spill>,
    pub slots: Vec<Slot>,
    pub label_count: u32,
    /// Constants that fill a register.
    pub wide_pool: Vec<u8>,
    /// Constants of 8 bytes.
    pub narrow_pool: Vec<u8>,
    pub written: RegisterSet,
    pub has_streaming_stores: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Item {
    Instruction(Fields<Place>),
    Label(Label),
    /// The label of an innermost loop, which is aligned.
    LoopHead(Label),
    Jump(Option<Flags>, Label),
    /// Returns the status if the flags say so.
    Fail(Flags, u32),
    /// What follows goes out of line, or back in line.
    OutOfLine(bool),
}

#[derive(Clone, Copy, Debug)]
pub struct Label(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Register(Register),
    Memory(Memory),
    Slot(u32),
    /// An offset into [`Listing::wide_pool`].
    WidePool(u32),
    NarrowPool(u32),
}

/// A store that goes before the item with this index.
pub struct Spill {
    pub before: u32,
    pub store: Fields<Place>,
    pub purpose: Purpose,
}

const LOOP_ALIGNMENT: usize = 32;

/// Encoded instructions, with marks where bytes are still to be inserted or patched.
#[derive(Default)]
struct Section {
    code: Vec<u8>,
    marks: Vec<(u32, Mark)>,
}

#[derive(Clone, Copy)]
enum Mark {
    Label(Label),
    Align,
    /// The code from here on has the purpose with this index, or none if there is no such.
    Span(u32),
    Jump {
        flags: Option<Flags>,
        label: Label,
        is_short: bool,
    },
    /// The instruction that ends here reads this offset in the pool.
    Pool {
        offset: u32,
        immediate_bytes: u8,
    },
}

pub fn assemble(mut listing: Listing) -> (MachineCode, Spans) {
    let frame = Frame::new(&listing.slots, listing.written);
    let mut sections = [Section::default(), Section::default()];
    sections[0].code.reserve(8 * listing.items.len());
    frame.prologue(&mut sections[0].code);

    let mut spill_order: Vec<(u32, u32)> = listing.spills.iter().map(|spill| spill.before).zip(0..).collect();
    spill_order.sort_unstable();
    let mut spill_order = spill_order.into_iter().peekable();
    let wide_bytes = listing.wide_pool.len() as u32;
    let mut failures = Vec::new();
    let (mut current, has_spans) = (0, !listing.purposes.is_empty());
    for (index, &item) in (0..).zip(&listing.items) {
        let section = &mut sections[current];
        while let Some((_, spill)) = spill_order.next_if(|&(before, _)| before == index) {
            let Spill { store, purpose, .. } = listing.spills[spill as usize];
            if has_spans {
                section.mark(Mark::Span(listing.purposes.len() as u32));
                listing.purposes.push(purpose);
            }
            section.instruction(store, &frame, wide_bytes);
        }
        if has_spans {
            section.mark(Mark::Span(index));
        }
        match item {
            Item::Instruction(fields) => section.instruction(fields, &frame, wide_bytes),
            Item::Label(label) => section.mark(Mark::Label(label)),
            Item::LoopHead(label) => {
                section.mark(Mark::Align);
                section.mark(Mark::Label(label));
            }
            Item::Jump(flags, label) => section.jump(flags, label),
            Item::Fail(flags, status) => {
                if failures.last() != Some(&status) {
                    failures.push(status);
                }
                section.jump(Some(flags), Label(listing.label_count + failures.len() as u32));
            }
            Item::OutOfLine(is_out) => current = usize::from(is_out),
        }
    }

    if has_spans {
        sections.iter_mut().for_each(|section| section.mark(Mark::Span(u32::MAX)));
    }
    let [usual, rare] = &mut sections;
    let exit = Label(listing.label_count);
    encode(&Fields::new(XOR, Operand::Register(RAX)).reg(RAX), &mut usual.code);
    usual.mark(Mark::Label(exit));
    frame.epilogue(listing.has_streaming_stores, &mut usual.code);
    for (label, &status) in (exit.0 + 1..).zip(&failures) {
        rare.mark(Mark::Label(Label(label)));
        encode(&Fields::new(MOV_UNSIGNED, Operand::Register(RAX)).immediate(status as i32), &mut rare.code);
        rare.jump(None, exit);
    }
    let usual_bytes = usual.code.len() as u32;
    usual.marks.extend(rare.marks.iter().map(|&(at, mark)| (usual_bytes + at, mark)));
    usual.code.extend_from_slice(&rare.code);

    listing.wide_pool.extend_from_slice(&listing.narrow_pool);
    usual.link(exit.0 as usize + 1 + failures.len(), &listing.wide_pool, &listing.purposes)
}

impl Mark {
    /// How many bytes it inserts at this address.
    fn bytes_at(self, address: usize) -> usize {
        match self {
            Mark::Label(_) | Mark::Span(_) | Mark::Pool { .. } => 0,
            Mark::Align => address.next_multiple_of(LOOP_ALIGNMENT) - address,
            Mark::Jump { is_short: true, .. } => 2,
            Mark::Jump { flags, .. } => 5 + usize::from(flags.is_some()),
        }
    }
}

impl Section {
    fn mark(&mut self, mark: Mark) {
        self.marks.push((self.code.len() as u32, mark));
    }

    fn jump(&mut self, flags: Option<Flags>, label: Label) {
        self.mark(Mark::Jump { flags, label, is_short: false });
    }

    fn instruction(&mut self, fields: Fields<Place>, frame: &Frame, wide_bytes: u32) {
        let (rm, pool_offset) = match fields.rm {
            Place::Register(register) => (Operand::Register(register), None),
            Place::Memory(memory) => (Operand::Memory(memory), None),
            Place::Slot(slot) => (frame.slot(slot), None),
            Place::WidePool(offset) => (Operand::Relative, Some(offset)),
            Place::NarrowPool(offset) => (Operand::Relative, Some(wide_bytes + offset)),
        };
        let immediate_bytes = encode(&fields.with_rm(rm), &mut self.code);
        if let Some(offset) = pool_offset {
            self.mark(Mark::Pool { offset, immediate_bytes });
        }
    }

    /// Sets the address of each label, and returns the size of the code.
    fn place_labels(&self, labels: &mut [usize], bytes_at: fn(Mark, usize) -> usize) -> usize {
        let mut inserted = 0;
        for &(at, mark) in &self.marks {
            if let Mark::Label(label) = mark {
                labels[label.0 as usize] = at as usize + inserted;
            }
            inserted += bytes_at(mark, at as usize + inserted);
        }
        self.code.len() + inserted
    }

    /// A jump is short if it would reach even with all jumps long and all padding at its most.
    fn shorten_jumps(&mut self, labels: &mut [usize]) {
        let most_bytes = |mark: Mark, _| mark.bytes_at(1);
        self.place_labels(labels, most_bytes);
        let mut inserted = 0;
        for (at, mark) in &mut self.marks {
            inserted += most_bytes(*mark, 0);
            if let Mark::Jump { label, is_short, .. } = mark {
                *is_short =
                    i8::try_from(labels[label.0 as usize] as isize - (*at as usize + inserted) as isize).is_ok();
            }
        }
    }

    fn link(&mut self, label_count: usize, pool: &[u8], purposes: &[Purpose]) -> (MachineCode, Spans) {
        const INT3: u8 = 0xCC;
        let mut labels = vec![0; label_count];
        self.shorten_jumps(&mut labels);
        let instruction_bytes = self.place_labels(&mut labels, Mark::bytes_at);
        let pool_start = instruction_bytes.next_multiple_of(if pool.is_empty() { 1 } else { 64 });

        let mut bytes = Vec::with_capacity(pool_start + pool.len());
        let (mut copied, mut spans) = (0, Spans::default());
        for &(at, mark) in &self.marks {
            bytes.extend_from_slice(&self.code[copied..at as usize]);
            copied = at as usize;
            let end = bytes.len() + mark.bytes_at(bytes.len());
            let distance_to = |target: usize| (target.wrapping_sub(end) as u32).to_le_bytes();
            match mark {
                Mark::Label(_) => {}
                Mark::Span(index) => spans.start(end, purposes.get(index as usize).copied().unwrap_or_default()),
                Mark::Align => pad_with_nops(&mut bytes, end),
                Mark::Jump { flags, label, is_short } => {
                    match (flags, is_short) {
                        (Some(flags), true) => bytes.push(0x70 + flags.0),
                        (Some(flags), false) => bytes.extend([0x0F, 0x80 + flags.0]),
                        (None, true) => bytes.push(0xEB),
                        (None, false) => bytes.push(0xE9),
                    }
                    bytes.extend_from_slice(&distance_to(labels[label.0 as usize])[..end - bytes.len()]);
                }
                Mark::Pool { offset, immediate_bytes } => {
                    let field = end - immediate_bytes as usize - 4;
                    bytes[field..field + 4].copy_from_slice(&distance_to(pool_start + offset as usize));
                }
            }
        }
        bytes.extend_from_slice(&self.code[copied..]);
        bytes.resize(pool_start, INT3);
        bytes.extend_from_slice(pool);
        (MachineCode { bytes, instruction_bytes }, spans)
    }
}

fn pad_with_nops(bytes: &mut Vec<u8>, end: usize) {
    const NOPS: [&[u8]; 10] = [
        &[0x90],
        &[0x66, 0x90],
        &[0x0F, 0x1F, 0x00],
        &[0x0F, 0x1F, 0x40, 0],
        &[0x0F, 0x1F, 0x44, 0, 0],
        &[0x66, 0x0F, 0x1F, 0x44, 0, 0],
        &[0x0F, 0x1F, 0x80, 0, 0, 0, 0],
        &[0x0F, 0x1F, 0x84, 0, 0, 0, 0, 0],
        &[0x66, 0x0F, 0x1F, 0x84, 0, 0, 0, 0, 0],
        &[0x66, 0x2E, 0x0F, 0x1F, 0x84, 0, 0, 0, 0, 0],
    ];
    while bytes.len() < end {
        bytes.extend_from_slice(NOPS[(end - bytes.len()).min(NOPS.len()) - 1]);
    }
}
