//! The loops as text. Values are numbered in order of appearance, and constants stand where they
//! are used, so equal code prints the same however it was built.

use std::fmt::{self, Debug, Display, Formatter};

use super::ir::*;
use super::{Site, Sources};
use crate::lines::{Line, merge, write_plain};

impl Function {
    pub fn lines(&self, sources: &Sources) -> Vec<Line> {
        let numbers = vec![None; self.values.len()];
        let mut printer = Printer { function: self, sources, numbers, named: 0, depth: 0, lines: Vec::new() };
        printer.nested("kernel", None, &self.body, |_| {});
        printer.lines
    }
}

impl Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_plain(&self.lines(&Sources::default()), f)
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Type::Word => f.write_str("word"),
            Type::Vector(lane, lanes) => write!(f, "{}x{lanes}", snake_case(lane)),
            Type::Mask(lane, lanes) => write!(f, "mask{}x{lanes}", lane.bits()),
        }
    }
}

struct Printer<'a> {
    function: &'a Function,
    sources: &'a Sources,
    numbers: Vec<Option<u32>>,
    named: u32,
    depth: usize,
    lines: Vec<Line>,
}

impl Printer<'_> {
    /// Prints the statements in braces, and before the closing one what `ending` prints.
    fn nested(&mut self, head: &str, site: Option<Site>, block: &[Statement], ending: impl FnOnce(&mut Self)) {
        self.line(format_args!("{head} {{"), site);
        self.depth += 1;
        block.iter().for_each(|statement| self.statement(statement));
        ending(self);
        self.depth -= 1;
        self.line("}", site);
    }

    fn statement(&mut self, statement: &Statement) {
        let line = match statement {
            Statement::Let(value) if matches!(self.function.op(*value), Op::Constant(_)) => return,
            Statement::Let(value) => format!("{}{}", self.results([*value]), self.op(*value)),
            Statement::Store(kind, address, value) => {
                let (address, stored, ty) = (self.address(address), self.name(*value), self.function.ty(*value));
                match kind {
                    Store::Whole => format!("store {ty} {address}, {stored}"),
                    Store::Streaming => format!("store_streaming {ty} {address}, {stored}"),
                    Store::Lane(lane) => format!("store_lane {ty} {address}, {stored}, {lane}"),
                }
            }
            Statement::Prefetch(address) => format!("prefetch {}", self.address(address)),
            Statement::FailIf { condition, status } => format!("fail {status} if {}", self.name(*condition)),
            Statement::ReturnUnlessZero(word) => format!("return {} unless 0", self.name(*word)),
            Statement::Loop(repeat) => return self.repeat(repeat),
            Statement::Branch(branch) => return self.branch(branch),
        };
        self.line(line, [statement.site()]);
    }

    fn repeat(&mut self, repeat: &Loop) {
        let results = self.results(repeat.carried.iter().map(|carried| carried.result));
        let [counter, start, end] = [repeat.counter, repeat.start, repeat.end].map(|value| self.name(value));
        let mut head = format!("{results}for {counter} in {start}..{end} step {}", repeat.step);
        for carried in &repeat.carried {
            head += &format!(", {} = {}", self.name(carried.current), self.name(carried.initial));
        }
        self.nested(&head, Some(Site::Value(repeat.counter)), &repeat.body, |printer| {
            printer.hand_on("next", repeat.carried.iter().map(|carried| carried.next));
            printer.hand_on("proceed if", repeat.proceed.into_iter());
        });
    }

    fn branch(&mut self, branch: &Branch) {
        let results = self.results(branch.merged.iter().map(|merged| merged.result));
        let mut head =
            format!("{results}if {}{}", if branch.rare { "rarely " } else { "" }, self.name(branch.condition));
        head.extend(self.list(", else", branch.merged.iter().map(|merged| merged.skipped)));
        self.nested(&head, Some(Site::Value(branch.condition)), &branch.body, |printer| {
            printer.hand_on("yield", branch.merged.iter().map(|merged| merged.taken));
        });
    }

    /// A line that ends a block, unless it has no values.
    fn hand_on(&mut self, keyword: &str, values: impl Iterator<Item = Value> + Clone) {
        if let Some(line) = self.list(keyword, values.clone()) {
            self.line(line, values.map(Site::Value));
        }
    }

    fn op(&mut self, value: Value) -> String {
        let op = self.function.op(value);
        let (name, last) = match op {
            Op::Argument(position) => return format!("argument {position}"),
            Op::Load(address) => return format!("load {}", self.address(&address)),
            Op::LoadSplat(address) => return format!("load_splat {}", self.address(&address)),
            Op::LoadLane(vector, address, lane) => {
                return format!("load_lane {}, {}, {lane}", self.name(vector), self.address(&address));
            }
            Op::Linked(Linked::Parameter(number)) => return format!("parameter {number}"),
            Op::Linked(Linked::Data(number)) => return format!("data {number}"),
            Op::Linked(Linked::Stack(bytes)) => return format!("stack {bytes}"),
            Op::Linked(Linked::Call(callee, _)) => (format!("call f{callee}"), None),
            Op::Word(op, ..) => (snake_case(op), None),
            Op::Unary(op, _) => (snake_case(op), None),
            Op::Binary(BinaryOp::Shift(shift), ..) => (format!("shift_each_{}", snake_case(shift)), None),
            Op::Binary(op, ..) => (snake_case(op), None),
            Op::Shift(shift, _, count) => (format!("shift_{}", snake_case(shift)), Some(count.to_string())),
            Op::DotPairs(..) => ("dot_pairs".into(), None),
            Op::Fma(form, ..) => (snake_case(form), None),
            Op::Compare(condition, ..) => (snake_case(condition), None),
            Op::Convert(conversion, _) => (snake_case(conversion), None),
            Op::ToWord(_, lane) => (snake_case(op), Some(lane.to_string())),
            Op::Shuffle(_, _, pattern) => {
                (snake_case(op), Some(format!("{:?}", &pattern[..16 / self.function.ty(value).lane().bytes()])))
            }
            _ => (snake_case(op), None),
        };
        let mut operands = Vec::new();
        op.for_each_operand(|operand| operands.push(self.name(operand)));
        operands.extend(last);
        if operands.is_empty() { name } else { format!("{name} {}", operands.join(", ")) }
    }

    fn address(&mut self, address: &Address) -> String {
        let base = self.name(address.base);
        let index = match address.index {
            None => String::new(),
            Some((index, 1)) => format!(" + {}", self.name(index)),
            Some((index, scale)) => format!(" + {}*{scale}", self.name(index)),
        };
        match address.offset {
            0 => format!("[{base}{index}]"),
            offset => format!("[{base}{index} {} {}]", if offset < 0 { '-' } else { '+' }, offset.unsigned_abs()),
        }
    }

    /// `a: type, b: type = `, or nothing for no values.
    fn results(&mut self, values: impl IntoIterator<Item = Value>) -> String {
        let typed: Vec<_> = values.into_iter().map(|v| format!("{}: {}", self.name(v), self.function.ty(v))).collect();
        if typed.is_empty() { String::new() } else { typed.join(", ") + " = " }
    }

    fn list(&mut self, keyword: &str, values: impl IntoIterator<Item = Value>) -> Option<String> {
        let names: Vec<String> = values.into_iter().map(|value| self.name(value)).collect();
        (!names.is_empty()).then(|| format!("{keyword} {}", names.join(", ")))
    }

    fn name(&mut self, value: Value) -> String {
        if let Op::Constant(bits) = self.function.op(value) {
            return constant(self.function.ty(value), bits);
        }
        let number = self.numbers[value.index()].get_or_insert_with(|| {
            self.named += 1;
            self.named - 1
        });
        format!("v{number}")
    }

    fn line(&mut self, text: impl Display, sites: impl IntoIterator<Item = Site>) {
        let mut line = Line::new(self.depth, text, &[]);
        sites.into_iter().for_each(|site| merge(&mut line.nodes, self.sources.of(site)));
        self.lines.push(line);
    }
}

