//! Scatters, without atomics: the updates are sorted by where they go, and those that meet are reduced. So every
//! dtype works, and the bits are the same in each run.

use tenloom_ops::{Direction, IndexAxes, ScatterOp};
use tenloom_schedule::{BufferView, Combining, followed_axes};
use tenloom_tensor::{DType, Layout};

use super::indexing::component;
use crate::Outcome;
use crate::encoder::Encoder;
use crate::kernels::{Access, FusedLoop, Total, Value, type_of};

/// The key of an update that is out of range.
const DROPPED: &str = "LARGEST<i64>";

impl Encoder<'_> {
    /// Changes the target in place.
    pub(super) fn scatter(
        &mut self,
        op: ScatterOp,
        axes: &IndexAxes,
        [target, indices, updates]: [&BufferView; 3],
    ) -> Outcome<()> {
        if updates.layout.is_empty() {
            return Ok(());
        }
        // Along a window's axis that no index moves, updates cannot meet. So whole slices are sorted.
        let follows = followed_axes(axes, target.rank(), updates.rank());
        let free =
            axes.window_in_operand(target.rank()).filter(|axis| !axes.indexed.contains(axis));
        let (free, slice): (Vec<_>, Vec<_>) =
            free.filter_map(|axis| Some((axis, follows[axis]?))).unzip();
        let mut corners = updates.shape().to_vec();
        slice.iter().for_each(|&axis| corners[axis] = 1);
        let [keys, origins] = self.sorted_corners(axes, [target, indices, updates], &corners)?;

        let slice_shape = slice.iter().map(|&axis| updates.shape()[axis]);
        let shape = Vec::from_iter([keys.layout.len()].into_iter().chain(slice_shape));
        let along = |view: &BufferView, axes: &[usize]| {
            view.following(&shape, |axis| Some(1 + axes.iter().position(|&it| it == axis)?))
        };
        let (keys, origins) = (keys.spread(&[0], &shape)?, origins.spread(&[0], &shape)?);
        let (target, updates) = (along(target, &free)?, along(updates, &slice)?);
        let numbers = self.indices(&shape, 0)?;
        let mut fused = FusedLoop::new(self, op.info().name, &shape);
        let (key, origin) = (fused.load(&keys)?, fused.load(&origins)?.to_string());
        // Of each run of equal keys, only the last is written.
        let (number, last) =
            (fused.element(&numbers, Access::Typed, None)?, fused.integer(shape[0] as isize - 1));
        let next = fused.element(&keys, Access::Typed, Some("1"))?;
        let is_written =
            |key: &str| format!("{key} != {DROPPED} && ({number} == {last} || {next} != {key})");

        let Some(join) = op.combiner() else {
            let (element, key) =
                (fused.load_as(&updates, Access::Raw, Some(&origin))?, key.to_string());
            fused.store_if(Some(&is_written(&key)), &element, &target, Some(&key))?;
            return fused.finish();
        };
        let total = Total::running(join, updates.dtype);
        let update = fused.load_as(&updates, Access::Typed, Some(&origin))?;
        let term = format!("{{{key}, {}}}", total.of(&update.to_string(), update.dtype));
        let old = fused.element(&target, Access::Typed, Some("total.key"))?;
        let new = format!(
            "cast<{}>({}.join(total.total).result())",
            type_of(target.dtype),
            total.of(&old, target.dtype)
        );
        fused.finish_scanning(
            0,
            &total.keyed(),
            &term,
            &format!("if ({}) {old} = {new};", is_written("total.key")),
        )
    }

    /// For the first element of each slice, its offsets in the target and among the updates, sorted by the former.
    fn sorted_corners(
        &mut self,
        axes: &IndexAxes,
        [target, indices, updates]: [&BufferView; 3],
        corners: &[usize],
    ) -> Outcome<[BufferView; 2]> {
        let pair = [self.scratch(DType::I64, corners)?, self.scratch(DType::I64, corners)?];
        let follows = followed_axes(axes, target.rank(), updates.rank());
        let unindexed = target
            .following(corners, |axis| follows[axis].filter(|_| !axes.indexed.contains(&axis)))?;
        let mut fused = FusedLoop::new(self, "scatter's keys", corners);
        let mut key = offset(&mut fused, &unindexed)?;
        for (number, &axis) in axes.indexed.iter().enumerate() {
            let start = fused.load(&component(axes, indices, number, corners)?)?;
            let within = follows[axis].map(|dense| fused.index(dense)).transpose()?;
            let at = fused.define(
                DType::I64,
                &format!("position({start}) + {}", within.map_or("0".into(), |it| it.to_string())),
            );
            let [extent, stride] =
                [target.shape()[axis] as isize, target.strides()[axis]].map(|it| fused.integer(it));
            let is_inside = format!("{key} != {DROPPED} && {at} >= 0 && {at} < {extent}");
            key = fused
                .define(DType::I64, &format!("{is_inside} ? {key} + {at} * {stride} : {DROPPED}"));
        }
        let origin = offset(&mut fused, &updates.following(corners, Some)?)?;
        fused.store(&key, &pair[0])?;
        fused.store(&origin, &pair[1])?;
        fused.finish()?;
        let flat = Layout::row_major(&[pair[0].layout.len()])?;
        self.sort_pairs(pair.map(|view| view.with_layout(flat.clone())), Direction::Ascending)
    }
}

/// The positions from a view's first element to the one at the current index.
fn offset(fused: &mut FusedLoop<'_, '_>, view: &BufferView) -> Outcome<Value> {
    let positions = fused.encoder.positions(view.layout.clone());
    let (position, first) = (fused.load(&positions)?, fused.integer(view.layout.offset() as isize));
    Ok(fused.define(DType::I64, &format!("{position} - {first}")))
}
