//! Symbolic sizes: the constraints must admit exactly the calls that NumPy would.

use fuselift_ir::{Builder, DType, Dim, Graph, Literal, Slice, interpret};

use crate::{assert_fails, check_round_trip, counting, function, tensor};

fn run(graph: &Graph, inputs: &[Literal]) -> Option<Vec<i64>> {
    Some(interpret(graph, inputs).ok()?[0].to_vec().unwrap())
}

/// `list(range(length))[start:stop:step]`
fn python_slice(length: i64, start: Option<i64>, stop: Option<i64>, step: i64) -> Vec<i64> {
    let (low, high) = if step > 0 { (0, length) } else { (-1, length - 1) };
    let place = |bound: i64| if bound < 0 { bound + length } else { bound }.clamp(low, high);
    let (first, end) = if step > 0 { (low, high) } else { (high, low) };
    let (first, end) = (start.map_or(first, place), stop.map_or(end, place));
    let walk = std::iter::successors(Some(first), |at| at.checked_add(step));
    walk.take_while(|&at| if step > 0 { at < end } else { at > end }).collect()
}

const BOUNDS: [i64; 9] = [i64::MIN, -6, -3, -1, 0, 1, 2, 5, i64::MAX];
const STEPS: [i64; 6] = [-9, -2, -1, 1, 2, 3];

#[test]
fn slices_of_static_and_symbolic_axes_follow_python() {
    let bounds = || BOUNDS.into_iter().map(Some).chain([None]);
    for (start, stop) in bounds().flat_map(|start| bounds().map(move |stop| (start, stop))) {
        for step in STEPS.into_iter().chain([i64::MIN, i64::MAX]) {
            let sliced = |size: Dim| {
                let builder = Builder::new("f");
                let slice = Slice::new(start.map(Dim::from), stop.map(Dim::from)).step_by(step);
                builder.output("y", builder.input("x", DType::I64, [size]).slice([slice]));
                builder.finish().unwrap()
            };
            let symbolic = sliced("n".into());
            check_round_trip(&symbolic);
            for length in 0..7 {
                let (x, expected) = ([counting(&[length])], Some(python_slice(length as i64, start, stop, step)));
                assert_eq!(run(&symbolic, &x), expected, "{symbolic}");
                assert_eq!(run(&sliced(length.into()), &x), expected, "{start:?}:{stop:?}:{step} of {length}");
            }
        }
    }
}

#[test]
fn slices_with_host_bounds_follow_python() {
    let graph = function("func f(x: i64[n], s: i64[3] = [start, stop, step]) -> y { y = x[start:stop:step] }");
    for (start, stop) in BOUNDS.into_iter().flat_map(|start| BOUNDS.map(|stop| (start, stop))) {
        for (step, length) in STEPS.into_iter().flat_map(|step| [0, 1, 4].map(|length| (step, length))) {
            let got = run(&graph, &[counting(&[length]), tensor(&[start, stop, step], &[3])]);
            assert_eq!(got, Some(python_slice(length as i64, Some(start), Some(stop), step)), "{start}:{stop}:{step}");
        }
    }
    assert_fails(interpret(&graph, &[counting(&[3]), tensor(&[0i64, 3, 0], &[3])]), "must not be 0");
}

#[test]
fn a_raw_slice_runs_only_within_its_operand() {
    let graph = function("func f(x: i64[n], s: i64[3] = [a, b, c]) -> y { y = slice(x, [a], [b], [c]) }");
    for (start, step) in (-2..6).flat_map(|start| (-3..4).map(move |step| (start, step))) {
        for (count, length) in [-1, 1, 2, 3, 5].into_iter().flat_map(|count| (0..5).map(move |length| (count, length)))
        {
            let taken: Vec<i64> = (0..count).map(|at| start + at * step).collect();
            let is_valid = count > 0 && step != 0 && taken.iter().all(|at| (0..length).contains(at));
            let got = run(&graph, &[counting(&[length as usize]), tensor(&[start, step, count], &[3])]);
            assert_eq!(got, is_valid.then_some(taken), "{start}, {step}, {count} of {length}");
        }
    }
}

