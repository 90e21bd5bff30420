//! Formulas over a batch of matrices, each of which is one kernel.
//!
//! A formula is an expression in CUDA C++. Its operands have the names that [`named`] gives them, are widened to double
//! precision, and repeat along an axis of extent 1. It may also use the row `i`, the column `j`, the numbers of `rows` and
//! `columns`, the batch's `zero` and `one`, and the `precision` of the op's dtype.

use std::sync::Arc;

use tenloom_ops::linalg::{Defect, epsilon};
use tenloom_ops::{BinaryOp, Op, ReduceOp};
use tenloom_schedule::{BufferView, Factor};
use tenloom_tensor::{DType, Kind, Layout, Scalar};

use super::matrix::{Matrix, Side};
use crate::Outcome;
use crate::command::{Address, Command};
use crate::driver::Routine;
use crate::encoder::Encoder;
use crate::kernels::{Access, FusedLoop, Product, Total, Value, type_of};
use crate::module::Header;

/// Operands for a formula, under the names of their variables. One whose name ends in `_at` is a pointer to its element.
macro_rules! named {
    ($($name:ident),*) => { &[$((stringify!($name), std::borrow::Borrow::borrow(&$name))),*] };
}
pub(super) use named;

pub(super) type Operands<'a> = &'a [(&'a str, &'a Matrix)];

pub(super) struct Matrices<'e, 'a> {
    pub encoder: &'e mut Encoder<'a>,
    /// `f64`, or its complex numbers.
    pub dtype: DType,
    op: Arc<Op>,
    batch: Vec<usize>,
    precision: f64,
}

fn in_double_precision(dtype: DType) -> DType {
    match dtype.kind() {
        Kind::Float => DType::F64,
        Kind::Complex => DType::Complex64,
        _ => dtype,
    }
}

impl<'e, 'a> Matrices<'e, 'a> {
    /// For an op with this first operand.
    pub(super) fn new(encoder: &'e mut Encoder<'a>, op: &Arc<Op>, first: &BufferView) -> Self {
        let (batch, dtype) =
            (first.shape()[..first.rank() - 2].into(), in_double_precision(first.dtype));
        Self { encoder, dtype, op: op.clone(), batch, precision: epsilon(first.dtype) }
    }

    pub(super) fn count(&self) -> usize {
        self.batch.iter().product()
    }

    fn shape(&self, size: [usize; 2]) -> Vec<usize> {
        [&self.batch[..], &size].concat()
    }

    /// An operand or a result of the op.
    pub(super) fn of(&self, view: &BufferView) -> Outcome<Matrix> {
        let (first, missing) = (self.batch.len(), self.batch.len() + 2 - view.rank());
        let shape = [&self.batch[..], &[1, 1][..missing], &view.shape()[first..]].concat();
        Ok(Matrix(
            view.following(&shape, |axis| Some(if axis < first { axis } else { axis + missing }))?,
        ))
    }

    /// Dense, column-major matrices of any values, as the libraries take them.
    pub(super) fn scratch(&mut self, dtype: DType, [m, n]: [usize; 2]) -> Outcome<Matrix> {
        Matrix(self.encoder.scratch(dtype, &self.shape([n, m]))?).transposed()
    }

    pub(super) fn number(&mut self, value: f64) -> Outcome<Matrix> {
        Ok(Matrix(
            self.encoder
                .constant(DType::F64, Scalar::Real(value))?
                .repeat_to(&self.shape([1, 1]))?,
        ))
    }

    /// A real column in the batch's dtype that no structured matrix is likely to annihilate.
    pub(super) fn probe(&mut self, length: usize) -> Outcome<Matrix> {
        self.filled(self.dtype, [length, 1], "fmod(i * 0.7548776662466927 + 0.25, 1.0) - 0.5", &[])
    }

    /// Converts as needed.
    pub(super) fn copy(&mut self, from: &Matrix, to: &Matrix) -> Outcome<()> {
        self.encoder.convert(&from.0, &to.0)
    }

    /// A copy in [scratch](Self::scratch) memory, in the batch's dtype.
    pub(super) fn dense_copy(&mut self, x: &Matrix) -> Outcome<Matrix> {
        let copy = self.scratch(self.dtype, x.size())?;
        self.copy(x, &copy).map(|()| copy)
    }

