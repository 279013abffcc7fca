//! What a function takes and returns.

use std::fmt;

use crate::{DType, Dim, List, Symbol};

/// The most axes that a tensor may have.
pub const MAX_RANK: usize = 16;

/// The size of each axis.
pub type Shape = List<Dim>;

/// A dtype and a shape, written `f32[n, 3072]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct TensorType {
    /// The type of the elements.
    pub dtype: DType,
    /// The size of each axis.
    pub shape: Shape,
}

impl TensorType {
    /// The type with this dtype and shape.
    pub fn new(dtype: DType, shape: impl IntoIterator<Item = impl Into<Dim>>) -> TensorType {
        TensorType { dtype, shape: shape.into_iter().map(Into::into).collect() }
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn elements(&self) -> Dim {
        self.shape.iter().product()
    }

    /// The shape, if it has no symbol.
    pub fn static_shape(&self) -> Option<Vec<usize>> {
        self.shape.iter().map(|dim| usize::try_from(dim.as_constant()?).ok()).collect()
    }

    /// The shape of the terms that a contraction of the two sums.
    #[doc(hidden)]
    pub fn terms_with(&self, other: &TensorType) -> Shape {
        self.shape.iter().zip(&other.shape).map(|(a, b)| if *a == 1 { b } else { a }.clone()).collect()
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}

/// The inputs and outputs of a function, and what their sizes must satisfy.
///
/// A symbol is bound by an input: it is the whole size of one of its axes, or one of its
/// [`host_values`](Input::host_values). Or else it depends on data, and gets its value while a call runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Signature {
    /// The function's name.
    pub name: String,
    /// The inputs, in the order of a call's arguments.
    pub inputs: Vec<Input>,
    /// The outputs, in the order of a call's results.
    pub outputs: Vec<Output>,
    /// What the ops need of the sizes and could not prove; each is checked once its symbols have values.
    pub constraints: Vec<Constraint>,
}

/// One input of a function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Input {
    /// Its name.
    pub name: String,
    /// Its type.
    pub ty: TensorType,
    /// For an integer tensor that gives sizes, the symbol that each element binds, in row-major
    /// order. Empty for any other input.
    pub host_values: Vec<Symbol>,
}

impl Input {
    /// For whatever reads a stored signature.
    #[doc(hidden)]
    pub fn new(name: String, ty: TensorType, host_values: Vec<Symbol>) -> Input {
        Input { name, ty, host_values }
    }
}

/// One output of a function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Output {
    /// Its name.
    pub name: String,
    /// Its type.
    pub ty: TensorType,
}

impl Output {
    /// For whatever reads a stored signature.
    #[doc(hidden)]
    pub fn new(name: String, ty: TensorType) -> Output {
        Output { name, ty }
    }
}

/// A relation between two sizes that must hold at run time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Constraint {
    /// The left side.
    pub left: Dim,
    /// How the two sides must relate.
    pub relation: Relation,
    /// The right side.
    pub right: Dim,
    /// What it means for it to fail, in the user's terms.
    pub reason: String,
}

impl Constraint {
    /// For the checks that a compiler adds.
    #[doc(hidden)]
    pub fn new(left: Dim, relation: Relation, right: Dim, reason: String) -> Constraint {
        Constraint { left, relation, right, reason }
    }
}

/// How two sizes relate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Relation {
    /// `left == right`
    Equal,
    /// `left <= right`
    AtMost,
}

impl Relation {
    /// Whether the two values relate in this way.
    pub fn holds(self, left: i64, right: i64) -> bool {
        match self {
            Relation::Equal => left == right,
            Relation::AtMost => left <= right,
        }
    }
}

impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Relation::Equal => "==",
            Relation::AtMost => "<=",
        })
    }
}
