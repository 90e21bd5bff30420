//! Reading at positions that are data.

use tenloom_ops::IndexAxes;
use tenloom_schedule::BufferView;

use super::{Addressing, Component, DENSE, INDEXED, INDICES};
use crate::Result;
use crate::executor::parallel::for_each_range;
use crate::executor::{Addresses, OpKernel};
use crate::simd::prefetch;
use crate::strides::{by_size, copy_run, for_each_run};

const WINDOWS_AHEAD: usize = 8;

#[derive(Debug)]
pub(crate) struct Gather(Addressing);

impl Gather {
    /// The views are the source, the indices and the output of a verified step.
    pub(crate) fn new(axes: &IndexAxes, views: [&BufferView; 3]) -> Result<Self> {
        Addressing::new(axes, views).map(Self)
    }
}

impl OpKernel for Gather {
    unsafe fn run(&self, addresses: Addresses<'_>) -> Result<()> {
        let Self(plan) = self;
        let steps = plan.loops[0].strides;
        let work = plan.len.saturating_mul(if steps[INDICES] == 0 { 1 } else { 8 });
        for_each_range(plan.len, work, &|elements| {
            // SAFETY: the addresses are bound, no other task has these elements, and a clamped index
            // leaves room for the window, which fits by the shape rule.
            for_each_run(&plan.loops, elements, |at, run| unsafe {
                let source = addresses.input(0).offset(at[INDEXED]);
                let index = addresses.input(1).wrapping_offset(at[INDICES]);
                let output = addresses.output().offset(at[DENSE]);
                if steps[INDICES] == 0 {
                    // The processor cannot foresee where a later window is.
                    if let [window, rows] = plan.loops[..]
                        && run.start + WINDOWS_AHEAD * window.extent < plan.len
                    {
                        let ahead = |t: usize| rows.strides[t] * WINDOWS_AHEAD as isize;
                        let offset =
                            plan.clamped(&plan.components, index.wrapping_offset(ahead(INDICES)));
                        let later = source.wrapping_offset(ahead(INDEXED) + offset);
                        let lines = (0..(run.len() * plan.size).min(512)).step_by(64);
                        lines.for_each(|byte| prefetch(later.wrapping_add(byte)));
                    }
                    let window = source.offset(plan.clamped(&plan.components, index));
                    let (from, to) = ((window, steps[INDEXED]), (output, steps[DENSE]));
                    return copy_run(plan.size, from, to, run.len());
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
