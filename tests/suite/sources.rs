//! What the dumps say about where each line came from, on every target.

use fuselift::ir::{Graph, Origin};
use fuselift::{Builder, CompileOptions, DType, Executable, Stage};

use crate::random::{generate, seeds};
use crate::support::array::Edge;
use crate::support::example::{Example, views};
use crate::support::parse;
use crate::support::target::Target;

/// A line of a dump, and the comment that names its sources.
#[derive(Debug)]
struct Line {
    text: String,
    label: String,
}

fn dump(example: &Example, options: &CompileOptions, stage: Stage) -> fuselift::Result<String> {
    let arrays = example.place(&example.inputs().unwrap(), Edge::Start);
    Executable::compile(&example.graph, options)?.dump(stage, &views(&arrays).unwrap())
}

/// Reads a dump as a user does: a label is beside its line, or above a run of them.
fn labelled(dump: &str) -> Vec<Line> {
    let (mut lines, mut above) = (Vec::new(), (0, ""));
    for line in dump.lines() {
        let indent = line.len() - line.trim_start().len();
        if let Some(label) = line.trim_start().strip_prefix("; ") {
            above = (indent, if indent == 0 { "" } else { label });
            continue;
        } else if line.is_empty() || indent < above.0 {
            above = (0, "");
        }
        let (text, label) = line.split_once("  # ").unwrap_or((line, above.1));
        lines.push(Line { text: text.trim().into(), label: label.into() });
    }
    lines
}

fn lines(text: &str, options: &CompileOptions, stage: Stage) -> Vec<Line> {
    labelled(&dump(&Example::new(parse(text).unwrap()), options, stage).unwrap())
}

/// The labels of the lines that contain `text`, without repeats.
#[track_caller]
fn labels_of<'a>(lines: &'a [Line], text: &str) -> Vec<&'a str> {
    let mut labels = Vec::from_iter(lines.iter().filter(|line| line.text.contains(text)).map(|line| &*line.label));
    labels.sort();
    labels.dedup();
    labels
}

fn x86_targets() -> impl Iterator<Item = Target> {
    Target::available().iter().copied().filter(|_| cfg!(target_arch = "x86_64"))
}

const CHAIN: &str = "func f(x: f32[1024], w: f32[1024]) -> (y) {
e = exp(x)
q = e / w
r = sqrt(q)
y = r[::-1]
}";
const EXP: &str = "exp `e` at line 2, column 5";
const DIV: &str = "div `q` at line 3, column 7";
const SQRT: &str = "sqrt `r` at line 4, column 5";
const OUTPUT: &str = "slice `y` at line 5, column 6";

#[test]
fn each_stage_gives_an_op_its_own_lines() {
    for target in Target::available() {
        for (stage, [exp, div, sqrt, store]) in [
            (Stage::Fused, ["= exp(", "= div(", "= sqrt(", "store "]),
            (Stage::Kernel, ["= exp(", "= div(", "= sqrt(", "] = v"]),
            (Stage::Schedule, ["= exp(", "= div(", "= sqrt(", "] = v"]),
            (Stage::Loops, ["= shift_left ", "= div ", "= sqrt ", "store "]),
            (Stage::Clif, ["= fmul", "= fdiv", "= sqrt", "store"]),
        ] {
            let lines = lines(CHAIN, &target.options(), stage);
            let found = [exp, div, sqrt, store].map(|text| labels_of(&lines, text));
            assert_eq!(found, [[EXP], [DIV], [SQRT], [OUTPUT]], "{target}, {stage:?}");
        }
    }
}

#[test]
fn instructions_belong_to_their_ops() {
    for target in x86_targets() {
        let mut lines = lines(CHAIN, &target.options(), Stage::Asm);
        lines.retain(|line| !line.text.contains("[rsp") || line.text.contains("mul"));
        let found = ["mulps", "divps", "sqrtps", "ups [r", "ret"].map(|text| labels_of(&lines, text));
        assert_eq!(found, [[EXP], [DIV], [SQRT], [OUTPUT], [""]], "{target}");
    }
}

