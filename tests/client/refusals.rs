//! The system refuses a mapping, a thread or a write. That is an error, and the client goes on.

use std::{fs, io, thread};

use fuselift::ErrorKind::{InvalidInput, OverLimit, Unsupported};
use fuselift::{
    Backend, Buffer, Client, CompileOptions, ExportOptions, LoadedExecutable, Module, Result, Threads, View,
};

use crate::alone::alone;
use crate::devices::check_large_calls;
use crate::support::*;

fn increment(loaded: &LoadedExecutable, length: usize) -> Result<f32> {
    let zeros = Buffer::borrowed(&loaded.addressable_devices()[0], View::strided(&[0.0_f32], &[length], &[0], 0)?);
    Ok(loaded.execute_sync(&[&zeros])?[0].read()?.view().to_literal()?.to_vec()?[0])
}

fn with_limit<T>(resource: libc::__rlimit_resource_t, limit: u64, work: impl FnOnce() -> T) -> T {
    let mut before = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: these read and write only their arguments.
    unsafe {
        assert_eq!(libc::getrlimit(resource, &mut before), 0);
        assert_eq!(libc::setrlimit(resource, &libc::rlimit { rlim_cur: limit, ..before }), 0);
        let result = work();
        assert_eq!(libc::setrlimit(resource, &before), 0);
        result
    }
}

#[test]
fn no_address_space_is_left() {
    // glibc has reserved the heap of any thread but the first, so small allocations still succeed.
    let test = || {
        let (client, device) = client_on(Threads::Own(3));
        let loaded = client.compile(&graph(INCREMENT)).unwrap();
        let without_mappings = |length| with_limit(libc::RLIMIT_AS, 0, || increment(&loaded, length));
        assert_fails(without_mappings(100), OverLimit, "no memory could be mapped for code");
        assert_eq!(increment(&loaded, 100), Ok(1.0));
        assert_fails(without_mappings(LARGE), OverLimit, "out of memory");

        // No thread can start either, so the caller does their work.
        let input = upload(&device, &counting(200_000));
        loaded.executable().unwrap().prepare(&[input.read().unwrap().view()]).unwrap();
        let outputs = with_limit(libc::RLIMIT_AS, 0, || {
            loaded.execute(&[&input]).and_then(|started| started.event.wait().map(|()| started.outputs))
        });
        assert!(download(&outputs.unwrap()[0]) == counting(200_001)[1..]);
        check_large_calls(&loaded);
    };
    alone("refusals::no_address_space_is_left", &[], || thread::spawn(test).join().unwrap());
}

#[test]
fn the_disk_is_full() {
    let folder = tempfile::tempdir().unwrap();
    alone("refusals::the_disk_is_full", &[("FUSELIFT_DUMP", folder.path())], || {
        // SAFETY: the process is this test's, and a write beyond the limit now fails in place of ending it.
        unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
        let (client, graph, path) = (Client::new(), graph(INCREMENT), folder.path().join("m.flm"));
        let save = || Module::save(std::slice::from_ref(&graph), &ExportOptions::new().variants(0), &path);
        fs::write(&path, "old").unwrap();
        assert_fails(with_limit(libc::RLIMIT_FSIZE, 10, save), InvalidInput, "cannot write");
        assert_eq!((fs::read(&path).unwrap(), fs::read_dir(&folder).unwrap().count()), (b"old".to_vec(), 1));
        save().unwrap();

        assert!(with_limit(libc::RLIMIT_FSIZE, 10, || client.compile(&graph)).is_err());
        let loaded = client.compile(&graph).unwrap();
        let error = with_limit(libc::RLIMIT_FSIZE, 10, || increment(&loaded, 100)).unwrap_err();
        assert!(error.message().contains("FUSELIFT_DUMP"), "{error}");
        assert_eq!(increment(&loaded, 100), Ok(1.0));
    });
}

/// From now on, `verdict` answers each request of this thread, or of one that it starts, for pages
/// with all of `access`. False if the system has no such filters.
fn filter_mappings(access: i32, verdict: u32) -> bool {
    let step = |code: u32, k: u32, jt: u8, jf: u8| libc::sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0);
    let skip = |value: i64, if_equal, if_not| step(libc::BPF_JMP | libc::BPF_JEQ, value as u32, if_equal, if_not);
    let (call_number, third_argument) = (0, 32);
    let mut steps = [
        load(call_number),
        skip(libc::SYS_mmap, 2, 0),
        skip(libc::SYS_mprotect, 1, 0),
        skip(libc::SYS_pkey_mprotect, 0, 4),
        load(third_argument),
        step(libc::BPF_ALU | libc::BPF_AND, access as u32, 0, 0),
        skip(access.into(), 0, 1),
        step(libc::BPF_RET, verdict, 0, 0),
        step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the system copies the program.
    let is_set = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
            && libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) == 0
    };
    if !is_set {
        eprintln!("skipped: no seccomp filter can be set: {}", io::Error::last_os_error());
    }
    is_set
}

#[test]
fn no_memory_may_be_executable() {
    let loaded = Client::new().compile(&graph(INCREMENT)).unwrap();
    let refused = || filter_mappings(libc::PROT_EXEC, libc::SECCOMP_RET_ERRNO | libc::EACCES as u32);
    if let Some(result) =
        thread::scope(|scope| scope.spawn(|| refused().then(|| increment(&loaded, 100))).join().unwrap())
    {
        assert_fails(result, Unsupported, "the system refuses to make memory executable");
    }
    assert_eq!(increment(&loaded, 100), Ok(1.0));
}

/// A look at the mappings would miss a moment in between. Here the system ends the process at the request.
#[test]
fn no_page_is_writable_and_executable_even_for_a_moment() {
    alone("refusals::no_page_is_writable_and_executable_even_for_a_moment", &[], || {
        let both = libc::PROT_WRITE | libc::PROT_EXEC;
        if !filter_mappings(both, libc::SECCOMP_RET_KILL_PROCESS) {
            return;
        }
        let (client, graphs) = (client_on(Threads::Own(3)).0, [graph(INCREMENT)]);
        for backend in [Backend::Auto, Backend::Cranelift] {
            let options = CompileOptions::new().backend(backend);
            check_large_calls(&client.compile_with(&graphs[0]).options(&options).finish().unwrap());
        }
        // SAFETY: fuselift has just written it.
        let module =
            unsafe { Module::from_bytes(Module::serialize(&graphs, &ExportOptions::new().variants(1)).unwrap()) };
        check_large_calls(&client.load(&module.unwrap().functions()[0]).unwrap());

        let mut status = 0;
        // SAFETY: the child, which shows that the filter works, only asks for a page and exits.
        with_limit(libc::RLIMIT_CORE, 0, || unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::mmap(std::ptr::null_mut(), 1, both, libc::MAP_PRIVATE | libc::MAP_ANON, -1, 0);
                libc::_exit(0);
            }
            libc::waitpid(child, &mut status, 0);
        });
        assert_eq!(libc::WTERMSIG(status), libc::SIGSYS);
    });
}
