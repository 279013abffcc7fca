//! Runs a loaded executable on buffers: at once or later, on one device or on several.

use std::fmt;

use fuselift_ir::Result;
use smallvec::SmallVec;

use super::buffer::Hold;
use super::{Buffer, Device, Event, LoadedExecutable};
use crate::runtime::layout::{Layout, Sizes};
use crate::runtime::{Executable, Tensor, View, invalid};

/// What can differ from one execution of a [`LoadedExecutable`] to the next.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ExecuteOptions {
    kept: Vec<usize>,
    after: Vec<Event>,
}

/// An execution with one list of arguments for each device; from [`LoadedExecutable::execution`].
///
/// All lists are checked before any runs, and before any buffer is donated. Then they run
/// concurrently, as far as their devices have threads.
#[must_use]
pub struct Execution<'e, 'a> {
    loaded: &'e LoadedExecutable,
    lists: Vec<(Device, Vec<Buffer<'a>>)>,
    options: ExecuteOptions,
}

/// An asynchronous call on one device, which has been started.
#[derive(Debug)]
#[non_exhaustive]
pub struct Started {
    /// The outputs, which may be passed to other calls before they are ready.
    pub outputs: Vec<Buffer<'static>>,
    /// Tells when the call has ended, and how.
    pub event: Event,
}

impl ExecuteOptions {
    /// Makes all donations, and waits only for the arguments.
    pub const fn new() -> ExecuteOptions {
        ExecuteOptions { kept: Vec::new(), after: Vec::new() }
    }

    /// Withholds the [donation](super::Loader::donate) of the input at this position: its buffer stays usable.
    pub fn keep(mut self, input: usize) -> ExecuteOptions {
        self.kept.push(input);
        self
    }

    /// Also waits for this event, and fails if it does.
    pub fn after(mut self, event: &Event) -> ExecuteOptions {
        self.after.push(event.clone());
        self
    }
}

impl LoadedExecutable {
    /// Runs the function on the device of its arguments, and on the first if there are none. It
    /// waits for arguments that are not ready, and returns when the outputs are.
    pub fn execute_sync(&self, arguments: &[&Buffer]) -> Result<Vec<Buffer<'static>>> {
        let call = Call::check(self, self.device_of(arguments), arguments, &ExecuteOptions::new())?;
        call.take_donations(arguments);
        call.run_here()
    }

    /// As [`execute_sync`](Self::execute_sync), but it returns at once.
    ///
    /// Wrong arguments are an error here. Any later failure is the event's, and that of the outputs.
    pub fn execute(&self, arguments: &[&Buffer<'static>]) -> Result<Started> {
        let call = Call::check(self, self.device_of(arguments), arguments, &ExecuteOptions::new())?;
        call.take_donations(arguments);
        Ok(call.start())
    }

    /// Starts an execution with options, or on several devices.
    pub fn execution<'a>(&self) -> Execution<'_, 'a> {
        Execution { loaded: self, lists: Vec::new(), options: ExecuteOptions::new() }
    }

    fn device_of<'a>(&'a self, arguments: &[&'a Buffer]) -> &'a Device {
        arguments.first().map_or(&self.addressable_devices()[0], |buffer| buffer.device())
    }
}

impl<'e, 'a> Execution<'e, 'a> {
    /// Adds a call on this device, where its arguments must be.
    pub fn on(mut self, device: &Device, arguments: &[&Buffer<'a>]) -> Execution<'e, 'a> {
        self.lists.push((device.clone(), arguments.iter().map(|&buffer| buffer.clone()).collect()));
        self
    }

    /// Sets the options of all the calls.
    pub fn options(self, options: &ExecuteOptions) -> Execution<'e, 'a> {
        Execution { options: options.clone(), ..self }
    }

    /// Runs the calls, and returns the outputs of each, or the first one's error, when all have ended.
    pub fn execute_sync(self) -> Result<Vec<Vec<Buffer<'static>>>> {
        let mut calls = self.calls()?.into_iter();
        let Some(first) = calls.next() else { return Ok(Vec::new()) };
        let mut others = Borrowing(Vec::new());
        calls.for_each(|call| others.0.push(call.start()));
        let mut outputs = vec![first.run_here()?];
        for started in &mut others.0 {
            started.event.wait()?;
            outputs.push(std::mem::take(&mut started.outputs));
        }
        Ok(outputs)
    }

