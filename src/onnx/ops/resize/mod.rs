//! Resize and Upsample, one axis after another.

mod scale;

use fuselift_ir::{DType, Dim, Result, Value};

use super::interpolation::{Filter, Tap};
use super::selection::distinct_axes;
use super::support::{followed_by, number, repeat_each, vector, widen};
use crate::onnx::node::Node;
use scale::Stretch;

/// How a position in the output maps to a coordinate in the input.
#[derive(Clone, Copy, PartialEq)]
enum Mapping {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    TensorflowHalfPixel,
    AlignCorners,
    Asymmetric,
    Crop,
}

#[derive(Clone, Copy, PartialEq)]
enum Rounding {
    HalfDown,
    HalfUp,
    Down,
    Up,
    /// Before opset 11: down when the axis grows, and else up.
    Legacy,
}

struct Method {
    /// `None` takes the nearest pixel.
    filter: Option<Filter>,
    mapping: Mapping,
    rounding: Rounding,
    antialias: bool,
    excludes_outside: bool,
}

pub fn upsample<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let x = node.input(0)?;
    let scales = if node.opset < 9 { vector::<f32>(node.builder, node.required("scales")?)? } else { node.input(1)? };
    let filter = node.choice("mode", &[("nearest", None), ("linear", Some(Filter::Linear))])?;
    let (mapping, rounding) = (Mapping::Asymmetric, Rounding::Legacy);
    let method = Method { filter, mapping, rounding, antialias: false, excludes_outside: false };
    let axes: Vec<usize> = (0..x.rank()).collect();
    method.apply(x, &scale::from_scales(node, x, &axes, scales)?, None)
}

pub fn resize<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    if node.opset < 11 {
        return upsample(node);
    }
    let (x, method) = (node.input(0)?, Method::read(node)?);
    let axes = distinct_axes(node.attribute("axes")?.unwrap_or(&x.axes()[..]), x)?;
    // Until opset 13 an input could not be left out, only be empty.
    let given = |position| node.optional_input(position).filter(|input| input.ty().elements() != 0);
    let stretches = match (given(2), given(3)) {
        (Some(scales), None) => scale::from_scales(node, x, &axes, scales)?,
        (None, Some(sizes)) => scale::from_sizes(node, x, &axes, &node.sizes(sizes)?)?,
        _ => return Err(invalid!("it must have either scales or sizes")),
    };
    node.ignore("keep_aspect_ratio_policy");
    let fill = node.attribute_or("extrapolation_value", 0.0)?;
    let crop = given(1).filter(|_| method.mapping == Mapping::Crop);
    ensure!(crop.is_some() || method.mapping != Mapping::Crop, "tf_crop_and_resize needs the input roi");
    method.apply(x, &stretches, crop.map(|roi| Crop { bounds: roi.cast(DType::F64).reshape([2, axes.len()]), fill }))
}

#[derive(Clone, Copy)]
struct Crop<'b> {
    /// The starts and the ends, as fractions of each axis.
    bounds: Value<'b>,
    fill: f32,
}

impl Method {
    fn read(node: &Node<'_, '_>) -> Result<Method> {
        let cubic = Filter::Cubic(node.attribute_or("cubic_coeff_a", -0.75)?);
        let mappings = [
            ("half_pixel", Mapping::HalfPixel),
            ("half_pixel_symmetric", Mapping::HalfPixelSymmetric),
            ("pytorch_half_pixel", Mapping::PytorchHalfPixel),
            ("tf_half_pixel_for_nn", Mapping::TensorflowHalfPixel),
            ("align_corners", Mapping::AlignCorners),
            ("asymmetric", Mapping::Asymmetric),
            ("tf_crop_and_resize", Mapping::Crop),
        ];
        let roundings = [
            ("round_prefer_floor", Rounding::HalfDown),
            ("round_prefer_ceil", Rounding::HalfUp),
            ("floor", Rounding::Down),
            ("ceil", Rounding::Up),
        ];
        Ok(Method {
            filter: node
                .choice("mode", &[("nearest", None), ("linear", Some(Filter::Linear)), ("cubic", Some(cubic))])?,
            mapping: node.choice("coordinate_transformation_mode", &mappings)?,
            rounding: node.choice("nearest_mode", &roundings)?,
            antialias: node.attribute_or("antialias", false)?,
            excludes_outside: node.attribute_or("exclude_outside", false)?,
        })
    }

