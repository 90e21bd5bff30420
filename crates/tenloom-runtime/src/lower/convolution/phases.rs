//! Which elements of an image meet which of a kernel, along one axis.

use std::ops::Range;

use tenloom_ops::Window;
use tenloom_program::Sizes;
use tenloom_schedule::BufferView;

use crate::Result;

/// Evenly spaced indices along an axis of the result or of the kernel, and the step that each takes in the image.
#[derive(Clone, Copy)]
pub(super) struct Progression {
    first: usize,
    pub count: usize,
    step: usize,
    pub image_step: usize,
}

impl Progression {
    /// All indices from `first` on that lie a multiple of `spacing` apart, if neighbours lie `distance` apart.
    fn new(first: usize, extent: usize, distance: usize, spacing: usize) -> Self {
        let common = gcd(distance, spacing);
        let step = spacing / common;
        Self { first, count: (extent - first).div_ceil(step), step, image_step: distance / common }
    }

    pub(super) fn of(self, view: &BufferView, axis: usize) -> Result<BufferView> {
        Ok(view.narrow(axis, self.first, self.count, self.step)?)
    }

    fn part(self, range: Range<usize>) -> Self {
        Self { first: self.first + range.start * self.step, count: range.len(), ..self }
    }

    fn reach(self) -> i128 {
        (self.count as i128 - 1) * self.image_step as i128
    }
}

/// Along one axis, some results and the elements of the kernel that they use.
#[derive(Clone, Copy)]
pub(super) struct Phase {
    pub results: Progression,
    pub taps: Progression,
    /// The index in the image that the first of each meets. It may lie outside.
    pub start: i128,
}

impl Phase {
    pub(super) fn end(&self) -> i128 {
        self.start + self.results.reach() + self.taps.reach() + 1
    }

    /// Divides the results into runs that meet an image of this extent with the same taps, and keeps only those taps.
    pub(super) fn clipped(self, extent: usize) -> impl Iterator<Item = Self> {
        let Self { results, taps, start } = self;
        let below = |bound: i128, from: i128, all: Progression| {
            let step = all.image_step as i128;
            ((bound - from + step - 1) / step).clamp(0, all.count as i128) as usize
        };
        let mut next = 0;
        let runs = std::iter::from_fn(move || {
            let (first, from) = (next, start + next as i128 * results.image_step as i128);
            let inside = below(0, from, taps)..below(extent as i128, from, taps);
            // The run ends where an earlier tap enters the image, or the last one leaves it.
            let crossing = |taps_before: usize, bound: i128| match taps_before.checked_sub(1) {
                Some(tap) => below(bound, start + tap as i128 * taps.image_step as i128, results),
                None => results.count,
            };
            next = crossing(inside.start, 0).min(crossing(inside.end, extent as i128));
            let start = from + inside.start as i128 * taps.image_step as i128;
            (first < results.count).then(|| Self {
                results: results.part(first..next),
                taps: taps.part(inside),
                start,
            })
        });
        runs.filter(|run| run.taps.count > 0)
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

pub(super) fn phases(window: &Window, count: usize, kernel: usize) -> Result<Vec<Phase>> {
    let &Window { stride, dilation, image_dilation: spacing, .. } = window;
    let padding = i128::from(Sizes::default().value(&window.padding)?);
    let firsts = |extent: usize, distance| 0..extent.min(spacing / gcd(distance, spacing));
    let phase = |result: usize, tap: usize| {
        let position = result as i128 * stride as i128 + tap as i128 * dilation as i128 - padding;
        (position % spacing as i128 == 0).then(|| Phase {
            results: Progression::new(result, count, stride, spacing),
            taps: Progression::new(tap, kernel, dilation, spacing),
            start: position / spacing as i128,
        })
    };
    let found = firsts(count, stride)
        .filter_map(|result| firsts(kernel, dilation).find_map(|tap| phase(result, tap)));
    Ok(found.collect())
}
