//! One elementwise op on a few elements, which needs no schedule.

use tenloom_ops::{Op, UnaryOp};
use tenloom_tensor::{DType, Layout, Tensor};

use super::functions::{exact_loop, mirrored};
use crate::simd::loops::{Loop, MAX_INPUTS, Tiles};

const MOST_ELEMENTS: usize = 1024;

/// Computes an elementwise op at once. Gives `None` unless the inputs are small, row-major, of one shape, and of
/// a dtype that the op has a loop of its own for.
#[inline]
pub fn apply_directly(op: &Op, inputs: &[&Tensor]) -> Option<Tensor> {
    let (body, tiles, layout) = direct_loop(op, inputs)?;
    let mut output = Tensor::zeros_in(body.output, layout.clone()).ok()?;
    // SAFETY: each tensor is that many consecutive elements of the loop's dtype, and the output is new.
    unsafe { (body.run)(tiles, output.as_mut_ptr().ok()?, layout.len()) };
    Some(output)
}

/// As [`apply_directly`], into a tensor that is like the result and shares its memory with no other. Gives
/// whether it did.
#[inline]
pub fn apply_directly_into(op: &Op, inputs: &[&Tensor], output: &mut Tensor) -> bool {
    let Some((body, tiles, layout)) = direct_loop(op, inputs) else { return false };
    let fits = output.dtype() == body.output && output.layout().is_like(layout);
    // SAFETY: as above, and no input can have the output's memory.
    fits && output.as_mut_ptr().map(|to| unsafe { (body.run)(tiles, to, layout.len()) }).is_ok()
}

#[inline(always)]
fn direct_loop<'a>(op: &Op, inputs: &[&'a Tensor]) -> Option<(Loop, Tiles, &'a Layout)> {
    let last = inputs.last()?;
    let (layout, dtype) = (last.layout(), last.dtype());
    let mirrored = mirrored(op);
    let body = exact_loop(mirrored.as_ref().unwrap_or(op), dtype)?;
    // There are loops for more dtypes than ops take, but every op that has a loop for floats takes them.
    let is_accepted = matches!(dtype, DType::F32 | DType::F64) || op.info().accepts.contains(dtype);
    let is_view = matches!(op, Op::Unary(UnaryOp::Real | UnaryOp::Imag));
    let is_plain = layout.offset() == 0 && layout.is_row_major() && layout.convention().is_none();
    let is_small = layout.len() <= MOST_ELEMENTS;
    if !is_accepted || is_view || !is_plain || !is_small || inputs.len() != body.inputs.len() {
        return None;
    }
    let mut tiles = [std::ptr::null(); MAX_INPUTS];
    for ((tile, input), &dtype) in tiles.iter_mut().zip(inputs).zip(body.inputs) {
        if input.dtype() != dtype || !input.layout().is_like(layout) {
            return None;
        }
        *tile = input.as_ptr().ok()?;
    }
    if mirrored.is_some() {
        tiles.swap(0, 1);
    }
    Some((body, tiles, layout))
}
