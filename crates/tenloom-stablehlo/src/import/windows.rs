//! Reductions over sliding windows, and their gradients.

use std::sync::Arc;

use tenloom_ops::{BinaryOp, IndexAxes, IntoTerm, Op, ScatterOp, Term};

use super::pattern::{Combiner, combiner};
use super::reduction::{Fold, Input, folds, inputs, starts_at};
use super::{Extent, Terms, Use, extents};
use crate::Problem;
use crate::error::{Outcome, ensure};

/// One axis of a `reduce_window`.
#[derive(Clone, Copy, PartialEq)]
struct Window {
    size: usize,
    stride: usize,
    base_dilation: usize,
    dilation: usize,
    padding: [i64; 2],
}

const SINGLE: Window =
    Window { size: 1, stride: 1, base_dilation: 1, dilation: 1, padding: [0, 0] };

fn windows(it: &Use<'_, '_>, rank: usize) -> Outcome<Vec<Window>> {
    let padding = it.op.integers::<i64>("padding")?;
    let mut lists = Vec::new();
    for name in ["window_dimensions", "window_strides", "base_dilations", "window_dilations"] {
        lists.push(it.op.integers::<u32>(name)?);
        ensure(
            lists.iter().flatten().all(|&value| value > 0),
            "a window's sizes, strides and dilations must be positive",
        )?;
    }
    let window = |axis: usize| {
        let [size, stride, base_dilation, dilation] =
            [0, 1, 2, 3].map(|list| lists[list].get(axis).map_or(1, |&value| value as usize));
        Window {
            size,
            stride,
            base_dilation,
            dilation,
            padding: [0, 1].map(|end| padding.get(2 * axis + end).copied().unwrap_or(0)),
        }
    };
    Ok((0..rank).map(window).collect())
}

pub(super) fn reduce_window<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let inputs = inputs(it)?;
    let shape = extents(inputs[0].values);
    let windows = windows(it, shape.len())?;

    let moving: Vec<_> = (0..shape.len()).filter(|&axis| windows[axis] != SINGLE).collect();
    if let [axis] = moving[..] {
        let (length, reach) = (shape[axis], shape[axis] as i64 - 1);
        for (padding, flipped) in [([reach, 0], Vec::new()), ([0, reach], vec![axis])] {
            if windows[axis] == (Window { size: length, padding, ..SINGLE }) {
                let flip = |x: Term<'r>| {
                    if flipped.is_empty() {
                        x
                    } else {
                        x.apply(Op::Reverse { axes: flipped.clone() }, &[])
                    }
                };
                if let Some(folds) = folds(it, &inputs).filter(|folds| {
                    inputs.iter().zip(folds).all(|(input, fold)| starts_at(it, input, fold.neutral))
                }) {
                    let run = |(input, fold): (&Input<'r>, Fold)| {
                        flip(
                            flip(input.values)
                                .apply(Op::Cumulative { op: fold.running, axis }, &[]),
                        )
                    };
                    return Ok(inputs.iter().zip(folds).map(run).collect());
                }
            }
        }
    }
    let parts = pool(&inputs, &windows, &|pairs| it.lifted(pairs))?;
    it.lifted(&inputs.iter().map(|input| input.initial).chain(parts).collect::<Vec<_>>())
}

/// Finds each window's chosen element by pooling the values with their positions, and adds there.
pub(super) fn select_and_scatter<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let ([x, source, initial], [select, scatter]) = (it.exactly()?, &it.op.regions[..]) else {
        return Err(Problem::Invalid("there must be two regions").into());
    };
    if !matches!(combiner(scatter, 0), Some(Combiner::Op(BinaryOp::Add))) {
        return Err(Problem::Unsupported("a scatter region that does not add".into()).into());
    }
    let (of, flat) = (x.value_type(), [x.value_type().element_count()]);
    let positions = x.reshape(&flat).positions(0).reshape(of.shape());
    let inputs = [
        Input { values: x, initial: 0.beside(x) },
        Input { values: positions, initial: (-1).beside(positions) },
    ];
    let chosen = pool(&inputs, &windows(it, of.rank())?, &|pairs| {
        let keeps = it.scope.inner(Extent::Lifted).run(select, &[pairs[0], pairs[2]])?;
        let keeps =
            *keeps.first().ok_or(Problem::Invalid("the select region must give a result"))?;
        // The padding is never chosen.
        let is_second = pairs[1].less(0) | (!keeps & pairs[3].greater_equal(0));
        Ok(vec![pairs[0].unless(is_second, pairs[2]), pairs[1].unless(is_second, pairs[3])])
    })?[1];
    let (indices, axes) = (
        chosen.reshape(&[chosen.value_type().shape(), &[1.into()]].concat()),
        IndexAxes { collapsed: vec![0], indexed: vec![0], ..IndexAxes::default() },
    );
    Ok(vec![
        initial
            .broadcast(&flat, &[])
            .apply(Op::Scatter { op: ScatterOp::Add, axes: Arc::new(axes) }, &[indices, source])
            .reshape(of.shape()),
    ])
}

/// Takes one element of each input and then another of each, and gives one of each.
type Combine<'a, 'r> = &'a dyn Fn(&[Term<'r>]) -> Terms<'r>;

/// Pads with the initial values. The last axis goes first, so that elements meet in row-major order.
fn pool<'r>(inputs: &[Input<'r>], windows: &[Window], combine: Combine<'_, 'r>) -> Terms<'r> {
    let (low, high) =
        windows.iter().map(|window| (window.padding[0].into(), window.padding[1].into())).unzip();
    let pad = Op::Pad {
        low,
        high,
        interior: windows.iter().map(|window| window.base_dilation - 1).collect(),
    };
    let mut parts: Vec<_> =
        inputs.iter().map(|input| input.values.apply(pad.clone(), &[input.initial])).collect();
    for (axis, &window) in windows.iter().enumerate().rev().filter(|(_, window)| **window != SINGLE)
    {
        parts = slide(combine, parts, axis, window)?;
    }
    Ok(parts)
}

/// Reduces every window along one axis. Windows of 1, 2, 4, ... elements are built by doubling, and
/// those that the size's bits name are joined.
fn slide<'r>(
    combine: Combine<'_, 'r>,
    mut spans: Vec<Term<'r>>,
    axis: usize,
    window: Window,
) -> Terms<'r> {
    let length = |parts: &[Term<'r>]| {
        parts.first().and_then(|&part| extents(part).get(axis).copied()).unwrap_or(0)
    };
    let count =
        length(&spans).saturating_sub((window.size - 1) * window.dilation).div_ceil(window.stride);
    let cut = |parts: &[Term<'r>], start: usize, size: usize, step| -> Vec<_> {
        parts
            .iter()
            .map(|part| part.slice(axis, if size == 0 { 0 } else { start }, size, step))
            .collect()
    };
    let mut joined = Vec::new();
    for width in (0..=window.size.ilog2()).map(|power| 1_usize << power) {
        if width > 1 {
            let shift = width / 2 * window.dilation;
            let size = length(&spans).saturating_sub(shift);
            spans = combine(&[cut(&spans, 0, size, 1), cut(&spans, shift, size, 1)].concat())?;
        }
        if window.size & width != 0 {
            let next = cut(&spans, window.size % width * window.dilation, count, window.stride);
            joined = if joined.is_empty() { next } else { combine(&[joined, next].concat())? };
        }
    }
    Ok(joined)
}
