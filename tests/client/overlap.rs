//! Outputs that overlap inputs.

use std::sync::atomic::Ordering::Relaxed;

use fuselift::{Argument, Backend, CompileOptions, DType, ErrorKind, Executable, Threads, View, ViewMut};

use crate::support::*;

/// Checks a function of one f32 input in place, on two back ends. Returns whether the input was copied.
fn is_copied(body: &str, shape: &[usize]) -> bool {
    let text = format!("func f(x: f32[{}]) -> (y) {{ {body} }}", ["a", "b", "c"][..shape.len()].join(", "));
    let copied = [Backend::Auto, Backend::Cranelift].map(|backend| {
        let (client, ledger) = Ledger::client(Threads::Own(2));
        let loaded = client.compile_with(&graph(&text)).options(&CompileOptions::new().backend(backend)).finish();
        let executable = loaded.unwrap().executable().unwrap();
        let mut elements: Vec<f32> = (0..shape.iter().product()).map(|at: usize| (at as f32).sin()).collect();
        let mut expected = elements.clone();
        let inputs = [View::new(&elements, shape).unwrap()];
        executable.call_into(&inputs, &mut [ViewMut::new(&mut expected, shape).unwrap()]).unwrap();
        let apart = ledger.blocks.swap(0, Relaxed);
        executable.call_in_place(&[Argument::Output(0)], &mut [ViewMut::new(&mut elements, shape).unwrap()]).unwrap();
        assert!(elements == expected, "{body} on {shape:?} with {backend:?}");
        ledger.blocks.load(Relaxed) > apart
    });
    assert_eq!(copied[0], copied[1]);
    copied[0]
}

#[test]
fn elementwise_outputs_overwrite_their_inputs_at_every_length() {
    let executable = Executable::compile(&graph(INCREMENT), &CompileOptions::new()).unwrap();
    for length in (0..=131).chain([LARGE + 3]) {
        let mut elements = counting(length + 1);
        let output = ViewMut::new(&mut elements[..length], &[length]).unwrap();
        executable.call_in_place(&[Argument::Output(0)], &mut [output]).unwrap();
        assert!(elements[..length] == counting(length + 1)[1..] && elements[length] == length as f32, "{length}");
    }
    assert!(!is_copied("y = tanh(x) * x + 1", &[7, 45]));
    assert_fails(executable.call_in_place(&[Argument::Output(0)], &mut []), ErrorKind::InvalidInput, "is output 0");
}

#[test]
fn row_wise_outputs_overwrite_their_inputs() {
    for shape in [[1, 1], [37, 3], [19, 21], [300, 45], [3, 4995], [2, 300_001]] {
        for axis in [0, 1] {
            assert!(!is_copied(&format!("y = softmax(x, axes=[{axis}])"), &shape));
            let centred = format!("c = x - mean(x, axes=[{axis}], keepdims=true)");
            assert!(!is_copied(&format!("{centred}\n y = c * sum(c * c, axes=[{axis}], keepdims=true)"), &shape));
        }
    }
}

#[test]
fn an_input_that_is_read_elsewhere_is_copied() {
    for body in ["y = x[::-1]", "y = x + x[::-1]", "y = x - x[:1]", "y = transpose(x, [1, 0])"] {
        assert!(is_copied(body, &[45, 45]), "{body}");
    }
}

#[test]
fn an_executable_tells_which_inputs_it_can_overwrite() {
    let text = "func f(a: f32[n], b: f32[n]) -> (y) { y = a + b[::-1] }";
    let executable = Executable::compile(&graph(text), &CompileOptions::new()).unwrap();
    let answers = [(0, 0), (1, 0), (2, 0), (0, 1)].map(|(input, output)| executable.can_overwrite(input, output));
    assert_eq!(answers, [true, false, false, false]);
}

