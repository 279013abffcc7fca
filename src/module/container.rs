//! The outside of a module: a header, the structure and the data, under one checksum.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::thread;

use crc32fast::Hasher;
use fuselift_ir::{DType, Error, ErrorKind, Literal, Result};

use crate::files::refuse_lfs_pointer;
use crate::runtime::invalid;
use crate::runtime::mapping::Mapping;
use crate::runtime::memory::lasting_bytes;

/// As PNG's does, it shows a transfer that has changed line ends or dropped the top bit.
const MAGIC: [u8; 8] = *b"\x89FLM\r\n\x1a\n";
const VERSION: u32 = 1;
pub const HEADER_BYTES: usize = 32;
/// The checksum covers everything from here on.
const CHECKED_FROM: usize = 16;
/// Of the data, and of each piece of it.
pub const ALIGNMENT: usize = 64;

/// A smaller file is read, which is quicker.
const MAPPED_FROM: u64 = 1 << 20;
/// One more thread is worth this many bytes to check.
const BYTES_FOR_A_THREAD: usize = 8 << 20;
/// More would wait for memory.
const MOST_THREADS: usize = 8;

/// The bytes of a module that is whole and undamaged.
#[derive(Clone)]
pub struct Container {
    bytes: Literal,
    structure_bytes: usize,
    data: Literal,
}

impl Container {
    pub fn open(path: &Path) -> Result<Container> {
        let contents = || -> io::Result<Literal> {
            let mut file = File::open(path)?;
            // Some file systems cannot map.
            if file.metadata()?.len() >= MAPPED_FROM
                && let Ok(mapping) = Mapping::new(&file, path)
            {
                return Ok(Literal::from_storage(mapping));
            }
            // What is no module may have no end.
            let mut bytes = Vec::new();
            file.by_ref().take(HEADER_BYTES as u64).read_to_end(&mut bytes)?;
            if bytes.starts_with(&MAGIC) {
                file.read_to_end(&mut bytes)?;
            }
            Ok(Literal::from_storage(bytes))
        };
        Container::new(contents().map_err(|cause| invalid(format!("cannot read the module: {cause}")))?)
    }

    pub fn new(mut bytes: Literal) -> Result<Container> {
        let (length, structure_bytes) = (bytes.bytes().len(), check(bytes.bytes())?);
        if !bytes.bytes().as_ptr().addr().is_multiple_of(ALIGNMENT) {
            bytes = lasting_bytes(length, |aligned| aligned.copy_from_slice(bytes.bytes()))?;
        }
        let start = data_start(structure_bytes).min(length);
        let data = bytes.part(DType::U8, &[length - start], start..length)?;
        Ok(Container { bytes, structure_bytes, data })
    }

    pub fn bytes(&self) -> &[u8] {
        self.bytes.bytes()
    }

    pub fn structure(&self) -> &[u8] {
        &self.bytes.bytes()[HEADER_BYTES..][..self.structure_bytes]
    }

    pub fn data(&self) -> &Literal {
        &self.data
    }
}

pub fn data_start(structure_bytes: usize) -> usize {
    (HEADER_BYTES + structure_bytes).next_multiple_of(ALIGNMENT)
}

/// For a file that has these pieces after it.
pub fn header(structure_bytes: usize, pieces: &[&[u8]]) -> Vec<u8> {
    let length = HEADER_BYTES + pieces.iter().map(|piece| piece.len()).sum::<usize>();
    let lengths = [length, structure_bytes].map(|bytes| (bytes as u64).to_le_bytes()).concat();
    let mut hasher = Hasher::new();
    hasher.update(&lengths);
    pieces.iter().for_each(|piece| hasher.update(piece));
    [&MAGIC[..], &VERSION.to_le_bytes(), &hasher.finalize().to_le_bytes(), &lengths].concat()
}

/// Returns the length of the structure.
fn check(bytes: &[u8]) -> Result<usize> {
    refuse_lfs_pointer(bytes)?;
    if bytes.is_empty() || !bytes.starts_with(&MAGIC[..bytes.len().min(MAGIC.len())]) {
        return Err(invalid("this is not a fuselift module; `fuselift compile` makes one".into()));
    }
    let (length, truncated) = (bytes.len() as u64, |detail| Err(invalid(format!("the module is truncated: {detail}"))));
    let Some(header) = bytes.first_chunk::<HEADER_BYTES>() else { return truncated("it ends in its header".into()) };
    let field = |start: usize, end: usize| header[start..end].iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte));
    let (version, expected, declared, structure) = (field(8, 12), field(12, 16), field(16, 24), field(24, 32));
    if version > VERSION.into() {
        let cause = format!("the module has the format version {version}, and this fuselift reads up to {VERSION}");
        return Err(Error::new(ErrorKind::Unsupported, cause + "; it needs a newer release"));
    }
    if length < declared {
        return truncated(format!("it has {length} of its {declared} bytes"));
    }
    if length > declared {
        return Err(damaged(&format!("it has {length} bytes, but was written with {declared}")));
    }
    if version == 0 || structure > length - HEADER_BYTES as u64 {
        return Err(damaged("its header is impossible"));
    }
    if u64::from(checksum(&bytes[CHECKED_FROM..])) != expected {
        return Err(damaged("it does not match its checksum"));
    }
    Ok(structure as usize)
}

#[cold]
pub fn damaged(cause: &str) -> Error {
    invalid(format!("the module is damaged: {cause}"))
}

/// Reading the weights once is nearly all of the time that loading takes, so a large module gets
/// threads. They end with it: a host that wants none for its calls is left with none.
fn checksum(bytes: &[u8]) -> u32 {
    if bytes.len() < 2 * BYTES_FOR_A_THREAD {
        return crc32fast::hash(bytes);
    }
    let available = thread::available_parallelism().map_or(1, usize::from);
    let threads = (bytes.len() / BYTES_FOR_A_THREAD).min(available).min(MOST_THREADS);
    let (own, rest) = bytes.split_at(bytes.len().div_ceil(threads));
    let hash = |part: &[u8]| {
        let mut hasher = Hasher::new();
        hasher.update(part);
        hasher
    };
    // A scope would give a C program's main thread a handle that is never freed, which leak checkers report.
    // SAFETY: each thread is joined below, while `bytes` is still borrowed, and hashing does not panic.
    let start = |part| (part, unsafe { thread::Builder::new().spawn_unchecked(move || hash(part)) });
    let helpers: Vec<_> = rest.chunks(own.len()).map(start).collect();
    let mut whole = hash(own);
    for (part, helper) in helpers {
        whole.combine(&helper.ok().and_then(|helper| helper.join().ok()).unwrap_or_else(|| hash(part)));
    }
    whole.finalize()
}
