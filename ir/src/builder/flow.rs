//! Branches, loops, and sizes that depend on data.

use std::iter::zip;

use super::state::MAX_HOST_VALUES;
use crate::error::{invalid, over_limit};
use crate::{Builder, Dim, Op, Symbol, TensorType, Value};

/// What the body of [`Builder::repeat`] makes in one trip.
#[derive(Clone, Debug)]
#[must_use]
pub struct Trip<'b> {
    pub(super) carried: Vec<Value<'b>>,
    pub(super) stacked: Vec<Value<'b>>,
    pub(super) proceed: Dim,
}

impl<'b> Trip<'b> {
    /// A trip that hands these values to the next.
    pub fn new(carried: impl Into<Vec<Value<'b>>>) -> Trip<'b> {
        Trip { carried: carried.into(), stacked: Vec::new(), proceed: Dim::ONE }
    }

    /// Adds results that have each trip's value along a new first axis.
    pub fn stack(mut self, values: impl IntoIterator<Item = Value<'b>>) -> Trip<'b> {
        self.stacked.extend(values);
        self
    }

    /// Ends the loop after a trip in which this is 0.
    pub fn proceed_if(self, condition: impl Into<Dim>) -> Trip<'b> {
        Trip { proceed: condition.into(), ..self }
    }
}

impl Builder {
    /// The values of `then` unless `condition` is 0, and else those of `otherwise`. Only that arm
    /// runs, and only its constraints are checked. With a constant condition, only that arm is built.
    ///
    /// The arms may use any value so far, but theirs cannot be used outside them. They must give
    /// equal dtypes and ranks. Where their sizes differ, the result has a new symbol.
    ///
    /// ```
    /// use fuselift_ir::{Builder, DType, Literal, interpret};
    ///
    /// let builder = Builder::new("double_or_repeat");
    /// let x = builder.input("x", DType::I32, ["n"]);
    /// let is_large = x.sum(&[0], false).gt(10).read_sizes();
    /// let y = builder.branch(&is_large[0], || vec![x * 2], || vec![builder.concat(&[x, x], 0)]);
    /// builder.output("y", y[0]);
    /// let outputs = interpret(&builder.finish()?, &[Literal::from_slice(&[1, 2], &[2])?])?;
    /// assert_eq!(outputs[0].to_vec::<i32>()?, [1, 2, 1, 2]);
    /// # Ok::<(), fuselift_ir::Error>(())
    /// ```
    #[track_caller]
    pub fn branch<'b>(
        &'b self,
        condition: impl Into<Dim>,
        then: impl FnOnce() -> Vec<Value<'b>>,
        otherwise: impl FnOnce() -> Vec<Value<'b>>,
    ) -> Vec<Value<'b>> {
        let condition = condition.into();
        if let Some(known) = condition.as_constant() {
            return if known != 0 { then() } else { otherwise() };
        }
        // Past the limit an arm is still built, since only it knows how many values the caller expects.
        let region = self.check(self.open_region());
        let values = then();
        let first = region.and_then(|region| self.check(self.close_region(region, &values)));
        let joined = first.map(|first| {
            let second = self.open_region().and_then(|region| self.close_region(region, &otherwise()));
            second.and_then(|second| self.join_arms(condition, [first, second], &|_, _| None))
        });
        match joined {
            Some(joined) => self.add_results(joined, values.len()),
            None => values.into_iter().map(Value::failed).collect(),
        }
    }

    /// Makes up to `trips` trips through `body`, which gets the trip's number and the carried values.
    /// Returns the last carried values, and then the stacked ones.
    ///
    /// A carried value keeps its dtype and rank. If the body changes one of its sizes, it is built
    /// again with a symbol for that size.
    ///
    /// ```
    /// use fuselift_ir::{Builder, DType, Literal, Trip, interpret};
    ///
    /// let builder = Builder::new("horner");
    /// let digits = builder.input("digits", DType::I32, ["n"]);
    /// let results = builder.repeat("n", &[builder.scalar(DType::I32, 0)], |trip, so_far| {
    ///     let next = so_far[0] * 10 + digits.index_axis(0, trip);
    ///     Trip::new([next]).stack([next])
    /// });
    /// builder.output("prefixes", results[1]);
    /// let outputs = interpret(&builder.finish()?, &[Literal::from_slice(&[4, 2, 7], &[3])?])?;
    /// assert_eq!(outputs[0].to_vec::<i32>()?, [4, 42, 427]);
    /// # Ok::<(), fuselift_ir::Error>(())
    /// ```
    #[track_caller]
    pub fn repeat<'b>(
        &'b self,
        trips: impl Into<Dim>,
        initial: &[Value<'b>],
        mut body: impl FnMut(Dim, &[Value<'b>]) -> Trip<'b>,
    ) -> Vec<Value<'b>> {
        let mut types: Vec<TensorType> = initial.iter().map(|value| value.ty()).collect();
        let (counter, mut varying) = (self.fresh_size(), Vec::new());
        loop {
            let opened = self.open_loop(counter.clone(), initial, types.clone(), varying.clone());
            let Some((open, current)) = self.check(opened) else {
                let trip = body(counter.into(), initial);
                return trip.carried.into_iter().chain(trip.stacked).map(Value::failed).collect();
            };
            let trip = body(counter.clone().into(), &current);
            let known_to_vary = varying.len();
            for (ty, next) in zip(&mut types, &trip.carried).filter(|(ty, next)| ty.rank() == next.rank()) {
                for (size, next_size) in zip(&mut ty.shape, next.shape()) {
                    if *size != next_size && !size.as_symbol().is_some_and(|symbol| varying.contains(symbol)) {
                        varying.push(self.fresh_size());
                        *size = varying[varying.len() - 1].clone().into();
                    }
                }
            }
            if varying.len() == known_to_vary || self.state.borrow().error.is_some() {
                let count = initial.len() + trip.stacked.len();
                return self.add_results(self.close_loop(open, trips.into(), trip, &|_, _| None), count);
            }
            self.discard_region(open.region);
        }
    }

    /// Whether the symbol is one that a branch, a loop or a read binds.
    #[doc(hidden)]
    pub fn binds(&self, symbol: &Symbol) -> bool {
        self.state.borrow().regions.has(symbol)
    }

    pub(super) fn fresh_size(&self) -> Symbol {
        self.state.borrow_mut().regions.fresh(Symbol::size)
    }
}

