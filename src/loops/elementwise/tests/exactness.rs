//! Bits: against the interpreter where an op is exact, and the same however any op is compiled.

use fastrand::Rng;

use super::samples::{self, decode};
use super::*;
use crate::ir::{self, Literal};

impl Case {
    fn all() -> impl Iterator<Item = Case> {
        DType::ALL.iter().flat_map(|&dtype| {
            let unary = UnaryOp::ALL.iter().filter(move |op| op.accepts(dtype)).map(|&op| GraphOp::Unary(op));
            let binary = BinaryOp::ALL.iter().filter(move |op| op.accepts(dtype)).map(|&op| GraphOp::Binary(op));
            let compare = CompareOp::ALL.iter().map(|&op| GraphOp::Compare(op));
            let casts = DType::ALL.iter().map(|&to| GraphOp::Cast(to));
            let same_size = move |to: &&DType| to.size() == dtype.size() && ![**to, dtype].contains(&DType::Bool);
            let bitcasts = DType::ALL.iter().filter(same_size).map(|&to| GraphOp::Bitcast(to));
            unary.chain(binary).chain(compare).chain(casts).chain(bitcasts).map(move |op| Case { op, dtype })
        })
    }

    fn is_exact(&self) -> bool {
        match self.op {
            GraphOp::Unary(op) => op.is_exact(self.dtype),
            GraphOp::Binary(op) => op.is_exact(self.dtype),
            _ => true,
        }
    }

    fn interpret(&self, operands: &[Vec<u64>]) -> Vec<u64> {
        let (builder, shape) = (ir::Builder::new("case"), [operands[0].len()]);
        let inputs: Vec<_> =
            ["x", "y"][..self.arity()].iter().map(|name| builder.input(name, self.dtype, shape)).collect();
        builder.output("result", builder.apply(self.op.clone(), &inputs));
        let literal =
            |column: &Vec<u64>| Literal::from_bytes(self.dtype, &shape, to_bytes(self.dtype, column)).unwrap();
        let results = ir::interpret(&builder.finish().unwrap(), &operands.iter().map(literal).collect::<Vec<_>>());
        from_bytes(self.result(), results.unwrap()[0].bytes())
    }

    /// NaN payloads aside.
    fn assert_same(&self, context: impl std::fmt::Display, operands: &[Vec<u64>], actual: &[u64], expected: &[u64]) {
        assert_eq!(actual.len(), expected.len());
        let is_nan = |bits| self.result().is_float() && decode(self.result(), bits).is_nan();
        for (k, (&actual, &expected)) in actual.iter().zip(expected).enumerate() {
            if actual != expected && !(is_nan(actual) && is_nan(expected)) {
                let operands: Vec<u64> = operands.iter().map(|column| column[k]).collect();
                panic!("{context}: {self:?} of {operands:x?} is {actual:x}, not {expected:x}");
            }
        }
    }
}

fn check_against_interpreter(case: &Case, targets: &[Target], operands: &[Vec<u64>]) {
    let expected = case.interpret(operands);
    for &target in targets {
        case.assert_same(target, operands, &case.compile(target).run(operands)[0], &expected);
    }
}

#[test]
fn exact_ops_match_the_interpreter() {
    let (targets, mut rng) = (Target::all(), Rng::with_seed(1));
    for case in Case::all().filter(Case::is_exact) {
        check_against_interpreter(&case, &targets, &samples::columns(case.dtype, case.arity(), 500, &mut rng));
    }
}

#[test]
fn every_half_converts_and_every_tie_rounds_to_even() {
    let targets = Target::all();
    for dtype in [DType::F16, DType::BF16] {
        check_against_interpreter(&Case { op: GraphOp::Cast(DType::F32), dtype }, &targets, &[(0..1 << 16).collect()]);
        for wide in [DType::F32, DType::F64] {
            let tie = |bits| samples::encode(wide, decode(dtype, bits).midpoint(decode(dtype, bits + 1)));
            let ties = (0..samples::encode(dtype, f64::INFINITY)).map(tie).flat_map(|tie| [tie - 1, tie, tie + 1]);
            check_against_interpreter(&Case { op: GraphOp::Cast(dtype), dtype: wide }, &targets, &[ties.collect()]);
        }
    }
}

#[test]
fn a_copy_keeps_every_bit_and_any_set_byte_is_true() {
    for target in Target::all() {
        let copy = |dtype, bits: &[u64]| {
            Kernel::new(target, 4, (dtype, 1, dtype), |_, operands| operands.to_vec()).run(&[bits.to_vec()]).remove(0)
        };
        let halves: Vec<u64> = (0..1 << 16).collect();
        assert!(copy(DType::F16, &halves) == halves && copy(DType::BF16, &halves) == halves, "{target}");
        assert_eq!(copy(DType::Bool, &[0, 1, 2, 128, 255]), [0, 1, 1, 1, 1], "{target}");
    }
}

/// One lane has no neighbours, so this also shows that rare paths leave the other lanes alone.
#[test]
fn bits_depend_on_neither_lane_count_nor_back_end() {
    let (targets, mut rng) = (Target::all(), Rng::with_seed(2));
    for case in Case::all() {
        let operands = samples::columns(case.dtype, case.arity(), 200, &mut rng);
        for fma in [false, true] {
            let group: Vec<Target> = targets.iter().copied().filter(|t| t.capabilities().fma == fma).collect();
            let Some(&first) = group.first() else { continue };
            let expected = case.compile_for_lanes(first, 1).run(&operands).remove(0);
            for target in group {
                let lanes = case.most_lanes(target) >> rng.u32(..2);
                let actual = case.compile_for_lanes(target, lanes).run(&operands).remove(0);
                case.assert_same(format_args!("{target}, {lanes} lanes"), &operands, &actual, &expected);
            }
        }
    }
}

#[test]
fn constant_operands_change_no_bit() {
    use BinaryOp::*;
    let (targets, mut rng) = (Target::representatives(), Rng::with_seed(3));
    for case in Case::all().filter(|case| case.dtype != DType::Bool) {
        let GraphOp::Binary(op @ (Mul | Div | FloorDiv | Rem | Mod | Pow | Min | Max | ShiftLeft | ShiftRight)) =
            case.op
        else {
            continue;
        };
        let constants = samples::special(case.dtype);
        let variable = samples::columns(case.dtype, 1, 100, &mut rng).remove(0);
        let target = targets[rng.usize(..targets.len())];
        let general = case.compile(target);
        // Position 1 is the right operand; only the commutative ops look at the left one.
        for position in usize::from(!matches!(op, Mul | Min | Max))..2 {
            let lanes = case.most_lanes(target);
            let special = Kernel::new(target, lanes, (case.dtype, 1, case.dtype), |b, loaded| {
                let with_constant = |&bits| {
                    let mut operands = [loaded[0]; 2];
                    operands[position] = scalar(b, case.dtype, bits, lanes);
                    case.expand(b, &operands)
                };
                constants.iter().map(with_constant).collect()
            });
            for (actual, &bits) in special.run(std::slice::from_ref(&variable)).iter().zip(&constants) {
                let mut operands = [variable.clone(), variable.clone()];
                operands[position].fill(bits);
                case.assert_same(target, &operands, actual, &general.run(&operands)[0]);
            }
        }
    }
}
