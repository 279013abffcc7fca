//! Statements: structured control flow becomes blocks with parameters.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, BlockArg, InstBuilder, types};

use super::translator::{Translator, register_type};
use crate::loops::{Branch, Loop, Op, Statement, Type, Value};

impl Translator<'_> {
    /// `around` is the loop or the branch whose body it is.
    pub fn block(&mut self, statements: &[Statement], around: Option<&Statement>) {
        for statement in statements {
            self.locate(Some(statement));
            match statement {
                Statement::Let(value) => self.define(*value),
                Statement::Store(kind, address, value) => self.store(*kind, *address, *value),
                // Cranelift has no such hint.
                Statement::Prefetch(_) => {}
                Statement::FailIf { condition, status } => {
                    self.leave_if(*condition, |own| own.word((*status).into()));
                }
                Statement::ReturnUnlessZero(word) => self.leave_if(*word, |own| own.get(*word)),
                Statement::Loop(repeat) => self.repeat(repeat, statement),
                Statement::Branch(branch) => self.branch(branch, statement),
            }
            self.statements_done += 1;
        }
        self.locate(around);
    }

    pub fn leave_with(&mut self, status: impl FnOnce(&mut Self) -> clif::Value) {
        let status = status(self);
        self.builder.ins().jump(self.exit, &[status.into()]);
    }

    fn define(&mut self, value: Value) {
        let translated = match (self.function.ty(value), self.function.op(value)) {
            // These are made where they are used.
            (_, Op::Constant(_) | Op::LaneNumbers) => return,
            (Type::Word, op) => self.word_op(op),
            (ty, op) => self.vector_op(ty, op),
        };
        self.bind(value, translated);
    }

    fn leave_if(&mut self, condition: Value, status: impl FnOnce(&mut Self) -> clif::Value) {
        let (failure, rest) = (self.new_block([]), self.new_block([]));
        let condition = self.get(condition);
        self.builder.ins().brif(condition, failure, &[], rest, &[]);
        self.enter(failure);
        self.builder.set_cold_block(failure);
        self.leave_with(status);
        self.enter(rest);
    }

    /// Tests once before the loop and then at its bottom, so that a pass takes one jump.
    fn repeat(&mut self, repeat: &Loop, whole: &Statement) {
        let carried = &repeat.carried;
        let body = self.new_block(carried.iter().map(|variable| variable.current).chain([repeat.counter]));
        let after = self.new_block(carried.iter().map(|variable| variable.result));

        let mut initial = self.block_arguments(carried.iter().map(|variable| variable.initial));
        let start = self.get(repeat.start);
        match (self.function.op(repeat.start), self.function.op(repeat.end)) {
            (Op::Constant(first), Op::Constant(end)) if (first as i64) < end as i64 => {
                initial.push(start.into());
                self.builder.ins().jump(body, &initial);
            }
            _ => self.enter_while_below(start, repeat.end, initial, body, after),
        }

        self.enter(body);
        self.block(&repeat.body, Some(whole));
        let next = self.block_arguments(carried.iter().map(|variable| variable.next));
        if let Some(proceed) = repeat.proceed {
            let (proceed, latch) = (self.get(proceed), self.new_block([]));
            self.builder.ins().brif(proceed, latch, &[], after, &next);
            self.enter(latch);
        }
        let (counter, step) = (self.get(repeat.counter), self.word(repeat.step.into()));
        let counter = self.builder.ins().iadd(counter, step);
        self.enter_while_below(counter, repeat.end, next, body, after);
        self.enter(after);
    }

    fn enter_while_below(
        &mut self,
        counter: clif::Value,
        end: Value,
        mut variables: Vec<BlockArg>,
        body: clif::Block,
        after: clif::Block,
    ) {
        let end = self.get_as(end, types::I64);
        let is_below = self.builder.ins().icmp(IntCC::SignedLessThan, counter, end);
        let count = variables.len();
        variables.push(counter.into());
        self.builder.ins().brif(is_below, body, &variables, after, &variables[..count]);
    }

    fn branch(&mut self, branch: &Branch, whole: &Statement) {
        let body = self.new_block([]);
        let after = self.new_block(branch.merged.iter().map(|merged| merged.result));
        let skipped = self.block_arguments(branch.merged.iter().map(|merged| merged.skipped));
        let condition = self.get(branch.condition);
        self.builder.ins().brif(condition, body, &[], after, &skipped);

        let was_cold = self.is_cold;
        self.is_cold |= branch.rare;
        self.enter(body);
        self.block(&branch.body, Some(whole));
        let taken = self.block_arguments(branch.merged.iter().map(|merged| merged.taken));
        self.builder.ins().jump(after, &taken);
        self.is_cold = was_cold;
        self.enter(after);
    }

    /// A block whose parameters define these values.
    fn new_block(&mut self, parameters: impl IntoIterator<Item = Value>) -> clif::Block {
        let block = self.builder.create_block();
        for value in parameters {
            let parameter = self.builder.append_block_param(block, register_type(self.function.ty(value)));
            self.bind(value, parameter);
        }
        block
    }

    fn block_arguments(&mut self, values: impl Iterator<Item = Value>) -> Vec<BlockArg> {
        values.map(|value| self.get(value).into()).collect()
    }
}
