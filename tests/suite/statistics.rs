//! Counters, and the reason for each recompile.

use fuselift::{Argument, CompileOptions, Executable, KernelCache, Session, View, ViewMut};

use crate::support::{Outcome, parse};

static ZEROS: [f32; 4096] = [0.0; 4096];

/// The reasons that the second call gives. Each call is a shape and its strides.
fn reasons(body: &str, calls: [([usize; 2], [isize; 2]); 2]) -> Vec<String> {
    let graph = parse(&format!("func f(x: f32[n, m]) -> (y) {{ {body} }}")).unwrap();
    let executable = Executable::compile(&graph, &CompileOptions::new()).unwrap();
    for (shape, strides) in calls {
        executable.call(&[View::strided(&ZEROS, &shape, &strides, 0).unwrap()]).unwrap();
    }
    executable.statistics().recompiles.iter().map(ToString::to_string).collect()
}

#[test]
fn a_recompile_names_what_has_changed() {
    let dense = ([20, 40], [40, 1]);
    let cases = [
        (
            "y = exp(x)",
            [dense, ([20, 40], [80, 2])],
            "kernel 0: `x` is no longer dense along axis 1 (stride(x, 1) is 2,",
        ),
        ("y = exp(x)", [dense, ([20, 40], [50, 1])], "`x` is no longer dense along axis 0"),
        ("y = exp(x)", [([20, 40], [50, 1]), dense], "`x` is now dense along axis 0"),
        ("y = softmax(x)", [dense, ([20, 3], [3, 1])], "a size has changed (m is 3, and the code was for m >= "),
        ("y = cumsum(x, axis=0)", [dense, ([20, 40], [80, 2])], "`x` is no longer dense along axis 1"),
    ];
    let failures = cases.map(|(body, calls, expected)| match &reasons(body, calls)[..] {
        [reason] if reason.contains(expected) => None,
        others => Some(format!("{others:?} lacks {expected}")),
    });
    assert!(failures.iter().all(Option::is_none), "{failures:#?}");
    assert_eq!(reasons("y = exp(x)", [dense, ([21, 41], [41, 1])]), [""; 0]);
}

#[test]
fn misses_are_hits_in_the_cache_or_compiles() -> Outcome {
    let (graph, options) =
        (parse("func f(x: f32[n]) -> (y) { y = x + 1 }")?, CompileOptions::new().cache(KernelCache::new()));
    let [first, second] = [(); 2].map(|()| Executable::compile(&graph, &options).unwrap());
    for executable in [&first, &first, &second] {
        executable.call(&[View::new(&ZEROS, &[4096])?])?;
    }
    second.call_in_place(&[Argument::Output(0)], &mut [ViewMut::new(&mut [0_f32; 64], &[64])?])?;
    let [first, second] = [first, second].map(|executable| executable.statistics());
    assert_eq!([&first, &second].map(|own| (own.misses, own.cache_hits, own.compiles)), [(1, 0, 1), (2, 1, 1)]);
    assert_eq!(second.recompiles[0].reason, "an output now overwrites an input");
    Ok(())
}

#[test]
fn a_session_counts_all_of_its_graphs() -> Outcome {
    let session =
        Session::from_graph(parse("func f(x: f32[n]) -> (y) { h = x + 1; y = h * h }")?, &CompileOptions::new())?;
    for outputs in [["y"], ["h"], ["y"], ["h"]] {
        session.run(&[("x", View::new(&ZEROS, &[4096])?)], &outputs)?;
    }
    let statistics = session.statistics();
    let reasons = Vec::from_iter(statistics.recompiles.iter().map(ToString::to_string));
    assert_eq!((statistics.compiles, reasons), (2, vec!["the graph: other outputs are asked for".to_owned()]));
    Ok(())
}
