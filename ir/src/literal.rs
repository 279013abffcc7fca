//! Tensors that never change: a graph's constants, and the interpreter's values.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use crate::error::{ensure, over_limit};
use crate::storage::{Owner, Storage};
use crate::{DType, Element, MAX_RANK, Result, TensorType};

/// An immutable tensor in row-major order. Cloning shares its bytes, which may be unaligned.
///
/// Two are equal when their dtypes, shapes and bytes are. A bool byte other than 0 counts as true.
///
/// A large weight that a model gets from a reader is *deferred*: its bytes are read when they are
/// needed, and it equals only the same part of itself.
#[derive(Clone)]
pub struct Literal {
    dtype: DType,
    shape: SmallVec<[usize; 4]>,
    owner: Arc<Owner>,
    range: Range<usize>,
}

impl Literal {
    /// A copy of these elements.
    pub fn from_slice<T: Element>(elements: &[T], shape: &[usize]) -> Result<Literal> {
        // SAFETY: an `Element` is a plain number or a bool, so all of its bytes are initialised.
        let bytes = unsafe { std::slice::from_raw_parts(elements.as_ptr().cast::<u8>(), size_of_val(elements)) };
        let mut copy = try_with_capacity(bytes.len())?;
        copy.extend_from_slice(bytes);
        Literal::from_bytes(T::DTYPE, shape, copy)
    }

    /// Takes over these bytes, which are in the machine's byte order.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: Vec<u8>) -> Result<Literal> {
        let range = 0..bytes.len();
        Literal::from_storage(bytes).part(dtype, shape, range)
    }

    /// Shares a range of someone else's bytes, such as a mapped file.
    pub fn from_shared(
        dtype: DType,
        shape: &[usize],
        storage: Arc<dyn AsRef<[u8]> + Send + Sync>,
        range: Range<usize>,
    ) -> Result<Literal> {
        Literal::from_storage(storage).part(dtype, shape, range)
    }

    /// All of these bytes, as a vector of `u8` to take [parts](Self::part) of.
    pub fn from_storage(storage: impl Storage) -> Literal {
        let length = storage.bytes().len();
        Literal { dtype: DType::U8, shape: [length][..].into(), owner: Owner::new(storage), range: 0..length }
    }

    /// A tensor whose bytes `make` gives whenever it is [loaded](Self::loaded), so that a graph can have
    /// more weights than fit in memory. Compiling for WebAssembly need not load the large ones.
    #[doc(hidden)]
    pub fn deferred(
        dtype: DType,
        shape: &[usize],
        make: impl Fn() -> Result<Literal> + Send + Sync + 'static,
    ) -> Result<Literal> {
        let length = element_count(dtype, shape)? * dtype.size();
        let owner = Owner::deferred(Arc::new(move || make()?.loaded()?.reinterpret(DType::U8, &[length])));
        Ok(Literal { dtype, shape: shape.into(), owner, range: 0..length })
    }

    /// The same tensor with its bytes at hand. Those of a deferred one last only as long as the result.
    #[doc(hidden)]
    pub fn loaded(&self) -> Result<Literal> {
        let Some(make) = &self.owner.maker else { return Ok(self.clone()) };
        self.derive("loaded", || make()?.part(self.dtype, &self.shape, self.range.clone()))
    }

    /// Shares a range of its bytes.
    pub fn part(&self, dtype: DType, shape: &[usize], range: Range<usize>) -> Result<Literal> {
        let (needed, given) = (element_count(dtype, shape)? * dtype.size(), range.len());
        let stored = self.byte_count();
        ensure!(range.start <= range.end && range.end <= stored, "bytes {range:?} lie outside a buffer of {stored}");
        ensure!(given == needed, "{dtype}{shape:?} takes {needed} bytes, but {given} were given");
        let range = self.range.start + range.start..self.range.start + range.end;
        Ok(Literal { dtype, shape: shape.into(), owner: self.owner.clone(), range })
    }

    /// The same bytes read with another dtype and shape.
    pub fn reinterpret(&self, dtype: DType, shape: &[usize]) -> Result<Literal> {
        self.part(dtype, shape, 0..self.range.len())
    }

    /// Says that its bytes will not be read soon. Those of a mapped file then leave the process's
    /// memory, until they are read again.
    #[doc(hidden)]
    pub fn release(&self) {
        self.owner.storage.release(self.range.clone());
    }

    /// Another form of it, such as a packed one, which `make` computes unless that form is still in
    /// use somewhere. Its own bytes are then [released](Self::release).
    ///
    /// Literals share their forms if they are the same part of one storage, with one dtype and shape.
    /// `recipe` must tell apart all the ways of making one.
    #[doc(hidden)]
    pub fn derive(&self, recipe: &str, make: impl FnOnce() -> Result<Literal>) -> Result<Literal> {
        let key = format!("{:?} {} {recipe}", self.range, self.ty());
        if let Some(form) = self.owner.form(&key) {
            return Ok(form);
        }
        let form = make()?;
        self.release();
        Ok(self.owner.remember(key, form))
    }

    pub(crate) fn downgrade(&self) -> WeakLiteral {
        let Literal { dtype, shape, owner, range } = self;
        WeakLiteral { dtype: *dtype, shape: shape.clone(), owner: Arc::downgrade(owner), range: range.clone() }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The dtype and shape together.
    pub fn ty(&self) -> TensorType {
        TensorType::new(self.dtype, self.shape.iter().copied())
    }

    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.range.len() / self.dtype.size()
    }

    /// The number of bytes, without loading them.
    pub fn byte_count(&self) -> usize {
        self.range.len()
    }

    /// The bytes of the elements.
    ///
    /// # Panics
    /// If it is deferred and cannot be read. [`to_vec`](Self::to_vec) returns an error instead.
    pub fn bytes(&self) -> &[u8] {
        &self.owner.storage.bytes()[self.range.clone()]
    }

    /// A copy of the elements, or an error if they are not `T`s.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        ensure!(T::DTYPE == self.dtype, "cannot read {} as {}", self.ty(), T::DTYPE);
        let mut elements = try_with_capacity(self.elements())?;
        elements.extend(self.loaded()?.bytes().chunks_exact(size_of::<T>()).map(|bytes| {
            let truth = [u8::from(bytes[0] != 0)];
            let bytes = if T::DTYPE == DType::Bool { &truth } else { bytes };
            // SAFETY: `bytes` is as long as a `T`. Any bits make a number, and a bool's are 0 or 1.
            unsafe { bytes.as_ptr().cast::<T>().read_unaligned() }
        }));
        Ok(elements)
    }
}

