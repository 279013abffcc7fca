//! The parser, the printer and the Graphviz output.

use fuselift_ir::{Builder, DType, Literal, interpret, parse};

use crate::interpreter::check;
use crate::{assert_fails, check_round_trip, counting, function};

const SAMPLER: &str = r#"
func "every op"(x: f32[n, 4], "a/b:0": i32[k], s: i64[2] = [rows, "in"]) -> (y, x, again: f32[n, 4] = x) {
  require n % 2 == 0, "n is \"even\""
  h: f32[n, 4] = softmax(x * f32([1, -inf, nan(0x7fc00001), 1e-45]), axes=[-1])  # a comment
  h = concat([h[1::2], pad(h, [1, 0], [k, 0], fill=-0.0)], axis=0)
  h = gather(transpose(h), "a/b:0", 1) + cast(size(n // 2) + iota(k), f32)
  y = select(h > 0, reshape(h, [rows, "in"]), bitcast(u32[1, 1](7), f32)) ** 2
}
"#;

#[test]
fn the_printer_writes_one_op_a_line() {
    let graph = function("func f(x: f32[n, 2], b: f32[m]) -> (y, z = x) { h = x + b; y = sum(h * 0.1, axes=0) }");
    let expected = r#"func f(x: f32[n, 2], b: f32[m]) -> (y, z = x) {
  require min(max(m - 2, -m + 2), max(m - 1, -m + 1)) == 0, "broadcast(f32[m]): to broadcast to [n, 2], the size m must be 1 or 2"
  v2 = broadcast(b, [n, 2])
  h = add(x, v2)
  v4 = f32(0.1)
  v5 = broadcast(v4, [n, 2])
  v6 = mul(h, v5)
  v7 = sum(v6, axes=[0], keepdims=true)
  y = reshape(v7, [2])
}
"#;
    assert_eq!(graph.to_string(), expected);
    assert_eq!(function(&format!("{graph:#}")), graph);
}

#[test]
fn dumps_show_types_and_cut_constants_short() {
    let builder = Builder::new("f");
    builder.output("y", builder.constant(counting(&[10, 100])));
    let dump = format!("{:#}", builder.finish().unwrap());
    assert!(dump.contains("y: i64[10, 100] = i64[10, 100](0, 1, 2, 3, 4, 5, 6, 7, ...)  # "), "{dump}");
}

#[test]
fn any_bits_survive_printing() {
    let mut rng = fastrand::Rng::with_seed(1);
    for &dtype in DType::ALL {
        let random = std::iter::repeat_with(|| rng.u8(..)).take(16_000);
        let bytes: Vec<u8> = random
            .chain([0xff; 8])
            .chain(i64::MIN.to_ne_bytes())
            .chain(7.038531e-26f32.to_ne_bytes().repeat(2))
            .collect();
        let builder = Builder::new("f");
        builder
            .output("y", builder.constant(Literal::from_bytes(dtype, &[bytes.len() / dtype.size()], bytes).unwrap()));
        check_round_trip(&builder.finish().unwrap());
    }
}

#[test]
fn any_names_survive_printing() {
    let names = ["", "v11", "f32", "nan", "require", "min", "1", "größe", "a\"\\\n\u{0}\u{301}#'", "->", "y"];
    let builder = Builder::new("func");
    let inputs = names.map(|name| builder.input(name, DType::F32, [name]));
    for (name, input) in names.into_iter().zip(inputs.into_iter().rev()) {
        builder.output(name, (-input).named(name));
    }
    check_round_trip(&builder.finish().unwrap());
}

#[test]
fn operators_have_pythons_precedence() {
    check(
        "
        i32(2) + 3 * 4 - 6 // 4 % 3      => i32(13)
        i32(20) - 5 - 3                  => i32(12)
        -i32(2) ** 2                     => i32(-4)
        f32(2) ** 3 ** 2                 => f32(512)
        f32(4) ** -0.5 + f32(9) ** 0.5   => f32(3.5)
        i32(1) << 2 + 1 | 6 & 3 ^ 1      => i32(11)
        i32(1) | 2 == 3                  => bool(true)
        f64(1) * (1 / 3)                 => f64(0.3333333333333333)
        f64(1) * sqrt(2)                 => f64(1.4142135623730951)
        u64(0) + 2 ** 63                 => u64(0x8000000000000000)
        u64(0) + (2 ** 63 + 1)           => u64(0x8000000000000001)
        u64(0) + (2 ** 64 - 2000)        => u64(0xfffffffffffff830)
        2 ** 63 - 1                      => i64(0x7fffffffffffffff)
        0xffffffffffffffff >> 60         => i64(15)
        f64(1) * 10 ** 30                => f64(1e30)
        -7 // 2 + 1_000                  => i64(996)
        .5 + 1. + 2E+1                   => f32(21.5)
        ",
    );
}

#[test]
fn layout_does_not_matter() {
    let plain = function("func f(größe: f32[n]) -> (y) {\n  y = größe + sin(größe)\n}\n");
    let odd = "\u{feff}# first\r\n\r\nfunc f(\r\n\tgröße: f32[n],\r\n)\r\n-> y\r\n{\r\n\ty = größe + # more\r\n sin(\r\ngröße)}";
    assert_eq!(function(odd), plain);
    assert_eq!(parse(&format!("{odd}\r\n{}", odd.replace("f(", "g("))).unwrap().functions()[0], plain);
    for name in ["e\u{301}te\u{301}", "लक्ष्य", "ค่า", "入力"] {
        let graph = function(&format!("func f({name}: f32[{name}_n]) -> y {{ y = -{name} }}"));
        assert_eq!(graph.signature().inputs[0].name, name);
        check_round_trip(&graph);
    }
}

#[test]
fn a_module_holds_several_functions() {
    let module = parse(&format!("{SAMPLER}\nfunc second(x: i64[n]) -> x {{ x = x + 1; x = x * x }}")).unwrap();
    module.functions().iter().for_each(check_round_trip);
    assert_eq!(parse(&module.to_string()).unwrap(), module);
    let squares = interpret(module.function("second").unwrap(), &[counting(&[3])]).unwrap();
    assert_eq!(squares[0].to_vec::<i64>().unwrap(), [1, 4, 9]);
    assert!(module.function("third").is_none());
}

#[test]
fn errors_show_the_line_with_a_caret() {
    let error = parse("func f(größe: f32[2]) -> y {\r\n\ty = größe + sigmiod(größe)\r\n}").unwrap_err();
    let expected = "\
line 2, column 14: unknown op `sigmiod`; did you mean `sigmoid`?
 2 |  y = größe + sigmiod(größe)
   |              ^^^^^^^";
    assert_eq!(error.to_string(), expected);
    let long = parse(&format!("func f(x: f32) -> y {{ y = {0} $ {0} }}", "x + ".repeat(10_000))).unwrap_err();
    assert!(long.message().len() < 400, "{long}");
}

#[test]
fn mistakes_are_explained() {
    let statements = [
        ("y = bais", "unknown variable `bais`; did you mean `bias`?"),
        ("y = where(x, x, x)", "did you mean `select`?"),
        ("y = x + bias", "column 7: add(f32[n, 3], f32[4]): the shapes do not broadcast"),
        ("y = x * n", "as a tensor it is `size(n)`"),
        ("y = reshape(x, [q])", "unknown size `q`"),
        ("y = x[bias]", "`bias` is a variable"),
        ("y = x[0, 0, 0]", "has 2 axes, but the subscript has 3"),
        ("y = x[::0]", "a step must not be 0"),
        ("y = sum(x, axis=1)", "did you mean `axes`?"),
        ("y = max(x, axes=1)", "the reduction is `reduce_max`"),
        ("y = sum(x, keepdims=true, 1)", "needs a keyword"),
        ("y = sum(x, 0, axes=1)", "`axes` is given twice"),
        ("y = sin(x, x)", "too many arguments; the call is `sin(x)`"),
        ("y = cast(x)", "`dtype` is missing"),
        ("y = cast(x, f33)", "did you mean `f32`?"),
        ("y = f16(x)", "write `cast(x, f16)`"),
        ("y = 0 < x < 1", "comparisons do not chain"),
        ("y = f32([[1], [2, 3]])", "this row has the shape [2], but the first has [1]"),
        ("y = f32[1000000000](1)", "has 1000000000 elements, but 1 are given"),
        ("y = f32(nan(0x1))", "not the bits of a NaN"),
        ("y = 1e999", "too large"),
        ("y = 1.2.3", "`1.2.3` is not a number"),
        ("y = (x", "expected `)`, but found `}`"),
        ("y = x x", "expected an operator or the end of the line, but found `x`"),
        ("y = \"x", "not closed"),
        ("y: f16[n, 3] = x", "`y` is f32[n, 3], not f16[n, 3]"),
        ("inf = x", "`inf` is reserved"),
        ("z = x", "the output `y` is never assigned"),
    ];
    for (statement, expected) in statements {
        assert_fails(parse(&format!("func f(x: f32[n, 3], bias: f32[4]) -> y {{\n{statement}\n}}")), expected);
    }
    let modules = [
        ("", "expected `func`, but found the end of the text"),
        ("func f(x: f32) -> x {\n", "but found the end of the text"),
        ("func f(x: f32, x: f32) -> x {}", "two inputs are called `x`"),
        ("func f(x: f32) -> (x, x) {}", "two outputs are called `x`"),
        ("func f(x: f32[2*n]) -> x {}", "no input gives the size `n`"),
        ("func f(s: i64[2] = [a]) -> s {}", "is i64[2], but names 1 values"),
        ("func f(s: i64[2] = [a, a]) -> s {}", "needs a symbol of its own"),
        ("func f() -> () {}\nfunc f() -> () {}", "line 2, column 6: two functions are called `f`"),
    ];
    for (text, expected) in modules {
        assert_fails(parse(text), expected);
    }
}

#[test]
fn damaged_text_gives_a_sound_graph_or_a_located_error() {
    let pieces: Vec<&str> = SAMPLER.split_inclusive(|character: char| !character.is_alphanumeric()).collect();
    let extras = ["9223372036854775807", "-9223372036854775808", "0", "é", "\\", "...", "\r", "true"];
    let mut accepted = 0;
    for mut rng in (0..3000).map(fastrand::Rng::with_seed) {
        let mut damaged = pieces.clone();
        let (at, other) = (rng.usize(..pieces.len()), pieces[rng.usize(..pieces.len())]);
        match rng.u8(..4) {
            0 => damaged.truncate(at),
            1 => damaged[at] = "",
            2 => damaged[at] = other,
            _ => damaged.insert(at, extras[rng.usize(..extras.len())]),
        }
        match parse(&damaged.concat()) {
            Ok(module) => {
                accepted += 1;
                module.functions().iter().for_each(check_round_trip);
            }
            Err(error) => assert!(error.message().starts_with("line ") && error.message().ends_with('^'), "{error}"),
        }
    }
    assert!(accepted > 100, "only {accepted} texts got past the parser");
}

#[test]
fn graphviz_shows_kernels_and_sources_and_escapes_names() {
    let graph = function(r#"func f("<b>&lt;\\N": f32[2]) -> y { y = -"<b>&lt;\\N" }"#);
    let expected = r#"digraph "f" {
  node [shape=box, fontname="monospace"];
  v0 [label="\"<b>&amp;lt;\\\\N\" = input\nf32[2]", shape=ellipse];
  subgraph cluster_7 {
    label="kernel 7";
    style=rounded;
    v1 [label="y = neg(\"<b>&amp;lt;\\\\N\")\nf32[2]\nline 1, column 41"];
  }
  v0 -> v1;
  output0 [label="y", shape=ellipse, peripheries=2];
  v1 -> output0;
}
"#;
    assert_eq!(graph.to_dot(|node| (node.index() == 1).then_some(7)), expected);
}

#[test]
fn graphviz_gets_no_control_character_and_no_string_beyond_its_limit() {
    let name = format!(r#""a\0\r\n\u{{2028}}\\{}z""#, "é&".repeat(20_000));
    let dot = function(&format!("func {name}({name}: f32[{name}]) -> y {{ y = -{name} }}")).to_dot(|_| None);
    assert_eq!(dot.lines().count(), 8);
    assert!(dot.lines().all(|line| line.len() < 16_384 && !line.contains(|c: char| c.is_control() || c == '\u{2028}')));
    assert!(dot.contains(r#"v0 [label="\"a\\0\\r\\n\\u{2028}\\\\é&amp;"#) && dot.contains(r#"z\" = input\nf32["#));
}
