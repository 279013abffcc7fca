//! The long measurements behind the table in `docs/numerics.md`.

use std::ops::Range;

use fastrand::Rng;

use super::accuracy::{FUNCTIONS, Function};
use super::*;

const BATCH: u32 = 1 << 12;
const PAIRS: u32 = 1 << 25;
/// The error of a correctly rounded result, and so the least that a sweep reports.
const ROUNDING: f64 = 0.5;

fn selected_functions() -> impl Iterator<Item = &'static Function> {
    let only = std::env::var("FUSELIFT_SWEEP_ONLY").ok();
    let is_named = |names: &String, function: &Function| names.split(',').any(|name| name == function.name);
    FUNCTIONS.iter().filter(move |function| only.as_ref().is_none_or(|names| is_named(names, function)))
}

/// WebAssembly is left out: it has the bits of the target without FMA, and a batch there starts a process.
fn targets() -> Vec<Target> {
    Target::representatives().into_iter().filter(|target| matches!(target, Target::Native(..))).collect()
}

/// Prints the worst error of each function over all f32, or over random pairs.
#[test]
#[ignore = "takes a minute for each function"]
fn f32_sweep() {
    let (targets, mut rng) = (targets(), Rng::with_seed(3));
    println!("function {}", targets.iter().map(Target::to_string).collect::<Vec<_>>().join(" "));
    for function in selected_functions() {
        let errors = match function.case(DType::F32).arity() {
            1 => sweep(function, &targets, 0..1 << 31),
            _ => {
                let batches = (0..PAIRS / BATCH).map(|_| function.operands(DType::F32, BATCH as usize, &mut rng));
                function.check(DType::F32, &targets, batches)
            }
        };
        println!("{:8} {errors:.2?}", function.name);
    }
}

#[test]
fn the_sweep_passes_over_no_worst_error() {
    let (targets, magnitudes) = (targets(), 0x3f40_0000..0x3f40_0000 + 2 * BATCH);
    let all = Vec::from_iter(magnitudes.clone().flat_map(|bits| [bits, bits | 1 << 31]).map(u64::from));
    for function in FUNCTIONS.iter().filter(|function| function.case(DType::F32).arity() == 1) {
        let expected = function.check(DType::F32, &targets, [vec![all.clone()]].into_iter());
        let expected = Vec::from_iter(expected.into_iter().map(|error| error.max(ROUNDING)));
        assert_eq!(sweep(function, &targets, magnitudes.clone()), expected, "{}", function.name);
    }
}

/// The worst error on each target, over these magnitudes with either sign.
fn sweep(function: &Function, targets: &[Target], magnitudes: Range<u32>) -> Vec<f64> {
    let kernels = Vec::from_iter(targets.iter().map(|&target| function.case(DType::F32).compile(target)));
    let (mut worst, range) = (vec![(ROUNDING, [0.0; 2]); targets.len()], function.range(DType::F32));
    let reference = |x: f32| (function.reference)(x.into(), 0.0);
    // Nearly all the time goes to the reference, and an odd or even function needs only half of it.
    let has_parity = |sign: &f64| [0.3, 0.9].iter().all(|&x| reference(-x) == sign * reference(x));
    let parity = [1.0, -1.0].into_iter().find(has_parity);
    let (mut inputs, mut expected, mut results) = (Vec::new(), Vec::new(), vec![0.0_f32; 2 * BATCH as usize]);
    for start in magnitudes.step_by(BATCH as usize) {
        inputs.clear();
        expected.clear();
        for x in (start..start + BATCH).map(f32::from_bits) {
            let positive = reference(x);
            inputs.extend([x, -x]);
            expected.extend([positive, parity.map_or_else(|| reference(-x), |sign| sign * positive)]);
        }
        let mut suspects = Vec::new();
        for (kernel, &(known, _)) in kernels.iter().zip(&worst) {
            kernel.run_on_whole_vectors(&inputs, &mut results);
            // A unit in the last place is more than 2^-24 of the value.
            let harmless = known * f64::from(f32::EPSILON) / 2.0;
            for ((x, &result), &expected) in inputs.iter().zip(&results).zip(&expected) {
                let is_rounded = result.to_bits() == (expected as f32).to_bits();
                let result = f64::from(result);
                let is_near = || (result - expected).abs() < harmless * expected.abs() && range.contains(&result);
                if !(is_rounded || (result.is_nan() && expected.is_nan()) || is_near()) {
                    suspects.push(u64::from(x.to_bits()));
                }
            }
        }
        function.measure(DType::F32, &kernels, &[suspects], &mut worst);
    }
    function.within_bound(DType::F32, targets, &worst)
}

impl Kernel {
    fn run_on_whole_vectors(&self, inputs: &[f32], results: &mut [f32]) {
        assert!(inputs.len() == results.len() && inputs.len().is_multiple_of(64));
        let arguments = [inputs.as_ptr() as i64, results.as_mut_ptr() as i64];
        match &self.code {
            // SAFETY: the kernel reads the first column and writes the second, and both end with a vector.
            Compiled::Native(code) => unsafe {
                code.call(arguments.as_ptr(), std::ptr::null_mut(), 0, inputs.len() as i64);
            },
            #[cfg(feature = "wasm")]
            Compiled::Wasm(_) => unreachable!("the sweep has only native targets"),
        }
    }
}

/// Prints f64 operands and results for `scripts/measure_f64.py`, which has a finer reference. Of each
/// batch it prints the ones that are furthest from `libm`.
#[test]
#[ignore = "only feeds a script"]
fn f64_candidates() {
    let (targets, mut rng) = (targets(), Rng::with_seed(4));
    for function in selected_functions() {
        let case = function.case(DType::F64);
        for &target in &targets {
            let kernel = [case.compile(target)];
            for _ in 0..2000 {
                let random = |column: Vec<u64>| column[column.len() - 500..].to_vec();
                let operands: Vec<_> = function.operands(DType::F64, 500, &mut rng).into_iter().map(random).collect();
                let mut worst = [(0.0, [1.0; 2])];
                function.measure(DType::F64, &kernel, &operands, &mut worst);
                let [x, y] = worst[0].1.map(f64::to_bits);
                let result = kernel[0].run(&[vec![x], vec![y]][..case.arity()])[0][0];
                println!("candidate {} {target} {x} {y} {result}", function.name);
            }
        }
    }
}