impl<'b> Value<'b> {
    /// The elements of an integer or bool tensor of a static shape, as sizes for the ops after this
    /// one. A call reads them when it has computed them, and fails if one is negative.
    #[track_caller]
    pub fn read_sizes(self) -> Vec<Dim> {
        self.read(Symbol::size)
    }

    /// As [`read_sizes`](Self::read_sizes), for elements that may be negative.
    #[track_caller]
    pub fn read_values(self) -> Vec<Dim> {
        self.read(Symbol::value)
    }

    #[track_caller]
    fn read(self, make: fn(&str) -> Symbol) -> Vec<Dim> {
        let ty = self.ty();
        let count = match ty.elements().as_constant().map(usize::try_from) {
            Some(Ok(count @ ..=MAX_HOST_VALUES)) => Ok(count),
            Some(_) => Err(over_limit!("{ty} is over the limit of {MAX_HOST_VALUES} elements that are read as sizes")),
            None => Err(invalid!("only a tensor of a static shape can give sizes, not {ty}")),
        };
        let count = self.builder.check(count).unwrap_or(1);
        let symbols: Vec<Symbol> = (0..count).map(|_| self.builder.state.borrow_mut().regions.fresh(make)).collect();
        self.builder.apply(Op::Read(symbols.clone()), &[self]);
        symbols.into_iter().map(Dim::from).collect()
    }
}
