//! Fused functions against candle's own ops and gradients.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use candle_core::{DType, Device, IndexOp, Result, Tensor, Var};
use fuselift_candle::{Fused, fuselift};

fn wave(shape: &[usize], seed: usize) -> Result<Tensor> {
    let count = shape.iter().product::<usize>() as f64;
    Tensor::arange(0.0, count, &Device::Cpu)?.affine(0.7, seed as f64)?.sin()?.reshape(shape)
}

fn variables<const N: usize>(shapes: [&[usize]; N]) -> [Var; N] {
    std::array::from_fn(|seed| Var::from_tensor(&wave(shapes[seed], seed).unwrap()).unwrap())
}

fn elements(tensor: &Tensor) -> Vec<f64> {
    tensor.to_dtype(DType::F64).and_then(|wide| wide.flatten_all()?.to_vec1()).unwrap()
}

#[track_caller]
fn assert_close(found: &Tensor, expected: &Tensor) {
    assert_eq!((found.dtype(), found.dims()), (expected.dtype(), expected.dims()));
    let is_close = |(a, b): (f64, f64)| (a - b).abs() <= 1e-10 * (1.0 + b.abs());
    assert!(elements(found).into_iter().zip(elements(expected)).all(is_close), "{found}\nis not\n{expected}");
}

#[track_caller]
fn assert_same_gradients(fused: &Tensor, written_out: &Tensor, variables: &[Var]) -> Result<()> {
    assert_close(fused, written_out);
    let weights = wave(fused.dims(), 99)?.to_dtype(fused.dtype())?;
    let (found, expected) = (fused.mul(&weights)?.backward()?, written_out.mul(&weights)?.backward()?);
    for variable in variables {
        let zeros = variable.zeros_like()?;
        assert_close(found.get(variable).unwrap(), expected.get(variable).unwrap_or(&zeros));
    }
    Ok(())
}

#[test]
fn every_shared_dtype() -> Result<()> {
    use DType::{BF16, F16, F32, F64, I16, I32, I64, U8, U32};
    let fused = Fused::new("f", |inputs| vec![inputs[0] * inputs[0] + 1, inputs[0].gt(2)]);
    for dtype in [U8, U32, I16, I32, I64, BF16, F16, F32, F64] {
        let x = Tensor::new(&[1_u8, 2, 3], &Device::Cpu)?.to_dtype(dtype)?;
        let outputs = fused.call(&[&x])?;
        assert_eq!((outputs[0].dtype(), elements(&outputs[0])), (dtype, vec![2.0, 5.0, 10.0]));
        assert_eq!(outputs[1].to_vec1::<u8>()?, [0, 0, 1]);
    }
    Ok(())
}

#[test]
fn every_layout() -> Result<()> {
    let fused = Fused::new("f", |inputs| vec![inputs[0].exp() - inputs[0]]);
    let x = wave(&[6, 5, 37], 0)?;
    let layouts = [
        x.permute((2, 0, 1))?,
        x.narrow(1, 2, 2)?.narrow(2, 3, 20)?,
        x.i((.., 3, 4))?,
        x.i((2, 3, 4))?,
        x.i((1, 1))?.broadcast_as((4, 37))?,
        x.unfold(2, 5, 2)?,
    ];
    for view in layouts {
        assert_close(&fused.call(&[&view])?[0], &(view.exp()? - &view)?);
    }
    assert_eq!(fused.call(&[&x.narrow(0, 6, 0)?])?[0].dims(), [0, 5, 37]);
    Ok(())
}

#[test]
fn new_sizes_are_not_traced_again() -> Result<()> {
    let traces = Arc::new(AtomicUsize::new(0));
    let counter = traces.clone();
    let fused = Fused::new("f", move |inputs| {
        counter.fetch_add(1, Ordering::Relaxed);
        vec![inputs[0] * inputs[1]]
    });
    let sizes = (2..40).map(|rows| (rows, rows + 1, rows + 1));
    for (rows, columns, weights) in sizes.chain([(3, 3, 3), (4, 5, 1), (6, 7, 1)]) {
        let (x, w) = (wave(&[rows, columns], 0)?, wave(&[weights], 1)?);
        assert_close(&fused.call(&[&x, &w])?[0], &x.broadcast_mul(&w)?);
    }
    assert_eq!(traces.load(Ordering::Relaxed), 3);
    Ok(())
}

#[test]
fn gradients_of_a_norm_and_a_softmax() -> Result<()> {
    let fused = Fused::new("f", |inputs| {
        vec![inputs[0].layer_norm(&[-1], Some(inputs[1]), Some(inputs[2]), 1e-5).silu().softmax(&[-1])]
    });
    let all @ [x, scale, bias] = &variables([&[19, 2, 3], &[19], &[1, 19]]);
    let x = x.permute((1, 2, 0))?;
    let centered = x.broadcast_sub(&x.mean_keepdim(2)?)?;
    let normalized = centered.broadcast_div(&(centered.sqr()?.mean_keepdim(2)? + 1e-5)?.sqrt()?)?;
    let written_out = candle_nn::ops::softmax(&normalized.broadcast_mul(scale)?.broadcast_add(bias)?.silu()?, 2)?;
    assert_same_gradients(&fused.call(&[&x, scale, bias])?[0], &written_out, all)
}

