//! The op table: every basic op of the graph. Composites expand to these in the builder.

use crate::{Branch, Callback, DType, DTypeKind, Dim, List, Loop, Shape, Symbol, TensorType};

/// What a node computes from its operands.
///
/// The operands of an elementwise op all have its result's shape: the builder makes broadcasting
/// explicit.
///
/// This is for reading a graph. The ops that a [`Builder`](crate::Builder)'s method becomes may change
/// between releases, and the structs that ops hold may gain fields.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Op {
    /// The input at this position in the signature.
    Input(usize),
    /// A 0-d constant: its dtype, and its bits, zero-extended.
    Scalar(DType, u64),
    /// The tensor at this position among the graph's constants.
    Constant(usize),
    /// A size as a 0-d i64.
    Size(Dim),
    /// The i64 vector 0, 1, 2, … of this length.
    Iota(Dim),
    /// An elementwise function of one operand.
    Unary(UnaryOp),
    /// An elementwise function of two operands of one dtype.
    Binary(BinaryOp),
    /// An elementwise comparison of two operands of one dtype, giving bool.
    Compare(CompareOp),
    /// The second operand where the first is true, and else the third.
    Select,
    /// The value converted to another dtype.
    Cast(DType),
    /// The bits read as another dtype of the same size. Not for bool.
    Bitcast(DType),
    /// A reduction over these axes, in ascending order, which stay with size 1.
    Reduce(ReduceOp, List<usize>),
    /// The sum of the two operands' products over these axes, in ascending order, which stay with
    /// size 1. The operands have one rank, and along each axis one size, unless one of them has 1.
    Contract(List<usize>),
    /// The operand repeated to this shape, aligned at the last axis. Each of its sizes is 1 or the
    /// result's; for a symbolic size, which of the two may be known only at run time.
    Broadcast(Shape),
    /// Axis `k` of the result is axis `permutation[k]` of the operand.
    Transpose(List<usize>),
    /// The same elements in row-major order, in this shape.
    Reshape(Shape),
    /// A regular selection along each axis.
    Slice(Vec<SliceAxis>),
    /// One axis replaced by two: overlapping windows, and the elements of each.
    Window(Box<WindowAxis>),
    /// The operands one after another along this axis.
    Concat(usize),
    /// The first operand surrounded by the second, which is 0-d.
    Pad(Vec<PadAxis>),
    /// The first operand, with this axis replaced by the axes of the second, whose integers index it.
    Gather(usize),
    /// The first operand, with each element of the third put where the integers of the second say.
    Scatter(Scatter),
    /// Running totals along an axis.
    Cumulative(Cumulative),
    /// The i64 positions of the first elements of an axis, in sorted order.
    ArgSort(Sort),
    /// Gives each symbol the value of one element of its operand, in row-major order. It is no tensor.
    Read(Vec<Symbol>),
    /// One of two subgraphs. Like [`Opaque`](Self::Opaque), it has results and is no tensor.
    Branch(Box<Branch>),
    /// A subgraph, repeated. Like [`Opaque`](Self::Opaque), it has results and is no tensor.
    Loop(Box<Loop>),
    /// A call of the host's own code on any number of operands. It is no tensor: its type is
    /// `bool[0]`, and only [`Result`](Self::Result) nodes may use it.
    Opaque(Box<Opaque>),
    /// The result at this position of its operand, which is an op that has [results](Self::results).
    Result(usize),
}

