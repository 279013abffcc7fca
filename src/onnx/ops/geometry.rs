//! The attributes that convolutions and pooling share: strides, dilations and padding.

use fuselift_ir::{ConvOptions, Dim, Relation, Result, Value};

use super::support::image_dims;
use crate::onnx::node::Node;

/// How a window moves along one spatial axis.
pub struct Sweep {
    /// The input's size.
    pub size: Dim,
    pub taps: Dim,
    pub stride: Dim,
    pub dilation: Dim,
    pub before: Dim,
    pub after: Dim,
}

#[derive(Clone, Copy, PartialEq)]
pub enum AutoPad {
    Explicit,
    Valid,
    SameUpper,
    SameLower,
}

/// The sweep of each spatial axis of `x`. The kernel's shape is that of the weights, if there are any.
pub fn sweeps(node: &Node<'_, '_>, x: Value<'_>, weights: Option<Value<'_>>) -> Result<Vec<Sweep>> {
    let (mut sweeps, auto_pad) = declared_sweeps(node, x, weights)?;
    for sweep in sweeps.iter_mut().filter(|_| auto_pad.is_same()) {
        let last_start = (sweep.size.ceil_div(&sweep.stride) - 1) * &sweep.stride;
        (sweep.before, sweep.after) = auto_pad.split(&(last_start + sweep.span() - &sweep.size));
    }
    Ok(sweeps)
}

/// As [`sweeps`], before any automatic padding.
pub fn declared_sweeps(node: &Node<'_, '_>, x: Value<'_>, weights: Option<Value<'_>>) -> Result<(Vec<Sweep>, AutoPad)> {
    use AutoPad::{Explicit, SameLower, SameUpper, Valid};
    let (_, _, sizes) = image_dims(x)?;
    let rank = sizes.len();
    let stated = list(node, "kernel_shape", rank, 1)?;
    let kernel = match weights {
        Some(weights) => image_dims(weights)?.2,
        None => stated.clone().ok_or_else(|| invalid!("the attribute 'kernel_shape' is missing"))?,
    };
    ensure!(kernel.len() == rank, "the kernel must have {rank} spatial axes, as {} has", x.ty());
    for (stated, taps) in stated.iter().flatten().zip(&kernel) {
        node.builder.require(stated, Relation::Equal, taps, "kernel_shape must agree with the weights");
    }
    let strides = list(node, "strides", rank, 1)?.unwrap_or(vec![Dim::ONE; rank]);
    let dilations = list(node, "dilations", rank, 1)?.unwrap_or(vec![Dim::ONE; rank]);
    let pads = list(node, "pads", 2 * rank, 0)?.unwrap_or(vec![Dim::ZERO; 2 * rank]);
    let modes = [("NOTSET", Explicit), ("VALID", Valid), ("SAME_UPPER", SameUpper), ("SAME_LOWER", SameLower)];
    let auto_pad = node.choice("auto_pad", &modes)?;
    ensure!(auto_pad == Explicit || pads.iter().all(|pad| *pad == 0), "it has both pads and auto_pad");

    let sweep = |axis: usize| Sweep {
        size: sizes[axis].clone(),
        taps: kernel[axis].clone(),
        stride: strides[axis].clone(),
        dilation: dilations[axis].clone(),
        before: pads[axis].clone(),
        after: pads[rank + axis].clone(),
    };
    Ok(((0..rank).map(sweep).collect(), auto_pad))
}

/// As [`Node::numbers`], as sizes.
pub fn list(node: &Node<'_, '_>, name: &str, length: usize, least: i64) -> Result<Option<Vec<Dim>>> {
    Ok(node.numbers(name, length, least)?.map(|numbers| numbers.iter().copied().map(Dim::from).collect()))
}

pub fn options(sweeps: &[Sweep], groups: Dim) -> ConvOptions {
    ConvOptions::new()
        .strides(sweeps.iter().map(|sweep| &sweep.stride))
        .dilations(sweeps.iter().map(|sweep| &sweep.dilation))
        .padding(sweeps.iter().map(|sweep| (&sweep.before, &sweep.after)))
        .groups(groups)
}

impl Sweep {
    /// The distance that a window covers.
    pub fn span(&self) -> Dim {
        (&self.taps - 1) * &self.dilation + 1
    }

    /// How far a window can move within the padded input.
    pub fn room(&self) -> Dim {
        &self.size + &self.before + &self.after - self.span()
    }

    /// The number of whole windows.
    pub fn count(&self) -> Dim {
        self.room().floor_div(&self.stride) + 1
    }
}

impl AutoPad {
    pub fn is_same(self) -> bool {
        matches!(self, AutoPad::SameUpper | AutoPad::SameLower)
    }

    /// The amounts before and after that make up this total, or none if it is negative.
    pub fn split(self, total: &Dim) -> (Dim, Dim) {
        let total = total.maximum(&Dim::ZERO);
        let smaller = total.floor_div(&2.into());
        let larger = total - &smaller;
        if self == AutoPad::SameUpper { (smaller, larger) } else { (larger, smaller) }
    }
}