    /// Starts a loop that computes a formula over matrices of this size.
    fn evaluate(
        &mut self,
        size: [usize; 2],
        dtype: DType,
        formula: &str,
        operands: Operands<'_>,
    ) -> Outcome<(FusedLoop<'_, 'a>, Value)> {
        let (shape, own, first) = (self.shape(size), type_of(self.dtype), self.batch.len());
        let mut fused =
            FusedLoop::new(self.encoder, &format!("{}: {formula}", self.op.name()), &shape);
        fused.body.include(Header::Matrices);
        for (name, Matrix(view)) in operands {
            let view = view.repeat_to(&shape)?;
            let value = match name.ends_with("_at") {
                true => format!("&{}", fused.element(&view, Access::Typed, None)?),
                false => format!(
                    "cast<{}>({})",
                    type_of(in_double_precision(view.dtype)),
                    fused.load(&view)?
                ),
            };
            fused.bind(name, &value);
        }
        let mut words = Vec::from_iter(formula.split(|c: char| !c.is_alphanumeric() && c != '_'));
        words.sort_unstable();
        words.dedup();
        for word in words {
            let value = match word {
                "i" => fused.index(first)?.to_string(),
                "j" => fused.index(first + 1)?.to_string(),
                "rows" => fused.integer(size[0] as isize),
                "columns" => fused.integer(size[1] as isize),
                "zero" => format!("{own}{{}}"),
                "one" => format!("cast<{own}>(1)"),
                "precision" => format!("{:e}", self.precision),
                _ => continue,
            };
            fused.bind(word, &value);
        }
        let value = fused.define(dtype, formula);
        Ok((fused, value))
    }

    /// The result may also be an operand, in the same layout.
    pub(super) fn assign(
        &mut self,
        result: &Matrix,
        formula: &str,
        operands: Operands<'_>,
    ) -> Outcome<()> {
        let (mut fused, value) = self.evaluate(result.size(), result.0.dtype, formula, operands)?;
        fused.store(&value, &result.0)?;
        fused.finish()
    }

    /// As [`Self::assign`], to [scratch](Self::scratch) memory.
    pub(super) fn filled(
        &mut self,
        dtype: DType,
        size: [usize; 2],
        formula: &str,
        operands: Operands<'_>,
    ) -> Outcome<Matrix> {
        let result = self.scratch(dtype, size)?;
        self.assign(&result, formula, operands).map(|()| result)
    }

    /// As [`Self::filled`], in the size of the operands.
    pub(super) fn map(
        &mut self,
        dtype: DType,
        formula: &str,
        operands: Operands<'_>,
    ) -> Outcome<Matrix> {
        self.filled(dtype, common_size(operands), formula, operands)
    }

    /// Reduces a formula of this dtype along the axes where `size` is 1.
    pub(super) fn reduce(
        &mut self,
        op: ReduceOp,
        dtype: DType,
        size: [usize; 2],
        formula: &str,
        operands: Operands<'_>,
    ) -> Outcome<Matrix> {
        let result = self.scratch(if op == ReduceOp::Norm { dtype.real() } else { dtype }, size)?;
        let total =
            Total::of_reduction(op, dtype).ok_or_else(|| crate::unsupported(op.info().name))?;
        self.reduce_into(total, &result.0, dtype, formula, operands).map(|()| result)
    }

    fn reduce_into(
        &mut self,
        total: Total,
        result: &BufferView,
        dtype: DType,
        formula: &str,
        operands: Operands<'_>,
    ) -> Outcome<()> {
        let (size, name) = (common_size(operands), self.op.name());
        if self.shape(size).contains(&0) {
            let (mut fused, term) = (
                FusedLoop::new(self.encoder, name, result.shape()),
                format!("{}::none()", total.name),
            );
            fused.reduce(total, term, result);
            return fused.finish_reducing();
        }
        let (mut fused, value) = self.evaluate(size, dtype, formula, operands)?;
        let (term, result) =
            (total.of(&value.to_string(), dtype), result.repeat_to(fused.shape())?);
        fused.reduce(total, term, &result);
        fused.finish_reducing()
    }

    /// The largest part of any element, along the axes where `size` is 1.
    pub(super) fn largest(&mut self, size: [usize; 2], x: &Matrix) -> Outcome<Matrix> {
        self.reduce(ReduceOp::Max, DType::F64, size, "largest_part(x)", named![x])
    }

    /// For each matrix, whether a condition holds anywhere in it.
    pub(super) fn any(&mut self, condition: &str, operands: Operands<'_>) -> Outcome<Matrix> {
        self.reduce(ReduceOp::Any, DType::Bool, [1, 1], condition, operands)
    }

    /// For each matrix, a power of two near its largest element.
    pub(super) fn unit(&mut self, x: &Matrix) -> Outcome<Matrix> {
        let largest = self.largest([1, 1], x)?;
        self.map(DType::F64, "unit_for(largest)", named![largest])
    }

    /// The least or the greatest of an `i64` formula over the whole batch, for the host to read.
    fn extreme(
        &mut self,
        join: BinaryOp,
        formula: &str,
        operands: Operands<'_>,
    ) -> Outcome<Address> {
        let result = self.encoder.scratch(DType::I64, &[])?;
        self.reduce_into(Total::plain(join, DType::I64), &result, DType::I64, formula, operands)?;
        self.encoder.address(&result)
    }

