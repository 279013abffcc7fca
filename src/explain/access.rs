//! Reads off a schedule how wide its main loop is, and how its loops walk through each tensor.

use fuselift_ir::Dim;
use rustc_hash::FxHashSet;

use crate::indexing::{Linear, SMALL, as_axis, mentions, value_in};
use crate::kernel::{Expr, ExprId, Memory, Place};
use crate::schedule::{Schedule, Statement, Sweep};

/// From the best to the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    #[default]
    Dense,
    /// Weights, laid out once for their product.
    Packed,
    /// Tiles are turned round in registers.
    Transposed,
    /// Neighbouring lanes are so many elements apart.
    Strided(i64),
    /// The index has a division, so each element's address is computed by itself.
    Irregular,
    Gathered,
}

pub struct Walk {
    /// For each argument that is an address, the worst way in which it is used.
    pub accesses: Vec<Access>,
    /// Of the loop that does the most for each element.
    pub lanes: usize,
    /// Whether that loop computes a position that does not step evenly, which takes scalar code.
    pub has_uneven_index: bool,
    /// Whether it has the tiles of a matrix product.
    pub has_tiles: bool,
    cost: u32,
}

impl Access {
    pub fn name(self) -> &'static str {
        match self {
            Access::Dense => "dense",
            Access::Packed => "packed",
            Access::Transposed => "transposed",
            Access::Strided(_) | Access::Irregular => "strided",
            Access::Gathered => "gathered",
        }
    }

    /// Whether the lanes of a vector are fetched one by one.
    pub fn is_lane_by_lane(self) -> bool {
        self > Access::Strided(SMALL)
    }
}

impl Walk {
    pub fn of(schedule: &Schedule, arguments: &[i64]) -> Walk {
        let mut walk = Walk::in_lanes(1, arguments.len());
        schedule.phases.iter().for_each(|phase| walk.block(&phase.body, None, schedule, arguments));
        walk
    }

    pub fn in_lanes(lanes: usize, arguments: usize) -> Walk {
        let accesses = vec![Access::Dense; arguments];
        Walk { accesses, lanes, has_uneven_index: false, has_tiles: false, cost: 0 }
    }

    fn block(&mut self, block: &[Statement], sweep: Option<&Sweep>, schedule: &Schedule, arguments: &[i64]) {
        for statement in block {
            match (statement, sweep) {
                (Statement::Sweep(own), _) => self.block(&own.body, Some(own), schedule, arguments),
                (Statement::Loop { body, .. } | Statement::When { body, .. } | Statement::Piece { body, .. }, _) => {
                    self.block(body, sweep, schedule, arguments);
                }
                (Statement::Fold(fold), _) => self.block(&fold.body, sweep, schedule, arguments),
                (Statement::Tile(tile), _) => {
                    (self.lanes, self.cost, self.has_tiles, self.has_uneven_index) =
                        (tile.lanes, u32::MAX, true, false);
                }
                (Statement::Transpose(transpose), _) => self.note(&transpose.from, Access::Transposed),
                (Statement::Compute { writes, updates }, Some(sweep)) => {
                    let roots = writes.iter().map(|write| write.value).chain(updates.iter().copied());
                    let stores = writes.iter().map(|write| &write.place);
                    self.step(roots.collect(), stores.collect(), sweep, schedule, arguments);
                }
                _ => {}
            }
        }
    }

    fn step(&mut self, roots: Vec<ExprId>, stores: Vec<&Place>, sweep: &Sweep, schedule: &Schedule, arguments: &[i64]) {
        let (exprs, counter) = (&schedule.exprs, &sweep.range.counter);
        let stride_of = |index: &Dim| Linear::of(index).stride(as_axis(counter)?);
        let (mut varying, mut has_uneven_index) = (FxHashSet::default(), false);
        let access_to = |place: &Place, is_looked_up: bool| match stride_of(&place.offset) {
            _ if is_looked_up => Access::Gathered,
            None => Access::Irregular,
            Some(stride) => match value_in(&stride, arguments).map(i64::saturating_abs) {
                Some(0 | 1) | None => Access::Dense,
                Some(stride) => Access::Strided(stride),
            },
        };
        for id in exprs.reachable(roots, |_| false) {
            let expr = exprs.get(id);
            let moves = |index: &Dim| mentions(index, counter) || mentions(index, &sweep.slot);
            if !expr.dim().is_some_and(moves) && !expr.operands().iter().any(|operand| varying.contains(operand)) {
                continue;
            }
            match expr {
                Expr::Load { place, .. } => {
                    let mut is_varying =
                        |symbol: &_| ExprId::from_lookup(symbol).is_some_and(|id| varying.contains(&id));
                    self.note(place, access_to(place, place.offset.any_symbol(&mut is_varying)));
                }
                Expr::Index(index) | Expr::Negative(index) => {
                    has_uneven_index |= stride_of(index).is_none() || !expr.operands().is_empty();
                }
                _ => {}
            }
            varying.insert(id);
        }
        stores.into_iter().for_each(|place| self.note(place, access_to(place, false)));
        let cost = 1 + varying.iter().map(|&id| exprs.get(id).cost()).sum::<u32>();
        if (cost, sweep.width.lanes) > (self.cost, self.lanes) {
            (self.lanes, self.cost, self.has_uneven_index) = (sweep.width.lanes, cost, has_uneven_index);
        }
    }

    fn note(&mut self, place: &Place, access: Access) {
        if let Memory::Tensor(argument) = place.memory {
            let worst = &mut self.accesses[argument as usize];
            *worst = access.max(*worst);
        }
    }
}
