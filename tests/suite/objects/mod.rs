//! Object files, linked with C compilers and run. The tests that lack a tool say that they were skipped.

mod batch;
mod calls;
mod platform;
mod results;

use std::fs;
use std::path::Path;
use std::process::Command;

use fuselift::{Builder, DType, ErrorKind, ExportOptions, FeatureSet, Graph, ObjectFile, ObjectFormat, parse, shape};

use self::platform::{Platform, STRICT};
use crate::support::tools::{has, succeed};

const FIRST: &str = "
func scale(x: f32[n, 3]) -> (y) { y = x * f32([2, 3, 4]) }
func center(x: f32[n, m]) -> (y) { y = x - mean(x, axes=[0], keepdims=true) - mean(x, axes=[1], keepdims=true) + 6 }";
const SECOND: &str = "
func scale(x: f32[n, 3]) -> (y) { y = x * f32([-1, -2, -3]) }
func positive(x: f32[n]) -> (y) { y = gather(x, flat_nonzero(x > 0)) }
func endless(x: f32[n]) -> (y) { y = for i { yield x while n } }";

fn compile(text: &str, options: ExportOptions, format: ObjectFormat) -> fuselift::Result<ObjectFile> {
    ObjectFile::compile(parse(text)?.functions(), &options.variants(0), format)
}

/// Returns the name of its object file.
fn save(folder: &Path, name: &str, text: &str, options: ExportOptions) -> String {
    let file = format!("{name}.o");
    compile(text, options.name(name), ObjectFormat::HOST).unwrap().save(folder.join(&file)).unwrap();
    file
}

#[test]
fn a_c_program_gets_results_and_clear_failures() {
    for platform in Platform::native().into_iter().chain(Platform::emulated_aarch64()) {
        let folder = tempfile::tempdir().unwrap();
        let objects = [("first", FIRST), ("second", SECOND)];
        let [first, second] = objects.map(|(name, text)| save(folder.path(), name, text, platform.options()));
        fs::write(folder.path().join("interface.c"), include_str!("interface.c")).unwrap();
        succeed(&mut platform.link(folder.path(), &["interface.c".into(), first, second]));
    }
}

#[test]
fn the_example_in_the_manual_runs() {
    let block =
        |kind| include_str!("../../../docs/objects.md").split(kind).nth(1).unwrap().split("```").next().unwrap();
    let Some(platform) = Platform::native() else { return };
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("main.c"), block("```c")).unwrap();
    let files = ["main.c".into(), save(folder.path(), "demo", block("```text"), ExportOptions::new())];
    assert_eq!(succeed(&mut platform.link(folder.path(), &files)), "10 40 90 160\n");
}

