//! The interpreter against values that are known without it.

use std::sync::Arc;

use fuselift_ir::{BinaryOp, Builder, DType, Literal, ReduceOp, UnaryOp, interpret};
use half::{bf16, f16};

use crate::{assert_fails, counting, evaluate, function, tensor};

/// Each line is `expression => literal`. The bits must agree, except that any NaN matches another.
#[track_caller]
pub fn check(rows: &str) {
    let show = |literal: Literal| {
        let builder = Builder::new("value");
        let value = builder.constant(literal);
        let value = if value.dtype().is_float() { value.is_nan().select(f64::NAN, value) } else { value };
        builder.output("y", value);
        let canonical = interpret(&builder.finish().unwrap(), &[]).unwrap().remove(0);
        let builder = Builder::new("value");
        builder.output("y", builder.constant(canonical));
        builder.finish().unwrap().to_string()
    };
    for row in rows.trim().lines() {
        let (expression, expected) = row.split_once("=>").unwrap();
        assert_eq!(show(evaluate(expression).unwrap()), show(evaluate(expected).unwrap()), "{row}");
    }
}

#[test]
fn float_edge_cases() {
    check(
        "
        min(f32([[nan], [nan], [nan]]), f32([10]))        => f32([[nan], [nan], [nan]])
        min(f32([-0.0, 0.0]), f32([0.0, -0.0]))           => f32([-0.0, -0.0])
        max(f32([-0.0, 0.0, 1]), f32([0.0, -0.0, nan]))   => f32([0.0, 0.0, nan])
        clamp(f32([nan, -5, 0.5, 5]), 0, 1)               => f32([nan, 0, 0.5, 1])
        sigmoid(f32([-18, 0, -inf, inf, -100]))           => f32([1.5229979e-8, 0.5, 0, 1, 3.8e-44])
        tanh(f32(50))                                     => f32(1)
        pow(f32([-2]), f32([2]))                          => f32([4])
        bf16(0.001) - ((bf16(5) + bf16(0.001)) - bf16(5)) => bf16(0.000999451)
        f32(2396747) * f32(7) - f32(2396747) * f32(7)     => f32(0)
        1 / (ceil(f32(-0.5)) + 0.0)                       => f32(inf)
        (f32(16777216) + 1) * 3                           => f32(50331648)
        round(f32([0.5, 1.5, 2.5, -0.5]))                 => f32([0, 2, 2, -0.0])
        sign(f32([-0.0, -3, 2, nan]))                     => f32([0.0, -1, 1, nan])
        rem(f32([-5, 5, -4, 1]), f32([3, -3, 2, 0]))      => f32([-2, 2, -0.0, nan])
        f32([-5, 5, -4, 4, -1]) % f32([3, -3, 2, -2, inf]) => f32([1, -1, 0.0, -0.0, inf])
        f32([-5, 1, -0.0, 1, -1]) // f32([3, 0.1, 2, 0, inf]) => f32([-2, 9, -0.0, inf, -1])
        f32([nan, 1, 1]) != f32([nan, 1, 2])              => bool([true, false, true])
        f32([nan, 0.0, 1]) <= f32([nan, -0.0, 0])         => bool([false, true, false])
        is_inf(f16([inf, -inf, nan, 65504]))              => bool([true, true, false, false])
        atan2(f64([0.0, -0.0]), f64(-1))                  => f64([3.141592653589793, -3.141592653589793])
        acosh(f64([-1e10, 0.5, 1]))                       => f64([nan, nan, 0])
        ",
    );
}

