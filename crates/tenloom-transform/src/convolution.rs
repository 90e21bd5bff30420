//! The transposes and the batching of a convolution, each of which is another convolution.

use tenloom_ops::{Batched, DimExpr, Op, Term, Window};

fn convolve<'a>(image: Term<'a>, kernel: Term<'a>, windows: Vec<Window>) -> Term<'a> {
    image.apply(Op::Convolution { windows }, &[kernel])
}

pub(crate) fn image_cotangent<'a>(
    windows: &[Window],
    image: &[DimExpr],
    kernel: Term<'a>,
    cotangent: Term<'a>,
) -> Term<'a> {
    let axes = windows
        .iter()
        .zip(&image[Window::FIRST_AXIS..])
        .zip(kernel.shape().into_iter().skip(Window::FIRST_AXIS));
    let windows = axes.map(|((window, image), kernel)| window.transposed_in_image(image, &kernel));
    let reversed =
        kernel.apply(Op::Reverse { axes: (Window::FIRST_AXIS..image.len()).collect() }, &[]);
    convolve(cotangent, reversed.swapped(1, 2), windows.collect()).reshape(image)
}

/// The batch is summed over, so it takes the place of the inputs.
pub(crate) fn kernel_cotangent<'a>(
    windows: &[Window],
    image: Term<'a>,
    kernel: &[DimExpr],
    cotangent: Term<'a>,
) -> Term<'a> {
    let axes = windows.iter().zip(&kernel[Window::FIRST_AXIS..]);
    let windows = axes.map(|(window, extent)| window.transposed_in_kernel(extent)).collect();
    convolve(image.swapped(0, 2), cotangent.with_axis_moved(0, 2), windows)
        .with_axis_moved(0, 2)
        .reshape(kernel)
}

/// The examples join the batch, the outputs or the groups.
pub(crate) fn batched<'a>(windows: &[Window], image: Batched<'a>, kernel: Batched<'a>) -> Term<'a> {
    let joined = |x: Term<'a>, axis: usize| x.with_axis_moved(0, axis).merged(axis);
    let (x, w) = (image.term, kernel.term);
    let (x, w, axis, extents) = match (image.is_batched, kernel.is_batched) {
        (true, false) => (joined(x, 0), w, 0, [x.shape()[0].clone(), x.shape()[1].clone()]),
        (false, _) => (x, joined(w, 1), 2, [w.shape()[0].clone(), w.shape()[2].clone()]),
        _ => (joined(x, 1), joined(w, 0), 1, [w.shape()[0].clone(), w.shape()[1].clone()]),
    };
    convolve(x, w, windows.into()).split(axis, extents).with_axis_moved(axis, 0)
}
