//! An einsum in which every tensor has a binary exponent of its own.

use std::sync::Arc;

use tenloom_einsum::{ContractionTree, Equation, Steps};
use tenloom_ops::{Op, ReduceOp, Term};
use tenloom_program::{TraceContext, Value};
use tenloom_tensor::{DType, Scalar};

use super::slices::{Slice, Slices, integer};
use crate::Result;
use crate::builder::Builder;

/// The exponent of an error that is not there. Adding real exponents to it leaves it far below them.
const NO_ERROR: i128 = -(1 << 61);

const UNDERFLOW: &str = "einsum_scaled: the elements of a tensor differ by more than the dtype's range can \
    hold, and the result depends on the small ones; balance the operands, or use a wider dtype";

/// Records an einsum of floats along its `tree`, and gives a mantissa and an `i64` exponent of rank 0. The einsum is
/// the mantissa times 2 to the exponent.
///
/// Only powers of two scale the intermediates, which rounds nothing. A tensor has one exponent, so a check fails
/// if the result's largest element depends on elements that underflow beside the largest of their own tensor.
///
/// # Panics
///
/// If the tree is another equation's.
pub fn scaled_einsum(
    trace: &mut TraceContext,
    equation: &Equation,
    tree: &ContractionTree,
    operands: &[Value],
) -> Result<Vec<Value>> {
    Builder::within(trace, |builder| {
        let operands = builder.terms(operands);
        let Scaled { mantissa, exponent, error } =
            contract(builder, equation, tree, &operands)?.normalised();
        let is_zero = largest(mantissa).equal(0.0);
        let last_digit = exponent - Format::of(mantissa.dtype().real()).fraction_bits;
        let is_accurate = error.less(last_digit.unless(is_zero, NO_ERROR / 2));
        builder.apply(Op::Check { message: UNDERFLOW.into() }, &[is_accurate], Vec::new())?;
        builder.values(&[mantissa.convert(operands[0].dtype()), exponent.unless(is_zero, 0_i128)])
    })
}

fn contract<'b>(
    builder: &'b Builder,
    equation: &Equation,
    tree: &ContractionTree,
    operands: &[Term<'b>],
) -> Result<Scaled<'b>> {
    let labels = |tensor: usize| {
        equation.inputs().get(tensor).map_or_else(|| tree.labels(tensor), Vec::as_slice)
    };
    let no_error = Term::constant(builder, DType::I64, Scalar::Int(NO_ERROR));
    let einsum = |factors: &[(usize, Scaled<'b>)], output: &[usize]| -> Result<Scaled<'b>> {
        let equation =
            Arc::new(Equation::from_labels(factors.iter().map(|factor| labels(factor.0)), output)?);
        let mantissas = Vec::from_iter(factors.iter().map(|factor| factor.1.mantissa));
        let exponent =
            factors[1..].iter().fold(factors[0].1.exponent, |sum, factor| sum + factor.1.exponent);
        // The error of one factor is multiplied by the others, whose largest elements are about 1.
        let errors = factors.iter().map(|(_, factor)| factor.error - factor.exponent + exponent);
        let error = errors.reduce(Term::maximum).unwrap_or(no_error);
        let mantissa = Term::of(builder, Op::Einsum { equation }, &mantissas);
        Ok(Scaled { mantissa, exponent, error })
    };
    let take_steps = |tensors: &mut [Scaled<'b>], which: Steps| -> Result<()> {
        for (result, factors) in tree.walk(which) {
            tensors[result] =
                einsum(&factors.map(|at| (at, tensors[at])), labels(result))?.normalised();
        }
        Ok(())
    };
    let (root, zero) = (tree.root(), integer(builder, 0));
    let scaled = |x: &Term<'b>| Scaled { mantissa: x.widened(), exponent: zero, error: no_error };
    let mut tensors = Vec::from_iter(operands.iter().map(|x| scaled(x).normalised()));
    tensors.resize(root + 1, tensors[0]);
    take_steps(&mut tensors, Steps::Once)?;
    if tree.sliced().is_empty() && equation.options().part.count == 1 {
        return einsum(&[(root, tensors[root])], equation.output());
    }

    let share_in = |slice: &Slice<'b>| {
        let mut tensors = tensors.clone();
        for at in tree.slice_inputs() {
            tensors[at].mantissa = slice.of((tensors[at].mantissa, labels(at)));
        }
        take_steps(&mut tensors, Steps::PerSlice)?;
        Ok(einsum(&[(root, tensors[root])], equation.output())?.terms())
    };
    let body = |slice: &Slice<'b>, sum: &[Term<'b>]| {
        // A gradient then holds the intermediates of one slice at a time.
        let share = builder.control(Op::Checkpoint, &[], &[], |_, _| share_in(slice))?;
        let add = |sum, share| slice.add(sum, (share, equation.output()));
        Ok(Scaled::of(sum).add(Scaled::of(&share), add).terms())
    };
    let shape = Vec::from_iter(equation.output().iter().map(|&label| tree.sizes()[label].into()));
    let zeros = [tensors[0].mantissa.zeros(&shape), zero, no_error];
    let merge =
        |a: &[Term<'b>], b: &[Term<'b>]| Scaled::of(a).add(Scaled::of(b), |a, b| a + b).terms();
    let slices = Slices::new(builder, tree, equation.options())?;
    Ok(Scaled::of(&slices.reduce(&zeros, &[equation.output()], &body, &merge)?))
}

