//! Blocks that show what fuselift takes or prints, each against the real thing.

use fuselift::{CompileOptions, Executable, FeatureSet, Tensor, View, parse};
use serde_json::Value;

use crate::folder::Folder;
use crate::pages::pages;

/// Each command prints the lines below it.
pub fn transcript(text: &str, folder: &Folder) {
    for (command, expected) in text.split("$ ").skip(1).map(|part| part.split_once('\n').unwrap()) {
        if command.starts_with("fuselift explain") {
            explanation(command, expected, folder);
        } else {
            let output = folder.shell(command);
            assert_eq!(String::from_utf8([output.stderr, output.stdout].concat()).unwrap(), expected);
        }
    }
}

/// Times differ from run to run, and the counts of operations from one feature set to another.
fn explanation(command: &str, expected: &str, folder: &Folder) {
    let boundaries = expected.split("\n\n").find(|part| part.starts_with("Why kernels are apart")).unwrap();
    assert!(folder.succeeds(command).contains(boundaries));
    if has_avx2() {
        let untimed = folder.succeeds(&format!("{command} --no-timing --features avx2"));
        assert!(untimed.lines().take(3).eq(expected.lines().take(3)), "{untimed}");
    }
}

pub fn cure_of_the_slow_graph(diff: &str, folder: &Folder) {
    let [old, new] = ['-', '+'].map(|sign| diff.lines().find_map(|line| line.strip_prefix(sign)).unwrap());
    folder.write("cured.fl", String::from_utf8(folder.read("gravity.fl")).unwrap().replace(old, new));
    let [slow, cured] = ["gravity", "cured"].map(|name| {
        let json = folder.succeeds(&format!("fuselift explain {name}.fl --dim n=1000 --no-timing --json"));
        assert_eq!(json.contains("The pow at line 4 is"), name == "gravity");
        serde_json::from_str::<Value>(&json).unwrap()["summary"]["operations"].as_u64().unwrap()
    });
    assert!(slow > 4 * cured);
}

/// Each command has the options that its line shows, and the manual has all that `--help` lists.
pub fn usage(lines: &str, folder: &Folder) {
    let manual = String::from_iter(pages().into_iter().map(|page| page.text));
    for line in lines.lines() {
        let help = folder.succeeds(&format!("fuselift {} --help", line.split_whitespace().nth(1).unwrap()));
        for (text, other) in [(line, &help), (&help, &manual)] {
            for option in options(text).filter(|&option| option != "--help") {
                assert!(options(other).any(|own| own == option), "the manual and `--help` differ in {option}");
            }
        }
    }
}

pub fn options(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|letter: char| !letter.is_ascii_lowercase() && letter != '-');
    words.filter(|word| word.starts_with("--") && !word.ends_with('-'))
}

/// The dump has the sample's comments and instructions in their order, in whichever registers.
pub fn assembly(sample: &str, folder: &Folder) {
    if !has_avx2() {
        return;
    }
    let gist = |line: &str| match line.split_once(';') {
        Some((code, comment)) => format!("{} ;{comment}", code.split_whitespace().next().unwrap_or("")),
        None => line.split_whitespace().take(1).collect(),
    };
    let function = "func f(x: f32[n], bias: f32[n]) -> (y) {\n  h = x + bias\n  e = exp(h)\n  again = exp(h)\n";
    folder.write("twice.fl", format!("{function}  y = tanh(e) + erf(again) + sin(h)\n}}\n"));
    let dump = folder.succeeds("fuselift dump twice.fl --stage asm --features avx2 --dim n=1000");
    let mut lines = dump.lines().map(gist);
    for line in sample.lines() {
        assert!(lines.any(|own| own == gist(line)), "{line} is not in:\n{dump}");
    }
}

/// The module that the page has compiled holds this JSON.
pub fn description(sample: &str, folder: &Folder) {
    let module = folder.read("mul.wasm");
    let start = module.windows(2).position(|pair| pair == b"{\"").unwrap();
    let description = serde_json::Deserializer::from_slice(&module[start..]).into_iter::<Value>().next().unwrap();
    assert_eq!(description.unwrap(), serde_json::from_str::<Value>(sample).unwrap());
}

/// With its expansion in place of the op that the reader adds, the function has the values that its comment gives.
pub fn file_test_of_a_new_op(text: &str) {
    assert!(parse(text).is_err(), "the op exists now, so the page needs another example");
    let [x, expected] = ["x = [", "y ~ ["].map(|start| {
        let list = text.split_once(start).unwrap().1.split_once(']').unwrap().0;
        Vec::from_iter(list.split(", ").map(|number| number.parse::<f32>().unwrap()))
    });
    let outputs = call(&text.replace("log10(x)", "log(x) / log(10.0)"), View::new(&x, &[x.len()]).unwrap());
    let digits = |numbers: &[f32]| format!("{numbers:.5?}");
    assert_eq!(digits(outputs[0].as_slice().unwrap()), digits(&expected));
}

pub fn collatz(text: &str) {
    let outputs = call(text, View::new(&[6_i64], &[]).unwrap());
    assert_eq!(outputs[0].as_slice::<i64>().unwrap(), [6, 3, 10, 5, 16, 8, 4, 2]);
    assert_eq!(outputs[1].as_slice::<i64>().unwrap(), [16, 8, 4, 2]);
}

fn call(text: &str, input: View) -> Vec<Tensor> {
    let executable = Executable::compile(&parse(text).unwrap().functions()[0], &CompileOptions::new()).unwrap();
    executable.call(&[input]).unwrap()
}

fn has_avx2() -> bool {
    cfg!(feature = "x86") && FeatureSet::Avx2.is_available()
}
