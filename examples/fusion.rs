//! Runs the end of a transformer block with and without fusion, and shows what fusing gains.

use std::time::{Duration, Instant};

use fuselift::{CompileOptions, Executable, Result, Tensor, View, parse};

const ROWS: usize = 512;
const WIDTH: usize = 768;

const BLOCK: &str = "
func block(x: f32[n, 768], bias: f32[768], skip: f32[n, 768]) -> (y) {
  y = layer_norm(gelu(x + bias) + skip)
}";

fn main() -> Result<()> {
    let module = parse(BLOCK)?;
    let wave = |count: usize, rate: f32| (0..count).map(|k| (k as f32 * rate).sin()).collect::<Vec<f32>>();
    let (x, bias, skip) = (wave(ROWS * WIDTH, 0.7), wave(WIDTH, 0.3), wave(ROWS * WIDTH, 1.9));
    let inputs = [View::new(&x, &[ROWS, WIDTH])?, View::new(&bias, &[WIDTH])?, View::new(&skip, &[ROWS, WIDTH])?];
    println!("{}\n\nwith n = {ROWS}, on one thread:", BLOCK.trim());

    let run = |title: &str, fuse: bool| -> Result<(Tensor, Duration)> {
        let start = Instant::now();
        let executable = Executable::compile(&module.functions()[0], &CompileOptions::new().threads(1).fuse(fuse))?;
        executable.prepare(&inputs)?;
        let compiling = start.elapsed();
        let mut times = Vec::new();
        for _ in 0..101 {
            let start = Instant::now();
            executable.call(&inputs)?;
            times.push(start.elapsed());
        }
        times.sort();
        let (kernels, median) = (executable.kernel_count(), times[times.len() / 2]);
        println!("  {title:8} kernels: {kernels:2}   compile: {compiling:8.1?}   call: {median:8.1?}");
        Ok((executable.call(&inputs)?.remove(0), median))
    };
    let (fused, unfused) = (run("fused", true)?, run("unfused", false)?);

    let mut pairs = fused.0.as_slice::<f32>()?.iter().zip(unfused.0.as_slice::<f32>()?);
    assert!(pairs.all(|(a, b)| (a - b).abs() < 1e-5), "fusing changed the result");
    println!("fusing makes it {:.1} times as fast", unfused.1.div_duration_f64(fused.1));
    Ok(())
}
