//! The approximations against `libm` in f64.

use std::f64::consts::{FRAC_PI_2, PI};
use std::ops::RangeInclusive;

use fastrand::Rng;

use super::samples::{self, decode, encode};
use super::*;

#[derive(Clone, Copy)]
pub struct Function {
    pub name: &'static str,
    op: fn() -> GraphOp,
    pub reference: fn(f64, f64) -> f64,
    range: (f64, f64),
}

macro_rules! functions {
    ($($kind:ident $table:ident $op:ident $reference:expr, $range:expr;)*) => {
        &[$(Function {
            name: $table::$op.name(),
            op: || GraphOp::$kind($table::$op),
            reference: $reference,
            range: $range,
        }),*]
    };
}

const ANY: (f64, f64) = (f64::NEG_INFINITY, f64::INFINITY);
const POSITIVE: (f64, f64) = (0.0, f64::INFINITY);

pub const FUNCTIONS: &[Function] = functions! {
    Unary UnaryOp Rsqrt |x, _| 1.0 / x.sqrt(), ANY;
    Unary UnaryOp Exp |x, _| libm::exp(x), POSITIVE;
    Unary UnaryOp Expm1 |x, _| libm::expm1(x), (-1.0, f64::INFINITY);
    Unary UnaryOp Log |x, _| libm::log(x), ANY;
    Unary UnaryOp Log1p |x, _| libm::log1p(x), ANY;
    Unary UnaryOp Sin |x, _| libm::sin(x), (-1.0, 1.0);
    Unary UnaryOp Cos |x, _| libm::cos(x), (-1.0, 1.0);
    Unary UnaryOp Tan |x, _| libm::tan(x), ANY;
    Unary UnaryOp Asin |x, _| libm::asin(x), (-FRAC_PI_2, FRAC_PI_2);
    Unary UnaryOp Acos |x, _| libm::acos(x), (0.0, PI);
    Unary UnaryOp Atan |x, _| libm::atan(x), (-FRAC_PI_2, FRAC_PI_2);
    Unary UnaryOp Sinh |x, _| libm::sinh(x), ANY;
    Unary UnaryOp Cosh |x, _| libm::cosh(x), (1.0, f64::INFINITY);
    Unary UnaryOp Tanh |x, _| libm::tanh(x), (-1.0, 1.0);
    Unary UnaryOp Asinh |x, _| libm::asinh(x), ANY;
    Unary UnaryOp Acosh |x, _| if x < 1.0 { f64::NAN } else { libm::acosh(x) }, POSITIVE;
    Unary UnaryOp Atanh |x, _| libm::atanh(x), ANY;
    Unary UnaryOp Erf |x, _| libm::erf(x), (-1.0, 1.0);
    Unary UnaryOp Erfc |x, _| libm::erfc(x), (0.0, 2.0);
    Unary UnaryOp Sigmoid |x, _| libm::exp(x.min(0.0)) / (1.0 + libm::exp(-x.abs())), (0.0, 1.0);
    // `libm::pow` is hundreds of ULP off for a base near 1 and an exponent beyond 2^31. The system's
    // may give NaN for a signalling NaN, even where any other operand gives 1.
    Binary BinaryOp Pow |x, y| if x == 1.0 || y == 0.0 { 1.0 } else { x.powf(y) }, ANY;
    Binary BinaryOp Atan2 libm::atan2, (-PI, PI);
};

