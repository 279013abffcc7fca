//! How the structure of a module is encoded: numbers in LEB128, and lists after their lengths.
//!
//! Reading trusts nothing. What it allocates is in proportion to the bytes that it has read.

use std::collections::BTreeMap;
use std::sync::Arc;

use fuselift_ir::{DType, Literal, Result};

use super::container::{ALIGNMENT, damaged};

/// Of lists in lists. No plan and no size can have as many.
const DEEPEST: usize = 520;

/// Something that a module holds.
pub trait Stored: Sized {
    fn write(&self, writer: &mut Writer);
    fn read(reader: &mut Reader) -> Result<Self>;
}

#[derive(Default)]
pub struct Writer {
    pub structure: Vec<u8>,
    /// Each piece of the data, and where it starts.
    pub data: Vec<(usize, Literal)>,
    /// Positions in `data`, by length and checksum.
    alike: BTreeMap<(usize, u32), Vec<usize>>,
}

pub struct Reader<'a> {
    rest: &'a [u8],
    data: &'a Literal,
    depth: usize,
    pub limits: Limits,
}

/// How many there are of what the present part refers to by number.
#[derive(Default)]
pub struct Limits {
    pub registers: usize,
    pub labels: usize,
    pub blocks: usize,
}

impl Writer {
    pub fn put(&mut self, value: &impl Stored) -> &mut Writer {
        value.write(self);
        self
    }

    pub fn number(&mut self, number: u64) -> &mut Writer {
        self.put(&number)
    }

    pub fn list(&mut self, items: &[impl Stored]) -> &mut Writer {
        self.put(&items.len());
        items.iter().fold(self, Writer::put)
    }

    pub fn text(&mut self, text: &str) -> &mut Writer {
        self.put(&text.len()).structure.extend(text.bytes());
        self
    }

    /// Where these bytes start in the data, which holds equal ones once.
    fn place(&mut self, piece: &Literal) -> usize {
        let alike = self.alike.entry((piece.bytes().len(), crc32fast::hash(piece.bytes()))).or_default();
        let mut earlier = alike.iter().map(|&position| &self.data[position]);
        if let Some((start, _)) = earlier.find(|(_, known)| known.bytes() == piece.bytes()) {
            return *start;
        }
        let end = self.data.last().map_or(0, |(start, last)| start + last.bytes().len());
        alike.push(self.data.len());
        self.data.push((end.next_multiple_of(ALIGNMENT), piece.clone()));
        end.next_multiple_of(ALIGNMENT)
    }
}

impl<'a> Reader<'a> {
    pub fn new(structure: &'a [u8], data: &'a Literal) -> Reader<'a> {
        Reader { rest: structure, data, depth: 0, limits: Limits::default() }
    }

    pub fn read<T: Stored>(&mut self) -> Result<T> {
        T::read(self)
    }

    pub fn number(&mut self) -> Result<u64> {
        self.read()
    }

    /// A number that is less than `count`.
    pub fn below(&mut self, count: usize, what: &str) -> Result<usize> {
        let number: usize = self.read()?;
        require(number < count, what).map(|()| number)
    }

    /// A count of things that each leave a trace in what is still to be read.
    pub fn count(&mut self, most_for_a_byte: usize, what: &str) -> Result<usize> {
        self.below((self.rest.len() + 1).saturating_mul(most_for_a_byte), what)
    }

    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.depth += 1;
        require(self.depth <= DEEPEST, "the depth of its nesting")?;
        let items = (0..self.count(1, "the length of a list")?).map(|_| item(self)).collect();
        self.depth -= 1;
        items
    }

    pub fn text(&mut self) -> Result<&'a str> {
        let length = self.read()?;
        str::from_utf8(self.take(length)?).map_err(|_| damaged("a name is not UTF-8"))
    }

    pub fn finish(self) -> Result<()> {
        require(self.rest.is_empty(), "the length of its structure")
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..length).ok_or_else(|| damaged("its structure ends early"))
    }
}

/// `what` is out of range unless this holds.
pub fn require(holds: bool, what: &str) -> Result<()> {
    if holds { Ok(()) } else { out_of_range(what) }
}

