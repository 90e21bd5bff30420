//! The transposes of ops that read a few elements of an array. Each adds to the array's cotangent in
//! place, so that its cost follows the elements that were read and not the array.

use tenloom_ops::{DimExpr, Guard, Op, ScatterOp, Term, ValueType};
use tenloom_program::{Body, Instruction, Program, Value};
use tenloom_tensor::DType;

use crate::indexing::clamped;

/// A slice is narrow if it has at most one in this many positions of some axis.
const NARROWNESS: i64 = 4;
/// Stands for every unknown size, because growth matters only where sizes are large.
const LARGE_SIZE: i64 = 1 << 20;

/// Whether an op reads only some elements of its first operand, which has the type `source`. The
/// cotangent of a wide slice is better padded, since that fuses with the sum that it goes into.
pub(super) fn is_sparse_read(op: &Op, source: &ValueType) -> bool {
    let guess = |size: &DimExpr| size.evaluate(&|_| Some(LARGE_SIZE)).ok();
    match op {
        Op::Gather { .. } | Op::DynamicSlice { .. } => true,
        Op::Slice { sizes, .. } => sizes.iter().zip(source.shape()).any(|(size, extent)| {
            guess(size).zip(guess(extent)).is_some_and(|(size, extent)| size <= extent / NARROWNESS)
        }),
        _ => false,
    }
}

/// As [`is_sparse_read`], for an instruction of a program.
pub(super) fn reads_sparsely(program: &Program, instruction: &Instruction) -> bool {
    let source = instruction.operands().first().and_then(|&x| program.value_type(x).ok());
    source.is_some_and(|source| is_sparse_read(instruction.op(), source))
}

/// Whether all that a program and its branches do with a value is to read it sparsely.
pub(super) fn is_only_read_sparsely(program: &Program, value: Value) -> bool {
    let holds_in = |body: &Body| {
        let mut captures = body.captured().iter().zip(body.program().captures());
        captures.all(|(&outer, &own)| outer != value || is_only_read_sparsely(body.program(), own))
    };
    let mut readers = program.instructions().iter().filter(|it| it.uses().any(|x| x == value));
    !program.outputs().contains(&value)
        && readers.all(|reader| match reader.op() {
            Op::Cond | Op::Checkpoint => reader.bodies().iter().all(holds_in),
            _ => reads_sparsely(program, reader),
        })
}

/// The source's cotangent `sum`, with `c` added where a sparse read with these `positions` has read.
/// The sum may have a wider dtype than `c`.
pub(super) fn added_in_place<'a>(
    op: &Op,
    positions: &[Term<'a>],
    sum: Term<'a>,
    c: Term<'a>,
) -> Term<'a> {
    let c = c.convert(sum.dtype());
    match op {
        Op::Gather { axes, window } => sum.apply(
            Op::Scatter { op: ScatterOp::Add, axes: axes.clone() },
            &[clamped(positions[0], axes, &sum.shape(), window), c],
        ),
        Op::Slice { starts, sizes, steps } => {
            let none = vec![DimExpr::from(0); sizes.len()];
            let interior = steps.iter().map(|step| step - 1).collect();
            let gaps = Op::Pad { low: none.clone(), high: none, interior };
            let is_dense = steps.iter().all(|&step| step == 1);
            let spread = if is_dense { c } else { c.apply(gaps, &[c.zeros(&[])]) };
            added_to_window(sum, spread, &Vec::from_iter(starts.iter().map(|at| start(c, at))))
        }
        _ => added_to_window(sum, c, positions),
    }
}

fn added_to_window<'a>(sum: Term<'a>, c: Term<'a>, starts: &[Term<'a>]) -> Term<'a> {
    let updated = sum.apply(Op::DynamicSlice { sizes: c.shape() }, starts) + c;
    sum.apply(Op::DynamicUpdateSlice, &[&[updated], starts].concat())
}

/// A `u32`, because slices must work on a GPU that has no 64-bit integers.
fn start<'a>(beside: Term<'a>, position: &DimExpr) -> Term<'a> {
    let fits = Guard::at_most(position, i64::from(u32::MAX));
    _ = beside.emitter().require(fits, "a narrow slice must start below 2^32 to have a gradient");
    beside.size(DType::U32, position.clone())
}
