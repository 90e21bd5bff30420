//! From a plan's form to a schedule.

use std::cmp::Reverse;

use tenloom_einsum::Equation;
use tenloom_ops::{BinaryOp, Op, ReduceOp};
use tenloom_schedule::{
    BufferView, Builder, Combining, Factor, Formula, Schedule, Store, Target, empty_reduction,
};
use tenloom_tensor::{DType, Layout, Scalar};

use super::form::{Case, Combination, Form, Weight};
use super::{Mode, Operand};
use crate::{Error, Result};

/// A result that cannot go straight to the output is made this many elements at a time, or in this many pieces.
const PIECE: usize = 1 << 19;
const MOST_PIECES: usize = 1 << 12;

/// A tensor over the output's modes, and the number that it is multiplied by unless that is 1.
#[derive(Clone)]
struct Term {
    factor: Factor,
    weight: Option<BufferView>,
}

impl Form {
    /// The schedule of one case, for tensors that have the operands' dtypes and shapes, and these layouts.
    ///
    /// Its inputs are `A`, `B` and so on, then `C` if the case [has one](Case::has_tensor_addend), and then the
    /// factors that [`Self::case`] gave, of rank 0. Its one output is `D`.
    pub fn schedule(
        &self,
        target: &dyn Target,
        case: Case,
        inputs: &[&Layout],
        output: &Layout,
    ) -> Result<Schedule> {
        let addend = case.has_tensor_addend().then(|| self.addend()).transpose()?;
        let operands = Vec::from_iter(self.inputs.iter().chain(addend));
        let fits = |operand: &Operand, layout: &Layout| {
            operand.descriptor().layout().shape() == layout.shape()
        };
        if operands.len() != inputs.len()
            || !operands.iter().zip(inputs).all(|(operand, layout)| fits(operand, layout))
            || !fits(&self.output, output)
        {
            return Err(Error::Invalid("a plan's schedule needs a layout of each operand's shape"));
        }
        let (mut builder, mut views, mut numbers) = (Builder::new(target), Vec::new(), Vec::new());
        for (operand, layout) in operands.iter().zip(inputs) {
            views.push(builder.input(operand.descriptor().dtype(), layout)?);
        }
        let weights = [case.terms[0], case.terms[1], case.addend];
        let scalar = Layout::row_major(&[])?;
        for weight in weights {
            let number = (weight == Weight::Other).then(|| builder.input(self.compute, &scalar));
            numbers.push(number.transpose()?);
        }
        let kept = self.space.of_output();
        let whole = builder.output(self.output.descriptor().dtype(), output)?;
        let output = self.output.view_over(&whole, kept)?;
        if output.layout.is_empty() {
            return Ok(builder.finish(Vec::new())?);
        }

        let term = |operand: &Operand, view: &BufferView, number: usize| {
            let (factor, weight) = (self.factor(operand, view, kept)?, numbers[number].clone());
            Ok::<_, Error>((weights[number] != Weight::Zero).then_some(Term { factor, weight }))
        };
        let transform = self.addend.as_ref().map(Operand::transform).unwrap_or_default();
        let addend = match addend {
            Some(operand) => term(operand, &views[self.inputs.len()], 2)?,
            None => term(&self.output.clone().with_transform(transform), &whole, 2)?,
        };
        let mut lowering = Lowering { builder, compute: self.compute };
        match self.combination {
            Combination::Elementwise(ref ops) => {
                let terms = self.inputs.iter().enumerate().map(|(n, it)| term(it, &views[n], n));
                let terms = terms.chain([Ok(addend)]).collect::<Result<Vec<_>>>()?;
                lowering.combine(&terms, ops, &output)?
            }
            _ if weights[0] == Weight::Zero => lowering.combine(&[addend], &[], &output)?,
            Combination::ReducedProduct(op) => {
                let factors = self.last_factors(&mut lowering.builder, op, &views)?;
                lowering.reduced_product(op, factors, numbers[0].clone(), addend, &output)?
            }
        }
        Ok(lowering.builder.finish(Vec::new())?)
    }

