//! Reading and writing at positions that are data.
//!
//! Both plans pair each element of a *dense* tensor, which is a gather's output or a scatter's
//! updates, with one element of an *indexed* tensor. The indices have the dense tensor's shape and
//! one more axis for the components of an index; broadcast them along a window.

use smallvec::SmallVec;
use tenloom_tensor::DType;

use crate::math::{Number, by_number};
use crate::parallel::for_each_range;
use crate::plan::{Bound, BoundPlan, Signature};
use crate::simd::prefetch;
use crate::walk::{Axes, Axis, by_size, coalesce, copy_run, for_each_run};
use crate::{Descriptor, Error, Fold, Result};

/// How the position along one axis of the indexed tensor is found: the sum of two optional terms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct IndexedAxis {
    /// The position along this axis of the dense tensor.
    pub follows: Option<usize>,
    /// This component of the index.
    pub component: Option<usize>,
}

/// The order of the tensors in [`Addressing::loops`].
const DENSE: usize = 0;
const INDICES: usize = 1;
const INDEXED: usize = 2;

const WINDOWS_AHEAD: usize = 8;

#[derive(Debug)]
struct Addressing {
    /// Over the dense tensor in row-major order, with the indexed one's strides for an index of zeros.
    loops: Axes<3>,
    components: SmallVec<[Component; 2]>,
    is_unsigned: bool,
    len: usize,
    size: usize,
}

/// An axis of the indexed tensor whose position has a term from the index.
#[derive(Clone, Copy, Debug)]
struct Component {
    /// Of the term, within an index.
    offset: isize,
    stride: isize,
    extent: i64,
    /// The extent of the axis that is followed, and the number of dense elements per step along it.
    window: i64,
    period: usize,
}

impl Addressing {
    fn new(
        signature: &Signature,
        [indexed, indices, dense]: [&Descriptor; 3],
        axes: &[IndexedAxis],
    ) -> Result<Self> {
        let (shape, components) = (dense.shape(), indices.shape().last().copied().unwrap_or(0));
        signature.need_shape(indices, &[shape, &[components]].concat())?;
        signature.need_dtype(dense, indexed.dtype())?;
        if indices.dtype() != DType::U64 {
            signature.need_dtype(indices, DType::I64)?;
        }
        let followed: Vec<_> = axes.iter().filter_map(|axis| axis.follows).collect();
        signature.other_axes(dense, &followed)?;
        let refuse = |axis, reason| {
            Err(Error::Indexing {
                plan: signature.plan,
                axis,
                shape: indexed.shape().into(),
                reason,
            })
        };
        if axes.len() != indexed.shape().len() {
            return refuse(axes.len(), "there must be one rule per axis");
        }
        if let Some(axis) = axes.iter().position(|axis| axis.component >= Some(components)) {
            return refuse(axis, "the indices have no such component");
        }
        let window = |axis: usize| axes[axis].follows.map_or(1, |followed| shape[followed]);
        let may_overhang =
            |axis: usize| axes[axis].component.is_some() && signature.plan == Scatter::NAME;
        let too_short = (0..axes.len())
            .find(|&axis| window(axis) > indexed.shape()[axis] && !may_overhang(axis));
        if let Some(axis) = too_short.filter(|_| !dense.layout().is_empty()) {
            return refuse(axis, "the window does not fit");
        }

        let follower = |followed| axes.iter().position(|axis| axis.follows == Some(followed));
        let loops = coalesce((0..shape.len()).rev().map(|axis| Axis {
            extent: shape[axis],
            strides: [
                dense.byte_stride(axis),
                indices.byte_stride(axis),
                follower(axis).map_or(0, |own| indexed.byte_stride(own)),
            ],
        }));
        let components = axes.iter().enumerate().filter_map(|(axis, rule)| {
            let later = &shape[rule.follows.map_or(shape.len(), |followed| followed + 1)..];
            Some(Component {
                offset: rule.component? as isize * indices.byte_stride(shape.len()),
                stride: indexed.byte_stride(axis),
                extent: indexed.shape()[axis] as i64,
                window: window(axis) as i64,
                period: later.iter().fold(1, |period, &extent| period.saturating_mul(extent)),
            })
        });
        let (len, size) = (dense.layout().len(), dense.dtype().size());
        Ok(Self {
            loops,
            components: components.collect(),
            is_unsigned: indices.dtype() == DType::U64,
            len,
            size,
        })
    }

    /// # Safety
    ///
    /// `index` must lead to one of the bound indices.
    #[inline(always)]
    unsafe fn term(&self, index: *const u8, component: &Component) -> i64 {
        // SAFETY: `new` checked the component, and that the dtype has 64 bits.
        let term = unsafe { index.offset(component.offset).cast::<i64>().read() };
        if self.is_unsigned && term < 0 { i64::MAX } else { term }
    }