#[test]
fn each_function_has_its_own_meaning() {
    check(
        "
        sqrt(f32(0.5))  => f32(0.70710677)
        rsqrt(f32(0.5)) => f32(1.4142135)
        exp(f32(0.5))   => f32(1.6487212707)
        expm1(f32(0.5)) => f32(0.6487212707)
        log(f32(0.5))   => f32(-0.6931471806)
        log1p(f32(0.5)) => f32(0.4054651081)
        sin(f32(0.5))   => f32(0.4794255386)
        cos(f32(0.5))   => f32(0.8775825619)
        tan(f32(0.5))   => f32(0.5463024898)
        asin(f32(0.5))  => f32(0.5235987756)
        acos(f32(0.5))  => f32(1.0471975512)
        atan(f32(0.5))  => f32(0.4636476090)
        sinh(f32(0.5))  => f32(0.5210953055)
        cosh(f32(0.5))  => f32(1.1276259652)
        tanh(f32(0.5))  => f32(0.4621171573)
        asinh(f32(0.5)) => f32(0.4812118251)
        acosh(f32(1.5)) => f32(0.9624236501)
        atanh(f32(0.5)) => f32(0.5493061443)
        erf(f32(0.5))   => f32(0.5204998778)
        erfc(f32(0.5))  => f32(0.4795001222)
        floor(f32(-1.5)) * 100 + ceil(f32(1.5)) * 10 + trunc(f32(-1.5)) => f32(-181)
        ",
    );
}

#[test]
fn integer_edge_cases() {
    check(
        "
        i64([[0, 1, 2], [3, 4, 5]]) % i64([16, 16, 16]) => i64([[0, 1, 2], [3, 4, 5]])
        i32(-135) % 360                                 => i32(225)
        i8([-7, 7, -128, 5]) / i8([2, -2, -1, 0])       => i8([-3, -3, -128, 0])
        i8([-7, 7, -128, 5]) // i8([2, -2, -1, 0])      => i8([-4, -4, -128, 0])
        rem(i8([-7, 7, -128, 5]), i8([2, -2, -1, 0]))   => i8([-1, 1, 0, 0])
        i8([-7, 7, -128, 5]) % i8([2, -2, -1, 0])       => i8([1, -1, 0, 0])
        i64(1000) << i64([64, -1, 3])                   => i64([0, 0, 8000])
        i16([-9, -9, 9, -9]) >> i16([16, -1, 16, 1])    => i16([-1, -1, 0, -5])
        u8(200) >> u8([1, 8])                           => u8([100, 0])
        u8(200) + 100                                   => u8(44)
        u64(0xffffffffffffffff) * 0xffffffffffffffff    => u64(1)
        abs(i8([-128, -3])) + -i8([0, -128])            => i8([-128, -125])
        pow(i8([3, 2, -1, -1, 1, 0, 0]), i8([5, -1, -3, -2, -9, 0, -1])) => i8([-13, 0, -1, 1, 1, 1, 0])
        (~u8(1) & 15 | 64) ^ 2                          => u8(76)
        ~bool([true, false]) ^ true                     => bool([true, false])
        u64(0x8000000000000000) > 1                     => bool(true)
        ",
    );
}

#[test]
fn casts() {
    check(
        "
        cast(f32([nan, inf, -inf, -1.9, 127.9, 300]), i8) => i8([0, 127, -128, -1, 127, 127])
        cast(f64([-1, 1e30]), u64)                        => u64([0, 0xffffffffffffffff])
        cast(i32([-1, 256]), u8)                          => u8([255, 0])
        cast(i8(-1), u32)                                 => u32(0xffffffff)
        cast(f32([nan, -0.0, 0.1]), bool)                 => bool([true, false, true])
        cast(i32([256, 0]), bool)                         => bool([true, false])
        cast(bool([true, false]), f16)                    => f16([1, 0])
        cast(f64([65519.9999999, 65520, 1e300]), f16)     => f16([65504, inf, inf])
        bitcast(cast(i64(0x1010000000000001), bf16), u16) => u16(0x5d81)
        bitcast(cast(i64(0x1000001000000001), f32), u32)  => u32(0x5d800001)
        bitcast(f32(-0.0), i32)                           => i32(-2147483648)
        ",
    );
}

