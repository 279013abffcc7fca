//! Fourier transforms, their windows, and mel filters.

use std::f64::consts::TAU;

use fuselift_ir::{DType, Dim, Result, Value};

use super::support::{dims, followed_by, move_axis, number, single, size_of, take, widen, with_length};
use crate::onnx::node::{Node, resolve_axis};

/// A transform of up to this length is one matrix product. A longer one is split into its factors, if known.
const LONGEST_DIRECT: i64 = 64;
/// The largest factor that is looked for.
const MAX_FACTOR: i64 = 1024;

pub fn dft<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let x = node.input(0)?;
    let axis = match node.opset {
        ..20 => node.attribute_or("axis", 1)?,
        _ => node.optional_input(2).map_or(Ok(-2), |axis| node.fix(&node.size(axis)?, "an axis"))?,
    };
    let axis = resolve_axis(axis, x)?;
    ensure!(axis + 1 < x.rank(), "the last axis holds the real and imaginary parts, and cannot be transformed");
    let (is_inverse, is_onesided) = (node.attribute_or("inverse", false)?, node.attribute_or("onesided", false)?);
    let (own, gives_real) = (size_of(x, axis as i64)?, is_inverse && is_onesided);
    let default_length = if gives_real { (own - 1) * 2 } else { own };
    let length = node.optional_input(1).map_or(Ok(default_length), |length| node.size(length))?;

    let mut signal = move_axis(widen(x), axis as i64, -2)?;
    let position = x.rank() - 2;
    if gives_real {
        // Each frequency but the first and the middle one also stands for its mirror image.
        let bins = node.builder.iota(unique_bins(&length)).expand_dims(&[1]);
        let half = with_length(signal, position, &unique_bins(&length))?;
        signal = (bins.eq(0) | (bins * 2).eq(node.builder.size(&length))).select(half, half * 2);
    }
    let mut y = transform(node, with_length(signal, position, &length)?, is_inverse)?;
    if is_inverse {
        y = y / number(&length, y);
    }
    if is_onesided {
        y = if gives_real { take(y, position + 1, 0, 1) } else { take(y, position, 0, unique_bins(&length)) };
    }
    Ok(move_axis(y, -2, axis as i64)?.cast(x.dtype()))
}

pub fn stft<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (x, step, window) = (node.input(0)?, node.size(node.input(1)?)?, node.optional_input(2));
    let signal = if x.rank() == 2 { followed_by(x, 1) } else { x };
    let [_, samples, _] = dims(signal)?;
    let length = match (node.optional_input(3), window) {
        (Some(length), _) => node.size(length)?,
        (None, Some(window)) => size_of(window, 0)?,
        (None, None) => samples,
    };
    let frames = widen(signal).window(1, &length, step, 1);
    let frames = window.map_or(frames, |window| frames * widen(window).reshape([&length, &Dim::ONE]));
    let bins = if node.attribute_or("onesided", true)? { unique_bins(&length) } else { length };
    Ok(take(transform(node, frames, false)?, 2, 0, bins).cast(x.dtype()))
}

fn unique_bins(length: &Dim) -> Dim {
    length.floor_div(&2.into()) + 1
}

/// Transforms `[…, length, 1 or 2]` to `[…, length, 2]`, without scaling.
fn transform<'b>(node: &Node<'_, 'b>, x: Value<'b>, is_inverse: bool) -> Result<Value<'b>> {
    let (length, parts) = (size_of(x, -2)?, node.fix(&size_of(x, -1)?, "the number of parts of a sample")?);
    ensure!(matches!(parts, 1 | 2), "the last axis of {} must have 1 or 2 elements", x.ty());
    let front = &x.shape()[..x.rank() - 1];
    let part =
        |position: i64| x.index_axis(-1, position).reshape([front[..front.len() - 1].iter().product(), length.clone()]);
    let rows = Complex { real: part(0), imaginary: (parts == 2).then(|| part(1)) };
    let spectrum = rows.transformed(if is_inverse { TAU } else { -TAU })?;
    let parts = [Some(spectrum.real), spectrum.imaginary].into_iter().flatten();
    Ok(node.builder.concat(&Vec::from_iter(parts.map(|part| followed_by(part.reshape(front), 1))), -1))
}

#[derive(Clone, Copy)]
struct Complex<'b> {
    real: Value<'b>,
    imaginary: Option<Value<'b>>,
}

