//! Writing at positions that are data.

use tenloom_tensor::DType;

use super::{Addressing, DENSE, INDEXED, INDICES, IndexedAxis};
use crate::math::{Number, by_number};
use crate::plan::{Bound, BoundPlan, Signature};
use crate::walk::{by_size, for_each_run};
use crate::{Descriptor, Fold, Result};

/// See [`Scheduler::scatter`](crate::schedule::Scheduler::scatter). It runs on one thread, to keep its order.
#[derive(Debug)]
pub(crate) struct Scatter {
    addressing: Addressing,
    fold: Option<Fold>,
    dtype: DType,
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
        let (signature, dtype) = (Signature::new(Self::NAME, &[], output), output.dtype());
        if fold.is_some() && by_number!(dtype, _T => false, _ => true) {
            return Err(signature.unsupported(dtype));
        }
        Ok(Self {
            addressing: Addressing::new(&signature, [output, indices, updates], axes)?,
            fold,
            dtype,
        })
    }

    /// Calls `apply(update, element)` for each update that is in range.
    #[inline(always)]
    fn for_each_target(&self, bound: &Bound, apply: impl Fn(*const u8, *mut u8)) {
        let plan = &self.addressing;
        let steps = plan.loops[0].strides;
        // SAFETY: the tensors are bound, and only positions in range are visited.
        for_each_run(&plan.loops, 0..plan.len, |at, run| unsafe {
            let address = |first: *const u8, t: usize, i: usize| {
                first.wrapping_offset(at[t] + i as isize * steps[t])
            };
            let visit = |i, offset| {
                apply(
                    address(bound.inputs[0], DENSE, i),
                    address(bound.output, INDEXED, i).wrapping_offset(offset).cast_mut(),
                )
            };
            let index = |i| address(bound.inputs[1], INDICES, i);
            if let Some(offset) = (steps[INDICES] == 0).then(|| plan.inside(index(0))).flatten() {
                return (0..run.len()).for_each(|i| visit(i, offset));
            }
            let mut done = 0;
            // The common case gets a loop whose state stays in registers.
            if let [c] = plan.components[..]
                && c.window <= c.extent
            {
                let (mut update, mut first) =
                    (address(bound.inputs[0], DENSE, 0), address(bound.output, INDEXED, 0));
                let (mut term, last) =
                    (index(0).wrapping_offset(c.offset), (c.extent - c.window) as u64);
                while done < run.len()
                    && let position = term.cast::<u64>().read()
                    && position <= last
                {
                    apply(update, first.offset(position as isize * c.stride).cast_mut());
                    (update, first) = (
                        update.wrapping_offset(steps[DENSE]),
                        first.wrapping_offset(steps[INDEXED]),
                    );
                    (term, done) = (term.wrapping_offset(steps[INDICES]), done + 1);
                }
            }
            for i in done..run.len() {
                if let Some(offset) =
                    plan.inside(index(i)).or_else(|| plan.partly_inside(index(i), run.start + i))
                {
                    visit(i, offset);
                }
            }
        });
    }

    fn fold_with<T: Number>(&self, bound: &Bound, join: impl Fn(T, T) -> T) {
        // SAFETY: both addresses lead to elements of bound tensors, whose dtype is `T`.
        self.for_each_target(bound, |from, to| unsafe {
            to.cast::<T>().write(join(to.cast::<T>().read(), from.cast::<T>().read()))
        });
    }
}

impl BoundPlan for Scatter {
    fn run_bound(&self, bound: &Bound) -> Result<()> {
        let size = self.addressing.size;
        match self.fold {
            _ if self.addressing.len == 0 => {}
            Some(Fold::Sum) => by_number!(self.dtype, T => self.fold_with(bound, T::plus), _ => ()),
            Some(fold) => {
                by_number!(self.dtype, T => self.fold_with::<T>(bound, |x, y| fold.apply(x, y)), _ => ())
            }
            // SAFETY: both addresses lead to elements of bound tensors, which have this size.
            None => unsafe {
                by_size!(size, Bytes => self.for_each_target(bound, |from, to| to.cast::<Bytes>().write(from.cast::<Bytes>().read())),
                    _ => self.for_each_target(bound, |from, to| from.copy_to_nonoverlapping(to, size)))
            },
        }
        Ok(())
    }
}
