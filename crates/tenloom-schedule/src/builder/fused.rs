//! Adding fused loops.

use std::sync::Arc;

use tenloom_ops::{Op, ReduceOp};
use tenloom_tensor::{DType, Layout};

use super::Builder;
use crate::error::ensure;
use crate::verify::expect;
use crate::{
    Axes, BufferView, Error, Factor, Formula, LoopOperand, Result, Step, Work, empty_reduction,
    loop_order,
};

/// An input whose elements are each read this often, in a loop this large, is worth rearranging.
const REUSE_WORTH_PACKING: usize = 16;
const VOLUME_WORTH_PACKING: usize = 1 << 14;

impl Builder<'_> {
    /// Computes a formula at each index of `shape`, which its inputs have, and gives its outputs.
    ///
    /// The output of a reduction lacks the `reduced` axes. Where `outputs` has no view, a buffer is made in the
    /// order that suits the loop.
    pub fn fused(
        &mut self,
        formula: Formula,
        shape: &[usize],
        inputs: &[BufferView],
        reduced: &[usize],
        outputs: &[Option<BufferView>],
    ) -> Result<Vec<BufferView>> {
        let has_outputs = !outputs.is_empty() && formula.outputs().len() == outputs.len();
        ensure(has_outputs, "a formula needs an output, and an entry of `outputs` for each")?;
        let all: Axes = (0..shape.len()).collect();
        let kept: Axes = all.iter().copied().filter(|axis| !reduced.contains(axis)).collect();
        if kept.len() + reduced.len() != all.len() {
            return Err(Error::Axes { axes: reduced.into(), shape: shape.into() });
        }
        let axes_of = |op: Option<ReduceOp>| if op.is_some() { &kept[..] } else { &all[..] };

        inputs.iter().try_for_each(|input| expect(input, input.dtype, shape))?;
        let mut operands = Vec::from_iter(inputs.iter().map(LoopOperand::of));
        for (given, output) in outputs.iter().zip(formula.outputs()) {
            if let Some(given) = given {
                let operand = LoopOperand::of(&given.spread(axes_of(output.reduction), shape)?);
                operands.push(LoopOperand { is_reduced: output.reduction.is_some(), ..operand });
            }
        }
        let is_empty = Layout::row_major(shape)?.is_empty();
        let is_reduced = |axis| reduced.contains(&axis);
        let order = match is_empty {
            true => Axes::new(),
            false => loop_order(shape, &is_reduced, &operands, self.target.shortest_inner_axis()),
        };

        let (mut results, mut spread) = (Vec::new(), Vec::new());
        for (given, output) in outputs.iter().zip(formula.outputs()) {
            let axes = axes_of(output.reduction);
            let own_shape: Axes = axes.iter().map(|&axis| shape[axis]).collect();
            let own_order: Axes =
                order.iter().filter_map(|it| axes.binary_search(it).ok()).collect();
            let view = match given {
                Some(given) => given.clone(),
                None => self.scratch_in_order(output.dtype, &own_shape, &own_order)?,
            };
            if let Some(op) = output.reduction.filter(|_| is_empty) {
                let value = self.scalar(output.dtype, empty_reduction(op, output.dtype))?;
                self.assign(&view, &value)?;
            }
            spread.push(view.spread(axes, shape)?);
            results.push(view);
        }
        let packed = |(input, operand)| self.packed(input, operand, &order);
        let inputs = inputs.iter().zip(&operands).map(packed).collect::<Result<_>>()?;
        self.add(Step { work: Work::Fused(Arc::new(formula)), inputs, outputs: spread })?;
        Ok(results)
    }

    /// A small input that the loop would gather again and again is copied once, into the loop's order.
    fn packed(
        &mut self,
        input: &BufferView,
        operand: &LoopOperand,
        order: &[usize],
    ) -> Result<BufferView> {
        if input.layout.len() < VOLUME_WORTH_PACKING
            || operand.reuse(input.shape()) < REUSE_WORTH_PACKING
            || !operand.is_scattered(order[0])
        {
            return Ok(input.clone());
        }
        let stored = input.without_repeats()?;
        let packed = self.scratch_in_order(input.dtype, stored.shape(), order)?;
        self.copy(&stored, &packed).and_then(|()| packed.repeat_to(input.shape()))
    }

    /// An elementwise op, whose result has the order of its operands.
    pub fn map(&mut self, op: &Op, operands: &[BufferView]) -> Result<BufferView> {
        let mut formula = Formula::default();
        let elements =
            operands.iter().map(|x| formula.input(x.dtype)).collect::<Result<Vec<_>>>()?;
        formula.apply(op, &elements).and_then(|result| formula.store(result))?;
        Ok(self.fused(formula, operands[0].shape(), operands, &[], &[None])?.swap_remove(0))
    }

    /// A reduction along some axes, whose result has `dtype`.
    pub fn reduce(
        &mut self,
        op: ReduceOp,
        x: &BufferView,
        axes: &[usize],
        dtype: DType,
    ) -> Result<BufferView> {
        self.reduce_factor(op, &x.clone().into(), axes, [x.dtype, dtype])
    }

    /// As [`Self::reduce`], of elements that are first converted to `read_as`.
    pub(super) fn reduce_factor(
        &mut self,
        op: ReduceOp,
        x: &Factor,
        axes: &[usize],
        [read_as, dtype]: [DType; 2],
    ) -> Result<BufferView> {
        let (mut formula, inputs) = (Formula::default(), std::slice::from_ref(&x.view));
        x.read(&mut formula, read_as).and_then(|element| formula.reduce(op, element, dtype))?;
        Ok(self.fused(formula, x.view.shape(), inputs, axes, &[None])?.swap_remove(0))
    }

    /// Converts each stored element once, so that what is broadcast stays so.
    pub fn convert(&mut self, x: &BufferView, dtype: DType) -> Result<BufferView> {
        if x.dtype == dtype {
            return Ok(x.clone());
        }
        self.map(&Op::Convert { dtype }, &[x.without_repeats()?])?.repeat_to(x.shape())
    }

    /// Converts to the dtype that the target [computes in](crate::Target::widened), unless it is stored as that.
    pub fn widen(&mut self, x: &BufferView) -> Result<BufferView> {
        let is_stored_wide = self.target.element_bytes(x.dtype) > x.dtype.size();
        self.convert(x, if is_stored_wide { x.dtype } else { self.target.widened(x.dtype) })
    }

    /// Copies `from` to `to`, repeated along leading axes and converted as needed.
    pub fn assign(&mut self, to: &BufferView, from: &BufferView) -> Result<()> {
        let from = from.repeat_to(to.shape())?;
        if to.dtype == from.dtype {
            return self.copy(&from, to);
        }
        let mut formula = Formula::default();
        Factor::from(from.clone()).read(&mut formula, to.dtype).and_then(|it| formula.store(it))?;
        self.fused(formula, to.shape(), &[from], &[], &[Some(to.clone())]).map(drop)
    }

    /// A new row-major buffer with `from` in it, as for [`Self::assign`].
    pub fn filled(
        &mut self,
        dtype: DType,
        shape: &[usize],
        from: &BufferView,
    ) -> Result<BufferView> {
        let view = self.scratch(dtype, shape)?;
        self.assign(&view, from).map(|()| view)
    }
}
