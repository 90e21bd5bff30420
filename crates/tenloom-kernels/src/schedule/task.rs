//! Steps that are ready to run.

use std::ops::ControlFlow;
use std::sync::Arc;

use smallvec::SmallVec;
use tenloom_tensor::{DType, Layout, Scalar, dispatch};

use super::blocks::Blocks;
use super::draft::{Step, Work};
use super::place::Place;
use super::watch::Watch;
use crate::contraction::Update;
use crate::loops::element;
use crate::pass::Pass;
use crate::plan::{Bound, BoundPlan};
use crate::pointwise::{Pointwise, move_element};
use crate::{Contraction, Error, InstructionSet, Result, StridedCopy};

/// A dense copy of up to so many bytes needs no plan.
const LARGEST_PLAIN_COPY: usize = 64 << 10;

#[derive(Debug)]
pub(super) struct Task {
    pub action: Action,
    /// The inputs, and then the outputs.
    pub operands: SmallVec<[Address; 3]>,
    /// Of the step.
    pub number: usize,
}

/// So many bytes after an entry of the table.
#[derive(Clone, Copy, Debug)]
pub(super) struct Address {
    pub entry: usize,
    pub offset: isize,
}

#[derive(Debug)]
pub(super) enum Action {
    Pass(Box<Pass>),
    CopyBytes(usize),
    Copy(Box<StridedCopy>),
    Pointwise(Box<Pointwise>),
    Product(Box<Contraction>),
    Plan(Arc<dyn BoundPlan>),
    Blocks(Arc<Blocks>),
    Loop(Box<Loop>),
    ExitUnless,
    /// For true, and for false.
    Branch([Vec<Task>; 2]),
    /// With its number, and the dtypes of the values to show.
    Require(usize, Vec<DType>),
}

#[derive(Debug)]
pub(super) struct Loop {
    pub count: Option<usize>,
    /// An entry, its address for the first row, and the bytes to the next.
    pub rows: Vec<(usize, Address, isize)>,
    pub body: Vec<Task>,
    pub swaps: Vec<[usize; 2]>,
}

impl Action {
    /// Plans a step that is not one of control.
    pub(super) fn of(step: &Step) -> Result<Self> {
        Ok(match &step.work {
            Work::Formula(formula, in_place) => {
                let mut streams: SmallVec<[_; 4]> = step.places().map(Place::stream).collect();
                let outputs = streams[step.inputs.len()..].iter_mut().zip(&formula.outputs);
                outputs.for_each(|(stream, output)| stream.is_total = output.fold.is_some());
                let shape = step.outputs[0].shape();
                match Pointwise::new(formula, shape, &streams) {
                    Some(pointwise) => Self::Pointwise(pointwise.into()),
                    None => Self::Pass(Pass::new(formula, shape, &streams, in_place)?.into()),
                }
            }
            Work::Copy
                if step.places().all(|place| place.layout.is_row_major())
                    && step.inputs[0].stored_bytes() <= LARGEST_PLAIN_COPY =>
            {
                Self::CopyBytes(step.inputs[0].stored_bytes())
            }
            Work::Copy => Self::Copy(
                StridedCopy::new(&step.inputs[0].descriptor()?, &step.outputs[0].descriptor()?)?
                    .into(),
            ),
            Work::Product(readings) => {
                let (output, all) = (&step.outputs[0], Vec::from_iter(0..step.outputs[0].rank()));
                let [a, b] = [0, 1].map(|i| {
                    let mut factor = step.inputs[i].descriptor()?;
                    (factor.transform, factor.factor) = readings[i];
                    Ok::<_, Error>(factor.with_modes(&all))
                });
                let kept: Vec<_> =
                    all.iter().copied().filter(|&axis| output.byte_stride(axis) != 0).collect();
                let (shape, strides): (Vec<_>, Vec<_>) = kept
                    .iter()
                    .map(|&axis| (output.shape()[axis], output.layout.strides()[axis]))
                    .unzip();
                let output = output.with_layout(Layout::strided(&shape, &strides)?).descriptor()?;
                let (isa, output) = (InstructionSet::best(), output.with_modes(&kept));
                Self::Product(Contraction::new(isa, [a?, b?], output, None)?.into())
            }
            Work::Plan(_, plan) => Self::Plan(plan.clone()),
            Work::Blocks(blocks) => Self::Blocks(blocks.clone()),
            Work::Control(_) => unreachable!("control steps are linked with their bodies"),
        })
    }
}

