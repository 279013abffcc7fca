//! Making, copying and deleting buffers and executables.

use std::sync::Arc;

use fuselift::ErrorKind::InvalidInput;
use fuselift::{
    Backend, Buffer, Client, CompileOptions, DType, DeviceOptions, Executable, Tensor, Threads, View, ViewMut,
};

use crate::support::*;

#[test]
fn everything_is_send_and_sync() {
    use fuselift::*;
    fn check<T: Send + Sync>() {}
    check::<(Client, ClientBuilder, Device, DeviceOptions, Threads, Loader, LoadedExecutable, Executable)>();
    check::<(Buffer, BufferGuard, Event, Execution, ExecuteOptions, Started, Tensor, View, ViewMut, Callback)>();
}

#[test]
fn borrowed_and_shared_memory_is_not_copied() {
    let (client, device) = client_on(Threads::Inline);
    let (loaded, elements) = (client.compile(&graph(INCREMENT)).unwrap(), Arc::new(counting(7)));
    let borrowed = Buffer::borrowed(&device, View::strided(&elements, &[3], &[-2], 5).unwrap());
    assert_eq!(address(&borrowed), (&raw const elements[5]).addr());
    assert_eq!(download(&loaded.execute_sync(&[&borrowed]).unwrap()[0]), [6.0, 4.0, 2.0]);

    let shared = Buffer::shared(&device, elements.clone(), |all| View::strided(all, &[2], &[0], 4)).unwrap();
    assert_eq!((address(&shared), Arc::strong_count(&elements)), ((&raw const elements[4]).addr(), 2));
    assert_eq!(download(&loaded.execute(&[&shared]).unwrap().outputs[0]), [5.0, 5.0]);
    shared.delete();
    assert_eq!(Arc::strong_count(&elements), 1);
}

#[test]
fn a_tensor_goes_in_and_out_without_a_copy() {
    let (_, device) = client_on(Threads::Inline);
    let tensor = Tensor::zeros(DType::I16, &[2, 3]).unwrap();
    let (start, buffer) = (tensor.bytes().as_ptr(), Buffer::from_tensor(&device, tensor));
    assert_eq!((buffer.dtype(), buffer.shape().unwrap()), (DType::I16, vec![2, 3]));
    let clone = buffer.clone();
    assert_eq!(buffer.into_tensor().unwrap().bytes().as_ptr(), start);
    assert!(clone.is_deleted());
}

#[test]
fn copies_follow_any_strides() {
    let (_, device) = client_on(Threads::Inline);
    let elements: Vec<i16> = (0..24).collect();
    for (strides, offset) in [([12, 4, 1], 0), ([1, 2, 6], 0), ([-12, 4, 1], 12), ([0, -4, 1], 8), ([1, 0, -2], 7)] {
        let buffer = Buffer::copy_from_host(&device, &View::strided(&elements, &[2, 3, 4], &strides, offset).unwrap());
        let mut transposed = [-1_i16; 24];
        let mut target = ViewMut::strided(&mut transposed, &[2, 3, 4], &[1, 2, 6], 0).unwrap();
        buffer.unwrap().copy_to_host(&mut target).unwrap();
        for (at, &element) in (0..).zip(&transposed) {
            let source = offset as isize + at % 2 * strides[0] + at / 2 % 3 * strides[1] + at / 6 * strides[2];
            assert_eq!(element, source as i16, "{strides:?}");
        }
    }
    let wrong = upload(&device, &elements).copy_to_host(&mut ViewMut::new(&mut [0_i16; 4], &[4]).unwrap());
    assert_fails(wrong, InvalidInput, "i16[24] cannot be copied to i16[4]");
    assert_eq!(download(&upload::<f32>(&device, &[])), [0.0; 0]);
}

#[test]
fn a_copy_makes_valid_bools() {
    let mut truths = [false; 3];
    let source = View::from_bytes(DType::Bool, &[0, 2, 255], &[3], &[1], 0).unwrap();
    ViewMut::new(&mut truths, &[3]).unwrap().copy_from(&source).unwrap();
    assert_eq!(truths.map(u8::from), [0, 1, 1]);
}

#[test]
fn a_buffer_is_copied_between_devices_before_it_is_ready() {
    let client = Client::builder().device(DeviceOptions::new()).device(DeviceOptions::new()).build().unwrap();
    let ([first, second], gate) = (client.devices().first_chunk().unwrap(), Gate::default());
    let held = client.compile(&gate.graph()).unwrap().execute(&[&upload(first, &[1.0_f32, 2.0])]).unwrap();
    let copy = held.outputs[0].copy_to_device(second).unwrap();
    assert_eq!((copy.device(), copy.shape().unwrap(), copy.ready_event().is_ready()), (second, vec![2], false));
    gate.open();
    assert_eq!(download(&copy), [1.0, 2.0]);
    assert_ne!(address(&copy), address(&held.outputs[0]));
}