    fn calls(&self) -> Result<Vec<Call>> {
        let lists: Vec<Vec<&Buffer>> = self.lists.iter().map(|(_, arguments)| arguments.iter().collect()).collect();
        let check = |((device, _), arguments): (&(Device, _), &Vec<&Buffer>)| {
            Call::check(self.loaded, device, arguments, &self.options)
        };
        let calls = self.lists.iter().zip(&lists).map(check).collect::<Result<Vec<_>>>()?;
        calls.iter().zip(&lists).for_each(|(call, arguments)| call.take_donations(arguments));
        Ok(calls)
    }
}

impl Execution<'_, 'static> {
    /// Starts the calls, and returns at once.
    pub fn execute(self) -> Result<Vec<Started>> {
        Ok(self.calls()?.into_iter().map(Call::start).collect())
    }
}

/// Calls that may read borrowed memory. Dropping this waits for them, on an error or a panic too.
struct Borrowing(Vec<Started>);

impl Drop for Borrowing {
    fn drop(&mut self) {
        self.0.iter().for_each(|started| _ = started.event.wait());
    }
}

/// A call on one device, whose arguments have been checked as far as they are known.
struct Call {
    device: Device,
    awaited: Vec<Event>,
    /// Of the outputs, unless they depend on values that are not ready.
    shapes: Option<SmallVec<[Sizes; 2]>>,
    work: Work,
}

struct Work {
    executable: Executable,
    inputs: SmallVec<[Hold; 4]>,
    donated: SmallVec<[usize; 4]>,
}

impl Call {
    fn check(
        loaded: &LoadedExecutable,
        device: &Device,
        arguments: &[&Buffer],
        options: &ExecuteOptions,
    ) -> Result<Call> {
        let (executable, declared) = (loaded.executable_on(device)?, &loaded.signature().inputs);
        if let Some(kept) = options.kept.iter().find(|&&kept| kept >= declared.len()) {
            return Err(invalid(format!("input {kept} cannot be kept: the function has {} inputs", declared.len())));
        }
        executable.plan().check_input_count(arguments.len())?;
        let (mut inputs, mut awaited) = (SmallVec::new(), options.after.clone());
        let mut outlines: SmallVec<[View; 4]> = SmallVec::new();
        for (buffer, input) in arguments.iter().zip(declared) {
            let name = &input.name;
            if buffer.device() != device {
                return Err(invalid(format!("input `{name}` is not on the call's device, {}", device.id())));
            }
            let hold = buffer.hold().map_err(|error| error.context(format_args!("input `{name}`")))?;
            awaited.extend(buffer.unless_ready());
            // Only a host input's elements are read before the call runs.
            match buffer.known_shape() {
                _ if hold.is_filled() => outlines.push(View::over(hold.layout().clone())),
                Some(shape) if input.host_values.is_empty() => {
                    outlines.push(View::over(Layout::nowhere(buffer.dtype(), shape)?));
                }
                _ => {}
            }
            inputs.push(hold);
        }
        let shapes = (outlines.len() == inputs.len()).then(|| executable.sizes_of_outputs(&outlines)).transpose()?;
        let shapes = shapes.flatten();
        let donated = loaded.donated_inputs().iter().copied().filter(|input| !options.kept.contains(input)).collect();
        Ok(Call { device: device.clone(), awaited, shapes, work: Work { executable, inputs, donated } })
    }

    fn take_donations(&self, arguments: &[&Buffer]) {
        self.work.donated.iter().for_each(|&input| arguments[input].mark_donated());
    }

    fn run_here(self) -> Result<Vec<Buffer<'static>>> {
        self.awaited.iter().try_for_each(Event::wait)?;
        Ok(self.work.run()?.into_iter().map(|output| Buffer::from_tensor(&self.device, output)).collect())
    }

    /// If an argument is borrowed, the caller waits for the event before the borrow ends.
    fn start(self) -> Started {
        let Call { device, awaited, shapes, work } = self;
        let holds = work.executable.signature().outputs.iter().map(|output| (output.ty.dtype, Hold::default()));
        let holds: SmallVec<[_; 2]> = holds.collect();
        let targets = holds.clone();
        let event = Event::schedule(&device, awaited, move || {
            work.run().map(|outputs| targets.iter().zip(outputs).for_each(|((_, target), output)| target.fill(output)))
        });
        let mut shapes = shapes.into_iter().flatten();
        let buffer = |(dtype, hold)| Buffer::new(&device, dtype, shapes.next(), event.clone(), hold);
        Started { outputs: holds.into_iter().map(buffer).collect(), event }
    }
}

impl Work {
    /// The inputs are ready.
    fn run(self) -> Result<Vec<Tensor>> {
        // `donors` or `read` keeps the memory of each of these alive.
        let views: SmallVec<[View; 4]> = self.inputs.iter().map(|hold| View::over(hold.layout().clone())).collect();
        if self.donated.is_empty() {
            return self.executable.call(&views);
        }
        let (mut donors, mut read) = (Vec::new(), Vec::new());
        for (position, hold) in self.inputs.into_iter().enumerate() {
            match if self.donated.contains(&position) { hold.into_tensor() } else { Err(hold) } {
                Ok(tensor) => donors.push((position, tensor)),
                Err(hold) => read.push(hold),
            }
        }
        // SAFETY: each donor was the last share in its memory, so it is no other input.
        unsafe { self.executable.call_donating(&views, donors) }
    }
}

impl fmt::Debug for Execution<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Execution").field("lists", &self.lists).field("options", &self.options).finish_non_exhaustive()
    }
}
