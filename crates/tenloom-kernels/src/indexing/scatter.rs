//! Writing at positions that are data.

use tenloom_tensor::{DType, Layout};

use super::totals::{LONGEST_PLAIN_SUM, TABLE_ENTRY_BYTES};
use super::{Addressing, DENSE, INDEXED, INDICES, IndexedAxis};
use crate::loops::{Run, conversion};
use crate::math::totals::{Inexact, Scaled, by_inexact};
use crate::math::{Number, by_number};
use crate::plan::{Bound, BoundPlan, Signature};
use crate::walk::{Axes, by_size, for_each_run, loops_over};
use crate::{Descriptor, Fold, Result, widened};

/// See [`Scheduler::scatter`](crate::schedule::Scheduler::scatter). It runs on one thread, to keep its order.
#[derive(Debug)]
pub(crate) struct Scatter {
    pub(super) addressing: Addressing,
    fold: Option<Fold>,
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
    pub(super) const NAME: &str = "scatter";

    pub(crate) fn new(
        fold: Option<Fold>,
        updates: &Descriptor,
        indices: &Descriptor,
        axes: &[IndexedAxis],
        output: &Descriptor,
    ) -> Result<Self> {
        let (signature, stored) = (Signature::new(Self::NAME, &[], output), output.dtype());
        let dtype = if fold.is_some() { widened(stored) } else { stored };
        if fold.is_some() && by_number!(dtype, _T => false, _ => true) {
            return Err(signature.unsupported(dtype));
        }
        signature.need_dtype(updates, dtype)?;
        let convert = |from, to| {
            conversion(from, to).map(|it| it.run).ok_or_else(|| signature.unsupported(stored))
        };
        let conversions = match dtype == stored {
            true => None,
            false => Some([convert(stored, dtype)?, convert(dtype, stored)?]),
        };
        let tight = Layout::strided(output.shape(), output.layout().strides())?;
        Ok(Self {
            addressing: Addressing::new(&signature, [output, indices, updates], axes)?,
            fold,
            dtype,
            conversions,
            elements: loops_over([output], &output.fastest_first(0..tight.rank())),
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
    pub(super) fn for_each_target(
        &self,
        bound: &Bound,
        size: usize,
        mut apply: impl FnMut(*const u8, isize),
    ) {
        let plan = &self.addressing;
        let steps = plan.loops[0].strides;
        // SAFETY: the indices are bound, and only those of the updates are read.
        for_each_run(&plan.loops, 0..plan.len, |at, run| unsafe {
            let offset = |t: usize, i: usize| at[t] + i as isize * steps[t];
            let update = |i| bound.inputs[0].wrapping_offset(offset(DENSE, i));
            let index = |i| bound.inputs[1].wrapping_offset(offset(INDICES, i));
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
    fn fold_in_place<T: Number>(&self, bound: &Bound, join: impl Fn(T, T) -> T) -> Result<()> {
        let target = bound.output;
        // SAFETY: both addresses lead to elements of bound tensors, whose dtype is `T`.
        self.for_each_target(bound, size_of::<T>(), move |update, offset| unsafe {
            let element = target.wrapping_offset(offset).cast::<T>();
            element.write(join(element.read(), update.cast::<T>().read()))
        });
        Ok(())
    }

    fn add<T: Inexact>(&self, bound: &Bound) -> Result<()> {
        let is_narrow = self.conversions.is_some();
        if !is_narrow && !self.is_crowded(bound)? {
            self.fold_in_place(bound, T::plus)
        } else if !is_narrow && self.copy_bytes() <= self.table_bytes() {
            self.add_in_copy::<T>(bound)
        } else {
            self.total_in_table::<T, T::Sum>(bound)
        }
    }

    fn set(&self, bound: &Bound) {
        let (size, target) = (self.addressing.size, bound.output);
        // SAFETY: both addresses lead to elements of bound tensors, which have this size.
        unsafe {
            by_size!(size, Bytes => self.for_each_target(bound, size_of::<Bytes>(), move |from, to| {
                target.wrapping_offset(to).cast::<Bytes>().write(from.cast::<Bytes>().read())
            }), _ => self.for_each_target(bound, 0, |from, to| from.copy_to_nonoverlapping(target.offset(to), size)))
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

impl BoundPlan for Scatter {
    fn run_bound(&self, bound: &Bound) -> Result<()> {
        let (dtype, is_narrow) = (self.dtype, self.conversions.is_some());
        match self.fold {
            _ if self.addressing.len == 0 => Ok(()),
            None => {
                self.set(bound);
                Ok(())
            }
            Some(Fold::Sum) if dtype.is_inexact() => {
                by_inexact!(dtype, T => self.add::<T>(bound), _ => Ok(()))
            }
            Some(Fold::Product) if dtype == DType::F32 && is_narrow => {
                self.total_in_table::<f32, Scaled<f32>>(bound)
            }
            Some(Fold::Product) if dtype.is_inexact() => {
                by_inexact!(dtype, T => self.multiply::<T>(bound), _ => Ok(()))
            }
            Some(fold) if is_narrow => by_number!(dtype, T => {
                self.fold_in_table::<T, T>(bound, |x| x, |x, y| fold.apply(x, y), |x| x)
            }, _ => Ok(())),
            // Wrapping sums have the same bits with a sign and without.
            Some(Fold::Sum) => self.fold_in_place(bound, u64::plus),
            Some(fold) => {
                by_number!(dtype, T => self.fold_in_place::<T>(bound, |x, y| fold.apply(x, y)), _ => Ok(()))
            }
        }
    }

    fn workspace_bytes(&self) -> usize {
        let may_be_crowded = self.fold == Some(Fold::Sum)
            && self.dtype.is_inexact()
            && self.addressing.len > LONGEST_PLAIN_SUM;
        match self.conversions {
            Some(_) => self.table_bytes(),
            None if may_be_crowded => self.copy_bytes().min(self.table_bytes()),
            None => 0,
        }
    }
}
