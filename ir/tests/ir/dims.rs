//! The algebra of sizes against plain integer arithmetic.

use fastrand::Rng;
use fuselift_ir::{Builder, DType, Dim, Relation, Symbol, shape};

use crate::check_round_trip;

/// Values of the sizes `m` and `n`, and of the signed `k`.
const POINTS: [[i64; 3]; 8] =
    [[0, 0, 0], [1, 0, -1], [0, 1, 2], [1, 1, 1], [2, 7, -5], [6, 4, 3], [12, 10, -12], [31, 3, 40]];

/// An expression, and its value at each point: `None` after a division by zero or an overflow.
struct Sample {
    dim: Dim,
    values: [Option<i64>; POINTS.len()],
}

fn symbols() -> [Symbol; 3] {
    [Symbol::size("m"), Symbol::size("n"), Symbol::value("k")]
}

fn value_at(dim: &Dim, point: [i64; 3]) -> Option<i64> {
    let symbols = symbols();
    dim.evaluate(&|symbol| Some(point[symbols.iter().position(|own| own == symbol)?]))
}

fn floor_div(a: i64, b: i64) -> Option<i64> {
    if b < 0 { (-a).checked_div_euclid(-b) } else { a.checked_div_euclid(b) }
}

fn sample(rng: &mut Rng, depth: u32) -> Sample {
    if depth == 0 || rng.u8(..5) == 0 {
        let (which, number) = (rng.usize(..5), rng.i64(-4..=6));
        let dim = symbols().get(which).cloned().map_or(number.into(), Dim::from);
        return Sample { dim, values: POINTS.map(|point| Some(point.get(which).copied().unwrap_or(number))) };
    }
    let (a, b) = (sample(rng, depth - 1), sample(rng, depth - 1));
    type Arithmetic = fn(i64, i64) -> Option<i64>;
    let (dim, op): (Dim, Arithmetic) = match rng.u8(..7) {
        0 => (&a.dim + &b.dim, i64::checked_add),
        1 => (&a.dim - &b.dim, i64::checked_sub),
        2 => (&a.dim * &b.dim, i64::checked_mul),
        3 => (a.dim.floor_div(&b.dim), floor_div),
        4 => (a.dim.modulo(&b.dim), |a, b| Some(a - floor_div(a, b)? * b)),
        5 => (a.dim.minimum(&b.dim), |a, b| Some(a.min(b))),
        _ => (a.dim.maximum(&b.dim), |a, b| Some(a.max(b))),
    };
    Sample { dim, values: std::array::from_fn(|at| op(a.values[at]?, b.values[at]?)) }
}

fn pairs(count: u64) -> impl Iterator<Item = (Sample, Sample)> {
    (0..count).map(Rng::with_seed).map(|mut rng| (sample(&mut rng, 3), sample(&mut rng, 2)))
}

#[test]
fn normal_forms_keep_their_values() {
    for (a, b) in pairs(4000) {
        let m = Symbol::size("m");
        let substituted = a.dim.substitute(&mut |symbol| (*symbol == m).then(|| Dim::named("n") + 2));
        let quotient = a.dim.exact_div(&b.dim);
        for (point, expected) in POINTS.into_iter().zip(a.values).filter(|(_, expected)| expected.is_some()) {
            assert_eq!(value_at(&a.dim, point), expected, "{} at {point:?}", a.dim);
            if point[0] >= 2 && point[1] == point[0] - 2 {
                assert_eq!(value_at(&substituted, [0, point[1], point[2]]), expected, "{}", a.dim);
            }
            if let Some(quotient) = &quotient {
                assert_eq!(value_at(&(quotient * &b.dim), point), expected, "{} over {}", a.dim, b.dim);
            }
        }
    }
}

#[test]
fn proofs_hold_at_every_point() {
    let (mut proved, mut refuted) = (0, 0);
    for (Sample { dim: a, .. }, Sample { dim: b, .. }) in pairs(4000) {
        let holds = POINTS.map(|point| value_at(&a, point) <= value_at(&b, point));
        assert!(!a.is_at_most(&b) || !holds.contains(&false), "{a} <= {b}");
        assert!(!a.is_non_negative() || POINTS.iter().all(|&point| value_at(&a, point) >= Some(0)), "0 <= {a}");

        let builder = Builder::new("f");
        builder.input("x", DType::F32, shape!["m", "n", Symbol::value("k")]);
        builder.require(&a, Relation::AtMost, &b, "refuted");
        match builder.finish() {
            Ok(graph) if graph.signature().constraints.is_empty() => {
                proved += 1;
                assert!(!holds.contains(&false), "{a} <= {b} was proved");
            }
            Ok(_) => {}
            Err(error) => {
                refuted += 1;
                assert!(!holds.contains(&true), "{a} <= {b}: {error}");
            }
        }
    }
    assert!(proved > 100 && refuted > 100, "{proved} proved, {refuted} refuted");
}

#[test]
fn expressions_survive_printing() {
    for (a, _) in pairs(2000) {
        let builder = Builder::new("f");
        builder.input("x", DType::F32, ["m", "n"]);
        let k = builder.input("k", DType::I64, shape![]).host_values().remove(0);
        builder.output("y", builder.size(a.dim.substitute(&mut |symbol| symbol.is_signed().then(|| k.clone()))));
        check_round_trip(&builder.finish().unwrap());
    }
}

#[test]
fn equal_polynomials_have_one_form() {
    let (m, n) = (Dim::named("m"), Dim::named("n"));
    assert_eq!((&m + 1) * &n, &n * &m + &n);
    assert_eq!((&m * &m - &n * &n).exact_div(&(&m - &n)), Some(&m + &n));
    assert_eq!((&m * 6 + 4).floor_div(&2.into()), &m * 3 + 2);
    assert_eq!(m.floor_div(&n) * &n + m.modulo(&n), m);
    assert_eq!((&m + 1).exact_div(&2.into()), None);
}

#[test]
fn overflow_is_sticky() {
    let huge = Dim::named("n") * i64::MAX * 2;
    for dim in
        [&huge - &huge, huge.minimum(&Dim::ONE), huge.floor_div(&2.into()), Dim::from(i64::MIN).floor_div(&(-1).into())]
    {
        assert!(dim.is_overflowed() && dim.evaluate(&|_| Some(0)).is_none(), "{dim}");
    }
}
