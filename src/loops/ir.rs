//! The loops IR: structured SSA over words, vectors and masks. It is all that a back end sees.
//!
//! A kernel is `fn(arguments: *const i64, scratch: *mut u8, first_task: i64, last_task: i64) -> i64`.
//! It returns 0 unless a [`Statement::FailIf`] ends it.
//!
//! A plan without an executor is made of *linked* functions, of any four words. Only they may use
//! [`Linked`] ops and [`Statement::ReturnUnlessZero`], or load and store words.
//!
//! - A value is visible from its definition to the end of its block, nested blocks included.
//! - Every vector fits one register of the target. A narrower one lies in the low part, and
//!   nothing may depend on the rest of that register.
//! - Loads touch exactly their bytes, at any alignment, and happen in order with stores.
//! - Nothing traps.

/// A handle into [`Function::values`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub u32);

impl Value {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What one lane of a vector holds. Integers have no sign; their ops do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
}

impl Lane {
    pub fn bytes(self) -> usize {
        match self {
            Lane::I8 => 1,
            Lane::I16 => 2,
            Lane::I32 | Lane::F32 => 4,
            Lane::I64 | Lane::F64 => 8,
        }
    }

    pub fn bits(self) -> u32 {
        self.bytes() as u32 * 8
    }

    pub fn is_float(self) -> bool {
        matches!(self, Lane::F32 | Lane::F64)
    }

    /// The integer lane of the same size.
    pub fn integer(self) -> Lane {
        match self {
            Lane::F32 => Lane::I32,
            Lane::F64 => Lane::I64,
            integer => integer,
        }
    }
}

/// The count of lanes is a power of two, 1 included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// A signed 64-bit integer in a general register: an address, a size or a condition.
    Word,
    Vector(Lane, u8),
    /// One truth value a lane, for use with lanes of this (integer) lane's size.
    Mask(Lane, u8),
}

impl Type {
    pub fn lane(self) -> Lane {
        match self {
            Type::Word => Lane::I64,
            Type::Vector(lane, _) | Type::Mask(lane, _) => lane,
        }
    }

    pub fn lanes(self) -> usize {
        match self {
            Type::Word => 1,
            Type::Vector(_, lanes) | Type::Mask(_, lanes) => lanes as usize,
        }
    }

    pub fn bytes(self) -> usize {
        self.lane().bytes() * self.lanes()
    }

    pub fn is_mask(self) -> bool {
        matches!(self, Type::Mask(..))
    }

    /// The vector with as many lanes, of another kind.
    pub fn with_lane(self, lane: Lane) -> Type {
        Type::Vector(lane, self.lanes() as u8)
    }

    /// The same kind of vector or mask, with another count of lanes.
    pub fn with_lanes(self, lanes: usize) -> Type {
        match self {
            Type::Mask(lane, _) => Type::Mask(lane, lanes as u8),
            _ => Type::Vector(self.lane(), lanes as u8),
        }
    }

    /// The mask that comparing two of these gives.
    pub fn mask(self) -> Type {
        Type::Mask(self.lane().integer(), self.lanes() as u8)
    }
}

/// `base + index * scale + offset`, in bytes. The scale is 1, 2, 4 or 8.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub base: Value,
    pub index: Option<(Value, u8)>,
    pub offset: i32,
}

/// How a value is made. Unless a line says otherwise, operands have the result's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// Defined by a [`Loop`] or a [`Branch`], not by a [`Statement::Let`].
    Bound,

    /// The word `arguments[n]`, which never changes during a call.
    Argument(u32),
    /// The address of this thread's scratch, aligned to 64 bytes.
    Scratch,
    FirstTask,
    /// One past the last task to run.
    LastTask,
    Word(WordOp, Value, Value),
    Linked(Linked),

    /// A word; or these bits, zero-extended, in every lane; or a mask that is all 0 or all 1.
    /// Defined in the outermost block, and meant to be made again or read from memory where used.
    Constant(u64),
    /// 0, 1, 2, … in integer lanes.
    LaneNumbers,
    /// A whole vector, or a word.
    Load(Address),
    /// One element, into every lane.
    LoadSplat(Address),
    /// A vector of at most 16 bytes, with one lane replaced from memory.
    LoadLane(Value, Address, u8),
    /// The low bits of a word, in every integer lane.
    FromWord(Value),
    /// One lane of an I32 or I64 vector of at most 16 bytes, sign-extended to a word.
    ToWord(Value, u8),
    /// The word 1 if any lane of a mask is true, and else 0.
    Any(Value),

    Unary(UnaryOp, Value),
    Binary(BinaryOp, Value, Value),
    /// Every I16, I32 or I64 lane shifted by one count below its width.
    Shift(Shift, Value, u8),
    /// `a*b + c` or a variant, rounded once. Only with `Capabilities::fma`.
    Fma(Fma, Value, Value, Value),
    /// Of I32 lanes, of which the first two operands' are two signed 16-bit halves each: the product of
    /// the low halves, plus that of the high halves, plus the third operand. It wraps.
    DotPairs(Value, Value, Value),
    /// Two vectors give the mask of their lane size.
    Compare(Condition, Value, Value),
    /// A mask of the result's lane size picks between two vectors: the first where it is true.
    Select(Value, Value, Value),
    /// To another type with as many lanes.
    Convert(Conversion, Value),

    /// Lane 0 of a vector with any count of the same lanes, in every lane.
    Splat(Value),
    /// The first lanes of a longer vector or mask.
    Low(Value),
    /// The second half of a vector or mask.
    High(Value),
    /// Two vectors or masks of one type, end to end.
    Join(Value, Value),
    /// Picks lanes from two vectors of at least 16 bytes, the same way within each 16 bytes. With
    /// `n` lanes in 16 bytes, entry `k < n` of the pattern names the source of lane `k`: that lane
    /// of the first vector if it is below `n`, else of the second, less `n`. Other entries are 0.
    Shuffle(Value, Value, [u8; 16]),
}

