//! Makes a valid example from a seed: its sizes, inputs, layouts and the order of its steps.

use std::collections::BTreeMap;

use fastrand::Rng;
use fuselift::ir::{Builder, DType, Dim, Literal, Symbol, Value};

use crate::support::array::Layout;
use crate::support::data::{Data, Kind};
use crate::support::example::{self, Example};
use crate::support::rebuild::Changes;

/// A graph without subgraphs, all of whose sizes follow from the inputs.
pub fn example(seed: u64) -> Example {
    without_dead_nodes(generate(seed, false))
}

/// It has only integers, since the nodes of a subgraph cannot be checked one by one.
pub fn example_with_flow(seed: u64) -> Example {
    let example = generate(seed, true);
    let has_subgraphs = example.graph.nodes().any(|node| example.graph.op(node).results().is_some());
    if has_subgraphs { example } else { without_dead_nodes(example) }
}

/// The check of each node would run them, though they may fail where the graph does not.
fn without_dead_nodes(example: Example) -> Example {
    Example { graph: Changes::none(&example.graph).apply(&example.graph).unwrap(), ..example }
}

fn generate(seed: u64, has_flow: bool) -> Example {
    let builder = Builder::new(&format!("seed_{seed}"));
    let mut random = Rng::with_seed(seed);
    let is_large = random.usize(..16) == 0 && !has_flow && super::is_thorough(seed);
    let mut generator = Generator {
        builder: &builder,
        most_elements: if is_large { 300_000 } else { 4000 },
        kind: Kind::ALL[random.usize(..3)],
        is_exact: random.usize(..4) == 0 || seed % 6 == 2,
        symbolic_share: random.usize(..=4),
        strided_share: random.usize(..=3),
        indexing_share: random.usize(..=5),
        product_share: if seed % 3 == 2 { 3 } else { 0 },
        has_flow,
        has_failed_step: false,
        depth: 0,
        late: Vec::new(),
        random,
        values: Vec::new(),
        unused: Vec::new(),
        sizes: BTreeMap::new(),
        host_values: BTreeMap::new(),
        data: BTreeMap::new(),
        layouts: BTreeMap::new(),
    };
    generator.generate(is_large);
    let Generator { sizes, data, layouts, has_failed_step, .. } = generator;
    match builder.finish() {
        Ok(graph) => Example { graph, sizes, data, layouts },
        // Half of a branch or a loop may be left, with a size that nothing binds.
        Err(_) if has_flow && has_failed_step => generate(seed + (1 << 40), has_flow),
        Err(error) => panic!("seed {seed}: {error}"),
    }
}

pub struct Generator<'b> {
    pub builder: &'b Builder,
    pub random: Rng,
    most_elements: usize,
    kind: Kind,
    /// Whether to keep to small integers and ops that keep them so, so that float sums are exact.
    pub is_exact: bool,
    /// Out of 4.
    symbolic_share: usize,
    /// Out of 4.
    strided_share: usize,
    /// Out of 8.
    indexing_share: usize,
    /// Out of 8.
    product_share: usize,
    pub has_flow: bool,
    has_failed_step: bool,
    /// Of the subgraph that is being built.
    depth: usize,
    /// Outputs whose sizes only the call finds.
    late: Vec<Value<'b>>,
    values: Vec<Value<'b>>,
    /// Positions in `values`.
    unused: Vec<usize>,
    sizes: BTreeMap<String, usize>,
    host_values: BTreeMap<Symbol, i64>,
    data: BTreeMap<String, Data>,
    layouts: BTreeMap<String, Layout>,
}

impl<'b> Generator<'b> {
    fn generate(&mut self, is_large: bool) {
        let sizes = if is_large { self.large_sizes() } else { self.small_sizes() };
        let shape: Vec<Dim> = sizes.into_iter().map(|size| self.dim(size)).collect();
        let dtype = self.dtype();
        self.values = vec![self.input(dtype, &shape)];
        let most_steps = if is_large { 5 } else { self.one_of(&[3, 8, 8, 20]) };
        for _ in 0..self.random.usize(1..=most_steps) {
            let x = self.pick();
            let result = if self.has_flow && self.one_in(3) { self.flow(x) } else { self.step(x) };
            if self.is_usable(result) {
                self.unused.push(self.values.len());
                self.values.push(result);
            }
        }
        self.late.iter().enumerate().for_each(|(number, &late)| self.builder.output(&format!("late{number}"), late));
        let mut outputs = std::mem::take(&mut self.unused);
        while outputs.is_empty() || self.one_in(4) {
            outputs.push(self.random.usize(..self.values.len()));
        }
        for (number, position) in outputs.into_iter().enumerate() {
            let name = format!("y{number}");
            self.builder.output(&name, self.values[position]);
            self.lay_out(&name, self.values[position].rank(), &[1, 1, 1, -1, 2, -3]);
        }
    }

