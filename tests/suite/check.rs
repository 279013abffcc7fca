//! `Executable::check` raises no false alarm, and traces each NaN and infinity to where it arose.

use fuselift::check::{CheckReport, Kind, NonFinite};
use fuselift::ir::{Literal, interpret};
use fuselift::{Builder, Callback, CheckOptions, CompileOptions, DType, Executable, Session, View};

use crate::files::all_functions;
use crate::files::expectations::{Expectations, Run};
use crate::random::{generate, seeds};
use crate::support::array::Edge;
use crate::support::example::{Example, views};
use crate::support::target::Target;
use crate::support::{Outcome, catching, numbers, parse, within};

/// Also checks that a NaN or an infinity is found just if an output has one, and that its kernel makes one alone.
fn passes(example: &Example, options: &CompileOptions) -> Outcome<CheckReport> {
    let (executable, arrays) =
        (Executable::compile(&example.graph, options)?, example.place(&example.inputs()?, Edge::End));
    let report = executable.check(&views(&arrays)?, &CheckOptions::new())?;
    let is_finite = |x: &Literal| !x.dtype().is_float() || numbers::floats(x).all(f64::is_finite);
    let outputs = executable.call(&views(&arrays)?)?;
    if report.divergence.is_some() || report.is_ok() != outputs.iter().all(|x| is_finite(&x.to_literal().unwrap())) {
        return Err(format!("{report}\n{example}").into());
    }
    if let Some(kernel) = report.reproducer.as_ref().filter(|_| report.non_finite.iter().any(is_made_for_an_output)) {
        let alone = Executable::compile(&parse(&kernel.graph.to_string())?, options)?;
        let outputs = alone.call(&Vec::from_iter(kernel.inputs.iter().map(View::from)))?;
        if outputs.iter().all(|x| is_finite(&x.to_literal().unwrap())) {
            return Err(format!("{report}\nis not reproduced by\n{}", kernel.graph).into());
        }
    }
    Ok(report)
}

fn is_made_for_an_output(finding: &NonFinite) -> bool {
    finding.kind == Kind::Made && finding.output.is_some()
}

fn options_in_turn(turn: usize) -> CompileOptions {
    let targets = Target::available();
    targets[turn / 3 % targets.len()].options().fast_math(turn % 3 == 2).fuse(turn % 7 != 6)
}

#[track_caller]
fn assert_all_pass(outcomes: impl Iterator<Item = Outcome<CheckReport>>) {
    let (mut failures, mut elements, mut unjudged) = (Vec::new(), 0, 0);
    for outcome in outcomes {
        match outcome {
            Ok(report) => (elements, unjudged) = (elements + report.elements, unjudged + report.unjudged),
            Err(error) => failures.push(error.to_string()),
        }
    }
    assert!(failures.is_empty(), "{} failed:\n\n{}", failures.len(), failures[..failures.len().min(5)].join("\n\n"));
    eprintln!("{unjudged} of {elements} elements were not judged");
    assert!(unjudged * 20 <= elements);
}

/// Of each function, one run in one dtype, unless `FUSELIFT_TEST_FILE` chooses the functions.
#[test]
fn the_file_tests_raise_no_alarm() {
    let (mut cases, is_thorough) = (Vec::new(), std::env::var_os("FUSELIFT_TEST_FILE").is_some());
    for (number, (place, text)) in all_functions().into_iter().enumerate() {
        let Expectations { runs, dtypes, error: None, .. } = Expectations::read(&text).unwrap() else { continue };
        let pairs = dtypes.iter().flat_map(|dtype| runs.iter().map(move |clauses| (dtype, clauses)));
        for (_, (dtype, clauses)) in pairs.enumerate().filter(|(at, _)| is_thorough || *at == number % runs.len()) {
            let run = Run::read(&parse(&text.replace("f32", dtype.name())).unwrap(), clauses).unwrap();
            cases.extend(run.failure.is_none().then(|| (place.clone(), run.example)));
        }
    }
    let outcomes = cases.iter().enumerate();
    assert_all_pass(
        outcomes.map(|(turn, (place, case))| within(place, catching(|| passes(case, &options_in_turn(turn))))),
    );
}

#[test]
fn random_graphs_raise_no_alarm() {
    let outcome = |seed: u64| catching(|| passes(&generate::example(seed), &options_in_turn(seed as usize)));
    assert_all_pass(seeds().map(|seed| within(&format!("FUSELIFT_TEST_SEED={seed}"), outcome(seed))));
}