#[test]
#[cfg(target_os = "linux")]
fn an_object_makes_a_shared_library_with_nothing_else() {
    if has("cc") && has("readelf") {
        let folder = tempfile::tempdir().unwrap();
        let object = save(folder.path(), "second", SECOND, ExportOptions::new());
        let run = |tool, arguments: &[&str]| succeed(Command::new(tool).current_dir(&folder).args(arguments));
        run("cc", &["-shared", "-nostdlib", "-Wl,-z,defs,-z,text,--fatal-warnings", "-o", "library.so", &object]);
        let segments = run("readelf", &["--wide", "--segments", "library.so"]);
        assert!(segments.contains("GNU_STACK") && !segments.contains("RWE"), "{segments}");
    }
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn each_cpu_gets_the_best_code_that_it_can_run() {
    // Only FMA keeps the last bit of the square.
    const SQUARE: &str = "func square(x: f32[]) -> (y) { y = x * x + -1.00048828125 }";
    const PROGRAM: &str = r#"
        #include <stdio.h>
        #include "any.h"
        #include "wide.h"
        int main(void) {
            float x = 1.000244140625f, y = 0;
            fuselift_object_tensor input = {&x, FUSELIFT_OBJECT_F32, 0, {0}, NULL}, output = input;
            output.data = &y;
            int status = any_square_run(&input, &output, NULL, 0);
            printf("%d %s", status, y != 0 ? "fma" : "plain");
            printf(" %d", wide_square_run(&input, &output, NULL, 0));
            return 0;
        }
    "#;
    let Some(platform) = Platform::native().filter(|_| has("qemu-x86_64")) else { return };
    let folder = tempfile::tempdir().unwrap();
    let options = ExportOptions::new().compile_options(fuselift::CompileOptions::new().fast_math(true));
    let any = save(folder.path(), "any", SQUARE, options.clone());
    let wide = save(folder.path(), "wide", SQUARE, options.target(FeatureSet::Avx512));
    fs::write(folder.path().join("main.c"), PROGRAM).unwrap();
    let mut program = platform.link(folder.path(), &["main.c".into(), any, wide]);
    let expected = [(FeatureSet::Sse42, "0 plain 4"), (FeatureSet::Avx2, "0 fma 4"), (FeatureSet::Avx512, "0 fma 0")];
    let best = expected.iter().rfind(|(features, _)| features.is_available()).unwrap();
    assert_eq!(succeed(&mut program), best.1);
    let lacking = ["Nehalem", "SandyBridge", "Haswell,-xsave", "Haswell,-bmi2"].map(|cpu| (cpu, "0 plain 4"));
    for (cpu, expected) in lacking.into_iter().chain([("core2duo", "4 plain 4"), ("Haswell", "0 fma 4")]) {
        assert_eq!(
            succeed(Command::new("qemu-x86_64").args(["-cpu", cpu]).arg(program.get_program())),
            expected,
            "{cpu}"
        );
    }
}

#[test]
fn names_from_a_model_stay_text() {
    const HOSTILE: &str = "*/ int x; /*/ *\\\n/ *??/\n/ \"\\\0é\r\u{2028}< #error";
    let named = |name: &str| -> Graph {
        let builder = Builder::new(name);
        builder.output(&format!("{HOSTILE}!"), -builder.input(HOSTILE, DType::F32, shape![HOSTILE]));
        builder.finish().unwrap()
    };
    let (functions, options) = (["a.b", "a_b", "", "message", HOSTILE].map(named), ExportOptions::new().variants(0));
    let object = ObjectFile::compile(&functions, &options.name("3d model"), ObjectFormat::HOST).unwrap();
    assert!(object.header().bytes().all(|byte| byte == b'\n' || (b' '..=b'~').contains(&byte)));
    let calls =
        ["a_b_2", "a_b", "function", "message", "int_x_error"].map(|name| format!("m3d_model_{name}_run(0, 0, 0, 0)"));
    let program =
        format!("#include \"m.h\"\n#include \"m.h\"\nint main(void) {{ return {} != 15; }}\n", calls.join(" + "));

    let folder = tempfile::tempdir().unwrap();
    object.save(folder.path().join("m.o")).unwrap();
    for (compiler, standard, file) in [("cc", "-std=c99", "main.c"), ("c++", "-std=c++98", "main.cpp")] {
        if cfg!(unix) && has(compiler) {
            fs::write(folder.path().join(file), &program).unwrap();
            succeed(
                Command::new(compiler).current_dir(&folder).args(STRICT).args([standard, file, "m.o", "-o", "main"]),
            );
            succeed(&mut Command::new(folder.path().join("main")));
        }
    }
}

#[test]
fn each_format_has_the_same_bytes_every_time() {
    for features in [FeatureSet::Sse42, FeatureSet::Neon] {
        let machine = if features == FeatureSet::Neon { b"\x64\xaa" } else { b"\x64\x86" };
        let formats = [ObjectFormat::Elf, ObjectFormat::MachO, ObjectFormat::Coff];
        for (format, magic) in formats.into_iter().zip([&b"\x7fELF"[..], b"\xcf\xfa\xed\xfe", machine]) {
            let [one, other] =
                [(); 2].map(|()| compile(SECOND, ExportOptions::new().target(features), format).unwrap());
            assert!(one.bytes().starts_with(magic), "{format:?} for {features}");
            assert!((one.bytes(), one.header()) == (other.bytes(), other.header()), "{format:?} for {features}");
        }
    }
}

#[test]
fn what_cannot_be_made_or_written_is_refused() {
    let mixed = ExportOptions::new().target(FeatureSet::Avx2).target(FeatureSet::Neon);
    let error = compile(FIRST, mixed, ObjectFormat::Elf).unwrap_err();
    assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains("one architecture"), "{error}");

    let object = compile("func f(x: f32[]) -> (y) { y = -x }", ExportOptions::new(), ObjectFormat::HOST).unwrap();
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("m.o"), "old").unwrap();
    fs::create_dir(folder.path().join("m.h")).unwrap();
    assert!(object.save(folder.path().join("m.o")).unwrap_err().to_string().contains("m.h"));
    assert!(object.save(folder.path().join("other.h")).unwrap_err().to_string().contains("name of the header"));
    assert_eq!(fs::read(folder.path().join("m.o")).unwrap(), b"old");
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);
}
