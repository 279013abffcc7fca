//! Asynchronous calls and their events.

use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};

use fuselift::ErrorKind::InvalidInput;
use fuselift::{Buffer, Client, DeviceOptions, ExecuteOptions, Started, ThreadPool, Threads, View};

use crate::support::*;

/// A call that gives `[1.0, 2.0]` once the gate opens.
fn held_call(client: &Client, gate: &Gate) -> Started {
    client.compile(&gate.graph()).unwrap().execute(&[&upload(&client.devices()[0], &[1.0_f32, 2.0])]).unwrap()
}

struct Bell(Gate);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.open();
    }
}

#[test]
fn an_event_is_polled_awaited_and_called_back() {
    for threads in [Threads::Shared, Threads::Own(2), Threads::Host(rayon_pool(1))] {
        let (gate, rung, (sender, outcomes)) = (Gate::default(), Gate::default(), mpsc::channel());
        let started = held_call(&client_on(threads).0, &gate);
        let (waker, mut future) = (Waker::from(Arc::new(Bell(rung.clone()))), pin!(started.event.clone()));
        let mut poll = || future.as_mut().poll(&mut Context::from_waker(&waker));
        let early = sender.clone();
        started.event.on_ready(|_| panic!("a callback's own fault"));
        started.event.on_ready(move |outcome| early.send(outcome).unwrap());
        assert_eq!((started.event.is_ready(), started.event.try_wait(), poll()), (false, None, Poll::Pending));
        assert!(outcomes.try_recv().is_err());

        gate.open();
        rung.wait_for(1);
        assert_eq!((poll(), started.event.wait(), outcomes.recv().unwrap()), (Poll::Ready(Ok(())), Ok(()), Ok(())));
        started.event.on_ready(move |outcome| sender.send(outcome).unwrap());
        assert_eq!((outcomes.try_recv(), download(&started.outputs[0])), (Ok(Ok(())), vec![1.0, 2.0]));
    }
}

#[test]
fn a_long_chain_of_unready_buffers_needs_no_deep_stack() {
    let on_the_spot = Threads::Host(Arc::new(Unhelpful(|job: Box<dyn FnOnce() + Send>| job(), 0.into())));
    for threads in all_kinds_of_threads().into_iter().chain([on_the_spot]) {
        let second = DeviceOptions::new().threads(threads);
        let client = Client::builder().device(DeviceOptions::new()).device(second).build().unwrap();
        let (gate, increment) = (Gate::default(), client.compile(&graph(INCREMENT)).unwrap());
        let mut latest = held_call(&client, &gate).outputs[0].copy_to_device(&client.devices()[1]).unwrap();
        for _ in 0..10_000 {
            latest = increment.execute(&[&latest]).unwrap().outputs.remove(0);
        }
        assert_eq!((latest.ready_event().is_ready(), latest.shape().unwrap()), (false, vec![2]));
        gate.open();
        assert_eq!(download(&latest), [10_001.0, 10_002.0]);
    }
}

#[test]
fn a_failure_reaches_all_that_depends_on_it_and_nothing_else() {
    for threads in all_kinds_of_threads() {
        let (client, device) = client_on(threads);
        let (lookup, increment) = (client.compile(&graph(LOOKUP)).unwrap(), client.compile(&graph(INCREMENT)).unwrap());
        let x = upload(&device, &[1.0_f32]);
        let failed = lookup.execute(&[&x, &upload(&device, &[7])]).unwrap();
        let next = increment.execute(&[&failed.outputs[0]]).unwrap();
        let copy = next.outputs[0].copy_to_device(&device).unwrap();
        let after = || increment.execution().on(&device, &[&x]).options(&ExecuteOptions::new().after(&next.event));

        assert_fails(copy.to_tensor(), InvalidInput, "gather index is out of range");
        let error = failed.event.wait().err();
        assert_eq!((next.event.wait().err(), increment.execute_sync(&[&copy]).err()), (error.clone(), error.clone()));
        assert_eq!(
            (after().execute().unwrap()[0].event.wait().err(), after().execute_sync().err()),
            (error.clone(), error)
        );
        assert_eq!(download(&increment.execute(&[&x]).unwrap().outputs[0]), [2.0]);
    }
}

