//! Partial results of a fold in a tree, kept in range.
//!
//! A tree joins stretches from the middle of a sequence. The product of such a stretch can have any size
//! although every prefix is an ordinary number, and its sum can be twice as large as any prefix.

use tenloom_ops::BinaryOp;
use tenloom_tensor::{DType, Scalar};

use crate::Outcome;
use crate::builder::Builder;
use crate::kernels::{Pass, Term};
use crate::place::Place;
use crate::shader::{Type, widened};

/// One stage of a product multiplies this many mantissas, which cannot overflow.
const FACTORS: usize = 16;
/// A number with a larger exponent becomes zero or infinite, so that the exponents of a stage fit an `i32`.
const LARGEST_EXPONENT: usize = (1 << 30) / FACTORS;

/// Partial results in memory. A sum of floats is stored halved, and a product of floats as a mantissa
/// and an exponent.
pub(super) struct Totals {
    join: BinaryOp,
    pub values: Place,
    exponents: Option<Place>,
}

/// One of the [`Totals`], at the current index of a pass.
#[derive(Clone, Copy)]
pub(super) struct Total {
    value: Term,
    exponent: Option<Term>,
}

impl Totals {
    /// New buffers for a fold of elements of this dtype.
    pub(super) fn new(
        builder: &mut Builder<'_>,
        join: BinaryOp,
        dtype: DType,
        shape: &[usize],
    ) -> Outcome<Self> {
        let is_scaled = join == BinaryOp::Mul && dtype.is_inexact();
        let exponents = is_scaled.then(|| builder.scratch(DType::I32, shape)).transpose()?;
        Ok(Self { join, values: builder.scratch(widened(dtype), shape)?, exponents })
    }

    /// The same view of each buffer.
    pub(super) fn view(&self, view: impl Fn(&Place) -> Outcome<Place>) -> Outcome<Self> {
        let exponents = self.exponents.as_ref().map(&view).transpose()?;
        Ok(Self { join: self.join, values: view(&self.values)?, exponents })
    }

    pub(super) fn load(&self, pass: &mut Pass) -> Total {
        let exponent = self.exponents.as_ref().map(|exponents| pass.load(exponents));
        Total { value: pass.load(&self.values), exponent }
    }

    pub(super) fn store(&self, pass: &mut Pass, total: Total) {
        pass.store(total.value, &self.values);
        if let Some((exponent, place)) = total.exponent.zip(self.exponents.as_ref()) {
            pass.store(exponent, place);
        }
    }

    /// The total of one element.
    pub(super) fn start(&self, pass: &mut Pass, element: Term) -> Total {
        let value = pass.convert(element, self.values.dtype);
        match self.exponents {
            Some(_) => normalized(pass, value, "0"),
            None if self.is_halved() => Total { value: scaled(pass, value, "-1"), exponent: None },
            None => Total { value, exponent: None },
        }
    }

    pub(super) fn join(&self, pass: &mut Pass, x: Total, y: Total) -> Outcome<Total> {
        let value = pass.binary(self.join, x.value, y.value)?;
        Ok(match x.exponent.zip(y.exponent) {
            Some((x, y)) => normalized(pass, value, &format!("{x} + {y}")),
            None => Total { value, exponent: None },
        })
    }

