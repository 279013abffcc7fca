//! The exports of a module as functions that return our errors, and its memory as checked slices.

use std::ops::Range;
use std::time::Instant;

use fuselift_ir::{Error, ErrorKind, Result};
use wasmtime::{
    Config, Engine, Instance, Memory, Module, Store, StoreLimits, StoreLimitsBuilder, Trap, TypedFunc, UpdateDeadline,
    WasmParams, WasmResults,
};

use super::timer::Timer;
use super::{GraphExecutorOptions, malformed, without_controls};
use crate::runtime::invalid;

const LONGEST_DESCRIPTION: usize = 16 << 20;
const LONGEST_MESSAGE: usize = 64 << 10;
const MOST_TABLE_ELEMENTS: usize = 1 << 20;

/// The statuses that mean the same in every module.
const OUT_OF_MEMORY: u32 = 1;
const TOO_LARGE: u32 = 2;
const NOT_FUSED: u32 = 4;

/// A module's native code, and the limits of its instances.
pub struct Program {
    module: Module,
    memory_limit: Option<usize>,
    timer: Option<Timer>,
}

impl Program {
    pub fn compile(wasm: &[u8], options: &GraphExecutorOptions) -> Result<Program> {
        if !wasm.starts_with(b"\0asm") {
            return Err(invalid("this is not a WebAssembly module".into()));
        }
        let mut config = Config::new();
        // It puts a check in every loop.
        config.epoch_interruption(options.time_limit.is_some());
        config.wasm_multi_memory(false).wasm_memory64(false);
        config.wasm_backtrace_max_frames(None).generate_address_map(false);
        let engine = Engine::new(&config).map_err(|error| Error::new(ErrorKind::Unsupported, cause(&error)))?;
        let module = Module::from_binary(&engine, wasm).map_err(|error| malformed(cause(&error)))?;
        if let Some(import) = module.imports().next() {
            return Err(malformed(format!("it imports {:?} from {:?}", import.name(), import.module())));
        }
        let memory = module.get_export("memory").and_then(|export| export.memory().cloned());
        let memory = memory.ok_or_else(|| malformed("it exports no memory"))?;
        let initial = memory.minimum() * memory.page_size();
        if let Some(limit) = options.memory_limit.filter(|&limit| initial > limit as u64) {
            let cause = format!("the module starts with {initial} bytes of memory, over the limit of {limit}");
            return Err(Error::new(ErrorKind::OverLimit, cause));
        }
        let timer = options.time_limit.map(|limit| Timer::new(engine, limit)).transpose()?;
        Ok(Program { module, memory_limit: options.memory_limit, timer })
    }
}

/// One instance.
pub struct Guest {
    store: Store<State>,
    memory: Memory,
    allocate: TypedFunc<u64, u32>,
    free: TypedFunc<u32, ()>,
    run: TypedFunc<(u32, u32, u32), u32>,
    message: TypedFunc<u32, u32>,
    /// The addresses that the exports of these names give.
    description: u32,
    weights: u32,
}

struct State {
    limits: StoreLimits,
    memory_limit: Option<usize>,
    timer: Option<Timer>,
    deadline: Option<Instant>,
    is_spoiled: bool,
}

impl Guest {
    pub fn new(program: &Program) -> Result<Guest> {
        let limits = StoreLimitsBuilder::new().memory_size(program.memory_limit.unwrap_or(usize::MAX));
        let state = State {
            limits: limits.tables(1).table_elements(MOST_TABLE_ELEMENTS).build(),
            memory_limit: program.memory_limit,
            timer: program.timer.clone(),
            deadline: None,
            is_spoiled: false,
        };
        let mut store = Store::new(program.module.engine(), state);
        store.limiter(|state| &mut state.limits);
        // A tick may be meant for an earlier call.
        store.epoch_deadline_callback(|store| match store.data().deadline {
            Some(deadline) if Instant::now() >= deadline => Ok(UpdateDeadline::Interrupt),
            _ => Ok(UpdateDeadline::Continue(1)),
        });

        store.data_mut().start_clock();
        let instance = Instance::new(&mut store, &program.module, &[]).map_err(|error| store.data_mut().fail(&error));
        let guest = instance.and_then(|instance| Guest::link(store, instance));
        program.timer.as_ref().inspect(|timer| timer.stop());
        guest
    }

    fn link(mut store: Store<State>, instance: Instance) -> Result<Guest> {
        let mut address = |name| {
            let function = export::<(), u32>(&mut store, instance, name)?;
            call(&mut store, &function, ())
        };
        Ok(Guest {
            description: address("description")?,
            weights: address("weights")?,
            memory: instance.get_memory(&mut store, "memory").expect("the program has looked for it"),
            allocate: export(&mut store, instance, "allocate")?,
            free: export(&mut store, instance, "free")?,
            run: export(&mut store, instance, "run")?,
            message: export(&mut store, instance, "message")?,
            store,
        })
    }

