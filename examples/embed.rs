//! A framework's first steps with fuselift: a layer whose matrix product is the host's own, run on
//! borrowed memory, and an update that overwrites its weights.

use fuselift::ir::TensorType;
use fuselift::{Argument, Buffer, Builder, Callback, Client, DType, Graph, Result, View, ViewMut, parse, shape};

fn main() -> Result<()> {
    let client = Client::builder().memory_budget(1 << 20).build()?;
    let (device, product) = (&client.devices()[0], matrix_product());
    let loaded = client.compile(&layer(&product)?)?;

    // The host keeps its weights by columns. Neither they nor the inputs are uploaded.
    let (rows, mut weights) = ([2.0_f32, 4.0, -6.0, 0.0, 8.0, 2.0], [1.0_f32, 0.0, 1.0, 0.0, 1.0, -1.0]);
    let x = Buffer::borrowed(device, View::new(&rows, &[2, 3])?);
    let w = Buffer::borrowed(device, View::strided(&weights, &[3, 2], &[1, 3], 0)?);
    let y = loaded.execute_sync(&[&x, &w])?.remove(0).into_tensor()?;
    assert_eq!(y.as_slice::<f32>()?, [0.0, 6.0, 2.0, 4.0]);
    println!("y = {:?}, from {} kernels and a callback", y.as_slice::<f32>()?, loaded.executable()?.kernel_count());

    // A lazy host builds its graph again at each step. That compiles nothing.
    let before = client.kernel_cache().statistics();
    client.compile(&layer(&product)?)?.execute_sync(&[&x, &w])?;
    assert_eq!(client.kernel_cache().statistics(), before);
    drop(w);

    let module = parse("func descend(w: f32[n], g: f32[n]) -> (next) { next = w - 0.25 * g }")?;
    let descend = client.compile(&module.functions()[0])?.executable()?;
    let gradient = View::new(&[4.0_f32; 6], &[6])?;
    descend.call_in_place(&[Argument::Output(0), gradient.into()], &mut [ViewMut::new(&mut weights, &[6])?])?;
    assert_eq!(weights, [0.0, -1.0, 0.0, -1.0, 0.0, -2.0]);
    println!("weights = {weights:?}, updated in place");
    Ok(())
}

/// `relu((x / 2) @ w + 1)`
fn layer(product: &Callback) -> Result<Graph> {
    let builder = Builder::new("layer");
    let x = builder.input("x", DType::F32, shape!["m", "k"]);
    let w = builder.input("w", DType::F32, shape!["k", "n"]);
    let h = builder.opaque(product, &[x / 2.0, w], &[TensorType::new(DType::F32, shape!["m", "n"])])[0];
    builder.output("y", (h + 1.0).relu());
    builder.finish()
}

/// Stands for the host's BLAS. Its operands arrive row-major, and its result starts at 0.
fn matrix_product() -> Callback {
    Callback::new("matrix_product", |operands, results| {
        let (a, b, c) =
            (operands[0].as_slice::<f32>()?, operands[1].as_slice::<f32>()?, results[0].as_mut_slice::<f32>()?);
        let &[k, n] = operands[1].shape() else { return Err("the right operand must be a matrix".into()) };
        for (at, sum) in c.iter_mut().enumerate() {
            *sum = (0..k).map(|inner| a[at / n * k + inner] * b[inner * n + at % n]).sum();
        }
        Ok(())
    })
}
