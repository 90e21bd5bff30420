//! Convolutions, whose axes are put in the order that the core op takes.

use tenloom_ops::{DimExpr, Op, Term, Window};
use tenloom_tensor::DType;

use super::structure::product_dtype;
use super::{Terms, Use};
use crate::error::{Outcome, ensure};
use crate::syntax::CONVOLUTION_FIELDS;

pub(super) fn apply<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let (operands @ [image, kernel], result) = (it.exactly()?, it.op.result_type()?);
    let [image_axes, kernel_axes, result_axes] =
        CONVOLUTION_FIELDS.map(|[first, second, spatial]| {
            let leading = vec![it.op.integer(first, None)?, it.op.integer(second, None)?];
            let axes: Vec<usize> = [leading, it.op.integers(spatial)?].concat();
            let mut sorted = axes.clone();
            sorted.sort_unstable();
            let is_order = sorted.into_iter().eq(0..result.rank());
            ensure(is_order, "the dimension numbers must name each axis once").map(|()| axes)
        });
    let are_alike = operands.iter().all(|operand| operand.rank() == result.rank());
    ensure(are_alike, "the operands must have the result's rank")?;
    let dtype = product_dtype([image.dtype(), kernel.dtype(), result.dtype()]);
    let dtype = if dtype == DType::Bool { DType::I32 } else { dtype };
    let image = image.convert(dtype).transpose(&image_axes?);
    let kernel = kernel.convert(dtype).transpose(&kernel_axes?);
    it.scope.recorder.take_failure()?;
    let windows = windows(it, &image.shape()[2..], &kernel.shape()[2..])?;

    let reversal = it.op.integers::<u8>("window_reversal")?;
    let reversed = (2..).zip(reversal).filter(|&(_, flag)| flag != 0);
    let kernel = reversed.fold(kernel, |kernel, (axis, _)| kernel.reversed(axis));

    let [of_batch, of_features]: [Outcome<usize>; 2] =
        ["batch_group_count", "feature_group_count"].map(|name| it.op.integer(name, Some(1)));
    let (image, groups) = match (of_batch?, of_features?) {
        (1, groups @ 1..) => (in_groups(image, 1, groups), groups),
        (groups @ 1.., 1) => (in_groups(image, 0, groups).swapped(0, 1), groups),
        _ => {
            return Err(crate::Problem::Invalid(
                "one group count must be 1, and the other positive",
            )
            .into());
        }
    };
    let sums = image.apply(Op::Convolution { windows }, &[in_groups(kernel, 0, groups)]).merged(1);
    let mut order = Vec::from_iter(0..result.rank());
    result_axes?.into_iter().enumerate().for_each(|(role, axis)| order[axis] = role);
    Ok(vec![sums.transpose(&order).convert(result.dtype())])
}

fn in_groups(x: Term<'_>, axis: usize, groups: usize) -> Term<'_> {
    let extent = x.shape().get(axis).cloned().unwrap_or(0.into());
    x.split(axis, [groups.into(), extent.floor_div(groups)])
}

/// For an image and a kernel with these spatial extents.
fn windows(it: &Use<'_, '_>, image: &[DimExpr], kernel: &[DimExpr]) -> Outcome<Vec<Window>> {
    const WHOLE: &str = "a window's attributes must cover each spatial axis";
    let list = |name| {
        let given = it.op.integers::<i64>(name)?;
        let all = if given.is_empty() { vec![1; image.len()] } else { given };
        ensure(all.len() == image.len(), WHOLE).map(|()| all)
    };
    let steps = [list("window_strides")?, list("rhs_dilation")?, list("lhs_dilation")?];
    ensure(steps.iter().flatten().all(|&step| step > 0), "strides and dilations must be positive")?;
    let given = it.op.sizes("padding")?;
    let padding = if given.is_empty() { vec![0.into(); 2 * image.len()] } else { given };
    ensure(padding.len() == 2 * image.len(), WHOLE)?;
    let window = |axis: usize| {
        let [stride, dilation, image_dilation] = steps.each_ref().map(|all| all[axis] as usize);
        let dilated = |extent: &DimExpr, step: usize| ((extent - 1) * step + 1).maximum(0);
        let padded =
            dilated(&image[axis], image_dilation) + &padding[2 * axis] + &padding[2 * axis + 1];
        let count = (&padded - dilated(&kernel[axis], dilation)).floor_div(stride) + 1;
        let count = if padded == 0.into() { padded } else { count.maximum(0) };
        Window { count, padding: padding[2 * axis].clone(), stride, dilation, image_dilation }
    };
    Ok((0..image.len()).map(window).collect())
}
