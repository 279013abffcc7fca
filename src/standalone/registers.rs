//! The plan's registers, in the frame. The address of a constant, or of a temporary at a fixed offset,
//! needs no word of its own.

use super::arithmetic::Registers;
use super::interface::frame;
use crate::loops::{Builder, Value};
use crate::runtime::arithmetic::Operand;

/// The frame's word at `offset`, plus `addend`.
#[derive(Clone, Copy)]
pub struct Place {
    pub offset: i32,
    pub addend: i64,
}

pub struct InFrame {
    pub frame: Value,
    pub bytes: i32,
    places: Vec<Option<Place>>,
}

impl InFrame {
    pub fn new(frame: Value, registers: usize, most_arguments: usize) -> InFrame {
        InFrame { frame, bytes: frame::ARGUMENTS + 8 * most_arguments as i32, places: vec![None; registers] }
    }

    /// The offset of more room in the frame.
    pub fn reserve(&mut self, bytes: usize) -> i32 {
        self.bytes += bytes as i32;
        self.bytes - bytes as i32
    }

    /// For a register that no step sets.
    pub fn put(&mut self, register: u32, place: Place) {
        self.places[register as usize] = Some(place);
    }

    /// Whether the code so far has set it.
    pub fn knows(&self, operand: Operand) -> bool {
        !matches!(operand, Operand::Register(register) if self.places[register as usize].is_none())
    }

    pub fn place_of(&mut self, operand: Operand) -> Place {
        match operand {
            Operand::Constant(addend) => Place { offset: frame::ZERO, addend },
            Operand::Register(register) => self.places[register as usize].unwrap_or_else(|| {
                let place = Place { offset: self.reserve(8), addend: 0 };
                self.put(register, place);
                place
            }),
        }
    }

    pub fn load(&self, b: &mut Builder, place: Place) -> Value {
        let base = if place.offset == frame::ZERO { b.word(0) } else { b.load_word(self.frame, place.offset) };
        b.plus(base, place.addend)
    }

    pub fn address_of(&self, b: &mut Builder, offset: i32) -> Value {
        b.plus(self.frame, i64::from(offset))
    }
}

impl Registers for InFrame {
    fn get(&mut self, b: &mut Builder, operand: Operand) -> Value {
        let place = self.place_of(operand);
        self.load(b, place)
    }

    fn set(&mut self, b: &mut Builder, register: u32, value: Value) {
        let place = self.place_of(Operand::Register(register));
        b.store_word(self.frame, place.offset, value);
    }
}
