//! How many primitives the common ops take from load to store, rare paths aside.

use super::*;
use crate::loops::Statement;

const AVX2: Capabilities = Capabilities {
    vector_bytes: 32,
    vector_registers: 16,
    fma: true,
    half_conversion: true,
    streaming_stores: true,
    keeps_order: true,
};

/// `right` is the bits of a constant second operand. Bit casts and constants are free.
fn primitives(op: GraphOp, dtype: DType, right: Option<u64>) -> usize {
    let (case, mut b) = (Case { op, dtype }, Builder::new(AVX2));
    let base = b.argument(0);
    let address = |offset| Address { base, index: None, offset };
    let [x, y] = [0, 32].map(|offset| {
        let raw = b.pinned(Type::Vector(memory_lane(dtype), 4), Op::Load(address(offset)));
        from_memory(&mut b, dtype, raw)
    });
    let y = right.map_or(y, |bits| scalar(&mut b, dtype, bits, 4));
    let result = case.expand(&mut b, &[x, y]);
    let raw = to_memory(&mut b, case.result(), result);
    b.store(Store::Whole, address(0), raw);
    let function = b.finish();
    let is_free = |op| {
        matches!(
            op,
            Op::Argument(_) | Op::Load(_) | Op::Constant(_) | Op::Convert(crate::loops::Conversion::Bitcast, _)
        )
    };
    function
        .body
        .iter()
        .filter(|statement| matches!(statement, Statement::Let(value) if !is_free(function.op(*value))))
        .count()
}

#[test]
fn common_functions_stay_short() {
    use UnaryOp::*;
    let counts = |dtype| [Exp, Sigmoid, Tanh, Erf, Log, Sin, Cos].map(|op| primitives(GraphOp::Unary(op), dtype, None));
    assert_eq!([DType::F32, DType::F64].map(counts), [[14, 14, 15, 13, 16, 16, 18], [20, 21, 19, 34, 22, 20, 22]]);
}

#[test]
fn constants_and_stores_save_work() {
    let count = |op, dtype, right| primitives(GraphOp::Binary(op), dtype, right);
    assert_eq!(count(BinaryOp::Max, DType::F32, None), 5);
    assert_eq!(count(BinaryOp::Max, DType::F32, Some(0)), 2);
    assert_eq!(count(BinaryOp::Min, DType::F32, Some(6f32.to_bits().into())), 1);
    assert_eq!(count(BinaryOp::Mod, DType::I64, Some(16)), 1);
    // Two conversions in, the sum, and one conversion out.
    assert_eq!(count(BinaryOp::Add, DType::F16, None), 4);
}
