//! The state of one function's translation, and how values get to and from the operand stack.

use rustc_hash::FxHashMap;
use wasm_encoder::Encode;
use wasm_encoder::Instruction::{self, *};

use super::demand::{Demand, Part, deciding_part};
use super::locals::Locals;
use crate::loops::{Function, Op, Type, Value};

/// What the JavaScript interface of WebAssembly allows a function.
const MOST_LOCALS: usize = 50_000;
const MOST_BYTES: usize = 7_654_321;

/// The number of the global that holds each vector constant.
pub type Constants = FxHashMap<u128, u32>;

pub struct Translator<'a> {
    pub function: &'a Function,
    pub demand: Demand,
    pub locals: Locals,
    constants: &'a mut Constants,
    code: Vec<u8>,
}

pub fn translate(function: &Function, constants: &mut Constants) -> Result<wasm_encoder::Function, String> {
    let (demand, locals) = (Demand::of(function), Locals::new(function.values.len()));
    let mut translator = Translator { function, demand, locals, constants, code: Vec::new() };
    translator.block(&function.body, []);
    translator.emit([I64Const(0), End]);

    let mut body = wasm_encoder::Function::new_with_locals_types(translator.locals.types());
    body.raw(translator.code);
    match (translator.locals.count(), body.byte_len()) {
        (..=MOST_LOCALS, ..=MOST_BYTES) => Ok(body),
        (locals, bytes) => Err(format!(
            "a function of {bytes} bytes with {locals} locals is over WebAssembly's limits of {MOST_BYTES} and {MOST_LOCALS}"
        )),
    }
}

impl Translator<'_> {
    pub fn emit<const N: usize>(&mut self, instructions: [Instruction; N]) {
        instructions.iter().for_each(|instruction| instruction.encode(&mut self.code));
    }

    /// Pushes whole values, and then does the instruction.
    pub fn apply(&mut self, operands: &[Value], instruction: Instruction) {
        operands.iter().for_each(|&operand| self.push(operand, Part::Whole));
        self.emit([instruction]);
    }

    pub fn push(&mut self, value: Value, part: Part) {
        let instruction = match (self.as_word(value), part) {
            (Some(word), Part::Low) => I32Const(word as i32),
            (Some(word), Part::Whole) => I64Const(word),
            (None, _) => LocalGet(self.locals.get(value, part).expect("the demand covers each use")),
        };
        self.emit([instruction]);
    }

    /// Pushes 1 if the word is not 0, and else 0.
    pub fn push_condition(&mut self, word: Value) {
        match deciding_part(self.function, word) {
            Part::Low => self.push(word, Part::Low),
            Part::Whole => {
                self.push(word, Part::Whole);
                self.emit([I64Const(0), I64Ne]);
            }
        }
    }

    /// Pushes a vector with these bits in each lane of this many bytes.
    pub fn push_splat(&mut self, bits: u64, lane_bytes: usize) {
        let vector = (0..16).step_by(lane_bytes).fold(0, |all, byte| all | u128::from(bits) << (8 * byte));
        if vector == 0 || vector == u128::MAX {
            return self.emit([V128Const(vector as i128)]);
        }
        let next = self.constants.len() as u32;
        let global = *self.constants.entry(vector).or_insert(next);
        self.emit([GlobalGet(global)]);
    }

    pub fn as_word(&self, value: Value) -> Option<i64> {
        match (self.function.ty(value), self.function.op(value)) {
            (Type::Word, Op::Constant(bits)) => Some(bits as i64),
            _ => None,
        }
    }

    pub fn reserve(&mut self, value: Value) {
        for part in [Part::Low, Part::Whole].into_iter().filter(|&part| self.demand.has(value, part)) {
            self.locals.reserve(value, self.function.ty(value), part);
        }
    }

    /// Takes the widest part of a value from the stack. A word is wrapped here, once for all its uses.
    pub fn pop(&mut self, value: Value) {
        match [Part::Whole, Part::Low].map(|part| self.locals.get(value, part)) {
            [Some(whole), Some(low)] => self.emit([LocalTee(whole), I32WrapI64, LocalSet(low)]),
            [Some(only), None] | [None, Some(only)] => self.emit([LocalSet(only)]),
            [None, None] => unreachable!("only what is wanted is computed"),
        }
    }

    /// Makes all of the `(to, from)` copies at once.
    pub fn assign(&mut self, copies: impl Iterator<Item = (Value, Value)>) {
        let mut targets = Vec::new();
        for (to, from) in copies {
            if let Some(part) = self.demand.widest(to) {
                self.push(from, part);
                targets.push(to);
            }
        }
        targets.into_iter().rev().for_each(|to| self.pop(to));
    }

    pub fn define(&mut self, value: Value) {
        let Some(part) = self.demand.widest(value).filter(|_| self.as_word(value).is_none()) else { return };
        match self.function.ty(value) {
            Type::Word => self.word(self.function.op(value), part),
            ty => self.vector(ty, self.function.op(value)),
        }
        self.reserve(value);
        self.pop(value);
    }
}