    fn factor(
        &self,
        operand: &Operand,
        view: &BufferView,
        axes: &[(Mode, usize)],
    ) -> Result<Factor> {
        let prologue = operand.transform().prologue(view.dtype, self.compute)?;
        Ok(Factor { view: operand.view_over(view, axes)?, prologue })
    }

    /// Contracts the inputs down to one or two factors, over the output's modes and then those that are reduced.
    fn last_factors(
        &self,
        builder: &mut Builder<'_>,
        op: ReduceOp,
        views: &[BufferView],
    ) -> Result<Vec<Factor>> {
        let (modes, kept) = (&self.space.modes, self.space.of_output());
        let shape = Vec::from_iter(kept.iter().map(|mode| mode.1));
        if modes.iter().any(|mode| mode.1 == 0) {
            let value = empty_reduction(op, self.output.descriptor().dtype());
            return Ok(vec![builder.scalar(self.compute, value)?.repeat_to(&shape)?.into()]);
        }
        if let [only] = &self.inputs[..] {
            let reduced = modes[kept.len()..].iter().filter(|mode| mode.1 > 1);
            let axes = Vec::from_iter(kept.iter().chain(reduced).copied());
            return Ok(vec![self.factor(only, &views[0], &axes)?]);
        }
        // A label is a position among the modes. An axis of extent 1 broadcasts, so it gets none.
        let (mut terms, mut factors) = (Vec::new(), Vec::new());
        for (operand, view) in self.inputs.iter().zip(views) {
            let own = Vec::from_iter(operand.axes()?);
            let is_own = |&label: &usize| modes[label].1 > 1 && own.contains(&modes[label]);
            let labels = Vec::from_iter((0..modes.len()).filter(is_own));
            let axes = Vec::from_iter(labels.iter().map(|&label| modes[label]));
            factors.push(self.factor(operand, view, &axes)?);
            terms.push(labels);
        }
        let present =
            Vec::from_iter((0..kept.len()).filter(|it| terms.iter().any(|term| term.contains(it))));
        let equation =
            Equation::from_labels(&terms, &present).map_err(tenloom_schedule::Error::from)?;
        let pair = builder.einsum_but_last(&equation, factors, self.compute, PIECE)?;
        let shape = [&shape, &pair[0].view.shape()[present.len()..]].concat();
        let axes = Vec::from_iter(present.iter().copied().chain(kept.len()..shape.len()));
        let spread = |it: Factor| Ok(Factor { view: it.view.spread(&axes, &shape)?, ..it });
        pair.into_iter().map(spread).collect()
    }
}

struct Lowering<'t> {
    builder: Builder<'t>,
    compute: DType,
}

