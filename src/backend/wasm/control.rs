//! Blocks, loops and branches.

use rustc_hash::FxHashMap;
use wasm_encoder::BlockType::Empty;
use wasm_encoder::Instruction::{self, BrIf, End, I32And, I64Add, I64Const, I64LtS, I64Ne, If, Return};

use super::demand::Part;
use super::translator::Translator;
use crate::loops::{Branch, Loop, Statement, Value};

impl Translator<'_> {
    /// The values in `kept` can be read right after the block.
    pub fn block(&mut self, block: &[Statement], kept: impl IntoIterator<Item = Value>) {
        let mut last_uses = FxHashMap::default();
        for (position, statement) in block.iter().enumerate() {
            let mut extend = |value| _ = last_uses.entry(value).and_modify(|last| *last = position);
            statement.for_each_use(&self.function.values, &mut extend);
            statement.for_each_result(|value| _ = last_uses.insert(value, position));
        }
        kept.into_iter().for_each(|value| _ = last_uses.entry(value).and_modify(|last| *last = block.len() - 1));
        let mut ends = Vec::from_iter(last_uses.into_iter().map(|(value, last)| (last, value)));
        ends.sort_unstable();

        let mut ends = ends.into_iter().peekable();
        for (position, statement) in block.iter().enumerate() {
            self.statement(statement);
            while let Some((_, value)) = ends.next_if(|&(last, _)| last == position) {
                self.locals.release(value);
            }
        }
    }

    fn statement(&mut self, statement: &Statement) {
        match *statement {
            Statement::Let(value) => self.define(value),
            Statement::Store(kind, address, value) => self.store(kind, address, value),
            Statement::Prefetch(_) => {}
            Statement::FailIf { condition, status } => {
                self.push_condition(condition);
                self.emit([If(Empty), I64Const(status.into()), Return, End]);
            }
            Statement::ReturnUnlessZero(word) => {
                self.apply(&[word], I64Const(0));
                self.emit([I64Ne, If(Empty)]);
                self.apply(&[word], Return);
                self.emit([End]);
            }
            Statement::Loop(ref repeat) => self.repeat(repeat),
            Statement::Branch(ref branch) => self.branch(branch),
        }
    }

    /// It tests at the bottom, so that a pass takes one jump.
    fn repeat(&mut self, repeat: &Loop) {
        let carried = || repeat.carried.iter();
        let inner = || carried().map(|variable| variable.current).chain([repeat.counter]);
        inner().for_each(|value| self.reserve(value));
        self.assign(carried().map(|own| (own.current, own.initial)).chain([(repeat.counter, repeat.start)]));
        self.apply(&[repeat.start, repeat.end], I64LtS);
        self.emit([If(Empty), Instruction::Loop(Empty)]);
        // Wrapping here, and not at the bottom, keeps one counter alive from pass to pass.
        self.assign([(repeat.counter, repeat.counter)].into_iter());

        self.block(&repeat.body, carried().map(|variable| variable.next).chain(repeat.proceed));
        repeat.proceed.into_iter().for_each(|proceed| self.push_condition(proceed));
        self.assign(carried().map(|variable| (variable.current, variable.next)));
        let counter = self.locals.get(repeat.counter, Part::Whole).expect("the test reads all of it");
        self.apply(&[repeat.counter], I64Const(repeat.step.into()));
        self.emit([I64Add, Instruction::LocalTee(counter)]);
        self.apply(&[repeat.end], I64LtS);
        repeat.proceed.into_iter().for_each(|_| self.emit([I32And]));
        self.emit([BrIf(0), End, End]);

        carried().for_each(|variable| self.reserve(variable.result));
        self.assign(carried().map(|variable| (variable.result, variable.current)));
        inner().for_each(|value| self.locals.release(value));
    }

    fn branch(&mut self, branch: &Branch) {
        let merged = || branch.merged.iter();
        merged().for_each(|own| self.reserve(own.result));
        self.assign(merged().map(|own| (own.result, own.skipped)));
        self.push_condition(branch.condition);
        self.emit([If(Empty)]);
        self.block(&branch.body, merged().map(|own| own.taken));
        self.assign(merged().map(|own| (own.result, own.taken)));
        self.emit([End]);
    }
}