    /// The number that a total stands for, in `dtype`.
    pub(super) fn finish(&self, pass: &mut Pass, total: Total, dtype: DType) -> Term {
        let value = match total.exponent {
            Some(exponent) => scaled(pass, total.value, &exponent.to_string()),
            None if self.is_halved() => scaled(pass, total.value, "1"),
            None => total.value,
        };
        pass.convert(value, dtype)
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
fn scaled(pass: &mut Pass, x: Term, exponent: &str) -> Term {
    pass.define(x.dtype, &format!("scale_{}({x}, {exponent})", Type::of(x.dtype)))
}

/// The same product as [`scaled`], with a mantissa from 1 to 2. Zeros, infinities and NaN stay as they are.
fn normalized(pass: &mut Pass, x: Term, exponent: &str) -> Total {
    let own = Type::of(x.dtype);
    let is_ordinary = format!("is_finite_{own}({x}) & !is_zero_{own}({x})");
    let shift = pass.define(DType::I32, &format!("select(0, exponent_{own}({x}), {is_ordinary})"));
    let sum = pass.define(DType::I32, &format!("{exponent} + {shift}"));
    let is_beyond = format!("abs({sum}) > {LARGEST_EXPONENT}");
    Total {
        value: scaled(pass, x, &format!("select(-{shift}, {sum}, {is_beyond})")),
        exponent: Some(pass.define(DType::I32, &format!("select({sum}, 0, {is_beyond})"))),
    }
}

impl Builder<'_> {
    /// The product of floats along some axes, none of which may be empty. It has this shape.
    pub(super) fn scaled_product(
        &mut self,
        x: &Place,
        axes: &[usize],
        shape: &[usize],
    ) -> Outcome<Place> {
        let mut factors = Totals { join: BinaryOp::Mul, values: x.clone(), exponents: None };
        for &axis in axes {
            while factors.values.shape()[axis] > 1 {
                factors = self.multiply_neighbours(&factors, axis)?;
            }
        }
        let kept = Vec::from_iter((0..x.rank()).filter(|axis| !axes.contains(axis)));
        let (full, result) = (factors.values.shape(), self.scratch(x.dtype, shape)?);
        let mut pass = Pass::new("scaling of a product", full);
        let mut total = factors.load(&mut pass);
        if let Some(exponent) = total.exponent {
            total = normalized(&mut pass, total.value, &exponent.to_string());
        }
        let value = factors.finish(&mut pass, total, x.dtype);
        pass.store(value, &result.spread(&kept, full)?);
        pass.finish(self).map(|()| result)
    }

    /// Multiplies each run of [`FACTORS`] along an axis. The position within a run is a new last axis.
    fn multiply_neighbours(&mut self, factors: &Totals, axis: usize) -> Outcome<Totals> {
        let (mut runs, rank) = (factors.values.shape().to_vec(), factors.values.rank());
        let length = runs[axis];
        runs[axis] = length.div_ceil(FACTORS);
        let shape = [&runs[..], &[length.div_ceil(runs[axis])]].concat();
        let products = Totals::new(self, BinaryOp::Mul, factors.values.dtype, &runs)?;

        let mut pass = Pass::new("product", &shape);
        let (run, within) = (pass.index(axis)?, pass.index(rank)?);
        let [width, last] = [shape[rank], length - 1].map(|n| pass.integer(n as isize));
        let at = pass.define(DType::I32, &format!("{run} * {width} + {within}"));
        // The last run may be short. It is filled with a factor of 1, and an exponent of 0.
        let mut load = |place: &Place, filler: i128| {
            let (stride, dtype) = (pass.integer(place.strides()[axis]), widened(place.dtype));
            let shift = pass.define(DType::I32, &format!("min({at}, {last}) * {stride}"));
            let lanes = place.following(&shape, |own| (own != axis).then_some(own))?;
            let (own, filler) =
                (pass.load_shifted(&lanes, shift), pass.constant(dtype, Scalar::Int(filler)));
            Outcome::Ok(pass.define(dtype, &format!("select({own}, {filler}, {at} > {last})")))
        };
        let value = load(&factors.values, 1)?;
        let exponent = factors.exponents.as_ref().map(|place| load(place, 0)).transpose()?;
        let total = normalized(&mut pass, value, &exponent.map_or("0".into(), |it| it.to_string()));

        let results = products.view(|place| place.spread(&Vec::from_iter(0..rank), &shape))?;
        pass.fold(BinaryOp::Mul, total.value, &results.values);
        if let Some((exponent, place)) = total.exponent.zip(results.exponents.as_ref()) {
            pass.fold(BinaryOp::Add, exponent, place);
        }
        pass.finish_folding(&[rank], self).map(|()| products)
    }
}
