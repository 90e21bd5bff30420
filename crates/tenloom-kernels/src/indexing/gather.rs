//! Reading at positions that are data.

use std::ops::Range;

use tenloom_ops::IndexAxes;
use tenloom_schedule::BufferView;
use tenloom_tensor::DType;

use super::{Addressing, Component, DENSE, INDEXED, INDICES};
use crate::Result;
use crate::executor::parallel::for_each_range;
use crate::executor::{Addresses, OpKernel};
use crate::simd::prefetch_far;
use crate::strides::{copy_run, for_each_run};

const WINDOWS_AHEAD: usize = 8;

/// Where a run of elements starts in the output, in the indices and in the source.
type Starts = (*mut u8, *const u8, *const u8);

#[derive(Debug)]
pub(crate) struct Gather {
    addressing: Addressing,
    /// Copies so many elements that each have an index of their own.
    elements: unsafe fn(&Addressing, Starts, usize),
}

impl Gather {
    /// The views are the source, the indices and the output of a verified step.
    pub(crate) fn new(axes: &IndexAxes, views: [&BufferView; 3]) -> Result<Self> {
        macro_rules! with_indices {
            ($T:ty, $components:literal) => {
                match views[1].dtype {
                    DType::I32 => common_elements::<$T, i32, $components>,
                    DType::U32 => common_elements::<$T, u32, $components>,
                    DType::I64 => common_elements::<$T, i64, $components>,
                    _ => any_elements,
                }
            };
        }
        let addressing = Addressing::new(axes, views)?;
        let elements = match (addressing.size, addressing.components.len()) {
            (4, 1) => with_indices!(u32, 1),
            (4, 2) => with_indices!(u32, 2),
            (8, 1) => with_indices!(u64, 1),
            (8, 2) => with_indices!(u64, 2),
            (16, 1) => with_indices!(u128, 1),
            _ => any_elements,
        };
        Ok(Self { addressing, elements })
    }

    /// Copies a run that lies in one window.
    #[inline]
    unsafe fn window(&self, (output, index, source): Starts, run: Range<usize>) {
        let (plan, steps) = (&self.addressing, self.addressing.loops[0].strides);
        // SAFETY: passed on to the caller. The index ahead is one of the indices.
        unsafe {
            // The processor cannot foresee where a later window is.
            if let [window, rows] = plan.loops[..]
                && run.start + WINDOWS_AHEAD * window.extent < plan.len
            {
                let ahead = |tensor: usize| rows.strides[tensor] * WINDOWS_AHEAD as isize;
                let later = source.wrapping_offset(
                    ahead(INDEXED) + plan.clamped(index.wrapping_offset(ahead(INDICES))),
                );
                (0..(run.len() * plan.size).min(512))
                    .step_by(64)
                    .for_each(|byte| prefetch_far(later.wrapping_add(byte)));
            }
            copy_run(
                plan.size,
                (source.offset(plan.clamped(index)), steps[INDEXED]),
                (output, steps[DENSE]),
                run.len(),
            );
        }
    }
}

/// For elements of type `T`, and indices of so many components of type `I`.
unsafe fn common_elements<T, I: Into<i64>, const COMPONENTS: usize>(
    plan: &Addressing,
    starts: Starts,
    count: usize,
) {
    let ((mut output, mut index, mut source), steps) = (starts, plan.loops[0].strides);
    let components: [Component; COMPONENTS] = std::array::from_fn(|number| plan.components[number]);
    let is_dense = steps == [size_of::<T>() as isize, (COMPONENTS * size_of::<I>()) as isize, 0];
    let are_side_by_side = components
        .iter()
        .zip(0..)
        .all(|(it, number)| it.offset == number * size_of::<I>() as isize);
    if is_dense && are_side_by_side {
        // SAFETY: passed on to the caller.
        return unsafe { dense_elements::<T, I, COMPONENTS>(components, starts, count) };
    }
    for _ in 0..count {
        // SAFETY: passed on to the caller.
        unsafe {
            let mut from = source;
            for Component { offset, stride, extent, window, .. } in components {
                let term = index.offset(offset).cast::<I>().read().into();
                from = from.offset(term.min(extent - window).max(0) as isize * stride);
            }
            output.cast::<T>().write_unaligned(from.cast::<T>().read_unaligned());
        }
        output = output.wrapping_offset(steps[DENSE]);
        (index, source) =
            (index.wrapping_offset(steps[INDICES]), source.wrapping_offset(steps[INDEXED]));
    }
}

/// As [`common_elements`], where the output and the indices have no gaps. Indices are nearly always in range, so a
/// branch is quicker than clamping them.
#[inline(always)]
unsafe fn dense_elements<T, I: Into<i64>, const COMPONENTS: usize>(
    components: [Component; COMPONENTS],
    (output, indices, source): Starts,
    count: usize,
) {
    const AT_ONCE: usize = 4;
    let copy = |i: usize| {
        // SAFETY: passed on to the caller.
        unsafe {
            let mut from = source;
            for (number, Component { stride, extent, window, .. }) in
                components.into_iter().enumerate()
            {
                let mut term: i64 = indices.cast::<I>().add(i * COMPONENTS + number).read().into();
                if term as u64 > (extent - window) as u64 {
                    std::hint::cold_path();
                    term = term.min(extent - window).max(0);
                }
                from = from.offset(term as isize * stride);
            }
            output.cast::<T>().add(i).write_unaligned(from.cast::<T>().read_unaligned());
        }
    };
    (0..count / AT_ONCE).for_each(|group| (0..AT_ONCE).for_each(|i| copy(group * AT_ONCE + i)));
    (count / AT_ONCE * AT_ONCE..count).for_each(copy);
}

unsafe fn any_elements(plan: &Addressing, (output, index, source): Starts, count: usize) {
    let steps = plan.loops[0].strides;
    for i in 0..count as isize {
        // SAFETY: passed on to the caller.
        unsafe {
            let from =
                source.offset(plan.clamped(index.offset(i * steps[INDICES])) + i * steps[INDEXED]);
            crate::fused::move_element(from, output.offset(i * steps[DENSE]), plan.size);
        }
    }
}

impl OpKernel for Gather {
    unsafe fn run(&self, addresses: Addresses<'_>) -> Result<()> {
        let plan = &self.addressing;
        let has_windows = plan.has_windows();
        for_each_range(plan.len, self.work(), &|elements| {
            // SAFETY: the addresses are bound, no other task has these elements, and a clamped index
            // leaves room for the window, which fits by the shape rule.
            for_each_run(&plan.loops, elements, |at, run| unsafe {
                let index = addresses.input(1).wrapping_offset(at[INDICES]);
                let starts = (
                    addresses.output().offset(at[DENSE]),
                    index,
                    addresses.input(0).offset(at[INDEXED]),
                );
                if has_windows {
                    self.window(starts, run)
                } else {
                    (self.elements)(plan, starts, run.len())
                }
            });
            Ok(())
        })
    }

    fn work(&self) -> usize {
        self.addressing.work()
    }
}
