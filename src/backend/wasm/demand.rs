//! Finds how much of each value matters: nothing, the low 32 bits of a word, or all of it.

use rustc_hash::FxHashMap;

use crate::loops::{Function, Lane, Linked, Op, Statement, Value, WordOp};

/// A vector is only ever wanted whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Low,
    Whole,
}

pub struct Demand(Vec<[bool; 2]>);

impl Demand {
    pub fn of(function: &Function) -> Demand {
        let mut search = Search { function, pending: Vec::new(), sources: FxHashMap::default() };
        search.effects(&function.body);
        let mut demand = Demand(vec![[false; 2]; function.values.len()]);
        while let Some((value, part)) = search.pending.pop() {
            if !std::mem::replace(&mut demand.0[value.index()][part as usize], true) {
                search.operands(value, part);
            }
        }
        demand
    }

    pub fn has(&self, value: Value, part: Part) -> bool {
        self.0[value.index()][part as usize]
    }

    /// The part to compute, if any.
    pub fn widest(&self, value: Value) -> Option<Part> {
        [Part::Whole, Part::Low].into_iter().find(|&part| self.has(value, part))
    }
}

/// Whether the low half of the result follows from the low halves of the operands.
pub fn keeps_low_half(op: WordOp) -> bool {
    matches!(op, WordOp::Add | WordOp::Sub | WordOp::Mul | WordOp::And | WordOp::Or | WordOp::Xor)
}

/// The part that tells whether a word is 0.
pub fn deciding_part(function: &Function, condition: Value) -> Part {
    match function.op(condition) {
        Op::Word(WordOp::Less | WordOp::Equal, ..) | Op::Any(_) => Part::Low,
        _ => Part::Whole,
    }
}

/// The part of a word that fills a lane.
pub fn filling_part(lane: Lane) -> Part {
    if lane.bytes() == 8 { Part::Whole } else { Part::Low }
}

struct Search<'a> {
    function: &'a Function,
    pending: Vec<(Value, Part)>,
    /// What a loop or a branch binds each value to.
    sources: FxHashMap<Value, [Value; 2]>,
}

impl Search<'_> {
    fn effects(&mut self, block: &[Statement]) {
        for statement in block {
            match statement {
                Statement::Let(value) if matches!(self.function.op(*value), Op::Linked(Linked::Call(..))) => {
                    self.pending.push((*value, Part::Whole));
                }
                Statement::Let(_) | Statement::Prefetch(_) => {}
                Statement::Store(_, address, value) => {
                    address.for_each_operand(|word| self.pending.push((word, Part::Low)));
                    self.pending.push((*value, Part::Whole));
                }
                Statement::FailIf { condition, .. } => self.condition(*condition),
                Statement::ReturnUnlessZero(word) => self.pending.push((*word, Part::Whole)),
                Statement::Loop(repeat) => {
                    self.pending.extend([repeat.counter, repeat.start, repeat.end].map(|word| (word, Part::Whole)));
                    repeat.proceed.into_iter().for_each(|proceed| self.condition(proceed));
                    for variable in &repeat.carried {
                        self.sources.insert(variable.current, [variable.initial, variable.next]);
                        self.sources.insert(variable.result, [variable.current; 2]);
                    }
                    self.effects(&repeat.body);
                }
                Statement::Branch(branch) => {
                    self.condition(branch.condition);
                    self.sources.extend(branch.merged.iter().map(|own| (own.result, [own.skipped, own.taken])));
                    self.effects(&branch.body);
                }
            }
        }
    }

    fn condition(&mut self, word: Value) {
        self.pending.push((word, deciding_part(self.function, word)));
    }

    fn operands(&mut self, value: Value, part: Part) {
        let mut want = |operand, part| self.pending.push((operand, part));
        match self.function.op(value) {
            Op::Bound => self.sources.get(&value).into_iter().flatten().for_each(|&source| want(source, part)),
            Op::Word(op, a, b) if keeps_low_half(op) => [a, b].into_iter().for_each(|word| want(word, part)),
            Op::Load(address) | Op::LoadSplat(address) => address.for_each_operand(|word| want(word, Part::Low)),
            Op::LoadLane(vector, address, _) => {
                want(vector, Part::Whole);
                address.for_each_operand(|word| want(word, Part::Low));
            }
            Op::FromWord(word) => want(word, filling_part(self.function.ty(value).lane())),
            op => op.for_each_operand(|operand| want(operand, Part::Whole)),
        }
    }
}
