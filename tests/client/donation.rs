//! Donated buffers.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fuselift::ErrorKind::InvalidInput;
use fuselift::{Buffer, Device, ExecuteOptions, LoadedExecutable, Threads, View};

use crate::support::*;

fn donating(text: &str, inputs: &[usize]) -> (LoadedExecutable, Device) {
    let ((client, device), graph) = (client_on(Threads::Own(2)), graph(text));
    (inputs.iter().fold(client.compile_with(&graph), |loader, &input| loader.donate(input)).finish().unwrap(), device)
}

#[test]
fn a_donated_buffer_becomes_the_output_and_cannot_be_used() {
    let (loaded, device) = donating(INCREMENT, &[0]);
    let input = upload(&device, &counting(37));
    let memory = address(&input);
    let output = loaded.execute_sync(&[&input]).unwrap().remove(0);
    assert_eq!((address(&output), &download(&output)[..]), (memory, &counting(38)[1..]));
    assert!(input.is_deleted());
    assert_fails(input.to_tensor(), InvalidInput, "has been donated");
    assert_fails(loaded.execute(&[&input]), InvalidInput, "input `x`: the buffer has been donated");
}

#[test]
fn a_chain_of_asynchronous_steps_stays_in_its_memory() {
    let (client, ledger) = Ledger::client(Threads::Own(2));
    let swapping = graph("func step(a: f32[n], b: f32[n]) -> (c, d) { c = b + 1\n d = a }");
    let (loaded, device) = (client.compile_with(&swapping).donate(0).donate(1).finish().unwrap(), &client.devices()[0]);
    let mut state = vec![upload(device, &[0.0_f32; 21]), upload(device, &[0.5_f32; 21])];
    for _ in 0..200 {
        state = loaded.execute(&[&state[0], &state[1]]).unwrap().outputs;
    }
    assert_eq!((download(&state[0]), download(&state[1])), (vec![100.0; 21], vec![100.5; 21]));
    assert_eq!(ledger.blocks.load(Relaxed), 2);
}

#[test]
fn memory_that_is_no_longer_read_suits_any_output_of_its_size() {
    let text = "func f(x: f32[n]) -> (y) { y = reshape(cast(iota(n), f32) + sum(x * x) + reduce_max(x[1:]), [1, n]) }";
    let ((client, device), options) = (client_on(Threads::Inline), fuselift::CompileOptions::new().fuse(false));
    let loaded = client.compile_with(&graph(text)).options(&options).donate(0).finish().unwrap();
    let input = upload(&device, &counting(3));
    let (memory, output) = (address(&input), loaded.execute_sync(&[&input]).unwrap().remove(0));
    assert_eq!(
        (address(&output), output.shape().unwrap(), download(&output)),
        (memory, vec![1, 3], vec![7.0, 8.0, 9.0])
    );
}

#[test]
fn options_withhold_a_donation() {
    let (loaded, device) = donating(INCREMENT, &[0]);
    let input = upload(&device, &[1.0_f32]);
    let keeping = |kept| loaded.execution().on(&device, &[&input]).options(&ExecuteOptions::new().keep(kept));
    assert_fails(keeping(1).execute_sync(), InvalidInput, "input 1 cannot be kept");
    assert_eq!(download(&keeping(0).execute_sync().unwrap()[0][0]), [2.0]);
    assert_eq!(download(&keeping(0).execute().unwrap()[0].outputs[0]), [2.0]);
    assert_eq!(download(&input), [1.0]);
}

#[test]
fn a_refused_call_takes_no_donation() {
    let (loaded, device) = donating(INCREMENT, &[0]);
    let (right, wrong) = (upload(&device, &[1.0_f32]), upload(&device, &[1_i32]));
    assert_fails(
        loaded.execution().on(&device, &[&right]).on(&device, &[&wrong]).execute(),
        InvalidInput,
        "must be f32",
    );
    assert!(!right.is_deleted() && !wrong.is_deleted());
}

#[test]
fn memory_that_something_still_reads_is_not_overwritten() {
    let (loaded, device) = donating(INCREMENT, &[0]);
    let (guarded, hosts) = (upload(&device, &[1.0_f32]), Arc::new([1.0_f32]));
    let guard = guarded.read().unwrap();
    let shared = Buffer::shared(&device, hosts.clone(), |all| View::new(all, &[1])).unwrap();
    for input in [&guarded, &shared, &Buffer::borrowed(&device, View::new(&*hosts, &[1]).unwrap())] {
        assert_eq!((download(&loaded.execute_sync(&[input]).unwrap()[0]), input.is_deleted()), (vec![2.0], true));
    }
    assert_eq!((guard.view().to_tensor().unwrap().as_slice().unwrap(), *hosts), (&[1.0_f32][..], [1.0]));

    let (loaded, device) = donating("func f(a: f32[n], b: f32[n]) -> (c) { c = a + b[::-1] }", &[0, 1]);
    let twice = upload(&device, &counting(50));
    assert_eq!(download(&loaded.execute_sync(&[&twice, &twice]).unwrap()[0]), [49.0; 50]);
}

#[test]
fn an_empty_buffer_can_be_donated() {
    for size in ["0", "n"] {
        let (loaded, device) = donating(&INCREMENT.replace("[n]", &format!("[{size}]")), &[0]);
        assert_eq!(download(&loaded.execute_sync(&[&upload::<f32>(&device, &[])]).unwrap()[0]), [0.0; 0]);
    }
}
