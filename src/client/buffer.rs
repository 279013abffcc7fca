//! A tensor on a device, which may not have been computed yet.

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use fuselift_ir::{DType, Result};

use super::{Device, Event};
use crate::runtime::layout::{Layout, Sizes};
use crate::runtime::{Tensor, View, ViewMut, invalid};

/// A tensor on a device, which never changes. Clones are handles to one buffer.
///
/// `'a` is how long it borrows the caller's memory. Asynchronous calls take only `Buffer<'static>`,
/// whose memory is owned or reference-counted, so leaking their event is harmless:
///
/// ```compile_fail,E0597
/// # use fuselift::{Buffer, LoadedExecutable, View};
/// fn run(loaded: &LoadedExecutable) -> fuselift::Result<()> {
///     let elements = vec![1.0_f32; 4];
///     let borrowed = Buffer::borrowed(&loaded.addressable_devices()[0], View::new(&elements, &[4])?);
///     loaded.execute(&[&borrowed])?;
///     Ok(())
/// }
/// ```
#[derive(Clone)]
pub struct Buffer<'a> {
    shared: Arc<Shared>,
    memory: PhantomData<&'a [u8]>,
}

struct Shared {
    device: Device,
    dtype: DType,
    /// `None` if it depends on values that were not ready when the buffer was made.
    shape: Option<Sizes>,
    ready: Event,
    state: Mutex<State>,
}

enum State {
    Live(Hold),
    Deleted,
    Donated,
}

/// A share in a buffer's memory, which is set before the buffer is ready. Whoever reads the memory
/// has one, so deleting the buffer is safe at any time.
#[derive(Clone, Default)]
pub(super) struct Hold(Arc<OnceLock<Memory>>);

enum Memory {
    Owned(Tensor),
    /// The host's memory, which is only read. A borrow needs no owner.
    Foreign {
        layout: Layout,
        _owner: Option<Box<dyn Send + Sync>>,
    },
}

/// Keeps a [`Buffer`]'s elements alive while they are read in place.
pub struct BufferGuard<'a> {
    hold: Hold,
    memory: PhantomData<&'a [u8]>,
}

impl Buffer<'static> {
    /// A row-major copy of the host's tensor, in the device's memory.
    pub fn copy_from_host(device: &Device, view: &View) -> Result<Buffer<'static>> {
        Ok(Buffer::from_tensor(device, Tensor::copy_of(view.layout(), &device.context.heap)?))
    }

    /// Takes over a tensor, without a copy.
    pub fn from_tensor(device: &Device, tensor: Tensor) -> Buffer<'static> {
        Buffer::ready(device, Memory::Owned(tensor))
    }

    /// The part of `owner` that `select` picks, without a copy. The buffer keeps the owner alive.
    ///
    /// ```
    /// use std::sync::Arc;
    /// use fuselift::{Buffer, Client, View};
    ///
    /// let elements = Arc::new(vec![1, 2, 3, 4]);
    /// let backwards = Buffer::shared(&Client::new().devices()[0], elements, |all| View::strided(all, &[4], &[-1], 3))?;
    /// assert_eq!(backwards.to_tensor()?.as_slice::<i32>()?, [4, 3, 2, 1]);
    /// # Ok::<(), fuselift::Error>(())
    /// ```
    pub fn shared<O: ?Sized + Send + Sync + 'static>(
        device: &Device,
        owner: Arc<O>,
        select: impl FnOnce(&O) -> Result<View<'_>>,
    ) -> Result<Buffer<'static>> {
        let layout = select(&owner)?.layout().clone();
        Ok(Buffer::ready(device, Memory::Foreign { layout, _owner: Some(Box::new(owner)) }))
    }

    /// A copy on a device of any client, made asynchronously once this buffer is ready.
    pub fn copy_to_device(&self, device: &Device) -> Result<Buffer<'static>> {
        let (source, copy) = (self.hold()?, Hold::default());
        let (target, context) = (copy.clone(), device.context.clone());
        let ready = Event::schedule(device, vec![self.ready_event()], move || {
            Tensor::copy_of(source.layout(), &context.heap).map(|tensor| target.fill(tensor))
        });
        Ok(Buffer::new(device, self.dtype(), self.shared.shape.clone(), ready, copy))
    }
}

impl<'a> Buffer<'a> {
    /// The caller's memory, at any strides, without a copy. Only synchronous calls take it.
    pub fn borrowed(device: &Device, view: View<'a>) -> Buffer<'a> {
        Buffer::ready(device, Memory::Foreign { layout: view.layout().clone(), _owner: None })
    }

    /// The device that it is on.
    pub fn device(&self) -> &Device {
        &self.shared.device
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.shared.dtype
    }

    /// The size of each axis. This waits only if the sizes depend on values that are not ready.
    pub fn shape(&self) -> Result<Vec<usize>> {
        self.hold()?;
        match &self.shared.shape {
            Some(shape) => Ok(shape.to_vec()),
            None => Ok(self.read()?.view().shape().to_vec()),
        }
    }

    /// The event of the work that makes its elements.
    pub fn ready_event(&self) -> Event {
        self.shared.ready.clone()
    }

    /// Waits for the elements, to read them where they are.
    pub fn read(&self) -> Result<BufferGuard<'a>> {
        let hold = self.hold()?;
        self.shared.ready.wait()?;
        Ok(BufferGuard { hold, memory: PhantomData })
    }

