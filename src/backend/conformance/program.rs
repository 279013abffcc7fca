//! A function under construction, with the memory and the arguments that it will run on.

use std::ops::{Deref, DerefMut};

use fastrand::Rng;
use rustc_hash::FxHashMap;

use super::Guarded;
use super::lanes::Cell;
use crate::loops::{Address, Builder, Condition, Conversion, Function, Lane, Op, Pass, Store, Type, Value, WordOp};
use crate::target::Capabilities;

pub const TASKS: (i64, i64) = (3, 8);
pub const SPECIALS: usize = 16;
/// The elements in a table: each pair of special values, then random ones.
pub const TABLE_LENGTH: usize = SPECIALS * SPECIALS + 64;
/// This many bytes at each end of the memory are noise that belongs to no output.
const MARGIN: usize = 64;

pub struct Program {
    builder: Builder,
    memory: Vec<u8>,
    /// The first two are the addresses at which the memory starts and ends.
    arguments: Vec<i64>,
    tables: FxHashMap<(Lane, usize), i32>,
}

impl Deref for Program {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        &self.builder
    }
}

impl DerefMut for Program {
    fn deref_mut(&mut self) -> &mut Builder {
        &mut self.builder
    }
}

impl Program {
    pub fn new(capabilities: Capabilities) -> Program {
        let (builder, tables) = (Builder::new(capabilities), FxHashMap::default());
        Program { builder, memory: noise().collect(), arguments: vec![0; 2], tables }
    }

    pub fn finish(mut self) -> (Function, Guarded, Vec<i64>) {
        let mut memory = Guarded::with_at_least(self.memory.len() + MARGIN);
        memory[..self.memory.len()].copy_from_slice(&self.memory);
        memory.iter_mut().rev().zip(noise()).for_each(|(byte, noise)| *byte = noise);
        let range = memory.as_ptr_range();
        self.arguments[..2].copy_from_slice(&[range.start as i64, range.end as i64]);
        (self.builder.finish(), memory, self.arguments)
    }

    /// A word that the back end cannot know.
    pub fn opaque(&mut self, value: i64) -> Value {
        self.arguments.push(value);
        self.builder.argument(self.arguments.len() - 1)
    }

    /// Sets aside memory, aligned to 64 bytes and with room after it that a store must leave alone.
    pub fn reserve(&mut self, bytes: usize) -> i32 {
        let offset = self.memory.len();
        self.memory.extend(std::iter::repeat_n(0xa5, (bytes + 8).next_multiple_of(64)));
        offset as i32
    }

    /// The offset of the unaligned inputs for operand number `position`. A whole register can be
    /// read at any element.
    pub fn table(&mut self, lane: Lane, position: usize) -> i32 {
        if let Some(&offset) = self.tables.get(&(lane, position)) {
            return offset;
        }
        let offset = self.reserve((TABLE_LENGTH + 65) * lane.bytes()) + 1;
        let mut random = Rng::with_seed(position as u64);
        for (k, element) in self.memory[offset as usize..].chunks_exact_mut(lane.bytes()).enumerate() {
            let special = [k, k + k / SPECIALS + 1, 5 * k + 3 * (k / SPECIALS)][position] % SPECIALS;
            let bits = if k < SPECIALS * SPECIALS { specials(lane)[special] } else { random_bits(lane, &mut random) };
            element.copy_from_slice(&bits.to_le_bytes()[..lane.bytes()]);
        }
        self.tables.insert((lane, position), offset);
        offset
    }

    pub fn at(&mut self, offset: i32) -> Address {
        Address { base: self.argument(0), index: None, offset }
    }

    /// The address of row `row` in an array of `ty`.
    pub fn row(&mut self, offset: i32, ty: Type, row: Value) -> Address {
        let index = match ty.bytes() {
            scale @ ..=8 => (row, scale as u8),
            bytes => (self.word_op_with(WordOp::Mul, row, bytes as i64 / 8), 8),
        };
        Address { index: Some(index), ..self.at(offset) }
    }

    /// Reads a value of any type. A mask is true where an integer is negative.
    pub fn read(&mut self, ty: Type, address: Address) -> Value {
        let loaded = self.pinned(ty.with_lane(ty.lane()), Op::Load(address));
        match ty {
            Type::Word => self.pure(ty, Op::ToWord(loaded, 0)),
            Type::Vector(..) => loaded,
            Type::Mask(..) => {
                let zero = self.integer(loaded, 0);
                self.compare(Condition::Less, loaded, zero)
            }
        }
    }

