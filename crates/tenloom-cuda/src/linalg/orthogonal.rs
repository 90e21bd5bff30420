//! QR factorisations.

use tenloom_ops::Direction;
use tenloom_tensor::DType;

use super::matrices::{Matrices, named};
use super::matrix::{Matrix, Side};
use crate::Outcome;
use crate::driver::Routine;
use crate::kernels::type_of;

impl Matrices<'_, '_> {
    /// The diagonal of `r` is real and not negative.
    pub(super) fn qr(&mut self, a: &Matrix, to_q: &Matrix, to_r: &Matrix) -> Outcome<()> {
        let ([m, n], dtype) = (a.size(), self.dtype);
        let largest = self.largest([1, n], a)?;
        let packed = self.map(dtype, "a / unit_for(largest)", named![a, largest])?;
        let q = self.scratch(dtype, [m, m.min(n)])?;
        self.call_with_status("cuSOLVER geqrf", Routine::Qr { dtype, m, n }, &[&packed, &q])?;
        let (r, diagonal) = (packed.lines(Side::Rows, 0..m.min(n))?, packed.diagonal()?);
        self.assign(to_q, "q * phase(diagonal)", named![q, diagonal])?;
        let (turned, diagonal) =
            ("r * op::conj(phase(diagonal)) * unit_for(largest)", diagonal.transposed()?);
        let upper = format!("i < j ? {turned} : i == j ? without_imag({turned}) : zero");
        self.assign(to_r, &upper, named![r, diagonal, largest])
    }

    pub(super) fn pivoted_qr(
        &mut self,
        a: &Matrix,
        [to_q, to_r, to_order]: [&Matrix; 3],
    ) -> Outcome<()> {
        let ([m, n], unit) = (a.size(), self.unit(a)?);
        let (remainders, turns) =
            (self.scratch(self.dtype, [n, m])?.transposed()?, self.scratch(DType::I64, [1, n])?);
        self.assign(&remainders, "a / unit", named![a, unit])?;
        let mut body = self.own_kernel("choose_columns", [m, n]);
        body.pointer("remainders", &type_of(self.dtype), self.encoder.address(&remainders.0)?);
        body.pointer("turns", "i64", self.encoder.address(&turns.0)?);
        let count = self.count();
        body.launch(self.encoder, "choice of pivots", count)?;

        let (order, ordered) =
            (self.argsort(&[turns], Direction::Ascending)?, self.scratch(a.0.dtype, [m, n])?);
        self.copy(&order, to_order)?;
        self.take(a, Side::Columns, &order, &ordered)?;
        self.qr(&ordered, to_q, to_r)
    }
}
