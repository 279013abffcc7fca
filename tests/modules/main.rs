//! Precompiled modules. What needs no compiler runs in the runtime-only build too.

#[cfg(feature = "compiler")]
mod writing;

use fuselift::{ErrorKind, FeatureSet, Module, Result, Tensor, View, ViewMut};

/// Written by the first release, for SSE4.2 and NEON. It must never be made again.
const VERSION_1: &[u8] = include_bytes!("version1.flm");

fn load(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Module> {
    // SAFETY: fuselift wrote it, and a changed one is refused.
    unsafe { Module::from_bytes(bytes) }
}

fn call(module: &Module, name: &str, inputs: &[View]) -> Result<Tensor> {
    Ok(module.function(name)?.call(inputs)?.remove(0))
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, kind: ErrorKind, cause: &str) {
    let Err(error) = result else { panic!("no error, where one with `{cause}` was expected") };
    assert!(error.kind() == kind && error.message().contains(cause), "{error:?}");
}

#[test]
fn a_module_of_version_1_runs() -> Result<()> {
    let module = load(VERSION_1)?;
    assert_eq!((module.name(), module.features()), ("module", FeatureSet::BASELINE));
    assert_eq!(module.targets(), ["sse4.2", "neon"]);

    let (a, b) = (View::new(&[1.0_f32, 2.0, 3.0, 4.0], &[4])?, View::new(&[5.0_f32, 6.0, 7.0, 8.0], &[4])?);
    assert_eq!(call(&module, "module.simple_mul", &[a, b])?.as_slice::<f32>()?, [5.0, 12.0, 21.0, 32.0]);

    let numbers: Vec<f32> = (0..900_u16).map(f32::from).collect();
    for rows in [0, 1, 2, 5, 300] {
        for strides in [[3, 1], [1, 300], [0, 2]] {
            let x = View::strided(&numbers, &[rows, 3], &strides, 0)?;
            let sum = |row: usize| (111 * row as isize * strides[0] + 210 * strides[1]) as f32;
            assert_eq!(call(&module, "weighted_sums", &[x])?.as_slice::<f32>()?, Vec::from_iter((0..rows).map(sum)));
        }
    }

    let steps = call(&module, "collatz", &[View::new(&[6_i64], &[])?])?;
    assert_eq!(steps.as_slice::<i64>()?, [6, 3, 10, 5, 16, 8, 4, 2]);

    let table = View::new(&[7, 8, 9], &[3])?;
    assert_eq!(call(&module, "lookup", &[table.clone(), View::new(&[2_i64, 0], &[2])?])?.as_slice::<i32>()?, [9, 7]);
    let beyond = call(&module, "lookup", &[table.clone(), View::new(&[3_i64], &[1])?]);
    assert_fails(beyond, ErrorKind::InvalidInput, "index is out of range");
    assert_fails(call(&module, "weighted_sums", &[table]), ErrorKind::InvalidInput, "must be f32[n, 3]");
    Ok(())
}

#[test]
fn an_output_may_overwrite_an_input() -> Result<()> {
    let (mut a, b) = ([1.0_f32, 2.0, 3.0, 4.0], View::new(&[2.0_f32; 4], &[4])?);
    let inputs = [fuselift::Argument::Output(0), b.into()];
    load(VERSION_1)?.function("simple_mul")?.call_in_place(&inputs, &mut [ViewMut::new(&mut a, &[4])?])?;
    assert_eq!(a, [2.0, 4.0, 6.0, 8.0]);
    Ok(())
}

#[test]
fn an_unknown_name_lists_the_functions() -> Result<()> {
    for name in ["simple", "other.simple_mul", "modulesimple_mul", "module."] {
        assert_fails(load(VERSION_1)?.function(name), ErrorKind::InvalidInput, "module.simple_mul, module.weighted");
    }
    Ok(())
}

#[test]
fn a_change_to_any_byte_is_refused() {
    for position in 0..VERSION_1.len() {
        let mut bytes = VERSION_1.to_vec();
        bytes[position] ^= 1 << (position % 8);
        match position {
            ..32 => assert!(load(bytes).is_err(), "{position}"),
            _ => assert_fails(load(bytes), ErrorKind::InvalidInput, "does not match its checksum"),
        }
    }
}

#[test]
fn a_wrong_length_is_refused() {
    (1..VERSION_1.len()).for_each(|kept| assert_fails(load(&VERSION_1[..kept]), ErrorKind::InvalidInput, "truncated"));
    assert_fails(load([VERSION_1, b"\n"].concat()), ErrorKind::InvalidInput, "damaged");
}

#[test]
fn a_newer_module_and_other_files_are_refused() {
    let mut newer = VERSION_1.to_vec();
    newer[8] = 2;
    assert_fails(load(newer), ErrorKind::Unsupported, "format version 2");
    for other in ["", "func f() -> (y) { y = 1 }"] {
        assert_fails(load(other), ErrorKind::InvalidInput, "not a fuselift module");
    }
    assert_fails(load("version https://git-lfs.github.com/spec/v1"), ErrorKind::InvalidInput, "git lfs pull");
    // SAFETY: there is no such file.
    assert_fails(unsafe { Module::load("absent.flm") }, ErrorKind::InvalidInput, "absent.flm: cannot read");
}

#[test]
#[cfg(target_os = "linux")]
fn no_page_is_writable_and_executable() -> Result<()> {
    let _module = load(VERSION_1)?;
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    assert!(maps.contains(" r-xp ") && !maps.contains(" rwx"), "{maps}");
    Ok(())
}