#[test]
fn a_load_that_becomes_an_operand_joins_its_user() {
    let text = "func f(x: f32[1024], w: f32[1024]) -> (y) {\ny = x / w\n}";
    for target in x86_targets().filter(|target| target.to_string().starts_with("x86")) {
        let lines = lines(text, &target.options(), Stage::Asm);
        assert_eq!(labels_of(&lines, "vdivps"), ["input `w`; div `y` at line 2, column 7"], "{target}");
    }
}

#[test]
fn spills_and_reloads_belong_to_their_values() {
    // The roots are all made before the first is used, and no register file holds them.
    let roots: String = (0..40).map(|at| format!("r{at} = sqrt(x + {at}.5)\n")).collect();
    let product = Vec::from_iter((0..40).map(|at| format!("r{at}"))).join(" * ");
    let quotient = Vec::from_iter((0..40).rev().map(|at| format!("r{at}"))).join(" / ");
    let text = format!("func f(x: f32[64]) -> (y) {{\n{roots}y = ({product}) / {quotient}\n}}");
    for target in x86_targets() {
        let lines = lines(&text, &target.options(), Stage::Asm);
        let is_slot = |line: &&Line| line.text.contains("mm") && line.text.contains("[rsp");
        let (mut slots, mut spilled_roots) = (std::collections::HashMap::new(), 0);
        for Line { text, label } in lines.iter().filter(is_slot) {
            let slot = text.split(['[', ']']).nth(1).unwrap();
            if text.ends_with("; spill") {
                spilled_roots += usize::from(label.starts_with("sqrt `r"));
                slots.insert(slot, label);
            } else if text.ends_with("; reload") {
                assert_eq!(slots[slot], label, "{target}: {text}");
            }
        }
        assert!(spilled_roots >= 8, "{target}: {lines:#?}");
    }
}

#[test]
fn a_merged_node_has_all_of_its_sources() {
    let text = "func f(x: f32[64], w: f32[64]) -> (y) {\na = sqrt(x)\nb = sqrt(x)\nm = a * w\ny = m + b\n}";
    let options = CompileOptions::new();
    assert_eq!(labels_of(&lines(text, &options, Stage::Simplified), "sqrt"), ["line 2, column 5; line 3, column 5"]);
    let both = "sqrt `a` at line 2, column 5; sqrt `b` at line 3, column 5";
    assert_eq!(labels_of(&lines(text, &options, Stage::Loops), "sqrt"), [both]);
    let fused = "mul `m` at line 4, column 7; add `y` at line 5, column 7";
    assert_eq!(labels_of(&lines(text, &options.fast_math(true), Stage::Schedule), "mul_add"), [fused]);
}

#[test]
fn a_view_belongs_to_the_loads_that_it_moves() {
    let text = "func f(x: f32[64, 64]) -> (y) {\nt = transpose(x, [1, 0])\ny = sqrt(t)\n}";
    let lines = lines(text, &CompileOptions::new(), Stage::Schedule);
    assert_eq!(labels_of(&lines, "transpose "), ["input `x`; transpose `t` at line 2, column 5"]);
    assert_eq!(labels_of(&lines, "sqrt"), ["sqrt `y` at line 3, column 5"]);
}

#[test]
fn the_stages_of_a_chain_keep_apart() {
    let text = "func f(q: f32[48, 32], k: f32[32, 48], v: f32[48, 32]) -> (y) {
s = matmul(q, k)
p = softmax(s, axes=[1])
y = matmul(p, v)
}";
    for target in Target::available() {
        let schedule = lines(text, &target.options(), Stage::Schedule);
        assert_eq!(labels_of(&schedule, "tile of"), ["contract at line 2, column 5", "contract at line 4, column 5"]);
        assert_eq!(labels_of(&schedule, "accumulate"), ["reduce_max at line 3, column 5", "sum at line 3, column 5"]);
        let loops = lines(text, &target.options(), Stage::Loops);
        assert_eq!(labels_of(&loops, "= shift_left "), ["exp at line 3, column 5"], "{target}");
        assert!(labels_of(&loops, "load_splat").contains(&"contract at line 4, column 5"), "{target}");
    }
}

