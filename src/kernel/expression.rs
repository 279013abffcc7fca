//! The AST of a kernel: a hash-consed DAG that gives one element at each point of a domain.

use fuselift_ir::{BinaryOp, CompareOp, DType, Dim, UnaryOp};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::sources::Sources;
use crate::indexing::{as_lookup, lookup_symbol};
use crate::scalar::all_ones;

/// A handle into [`Expressions`]. Operands have smaller handles than their users.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ExprId(u32);

impl ExprId {
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// Stands for the expression's value inside an index.
    pub fn as_lookup(self) -> Dim {
        lookup_symbol(self.index()).into()
    }

    pub fn from_lookup(symbol: &fuselift_ir::Symbol) -> Option<ExprId> {
        as_lookup(symbol).map(|number| ExprId(number as u32))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    /// The tensor whose address is this argument.
    Tensor(u32),
    /// Packed weights, at this argument. Offsets are as if each column's whole depth lay together;
    /// in memory, the columns of each [panel](crate::layout::PANEL) are interleaved. Only the tiles
    /// of a product read them.
    Panels(u32),
    /// What the kernel's nest with this number stores for the next. The schedule finds room for it.
    Between(u32),
    /// The running thread's own memory.
    Scratch,
    /// What one phase of a launch leaves for the next.
    Shared,
}

/// An element in memory. The offset counts elements of the dtype that is loaded or stored.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub memory: Memory,
    pub offset: Dim,
}

impl Place {
    pub fn plus(self, elements: Dim) -> Place {
        Place { offset: self.offset + elements, ..self }
    }
}

/// Both sides of a `Select` may be computed, so what could go wrong on the side not taken carries
/// the condition `when` under which it counts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    Scalar(u64),
    /// An index as an i32 or an i64.
    Index(Dim),
    /// Whether an index is below 0.
    Negative(Dim),
    Load {
        place: Place,
        when: Option<ExprId>,
    },
    /// An index read from a tensor, counted from the end if negative. The kernel fails with
    /// `status` unless it then lies below `bound`.
    Checked {
        index: ExprId,
        bound: Dim,
        when: Option<ExprId>,
        status: u32,
    },
    /// The second operand, once the first has been checked, even if it does not depend on it.
    After(ExprId, ExprId),
    Unary(UnaryOp, ExprId),
    /// `exp` of a value that is never above 0.
    Decay(ExprId),
    Binary(BinaryOp, ExprId, ExprId),
    Compare(CompareOp, ExprId, ExprId),
    Select(ExprId, ExprId, ExprId),
    Cast(ExprId),
    Bitcast(ExprId),
    /// `a*b + c`, rounded once where the target can.
    MulAdd(ExprId, ExprId, ExprId),
    /// A term of a contraction, which may be added without being rounded first.
    Product(ExprId, ExprId),
    /// The operand combined over all inner axes, in any order.
    Reduce(BinaryOp, ExprId),
    /// The result of a schedule's accumulator with this number.
    Folded(u32),
}

#[derive(Clone, Debug, Default)]
pub struct Expressions {
    nodes: Vec<(Expr, DType)>,
    interned: FxHashMap<(Expr, DType), ExprId>,
    pub(super) sources: Option<Box<Sources>>,
}

impl Expr {
    pub fn dim(&self) -> Option<&Dim> {
        match self {
            Expr::Index(dim) | Expr::Negative(dim) | Expr::Checked { bound: dim, .. } => Some(dim),
            Expr::Load { place, .. } => Some(&place.offset),
            _ => None,
        }
    }

    pub(super) fn parts_mut(&mut self) -> (SmallVec<[&mut ExprId; 3]>, Option<&mut Dim>) {
        match self {
            Expr::Scalar(_) | Expr::Folded(_) => (SmallVec::new(), None),
            Expr::Index(dim) | Expr::Negative(dim) => (SmallVec::new(), Some(dim)),
            Expr::Load { place, when } => (when.iter_mut().collect(), Some(&mut place.offset)),
            Expr::Checked { index, bound, when, .. } => ([index].into_iter().chain(when).collect(), Some(bound)),
            Expr::Unary(_, a) | Expr::Decay(a) | Expr::Cast(a) | Expr::Bitcast(a) | Expr::Reduce(_, a) => {
                ([a].into_iter().collect(), None)
            }
            Expr::Binary(_, a, b) | Expr::Compare(_, a, b) | Expr::After(a, b) | Expr::Product(a, b) => {
                ([a, b].into_iter().collect(), None)
            }
            Expr::Select(a, b, c) | Expr::MulAdd(a, b, c) => (SmallVec::from_buf([a, b, c]), None),
        }
    }

    /// The expressions that it reads, those inside its index included.
    pub fn operands(&self) -> SmallVec<[ExprId; 4]> {
        let mut operands: SmallVec<[ExprId; 4]> = self.clone().parts_mut().0.into_iter().map(|id| *id).collect();
        if let Some(dim) = self.dim() {
            dim.for_each_symbol(|symbol| operands.extend(ExprId::from_lookup(symbol)));
        }
        operands
    }

