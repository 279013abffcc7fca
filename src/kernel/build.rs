//! Turns a fused group into a kernel, by pulling each stored element through the graph.

use fuselift_ir::{BinaryOp, DType, Dim, Error, ErrorKind, Graph, NodeId, Op, ReduceOp, Result, Shape, UnaryOp};
use rustc_hash::FxHashMap;

use super::relax::relax;
use super::signs::mark_decays;
use super::sizes::pass_sizes_as_arguments;
use super::{Argument, Bindings, Expr, ExprId, Expressions, Kernel, Memory, Nest, Place, Storage, Store, Strided};
use crate::fuse::{Fusion, Group, is_too_complex, is_view};
use crate::indexing::{
    Index, argument_symbol, contracted_indices, flatten, gathered_index, operand_index, operand_index_in_steps,
    reduced_index, shifted_index,
};

/// Where indices are computed in steps, a longer part is a step of its own.
const LONGEST_STEP: u32 = 12;

pub fn build(graph: &Graph, fusion: &Fusion, group: usize, fast_math: bool) -> Result<(Kernel, Bindings)> {
    build_either_way(Expressions::default, graph, fusion, group, fast_math)
}

/// An equal kernel, whose expressions know their nodes.
pub fn build_with_sources(graph: &Graph, fusion: &Fusion, group: usize, fast_math: bool) -> Result<Kernel> {
    let exprs = || {
        let mut exprs = Expressions::default();
        exprs.sources = Some(Box::default());
        exprs
    };
    Ok(build_either_way(exprs, graph, fusion, group, fast_math)?.0)
}

/// An index that is written out lets quotients cancel against dense strides, so steps are the last resort.
fn build_either_way(
    exprs: fn() -> Expressions,
    graph: &Graph,
    fusion: &Fusion,
    group: usize,
    fast_math: bool,
) -> Result<(Kernel, Bindings)> {
    match build_into(exprs(), graph, fusion, group, fast_math, false) {
        Err(error) if error.kind() == ErrorKind::OverLimit => {
            build_into(exprs(), graph, fusion, group, fast_math, true)
        }
        built => built,
    }
}

fn build_into(
    exprs: Expressions,
    graph: &Graph,
    fusion: &Fusion,
    group: usize,
    fast_math: bool,
    in_steps: bool,
) -> Result<(Kernel, Bindings)> {
    let whole = &fusion.groups[group];
    let mut builder = KernelBuilder {
        graph,
        fusion,
        whole,
        group: whole,
        exprs,
        values: FxHashMap::default(),
        addresses: FxHashMap::default(),
        strided: Vec::new(),
        packed: None,
        in_steps,
        bindings: Bindings { arguments: vec![Argument::Shared], checks: Vec::new() },
    };
    let earlier = whole.earlier.iter().map(|part| builder.nest(part)).collect::<Result<_>>()?;
    let nest = builder.nest(whole)?;
    let row_axes = whole.parts().filter(|_| !whole.earlier.is_empty()).map(|part| part.row_axes.to_vec()).collect();
    let mut kernel = Kernel { exprs: builder.exprs, nest, earlier, row_axes, strided: builder.strided };
    pass_sizes_as_arguments(&mut kernel, &mut builder.bindings.arguments);
    for nest in kernel.earlier.iter_mut().chain([&mut kernel.nest]) {
        mark_decays(&mut kernel.exprs, nest);
        if fast_math {
            relax(&mut kernel.exprs, nest);
        }
    }
    Ok((kernel, builder.bindings))
}

struct KernelBuilder<'a> {
    graph: &'a Graph,
    fusion: &'a Fusion,
    whole: &'a Group,
    /// The part of it that is being built.
    group: &'a Group,
    exprs: Expressions,
    values: FxHashMap<(NodeId, Index, Option<ExprId>), ExprId>,
    addresses: FxHashMap<Storage, usize>,
    strided: Vec<Strided>,
    bindings: Bindings,
    /// While an operand of a contraction is built: that node, and the operand's index.
    packed: Option<(NodeId, Index)>,
    /// Whether long indices are computed as values, a part at a time.
    in_steps: bool,
}

