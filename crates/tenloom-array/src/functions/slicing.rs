//! NumPy's basic indexing.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use tenloom_ops::{Op, Relation};
use tenloom_tensor::{Layout, Slice, Tensor};

use crate::dim::exprs;
use crate::dispatch::{default_device, emit_sized};
use crate::error::ensure;
use crate::shape::Need;
use crate::thread_state::{call, isolated};
use crate::{Array, Dim, ErrorKind, Operand, Padding, Result, select};

/// Lists the [`Index`] of each axis for [`Array::slice`], with the meaning that Python gives it.
///
/// | NumPy | here |
/// | --- | --- |
/// | `x[1:-1, 0]` | `x.slice(s![1..-1, 0])` |
/// | `x[::-1, :n:2]` | `x.slice(s![..;-1, ..n;2])` |
/// | `x[..., None]` | `x.slice(s![..., NewAxis])` |
///
/// Bounds are integers or [`Dim`](crate::Dim)s. Those past an end are clamped.
#[macro_export]
macro_rules! s {
    (@[$($done:expr,)*]) => {{
        #[allow(clippy::reversed_empty_ranges)]
        let indices: [$crate::Index; _] = [$($done),*];
        indices
    }};
    (@[$($done:expr,)*] ... $(, $($rest:tt)*)?) => {
        $crate::s!(@[$($done,)* $crate::Index::ELLIPSIS,] $($($rest)*)?)
    };
    (@[$($done:expr,)*] $index:expr $(; $step:expr)? $(, $($rest:tt)*)?) => {
        $crate::s!(@[$($done,)* $crate::Index::from($index)$(.step($step))?,] $($($rest)*)?)
    };
    (@$($unknown:tt)*) => {
        ::std::compile_error!("expected `index`, `range`, `range;step`, `NewAxis` or `...`")
    };
    ($($indices:tt)*) => { $crate::s!(@[] $($indices)*) };
}

/// What to take of one axis. [`s!`](crate::s) builds a list of them.
#[derive(Clone, Debug)]
pub struct Index {
    part: Part,
    step: isize,
}

#[derive(Clone, Debug)]
enum Part {
    Position(Dim),
    Range(Option<Dim>, Option<Dim>),
    NewAxis,
    Ellipsis,
}

/// In [`s!`](crate::s), inserts an axis of extent 1.
#[derive(Clone, Copy, Debug)]
pub struct NewAxis;

impl Index {
    /// All of as many axes as the other indices leave.
    pub const ELLIPSIS: Self = Self::new(Part::Ellipsis);

    /// Takes every `step`th element of a range. A negative step goes backwards from its start.
    pub fn step(self, step: isize) -> Self {
        Self { step, ..self }
    }

    const fn new(part: Part) -> Self {
        Self { part, step: 1 }
    }
}

impl<T: Into<Dim>> From<T> for Index {
    fn from(position: T) -> Self {
        Self::new(Part::Position(position.into()))
    }
}

impl<T: Into<Dim>> From<Range<T>> for Index {
    fn from(range: Range<T>) -> Self {
        Self::new(Part::Range(Some(range.start.into()), Some(range.end.into())))
    }
}

impl<T: Into<Dim>> From<RangeFrom<T>> for Index {
    fn from(range: RangeFrom<T>) -> Self {
        Self::new(Part::Range(Some(range.start.into()), None))
    }
}

impl<T: Into<Dim>> From<RangeTo<T>> for Index {
    fn from(range: RangeTo<T>) -> Self {
        Self::new(Part::Range(None, Some(range.end.into())))
    }
}

impl From<RangeFull> for Index {
    fn from(_: RangeFull) -> Self {
        Self::new(Part::Range(None, None))
    }
}

impl From<NewAxis> for Index {
    fn from(_: NewAxis) -> Self {
        Self::new(Part::NewAxis)
    }
}

impl Array {
    /// Part of the array, as [`s!`](crate::s) describes it. Nothing is copied.
    #[track_caller]
    pub fn slice(&self, indices: impl AsRef<[Index]>) -> Result<Array> {
        if let Some(tensor) = self.plain()
            && let Some(part) = sliced(tensor.layout(), indices.as_ref())
                .and_then(|layout| tensor.clone().with_layout(layout).ok())
        {
            return Ok(part.into());
        }
        call("slice", || Selection::new(&self.dims(), indices.as_ref())?.read(self))
    }

