//! Padded and concatenated tensors, as the pieces that they are made of.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};
use tenloom_ops::Op;
use tenloom_program::Value;
use tenloom_schedule::{Axes, BufferView, Builder};
use tenloom_tensor::{DType, Layout};

use super::ops::numbers;
use super::scope::Scope;
use super::structure::pad_with_gaps;
use super::values::element_count;
use crate::Result;

/// A smaller tensor is quicker to assemble than to compute with in several regions.
const SMALLEST_IN_PIECES: usize = 1 << 14;
const MOST_REGIONS: usize = 32;

/// A range along each axis.
pub(super) type Region = SmallVec<[Range<usize>; 4]>;

/// Views, none empty, that together fill a shape. Each comes with the index where it starts.
pub(super) struct Pieces {
    dtype: DType,
    shape: Axes,
    pieces: Vec<(Axes, BufferView)>,
}

impl Pieces {
    /// The pieces of a padding or a concatenation that is not empty.
    pub(super) fn new(
        builder: &mut Builder<'_>,
        op: &Op,
        x: &[BufferView],
        shape: &[usize],
    ) -> Result<Self> {
        let (dtype, zeros) = (x[0].dtype, vec![0; shape.len()]);
        let mut pieces = match op {
            Op::Concatenate { axis } => {
                let mut start: Axes = zeros.into();
                let view = |part: &BufferView| {
                    let piece = (start.clone(), part.clone());
                    start[*axis] += part.shape()[*axis];
                    piece
                };
                x.iter().map(view).collect()
            }
            Op::Pad { low, interior, .. } if interior.iter().any(|&gap| gap > 0) => {
                let padded =
                    pad_with_gaps(builder, [&x[0], &x[1]], &numbers(low)?, interior, shape)?;
                vec![(zeros.into(), padded)]
            }
            Op::Pad { low, .. } => surrounded(&x[0], &x[1], &numbers(low)?, shape)?,
            _ => surrounded(&x[0], &builder.zero(dtype)?, &vec![0; shape.len()], shape)?,
        };
        pieces.retain(|(_, view)| !view.layout.is_empty());
        Ok(Pieces { dtype, shape: shape.into(), pieces })
    }

    pub(super) fn assemble(&self, builder: &mut Builder<'_>) -> Result<BufferView> {
        if let [(_, only)] = &self.pieces[..] {
            return Ok(only.clone());
        }
        let whole = builder.scratch(self.dtype, &self.shape)?;
        for (start, piece) in &self.pieces {
            builder.copy(piece, &narrow(&whole, &region_of(start, piece))?)?;
        }
        Ok(whole)
    }
}

/// What lands inside `shape` of `x`, and then the filler before and after it along each axis.
fn surrounded(
    x: &BufferView,
    filler: &BufferView,
    low: &[i64],
    shape: &[usize],
) -> Result<Vec<(Axes, BufferView)>> {
    let mut rest: Region = shape.iter().map(|&extent| 0..extent).collect();
    let (mut pieces, mut x) = (Vec::new(), x.clone());
    let start_of = |region: &Region| region.iter().map(|range| range.start).collect();
    for (axis, &low) in low.iter().enumerate() {
        let landing =
            |index: usize| (i128::from(low) + index as i128).clamp(0, shape[axis] as i128) as usize;
        let inside = landing(0)..landing(x.shape()[axis]);
        for border in [0..inside.start, inside.end..shape[axis]] {
            rest[axis] = border;
            let extents: Axes = rest.iter().map(Range::len).collect();
            pieces.push((start_of(&rest), filler.repeat_to(&extents)?));
        }
        x = x.narrow(axis, low.min(0).unsigned_abs() as usize, inside.len(), 1)?;
        rest[axis] = inside;
    }
    pieces.insert(0, (start_of(&rest), x));
    Ok(pieces)
}

impl Scope<'_, '_> {
    /// The pieces of a large padding or concatenation that has not been assembled, or of a slice of one.
    pub(super) fn in_pieces(&mut self, value: Value) -> Result<Option<Pieces>> {
        let (shape, source) = (self.fusion.shape(value), self.fusion.source(value));
        let is_wanted =
            element_count(shape) >= SMALLEST_IN_PIECES && self.views.get(source).is_none();
        let Some(whole) = self.maker(source).filter(|_| is_wanted) else { return Ok(None) };
        let (mut view, mut start): (_, Axes) = (value, smallvec![0; shape.len()]);
        while let Some(instruction) = self.maker(view).filter(|_| view != source) {
            match &*self.sizes.resolve(instruction.op())? {
                Op::Slice { starts, steps, .. } if steps.iter().all(|&step| step == 1) => {
                    for (start, shift) in start.iter_mut().zip(numbers(starts)?) {
                        *start += shift as usize;
                    }
                }
                _ => return Ok(None),
            }
            view = instruction.operands()[0];
        }
        if matches!(whole.op(), Op::Pad { interior, .. } if interior.iter().any(|&gap| gap > 0))
            || whole.operands().len() > MOST_REGIONS
        {
            return Ok(None);
        }
        let operands = self.views_of(whole.operands())?;
        let op = self.sizes.resolve(whole.op())?;
        let pieces = Pieces::new(self.builder, &op, &operands, self.fusion.shape(source))?;
        pieces.slice(&start, shape).map(Some)
    }
}