    /// The offset of an index's window, moved to fit. As for [`Self::term`].
    #[inline(always)]
    unsafe fn clamped(&self, components: &[Component], index: *const u8) -> isize {
        components
            .iter()
            .map(|c| {
                // SAFETY: passed on to the caller.
                unsafe { self.term(index, c) }.min(c.extent - c.window).max(0) as isize * c.stride
            })
            .sum()
    }

    /// The offset of an index's window, if all of that is in range. As for [`Self::term`].
    #[inline(always)]
    unsafe fn inside(&self, index: *const u8) -> Option<isize> {
        self.components.iter().try_fold(0, |offset, c| {
            // SAFETY: passed on to the caller.
            let term = unsafe { self.term(index, c) };
            (0..=c.extent - c.window).contains(&term).then(|| offset + term as isize * c.stride)
        })
    }

    /// As [`Self::inside`], where only the dense element of this number must be in range.
    #[cold]
    unsafe fn partly_inside(&self, index: *const u8, element: usize) -> Option<isize> {
        self.components.iter().try_fold(0_isize, |offset, c| {
            // SAFETY: passed on to the caller.
            let term = unsafe { self.term(index, c) };
            let position = term.checked_add((element / c.period % c.window as usize) as i64)?;
            (0..c.extent)
                .contains(&position)
                .then(|| offset.wrapping_add((term as isize).wrapping_mul(c.stride)))
        })
    }
}

/// See [`Scheduler::gather`](crate::schedule::Scheduler::gather).
#[derive(Debug)]
pub(crate) struct Gather(Addressing);

impl Gather {
    pub(crate) fn new(
        source: &Descriptor,
        axes: &[IndexedAxis],
        indices: &Descriptor,
        output: &Descriptor,
    ) -> Result<Self> {
        Addressing::new(&Signature::new("gather", &[], output), [source, indices, output], axes)
            .map(Self)
    }
}

impl BoundPlan for Gather {
    fn run_bound(&self, bound: &Bound) -> Result<()> {
        let Self(plan) = self;
        let steps = plan.loops[0].strides;
        let work = plan.len.saturating_mul(if steps[INDICES] == 0 { 1 } else { 8 });
        for_each_range(plan.len, work, &|elements| {
            // SAFETY: the tensors are bound, no other task has these elements, and a clamped index
            // leaves room for the window, which `new` checked to fit.
            for_each_run(&plan.loops, elements, |at, run| unsafe {
                let (source, index, output) = (
                    bound.inputs[0].offset(at[INDEXED]),
                    bound.inputs[1].wrapping_offset(at[INDICES]),
                    bound.output.offset(at[DENSE]),
                );
                if steps[INDICES] == 0 {
                    // The processor cannot foresee where a later window is.
                    if let [window, rows] = plan.loops[..]
                        && run.start + WINDOWS_AHEAD * window.extent < plan.len
                    {
                        let ahead = |t: usize| rows.strides[t] * WINDOWS_AHEAD as isize;
                        let offset =
                            plan.clamped(&plan.components, index.wrapping_offset(ahead(INDICES)));
                        let later = source.wrapping_offset(ahead(INDEXED) + offset);
                        (0..(run.len() * plan.size).min(512))
                            .step_by(64)
                            .for_each(|byte| prefetch(later.wrapping_add(byte)));
                    }
                    let from = source.offset(plan.clamped(&plan.components, index));
                    return copy_run(
                        plan.size,
                        (from, steps[INDEXED]),
                        (output, steps[DENSE]),
                        run.len(),
                    );
                }
                let pair = |components: &[Component], i: isize| {
                    let offset = plan.clamped(components, index.offset(i * steps[INDICES]));
                    (source.offset(offset + i * steps[INDEXED]), output.offset(i * steps[DENSE]))
                };
                let all = 0..run.len() as isize;
                by_size!(plan.size, Bytes => {
                    let copy = |(from, to): (*const u8, *mut u8)| to.cast::<Bytes>().write(from.cast::<Bytes>().read());
                    match plan.components[..] {
                        [only] => all.for_each(|i| copy(pair(&[only], i))),
                        _ => all.for_each(|i| copy(pair(&plan.components, i))),
                    }
                }, _ => all.map(|i| pair(&plan.components, i)).for_each(|(from, to)| from.copy_to_nonoverlapping(to, plan.size)));
            });
            Ok(())
        })
    }
}

/// See [`Scheduler::scatter`](crate::schedule::Scheduler::scatter). It runs on one thread, to keep its order.
#[derive(Debug)]
pub(crate) struct Scatter {
    addressing: Addressing,
    fold: Option<Fold>,
    dtype: DType,
}

impl Scatter {
    const NAME: &str = "scatter";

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
