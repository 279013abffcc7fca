//! Modules that have the right exports, and lie or misbehave in one way each.

use std::io;

use fuselift::ErrorKind::{Cancelled, InvalidInput, OverLimit, Unsupported};
use fuselift::{GraphExecutor, Result};
use wasm_encoder::Instruction::{self, *};
use wasm_encoder::ValType::{I32, I64};
use wasm_encoder::{
    BlockType, CodeSection, ConstExpr, DataSection, EntityType, ExportKind, ExportSection, Function, FunctionSection,
    ImportSection, MemorySection, MemoryType, Module, StartSection, TypeSection,
};

use crate::{fails, run, set, timed};

const DESCRIPTION: &str = r#"{ "version": 1, "weights": { "beside": false, "bytes": 8 }, "functions": [{ "name": "f",
    "inputs": [{ "name": "x", "dtype": "f32", "dtype_number": 1, "shape": ["n"], "gives_sizes": false }],
    "outputs": [{ "name": "y", "dtype": "f32", "dtype_number": 1, "shape": [1, "n", "m"] }] }] }"#;

/// What lies where in its one page. The last byte is not 0.
const RESULT: i32 = 64;
const RECORD: i32 = 128;
const MESSAGE: i32 = 512;
const TEXT: i32 = 1024;
const HEAP: i32 = 8192;
const END: i32 = 1 << 16;

const FOREVER: &[Instruction] = &[Loop(BlockType::Empty), Br(0), End, Unreachable];

/// Left as it is, its output is `[[[7]]]`.
struct Forgery {
    description: String,
    /// The output's address, dtype, rank and shape.
    record: [i64; 6],
    /// They replace those of the exports, and of the start function.
    bodies: Vec<(&'static str, Vec<Instruction<'static>>)>,
}

impl Forgery {
    fn new() -> Forgery {
        Forgery { description: DESCRIPTION.into(), record: [RESULT.into(), 1, 3, 1, 1, 1], bodies: Vec::new() }
    }

    fn with(mut self, function: &'static str, body: &[Instruction<'static>]) -> Forgery {
        self.bodies.push((function, body.to_vec()));
        self
    }

    fn bytes(&self) -> Vec<u8> {
        let copy = MemoryCopy { src_mem: 0, dst_mem: 0 };
        let (mut types, mut functions) = (TypeSection::new(), FunctionSection::new());
        let (mut exports, mut code) = (ExportSection::new(), CodeSection::new());
        for (number, (name, parameters, results, body)) in (0..).zip([
            ("start", &[][..], &[][..], vec![]),
            ("run", &[I32; 3], &[I32], vec![LocalGet(2), I32Const(RECORD), I32Const(160), copy, I32Const(0)]),
            ("description", &[], &[I32], vec![I32Const(TEXT)]),
            ("weights", &[], &[I32], vec![I32Const(HEAP)]),
            ("allocate", &[I64], &[I32], vec![I32Const(HEAP)]),
            ("free", &[I32], &[], vec![]),
            ("message", &[I32], &[I32], vec![I32Const(MESSAGE)]),
        ]) {
            types.ty().function(parameters.to_vec(), results.to_vec());
            functions.function(number);
            exports.export(name, ExportKind::Func, number);
            let body = self.bodies.iter().find(|(own, _)| *own == name).map_or(&body, |(_, body)| body);
            let mut function = Function::new([]);
            body.iter().for_each(|instruction| _ = function.instruction(instruction));
            code.function(function.instruction(&End));
        }
        let (mut memories, mut data) = (MemorySection::new(), DataSection::new());
        memories.memory(MemoryType { minimum: 1, maximum: None, memory64: false, shared: false, page_size_log2: None });
        exports.export("memory", ExportKind::Memory, 0);
        for (address, bytes) in [
            (RESULT, &7.0_f32.to_le_bytes()[..]),
            (RECORD, self.record.map(i64::to_le_bytes).as_flattened()),
            (MESSAGE, b"a\x1b[2Jb\xff"),
            (TEXT, self.description.as_bytes()),
            (END - 1, b"!"),
        ] {
            data.active(0, &ConstExpr::i32_const(address), bytes.to_vec());
        }
        let mut module = Module::new();
        module.section(&types).section(&functions).section(&memories).section(&exports);
        module.section(&StartSection { function_index: 0 }).section(&code).section(&data);
        module.finish()
    }
}

fn attempt(wasm: &[u8]) -> Result<Vec<f32>> {
    let mut executor = GraphExecutor::from_bytes(wasm, io::repeat(0), &timed().memory_limit(1 << 20))?;
    set(&mut executor, "x", &[1.0])?;
    run(&mut executor)
}

fn replaced(wasm: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let start = wasm.windows(old.len()).position(|window| window == old).unwrap();
    [&wasm[..start], new, &wasm[start + old.len()..]].concat()
}

#[test]
fn an_honest_forgery_runs() {
    assert_eq!(attempt(&Forgery::new().bytes()).unwrap(), [7.0]);
}

