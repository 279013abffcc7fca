//! Compiling inside the caller's process. The runtime-only library has the same functions, which refuse.

use std::ffi::{c_char, c_void};
use std::path::Path;

use fuselift::Result;

use crate::arguments::{array, file_path, give_handle, given, text};
use crate::instance::Instance;
use crate::module::Module;
use crate::status::{Status, status_of};

/// Whether this is the full library. In the runtime-only one, compiling gives FUSELIFT_UNSUPPORTED.
#[unsafe(no_mangle)]
pub extern "C" fn fuselift_has_compiler() -> bool {
    cfg!(feature = "compiler")
}

/// Compiles all functions of a text in the .fl form, into a module called "module".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_module_compile_text(
    instance: *const Instance,
    source: *const c_char,
    module: *mut *mut Module,
) -> *mut Status {
    let make = || given(instance, "instance").and_then(|_| compile(Source::Text(text(source, "source")?)));
    status_of(|| give_handle(module, "module", make))
}

/// Compiles an ONNX file into a module with one function. The file and its external data are
/// mapped, and must not be written to while the module or the function lives.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_module_compile_onnx_file(
    instance: *const Instance,
    path: *const c_char,
    module: *mut *mut Module,
) -> *mut Status {
    let make = || given(instance, "instance").and_then(|_| compile(Source::OnnxFile(file_path(path)?)));
    status_of(|| give_handle(module, "module", make))
}

/// Compiles a copy of an ONNX model that has no external data, into a module with one function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_module_compile_onnx_bytes(
    instance: *const Instance,
    data: *const c_void,
    size: usize,
    module: *mut *mut Module,
) -> *mut Status {
    let make = || given(instance, "instance").and_then(|_| compile(Source::Onnx(array(data.cast(), size, "data")?)));
    status_of(|| give_handle(module, "module", make))
}

#[cfg_attr(not(feature = "compiler"), allow(dead_code))]
enum Source<'a> {
    Text(&'a str),
    OnnxFile(&'a Path),
    Onnx(&'a [u8]),
}

#[cfg(feature = "compiler")]
fn compile(source: Source) -> Result<Module> {
    use fuselift::{CompileOptions, Executable, KernelCache, onnx, parse};

    let graphs = match source {
        Source::Text(text) => parse(text)?.into_functions(),
        Source::OnnxFile(path) => vec![onnx::load(path)?],
        Source::Onnx(bytes) => vec![onnx::from_bytes(bytes)?],
    };
    // With a cache of its own, the module's code goes when the module does.
    let options = CompileOptions::new().cache(KernelCache::new());
    let functions = graphs.iter().map(|graph| Executable::compile(graph, &options));
    Ok(Module::new("module", functions.collect::<Result<_>>()?))
}

#[cfg(not(feature = "compiler"))]
fn compile(_: Source) -> Result<Module> {
    let cause = "this is the runtime-only library: link the full one, or load what `fuselift compile` has written";
    Err(fuselift::Error::new(fuselift::ErrorKind::Unsupported, cause))
}
