//! Scatters, without atomics: the updates are sorted by where they go, and those that meet are folded. So every
//! dtype works, and the bits are the same in each run.

use tenloom_ops::{BinaryOp, Direction, IndexAxes, Op, ScatterOp};
use tenloom_tensor::{DType, Layout};

use super::indexing::{component, followed_axes, position};
use super::totals::Totals;
use crate::builder::Builder;
use crate::kernels::{Pass, Term};
use crate::place::{Place, Source};
use crate::{Outcome, unsupported};

/// The key of an update that is out of range.
const DROPPED: u32 = u32::MAX;

impl Builder<'_> {
    pub(super) fn scatter(
        &mut self,
        op: ScatterOp,
        axes: &IndexAxes,
        [target, indices, updates]: [&Place; 3],
    ) -> Outcome<Place> {
        let join = match op {
            ScatterOp::Set => None,
            ScatterOp::Add => Some(BinaryOp::Add),
            ScatterOp::Mul => Some(BinaryOp::Mul),
            ScatterOp::Min => Some(BinaryOp::Minimum),
            ScatterOp::Max => Some(BinaryOp::Maximum),
            _ => return Err(unsupported(&Op::Scatter { op, axes: axes.clone().into() })),
        };
        let result = self.dense_copy(target)?;
        if updates.layout.is_empty() {
            return Ok(result);
        }
        // Along a window's axis that no index moves, updates cannot meet. So whole slices are sorted.
        let follows = followed_axes(axes, target.rank(), updates.rank());
        let free = Vec::from_iter(
            axes.window_in_operand(target.rank()).filter(|axis| !axes.indexed.contains(axis)),
        );
        let slice = Vec::from_iter(free.iter().filter_map(|&axis| follows[axis]));
        let mut corners = updates.shape().to_vec();
        slice.iter().for_each(|&axis| corners[axis] = 1);
        let count = corners.iter().product();
        let shape = Vec::from_iter(
            [count].into_iter().chain(slice.iter().map(|&axis| updates.shape()[axis])),
        );
        let among = |axes: &[usize], axis| Some(1 + axes.iter().position(|&it| it == axis)?);

        // With each key goes the position of its slice among the updates.
        let origins = Place {
            source: Source::Counter,
            dtype: DType::U32,
            layout: Layout::new(&corners, updates.strides(), updates.layout.offset())?,
        };
        let (mut pass, flat) =
            (Pass::new("scatter's keys", &corners), Layout::row_major(&[count])?);
        let pair = [self.scratch(DType::U32, &corners)?, self.scratch(DType::U32, &corners)?];
        let terms =
            [key(&mut pass, axes, &follows, &result, indices, &corners)?, pass.load(&origins)];
        terms.into_iter().zip(&pair).for_each(|(term, place)| pass.store(term, place));
        pass.finish(self)?;
        let [keys, origins] = self
            .sort_pairs(pair.map(|place| place.with_layout(flat.clone())), Direction::Ascending)?;
        let (keys, origins) = (keys.spread(&[0], &shape)?, origins.spread(&[0], &shape)?);

        let mut pass = Pass::new("reordering", &shape);
        let (origin, first) = (pass.load(&origins), pass.integer(updates.layout.offset() as isize));
        let shift = pass.define(DType::I32, &format!("i32({origin}) - {first}"));
        let unsorted = updates.following(&shape, |axis| among(&slice, axis))?;
        let slices = result.following(&shape, |axis| among(&free, axis))?;
        let Some(join) = join else {
            let sorted = self.scratch(updates.dtype, &shape)?;
            let element = pass.load_raw(&unsorted, Some(shift));
            pass.store(element, &sorted);
            pass.finish(self)?;
            let (mut pass, key) = last_of_each_run(op, &keys)?;
            let element = pass.load_raw(&sorted, None);
            pass.store_shifted(element, &slices, Some(key));
            return pass.finish(self).map(|()| result);
        };

        let totals = Totals::new(self, join, updates.dtype, &shape)?;
        let element = pass.load_shifted(&unsorted, shift);
        let total = totals.start(&mut pass, element);
        totals.store(&mut pass, total);
        pass.finish(self)?;
        self.accumulate(&totals, 0, Some(&keys))?;

        let (mut pass, key) = last_of_each_run(op, &keys)?;
        let old = pass.load_shifted(&slices, key);
        let (old, arrived) = (totals.start(&mut pass, old), totals.load(&mut pass));
        let total = totals.join(&mut pass, old, arrived)?;
        let element = totals.finish(&mut pass, total, slices.dtype);
        pass.store_shifted(element, &slices, Some(key));
        pass.finish(self).map(|()| result)
    }
}

/// Starts a pass over the last of each run of equal keys, which has the run's total. Also gives the key,
/// which is the position of the run's slice in the result.
fn last_of_each_run(op: ScatterOp, keys: &Place) -> Outcome<(Pass, Term)> {
    let mut pass = Pass::new(op.info().name, keys.shape());
    let (key, number, last) =
        (pass.load(keys), pass.index(0)?, pass.integer(keys.shape()[0] as isize - 1));
    let ahead = pass.define(DType::I32, &format!("i32({number} != {last})"));
    let next = pass.load_shifted(keys, ahead);
    pass.only_if(&format!("{key} != {DROPPED}u && ({ahead} == 0 || {next} != {key})"));
    Ok((pass, key))
}

/// The position in `result` of the update at the current index.
fn key(
    pass: &mut Pass,
    axes: &IndexAxes,
    follows: &[Option<usize>],
    result: &Place,
    indices: &Place,
    shape: &[usize],
) -> Outcome<Term> {
    let unindexed =
        result.following(shape, |axis| follows[axis].filter(|_| !axes.indexed.contains(&axis)))?;
    let mut key = pass.load(&Place { source: Source::Counter, dtype: DType::U32, ..unindexed });
    for (number, &axis) in axes.indexed.iter().enumerate() {
        let start = position(pass, &component(axes, indices, number, shape)?);
        let within = match follows[axis] {
            Some(dense) => pass.index(dense)?,
            None => pass.integer(0),
        };
        let (extent, stride) =
            (pass.integer(result.shape()[axis] as isize), pass.integer(result.strides()[axis]));
        let at = pass.define(DType::U32, &format!("u32({start} + {within})"));
        let is_inside = format!("{key} != {DROPPED}u && {at} < u32({extent})");
        key = pass.define(
            DType::U32,
            &format!("select({DROPPED}u, {key} + {at} * u32({stride}), {is_inside})"),
        );
    }
    Ok(key)
}