/// The function's inputs are f32, in the text form.
fn report(function: &str, inputs: &[&str]) -> CheckReport {
    let inputs: Vec<Literal> = inputs.iter().map(|text| numbers::parse(DType::F32, text).unwrap()).collect();
    let executable = Executable::compile(&parse(function).unwrap(), &CompileOptions::new()).unwrap();
    let report = executable.check(&Vec::from_iter(inputs.iter().map(View::from)), &CheckOptions::new()).unwrap();
    assert!(report.divergence.is_none(), "{report}");
    report
}

fn summary(finding: &NonFinite) -> String {
    let operands = Vec::from_iter(finding.operands.iter().map(|operand| operand.value.to_string()));
    let element = &finding.element;
    format!("{}({}){:?} = {}", element.op, operands.join(", "), element.index, element.value)
}

fn in_outputs(report: &CheckReport) -> Vec<String> {
    report.non_finite.iter().filter(|finding| finding.output.is_some()).map(summary).collect()
}

#[test]
fn the_op_that_makes_one_is_told_from_those_that_pass_it_on() {
    let cases: [(&str, &str, &[&str]); 9] = [
        ("y = sum(tanh(transpose(sqrt(x))) + 1)", "[[1, 4], [-9, 1]]", &["sqrt(-9.0)[1, 0] = NaN"]),
        // Of two that the op makes, only the second is kept.
        ("y = log(x)[1] * 2", "[[-1, 1], [1, -2]]", &["log(-2.0)[1, 1] = NaN"]),
        ("y = sum(x, axes=1) * 2", "[[1, 1], [3e38, 2e38]]", &["sum(2e38, 3e38)[1, 0] = inf"]),
        ("y = cast(x, f16)", "[[1, 7e4], [1, 1]]", &["cast(70000.0)[0, 1] = inf"]),
        ("y = cumsum(1 / x) @ (x + 1)", "[[1, 1], [0, 1]]", &["div(1.0, 0.0)[1, 0] = inf"]),
        ("y = max(log(x), exp(100 - x))", "[[0, 90], [90, 90]]", &["exp(100.0)[0, 0] = inf"]),
        ("y = scatter(x, i64([[1, 1]]), sqrt(x[:1]), combine=add)", "[[-4, 1], [1, 1]]", &["sqrt(-4.0)[0, 0] = NaN"]),
        ("r = sqrt(x[0]); y = cumsum(concat([log(x[1]), r]))[1]", "[[-1, 1], [-2, 1]]", &["log(-2.0)[0] = NaN"]),
        ("y = select(x > 0, log(x), 0)", "[[-1, 1], [0, 1]]", &[]),
    ];
    for (body, x, expected) in cases {
        let report = report(&format!("func f(x: f32[n, 2]) -> (y) {{ {body} }}"), &[x]);
        assert_eq!(in_outputs(&report), expected, "{body}\n{report}");
    }
}

#[test]
fn a_mask_is_harmless_until_it_covers_a_row() {
    let function = "func f(x: f32[2, 2]) -> (y) {\n  masked = select(x > 0, x, -inf)\n  y = softmax(masked)\n}";
    let harmless = report(function, &["[[1, -1], [-1, 1]]"]);
    let [mask] = &harmless.non_finite[..] else { panic!("{harmless}") };
    assert!(harmless.is_ok() && mask.kind == Kind::Constant && harmless.reproducer.is_none());

    let covered = report(function, &["[[1, -1], [-1, -1]]"]);
    let [nan] = &covered.non_finite[..] else { panic!("{covered}") };
    assert_eq!((summary(nan), nan.count), ("sub(-inf, -inf)[1, 0] = NaN".into(), 2));
    assert_eq!((nan.cause.as_ref().unwrap().kind, &nan.output), (Kind::Constant, &Some(("y".into(), vec![1, 0]))));
}

#[test]
fn operands_are_shown_by_their_own_names_and_indices() {
    let function = "func f(x: f32[2, 2], w: f32[3, 2]) -> (y) { y = x @ transpose(w[1:]) }";
    let report = report(function, &["[[1, 1], [1, 1e30]]", "[[1, 1], [1, 1], [1, 1e20]]"]).to_string();
    assert!(report.contains("`x`[1, 1] = 1e30") && report.contains("`w`[2, 1] = 1e20"), "{report}");
}

#[test]
fn a_nan_that_decides_an_index_is_a_warning() {
    let report = report("func f(x: f32[2]) -> (y) { y = argmax(log(x)) }", &["[1, -1]"]);
    assert!(report.is_ok() && report.reproducer.is_some() && report.to_string().contains("warning: NaN"), "{report}");
}