impl Op {
    /// The name in the text form.
    pub fn name(&self) -> &'static str {
        match self {
            Op::Input(_) => "input",
            Op::Scalar(..) => "scalar",
            Op::Constant(_) => "constant",
            Op::Size(_) => "size",
            Op::Iota(_) => "iota",
            Op::Unary(op) => op.name(),
            Op::Binary(op) => op.name(),
            Op::Compare(op) => op.name(),
            Op::Select => "select",
            Op::Cast(_) => "cast",
            Op::Bitcast(_) => "bitcast",
            Op::Reduce(op, _) => op.name(),
            Op::Contract(_) => "contract",
            Op::Broadcast(_) => "broadcast",
            Op::Transpose(_) => "transpose",
            Op::Reshape(_) => "reshape",
            Op::Slice(_) => "slice",
            Op::Window(_) => "window",
            Op::Concat(_) => "concat",
            Op::Pad(_) => "pad",
            Op::Gather(_) => "gather",
            Op::Scatter(_) => "scatter",
            Op::Cumulative(running) if running.op == BinaryOp::Add => "cumsum",
            Op::Cumulative(_) => "cumprod",
            Op::ArgSort(_) => "argsort",
            Op::Read(_) => "read",
            Op::Branch(_) => "if",
            Op::Loop(_) => "for",
            Op::Opaque(_) => "opaque",
            Op::Result(_) => "result",
        }
    }

    /// The sizes that it states, but for those that steer a branch or a loop, or are in a subgraph.
    #[doc(hidden)]
    pub fn sizes_mut(&mut self) -> Vec<&mut Dim> {
        match self {
            Op::Size(size) | Op::Iota(size) => vec![size],
            Op::Broadcast(shape) | Op::Reshape(shape) => shape.iter_mut().collect(),
            Op::Slice(axes) => {
                axes.iter_mut().flat_map(|axis| [&mut axis.start, &mut axis.step, &mut axis.count]).collect()
            }
            Op::Window(window) => vec![&mut window.count, &mut window.size, &mut window.step, &mut window.dilation],
            Op::Pad(axes) => axes.iter_mut().flat_map(|axis| [&mut axis.before, &mut axis.after]).collect(),
            Op::Opaque(opaque) => opaque.results.iter_mut().flat_map(|ty| &mut ty.shape).collect(),
            Op::Branch(branch) => branch.results.iter_mut().flat_map(|ty| &mut ty.shape).collect(),
            Op::Loop(repeat) => repeat.results.iter_mut().flat_map(|ty| &mut ty.shape).collect(),
            Op::ArgSort(sort) => vec![&mut sort.count],
            _ => Vec::new(),
        }
    }
}

/// The indices and the updates have one shape, which is no larger than the result's off the axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Scatter {
    /// The axis that the indices are positions of. Along the others, an update keeps its own.
    pub axis: usize,
    /// `Add`, `Mul`, `Min` or `Max`. Without one, the last update of an element replaces it.
    pub combine: Option<BinaryOp>,
}

/// The elements are combined one after another, f16 and bf16 in f32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Cumulative {
    /// `Add` or `Mul`.
    pub op: BinaryOp,
    /// The axis that it runs along.
    pub axis: usize,
    /// Whether an element is left out of its own total.
    pub exclusive: bool,
    /// Whether it starts at the end.
    pub reverse: bool,
}

/// Equal elements keep their order, and NaN is above all numbers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Sort {
    /// The axis that is sorted.
    pub axis: usize,
    /// Whether the largest come first.
    pub descending: bool,
    /// How many positions are wanted; no more than the axis has.
    pub count: Dim,
}

/// An op that only the host can compute.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Opaque {
    /// What computes it.
    pub callback: Callback,
    /// The type of each result.
    pub results: Vec<TensorType>,
}

/// Element `i` of a slice is element `start + i*step` of its operand, always in range.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SliceAxis {
    /// The first element taken.
    pub start: Dim,
    /// The distance between elements; not 0, and negative to go backwards.
    pub step: Dim,
    /// How many are taken.
    pub count: Dim,
}

impl SliceAxis {
    /// So many neighbours, from `start` on.
    pub(crate) fn run(start: Dim, count: Dim) -> SliceAxis {
        SliceAxis { start, step: Dim::ONE, count }
    }

    pub(crate) fn first(count: Dim) -> SliceAxis {
        SliceAxis::run(Dim::ZERO, count)
    }
}

/// Element `j` of window `i` is element `i*step + j*dilation` of the operand, always in range.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WindowAxis {
    /// The axis that the windows slide along.
    pub axis: usize,
    /// How many windows there are.
    pub count: Dim,
    /// How many elements each has; at least 1.
    pub size: Dim,
    /// The distance between windows; at least 1.
    pub step: Dim,
    /// The distance between a window's elements; at least 1.
    pub dilation: Dim,
}

/// The padding of one axis; neither amount is negative.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PadAxis {
    /// How many elements go in front.
    pub before: Dim,
    /// How many go behind.
    pub after: Dim,
}

/// A set of dtypes, as a mask over [`DTypeKind`].
type Kinds = u8;
const FLOAT: Kinds = 1 << DTypeKind::Float as u8;
const INTEGER: Kinds = 1 << DTypeKind::Signed as u8 | 1 << DTypeKind::Unsigned as u8;
const BOOL: Kinds = 1 << DTypeKind::Bool as u8;
const NUMBER: Kinds = FLOAT | INTEGER;
const BITS: Kinds = INTEGER | BOOL;
const ANY: Kinds = NUMBER | BOOL;

