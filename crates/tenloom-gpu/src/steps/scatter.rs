//! Scatters, without atomics: the updates are sorted by where they go, and those that meet are reduced. So every
//! dtype works, and the bits are the same in each run.

use tenloom_ops::{Direction, IndexAxes, ScatterOp};
use tenloom_schedule::{Combining, followed_axes};
use tenloom_tensor::{DType, Layout};

use super::indexing::{component, position};
use super::totals::Totals;
use crate::Outcome;
use crate::encoder::Encoder;
use crate::kernels::{FusedLoop, Value};
use crate::operand::{Operand, OperandSource};
use crate::shader::widened;

/// The key of an update that is out of range.
const DROPPED: u32 = u32::MAX;

impl Encoder<'_> {
    /// Changes the target in place. That is all of a row-major buffer.
    pub(super) fn scatter(
        &mut self,
        op: ScatterOp,
        axes: &IndexAxes,
        [target, indices, updates]: [&Operand; 3],
    ) -> Outcome<()> {
        if updates.layout.is_empty() {
            return Ok(());
        }
        let join = op.combiner();
        // Along a window's axis that no index moves, updates cannot meet. So whole slices are sorted.
        let follows = followed_axes(axes, target.rank(), updates.rank());
        let windows = axes.window_in_operand(target.rank());
        let free = Vec::from_iter(windows.filter(|axis| !axes.indexed.contains(axis)));
        let slice = Vec::from_iter(free.iter().filter_map(|&axis| follows[axis]));
        let mut corners = updates.shape().to_vec();
        slice.iter().for_each(|&axis| corners[axis] = 1);
        let count = corners.iter().product();
        let slice_shape = slice.iter().map(|&axis| updates.shape()[axis]);
        let shape = Vec::from_iter([count].into_iter().chain(slice_shape));
        let among = |axes: &[usize], axis| Some(1 + axes.iter().position(|&it| it == axis)?);

        // With each key goes the position of its slice among the updates.
        let layout = Layout::new(&corners, updates.strides(), updates.layout.offset())?;
        let origins = Operand { source: OperandSource::Counter, dtype: DType::U32, layout };
        let flat = Layout::row_major(&[count])?;
        let mut fused = FusedLoop::new("scatter's keys", &corners);
        let pair = [self.scratch(DType::U32, &corners)?, self.scratch(DType::U32, &corners)?];
        let terms =
            [key(&mut fused, axes, &follows, target, indices, &corners)?, fused.load(&origins)];
        terms.into_iter().zip(&pair).for_each(|(term, operand)| fused.store(term, operand));
        fused.finish(self)?;
        let pair = pair.map(|operand| operand.with_layout(flat.clone()));
        let [keys, origins] = self.sort_pairs(pair, Direction::Ascending)?;
        let (keys, origins) = (keys.spread(&[0], &shape)?, origins.spread(&[0], &shape)?);

        let mut fused = FusedLoop::new("reordering", &shape);
        let origin = fused.load(&origins);
        let first = fused.integer(updates.layout.offset() as isize);
        let shift = fused.define(DType::I32, &format!("i32({origin}) - {first}"));
        let unsorted = updates.following(&shape, |axis| among(&slice, axis))?;
        let slices = target.following(&shape, |axis| among(&free, axis))?;
        let Some(join) = join else {
            let sorted = self.scratch(updates.dtype, &shape)?;
            let element = fused.load_raw(&unsorted, Some(shift));
            fused.store(element, &sorted);
            fused.finish(self)?;
            let (mut fused, key) = last_of_each_run(op, &keys)?;
            let element = fused.load_raw(&sorted, None);
            fused.store_shifted(element, &slices, Some(key));
            return fused.finish(self);
        };

        let values = self.scratch(widened(updates.dtype), &shape)?;
        let totals = Totals::new(self, join, values)?;
        let element = fused.load_shifted(&unsorted, shift);
        let total = totals.start(&mut fused, element);
        totals.store(&mut fused, total);
        fused.finish(self)?;
        self.accumulate(&totals, 0, Some(&keys))?;

        let (mut fused, key) = last_of_each_run(op, &keys)?;
        let old = fused.load_shifted(&slices, key);
        let (old, arrived) = (totals.start(&mut fused, old), totals.load(&mut fused));
        let total = totals.join(&mut fused, old, arrived)?;
        let element = totals.finish(&mut fused, total, slices.dtype);
        fused.store_shifted(element, &slices, Some(key));
        fused.finish(self)
    }
}

/// Starts a loop over the last of each run of equal keys, which has the run's total. Also gives the key,
/// which is the position of the run's slice in the result.
fn last_of_each_run(op: ScatterOp, keys: &Operand) -> Outcome<(FusedLoop, Value)> {
    let mut fused = FusedLoop::new(op.info().name, keys.shape());
    let (key, number) = (fused.load(keys), fused.index(0)?);
    let last = fused.integer(keys.shape()[0] as isize - 1);
    let ahead = fused.define(DType::I32, &format!("i32({number} != {last})"));
    let next = fused.load_shifted(keys, ahead);
    fused.only_if(&format!("{key} != {DROPPED}u && ({ahead} == 0 || {next} != {key})"));
    Ok((fused, key))
}

/// The position in `result` of the update at the current index.
fn key(
    fused: &mut FusedLoop,
    axes: &IndexAxes,
    follows: &[Option<usize>],
    result: &Operand,
    indices: &Operand,
    shape: &[usize],
) -> Outcome<Value> {
    let unindexed =
        result.following(shape, |axis| follows[axis].filter(|_| !axes.indexed.contains(&axis)))?;
    let mut key =
        fused.load(&Operand { source: OperandSource::Counter, dtype: DType::U32, ..unindexed });
    for (number, &axis) in axes.indexed.iter().enumerate() {
        let start = position(fused, &component(axes, indices, number, shape)?);
        let within = match follows[axis] {
            Some(dense) => fused.index(dense)?,
            None => fused.integer(0),
        };
        let extent = fused.integer(result.shape()[axis] as isize);
        let stride = fused.integer(result.strides()[axis]);
        let at = fused.define(DType::U32, &format!("u32({start} + {within})"));
        let is_inside = format!("{key} != {DROPPED}u && {at} < u32({extent})");
        let next = format!("select({DROPPED}u, {key} + {at} * u32({stride}), {is_inside})");
        key = fused.define(DType::U32, &next);
    }
    Ok(key)
}
