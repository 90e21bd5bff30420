//! The kinds of step that a backend has code for.

use std::sync::Arc;

use tenloom_ops::{Direction, IndexAxes, Op};
use tenloom_tensor::DType;

use crate::{BufferId, BufferView, Formula, NodeId, Result, Schedule};

/// Some work, with the views that it reads and writes.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Step {
    pub work: Work,
    pub inputs: Vec<BufferView>,
    pub outputs: Vec<BufferView>,
}

/// What a [`Step`] does.
///
/// All views of a fused loop, a copy or a product have one shape, the step's [space](Step::space). An output has
/// stride 0 along the axes that it is reduced along.
#[derive(Clone, Debug)]
pub enum Work {
    /// Computes a formula at each index. An output that is also an input is written in place.
    Fused(Arc<Formula>),
    /// Copies elements of any dtype.
    Copy,
    /// Sums the products of the first two inputs.
    Product(Product),
    /// Runs any other op that has no sub-program. A scatter or an update of a slice changes its output in
    /// place, and its inputs are the op's other operands. If the [target](crate::Target::sorts_partly) allows, the
    /// output of an argsort is shorter than its keys, and gets the first positions.
    Op(Arc<Op>),
    /// Runs a sub-schedule on one block of rows after another.
    Blocks(Box<Blocks>),
    /// Starts or ends a loop or a branch, or checks a condition.
    Control(Control),
}

/// The details of a [`Work::Product`]. It computes in the dtype of its output.
#[derive(Clone, Debug)]
pub struct Product {
    /// The [prologue](Factor::prologue) of each of the two factors.
    pub prologues: [Option<Arc<Formula>>; 2],
    /// What becomes of the result. If the step has a third input, the result is first multiplied by that one number.
    pub store: Store,
}

/// What a product does with the output's old values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Store {
    Overwrite,
    Accumulate,
}

/// An input of a product. Its elements are converted to the product's dtype as they are read.
#[derive(Clone, Debug)]
pub struct Factor {
    #[allow(missing_docs)]
    pub view: BufferView,
    /// What is done to each element before that: a formula of one input, in which each op takes the value
    /// before it and otherwise constants.
    pub prologue: Option<Arc<Formula>>,
}

impl From<BufferView> for Factor {
    fn from(view: BufferView) -> Self {
        Self { view, prologue: None }
    }
}

impl Factor {
    /// Adds the factor to a formula as its next input, and gives its element in `dtype`.
    pub fn read(&self, formula: &mut Formula, dtype: DType) -> Result<NodeId> {
        let mut element = formula.input(self.view.dtype)?;
        if let Some(prologue) = &self.prologue {
            element = formula.inline(prologue, element)?;
        }
        formula.convert(element, dtype)
    }
}

/// Steps that run together on a few rows at a time, while those are in the cache. Blocks are independent, so they
/// can run in any order, or at once.
///
/// The step's views are the whole ones that its blocks touch a part of.
#[derive(Clone, Debug)]
pub struct Blocks {
    /// The number of rows in all.
    pub rows: usize,
    /// The number of rows in a whole block.
    pub block_rows: usize,
    /// For each of the step's views, the axis that counts the rows. For the results of a reduction along the rows,
    /// of which each block has its own, it counts the blocks.
    pub axes: Vec<usize>,
    /// For each argument of the bodies, its buffer and the bytes from one block to the next.
    pub arguments: Vec<(BufferId, isize)>,
    /// The body for the first block, and with shifted arguments for any whole one. Only it uses its scratch buffers.
    pub whole: Schedule,
    /// The body for the last block, if that is shorter.
    pub rest: Option<Schedule>,
}