#[test]
fn a_deleted_buffer_cannot_be_used() {
    let (client, device) = client_on(Threads::Shared);
    let (loaded, buffer) = (client.compile(&graph(INCREMENT)).unwrap(), upload(&device, &[1.0_f32]));
    let guard = buffer.read().unwrap();
    buffer.clone().delete();
    assert!(buffer.is_deleted());
    assert_fails(buffer.to_tensor(), InvalidInput, "has been deleted");
    assert_fails(buffer.shape(), InvalidInput, "has been deleted");
    assert_fails(buffer.copy_to_device(&device), InvalidInput, "has been deleted");
    assert_fails(loaded.execute_sync(&[&buffer]), InvalidInput, "input `x`: the buffer has been deleted");
    assert_fails(loaded.execute(&[&buffer]), InvalidInput, "input `x`: the buffer has been deleted");
    assert_eq!(guard.view().to_tensor().unwrap().as_slice::<f32>().unwrap(), [1.0]);
}

#[test]
fn deleting_spares_the_calls_in_flight() {
    let ((client, device), gate) = (client_on(Threads::Own(1)), Gate::default());
    let (loaded, input) = (client.compile(&gate.graph()).unwrap(), upload(&device, &[3.0_f32]));
    let started = loaded.execute(&[&input]).unwrap();
    input.delete();
    assert!(!loaded.is_deleted());
    loaded.clone().delete();
    gate.open();
    assert_eq!(download(&started.outputs[0]), [3.0]);

    assert!(loaded.is_deleted());
    assert_fails(loaded.executable(), InvalidInput, "`through` has been deleted");
    assert_fails(loaded.execute_sync(&[&started.outputs[0]]), InvalidInput, "`through` has been deleted");
    assert_fails(loaded.execute(&[&started.outputs[0]]), InvalidInput, "`through` has been deleted");
}

#[test]
fn wrong_arguments_are_refused_at_once() {
    let ((client, device), (_, foreign)) = (client_on(Threads::Shared), client_on(Threads::Shared));
    let (loaded, x) = (client.compile(&graph(LOOKUP)).unwrap(), upload(&device, &[1.0_f32]));
    assert_fails(loaded.execute(&[&x]), InvalidInput, "has the inputs (x, at), but the call has 1");
    assert_fails(loaded.execute(&[&x, &x]), InvalidInput, "input `at` must be i32[k]");
    assert_fails(loaded.execute(&[&x, &upload(&foreign, &[0])]), InvalidInput, "`at` is not on the call's device");
    assert_fails(loaded.execute(&[&upload(&foreign, &[1.0_f32]), &x]), InvalidInput, "not loaded on device 0");
}

#[test]
fn a_call_makes_valid_bools() {
    let bodies = [
        "y = x",
        "y = x[::-1]",
        "y = x[::2]",
        "y = x | x[::-1]",
        "y = x ^ x[::-1]",
        "y = select(x[::-1], x, x[:1])",
        "y = concat([x, x], axis=0)",
        "y = gather(x, iota(n), axis=0)",
        "y = transpose(reshape(x[:n // 8 * 8], [n // 8, 8]), [1, 0])",
        "y = any(x, axes=[0])",
    ];
    let bytes: Vec<u8> = (0..200).map(|at| [0, 2, 255, 1, 128][at % 5]).collect();
    for (body, backend) in bodies.iter().flat_map(|body| [Backend::Auto, Backend::Cranelift].map(|own| (body, own))) {
        let function = graph(&format!("func f(x: bool[n]) -> (y) {{ {body} }}"));
        let executable = Executable::compile(&function, &CompileOptions::new().backend(backend)).unwrap();
        for length in [3, 200] {
            let outputs = executable.call(&[View::from_bytes(DType::Bool, &bytes, &[length], &[1], 0).unwrap()]);
            assert!(outputs.unwrap()[0].bytes().iter().all(|&byte| byte <= 1), "{body} with {backend:?}");
        }
    }
}

#[test]
fn a_tensor_is_written_as_its_own_type_only() {
    let mut tensor = Tensor::zeros(DType::I16, &[2]).unwrap();
    tensor.as_mut_slice::<i16>().unwrap()[1] = -7;
    assert_eq!(tensor.as_slice::<i16>().unwrap(), [0, -7]);
    assert_eq!(tensor.as_mut_slice::<u16>().unwrap_err().kind(), InvalidInput);
}
