//! Devices: their feature sets, their threads, and several at once.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Barrier, Mutex};
use std::thread;

use fuselift::ErrorKind::{InvalidInput, Unsupported};
use fuselift::{
    Buffer, Client, CompileOptions, DeviceOptions, Executable, FeatureSet, LoadedExecutable, Stage, ThreadPool,
    Threads, View,
};

use crate::support::*;

/// Runs [`INCREMENT`] in both ways on enough elements for all threads.
pub fn check_large_calls(loaded: &LoadedExecutable) {
    let input = upload(&loaded.addressable_devices()[0], &counting(LARGE));
    let once = loaded.execute_sync(&[&input]).unwrap();
    let twice = loaded.execute(&[&once[0]]).unwrap();
    assert!(download(&twice.outputs[0]) == counting(LARGE + 2)[2..]);
}

#[test]
fn every_kind_of_threads_gives_the_same_bits() {
    let elements: Vec<f32> = (0..LARGE).map(|at| (at as f32).sin()).collect();
    let results = all_kinds_of_threads().map(|threads| {
        let (client, device) = client_on(threads);
        check_large_calls(&client.compile(&graph(INCREMENT)).unwrap());
        let input = Buffer::borrowed(&device, View::new(&elements, &[1024, 1024]).unwrap());
        download(&client.compile(&graph(CENTRE)).unwrap().execute_sync(&[&input]).unwrap()[0])
    });
    assert!(results.iter().all(|result| *result == results[0]));
    assert_eq!(all_kinds_of_threads().map(|threads| client_on(threads).1.threads())[1..], [1, 3, 2]);
}

#[test]
fn a_pool_that_forks_and_joins_is_not_asked_to_spawn() {
    struct Careless;
    impl fuselift::ThreadPool for Careless {
        fn threads(&self) -> usize {
            3
        }

        fn spawn(&self, _: Box<dyn FnOnce() + Send>) {
            panic!("a synchronous call has spawned a job");
        }

        fn fork_and_join(&self, work: &(dyn Fn(usize) + Sync)) {
            // One number comes twice, one never, and one is too large.
            std::thread::scope(|scope| {
                [2, 2, 1, 7].into_iter().for_each(|number| _ = scope.spawn(move || work(number)))
            });
        }
    }
    let elements: Vec<f32> = (0..LARGE).map(|at| (at as f32).sin()).collect();
    let [joined, alone] = [Threads::Host(Arc::new(Careless)), Threads::Inline].map(|threads| {
        let (client, device) = client_on(threads);
        let input = Buffer::borrowed(&device, View::new(&elements, &[1024, 1024]).unwrap());
        download(&client.compile(&graph(CENTRE)).unwrap().execute_sync(&[&input]).unwrap()[0])
    });
    assert!(joined == alone);
}

#[test]
fn equal_devices_share_their_code_and_others_do_not() {
    let features = [FeatureSet::host(), FeatureSet::host(), FeatureSet::BASELINE];
    let devices = features.map(|features| DeviceOptions::new().features(features).threads(Threads::Own(1)));
    let client = devices.into_iter().fold(Client::builder(), |builder, device| builder.device(device)).build().unwrap();
    let loaded = client.compile(&graph(INCREMENT)).unwrap();
    assert_eq!((loaded.client(), loaded.addressable_devices()), (&client, client.devices()));
    let compiles = client.devices().iter().map(|device| {
        assert_eq!(loaded.executable_on(device).unwrap().features(), features[device.id()]);
        assert_eq!(download(&loaded.execute_sync(&[&upload(device, &counting(99))]).unwrap()[0])[98], 99.0);
        client.kernel_cache().statistics().compiles
    });
    assert_eq!(compiles.collect::<Vec<_>>(), [1, 1, if features[0] == features[2] { 1 } else { 2 }]);
}

