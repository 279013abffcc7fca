//! Runs kernels as WebAssembly, in one Node process for each thread of the tests.

use std::cell::RefCell;
use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use wasm_encoder::ValType::I64;

use super::evaluator::Machine;
use super::guarded::Guarded;
use super::program::TASKS;
use crate::backend::wasm::{Code, FIRST_ADDRESS, PAGE_BYTES};
use crate::loops::Function;

thread_local! {
    static RUNNER: RefCell<Runner> = RefCell::new(Runner::start());
}

struct Runner(Child);

impl Runner {
    fn start() -> Runner {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/src/backend/conformance/node.mjs");
        Runner(Command::new("node").arg(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    fn send(&mut self, piece: &[u8]) {
        let input = self.0.stdin.as_mut().unwrap();
        input.write_all(&(piece.len() as u32).to_le_bytes()).and_then(|()| input.write_all(piece)).unwrap();
    }

    fn receive(&mut self) -> Vec<u8> {
        let (output, mut length) = (self.0.stdout.as_mut().unwrap(), [0; 4]);
        output.read_exact(&mut length).unwrap();
        let mut piece = vec![0; u32::from_le_bytes(length) as usize];
        output.read_exact(&mut piece).unwrap();
        piece
    }
}

impl Drop for Runner {
    /// Waiting closes its input, which ends it.
    fn drop(&mut self) {
        _ = self.0.wait();
    }
}

pub fn is_possible() -> bool {
    static HAS_NODE: LazyLock<bool> = LazyLock::new(|| super::tools::has("node"));
    *HAS_NODE
}

pub fn module(function: &Function) -> Vec<u8> {
    let mut code = Code::new();
    let kernel = code.add("kernel", function).unwrap();
    code.export("kernel", kernel, &[I64; 4], Some(I64));
    code.finish(0, &[])
}

/// The first two arguments become the start and the end of the memory there.
pub(super) fn compare((function, mut memory, mut arguments): (Function, Guarded, Vec<i64>)) -> Result<(), String> {
    let (given, start) = (arguments.clone(), origin(memory.len()));
    let mut machine = Machine::new(&function, &memory, &given, TASKS);
    let expected = machine.run();
    arguments[..2].copy_from_slice(&[start, start + memory.len() as i64]);
    let compared = match call(&module(&function), &mut memory, &arguments, TASKS) {
        Ok(status) if status == expected => machine.compare_memory(&memory),
        Ok(status) => Err(format!("the status is {status}, not {expected}")),
        Err(error) => Err(error),
    };
    compared.map_err(|error| format!("{error}\n{function}"))
}

/// Each argument is the address of a column.
pub fn call_on_columns(module: &[u8], columns: &mut [Vec<u8>], tasks: usize) {
    let mut memory = columns.concat();
    let place = |next: &mut i64, column: &Vec<u8>| Some(std::mem::replace(next, *next + column.len() as i64));
    let arguments = Vec::from_iter(columns.iter().scan(origin(memory.len()), place));
    call(module, &mut memory, &arguments, (0, tasks as i64)).unwrap();
    let mut rest = &memory[..];
    columns.iter_mut().for_each(|column| rest.read_exact(column).unwrap());
}

/// The bytes end where linear memory does, so an access beyond them traps.
fn origin(bytes: usize) -> i64 {
    ((FIRST_ADDRESS + bytes).next_multiple_of(PAGE_BYTES) - bytes) as i64
}

/// Returns the status.
fn call(module: &[u8], memory: &mut [u8], arguments: &[i64], tasks: (i64, i64)) -> Result<i64, String> {
    let bytes = |words: &[i64]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    RUNNER.with_borrow_mut(|runner| {
        for piece in [module, memory, &bytes(arguments), &bytes(&[origin(memory.len()), tasks.0, tasks.1])] {
            runner.send(piece);
        }
        let ending = String::from_utf8(runner.receive()).unwrap();
        let status = ending.parse().map_err(|_| ending)?;
        memory.copy_from_slice(&runner.receive());
        Ok(status)
    })
}
