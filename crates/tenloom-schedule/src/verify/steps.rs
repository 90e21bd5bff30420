//! What each step must be like, apart from the others.

use std::collections::BTreeSet;

use tenloom_ops::{Op, ShapeContext, ValueType};
use tenloom_tensor::{DType, Kind};

use crate::error::ensure;
use crate::view::is_part_of;
use crate::{BufferView, Control, Error, Formula, Result, Role, Schedule, Step, Work};

impl Schedule {
    pub(crate) fn verify_view(&self, view: &BufferView) -> Result<()> {
        let buffer = self.buffers.get(view.buffer.0);
        let buffer = buffer.ok_or(Error::Invalid("a view has no buffer here"))?;
        // A buffer is aligned only for its own dtype.
        if view.dtype != buffer.dtype && !is_part_of(view.dtype, buffer.dtype) {
            return Err(Error::DType { found: view.dtype, needed: buffer.dtype });
        }
        let is_within = view.layout.byte_span(view.dtype)? <= buffer.bytes;
        ensure(is_within, "a view reaches beyond its buffer")
    }

    pub(crate) fn verify_step(&self, step: &Step) -> Result<()> {
        step.views().try_for_each(|view| self.verify_view(view))?;
        if let Some(space) = step.space() {
            ensure(!space.contains(&0), "a step has no indices")?;
            step.views().try_for_each(|view| expect(view, view.dtype, space))?;
        }
        let (inputs, outputs) = (&step.inputs[..], &step.outputs[..]);
        match (&step.work, inputs, outputs) {
            (Work::Control(control), ..) => return self.verify_control(control, inputs),
            (Work::Fused(formula), ..) => verify_fused(formula, step)?,
            (Work::Copy, [from], [to]) => expect(from, to.dtype, to.shape())?,
            (Work::Product(product), [a, b, scale @ ..], [output]) if scale.len() <= 1 => {
                for (factor, prologue) in [a, b].into_iter().zip(&product.prologues) {
                    let fits =
                        |it: &Formula| it.inputs() == [factor.dtype] && it.outputs().len() == 1;
                    let is_fit = prologue.as_deref().is_none_or(fits);
                    ensure(is_fit, "a prologue must take its factor's dtype, and have one output")?;
                }
                scale.iter().try_for_each(|scale| expect(scale, output.dtype, output.shape()))?;
                let is_one_number = scale.iter().all(|it| it.stored_bytes() == it.dtype.size());
                ensure(is_one_number, "a product's scale must be one number")?;
                let has_numbers = step.views().all(|view| view.dtype.kind() != Kind::Custom);
                ensure(has_numbers, "a product needs built-in dtypes")?;
            }
            (Work::Op(_) | Work::Blocks(_), ..) => {}
            _ => return Err(Error::Invalid("a step has the wrong number of views")),
        }
        outputs.iter().enumerate().try_for_each(|(number, output)| {
            let may_repeat = match &step.work {
                Work::Fused(formula) => formula.outputs()[number].reduction.is_some(),
                work => matches!(work, Work::Product(_) | Work::Blocks(_)),
            };
            self.verify_output(output, may_repeat)
        })
    }

    /// An output that is reduced `may_repeat` along the reduced axes.
    fn verify_output(&self, output: &BufferView, may_repeat: bool) -> Result<()> {
        let root = self.root(output.buffer);
        let is_writable = match self.buffers[root.0].role {
            Role::Scratch(_) | Role::Carried(_) | Role::Result(_) => true,
            // The gaps of an argument are known only for the argument itself, not for its rows.
            Role::Output => root == output.buffer,
            _ => false,
        };
        ensure(is_writable, "an input or a constant cannot be written to")?;
        let layout = &output.layout;
        if layout.is_non_overlapping()
            || may_repeat && output.without_repeats()?.layout.is_non_overlapping()
        {
            return Ok(());
        }
        Err(tenloom_tensor::Error::Overlap { layout: layout.clone().into() }.into())
    }