impl<'b> Complex<'b> {
    /// The transform of each row, by Cooley and Tukey's splitting. `turn` is a full angle, with the direction's sign.
    fn transformed(self, turn: f64) -> Result<Complex<'b>> {
        let [rows, length] = dims(self.real)?;
        let splittable = length.as_constant().filter(|&length| length > LONGEST_DIRECT);
        let factor = splittable
            .and_then(|length| (2..=length.isqrt().min(MAX_FACTOR)).rev().find(|factor| length % factor == 0));
        let Some(factor) = factor.map(Dim::from) else {
            return Ok(self.times(self.roots(&length, &length, &length, turn), Value::matmul));
        };
        let other = length.floor_div(&factor);
        let turned = |x: Complex<'b>, height: &Dim, width: &Dim| {
            x.map(|part| {
                part.reshape([&rows, height, width]).transpose(&[0, 2, 1]).reshape([&rows * width, height.clone()])
            })
        };
        let columns =
            turned(self, &factor, &other).transformed(turn)?.map(|part| part.reshape([&rows, &other, &factor]));
        let twisted = columns.times(self.roots(&other, &factor, &length, turn), |a, b| a * b);
        let spectrum = turned(twisted, &other, &factor).transformed(turn)?;
        Ok(turned(spectrum, &factor, &other).map(|part| part.reshape([&rows, &length])))
    }

    /// The cosines and sines of `turn * row * column / length`.
    fn roots(self, rows: &Dim, columns: &Dim, length: &Dim, turn: f64) -> [Value<'b>; 2] {
        let builder = self.real.builder();
        let steps =
            (followed_by(builder.iota(rows), 1) * builder.iota(columns) % builder.size(length)).cast(DType::F64);
        let angles = steps * (turn / number(length, steps));
        [angles.cos(), angles.sin()].map(|part| part.cast(self.real.dtype()))
    }

    fn times(self, [cos, sin]: [Value<'b>; 2], multiply: fn(Value<'b>, Value<'b>) -> Value<'b>) -> Complex<'b> {
        let (mut real, mut imaginary) = (multiply(self.real, cos), multiply(self.real, sin));
        if let Some(own) = self.imaginary {
            (real, imaginary) = (real - multiply(own, sin), imaginary + multiply(own, cos));
        }
        Complex { real, imaginary: Some(imaginary) }
    }

    fn map(self, change: impl Fn(Value<'b>) -> Value<'b>) -> Complex<'b> {
        Complex { real: change(self.real), imaginary: self.imaginary.map(change) }
    }
}

pub fn hamming_window<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    if node.opset < 29 {
        return cosine_window(node, &[25.0 / 46.0, -21.0 / 46.0]);
    }
    let (alpha, beta) = (node.attribute_or("alpha", 0.54f32)?, node.attribute_or("beta", 0.46f32)?);
    cosine_window(node, &[alpha.into(), (-beta).into()])
}

/// The sum of `coefficients[k] * cos(2πk * position / period)`.
pub fn cosine_window<'b>(node: &Node<'_, 'b>, coefficients: &[f64]) -> Result<Value<'b>> {
    let size = node.size(node.input(0)?)?;
    let steps = node.builder.iota(&size).cast(DType::F64);
    let angles = steps * TAU / number(size - i32::from(!node.attribute_or("periodic", true)?), steps);
    let constant = node.builder.scalar(DType::F64, coefficients[0]);
    let window = (1i32..).zip(&coefficients[1..]).fold(constant, |sum, (k, &factor)| sum + (angles * k).cos() * factor);
    Ok(window.cast(node.attribute_or("output_datatype", DType::F32)?))
}

/// Triangles whose corners are evenly spaced in `log(1 + hertz / 700)`, and then rounded down to bins.
pub fn mel_weight_matrix<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (filters, length) = (node.size(node.input(0)?)?, node.size(node.input(1)?)?);
    let [rate, low, high] = [node.input(2)?, node.input(3)?, node.input(4)?].map(|x| single(x).cast(DType::F64));
    let [low, high] = [low, high].map(|hertz| (hertz / 700).log1p());
    let pitches = node.builder.iota(&filters + 2).cast(DType::F64) * ((high - low) / number(&filters + 2, low)) + low;
    let corners = (pitches.expm1() * 700 * number(&length + 1, low) / rate).floor();
    let [left, centre, right] = [0, 1, 2].map(|start| take(corners, 0, start, &filters));

    let bins = followed_by(node.builder.iota(unique_bins(&length)), 1).cast(DType::F64);
    let slope = bins.lt(centre).select((bins - left) / (centre - left), (right - bins) / (right - centre));
    Ok(bins.eq(centre).select(1, slope.relu()).cast(node.attribute_or("output_datatype", DType::F32)?))
}
