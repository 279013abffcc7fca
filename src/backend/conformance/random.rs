//! Random programs that keep far more words, vectors and masks alive than there are registers.

use std::rc::Rc;

use fastrand::Rng;

use super::catalogue::{self, Primitive};
use super::program::{Program, TABLE_LENGTH, random_bits};
use super::{Case, check};
use crate::loops::{Address, BinaryOp, Condition, Conversion, Op, Pass, Store, Type, Value, WordOp};

/// `FUSELIFT_TEST_SEED` is the first seed, and `FUSELIFT_TEST_COUNT` how many to try.
#[test]
fn random_programs() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse::<u64>().expect(name));
    let (first, count) = (setting("FUSELIFT_TEST_SEED", 0), setting("FUSELIFT_TEST_COUNT", 100));
    check(1, |capabilities| {
        let shuffles = catalogue::shuffles(capabilities, 8).into_iter().step_by(11);
        let primitives: Rc<[Primitive]> = catalogue::primitives(capabilities).into_iter().chain(shuffles).collect();
        let case = |seed| {
            let primitives = primitives.clone();
            Case::new(format!("seed {seed}"), move |program| generate(program, &primitives, seed))
        };
        (first..first + count).map(case).collect()
    });
}

/// The bytes that a program both reads and writes, at random places.
const HEAP_BYTES: usize = 256;

struct Generator<'a> {
    random: Rng,
    /// The primitives to choose from, in groups by what they give: words, vectors, masks.
    groups: [Vec<&'a Primitive>; 3],
    /// The group that is drawn from most.
    favourite: usize,
    /// The values in scope. All are stored when their block ends, so all stay alive.
    live: Vec<Value>,
    heap: i32,
}

fn generate(program: &mut Program, primitives: &[Primitive], seed: u64) {
    let mut random = Rng::with_seed(seed);
    // Few types, so that results find uses.
    let lanes = 1 << random.u32(..=program.capabilities().vector_bytes.ilog2() - 1);
    let fits = |ty: &Type| *ty == Type::Word || ty.lanes() == lanes || ty.lanes() == 2 * lanes;
    let mut groups: [Vec<&Primitive>; 3] = Default::default();
    for primitive in
        primitives.iter().filter(|primitive| primitive.operands.iter().chain([&primitive.result]).all(fits))
    {
        groups[usize::from(primitive.result != Type::Word) + usize::from(primitive.result.is_mask())].push(primitive);
    }
    let (favourite, length, heap) = (random.usize(..3), random.usize(10..150), program.reserve(HEAP_BYTES + 64));
    Generator { random, groups, favourite, live: Vec::new(), heap }.block(program, length, 0, &[]);
}

impl<'a> Generator<'a> {
    /// Returns values for a loop's next pass or a branch's results, of the types of `like`.
    fn block(&mut self, program: &mut Program, length: usize, depth: usize, like: &[Value]) -> Vec<Value> {
        let outer = self.live.len();
        for _ in 0..length {
            match self.random.usize(..40) {
                0 | 1 if depth < 3 => self.repeat(program, depth + 1),
                2 | 3 if depth < 3 => self.branch(program, depth + 1),
                4..8 => self.access_heap(program),
                8 if self.random.usize(..8) == 0 => {
                    let word = self.pick(program, Type::Word);
                    let is_unlucky = program.word_op_with(WordOp::Equal, word, 7);
                    program.fail_if(is_unlucky, self.random.u32(1..));
                }
                _ => self.compute(program),
            }
        }
        let results = like.iter().map(|&value| self.pick(program, program.ty(value))).collect();
        let mut inner = self.live.split_off(outer);
        self.random.shuffle(&mut inner);
        // Values with a single use are the ones that back ends fold into it.
        inner.retain(|_| self.random.usize(..4) > 0);
        program.output(&inner);
        results
    }

    fn repeat(&mut self, program: &mut Program, depth: usize) {
        let (start, end) = (program.word(self.random.i64(-1..2)), self.pick(program, Type::Word));
        let range = (start, program.word_op_with(WordOp::And, end, 3), self.random.i32(1..3));
        let (initial, outer, length) = (self.some_values(), self.live.len(), self.random.usize(..24));
        let results = program.repeat(range, &initial, |program, counter, current| {
            self.live.extend(current.iter().chain([&counter]));
            let mut next = self.block(program, length, depth, &[current, &[counter]].concat());
            let proceed = next.pop().filter(|_| self.random.usize(..4) == 0);
            Pass { next, proceed }
        });
        self.live.splice(outer.., results);
    }