#[test]
fn the_devices_of_one_execution_run_concurrently() {
    let own = || DeviceOptions::new().threads(Threads::Own(1));
    let client = Client::builder().device(own()).device(own()).device(own()).build().unwrap();
    // No call gets past this alone.
    let meeting = Barrier::new(3);
    let loaded = client.compile(&identity_after(move || _ = meeting.wait())).unwrap();
    let (elements, mut borrowing, mut owning) = (counting(3), loaded.execution(), loaded.execution());
    for (device, element) in client.devices().iter().zip(elements.chunks(1)) {
        borrowing = borrowing.on(device, &[&Buffer::borrowed(device, View::new(element, &[1]).unwrap())]);
        owning = owning.on(device, &[&upload(device, element)]);
    }
    let now = borrowing.execute_sync().unwrap();
    let later: Vec<_> = owning.execute().unwrap().into_iter().map(|started| started.outputs).collect();
    for (device, outputs) in client.devices().iter().cycle().zip(now.iter().chain(&later)) {
        assert_eq!((outputs[0].device(), download(&outputs[0])), (device, vec![device.id() as f32]));
    }
    assert_eq!((now.len(), later.len()), (3, 3));
}

#[test]
fn a_failure_on_one_device_waits_for_the_others_that_borrow() {
    let client = Client::builder().device(DeviceOptions::new()).device(DeviceOptions::new()).build().unwrap();
    let ([first, second], ended) = (client.devices().first_chunk().unwrap(), Arc::new(AtomicUsize::new(0)));
    let counter = ended.clone();
    let callback = fuselift::Callback::new("picky", move |operands, _| {
        counter.fetch_add(1, Relaxed);
        if operands[0].shape() == [1] { Err("too short".into()) } else { Ok(()) }
    });
    let (loaded, elements) = (client.compile(&through(&callback)).unwrap(), counting(2));
    let borrowed = Buffer::borrowed(second, View::new(&elements, &[2]).unwrap());
    let result = loaded.execution().on(first, &[&upload(first, &[0.0_f32])]).on(second, &[&borrowed]).execute_sync();
    assert_fails(result, fuselift::ErrorKind::Callback, "too short");
    assert_eq!(ended.load(Relaxed), 2);
}

#[test]
fn an_inline_device_stays_on_the_callers_thread() {
    let ((client, device), caller) = (client_on(Threads::Inline), thread::current().id());
    let loaded = client.compile(&identity_after(move || assert_eq!(thread::current().id(), caller))).unwrap();
    assert_eq!(loaded.execute(&[&upload(&device, &[1.0_f32])]).unwrap().event.try_wait(), Some(Ok(())));
}

#[test]
fn calls_from_inside_a_full_pool_do_not_deadlock() {
    for threads in [1, 3] {
        let pool = rayon_pool(threads);
        let loaded = client_on(Threads::Host(pool.clone())).0.compile(&graph(INCREMENT)).unwrap();
        pool.0.broadcast(|_| check_large_calls(&loaded));
    }
}

#[test]
fn the_rayon_adapter_uses_the_pool_that_it_is_called_from() {
    #[cfg(not(feature = "rayon"))]
    eprintln!("skipped: it needs the cargo feature `rayon`");
    #[cfg(feature = "rayon")]
    for (pool, is_current) in [(rayon_pool(5).0.clone(), true), (rayon_pool(5).0.clone(), false)] {
        let (client, device) = client_on(if is_current { Threads::rayon() } else { Threads::Host(pool.clone()) });
        let own = pool.clone();
        let inside = client.compile(&identity_after(move || assert!(own.current_thread_index().is_some()))).unwrap();
        let (sender, outcome) = std::sync::mpsc::channel();
        pool.install(|| {
            assert_eq!(device.threads(), 5);
            check_large_calls(&client.compile(&graph(INCREMENT)).unwrap());
            let started = inside.execute(&[&upload(&device, &[1.0_f32])]).unwrap();
            started.event.on_ready(move |result| sender.send(result).unwrap());
        });
        outcome.recv().unwrap().unwrap();
    }
}

