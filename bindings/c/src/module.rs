//! Modules, and the functions in them.

use std::ffi::{CString, c_char, c_void};

use fuselift::{Executable, Result, Tensor, Threads, View};

use crate::arguments::{array, c_string, file_path, give, give_handle, given, invalid, item, release};
use crate::instance::Instance;
use crate::status::{Status, status_of};

/// Named functions, which were loaded or compiled.
pub struct Module {
    name: String,
    functions: Vec<(CString, Executable)>,
}

/// Maps a .flm file, which must not be written to while the module or one of its functions lives.
/// A module is native code: load only one that you trust.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_module_load_file(
    instance: *const Instance,
    path: *const c_char,
    module: *mut *mut Module,
) -> *mut Status {
    let make = || {
        given(instance, "instance")?;
        fuselift::Module::load(file_path(path)?).map(Module::loaded)
    };
    status_of(|| give_handle(module, "module", make))
}

/// Loads a copy of the bytes of a .flm file. A module is native code: load only one that you trust.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_module_load_bytes(
    instance: *const Instance,
    data: *const c_void,
    size: usize,
    module: *mut *mut Module,
) -> *mut Status {
    let make = || {
        let device = given(instance, "instance")?.device(Threads::Inline)?;
        let copy = device.copy(&View::new(array(data.cast::<u8>(), size, "data")?, &[size])?)?;
        fuselift::Module::from_bytes(Copied(copy)).map(Module::loaded)
    };
    status_of(|| give_handle(module, "module", make))
}

/// As `fuselift_module_load_bytes`, for bytes that stay as they are while the module or one of its
/// functions lives. The weights are not copied if the bytes start at a multiple of 64.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_module_borrow_bytes(
    instance: *const Instance,
    data: *const c_void,
    size: usize,
    module: *mut *mut Module,
) -> *mut Status {
    let make = || {
        given(instance, "instance")?;
        fuselift::Module::from_bytes(array(data.cast::<u8>(), size, "data")?).map(Module::loaded)
    };
    status_of(|| give_handle(module, "module", make))
}

/// How many functions a module has.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_module_function_count(module: *const Module, count: *mut usize) -> *mut Status {
    status_of(|| give(count, "count", given(module, "module")?.functions.len()))
}

/// The name of a function, after the module's own and a dot. It lives as long as the module.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_module_function_name(
    module: *const Module,
    index: usize,
    name: *mut *const c_char,
) -> *mut Status {
    status_of(|| give(name, "name", item(&given(module, "module")?.functions, index, "function")?.0.as_ptr()))
}

/// Releases a module. Its functions keep their code and weights.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_module_release(module: *mut Module) {
    release(module);
}

impl Module {
    pub fn new(name: &str, functions: Vec<Executable>) -> Module {
        let named = |function: Executable| (c_string(&format!("{name}.{}", function.signature().name)), function);
        Module { name: name.into(), functions: functions.into_iter().map(named).collect() }
    }

    pub fn function(&self, name: &str) -> Result<&Executable> {
        let called = |name: &str| self.functions.iter().find(|(own, _)| own.as_bytes() == name.as_bytes());
        let found = called(name).or_else(|| called(&format!("{}.{name}", self.name)));
        found.map(|(_, function)| function).ok_or_else(|| {
            let names: Vec<_> = self.functions.iter().map(|(name, _)| name.to_string_lossy()).collect();
            invalid(format!("there is no function `{name}`; the module has ({})", names.join(", ")))
        })
    }

    fn loaded(module: fuselift::Module) -> Module {
        Module::new(module.name(), module.functions().to_vec())
    }
}

struct Copied(Tensor);

impl AsRef<[u8]> for Copied {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}
