//! Matrix products and convolutions, against their definitions written as plain loops.

use fuselift_ir::{Builder, ConvOptions, DType, Literal, interpret};

use crate::{assert_fails, check_round_trip, evaluate, tensor};

#[test]
fn matmul_follows_numpy() {
    let matrix = "i32([[1, 2, 3], [4, 5, 6]])";
    let product = |expression: String| evaluate(&expression).unwrap();
    assert_eq!(product(format!("{matrix} @ transpose({matrix})")), tensor(&[14, 32, 32, 77], &[2, 2]));
    assert_eq!(product(format!("{matrix} @ i32([1, 0, -1])")), tensor(&[-2, -2], &[2]));
    assert_eq!(product(format!("i32([1, -1]) @ {matrix}")), tensor(&[-3, -3, -3], &[3]));
    assert_eq!(product("i32([1, 2]) @ i32([3, 4])".into()), tensor(&[11], &[]));
    assert_eq!(product(format!("i32([[[1, 0]], [[0, 2]]]) @ {matrix}")), tensor(&[1, 2, 3, 8, 10, 12], &[2, 1, 3]));
    assert_eq!(product("i8([100, 100]) @ i8([2, 1])".into()), tensor(&[44_i8], &[]));
    assert_eq!(product("f32[2, 0]() @ f32[0, 1]()".into()), tensor(&[0.0_f32, 0.0], &[2, 1]));
}

#[test]
fn mismatched_operands_are_named() {
    let built = |build: for<'b> fn(fuselift_ir::Value<'b>, fuselift_ir::Value<'b>) -> fuselift_ir::Value<'b>,
                 a: &[usize],
                 b: &[usize]| {
        let builder = Builder::new("f");
        let (a, b) = (builder.input("a", DType::F32, a.to_vec()), builder.input("b", DType::F32, b.to_vec()));
        builder.output("y", build(a, b));
        builder.finish()
    };
    assert_fails(built(|a, b| a.matmul(b), &[2, 3], &[4, 5]), "matmul(f32[2, 3], f32[4, 5]): the inner sizes");
    assert_fails(built(|a, b| a.matmul(b), &[2, 3], &[1, 5]), "the inner sizes");
    assert_fails(built(|a, b| a.matmul(b), &[2, 1, 3], &[3, 3, 5]), "the batch axes");
    assert_fails(built(|a, b| a.matmul(b), &[], &[3]), "has no axis");
    assert_fails(built(|a, b| a.conv(b, &ConvOptions::new()), &[1, 3, 8], &[4, 2, 3]), "the channels must agree");
    assert_fails(built(|a, b| a.conv(b, &ConvOptions::new()), &[1, 3, 1], &[4, 3, 3]), "negative");
    assert_fails(built(|a, b| a.conv(b, &ConvOptions::new().groups(2)), &[1, 4, 8], &[3, 2, 3]), "divide the outputs");
    assert_fails(built(|a, b| a.conv(b, &ConvOptions::new().strides([0])), &[1, 2, 8], &[3, 2, 3]), "positive");
    assert_fails(
        built(|a, b| a.conv_transpose(b, &ConvOptions::new().strides([1, 1])), &[1, 2, 8], &[2, 2, 3]),
        "2 strides",
    );
    assert_fails(built(|a, b| a.conv_transpose(b, &ConvOptions::new()), &[1, 3, 8], &[2, 2, 3]), "the channels");
}

/// Every index of a shape, in row-major order.
fn indices(shape: &[usize]) -> Vec<Vec<usize>> {
    shape.iter().fold(vec![Vec::new()], |outer, &size| {
        outer.iter().flat_map(|index| (0..size).map(move |last| [index.as_slice(), &[last]].concat())).collect()
    })
}

fn position(shape: &[usize], index: &[i64]) -> Option<usize> {
    let step =
        |outer: usize, (&size, &at): (&usize, &i64)| (0..size as i64).contains(&at).then(|| outer * size + at as usize);
    shape.iter().zip(index).try_fold(0, step)
}