impl<'a> KernelBuilder<'a> {
    fn nest(&mut self, group: &'a Group) -> Result<Nest> {
        self.group = group;
        self.values.clear();
        let (domain, mut stores) = (&group.domain, Vec::new());
        for root in &group.roots {
            let (value, outputs) = (self.value(root.node, &root.index, None)?, self.fusion.outputs_of(root.node));
            let per_row = !domain.inner_axes().is_empty() && !root.index.iter().any(|dim| domain.reaches_inside(dim));
            let temporary = outputs.is_empty().then_some(Storage::Temporary(root.node));
            for storage in outputs.iter().map(|&output| Storage::Output(output)).chain(temporary) {
                let place = self.place(storage, root.node, &root.index)?;
                self.exprs.attribute_stores(root.node, place.memory);
                stores.push(Store { place, value, per_row });
            }
        }
        Ok(Nest { domain: domain.clone(), stores })
    }

    /// The element of `node` at `index`, which is in range if `when` holds.
    fn value(&mut self, node: NodeId, index: &Index, when: Option<ExprId>) -> Result<ExprId> {
        let key = (node, index.clone(), when);
        if let Some(&value) = self.values.get(&key) {
            return Ok(value);
        }
        let (first, storage) = (self.exprs.count(), self.storage_of(node));
        let value = match storage {
            Some(Storage::Constant(_)) if let Some(place) = self.packed_place(node) => {
                self.exprs.load(place, self.graph.ty(node).dtype)
            }
            Some(storage) => {
                let place = self.place(storage, node, index)?;
                self.exprs.push(Expr::Load { place, when }, self.graph.ty(node).dtype)
            }
            None => self.computed(node, index, when)?,
        };
        match storage {
            None if is_view(self.graph.op(node)) => self.exprs.attribute_view(node, value),
            _ => self.exprs.attribute(&[node], first, value),
        }
        self.values.insert(key, value);
        Ok(value)
    }

    fn storage_of(&self, node: NodeId) -> Option<Storage> {
        let is_in_memory = self.fusion.is_in_memory_for(self.graph, node, self.group);
        is_in_memory.then(|| Storage::of(self.graph, self.fusion, node))
    }

    fn computed(&mut self, node: NodeId, index: &Index, when: Option<ExprId>) -> Result<ExprId> {
        let (graph, domain) = (self.graph, &self.group.domain);
        let operands = graph.operands(node);
        let mut operand = |position: usize| self.value(operands[position], index, when);
        let expr = match graph.op(node) {
            Op::Scalar(_, bits) => Expr::Scalar(*bits),
            Op::Size(size) => Expr::Index(size.clone()),
            Op::Iota(_) => Expr::Index(self.within_limits(index[0].clone(), node)?),
            Op::Unary(op) => Expr::Unary(*op, operand(0)?),
            Op::Binary(op) => {
                // Weights are packed for a first operand. A second reads them where they are.
                let (first, packed) = (operand(0)?, self.packed.take());
                let second = self.value(operands[1], index, when)?;
                self.packed = packed;
                Expr::Binary(*op, first, second)
            }
            Op::Compare(op) => Expr::Compare(*op, operand(0)?, operand(1)?),
            Op::Select => Expr::Select(operand(0)?, operand(1)?, operand(2)?),
            Op::Bitcast(_) => Expr::Bitcast(operand(0)?),
            Op::Cast(to) => {
                let value = operand(0)?;
                match self.exprs.get(value) {
                    Expr::Index(dim) if *to == DType::I32 => Expr::Index(dim.clone()),
                    _ => Expr::Cast(value),
                }
            }
            op if is_view(op) => {
                let index = self.viewed_index(node, index);
                return self.value(operands[0], &index, when);
            }
            Op::Reduce(op, axes) => {
                let index = reduced_index(&graph.ty(operands[0]).shape, axes, index, domain);
                let (op, value, dtype) =
                    (combining_op(*op)?, self.value(operands[0], &index, when)?, graph.ty(node).dtype);
                if op == BinaryOp::Max && dtype.is_float() {
                    // An exact minimum takes three instructions, and an exact maximum five.
                    let negated = self.exprs.push(Expr::Unary(UnaryOp::Neg, value), dtype);
                    Expr::Unary(UnaryOp::Neg, self.exprs.push(Expr::Reduce(BinaryOp::Min, negated), dtype))
                } else {
                    Expr::Reduce(op, value)
                }
            }
            Op::Contract(axes) => self.contraction(node, axes, index)?,
            Op::Concat(axis) => return self.concat(operands, *axis, index, when),
            Op::Pad(_) => self.pad(node, index, when)?,
            Op::Gather(axis) => return self.gather(node, *axis, index, when),
            op => return Err(Error::new(ErrorKind::Unsupported, format!("{op:?} cannot be compiled"))),
        };
        Ok(self.exprs.push(expr, graph.ty(node).dtype))
    }

