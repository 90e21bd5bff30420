//! Writing at positions that are data.

use tenloom_ops::{BinaryOp, IndexAxes, ScatterOp};
use tenloom_schedule::{BufferView, Combining};
use tenloom_tensor::{DType, Layout};

use super::totals::{LONGEST_PLAIN_SUM, TABLE_ENTRY_BYTES};
use super::{Addressing, DENSE, INDEXED, INDICES};
use crate::executor::{Addresses, OpKernel};
use crate::simd::loops::{Run, conversion, widened};
use crate::simd::math::totals::{Inexact, Scaled, by_inexact};
use crate::simd::math::{Number, by_number};
use crate::strides::{Axes, by_size, fastest_first, for_each_run, loops_over};
use crate::{Error, Result};

/// Updates elements of a target in the row-major order of the updates, on one thread. Updates that are combined have
/// the target's [`widened`] dtype, and each element of a narrow target is rounded once.
#[derive(Debug)]
pub(crate) struct Scatter {
    pub(super) addressing: Addressing,
    combiner: Option<BinaryOp>,
    /// The dtype of the updates.
    dtype: DType,
    /// The loops from the target's dtype to that of the updates and back, if the two differ.
    pub(super) conversions: Option<[Run; 2]>,
    /// The loops over all elements of the target.
    pub(super) elements: Axes<1>,
    /// The bytes that the target spans, and how many of those lie before its first element.
    span: usize,
    pub(super) bytes_before: usize,
}

impl Scatter {
    /// The views are the target, the indices and the updates of a verified step.
    pub(crate) fn new(op: ScatterOp, axes: &IndexAxes, views: [&BufferView; 3]) -> Result<Self> {
        let ([output, _, updates], combiner, plan) = (views, op.combiner(), op.info().name);
        let stored = output.dtype;
        let dtype = if combiner.is_some() { widened(stored) } else { stored };
        if updates.dtype != dtype {
            return Err(Error::DType { plan, found: updates.dtype, needed: dtype });
        }
        let convert = |from, to| {
            conversion(from, to).map(|it| it.run).ok_or(Error::Unsupported { plan, dtype })
        };
        let conversions = match dtype == stored {
            true => None,
            false => Some([convert(stored, dtype)?, convert(dtype, stored)?]),
        };
        let tight = Layout::strided(output.shape(), output.layout.strides())?;
        Ok(Self {
            addressing: Addressing::new(axes, views)?,
            combiner,
            dtype,
            conversions,
            elements: loops_over([output], &fastest_first(output, 0..tight.rank())),
            span: tight.byte_span(stored)?,
            bytes_before: tight.offset() * stored.size(),
        })
    }

    /// The room for a copy of the target with twice the digits.
    pub(super) fn copy_bytes(&self) -> usize {
        self.span.saturating_mul(2)
    }

    /// The room for a table of the elements that get updates.
    fn table_bytes(&self) -> usize {
        self.addressing.len.saturating_mul(TABLE_ENTRY_BYTES)
    }

    /// Calls `apply(update, offset)` for each update that is in range, with the offset in bytes of its
    /// element in the target. Tensors with a stride of `size` get faster loops.
    #[inline(always)]
    pub(super) unsafe fn for_each_target(
        &self,
        addresses: Addresses<'_>,
        size: usize,
        mut apply: impl FnMut(*const u8, isize),
    ) {
        let plan = &self.addressing;
        let steps = plan.loops[0].strides;
        // SAFETY: the indices are bound, and only those of the updates are read.
        for_each_run(&plan.loops, 0..plan.len, |at, run| unsafe {
            let offset = |t: usize, i: usize| at[t] + i as isize * steps[t];
            let update = |i| addresses.input(1).wrapping_offset(offset(DENSE, i));
            let index = |i| addresses.input(0).wrapping_offset(offset(INDICES, i));
            if let Some(window) = (steps[INDICES] == 0).then(|| plan.inside(index(0))).flatten() {
                let (from, to) = (update(0), at[INDEXED] + window);
                let mut row = |[from_step, to_step]: [isize; 2]| {
                    for i in 0..run.len() as isize {
                        let update = from.wrapping_offset(i.wrapping_mul(from_step));
                        apply(update, to.wrapping_add(i.wrapping_mul(to_step)));
                    }
                };
                let (own, contiguous) = ([steps[DENSE], steps[INDEXED]], [size as isize; 2]);
                return if own == contiguous { row(contiguous) } else { row(own) };
            }
            let mut done = 0;
            // The common case gets a loop whose state stays in registers.
            if let [c] = plan.components[..]
                && c.window <= c.extent
            {
                let first = (update(0), index(0).wrapping_offset(c.offset), at[INDEXED]);
                let (last, len) = ((c.extent - c.window) as u64, run.len());
                let contiguous = [size as isize, size_of::<u64>() as isize, 0];
                done = match steps == contiguous && c.stride == size as isize {
                    true => while_inside(first, contiguous, (last, size as isize), len, &mut apply),
                    false => while_inside(first, steps, (last, c.stride), len, &mut apply),
                };
            }
            for i in done..run.len() {
                if let Some(window) =
                    plan.inside(index(i)).or_else(|| plan.partly_inside(index(i), run.start + i))
                {
                    apply(update(i), offset(INDEXED, i).wrapping_add(window));
                }
            }
        });
    }

