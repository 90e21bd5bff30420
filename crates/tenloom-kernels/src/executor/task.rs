//! Steps that are ready to run.

use std::ops::ControlFlow;
use std::sync::Arc;

use smallvec::SmallVec;
use tenloom_ops::Op;
use tenloom_schedule::{Step, Watch, Work};
use tenloom_tensor::{DType, Kind, Scalar, dispatch};

use super::blocks::LinkedBlocks;
use super::groups::Group;
use super::{Addresses, CpuTarget, OpKernel};
use crate::codegen::{Ending, ScalarLoop};
use crate::copies::StridedCopy;
use crate::cumulative::Cumulative;
use crate::fused::{FusedLoop, Pointwise, Program, move_element};
use crate::grouped::{GroupedCopy, GroupedMatrices, GroupedProduct};
use crate::indexing::{Gather, Iota, Scatter, Window};
use crate::linalg::LinearAlgebra;
use crate::products::Contraction;
use crate::simd::loops::element;
use crate::sorting::{ArgReduce, Argsort, FloatExtremes};
use crate::{Error, Result};

/// A dense copy of up to so many bytes needs no plan.
const LARGEST_PLAIN_COPY: usize = 64 << 10;
/// A loop's machine code returns after so many turns, to see whether the run is cancelled.
const TURNS_AT_ONCE: usize = 1 << 12;

#[derive(Debug)]
pub(super) struct Task {
    pub action: Action,
    /// The inputs, and then the outputs.
    pub operands: SmallVec<[Address; 3]>,
    /// The number of the step.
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
    Fused(Box<FusedLoop>),
    Pointwise(Box<Pointwise>),
    CopyBytes(usize),
    Copy(Box<StridedCopy>),
    Product(Box<Contraction>),
    Op(Arc<dyn OpKernel>),
    Blocks(Box<LinkedBlocks>),
    Group(Box<Group>),
    Loop(Box<Loop>),
    ExitUnless,
    /// For true, and for false.
    Branch([Vec<Task>; 2]),
    /// With its number, and the dtypes of the values to show.
    Check(usize, Vec<DType>),
}

#[derive(Debug)]
pub(super) struct Loop {
    pub count: Option<usize>,
    /// An entry, its address for the first row, and the bytes to the next.
    pub rows: Vec<(usize, Address, isize)>,
    pub body: Vec<Task>,
    pub swaps: Vec<[usize; 2]>,
    /// Machine code for the whole loop, which then has no tasks, and the starts of its buffers.
    pub code: Option<(ScalarLoop, Vec<Address>)>,
}

impl Action {
    /// Plans the kernel of a verified step that is not one of control.
    /// A call of the schedule is expected to run it so many times.
    pub(super) fn of(step: &Step, target: CpuTarget, runs: usize) -> Result<Self> {
        let (inputs, outputs) = (&step.inputs[..], &step.outputs[..]);
        Ok(match &step.work {
            Work::Fused(formula) => {
                let program = Program::new(formula)?;
                match Pointwise::new(&program, inputs, outputs) {
                    Some(pointwise) => Self::Pointwise(pointwise.into()),
                    None => {
                        let fused =
                            FusedLoop::new(target, (formula.clone(), &program), inputs, outputs)?;
                        fused.expect(runs);
                        Self::Fused(fused.into())
                    }
                }
            }
            Work::Copy
                if step.views().all(|view| view.layout.is_row_major())
                    && inputs[0].stored_bytes() <= LARGEST_PLAIN_COPY =>
            {
                Self::CopyBytes(inputs[0].stored_bytes())
            }
            Work::Copy => Self::Copy(StridedCopy::new(&inputs[0], &outputs[0]).into()),
            Work::Product(_) => {
                let product = Contraction::new(target, step)?;
                product.expect(runs);
                Self::Product(product.into())
            }
            Work::Op(op) => Self::Op(kernel_of(target, op, step)?),
            Work::Blocks(blocks) => Self::Blocks(LinkedBlocks::new(blocks, target, runs)?.into()),
            Work::Control(_) => unreachable!("control steps are linked with their bodies"),
        })
    }