impl Lowering<'_> {
    /// `output = alpha * reduction of the factors' product + addend`, in as few steps as the target allows.
    fn reduced_product(
        &mut self,
        op: ReduceOp,
        factors: Vec<Factor>,
        alpha: Option<BufferView>,
        addend: Option<Term>,
        output: &BufferView,
    ) -> Result<()> {
        let is_plain = alpha.is_none() && addend.is_none();
        let is_exact = output.dtype == self.compute;
        match &factors[..] {
            [only] if only.view.rank() == output.rank() => {
                let term = Term { factor: only.clone(), weight: alpha };
                return self.combine(&[Some(term), addend], &[ReduceOp::Sum], output);
            }
            [_] if is_plain => return self.reduce(op, &factors, output),
            [_, _] if is_plain && is_exact => return self.reduce(op, &factors, output),
            [a, b] if is_exact => {
                let store = if addend.is_some() { Store::Accumulate } else { Store::Overwrite };
                let pair = [a.clone(), b.clone()];
                let product = self.builder.updating_product(pair, alpha.as_ref(), store, output)?;
                if let Some(product) = product {
                    if addend.is_some() {
                        self.combine(&[addend], &[], output)?;
                    }
                    return Ok(self.builder.add(product)?);
                }
            }
            _ => {}
        }
        // Pieces bound the buffer, but on a device that has no cache to fit they would only add launches.
        let most = match self.builder.target().block_bytes() {
            Some(_) => PIECE.max(output.layout.len() / MOST_PIECES),
            None => usize::MAX,
        };
        let mut pieces = vec![(factors, addend, output.clone())];
        while let Some((factors, addend, output)) = pieces.pop() {
            let mut order = Vec::from_iter(0..output.rank());
            order.sort_by_key(|&axis| output.byte_stride(axis).unsigned_abs());
            let longest =
                order.iter().rev().copied().min_by_key(|&axis| Reverse(output.shape()[axis]));
            let Some(axis) = longest.filter(|_| output.layout.len() > most) else {
                let buffer = self.builder.scratch_in_order(self.compute, output.shape(), &order)?;
                self.reduce(op, &factors, &buffer)?;
                let result = Term { factor: buffer.into(), weight: alpha.clone() };
                self.combine(&[Some(result), addend], &[ReduceOp::Sum], &output)?;
                continue;
            };
            let extent = output.shape()[axis];
            for (start, count) in [(extent / 2, extent - extent / 2), (0, extent / 2)] {
                let half = |it: &Factor| {
                    let view = it.view.narrow(axis, start, count, 1)?;
                    Ok::<_, Error>(Factor { view, prologue: it.prologue.clone() })
                };
                let addend =
                    addend.clone().map(|it| half(&it.factor).map(|factor| Term { factor, ..it }));
                let factors = factors.iter().map(half).collect::<Result<_>>()?;
                pieces.push((factors, addend.transpose()?, output.narrow(axis, start, count, 1)?));
            }
        }
        Ok(())
    }

    /// Reduces one factor, or sums the products of two, along the axes that the output lacks.
    fn reduce(&mut self, op: ReduceOp, factors: &[Factor], output: &BufferView) -> Result<()> {
        if let [a, b] = factors {
            return Ok(self.builder.product([a.clone(), b.clone()], output)?);
        }
        let (mut formula, view) = (Formula::default(), &factors[0].view);
        let element = factors[0].read(&mut formula, self.compute)?;
        formula.reduce(op, element, output.dtype)?;
        let reduced = Vec::from_iter(output.rank()..view.rank());
        let (inputs, outputs) = (std::slice::from_ref(view), [Some(output.clone())]);
        self.builder.fused(formula, view.shape(), inputs, &reduced, &outputs)?;
        Ok(())
    }

    /// Joins the terms from left to right, one of `ops` between each two. A term that is `None` counts as zeros.
    fn combine(
        &mut self,
        terms: &[Option<Term>],
        ops: &[ReduceOp],
        output: &BufferView,
    ) -> Result<()> {
        let (mut formula, mut inputs, mut total) = (Formula::default(), Vec::new(), None);
        let zero = formula.constant(self.compute, Scalar::Int(0))?;
        for (term, op) in terms.iter().zip([&ReduceOp::Sum].into_iter().chain(ops)) {
            let mut value = None;
            if let Some(Term { factor, weight }) = term {
                let mut element = factor.read(&mut formula, self.compute)?;
                inputs.push(factor.view.clone());
                if let Some(weight) = weight {
                    let number = formula.input(self.compute)?;
                    element = formula.apply(&Op::Binary(BinaryOp::Mul), &[number, element])?;
                    inputs.push(weight.repeat_to(output.shape())?);
                }
                value = Some(element);
            }
            let operands = [total, value].map(|node| node.unwrap_or(zero));
            total = match op.combiner().unwrap_or(BinaryOp::Add) {
                // Adding a zero would lose the sign of another.
                BinaryOp::Add if total.is_none() || value.is_none() => total.or(value),
                join => Some(formula.apply(&Op::Binary(join), &operands)?),
            };
        }
        let is_a_copy = matches!(&inputs[..], [only] if only.dtype == output.dtype)
            && output.dtype.real().size() <= self.compute.real().size()
            && terms.iter().flatten().all(|term| term.factor.prologue.is_none())
            && ops.iter().all(|&op| op == ReduceOp::Sum);
        if !is_a_copy {
            let result = formula.convert(total.unwrap_or(zero), output.dtype)?;
            formula.store(result)?;
            self.builder.fused(formula, output.shape(), &inputs, &[], &[Some(output.clone())])?;
        } else if inputs[0] != *output {
            self.builder.copy(&inputs[0], output)?;
        }
        Ok(())
    }
}
