//! Four formulas as fused functions, written out in ndarray and in candle, and as candle's hand-fused ops.
//!
//! Every call allocates its results. All run on one thread, unless `RAYON_NUM_THREADS` gives candle
//! and fuselift more.

mod workloads;

use std::hint::black_box;
use std::time::{Duration, Instant};

use candle_core::{Device, Result, Tensor};
use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, SamplingMode};
use fuselift_candle::Fused;
use ndarray::ArrayD;

use workloads::{COLUMNS, ROWS, WORKLOADS, Workload};

const SAMPLES: usize = 20;
const ENGINES: [&str; 4] = ["fuselift", "ndarray", "candle", "candle, hand-fused"];

fn main() -> Result<()> {
    if std::env::var_os("RAYON_NUM_THREADS").is_none() {
        // SAFETY: no other thread has started.
        unsafe { std::env::set_var("RAYON_NUM_THREADS", "1") };
    }
    keep_freed_memory();
    let mut criterion = Criterion::default()
        .sample_size(SAMPLES)
        .nresamples(2000)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    let medians = WORKLOADS.iter().map(|workload| compare(&mut criterion, workload)).collect::<Result<Vec<_>>>()?;

    let threads = candle_core::utils::get_num_threads();
    println!("\nf32[{ROWS}, {COLUMNS}] on {threads} thread(s), ndarray on 1. Medians, and fuselift's speed-up.\n");
    println!("| Formula | {} |\n|{}", ENGINES.join(" | "), " --- |".repeat(ENGINES.len() + 1));
    for (workload, [fused, others @ ..]) in WORKLOADS.iter().zip(medians) {
        let time = |median: Option<f64>| median.map_or("none".into(), |seconds| format!("{:.0} µs", seconds * 1e6));
        let ratio = |median: Option<f64>| median.zip(fused).map(|(theirs, ours)| format!(" ({:.1}×)", theirs / ours));
        let others = others.map(|median| time(median) + &ratio(median).unwrap_or_default());
        println!("| {} | {} | {} |", workload.name, time(fused), others.join(" | "));
    }
    Ok(())
}

/// glibc hands large blocks back to the system, or not, by the history of the heap. The page faults
/// then outweigh the formulas, most of all for those that have temporaries.
fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (threshold, bytes) in [(libc::M_TRIM_THRESHOLD, 1 << 30), (libc::M_MMAP_THRESHOLD, 32 << 20)] {
        // SAFETY: it only sets a number, before any other thread has started.
        assert_eq!(unsafe { libc::mallopt(threshold, bytes) }, 1);
    }
}

/// The median seconds of each engine, after checking that they agree.
fn compare(criterion: &mut Criterion, workload: &Workload) -> Result<[Option<f64>; 4]> {
    let rng = &mut fastrand::Rng::with_seed(0);
    let random = |&(shape, low, high): &(&[usize], f32, f32)| {
        ArrayD::from_shape_simple_fn(shape, || low + (high - low) * rng.f32())
    };
    let arrays: Vec<ArrayD<f32>> = workload.inputs.iter().map(random).collect();
    let to_tensor =
        |array: &ArrayD<f32>| Tensor::from_iter(array.iter().copied(), &Device::Cpu)?.reshape(array.shape());
    let tensors = arrays.iter().map(to_tensor).collect::<Result<Vec<_>>>()?;
    let tensors: Vec<&Tensor> = tensors.iter().collect();
    let fused = Fused::new(workload.name, workload.fuselift);

    let expected = (workload.ndarray)(&arrays);
    let mut results = vec![fused.call(&tensors)?, (workload.candle)(&tensors)?];
    results.extend(workload.hand_fused.map(|function| function(&tensors)).transpose()?);
    for outputs in results {
        assert_eq!(outputs.len(), expected.len());
        for (found, expected) in outputs.iter().zip(&expected) {
            assert_eq!(found.dims(), expected.shape());
            let (found, largest) = (found.flatten_all()?.to_vec1::<f32>()?, expected.fold(0.0, |a, b| b.abs().max(a)));
            let agree = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 1e-5 * largest);
            assert!(agree, "the results of {} differ", workload.name);
        }
    }

    let group = &mut criterion.benchmark_group(workload.name);
    group.sampling_mode(SamplingMode::Flat);
    Ok([
        measure(group, ENGINES[0], || fused.call(&tensors)),
        measure(group, ENGINES[1], || (workload.ndarray)(&arrays)),
        measure(group, ENGINES[2], || (workload.candle)(&tensors)),
        workload.hand_fused.and_then(|function| measure(group, ENGINES[3], || function(&tensors))),
    ])
}

/// `None` if the command line left it out.
fn measure<T>(group: &mut BenchmarkGroup<WallTime>, engine: &str, call: impl Fn() -> T) -> Option<f64> {
    let mut samples = Vec::new();
    group.bench_function(engine, |bencher| {
        bencher.iter_custom(|calls| {
            let start = Instant::now();
            (0..calls).for_each(|_| drop(black_box(call())));
            let elapsed = start.elapsed();
            samples.push(elapsed.as_secs_f64() / calls as f64);
            elapsed
        });
    });
    // The earlier ones are criterion's warm-up.
    let mut samples = samples.split_off(samples.len().saturating_sub(SAMPLES));
    samples.sort_by(f64::total_cmp);
    samples.get(samples.len() / 2).copied()
}
