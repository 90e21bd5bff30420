//! A reduction of a few terms as elementwise arithmetic. A mean or a norm is still finite wherever its value is.

use tenloom_ops::{BinaryOp, Comparison, Op, ReduceOp, UnaryOp};
use tenloom_tensor::{DType, Kind, Scalar};

use crate::{Combining, Formula, NodeId, Result, Target};

/// Adds nodes to a formula.
pub(super) struct Unrolled<'a> {
    formula: &'a mut Formula,
    target: &'a dyn Target,
}

impl<'a> Unrolled<'a> {
    pub(super) fn new(formula: &'a mut Formula, target: &'a dyn Target) -> Self {
        Self { formula, target }
    }

    /// The result has the dtype that the reduction is computed in. `None` for a product of floats, which needs more
    /// range than they have.
    pub(super) fn reduce(&mut self, op: ReduceOp, terms: &[NodeId]) -> Option<NodeId> {
        let (given, combiner) = (self.formula.dtype(terms[0]).ok()?, op.combiner()?);
        if given == DType::Bool {
            let any = matches!(combiner, BinaryOp::Add | BinaryOp::Maximum);
            return self.fold(if any { BinaryOp::Or } else { BinaryOp::And }, terms).ok();
        }
        let dtype =
            if given.size() < 4 || given.is_inexact() { self.target.widened(given) } else { given };
        let terms = terms
            .iter()
            .map(|&term| self.formula.convert(term, dtype))
            .collect::<Result<Vec<_>>>()
            .ok()?;
        match op {
            ReduceOp::Product if dtype.is_inexact() => return None,
            ReduceOp::Sum => self.sum(&terms),
            ReduceOp::Mean => self.mean(&terms),
            ReduceOp::SumOfSquares => {
                self.parts(&terms).and_then(|parts| self.squares(&parts.concat()))
            }
            _ if op.is_statistic() => self
                .parts(&terms)
                .and_then(|parts| self.of_squares(op, &parts.concat(), terms.len())),
            _ => self.fold(combiner, &terms),
        }
        .ok()
    }

    fn binary(&mut self, op: BinaryOp, x: NodeId, y: NodeId) -> Result<NodeId> {
        self.formula.apply(&Op::Binary(op), &[x, y])
    }

    fn constant_like(&mut self, like: NodeId, value: f64) -> Result<NodeId> {
        self.formula.constant(self.formula.dtype(like)?, Scalar::Real(value))
    }

    fn with_constant(&mut self, op: BinaryOp, x: NodeId, value: f64) -> Result<NodeId> {
        self.constant_like(x, value).and_then(|constant| self.binary(op, x, constant))
    }

    fn fold(&mut self, op: BinaryOp, terms: &[NodeId]) -> Result<NodeId> {
        terms[1..].iter().try_fold(terms[0], |total, &term| self.binary(op, total, term))
    }

    /// Like every sum, it starts from +0.
    fn sum(&mut self, terms: &[NodeId]) -> Result<NodeId> {
        let zero = self.constant_like(terms[0], 0.0)?;
        self.fold(BinaryOp::Add, &[&[zero], terms].concat())
    }

    fn squares(&mut self, terms: &[NodeId]) -> Result<NodeId> {
        let squares =
            terms.iter().map(|&x| self.binary(BinaryOp::Mul, x, x)).collect::<Result<Vec<_>>>()?;
        self.fold(BinaryOp::Add, &squares)
    }

    /// The terms, or their real parts and their imaginary parts.
    fn parts(&mut self, terms: &[NodeId]) -> Result<Vec<Vec<NodeId>>> {
        if self.formula.dtype(terms[0])?.kind() != Kind::Complex {
            return Ok(vec![terms.into()]);
        }
        let mut all =
            |part| terms.iter().map(|&z| self.formula.apply(&Op::Unary(part), &[z])).collect();
        [UnaryOp::Real, UnaryOp::Imag].into_iter().map(&mut all).collect()
    }

    fn mean(&mut self, terms: &[NodeId]) -> Result<NodeId> {
        let (count, mut means) = (terms.len() as f64, Vec::new());
        let room = terms.len().next_power_of_two() as f64;
        for parts in self.parts(terms)? {
            let scaled = parts
                .iter()
                .map(|&x| self.with_constant(BinaryOp::Mul, x, room.recip()))
                .collect::<Result<Vec<_>>>()?;
            let (plain, scaled) = (self.sum(&parts)?, self.sum(&scaled)?);
            let is_finite = self.formula.apply(&Op::Unary(UnaryOp::IsFinite), &[plain])?;
            let (whole, part) =
                (self.constant_like(plain, count)?, self.constant_like(plain, count / room)?);
            let sum = self.formula.apply(&Op::Select, &[is_finite, plain, scaled])?;
            let divisor = self.formula.apply(&Op::Select, &[is_finite, whole, part])?;
            means.push(self.binary(BinaryOp::Div, sum, divisor)?);
        }
        self.fold(BinaryOp::Complex, &means)
    }

    /// Where the plain sum of squares leaves the range, the `parts` are scaled by a power of two first.
    fn of_squares(&mut self, op: ReduceOp, parts: &[NodeId], count: usize) -> Result<NodeId> {
        let is_single = self.formula.dtype(parts[0])? == DType::F32;
        let (least, far) = if is_single {
            (f32::MIN_POSITIVE.into(), 2_f64.powi(90))
        } else {
            (f64::MIN_POSITIVE, 2_f64.powi(600))
        };
        let plain = self.squares(parts)?;
        let least = self.constant_like(plain, least * count as f64)?;
        let is_tiny = self.formula.apply(&Op::Compare(Comparison::Less), &[plain, least])?;
        let is_finite = self.formula.apply(&Op::Unary(UnaryOp::IsFinite), &[plain])?;
        let mut factor = |if_tiny: f64| {
            let [tiny, plain, huge] =
                [if_tiny, 1.0, if_tiny.recip()].map(|value| self.constant_like(plain, value));
            let otherwise = self.formula.apply(&Op::Select, &[is_finite, plain?, huge?])?;
            self.formula.apply(&Op::Select, &[is_tiny, tiny?, otherwise])
        };
        let (scale, unit) = (factor(far)?, factor(far.recip())?);
        let scaled = parts
            .iter()
            .map(|&x| self.binary(BinaryOp::Mul, x, scale))
            .collect::<Result<Vec<_>>>()?;
        let mut total = self.squares(&scaled)?;
        if op != ReduceOp::Norm {
            total = self.with_constant(BinaryOp::Div, total, count as f64)?;
        }
        let once = match op {
            ReduceOp::MeanOfSquares => self.binary(BinaryOp::Mul, total, unit)?,
            _ => self.formula.apply(&Op::Unary(UnaryOp::Sqrt), &[total])?,
        };
        self.binary(BinaryOp::Mul, once, unit)
    }
}
