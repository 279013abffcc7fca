//! Trains a candle model whose normalisation, activation and loss are fused functions.
//!
//! `cargo run --release -p fuselift-candle --example train`

use candle_core::{Device, Result, Tensor, Var};
use candle_nn::{AdamW, Optimizer};
use fuselift_candle::Fused;

const POINTS: usize = 128;
const UNITS: usize = 32;

fn main() -> Result<()> {
    let activate = Fused::new("activate", |inputs| {
        let &[h, bias, scale, shift] = inputs else { unreachable!("it is called with four tensors") };
        vec![(h + bias).layer_norm(&[1], Some(scale), Some(shift), 1e-5).gelu()]
    });
    let squared_error = Fused::new("squared_error", |inputs| vec![(inputs[0] - inputs[1]).pow(2).mean(&[0, 1], false)]);

    let ramp = |count: usize| Tensor::arange(0.0, count as f32, &Device::Cpu);
    let x = ramp(POINTS)?.affine(6.0 / POINTS as f64, -3.0)?.unsqueeze(1)?;
    let target = x.sin()?;
    let scattered = |seed: f64, size: f64, shape: &[usize]| {
        Var::from_tensor(&(ramp(UNITS)?.affine(seed, 1.0)?.sin()? * size)?.reshape(shape)?)
    };
    let (first, second) = (scattered(1.7, 1.0, &[1, UNITS])?, scattered(2.9, 0.1, &[UNITS, 1])?);
    let (bias, scale, shift) =
        (scattered(4.3, 2.0, &[UNITS])?, scattered(0.0, 1.0, &[UNITS])?, scattered(0.0, 0.0, &[UNITS])?);
    let mut optimizer = AdamW::new_lr([&first, &second, &bias, &scale, &shift].map(Var::clone).into(), 0.01)?;

    let mut error = f32::NAN;
    for step in 0..=300 {
        let hidden = activate.call(&[&x.matmul(&first)?, &bias, &scale, &shift])?.remove(0);
        let loss = squared_error.call(&[&hidden.matmul(&second)?, &target])?.remove(0);
        optimizer.backward_step(&loss)?;
        error = loss.to_scalar()?;
        if step % 50 == 0 {
            println!("step {step:3}: loss {error:.6}");
        }
    }
    assert!(error < 1e-3, "the loss is still {error}");
    Ok(())
}
