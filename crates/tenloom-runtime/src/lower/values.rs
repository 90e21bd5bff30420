//! Each value's shape in one call, and the value that it is a view of.

use rustc_hash::FxHashSet;
use tenloom_ops::Op;
use tenloom_program::{Definition, Instruction, Program, Sizes, Value};
use tenloom_schedule::Axes;

use super::table::ValueTable;
use crate::Result;

/// Whether an op only shows its operand's elements in another arrangement.
pub(super) fn is_view(op: &Op) -> bool {
    matches!(
        op,
        Op::Transpose { .. }
            | Op::Reshape { .. }
            | Op::Broadcast { .. }
            | Op::Slice { .. }
            | Op::Reverse { .. }
            | Op::Diagonal { .. }
    )
}

/// Whether an op changes a part of its first operand, which it can do in place.
pub(super) fn is_update(op: &Op) -> bool {
    matches!(op, Op::DynamicUpdateSlice | Op::Scatter { .. })
}

/// The instruction whose result a value is.
pub(super) fn maker(program: &Program, value: Value) -> Option<&Instruction> {
    let Ok(Definition::Result { instruction, .. }) = program.definition(value) else { return None };
    Some(&program.instructions()[instruction])
}

/// The product of the extents, which saturates.
pub(super) fn element_count(shape: &[usize]) -> usize {
    shape.iter().copied().fold(1, usize::saturating_mul)
}

#[derive(Clone, Debug)]
pub(super) struct Facts {
    pub shape: Axes,
    /// The value that this one is a view of, through any number of views; or itself.
    pub source: Value,
    /// If the view only reorders the source's *long* axes, those whose extent is not 1: for each of its
    /// own long axes, which of the source's that is.
    pub order: Option<Axes>,
}

/// The extents that are not 1.
pub(super) fn long(shape: &[usize]) -> Axes {
    shape.iter().copied().filter(|&extent| extent != 1).collect()
}

/// The number of an axis among the long ones, if it is one.
pub(super) fn among_long(shape: &[usize], axis: usize) -> Option<usize> {
    (shape[axis] != 1).then(|| shape[..axis].iter().filter(|&&extent| extent != 1).count())
}

/// For the `given` values, and for the results of some instructions. The `copied` ones are not views.
pub(super) fn gather(
    program: &Program,
    instructions: &[usize],
    given: &[Value],
    copied: &FxHashSet<Value>,
    sizes: &Sizes,
) -> Result<ValueTable<Facts>> {
    let mut table = ValueTable::new(program, instructions);
    let own = |value: Value| {
        let extents = program.value_type(value)?.shape().iter().map(|size| sizes.extent(size));
        let shape = extents.collect::<Result<Axes, _>>()?;
        let order = Some((0..long(&shape).len()).collect());
        Ok::<_, crate::Error>(Facts { shape, source: value, order })
    };
    given.iter().try_for_each(|&value| own(value).map(|facts| table.insert(value, facts)))?;
    for instruction in instructions.iter().map(|&number| &program.instructions()[number]) {
        for result in instruction.results() {
            let mut facts = own(result)?;
            if is_view(instruction.op())
                && !copied.contains(&result)
                && let Some(operand) = table.get(instruction.operands()[0])
            {
                let step = reordering(instruction, &operand.shape, &facts.shape);
                let both = step.zip(operand.order.as_ref());
                facts.order =
                    both.map(|(step, earlier)| step.iter().map(|&i| earlier[i]).collect());
                facts.source = operand.source;
            }
            table.insert(result, facts);
        }
    }
    Ok(table)
}

/// For each long axis of a view, which of its operand's that is, if the view does no more than that.
fn reordering(view: &Instruction, from: &[usize], to: &[usize]) -> Option<Axes> {
    let rank = Some(long(to).len()).filter(|&rank| rank == long(from).len())?;
    match view.op() {
        Op::Transpose { axes } => {
            Some(axes.iter().filter_map(|&axis| among_long(from, axis)).collect())
        }
        Op::Broadcast { axes, .. } => {
            let sources = (0..to.len()).filter_map(|own| axes.iter().position(|&axis| axis == own));
            Some(sources.filter_map(|axis| among_long(from, axis)).collect())
        }
        Op::Reshape { .. } if long(from) == long(to) => Some((0..rank).collect()),
        _ => None,
    }
}
