//! Size arithmetic as code, beside the executor's. The tests of whole objects need a C compiler, and are in the suite.

use super::ObjectFormat;
use super::text::Text;
use crate::runtime::arithmetic::Operation::{self, *};
use crate::runtime::code_memory::CodeMemory;
use crate::standalone::arithmetic::{Arithmetic, floor_div, product_overflows};
use crate::standalone::words::function;
use crate::target::FeatureSet;

#[test]
fn sizes_are_computed_and_overflow_as_in_the_executor() {
    let magnitudes = [0, 1, 2, 3, 64, (1 << 31) - 1, 1 << 31, 3_037_000_499, 3_037_000_500, 1 << 32, 1 << 62, i64::MAX];
    let values = Vec::from_iter(magnitudes.into_iter().flat_map(|value| [value, -value]).chain([i64::MIN]));
    let mut text = Text::new(ObjectFormat::HOST, FeatureSet::BASELINE);
    let arithmetic = Arithmetic {
        product_overflows: text.add(String::new(), &product_overflows()).unwrap(),
        floor_div: text.add(String::new(), &floor_div()).unwrap(),
    };
    // Each takes its operands as tasks, unless the right one is a constant.
    let mut cases: Vec<(Operation, Option<i64>, u32)> = Vec::new();
    for operation in [Add, Mul, FloorDiv, Min, Max] {
        for constant in values.iter().copied().map(Some).chain([None]) {
            let code = function(|b, [_, answer, left, right]| {
                let right = constant.map_or(right, |constant| b.word(constant));
                let (result, overflows) = arithmetic.compute(b, operation, left, right);
                b.store_word(answer, 0, result);
                b.return_unless_zero(overflows);
            });
            cases.push((operation, constant, text.add(String::new(), &code).unwrap()));
        }
    }
    let memory = CodeMemory::new(&text.bytes).unwrap();
    for (operation, constant, number) in cases {
        // SAFETY: a function of four words starts there.
        let code = unsafe { memory.kernel(text.functions[number as usize].range.start) };
        for &left in &values {
            for &right in values.iter().filter(|&&right| constant.is_none_or(|constant| constant == right)) {
                let mut answer = 0_i64;
                // SAFETY: it only writes the answer.
                let overflows = unsafe { code.call(std::ptr::null(), (&raw mut answer).cast(), left, right) };
                let expected = operation.apply(left, right);
                assert_eq!((overflows == 0).then_some(answer), expected, "{operation:?} {left} {right} {constant:?}");
            }
        }
    }
}
