//! Faults that other tensor compilers have had, where a file test cannot state them. Most are in
//! `tests/files/semantics/edge_cases.fl`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fuselift::{
    Client, CompileOptions, DType, DeviceOptions, Executable, KernelCache, ThreadPool, Threads, View, ViewMut,
};

use crate::support::parse;
use crate::support::target::Target;

/// Runs `check` with options for each target, and with the new cache that they name.
fn on_each_target(check: impl Fn(CompileOptions, &KernelCache)) {
    for target in Target::available() {
        eprintln!("on {target}");
        let cache = KernelCache::new();
        check(target.options().cache(cache.clone()), &cache);
    }
}

fn compile(text: &str, options: &CompileOptions) -> Executable {
    Executable::compile(&parse(text).unwrap(), options).unwrap()
}

fn counting(length: usize) -> Vec<f32> {
    (0..length).map(|at| at as f32).collect()
}

#[test]
fn a_negative_stride_on_several_threads() {
    let elements = counting(300 * 1000 * 2);
    let x = [View::strided(&elements, &[300, 1000], &[-2000, 2], 299 * 2000).unwrap()];
    let expected = Vec::from_iter(elements.chunks(2000).rev().flat_map(|row| row.iter().step_by(2)).map(|x| x - 0.25));
    on_each_target(|options, _| {
        let outputs = compile("func f(x: f32[n, m]) -> y { y = x - 0.25 }", &options.threads(3)).call(&x).unwrap();
        assert!(outputs[0].as_slice::<f32>().unwrap() == expected);
    });
}

#[test]
fn rows_are_written_over_the_next_rows() {
    on_each_target(|options, _| {
        let copy = compile("func f(x: f32[n, m]) -> y { y = x }", &options);
        for width in [1, 3, 67] {
            let mut rows = [1.0_f32, 2.0, 3.0].map(|value| vec![value; width]).concat();
            let (first, shape, strides) = (rows.as_mut_ptr().cast::<u8>(), [2, width], [width as isize, 1]);
            // SAFETY: both lie in `rows`, and only this call uses them.
            let (from, to) = unsafe {
                let to = ViewMut::from_raw_parts(DType::F32, first.add(4 * width), &shape, &strides);
                (View::from_raw_parts(DType::F32, first, &shape, &strides).unwrap(), to.unwrap())
            };
            copy.call_into(&[from], &mut [to]).unwrap();
            assert_eq!(rows, [1.0, 1.0, 2.0].map(|value| vec![value; width]).concat());
        }
    });
}

#[test]
fn a_thousand_lengths_take_a_handful_of_variants() {
    let elements = counting(1001);
    on_each_target(|options, cache| {
        let increment = compile("func f(x: f32[n]) -> y { y = x + 1 }", &options);
        for length in 1..=1000 {
            let outputs = increment.call(&[View::new(&elements[..length], &[length]).unwrap()]).unwrap();
            assert!(outputs[0].as_slice::<f32>().unwrap() == &elements[1..=length]);
        }
        assert!(cache.statistics().compiles <= 10, "{}", cache.statistics().compiles);
    });
}

/// Each part has classes of its own, so their combinations must not all be told apart.
#[test]
fn a_concat_of_changing_lengths_takes_few_variants() {
    let elements = counting(1000);
    on_each_target(|options, cache| {
        let list = |word: fn(usize) -> String| Vec::from_iter((0..32).map(word)).join(", ");
        let (inputs, parts) = (list(|k| format!("x{k}: f32[n{k}]")), list(|k| format!("x{k}")));
        let join = compile(&format!("func f({inputs}) -> y {{ y = concat([{parts}]) }}"), &options);
        let mut random = fastrand::Rng::with_seed(0);
        for _ in 0..100 {
            // On every target, a long part fills a vector, and so do four short ones together.
            let parts =
                Vec::from_iter((0..32).map(|_| &elements[..if random.bool() { 4 } else { random.usize(16..1000) }]));
            let views = Vec::from_iter(parts.iter().map(|part| View::new(part, &[part.len()]).unwrap()));
            assert!(join.call(&views).unwrap()[0].as_slice::<f32>().unwrap() == parts.concat());
        }
        assert!(cache.statistics().compiles <= 40, "{}", cache.statistics().compiles);
    });
}

/// Counts the helpers that a kernel asks for.
#[derive(Default)]
struct Witness(AtomicUsize);

impl ThreadPool for Witness {
    fn threads(&self) -> usize {
        4
    }

    fn spawn(&self, job: Box<dyn FnOnce() + Send>) {
        self.0.fetch_add(1, Relaxed);
        std::thread::spawn(job);
    }
}

#[test]
fn more_threads_share_the_same_code_and_give_the_same_bits() {
    let text = "func f(x: f32[n, m]) -> y { y = softmax(sin(x)) }";
    let elements = counting(1 << 19);
    let x = [View::new(&elements, &[512, 1024]).unwrap()];
    on_each_target(|options, cache| {
        let alone = compile(text, &options).call(&x).unwrap();
        let (compiles, witness) = (cache.statistics().compiles, Arc::new(Witness::default()));
        let client = Client::builder().device(DeviceOptions::new().threads(Threads::Host(witness.clone()))).build();
        let together = client.unwrap().load(&compile(text, &options.threads(0))).unwrap().executable().unwrap();
        assert!(together.call(&x).unwrap()[0].bytes() == alone[0].bytes());
        assert_eq!((cache.statistics().compiles, witness.0.load(Relaxed)), (compiles, 3));
    });
}