#[test]
fn gradients_of_many_inputs_of_which_some_repeat_or_are_not_tracked() -> Result<()> {
    let fused = Fused::new("f", |inputs| vec![inputs[1..].iter().fold(inputs[0], |y, &x| (y * x).tanh() + x)]);
    let (all, constant) = (variables([&[4, 9]; 7]), wave(&[4, 9], 8)?);
    let computed = all[1].sqr()?;
    let inputs: Vec<&Tensor> = all.iter().map(Var::as_tensor).chain([&constant, &all[0], &computed]).collect();
    let written_out = inputs[1..].iter().try_fold(inputs[0].clone(), |y, &x| (y * x)?.tanh()? + x)?;
    assert_same_gradients(&fused.call(&inputs)?[0], &written_out, &all)?;
    assert!(!fused.call(&[&constant, &constant])?[0].track_op());
    Ok(())
}

#[test]
fn gradients_through_any_choice_of_outputs() -> Result<()> {
    let fused = Fused::new("f", |inputs| {
        let (a, b) = (inputs[0], inputs[1]);
        vec![(a * b).exp(), a.argmax(&[0], false), a.sin(), (a * b).exp().sum(&[0], false)]
    });
    let all @ [a, b] = &variables([&[5], &[5]]);
    let outputs = fused.call(&[a, b])?;
    let (first, third) = (a.mul(b)?.exp()?, a.sin()?);
    assert!(!outputs[1].track_op());
    // All on one record of the call.
    assert_same_gradients(&outputs[0], &first, all)?;
    assert_same_gradients(&outputs[2], &third, all)?;
    let combined = (&outputs[0] * &outputs[2])?.broadcast_div(&outputs[3])?;
    assert_same_gradients(&combined, &(&first * third)?.broadcast_div(&first.sum_all()?)?, all)?;
    let again = fused.call(&[&outputs[2], &outputs[0]])?;
    assert_same_gradients(&again[0], &(a.sin()? * first)?.exp()?, all)
}

#[test]
fn backward_passes_on_several_threads_keep_apart() -> Result<()> {
    let [x] = &variables([&[8]]);
    let outputs = Fused::new("f", |inputs| vec![inputs[0] * 2, inputs[0] * 3]).call(&[x])?;
    std::thread::scope(|scope| {
        for (output, slope) in outputs.iter().zip([2.0, 3.0]) {
            scope.spawn(move || {
                (0..200).for_each(|_| assert_eq!(elements(output.backward().unwrap().get(x).unwrap()), [slope; 8]));
            });
        }
    });
    Ok(())
}

#[test]
fn an_embedding_from_the_text_form() -> Result<()> {
    let text = "func embed(table: f64[n, 4], ids: u32[m]) -> (y) { y = 2 * gather(table, ids) }";
    let fused = Fused::from_graph(fuselift::parse(text).unwrap().into_functions().remove(0));
    let all @ [table] = &variables([&[6, 4]]);
    let ids = Tensor::new(&[5_u32, 0, 5], &Device::Cpu)?;
    assert_same_gradients(&fused.call(&[table, &ids])?[0], &(table.index_select(&ids, 0)? * 2.0)?, all)
}

#[test]
fn half_precision_gradients() -> Result<()> {
    let fused = Fused::new("f", |inputs| vec![inputs[0] * inputs[0]]);
    for dtype in [DType::F16, DType::BF16, DType::F32] {
        let x = Var::from_tensor(&Tensor::new(&[1.5, -4.0], &Device::Cpu)?.to_dtype(dtype)?)?;
        assert_eq!(elements(fused.call(&[&x])?[0].backward()?.get(&x).unwrap()), [3.0, -8.0]);
    }
    Ok(())
}

#[test]
fn a_large_call_from_inside_candles_pool() -> Result<()> {
    let fused = Fused::new("f", |inputs| vec![inputs[0].tanh()]);
    let x = wave(&[1 << 18], 0)?;
    assert_close(&candle_core::utils::with_threadpool(|| fused.call(&[&x]))?[0], &x.tanh()?);
    Ok(())
}

#[test]
fn errors_name_the_function_and_the_cause() -> Result<()> {
    let add = Fused::new("add", |inputs| vec![inputs[0] + inputs[1]]);
    let narrow = Fused::new("narrow", |inputs| vec![inputs[0].cast(fuselift::DType::I8)]);
    let x = wave(&[3], 0)?;
    let failures = [
        (add.call(&[&x, &wave(&[4], 0)?]), "`add`", "must be 1 or"),
        (add.call(&[&x, &x.to_dtype(DType::F32)?]), "`add`", "the dtypes f64 and f32 differ"),
        (add.call(&[&x, &x.to_dtype(DType::F8E4M3)?]), "`add`", "no dtype f8e4m3"),
        (add.call(&[&x.i(0)?.broadcast_as(1 << 58)?, &x.i(0)?]), "`add`", "does not fit in memory"),
        (narrow.call(&[&x]), "`narrow`", "holds i8, which candle does not have"),
    ];
    for (outcome, name, cause) in failures {
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains(name) && message.contains(cause), "{message}");
    }
    Ok(())
}