impl Address {
    #[inline]
    fn within(self, table: &[*mut u8]) -> *mut u8 {
        table[self.entry].wrapping_offset(self.offset)
    }
}

/// Breaks if the innermost loop is to end.
///
/// # Safety
///
/// The table must have the start of each buffer of the routine.
pub(super) unsafe fn run_all(
    tasks: &[Task],
    table: &mut [*mut u8],
    watch: &mut Watch<'_>,
) -> Result<ControlFlow<()>> {
    for task in tasks {
        watch.check()?;
        let start = watch.start();
        let first = |operand: usize| task.operands[operand].within(table);
        // SAFETY: the places are checked, so their first elements are as good as bound.
        unsafe {
            match &task.action {
                Action::Pointwise(pointwise) => pointwise.run(task.firsts(table)),
                Action::CopyBytes(bytes) => move_element(first(0), first(1), *bytes),
                Action::Loop(repeated) => repeated.run(table, watch)?,
                Action::ExitUnless if !element::<bool>(first(0), 0) => {
                    return Ok(ControlFlow::Break(()));
                }
                Action::Branch(branches) => {
                    let taken = &branches[usize::from(!element::<bool>(first(0), 0))];
                    // Only a loop's own body can end it.
                    _ = run_all(taken, table, watch)?;
                }
                Action::Require(number, dtypes) if !element::<bool>(first(0), 0) => {
                    let value = |(&dtype, first): (&DType, *mut u8)| dispatch!(dtype, T => Some(Scalar::from(element::<T>(first, 0))), _ => None);
                    let shown = dtypes.iter().zip(task.firsts(table).skip(1)).filter_map(value);
                    return Err(Error::Requirement { number: *number, shown: shown.collect() });
                }
                Action::ExitUnless | Action::Require(..) => {}
                Action::Pass(pass) => pass.run(&task.firsts(table).collect::<Firsts>())?,
                Action::Blocks(blocks) => blocks.run(&task.firsts(table).collect::<Firsts>())?,
                Action::Copy(copy) => copy.run_bound(&task.bound(table))?,
                Action::Product(product) => {
                    product.run_bound(&task.bound(table), Update::OVERWRITE)?
                }
                Action::Plan(plan) => plan.run_bound(&task.bound(table))?,
            }
        }
        watch.finish(task.number, start);
    }
    Ok(ControlFlow::Continue(()))
}

type Firsts = SmallVec<[*mut u8; 12]>;

impl Task {
    /// The first element of each operand.
    #[inline]
    fn firsts(&self, table: &[*mut u8]) -> impl Iterator<Item = *mut u8> + Clone {
        self.operands.iter().map(|address| address.within(table))
    }

    /// For a task with one output.
    fn bound(&self, table: &[*mut u8]) -> Bound {
        let inputs = self.firsts(table).take(self.operands.len() - 1);
        let output = self.operands[self.operands.len() - 1].within(table);
        Bound { inputs: inputs.map(<*mut u8>::cast_const).collect(), output }
    }
}

impl Loop {
    /// # Safety
    ///
    /// As for [`run_all`].
    unsafe fn run(&self, table: &mut [*mut u8], watch: &mut Watch<'_>) -> Result<()> {
        for turn in 0..self.count.unwrap_or(usize::MAX) {
            watch.check()?;
            for &(entry, first, stride) in &self.rows {
                table[entry] = first.within(table).wrapping_offset(turn as isize * stride);
            }
            // SAFETY: a sequence has a row for each turn, and buffers that change places are alike.
            if unsafe { run_all(&self.body, table, watch) }?.is_break() {
                break;
            }
            self.swaps.iter().for_each(|&[carry, next]| table.swap(carry, next));
        }
        Ok(())
    }
}
