//! A host's own op, as a function on dense tensors.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::error::ensure;
use crate::literal::element_count;
use crate::{DType, Element, Error, ErrorKind, Result};

/// Any error that a [`Callback`] fails with.
pub type CallbackError = Box<dyn std::error::Error + Send + Sync>;

type Function = dyn Fn(&[Dense], &mut [DenseMut]) -> Result<(), CallbackError> + Send + Sync;

/// What an opaque node runs: a function of the host's, from operands to results.
///
/// Only clones of one callback are equal. So a host that rebuilds its graphs keeps its callbacks,
/// for those graphs to be equal too.
#[derive(Clone)]
pub struct Callback {
    name: Arc<str>,
    function: Arc<Function>,
}

/// An operand of a [`Callback`]: a row-major tensor, aligned for its dtype.
#[derive(Clone, Copy)]
pub struct Dense<'a> {
    dtype: DType,
    shape: &'a [usize],
    bytes: &'a [u8],
}

/// A result of a [`Callback`]: a row-major tensor, aligned for its dtype, and 0 at first.
pub struct DenseMut<'a> {
    dtype: DType,
    shape: &'a [usize],
    bytes: &'a mut [u8],
}

impl Callback {
    /// The name appears in dumps and errors. The function may be called on any thread, on several
    /// at once, and may itself compile and call executables.
    pub fn new(
        name: &str,
        function: impl Fn(&[Dense], &mut [DenseMut]) -> Result<(), CallbackError> + Send + Sync + 'static,
    ) -> Callback {
        Callback { name: name.into(), function: Arc::new(function) }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Runs it. A panic, or an error that is not one of ours, has the kind [`ErrorKind::Callback`].
    pub fn call(&self, operands: &[Dense], results: &mut [DenseMut]) -> Result<()> {
        let name = &self.name;
        match catch_unwind(AssertUnwindSafe(|| (self.function)(operands, results))) {
            Ok(Ok(())) => Ok(()),
            Ok(Err(error)) => {
                let kind = error.downcast_ref().map_or(ErrorKind::Callback, Error::kind);
                Err(Error::new(kind, format!("the callback `{name}` failed: {error}")))
            }
            Err(payload) => {
                let owned = || payload.downcast_ref::<String>().map(String::as_str);
                let message = payload.downcast_ref::<&str>().copied().or_else(owned).unwrap_or("no message");
                Err(Error::new(ErrorKind::Callback, format!("the callback `{name}` panicked: {message}")))
            }
        }
    }
}

impl<'a> Dense<'a> {
    /// A tensor that fills `bytes`, which are in the machine's order.
    pub fn new(dtype: DType, shape: &'a [usize], bytes: &'a [u8]) -> Result<Dense<'a>> {
        let (needed, given) = (element_count(dtype, shape)? * dtype.size(), bytes.len());
        ensure!(given == needed, "{dtype}{shape:?} takes {needed} bytes, but {given} were given");
        let is_aligned = bytes.is_empty() || bytes.as_ptr().addr().is_multiple_of(dtype.size());
        ensure!(is_aligned, "the bytes are not aligned for {dtype}");
        Ok(Dense { dtype, shape, bytes })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &'a [usize] {
        self.shape
    }

    /// The elements, in the machine's byte order.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The elements, if they are of type `T`.
    pub fn as_slice<T: Element>(&self) -> Result<&'a [T]> {
        ensure!(T::DTYPE == self.dtype, "the tensor holds {}, not {}", self.dtype, T::DTYPE);
        let is_valid = T::DTYPE != DType::Bool || self.bytes.iter().all(|&byte| byte <= 1);
        ensure!(is_valid, "the tensor holds bytes other than 0 and 1, which are no Rust bools");
        Ok(match self.bytes {
            [] => &[],
            // SAFETY: the bytes are aligned, any bits are a valid number, and bools have been checked.
            bytes => unsafe { std::slice::from_raw_parts(bytes.as_ptr().cast(), bytes.len() / size_of::<T>()) },
        })
    }
}

impl<'a> DenseMut<'a> {
    /// A tensor that fills `bytes`, which are in the machine's order.
    pub fn new(dtype: DType, shape: &'a [usize], bytes: &'a mut [u8]) -> Result<DenseMut<'a>> {
        Dense::new(dtype, shape, bytes)?;
        Ok(DenseMut { dtype, shape, bytes })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &'a [usize] {
        self.shape
    }

    /// The elements, in the machine's byte order.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.bytes
    }

    /// The elements, if they are of type `T`.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        Ok(match (Dense { dtype: self.dtype, shape: self.shape, bytes: self.bytes }).as_slice::<T>()?.len() {
            0 => &mut [],
            // SAFETY: the bytes are valid as this many `T`s, and any `T`s are valid as bytes.
            count => unsafe { std::slice::from_raw_parts_mut(self.bytes.as_mut_ptr().cast(), count) },
        })
    }
}

impl PartialEq for Callback {
    fn eq(&self, other: &Callback) -> bool {
        Arc::ptr_eq(&self.function, &other.function)
    }
}

impl Eq for Callback {}

impl Hash for Callback {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.function).addr().hash(state);
    }
}

impl fmt::Debug for Callback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Callback").field(&self.name).finish()
    }
}

impl fmt::Debug for Dense<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Dense({}{:?})", self.dtype, self.shape)
    }
}

impl fmt::Debug for DenseMut<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DenseMut({}{:?})", self.dtype, self.shape)
    }
}
