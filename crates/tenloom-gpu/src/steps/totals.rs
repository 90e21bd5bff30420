//! Partial results of a reduction in a tree, kept in range.
//!
//! A tree joins stretches from the middle of a sequence. The product of such a stretch can have any size
//! although every prefix is an ordinary number, and its sum can be twice as large as any prefix.

use tenloom_ops::BinaryOp;
use tenloom_tensor::{DType, Scalar};

use crate::Outcome;
use crate::encoder::Encoder;
use crate::kernels::{FusedLoop, Value};
use crate::operand::Operand;
use crate::shader::{Type, widened};

/// One stage of a product multiplies this many mantissas, which cannot overflow.
const FACTORS: usize = 16;
/// A number with a larger exponent becomes zero or infinite, so that the exponents of a stage fit an `i32`.
const LARGEST_EXPONENT: usize = (1 << 30) / FACTORS;

/// Partial results in memory. A sum of floats is stored halved, and a product of floats as a mantissa
/// and an exponent.
pub(super) struct Totals {
    join: BinaryOp,
    pub values: Operand,
    exponents: Option<Operand>,
}

/// One of the [`Totals`], at the current index of a loop.
#[derive(Clone, Copy)]
pub(super) struct Total {
    value: Value,
    exponent: Option<Value>,
}

impl Totals {
    /// Totals whose values are in a given buffer of a wide dtype.
    pub(super) fn new(encoder: &mut Encoder<'_>, join: BinaryOp, values: Operand) -> Outcome<Self> {
        let is_scaled = join == BinaryOp::Mul && values.dtype.is_inexact();
        let exponents =
            is_scaled.then(|| encoder.scratch(DType::I32, values.shape())).transpose()?;
        Ok(Self { join, values, exponents })
    }

    /// The same view of each buffer.
    pub(super) fn view(&self, view: impl Fn(&Operand) -> Outcome<Operand>) -> Outcome<Self> {
        let exponents = self.exponents.as_ref().map(&view).transpose()?;
        Ok(Self { join: self.join, values: view(&self.values)?, exponents })
    }

    pub(super) fn load(&self, fused: &mut FusedLoop) -> Total {
        let exponent = self.exponents.as_ref().map(|exponents| fused.load(exponents));
        Total { value: fused.load(&self.values), exponent }
    }

    pub(super) fn store(&self, fused: &mut FusedLoop, total: Total) {
        fused.store(total.value, &self.values);
        if let Some((exponent, operand)) = total.exponent.zip(self.exponents.as_ref()) {
            fused.store(exponent, operand);
        }
    }

    /// The total of one element.
    pub(super) fn start(&self, fused: &mut FusedLoop, element: Value) -> Total {
        let value = fused.convert(element, self.values.dtype);
        match self.exponents {
            Some(_) => normalized(fused, value, "0"),
            None if self.is_halved() => Total { value: scaled(fused, value, "-1"), exponent: None },
            None => Total { value, exponent: None },
        }
    }

    pub(super) fn join(&self, fused: &mut FusedLoop, x: Total, y: Total) -> Outcome<Total> {
        let value = fused.binary(self.join, x.value, y.value)?;
        Ok(match x.exponent.zip(y.exponent) {
            Some((x, y)) => normalized(fused, value, &format!("{x} + {y}")),
            None => Total { value, exponent: None },
        })
    }

    /// The number that a total stands for, in `dtype`.
    pub(super) fn finish(&self, fused: &mut FusedLoop, total: Total, dtype: DType) -> Value {
        let value = match total.exponent {
            Some(exponent) => scaled(fused, total.value, &exponent.to_string()),
            None if self.is_halved() => scaled(fused, total.value, "1"),
            None => total.value,
        };
        fused.convert(value, dtype)
    }

    /// Whether the values are the results themselves.
    pub(super) fn are_plain(&self) -> bool {
        self.exponents.is_none() && !self.is_halved()
    }

    fn is_halved(&self) -> bool {
        self.join == BinaryOp::Add && self.values.dtype.is_inexact()
    }
}