    /// `T` must be the dtype of both tensors.
    unsafe fn combine_in_place<T: Number>(
        &self,
        addresses: Addresses<'_>,
        join: impl Fn(T, T) -> T,
    ) -> Result<()> {
        let target = addresses.output();
        // SAFETY: both addresses lead to elements of bound tensors, whose dtype is `T`.
        unsafe {
            self.for_each_target(addresses, size_of::<T>(), move |update, offset| {
                let element = target.wrapping_offset(offset).cast::<T>();
                element.write(join(element.read(), update.cast::<T>().read()))
            });
        }
        Ok(())
    }

    unsafe fn add<T: Inexact>(&self, addresses: Addresses<'_>) -> Result<()> {
        let is_narrow = self.conversions.is_some();
        // SAFETY: passed on to the caller.
        unsafe {
            if !is_narrow && !self.is_crowded(addresses)? {
                self.combine_in_place(addresses, T::plus)
            } else if !is_narrow && self.copy_bytes() <= self.table_bytes() {
                self.add_in_copy::<T>(addresses)
            } else {
                self.total_in_table::<T, T::Sum>(addresses)
            }
        }
    }

    unsafe fn set(&self, addresses: Addresses<'_>) {
        let (size, target) = (self.addressing.size, addresses.output());
        // SAFETY: both addresses lead to elements of bound tensors, which have this size.
        unsafe {
            by_size!(size, Bytes => self.for_each_target(addresses, size_of::<Bytes>(), move |from, to| {
                target.wrapping_offset(to).cast::<Bytes>().write(from.cast::<Bytes>().read())
            }), _ => self.for_each_target(addresses, 0, |from, to| from.copy_to_nonoverlapping(target.offset(to), size)))
        }
    }
}

/// Applies up to `len` updates whose indices have one component, and returns how many came before the
/// first whose position is beyond `last`. It starts from an update, its position and an offset in the
/// target, which advance by `steps`. Positions are `stride` bytes apart in the target.
///
/// # Safety
///
/// All `len` positions must be readable.
#[inline(always)]
unsafe fn while_inside(
    (updates, positions, first): (*const u8, *const u8, isize),
    steps: [isize; 3],
    (last, stride): (u64, isize),
    len: usize,
    apply: &mut impl FnMut(*const u8, isize),
) -> usize {
    for i in 0..len {
        let moved = |tensor: usize| steps[tensor].wrapping_mul(i as isize);
        // SAFETY: passed on to the caller.
        let position = unsafe { positions.wrapping_offset(moved(INDICES)).cast::<u64>().read() };
        if position > last {
            return i;
        }
        let row = first.wrapping_add((position as isize).wrapping_mul(stride));
        apply(updates.wrapping_offset(moved(DENSE)), row.wrapping_add(moved(INDEXED)));
    }
    len
}

impl OpKernel for Scatter {
    unsafe fn run(&self, addresses: Addresses<'_>) -> Result<()> {
        let (dtype, is_narrow) = (self.dtype, self.conversions.is_some());
        // SAFETY: passed on to the caller, and each `T` is the dtype of the updates.
        unsafe {
            match self.combiner {
                _ if self.addressing.len == 0 => Ok(()),
                None => {
                    self.set(addresses);
                    Ok(())
                }
                Some(BinaryOp::Add) if dtype.is_inexact() => {
                    by_inexact!(dtype, T => self.add::<T>(addresses), _ => Ok(()))
                }
                Some(BinaryOp::Mul) if dtype == DType::F32 && is_narrow => {
                    self.total_in_table::<f32, Scaled<f32>>(addresses)
                }
                Some(BinaryOp::Mul) if dtype.is_inexact() => {
                    by_inexact!(dtype, T => self.multiply::<T>(addresses), _ => Ok(()))
                }
                Some(op) if is_narrow => by_number!(dtype, T => {
                    self.combine_in_table::<T, T>(addresses, |x| x, |x, y| x.combine(op, y), |x| x)
                }, _ => Ok(())),
                // Wrapping sums have the same bits with a sign and without.
                Some(BinaryOp::Add) => self.combine_in_place(addresses, u64::plus),
                Some(op) => {
                    by_number!(dtype, T => self.combine_in_place::<T>(addresses, |x, y| x.combine(op, y)), _ => Ok(()))
                }
            }
        }
    }

    fn workspace_bytes(&self) -> usize {
        let may_be_crowded = self.combiner == Some(BinaryOp::Add)
            && self.dtype.is_inexact()
            && self.addressing.len > LONGEST_PLAIN_SUM;
        match self.conversions {
            Some(_) => self.table_bytes(),
            None if may_be_crowded => self.copy_bytes().min(self.table_bytes()),
            None => 0,
        }
    }
}