    fn branch(&mut self, program: &mut Program, depth: usize) {
        let (a, b) = (self.pick(program, Type::Word), self.pick(program, Type::Word));
        let condition = if self.random.bool() { a } else { program.word_op(WordOp::Less, a, b) };
        let (skipped, rare, length) = (self.some_values(), self.random.bool(), self.random.usize(..24));
        let results = program.branch(condition, rare, &skipped, |program| self.block(program, length, depth, &skipped));
        self.live.extend(results);
    }

    fn access_heap(&mut self, program: &mut Program) {
        let ty = self.primitive(1).result;
        let index = self.pick(program, Type::Word);
        let index = program.word_op_with(WordOp::And, index, HEAP_BYTES as i64 / 8 - 1);
        let address = Address { index: Some((index, 1 << self.random.u8(..4))), ..program.at(self.heap) };
        let (vector, lane) = (self.pick(program, ty), self.random.u8(..ty.lanes() as u8));
        let vector = without_nan(program, vector);
        let load = match self.random.usize(..if ty.bytes() <= 16 { 5 } else { 3 }) {
            0 => return program.store(Store::Whole, address, vector),
            1 => Op::Load(address),
            2 => Op::LoadSplat(address),
            3 => Op::LoadLane(vector, address, lane),
            _ => return program.store(Store::Lane(lane), address, vector),
        };
        self.live.push(program.pinned(ty, load));
    }

    fn compute(&mut self, program: &mut Program) {
        let group = if self.random.bool() { self.favourite } else { self.random.usize(..3) };
        let primitive = self.primitive(group);
        let operands: Vec<Value> = primitive.operands.iter().map(|&ty| self.pick(program, ty)).collect();
        let op = primitive.op(program, &operands);
        let op = fully_specified(program, op);
        let ty = primitive.result;
        self.live.push(if self.random.bool() { program.pure(ty, op) } else { program.pinned(ty, op) });
    }

    fn primitive(&mut self, group: usize) -> &'a Primitive {
        self.groups[group][self.random.usize(..self.groups[group].len())]
    }

    /// Mostly a live value, often the latest; else a constant or a new input.
    fn pick(&mut self, program: &mut Program, ty: Type) -> Value {
        let candidates: Vec<Value> = self.live.iter().copied().filter(|&value| program.ty(value) == ty).collect();
        match (self.random.usize(..10), candidates.last()) {
            (0, _) => program.constant(ty, random_bits(ty.lane(), &mut self.random)),
            (1, _) | (_, None) => {
                let input = program.input(ty, self.random.usize(TABLE_LENGTH - 80..TABLE_LENGTH));
                self.live.push(input);
                input
            }
            (2..5, Some(&latest)) => latest,
            _ => candidates[self.random.usize(..candidates.len())],
        }
    }

    fn some_values(&mut self) -> Vec<Value> {
        let most = if self.random.usize(..4) == 0 { 48 } else { 6 };
        let count = self.random.usize(..most);
        (0..count).filter_map(|_| self.random.choice(&self.live).copied()).collect()
    }
}

/// The op, on operands for which the IR says what each bit of the result is.
fn fully_specified(program: &mut Program, op: Op) -> Op {
    use BinaryOp::{And, AndNot, Or, Shift, Xor};
    match op {
        Op::Binary(op @ (And | Or | Xor | AndNot), a, b) => {
            Op::Binary(op, without_nan(program, a), without_nan(program, b))
        }
        Op::Binary(op @ Shift(_), a, counts) => {
            let width = program.ty(counts).lane().bits();
            let largest = program.integer(counts, i64::from(width) - 1);
            Op::Binary(op, a, program.and(counts, largest))
        }
        Op::Convert(conversion @ (Conversion::Bitcast | Conversion::FloatToHalf), a) => {
            Op::Convert(conversion, without_nan(program, a))
        }
        Op::Convert(Conversion::FloatToInt, a) => {
            let (low, high) = (program.float(a, -2e9), program.float(a, 2e9));
            let at_least = program.max(a, low);
            Op::Convert(Conversion::FloatToInt, program.min(at_least, high))
        }
        _ => op,
    }
}

fn without_nan(program: &mut Program, a: Value) -> Value {
    if !program.ty(a).lane().is_float() {
        return a;
    }
    let (is_nan, number) = (program.compare(Condition::Unordered, a, a), program.float(a, 1.5));
    program.select(is_nan, number, a)
}
