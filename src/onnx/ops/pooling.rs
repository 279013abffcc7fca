//! Reductions over sliding windows.

use fuselift_ir::{DType, Dim, Result, Value};

use super::geometry::{self, Sweep};
use super::support::{followed_by, image_dims, number, pad_axis, take, widen, zero};
use super::{axes_from, widened};
use crate::onnx::node::Node;

pub fn max<'b>(node: &Node<'_, 'b>) -> Result<Vec<Value<'b>>> {
    let x = node.input(0)?;
    let (pool, is_column_major) = (Pool::new(node, x)?, node.attribute_or("storage_order", false)?);
    // A cast saturates, so this is also the lowest integer.
    let lowest = node.builder.scalar(DType::F32, f32::NEG_INFINITY).cast(x.dtype());
    let windows = pool.windows(x, lowest);
    let largest = windows.reduce_max(&pool.tap_axes, true);
    let mut results = vec![largest.squeeze(&pool.tap_axes)];
    if node.has_output(1) {
        let numbers = node.builder.iota(x.ty().elements()).reshape(x.shape());
        let numbers = pool.windows(numbers, node.builder.size(i64::MAX));
        let is_largest = windows.eq(largest) | windows.ne(windows);
        let first = is_largest.select(numbers, i64::MAX).reduce_min(&pool.tap_axes, false);
        results.push(if is_column_major { pool.column_major(first) } else { first });
    }
    Ok(results)
}

pub fn average<'b>(node: &Node<'_, 'b>, x: Value<'b>) -> Result<Value<'b>> {
    let (pool, counts_padding) = (Pool::new(node, x)?, node.attribute_or("count_include_pad", false)?);
    widened(x, |x| {
        let sums = pool.windows(x, zero(x)).sum(&pool.tap_axes, false);
        let mut counts = node.builder.size(1);
        for (sweep, windows) in pool.sweeps.iter().zip(&pool.counts) {
            // PyTorch and ONNX Runtime do not count what hangs over the padding. The standard's dilated case does.
            if counts_padding && sweep.dilation != 1 && *windows != sweep.count() {
                return Err(unsupported!("runtimes disagree on count_include_pad with both ceil_mode and dilations"));
            }
            let (low, high) = match counts_padding {
                true => (Dim::ZERO, &sweep.before + &sweep.size + &sweep.after),
                false => (sweep.before.clone(), &sweep.before + &sweep.size),
            };
            counts = followed_by(counts, 1) * taps_between(x, sweep, windows, &low, &high);
        }
        Ok(sums / counts.cast(x.dtype()))
    })
}

/// How many taps of each window lie in `low..high` of the padded axis.
fn taps_between<'b>(x: Value<'b>, sweep: &Sweep, windows: &Dim, low: &Dim, high: &Dim) -> Value<'b> {
    let builder = x.builder();
    let taps = builder.size(&sweep.taps);
    if *low == 0 && ((windows - 1) * &sweep.stride + sweep.span()).is_at_most(high) {
        return taps;
    }
    let starts = builder.iota(windows) * builder.size(&sweep.stride);
    let taps_below = |bound: &Dim| {
        let distance = builder.size(bound + &sweep.dilation - 1) - starts;
        if sweep.dilation == 1 { distance } else { distance.floor_div(builder.size(&sweep.dilation)) }.clamp(0, taps)
    };
    taps_below(high) - taps_below(low)
}

pub fn lp<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (pool, p) = (Pool::new(node, node.input(0)?)?, exponent(node)?);
    widened(node.input(0)?, |x| Ok(root(pool.windows(x.abs().pow(p), zero(x)).sum(&pool.tap_axes, false), p)))
}

/// The elements are divided by the largest first, so that no power overflows.
pub fn global_lp<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let p = exponent(node)?;
    widened(node.input(0)?, |x| {
        let axes = axes_from(2, x);
        let largest = x.abs().reduce_max(&axes, true);
        let unit = (largest.gt(0) & !largest.is_inf()).select(largest, 1);
        Ok(root((x.abs() / unit).pow(p).sum(&axes, true), p) * unit)
    })
}