impl Function {
    fn named(name: &str) -> &'static Function {
        FUNCTIONS.iter().find(|function| function.name == name).unwrap()
    }

    pub fn case(&self, dtype: DType) -> Case {
        Case { op: (self.op)(), dtype }
    }

    /// In ULP. For f64 it allows 1 more, for the reference's own error.
    fn bound(&self, dtype: DType) -> f64 {
        match dtype {
            DType::F32 if matches!(self.name, "exp" | "log") => 2.0,
            DType::F32 => 4.0,
            DType::F64 => 5.0,
            _ => 0.501,
        }
    }

    /// Special and random operands. Half of the random powers are aimed at finite results.
    pub fn operands(&self, dtype: DType, count: usize, rng: &mut Rng) -> Vec<Vec<u64>> {
        let mut columns = samples::columns(dtype, self.case(dtype).arity(), count, rng);
        if self.name == "pow" {
            let largest = decode(dtype, encode(dtype, f64::INFINITY) - 1);
            for k in columns[0].len() - count / 2..columns[0].len() {
                let base = decode(dtype, columns[0][k]);
                let exponent = (rng.f64() * 2.2 - 1.2) * largest.ln() / base.abs().ln();
                columns[1][k] = encode(dtype, if base < 0.0 { exponent.round() } else { exponent });
            }
        }
        columns
    }

    pub fn range(&self, dtype: DType) -> RangeInclusive<f64> {
        decode(dtype, encode(dtype, self.range.0))..=decode(dtype, encode(dtype, self.range.1))
    }

    /// Runs the kernels, and keeps the largest error of each, with its operands.
    pub fn measure(&self, dtype: DType, kernels: &[Kernel], operands: &[Vec<u64>], worst: &mut [(f64, [f64; 2])]) {
        let range = self.range(dtype);
        let results: Vec<_> = kernels.iter().map(|kernel| kernel.run(operands).remove(0)).collect();
        let format = Format::of(dtype);
        for (k, (&x, &y)) in operands[0].iter().zip(&operands[operands.len() - 1]).enumerate() {
            let [x, y] = [x, y].map(|bits| decode(dtype, bits));
            let expected = (self.reference)(x, y);
            for (results, worst) in results.iter().zip(&mut *worst) {
                let actual = decode(dtype, results[k]);
                let is_possible = actual.is_nan() || range.contains(&actual);
                let error = if is_possible { format.error(actual, expected) } else { f64::INFINITY };
                if error >= worst.0 {
                    *worst = (error, [x, y]);
                }
            }
        }
    }

    /// The worst error on each target, which must be within the bound.
    pub fn check(&self, dtype: DType, targets: &[Target], batches: impl Iterator<Item = Vec<Vec<u64>>>) -> Vec<f64> {
        let kernels: Vec<_> = targets.iter().map(|&target| self.case(dtype).compile(target)).collect();
        let mut worst = vec![(0.0, [0.0; 2]); targets.len()];
        batches.for_each(|operands| self.measure(dtype, &kernels, &operands, &mut worst));
        self.within_bound(dtype, targets, &worst)
    }

    pub fn within_bound(&self, dtype: DType, targets: &[Target], worst: &[(f64, [f64; 2])]) -> Vec<f64> {
        for (target, (error, operands)) in targets.iter().zip(worst) {
            assert!(*error <= self.bound(dtype), "{target}: {dtype} {} is {error} ULP off at {operands:?}", self.name);
        }
        worst.iter().map(|(error, _)| *error).collect()
    }
}

struct Format {
    epsilon: f64,
    smallest: f64,
    largest: f64,
}

impl Format {
    fn of(dtype: DType) -> Format {
        let [epsilon, smallest, largest] =
            [encode(dtype, 1.0) + 1, 1, encode(dtype, f64::INFINITY) - 1].map(|bits| decode(dtype, bits));
        Format { epsilon: epsilon - 1.0, smallest, largest }
    }

    /// In units of the last place of `expected`. A wrong sign or a wrong NaN is infinitely far off.
    fn error(&self, actual: f64, expected: f64) -> f64 {
        if actual.is_nan() || expected.is_nan() {
            return if actual.is_nan() == expected.is_nan() { 0.0 } else { f64::INFINITY };
        }
        if actual.is_sign_negative() != expected.is_sign_negative() || expected.is_infinite() && actual.is_finite() {
            return f64::INFINITY;
        }
        let binade = f64::from_bits(expected.abs().min(self.largest).to_bits() >> 52 << 52);
        let unit = (binade * self.epsilon).max(self.smallest);
        // Infinity counts as one step past the largest float.
        let steps = |value: f64| (value.abs() / unit).min(self.largest / unit + 1.0);
        if actual == expected { 0.0 } else { (steps(actual) - steps(expected)).abs() }
    }
}

#[test]
fn every_approximation_has_a_reference() {
    let unary = UnaryOp::ALL.iter().filter(|op| !op.is_exact(DType::F32)).map(|op| op.name());
    let binary = BinaryOp::ALL.iter().filter(|op| !op.is_exact(DType::F32)).map(|op| op.name());
    assert!(unary.chain(binary).eq(FUNCTIONS.iter().map(|function| function.name)));
}

