//! Rules of the ops that run other code.

use std::collections::HashMap;

use tenloom_tensor::DType;

use super::{Result, Rule, member, need};
use crate::{
    BodyType, DTypeSet, DimExpr, ExtensionOp, Guard, Mode, Problem, ValueType, ValueTypes,
};

impl Rule<'_> {
    pub(super) fn cond(&mut self) -> Result<ValueTypes> {
        self.count(1)?;
        self.dtype(0, DType::Bool)?;
        self.rank(0, 0)?;
        let bodies = std::mem::take(&mut self.context.bodies);
        let (then, otherwise) = (&bodies[0], &bodies[1]);
        need(
            then.parameters.is_empty() && otherwise.parameters.is_empty(),
            "a branch takes no parameters",
        )?;
        alike("the branches' results", &then.results, &otherwise.results)?;
        let mut merge = |x: &DimExpr, y: &DimExpr| match then.is_local(x) || otherwise.is_local(y) {
            false if x == y => x.clone(),
            is_local => self.context.fresh_extent((!is_local).then(|| x.maximum(y))),
        };
        let results = then.results.iter().zip(&otherwise.results);
        Ok(results
            .map(|(x, y)| x.map_extents(|axis, extent| merge(extent, &y.shape()[axis])))
            .collect())
    }

    pub(super) fn while_loop(&mut self) -> Result<ValueTypes> {
        let bodies = std::mem::take(&mut self.context.bodies);
        let (step, condition) = (&bodies[0], &bodies[1]);
        need(
            condition.results == [ValueType::scalar(DType::Bool)],
            "the condition must give one bool of rank 0",
        )?;
        let first: Vec<_> = self.operands.iter().map(|&operand| operand.clone()).collect();
        let results = self.carry(&first, &step.parameters, &step.results, step)?;
        self.pass(&results, &condition.parameters, condition)?;
        for (x, y) in step.parameters.iter().zip(&condition.parameters) {
            let agree = x
                .shape()
                .iter()
                .zip(y.shape())
                .all(|(x, y)| step.is_local(x) == condition.is_local(y));
            need(agree, "the step and the condition must let the same axes vary")?;
        }
        Ok(results)
    }

    pub(super) fn scan(&mut self, carries: usize, length: &DimExpr) -> Result<ValueTypes> {
        self.at_least(carries)?;
        self.extents(std::slice::from_ref(length))?;
        let bodies = std::mem::take(&mut self.context.bodies);
        let body = &bodies[0];
        let mut rows = Vec::new();
        for sequence in &self.operands[carries..] {
            let (count, row) = sequence
                .shape()
                .split_first()
                .ok_or(Problem::Invalid("a sequence must have an axis"))?;
            self.context
                .require(Guard::equal(count, length), "the sequences must have one length")?;
            rows.push(ValueType::new(sequence.dtype(), row));
        }
        let split = |types: &[ValueType]| types.len().min(carries);
        let (carried, row_parameters) = body.parameters.split_at(split(&body.parameters));
        let (next, outputs) = body.results.split_at(split(&body.results));
        self.pass(&rows, row_parameters, body)?;

        let first: Vec<_> =
            self.operands[..carries].iter().map(|&operand| operand.clone()).collect();
        let mut results = self.carry(&first, carried, next, body)?;
        for output in outputs {
            let is_steady = !output.shape().iter().any(|extent| body.is_local(extent));
            need(is_steady, "an output that is stacked must have the same shape in every step")?;
            results
                .push(ValueType::new(output.dtype(), [length].into_iter().chain(output.shape())));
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
        for (parameter, next) in parameters.iter().zip(next) {
            let mut steady = parameter
                .shape()
                .iter()
                .zip(next.shape())
                .filter(|(before, _)| !body.is_local(before));
            need(
                steady.all(|(before, after)| before == after),
                "a step must keep each extent that is not declared to vary",
            )?;
        }
        let mut last = |extent: &DimExpr| {
            if body.is_local(extent) { self.context.fresh_extent(None) } else { extent.clone() }
        };
        Ok(parameters
            .iter()
            .map(|parameter| parameter.map_extents(|_, extent| last(extent)))
            .collect())
    }

    /// Checks that values of these types may be given to a body's parameters.
    fn pass(
        &mut self,
        values: &[ValueType],
        parameters: &[ValueType],
        body: &BodyType,
    ) -> Result<()> {
        alike("the values and the parameters that take them", values, parameters)?;
        let mut pairs =
            values.iter().zip(parameters).flat_map(|(x, y)| x.shape().iter().zip(y.shape()));
        need(
            pairs.all(|(given, taken)| given == taken || body.is_local(taken)),
            "a parameter must have its value's extents",
        )
    }

    pub(super) fn checkpoint(&mut self) -> Result<ValueTypes> {
        self.count(0)?;
        let body = self.context.bodies.swap_remove(0);
        need(body.parameters.is_empty(), "the sub-program takes no parameters")?;
        let mut named = HashMap::new();
        let mut outside = |extent: &DimExpr| match body.is_local(extent) {
            true => named
                .entry(extent.clone())
                .or_insert_with(|| self.context.fresh_extent(None))
                .clone(),
            false => extent.clone(),
        };
        Ok(body
            .results
            .iter()
            .map(|result| result.map_extents(|_, extent| outside(extent)))
            .collect())
    }

    pub(super) fn custom_derivative(&mut self, arguments: usize, mode: Mode) -> Result<ValueTypes> {
        self.at_least(arguments)?;
        let rule = self.context.bodies.swap_remove(0);
        let operands: Vec<_> = self.operands.iter().map(|&operand| operand.clone()).collect();
        let (arguments, values) = operands.split_at(arguments);
        let (taken, given) =
            if mode == Mode::Forward { (arguments, values) } else { (values, arguments) };
        need(
            rule.parameters == [&operands, taken].concat() && rule.results == given,
            "a derivative must have the type of its value",
        )?;
        Ok(values.into())
    }

    pub(super) fn check(&self) -> Result<ValueTypes> {
        self.at_least(1)?;
        self.dtype(0, DType::Bool)?;
        for (operand, shown) in self.operands.iter().enumerate().skip(1) {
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
        need(
            extension.aliases().iter().all(exists),
            "an alias must name a result and an operand that exist",
        )?;
        Ok(results.into())
    }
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
