//! What shows only in the process as a whole: its threads, its mappings, its environment and forks.

use std::time::Duration;
use std::{env, fs, thread};

use fuselift::{Backend, Client, CompileOptions, ErrorKind, Executable, KernelCache, Stage, Threads, View};

use crate::alone::{alone, anonymous_mappings, bytes_of_code};
use crate::devices::check_large_calls;
use crate::memory::heap_bytes;
use crate::support::*;

/// Each thread's status line.
fn threads() -> Vec<String> {
    let tasks = fs::read_dir("/proc/self/task").unwrap();
    tasks.filter_map(|task| fs::read_to_string(task.ok()?.path().join("stat")).ok()).collect()
}

/// For what another thread is about to do. The limit only keeps a failure from hanging.
#[track_caller]
fn eventually(holds: impl Fn() -> bool) {
    assert!((0..60_000).any(|_| holds() || (thread::sleep(Duration::from_millis(1)), false).1));
}

/// A kernel of its own for each number, which has been run.
fn adding(number: usize, cache: &KernelCache) -> Executable {
    let text = format!("func f(x: i32[8]) -> (y) {{ y = x + {number} }}");
    let options = CompileOptions::new().backend([Backend::Auto, Backend::Cranelift][number % 2]).cache(cache.clone());
    let executable = Executable::compile(&graph(&text), &options).unwrap();
    let outputs = executable.call(&[View::new(&[0; 8], &[8]).unwrap()]).unwrap();
    assert_eq!(outputs[0].as_slice::<i32>().unwrap(), [number as i32; 8]);
    executable
}

#[test]
fn inline_and_hosted_devices_start_no_thread() {
    alone("process::inline_and_hosted_devices_start_no_thread", &[], || {
        let pool = rayon_pool(3);
        let before = threads().len();
        let loaded = [Threads::Inline, Threads::Host(pool.clone())]
            .map(|own| client_on(own).0.compile(&graph(INCREMENT)).unwrap());
        for loaded in &loaded {
            check_large_calls(loaded);
            pool.0.broadcast(|_| check_large_calls(loaded));
        }
        assert_eq!(threads().len(), before);
    });
}

#[test]
fn own_threads_start_late_sleep_when_idle_and_end_with_their_device() {
    alone("process::own_threads_start_late_sleep_when_idle_and_end_with_their_device", &[], || {
        let before = threads().len();
        let loaded = client_on(Threads::Own(3)).0.compile(&graph(INCREMENT)).unwrap();
        assert_eq!(threads().len(), before);
        check_large_calls(&loaded);
        // Two workers, and one for the asynchronous calls.
        assert_eq!(threads().len(), before + 3);
        let is_ours_and_asleep = |status: &&String| status.contains("(fuselift") && status.contains(") S ");
        eventually(|| threads().iter().filter(is_ours_and_asleep).count() == 3);
        drop(loaded);
        eventually(|| threads().len() == before);
    });
}

#[test]
fn a_forked_child_compiles_and_runs_on_threads_of_its_own() {
    alone("process::a_forked_child_compiles_and_runs_on_threads_of_its_own", &[], || {
        for (kind, new_threads) in [(Threads::Shared, 3), (Threads::Own(3), 3), (Threads::Host(rayon_pool(3)), 0)] {
            let ((client, device), gate) = (client_on(kind), Gate::default());
            let loaded =
                client.compile_with(&graph(INCREMENT)).options(&CompileOptions::new().threads(3)).finish().unwrap();
            check_large_calls(&loaded);
            let in_flight = client.compile(&gate.graph()).unwrap().execute(&[&upload(&device, &[1.0_f32])]).unwrap();
            in_child(|| {
                check_large_calls(&loaded);
                assert_eq!(threads().len(), 1 + new_threads);
                check_large_calls(&client.compile(&graph(&INCREMENT.replace("x + 1", "1 + x"))).unwrap());
                assert_fails(in_flight.event.wait(), ErrorKind::Unsupported, "in flight when the process forked");
                assert_fails(loaded.execute_sync(&[&in_flight.outputs[0]]), ErrorKind::Unsupported, "forked");
            });
            gate.open();
            assert_eq!(download(&in_flight.outputs[0]), [1.0]);
        }
        // A child that drops a device does not wait for its parent's threads.
        let mut loaded = Some(client_on(Threads::Own(3)).0.compile(&graph(INCREMENT)).unwrap());
        loaded.iter().for_each(check_large_calls);
        in_child(|| loaded = None);
    });
}

