//! The matrix exponential by scaling, a Taylor polynomial and squaring. Its derivative along `E` is the upper right block
//! of the exponential of `[[A, E], [0, A]]`.
//!
//! As on the CPU, each diagonal element is kept as its difference from 1 for as long as it is near 1.

use tenloom_ops::ReduceOp;
use tenloom_tensor::DType::{F64, I64};

use super::matrices::{Matrices, Matrix, Side, named};
use crate::Outcome;

/// Up to a norm of 1/8, the polynomial of this degree and its derivative are exact to rounding.
const DEGREE: u8 = 11;
const SQUARINGS: &str = "op::clamp(0.0, ceil(log2(norm)) + 3, 1074.0)";

impl Matrices<'_, '_> {
    pub(super) fn exponential(
        &mut self,
        a: &Matrix,
        direction: Option<&Matrix>,
        result: &Matrix,
    ) -> Outcome<()> {
        let [n, _] = a.size();
        let sums = self.reduce(ReduceOp::Sum, F64, [1, n], "op::abs(a)", named![a])?;
        let norm = self.largest([1, 1], &sums)?;
        let squarings = self.map(I64, SQUARINGS, named![norm])?;
        let Some(direction) = direction else {
            let power = self.power_series(a, &squarings)?;
            return self.copy(&power, result);
        };
        let whole = self.filled(self.dtype, [2 * n; 2], "zero", &[])?;
        let block =
            |x: &Matrix, i, j| x.lines(Side::Rows, i..i + n)?.lines(Side::Columns, j..j + n);
        self.copy(a, &block(&whole, 0, 0)?)?;
        self.copy(a, &block(&whole, n, n)?)?;
        // The derivative is linear in the direction, which must not underflow when it is scaled.
        let unit = self.unit(direction)?;
        self.assign(&block(&whole, 0, n)?, "direction / unit", named![direction, unit])?;
        let change = block(&self.power_series(&whole, &squarings)?, 0, n)?;
        self.assign(result, "change * unit", named![change, unit])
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
