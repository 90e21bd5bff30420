//! Steps that are ready to run.

use std::ops::ControlFlow;
use std::sync::Arc;

use smallvec::SmallVec;
use tenloom_ops::Op;
use tenloom_schedule::{Step, Watch, Work};
use tenloom_tensor::{DType, Scalar, dispatch};

use super::blocks::LinkedBlocks;
use super::{Addresses, CpuTarget, OpKernel};
use crate::copies::StridedCopy;
use crate::cumulative::Cumulative;
use crate::fused::{FusedLoop, Pointwise, Program, move_element};
use crate::indexing::{Gather, Iota, Scatter, Window};
use crate::linalg::LinearAlgebra;
use crate::products::Contraction;
use crate::simd::loops::element;
use crate::sorting::{ArgReduce, Argsort};
use crate::{Error, Result};

/// A dense copy of up to so many bytes needs no plan.
const LARGEST_PLAIN_COPY: usize = 64 << 10;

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
}

impl Action {
    /// Plans the kernel of a verified step that is not one of control.
    pub(super) fn of(step: &Step, target: CpuTarget) -> Result<Self> {
        let (inputs, outputs) = (&step.inputs[..], &step.outputs[..]);
        Ok(match &step.work {
            Work::Fused(formula) => {
                let program = Program::new(formula)?;
                match Pointwise::new(&program, inputs, outputs) {
                    Some(pointwise) => Self::Pointwise(pointwise.into()),
                    None => Self::Fused(FusedLoop::new(&program, inputs, outputs)?.into()),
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
                Self::Product(Contraction::new(target.instruction_set, step)?.into())
            }
            Work::Op(op) => Self::Op(kernel_of(op, step)?),
            Work::Blocks(blocks) => Self::Blocks(LinkedBlocks::new(step, blocks, target)?.into()),
            Work::Control(_) => unreachable!("control steps are linked with their bodies"),
        })
    }
}

/// The verifier has held the views to the op's shape rule.
fn kernel_of(op: &Op, step: &Step) -> Result<Arc<dyn OpKernel>> {
    if op.is_linalg() {
        return Ok(Arc::new(LinearAlgebra::new(op, step)?));
    }
    let (x, [output, ..]) = (&step.inputs[..], &step.outputs[..]) else {
        return Err(Error::Invalid("an op without results is no step"));
    };
    Ok(match *op {
        Op::Iota { dtype: DType::I64, .. } => Arc::new(Iota::new(output)),
        Op::Cumulative { op, axis } => Arc::new(Cumulative::new(op, &x[0], axis, output)?),
        Op::Argsort { axis, direction } => Arc::new(Argsort::new(x, axis, direction, output)?),
        Op::ArgReduce { extreme, axis } => Arc::new(ArgReduce::new(extreme, &x[0], axis, output)?),
        Op::Gather { ref axes, .. } => Arc::new(Gather::new(axes, [&x[0], &x[1], output])?),
        Op::Scatter { op, ref axes } => Arc::new(Scatter::new(op, axes, [output, &x[0], &x[1]])?),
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
        let firsts = || task.firsts(table).collect::<SmallVec<[_; 12]>>();
        // SAFETY: the views are verified, so their first elements are bound.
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
                Action::Check(number, dtypes) if !element::<bool>(first(0), 0) => {
                    let value = |(&dtype, first): (&DType, *mut u8)| dispatch!(dtype, T => Some(Scalar::from(element::<T>(first, 0))), _ => None);
                    let shown =
                        dtypes.iter().zip(task.firsts(table).skip(1)).filter_map(value).collect();
                    let failure = tenloom_schedule::Error::CheckFailed { number: *number, shown };
                    return Err(failure.into());
                }
                Action::ExitUnless | Action::Check(..) => {}
                Action::Fused(fused) => fused.run(Addresses(&firsts()))?,
                Action::Blocks(blocks) => blocks.run(Addresses(&firsts()))?,
                Action::Copy(copy) => copy.run(Addresses(&[first(0), first(1)]))?,
                Action::Product(product) => {
                    // A tiny product would feel the cost of collecting a list.
                    let count = task.operands.len();
                    let all = [first(0), first(1), first(2), first(count - 1)];
                    product.run(Addresses(&all[..count]))?
                }
                Action::Op(kernel) => kernel.run(Addresses(&firsts()))?,
            }
        }
        watch.finish(task.number, start);
    }
    Ok(ControlFlow::Continue(()))
}

impl Task {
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
        for turn in 0..self.count.unwrap_or(usize::MAX) {
            watch.check()?;
            for &(entry, first, stride) in &self.rows {
                table[entry] = first.within(table).wrapping_offset(turn as isize * stride);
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