#[test]
fn stencils_agree_on_their_sizes_without_constraints() {
    let graph =
        function("func f(x: f32[n]) -> y { d = x[1:] - x[:-1]; y = d[1:] + d[:-1] + x[2:] + x[1:-1] + x[::-1][:-2] }");
    assert_eq!(graph.signature().outputs[0].ty.to_string(), "f32[max(0, n - 2)]");
    assert_eq!(graph.signature().constraints, []);
    assert!(!graph.to_string().contains("broadcast"), "{graph}");
}

#[test]
fn symbolic_sizes_broadcast_as_in_numpy() {
    let graph = function("func f(a: i64[k], b: i64[m], c: i64[n]) -> y { y = a + b + c + a }");
    for sizes in (0..64).map(|digits| [digits % 4, digits / 4 % 4, digits / 16]) {
        let common = sizes.into_iter().find(|&size| size != 1).unwrap_or(1);
        let weight: i64 = sizes.iter().zip([2, 1, 1]).map(|(&size, uses)| if size == 1 { 0 } else { uses }).sum();
        let expected = sizes
            .iter()
            .all(|&size| size == 1 || size == common)
            .then(|| (0..common as i64).map(|at| at * weight).collect());
        assert_eq!(run(&graph, &sizes.map(|size| counting(&[size]))), expected, "{sizes:?}");
    }
    let graph = function("func f(a: i64[n]) -> y { y = a + iota(3) }");
    assert_eq!(run(&graph, &[tensor(&[5i64], &[1])]), Some(vec![5, 6, 7]));
    assert_fails(interpret(&graph, &[counting(&[2])]), "the size n must be 1 or 3 (with n = 2)");
}

#[test]
fn broadcast_sizes_do_not_grow_along_a_chain() {
    let chain = |steps| function(&format!("func f(a: f32[m], b: f32[n]) -> y {{ y = a{} }}", " + b + a".repeat(steps)));
    assert_eq!(chain(1).signature(), chain(300).signature());
}

#[test]
fn broadcasting_with_a_shape_checks_that_shape_too() {
    let builder = Builder::new("expand");
    let (x, shape) = (builder.input("x", DType::I64, [3]), builder.input("shape", DType::I32, [1]));
    builder.output("y", x.broadcast_with(shape.host_values()));
    let graph = builder.finish().unwrap();
    check_round_trip(&graph);
    for size in -1..5 {
        assert_eq!(run(&graph, &[counting(&[3]), tensor(&[size], &[1])]).is_some(), size == 1 || size == 3, "{size}");
    }
}

#[test]
fn what_cannot_be_proved_is_checked_at_run_time() {
    let rows = [
        ("reshape(x, [-1, 2])", [3, 2], [3, 3], "same number of elements"),
        ("concat([x, transpose(x)])", [2, 2], [2, 3], "of axis 1 must be equal"),
        ("argmax(x, 1)", [0, 1], [1, 0], "must not be empty"),
        ("iota(n - m)", [2, 2], [3, 2], "must not be negative"),
        ("pad(x, [0, m - n], [0, n])", [2, 2], [1, 2], "must not be negative"),
        ("squeeze(x, 0)", [1, 0], [2, 0], "must have size 1"),
        ("x[:, -2]", [1, 2], [1, 1], "must lie within axis 1"),
        ("x; require m < n, \"too tall\"", [1, 2], [2, 2], "too tall (with m = 2, n = 2)"),
    ];
    for (body, good, bad, expected) in rows {
        let graph = function(&format!("func f(x: i64[m, n]) -> y {{ y = {body} }}"));
        interpret(&graph, &[counting(&good)]).unwrap();
        assert_fails(interpret(&graph, &[counting(&bad)]), expected);
    }
}

#[test]
fn a_provable_reshape_adds_no_constraint() {
    let graph = function("func f(x: f32[b, s, 12]) -> y { y = reshape(reshape(x, [b, -1, 3, 4]), [-1, 6]) }");
    assert_eq!(graph.signature().outputs[0].ty.to_string(), "f32[2*b*s, 6]");
    assert_eq!(graph.signature().constraints, []);
}
