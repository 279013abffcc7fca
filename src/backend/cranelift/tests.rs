//! Which instructions are chosen. What they compute is the conformance suite's business.

use std::collections::HashSet;

use super::{capabilities, clif_lines, compile, compile_with_spans};
use crate::backend::{Role, disassemble};
use crate::loops::{
    Address, BinaryOp, Builder, Condition, Conversion, Fma, Function, Lane, Op, Site, Store, Type, Value,
};
use crate::target::FeatureSet;

type Body = fn(&mut Builder, Value, Value) -> Value;

/// A loop that stores `body` of two loaded vectors.
fn elementwise(ty: Type, body: Body) -> Function {
    let mut builder = Builder::new(capabilities(FeatureSet::Avx2));
    let range = (builder.word(0), builder.argument(0), ty.lanes() as i32);
    builder.repeat(range, &[], |builder, counter, _| {
        let [a, b, result] = [1, 2, 3].map(|position| Address {
            base: builder.argument(position),
            index: Some((counter, ty.lane().bytes() as u8)),
            offset: 0,
        });
        let [a, b] = [a, b].map(|address| builder.pinned(ty, Op::Load(address)));
        let value = body(builder, a, b);
        builder.store(Store::Whole, result, value);
        Vec::new()
    });
    builder.finish()
}

fn assembly(ty: Type, body: Body) -> String {
    disassemble(&compile(&elementwise(ty, body), FeatureSet::Avx2).unwrap(), FeatureSet::Avx2)
}

/// The mnemonics in the loop, less those that move or count.
fn arithmetic(assembly: &str) -> Vec<&str> {
    let inside = assembly.lines().skip_while(|line| *line != "L0:").skip(1);
    let mnemonics = inside.filter_map(|line| line.split_whitespace().next()).take_while(|name| !name.starts_with('j'));
    mnemonics.filter(|name| !name.contains("mov") && !["lea", "add", "cmp"].contains(name)).collect()
}

fn to_integer(builder: &mut Builder, a: Value, _: Value) -> Value {
    builder.convert(Conversion::FloatToInt, builder.ty(a).with_lane(Lane::I32), a)
}

#[test]
fn primitives_become_single_instructions() {
    let (f32x4, f64x2, f32x1) = (Type::Vector(Lane::F32, 4), Type::Vector(Lane::F64, 2), Type::Vector(Lane::F32, 1));
    let select: Body = |builder, a, b| {
        let mask = builder.compare(Condition::LessOrEqual, a, b);
        builder.select(mask, b, a)
    };
    let cases: [(Type, Body, &[&str]); 9] = [
        (f32x4, Builder::min, &["vminps"]),
        (f64x2, Builder::max, &["vmaxpd"]),
        (f32x1, Builder::add, &["vaddps"]),
        (f32x4, Builder::and_not, &["vandnps"]),
        (f32x4, select, &["vcmpleps", "vblendvps"]),
        (f32x4, to_integer, &["vcvttps2dq"]),
        (f64x2, to_integer, &["vcvttpd2dq"]),
        (f32x4, |builder, a, b| builder.pure(builder.ty(a), Op::Fma(Fma::NegMulAdd, a, b, a)), &["vfnmadd132ps"]),
        (Type::Vector(Lane::I16, 2), Builder::join, &["vpunpckldq"]),
    ];
    for (ty, body, expected) in cases {
        let assembly = assembly(ty, body);
        assert_eq!(arithmetic(&assembly), expected, "{assembly}");
    }
}

#[test]
fn a_rare_branch_lies_after_the_loop_and_constants_after_the_return() {
    let assembly = assembly(Type::Vector(Lane::F32, 4), |builder, a, b| {
        let less = builder.compare(Condition::Less, a, b);
        let (any, constant) = (builder.any(less), builder.float(a, 1.5));
        builder.branch(any, true, &[a], |builder| vec![builder.div(constant, a)])[0]
    });
    let position = |text| assembly.find(text).unwrap_or_else(|| panic!("no `{text}` in\n{assembly}"));
    assert!(position("*4], xmm") < position("[constant0]"), "{assembly}");
    assert!(position("; 0x3fc00000 (1.5)") < position("vdivps"), "{assembly}");
    assert!(assembly.ends_with("ret\n"), "{assembly}");
}

#[test]
fn neon_gets_no_x86_instruction() {
    let function = elementwise(Type::Vector(Lane::F32, 4), |builder, a, b| {
        let mask = builder.compare(Condition::Less, a, b);
        let chosen = builder.select(mask, a, b);
        to_integer(builder, chosen, b)
    });
    let text = String::from_iter(clif_lines(&function, FeatureSet::Neon).unwrap().into_iter().map(|(_, line)| line));
    assert!(text.contains("bitselect") && text.contains("fcvt_to_sint_sat"), "{text}");
}

#[test]
fn a_library_call_is_refused() {
    let fma: Body = |builder, a, b| builder.pure(builder.ty(a), Op::Fma(Fma::MulAdd, a, b, a));
    let error = compile(&elementwise(Type::Vector(Lane::F32, 4), fma), FeatureSet::Sse42).unwrap_err();
    assert!(error.contains("FmaF32"), "{error}");
}

#[test]
fn spills_and_reloads_have_the_sites_of_their_values() {
    let ty = Type::Vector(Lane::F32, 4);
    let function = elementwise(ty, |builder, a, b| {
        let sums = Vec::from_iter(std::iter::successors(Some(a), |&sum| Some(builder.add(sum, b))).skip(1).take(50));
        sums.into_iter().rev().reduce(|product, sum| builder.mul(product, sum)).unwrap()
    });
    for features in [FeatureSet::Sse42, FeatureSet::Avx2, FeatureSet::Neon] {
        let (code, spans) = compile_with_spans(&function, features).unwrap();
        assert!(code == compile(&function, features).unwrap());
        for role in [Role::Spill, Role::Reload] {
            let sites = spans.purposes().filter(|purpose| purpose.role == role).map(|purpose| purpose.site);
            let is_sum = |site: &Option<Site>| matches!(*site, Some(Site::Value(value)) if matches!(function.op(value), Op::Binary(BinaryOp::Add, ..)));
            let (all, sums) = (Vec::from_iter(sites), 50 - capabilities(features).vector_registers);
            let different: HashSet<_> = all.iter().copied().filter(is_sum).collect();
            assert!(different.len() >= sums && all.len() <= different.len() + 4, "{features}, {role:?}: {all:?}");
        }
    }
}