    pub fn step(&mut self, x: Value<'b>) -> Value<'b> {
        match self.random.usize(..8) {
            kind if 7 - kind < self.product_share => self.product(x),
            kind if kind < self.indexing_share => self.indexing(x),
            _ => self.computation(x),
        }
    }

    /// A step may go over a limit, such as that on the size of a symbolic expression.
    fn is_usable(&mut self, result: Value<'b>) -> bool {
        let has_failed = self.builder.take_error().is_err();
        self.has_failed_step |= has_failed;
        !has_failed && self.room(&result.shape()) <= 2 * self.most_elements
    }

    /// A few steps in a subgraph, which nothing outside it may use.
    pub fn apart(&mut self, mut x: Value<'b>) -> Value<'b> {
        self.depth += 1;
        for _ in 0..self.random.usize(..4) {
            let result = if self.depth < 3 && self.one_in(6) { self.flow(x) } else { self.step(x) };
            x = if self.is_usable(result) { result } else { x };
        }
        self.depth -= 1;
        x
    }

    pub fn keep_late(&mut self, value: Value<'b>) {
        self.late.extend((self.depth == 0 && value.node().is_some()).then_some(value));
    }

    fn small_sizes(&mut self) -> Vec<usize> {
        let mut sizes = Vec::new();
        for _ in 0..self.one_of(&[0, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5]) {
            let size = match self.random.usize(..32) {
                0 => 0,
                1..4 => 1,
                4..14 => self.random.usize(2..=4),
                14..20 => self.random.usize(5..20),
                20..24 => 1 << self.random.usize(3..8),
                24..30 => self.random.usize(20..80),
                _ => self.random.usize(80..700),
            };
            let room = self.most_elements / sizes.iter().map(|&size: &usize| size.max(1)).product::<usize>();
            sizes.push(size.min(room));
        }
        self.random.shuffle(&mut sizes);
        sizes
    }

    /// Enough for several tasks: long rows, wide columns, or many short ones.
    fn large_sizes(&mut self) -> Vec<usize> {
        let mut sizes = Vec::new();
        let mut elements = self.random.usize(self.most_elements / 8..self.most_elements / 2);
        for _ in 0..self.one_of(&[0, 1, 1, 1, 2, 2]) {
            let most = self.one_of(&[4, 4, 40, 400]);
            sizes.push(self.random.usize(1..=most.min(elements)));
            elements /= sizes[sizes.len() - 1];
        }
        sizes.push(elements);
        self.random.shuffle(&mut sizes);
        sizes
    }

    /// `x` and something of its dtype that broadcasts with it, in either order.
    pub fn with_partner(&mut self, x: Value<'b>) -> [Value<'b>; 2] {
        let (shape, one) = (x.shape(), Dim::from(1));
        let fits = |other: &Value| {
            let mut pairs = shape.iter().rev().zip(other.shape().into_iter().rev());
            pairs.all(|(own, other)| *own == other || *own == one || other == one)
        };
        let earlier =
            self.random.choice((0..self.values.len()).filter(|&at| fits(&self.values[at])).collect::<Vec<_>>());
        let partner = match earlier {
            Some(position) if self.random.bool() => self.take(position).cast(x.dtype()),
            _ => self.smaller_operand(x),
        };
        if self.random.bool() { [x, partner] } else { [partner, x] }
    }

    /// An input or a constant that broadcasts to the shape of `x`.
    pub fn smaller_operand(&mut self, x: Value<'b>) -> Value<'b> {
        let mut shape = x.shape().to_vec();
        match self.random.usize(..8) {
            0 | 1 => return self.constant(x.dtype(), &[]),
            2 | 3 => drop(shape.drain(..self.random.usize(..=x.rank()))),
            4 | 5 => {
                shape.iter_mut().for_each(|dim| *dim = if self.random.bool() { Dim::from(1) } else { dim.clone() })
            }
            // Whether this one is stretched is known only at run time.
            6 if x.rank() > 0 && self.one_in(3) => {
                let axis = self.random.usize(..x.rank());
                let size = if self.random.bool() { 1 } else { self.size(&shape[axis]) };
                shape[axis] = self.symbol(size);
            }
            _ => {}
        }
        self.input_or_constant(x.dtype(), &shape)
    }

    pub fn input_or_constant(&mut self, dtype: DType, shape: &[Dim]) -> Value<'b> {
        let sizes: Option<Vec<usize>> = shape.iter().map(|dim| dim.as_constant().map(|size| size as usize)).collect();
        match sizes {
            Some(sizes) if self.room(shape) <= 40 && self.one_in(3) => self.constant(dtype, &sizes),
            _ => self.input(dtype, shape),
        }
    }

    pub fn constant(&mut self, dtype: DType, shape: &[usize]) -> Value<'b> {
        let kind = if self.is_exact { Kind::Small } else { self.one_of(&Kind::ALL) };
        self.builder.constant(Data::Made(kind, self.random.u64(..)).literal(dtype, shape).unwrap())
    }

    pub fn input(&mut self, dtype: DType, shape: &[Dim]) -> Value<'b> {
        self.input_of(if self.is_exact { Kind::Small } else { self.kind }, dtype, shape)
    }

