//! External data that the caller reads for us, a tensor at a time.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use fuselift_ir::{DType, Error, ErrorKind, Literal, Result};

/// Up to this size a tensor is read at once: the import or constant folding may look at it.
const MOST_BYTES_READ_AT_ONCE: usize = 8 << 10;

type Read = dyn Fn(u64, &mut [u8]) -> io::Result<()> + Send + Sync;

pub struct Reader {
    pub bytes: u64,
    read: Arc<Read>,
    /// By offset and length, so that every import gets the same literal, and shares its packed forms.
    deferred: Mutex<BTreeMap<(u64, usize), Literal>>,
}

impl Reader {
    pub fn new(bytes: u64, read: Arc<Read>) -> Reader {
        Reader { bytes, read, deferred: Mutex::default() }
    }

    /// A range of the file, as a vector of bytes.
    pub fn range(&self, offset: u64, length: usize) -> Result<Literal> {
        if length <= MOST_BYTES_READ_AT_ONCE {
            return load(&*self.read, offset, length);
        }
        let read = self.read.clone();
        let new = Literal::deferred(DType::U8, &[length], move || load(&*read, offset, length))?;
        Ok(self.deferred.lock().unwrap_or_else(PoisonError::into_inner).entry((offset, length)).or_insert(new).clone())
    }
}

fn load(read: &Read, offset: u64, length: usize) -> Result<Literal> {
    let mut bytes = Vec::new();
    let exhausted = |_| Error::new(ErrorKind::OverLimit, format!("out of memory for {length} bytes of external data"));
    bytes.try_reserve_exact(length).map_err(exhausted)?;
    bytes.resize(length, 0);
    read(offset, &mut bytes).map_err(|error| invalid!("cannot read {length} bytes of external data: {error}"))?;
    Ok(Literal::from_storage(bytes))
}