#[test]
fn inputs_and_weights_are_named() {
    let function = "func f(x: f32[3]) -> (y) {\n  w = f32([1, 2, inf])\n  y = x * w + 1\n}";
    let report = report(function, &["[1, nan, 1]"]);
    let found =
        report.non_finite.iter().map(|own| (own.kind, own.element.source.name.as_deref(), own.element.index[0]));
    assert_eq!(Vec::from_iter(found), [(Kind::Input, Some("x"), 1), (Kind::Constant, Some("w"), 2)]);
    assert!(
        report.to_string().contains("found: NaN in output `y` at [1]\n  it came in with the input `x`"),
        "{report}"
    );
}

#[test]
fn one_that_is_made_from_constants_has_its_op_and_operands() {
    let cases = [
        ("y = x / sqrt(f32([1, -5]) + 1)", "sqrt(-4.0)[1] = NaN"),
        ("y = x * (1 / f32([0, 2]))", "div(1.0, 0.0)[0] = inf"),
        ("y = x + cast(cast(f32([1, 7e4]), f16), f32)", "cast(70000.0)[1] = inf"),
    ];
    for (body, expected) in cases {
        let report = report(&format!("func f(x: f32[2]) -> (y) {{ {body} }}"), &["[1, 2]"]);
        assert_eq!(in_outputs(&report), [expected], "{body}\n{report}");
    }
}

#[test]
fn a_bad_index_is_shown_with_its_place() -> Outcome {
    let cases = [
        ("y = gather(x, i) + gather(x, i * 0)", "gather", "`i`[2] = 3"),
        ("j = i - 1\ny = gather(x, i * 0) + gather(x, j)", "gather", "`j`[1] = -4"),
        ("y = scatter(x, i, x * 2)", "scatter", "`i`[2] = 3"),
    ];
    let inputs = [View::new(&[1_f32, 2.0, 3.0], &[3])?, View::new(&[2_i64, -3, 3], &[3])?];
    for (body, op, index) in cases {
        let graph = parse(&format!("func f(x: f32[n], i: i64[n]) -> (y) {{ {body} }}"))?;
        let failure = Executable::compile(&graph, &CompileOptions::new())?.check(&inputs, &CheckOptions::new());
        let message = failure.unwrap_err().to_string();
        assert!([op, index, "has length 3"].iter().all(|part| message.contains(part)), "{message}");
    }
    Ok(())
}

#[test]
fn one_is_followed_out_of_branches_and_loops() {
    let function = "func f(x: f32[2]) -> (y) {
      last, rows = for i < 4 with v = x {
        root = if i > 0 { yield sqrt(v) } else { yield v }
        yield v - 1, root
      }
      y = rows[1:] * 2
    }";
    let report = report(function, &["[9, 1.5]"]);
    assert_eq!(in_outputs(&report), ["sqrt(-0.5)[1] = NaN"]);
    assert_eq!(
        (&*report.non_finite[0].trips, &report.non_finite[0].output),
        (&[2][..], &Some(("y".into(), vec![1, 1])))
    );
}

#[test]
fn a_callback_runs_once_and_is_blamed_for_its_own() -> Outcome {
    let (sender, calls) = std::sync::mpsc::channel();
    let spoil = Callback::new("spoil", move |_, results| {
        results[0].as_mut_slice::<f32>()?[1] = f32::NAN;
        Ok(sender.send(())?)
    });
    let builder = Builder::new("f");
    let x = builder.input("x", DType::F32, [2]);
    builder.output("y", builder.opaque(&spoil, &[x * x], &[x.ty()])[0] + x);
    let session = Session::from_graph(builder.finish()?, &CompileOptions::new())?;
    let report = session.check(&[("x", View::new(&[1_f32, 2.0], &[2])?)], &[], &CheckOptions::new())?;
    assert_eq!((in_outputs(&report), calls.try_iter().count()), (vec!["opaque()[1] = NaN".into()], 1));
    Ok(())
}

#[test]
fn any_value_of_a_graph_can_be_an_output() -> Outcome {
    let graph = parse("func f(x: f32[2]) -> (y) { hidden = x + 1; unused = x * 3; y = hidden * hidden }")?;
    let (x, session) =
        (numbers::parse(DType::F32, "[1, 2]")?, Session::from_graph(graph.clone(), &CompileOptions::new())?);
    let outputs = session.run(&[("x", (&x).into())], &["unused", "y", "hidden"])?;
    let outputs = outputs.iter().map(|output| output.as_slice::<f32>().unwrap());
    assert_eq!(Vec::from_iter(outputs), [[3.0, 6.0], [4.0, 9.0], [2.0, 3.0]]);
    assert_eq!(interpret(&graph.select_outputs(&["hidden"])?, &[x])?[0].to_vec::<f32>()?, [2.0, 3.0]);
    assert!(graph.select_outputs(&["hiden"]).unwrap_err().message().contains("did you mean `hidden`"));
    Ok(())
}