    fn viewed_index(&mut self, view: NodeId, index: &Index) -> Index {
        let (graph, domain) = (self.graph, &self.group.domain);
        let (operand, whole) = (graph.operands(view)[0], operand_index(graph, view, index, domain));
        if !(self.in_steps && is_too_complex(&whole) && self.is_view_of_memory(operand)) {
            return whole;
        }
        let mut name = |step: Dim| match step.weight() > LONGEST_STEP {
            true => self.exprs.push(Expr::Index(step), DType::I64).as_lookup(),
            false => step,
        };
        operand_index_in_steps(graph, view, index, domain, &mut name).iter().cloned().map(name).collect()
    }

    /// Reductions need to see the axes in their indices, and loads do not.
    fn is_view_of_memory(&self, node: NodeId) -> bool {
        match (self.storage_of(node), self.graph.operands(node)) {
            (Some(_), _) | (_, []) => true,
            (_, operands) => is_view(self.graph.op(node)) && self.is_view_of_memory(operands[0]),
        }
    }

    fn contraction(&mut self, node: NodeId, axes: &[usize], index: &Index) -> Result<Expr> {
        let (graph, mut factors) = (self.graph, Vec::new());
        for (position, index) in
            contracted_indices(graph, node, axes, index, &self.group.domain).into_iter().enumerate()
        {
            let is_packed = self.fusion.layouts.packing(node).is_some_and(|packing| packing.operand == position);
            self.packed = is_packed.then(|| (node, index.clone()));
            factors.push(self.value(graph.operands(node)[position], &index, None)?);
        }
        self.packed = None;
        Ok(Expr::Reduce(BinaryOp::Add, self.exprs.push(Expr::Product(factors[0], factors[1]), graph.ty(node).dtype)))
    }

    /// Where the element is, if the constant is the one that the present operand has packed.
    fn packed_place(&mut self, constant: NodeId) -> Option<Place> {
        let (contraction, index) = self.packed.clone()?;
        let packing = self.fusion.layouts.packing(contraction).filter(|packing| packing.constant == constant)?;
        let address = self.address(Storage::Packed(contraction), &Shape::new()) as u32;
        let memory = if packing.has_panels { Memory::Panels(address) } else { Memory::Tensor(address) };
        Some(Place { memory, offset: packing.offset(&index) })
    }

    /// A balanced tree of choices, so that no path through a long concat is long.
    fn concat(&mut self, operands: &[NodeId], axis: usize, index: &Index, when: Option<ExprId>) -> Result<ExprId> {
        if let [only] = operands {
            return self.value(*only, index, when);
        }
        let (front, back) = operands.split_at(operands.len() / 2);
        let middle: Dim = front.iter().map(|&operand| &self.graph.ty(operand).shape[axis]).sum();
        let in_front = self.negative(&index[axis] - &middle);
        let in_back = self.negative(&middle - 1 - &index[axis]);
        let (when_front, when_back) = (self.both(when, in_front), self.both(when, in_back));
        let front = self.concat(front, axis, index, Some(when_front))?;
        let back = self.concat(back, axis, &shifted_index(index, axis, &middle), Some(when_back))?;
        Ok(self.exprs.push(Expr::Select(in_front, front, back), self.exprs.dtype(front)))
    }

