//! Builds a [`Function`]. Each pure op is made once, in the outermost block that has its operands,
//! so callers get common subexpressions and loop-invariant code motion without asking.

mod interleave;
mod recording;

use rustc_hash::FxHashMap;

use super::Site;
use super::ir::*;
use crate::target::Capabilities;
use recording::Recording;

pub struct Builder {
    capabilities: Capabilities,
    values: Vec<Definition>,
    homes: Vec<Home>,
    interned: FxHashMap<Definition, Value>,
    /// The open blocks, the outermost first.
    frames: Vec<Frame>,
    blocks_opened: u32,
    recording: Option<Box<Recording>>,
}

/// The block that defines a value.
#[derive(Clone, Copy)]
struct Home {
    depth: u32,
    block: u32,
}

struct Frame {
    block: u32,
    /// The depth of the innermost branch around it. Nothing moves out of a branch: it may be rare,
    /// or be what makes its loads valid.
    floor: usize,
    statements: Block,
}

/// What a loop's body hands to its next pass.
pub struct Pass {
    pub next: Vec<Value>,
    pub proceed: Option<Value>,
}

impl From<Vec<Value>> for Pass {
    fn from(next: Vec<Value>) -> Pass {
        Pass { next, proceed: None }
    }
}

impl Builder {
    pub fn new(capabilities: Capabilities) -> Builder {
        Builder {
            capabilities,
            values: Vec::with_capacity(256),
            homes: Vec::with_capacity(256),
            interned: FxHashMap::with_capacity_and_hasher(200, Default::default()),
            frames: vec![Frame { block: 0, floor: 0, statements: Vec::new() }],
            blocks_opened: 1,
            recording: None,
        }
    }

    /// The function, without the code that nothing needs.
    pub fn finish(mut self) -> Function {
        let mut body = std::mem::take(&mut self.frames[0].statements);
        remove_dead_code(&mut body, &self.values, &mut vec![false; self.values.len()]);
        Function { values: self.values, body }
    }

    pub fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    pub fn ty(&self, value: Value) -> Type {
        self.values[value.index()].ty
    }

    pub fn op(&self, value: Value) -> Op {
        self.values[value.index()].op
    }

    /// The bits of a word, or of every lane, if they are known.
    pub fn as_constant(&self, value: Value) -> Option<u64> {
        match self.op(value) {
            Op::Constant(bits) => Some(bits),
            _ => None,
        }
    }

    /// How many blocks lie around the value's definition, the outermost aside.
    pub fn depth(&self, value: Value) -> usize {
        self.homes[value.index()].depth as usize
    }

    /// The result of `op`, which depends on its operands alone. A load may be pure only if nothing
    /// writes its memory before its last use, and it is valid wherever its address is known.
    pub fn pure(&mut self, ty: Type, op: Op) -> Value {
        let definition = Definition { ty, op };
        if let Some(&value) = self.interned.get(&definition) {
            let home = self.homes[value.index()];
            if self.frames.get(home.depth as usize).is_some_and(|frame| frame.block == home.block) {
                self.record(Site::Value(value));
                return value;
            }
        }
        let mut depth = self.floor();
        op.for_each_operand(|operand| depth = depth.max(self.depth(operand)));
        if matches!(op, Op::Constant(_) | Op::Scratch | Op::FirstTask | Op::LastTask) {
            depth = 0;
        }
        let value = self.define(definition, depth);
        self.frames[depth].statements.push(Statement::Let(value));
        self.interned.insert(definition, value);
        value
    }

    /// The result of `op`, computed here and shared with nothing: a load of memory that changes.
    pub fn pinned(&mut self, ty: Type, op: Op) -> Value {
        let value = self.define(Definition { ty, op }, self.frames.len() - 1);
        self.push(Statement::Let(value));
        value
    }

    pub fn store(&mut self, kind: Store, address: Address, value: Value) {
        self.record(Site::Store(address, value));
        self.push(Statement::Store(kind, address, value));
    }

    pub fn prefetch(&mut self, address: Address) {
        self.record(Site::Prefetch(address));
        self.push(Statement::Prefetch(address));
    }

    /// Fails as soon as the condition is known, so before anything that is computed from here on.
    pub fn fail_if(&mut self, condition: Value, status: u32) {
        if self.as_constant(condition) != Some(0) {
            let depth = self.depth(condition).max(self.floor());
            self.frames[depth].statements.push(Statement::FailIf { condition, status });
        }
    }

