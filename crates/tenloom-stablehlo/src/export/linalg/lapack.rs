//! Calls into LAPACK, as JAX makes them on a CPU. Every matrix must be finite and in double precision.

use tenloom_ops::{DimExpr, IntoTerm, Term, ValueType};
use tenloom_tensor::DType::{self, Complex64, F64, I32, I64};

use super::nan_where;
use crate::Result;
use crate::export::{Printer, joined};

/// The dtype of a result, and its extents after those of the batch.
type Slot<'a> = (DType, &'a [&'a DimExpr]);

/// Whether a routine succeeded.
const INFO: Slot = (I32, &[]);

impl Printer {
    /// `u`, `s` and `vh`. The `mode` is `S` for thin vectors, `A` for all and `N` for none.
    pub(super) fn gesdd<'p>(&'p self, a: Term<'p>, mode: u8) -> Result<[Term<'p>; 3]> {
        let ([m, n], same) = (&a.matrix_shape(), a.dtype());
        let k = &m.minimum(n);
        let [left, right] = if mode == b'S' { [k, k] } else { [m, n] };
        let slots: [Slot; _] =
            [(same, &[m, n]), (F64, &[k]), (same, &[m, left]), (same, &[right, n]), INFO];
        let [_, s, u, vh, info] = self.lapack("gesdd", &[a], &[("mode", mode)], slots)?;
        Ok(if_converged([u, s, vh], info))
    }

    /// The vectors and the values. The `mode` is `V`, or `N` for no vectors.
    pub(super) fn syevd<'p>(&'p self, a: Term<'p>, mode: u8) -> Result<[Term<'p>; 2]> {
        let ([n, _], routine) = (&a.matrix_shape(), if a.is_complex() { "heevd" } else { "syevd" });
        let slots: [Slot; _] = [(a.dtype(), &[n, n]), (F64, &[n]), INFO];
        let [vectors, values, info] =
            self.lapack(routine, &[a], &[("mode", mode), ("uplo", b'L')], slots)?;
        Ok(if_converged([vectors, values], info))
    }

    /// The right vectors and the values, both complex.
    pub(super) fn geev<'p>(&'p self, a: Term<'p>) -> Result<[Term<'p>; 2]> {
        let ([n, _], options) =
            (&a.matrix_shape(), [("compute_left", b'N'), ("compute_right", b'V')]);
        let [list, square]: [Slot; _] = [(a.dtype(), &[n]), (Complex64, &[n, n])];
        Ok(if a.is_complex() {
            let [values, _, vectors, info] =
                self.lapack("geev", &[a], &options, [list, square, square, INFO])?;
            if_converged([vectors, values], info)
        } else {
            let [real, imaginary, _, vectors, info] =
                self.lapack("geev", &[a], &options, [list, list, square, square, INFO])?;
            if_converged([vectors, real.complex(imaginary)], info)
        })
    }

    /// `r` with the reflectors below it, and their `tau`.
    pub(super) fn geqrf<'p>(&'p self, a: Term<'p>) -> Result<[Term<'p>; 2]> {
        let ([m, n], same) = (&a.matrix_shape(), a.dtype());
        self.lapack("geqrf", &[a], &[], [(same, &[m, n]), (same, &[&m.minimum(n)])])
    }

    /// As [`Self::geqrf`] with pivoting, and then the order of the columns.
    pub(super) fn geqp3<'p>(&'p self, a: Term<'p>) -> Result<[Term<'p>; 3]> {
        let ([m, n], same) = (&a.matrix_shape(), a.dtype());
        let is_fixed = 0.beside(a).convert(I32).broadcast(batched(a, (I32, &[n])).shape(), &[]);
        let slots: [Slot; _] = [(same, &[m, n]), (I32, &[n]), (same, &[&m.minimum(n)])];
        let [packed, columns, tau] = self.lapack("geqp3", &[a, is_fixed], &[], slots)?;
        Ok([packed, tau, columns.convert(I64) - 1])
    }

    /// The product of reflectors, with a column for each.
    pub(super) fn orgqr<'p>(&'p self, packed: Term<'p>, tau: Term<'p>) -> Result<Term<'p>> {
        let ([m, k], same) = (&packed.matrix_shape(), packed.dtype());
        let routine = if packed.is_complex() { "ungqr" } else { "orgqr" };
        self.lapack(routine, &[packed, tau], &[], [(same, &[m, k])]).map(|[q]| q)
    }

    /// Both factors in one matrix, and for each step the row that it swapped with its own.
    pub(super) fn getrf<'p>(&'p self, a: Term<'p>) -> Result<[Term<'p>; 2]> {
        let [m, n] = &a.matrix_shape();
        let slots: [Slot; _] = [(a.dtype(), &[m, n]), (I32, &[&m.minimum(n)]), INFO];
        let [packed, swaps, _] = self.lapack("getrf", &[a], &[], slots)?;
        Ok([packed, swaps.convert(I64) - 1])
    }

    /// Prints a call. Its `options` are LAPACK's letters.
    fn lapack<'p, const N: usize>(
        &'p self,
        routine: &str,
        operands: &[Term<'p>],
        options: &[(&str, u8)],
        results: [Slot; N],
    ) -> Result<[Term<'p>; N]> {
        let (a, results) = (operands[0], results.map(|slot| batched(operands[0], slot)));
        if a.shape().contains(&0.into()) {
            return Ok(results.map(|of| of_empty(a, &of)));
        }
        // A matrix is column-major. Layouts list the axes from the fastest to the slowest.
        let layout = |rank: usize| {
            let mut axes = Vec::from_iter((0..rank).rev());
            if rank == a.rank() {
                axes.swap(0, 1);
            }
            let list = if rank == 0 { String::new() } else { format!("[{}]", joined(axes)) };
            format!("dense<{list}> : tensor<{rank}xindex>")
        };
        let properties = format!(
            "<{{call_target_name = \"lapack_{}{routine}_ffi\", api_version = 4 : i32, \
             backend_config = {{{}}}, operand_layouts = [{}], result_layouts = [{}]}}>",
            if a.is_complex() { 'z' } else { 'd' },
            joined(options.iter().map(|(name, letter)| format!("{name} = {letter} : ui8"))),
            joined(operands.iter().map(|operand| layout(operand.rank()))),
            joined(results.iter().map(|result| layout(result.rank()))),
        );
        let all = self.operation("stablehlo.custom_call", operands, &properties, &results)?;
        Ok(std::array::from_fn(|i| all[i]))
    }
}

fn batched(a: Term<'_>, (dtype, extents): Slot) -> ValueType {
    ValueType::new(dtype, a.shape()[..a.row_axis()].iter().chain(extents.iter().copied()))
}

/// LAPACK refuses an empty matrix. Its factors are identities, its order counts from 1, and its `info` is 0.
fn of_empty<'p>(a: Term<'p>, result: &ValueType) -> Term<'p> {
    let zeros = a.zeros(result.shape());
    match result.rank() - a.row_axis() {
        0 => zeros,
        1 => zeros.positions(zeros.last_axis()) + 1,
        _ => zeros.is_diagonal(),
    }
    .convert(result.dtype())
}

fn if_converged<'p, const N: usize>(results: [Term<'p>; N], info: Term<'p>) -> [Term<'p>; N] {
    let has_failed = info.not_equal(0);
    results.map(|result| nan_where(result, has_failed))
}
