//! Writing at positions that are data.

use std::ops::Range;

use tenloom_ops::{BinaryOp, IndexAxes, ScatterOp};
use tenloom_schedule::{BufferView, Combining};
use tenloom_tensor::{DType, Layout};

use super::totals::{LONGEST_PLAIN_SUM, TABLE_ENTRY_BYTES};
use super::{Addressing, DENSE, INDEXED, INDICES};
use crate::executor::parallel::{for_each_range, share, threads_for};
use crate::executor::{Addresses, OpKernel};
use crate::simd::isa::{run_inlined, vectorized};
use crate::simd::loops::{Run, conversion, widened};
use crate::simd::math::totals::{Inexact, Scaled, by_inexact};
use crate::simd::math::{Number, by_number};
use crate::strides::{Axes, by_size, fastest_first, for_each_run, loops_over};
use crate::{Error, Result};

/// A window of this many elements is worth a vector loop, and worth reading its index on every thread.
const LONG_WINDOW: usize = 16;

/// The updates that one task applies: those of some numbers whose windows start at some offsets.
pub(super) struct Part {
    pub updates: Range<usize>,
    pub windows: Range<isize>,
}

/// Updates each element of a target in the row-major order of the updates, unless they are added. Updates that are
/// combined have the target's [`widened`] dtype, and each element of a narrow target is rounded once.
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

    pub(super) fn whole(&self) -> Part {
        Part { updates: 0..self.addressing.len, windows: isize::MIN..isize::MAX }
    }

    /// Runs `task` on parts that update different elements, so that each element's updates keep their order.
    fn for_each_part(&self, task: &(dyn Fn(Part) + Sync)) -> Result<()> {
        let (plan, work) = (&self.addressing, self.work());
        let (inner, outer) = (plan.loops[0], plan.loops[plan.loops.len() - 1]);
        let threads = if plan.has_overlapping_windows() { 1 } else { threads_for(work) };
        if threads > 1 && outer.strides[INDEXED] != 0 {
            let each = plan.len / outer.extent;
            return for_each_range(outer.extent, work, &|steps| {
                task(Part { updates: steps.start * each..steps.end * each, ..self.whole() });
                Ok(())
            });
        }
        let parts = if plan.has_windows() && inner.extent >= LONG_WINDOW { threads } else { 1 };
        let reach = |sign: isize| {
            plan.components
                .iter()
                .map(|it| (sign * it.stride).max(0) * (it.extent as isize - 1))
                .sum::<isize>()
        };
        for_each_range(parts, work, &|own| {
            let bound = |part| {
                share((reach(1) + reach(-1) + 1).max(0) as usize, part, parts).start as isize
                    - reach(-1)
            };
            task(if parts == 1 {
                self.whole()
            } else {
                Part { windows: bound(own.start)..bound(own.end), ..self.whole() }
            });
            Ok(())
        })
    }

    /// Calls `apply(update, offset)` for each of a part's updates that is in range, with the offset in bytes of its
    /// element in the target. Tensors with a stride of `size` get faster loops, and `apply_to_row` takes long runs of those.
    #[inline(always)]
    pub(super) unsafe fn for_each_target(
        &self,
        addresses: Addresses<'_>,
        (part, size): (Part, usize),
        mut apply: impl FnMut(*const u8, isize),
        apply_to_row: Option<unsafe fn(*const u8, *mut u8, usize)>,
    ) {
        let plan = &self.addressing;
        let steps = plan.loops[0].strides;
        // SAFETY: the indices are bound, and only those of the updates are read.
        for_each_run(&plan.loops, part.updates, move |at, run| unsafe {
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
                return match apply_to_row {
                    _ if !part.windows.contains(&window) => {}
                    Some(apply) if own == contiguous && run.len() >= LONG_WINDOW => {
                        apply(from, addresses.output().offset(to), run.len())
                    }
                    _ if own == contiguous => row(contiguous),
                    _ => row(own),
                };
            }
            let mut done = 0;
            // The common case gets a loop whose state stays in registers.
            if let [c] = plan.components[..]
                && c.window <= c.extent
            {
                let first = (update(0), index(0).wrapping_offset(c.offset), at[INDEXED]);
                let (last, len) = ((c.extent - c.window) as u64, run.len());
                done = match plan.index_dtype.size() {
                    4 if last > i32::MAX as u64 => 0,
                    4 => while_inside::<u32>(first, steps, (last, c.stride), len, &mut apply),
                    _ => while_inside::<u64>(first, steps, (last, c.stride), len, &mut apply),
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

    /// `T` must be the dtype of both tensors, and `apply_to_row` do for many elements what `join` does for one.
    unsafe fn combine_in_place<T: Number>(
        &self,
        addresses: Addresses<'_>,
        join: impl Fn(T, T) -> T + Copy + Sync,
        apply_to_row: Option<unsafe fn(*const u8, *mut u8, usize)>,
    ) -> Result<()> {
        // SAFETY: both addresses lead to elements of bound tensors, whose dtype is `T`. No other task updates them.
        self.for_each_part(&|part| unsafe {
            let target = addresses.output();
            let apply = move |update: *const u8, offset| {
                let element = target.wrapping_offset(offset).cast::<T>();
                element.write(join(element.read(), update.cast::<T>().read()))
            };
            self.for_each_target(addresses, (part, size_of::<T>()), apply, apply_to_row);
        })
    }

    unsafe fn add<T: Inexact>(&self, addresses: Addresses<'_>) -> Result<()> {
        let is_narrow = self.conversions.is_some();
        // SAFETY: passed on to the caller.
        unsafe {
            if !is_narrow && !self.is_crowded(addresses)? {
                self.combine_in_place(addresses, T::plus, Some(add_row::<T>))
            } else if !is_narrow && self.copy_bytes() <= self.table_bytes() {
                self.add_in_copies::<T, T::Sum>(addresses)
            } else {
                self.total_in_table::<T, T::Sum>(addresses)
            }
        }
    }

    unsafe fn set(&self, addresses: Addresses<'_>) -> Result<()> {
        // SAFETY: both addresses lead to elements of bound tensors, which have this size. No other task updates them.
        self.for_each_part(&|part| unsafe {
            let (size, target) = (self.addressing.size, addresses.output());
            by_size!(size, Bytes => self.for_each_target(addresses, (part, size_of::<Bytes>()), move |from, to| {
                target.wrapping_offset(to).cast::<Bytes>().write(from.cast::<Bytes>().read())
            }, None), _ => self.for_each_target(addresses, (part, 0), |from, to| from.copy_to_nonoverlapping(target.offset(to), size), None))
        })
    }
}

/// # Safety
///
/// Both must lead to `len` elements, and be apart.
unsafe fn add_row<T: Number>(updates: *const u8, target: *mut u8, len: usize) {
    // SAFETY: passed on to the caller.
    let (updates, target) = unsafe {
        (
            std::slice::from_raw_parts(updates.cast::<T>(), len),
            std::slice::from_raw_parts_mut(target.cast::<T>(), len),
        )
    };
    run_inlined!(vectorized, move || target
        .iter_mut()
        .zip(updates)
        .for_each(|(x, &y)| *x = x.plus(y)));
}

/// Applies up to `len` updates whose indices have one component, and returns how many. It stops before a position that
/// is beyond `last`. It starts from an update, its position and an offset in the target, which advance by `steps`.
/// Positions are `stride` bytes apart in the target.
///
/// # Safety
///
/// All `len` positions must be readable, and have the size of `P`.
#[inline(always)]
unsafe fn while_inside<P: Into<u64>>(
    (updates, positions, first): (*const u8, *const u8, isize),
    steps: [isize; 3],
    (last, stride): (u64, isize),
    len: usize,
    apply: &mut impl FnMut(*const u8, isize),
) -> usize {
    // Positions are read ahead of the stores, which a processor may not let a load pass while their addresses are unknown.
    const AT_ONCE: usize = 4;
    let moved = |tensor: usize, i: usize| steps[tensor].wrapping_mul(i as isize);
    for start in (0..len / AT_ONCE).map(|group| group * AT_ONCE) {
        // SAFETY: passed on to the caller. A negative position is read as one beyond `last`.
        let read =
            |i| unsafe { positions.offset(moved(INDICES, start + i)).cast::<P>().read().into() };
        let group: [u64; AT_ONCE] = std::array::from_fn(read);
        if group.iter().any(|&position| position > last) {
            return start;
        }
        for (position, i) in group.into_iter().zip(start..) {
            let row = first.wrapping_add((position as isize).wrapping_mul(stride));
            apply(updates.wrapping_offset(moved(DENSE, i)), row.wrapping_add(moved(INDEXED, i)));
        }
    }
    len / AT_ONCE * AT_ONCE
}

impl OpKernel for Scatter {
    unsafe fn run(&self, addresses: Addresses<'_>) -> Result<()> {
        let (dtype, is_narrow) = (self.dtype, self.conversions.is_some());
        // SAFETY: passed on to the caller, and each `T` is the dtype of the updates.
        unsafe {
            match self.combiner {
                _ if self.addressing.len == 0 => Ok(()),
                None => self.set(addresses),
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
                Some(BinaryOp::Add) if self.copies() > 1 => {
                    self.add_in_copies::<u64, u64>(addresses)
                }
                Some(BinaryOp::Add) => {
                    self.combine_in_place(addresses, u64::plus, Some(add_row::<u64>))
                }
                Some(op) => {
                    by_number!(dtype, T => self.combine_in_place::<T>(addresses, move |x, y| x.combine(op, y), None), _ => Ok(()))
                }
            }
        }
    }

    fn work(&self) -> usize {
        self.addressing.work()
    }

    fn workspace_bytes(&self) -> usize {
        let may_be_crowded = self.combiner == Some(BinaryOp::Add)
            && self.dtype.is_inexact()
            && self.addressing.len > LONGEST_PLAIN_SUM;
        match self.conversions {
            Some(_) => self.table_bytes(),
            None if self.combiner == Some(BinaryOp::Add) && self.copies() > 1 => {
                self.copies() * self.copy_bytes()
            }
            None if may_be_crowded => self.copy_bytes().min(self.table_bytes()),
            None => 0,
        }
    }
}