    /// The array with a slice replaced: NumPy's `x[indices] = values`, on a copy. The values are
    /// broadcast to the slice and converted to the array's dtype.
    #[track_caller]
    pub fn with_slice(
        &self,
        indices: impl AsRef<[Index]>,
        values: impl Into<Operand>,
    ) -> Result<Array> {
        let values = values.into();
        call("with_slice", || {
            let values = values.to_array(self.dtype())?;
            if let (Some(array), Some(values)) = (self.plain(), values.plain())
                && let Some(written) = with_slice(array, indices.as_ref(), values)
            {
                return Ok(written.into());
            }
            Selection::new(&self.dims(), indices.as_ref())?.write(self, &values)
        })
    }

    pub(super) fn slice_axis(&self, axis: usize, index: Index) -> Result<Array> {
        self.slice([vec![Index::from(..); axis], vec![index]].concat())
    }

    /// Part of an axis that is known to lie within it.
    pub(super) fn narrow(&self, axis: usize, start: Dim, size: Dim) -> Result<Array> {
        let mut selection = Selection::new(&self.dims(), &[])?;
        selection.starts[axis] = start;
        (selection.sizes[axis], selection.shape[axis]) = (size.clone(), size);
        selection.read(self)
    }
}

/// The fast path, without symbolic sizes. `None` leaves the indices to a [`Selection`], which also reports what is
/// wrong with them.
fn sliced(whole: &Layout, indices: &[Index]) -> Option<Layout> {
    let number = |bound: &Dim| isize::try_from(bound.expr().as_constant()?).ok();
    let bound =
        |bound: &Option<Dim>| bound.as_ref().map_or(Some(None), |bound| number(bound).map(Some));
    let (mut layout, mut axis) = (whole.clone(), 0);
    for &Index { ref part, step } in indices {
        (layout, axis) = match part {
            Part::Range(start, stop) if step.unsigned_abs() <= u32::MAX as usize => (
                layout
                    .slice_axis(axis, Slice { start: bound(start)?, stop: bound(stop)?, step })
                    .ok()?,
                axis + 1,
            ),
            Part::Position(position) if step == 1 => {
                let (position, extent) = (number(position)?, *layout.shape().get(axis)?);
                let index = if position < 0 {
                    extent.checked_add_signed(position)?
                } else {
                    position as usize
                };
                (layout.index_axis(axis, index).ok()?, axis)
            }
            Part::NewAxis if step == 1 => {
                let (before, after) = layout.shape().split_at(axis);
                (layout.reshape(&[before, &[1], after].concat()).ok()?, axis + 1)
            }
            _ => return None,
        };
    }
    Some(layout)
}

/// As [`sliced`], for a copy of an array with a slice replaced.
fn with_slice(array: &Tensor, indices: &[Index], values: &Tensor) -> Option<Tensor> {
    let part = sliced(&Layout::row_major(array.shape()).ok()?, indices)?;
    let values = values.clone().broadcast(part.shape()).ok()?;
    let (runtime, whole) = (default_device().runtime(), Layout::row_major(array.shape()).ok()?);
    isolated(|| {
        let mut copy = runtime.memory().allocate(array.dtype(), &whole).ok()?;
        let compiler = runtime.compiler()?;
        compiler.copy(array, &mut copy, runtime.memory()).ok()?;
        let mut window = copy.with_layout(part).ok()?;
        compiler.copy(&values, &mut window, runtime.memory()).ok()?;
        window.with_layout(whole).ok()
    })
}

/// Indices worked out for a shape: a slice whose starts count from the end along the reversed axes,
/// and the shape that it is given.
#[derive(Default)]
struct Selection {
    reversed: Vec<usize>,
    starts: Vec<Dim>,
    sizes: Vec<Dim>,
    steps: Vec<usize>,
    shape: Vec<Dim>,
}

impl Selection {
    fn new(extents: &[Dim], indices: &[Index]) -> Result<Self> {
        let count =
            |test: fn(&Part) -> bool| indices.iter().filter(|index| test(&index.part)).count();
        let named = count(|part| matches!(part, Part::Position(_) | Part::Range(..)));
        Need("there are more indices than axes", &[extents]).holds(named <= extents.len())?;
        let ellipses = count(|part| matches!(part, Part::Ellipsis));
        ensure(ellipses <= 1, "there may be only one `...`")?;

        let mut selection = Self::default();
        let implied = (ellipses == 0).then_some(Index::ELLIPSIS);
        for Index { part, step } in indices.iter().chain(&implied) {
            ensure(*step == 1 || matches!(part, Part::Range(..)), "only a range has a step")?;
            match part {
                Part::Position(position) => selection.push_position(extents, position)?,
                Part::Range(start, stop) => selection.push_range(extents, [start, stop], *step)?,
                Part::NewAxis => selection.shape.push(1.into()),
                Part::Ellipsis => (named..extents.len())
                    .try_for_each(|_| selection.push_range(extents, [&None; 2], 1))?,
            }
        }
        Ok(selection)
    }

