//! Sweeps formulas over sizes, ranks, axes, layouts and dtypes, to show where speed falls off.
//!
//! `cargo bench --bench sweep -- softmax` runs the lines whose titles contain the word. Each figure
//! is nanoseconds for an element of the first input, on one thread, with all sizes symbolic.

use std::hint::black_box;
use std::time::{Duration, Instant};

use fuselift::{CompileOptions, DType, Executable, Tensor, View, parse};

/// Large enough to hide a call's overhead, and small enough for the last-level cache.
const ELEMENTS: usize = 1 << 18;
const TIME_FOR_A_CASE: Duration = Duration::from_millis(15);

/// A formula of `x` and `y`, which have one dtype, shape and layout.
#[derive(Clone)]
struct Case {
    formula: String,
    dtype: DType,
    shape: Vec<usize>,
    /// The axes from the outermost in memory to the innermost.
    order: Vec<usize>,
    /// The stride of the innermost.
    step: isize,
}

fn main() {
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let row_formulas =
        ["x * y[:1] + 1", "sum(x * y, 1)", "reduce_max(x, 1)", "argmax(x, 1)", "softmax(x)", "layer_norm(x)"];
    let column_formulas = ["sum(x * y, 0)", "softmax(x, 0)", "layer_norm(x, axes=0)", "transpose(x) * 2"];
    let index_formulas = ["x[:, 1:] - x[:, :-1]", "pad(x, [1, 1], [1, 1])", "concat([x, y], 1)", "x[:, ::-1] + y"];
    let lengths = [1, 2, 3, 4, 5, 7, 8, 13, 21, 64, 100, 513, 4995, 65536];
    let formulas = [&row_formulas[..], &column_formulas, &index_formulas].concat();
    table("row length", &filter, &formulas, &lengths, |formula, &length| {
        Case::new(formula, &[ELEMENTS / length, length])
    });

    let formulas =
        ["sum(x, 1)", "softmax(x, 1)", "sum(x, [0, 2])", "transpose(x, [0, 2, 1])", "transpose(x, [1, 0, 2])"];
    let shapes = [[3, 3], [3, 21], [21, 3], [7, 7], [21, 21], [500, 3], [3, 500], [64, 64], [499, 21], [21, 4995]];
    table("last two of three axes", &filter, &formulas, &shapes, |formula, &[middle, last]| {
        Case::new(formula, &[ELEMENTS / (middle * last), middle, last])
    });

    let formulas = ["x * y + 1", "sum(x * y)", "transpose(x) + 1"];
    table("rank", &filter, &formulas, &[1, 2, 3, 6, 9], |formula, &rank| {
        Case::new(formula, &vec![1 << (18 / rank); rank])
    });

    let formulas = ["x * y + 1", "tanh(x)", "sum(x, 0)", "sum(x, 1)", "softmax(x)"];
    let layouts = [("C", 1), ("F", 1), ("C", -1), ("C", 2), ("C", 3), ("C", 4), ("C", 7), ("F", 2)];
    table("order and step", &filter, &formulas, &layouts, |formula, &(order, step)| Case {
        order: if order == "C" { vec![0, 1] } else { vec![1, 0] },
        step,
        ..Case::new(formula, &[523, 501])
    });

    let formulas = [
        "x * y + x",
        "x / y",
        "select(x > y, x, y)",
        "x < y",
        "cast(x, f32)",
        "sin(x) + cos(x)",
        "exp(x)",
        "sum(x, 1)",
        "reduce_max(x, 0)",
        "any(x > y, 1)",
        "transpose(x)",
        "gather(x, iota(501) * 7 % 501, 1)",
        "gather(x, iota(523) * 7 % 523, 0)",
    ];
    table("dtype", &filter, &formulas, DType::ALL, |formula, &dtype| Case { dtype, ..Case::new(formula, &[523, 501]) });
}

fn table<T: std::fmt::Debug>(
    title: &str,
    filter: &str,
    formulas: &[&str],
    columns: &[T],
    case: impl Fn(&str, &T) -> Case,
) {
    let formulas: Vec<_> =
        formulas.iter().filter(|formula| formula.contains(filter) || title.contains(filter)).collect();
    if formulas.is_empty() {
        return;
    }
    let headings: Vec<String> = columns.iter().map(|column| format!("{column:?}").replace(['"', ' '], "")).collect();
    let line = |title: &str, cells: Vec<String>| {
        let cells = cells.iter().zip(&headings).map(|(cell, heading)| format!(" {cell:>0$}", heading.len().max(5)));
        println!("{title:34}{}", cells.collect::<String>());
    };
    line(title, headings.clone());
    for formula in formulas {
        let cell = |column| case(formula, column).nanoseconds().map_or("-".into(), |time| format!("{time:.2}"));
        line(formula, columns.iter().map(cell).collect());
    }
    println!();
}

impl Case {
    fn new(formula: &str, shape: &[usize]) -> Case {
        Case {
            formula: formula.into(),
            dtype: DType::F32,
            shape: shape.into(),
            order: (0..shape.len()).collect(),
            step: 1,
        }
    }

    /// The best time of a call for each element, or `None` if the formula does not take the dtype.
    fn nanoseconds(&self) -> Option<f64> {
        let sizes: Vec<String> = (0..self.shape.len()).map(|axis| format!("n{axis}")).collect();
        let ty = format!("{}[{}]", self.dtype, sizes.join(", "));
        let module = parse(&format!("func case(x: {ty}, y: {ty}) -> (z) {{ z = {} }}", self.formula)).ok()?;
        let executable = Executable::compile(&module.functions()[0], &CompileOptions::new().threads(1)).unwrap();

        let (mut strides, mut stride) = (vec![0; self.shape.len()], self.step);
        for &axis in self.order.iter().rev() {
            strides[axis] = stride;
            stride *= self.shape[axis] as isize;
        }
        let span = stride.unsigned_abs();
        let memory = [0, 1].map(|seed| random(self.dtype, span, seed));
        let offset = if self.step < 0 { span - 1 } else { 0 };
        let inputs = memory
            .each_ref()
            .map(|tensor| View::from_bytes(self.dtype, tensor.bytes(), &self.shape, &strides, offset).unwrap());
        let mut outputs = executable.call(&inputs).unwrap();
        let mut outputs: Vec<_> = outputs.iter_mut().map(Tensor::view_mut).collect();

        let (start, mut best) = (Instant::now(), Duration::MAX);
        while start.elapsed() < TIME_FOR_A_CASE {
            let call = Instant::now();
            executable.call_into(black_box(&inputs), &mut outputs).unwrap();
            best = best.min(call.elapsed());
        }
        Some(best.as_secs_f64() * 1e9 / self.shape.iter().product::<usize>() as f64)
    }
}

/// Numbers from 1 to 9.
fn random(dtype: DType, count: usize, seed: u64) -> Tensor {
    let mut generator = fastrand::Rng::with_seed(seed);
    let numbers: Vec<f32> = (0..count).map(|_| 1.0 + 8.0 * generator.f32()).collect();
    let module = parse(&format!("func convert(x: f32[n]) -> (y) {{ y = cast(x, {dtype}) }}")).unwrap();
    let convert = Executable::compile(&module.functions()[0], &CompileOptions::new().threads(1)).unwrap();
    convert.call(&[View::new(&numbers, &[count]).unwrap()]).unwrap().remove(0)
}
