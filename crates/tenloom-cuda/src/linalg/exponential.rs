//! The matrix exponential by scaling, a Taylor polynomial and squaring. Its derivative along `E` is the upper right block
//! of the exponential of `[[A, E], [0, A]]`.
//!
//! As on the CPU, each diagonal element is kept as its difference from 1 for as long as it is near 1.

use tenloom_ops::ReduceOp;
use tenloom_tensor::DType::{F64, I64};

use super::matrices::{Matrices, named};
use super::matrix::{Matrix, Side};
use crate::Outcome;

/// Up to a norm of 1/8, the polynomial of this degree and its derivative are exact to rounding.
const DEGREE: u8 = 11;
/// Only a matrix with a huge element is balanced.
const SWEEPS: &str = "largest > 0x1p100 ? 32 : 0";
const SQUARINGS: &str = "op::clamp(0.0, ceil(log2(norm)) + 3, 1074.0)";

impl Matrices<'_, '_> {
    pub(super) fn exponential(
        &mut self,
        a: &Matrix,
        direction: Option<&Matrix>,
        result: &Matrix,
    ) -> Outcome<()> {
        let ([n, _], exponents) = (a.size(), self.balancing(a)?);
        let a = &self.balanced(a, &exponents)?;
        let sums = self.reduce(ReduceOp::Sum, F64, [1, n], "op::abs(a)", named![a])?;
        let norm = self.largest([1, 1], &sums)?;
        let squarings = self.map(I64, SQUARINGS, named![norm])?;
        let Some(direction) = direction else {
            let power = self.power_series(a, &squarings)?;
            let power = self.balanced(&power, &exponents.transposed()?)?;
            return self.copy(&power, result);
        };
        let whole = self.filled(self.dtype, [2 * n; 2], "zero", &[])?;
        let block =
            |x: &Matrix, i, j| x.lines(Side::Rows, i..i + n)?.lines(Side::Columns, j..j + n);
        self.copy(a, &block(&whole, 0, 0)?)?;
        self.copy(a, &block(&whole, n, n)?)?;
        // The derivative is linear in the direction, which must not underflow when it is scaled.
        let direction = self.balanced(direction, &exponents)?;
        let unit = self.unit(&direction)?;
        self.assign(&block(&whole, 0, n)?, "direction / unit", named![direction, unit])?;
        let change = block(&self.power_series(&whole, &squarings)?, 0, n)?;
        let change = self.balanced(&change, &exponents.transposed()?)?;
        self.assign(result, "change * unit", named![change, unit])
    }

    /// For each element, the power of two by which a diagonal similarity makes rows about as large as their columns.
    /// Without that, scaling a matrix with huge elements would flush the tiny ones that they multiply.
    fn balancing(&mut self, a: &Matrix) -> Outcome<Matrix> {
        let ([n, _], largest) = (a.size(), self.largest([1, 1], a)?);
        let (of_column, sweeps) =
            (self.filled(I64, [1, n], "0", &[])?, self.map(I64, SWEEPS, named![largest])?);
        let (of_row, exponents) = (of_column.transposed()?, self.filled(I64, [n, n], "0", &[])?);
        self.repeat(&sweeps, |own| {
            let balanced = own.balanced(a, &exponents)?;
            let (row, column) = (own.largest([n, 1], &balanced)?.transposed()?, own.largest([1, n], &balanced)?);
            // All move at once, so each goes half of its way.
            let step = "sweeps == 0 || row == 0 || column == 0 ? of_column : of_column + (ilogb(row) - ilogb(column)) / 4";
            own.assign(&of_column, step, named![sweeps, of_column, row, column])?;
            own.assign(&exponents, "of_column - of_row", named![of_column, of_row])
        })?;
        Ok(exponents)
    }

    fn balanced(&mut self, x: &Matrix, exponents: &Matrix) -> Outcome<Matrix> {
        self.map(self.dtype, "times_power_of_two(x, exponents)", named![x, exponents])
    }

    /// Counts the `squarings` down to zero.
    fn power_series(&mut self, a: &Matrix, squarings: &Matrix) -> Outcome<Matrix> {
        let (dtype, [n, _]) = (self.dtype, a.size());
        let scaled = self.map(dtype, "times_power_of_two(a, -squarings)", named![a, squarings])?;
        let x = self.map(dtype, &format!("scaled / {DEGREE}.0"), named![scaled])?;
        for k in (1..DEGREE).rev() {
            let (higher, k) = (self.product(&scaled, &x)?, self.number(k.into())?);
            self.assign(&x, "(scaled + higher) / k", named![scaled, higher, k])?;
        }

        // The result is `x + diag(ones)`.
        let (ones, diagonal) = (self.filled(F64, [1, n], "1", &[])?, x.diagonal()?);
        self.repeat(squarings, |own| {
            let moved =
                own.map(F64, "largest_part(diagonal) > 0.5 ? ones : 0", named![diagonal, ones])?;
            own.assign(&diagonal, "diagonal + one * moved", named![diagonal, moved])?;
            own.assign(&ones, "ones - moved", named![ones, moved])?;
            let (square, others) = (own.product(&x, &x)?, ones.transposed()?);
            let next =
                "squarings <= 0 ? x : ones + others == 0 ? square : square + x * (ones + others)";
            own.assign(&x, next, named![x, square, ones, others, squarings])?;
            own.assign(squarings, "squarings - 1", named![squarings])
        })?;
        self.assign(&diagonal, "diagonal + one * ones", named![diagonal, ones]).map(|()| x)
    }
}
