//! Linear quantisation, and the products of quantised tensors.

use fuselift_ir::{DType, Dim, Result, Value};

use super::convolution::{convolve, with_bias};
use super::support::{followed_by, repeat_each, single, size_of, take};
use super::working_dtype;
use crate::onnx::narrow::Narrow;
use crate::onnx::node::{Node, resolve_axis};
use crate::onnx::scope::Item;
use crate::onnx::weights;

pub fn quantize_linear<'b>(node: &Node<'_, 'b>) -> Result<Vec<Item<'b>>> {
    let (x, scale, zero_point) = (node.input(0)?, node.input(1)?, codes(node, 2)?);
    // It applies only to 8-bit floats.
    node.ignore("saturate");
    let stated = match node.attribute_or("output_dtype", 0i64)? {
        0 => None,
        number if let Some(narrow) = Narrow::from_number(number) => Some((narrow.holder(), Some(narrow))),
        number => Some((weights::dtype(number)?, None)),
    };
    let implied = zero_point.map(|(zero_point, narrow)| (zero_point.dtype(), narrow));
    ensure!(stated.is_none() || implied.is_none() || stated == implied, "output_dtype must be the zero point's type");
    let (dtype, narrow) = stated.or(implied).unwrap_or((DType::U8, None));
    ensure!(dtype.is_integer(), "it cannot quantise to {dtype}");

    let own = if scale.dtype().is_float() { scale.dtype() } else { DType::F32 };
    let (precision, layout) = (optional_dtype(node, "precision")?.unwrap_or(own), Layout::read(node)?);
    let steps = x.cast(precision) / layout.spread(scale, x)?.cast(precision);
    let zero_point = zero_point.map(|(zero_point, _)| layout.spread(zero_point, x)).transpose()?;
    let rounded = round_and_shift(steps.cast(working_dtype(precision)), zero_point);
    Ok(vec![match narrow {
        Some(narrow) => Item::Narrow(rounded.clamp(narrow.range().0, narrow.range().1).cast(dtype), narrow),
        None => Item::Tensor(rounded.cast(dtype)),
    }])
}

pub fn dequantize_linear<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let ((x, _), scale) = (codes(node, 0)?.ok_or_else(|| invalid!("input 0 is missing"))?, node.input(1)?);
    let layout = Layout::read(node)?;
    let zero_point = codes(node, 2)?.map(|(zero_point, _)| layout.spread(zero_point, x)).transpose()?;
    let dtype = optional_dtype(node, "output_dtype")?.unwrap_or(scale.dtype());
    Ok(dequantize(x, layout.spread(scale, x)?, zero_point).cast(dtype))
}

/// An input of integers, which may be narrow.
pub fn codes<'b>(node: &Node<'_, 'b>, position: usize) -> Result<Option<(Value<'b>, Option<Narrow>)>> {
    match node.optional_item(position) {
        Some(Item::Narrow(value, narrow)) => Ok(Some((value, Some(narrow)))),
        item => item.map(|item| Ok((item.tensor()?, None))).transpose(),
    }
}

fn optional_dtype(node: &Node<'_, '_>, name: &str) -> Result<Option<DType>> {
    node.attribute::<i64>(name)?.filter(|&number| number != 0).map(weights::dtype).transpose()
}

/// `(x - zero_point) * scale`, in f32.
pub fn dequantize<'b>(x: Value<'b>, scale: Value<'b>, zero_point: Option<Value<'b>>) -> Value<'b> {
    let x = x.cast(DType::F32);
    zero_point.map_or(x, |zero_point| x - zero_point.cast(DType::F32)) * scale.cast(DType::F32)
}

/// The code for a number of steps, still as a float. The cast that follows saturates.
pub fn round_and_shift<'b>(steps: Value<'b>, zero_point: Option<Value<'b>>) -> Value<'b> {
    zero_point.map_or(steps.round(), |zero_point| steps.round() + zero_point.cast(steps.dtype()))
}

/// Which elements share a scale and a zero point.
pub struct Layout {
    pub axis: i64,
    /// 0 for one parameter for the tensor, or one for each position along the axis.
    pub block_size: i64,
}

impl Layout {
    fn read(node: &Node<'_, '_>) -> Result<Layout> {
        let block_size = node.attribute_or("block_size", 0)?;
        ensure!(block_size >= 0, "the block_size must not be negative");
        Ok(Layout { axis: node.attribute_or("axis", 1)?, block_size })
    }