#[test]
fn a_pool_may_drop_its_jobs_or_run_them_at_any_time() {
    let kept = Arc::new(Mutex::new(Vec::new()));
    let keeper = kept.clone();
    let pools: [Arc<dyn ThreadPool>; 3] = [
        Arc::new(Unhelpful(drop, 0.into())),
        Arc::new(Unhelpful(|job: Box<dyn FnOnce() + Send>| job(), 0.into())),
        Arc::new(Unhelpful(move |job| keeper.lock().unwrap().push(job), 0.into())),
    ];
    for pool in pools {
        let loaded = client_on(Threads::Host(pool)).0.compile(&graph(INCREMENT)).unwrap();
        (0..12).for_each(|_| check_large_calls(&loaded));
    }
    let late = std::mem::take(&mut *kept.lock().unwrap());
    assert!((13..=12 + 32).contains(&late.len()), "{} jobs piled up", late.len());
    late.into_iter().for_each(|job| job());
}

#[test]
fn one_executable_serves_many_threads() {
    for threads in all_kinds_of_threads() {
        let (client, device) = client_on(threads);
        let loaded = client.compile(&graph(INCREMENT)).unwrap();
        thread::scope(|scope| {
            for caller in 0..8 {
                let (loaded, device) = (&loaded, &device);
                scope.spawn(move || {
                    for length in (0..20).map(|call| caller + call * call * call * 31) {
                        let once = loaded.execute(&[&upload(device, &counting(length))]).unwrap();
                        let twice = loaded.execute_sync(&[&once.outputs[0]]).unwrap();
                        assert!(download(&twice[0]) == counting(length + 2)[2..]);
                    }
                });
            }
        });
    }
}

#[test]
fn an_executable_tells_its_stages_and_costs() {
    let loaded =
        Client::new().compile_with(&graph(CENTRE)).options(&CompileOptions::new().fuse(false)).finish().unwrap();
    let (elements, unfused) = (counting(32 * 16), loaded.executable().unwrap());
    let inputs = [View::new(&elements, &[32, 16]).unwrap()];
    let (matrix, row, column) = (32 * 16 * 4, 16 * 4, 32 * 4);
    assert_eq!((loaded.signature().name.as_str(), unfused.kernel_count()), ("centre", 4));
    assert_eq!(unfused.bytes_moved(&inputs).unwrap(), 6 * matrix + 2 * row + 2 * column);
    // The maxima take the place of the sums.
    assert_eq!(unfused.arena_bytes(&inputs).unwrap(), matrix + column);
    assert!(Stage::ALL.iter().all(|&stage| !unfused.dump(stage, &inputs).unwrap().is_empty()));

    let fused = loaded.client().compile(&graph(CENTRE)).unwrap().executable().unwrap();
    assert_eq!((fused.kernel_count(), fused.arena_bytes(&inputs).unwrap()), (2, row));
    assert_eq!(fused.bytes_moved(&inputs).unwrap(), 3 * matrix + 2 * row);
}

#[test]
fn a_compiled_executable_loads_where_its_features_are() {
    let device = |features| DeviceOptions::new().features(features);
    let client =
        Client::builder().device(device(FeatureSet::host())).device(device(FeatureSet::BASELINE)).build().unwrap();
    let compile = |features| Executable::compile(&graph(INCREMENT), &CompileOptions::new().features(features)).unwrap();
    check_large_calls(&client.load(&compile(FeatureSet::BASELINE)).unwrap());
    let best = compile(FeatureSet::host());
    check_large_calls(&client.load_with(&best).devices(&client.devices()[..1]).finish().unwrap());
    match FeatureSet::host() == FeatureSet::BASELINE {
        true => eprintln!("skipped the refusal: this CPU has only the baseline"),
        false => assert_fails(client.load(&best), InvalidInput, "device 1 has the feature set"),
    }
}

#[test]
fn a_wrong_set_up_is_refused() {
    let missing = *FeatureSet::ALL.iter().find(|features| !features.is_available()).unwrap();
    assert_fails(Client::builder().device(DeviceOptions::new().features(missing)).build(), Unsupported, "it lacks");
    let (client, increment) = (Client::new(), graph(INCREMENT));
    assert_fails(client.compile_with(&increment).devices(&[]).finish(), InvalidInput, "at least one device");
    assert_fails(
        client.compile_with(&increment).devices(Client::new().devices()).finish(),
        InvalidInput,
        "another client",
    );
    assert_fails(client.compile_with(&increment).donate(1).finish(), InvalidInput, "input 1 cannot be donated");
}
