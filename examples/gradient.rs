//! Fits a small network to a sine wave. One compiled function gives the loss and its gradients.
//!
//! `cargo run --release --example gradient`

use fuselift::ir::GradientOptions;
use fuselift::{CompileOptions, Executable, Result, View, parse};

const MODEL: &str = "
func error(x: f32[n], target: f32[n], slope: f32[units], shift: f32[units], weight: f32[units]) -> (loss) {
  hidden = tanh(expand_dims(x, 1) * slope + shift)
  loss = mean((sum(hidden * weight, axes=1) - target) ** 2)
}";

const POINTS: usize = 64;
const UNITS: usize = 16;

fn main() -> Result<()> {
    let options =
        GradientOptions::new().with_respect_to(["slope", "shift", "weight"]).unit_cotangents(true).return_values(true);
    let backward = parse(MODEL)?.functions()[0].gradient(&options)?;
    let loss_and_gradients = Executable::compile(&backward, &CompileOptions::new())?;

    let evenly = |count: usize| (0..count).map(|at| 6.0 * at as f32 / (count - 1) as f32 - 3.0).collect::<Vec<f32>>();
    let x = evenly(POINTS);
    let target: Vec<f32> = x.iter().map(|x| x.sin()).collect();
    let mut parameters = [vec![1.0; UNITS], evenly(UNITS), vec![0.0; UNITS]];
    let mut velocities = [[0.0; UNITS]; 3];

    let mut loss = f32::NAN;
    for step in 0..=1000 {
        let inputs = [&x, &target].into_iter().chain(&parameters).map(|vector| View::new(vector, &[vector.len()]));
        let outputs = loss_and_gradients.call(&inputs.collect::<Result<Vec<_>>>()?)?;
        loss = outputs[0].as_slice::<f32>()?[0];
        for ((parameter, velocity), gradient) in parameters.iter_mut().zip(&mut velocities).zip(&outputs[1..]) {
            for ((value, velocity), slope) in parameter.iter_mut().zip(velocity).zip(gradient.as_slice::<f32>()?) {
                *velocity = 0.9 * *velocity - 0.05 * slope;
                *value += *velocity;
            }
        }
        if step % 200 == 0 {
            println!("step {step:4}: loss {loss:.6}");
        }
    }
    println!("{} kernels a step", loss_and_gradients.kernel_count());
    assert!(loss < 1e-3, "the loss is still {loss}");
    Ok(())
}