    /// Reads from a table, at this element.
    pub fn input(&mut self, ty: Type, element: usize) -> Value {
        let offset = self.table(ty.lane(), 0) + (element % TABLE_LENGTH * ty.lane().bytes()) as i32;
        let address = self.at(offset);
        self.read(ty, address)
    }

    /// Writes a value of any type.
    pub fn write(&mut self, address: Address, value: Value) {
        let ty = self.ty(value);
        let vector = match ty {
            Type::Word => self.pure(ty.with_lane(Lane::I64), Op::FromWord(value)),
            _ => self.convert(Conversion::MaskToInt, ty.with_lane(ty.lane()), value),
        };
        self.store(Store::Whole, address, vector);
    }

    /// Writes each value to a place of its own.
    pub fn output(&mut self, values: &[Value]) {
        for &value in values {
            let offset = self.reserve(self.ty(value).bytes());
            let address = self.at(offset);
            self.write(address, value);
        }
    }

    /// [`Builder::repeat`], with the whole program at hand in the body.
    pub fn repeat<P: Into<Pass>>(
        &mut self,
        range: (Value, Value, i32),
        initial: &[Value],
        body: impl FnOnce(&mut Program, Value, &[Value]) -> P,
    ) -> Vec<Value> {
        let mut builder = self.take_builder();
        let results = builder.repeat(range, initial, |builder, counter, current| {
            self.with(builder, |program| body(program, counter, current))
        });
        self.builder = builder;
        results
    }

    /// A loop from 0 to `count`, which the back end cannot know.
    pub fn count_to<P: Into<Pass>>(
        &mut self,
        count: usize,
        initial: &[Value],
        body: impl FnOnce(&mut Program, Value, &[Value]) -> P,
    ) -> Vec<Value> {
        let range = (self.word(0), self.opaque(count as i64), 1);
        self.repeat(range, initial, body)
    }

    /// [`Builder::branch`], with the whole program at hand in the body.
    pub fn branch(
        &mut self,
        condition: Value,
        rare: bool,
        skipped: &[Value],
        body: impl FnOnce(&mut Program) -> Vec<Value>,
    ) -> Vec<Value> {
        let mut builder = self.take_builder();
        let results = builder.branch(condition, rare, skipped, |builder| self.with(builder, body));
        self.builder = builder;
        results
    }

    fn take_builder(&mut self) -> Builder {
        let placeholder = Builder::new(self.capabilities());
        std::mem::replace(&mut self.builder, placeholder)
    }

    fn with<T>(&mut self, builder: &mut Builder, build: impl FnOnce(&mut Program) -> T) -> T {
        std::mem::swap(&mut self.builder, builder);
        let result = build(self);
        std::mem::swap(&mut self.builder, builder);
        result
    }
}

fn noise() -> impl Iterator<Item = u8> {
    (0..MARGIN as u8).map(|k| k.wrapping_mul(37) ^ 0x5b)
}

pub fn specials(lane: Lane) -> [u64; SPECIALS] {
    if !lane.is_float() {
        let (min, width) = (-1 << (lane.bits() - 1), i64::from(lane.bits()));
        let middle = 1 << (width / 2 - 1);
        let values =
            [0, -1, 1, min, !min, 2, min + 1, width - 1, width, -2, middle, -middle - 1, 2 * middle, 7, -77, -8];
        return values.map(|value| Cell::integer(lane, value).bits().unwrap_or_default());
    }
    let (subnormal, max, last_half) = match lane {
        Lane::F32 => (f32::from_bits(1).into(), f32::MAX.into(), 8388607.5),
        _ => (f64::from_bits(1), f64::MAX, 4503599627370495.5),
    };
    let (infinity, nan, below_half) = (f64::INFINITY, f64::NAN, 0.49999997);
    let numbers = [0., nan, 1., -0., infinity, -infinity, -1., -0.5, 2.5, -1.5, subnormal, -max];
    let for_conversions = [last_half, below_half, -2147483648., 65520.];
    let values: Vec<f64> = numbers.into_iter().chain(for_conversions).collect();
    std::array::from_fn(|k| Cell::float(lane, values[k]).bits().unwrap_or(u64::MAX >> (64 - lane.bits())))
}

/// Half are any bits at all, and half are of a modest size.
pub fn random_bits(lane: Lane, random: &mut Rng) -> u64 {
    let cell = match (random.bool(), lane.is_float()) {
        (true, _) => Cell::integer(lane, random.i64(..)),
        (false, true) => Cell::float(lane, (random.f64() - 0.5) * 2f64.powi(random.i32(-3..20))),
        (false, false) => Cell::integer(lane, random.i64(-8..lane.bits().into())),
    };
    cell.bits().unwrap_or_default()
}