    pub fn input_of(&mut self, kind: Kind, dtype: DType, shape: &[Dim]) -> Value<'b> {
        let name = format!("x{}", self.data.len());
        self.data.insert(name.clone(), Data::Made(kind, self.random.u64(..100)));
        self.lay_out(&name, shape.len(), &[1, 1, 1, 1, 0, -1, 2, 3, -2, 4, 5]);
        self.builder.input(&name, dtype, shape.iter().cloned())
    }

    fn lay_out(&mut self, name: &str, rank: usize, steps: &[isize]) {
        if self.random.usize(..4) < self.strided_share {
            let order = self.random.bool().then(|| self.permutation(rank));
            // Gaps multiply the memory, so only two axes get them.
            let gapped = [self.random.usize(..rank.max(1)), rank.saturating_sub(1)];
            let step = |this: &mut Self, axis| {
                Some(this.one_of(steps)).filter(|step| step.abs() < 2 || gapped.contains(&axis))
            };
            let steps = self.random.bool().then(|| (0..rank).map(|axis| step(self, axis).unwrap_or(1)).collect());
            let unaligned = self.one_in(4);
            self.layouts.insert(name.into(), Layout { order, steps, unaligned });
        }
    }

    /// Mostly the latest value, so that chains grow long.
    fn pick(&mut self) -> Value<'b> {
        let position = if self.one_in(3) { self.random.usize(..self.values.len()) } else { self.values.len() - 1 };
        self.take(position)
    }

    fn take(&mut self, position: usize) -> Value<'b> {
        self.unused.retain(|&unused| unused != position);
        self.values[position]
    }

    pub fn dtype(&mut self) -> DType {
        if self.has_flow {
            return self.one_of(&Vec::from_iter(DType::ALL.iter().copied().filter(|dtype| !dtype.is_float())));
        }
        if self.one_in(3) { DType::F32 } else { self.one_of(DType::ALL) }
    }

    /// A static or a symbolic size. An input must bind it.
    pub fn dim(&mut self, size: usize) -> Dim {
        if self.random.usize(..4) < self.symbolic_share { self.symbol(size) } else { Dim::from(size) }
    }

    /// A number, or now and then an input that has it.
    pub fn number(&mut self, number: i64) -> Dim {
        if self.random.usize(..16) >= self.symbolic_share {
            return number.into();
        }
        let name = format!("x{}", self.data.len());
        self.data.insert(name.clone(), Data::Given(Literal::from_slice(&[number], &[]).unwrap()));
        let dim = self.builder.input(&name, DType::I64, [0; 0]).host_values().remove(0);
        self.host_values.insert(dim.as_symbol().unwrap().clone(), number);
        dim
    }

    fn symbol(&mut self, size: usize) -> Dim {
        let name = format!("n{}", self.sizes.len());
        self.sizes.insert(name.clone(), size);
        Dim::named(&name)
    }

    pub fn size(&self, dim: &Dim) -> usize {
        let dim = dim.substitute(&mut |symbol| self.host_values.get(symbol).map(|&number| number.into()));
        example::evaluate(&dim, &self.sizes).unwrap() as usize
    }

    /// The number of elements, were no axis empty.
    pub fn room(&self, shape: &[Dim]) -> usize {
        shape.iter().map(|dim| self.size(dim).max(1)).product()
    }

    pub fn permutation(&mut self, length: usize) -> Vec<usize> {
        let mut permutation: Vec<usize> = (0..length).collect();
        self.random.shuffle(&mut permutation);
        permutation
    }

    pub fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    pub fn one_in(&mut self, chances: usize) -> bool {
        self.random.usize(..chances) == 0
    }
}
