//! NumPy's .npy files.
//!
//! The header is read here, not by a general reader of Python literals, so that no number in it
//! can overflow or cause an allocation before it has been compared with the length of the file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use fuselift::ir::{DType, DTypeKind, MAX_RANK};
use fuselift::{Tensor, View, refuse_lfs_pointer};

use crate::Result;

const MAGIC: &[u8] = b"\x93NUMPY";
const DATA_ALIGNMENT: usize = 64;
/// Far more than the header of any array of numbers takes.
const LONGEST_HEADER: usize = 1 << 16;
const NATIVE_ORDER: char = if cfg!(target_endian = "big") { '>' } else { '<' };

/// The elements of a file, in the file's own order.
pub struct Array {
    pub tensor: Tensor,
    /// Whether the first axis varies fastest, against what `tensor` takes for granted.
    fortran_order: bool,
}

impl Array {
    pub fn dense(tensor: Tensor) -> Array {
        Array { tensor, fortran_order: false }
    }

    pub fn view(&self) -> fuselift::Result<View<'_>> {
        let Array { tensor, fortran_order } = self;
        if !fortran_order || tensor.bytes().is_empty() {
            return Ok(tensor.view());
        }
        let stride = |axis: usize| tensor.shape()[..axis].iter().product::<usize>() as isize;
        let strides: Vec<isize> = (0..tensor.shape().len()).map(stride).collect();
        View::from_bytes(tensor.dtype(), tensor.bytes(), tensor.shape(), &strides, 0)
    }
}

pub fn read(path: &Path) -> Result<Array> {
    let mut file = File::open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() {
        return read_sized(&mut file, metadata.len());
    }
    // The length of a pipe shows only at its end.
    let (header, mut bytes) = (Header::read(&mut file)?, Vec::new());
    file.take(header.data_length()?.saturating_add(1)).read_to_end(&mut bytes)?;
    header.read_elements(&mut bytes.as_slice(), bytes.len() as u64)
}

/// From a stream of this many bytes.
pub fn read_sized(reader: &mut impl Read, length: u64) -> Result<Array> {
    let header = Header::read(reader)?;
    header.read_elements(reader, length.saturating_sub(header.length as u64))
}

/// What a file has in front of the tensor's bytes.
pub fn header(tensor: &Tensor) -> Vec<u8> {
    let order = if tensor.dtype().size() == 1 { '|' } else { NATIVE_ORDER };
    let sizes: Vec<String> = tensor.shape().iter().map(usize::to_string).collect();
    let shape = sizes.join(", ") + if sizes.len() == 1 { "," } else { "" };
    let code = type_code(tensor.dtype());
    let text = format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape}), }}");
    let preamble = MAGIC.len() + 4;
    let length = (preamble + text.len() + 1).next_multiple_of(DATA_ALIGNMENT) - preamble;
    let text = format!("{text:0$}\n", length - 1);
    [MAGIC, &[1, 0], &(length as u16).to_le_bytes(), text.as_bytes()].concat()
}

/// NumPy's letter and byte count. It has no bf16, and saves that of `ml_dtypes` as two raw bytes.
fn type_code(dtype: DType) -> String {
    let letter = match dtype.kind() {
        _ if dtype == DType::BF16 => 'V',
        DTypeKind::Float => 'f',
        DTypeKind::Signed => 'i',
        DTypeKind::Unsigned => 'u',
        _ => 'b',
    };
    format!("{letter}{}", dtype.size())
}

struct Header {
    /// The bytes in front of the elements.
    length: usize,
    dtype: DType,
    swapped: bool,
    fortran_order: bool,
    shape: Vec<usize>,
}

