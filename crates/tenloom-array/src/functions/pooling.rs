//! Maxima and means over sliding windows.

use tenloom_tensor::DType;

use super::windows::{Border, Channels, PerAxis, window_count};
use crate::composite::composite;
use crate::promotion::{fractional, working};
use crate::thread_state::call;
use crate::{Array, Dim, Operand, Padding, Result};

/// Up to this size, a window's elements are combined in one loop.
const LONGEST_DIRECT: usize = 8;

/// The options of [`Array::max_pool`] and [`Array::avg_pool`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct PoolOptions {
    stride: Option<PerAxis>,
    padding: Border,
    channels: Channels,
}

impl PoolOptions {
    /// The distance between windows, by default their size.
    pub fn stride(self, stride: impl Into<PerAxis>) -> Self {
        Self { stride: Some(stride.into()), ..self }
    }

    /// How far windows reach beyond the image, by default not at all.
    pub fn padding(self, padding: impl Into<Border>) -> Self {
        Self { padding: padding.into(), ..self }
    }

    /// The layout of the images, NCHW by default.
    pub fn channels(self, channels: Channels) -> Self {
        Self { channels, ..self }
    }
}

impl Array {
    /// The largest element of each window in each channel of a batch of images. The padding holds the dtype's lowest value.
    #[track_caller]
    pub fn max_pool(&self, window: impl Into<PerAxis>, options: PoolOptions) -> Result<Array> {
        let window = window.into();
        call("max_pool", || {
            composite((window, options), [self], |(window, options), [x]| {
                let lowest = if x.dtype() == DType::Bool { 0.0 } else { f64::NEG_INFINITY };
                let filler = Array::scalar(lowest)?.astype(x.dtype())?;
                pool(x, window, options, filler.into(), |x, y| x.maximum(y))
            })
        })
    }

    /// The mean of each window in each channel of a batch of images. The padding counts as zeros.
    #[track_caller]
    pub fn avg_pool(&self, window: impl Into<PerAxis>, options: PoolOptions) -> Result<Array> {
        let window = window.into();
        call("avg_pool", || {
            composite((window, options), [self], |(window, options), [x]| {
                let dtype = fractional(x.dtype());
                let sums =
                    pool(&x.astype(working(dtype))?, window, options, 0.into(), |x, y| x.add(y))?;
                let sizes = window.resolve(x.rank() - 2)?;
                sums.divide(sizes.iter().map(|&size| size as f64).product::<f64>())?.astype(dtype)
            })
        })
    }
}

type Combine = fn(&Array, &Array) -> Result<Array>;

fn pool(
    images: &Array,
    window: &PerAxis,
    options: &PoolOptions,
    filler: Operand,
    combine: Combine,
) -> Result<Array> {
    let x = options.channels.to_first(images)?;
    let extents = x.dims().split_off(2);
    let sizes = window.resolve_positive(extents.len())?;
    let strides = options.stride.as_ref().unwrap_or(window).resolve_positive(extents.len())?;
    let reaches = Vec::from_iter(sizes.iter().copied().map(Dim::from));
    let amounts = options.padding.amounts(&extents, &reaches, &strides)?;

    let first = if options.channels == Channels::First { 2 } else { 1 };
    let mut x = images.clone();
    if options.padding != Border::Valid {
        let mut paddings = vec![Padding::new(0, 0); 2];
        paddings.splice(
            first..first,
            amounts.iter().map(|[before, after]| Padding::new(before, after)),
        );
        x = x.pad(paddings, filler)?;
    }
    for (number, amounts) in amounts.iter().enumerate() {
        let (shapes, stride) = ([&images.dims()[..], &reaches], strides[number]);
        let count = window_count(&extents[number], amounts, &reaches[number], stride, &shapes)?;
        x = slide(x, first + number, [sizes[number], stride], &count, combine)?;
    }
    Ok(x)
}

/// Combines `count` windows along one axis. A long window is joined from spans of 1, 2, 4, ... elements.
fn slide(
    mut spans: Array,
    axis: usize,
    [size, stride]: [usize; 2],
    count: &Dim,
    combine: Combine,
) -> Result<Array> {
    let (mut width, mut start, mut parts) = (1, 0, Vec::new());
    while size - start > LONGEST_DIRECT * width {
        if (size - start) / width % 2 == 1 {
            parts.push(spans.stepping(axis, start, count, stride)?);
            start += width;
        }
        let length = spans.extent(axis) - width;
        spans = combine(
            &spans.stepping(axis, 0, &length, 1)?,
            &spans.stepping(axis, width, &length, 1)?,
        )?;
        width *= 2;
    }
    let last = spans.stepping(axis, size - width, count, stride)?;
    for start in (start..size - width).step_by(width) {
        parts.push(spans.stepping(axis, start, count, stride)?);
    }
    parts.iter().try_rfold(last, |total, part| combine(part, &total))
}