#[test]
fn routines_and_subgraphs_name_their_own_nodes() {
    let text = "func f(x: f32[64]) -> (y) {
a = sqrt(x)
y = for i < 3 with c = a {
d = c / x
s = cumsum(d, axis=0)
yield s
}
}";
    let plan = lines(text, &CompileOptions::new(), Stage::Plan);
    assert_eq!(labels_of(&plan, "launch kernel 0 "), ["sqrt -> line 3, column 5"]);
    assert!(labels_of(&plan, "launch ").contains(&"cumsum -> `s` at line 5, column 5"), "{plan:#?}");
    let dot = dump(&Example::new(parse(text).unwrap()), &CompileOptions::new(), Stage::Dot).unwrap();
    assert_eq!(dot.matches("label=\"kernel ").count(), plan.iter().filter(|line| line.text.contains("launch")).count());
    assert!(dot.contains("\\nline 5, column 5\""), "{dot}");

    let lines = lines(text, &CompileOptions::new(), Stage::Loops);
    assert_eq!(labels_of(&lines, "= sqrt "), ["sqrt `a` at line 2, column 5"]);
    assert_eq!(labels_of(&lines, "= div "), ["div `d` at line 4, column 7"]);
    assert!(labels_of(&lines, "store ").contains(&"cumsum `s` at line 5, column 5"), "{lines:#?}");
}

fn root_named(name: &str) -> Graph {
    let builder = Builder::new("f");
    builder.set_origin(Origin::Node(name.into()));
    builder.output("y", builder.input(name, DType::F32, [64]).sqrt().named(name));
    builder.finish().unwrap()
}

#[test]
fn equal_kernels_name_the_graph_at_hand() {
    for name in ["first", "second"] {
        let example = Example::new(root_named(name));
        let executable = Executable::compile(&example.graph, &CompileOptions::new()).unwrap();
        let inputs = example.inputs().unwrap();
        example.call(&executable, &inputs).unwrap();
        let text = executable.dump(Stage::Loops, &[(&inputs[0]).into()]).unwrap();
        assert_eq!(labels_of(&labelled(&text), "sqrt"), [format!("sqrt at node {name:?}")]);
    }
}

#[test]
fn a_name_stays_on_one_line() {
    let [plain, odd] = ["a", "a\n\r\u{2028}\u{1b}[2J"].map(|name| Example::new(root_named(name)));
    for &stage in Stage::ALL {
        let [plain, odd] = [&plain, &odd].map(|example| dump(example, &CompileOptions::new(), stage).unwrap());
        assert_eq!(plain.lines().count(), odd.lines().count(), "{odd}");
        assert!(!odd.contains(['\r', '\u{2028}', '\u{1b}']), "{odd:?}");
    }
}

/// Whether the line works on the elements of tensors, and so not just on loop counters.
fn is_arithmetic(stage: Stage, text: &str) -> bool {
    let is_vector = |text: &str| ["x1", "x2", "x4", "x8", "x32", "x64"].iter().any(|lanes| text.contains(lanes));
    match stage {
        Stage::Kernel | Stage::Schedule => {
            text.starts_with('v')
                || text.starts_with("accumulate")
                || text.contains("] = ")
                || text.starts_with("times")
        }
        Stage::Loops => {
            text.starts_with("store") || is_vector(text.split('=').next().unwrap()) && !text.contains("= for ")
        }
        Stage::Clif => text.starts_with("store") || text.contains("= f") || text.contains("= bitselect"),
        // These also make the constants that a loop starts from.
        _ => text.contains("mm") && !["mov", "xor", "broadcast", "pcmpeq"].iter().any(|name| text.contains(name)),
    }
}

#[test]
fn in_random_graphs_all_arithmetic_has_a_source() {
    let (targets, mut checked) = (Target::available(), 0);
    for seed in seeds().step_by(3) {
        let (example, target) = (generate::example(seed), targets[(seed / 3) as usize % targets.len()]);
        for stage in [Stage::Kernel, Stage::Schedule, Stage::Loops, Stage::Clif, Stage::Asm] {
            let text = dump(&example, &target.options(), stage).unwrap();
            for line in labelled(&text).iter().filter(|line| is_arithmetic(stage, &line.text)) {
                assert!(!line.label.is_empty(), "seed {seed} on {target}: `{}` has no source in\n{text}", line.text);
                checked += 1;
            }
        }
    }
    assert!(checked > seeds().count(), "only {checked} lines");
}