#[test]
fn convolutions_of_every_geometry() {
    let rng = &mut fastrand::Rng::with_seed(3);
    for case in 0..120 {
        let (is_transposed, axes) = (case % 2 == 1, rng.usize(1..=if case < 100 { 2 } else { 3 }));
        let (groups, inputs, outputs) = (rng.usize(1..3), rng.usize(1..3), rng.usize(1..3));
        let mut each = |low: i64, high: i64| Vec::from_iter((0..axes).map(|_| rng.i64(low..=high)));
        let (strides, dilations, kernel, sizes) = (each(1, 3), each(1, 2), each(1, 3), each(5, 6));
        let [before, after] = [(); 2].map(|()| each(-i64::from(is_transposed), 2));
        let with = |first: usize, second: usize, rest: &[i64]| {
            Vec::from_iter([first, second].into_iter().chain(rest.iter().map(|&size| size as usize)))
        };
        let x_shape = with(2, groups * inputs, &sizes);
        let w_shape = if is_transposed {
            with(groups * inputs, outputs, &kernel)
        } else {
            with(groups * outputs, inputs, &kernel)
        };
        let [x, w] = [&x_shape, &w_shape].map(|shape| Vec::from_iter(indices(shape).iter().map(|_| rng.i64(-9..10))));

        let builder = Builder::new("f");
        let spatial = (0..axes).map(|axis| fuselift_ir::Dim::named(&format!("s{axis}")));
        let input = builder.input("x", DType::I64, ["n".into(), x_shape[1].into()].into_iter().chain(spatial));
        let weights = builder.constant(tensor(&w, &w_shape));
        let padding = before.iter().copied().zip(after.iter().copied());
        let options =
            ConvOptions::new().strides(strides.clone()).dilations(dilations.clone()).padding(padding).groups(groups);
        builder.output(
            "y",
            if is_transposed { input.conv_transpose(weights, &options) } else { input.conv(weights, &options) },
        );
        let graph = builder.finish().unwrap();
        check_round_trip(&graph);
        let found: Literal = interpret(&graph, &[tensor(&x, &x_shape)]).unwrap().remove(0);

        let length = |k: usize| match (kernel[k] - 1) * dilations[k] + 1 {
            span if is_transposed => (sizes[k] - 1) * strides[k] + span - before[k] - after[k],
            span => (sizes[k] + before[k] + after[k] - span) / strides[k] + 1,
        };
        let y_shape = with(2, groups * outputs, &Vec::from_iter((0..axes).map(length)));
        let mut y = vec![0; y_shape.iter().product()];
        // The transposed form has the same pairs of elements, with the roles of x and y swapped.
        let (small, large, channels) =
            if is_transposed { (&x_shape, &y_shape, inputs) } else { (&y_shape, &x_shape, outputs) };
        for (small_at, index) in indices(small).iter().enumerate() {
            let taps = indices(&w_shape[1..]);
            for (tap_at, tap) in taps.iter().enumerate() {
                let spatial =
                    (0..axes).map(|k| index[2 + k] as i64 * strides[k] + tap[1 + k] as i64 * dilations[k] - before[k]);
                let channel = index[1] / channels * w_shape[1] + tap[0];
                let far = Vec::from_iter([index[0] as i64, channel as i64].into_iter().chain(spatial));
                let Some(large_at) = position(large, &far) else { continue };
                let (x_at, y_at) = if is_transposed { (small_at, large_at) } else { (large_at, small_at) };
                y[y_at] += x[x_at] * w[index[1] * taps.len() + tap_at];
            }
        }
        assert_eq!(found, tensor(&y, &y_shape), "{graph}");
    }
}

#[test]
fn sums_of_huge_integer_products_wrap() {
    // Each product is just below 2^127, so adding it to the last one's low bits passes that.
    let factors = "u64([1, 13043817825332782212]) @ u64([0xffffffffffffffff, 13043817825332782212])";
    let expected = 13043817825332782212_u64.wrapping_pow(2).wrapping_sub(1);
    assert_eq!(crate::evaluate(factors).unwrap(), crate::tensor(&[expected], &[]));
}
