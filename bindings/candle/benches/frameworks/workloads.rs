//! Each formula, as a user of each library would write it.

use candle_core::{D, Result, Tensor};
use fuselift_candle::Value;
use ndarray::{Array2, ArrayD, ArrayView2, Axis, Ix1};

pub const ROWS: usize = 512;
pub const COLUMNS: usize = 768;
const MATRIX: &[usize] = &[ROWS, COLUMNS];

const GELU_SCALE: f64 = 0.797_884_560_802_865_4;
const GELU_CUBIC: f64 = 0.044_715;
const EPSILON: f64 = 1e-6;
const BETAS: [f64; 2] = [0.9, 0.999];

type InCandle = fn(&[&Tensor]) -> Result<Vec<Tensor>>;

pub struct Workload {
    pub name: &'static str,
    /// Each one's shape, and the range of its elements.
    pub inputs: &'static [(&'static [usize], f32, f32)],
    pub fuselift: for<'b> fn(&[Value<'b>]) -> Vec<Value<'b>>,
    pub ndarray: fn(&[ArrayD<f32>]) -> Vec<Array2<f32>>,
    pub candle: InCandle,
    pub hand_fused: Option<InCandle>,
}

pub const WORKLOADS: [Workload; 4] = [GELU, RMS_NORM, SOFTMAX, ADAM];

const GELU: Workload = Workload {
    name: "GELU",
    inputs: &[(MATRIX, -3.0, 3.0)],
    fuselift: |inputs| {
        let x = inputs[0];
        vec![x * 0.5 * (((x * x * x * GELU_CUBIC + x) * GELU_SCALE).tanh() + 1.0)]
    },
    ndarray: |inputs| {
        let x = &matrix(&inputs[0]);
        vec![x * 0.5 * (((x * x * x * GELU_CUBIC as f32 + x) * GELU_SCALE as f32).mapv_into(f32::tanh) + 1.0)]
    },
    candle: |inputs| {
        let x = inputs[0];
        let inner = ((((x.sqr()? * x)? * GELU_CUBIC)? + x)? * GELU_SCALE)?;
        Ok(vec![(inner.tanh()?.affine(0.5, 0.5)? * x)?])
    },
    hand_fused: Some(|inputs| Ok(vec![inputs[0].gelu()?])),
};

const RMS_NORM: Workload = Workload {
    name: "RMS norm",
    inputs: &[(MATRIX, -3.0, 3.0), (&[COLUMNS], 0.5, 1.5)],
    fuselift: |inputs| vec![inputs[0].rms_norm(&[-1], Some(inputs[1]), EPSILON)],
    ndarray: |inputs| {
        let (x, scale) = (&matrix(&inputs[0]), inputs[1].view().into_dimensionality::<Ix1>().expect("a vector"));
        let mean_square = (x * x).mean_axis(Axis(1)).expect("there are columns").insert_axis(Axis(1));
        vec![x * &mean_square.mapv_into(|mean| (mean + EPSILON as f32).sqrt().recip()) * scale]
    },
    candle: |inputs| {
        let factor = (inputs[0].sqr()?.mean_keepdim(D::Minus1)? + EPSILON)?.sqrt()?.recip()?;
        Ok(vec![inputs[0].broadcast_mul(&factor)?.broadcast_mul(inputs[1])?])
    },
    hand_fused: Some(|inputs| Ok(vec![candle_nn::ops::rms_norm(inputs[0], inputs[1], EPSILON as f32)?])),
};

const SOFTMAX: Workload = Workload {
    name: "softmax",
    inputs: &[(MATRIX, -3.0, 3.0)],
    fuselift: |inputs| vec![inputs[0].softmax(&[-1])],
    ndarray: |inputs| {
        let x = &matrix(&inputs[0]);
        let largest = x.map_axis(Axis(1), |row| row.fold(f32::NEG_INFINITY, |a, &b| a.max(b))).insert_axis(Axis(1));
        let weights = (x - &largest).mapv_into(f32::exp);
        let factor = 1.0 / weights.sum_axis(Axis(1)).insert_axis(Axis(1));
        vec![weights * factor]
    },
    candle: |inputs| {
        let weights = inputs[0].broadcast_sub(&inputs[0].max_keepdim(D::Minus1)?)?.exp()?;
        Ok(vec![weights.broadcast_mul(&weights.sum_keepdim(D::Minus1)?.recip()?)?])
    },
    hand_fused: Some(|inputs| Ok(vec![candle_nn::ops::softmax_last_dim(inputs[0])?])),
};

/// The parameter, its gradient, the two moments, and the step size with the bias corrections in it.
const ADAM: Workload = Workload {
    name: "Adam step",
    inputs: &[(MATRIX, -1.0, 1.0), (MATRIX, -1.0, 1.0), (MATRIX, -1.0, 1.0), (MATRIX, 0.1, 1.0), (&[], 0.01, 0.02)],
    fuselift: |inputs| {
        let &[parameter, gradient, first, second, rate] = inputs else { unreachable!("there are five inputs") };
        let first = first * BETAS[0] + gradient * (1.0 - BETAS[0]);
        let second = second * BETAS[1] + gradient * gradient * (1.0 - BETAS[1]);
        vec![parameter - first * rate / (second.sqrt() + EPSILON), first, second]
    },
    ndarray: |inputs| {
        let [parameter, gradient, first, second] = &[0, 1, 2, 3].map(|position| matrix(&inputs[position]));
        let first = first * BETAS[0] as f32 + gradient * (1.0 - BETAS[0]) as f32;
        let second = second * BETAS[1] as f32 + gradient * gradient * (1.0 - BETAS[1]) as f32;
        vec![parameter - &first * inputs[4].sum() / (second.sqrt() + EPSILON as f32), first, second]
    },
    candle: |inputs| {
        let &[parameter, gradient, first, second, rate] = inputs else { unreachable!("there are five inputs") };
        let first = ((first * BETAS[0])? + (gradient * (1.0 - BETAS[0]))?)?;
        let second = ((second * BETAS[1])? + (gradient.sqr()? * (1.0 - BETAS[1]))?)?;
        let step = ((&first * f64::from(rate.to_scalar::<f32>()?))? / (second.sqrt()? + EPSILON)?)?;
        Ok(vec![(parameter - step)?, first, second])
    },
    hand_fused: None,
};

fn matrix(array: &ArrayD<f32>) -> ArrayView2<'_, f32> {
    array.view().into_dimensionality().expect("a matrix")
}
