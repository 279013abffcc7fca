//! The number of threads changes no bit, and one executable serves many callers.

use fuselift::ir::{DType, Literal};
use fuselift::{Executable, View};

use crate::support::data::{Data, Kind};
use crate::support::parse;
use crate::support::target::Target;

const SUMS: &str = "func sums(x: f32[n, m]) -> (total, rows, columns, weights, best) {
  total = sum(x)
  rows = mean(x * x, axes=[1])
  columns = sum(exp(x), axes=[0])
  weights = softmax(x)
  best = argmax(round(x))
}";

fn compile(target: Target, threads: usize) -> Executable {
    Executable::compile(&parse(SUMS).unwrap(), &target.options().threads(threads)).unwrap()
}

fn input(shape: [usize; 2]) -> Literal {
    Data::Made(Kind::Random, 1).literal(DType::F32, &shape).unwrap()
}

fn call(executable: &Executable, input: &Literal) -> Vec<Literal> {
    executable.call(&[View::from(input)]).unwrap().iter().map(|output| output.to_literal().unwrap()).collect()
}

#[test]
fn float_sums_have_the_same_bits_on_any_number_of_threads() {
    for input in [[1, 1_000_003], [3, 300_007], [1001, 999], [300_007, 3]].map(input) {
        for &target in Target::available() {
            let alone = call(&compile(target, 1), &input);
            for threads in [2, 3, 8] {
                assert!(call(&compile(target, threads), &input) == alone, "{input:?} on {threads} threads of {target}");
            }
        }
    }
}

#[test]
fn callers_share_an_executable_while_it_compiles_its_variants() {
    let inputs = [[1, 5], [2, 3], [37, 41], [600, 500], [5, 1], [3, 9000]].map(input);
    for &target in Target::available() {
        let (shared, inputs) = (&compile(target, 2), &inputs);
        let results = std::thread::scope(|scope| {
            let each_input =
                move |first: usize| (first..first + 12).map(|k| call(shared, &inputs[k % 6])).collect::<Vec<_>>();
            [0, 1, 2, 3].map(|first| scope.spawn(move || each_input(first))).map(|caller| caller.join().unwrap())
        });
        let expected = inputs.each_ref().map(|input| call(&compile(target, 1), input));
        for (first, results) in results.iter().enumerate() {
            assert!(results.iter().eq(expected.iter().cycle().skip(first).take(12)), "caller {first} on {target}");
        }
    }
}

#[test]
#[cfg(unix)]
fn a_forked_child_finishes_without_its_parents_threads() {
    Target::available().iter().copied().for_each(check_a_fork);
}

#[cfg(unix)]
fn check_a_fork(target: Target) {
    let (executable, input) = (compile(target, 3), input([1001, 999]));
    let expected = call(&executable, &input);
    let mut status = -1;
    // SAFETY: the child makes one warm call and exits without unwinding; an alarm ends it if it hangs.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            let agrees = crate::support::catching(|| Ok(call(&executable, &input) == expected)).unwrap_or(false);
            libc::_exit(i32::from(!agrees));
        }
        assert!(child > 0 && libc::waitpid(child, &mut status, 0) == child);
    }
    assert_eq!(status, 0);
}