#[test]
fn casts_from_f64_to_halves_round_once() {
    type Decode = fn(u16) -> f64;
    let halves: [(DType, u16, Decode); 2] = [
        (DType::F16, 0x7bff, |bits| f16::from_bits(bits).into()),
        (DType::BF16, 0x7f7f, |bits| bf16::from_bits(bits).into()),
    ];
    for (dtype, largest, value_of) in halves {
        let (mut inputs, mut expected) = (Vec::new(), Vec::new());
        for below in 0..largest {
            let tie = (value_of(below) + value_of(below + 1)) / 2.0;
            inputs.extend([tie.next_down(), tie, tie.next_up(), -tie.next_up()]);
            expected.extend([below, below + below % 2, below + 1, (below + 1) | 0x8000]);
        }
        let graph = function(&format!("func f(x: f64[n]) -> y {{ y = bitcast(cast(x, {dtype}), u16) }}"));
        let rounded = interpret(&graph, &[tensor(&inputs, &[inputs.len()])]).unwrap()[0].to_vec::<u16>().unwrap();
        assert!(rounded == expected, "{dtype} rounds wrongly near a tie");
    }
}

#[test]
fn reductions() {
    check(
        "
        argmax(f32([nan, 4.6]))                       => i64(0)
        argmin(f32([1, nan, 0, nan]))                 => i64(1)
        argmax(f32([[1, 3], [3, 3]]), axes=1)         => i64([1, 0])
        argmin(i8([[4, 3], [2, 2]]))                  => i64(2)
        argmax(f32([-0.0, 0.0]))                      => i64(0)
        reduce_max(f32([-0.0, 0.0]))                  => f32(0.0)
        reduce_min(f32([1, nan, 0]))                  => f32(nan)
        sum(broadcast(f16(1), [4096]))                => f16(4096)
        sum(f64([1e100, 1, -1e100]))                  => f64(1)
        sum(f32([inf, 1]))                            => f32(inf)
        sum(u8([200, 100]))                           => u8(44)
        prod(i32([[2, 3], [4, 5]]), axes=0)           => i32([8, 15])
        prod(f32([0.5, 3]))                           => f32(1.5)
        mean(f32([[1, 2], [4, 8]]), axes=-1, keepdims=true) => f32([[1.5], [6]])
        sum(reshape(iota(12), [2, 3, 2]), axes=[0, 2]) => i64([14, 22, 30])
        sum(i64([1, 2]), axes=[])                     => i64([1, 2])
        reduce_max(sum(f32([1, 2, 3, 4])))            => f32(10)
        any(bool([[false, true], [false, false]]), 1) => bool([true, false])
        all(bool([[true, true], [false, true]]), 1)   => bool([true, false])
        sum(f32[0, 10](), axes=1)                     => f32[0]()
        sum(f32[2, 0](), axes=1)                      => f32([0, 0])
        mean(f32[0]())                                => f32(nan)
        prod(f32[0]())                                => f32(1)
        reduce_max(f32[0]())                          => f32(-inf)
        reduce_min(i8[0]())                           => i8(127)
        all(bool[0]()) & ~any(bool[0]())              => bool(true)
        ",
    );
}

#[test]
fn movement() {
    check(
        "
        transpose(reshape(iota(6), [2, -1]))                 => i64([[0, 3], [1, 4], [2, 5]])
        transpose(reshape(iota(6), [1, 2, 3]), [2, 0, 1])    => i64([[[0, 3]], [[1, 4]], [[2, 5]]])
        broadcast(i8([[1], [2]]), [1, 2, 2])                 => i8([[[1, 1], [2, 2]]])
        reshape(iota(12), [3, 2, 2])[::-1, :, 0]             => i64([[8, 10], [4, 6], [0, 2]])
        reshape(iota(12), [3, 2, 2])[1, ..., -1]             => i64([5, 7])
        concat([i8([[1], [2]]), i8[2, 0](), i8([[3, 4], [5, 6]])], axis=-1) => i8([[1, 3, 4], [2, 5, 6]])
        pad(i8([[1, 2]]), [1, 0], [0, 1], 9)                 => i8([[9, 9, 9], [1, 2, 9]])
        pad(bool[0](), [1], [1])                             => bool([false, false])
        gather(i8([[1, 2, 3], [4, 5, 6]]), i32([[-1], [0]]), axis=1) => i8([[[3], [1]], [[6], [4]]])
        gather(i8([[1, 2], [3, 4]]), u8(1))                  => i8([3, 4])
        squeeze(expand_dims(i8([1, 2]), [0, -1]), 0)         => i8([[1], [2]])
        select(bool([[true], [false]]), i8([1, 2]), 0)       => i8([[1, 2], [0, 0]])
        ",
    );
    assert_fails(evaluate("gather(i8([1, 2]), 2)"), "the index 2 is out of range");
    assert_fails(evaluate("gather(i8([1, 2]), -3)"), "the index -3 is out of range");
    assert_fails(evaluate("gather(i8([1, 2]), u64(0xffffffffffffffff))"), "out of range");
}