    /// The cost in visits of an element, or 0 if that is small or not known.
    pub(super) fn work(&self) -> usize {
        match self {
            Self::Fused(fused) => fused.work(),
            Self::Copy(copy) => copy.work(),
            Self::Product(product) => product.work(),
            Self::Blocks(blocks) => blocks.work(),
            Self::Op(kernel) => kernel.work(),
            _ => 0,
        }
    }
}

/// The machine code that has been generated for some tasks.
pub(super) fn code_bytes(tasks: &[Task]) -> usize {
    let of_task = |task: &Task| match &task.action {
        Action::Fused(fused) => fused.code_bytes(),
        Action::Product(product) => product.code_bytes(),
        Action::Blocks(blocks) => blocks.code_bytes(),
        Action::Group(group) => code_bytes(&group.tasks),
        Action::Loop(it) => {
            code_bytes(&it.body) + it.code.as_ref().map_or(0, |(code, _)| code.code_bytes())
        }
        Action::Branch(branches) => branches.iter().map(|tasks| code_bytes(tasks)).sum(),
        _ => 0,
    };
    tasks.iter().map(of_task).sum()
}

/// The verifier has held the views to the op's shape rule.
fn kernel_of(target: CpuTarget, op: &Arc<Op>, step: &Step) -> Result<Arc<dyn OpKernel>> {
    if let Op::GroupedMatrix { op: each, group } = &**op {
        return Ok(Arc::new(GroupedMatrices::new(op, *each, group, step)?));
    } else if op.is_linalg() {
        return Ok(Arc::new(LinearAlgebra::new(op, step)?));
    }
    let (x, [output, ..]) = (&step.inputs[..], &step.outputs[..]) else {
        return Err(Error::Invalid("an op without results is no step"));
    };
    Ok(match **op {
        Op::Iota { dtype: DType::I64, .. } => Arc::new(Iota::new(output)),
        Op::Cumulative { op, axis } => Arc::new(Cumulative::new(op, &x[0], axis, output)?),
        Op::Argsort { axis, direction } => Arc::new(Argsort::new(x, axis, direction, output)?),
        Op::ArgReduce { extreme, axis }
            if (x[0].dtype.kind(), output.dtype) == (Kind::Float, DType::I64) =>
        {
            Arc::new(FloatExtremes::new(extreme, &x[0], axis, output)?)
        }
        Op::ArgReduce { extreme, axis } => Arc::new(ArgReduce::new(extreme, &x[0], axis, output)?),
        Op::Gather { ref axes, .. } => Arc::new(Gather::new(axes, [&x[0], &x[1], output])?),
        Op::Scatter { op, ref axes } => Arc::new(Scatter::new(op, axes, [output, &x[0], &x[1]])?),
        Op::GroupedCopy { ref group } => Arc::new(GroupedCopy::new(group, step)?),
        Op::GroupedProduct { ref group } => Arc::new(GroupedProduct::new(target, group, step)?),
        Op::DynamicSlice { .. } => Arc::new(Window::reading(x, output)?),
        Op::DynamicUpdateSlice => Arc::new(Window::writing(x, output)?),
        _ => return Err(Error::Unsupported { plan: op.info().name, dtype: output.dtype }),
    })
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
/// The table must have the start of each buffer of the tasks' schedule.
pub(super) unsafe fn run_all(
    tasks: &[Task],
    table: &mut [*mut u8],
    watch: &mut Watch<'_>,
) -> Result<ControlFlow<()>> {
    for task in tasks {
        watch.check()?;
        let start = watch.start();
        let first = |operand: usize| task.operands[operand].within(table);
        // SAFETY: the views are verified, so their first elements are bound.
        unsafe {
            match &task.action {
                // Steps that are timed run one by one.
                Action::Group(group) if start.is_some() => {
                    _ = run_all(&group.tasks, table, watch)?;
                    continue;
                }
                Action::Group(group) => group.run(Addresses(table))?,
                Action::Loop(repeated) => repeated.run(table, watch)?,
                Action::ExitUnless if !element::<bool>(first(0), 0) => {
                    return Ok(ControlFlow::Break(()));
                }
                Action::Branch(branches) => {
                    let taken = &branches[usize::from(!element::<bool>(first(0), 0))];
                    // Only a loop's own body can end it.
                    _ = run_all(taken, table, watch)?;
                }
                Action::Check(number, dtypes) if !element::<bool>(first(0), 0) => {
                    let value = |(&dtype, first): (&DType, *mut u8)| dispatch!(dtype, T => Some(Scalar::from(element::<T>(first, 0))), _ => None);
                    let shown =
                        dtypes.iter().zip(task.firsts(table).skip(1)).filter_map(value).collect();
                    let failure = tenloom_schedule::Error::CheckFailed { number: *number, shown };
                    return Err(failure.into());
                }
                Action::ExitUnless | Action::Check(..) => {}
                _ => task.compute(table)?,
            }
        }
        watch.finish(task.number, start);
    }
    Ok(ControlFlow::Continue(()))
}

impl Task {
    /// Runs a task that is neither one of control nor a group.
    ///
    /// # Safety
    ///
    /// As for [`run_all`].
    #[inline(always)]
    pub(super) unsafe fn compute(&self, table: &[*mut u8]) -> Result<()> {
        let first = |operand: usize| self.operands[operand].within(table);
        let firsts = || self.firsts(table).collect::<SmallVec<[_; 12]>>();
        // SAFETY: the views are verified, so their first elements are bound.
        unsafe {
            match &self.action {
                Action::Pointwise(pointwise) => pointwise.run(self.firsts(table)),
                Action::CopyBytes(bytes) => move_element(first(0), first(1), *bytes),
                Action::Fused(fused) => fused.run(Addresses(&firsts()))?,
                Action::Blocks(blocks) => blocks.run(Addresses(&firsts()))?,
                Action::Copy(copy) => copy.run(Addresses(&[first(0), first(1)]))?,
                Action::Product(product) => {
                    // A tiny product would feel the cost of collecting a list.
                    let count = self.operands.len();
                    let all = [first(0), first(1), first(2), first(count - 1)];
                    product.run(Addresses(&all[..count]))?
                }
                Action::Op(kernel) => kernel.run(Addresses(&firsts()))?,
                _ => unreachable!("a verified group has no steps of control"),
            }
        }
        Ok(())
    }

    /// The first element of each operand.
    #[inline]
    fn firsts(&self, table: &[*mut u8]) -> impl Iterator<Item = *mut u8> + Clone {
        self.operands.iter().map(|address| address.within(table))
    }
}

impl Loop {
    /// # Safety
    ///
    /// As for [`run_all`].
    unsafe fn run(&self, table: &mut [*mut u8], watch: &mut Watch<'_>) -> Result<()> {
        let count = self.count.unwrap_or(usize::MAX);
        for turn in (0..count).step_by(if self.code.is_some() { TURNS_AT_ONCE } else { 1 }) {
            watch.check()?;
            for &(entry, first, stride) in &self.rows {
                table[entry] = first.within(table).wrapping_offset(turn as isize * stride);
            }
            if let Some((code, starts)) = &self.code {
                let starts = starts.iter().map(|start| start.within(table));
                // SAFETY: a sequence has a row for each turn.
                match unsafe { code.run(TURNS_AT_ONCE.min(count - turn), starts) } {
                    Ending::WentOn => continue,
                    Ending::Exited => break,
                    Ending::CheckFailed { number, shown } => {
                        return Err(tenloom_schedule::Error::CheckFailed { number, shown }.into());
                    }
                }
            }
            // SAFETY: a sequence has a row for each turn, and buffers that are swapped are alike.
            if unsafe { run_all(&self.body, table, watch) }?.is_break() {
                break;
            }
            self.swaps.iter().for_each(|&[carry, next]| table.swap(carry, next));
        }
        Ok(())
    }
}