    /// A parameter in a shape that broadcasts to that of `x`.
    pub fn spread<'b>(&self, parameter: Value<'b>, x: Value<'b>) -> Result<Value<'b>> {
        if parameter.ty().elements() == 1 {
            return Ok(single(parameter));
        }
        let (axis, size) = (resolve_axis(self.axis, x)?, size_of(x, self.axis)?);
        if self.block_size == 0 {
            return Ok(followed_by(parameter.reshape([size]), x.rank() - 1 - axis));
        }
        let (block, mut shape) = (Dim::from(self.block_size), x.shape());
        shape[axis] = size.ceil_div(&block);
        Ok(take(repeat_each(parameter.broadcast_to(shape), axis, &block), axis, 0, size))
    }
}

/// The codes, the scale and the zero point that cover the range of `x` with a u8.
pub fn quantize_dynamically(x: Value<'_>) -> [Value<'_>; 3] {
    let (low, high) = (x.reduce_min(&x.axes(), false).minimum(0), x.reduce_max(&x.axes(), false).maximum(0));
    let scale = high.eq(low).select(1, (high - low) / 255);
    let zero_point = (-low / scale).round().cast(DType::U8);
    [round_and_shift(x / scale, Some(zero_point)).cast(DType::U8), scale, zero_point]
}

pub fn matmul_integer<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    Ok(integer_product(node.input(0)?, node.optional_input(2), node.input(1)?, node.optional_input(3)))
}

/// The product in i32. A vector of zero points has one for each row of `a`, or each column of `b`.
pub fn integer_product<'b>(
    a: Value<'b>,
    a_zero: Option<Value<'b>>,
    b: Value<'b>,
    b_zero: Option<Value<'b>>,
) -> Value<'b> {
    centred(a, a_zero.map(per_row)).matmul(centred(b, b_zero.map(per_column)))
}

pub fn per_row(parameter: Value<'_>) -> Value<'_> {
    let parameter = per_column(parameter);
    if parameter.rank() == 1 { followed_by(parameter, 1) } else { parameter }
}

pub fn per_column(parameter: Value<'_>) -> Value<'_> {
    if parameter.ty().elements() == 1 { single(parameter) } else { parameter }
}

fn centred<'b>(x: Value<'b>, zero_point: Option<Value<'b>>) -> Value<'b> {
    let wide = x.cast(DType::I32);
    zero_point.map_or(wide, |zero_point| wide - zero_point.cast(DType::I32).broadcast_to(x.shape()))
}

pub fn qlinear_matmul<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let sums = integer_product(node.input(0)?, node.optional_input(2), node.input(3)?, node.optional_input(5));
    let [a_scale, b_scale] = [per_row(node.input(1)?), per_column(node.input(4)?)].map(|scale| scale.cast(DType::F32));
    requantize(node, sums, a_scale * b_scale, 6)
}

pub fn conv_integer<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    integer_convolution(node, [0, 2], [1, 3])
}

pub fn qlinear_conv<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let sums = with_bias(integer_convolution(node, [0, 2], [3, 5])?, node.optional_input(8))?;
    let weight_scale = Layout { axis: 1, block_size: 0 }.spread(node.input(4)?, sums)?;
    requantize(node, sums, single(node.input(1)?) * weight_scale, 6)
}

/// Each operand is given as the positions of its codes and of its zero point among the inputs.
fn integer_convolution<'b>(node: &Node<'_, 'b>, x: [usize; 2], weights: [usize; 2]) -> Result<Value<'b>> {
    let (codes, per_output) = (node.input(weights[0])?, Layout { axis: 0, block_size: 0 });
    let zero_point = node.optional_input(weights[1]).map(|zero_point| per_output.spread(zero_point, codes));
    convolve(
        node,
        centred(node.input(x[0])?, node.optional_input(x[1]).map(single)),
        centred(codes, zero_point.transpose()?),
    )
}

/// Integer sums whose unit is `scale`, as codes for the scale at `position` and the zero point behind it.
pub fn requantize<'b>(node: &Node<'_, 'b>, sums: Value<'b>, scale: Value<'b>, position: usize) -> Result<Value<'b>> {
    let (wanted, zero_point) = (per_row(node.input(position)?).cast(DType::F32), per_row(node.input(position + 1)?));
    Ok(round_and_shift(sums.cast(DType::F32) * (scale / wanted), Some(zero_point)).cast(zero_point.dtype()))
}
