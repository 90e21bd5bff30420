//! The rows of the ops that run other code.

use tenloom_ops::{
    Comparison, DimExpr, Dual, Extension, ExtensionError, Mode, Op, Problem, ReduceOp, Role,
    RuleError, ShapeContext, Term, ValueType,
};
use tenloom_program::{Body, Parameter, Result, TraceContext, Value};
use tenloom_tensor::{DType, Scalar, Tensor};

use super::{Bodies, Case, any, case, dim, direction, with};
use crate::draw::{Draw, Values};

fn body(
    trace: &mut TraceContext,
    parameters: &[Parameter],
    fill: impl FnOnce(&mut TraceContext, &[Value]) -> Result<Vec<Value>>,
) -> Result<Body> {
    let inputs = trace.open_body(parameters)?;
    let outputs = fill(trace, &inputs)?;
    trace.close_body(&outputs)
}

/// One branch reverses the input, and the other doubles its length.
pub(super) fn cond(d: &mut Draw) -> Case {
    let (x, reverses) = (any(d, 1), d.below(2) == 0);
    let shape = with(x.shape(), 0, x.shape()[0] * if reverses { 1 } else { 2 });
    let bodies: Bodies = |trace, inputs| {
        let then =
            body(trace, &[], |trace, _| trace.apply(Op::Reverse { axes: vec![0] }, &inputs[..1]))?;
        let otherwise =
            body(trace, &[], |trace, _| trace.apply(Op::Concatenate { axis: 0 }, &[inputs[0]; 2]))?;
        Ok((vec![inputs[1]], vec![then, otherwise]))
    };
    Case { bodies, ..case(Op::Cond, [x, Tensor::from_vec(&[], vec![reverses]).unwrap()], &shape) }
}

/// The carry grows by the second input, reversed each time, until it has 7 elements.
pub(super) fn while_loop(d: &mut Draw) -> Case {
    let (first, more) = (d.extent(), 1 + d.extent());
    let bodies: Bodies = |trace, inputs| {
        let growing = [Parameter::new(trace.value_type(inputs[0])?.dtype(), [None])];
        let step = body(trace, &growing, |trace, carry| {
            let longer = trace.apply(Op::Concatenate { axis: 0 }, &[carry[0], inputs[1]])?;
            trace.apply(Op::Reverse { axes: vec![0] }, &longer)
        })?;
        let condition = body(trace, &growing, |trace, carry| {
            let length = trace.apply(
                Op::Size { dtype: DType::I64, size: trace.value_type(carry[0])?.element_count() },
                &[],
            )?;
            let enough = trace.fill(DType::I64, &[], Scalar::Int(7))?;
            trace.apply(Op::Compare(Comparison::Less), &[length[0], enough])
        })?;
        Ok((vec![inputs[0]], vec![step, condition]))
    };
    let operands = [first, more].map(|length| d.tensor(&[length], Values::Wild));
    Case { bodies, ..case(Op::While, operands, &[first + (7 - first).next_multiple_of(more)]) }
}

/// Each row becomes the carry, and the carry before it is stacked.
pub(super) fn scan(d: &mut Draw) -> Case {
    let rows = any(d, 1);
    let first = d.tensor(&rows.shape()[1..], Values::Wild);
    let bodies: Bodies = |trace, inputs| {
        let rows = trace.value_type(inputs[0])?;
        let row = ValueType::new(rows.dtype(), &rows.shape()[1..]);
        let first = trace.apply(Op::Reshape { shape: row.shape().into() }, &inputs[1..])?;
        let shift =
            body(trace, &[(&row).into(), (&row).into()], |_, given| Ok(vec![given[1], given[0]]))?;
        Ok((vec![first[0], inputs[0]], vec![shift]))
    };
    let (op, shapes) = (
        Op::Scan { carries: 1, length: dim(0), direction: direction(d) },
        vec![first.shape().into(), rows.shape().into()],
    );
    Case { bodies, shapes, ..case(op, [rows, first], &[]) }
}

/// The body reverses the input.
pub(super) fn checkpoint(d: &mut Draw) -> Case {
    let x = any(d, 1);
    let bodies: Bodies = |trace, inputs| {
        Ok((
            Vec::new(),
            vec![body(trace, &[], |trace, _| trace.apply(Op::Reverse { axes: vec![0] }, inputs))?],
        ))
    };
    Case { bodies, ..case(Op::Checkpoint, [x.clone()], x.shape()) }
}

/// The value is the input reversed, and so is the rule in either mode.
pub(super) fn custom_derivative(d: &mut Draw) -> Case {
    let (x, mode) = (any(d, 1), d.pick(&[Mode::Forward, Mode::Reverse]));
    let bodies: Bodies = |trace, inputs| {
        let (reverse, parameter) =
            (Op::Reverse { axes: vec![0] }, Parameter::from(trace.value_type(inputs[0])?));
        let constant = trace.apply(Op::StopGradient, inputs)?;
        let value = trace.apply(reverse.clone(), &constant)?;
        Ok((
            vec![inputs[0], value[0]],
            vec![body(trace, &vec![parameter; 3], |trace, given| {
                trace.apply(reverse, &given[2..])
            })?],
        ))
    };
    Case { bodies, ..case(Op::CustomDerivative { arguments: 1, mode }, [x.clone()], x.shape()) }
}

/// Stacks two copies of its operand.
#[derive(Debug)]
pub(crate) struct Twice;

impl Extension for Twice {
    fn identity(&self) -> &str {
        "test.twice"
    }

    fn infer(
        &self,
        operands: &[&ValueType],
        _: &mut ShapeContext,
    ) -> Result<Vec<ValueType>, Problem> {
        Ok(vec![ValueType::new(
            operands[0].dtype(),
            [&DimExpr::from(2)].into_iter().chain(operands[0].shape()),
        )])
    }

    fn evaluate(&self, operands: &[&Tensor]) -> Result<Vec<Tensor>, ExtensionError> {
        Ok(vec![operands[0].clone().broadcast(&[&[2], operands[0].shape()].concat())?])
    }

    fn jvp<'a>(&self, operands: &[Dual<'a>], _: &[Term<'a>]) -> Result<Vec<Term<'a>>, RuleError> {
        Ok(vec![
            operands[0]
                .tangent_or_zero()
                .apply(Op::Extension(tenloom_ops::ExtensionOp::new(Self)), &[]),
        ])
    }

    fn transpose<'a>(
        &self,
        _: &[Role<'a>],
        cotangents: &[Term<'a>],
    ) -> Result<Vec<Term<'a>>, RuleError> {
        Ok(vec![cotangents[0].apply(Op::Reduce { op: ReduceOp::Sum, axes: vec![0] }, &[])])
    }
}
