//! The elementwise workloads as a Rust programmer would write them: one loop, and the maths of `std` and `libm`.

use std::f32::consts::{FRAC_1_SQRT_2, SQRT_2};
use std::iter::zip;

use fuselift::{CompileOptions, Executable, Tensor};

use crate::workload::Workload;

pub type Function = fn(&[Tensor], &mut [Vec<f32>]);

pub fn find(workload: &str) -> Option<Function> {
    Some(match workload {
        "adam" => adam,
        "batchnorm_add_relu" => batchnorm_add_relu,
        "bias_gelu" => bias_gelu,
        "black_scholes" => black_scholes,
        "image_to_nchw" => image_to_nchw,
        "lstm_cell" => lstm_cell,
        "muladd_dram" | "muladd_l2" => muladd,
        "rope" => rope,
        "swiglu" => swiglu,
        "tiny_chain" => tiny_chain,
        "transpose_add" => transpose_add,
        _ => return None,
    })
}

/// Runs the function once, and panics unless its results agree with fuselift's.
pub fn checked_outputs(function: Function, workload: &Workload) -> Vec<Vec<f32>> {
    let executable = Executable::compile(&workload.graph, &CompileOptions::new()).unwrap();
    let compiled = executable.call(&workload.views()).unwrap();
    let mut outputs: Vec<_> = compiled.iter().map(|tensor| vec![f32::NAN; floats(tensor).len()]).collect();
    function(&workload.inputs, &mut outputs);
    for (plain, compiled) in zip(&outputs, &compiled) {
        let typical = plain.iter().map(|value| f64::from(value.abs())).sum::<f64>() / plain.len() as f64;
        for (position, (plain, compiled)) in zip(plain, floats(compiled)).enumerate() {
            let agrees = (plain - compiled).abs() <= 1e-5 * (plain.abs() + typical as f32);
            assert!(agrees, "element {position} is {plain} in plain Rust, but {compiled} from fuselift");
        }
    }
    outputs
}

fn floats(tensor: &Tensor) -> &[f32] {
    tensor.as_slice().unwrap()
}

fn all_floats<const COUNT: usize>(tensors: &[Tensor]) -> [&[f32]; COUNT] {
    std::array::from_fn(|position| floats(&tensors[position]))
}

fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}

fn tiny_chain(inputs: &[Tensor], outputs: &mut [Vec<f32>]) {
    let [x, y] = all_floats(inputs);
    for (result, (x, y)) in zip(&mut outputs[0], zip(x, y)) {
        *result = ((x * y + 0.5).max(0.0) - y).tanh() * x + y.abs();
    }
}

fn muladd(inputs: &[Tensor], outputs: &mut [Vec<f32>]) {
    let [a, b, c] = all_floats(inputs);
    for ((result, a), (b, c)) in zip(zip(&mut outputs[0], a), zip(b, c)) {
        *result = a * b + c;
    }
}

fn bias_gelu(inputs: &[Tensor], outputs: &mut [Vec<f32>]) {
    let [x, bias] = all_floats(inputs);
    for (results, row) in zip(outputs[0].chunks_mut(bias.len()), x.chunks(bias.len())) {
        for (result, (x, bias)) in zip(results, zip(row, bias)) {
            let h = x + bias;
            *result = h * (libm::erff(h / SQRT_2) + 1.0) * 0.5;
        }
    }
}

fn swiglu(inputs: &[Tensor], outputs: &mut [Vec<f32>]) {
    let [gate, up] = all_floats(inputs);
    for (result, (&gate, up)) in zip(&mut outputs[0], zip(gate, up)) {
        *result = gate * sigmoid(gate) * up;
    }
}

fn adam(inputs: &[Tensor], outputs: &mut [Vec<f32>]) {
    let [weight, grad, mean, var] = all_floats(inputs);
    let [new_weight, new_mean, new_var] = outputs else { panic!("adam has three outputs") };
    let elements = zip(zip(new_weight, zip(new_mean, new_var)), zip(zip(weight, grad), zip(mean, var)));
    for ((new_weight, (new_mean, new_var)), ((weight, grad), (mean, var))) in elements {
        *new_mean = mean * 0.9 + grad * 0.1;
        *new_var = var * 0.999 + grad * grad * 0.001;
        *new_weight = weight - *new_mean * 0.001 / (new_var.sqrt() + 1e-8);
    }
}