    /// Roughly how many instructions one vector of it takes.
    pub fn cost(&self) -> u32 {
        match self {
            Expr::Scalar(_) | Expr::Folded(_) | Expr::Bitcast(_) | Expr::After(..) => 0,
            Expr::Unary(op, _) => op.cost(),
            Expr::Binary(op, ..) | Expr::Reduce(op, _) => op.cost(),
            Expr::Decay(_) => UnaryOp::Exp.cost(),
            Expr::Checked { .. } => 16,
            _ => 1,
        }
    }
}

impl Expressions {
    pub fn get(&self, id: ExprId) -> &Expr {
        &self.nodes[id.index()].0
    }

    pub fn dtype(&self, id: ExprId) -> DType {
        self.nodes[id.index()].1
    }

    pub fn count(&self) -> usize {
        self.nodes.len()
    }

    /// Adds an expression, unless it exists already or a known condition makes it needless.
    pub fn push(&mut self, mut expr: Expr, dtype: DType) -> ExprId {
        match expr {
            Expr::Negative(ref index) if let Some(value) = index.as_constant() => return self.truth(value < 0),
            Expr::Index(ref index) if let Some(value) = index.as_constant() => {
                expr = Expr::Scalar(value as u64 & all_ones(dtype));
            }
            Expr::Select(condition, a, b) if let Some(holds) = self.as_truth(condition) => {
                return if holds { a } else { b };
            }
            Expr::Binary(BinaryOp::And, a, b) if let Some(holds) = self.as_truth(a) => {
                return if holds { b } else { a };
            }
            Expr::Binary(BinaryOp::And, a, b) if let Some(holds) = self.as_truth(b) => {
                return if holds { a } else { b };
            }
            Expr::Binary(BinaryOp::Add, sum, term)
                if let (&Expr::Product(a, b), true) = (self.get(term), dtype.is_float()) =>
            {
                expr = Expr::MulAdd(a, b, sum);
            }
            Expr::Load { ref mut when, .. } | Expr::Checked { ref mut when, .. } => {
                match when.and_then(|condition| self.as_truth(condition)) {
                    Some(true) => *when = None,
                    Some(false) => expr = Expr::Scalar(0),
                    None => {}
                }
            }
            _ => {}
        }
        *self.interned.entry((expr, dtype)).or_insert_with_key(|node| {
            self.nodes.push(node.clone());
            ExprId(self.nodes.len() as u32 - 1)
        })
    }

    pub fn load(&mut self, place: Place, dtype: DType) -> ExprId {
        self.push(Expr::Load { place, when: None }, dtype)
    }

    pub fn binary(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> ExprId {
        self.push(Expr::Binary(op, a, b), self.dtype(a))
    }

    pub fn truth(&mut self, holds: bool) -> ExprId {
        self.push(Expr::Scalar(holds.into()), DType::Bool)
    }

    pub(super) fn as_truth(&self, id: ExprId) -> Option<bool> {
        match self.nodes[id.index()] {
            (Expr::Scalar(bits), DType::Bool) => Some(bits != 0),
            _ => None,
        }
    }

    /// What `roots` need, operands first. The operands of an expression for which `stop` holds are left out.
    pub fn reachable(&self, roots: impl IntoIterator<Item = ExprId>, stop: impl Fn(ExprId) -> bool) -> Vec<ExprId> {
        let mut pending: Vec<ExprId> = roots.into_iter().collect();
        let mut seen = FxHashSet::default();
        let mut found = Vec::new();
        while let Some(id) = pending.pop() {
            if seen.insert(id) {
                found.push(id);
                if !stop(id) {
                    pending.extend(self.get(id).operands());
                }
            }
        }
        found.sort_unstable();
        found
    }

    /// A copy with only what `roots` need. They are changed to point into it.
    pub fn compacted<'a>(&self, roots: impl Iterator<Item = &'a mut ExprId>) -> Expressions {
        let mut roots: Vec<&mut ExprId> = roots.collect();
        let (mut compact, mut moved) = (Expressions::default(), FxHashMap::<ExprId, ExprId>::default());
        for id in self.reachable(roots.iter().map(|root| **root), |_| false) {
            let mut expr = self.get(id).clone();
            let (operands, dim) = expr.parts_mut();
            operands.into_iter().for_each(|operand| *operand = moved[operand]);
            if let Some(dim) = dim {
                *dim = dim.substitute(&mut |symbol| Some(moved[&ExprId::from_lookup(symbol)?].as_lookup()));
            }
            moved.insert(id, compact.push(expr, self.dtype(id)));
        }
        roots.iter_mut().for_each(|root| **root = moved[root]);
        compact.sources = self.sources.as_ref().map(|sources| Box::new(sources.moved(&moved)));
        compact
    }
}

impl PartialEq for Expressions {
    fn eq(&self, other: &Expressions) -> bool {
        self.nodes == other.nodes
    }
}

impl Eq for Expressions {}

impl std::hash::Hash for Expressions {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.nodes.hash(state);
    }
}
