//! The meaning of the loops IR: runs a function, lane by lane, on a copy of its memory.

use std::ops::ControlFlow;

use super::lanes::{self, Cell};
use crate::loops::{Address, BinaryOp, Branch, Function, Lane, Loop, Op, Statement, Store, Type, Value};

pub struct Machine<'a> {
    function: &'a Function,
    arguments: &'a [i64],
    tasks: (i64, i64),
    /// The address of the real memory, which is also the scratch.
    origin: i64,
    bytes: Vec<u8>,
    knowledge: Vec<Knowledge>,
    values: Vec<Vec<Cell>>,
}

/// What the IR says about one byte of memory.
#[derive(Clone, Copy, PartialEq)]
enum Knowledge {
    Exact,
    /// It is the first byte of a NaN.
    Nan(Lane),
    Nothing,
}

impl<'a> Machine<'a> {
    pub fn new(function: &'a Function, memory: &[u8], arguments: &'a [i64], tasks: (i64, i64)) -> Machine<'a> {
        Machine {
            function,
            arguments,
            tasks,
            origin: memory.as_ptr() as i64,
            bytes: memory.to_vec(),
            knowledge: vec![Knowledge::Exact; memory.len()],
            values: vec![Vec::new(); function.values.len()],
        }
    }

    /// Returns the status. Panics at an access outside the memory.
    pub fn run(&mut self) -> i64 {
        self.block(&self.function.body).break_value().unwrap_or(0)
    }

    pub fn compare_memory(&self, actual: &[u8]) -> Result<(), String> {
        for (at, knowledge) in self.knowledge.iter().enumerate() {
            let agrees = match *knowledge {
                Knowledge::Exact => actual[at] == self.bytes[at],
                Knowledge::Nan(lane) => read(&actual[at..], lane).number(lane).is_some_and(f64::is_nan),
                Knowledge::Nothing => true,
            };
            if !agrees {
                let around = at / 16 * 16..at / 16 * 16 + 16;
                let (actual, expected) = (&actual[around.clone()], &self.bytes[around]);
                let place = at % 16;
                return Err(format!(
                    "byte {at} differs, which is byte {place} of\n{actual:02x?}, not\n{expected:02x?}"
                ));
            }
        }
        Ok(())
    }

    fn block(&mut self, block: &[Statement]) -> ControlFlow<i64> {
        for statement in block {
            match statement {
                Statement::Let(value) => self.define(*value),
                Statement::Store(kind, address, value) => self.store(*kind, *address, *value),
                Statement::FailIf { condition, status } if self.word(*condition) != 0 => {
                    return ControlFlow::Break((*status).into());
                }
                Statement::FailIf { .. } | Statement::Prefetch(_) => {}
                Statement::ReturnUnlessZero(_) => unreachable!("only kernels are evaluated"),
                Statement::Loop(repeat) => self.repeat(repeat)?,
                Statement::Branch(branch) => self.branch(branch)?,
            }
        }
        ControlFlow::Continue(())
    }

    fn repeat(&mut self, repeat: &Loop) -> ControlFlow<i64> {
        let carried = || repeat.carried.iter();
        self.assign(carried().map(|variable| (variable.current, variable.initial)));
        for counter in (self.word(repeat.start)..self.word(repeat.end)).step_by(repeat.step as usize) {
            self.values[repeat.counter.index()] = vec![Cell::Bits(counter as u64)];
            self.block(&repeat.body)?;
            let stops = repeat.proceed.is_some_and(|proceed| self.word(proceed) == 0);
            self.assign(carried().map(|variable| (variable.current, variable.next)));
            if stops {
                break;
            }
        }
        self.assign(carried().map(|variable| (variable.result, variable.current)));
        ControlFlow::Continue(())
    }

    fn branch(&mut self, branch: &Branch) -> ControlFlow<i64> {
        let is_taken = self.word(branch.condition) != 0;
        if is_taken {
            self.block(&branch.body)?;
        }
        self.assign(branch.merged.iter().map(|m| (m.result, if is_taken { m.taken } else { m.skipped })));
        ControlFlow::Continue(())
    }

    /// Makes all of the `(to, from)` copies at once.
    fn assign(&mut self, copies: impl Iterator<Item = (Value, Value)>) {
        let copies: Vec<_> = copies.map(|(to, from)| (to, self.values[from.index()].clone())).collect();
        copies.into_iter().for_each(|(to, cells)| self.values[to.index()] = cells);
    }

    fn define(&mut self, value: Value) {
        let (ty, op) = (self.function.ty(value), self.function.op(value));
        let mut cells = std::mem::take(&mut self.values[value.index()]);
        cells.clear();
        for k in 0..ty.lanes() {
            cells.push(self.lane(ty, op, k).unwrap_or(Cell::Unspecified));
        }
        self.values[value.index()] = cells;
    }

    /// Lane `k` of the op's result, unless it is unspecified.
    fn lane(&self, ty: Type, op: Op, k: usize) -> Option<Cell> {
        let lane = ty.lane();
        let at = |value: Value, k: usize| self.values[value.index()][k];
        let lane_of = |value: Value| self.function.ty(value).lane();
        let integer = |value: i64| Some(Cell::integer(lane, value));
        match op {
            Op::Bound | Op::Linked(_) => unreachable!("no statement computes a bound value"),
            Op::Argument(position) => integer(self.arguments[position as usize]),
            Op::Scratch => integer(self.origin),
            Op::FirstTask => integer(self.tasks.0),
            Op::LastTask => integer(self.tasks.1),
            Op::Word(op, a, b) => integer(op.evaluate(self.word(a), self.word(b))),
            Op::Constant(bits) => Some(Cell::Bits(bits)),
            Op::LaneNumbers => integer(k as i64),
            Op::Load(address) => self.load(address, lane, k),
            Op::LoadSplat(address) => self.load(address, lane, 0),
            Op::LoadLane(_, address, replaced) if k == usize::from(replaced) => self.load(address, lane, 0),
            Op::LoadLane(a, ..) | Op::Low(a) => Some(at(a, k)),
            Op::FromWord(word) => integer(self.word(word)),
            Op::ToWord(a, number) => integer(at(a, number.into()).signed(lane_of(a))?),
            Op::Any(mask) => {
                self.values[mask.index()].iter().try_fold(0, |any, cell| Some(any | cell.bits()?)).map(Cell::Bits)
            }
            Op::Unary(op, a) => lanes::unary(op, lane, at(a, k)),
            Op::Binary(op, a, b) => lanes::binary(op, lane, at(a, k), at(b, k)),
            Op::Shift(shift, a, count) => {
                lanes::binary(BinaryOp::Shift(shift), lane, at(a, k), Cell::Bits(count.into()))
            }
            Op::DotPairs(a, b, c) => lanes::dot_pairs(at(a, k), at(b, k), at(c, k)),
            Op::Fma(form, a, b, c) => lanes::fma(form, lane, at(a, k), at(b, k), at(c, k)),
            Op::Compare(condition, a, b) => integer(lanes::compare(condition, lane_of(a), at(a, k), at(b, k))?.into()),
            Op::Select(mask, a, b) => Some(at(if at(mask, k).bits()? == 1 { a } else { b }, k)),
            Op::Convert(conversion, a) => lanes::convert(conversion, lane_of(a), lane, at(a, k)),
            Op::Splat(a) => Some(at(a, 0)),
            Op::High(a) => Some(at(a, ty.lanes() + k)),
            Op::Join(a, b) => Some(at(if k < ty.lanes() / 2 { a } else { b }, k % (ty.lanes() / 2))),
            Op::Shuffle(a, b, pattern) => {
                let group = 16 / lane.bytes();
                let source = usize::from(pattern[k % group]);
                Some(at(if source < group { a } else { b }, k / group * group + source % group))
            }
        }
    }

    fn word(&self, value: Value) -> i64 {
        self.values[value.index()][0].bits().expect("no case makes a word from an unspecified lane") as i64
    }

    fn position(&self, address: Address) -> usize {
        let index = address.index.map_or(0, |(index, scale)| self.word(index).wrapping_mul(scale.into()));
        self.word(address.base).wrapping_add(index).wrapping_add(i64::from(address.offset) - self.origin) as usize
    }

    fn load(&self, address: Address, lane: Lane, element: usize) -> Option<Cell> {
        let at = self.position(address) + element * lane.bytes();
        let is_exact = self.knowledge[at..at + lane.bytes()].iter().all(|byte| matches!(byte, Knowledge::Exact));
        is_exact.then(|| read(&self.bytes[at..], lane))
    }

    fn store(&mut self, kind: Store, address: Address, value: Value) {
        let (ty, start) = (self.function.ty(value), self.position(address));
        let (size, cells) = (ty.lane().bytes(), &self.values[value.index()]);
        assert!(kind != Store::Streaming || start % ty.bytes() == 0, "a streaming store is not aligned");
        let cells = if let Store::Lane(lane) = kind { &cells[lane.into()..=lane.into()] } else { &cells[..] };
        for (k, cell) in cells.iter().enumerate() {
            let range = start + k * size..start + (k + 1) * size;
            self.bytes[range.clone()].copy_from_slice(&cell.bits().unwrap_or(u64::MAX).to_le_bytes()[..size]);
            let knowledge = &mut self.knowledge[range];
            knowledge.fill(if cell.bits().is_some() { Knowledge::Exact } else { Knowledge::Nothing });
            if *cell == Cell::Nan {
                knowledge[0] = Knowledge::Nan(ty.lane());
            }
        }
    }
}

fn read(bytes: &[u8], lane: Lane) -> Cell {
    let mut bits = [0; 8];
    bits[..lane.bytes()].copy_from_slice(&bytes[..lane.bytes()]);
    Cell::Bits(u64::from_le_bytes(bits))
}