fn in_child(test: impl FnOnce()) {
    let mut status = -1;
    // SAFETY: the child exits without returning, and an alarm ends it if it hangs.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(300);
            libc::_exit(std::panic::catch_unwind(std::panic::AssertUnwindSafe(test)).is_err().into());
        }
        assert!(child > 0 && libc::waitpid(child, &mut status, 0) == child);
    }
    assert_eq!(status, 0);
}

#[test]
fn code_is_never_writable_and_is_unmapped_with_its_last_user() {
    alone("process::code_is_never_writable_and_is_unmapped_with_its_last_user", &[], || {
        let (before, cache) = (bytes_of_code(), KernelCache::new());
        let mut executables: Vec<Executable> = (1..=20).map(|number| adding(number, &cache)).collect();
        let all = bytes_of_code() - before;
        assert!(all >= 20 * 4096);
        assert!(!anonymous_mappings().iter().any(|(permissions, _)| permissions.contains("wx")));
        executables.truncate(1);
        assert_eq!(bytes_of_code() - before, all, "the cache still has them");
        drop((cache, executables));
        assert_eq!(bytes_of_code(), before);

        let loaded = Client::new().compile(&graph(INCREMENT)).unwrap();
        loaded.execute_sync(&[&upload(&loaded.addressable_devices()[0], &[1.0_f32])]).unwrap();
        assert!(bytes_of_code() > before);
        drop(loaded);
        assert_eq!(bytes_of_code(), before);
    });
}

#[test]
fn the_mappings_level_off_as_kernels_come_and_go() {
    alone("process::the_mappings_level_off_as_kernels_come_and_go", &[], || {
        let count = env::var("FUSELIFT_TEST_COUNT").map_or(1000, |count| count.parse().unwrap());
        let (cache, code, mappings) =
            (KernelCache::with_capacity(32 * 4096), bytes_of_code(), anonymous_mappings().len());
        let page = (adding(1, &cache), bytes_of_code() - code).1;
        let mut heap = Vec::new();
        for number in 2..=count {
            adding(number, &cache);
            heap.extend((number % (count / 10) == 0).then(heap_bytes));
            assert!(
                number % 50 > 0 || (bytes_of_code() <= code + 32 * page && anonymous_mappings().len() <= mappings + 80)
            );
        }
        assert_eq!(cache.statistics().compiles, count);
        assert!(heap.iter().all(|&bytes| bytes <= heap[0] + (64 << 10)), "{heap:?}");
    });
}

#[test]
fn fuselift_dump_gets_every_stage() {
    let folder = tempfile::tempdir().unwrap();
    alone("process::fuselift_dump_gets_every_stage", &[("FUSELIFT_DUMP", folder.path())], || {
        let executable = Client::new().compile(&graph(INCREMENT)).unwrap().executable().unwrap();
        let inputs = [View::new(&[0.0_f32; 100], &[100]).unwrap()];
        executable.call(&inputs).unwrap();
        let own = std::path::PathBuf::from(env::var_os("FUSELIFT_DUMP").unwrap()).join("000-increment");
        let texts: Vec<String> =
            fs::read_dir(own).unwrap().map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
        assert_eq!(texts.len(), Stage::ALL.len());
        Stage::ALL
            .iter()
            .for_each(|&stage| assert!(texts.contains(&executable.dump(stage, &inputs).unwrap()), "{stage:?}"));
    });
}