/// Bit patterns, which are NaNs and large integers, are in hexadecimal.
fn constant(ty: Type, bits: u64) -> String {
    let unused = 64 - ty.lane().bits();
    let signed = (bits << unused) as i64 >> unused;
    let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits));
    match ty.lane() {
        _ if ty.is_mask() => (bits != 0).to_string(),
        Lane::F32 if !single.is_nan() => format!("{single:?}"),
        Lane::F64 if !double.is_nan() => format!("{double:?}"),
        lane if !lane.is_float() && signed.unsigned_abs() < 1 << 20 => signed.to_string(),
        _ => format!("{bits:#x}"),
    }
}

/// The name of an enum's variant, as `snake_case`.
fn snake_case(variant: impl Debug) -> String {
    let mut name = String::new();
    for letter in format!("{variant:?}").chars().take_while(char::is_ascii_alphanumeric) {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::cranelift::capabilities;
    use crate::loops::Builder;
    use crate::target::FeatureSet;

    #[test]
    fn numbers_skip_dead_values_and_constants() {
        let ty = Type::Vector(Lane::F32, 4);
        let mut b = Builder::new(capabilities(FeatureSet::Avx2));
        b.argument(9);
        let (base, range, zero) = (b.argument(0), (b.word(0), b.argument(1), 4), b.constant(ty, 0));
        let sum = b.repeat(range, &[zero], |b, counter, sum| {
            let x = b.pinned(ty, Op::Load(Address { base, index: Some((counter, 4)), offset: -16 }));
            let (sum, is_nan) = (b.add(sum[0], x), b.compare(Condition::Unordered, x, x));
            let any = b.any(is_nan);
            b.branch(any, true, &[sum], |b| vec![b.float(x, 0.5)])
        });
        b.store(Store::Lane(1), Address { base, index: None, offset: 0 }, sum[0]);
        let expected = "\
kernel {
  v0: word = argument 0
  v1: word = argument 1
  v2: f32x4 = for v3 in 0..v1 step 4, v4 = 0.0 {
    v5: f32x4 = load [v0 + v3*4 - 16]
    v6: f32x4 = add v4, v5
    v7: mask32x4 = unordered v5, v5
    v8: word = any v7
    v9: f32x4 = if rarely v8, else v6 {
      yield 0.5
    }
    next v9
  }
  store_lane f32x4 [v0], v2, 1
}
";
        assert_eq!(b.finish().to_string(), expected);
    }
}