    /// Waits for the elements, and copies them to the host's tensor of the same dtype and shape.
    pub fn copy_to_host(&self, target: &mut ViewMut) -> Result<()> {
        target.copy_from(&self.read()?.view())
    }

    /// Waits for the elements, and returns a row-major copy.
    pub fn to_tensor(&self) -> Result<Tensor> {
        self.read()?.view().to_tensor()
    }

    /// Waits for the elements, and takes them out of the buffer, which is then deleted. They are
    /// copied only if the memory is the host's, or something else still reads it.
    pub fn into_tensor(self) -> Result<Tensor> {
        let BufferGuard { hold, .. } = self.read()?;
        self.delete();
        hold.into_tensor().or_else(|hold| hold.view().to_tensor())
    }

    /// Frees its memory, as soon as the calls and guards that already use it are done. Any later
    /// use, through any clone, is an error.
    pub fn delete(&self) {
        self.end(State::Deleted);
    }

    /// Whether it has been deleted or donated.
    pub fn is_deleted(&self) -> bool {
        !matches!(*self.state(), State::Live(_))
    }

    /// `hold` is filled before `ready` succeeds.
    pub(super) fn new(device: &Device, dtype: DType, shape: Option<Sizes>, ready: Event, hold: Hold) -> Buffer<'a> {
        let shared = Shared { device: device.clone(), dtype, shape, ready, state: Mutex::new(State::Live(hold)) };
        Buffer { shared: Arc::new(shared), memory: PhantomData }
    }

    /// The caller sees to it that the hold is not used beyond `'a`.
    pub(super) fn hold(&self) -> Result<Hold> {
        match &*self.state() {
            State::Live(hold) => Ok(hold.clone()),
            State::Deleted => Err(invalid("the buffer has been deleted".into())),
            State::Donated => Err(invalid("the buffer has been donated to an earlier call".into())),
        }
    }

    /// The event that a reader must wait for, if any.
    pub(super) fn unless_ready(&self) -> Option<Event> {
        (self.shared.ready.try_wait() != Some(Ok(()))).then(|| self.ready_event())
    }

    pub(super) fn known_shape(&self) -> Option<&[usize]> {
        self.shared.shape.as_deref()
    }

    pub(super) fn mark_donated(&self) {
        self.end(State::Donated);
    }

    fn ready(device: &Device, memory: Memory) -> Buffer<'a> {
        let hold = Hold(Arc::new(memory.into()));
        Buffer::new(device, hold.layout().dtype, Some(hold.layout().shape.clone()), Event::READY, hold)
    }

    fn end(&self, end: State) {
        // Freeing may run the host's code, so it comes after the lock is released.
        let _live = match &mut *self.state() {
            live @ State::Live(_) => std::mem::replace(live, end),
            _ => return,
        };
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.shared.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl BufferGuard<'_> {
    /// The elements.
    pub fn view(&self) -> View<'_> {
        self.hold.view()
    }
}

impl Hold {
    pub fn fill(&self, tensor: Tensor) {
        self.0.get_or_init(|| Memory::Owned(tensor));
    }

    pub fn is_filled(&self) -> bool {
        self.0.get().is_some()
    }

    /// Of a buffer that is ready.
    pub fn layout(&self) -> &Layout {
        match self.0.get().expect("a buffer is filled before it is ready") {
            Memory::Owned(tensor) => tensor.layout(),
            Memory::Foreign { layout, .. } => layout,
        }
    }

    /// Of a buffer that is ready.
    pub fn view(&self) -> View<'_> {
        View::over(self.layout().clone())
    }

    /// The memory, if it is ours and this is the last share in it.
    pub fn into_tensor(mut self) -> Result<Tensor, Hold> {
        let is_ours = |memory: &&mut OnceLock<Memory>| matches!(memory.get(), Some(Memory::Owned(_)));
        match Arc::get_mut(&mut self.0).filter(is_ours).and_then(OnceLock::take) {
            Some(Memory::Owned(tensor)) => Ok(tensor),
            _ => Err(self),
        }
    }
}

impl fmt::Debug for Buffer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut buffer = f.debug_struct("Buffer");
        buffer.field("device", &self.device().id()).field("dtype", &self.dtype()).field("shape", &self.known_shape());
        buffer.field("is_deleted", &self.is_deleted()).finish_non_exhaustive()
    }
}

impl fmt::Debug for BufferGuard<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BufferGuard").field(self.hold.layout()).finish()
    }
}
