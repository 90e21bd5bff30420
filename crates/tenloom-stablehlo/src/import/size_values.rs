//! Small integer tensors that a text computes from its inputs' sizes, as size expressions. A `bool` is 0 or 1.

use std::collections::HashMap;

use tenloom_ops::{BinaryOp, Comparison, DimExpr, Guard, Op, Symbol, UnaryOp, ValueType};
use tenloom_tensor::{DType, Kind, Scalar, Tensor};

/// A tensor with more elements is no shape.
const MOST_ELEMENTS: i64 = 128;
/// An expression with more nodes is not followed any further.
const MOST_NODES: usize = 1 << 10;

/// The elements in row-major order.
pub(super) type SizeValues = Vec<DimExpr>;

/// The number of elements, if a value of this type can hold sizes without wrapping.
fn count(of: &ValueType) -> Option<usize> {
    let (dtype, count) = (of.dtype(), of.element_count().as_constant()?);
    let holds_sizes = dtype == DType::Bool || dtype.kind() == Kind::Signed && dtype.size() >= 4;
    (holds_sizes && count <= MOST_ELEMENTS).then_some(count as usize)
}

pub(super) fn of_tensor(tensor: &Tensor) -> Option<SizeValues> {
    count(&ValueType::of(tensor))?;
    let narrow = || Some(tensor.to_vec::<i32>().ok()?.into_iter().map(i64::from).collect());
    Some(tensor.to_vec::<i64>().ok().or_else(narrow)?.into_iter().map(DimExpr::from).collect())
}

/// The least value of each open extent of an input, where that is above 1. With it, most comparisons of sizes are decided.
#[derive(Default)]
pub(super) struct LowerBounds(HashMap<Symbol, i64>);

impl LowerBounds {
    fn least(&self, symbol: Symbol) -> i64 {
        self.0.get(&symbol).copied().unwrap_or(1)
    }

    /// Takes in a condition that every call checks. One on a single extent rules out its first few values.
    pub(super) fn learn(&mut self, holds: &DimExpr) {
        const MOST_TRIED: usize = 1 << 12;
        let Some(symbol) = holds.find_symbol(&mut |_| true) else { return };
        let may_hold =
            |&value: &i64| holds.evaluate(&|it| (it == symbol).then_some(value)) != Ok(0);
        let first = (self.least(symbol)..).take(MOST_TRIED).find(may_hold);
        self.0.extend(first.map(|least| (symbol, least)));
    }

    /// Those of an op's result, which has the type `of`.
    pub(super) fn of_result(
        &self,
        op: &Op,
        of: &ValueType,
        operands: impl Iterator<Item = Option<SizeValues>>,
    ) -> Option<SizeValues> {
        let (count, x) = (count(of)?, operands.collect::<Option<Vec<_>>>()?);
        let values: SizeValues = match op {
            Op::Constant { value: Scalar::Int(value), .. } => {
                vec![i64::try_from(*value).ok()?.into()]
            }
            Op::Constant { value: Scalar::Bool(value), .. } => vec![i64::from(*value).into()],
            Op::Size { size, .. } => vec![size.clone()],
            Op::Reshape { .. } => x[0].clone(),
            Op::Broadcast { .. } if x[0].len() == 1 => vec![x[0][0].clone(); count],
            Op::Broadcast { axes, .. } if x[0].len() == count && axes.is_sorted() => x[0].clone(),
            Op::Concatenate { axis: 0 } => x.concat(),
            Op::Slice { starts, steps, .. } if of.rank() == 1 => {
                let start = starts[0].as_constant()? as usize;
                x[0].iter().skip(start).step_by(steps[0]).take(count).cloned().collect()
            }
            _ if op.is_elementwise() => {
                let at = |i: usize| {
                    self.element(op, of.dtype(), &Vec::from_iter(x.iter().map(|x| &x[i])))
                };
                (0..count).map(at).collect::<Option<_>>()?
            }
            _ => return None,
        };
        // A constant that its dtype cannot hold has wrapped.
        let is_sound = |value: &DimExpr| {
            let fits = |constant| of.dtype() == DType::I64 || i32::try_from(constant).is_ok();
            value.error().is_none()
                && value.node_count() <= MOST_NODES
                && value.as_constant().is_none_or(fits)
        };
        values.iter().all(is_sound).then_some(values)
    }

    fn element(&self, op: &Op, dtype: DType, x: &[&DimExpr]) -> Option<DimExpr> {
        let (one, is_bool) = (DimExpr::from(1), dtype == DType::Bool);
        Some(match (op, x) {
            (Op::Convert { .. }, &[x]) if !is_bool => x.clone(),
            (Op::Unary(UnaryOp::Neg), &[x]) => -x,
            (Op::Unary(UnaryOp::Sign), &[x]) => self.is_positive(x) - self.is_positive(&-x),
            (Op::Unary(UnaryOp::Not), &[x]) if is_bool => one - x,
            (Op::Select, &[mask, x, y]) => y + mask * (x - y),
            (Op::Clamp, &[low, x, high]) => -&self.greater(&-&self.greater(x, low), &-high),
            (Op::Compare(comparison), &[x, y]) => {
                let [less, more] = [y - x, x - y].each_ref().map(|gap| self.is_positive(gap));
                match comparison {
                    Comparison::Less => less,
                    Comparison::Greater => more,
                    Comparison::LessEqual => one - more,
                    Comparison::GreaterEqual => one - less,
                    Comparison::NotEqual => less + more,
                    _ => one - less - more,
                }
            }
            (Op::Binary(op), &[x, y]) => match (op, is_bool) {
                (BinaryOp::And, true) => x.minimum(y),
                (BinaryOp::Or, true) => x.maximum(y),
                (BinaryOp::Add, false) => x + y,
                (BinaryOp::Sub, false) => x - y,
                (BinaryOp::Mul, false) => x * y,
                (BinaryOp::Maximum, _) => self.greater(x, y),
                (BinaryOp::Minimum, _) => -&self.greater(&-x, &-y),
                (BinaryOp::Div, false) => self.quotient(x, y)?,
                (BinaryOp::Rem, false) => x - y * self.quotient(x, y)?,
                _ => return None,
            },
            _ => return None,
        })
    }

    /// Whether `x >= y` is proved.
    fn is_at_least(&self, x: &DimExpr, y: impl Into<DimExpr>) -> bool {
        let shifted = Guard::at_least(x, y)
            .substitute(&|symbol| Some(DimExpr::from(symbol) + self.least(symbol)));
        shifted.decide() == Ok(Some(true))
    }

    fn greater(&self, x: &DimExpr, y: &DimExpr) -> DimExpr {
        match (self.is_at_least(x, y), self.is_at_least(y, x)) {
            (true, _) => x.clone(),
            (_, true) => y.clone(),
            _ => x.maximum(y),
        }
    }

    fn is_positive(&self, x: &DimExpr) -> DimExpr {
        -&self.greater(&-&self.greater(x, &0.into()), &(-1).into())
    }

    /// Rounded towards zero, for a positive divisor.
    fn quotient(&self, x: &DimExpr, y: &DimExpr) -> Option<DimExpr> {
        let part = |x: &DimExpr| self.greater(x, &0.into()).floor_div(y);
        self.is_at_least(y, 1).then(|| part(x) - part(&-x))
    }
}
