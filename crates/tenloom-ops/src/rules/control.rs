//! Rules of the ops that run other code.

use std::collections::HashMap;

use tenloom_tensor::DType;

use super::{Result, Rule, member, need};
use crate::{BodyType, DTypeSet, DimExpr, ExtensionOp, Mode, Problem, ValueType, ValueTypes};

impl Rule<'_> {
    pub(super) fn cond(&mut self) -> Result<ValueTypes> {
        self.count(1)?;
        self.dtype(0, DType::Bool)?;
        self.rank(0, 0)?;
        let bodies = std::mem::take(&mut self.context.bodies);
        let (then, otherwise) = (&bodies[0], &bodies[1]);
        let take_nothing = then.parameters.is_empty() && otherwise.parameters.is_empty();
        need(take_nothing, "a branch takes no parameters")?;
        alike("the branches' results", &then.results, &otherwise.results)?;
        let mut merge = |x: &DimExpr, y: &DimExpr| match then.is_local(x) || otherwise.is_local(y) {
            false if x == y => x.clone(),
            is_local => self.context.fresh_extent((!is_local).then(|| x.maximum(y))),
        };
        let pairs = then.results.iter().zip(&otherwise.results);
        Ok(pairs.map(|(x, y)| x.map_extents(|axis, own| merge(own, &y.shape()[axis]))).collect())
    }

    pub(super) fn while_loop(&mut self) -> Result<ValueTypes> {
        let bodies = std::mem::take(&mut self.context.bodies);
        let (step, condition) = (&bodies[0], &bodies[1]);
        let gives_bool = condition.results == [ValueType::scalar(DType::Bool)];
        need(gives_bool, "the condition must give one bool of rank 0")?;
        let results = self.carry(&owned(self.operands), &step.parameters, &step.results, step)?;
        self.pass(&results, &condition.parameters, condition)?;
        let mut extents = paired_extents(&step.parameters, &condition.parameters);
        let agree = extents.all(|(x, y)| step.is_local(x) == condition.is_local(y));
        need(agree, "the step and the condition must let the same axes vary")?;
        Ok(results)
    }

    pub(super) fn scan(&mut self, carries: usize, length: &DimExpr) -> Result<ValueTypes> {
        self.at_least(carries)?;
        self.extents(std::slice::from_ref(length))?;
        let bodies = std::mem::take(&mut self.context.bodies);
        let body = &bodies[0];
        let mut rows = Vec::new();
        for sequence in &self.operands[carries..] {
            let Some((count, row)) = sequence.shape().split_first() else {
                return Err(Problem::Invalid("a sequence must have an axis"));
            };
            self.context.unify(count, length, "the sequences must have one length")?;
            rows.push(ValueType::new(sequence.dtype(), row));
        }
        let split = |types: &[ValueType]| types.len().min(carries);
        let (carried, row_parameters) = body.parameters.split_at(split(&body.parameters));
        let (next, outputs) = body.results.split_at(split(&body.results));
        self.pass(&rows, row_parameters, body)?;

        let mut results = self.carry(&owned(&self.operands[..carries]), carried, next, body)?;
        for output in outputs {
            let is_steady = !output.shape().iter().any(|extent| body.is_local(extent));
            need(is_steady, "an output that is stacked must have the same shape in every step")?;
            let stacked = [length].into_iter().chain(output.shape());
            results.push(ValueType::new(output.dtype(), stacked));
        }
        Ok(results)
    }

    /// The types of a loop's last carries. An axis may vary if its parameter has a symbol of its own.
    fn carry(
        &mut self,
        first: &[ValueType],
        parameters: &[ValueType],
        next: &[ValueType],
        body: &BodyType,
    ) -> Result<ValueTypes> {
        alike("the carries before and after a step", first, next)?;
        self.pass(first, parameters, body)?;
        let mut extents = paired_extents(parameters, next);
        let are_kept = extents.all(|(before, after)| body.is_local(before) || before == after);
        need(are_kept, "a step must keep each extent that is not declared to vary")?;
        let mut last = |extent: &DimExpr| {
            if body.is_local(extent) { self.context.fresh_extent(None) } else { extent.clone() }
        };
        Ok(parameters.iter().map(|of| of.map_extents(|_, extent| last(extent))).collect())
    }

    /// Checks that values of these types may be given to a body's parameters.
    fn pass(
        &mut self,
        values: &[ValueType],
        parameters: &[ValueType],
        body: &BodyType,
    ) -> Result<()> {
        alike("the values and the parameters that take them", values, parameters)?;
        let mut extents = paired_extents(values, parameters);
        let agree = extents.all(|(given, taken)| given == taken || body.is_local(taken));
        need(agree, "a parameter must have its value's extents")
    }

    pub(super) fn checkpoint(&mut self) -> Result<ValueTypes> {
        self.count(0)?;
        let body = self.context.bodies.swap_remove(0);
        need(body.parameters.is_empty(), "the sub-program takes no parameters")?;
        let mut named = HashMap::new();
        let mut outside = |extent: &DimExpr| {
            if !body.is_local(extent) {
                return extent.clone();
            }
            named.entry(extent.clone()).or_insert_with(|| self.context.fresh_extent(None)).clone()
        };
        Ok(body.results.iter().map(|of| of.map_extents(|_, extent| outside(extent))).collect())
    }

    pub(super) fn custom_derivative(&mut self, arguments: usize, mode: Mode) -> Result<ValueTypes> {
        self.at_least(arguments)?;
        let rule = self.context.bodies.swap_remove(0);
        let operands = owned(self.operands);
        let (arguments, values) = operands.split_at(arguments);
        let (taken, given) =
            if mode == Mode::Forward { (arguments, values) } else { (values, arguments) };
        let agree = rule.parameters == [&operands, taken].concat() && rule.results == given;
        need(agree, "a derivative must have the type of its value")?;
        Ok(values.into())
    }

    pub(super) fn check(&self, checked: usize) -> Result<ValueTypes> {
        self.at_least(1)?;
        self.dtype(0, DType::Bool)?;
        for (operand, shown) in self.operands[..checked].iter().enumerate().skip(1) {
            member(DTypeSet::PRIMITIVES, shown.dtype())?;
            self.rank(operand, 0)?;
        }
        Ok(ValueTypes::new())
    }

    pub(super) fn extension(&mut self, extension: &ExtensionOp) -> Result<ValueTypes> {
        let results = extension.infer(self.operands, self.context)?;
        results.iter().try_for_each(|result| self.extents(result.shape()))?;
        let exists = |alias: &crate::Alias| {
            alias.result < results.len() && alias.operand < self.operands.len()
        };
        let all_exist = extension.aliases().iter().all(exists);
        need(all_exist, "an alias must name a result and an operand that exist")?;
        Ok(results.into())
    }
}

fn owned(types: &[&ValueType]) -> Vec<ValueType> {
    types.iter().copied().cloned().collect()
}

/// The extents of corresponding axes in two lists that are [`alike`].
fn paired_extents<'a>(
    xs: &'a [ValueType],
    ys: &'a [ValueType],
) -> impl Iterator<Item = (&'a DimExpr, &'a DimExpr)> {
    xs.iter().flat_map(ValueType::shape).zip(ys.iter().flat_map(ValueType::shape))
}

/// Checks that two lists agree in length, dtypes and ranks.
fn alike(what: &str, xs: &[ValueType], ys: &[ValueType]) -> Result<()> {
    if xs.iter().map(|x| (x.dtype(), x.rank())).eq(ys.iter().map(|y| (y.dtype(), y.rank()))) {
        return Ok(());
    }
    Err(Problem::Other(format!(
        "{what} must agree in number, dtype and rank, but are {xs:?} and {ys:?}"
    )))
}