#[derive(Clone, Copy)]
struct Scaled<'b> {
    mantissa: Term<'b>,
    exponent: Term<'b>,
    /// The binary exponent of the largest term that underflow may have dropped from an element.
    error: Term<'b>,
}

impl<'b> Scaled<'b> {
    fn of(terms: &[Term<'b>]) -> Self {
        Self { mantissa: terms[0], exponent: terms[1], error: terms[2] }
    }

    fn terms(self) -> Vec<Term<'b>> {
        vec![self.mantissa, self.exponent, self.error]
    }

    /// With the largest real or imaginary part from 1 to below 2, or as near as one multiplication gets it.
    fn normalised(self) -> Self {
        let largest = largest(self.mantissa);
        let Format { integer, fraction_bits, bias } = Format::of(largest.dtype());
        let own = ((largest.bitcast(integer) >> fraction_bits) - bias).convert(DType::I64);
        let own = own.maximum(1 - bias).minimum(bias - 1).unless(largest.equal(0.0), 0_i128);
        let exponent = self.exponent + own;
        // If no element is below the square root of the least normal number, no product of two underflows.
        let may_underflow =
            (smallest(self.mantissa) / largest).less(2_f64.powi(1 - bias as i32 / 2));
        let error = self.error.maximum(exponent - bias - fraction_bits);
        Self { error: self.error.unless(may_underflow, error), ..self }.with_exponent(exponent)
    }

    /// A factor that is beyond the dtype's range stops at its edge.
    fn with_exponent(self, exponent: Term<'b>) -> Self {
        let real = self.mantissa.dtype().real();
        let Format { integer, fraction_bits, bias } = Format::of(real);
        let power = (self.exponent - exponent).maximum(1 - bias).minimum(bias);
        let factor = ((power + bias).convert(integer) << fraction_bits).bitcast(real);
        let mantissa = if self.mantissa.is_complex() {
            (self.mantissa.real() * factor).complex(self.mantissa.imag() * factor)
        } else {
            self.mantissa * factor
        };
        Self { mantissa, exponent, ..self }
    }

    fn add(self, other: Self, add: impl FnOnce(Term<'b>, Term<'b>) -> Term<'b>) -> Self {
        // The exponent of a zero says nothing about the sum.
        let [is_zero, is_other_zero] = [self, other].map(|term| largest(term.mantissa).equal(0.0));
        let larger = self.exponent.maximum(other.exponent);
        let exponent = larger.unless(is_other_zero, self.exponent).unless(is_zero, other.exponent);
        let [a, b] = [self, other].map(|term| term.with_exponent(exponent).mantissa);
        Self { mantissa: add(a, b), exponent, error: self.error.maximum(other.error) }
    }
}

/// The magnitude of each element's larger part. It has no derivative.
fn magnitudes(x: Term<'_>) -> Term<'_> {
    let x = x.stop_gradient();
    if x.is_complex() { x.real().abs().maximum(x.imag().abs()) } else { x.abs() }
}

/// The largest of the [`magnitudes`].
fn largest(x: Term<'_>) -> Term<'_> {
    magnitudes(x).reduce(ReduceOp::Max, &Vec::from_iter(0..x.rank())).maximum(0.0)
}

/// The smallest of the [`magnitudes`] that is not zero.
fn smallest(x: Term<'_>) -> Term<'_> {
    let sizes = magnitudes(x);
    let nonzero = sizes.unless(sizes.equal(0.0), f64::INFINITY);
    nonzero.reduce(ReduceOp::Min, &Vec::from_iter(0..x.rank()))
}

/// The bits of a float.
struct Format {
    integer: DType,
    fraction_bits: i128,
    bias: i128,
}

impl Format {
    fn of(real: DType) -> Self {
        match real {
            DType::F32 => Self { integer: DType::I32, fraction_bits: 23, bias: 127 },
            _ => Self { integer: DType::I64, fraction_bits: 52, bias: 1023 },
        }
    }
}
