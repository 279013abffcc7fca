//! The README and the manual: every snippet is run, here or by the test that `RUN_ELSEWHERE` names, and what the pages
//! point to exists.

#![cfg(unix)]

mod folder;
mod grammar;
mod names;
mod pages;
mod rust;
mod samples;

use folder::Folder;
use pages::{Block, Page, pages, root, source_of};

/// The page, how the blocks start, and how the path of the test that reads them starts.
const RUN_ELSEWHERE: &[(&str, &str, &str)] = &[
    ("README.md", "rust\n", "src/lib.rs"),
    ("README.md", "python\n", "bindings/python/tests/test_docs.py"),
    ("bindings/js/README.md", "js\n", "bindings/js/tests"),
    ("docs/c-api.md", "sh\nscripts/install-c", "bindings/c/tests/manual"),
    ("docs/c-api.md", "c\n", "bindings/c/tests/manual"),
    ("docs/debugging.md", "text\nkernel 0: `x` is no longer dense", "bindings/python/tests/test_docs.py"),
    ("docs/embedding.md", "rust\n", "src/lib.rs"),
    ("docs/frameworks.md", "rust\n", "bindings/candle/src/lib.rs"),
    ("docs/javascript.md", "js\n", "bindings/js/tests"),
    ("docs/modules.md", "rust\n", "src/lib.rs"),
    ("docs/objects.md", "c\n#include <stdio.h>", "tests/suite/objects"),
    ("docs/python.md", "python\n", "bindings/python/tests/test_docs.py"),
    ("docs/pytorch.md", "python\n", "bindings/python/tests/torch_backend"),
    ("docs/sessions.md", "python\n", "bindings/python/tests/test_docs.py"),
    ("docs/webassembly.md", "js\nimport { readFileSync }", "tests/suite/wasm"),
    ("docs/webassembly.md", "rust\n", "src/lib.rs"),
];

/// These install, build or measure, which takes too long here. [`names`] checks what they are given.
const SLOW_PROGRAMS: &[&str] =
    &["cargo", "cd", "cmake", "node", "npm", "perf", "pip", "pngquant", "python", "rustup", "scripts/test", "setup"];

const FOUND_NAN: i32 = 3;

#[test]
fn every_snippet_is_run() {
    for page in pages() {
        let folder = Folder::for_page(&page);
        for block in page.blocks() {
            println!("{}:{}", page.path, block.line);
            if !RUN_ELSEWHERE.iter().any(|&(path, start, _)| path == page.path && block.starts_with(start)) {
                run(&page, &block, &folder);
            }
        }
    }
}

#[test]
fn the_other_tests_read_their_pages() {
    for &(path, start, test) in RUN_ELSEWHERE {
        assert!(Page::read(path).blocks().iter().any(|block| block.starts_with(start)), "{path} has no {start:?}");
        let sources = [test.to_owned(), format!("{test}.rs")].map(|test| source_of(&root().join(test)));
        assert!(sources.concat().contains(path), "{test} does not read {path}");
    }
}

fn run(page: &Page, block: &Block, folder: &Folder) {
    match (page.path.as_str(), block.language, block.function()) {
        (_, "sh", _) => block.commands().for_each(|command| run_command(command, folder)),
        (_, "console", _) => samples::transcript(block.text, folder),
        (_, "rust", _) => rust::assert_is_copied(block.text),
        (_, _, Some("base_10")) => samples::file_test_of_a_new_op(block.text),
        (_, _, Some("collatz")) => samples::collatz(block.text),
        (_, _, Some(name)) => {
            _ = folder.succeeds(&format!("fuselift check {name}.fl --dim n=3 || [ $? = {FOUND_NAN} ]"))
        }
        ("docs/command-line.md", ..) if block.starts_with("text\nfuselift run ") => samples::usage(block.text, folder),
        ("docs/debugging.md", "diff", _) => samples::cure_of_the_slow_graph(block.text, folder),
        ("docs/debugging.md", "asm", _) => samples::assembly(block.text, folder),
        ("docs/modules.md", ..) if block.starts_with("text\nstructure ") => grammar::describes_a_module(block.text),
        ("docs/webassembly.md", "json", _) => samples::description(block.text, folder),
        _ => panic!("no test runs the block at {}:{}", page.path, block.line),
    }
}

fn run_command(command: &str, folder: &Folder) {
    let command = command.split_once("perf record ").map_or(command, |(_, profiled)| profiled);
    let program = command.split_whitespace().find(|word| !word.contains('=')).unwrap().trim_start_matches('(');
    match program {
        "fuselift" if command.starts_with("fuselift run mul.wasm") && !cfg!(feature = "wasmtime") => {}
        "fuselift" | "cc" => _ = folder.succeeds(command),
        _ => assert!(
            SLOW_PROGRAMS.iter().any(|slow| program == *slow || program.ends_with(&format!("/{slow}"))),
            "no test runs `{command}`"
        ),
    }
}