/// Whether every correct implementation gives the same bits, NaN payloads aside.
const EXACT: bool = true;
const BOUNDED: bool = false;

macro_rules! op_table {
    ($(#[$doc:meta])* $table:ident { $($variant:ident $name:literal $kinds:ident $exact:ident $cost:literal $meaning:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $table {
            $(#[doc = $meaning] $variant,)*
        }

        impl $table {
            /// Every op of this table.
            pub const ALL: &[$table] = &[$($table::$variant),*];

            /// The name in the text form.
            pub const fn name(self) -> &'static str {
                match self { $($table::$variant => $name,)* }
            }

            /// The op with this [`name`](Self::name).
            pub fn from_name(name: &str) -> Option<$table> {
                match name { $($name => Some($table::$variant),)* _ => None }
            }

            /// Whether its operands may have this dtype.
            pub const fn accepts(self, dtype: DType) -> bool {
                let kinds = match self { $($table::$variant => $kinds,)* };
                kinds >> dtype.kind() as u8 & 1 == 1
            }

            /// Whether its result on this dtype is specified to the bit, not by an error bound.
            #[doc(hidden)]
            pub const fn is_exact(self, dtype: DType) -> bool {
                !dtype.is_float() || match self { $($table::$variant => $exact,)* }
            }

            /// Roughly how many vector instructions an element takes; a guide for cost models.
            #[doc(hidden)]
            pub const fn cost(self) -> u32 {
                match self { $($table::$variant => $cost,)* }
            }
        }
    };
}

op_table! {
    /// An elementwise function of one operand.
    UnaryOp {
        Neg     "neg"     NUMBER EXACT    1 "`-x`; integers wrap.",
        Abs     "abs"     NUMBER EXACT    1 "`|x|`; the most negative integer stays.",
        Sign    "sign"    NUMBER EXACT    4 "-1, 0 or 1. NaN stays, and either zero gives +0.",
        Floor   "floor"   FLOAT  EXACT    1 "Rounds down.",
        Ceil    "ceil"    FLOAT  EXACT    1 "Rounds up.",
        Trunc   "trunc"   FLOAT  EXACT    1 "Rounds towards zero.",
        Round   "round"   FLOAT  EXACT    1 "Rounds to the nearest integer, half to even.",
        Not     "not"     BITS   EXACT    1 "Flips every bit, or a bool.",
        IsNan   "is_nan"  FLOAT  EXACT    1 "Whether it is NaN, as a bool.",
        IsInf   "is_inf"  FLOAT  EXACT    2 "Whether it is either infinity, as a bool.",
        Sqrt    "sqrt"    FLOAT  EXACT    8 "The square root.",
        Rsqrt   "rsqrt"   FLOAT  BOUNDED 14 "`1 / sqrt(x)`.",
        Exp     "exp"     FLOAT  BOUNDED 16 "`e^x`.",
        Expm1   "expm1"   FLOAT  BOUNDED 20 "`e^x - 1`.",
        Log     "log"     FLOAT  BOUNDED 24 "The natural logarithm.",
        Log1p   "log1p"   FLOAT  BOUNDED 28 "`log(1 + x)`.",
        Sin     "sin"     FLOAT  BOUNDED 24 "The sine.",
        Cos     "cos"     FLOAT  BOUNDED 24 "The cosine.",
        Tan     "tan"     FLOAT  BOUNDED 32 "The tangent.",
        Asin    "asin"    FLOAT  BOUNDED 28 "The inverse sine.",
        Acos    "acos"    FLOAT  BOUNDED 28 "The inverse cosine.",
        Atan    "atan"    FLOAT  BOUNDED 28 "The inverse tangent.",
        Sinh    "sinh"    FLOAT  BOUNDED 32 "The hyperbolic sine.",
        Cosh    "cosh"    FLOAT  BOUNDED 26 "The hyperbolic cosine.",
        Tanh    "tanh"    FLOAT  BOUNDED 20 "The hyperbolic tangent.",
        Asinh   "asinh"   FLOAT  BOUNDED 48 "The inverse hyperbolic sine.",
        Acosh   "acosh"   FLOAT  BOUNDED 48 "The inverse hyperbolic cosine.",
        Atanh   "atanh"   FLOAT  BOUNDED 40 "The inverse hyperbolic tangent.",
        Erf     "erf"     FLOAT  BOUNDED 20 "The error function.",
        Erfc    "erfc"    FLOAT  BOUNDED 48 "`1 - erf(x)`.",
        Sigmoid "sigmoid" FLOAT  BOUNDED 22 "`1 / (1 + e^-x)`.",
    }
}