    fn apply<'b>(&self, input: Value<'b>, stretches: &[Stretch<'b>], crop: Option<Crop<'b>>) -> Result<Value<'b>> {
        let is_rounded = self.filter.is_some() && !input.dtype().is_float();
        let mut x = match self.filter {
            None => input,
            Some(_) if is_rounded => input.cast(if input.dtype().size() < 4 { DType::F32 } else { DType::F64 }),
            Some(_) => widen(input),
        };
        let mut is_outside = None;
        // The last axis goes first: it is the costly one to gather along, and most resizes enlarge.
        for (position, stretch) in stretches.iter().enumerate().rev() {
            if stretch.factor == Some(1) && crop.is_none() {
                continue;
            }
            if let Some(factor) = stretch.factor.filter(|_| self.only_repeats()) {
                x = repeat_each(x, stretch.axis, &factor.into());
                continue;
            }
            let bounds = crop.map(|crop| [0, 1].map(|end| crop.bounds.index_axis(0, end).index_axis(0, position)));
            let (coordinates, later) = (self.coordinates(stretch, bounds), input.rank() - 1 - stretch.axis);
            x = self.resample(x, stretch, coordinates, later);
            if crop.is_some() {
                let own =
                    followed_by(coordinates.lt(0) | coordinates.gt(number(&stretch.from - 1, coordinates)), later);
                is_outside = Some(is_outside.map_or(own, |others| others | own));
            }
        }
        if let Some((is_outside, crop)) = is_outside.zip(crop) {
            x = is_outside.select(x.builder().scalar(DType::F32, crop.fill).cast(x.dtype()), x);
        }
        Ok(if is_rounded { x.round() } else { x }.cast(input.dtype()))
    }

    /// Whether enlarging by a whole factor repeats each pixel.
    fn only_repeats(&self) -> bool {
        use {Mapping::*, Rounding::*};
        self.filter.is_none()
            && matches!((self.mapping, self.rounding), (Asymmetric, Down | Legacy) | (HalfPixel, HalfDown | HalfUp))
    }

    /// In f64, and with the division last, so that a coordinate that lies on a pixel or between two is exact.
    fn coordinates<'b>(&self, stretch: &Stretch<'b>, bounds: Option<[Value<'b>; 2]>) -> Value<'b> {
        let steps = stretch.numerator.builder().iota(&stretch.to).cast(DType::F64);
        let (from, to) = (number(&stretch.from, steps), number(&stretch.to, steps));
        let unscaled = |x: Value<'b>| x * stretch.denominator / stretch.numerator;
        if let Some([start, end]) = bounds {
            let spread = steps * (end - start) * (from - 1) / (to - 1);
            return to.gt(1).select(spread, (end - start) * (from - 1) * 0.5) + start * (from - 1);
        }
        match self.mapping {
            Mapping::HalfPixel => unscaled(steps + 0.5) - 0.5,
            Mapping::HalfPixelSymmetric => (from - unscaled(to)) * 0.5 + unscaled(steps + 0.5) - 0.5,
            Mapping::PytorchHalfPixel => to.gt(1).select(unscaled(steps + 0.5) - 0.5, 0),
            Mapping::TensorflowHalfPixel => unscaled(steps + 0.5),
            Mapping::AlignCorners | Mapping::Crop => steps * (from - 1) / (to - 1).maximum(1),
            Mapping::Asymmetric => unscaled(steps),
        }
    }

    /// `later` is the number of axes behind the one that changes.
    fn resample<'b>(&self, x: Value<'b>, stretch: &Stretch<'b>, coordinates: Value<'b>, later: usize) -> Value<'b> {
        let read = |tap: Tap<'b>| x.gather(tap.clamped(&stretch.from).position, stretch.axis as i64);
        let Some(filter) = self.filter else { return read(Tap::at(self.nearest(stretch, coordinates))) };
        let term = |tap: Tap<'b>, weight: Value<'b>| read(tap) * followed_by(weight.cast(x.dtype()), later);
        let weight = |tap: Tap<'b>| match self.excludes_outside {
            true => tap.is_within(&stretch.from).select(tap.weight, 0),
            false => tap.weight,
        };
        if self.antialias {
            let taps = widened_taps(filter, stretch, coordinates);
            let weights = weight(taps);
            return term(taps, weights / weights.sum(&[1], true)).sum(&[stretch.axis as i64 + 1], false);
        }
        let taps = filter.taps(coordinates);
        let total = taps[1..].iter().fold(weight(taps[0]), |sum, &tap| sum + weight(tap));
        let term = |tap| term(tap, if self.excludes_outside { weight(tap) / total } else { tap.weight });
        taps[1..].iter().fold(term(taps[0]), |sum, &tap| sum + term(tap))
    }

    fn nearest<'b>(&self, stretch: &Stretch<'b>, coordinates: Value<'b>) -> Value<'b> {
        match self.rounding {
            Rounding::HalfDown => (coordinates - 0.5).ceil(),
            Rounding::HalfUp => (coordinates + 0.5).floor(),
            Rounding::Down => coordinates.floor(),
            Rounding::Up => coordinates.ceil(),
            Rounding::Legacy => {
                stretch.numerator.lt(stretch.denominator).select(coordinates.ceil(), coordinates.floor())
            }
        }
    }
}

/// All taps of a filter that widens as the axis shrinks, along a further axis.
fn widened_taps<'b>(filter: Filter, stretch: &Stretch<'b>, coordinates: Value<'b>) -> Tap<'b> {
    // The new size was rounded, by at most half a pixel upwards.
    let widest = (&stretch.from * (2 * filter.reach())).ceil_div(&(&stretch.to * 2 - 1).maximum(&Dim::ONE));
    let reach = widest.maximum(&filter.reach().into());
    let (builder, centres) = (coordinates.builder(), followed_by(coordinates, 1));
    let position = centres.floor().cast(DType::I64) + (builder.iota(&reach * 2) - builder.size(reach - 1));
    let narrowing = (stretch.numerator / stretch.denominator).minimum(1);
    Tap { position, weight: filter.weight((position.cast(DType::F64) - centres) * narrowing), is_inside: None }
}