/// `x` times two to the power of an expression.
fn scaled(fused: &mut FusedLoop, x: Value, exponent: &str) -> Value {
    fused.define(x.dtype, &format!("scale_{}({x}, {exponent})", Type::of(x.dtype)))
}

/// The same product as [`scaled`], with a mantissa from 1 to 2. Zeros, infinities and NaN stay as they are.
fn normalized(fused: &mut FusedLoop, x: Value, exponent: &str) -> Total {
    let own = Type::of(x.dtype);
    let is_ordinary = format!("is_finite_{own}({x}) & !is_zero_{own}({x})");
    let shift = fused.define(DType::I32, &format!("select(0, exponent_{own}({x}), {is_ordinary})"));
    let sum = fused.define(DType::I32, &format!("{exponent} + {shift}"));
    let is_beyond = format!("abs({sum}) > {LARGEST_EXPONENT}");
    Total {
        value: scaled(fused, x, &format!("select(-{shift}, {sum}, {is_beyond})")),
        exponent: Some(fused.define(DType::I32, &format!("select({sum}, 0, {is_beyond})"))),
    }
}

impl Encoder<'_> {
    /// The product of floats along some axes, along which the result repeats.
    pub(super) fn scaled_product(
        &mut self,
        x: &Operand,
        axes: &[usize],
        result: &Operand,
    ) -> Outcome<()> {
        let mut factors = Totals { join: BinaryOp::Mul, values: x.clone(), exponents: None };
        for &axis in axes {
            while factors.values.shape()[axis] > 1 {
                factors = self.multiply_neighbours(&factors, axis)?;
            }
        }
        let full = factors.values.shape();
        let mut fused = FusedLoop::new("scaling of a product", full);
        let mut total = factors.load(&mut fused);
        if let Some(exponent) = total.exponent {
            total = normalized(&mut fused, total.value, &exponent.to_string());
        }
        let value = factors.finish(&mut fused, total, result.dtype);
        fused.store(value, &result.following(full, Some)?);
        fused.finish(self)
    }

    /// Multiplies each run of [`FACTORS`] along an axis. The position within a run is a new last axis.
    fn multiply_neighbours(&mut self, factors: &Totals, axis: usize) -> Outcome<Totals> {
        let (mut runs, rank) = (factors.values.shape().to_vec(), factors.values.rank());
        let length = runs[axis];
        runs[axis] = length.div_ceil(FACTORS);
        let shape = [&runs[..], &[length.div_ceil(runs[axis])]].concat();
        let values = self.scratch(widened(factors.values.dtype), &runs)?;
        let products = Totals::new(self, BinaryOp::Mul, values)?;

        let mut fused = FusedLoop::new("product", &shape);
        let (run, within) = (fused.index(axis)?, fused.index(rank)?);
        let [width, last] = [shape[rank], length - 1].map(|n| fused.integer(n as isize));
        let at = fused.define(DType::I32, &format!("{run} * {width} + {within}"));
        // The last run may be short. It is filled with a factor of 1, and an exponent of 0.
        let mut load = |operand: &Operand, filler: i128| {
            let (stride, dtype) = (fused.integer(operand.strides()[axis]), widened(operand.dtype));
            let shift = fused.define(DType::I32, &format!("min({at}, {last}) * {stride}"));
            let lanes = operand.following(&shape, |own| (own != axis).then_some(own))?;
            let own = fused.load_shifted(&lanes, shift);
            let filler = fused.constant(dtype, Scalar::Int(filler));
            Outcome::Ok(fused.define(dtype, &format!("select({own}, {filler}, {at} > {last})")))
        };
        let value = load(&factors.values, 1)?;
        let exponent = factors.exponents.as_ref().map(|operand| load(operand, 0)).transpose()?;
        let total =
            normalized(&mut fused, value, &exponent.map_or("0".into(), |it| it.to_string()));

        let results = products.view(|operand| operand.spread(&Vec::from_iter(0..rank), &shape))?;
        fused.combine(BinaryOp::Mul, total.value, &results.values);
        if let Some((exponent, operand)) = total.exponent.zip(results.exponents.as_ref()) {
            fused.combine(BinaryOp::Add, exponent, operand);
        }
        fused.finish_reducing(&[rank], self).map(|()| products)
    }
}