    pub fn return_unless_zero(&mut self, word: Value) {
        if self.as_constant(word) != Some(0) {
            self.push(Statement::ReturnUnlessZero(word));
        }
    }

    /// A loop from `start` up to `end`. `body` gets the counter and the variables, which begin as
    /// `initial`; their last values are returned.
    pub fn repeat<P: Into<Pass>>(
        &mut self,
        (start, end, step): (Value, Value, i32),
        initial: &[Value],
        body: impl FnOnce(&mut Builder, Value, &[Value]) -> P,
    ) -> Vec<Value> {
        self.open(self.floor());
        let counter = self.bound(Type::Word);
        let current: Vec<Value> = initial.iter().map(|&value| self.bound(self.ty(value))).collect();
        let Pass { next, proceed } = body(self, counter, &current).into();
        let body = self.close();
        let results: Vec<Value> = initial.iter().map(|&value| self.bound(self.ty(value))).collect();
        let carried: Vec<Carried> = (0..initial.len())
            .map(|k| Carried { initial: initial[k], current: current[k], next: next[k], result: results[k] })
            .collect();
        self.record_carried(&carried);
        self.push(Statement::Loop(Box::new(Loop { counter, start, end, step, carried, body, proceed })));
        results
    }

    /// The values that `body` returns if the word `condition` is not 0, and else `skipped`.
    pub fn branch(
        &mut self,
        condition: Value,
        rare: bool,
        skipped: &[Value],
        body: impl FnOnce(&mut Builder) -> Vec<Value>,
    ) -> Vec<Value> {
        self.open(self.frames.len());
        let taken = body(self);
        let body = self.close();
        let results: Vec<Value> = skipped.iter().map(|&value| self.bound(self.ty(value))).collect();
        let merged =
            (0..skipped.len()).map(|k| Merged { skipped: skipped[k], taken: taken[k], result: results[k] }).collect();
        self.push(Statement::Branch(Box::new(Branch { condition, rare, body, merged })));
        results
    }

    /// Runs `build`, a pure function of `inputs`, in the outermost block that has them all. This
    /// moves its loops and branches too, which [`pure`](Self::pure) alone would not.
    pub fn hoisted<T>(&mut self, inputs: &[Value], build: impl FnOnce(&mut Builder) -> T) -> T {
        let depth = inputs.iter().map(|&input| self.depth(input)).fold(self.floor(), usize::max);
        let inner = self.frames.split_off(depth + 1);
        let result = build(self);
        self.frames.extend(inner);
        result
    }

    fn floor(&self) -> usize {
        self.frames[self.frames.len() - 1].floor
    }

    fn open(&mut self, floor: usize) {
        self.frames.push(Frame { block: self.blocks_opened, floor, statements: Vec::new() });
        self.blocks_opened += 1;
    }

    fn close(&mut self) -> Block {
        self.frames.pop().map(|frame| frame.statements).unwrap_or_default()
    }

    fn push(&mut self, statement: Statement) {
        let depth = self.frames.len() - 1;
        self.frames[depth].statements.push(statement);
    }

    fn bound(&mut self, ty: Type) -> Value {
        self.define(Definition { ty, op: Op::Bound }, self.frames.len() - 1)
    }

    fn define(&mut self, definition: Definition, depth: usize) -> Value {
        self.values.push(definition);
        self.homes.push(Home { depth: depth as u32, block: self.frames[depth].block });
        let value = Value(self.values.len() as u32 - 1);
        self.record(Site::Value(value));
        value
    }
}

fn remove_dead_code(block: &mut Block, values: &[Definition], used: &mut [bool]) {
    block.reverse();
    block.retain_mut(|statement| {
        let (body, roots): (_, Vec<Value>) = match statement {
            Statement::Let(value) if matches!(values[value.index()].op, Op::Linked(Linked::Call(..))) => {
                (None, Vec::new())
            }
            Statement::Let(value) if !used[value.index()] => return false,
            Statement::Loop(repeat) => {
                (Some(&mut repeat.body), repeat.carried.iter().map(|c| c.next).chain(repeat.proceed).collect())
            }
            Statement::Branch(branch) => (Some(&mut branch.body), branch.merged.iter().map(|m| m.taken).collect()),
            _ => (None, Vec::new()),
        };
        if let Some(body) = body {
            roots.iter().for_each(|root| used[root.index()] = true);
            remove_dead_code(body, values, used);
        }
        statement.for_each_use(values, &mut |value| used[value.index()] = true);
        true
    });
    block.reverse();
}