op_table! {
    /// An elementwise function of two operands.
    BinaryOp {
        Add        "add"       NUMBER  EXACT    1 "`a + b`; integers wrap.",
        Sub        "sub"       NUMBER  EXACT    1 "`a - b`; integers wrap.",
        Mul        "mul"       NUMBER  EXACT    1 "`a * b`; integers wrap.",
        Div        "div"       NUMBER  EXACT    6 "`a / b`. Integers truncate; by zero gives 0, and MIN / -1 gives MIN.",
        FloorDiv   "floor_div" NUMBER  EXACT   24 "The quotient rounded down, as NumPy's `floor_divide`.",
        Rem        "rem"       NUMBER  EXACT   24 "The remainder with the sign of `a`, as C's `fmod`. Integers by zero give 0.",
        Mod        "mod"       NUMBER  EXACT   24 "The remainder with the sign of `b`, as NumPy's `mod`. Integers by zero give 0.",
        Pow        "pow"       NUMBER  BOUNDED 80 "`a^b`. Integers wrap, and a negative exponent gives 0 unless `a` is 1 or -1.",
        Min        "min"       ANY     EXACT    3 "The smaller; NaN if either is, and -0 is below +0.",
        Max        "max"       ANY     EXACT    3 "The larger; NaN if either is, and -0 is below +0.",
        Atan2      "atan2"     FLOAT   BOUNDED 40 "The angle of the point `(b, a)`.",
        And        "and"       BITS    EXACT    1 "Bitwise or logical and.",
        Or         "or"        BITS    EXACT    1 "Bitwise or logical or.",
        Xor        "xor"       BITS    EXACT    1 "Bitwise or logical exclusive or.",
        ShiftLeft  "shl"       INTEGER EXACT    2 "`a << b`; 0 for a count that is negative or not below the width.",
        ShiftRight "shr"       INTEGER EXACT    2 "`a >> b`, keeping the sign; such a count shifts every bit out.",
    }
}

op_table! {
    /// An elementwise comparison. With a NaN, only `ne` is true.
    CompareOp {
        Eq "eq" ANY EXACT 1 "`a == b`",
        Ne "ne" ANY EXACT 1 "`a != b`",
        Lt "lt" ANY EXACT 1 "`a < b`",
        Le "le" ANY EXACT 1 "`a <= b`",
        Gt "gt" ANY EXACT 1 "`a > b`",
        Ge "ge" ANY EXACT 1 "`a >= b`",
    }
}

op_table! {
    /// A reduction. Over no elements it gives its identity.
    ReduceOp {
        Sum     "sum"        NUMBER BOUNDED 1 "The sum. f16 and bf16 accumulate in f32.",
        Mean    "mean"       FLOAT  BOUNDED 1 "The sum divided by the count; NaN over nothing.",
        Product "prod"       NUMBER BOUNDED 1 "The product. f16 and bf16 accumulate in f32.",
        Min     "reduce_min" ANY    EXACT   3 "The smallest, in the order of [`BinaryOp::Min`].",
        Max     "reduce_max" ANY    EXACT   3 "The largest, in the order of [`BinaryOp::Max`].",
        ArgMin  "argmin"     ANY    EXACT   8 "The i64 row-major position of the first NaN, else of the first element equal to the smallest. An error over nothing.",
        ArgMax  "argmax"     ANY    EXACT   8 "The i64 row-major position of the first NaN, else of the first element equal to the largest. An error over nothing.",
        Any     "any"        BOOL   EXACT   1 "Whether any is true.",
        All     "all"        BOOL   EXACT   1 "Whether all are true.",
    }
}

impl UnaryOp {
    /// The dtype of the result, for an operand of this dtype.
    pub const fn result_dtype(self, operand: DType) -> DType {
        match self {
            UnaryOp::IsNan | UnaryOp::IsInf => DType::Bool,
            _ => operand,
        }
    }
}