fn lstm_cell(inputs: &[Tensor], outputs: &mut [Vec<f32>]) {
    let [from_x, from_h, bias, cell] = all_floats(inputs);
    let [hidden, new_cell] = outputs else { panic!("lstm_cell has two outputs") };
    let width = bias.len() / 4;
    for (row, (from_x, from_h)) in zip(from_x.chunks(bias.len()), from_h.chunks(bias.len())).enumerate() {
        for column in 0..width {
            let [i, f, g, o] =
                [0, 1, 2, 3].map(|gate| gate * width + column).map(|at| from_x[at] + from_h[at] + bias[at]);
            let at = row * width + column;
            new_cell[at] = sigmoid(f) * cell[at] + sigmoid(i) * g.tanh();
            hidden[at] = sigmoid(o) * new_cell[at].tanh();
        }
    }
}

fn black_scholes(inputs: &[Tensor], outputs: &mut [Vec<f32>]) {
    let [spot, strike, years] = all_floats(inputs);
    let [call, put] = outputs else { panic!("black_scholes has two outputs") };
    let cdf = |z: f32| (libm::erff(z * FRAC_1_SQRT_2) + 1.0) * 0.5;
    for ((call, put), (spot, (strike, years))) in zip(zip(call, put), zip(spot, zip(strike, years))) {
        let spread = years.sqrt() * 0.3;
        let d1 = ((spot / strike).ln() + years * 0.065) / spread;
        let discounted = strike * (years * -0.02).exp();
        *call = spot * cdf(d1) - discounted * cdf(d1 - spread);
        *put = *call - spot + discounted;
    }
}

fn batchnorm_add_relu(inputs: &[Tensor], outputs: &mut [Vec<f32>]) {
    let [x, skip, mean, var] = all_floats(inputs);
    let pixels = inputs[0].shape()[2..].iter().product();
    let planes = zip(outputs[0].chunks_mut(pixels), zip(x.chunks(pixels), skip.chunks(pixels)));
    for ((results, (x, skip)), (mean, var)) in zip(planes, zip(mean, var).cycle()) {
        let deviation = (var + 1e-5).sqrt();
        for (result, (x, skip)) in zip(results, zip(x, skip)) {
            *result = ((x - mean) / deviation + skip).max(0.0);
        }
    }
}

fn rope(inputs: &[Tensor], outputs: &mut [Vec<f32>]) {
    let [q, cos, sin] = all_floats(inputs);
    let width = inputs[0].shape()[2];
    let angles = zip(cos.chunks(width), sin.chunks(width)).cycle();
    for ((results, q), (cos, sin)) in zip(zip(outputs[0].chunks_mut(width), q.chunks(width)), angles) {
        for (low, high) in zip(0..width / 2, width / 2..width) {
            results[low] = q[low] * cos[low] - q[high] * sin[low];
            results[high] = q[high] * cos[high] + q[low] * sin[high];
        }
    }
}

fn transpose_add(inputs: &[Tensor], outputs: &mut [Vec<f32>]) {
    let [a, b] = all_floats(inputs);
    let (height, width) = (inputs[0].shape()[0], inputs[0].shape()[1]);
    for (row, (results, a)) in zip(outputs[0].chunks_mut(width), a.chunks(width)).enumerate() {
        for (result, (a, b)) in zip(results, zip(a, b[row..].iter().step_by(height))) {
            *result = a + b * 0.5;
        }
    }
}

fn image_to_nchw(inputs: &[Tensor], outputs: &mut [Vec<f32>]) {
    let images: &[u8] = inputs[0].as_slice().unwrap();
    let [mean, deviation] = all_floats(&inputs[1..]);
    let (pixels, channels) = (inputs[0].shape()[1] * inputs[0].shape()[2], mean.len());
    for (planes, image) in zip(outputs[0].chunks_mut(pixels * channels), images.chunks(pixels * channels)) {
        for (channel, plane) in planes.chunks_mut(pixels).enumerate() {
            for (result, pixel) in zip(plane, image.chunks_exact(channels)) {
                *result = (f32::from(pixel[channel]) / 255.0 - mean[channel]) / deviation[channel];
            }
        }
    }
}