    fn pad(&mut self, node: NodeId, index: &Index, when: Option<ExprId>) -> Result<Expr> {
        let graph = self.graph;
        let (Op::Pad(axes), &[data, fill]) = (graph.op(node), graph.operands(node)) else {
            return Err(Error::new(ErrorKind::Internal, "a pad needs its data and its fill value"));
        };
        let inner = operand_index(graph, node, index, &self.group.domain);
        let mut inside = self.exprs.truth(true);
        for ((axis, position), size) in axes.iter().zip(&*inner).zip(&graph.ty(data).shape) {
            for (amount, within) in [(&axis.before, -position - 1), (&axis.after, position - size)] {
                if *amount != 0 {
                    let within = self.negative(within);
                    inside = self.both(Some(inside), within);
                }
            }
        }
        let when_inside = self.both(when, inside);
        Ok(Expr::Select(
            inside,
            self.value(data, &inner, Some(when_inside))?,
            self.value(fill, &Index::default(), when)?,
        ))
    }

    fn gather(&mut self, node: NodeId, axis: usize, index: &Index, when: Option<ExprId>) -> Result<ExprId> {
        let (data, indices) = (self.graph.operands(node)[0], self.graph.operands(node)[1]);
        let rank = self.graph.ty(indices).rank();
        let read = self.value(indices, &index[axis..axis + rank].into(), when)?;
        self.bindings.checks.push(node);
        let (bound, status) = (self.graph.ty(data).shape[axis].clone(), self.bindings.checks.len() as u32);
        let checked = self.exprs.push(Expr::Checked { index: read, bound, when, status }, DType::I64);
        let value = self.value(data, &gathered_index(index, axis, rank, checked.as_lookup()), when)?;
        self.exprs.attribute_view(node, value);
        Ok(self.exprs.push(Expr::After(checked, value), self.exprs.dtype(value)))
    }

    fn negative(&mut self, index: Dim) -> ExprId {
        self.exprs.push(Expr::Negative(index), DType::Bool)
    }

    fn both(&mut self, first: Option<ExprId>, second: ExprId) -> ExprId {
        first.map_or(second, |first| self.exprs.binary(BinaryOp::And, first, second))
    }

    /// The argument that has the tensor's address. The strides of the caller's tensors follow it.
    fn address(&mut self, storage: Storage, shape: &Shape) -> usize {
        let arguments = &mut self.bindings.arguments;
        *self.addresses.entry(storage).or_insert_with(|| {
            let address = arguments.len();
            arguments.push(Argument::Address(storage));
            if matches!(storage, Storage::Input(_) | Storage::Output(_)) {
                arguments.extend((0..shape.len()).map(|axis| Argument::Stride(storage, axis)));
                self.strided.push(Strided { first_stride: address + 1, shape: shape.clone() });
            }
            address
        })
    }

    fn place(&mut self, storage: Storage, node: NodeId, index: &Index) -> Result<Place> {
        let shape = &self.graph.ty(node).shape;
        if let Some(nest) = self.whole.earlier.iter().position(|part| part.roots[0].node == node) {
            return Ok(Place { memory: Memory::Between(nest as u32), offset: flatten(index, shape) });
        }
        let address = self.address(storage, shape);
        let offset = match storage {
            Storage::Input(_) | Storage::Output(_) => {
                index.iter().zip(address + 1..).map(|(dim, stride)| dim * argument_symbol(stride, true)).sum()
            }
            Storage::Temporary(_) => self.fusion.layouts.offset(node, index, shape),
            _ => flatten(index, shape),
        };
        Ok(Place { memory: Memory::Tensor(address as u32), offset: self.within_limits(offset, node)? })
    }

    fn within_limits(&self, index: Dim, into: NodeId) -> Result<Dim> {
        if index.is_overflowed() {
            let message = format!("an index into {} is beyond 64 bits, or has too many terms", self.graph.ty(into));
            return Err(Error::new(ErrorKind::OverLimit, message));
        }
        Ok(index)
    }
}

fn combining_op(op: ReduceOp) -> Result<BinaryOp> {
    Ok(match op {
        ReduceOp::Sum => BinaryOp::Add,
        ReduceOp::Product => BinaryOp::Mul,
        ReduceOp::Min => BinaryOp::Min,
        ReduceOp::Max => BinaryOp::Max,
        ReduceOp::Any => BinaryOp::Or,
        ReduceOp::All => BinaryOp::And,
        _ => return Err(Error::new(ErrorKind::Internal, format!("{} was not expanded", op.name()))),
    })
}