#[test]
fn every_op_runs_on_every_dtype_that_it_accepts() {
    let patterns: Vec<u8> = [0, 1, 0x7f, 0x80, 0xff].iter().flat_map(|&byte| [byte; 8]).collect();
    for &dtype in DType::ALL {
        let count = patterns.len() / dtype.size();
        let builder = Builder::new("all");
        let x = builder.input("x", dtype, [count]);
        let unary = UnaryOp::ALL.iter().filter(|op| op.accepts(dtype)).map(|&op| x.unary(op));
        let binary = BinaryOp::ALL.iter().filter(|op| op.accepts(dtype)).map(|&op| x.expand_dims(&[1]).binary(op, x));
        let reduced = ReduceOp::ALL.iter().filter(|op| op.accepts(dtype)).map(|&op| x.reduce(op, &[0], false));
        for (position, value) in
            unary.chain(binary).chain(reduced).chain(DType::ALL.iter().map(|&to| x.cast(to))).enumerate()
        {
            builder.output(&format!("y{position}"), value);
        }
        let graph = builder.finish().unwrap();
        crate::check_round_trip(&graph);
        let results = interpret(&graph, &[Literal::from_bytes(dtype, &[count], patterns.clone()).unwrap()]).unwrap();
        assert!(results.iter().map(Literal::ty).eq(graph.signature().outputs.iter().map(|output| output.ty.clone())));
    }
}

#[test]
fn inputs_are_checked() {
    let graph = function("func f(a: i64[n + 1], b: i64[n, 2]) -> (a, b) {}");
    let inputs = [counting(&[4]), counting(&[3, 2])];
    assert_eq!(interpret(&graph, &inputs).unwrap(), inputs);
    assert_fails(interpret(&graph, &inputs[..1]), "takes 2 inputs, but 1 were given");
    assert_fails(
        interpret(&graph, &[counting(&[3]), counting(&[3, 2])]),
        "`a` must be i64[n + 1] (with n = 3), but is i64[3]",
    );
    assert_fails(interpret(&graph, &[counting(&[4]), counting(&[3, 3])]), "`b` must be i64[n, 2], but is i64[3, 3]");
    assert_fails(interpret(&graph, &[tensor(&[1f32], &[1]), counting(&[0, 2])]), "but is f32[1]");
}

#[test]
fn literals_share_unaligned_bytes_and_check_their_size() {
    let storage = Arc::new([&[9u8][..], &1.5f32.to_ne_bytes()].concat());
    let literal = Literal::from_shared(DType::F32, &[1], storage.clone(), 1..5).unwrap();
    assert_eq!(literal.to_vec::<f32>().unwrap(), [1.5]);
    assert_eq!(literal.clone().bytes().as_ptr(), storage[1..].as_ptr());
    assert_fails(literal.to_vec::<i32>(), "cannot read f32[1] as i32");
    assert_fails(Literal::from_shared(DType::F32, &[1], storage, 2..6), "outside a buffer of 5");
    assert_fails(Literal::from_slice(&[1u8, 2], &[3]), "takes 3 bytes, but 2 were given");

    let truths = Literal::from_bytes(DType::Bool, &[2], vec![0, 7]).unwrap();
    assert_eq!(truths.to_vec::<bool>().unwrap(), [false, true]);
    let graph = function("func f(x: bool[2]) -> y { y = cast(x, u8) }");
    assert_eq!(interpret(&graph, &[truths]).unwrap(), [tensor(&[0u8, 1], &[2])]);
}