    fn verify_control(&self, control: &Control, inputs: &[BufferView]) -> Result<()> {
        match control {
            Control::Loop { count, rows, .. } => {
                ensure(rows.len() <= inputs.len(), "a loop's row has no sequence")?;
                rows.iter().rev().zip(inputs.iter().rev()).try_for_each(|(&row, sequence)| {
                    let has_turns =
                        count.is_some_and(|n| n > 0 && sequence.shape().first() == Some(&n));
                    ensure(has_turns, "a sequence must have a row for each turn of its loop")?;
                    let bytes = sequence.row_layout()?.byte_span(sequence.dtype)?;
                    let is_its_row = self.buffers.get(row.0).is_some_and(|row| {
                        matches!(row.role, Role::Row(whole) if whole == sequence.buffer)
                            && (row.dtype, row.bytes) == (sequence.dtype, bytes)
                    });
                    ensure(is_its_row, "a loop's row does not fit its sequence")
                })
            }
            Control::EndLoop { swaps } => {
                let listed = BTreeSet::from_iter(inputs.iter().map(|view| view.buffer));
                let bytes = |id| {
                    (listed.contains(&id) && self.is_scratch(id)).then(|| self.buffers[id.0].bytes)
                };
                let are_alike =
                    swaps.iter().all(|&[a, b]| bytes(a).is_some() && bytes(a) == bytes(b));
                ensure(are_alike, "buffers that exchange their memory are not alike")
            }
            Control::If | Control::ExitUnless | Control::Check(_) => {
                let (condition, others) =
                    inputs.split_first().ok_or(Error::Invalid("a condition is missing"))?;
                let mut shown = others.iter().filter(|_| matches!(control, Control::Check(_)));
                shown.try_for_each(|value| expect(value, value.dtype, &[]))?;
                expect(condition, DType::Bool, &[])
            }
            Control::Else | Control::EndIf | Control::Return => Ok(()),
        }
    }
}

fn verify_fused(formula: &Formula, step: &Step) -> Result<()> {
    let (inputs, outputs) = (formula.inputs(), formula.outputs());
    ensure(
        !outputs.is_empty()
            && (inputs.len(), outputs.len()) == (step.inputs.len(), step.outputs.len()),
        "a fused loop needs an output, and a view for each input and output of its formula",
    )?;
    let dtypes = inputs.iter().copied().chain(outputs.iter().map(|output| output.dtype));
    step.views().zip(dtypes).try_for_each(|(view, dtype)| expect(view, dtype, view.shape()))?;
    let mut totals = step.outputs.iter().zip(outputs).filter(|pair| pair.1.reduction.is_some());
    let Some((first, _)) = totals.next() else { return Ok(()) };
    let is_reduced = |view: &BufferView, axis| view.byte_stride(axis) == 0;
    let agree = totals.all(|(other, _)| {
        (0..first.rank()).all(|axis| is_reduced(first, axis) == is_reduced(other, axis))
    });
    ensure(agree, "the reductions of a fused loop are along different axes")
}

/// The views must pass the op's shape rule. No pass depends on that, so it is checked only at the end.
pub(super) fn verify_op(op: &Op, Step { inputs, outputs, .. }: &Step) -> Result<()> {
    ensure(op.body_count() == 0, "an op with sub-programs is no step")?;
    let type_of = |view: &BufferView| ValueType::new(view.dtype, view.shape().iter().copied());
    // A scatter's updates may be wider than its target, and a sort's positions narrower than `i64`.
    let (target, has_own_dtype) = match (op, &inputs[..], &outputs[..]) {
        (Op::Scatter { .. }, [_, updates], [target]) => {
            (Some(type_of(target).with_dtype(updates.dtype)), true)
        }
        (Op::Scatter { .. }, ..) => {
            return Err(Error::Invalid("a scatter's inputs are its indices and its updates"));
        }
        (Op::DynamicUpdateSlice, _, [target]) => (Some(type_of(target)), false),
        _ => (None, matches!(op, Op::Argsort { .. })),
    };
    let operands = Vec::from_iter(target.into_iter().chain(inputs.iter().map(type_of)));
    let results = op.infer(&Vec::from_iter(&operands), &mut ShapeContext::default());
    let results = results.map_err(|error| Error::Operands(error.to_string()))?;
    let fits = |(needed, found): (&ValueType, &BufferView)| {
        let mut shape = type_of(found).shape().to_vec();
        // A sort may give only its first positions.
        if let Op::Argsort { axis, .. } = *op
            && found.shape().get(axis).is_some_and(|&count| count <= inputs[0].shape()[axis])
        {
            shape[axis] = inputs[0].shape()[axis].into();
        }
        needed.shape() == shape && (has_own_dtype || needed.dtype() == found.dtype)
    };
    let all_fit = results.len() == outputs.len() && results.iter().zip(outputs).all(fits);
    ensure(all_fit, "an op's outputs are not what its shape rule gives")
}

pub(crate) fn expect(view: &BufferView, dtype: DType, shape: &[usize]) -> Result<()> {
    if view.dtype != dtype {
        Err(Error::DType { found: view.dtype, needed: dtype })
    } else if view.shape() != shape {
        Err(Error::Shape { found: view.shape().into(), needed: shape.into() })
    } else {
        Ok(())
    }
}