    /// All calls of exports happen in here, and share one time limit.
    pub fn timed<T>(&mut self, work: impl FnOnce(&mut Guest) -> Result<T>) -> Result<T> {
        self.store.data_mut().start_clock();
        let result = work(self);
        self.store.data().timer.as_ref().inspect(|timer| timer.stop());
        result
    }

    /// Whether a call has ended halfway.
    pub fn is_spoiled(&self) -> bool {
        self.store.data().is_spoiled
    }

    pub fn allocate(&mut self, bytes: usize) -> Result<u32> {
        match call(&mut self.store, &self.allocate, bytes as u64)? {
            0 => Err(self.out_of_memory().context(format_args!("cannot allocate {bytes} bytes"))),
            address => Ok(address),
        }
    }

    /// A spoiled instance is about to be dropped whole.
    pub fn free(&mut self, address: u32) -> Result<()> {
        if self.is_spoiled() { Ok(()) } else { call(&mut self.store, &self.free, address) }
    }

    pub fn run(&mut self, function: usize, inputs: u32, outputs: u32) -> Result<()> {
        let status = call(&mut self.store, &self.run, (function as u32, inputs, outputs))?;
        let kind = match status {
            0 => return Ok(()),
            OUT_OF_MEMORY => return Err(self.out_of_memory()),
            TOO_LARGE => ErrorKind::OverLimit,
            NOT_FUSED => ErrorKind::Unsupported,
            _ => ErrorKind::InvalidInput,
        };
        let address = call(&mut self.store, &self.message, status)?;
        let message = self.text("message of a failure", address, LONGEST_MESSAGE)?;
        Err(Error::new(kind, without_controls(String::from_utf8_lossy(message))))
    }

    pub fn description(&self) -> Result<&[u8]> {
        self.text("description", self.description, LONGEST_DESCRIPTION)
    }

    pub fn weights(&self, bytes: u64) -> Result<&[u8]> {
        self.bytes(self.weights, bytes).map_err(|error| error.context("weights"))
    }

    pub fn weights_mut(&mut self, bytes: u64) -> Result<&mut [u8]> {
        self.bytes_mut(self.weights, bytes).map_err(|error| error.context("weights"))
    }

    pub fn bytes(&self, address: u32, count: u64) -> Result<&[u8]> {
        Ok(&self.memory.data(&self.store)[self.range(address, count)?])
    }

    pub fn bytes_mut(&mut self, address: u32, count: u64) -> Result<&mut [u8]> {
        let range = self.range(address, count)?;
        Ok(&mut self.memory.data_mut(&mut self.store)[range])
    }

    fn range(&self, address: u32, count: u64) -> Result<Range<usize>> {
        let size = self.memory.data_size(&self.store);
        match count.checked_add(address.into()).filter(|&end| end <= size as u64) {
            Some(end) => Ok(address as usize..end as usize),
            None => Err(malformed(format!("{count} bytes at {address} are outside its memory of {size} bytes"))),
        }
    }

    fn text(&self, what: &str, address: u32, longest: usize) -> Result<&[u8]> {
        let rest = self.memory.data(&self.store).get(address as usize..);
        let rest = rest.ok_or_else(|| malformed(format!("the {what} is outside its memory")))?;
        let length = rest.iter().take(longest).position(|&byte| byte == 0);
        Ok(&rest[..length.ok_or_else(|| malformed(format!("the {what} does not end within {longest} bytes")))?])
    }

    fn out_of_memory(&self) -> Error {
        let limit = self.store.data().memory_limit.map_or("wasm32's 4 GB".into(), |limit| format!("{limit} bytes"));
        Error::new(ErrorKind::OverLimit, format!("out of memory, with a limit of {limit}"))
    }
}

impl State {
    fn start_clock(&mut self) {
        self.deadline = self.timer.as_ref().and_then(Timer::start);
    }

    fn fail(&mut self, error: &wasmtime::Error) -> Error {
        self.is_spoiled = true;
        match (error.downcast_ref::<Trap>(), &self.timer) {
            (Some(Trap::Interrupt), Some(timer)) => {
                Error::new(ErrorKind::Cancelled, format!("stopped at the time limit of {:?}", timer.limit))
            }
            (Some(trap), _) => malformed(trap),
            (None, _) => Error::new(ErrorKind::OverLimit, format!("cannot start the module: {}", cause(error))),
        }
    }
}

fn export<P: WasmParams, R: WasmResults>(
    store: &mut Store<State>,
    of: Instance,
    name: &str,
) -> Result<TypedFunc<P, R>> {
    let function =
        of.get_func(&mut *store, name).ok_or_else(|| malformed(format!("it exports no function `{name}`")))?;
    function.typed(&*store).map_err(|_| malformed(format!("its function `{name}` has the wrong type")))
}

fn call<P: WasmParams, R: WasmResults>(store: &mut Store<State>, function: &TypedFunc<P, R>, with: P) -> Result<R> {
    function.call(&mut *store, with).map_err(|error| store.data_mut().fail(&error))
}

fn cause(error: &wasmtime::Error) -> String {
    without_controls(format_args!("{error:#}"))
}
