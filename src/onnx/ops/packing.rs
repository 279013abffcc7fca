//! Small codes, packed into words as a stream of bits.

use fuselift_ir::{DType, Dim, Relation, Result, Value};

use super::support::{move_axis, size_of, vector, with_length};
use crate::onnx::narrow;
use crate::onnx::node::Node;

/// Each group of codes makes one number in the base `radix`, which takes `width` bits of the stream.
struct Groups<'b> {
    radix: u64,
    size: usize,
    width: usize,
    /// The value of each digit's place, as u64.
    places: Value<'b>,
}

pub fn pack<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (x, groups, axis) = (node.input(0)?, Groups::read(node)?, node.attribute_or("axis", -1)?);
    ensure!(x.dtype() == DType::U8, "the codes must be u8, not {}", x.dtype());
    let word = node.attribute_or("output_type", DType::U8)?;
    let word_bits = bits_of(word)?;
    let digits = in_rows_of(move_axis(x, axis, -1)?, groups.size)?;
    let numbers = (digits.cast(DType::U64) * groups.places).sum(&[-1], false);
    let stream = bit_stream(numbers, groups.width)?;
    move_axis(from_bits(in_rows_of(stream, word_bits)?, word)?, -1, axis)
}

pub fn unpack<'b>(node: &Node<'_, 'b>) -> Result<Value<'b>> {
    let (groups, axis, count) = (Groups::read(node)?, node.attribute_or("axis", -1)?, node.size(node.input(1)?)?);
    let words = move_axis(node.input(0)?, axis, -1)?;
    let (word_bits, last) = (bits_of(words.dtype())?, words.rank() - 1);
    let stream_length = count.ceil_div(&groups.size.into()) * groups.width;
    let reason = format!("{} must have just the words for {count} codes", words.ty());
    node.builder.require(size_of(words, -1)?, Relation::Equal, stream_length.ceil_div(&word_bits.into()), &reason);

    let codes = if groups.size == 1 && word_bits % groups.width == 0 {
        narrow::unpack(words, groups.width as u8)
    } else {
        let stream = with_length(bit_stream(words, word_bits)?, last, &stream_length)?;
        let numbers = from_bits(in_rows_of(stream, groups.width)?, DType::U64)?;
        flattened(numbers.expand_dims(&[-1]) / groups.places % groups.radix)?
    };
    move_axis(with_length(codes, last, &count)?.cast(DType::U8), -1, axis)
}

impl<'b> Groups<'b> {
    fn read(node: &Node<'_, 'b>) -> Result<Groups<'b>> {
        let (bits, radix) = (node.attribute::<i64>("bits")?, node.attribute::<i64>("radix")?);
        let (radix, size) = match (bits, radix, node.attribute::<i64>("group_size")?) {
            (Some(bits @ 1..=8), None, None) => (1 << bits, 1),
            (None, Some(radix @ 2..=256), Some(size @ 1..64)) => (radix, size as u32),
            _ => return Err(invalid!("it needs bits from 1 to 8, or else a radix from 2 to 256 and a group_size")),
        };
        let numbers = radix.checked_pow(size).ok_or_else(|| invalid!("a group must fit 63 bits"))?;
        let places: Vec<u64> = (0..size).map(|place| radix.pow(place) as u64).collect();
        let width = (numbers - 1).ilog2() as usize + 1;
        Ok(Groups { radix: radix as u64, size: size as usize, width, places: vector(node.builder, &places)? })
    }
}

fn bits_of(word: DType) -> Result<usize> {
    ensure!(matches!(word, DType::U8 | DType::U32), "the words must be u8 or u32, not {word}");
    Ok(8 * word.size())
}

/// Splits the last axis into rows of this length, and fills the last row with zeros.
fn in_rows_of(x: Value<'_>, length: usize) -> Result<Value<'_>> {
    let rows = size_of(x, -1)?.ceil_div(&length.into());
    let whole = with_length(x, x.rank() - 1, &(&rows * length))?;
    Ok(whole.reshape(x.shape().into_iter().take(x.rank() - 1).chain([rows, length.into()])))
}

/// Joins the last two axes.
fn flattened(x: Value<'_>) -> Result<Value<'_>> {
    let length: Dim = size_of(x, -2)? * size_of(x, -1)?;
    Ok(x.reshape(x.shape().into_iter().take(x.rank() - 2).chain([length])))
}

/// The lowest `width` bits of each number along the last axis, the lowest first.
fn bit_stream(numbers: Value<'_>, width: usize) -> Result<Value<'_>> {
    flattened((numbers.expand_dims(&[-1]) >> numbers.builder().iota(width).cast(numbers.dtype())) & 1)
}

/// The number that each row of bits spells.
fn from_bits(bits: Value<'_>, dtype: DType) -> Result<Value<'_>> {
    Ok((bits.cast(dtype) << bits.builder().iota(size_of(bits, -1)?).cast(dtype)).sum(&[-1], false))
}
