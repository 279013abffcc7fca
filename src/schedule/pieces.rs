//! Cuts a nest where a concat or a pad changes sides, so that no loop has to choose. A choice that
//! is left is still right: both sides are computed, with their loads under a condition.

use fuselift_ir::Dim;

use super::{Layout, Scheduler, tuning};
use crate::indexing::{Linear, axis_dim, with_axis};
use crate::kernel::{Expr, Nest, Rewriter};

impl Scheduler<'_> {
    pub(super) fn pieces(&mut self, nest: Nest) -> Vec<(Nest, Layout)> {
        let is_choice = |id: &_| matches!(self.exprs.get(*id), Expr::Negative(_));
        let mut cuts_left = tuning::SPARE_CUTS + nest.live(&self.exprs).into_iter().filter(is_choice).count();
        let (mut pending, mut pieces) = (vec![nest], Vec::<(Nest, Layout)>::new());
        while let Some(mut nest) = pending.pop() {
            let layout = self.lay_out(&mut nest);
            match self.find_cut(&nest).filter(|_| cuts_left > 0) {
                Some((axis, at)) => {
                    cuts_left -= 1;
                    let back = self.part(&nest, axis, &at, nest.domain.extent(axis) - &at);
                    pending.extend([back, self.part(&nest, axis, &Dim::ZERO, at)]);
                }
                None => match pieces.last_mut() {
                    // Pieces of one shape, such as the halves of a rotation, go through memory side by side.
                    Some((last, its_layout))
                        if last.domain == nest.domain
                            && *its_layout == layout
                            && last.stores.len() < tuning::MAX_JOINED_STORES =>
                    {
                        last.stores.extend(nest.stores)
                    }
                    _ => pieces.push((nest, layout)),
                },
            }
        }
        pieces
    }

    /// An outer axis, and the point on it where a condition changes. The first condition made is
    /// the root of a concat's tree, so the halves are balanced.
    fn find_cut(&self, nest: &Nest) -> Option<(usize, Dim)> {
        nest.live(&self.exprs).into_iter().find_map(|id| {
            let Expr::Negative(index) = self.exprs.get(id) else { return None };
            let Linear { strides, rest } = Linear::of(index);
            let [(axis, stride)] = &strides[..] else { return None };
            let at = match self.facts.at_least(stride, 1) {
                true => (-rest).ceil_div(stride),
                false => self.facts.at_most(stride, -1).then(|| rest.floor_div(&-stride) + 1)?,
            };
            let is_inside = || self.facts.at_least(&at, 1) && self.facts.at_most(&at, nest.domain.extent(*axis) - 1);
            (!nest.domain.is_inner(*axis) && is_inside()).then_some((*axis, at))
        })
    }

    fn part(&mut self, nest: &Nest, axis: usize, start: &Dim, extent: Dim) -> Nest {
        let mut part = nest.clone();
        let position = if extent == 1 { start.clone() } else { start + axis_dim(axis) };
        part.domain.set_extent(axis, extent);
        part.rewrite(&mut self.exprs, &mut Rewriter::of_dims(|dim: &Dim| with_axis(dim, axis, &position)));
        part
    }
}