impl Header {
    fn read(reader: &mut impl Read) -> Result<Header> {
        let mut next = |count: usize| {
            let mut bytes = Vec::new();
            reader.by_ref().take(count as u64).read_to_end(&mut bytes).map(|_| bytes)
        };
        let start = next(MAGIC.len() + 2)?;
        let width = match start.strip_prefix(MAGIC) {
            Some([1, 0]) => 2,
            Some([2 | 3, 0]) => 4,
            Some([major, minor]) => return Err(format!("version {major}.{minor} of .npy is not supported").into()),
            _ if start.is_empty() => return Err("the file is empty".into()),
            _ if start.starts_with(b"PK") => {
                return Err("this is a zip archive such as .npz, where only .npy will do".into());
            }
            _ => {
                refuse_lfs_pointer(&[start, next(32)?].concat())?;
                return Err("this is not a .npy, .npz or safetensors file".into());
            }
        };
        let field = next(width)?;
        let length = field.iter().rfold(0, |length, &byte| length << 8 | usize::from(byte));
        if length > LONGEST_HEADER {
            return Err(format!("the header claims {length} bytes, and the limit is {LONGEST_HEADER}").into());
        }
        let text = next(length)?;
        if field.len() < width || text.len() < length {
            return Err("the file ends inside its header".into());
        }
        Header::parse(&String::from_utf8_lossy(&text), start.len() + width + length)
    }

    /// `text` is a Python dict: `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
    fn parse(text: &str, length: usize) -> Result<Header> {
        let text: String = text.replace('"', "'").split_whitespace().collect();
        let damaged = |key: &str| format!("the header has no valid '{key}'");
        let after = |key: &str| text.split_once(&format!("'{key}':")).map_or("", |(_, rest)| rest);
        let enclosed = |key: &str, open: char, close: char| {
            after(key).strip_prefix(open).and_then(|rest| Some(rest.split_once(close)?.0)).ok_or_else(|| damaged(key))
        };

        if after("descr").starts_with('[') {
            return Err("structured arrays are not supported".into());
        }
        let description = enclosed("descr", '\'', '\'')?;
        let code = description.strip_prefix(['<', '>', '|', '=']).unwrap_or(description);
        let dtype = DType::ALL.iter().copied().find(|&dtype| type_code(dtype) == code).ok_or_else(|| {
            format!("NumPy's dtype '{description}' is not supported, only bool, integers and floats of up to 64 bits")
        })?;
        let swapped = description.starts_with(['<', '>']) && !description.starts_with(NATIVE_ORDER);

        let fortran_order = match after("fortran_order").split([',', '}']).next() {
            Some("True") => true,
            Some("False") => false,
            _ => return Err(damaged("fortran_order").into()),
        };

        // Python 2 ends a long integer with an L.
        let sizes = enclosed("shape", '(', ')')?.split_terminator(',').map(|size| size.trim_end_matches('L').parse());
        let shape: Vec<usize> = sizes.collect::<std::result::Result<_, _>>().map_err(|_| damaged("shape"))?;
        if shape.len() > MAX_RANK {
            return Err(format!("the array has {} axes, and the limit is {MAX_RANK}", shape.len()).into());
        }
        Ok(Header { length, dtype, swapped, fortran_order, shape })
    }

    fn data_length(&self) -> Result<u64> {
        let Header { dtype, shape, .. } = self;
        let length = shape.iter().try_fold(dtype.size() as u64, |length, &size| length.checked_mul(size as u64));
        Ok(length.ok_or_else(|| format!("the header claims {dtype}{shape:?}, which no file can hold"))?)
    }

    fn read_elements(&self, reader: &mut impl Read, available: u64) -> Result<Array> {
        let Header { dtype, shape, .. } = self;
        let needed = self.data_length()?;
        if needed != available {
            let message = format!("the header claims {dtype}{shape:?}, or {needed} bytes, but {available} follow it");
            return Err(message.into());
        }
        let mut tensor = Tensor::zeros(*dtype, shape)?;
        let bytes = tensor.bytes_mut();
        reader.read_exact(bytes)?;
        if self.swapped {
            bytes.chunks_exact_mut(dtype.size()).for_each(<[u8]>::reverse);
        }
        if *dtype == DType::Bool {
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        Ok(Array { tensor, fortran_order: self.fortran_order })
    }
}