#[test]
fn other_files_are_refused() {
    let (mut importer, mut types, mut imports) = (Module::new(), TypeSection::new(), ImportSection::new());
    types.ty().function([], []);
    importer.section(&types).section(imports.import("env", "f", EntityType::Function(0)));
    let ours = Forgery::new().bytes();
    for (wasm, expected) in [
        (vec![], "not a WebAssembly module"),
        (b"(module)".to_vec(), "not a WebAssembly module"),
        (ours[..ours.len() / 2].to_vec(), "damaged"),
        (Module::new().finish(), "exports no memory"),
        (importer.finish(), r#"imports "f" from "env""#),
        (replaced(&ours, b"allocate", b"ALLOCATE"), "exports no function `allocate`"),
        (replaced(&ours, b"free\0\x05", b"free\0\x00"), "`free` has the wrong type"),
    ] {
        fails(attempt(&wasm), InvalidInput, expected);
    }
}

#[test]
fn a_false_description_is_refused() {
    let lie = |old, new: &str| Forgery { description: DESCRIPTION.replacen(old, new, 1), ..Forgery::new() }.bytes();
    fails(attempt(&lie(r#""version": 1"#, r#""version": 2"#)), Unsupported, "version 2");
    for (old, new, expected) in [
        ("{", "", "not JSON"),
        ("{", &"[".repeat(4000), "not JSON"),
        (DESCRIPTION, "[]", "`version`"),
        (r#""functions": ["#, r#""functions": [], "others": ["#, "no function"),
        (r#""name": "x""#, r#""name": 1"#, "`name`"),
        ("f32", "f33", "`dtype`"),
        (r#"["n"]"#, "[-1]", "`shape`"),
        (r#"["n"]"#, &format!("{:?}", [1; 17]), "`shape`"),
        (r#"false, "bytes": 8"#, r#"true, "bytes": 65536"#, "weights: the module is damaged"),
        (r#"false, "bytes": 8"#, r#"true, "bytes": 18446744073709551615"#, "outside its memory"),
    ] {
        fails(attempt(&lie(old, new)), InvalidInput, expected);
    }
}

#[test]
fn the_name_of_a_size_cannot_steer_a_terminal() {
    // Two axes are wrong for the input, and for the output.
    for old in [r#"["n"]"#, r#"[1, "n", "m"]"#] {
        let description = DESCRIPTION.replacen(old, r#"["a\u001b[2J", 1]"#, 1);
        let message = attempt(&Forgery { description, ..Forgery::new() }.bytes()).unwrap_err().to_string();
        assert!(message.contains("[2J") && !message.contains(char::is_control), "{message:?}");
    }
}

#[test]
fn a_wild_output_is_refused() {
    for (word, value, expected) in [
        (0, i64::from(END) - 3, "4 bytes at 65533 are outside its memory"),
        (0, (1 << 32) + i64::from(RESULT), "outside its memory"),
        (0, -1, "outside its memory"),
        (1, 11, "dtype number 11"),
        (2, 1000, "rank 1000"),
        (3, 2, "the shape [2, 1, 1] for f32[1, n, m]"),
        (4, 2, "the shape [1, 2, 1] for f32[1, n, m]"),
        (5, 1 << 30, "outside its memory"),
        (5, 1 << 62, "over the limit"),
        (5, -1, "over the limit"),
    ] {
        let mut forgery = Forgery::new();
        forgery.record[word] = value;
        fails(attempt(&forgery.bytes()), InvalidInput, expected);
    }
}

#[test]
fn wild_addresses_and_traps_are_errors() {
    let failing = || Forgery::new().with("run", &[I32Const(9)]);
    for (forgery, expected) in [
        (Forgery::new().with("description", &[I32Const(-1)]), "the description is outside its memory"),
        (Forgery::new().with("description", &[I32Const(END - 1)]), "the description does not end"),
        (Forgery::new().with("allocate", &[I32Const(-1)]), "outside its memory"),
        (Forgery::new().with("allocate", &[I32Const(END - 4)]), "320 bytes at 65532"),
        (failing(), "a [2Jb\u{fffd}"),
        (failing().with("message", &[I32Const(-1)]), "outside its memory"),
        (Forgery::new().with("start", &[Unreachable]), "unreachable"),
        (Forgery::new().with("free", &[Unreachable]), "unreachable"),
        (Forgery::new().with("run", &[I32Const(0), I32Const(0), I32Const(0), Call(1)]), "stack"),
    ] {
        fails(attempt(&forgery.bytes()), InvalidInput, expected);
    }
}

#[test]
fn memory_does_not_grow_past_the_limit() {
    // The status is 1 if the memory cannot grow.
    let growing = |pages| [I32Const(pages), MemoryGrow(0), I32Const(-1), I32Eq];
    fails(attempt(&Forgery::new().with("run", &growing(16)).bytes()), OverLimit, "out of memory");
    fails(attempt(&Forgery::new().with("run", &growing(15)).bytes()), InvalidInput, "dtype number 0");
}

#[test]
fn every_export_is_under_the_time_limit() {
    std::thread::scope(|scope| {
        for function in ["start", "description", "allocate", "free"] {
            let wasm = Forgery::new().with(function, FOREVER).bytes();
            scope.spawn(move || fails(attempt(&wasm), Cancelled, "time limit"));
        }
    });
}
