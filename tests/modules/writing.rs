//! Making modules. The file tests and the random graphs check what their code computes.

use std::fs;

use fuselift::ir::{Literal, TensorType};
use fuselift::{
    Builder, Callback, CompileOptions, DType, ErrorKind, Executable, ExportOptions, FeatureSet, Graph, Module, Result,
    View, parse, shape,
};

use super::{assert_fails, call, load};

const SOFTMAX: &str = "func normalise(x: f32[rows, n]) -> (y) { y = softmax(x, [1]) }";

fn functions(text: &str) -> Vec<Graph> {
    parse(text).unwrap().into_functions()
}

fn few() -> ExportOptions {
    ExportOptions::new().variants(0)
}

fn waves(count: usize) -> Vec<f32> {
    (0..count).map(|position| (position as f32).sin()).collect()
}

/// Layers with the same shapes, each with weights of its own or all with the same.
fn layers(count: usize, width: usize, are_tied: bool) -> Result<Graph> {
    let builder = Builder::new("layers");
    let mut x = builder.input("x", DType::F32, shape!["n", width]);
    for layer in 0..count {
        let weights = waves(width * width + if are_tied { 0 } else { layer });
        x = x.matmul(builder.constant(Literal::from_slice(&weights[weights.len() - width * width..], &[width; 2])?));
    }
    builder.output("y", x);
    builder.finish()
}

#[test]
fn the_same_input_gives_the_same_bytes() -> Result<()> {
    let bytes = || Module::serialize(&functions(include_str!("version1.fl")), &ExportOptions::new().variants(3));
    assert!(bytes()? == std::thread::spawn(bytes).join().unwrap()?);
    Ok(())
}

#[test]
fn each_cpu_gets_the_best_code_that_it_can_run() -> Result<()> {
    let by_default = load(Module::serialize(&functions(SOFTMAX), &few())?)?;
    if cfg!(target_arch = "x86_64") {
        assert_eq!(by_default.targets(), ["sse4.2", "avx2", "avx512"]);
    }
    let all = FeatureSet::ALL.iter().copied().fold(few(), ExportOptions::target);
    let module = load(Module::serialize(&functions(SOFTMAX), &all)?)?;
    assert_eq!(module.features(), FeatureSet::host());
    for &features in FeatureSet::ALL.iter().filter(|features| features.is_available()) {
        let limited = module.limited_to(features)?;
        assert_eq!(limited.functions()[0].features(), features);
        assert_eq!(
            call(&limited, "normalise", &[View::new(&[3.0_f32; 64], &[1, 64])?])?.as_slice::<f32>()?[9],
            0.015625
        );
    }
    Ok(())
}

#[test]
fn a_module_for_another_cpu_is_refused() -> Result<()> {
    for features in FeatureSet::ALL.iter().copied().filter(|features| !features.is_available()) {
        let bytes = Module::serialize(&functions(SOFTMAX), &few().target(features))?;
        assert_fails(load(bytes), ErrorKind::Unsupported, &format!("it has ({features})"));
    }
    Ok(())
}

/// The order of a float sum shows which schedule ran.
#[test]
fn usual_sizes_and_examples_get_the_code_that_they_would_on_demand() -> Result<()> {
    let (graphs, options) = (functions(SOFTMAX), ExportOptions::new().target(FeatureSet::host()));
    let module = load(Module::serialize(&graphs, &options.example(&[("rows", 3), ("n", 70_000)]))?)?;
    let on_demand = Executable::compile(&graphs[0], &CompileOptions::new())?;
    for shape in [[1, 128], [200, 3], [128, 128], [16, 1000], [3, 70_000]] {
        let x = waves(shape[0] * shape[1]);
        let x = [View::new(&x, &shape)?];
        assert!(call(&module, "normalise", &x)?.bytes() == on_demand.call(&x)?[0].bytes(), "{shape:?}");
    }
    Ok(())
}

#[test]
fn an_executable_serializes_with_its_options() -> Result<()> {
    let graph = &functions("func f(x: f32[3]) -> (y) { y = -exp(x) }")[0];
    let module = load(Executable::compile(graph, &CompileOptions::new().fuse(false))?.serialize()?)?;
    assert_eq!((module.functions()[0].kernel_count(), module.functions()[0].signature()), (2, graph.signature()));
    assert_fails(module.functions()[0].serialize(), ErrorKind::Unsupported, "has no graph");
    Ok(())
}

#[test]
fn equal_layers_share_their_code_and_equal_weights_their_bytes() -> Result<()> {
    let options = few().target(FeatureSet::BASELINE);
    let size = |count, are_tied| Module::serialize(&[layers(count, 32, are_tied)?], &options).map(|bytes| bytes.len());
    let (weights, plan) = (32 * 32 * 4, 200);
    assert!((weights..weights + plan).contains(&((size(13, false)? - size(3, false)?) / 10)));
    assert!((size(13, true)? - size(3, true)?) / 10 < plan);
    Ok(())
}

#[test]
fn a_large_file_is_checked_to_its_end_and_outlives_its_replacement() -> Result<()> {
    let (builder, count) = (Builder::new("lookup"), 5 << 20);
    let table = builder.constant(Literal::from_slice(&Vec::from_iter(0..count as i32), &[count])?);
    builder.output("y", table.gather(builder.input("at", DType::I64, shape![1]), 0));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("large.flm");
    Module::save(&[builder.finish()?], &few(), &path)?;
    let mut bytes = fs::read(&path).unwrap();

    // SAFETY: fuselift has just written it, and only replaces it.
    let lookup = unsafe { Module::load(&path)? }.function("lookup")?;
    if cfg!(unix) {
        Module::save(&functions(SOFTMAX), &few(), &path)?;
    }
    assert_eq!(lookup.call(&[View::new(&[5_000_000_i64], &[1])?])?[0].as_slice::<i32>()?, [5_000_000]);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);

    bytes[4 * count - 1] ^= 1;
    assert_fails(load(bytes), ErrorKind::InvalidInput, "does not match its checksum");
    Ok(())
}

#[cfg(unix)]
#[test]
fn a_file_that_is_replaced_keeps_its_permissions() -> Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("private.flm");
    fs::write(&path, "old").unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
    Module::save(&functions(SOFTMAX), &few().target(FeatureSet::BASELINE), &path)?;
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    load(fs::read(&path).unwrap()).map(drop)
}

#[test]
fn what_cannot_be_written_is_refused_by_name() -> Result<()> {
    let refused = |graphs: &[Graph], options: ExportOptions| Module::serialize(graphs, &options);
    assert_fails(refused(&[], few()), ErrorKind::InvalidInput, "no function to compile");
    let twice = [functions(SOFTMAX), functions(SOFTMAX)].concat();
    assert_fails(refused(&twice, few()), ErrorKind::InvalidInput, "two functions are called `normalise`");
    let example = few().example(&[("batch", 2)]);
    assert_fails(refused(&functions(SOFTMAX), example), ErrorKind::InvalidInput, "no dimension `batch`, only n, rows");
    assert_fails(Module::save(&functions(SOFTMAX), &few(), "absent/m.flm"), ErrorKind::InvalidInput, "absent/m.flm");

    let builder = Builder::new("hosted");
    let (x, callback) = (builder.input("x", DType::F32, shape![2]), Callback::new("my_op", |_, _| Ok(())));
    builder.output("y", builder.opaque(&callback, &[x], &[TensorType::new(DType::F32, [2])])[0]);
    assert_fails(refused(&[builder.finish()?], few()), ErrorKind::Unsupported, "the callback `my_op`");
    Ok(())
}