fn exponent(node: &Node<'_, '_>) -> Result<i64> {
    let p = node.attribute_or("p", 2i64)?;
    ensure!(p > 0, "p is {p}, but must be positive");
    Ok(p)
}

fn root(x: Value<'_>, degree: i64) -> Value<'_> {
    if degree == 2 { x.sqrt() } else { x.pow(1.0 / degree as f64) }
}

/// Local response normalisation: the window runs along the channels.
pub fn local_response<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (x, size) = (widen(node.input(0)?), node.count("size", None)?);
    let before = (&size - 1).floor_div(&2.into());
    let squares = pad_axis(x * x, 1, (before.clone(), &size - 1 - before), zero(x));
    let sums = squares.window(1, &size, 1, 1).sum(&[2], false);
    let base = sums * (node.coefficient("alpha", 1e-4, x)? / number(size, x)) + node.coefficient("bias", 1.0, x)?;
    Ok((x / base.pow(node.coefficient("beta", 0.75, x)?)).cast(node.input(0)?.dtype()))
}

struct Pool {
    sweeps: Vec<Sweep>,
    /// The number of windows along each spatial axis.
    counts: Vec<Dim>,
    /// The axes of [`windows`](Self::windows) that run within a window.
    tap_axes: Vec<i64>,
}

impl Pool {
    fn new(node: &Node<'_, '_>, x: Value<'_>) -> Result<Pool> {
        let (sweeps, rounds_up) = (geometry::sweeps(node, x, None)?, node.attribute_or("ceil_mode", false)?);
        let count = |sweep: &Sweep| {
            if !rounds_up {
                return sweep.count();
            }
            // No window starts in the padding at the end.
            let within = (&sweep.size + &sweep.before).ceil_div(&sweep.stride);
            (sweep.room().ceil_div(&sweep.stride) + 1).minimum(&within)
        };
        let tap_axes = (0..image_dims(x)?.2.len() as i64).map(|axis| 3 + 2 * axis).collect();
        Ok(Pool { counts: sweeps.iter().map(count).collect(), sweeps, tap_axes })
    }

    /// The axes become batch, channel, and for each spatial one: window, tap.
    fn windows<'b>(&self, x: Value<'b>, fill: Value<'b>) -> Value<'b> {
        let mut amounts = vec![(Dim::ZERO, Dim::ZERO); 2];
        for (sweep, count) in self.sweeps.iter().zip(&self.counts) {
            let overhang = if *count == sweep.count() { Dim::ZERO } else { (count - 1) * &sweep.stride - sweep.room() };
            amounts.push((sweep.before.clone(), &sweep.after + overhang.maximum(&Dim::ZERO)));
        }
        let is_padded = amounts.iter().any(|(before, after)| *before != 0 || *after != 0);
        let mut windows = if is_padded { x.pad(amounts, fill) } else { x };
        for ((sweep, count), taps) in self.sweeps.iter().zip(&self.counts).zip(&self.tap_axes) {
            let all = windows.window(taps - 1, &sweep.taps, &sweep.stride, &sweep.dilation);
            windows = take(all, *taps as usize - 1, 0, count);
        }
        windows
    }

    /// Renumbers positions of the input so that the first spatial axis varies fastest.
    fn column_major<'b>(&self, row_major: Value<'b>) -> Value<'b> {
        let builder = row_major.builder();
        let (mut rest, mut within) = (row_major, builder.size(0));
        for size in self.sweeps.iter().rev().map(|sweep| builder.size(&sweep.size)) {
            (rest, within) = (rest / size, within * size + rest % size);
        }
        rest * builder.size(self.sweeps.iter().map(|sweep| &sweep.size).product::<Dim>()) + within
    }
}
