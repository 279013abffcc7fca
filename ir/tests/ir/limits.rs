//! Inputs at and beyond the documented limits.

use fuselift_ir::{Builder, DType, ErrorKind, GradientOptions, MAX_NODES, Trip, Value, interpret, parse};

use crate::{check_round_trip, counting, function, tensor};

fn on_a_small_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(2 << 20).spawn(test).unwrap().join().unwrap();
}

#[track_caller]
fn assert_over_limit<T>(result: fuselift_ir::Result<T>, expected: &str) {
    let error = result.err().expect("it is within the limits");
    assert!(error.kind() == ErrorKind::OverLimit && error.message().contains(expected), "{error:?}");
}

#[test]
fn a_long_chain_needs_no_deep_stack() {
    on_a_small_stack(|| {
        let text = format!("func f(x: i64[n]) -> y {{ y = x{} }}", " + x".repeat(100_000));
        let graph = function(&text);
        assert_eq!(interpret(&graph, &[counting(&[2])]).unwrap(), [tensor(&[0i64, 100_001], &[2])]);
    });
}

#[test]
fn nesting_stops_at_its_limit() {
    on_a_small_stack(|| {
        for (open, close) in [("(", ")"), ("sin(", ")"), ("-", ""), ("x ** ", ""), ("clamp(x, 0, x + x * ", ")")] {
            let text =
                |depth| format!("func f(x: f32[2]) -> y {{ y = {}x{} }}", open.repeat(depth), close.repeat(depth));
            check_round_trip(&parse(&text(200)).unwrap().functions()[0]);
            assert_over_limit(parse(&text(201)), "limit of 200 levels");
        }
        for (start, open) in [("iota(", "("), ("iota(", "min("), ("iota(", "-"), ("f32(", "["), ("", "concat([")] {
            assert_over_limit(parse(&format!("func f() -> y {{ y = {start}{}", open.repeat(10_000))), "limit of 200");
        }
    });
}

#[test]
fn nodes_stop_at_their_limit() {
    let builder = Builder::new("f");
    let last = (1..MAX_NODES).fold(builder.input("x", DType::F32, [1]), |x, _| -x);
    builder.take_error().unwrap();
    builder.output("y", -last);
    assert_over_limit(builder.finish(), "limit of 1000000 nodes");
}

#[test]
fn sizes_stop_at_their_limits() {
    let with_input = |ty: &str, body: &str| parse(&format!("func f(x: {ty}) -> x {{ {body} }}"));
    with_input(&format!("f32[{}]", "1,".repeat(16)), "").unwrap();
    assert_over_limit(with_input(&format!("f32[{}]", "1,".repeat(17)), ""), "limit on rank is 16");
    assert_over_limit(with_input(&format!("f32[{}]", "1,".repeat(9)), "x = gather(x, cast(x, i32))"), "rank is 16");
    assert_over_limit(with_input("f32[4294967296, 4294967296]", ""), "bytes in a tensor");
    assert_over_limit(with_input("u8[4611686018427387904]", "x = cast(x, f32)"), "bytes in a tensor");
    assert_over_limit(with_input("f32[n]", "x = iota(n * 9223372036854775807 * 2)"), "limit of 64 bits");
    assert_over_limit(with_input("i64[2000] = [a]", ""), "limit of 1024 values");
}

#[test]
fn the_builder_has_the_limits_of_the_text() {
    let build = |make: &dyn for<'b> Fn(Value<'b>) -> Value<'b>| {
        let builder = Builder::new("f");
        builder.output("y", make(builder.input("x", DType::F32, ["n"])));
        builder.finish()
    };
    fn nested(x: Value<'_>, levels: usize) -> Value<'_> {
        if levels == 0 { -x } else { x.builder().branch("n", || vec![nested(x, levels - 1)], || vec![x])[0] }
    }
    build(&|x| nested(x, 200)).unwrap();
    assert_over_limit(build(&|x| nested(x, 201)), "limit of 200 levels");
    assert_over_limit(build(&|x| x.broadcast_to([1; 17])), "limit on rank is 16");
    assert_over_limit(build(&|x| x.broadcast_to([i64::MAX, 1])), "bytes in a tensor");
}

#[test]
fn a_huge_result_is_an_error() {
    let graph = function("func f(s: i64 = [n]) -> y { y = broadcast(u8(1), [n, n]) }");
    assert_over_limit(interpret(&graph, &[tensor(&[1i64 << 31], &[])]), "out of memory");
    assert_over_limit(interpret(&graph, &[tensor(&[1i64 << 32], &[])]), "bytes in a tensor");
}

#[test]
fn a_size_that_steers_must_not_overflow() {
    let holds = "n <= 9223372036854775807";
    for y in [
        format!("if {holds} {{ yield x }} else {{ yield -x }}"),
        format!("for i < 2 with v = x {{ yield v while {holds} }}"),
    ] {
        assert_over_limit(parse(&format!("func f(x: f32[n]) -> y {{ y = {y} }}")), "limit of 64 bits");
    }
    let builder = Builder::new("f");
    builder.repeat(usize::MAX, &[builder.input("x", DType::F32, [1])], |_, last| Trip::new(last));
    assert_over_limit(builder.finish(), "limit of 64 bits");
}

#[test]
fn a_limit_in_the_middle_of_an_expansion_is_an_error() {
    let text = "func f(x: u8[2, 2], i: u8[2, 1152921504606846976]) -> y { y = take_along_axis(x, i, axis=1) }";
    assert_over_limit(parse(text), "bytes in a tensor");
    let ones = "1, ".repeat(14);
    for text in [
        format!("func f(x: f32[n, {ones} 2]) -> y {{ y = broadcast(x, [3, {ones} 2]) }}"),
        format!("func f(x: f32[{ones} 8]) -> y {{ y = window(x, 2, axis=-1, stride=2) }}"),
    ] {
        assert_over_limit(function(&text).gradient(&GradientOptions::new()), "limit on rank is 16");
    }
}
