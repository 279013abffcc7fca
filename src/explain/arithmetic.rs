//! Counts the arithmetic that a launch cannot do without, by expanding each op as the compiler does.

use fuselift_ir::{self as ir, DType};
use rustc_hash::{FxHashMap, FxHashSet};

use super::reach::Reach;
use crate::kernel::{Expr, ExprId, Expressions};
use crate::loops::{self, Address, BinaryOp, Builder, Conversion, Function, Op, Statement, Type, UnaryOp, elementwise};
use crate::target::Capabilities;

/// A kind of instruction that a processor has only so many units for.
#[derive(Clone, Copy)]
pub enum Class {
    /// Every instruction is of this class too.
    Any,
    Add,
    Multiply,
    Divide,
}

impl Class {
    pub const ALL: [Class; 4] = [Class::Any, Class::Add, Class::Multiply, Class::Divide];
}

#[derive(Clone, Copy, Default)]
pub struct Arithmetic {
    /// Primitives on one element. A multiply-add is one.
    pub operations: f64,
    /// For each [`Class`], the bytes of the lanes that it works on: a vector holds half as many f64 as f32.
    pub lane_bytes: [f64; 4],
}

/// The arithmetic of one function in a kernel, such as all of its `exp`.
#[derive(Clone)]
pub struct Share {
    pub name: &'static str,
    pub dtype: DType,
    /// How many operations one element takes.
    pub each: f64,
    pub total: Arithmetic,
}

impl Arithmetic {
    pub fn add(&mut self, other: &Arithmetic, times: f64) {
        self.operations += other.operations * times;
        self.lane_bytes.iter_mut().zip(other.lane_bytes).for_each(|(own, other)| *own += other * times);
    }

    fn one(class: Class, lane_bytes: usize) -> Arithmetic {
        let mut one = Arithmetic { operations: 1.0, ..Arithmetic::default() };
        [Class::Any, class].into_iter().for_each(|class| one.lane_bytes[class as usize] = lane_bytes as f64);
        one
    }
}

/// An operand's dtype, and its bits if it is a constant, which some expansions are shorter for.
type Operand = (DType, Option<u64>);

pub struct Counter {
    capabilities: Capabilities,
    known: FxHashMap<(&'static str, DType, Vec<Operand>), Arithmetic>,
}

impl Counter {
    pub fn new(capabilities: Capabilities) -> Counter {
        Counter { capabilities, known: FxHashMap::default() }
    }

    /// Adds a nest's arithmetic to `shares`, which has one entry for each name and dtype.
    pub fn count(&mut self, exprs: &Expressions, reach: &Reach, shares: &mut Vec<Share>) {
        // The schedule cuts the domain by these, so they are never computed.
        let mut cuts = FxHashSet::default();
        for &id in &reach.live {
            let name = match *exprs.get(id) {
                Expr::Binary(ir::BinaryOp::And, a, _) if !cuts.contains(&a) => "and",
                Expr::Negative(_) | Expr::Binary(ir::BinaryOp::And, ..) => {
                    cuts.insert(id);
                    continue;
                }
                Expr::Select(condition, ..) if cuts.contains(&condition) => continue,
                // Its terms are multiply-adds.
                Expr::Reduce(_, term) if matches!(exprs.get(term), Expr::Product(..)) => continue,
                Expr::Unary(op, _) => op.name(),
                Expr::Binary(op, ..) | Expr::Reduce(op, _) => op.name(),
                Expr::Compare(op, ..) => op.name(),
                Expr::Decay(_) => "exp in softmax",
                Expr::Select(..) => "select",
                Expr::Cast(_) => "cast",
                Expr::MulAdd(..) => "multiply-add",
                Expr::Product(..) => "product",
                _ => continue,
            };
            let (each, dtype) = (self.of_one_element(name, exprs, id), exprs.dtype(id));
            let position = shares.iter().position(|own| (own.name, own.dtype) == (name, dtype));
            let position = position.unwrap_or_else(|| {
                shares.push(Share { name, dtype, each: each.operations, total: Arithmetic::default() });
                shares.len() - 1
            });
            shares[position].total.add(&each, reach.points(id));
        }
    }

