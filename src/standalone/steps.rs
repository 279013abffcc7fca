//! The steps of a plan as code.

use fuselift_ir::DType;

use super::arena::block;
use super::arithmetic::Registers;
use super::registers::InFrame;
use super::{Helpers, Parts, launches};
use crate::loops::{Address, Builder, Conversion, Lane, Op, Pass, Type, Value};
use crate::runtime::arithmetic::{Operand, Program};
use crate::runtime::plan::Plan;
use crate::runtime::step::{Launch, Step};

/// What the code of one function is written with.
pub struct Writer<'a> {
    pub parts: &'a mut Parts,
    pub helpers: Helpers,
    pub launcher: u32,
    pub plan: &'a Plan,
    pub registers: InFrame,
    /// The offset in the frame of the first block's record.
    pub blocks: i32,
}

impl Writer<'_> {
    pub fn steps(&mut self, b: &mut Builder, steps: &[Step]) {
        for run in steps.chunk_by(|before, after| as_launch(before).and(as_launch(after)).is_some()) {
            self.run_of_steps(b, run);
        }
    }

    pub fn program(&mut self, b: &mut Builder, program: &Program) {
        self.helpers.arithmetic.run(b, program, &mut self.registers, |label| {
            let unmet = &self.plan.checks[label as usize];
            let message = format!("{}: it needs {} {} {}", unmet.reason, unmet.left, unmet.relation, unmet.right);
            self.parts.statuses(vec![message])
        });
    }

    /// Launches, or one other step.
    fn run_of_steps(&mut self, b: &mut Builder, run: &[Step]) {
        match &run[0] {
            Step::Launch(_) => {
                let launches = Vec::from_iter(run.iter().filter_map(as_launch));
                launches::take(b, self.parts, self.launcher, &mut self.registers, &launches);
            }
            Step::Callback(_) => unreachable!("a plan that is compiled ahead of time has no callback"),
            Step::Compute(program) => self.program(b, program),
            Step::Read { dtype, address, into } => {
                let address = self.registers.get(b, *address);
                let value = read_integer(b, *dtype, address);
                self.registers.set(b, *into, value);
            }
            Step::Allocate { block, bytes, kept, into } => {
                let [block, bytes, kept] = [block, bytes, kept].map(|operand| self.registers.get(b, *operand));
                let (first, offset) =
                    (self.registers.address_of(b, self.blocks), b.times(block, i64::from(block::BYTES)));
                let record = b.plus(first, offset);
                b.try_call(self.helpers.grow, &[self.registers.frame, record, bytes, kept]);
                let start = b.load_word(record, block::START);
                self.registers.set(b, *into, start);
            }
            Step::Branch { condition, arms } => {
                let condition = self.registers.get(b, *condition);
                b.when(condition, |b| self.steps(b, &arms[0]));
                b.unless(condition, |b| self.steps(b, &arms[1]));
            }
            Step::Loop { condition, body } => {
                let condition = Operand::Register(*condition);
                let (starts, endless) = (self.registers.get(b, condition), (b.word(0), b.word(i64::MAX), 1));
                b.when(starts, |b| {
                    b.repeat(endless, &[], |b, _, _| {
                        self.steps(b, body);
                        Pass { next: Vec::new(), proceed: Some(self.registers.get(b, condition)) }
                    });
                });
            }
        }
    }
}

pub fn as_launch(step: &Step) -> Option<&Launch> {
    match step {
        Step::Launch(launch) => Some(launch),
        _ => None,
    }
}

pub fn most_arguments(steps: &[Step]) -> usize {
    let of_step = |step: &Step| match step {
        Step::Launch(launch) => launch.arguments.len(),
        Step::Branch { arms, .. } => most_arguments(&arms[0]).max(most_arguments(&arms[1])),
        Step::Loop { body, .. } => most_arguments(body),
        _ => 0,
    };
    steps.iter().map(of_step).max().unwrap_or(0)
}

/// As the step `Read`.
pub fn read_integer(b: &mut Builder, dtype: DType, address: Value) -> Value {
    let lane = [Lane::I8, Lane::I16, Lane::I32, Lane::I64][dtype.size().ilog2() as usize];
    let element = b.pinned(Type::Vector(lane, 1), Op::Load(Address { base: address, index: None, offset: 0 }));
    let extension = if dtype.is_signed_integer() { Conversion::SignExtend } else { Conversion::ZeroExtend };
    let wide = b.convert(extension, Type::Vector(Lane::I64, 1), element);
    let word = b.pure(Type::Word, Op::ToWord(wide, 0));
    match dtype {
        DType::Bool => b.least(word, 1),
        DType::U64 => {
            let is_huge = b.is_less(word, 0);
            b.choose_word(is_huge, i64::MAX, word)
        }
        _ => word,
    }
}