/// A control step also lists, among its views, whatever must stay alive up to it.
#[derive(Clone, Debug)]
pub enum Control {
    /// Repeats the steps up to the matching [`Self::EndLoop`].
    Loop {
        /// With no count, the loop runs until an [`Self::ExitUnless`] ends it.
        count: Option<usize>,
        /// The order in which the rows take their turns.
        direction: Direction,
        /// The step's last inputs are sequences with a row for each turn. Each has a buffer for its current row.
        rows: Vec<BufferId>,
    },
    /// Ends the innermost loop if the first input is false.
    ExitUnless,
    /// Ends a turn.
    EndLoop {
        /// Pairs of a carry and its next value, which exchange their memory.
        swaps: Vec<[BufferId; 2]>,
    },
    /// Runs the steps up to the matching [`Self::Else`] if the input is true.
    If,
    /// Runs the steps up to the matching [`Self::EndIf`] if it is false.
    Else,
    /// Ends a branch.
    EndIf,
    /// Fails the run with this number if the first input is false. The other inputs are values to show.
    Check(usize),
    /// The last step. Its inputs are the results.
    Return,
}

/// Where a loop finds the current row of one sequence.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    /// The buffer that stands for the current row.
    pub row: BufferId,
    /// The buffer of the sequence.
    pub sequence: BufferId,
    /// The bytes from the start of the sequence's buffer to that of the row's, in the first turn.
    pub first: isize,
    /// The bytes from one turn's row to the next.
    pub stride: isize,
}

impl Step {
    pub(crate) fn control(control: Control, inputs: Vec<BufferView>) -> Self {
        Self { work: Work::Control(control), inputs, outputs: Vec::new() }
    }

    pub(crate) fn copy(from: BufferView, to: BufferView) -> Self {
        Self { work: Work::Copy, inputs: vec![from], outputs: vec![to] }
    }

    /// The inputs, and then the outputs.
    pub fn views(&self) -> impl Iterator<Item = &BufferView> + Clone {
        self.inputs.iter().chain(&self.outputs)
    }

    pub(crate) fn views_mut(&mut self) -> impl Iterator<Item = &mut BufferView> {
        self.inputs.iter_mut().chain(&mut self.outputs)
    }

    /// The one shape of all views of a fused loop, a copy or a product.
    pub fn space(&self) -> Option<&[usize]> {
        let has_one = matches!(self.work, Work::Fused(_) | Work::Copy | Work::Product(_));
        self.outputs.first().filter(|_| has_one).map(BufferView::shape)
    }

    /// The two factors of a product.
    pub fn factors(&self) -> Option<[Factor; 2]> {
        let (Work::Product(product), [a, b, ..]) = (&self.work, &self.inputs[..]) else {
            return None;
        };
        let factor = |view: &BufferView, side: usize| Factor {
            view: view.clone(),
            prologue: product.prologues[side].clone(),
        };
        Some([factor(a, 0), factor(b, 1)])
    }

    /// For the start of a loop, where the rows of each sequence are.
    pub fn rows(&self) -> Result<Vec<Rows>> {
        let Work::Control(Control::Loop { direction, rows, .. }) = &self.work else {
            return Ok(Vec::new());
        };
        let of_sequence = |(&row, sequence): (&BufferId, &BufferView)| {
            let lowest = sequence.row_layout()?.offset() * sequence.dtype.size();
            let mut first = sequence.byte_offset() as isize - lowest as isize;
            let mut stride = sequence.byte_stride(0);
            if *direction == Direction::Descending {
                (first, stride) = (first + (sequence.shape()[0] as isize - 1) * stride, -stride);
            }
            Ok(Rows { row, sequence: sequence.buffer, first, stride })
        };
        rows.iter().rev().zip(self.inputs.iter().rev()).map(of_sequence).collect()
    }
}

/// For each axis of the tensor that a gather reads or a scatter writes, the axis of the op's result or updates
/// that it moves with. The op's shape rule must hold for these ranks.
pub fn followed_axes(axes: &IndexAxes, rank: usize, dense_rank: usize) -> Vec<Option<usize>> {
    let mut follows = vec![None; rank];
    let outer = Vec::from_iter(axes.indices_in_dense(dense_rank));
    axes.batch.iter().for_each(|&[axis, partner]| follows[axis] = Some(outer[partner]));
    for (axis, &dense) in axes.window_in_operand(rank).zip(&axes.window) {
        follows[axis] = Some(dense);
    }
    follows
}
