//! A convolution as products.
//!
//! The windows are a view of the image whose axes overlap in memory, so a product packs straight from the image and
//! nothing is unfolded. A dilated image is never spread out: the results that meet its elements in the same way form a
//! *phase*, and each phase is a product of its own.

mod depthwise;
mod phases;

use tenloom_ops::Window;
use tenloom_schedule::{BufferView, Builder};
use tenloom_tensor::Layout;

use self::phases::{Phase, Progression, phases};
use crate::Result;

/// The result is not empty.
pub(super) fn convolution(
    builder: &mut Builder<'_>,
    windows: &[Window],
    [image, kernel]: [&BufferView; 2],
    shape: &[usize],
) -> Result<BufferView> {
    let (dtype, working) = (image.dtype, builder.target().widened(image.dtype));
    let of_axis = |(axis, window)| phases(window, shape[axis], kernel.shape()[axis]);
    let mut phases =
        (Window::FIRST_AXIS..).zip(windows).map(of_axis).collect::<Result<Vec<_>>>()?;
    // Border steps cost a product a pass over its kernel each, but cost a depthwise loop less than padding does.
    if depthwise::has_few_taps(kernel.shape()) {
        for (phases, &extent) in phases.iter_mut().zip(&image.shape()[Window::FIRST_AXIS..]) {
            *phases = phases.iter().flat_map(|phase| phase.clipped(extent)).collect();
        }
    }
    if image.layout.is_empty() || phases.iter().any(Vec::is_empty) {
        let zero = builder.zero(dtype)?;
        return Ok(builder.filled(dtype, shape, &zero)?);
    }
    let order = result_order(image, kernel);
    let (mut image, mut kernel) = (image.clone(), kernel.clone());
    if !builder.target().multiplies_narrow_factors() {
        (image, kernel) = (builder.widen(&image)?, builder.widen(&kernel)?);
    }
    let (image, origin) = padded(builder, &image, &phases, &order)?;

    let output = builder.scratch_in_order(working, shape, &order)?;
    let covered = |phases: &Vec<Phase>| phases.iter().map(|it| it.results.count).sum::<usize>();
    if !phases.iter().map(covered).eq(shape[Window::FIRST_AXIS..].iter().copied()) {
        let zero = builder.zero(working)?;
        builder.assign(&output, &zero)?;
    }
    let combinations = phases.iter().fold(vec![Vec::new()], |earlier, own| {
        earlier.iter().flat_map(|head| own.iter().map(|&it| [&head[..], &[it]].concat())).collect()
    });
    for phase in combinations {
        multiply(builder, &phase, &origin, [&image, &kernel, &output])?;
    }
    Ok(builder.convert(&output, dtype)?)
}

/// The axes that vary fastest in the result: its channels if the image has those last, or with one channel the kernel.
fn result_order(image: &BufferView, kernel: &BufferView) -> Vec<usize> {
    let fastest = |x: &BufferView| {
        let long = (0..x.rank()).filter(|&axis| x.shape()[axis] > 1);
        long.min_by_key(|&axis| x.strides()[axis].unsigned_abs())
    };
    let has_channels_last = match image.shape()[1..Window::FIRST_AXIS] {
        [1, 1] => fastest(kernel) == Some(1),
        _ => matches!(fastest(image), Some(1 | 2)),
    };
    if has_channels_last { vec![2, 1] } else { Vec::new() }
}

/// The image with the zeros that the phases read around it, and for each spatial axis the index at which it starts.
fn padded(
    builder: &mut Builder<'_>,
    image: &BufferView,
    phases: &[Vec<Phase>],
    order: &[usize],
) -> Result<(BufferView, Vec<i128>)> {
    let read = Vec::from_iter(phases.iter().map(|phases| {
        let start = phases.iter().map(|phase| phase.start).min().unwrap_or(0);
        start..phases.iter().map(Phase::end).max().unwrap_or(0)
    }));
    let extents = || read.iter().zip(&image.shape()[Window::FIRST_AXIS..]);
    if extents().all(|(read, &extent)| read.start >= 0 && read.end <= extent as i128) {
        return Ok((image.clone(), vec![0; phases.len()]));
    }
    let lengths = read.iter().map(|it| usize::try_from(it.end - it.start).unwrap_or(usize::MAX));
    let shape = Vec::from_iter(image.shape()[..Window::FIRST_AXIS].iter().copied().chain(lengths));
    let whole = builder.scratch_in_order(image.dtype, &shape, order)?;
    let (mut from, mut to, zero) = (image.clone(), whole.clone(), builder.zero(image.dtype)?);
    for (axis, (read, &extent)) in (Window::FIRST_AXIS..).zip(extents()) {
        let [start, end] = [read.start, read.end].map(|end| end.clamp(0, extent as i128));
        let (place, count) =
            ((start.clamp(read.start, read.end) - read.start) as usize, (end - start) as usize);
        for border in [0..place, place + count..shape[axis]] {
            builder.assign(&to.narrow(axis, border.start, border.len(), 1)?, &zero)?;
        }
        (from, to) =
            (from.narrow(axis, start as usize, count, 1)?, to.narrow(axis, place, count, 1)?);
    }
    builder.copy(&from, &to)?;
    Ok((whole, read.iter().map(|read| read.start).collect()))
}

/// Adds the product of one phase. Its axes are the result's, the inputs, and the kernel's spatial ones.
fn multiply(
    builder: &mut Builder<'_>,
    phase: &[Phase],
    origin: &[i128],
    [image, kernel, output]: [&BufferView; 3],
) -> Result<()> {
    let (mut image, mut kernel, mut output) = (image.clone(), kernel.clone(), output.clone());
    for (axis, (phase, origin)) in (Window::FIRST_AXIS..).zip(phase.iter().zip(origin)) {
        let length = (phase.end() - phase.start) as usize;
        image = image.narrow(axis, (phase.start - origin) as usize, length, 1)?;
        (kernel, output) = (phase.taps.of(&kernel, axis)?, phase.results.of(&output, axis)?);
    }
    let shape = [output.shape(), &kernel.shape()[2..]].concat();
    let along = |progression: fn(&Phase) -> Progression| {
        phase
            .iter()
            .map(progression)
            .zip(&image.strides()[Window::FIRST_AXIS..])
            .map(|(it, &stride)| if it.count > 1 { it.image_step as isize * stride } else { 0 })
    };
    let [batch, group, input] = [0, 1, 2].map(|axis| image.strides()[axis]);
    let strides = [batch, group, 0].into_iter().chain(along(|it| it.results));
    let strides = Vec::from_iter(strides.chain([input]).chain(along(|it| it.taps)));
    let windows = image.with_layout(Layout::new(&shape, &strides, image.layout.offset())?);
    let kernel_axes = Vec::from_iter([1, 2].into_iter().chain(output.rank()..shape.len()));
    let factors = [windows, kernel.spread(&kernel_axes, &shape)?];
    match depthwise::Unrolled::new(builder.target(), &factors, &output)? {
        Some(unrolled) => unrolled.add_to(builder),
        None => Ok(builder.product(factors.map(Into::into), &output)?),
    }
}