#[test]
fn a_shape_may_depend_on_values_that_are_not_ready() {
    let (gate, (client, device)) = (Gate::default(), client_on(Threads::Shared));
    let last = client.compile(&graph("func last(x: f32[2]) -> (y) { y = cast(x[1:], i64) + 1 }")).unwrap();
    let range = client.compile(&graph("func range(size: i64[1] = [k]) -> (y) { y = cast(iota(k), f32) }")).unwrap();
    let size = last.execute(&[&held_call(&client, &gate).outputs[0]]).unwrap();
    let numbers = range.execute(&[&size.outputs[0]]).unwrap().outputs.remove(0);
    let mismatched = last.execute(&[&numbers]).unwrap();
    gate.open();
    assert_eq!((numbers.shape().unwrap(), download(&numbers)), (vec![3], counting(3)));
    assert_fails(mismatched.event.wait(), InvalidInput, "must be f32[2], but it is f32[3]");
    assert_eq!(range.execute(&[&upload(&device, &[5_i64])]).unwrap().outputs[0].shape().unwrap(), [5]);
}

#[test]
fn dropping_or_leaking_all_handles_in_flight_is_safe() {
    for leaks in [false, true] {
        let (gate, ended, elements) = (Gate::default(), Gate::default(), Arc::new(counting(1000)));
        let watcher = Arc::downgrade(&elements);
        {
            let (client, device) = client_on(Threads::Own(2));
            let input = Buffer::shared(&device, elements, |all| View::new(all, &[1000])).unwrap();
            let (started, ended) = (client.compile(&gate.graph()).unwrap().execute(&[&input]).unwrap(), ended.clone());
            started.event.on_ready(move |outcome| outcome.map(|()| ended.open()).unwrap());
            let mut future = Box::pin(started.event.clone());
            assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
            if leaks {
                std::mem::forget((future, started));
            }
        }
        assert_eq!(watcher.strong_count(), 1, "the call holds its input");
        gate.open();
        ended.wait_for(1);
        assert_eq!(watcher.strong_count(), 0);
    }
}

#[test]
fn an_events_callback_may_start_a_call_and_wait_for_it() {
    let (gate, (client, _), (sender, results)) = (Gate::default(), client_on(Threads::Own(1)), mpsc::channel());
    let (started, increment) = (held_call(&client, &gate), client.compile(&graph(INCREMENT)).unwrap());
    let input = started.outputs[0].clone();
    started.event.on_ready(move |_| sender.send(download(&increment.execute(&[&input]).unwrap().outputs[0])).unwrap());
    gate.open();
    assert_eq!(results.recv().unwrap(), [2.0, 3.0]);
}

/// Hands its jobs to the test, and fails to shut down, as one does that joins the thread that drops it.
struct Joining(mpsc::Sender<Box<dyn FnOnce() + Send>>);

impl ThreadPool for Joining {
    fn threads(&self) -> usize {
        1
    }

    fn spawn(&self, job: Box<dyn FnOnce() + Send>) {
        self.0.send(job).unwrap();
    }
}

impl Drop for Joining {
    fn drop(&mut self) {
        panic!("a thread cannot join itself");
    }
}

#[test]
fn a_call_that_holds_the_last_handle_to_a_pool_completes() {
    let (sender, jobs) = mpsc::channel();
    let event = {
        let (client, device) = client_on(Threads::Host(Arc::new(Joining(sender))));
        let loaded = client.compile(&graph(INCREMENT)).unwrap();
        loaded.execute(&[&upload(&device, &[1.0_f32])]).unwrap().event
    };
    jobs.recv().unwrap()();
    assert_eq!(event.try_wait(), Some(Ok(())));
}