pub fn out_of_range<T>(what: &str) -> Result<T> {
    Err(damaged(&format!("{what} is out of range")))
}

/// Stores the cases of an enum by these numbers, which can never change.
macro_rules! numbered {
    ($name:ident: $($number:literal $case:ident),*) => {
        impl Stored for $name {
            fn write(&self, writer: &mut Writer) {
                writer.number(match self { $($name::$case => $number),* });
            }

            fn read(reader: &mut Reader) -> Result<$name> {
                match reader.number()? {
                    $($number => Ok($name::$case),)*
                    _ => out_of_range(concat!("a kind of ", stringify!($name))),
                }
            }
        }
    };
}
pub(super) use numbered;

impl Stored for u64 {
    fn write(&self, writer: &mut Writer) {
        let mut rest = *self;
        while rest >= 0x80 {
            writer.structure.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        writer.structure.push(rest as u8);
    }

    fn read(reader: &mut Reader) -> Result<u64> {
        let mut number = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = reader.take(1)?[0];
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        out_of_range("a number")
    }
}

impl Stored for usize {
    fn write(&self, writer: &mut Writer) {
        writer.number(*self as u64);
    }

    fn read(reader: &mut Reader) -> Result<usize> {
        reader.number()?.try_into().or_else(|_| out_of_range("a number"))
    }
}

/// The sign is in the lowest bit.
impl Stored for i64 {
    fn write(&self, writer: &mut Writer) {
        writer.number(((self << 1) ^ (self >> 63)).cast_unsigned());
    }

    fn read(reader: &mut Reader) -> Result<i64> {
        reader.number().map(|bits| (bits >> 1).cast_signed() ^ -(bits & 1).cast_signed())
    }
}

impl Stored for bool {
    fn write(&self, writer: &mut Writer) {
        writer.number((*self).into());
    }

    fn read(reader: &mut Reader) -> Result<bool> {
        Ok(reader.below(2, "a flag")? == 1)
    }
}

impl Stored for String {
    fn write(&self, writer: &mut Writer) {
        writer.text(self);
    }

    fn read(reader: &mut Reader) -> Result<String> {
        reader.text().map(String::from)
    }
}

impl Stored for Arc<str> {
    fn write(&self, writer: &mut Writer) {
        writer.text(self);
    }

    fn read(reader: &mut Reader) -> Result<Arc<str>> {
        reader.text().map(Arc::from)
    }
}

impl Stored for DType {
    fn write(&self, writer: &mut Writer) {
        writer.text(self.name());
    }

    fn read(reader: &mut Reader) -> Result<DType> {
        DType::from_name(reader.text()?).map_or_else(|| out_of_range("a dtype"), Ok)
    }
}

/// Only its bytes, which lie in the data.
impl Stored for Literal {
    fn write(&self, writer: &mut Writer) {
        let start = writer.place(self);
        writer.put(&start).put(&self.bytes().len());
    }

    fn read(reader: &mut Reader) -> Result<Literal> {
        let available = reader.data.bytes().len();
        let start = reader.below(available + 1, "the start of some data")?;
        let length = reader.below(available - start + 1, "the length of some data")?;
        reader.data.part(DType::U8, &[length], start..start + length)
    }
}

impl<T: Stored> Stored for Vec<T> {
    fn write(&self, writer: &mut Writer) {
        writer.list(self);
    }

    fn read(reader: &mut Reader) -> Result<Vec<T>> {
        reader.list(Reader::read)
    }
}

impl<T: Stored> Stored for Option<T> {
    fn write(&self, writer: &mut Writer) {
        writer.list(self.as_slice());
    }

    fn read(reader: &mut Reader) -> Result<Option<T>> {
        reader.read::<bool>()?.then(|| reader.read()).transpose()
    }
}

impl<A: Stored, B: Stored> Stored for (A, B) {
    fn write(&self, writer: &mut Writer) {
        writer.put(&self.0).put(&self.1);
    }

    fn read(reader: &mut Reader) -> Result<(A, B)> {
        Ok((reader.read()?, reader.read()?))
    }
}