/// A literal that does not keep its bytes alive.
pub(crate) struct WeakLiteral {
    dtype: DType,
    shape: SmallVec<[usize; 4]>,
    owner: Weak<Owner>,
    range: Range<usize>,
}

impl WeakLiteral {
    pub(crate) fn upgrade(&self) -> Option<Literal> {
        let owner = self.owner.upgrade()?;
        Some(Literal { dtype: self.dtype, shape: self.shape.clone(), owner, range: self.range.clone() })
    }
}

impl PartialEq for Literal {
    fn eq(&self, other: &Literal) -> bool {
        let same_elements = |a: &[u8], b: &[u8]| match self.dtype {
            DType::Bool => a.iter().zip(b).all(|(a, b)| (*a == 0) == (*b == 0)),
            _ => a == b,
        };
        let same_bytes = || match self.owner.maker.is_some() || other.owner.maker.is_some() {
            true => Arc::ptr_eq(&self.owner, &other.owner) && self.range == other.range,
            false => std::ptr::eq(self.bytes(), other.bytes()) || same_elements(self.bytes(), other.bytes()),
        };
        self.dtype == other.dtype && self.shape == other.shape && same_bytes()
    }
}

impl Eq for Literal {}

/// Reads only a sample of the elements, so it takes the same time at any size.
impl Hash for Literal {
    fn hash<H: Hasher>(&self, state: &mut H) {
        const SAMPLES: usize = 16;
        (self.dtype, &self.shape).hash(state);
        if self.owner.maker.is_some() {
            return Arc::as_ptr(&self.owner).addr().hash(state);
        }
        for element in self.bytes().chunks_exact(self.dtype.size()).step_by(self.elements() / SAMPLES + 1) {
            if self.dtype == DType::Bool { (element[0] == 0).hash(state) } else { state.write(element) }
        }
    }
}

impl fmt::Debug for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Literal({})", self.ty())
    }
}

/// The number of elements in a shape that is within the limits.
///
/// An axis of size 0 does not excuse the others, so that no stride can overflow.
pub(crate) fn element_count(dtype: DType, shape: &[usize]) -> Result<usize> {
    check_rank(shape.len())?;
    match shape.iter().try_fold(dtype.size(), |bytes, &size| bytes.checked_mul(size.max(1))).map(isize::try_from) {
        Some(Ok(_)) => Ok(shape.iter().product()),
        _ => Err(over_limit!("{dtype}{shape:?} is over the limit of {} bytes in a tensor", isize::MAX)),
    }
}

pub(crate) fn check_rank(rank: usize) -> Result<()> {
    match rank <= MAX_RANK {
        true => Ok(()),
        false => Err(over_limit!("a tensor has {rank} axes, and the limit on rank is {MAX_RANK}")),
    }
}

/// An empty vector with room for `count` elements, or an error where `Vec` would abort.
pub(crate) fn try_with_capacity<T>(count: usize) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    match vector.try_reserve_exact(count) {
        Ok(()) => Ok(vector),
        Err(_) => Err(over_limit!("out of memory: cannot allocate {} bytes", count.saturating_mul(size_of::<T>()))),
    }
}