/// The ops that no kernel has. Each gives a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Linked {
    /// One of the function's four.
    Parameter(u8),
    /// What the function with this number returns. It runs in order with loads and stores, even if
    /// nothing uses the result.
    Call(u32, [Value; 4]),
    /// The address of the data with this number. Only in an object file.
    Data(u32),
    /// The address of this many bytes of stack, aligned to 16. Only in an object file.
    Stack(u32),
}

/// Arithmetic on words wraps. A comparison gives 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WordOp {
    Add,
    Sub,
    Mul,
    /// Unsigned. The divisor is never 0.
    DivUnsigned,
    Min,
    Max,
    And,
    Or,
    Xor,
    /// Keeps the sign. The count is a constant below 64.
    ShiftRight,
    Less,
    Equal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    /// Of I8, I16 or I32 lanes; the most negative stays.
    Abs,
    // The rest are for floats.
    Sqrt,
    Floor,
    Ceil,
    Trunc,
    RoundEven,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOp {
    Add,
    Sub,
    /// Not for I8.
    Mul,
    /// Floats only.
    Div,
    /// `if a < b { a } else { b }`, also for NaN and zeros. Integers are signed.
    Min,
    /// `if a > b { a } else { b }`, also for NaN and zeros. Integers are signed.
    Max,
    MinUnsigned,
    MaxUnsigned,
    /// The bitwise ops take masks, and floats too.
    And,
    Or,
    Xor,
    /// `a & !b`
    AndNot,
    /// Each I32 or I64 lane by its own count. A count outside the width gives some value.
    Shift(Shift),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shift {
    Left,
    RightUnsigned,
    RightSigned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fma {
    /// `a*b + c`
    MulAdd,
    /// `a*b - c`
    MulSub,
    /// `c - a*b`
    NegMulAdd,
}

/// Integers are signed unless the name says otherwise. With a NaN, only `NotEqual` and `Unordered` hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Condition {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    LessUnsigned,
    LessOrEqualUnsigned,
    /// Either float is NaN.
    Unordered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Conversion {
    /// Between an integer and a float lane of one size.
    Bitcast,
    /// To any wider integer.
    SignExtend,
    /// To any wider integer.
    ZeroExtend,
    /// To any narrower integer, keeping the low bits.
    Truncate,
    /// Signed I32 to F32, rounding to even, or to F64.
    IntToFloat,
    /// F32 or F64 to signed I32, towards zero. NaN or a value out of range gives some value.
    FloatToInt,
    /// F32 to F64 or back, rounding to even.
    ResizeFloat,
    /// f16 bits in I16 to F32. Only with `Capabilities::half_conversion`.
    HalfToFloat,
    /// F32 to f16 bits in I16, rounding to even. Only with `Capabilities::half_conversion`.
    FloatToHalf,
    /// To a mask for another lane size.
    ResizeMask,
    /// A mask to integer lanes of its size: -1 where it is true, and else 0.
    MaskToInt,
}

pub type Block = Vec<Statement>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Statement {
    /// Computes the value's [`Op`] here.
    Let(Value),
    Store(Store, Address, Value),
    /// A hint that this address, which need not be valid, will soon be read.
    Prefetch(Address),
    /// Returns `status` if the word is not 0, which is rare.
    FailIf {
        condition: Value,
        status: u32,
    },
    /// Returns the word if it is not 0.
    ReturnUnlessZero(Value),
    Loop(Box<Loop>),
    Branch(Box<Branch>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Store {
    /// The whole vector, or a word.
    Whole,
    /// The whole vector, of at least 16 bytes and aligned to its size, past the cache. The back end
    /// orders such stores before it returns. Only with `Capabilities::streaming_stores`.
    Streaming,
    /// One lane of a vector of at most 16 bytes.
    Lane(u8),
}

/// `for (counter = start; counter < end; counter += step) body`, on signed words; perhaps never run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Loop {
    pub counter: Value,
    pub start: Value,
    pub end: Value,
    /// Positive.
    pub step: i32,
    pub carried: Vec<Carried>,
    pub body: Block,
    /// A word, read after the body: when it is 0 the loop ends early, with that pass's `next` values.
    pub proceed: Option<Value>,
}

/// A variable of a loop. All of a loop's variables take their next values at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Carried {
    pub initial: Value,
    /// Its value at the top of the body; visible only inside.
    pub current: Value,
    pub next: Value,
    /// Its value after the loop.
    pub result: Value,
}

/// Runs `body` if the word `condition` is not 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Branch {
    pub condition: Value,
    /// The body seldom runs: it goes out of line, and the code around it must not pay for its registers.
    pub rare: bool,
    pub body: Block,
    pub merged: Vec<Merged>,
}

/// A value that a branch may replace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Merged {
    /// From before the branch.
    pub skipped: Value,
    /// From the end of the body.
    pub taken: Value,
    pub result: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Definition {
    pub ty: Type,
    pub op: Op,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Function {
    /// May hold values that no statement defines or uses.
    pub values: Vec<Definition>,
    pub body: Block,
}

impl Function {
    pub fn ty(&self, value: Value) -> Type {
        self.values[value.index()].ty
    }

    pub fn op(&self, value: Value) -> Op {
        self.values[value.index()].op
    }
}

impl Address {
    pub fn for_each_operand(&self, mut visit: impl FnMut(Value)) {
        visit(self.base);
        if let Some((index, _)) = self.index {
            visit(index);
        }
    }
}

impl Op {
    pub fn for_each_operand(&self, mut visit: impl FnMut(Value)) {
        match *self {
            Op::Bound
            | Op::Argument(_)
            | Op::Scratch
            | Op::FirstTask
            | Op::LastTask
            | Op::Linked(Linked::Parameter(_) | Linked::Data(_) | Linked::Stack(_))
            | Op::Constant(_)
            | Op::LaneNumbers => {}
            Op::Linked(Linked::Call(_, words)) => words.into_iter().for_each(visit),
            Op::Load(address) | Op::LoadSplat(address) => address.for_each_operand(visit),
            Op::LoadLane(vector, address, _) => {
                visit(vector);
                address.for_each_operand(visit);
            }
            Op::FromWord(a)
            | Op::ToWord(a, _)
            | Op::Any(a)
            | Op::Unary(_, a)
            | Op::Shift(_, a, _)
            | Op::Convert(_, a)
            | Op::Splat(a)
            | Op::Low(a)
            | Op::High(a) => visit(a),
            Op::Word(_, a, b) | Op::Binary(_, a, b) | Op::Compare(_, a, b) | Op::Join(a, b) | Op::Shuffle(a, b, _) => {
                [a, b].into_iter().for_each(visit);
            }
            Op::Fma(_, a, b, c) | Op::DotPairs(a, b, c) | Op::Select(a, b, c) => [a, b, c].into_iter().for_each(visit),
        }
    }
}

impl Statement {
    /// Visits each value that it reads, in its nested blocks too.
    pub fn for_each_use(&self, values: &[Definition], visit: &mut impl FnMut(Value)) {
        match self {
            Statement::Let(value) => values[value.index()].op.for_each_operand(visit),
            Statement::Store(_, address, value) => {
                address.for_each_operand(&mut *visit);
                visit(*value);
            }
            Statement::Prefetch(address) => address.for_each_operand(visit),
            Statement::FailIf { condition, .. } | Statement::ReturnUnlessZero(condition) => visit(*condition),
            Statement::Loop(repeat) => {
                visit(repeat.start);
                visit(repeat.end);
                repeat.carried.iter().for_each(|carried| visit(carried.initial));
                repeat.body.iter().for_each(|inner| inner.for_each_use(values, visit));
                repeat.carried.iter().map(|carried| carried.next).chain(repeat.proceed).for_each(visit);
            }
            Statement::Branch(branch) => {
                visit(branch.condition);
                branch.body.iter().for_each(|inner| inner.for_each_use(values, visit));
                branch.merged.iter().flat_map(|merged| [merged.skipped, merged.taken]).for_each(visit);
            }
        }
    }

    /// Visits each value that it makes visible to the statements after it.
    pub fn for_each_result(&self, mut visit: impl FnMut(Value)) {
        match self {
            Statement::Let(value) => visit(*value),
            Statement::Loop(repeat) => repeat.carried.iter().for_each(|carried| visit(carried.result)),
            Statement::Branch(branch) => branch.merged.iter().for_each(|merged| visit(merged.result)),
            Statement::Store(..)
            | Statement::Prefetch(_)
            | Statement::FailIf { .. }
            | Statement::ReturnUnlessZero(_) => {}
        }
    }
}