    fn push_position(&mut self, extents: &[Dim], position: &Dim) -> Result<()> {
        const NEED: &str = "an index must lie within its axis";
        let axis = self.starts.len();
        let start = from_first(position, &extents[axis])?;
        if !(start.assume(Relation::AtLeast, 0, NEED)?
            && extents[axis].assume(Relation::AtLeast, &start + 1, NEED)?)
        {
            let shape = extents.iter().map(Dim::shown).collect();
            return Err(ErrorKind::Index { index: position.shown(), axis, shape }.into());
        }
        self.push(start, 1.into(), 1);
        Ok(())
    }

    /// Clamps with minima and maxima rather than guards, so that one trace serves short axes too.
    fn push_range(
        &mut self,
        extents: &[Dim],
        bounds: [&Option<Dim>; 2],
        step: isize,
    ) -> Result<()> {
        ensure(step != 0, "a step must not be zero")?;
        let extent = &extents[self.starts.len()];
        let place = |bound: &Option<Dim>| -> Result<_> {
            let Some(bound) = bound else { return Ok(None) };
            let mut position = from_first(bound, extent)?;
            // A bound such as `isize::MAX` would overflow below.
            if bound.expr().as_constant().is_some_and(|bound| i32::try_from(bound).is_err()) {
                position = position.maximum(-1).minimum(extent);
            }
            Ok(Some(if step > 0 { position } else { extent - 1 - position }))
        };
        let start = place(bounds[0])?.map_or(Ok(0.into()), |start| start.at_least(0))?;
        let stop = place(bounds[1])?.map_or(Ok(extent.clone()), |stop| stop.at_most(extent))?;
        self.reversed.extend((step < 0).then_some(self.starts.len()));
        // No axis is so long that a larger step would differ.
        let step = step.unsigned_abs().min(1 << (isize::BITS - 2));
        let size = ((stop - &start).at_least(0)? + (step - 1)).floor_div(step).or_plain_zero()?;
        self.shape.push(size.clone());
        self.push(start.at_most(extent)?, size, step);
        Ok(())
    }

    fn push(&mut self, start: Dim, size: Dim, step: usize) {
        self.starts.push(start);
        self.sizes.push(size);
        self.steps.push(step);
    }

    fn read(&self, array: &Array) -> Result<Array> {
        // Flipping comes last, so that neither it nor its derivative touches the whole array.
        let starts = Vec::from_iter((0..array.rank()).map(|axis| self.lowest(array, axis)));
        let is_whole = exprs(&self.sizes) == array.value_type().shape()
            && starts.iter().all(|start| start.expr().as_constant() == Some(0));
        let mut part = array.clone();
        if !is_whole {
            let (sizes, steps) = (exprs(&self.sizes), self.steps.clone());
            let op = Op::Slice { starts: exprs(&starts), sizes, steps };
            part = emit_sized(op, &[array], &[&starts[..], &self.sizes].concat())?;
        }
        part.flip(&self.reversed)?.reshaped(&self.shape)
    }

    /// Replaces the smallest window that holds the selection, which can be done in place.
    fn write(&self, array: &Array, values: &Array) -> Result<Array> {
        let starts = (0..array.rank()).map(|axis| self.lowest(array, axis).to_array());
        let starts = starts.collect::<Result<Vec<_>>>()?;
        let arranged =
            |x: &Array| x.stretched(&self.shape)?.reshaped(&self.sizes)?.flip(&self.reversed);
        let mut window = arranged(values)?;
        if self.steps.iter().any(|&step| step != 1) {
            let gaps = || self.steps.iter().map(|step| Padding::new(0, 0).interior(step - 1));
            let is_selected = arranged(&Array::scalar(true)?)?.pad(gaps(), false)?;
            let spread = window.pad(gaps(), Array::from(Tensor::zeros(array.dtype(), &[])?))?;
            let old = array.dynamic_slice(&starts, spread.dims())?;
            window = select(&is_selected, spread, old)?;
        }
        array.dynamic_update_slice(starts, &window)
    }

    /// The lowest position along an axis that is selected.
    fn lowest(&self, array: &Array, axis: usize) -> Dim {
        let (start, size) = (&self.starts[axis], &self.sizes[axis]);
        if !self.reversed.contains(&axis) {
            return start.clone();
        }
        let span = size + (size - 1).maximum(0) * (self.steps[axis] - 1);
        array.extent(axis) - start - span
    }
}

/// A position that may count from the end of its axis.
fn from_first(position: &Dim, extent: &Dim) -> Result<Dim> {
    Ok(if position.is_negative()? { position + extent } else { position.clone() })
}
