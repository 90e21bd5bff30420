//! Reductions over sliding windows.

use tenloom_ops::{DimExpr, Op, Term};

use super::reduction::{Input, Reduction, inputs, reductions, starts_at};
use super::{Terms, Use, extent};
use crate::error::{Outcome, ensure};

/// One axis of a sliding window.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Window {
    pub size: usize,
    pub stride: usize,
    base_dilation: usize,
    pub dilation: usize,
    padding: [i64; 2],
}

impl Window {
    /// How many windows fit along a padded axis of this length.
    pub(super) fn count(self, length: usize) -> usize {
        length.saturating_sub((self.size - 1) * self.dilation).div_ceil(self.stride)
    }
}

/// A window of up to so many elements is reduced in one loop, element by element.
const LARGEST_IN_ORDER: usize = 16;

const SINGLE: Window =
    Window { size: 1, stride: 1, base_dilation: 1, dilation: 1, padding: [0, 0] };

pub(super) fn windows(it: &Use<'_, '_>, rank: usize) -> Outcome<Vec<Window>> {
    let padding = it.op.integers::<i64>("padding")?;
    let mut lists = Vec::new();
    for name in ["window_dimensions", "window_strides", "base_dilations", "window_dilations"] {
        lists.push(it.op.integers::<u32>(name)?);
        let are_positive = lists.iter().flatten().all(|&value| value > 0);
        ensure(are_positive, "a window's sizes, strides and dilations must be positive")?;
    }
    let window = |axis: usize| {
        let [size, stride, base_dilation, dilation] =
            [0, 1, 2, 3].map(|list| lists[list].get(axis).map_or(1, |&value| value as usize));
        let padding = [0, 1].map(|end| padding.get(2 * axis + end).copied().unwrap_or(0));
        Window { size, stride, base_dilation, dilation, padding }
    };
    Ok((0..rank).map(window).collect())
}

pub(super) fn reduce_window<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let inputs = inputs(it)?;
    if let Some(results) = running(it, &inputs)? {
        return Ok(results);
    }
    let windows = windows(it, inputs[0].values.rank())?;
    let moving: Vec<_> = (0..windows.len()).filter(|&axis| windows[axis] != SINGLE).collect();
    let mut parts: Vec<_> =
        inputs.iter().map(|input| padded(input.values, input.initial, &windows)).collect();
    let size = windows.iter().try_fold(1_usize, |size, window| size.checked_mul(window.size));
    if size.is_some_and(|size| size <= LARGEST_IN_ORDER) {
        return in_order(it, inputs.iter().map(|input| input.initial).collect(), parts, &windows);
    }
    // The last axis goes first, so that elements meet in row-major order.
    for &axis in moving.iter().rev() {
        parts = slide(it, parts, axis, windows[axis])?;
    }
    it.lifted(&inputs.iter().map(|input| input.initial).chain(parts).collect::<Vec<_>>())
}

/// A window over all earlier elements, or all later ones, is a cumulative op.
fn running<'r>(it: &Use<'_, 'r>, inputs: &[Input<'r>]) -> Outcome<Option<Vec<Term<'r>>>> {
    let (shape, one) = (inputs[0].values.shape(), DimExpr::from(1));
    let (sizes, padding) = (it.op.sizes("window_dimensions")?, it.op.sizes("padding")?);
    let steps =
        ["window_strides", "base_dilations", "window_dilations"].map(|name| it.op.sizes(name));
    let is_dense =
        steps.into_iter().collect::<Outcome<Vec<_>>>()?.iter().flatten().all(|step| *step == one);
    let [axis] = (0..sizes.len()).filter(|&axis| sizes[axis] != one).collect::<Vec<_>>()[..] else {
        return Ok(None);
    };
    let is_neutral = |all: &Vec<Reduction>| {
        inputs.iter().zip(all).all(|(input, by)| starts_at(it, input, by.neutral))
    };
    let is_whole =
        is_dense && padding.len() == 2 * shape.len() && shape.get(axis) == Some(&sizes[axis]);
    let Some(reductions) = reductions(it, inputs).filter(|all| is_whole && is_neutral(all)) else {
        return Ok(None);
    };
    let is_padded_at = |end: usize| {
        let amount = |place| if place == 2 * axis + end { &sizes[axis] - 1 } else { 0.into() };
        padding.iter().cloned().eq((0..padding.len()).map(amount))
    };
    let pairs = inputs.iter().zip(reductions).map(|(input, by)| (input.values, by.running));
    Ok(match [0, 1].map(is_padded_at) {
        [true, _] => Some(pairs.map(|(x, op)| x.cumulative(op, axis)).collect()),
        [_, true] => Some(
            pairs.map(|(x, op)| x.reversed(axis).cumulative(op, axis).reversed(axis)).collect(),
        ),
        _ => None,
    })
}

/// Adds the padding and the base dilation that the windows slide over.
pub(super) fn padded<'r>(x: Term<'r>, filler: Term<'r>, windows: &[Window]) -> Term<'r> {
    let (low, high) =
        windows.iter().map(|window| (window.padding[0].into(), window.padding[1].into())).unzip();
    let interior = windows.iter().map(|window| window.base_dilation - 1).collect();
    x.apply(Op::Pad { low, high, interior }, &[filler])
}

/// Takes each window's elements into the `totals` in row-major order.
fn in_order<'r>(
    it: &Use<'_, 'r>,
    totals: Vec<Term<'r>>,
    padded: Vec<Term<'r>>,
    windows: &[Window],
) -> Terms<'r> {
    let mut elements = vec![padded];
    for (axis, window) in windows.iter().enumerate().filter(|&(_, &window)| window != SINGLE) {
        let count = window.count(extent(elements[0][0], axis)?);
        let cut = |part: Term<'r>, tap: usize| {
            part.slice(
                axis,
                if count == 0 { 0 } else { tap * window.dilation },
                count,
                window.stride,
            )
        };
        let taps = |parts: Vec<_>| {
            (0..window.size).map(move |tap| parts.iter().map(|&part| cut(part, tap)).collect())
        };
        elements = elements.into_iter().flat_map(taps).collect();
    }
    elements.into_iter().try_fold(totals, |totals, next| it.lifted(&[totals, next].concat()))
}

/// Reduces every window along one axis. Windows of 1, 2, 4, ... elements are built by doubling, and
/// those that the size's bits name are joined.
fn slide<'r>(it: &Use<'_, 'r>, mut spans: Vec<Term<'r>>, axis: usize, window: Window) -> Terms<'r> {
    let length = |parts: &[Term<'r>]| parts.first().map_or(Ok(0), |&part| extent(part, axis));
    let count = window.count(length(&spans)?);
    let cut = |parts: &[Term<'r>], start: usize, size: usize, step| -> Vec<_> {
        let start = if size == 0 { 0 } else { start };
        parts.iter().map(|part| part.slice(axis, start, size, step)).collect()
    };
    let mut joined = Vec::new();
    for width in (0..=window.size.ilog2()).map(|power| 1_usize << power) {
        if width > 1 {
            let shift = width / 2 * window.dilation;
            let size = length(&spans)?.saturating_sub(shift);
            spans = it.lifted(&[cut(&spans, 0, size, 1), cut(&spans, shift, size, 1)].concat())?;
        }
        if window.size & width != 0 {
            let next = cut(&spans, window.size % width * window.dilation, count, window.stride);
            joined = if joined.is_empty() { next } else { it.lifted(&[joined, next].concat())? };
        }
    }
    Ok(joined)
}
