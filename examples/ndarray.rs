//! Standardises the columns of an ndarray, from a strided view, with no copy in or out.
//!
//! `cargo run --release --example ndarray --features ndarray`

use fuselift::{Builder, CompileOptions, DType, Executable, Result};
use ndarray::{Array2, Axis, s};

fn main() -> Result<()> {
    let builder = Builder::new("standardise");
    let x = builder.input("x", DType::F64, ["rows", "columns"]);
    builder.output("y", (x - x.mean(&[0], true)) / x.variance(&[0], true, 0).sqrt());
    let standardise = Executable::compile(&builder.finish()?, &CompileOptions::new())?;

    let table = Array2::from_shape_fn((1000, 64), |(row, column)| ((row * 31 + column * 17) % 101) as f64);
    // The rows backwards, and every other column.
    let part = table.slice(s![..;-1, ..;2]);
    let expected = (&part - part.mean_axis(Axis(0)).expect("there are rows")) / part.std_axis(Axis(0), 0.0);

    let new = standardise.call_to_arrays::<f64>(&[part.try_into()?])?.remove(0);
    assert!((&new - &expected).iter().all(|error| error.abs() < 1e-12));

    let mut transposed = Array2::<f64>::zeros((32, 1000));
    standardise.call_into(&[part.try_into()?], &mut [transposed.view_mut().reversed_axes().try_into()?])?;
    assert!((&transposed.t() - &expected).iter().all(|error| error.abs() < 1e-12));

    println!(
        "standardised {:?} at strides {:?} in {} kernel(s)",
        part.shape(),
        part.strides(),
        standardise.kernel_count()
    );
    Ok(())
}
