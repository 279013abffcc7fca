//! Which element of its operand an op reads, for one element of its result.

use std::rc::Rc;

use fuselift_ir::{Dim, Graph, NodeId, Op, Shape};

use super::{Domain, Facts};

/// A position in a tensor: one expression for each of its axes.
pub type Index = Rc<[Dim]>;

/// For an elementwise op, a broadcast, a transpose, a reshape, a slice or a window, and for the data of a pad.
pub fn operand_index(graph: &Graph, node: NodeId, index: &Index, domain: &Domain) -> Index {
    operand_index_in_steps(graph, node, index, domain, &mut |step| step)
}

/// A reshape writes each quotient out again in the next. `name` may put something shorter in its place.
pub fn operand_index_in_steps(
    graph: &Graph,
    node: NodeId,
    index: &Index,
    domain: &Domain,
    name: &mut dyn FnMut(Dim) -> Dim,
) -> Index {
    let shape = &graph.ty(node).shape;
    let operand_shape = || &graph.ty(graph.operands(node)[0]).shape;
    match graph.op(node) {
        Op::Broadcast(_) => {
            let added = shape.len() - operand_shape().len();
            let kept = |(axis, size): (usize, &Dim)| match size.as_constant() {
                Some(1) => Dim::ZERO,
                None if *size != shape[added + axis] => &index[added + axis] * (size - 1).minimum(&Dim::ONE),
                _ => index[added + axis].clone(),
            };
            operand_shape().iter().enumerate().map(kept).collect()
        }
        Op::Transpose(permutation) => {
            let mut moved = vec![Dim::ZERO; index.len()];
            permutation.iter().zip(&**index).for_each(|(&from, position)| moved[from] = position.clone());
            moved.into()
        }
        Op::Reshape(_) => reshaped(index, shape, operand_shape(), domain, name).into(),
        Op::Slice(axes) => {
            axes.iter().zip(&**index).map(|(axis, position)| position * &axis.step + &axis.start).collect()
        }
        Op::Window(window) => {
            let position = &index[window.axis] * &window.step + &index[window.axis + 1] * &window.dilation;
            gathered_index(index, window.axis, 2, position)
        }
        Op::Pad(axes) => axes.iter().zip(&**index).map(|(axis, position)| position - &axis.before).collect(),
        _ => index.clone(),
    }
}

/// For the operand of a concat that begins at `start`.
pub fn shifted_index(index: &Index, axis: usize, start: &Dim) -> Index {
    let mut shifted = index.to_vec();
    shifted[axis] = &index[axis] - start;
    shifted.into()
}

/// For the data of a gather whose indices have this rank, where `lookup` stands for the index read.
pub fn gathered_index(index: &Index, axis: usize, rank: usize, lookup: Dim) -> Index {
    index[..axis].iter().cloned().chain([lookup]).chain(index[axis + rank..].iter().cloned()).collect()
}

/// For the operand of a reduction over `axes`, which the domain's inner axes run through.
pub fn reduced_index(operand_shape: &[Dim], axes: &[usize], index: &Index, domain: &Domain) -> Index {
    let inner = domain.inner_axes();
    let counters: Vec<Dim> = inner.iter().map(|&axis| super::axis_dim(axis)).collect();
    let extents: Vec<Dim> = inner.iter().map(|&axis| domain.extent(axis).clone()).collect();
    let sizes: Vec<Dim> = axes.iter().map(|&axis| operand_shape[axis].clone()).collect();
    let mut whole = index.to_vec();
    let positions = reshaped(&counters, &extents, &sizes, domain, &mut |step| step);
    axes.iter().zip(positions).for_each(|(&axis, position)| whole[axis] = position);
    whole.into()
}

/// For both operands of a contraction over `axes`, which the domain's inner axes run through.
pub fn contracted_indices(graph: &Graph, node: NodeId, axes: &[usize], index: &Index, domain: &Domain) -> [Index; 2] {
    let whole = reduced_index(&terms_shape(graph, node), axes, index, domain);
    [0, 1].map(|operand| {
        let sizes = &graph.ty(graph.operands(node)[operand]).shape;
        whole.iter().zip(sizes).map(|(position, size)| if *size == 1 { Dim::ZERO } else { position.clone() }).collect()
    })
}

/// The shape of all that a reduction or a contraction combines.
pub fn terms_shape(graph: &Graph, node: NodeId) -> Shape {
    let operands = graph.operands(node);
    graph.ty(operands[0]).terms_with(graph.ty(operands[operands.len() - 1]))
}

/// The row-major position of an element.
pub fn flatten(index: &[Dim], shape: &[Dim]) -> Dim {
    index.iter().zip(shape).fold(Dim::ZERO, |outer, (position, size)| outer * size + position)
}

/// The index in shape `to` of the element at `index` in shape `from`.
fn reshaped(index: &[Dim], from: &[Dim], to: &[Dim], domain: &Domain, name: &mut dyn FnMut(Dim) -> Dim) -> Vec<Dim> {
    let mut result = vec![Dim::ZERO; to.len()];
    let mut sources: Vec<usize> = (0..from.len()).filter(|&axis| from[axis] != 1).collect();
    let mut targets: Vec<usize> = (0..to.len()).filter(|&axis| to[axis] != 1).collect();
    // From the back, each shortest run of axes with equal counts is reshaped on its own.
    while !targets.is_empty() {
        let count = |axes: &[usize], shape: &[Dim]| axes.iter().map(|&axis| &shape[axis]).product::<Dim>();
        let (source, target) = (0..targets.len())
            .rev()
            .find_map(|target| {
                let wanted = count(&targets[target..], to);
                let source = (0..sources.len()).rfind(|&source| count(&sources[source..], from) == wanted)?;
                Some((source, target))
            })
            .filter(|&(_, target)| target > 0)
            .unwrap_or((0, 0));
        let mut flat = sources.drain(source..).fold(Dim::ZERO, |outer, axis| name(outer * &from[axis] + &index[axis]));
        for axis in targets.drain(target + 1..).rev() {
            let outer = name(domain.simplify(&flat.floor_div(&to[axis]), &Facts::default()));
            result[axis] = flat - &outer * &to[axis];
            flat = outer;
        }
        targets.pop().into_iter().for_each(|axis| result[axis] = flat.clone());
    }
    result
}