    fn of_one_element(&mut self, name: &'static str, exprs: &Expressions, id: ExprId) -> Arithmetic {
        let (expr, dtype) = (exprs.get(id), exprs.dtype(id));
        if matches!(expr, Expr::Product(..)) && !dtype.is_float() {
            // At best, one lane takes two terms.
            return Arithmetic::one(Class::Multiply, dtype.size().div_ceil(2));
        }
        let bits = |id| if let Expr::Scalar(bits) = exprs.get(id) { Some(*bits) } else { None };
        let mut operands: Vec<Operand> = expr.operands().into_iter().map(|id| (exprs.dtype(id), bits(id))).collect();
        if let Expr::Reduce(..) | Expr::Product(..) = expr {
            // The total so far.
            operands.push((dtype, None));
        }
        let capabilities = self.capabilities;
        let count = |(_, _, operands): &(_, _, Vec<_>)| {
            let function = expansion(expr, dtype, operands, capabilities);
            arithmetic_of(&function, &function.body)
        };
        *self.known.entry((name, dtype, operands)).or_insert_with_key(count)
    }
}

/// A function that computes one element.
fn expansion(expr: &Expr, dtype: DType, operands: &[Operand], capabilities: Capabilities) -> Function {
    let mut builder = Builder::new(capabilities);
    let b = &mut builder;
    let address = Address { base: b.argument(0), index: None, offset: 0 };
    let operand = |&(dtype, bits): &Operand| match (bits, Type::Vector(elementwise::register_lane(dtype), 1)) {
        (Some(bits), _) => elementwise::scalar(b, dtype, bits, 1),
        (None, ty) => b.pinned(if dtype == DType::Bool { ty.mask() } else { ty }, Op::Load(address)),
    };
    let (values, from) = (Vec::from_iter(operands.iter().map(operand)), operands[0].0);
    let result = match (expr, &values[..]) {
        (Expr::Unary(op, _), &[x]) => elementwise::unary(b, *op, from, x),
        (Expr::Decay(_), &[x]) => elementwise::exp_of_non_positive(b, dtype, x),
        (Expr::Cast(_), &[x]) => elementwise::cast(b, from, dtype, x),
        (Expr::Binary(op, ..) | Expr::Reduce(op, _), &[x, y]) => elementwise::binary(b, *op, dtype, x, y),
        (Expr::Compare(op, ..), &[x, y]) => elementwise::compare(b, *op, from, x, y),
        (Expr::Select(..), &[condition, x, y]) => b.select(condition, x, y),
        (Expr::MulAdd(..) | Expr::Product(..), &[x, y, z]) => elementwise::multiply_add(b, x, y, z),
        _ => values[0],
    };
    b.store(loops::Store::Whole, address, result);
    builder.finish()
}

/// A loop counts as one pass, and a rare branch as not taken.
fn arithmetic_of(function: &Function, block: &[Statement]) -> Arithmetic {
    let mut total = Arithmetic::default();
    for statement in block {
        let own = match statement {
            Statement::Let(value) => match class_of(function.op(*value), function.ty(*value)) {
                Some(class) => Arithmetic::one(class, function.ty(*value).lane().bytes()),
                None => continue,
            },
            Statement::Loop(repeat) => arithmetic_of(function, &repeat.body),
            Statement::Branch(branch) if !branch.rare => arithmetic_of(function, &branch.body),
            _ => continue,
        };
        total.add(&own, 1.0);
    }
    total
}

fn class_of(op: Op, ty: Type) -> Option<Class> {
    match op {
        Op::Convert(Conversion::Bitcast | Conversion::ResizeMask | Conversion::MaskToInt, _) => None,
        Op::Binary(BinaryOp::Div, ..) | Op::Unary(UnaryOp::Sqrt, _) => Some(Class::Divide),
        Op::Binary(BinaryOp::Mul, ..) | Op::Fma(..) => Some(Class::Multiply),
        Op::Binary(BinaryOp::Add | BinaryOp::Sub, ..) if ty.lane().is_float() => Some(Class::Add),
        Op::Unary(..) | Op::Binary(..) | Op::Shift(..) | Op::Compare(..) | Op::Select(..) | Op::Convert(..) => {
            Some(Class::Any)
        }
        _ => None,
    }
}