    /// Fails the run at the first matrix in which a condition does not hold everywhere. That waits for the device.
    pub(super) fn require(
        &mut self,
        defect: Defect,
        condition: &str,
        operands: Operands<'_>,
    ) -> Outcome<()> {
        let number = Matrix(self.encoder.positions(Layout::row_major(&self.shape([1, 1]))?));
        let (formula, operands) =
            (format!("({condition}) ? LARGEST<i64> : number"), [operands, named![number]].concat());
        let first_failure = self.extreme(BinaryOp::Minimum, &formula, &operands)?;
        let (op, batch) = (self.op.clone(), self.batch.clone());
        self.encoder.commands.push(Command::Require { first_failure, op, batch, defect });
        Ok(())
    }

    pub(super) fn require_finite(&mut self, x: &Matrix, defect: Defect) -> Outcome<()> {
        self.require(defect, "op::is_finite(x)", named![x])
    }

    /// Runs what `body` adds as often as the greatest of the `turns`, which may be `bool`s. That waits for the device.
    pub(super) fn repeat(
        &mut self,
        turns: &Matrix,
        body: impl FnOnce(&mut Self) -> Outcome<()>,
    ) -> Outcome<()> {
        let count = self.extreme(BinaryOp::Maximum, "turns", named![turns])?;
        let first = self.encoder.commands.len();
        body(self)?;
        let body = self.encoder.commands.split_off(first);
        self.encoder.commands.push(Command::Repeat { count, body });
        Ok(())
    }

    /// Calls a routine on each matrix. The operands are [scratch](Self::scratch) memory.
    pub(super) fn call(
        &mut self,
        name: &'static str,
        routine: Routine,
        operands: &[&Matrix],
    ) -> Outcome<()> {
        let place = |x: &&Matrix| {
            Ok((self.encoder.address(&x.0)?, x.size().iter().product::<usize>() * x.0.dtype.size()))
        };
        let (count, places) = (self.count(), operands.iter().map(place).collect::<Outcome<_>>()?);
        if !operands[0].0.layout.is_empty() {
            self.encoder.commands.push(Command::Call { name, routine, operands: places, count });
        }
        Ok(())
    }

    /// As [`Self::call`], for a routine whose last operand is a status, which this gives.
    pub(super) fn call_with_status(
        &mut self,
        name: &'static str,
        routine: Routine,
        operands: &[&Matrix],
    ) -> Outcome<Matrix> {
        let status = self.filled(DType::I32, [1, 1], "0", &[])?;
        self.call(name, routine, &[operands, &[&status]].concat()).map(|()| status)
    }

    /// Takes the rows, or the columns, at some positions. The result has the dtype of `x`.
    pub(super) fn take(
        &mut self,
        x: &Matrix,
        side: Side,
        positions: &Matrix,
        result: &Matrix,
    ) -> Outcome<()> {
        self.encoder.take(&x.0, &positions.0, x.axis(side), &result.0)
    }

    /// The positions that sort a row of keys.
    pub(super) fn argsort(
        &mut self,
        keys: &[Matrix],
        direction: tenloom_ops::Direction,
    ) -> Outcome<Matrix> {
        let (order, keys) = (
            self.scratch(DType::I64, keys[0].size())?,
            Vec::from_iter(keys.iter().map(|key| key.0.clone())),
        );
        self.encoder.argsort(&keys, order.axis(Side::Columns), direction, &order.0).map(|()| order)
    }

    /// The matrix product, in [scratch](Self::scratch) memory.
    pub(super) fn product(&mut self, a: &Matrix, b: &Matrix) -> Outcome<Matrix> {
        let ([m, k], [_, n], first) = (a.size(), b.size(), self.batch.len());
        let space = [&self.batch[..], &[m, n, k]].concat();
        let dtype = if b.0.dtype.kind() == Kind::Complex { DType::Complex64 } else { self.dtype };
        if space.contains(&0) {
            return self.filled(dtype, [m, n], "zero", &[]);
        }
        let spread = |x: &Matrix, sides: [usize; 2]| {
            x.0.spread(&Vec::from_iter((0..first).chain(sides.map(|side| first + side))), &space)
        };
        let result = self.scratch(dtype, [m, n])?;
        let factors = [spread(a, [0, 2])?, spread(b, [2, 1])?].map(Factor::from);
        Product { factors, result: spread(&result, [0, 1])? }.finish(self.encoder).map(|()| result)
    }
}

fn common_size(operands: Operands<'_>) -> [usize; 2] {
    [0, 1].map(|side| {
        operands.iter().map(|(_, x)| x.size()[side]).find(|&extent| extent != 1).unwrap_or(1)
    })
}