impl Pieces {
    fn slice(&self, start: &[usize], shape: &[usize]) -> Result<Self> {
        let mut pieces = Vec::new();
        for (own, view) in &self.pieces {
            let common = |(axis, range): (usize, Range<usize>)| {
                range.start.max(start[axis])..range.end.min(start[axis] + shape[axis])
            };
            let common: Region = region_of(own, view).into_iter().enumerate().map(common).collect();
            if !common.iter().any(Range::is_empty) {
                let new_start =
                    common.iter().zip(start).map(|(range, start)| range.start - start).collect();
                pieces.push((new_start, narrow(view, &shifted(&common, own))?));
            }
        }
        Ok(Self { dtype: self.dtype, shape: shape.into(), pieces })
    }

    /// The same with only the long axes, each at the position in `shape` that `axes` gives.
    pub(super) fn over(&self, axes: &[usize], shape: &[usize]) -> Result<Self> {
        let long = (0..self.shape.len()).filter(|&axis| self.shape[axis] != 1);
        let mut own: Axes = smallvec![0; axes.len()];
        long.zip(axes).for_each(|(axis, &position)| own[position] = axis);
        let piece = |(start, view): &(Axes, BufferView)| {
            let (extents, strides): (Vec<_>, Vec<_>) =
                own.iter().map(|&axis| (view.shape()[axis], view.strides()[axis])).unzip();
            let layout = Layout::new(&extents, &strides, view.layout.offset())?;
            Ok((own.iter().map(|&axis| start[axis]).collect(), view.with_layout(layout)))
        };
        let pieces = self.pieces.iter().map(piece).collect::<Result<_>>()?;
        Ok(Self { dtype: self.dtype, shape: shape.into(), pieces })
    }

    /// The elements of a region, which must lie in one piece.
    pub(super) fn within(&self, region: &[Range<usize>]) -> Result<BufferView> {
        let contains = |(start, view): &&(Axes, BufferView)| {
            region_of(start, view).iter().zip(region).all(|(own, part)| own.contains(&part.start))
        };
        let (start, view) = self.pieces.iter().find(contains).expect("the pieces fill their shape");
        narrow(view, &shifted(region, start))
    }
}

/// The regions in which no tensor changes pieces, unless they are too many or would cut a reduced axis.
pub(super) fn regions<'a>(
    tensors: impl Iterator<Item = &'a Pieces> + Clone,
    shape: &[usize],
    reduced: &[usize],
) -> Option<Vec<Region>> {
    let mut regions = vec![Region::new()];
    for (axis, &extent) in shape.iter().enumerate() {
        let starts =
            tensors.clone().flat_map(|tensor| &tensor.pieces).map(|(start, _)| start[axis]);
        let mut cuts: Axes = starts.chain([0, extent]).collect();
        cuts.sort_unstable();
        cuts.dedup();
        let cuts_a_reduction = cuts.len() > 2 && reduced.contains(&axis);
        if cuts_a_reduction || regions.len() * (cuts.len() - 1) > MOST_REGIONS {
            return None;
        }
        let longer = |region: &Region, range| region.iter().cloned().chain([range]).collect();
        regions = regions
            .iter()
            .flat_map(|region| cuts.windows(2).map(move |ends| longer(region, ends[0]..ends[1])))
            .collect();
    }
    Some(regions)
}

pub(super) fn narrow(view: &BufferView, region: &[Range<usize>]) -> Result<BufferView> {
    Ok(region.iter().enumerate().try_fold(view.clone(), |view, (axis, range)| {
        view.narrow(axis, range.start, range.len(), 1)
    })?)
}

fn region_of(start: &[usize], view: &BufferView) -> Region {
    start.iter().zip(view.shape()).map(|(&start, extent)| start..start + extent).collect()
}

/// A region as seen from `origin`.
fn shifted(region: &[Range<usize>], origin: &[usize]) -> Region {
    let pairs = region.iter().zip(origin);
    pairs.map(|(range, origin)| range.start - origin..range.end - origin).collect()
}