#[test]
fn an_output_that_is_stored_before_the_last_read_does_not_destroy_the_input() {
    let text = "func f(x: f32[m, n]) -> (h, y) { h = x + 1\n y = h - reduce_max(h, axes=[1], keepdims=true) }";
    for fuse in [true, false] {
        let executable = Executable::compile(&graph(text), &CompileOptions::new().fuse(fuse)).unwrap();
        for overwritten in [0, 1] {
            let mut results = [counting(90), counting(90)];
            let mut outputs = results.each_mut().map(|result| ViewMut::new(result, &[2, 45]).unwrap());
            executable.call_in_place(&[Argument::Output(overwritten)], &mut outputs).unwrap();
            assert_eq!(results, [counting(91)[1..].to_vec(), (0..90).map(|at| (at % 45 - 44) as f32).collect()]);
        }
    }
}

/// Runs `y = x + 1` within one array, from and to these offsets and strides.
fn shifted(
    backend: Backend,
    elements: &mut [f32],
    shape: [usize; 2],
    from: (usize, [isize; 2]),
    to: (usize, [isize; 2]),
) {
    let increment = graph("func f(x: f32[m, n]) -> (y) { y = x + 1 }");
    let executable = Executable::compile(&increment, &CompileOptions::new().backend(backend)).unwrap();
    let start = elements.as_mut_ptr();
    // SAFETY: both views lie in `elements`, and only this call uses them.
    let (input, output) = unsafe {
        let input = View::from_raw_parts(DType::F32, start.add(from.0).cast(), &shape, &from.1);
        (input.unwrap(), ViewMut::from_raw_parts(DType::F32, start.add(to.0).cast(), &shape, &to.1).unwrap())
    };
    executable.call_into(&[input], &mut [output]).unwrap();
}

#[test]
fn any_overlap_of_raw_views_gives_what_a_copy_would() {
    for backend in [Backend::Auto, Backend::Cranelift, Backend::Interpreter] {
        let mut rows = [1.0, 1.0, 2.0, 2.0, 3.0, 3.0];
        shifted(backend, &mut rows, [2, 2], (0, [2, 1]), (2, [2, 1]));
        assert_eq!(rows, [1.0, 1.0, 2.0, 2.0, 3.0, 3.0]);

        let places =
            [(0, [21, 1]), (1, [21, 1]), (21, [21, 1]), (62, [-21, -1]), (0, [1, 3]), (0, [42, 2]), (1, [42, 2])];
        for (from, to) in places.iter().chain(&[(5, [0, 1]), (9, [0, 0])]).flat_map(|&from| places.map(|to| (from, to)))
        {
            let (mut elements, mut expected) = (counting(130), counting(130));
            for at in 0..63 {
                let [from, to] =
                    [from, to].map(|(start, [row, column])| start as isize + at / 21 * row + at % 21 * column);
                expected[to as usize] = from as f32 + 1.0;
            }
            shifted(backend, &mut elements, [3, 21], from, to);
            assert_eq!(elements, expected, "from {from:?} to {to:?} with {backend:?}");
        }
    }
}

#[test]
fn an_output_with_one_value_a_row_does_not_destroy_what_the_row_still_reads() {
    for (axis, scale) in [(1, "m, 1"), (0, "1, n")] {
        let text = format!(
            "func f(x: f32[m, n], scale: f32[{scale}]) -> (total, y) {{
                total = sum(x, axes=[{axis}], keepdims=true)
                y = (x - total) * scale
            }}"
        );
        let executable = Executable::compile(&graph(&text), &CompileOptions::new()).unwrap();
        for shape in [[3, 5], [37, 45], [1, 300_001], [300_001, 2], [9, 5000], [5000, 9]] {
            let (x, mut rows) = (vec![1.0_f32; shape[0] * shape[1]], shape);
            rows[axis] = 1;
            let (mut scale, mut y) = (vec![2.0_f32; rows[0] * rows[1]], x.clone());
            let inputs = [View::new(&x, &shape).unwrap().into(), Argument::Output(0)];
            let mut outputs = [ViewMut::new(&mut scale, &rows).unwrap(), ViewMut::new(&mut y, &shape).unwrap()];
            executable.call_in_place(&inputs, &mut outputs).unwrap();
            let total = shape[axis] as f32;
            assert!(scale.iter().all(|&sum| sum == total), "{shape:?} along {axis}");
            assert!(y.iter().all(|&y| y == (1.0 - total) * 2.0), "{shape:?} along {axis}");
        }
    }
}