#[test]
fn f32_and_f64_functions_keep_their_bounds() {
    let (targets, mut rng) = (Target::representatives(), Rng::with_seed(1));
    for function in FUNCTIONS {
        for dtype in [DType::F32, DType::F64] {
            function.check(dtype, &targets, [function.operands(dtype, 8000, &mut rng)].into_iter());
        }
    }
}

#[test]
fn half_functions_round_well_on_every_input() {
    let (targets, mut rng) = (Target::representatives(), Rng::with_seed(2));
    for function in FUNCTIONS {
        for dtype in [DType::F16, DType::BF16] {
            let is_unary = function.case(dtype).arity() == 1;
            let operands =
                if is_unary { vec![(0..1 << 16).collect()] } else { function.operands(dtype, 8000, &mut rng) };
            function.check(dtype, &targets, [operands].into_iter());
        }
    }
}

/// No clamp keeps these within their ranges, only the way that they round.
#[test]
fn sine_cosine_and_erf_never_pass_one() {
    let targets = Target::representatives();
    for (dtype, width, erf_end) in [(DType::F32, 5e-4, 4.0), (DType::F64, 2e-8, 6.0)] {
        for (name, centre, width) in [("sin", FRAC_PI_2, width), ("cos", 0.0, width), ("erf", erf_end, 0.3)] {
            let operands =
                (-10_000..10_000).map(|step| encode(dtype, centre + f64::from(step) * 1e-4 * width)).collect();
            Function::named(name).check(dtype, &targets, [vec![operands]].into_iter());
        }
    }
}

#[test]
fn plain_results_are_exact() {
    const INFINITY: f64 = f64::INFINITY;
    let expectations: &[(&str, &[[f64; 3]])] = &[
        ("exp", &[[0.0, 0.0, 1.0], [-INFINITY, 0.0, 0.0], [-1e9, 0.0, 0.0]]),
        ("expm1", &[[0.0, 0.0, 0.0], [-50.0, 0.0, -1.0]]),
        ("log", &[[1.0, 0.0, 0.0]]),
        ("cos", &[[0.0, 0.0, 1.0], [PI, 0.0, -1.0]]),
        ("sin", &[[0.0, 0.0, 0.0], [FRAC_PI_2, 0.0, 1.0]]),
        ("acos", &[[1.0, 0.0, 0.0], [0.0, 0.0, FRAC_PI_2], [-1.0, 0.0, PI]]),
        ("atan", &[[INFINITY, 0.0, FRAC_PI_2], [1.0, 0.0, PI / 4.0]]),
        ("cosh", &[[0.0, 0.0, 1.0]]),
        ("tanh", &[[0.0, 0.0, 0.0], [50.0, 0.0, 1.0], [-INFINITY, 0.0, -1.0]]),
        ("erf", &[[0.0, 0.0, 0.0], [10.0, 0.0, 1.0], [-INFINITY, 0.0, -1.0]]),
        ("erfc", &[[0.0, 0.0, 1.0], [INFINITY, 0.0, 0.0], [-10.0, 0.0, 2.0]]),
        ("sigmoid", &[[0.0, 0.0, 0.5], [50.0, 0.0, 1.0], [-INFINITY, 0.0, 0.0]]),
        (
            "pow",
            &[[-2.0, 2.0, 4.0], [-3.0, 3.0, -27.0], [10.0, 7.0, 1e7], [49.0, 0.5, 7.0], [2.0, -10.0, 1.0 / 1024.0]],
        ),
        ("atan2", &[[0.0, -0.0, PI], [1.0, 0.0, FRAC_PI_2], [INFINITY, -INFINITY, 0.75 * PI]]),
    ];
    for target in Target::representatives() {
        for (name, rows) in expectations {
            let function = Function::named(name);
            for dtype in [DType::F32, DType::F64] {
                let [x, y, expected] = [0, 1, 2].map(|k| rows.iter().map(|row| encode(dtype, row[k])).collect());
                let case = function.case(dtype);
                assert_eq!(case.compile(target).run(&[x, y][..case.arity()]), [expected], "{target}: {dtype} {name}");
            }
        }
    }
}
