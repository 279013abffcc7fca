//! File tests that are too long to keep as files, for object files and WebAssembly. Their kinds are
//! in `large_graphs`, `layouts` and `tails` for the back ends that run in this process.

use fuselift::ir::{BinaryOp, CompareOp, DType, ReduceOp, UnaryOp};

/// Each function's place and text.
pub fn functions() -> Vec<(String, String)> {
    let is_thorough = std::env::var_os("FUSELIFT_TEST_THOROUGH").is_some();
    let (additions, halves, dtypes) =
        if is_thorough { (100_000, 3_000_000_000, DType::ALL) } else { (1000, 1 << 26, &[DType::I64][..]) };
    let mut functions = vec![chain(additions), diamonds(), many_inputs(), long_sum(halves)];
    functions.extend(dtypes.iter().map(|&dtype| tails(dtype)));
    functions.into_iter().map(|(name, text)| (format!("generated:{name}"), text)).collect()
}

fn function(name: &str, comments: &str, inputs: &str, outputs: &str, body: &str) -> (String, String) {
    (name.into(), format!("{comments}\nfunc {name}({inputs}) -> ({outputs}) {{\n{body}}}\n"))
}

fn chain(length: usize) -> (String, String) {
    let run = format!("# run: x = [0, 1]; y = [{length}, {}]", length + 1);
    function("chain", &run, "x: f32[2]", "y = x", &"x = x + 1\n".repeat(length))
}

/// It converges to the solution of `x = sin(x) + cos(x)`.
fn diamonds() -> (String, String) {
    function("diamonds", "# run: x = 1; y ~ 1.2587282", "x: f32", "y = x", &"x = sin(x) + cos(x)\n".repeat(300))
}

fn many_inputs() -> (String, String) {
    let each = |word: fn(usize) -> String, between| Vec::from_iter((0..500).map(word)).join(between);
    let run = format!("# run: {}; y = 124750", each(|k| format!("x{k} = {k}"), "; "));
    let body = format!("y = {}\n", each(|k| format!("x{k}"), " + "));
    function("many_inputs", &run, &each(|k| format!("x{k}: f32"), ", "), "y", &body)
}

/// In two axes, since an index of WebAssembly has 32 bits.
fn long_sum(count: u64) -> (String, String) {
    let body = format!("y = mean(broadcast(x, [{}, 64]))\n", count / 64);
    function("long_sum", "# interpreter: too slow\n# run: x = 0.5; y = 0.5", "x: f32", "y", &body)
}

/// Every elementwise op and reduction at each length up to 67.
fn tails(dtype: DType) -> (String, String) {
    let unary = UnaryOp::ALL.iter().filter(|op| op.accepts(dtype)).map(|op| (op.name(), "a"));
    let binary = BinaryOp::ALL.iter().filter(|op| op.accepts(dtype)).map(|op| (op.name(), "a, b"));
    let comparisons = CompareOp::ALL.iter().map(|op| (op.name(), "a, b"));
    let is_exact = |op: &&ReduceOp| op.accepts(dtype) && op.is_exact(dtype) && !op.name().starts_with("arg");
    let reductions = ReduceOp::ALL.iter().filter(is_exact).map(|op| (op.name(), "a"));
    let (outputs, body): (Vec<String>, String) = (unary.chain(binary).chain(comparisons).chain(reductions))
        .map(|(op, operands)| (format!("y_{op}"), format!("y_{op} = {op}({operands})\n")))
        .unzip();
    let runs = String::from_iter((0..=67).map(|n| format!("\n# run: n = {n}; a = special {n}; b = special {}", n + 1)));
    let comments = format!("# dtypes: {dtype}{runs}");
    function(&format!("tails_of_{dtype}"), &comments, "a: f32[n], b: f32[n]", &outputs.join(", "), &body)
}
