//! Shorthand for linked functions, which work on words alone.

use crate::loops::{Address, Builder, Function, Linked, Op, Store, Type, Value, WordOp};
use crate::target::Capabilities;

/// A linked function. `body` gets its parameters.
pub fn function(body: impl FnOnce(&mut Builder, [Value; 4])) -> Function {
    let mut b = Builder::new(Capabilities::PLAIN);
    let parameters = [0, 1, 2, 3].map(|number| b.pure(Type::Word, Op::Linked(Linked::Parameter(number))));
    body(&mut b, parameters);
    b.finish()
}

/// A value or a number.
pub trait Word: Copy {
    fn value(self, b: &mut Builder) -> Value;
}

impl Word for Value {
    fn value(self, _: &mut Builder) -> Value {
        self
    }
}

impl Word for i64 {
    fn value(self, b: &mut Builder) -> Value {
        b.word(self)
    }
}

macro_rules! word_methods {
    ($($method:ident $op:ident,)*) => {
        $(pub fn $method(&mut self, a: impl Word, b: impl Word) -> Value {
            let (a, b) = (a.value(self), b.value(self));
            self.word_op(WordOp::$op, a, b)
        })*
    };
}

impl Builder {
    word_methods! {
        plus Add, minus Sub, times Mul, over_unsigned DivUnsigned, least Min, most Max,
        both And, either Or, differing_bits Xor, shifted_right ShiftRight, is_less Less, is_equal Equal,
    }

    /// For a condition that is 0 or 1.
    pub fn choose_word(&mut self, condition: Value, if_true: impl Word, if_false: impl Word) -> Value {
        let difference = self.minus(if_true, if_false);
        let change = self.times(condition, difference);
        self.plus(if_false, change)
    }

    /// To a multiple of a power of two.
    pub fn round_up(&mut self, word: Value, multiple: usize) -> Value {
        let beyond = self.plus(word, multiple as i64 - 1);
        self.both(beyond, -(multiple as i64))
    }

    pub fn load_word(&mut self, base: Value, offset: i32) -> Value {
        self.pinned(Type::Word, Op::Load(Address { base, index: None, offset }))
    }

    pub fn store_word(&mut self, base: Value, offset: i32, word: impl Word) {
        let word = word.value(self);
        self.store(Store::Whole, Address { base, index: None, offset }, word);
    }

    /// The address of the word at this index.
    pub fn nth_word(&mut self, base: Value, index: Value) -> Value {
        let offset = self.times(index, 8);
        self.plus(base, offset)
    }

    /// The parameters that are left out get 0.
    pub fn call(&mut self, callee: u32, words: &[Value]) -> Value {
        let zero = self.word(0);
        let words = std::array::from_fn(|position| words.get(position).copied().unwrap_or(zero));
        self.pinned(Type::Word, Op::Linked(Linked::Call(callee, words)))
    }

    /// Calls, and returns the callee's status if that is a failure.
    pub fn try_call(&mut self, callee: u32, words: &[Value]) {
        let status = self.call(callee, words);
        self.return_unless_zero(status);
    }

    /// Returns `status` unless the condition is 0.
    pub fn return_if(&mut self, condition: Value, status: impl Word) {
        self.when(condition, |b| {
            let status = status.value(b);
            b.return_unless_zero(status);
        });
    }

    pub fn when(&mut self, condition: Value, body: impl FnOnce(&mut Builder)) {
        self.branch(condition, false, &[], |b| {
            body(b);
            Vec::new()
        });
    }

    pub fn unless(&mut self, condition: Value, body: impl FnOnce(&mut Builder)) {
        let is_zero = self.is_equal(condition, 0);
        self.when(is_zero, body);
    }

    /// A loop from 0 up to `end`, with variables that begin as `initial`.
    pub fn count_to<const N: usize>(
        &mut self,
        (end, step): (impl Word, i32),
        initial: [Value; N],
        body: impl FnOnce(&mut Builder, Value, [Value; N]) -> [Value; N],
    ) -> [Value; N] {
        let range = (self.word(0), end.value(self), step);
        let last = self.repeat(range, &initial, |b, counter, current| {
            body(b, counter, std::array::from_fn(|k| current[k])).to_vec()
        });
        std::array::from_fn(|k| last[k])
    }
}
