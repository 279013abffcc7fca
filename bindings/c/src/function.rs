//! A module's function on a device: what it takes, and calling it.

use std::ffi::{CString, c_char};

use fuselift::ir::TensorType;
use fuselift::{Executable, Result, View, ViewMut};

use crate::arguments::{array, c_string, check_array, give, give_handle, given, invalid, item, release, text};
use crate::buffer::Buffer;
use crate::dtype::{self, Dtype};
use crate::instance::Device;
use crate::module::Module;
use crate::status::{Status, status_of};

/// A function that is ready to run on one device.
pub struct Function {
    executable: Executable,
    inputs: Vec<Described>,
    outputs: Vec<Described>,
}

/// An input or an output of a function. What it points to lives as long as the function.
#[repr(C)]
pub struct Port {
    /// Its name.
    pub name: *const c_char,
    /// Its type as text, such as "f32[batch, 384]".
    pub description: *const c_char,
    /// The type of its elements.
    pub dtype: Dtype,
    /// The number of its axes.
    pub rank: usize,
    /// The size of each axis, or -1 where that is symbolic.
    pub shape: *const i64,
}

/// Finds a function by its name, such as "module.simple_mul" or just "simple_mul", and puts it on a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_function_lookup(
    module: *const Module,
    name: *const c_char,
    device: *const Device,
    function: *mut *mut Function,
) -> *mut Status {
    let make = || {
        let found = given(module, "module")?.function(text(name, "name")?)?;
        let (executable, signature) = (given(device, "device")?.client.load(found)?.executable()?, found.signature());
        let inputs = signature.inputs.iter().map(|input| Described::new(&input.name, &input.ty));
        let outputs = signature.outputs.iter().map(|output| Described::new(&output.name, &output.ty));
        Ok(Function { executable, inputs: inputs.collect::<Result<_>>()?, outputs: outputs.collect::<Result<_>>()? })
    };
    status_of(|| give_handle(function, "function", make))
}

/// How many inputs and outputs a function has.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_function_counts(
    function: *const Function,
    inputs: *mut usize,
    outputs: *mut usize,
) -> *mut Status {
    status_of(|| {
        let function = given(function, "function")?;
        give(inputs, "inputs", function.inputs.len())?;
        give(outputs, "outputs", function.outputs.len())
    })
}

/// Describes an input.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_function_input(
    function: *const Function,
    index: usize,
    port: *mut Port,
) -> *mut Status {
    status_of(|| give(port, "port", item(&given(function, "function")?.inputs, index, "input")?.port()))
}

/// Describes an output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_function_output(
    function: *const Function,
    index: usize,
    port: *mut Port,
) -> *mut Status {
    status_of(|| give(port, "port", item(&given(function, "function")?.outputs, index, "output")?.port()))
}

/// Runs a function, and gives a new dense buffer for each output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_function_invoke(
    function: *const Function,
    inputs: *const *mut Buffer,
    input_count: usize,
    outputs: *mut *mut Buffer,
    output_count: usize,
) -> *mut Status {
    status_of(|| {
        check_array(outputs, output_count, "outputs")?;
        // The two arrays may be one.
        let inputs = buffers(inputs, input_count, "inputs");
        (0..output_count).for_each(|position| outputs.add(position).write(std::ptr::null_mut()));
        let Function { executable, outputs: declared, .. } = given(function, "function")?;
        if output_count != declared.len() {
            let (name, count) = (&executable.signature().name, declared.len());
            return Err(invalid(format!("`output_count` is {output_count}, but that of `{name}` is {count}")));
        }
        for (position, tensor) in executable.call(&views(&inputs?)?)?.into_iter().enumerate() {
            outputs.add(position).write(Box::into_raw(Box::new(Buffer::owning(tensor))));
        }
        Ok(())
    })
}

/// Runs a function, into buffers of the right types and any strides. An output may overlap an
/// input, but no other output. Wrong arguments are refused before anything is written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_function_invoke_into(
    function: *const Function,
    inputs: *const *mut Buffer,
    input_count: usize,
    outputs: *const *mut Buffer,
    output_count: usize,
) -> *mut Status {
    status_of(|| {
        let function = given(function, "function")?;
        let (inputs, outputs) = (buffers(inputs, input_count, "inputs")?, buffers(outputs, output_count, "outputs")?);
        let mut targets: Vec<ViewMut> = Vec::with_capacity(outputs.len());
        for (position, output) in outputs.iter().enumerate() {
            if let Some(earlier) = outputs[..position].iter().position(|earlier| earlier.collides_with(output)) {
                return Err(invalid(format!("outputs {earlier} and {position} overlap")));
            }
            targets.push(output.view_mut().map_err(|error| error.context(format_args!("output {position}")))?);
        }
        function.executable.call_into(&views(&inputs)?, &mut targets)
    })
}

/// Releases a function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fuselift_function_release(function: *mut Function) {
    release(function);
}

unsafe fn buffers<'a>(handles: *const *mut Buffer, count: usize, name: &str) -> Result<Vec<&'a Buffer>> {
    let buffer = |(position, handle): (usize, &*mut Buffer)| {
        handle.as_ref().ok_or_else(|| invalid(format!("`{name}[{position}]` is NULL")))
    };
    array(handles, count, name)?.iter().enumerate().map(buffer).collect()
}

fn views<'a>(buffers: &[&'a Buffer]) -> Result<Vec<View<'a>>> {
    buffers.iter().map(|buffer| buffer.view()).collect()
}

/// What a [`Port`] points to.
struct Described {
    name: CString,
    description: CString,
    dtype: Dtype,
    shape: Vec<i64>,
}

impl Described {
    fn new(name: &str, ty: &TensorType) -> Result<Described> {
        let shape = ty.shape.iter().map(|size| size.as_constant().unwrap_or(-1)).collect();
        let (name, description) = (c_string(name), c_string(&ty.to_string()));
        Ok(Described { name, description, dtype: dtype::number_of(ty.dtype)?, shape })
    }

    fn port(&self) -> Port {
        let (name, description) = (self.name.as_ptr(), self.description.as_ptr());
        Port { name, description, dtype: self.dtype, rank: self.shape.len(), shape: self.shape.as_ptr() }
    }
}
