//! Triangular factors, and the systems that they solve.

use tenloom_ops::linalg::{Defect, Triangular};
use tenloom_ops::{Direction, ReduceOp};
use tenloom_tensor::DType::{Bool, F64, I64};

use super::matrices::{Matrices, named};
use super::matrix::{Matrix, Side};
use crate::Outcome;
use crate::driver::{Routine, THREADS};
use crate::kernels::{Body, type_of};
use crate::module::Header;

/// Up to this many rows, one kernel takes the whole batch. A library is called once for each larger matrix.
const LARGEST_SMALL: usize = 48;
/// The same for the longer side of a matrix that is not square.
const LONGEST_SMALL: usize = 1024;

/// Where a pivot is looked for.
#[derive(Clone, Copy, PartialEq)]
enum Pivoting {
    /// In its column.
    Partial,
    /// In all that is left of the matrix.
    Complete,
}

/// Both triangular factors in one matrix, and for each step the row and the column that it swapped with, counted from 1.
pub(super) struct Eliminated {
    pub packed: Matrix,
    pub row_swaps: Matrix,
    pub column_swaps: Matrix,
}

/// `A[row_order, column_order]` is the product of two triangles of `packed`. The orders are rows.
pub(super) struct Factors {
    packed: Matrix,
    forms: [Triangular; 2],
    row_order: Matrix,
    column_order: Matrix,
}

impl Factors {
    /// Those of the transposed matrix.
    pub(super) fn transposed(&self) -> Outcome<Self> {
        Ok(Self {
            packed: self.packed.transposed()?,
            forms: [self.forms[1], self.forms[0]].map(Triangular::transposed),
            row_order: self.column_order.clone(),
            column_order: self.row_order.clone(),
        })
    }
}

const LU: [Triangular; 2] = [Triangular::UnitLower, Triangular::Upper];
/// Formulas in what [`Matrices::potrf`] gives.
const IS_FACTORISED: &str = "status == 0 && op::is_finite(l)";
const LOWER_FACTOR: &str = "i > j ? l : i == j ? without_imag(l) : zero";

impl Matrices<'_, '_> {
    /// The start of a body for one of the kernels in `elimination.cuh`.
    pub(super) fn own_kernel(&self, template: &'static str, [rows, columns]: [usize; 2]) -> Body {
        let mut body =
            Body::new(template, &[Header::Matrices, Header::Totals, Header::Elimination]);
        body.counts([("rows", rows), ("columns", columns)]);
        body
    }

    /// The factor in a lower triangle, and cuSOLVER's status.
    fn potrf(&mut self, a: &Matrix) -> Outcome<[Matrix; 2]> {
        let (routine, one) =
            (Routine::Cholesky { dtype: self.dtype, n: a.size()[0] }, self.number(1.0)?);
        let l = self.hermitian_part(a, &one)?;
        self.call_with_status("cuSOLVER potrf", routine, &[&l]).map(|status| [l, status])
    }

    pub(super) fn cholesky(&mut self, a: &Matrix, result: &Matrix) -> Outcome<()> {
        let [l, status] = self.potrf(a)?;
        self.require(Defect::NotPositiveDefinite, IS_FACTORISED, named![status, l])?;
        self.assign(result, LOWER_FACTOR, named![l])
    }

    pub(super) fn cholesky_or_nan(&mut self, a: &Matrix, result: &Matrix) -> Outcome<()> {
        // A zero matrix stands in for one that is not finite, and fails as plainly.
        let is_wild = self.any("!op::is_finite(a)", named![a])?;
        let tame = self.map(self.dtype, "is_wild ? zero : a", named![a, is_wild])?;
        let [l, status] = self.potrf(&tame)?;
        let fails = self.any(&format!("!({IS_FACTORISED})"), named![status, l])?;
        let invalid = self.number(f64::NAN)?;
        self.assign(
            result,
            &format!("fails ? one * invalid : {LOWER_FACTOR}"),
            named![l, fails, invalid],
        )
    }

    /// By partial pivoting. `source` is a [dense copy](Self::dense_copy).
    fn eliminate(&mut self, source: &Matrix) -> Outcome<Eliminated> {
        let ([m, n], packed) = (source.size(), self.dense_copy(source)?);
        let (row_swaps, column_swaps) =
            (self.scratch(I64, [1, m.min(n)])?, self.filled(I64, [1, m.min(n)], "j + 1", &[])?);
        let wanted = if m.min(n) <= LARGEST_SMALL && m.max(n) <= LONGEST_SMALL {
            self.filled(Bool, [1, 1], "true", &[])?
        } else {
            let status = self.call_with_status(
                "cuSOLVER getrf",
                Routine::Lu { dtype: self.dtype, m, n },
                &[&packed, &row_swaps],
            )?;
            // What the library makes of a pivot that is zero is not relied on.
            self.any("status != 0 || !op::is_finite(packed)", named![status, packed])?
        };
        let eliminated = Eliminated { packed, row_swaps, column_swaps };
        self.eliminate_again(source, &wanted, Pivoting::Partial, &eliminated).map(|()| eliminated)
    }

    fn eliminate_again(
        &mut self,
        source: &Matrix,
        wanted: &Matrix,
        pivoting: Pivoting,
        to: &Eliminated,
    ) -> Outcome<()> {
        let (mut body, count) = (self.own_kernel("eliminate", source.size()), self.count());
        let Eliminated { packed, row_swaps, column_swaps } = to;
        let pointers: super::matrices::Operands<'_> =
            named![source, wanted, packed, row_swaps, column_swaps];
        for (name, Matrix(view)) in pointers {
            body.pointer(name, &type_of(view.dtype), self.encoder.address(view)?);
        }
        body.flag("is_complete", pivoting == Pivoting::Complete);
        body.launch(self.encoder, "elimination", count)
    }

    /// The row of the `length` lines that some swaps have put in order.
    fn order(&mut self, swaps: &Matrix, length: usize) -> Outcome<Matrix> {
        let [_, count] = swaps.size();
        if count == 0 {
            return self.filled(I64, [1, length], "j", &[]);
        }
        let (swaps_at, count) = (swaps.lines(Side::Columns, 0..1)?, self.number(count as f64)?);
        self.filled(I64, [1, length], "origin(swaps_at, count, j)", named![swaps_at, count])
    }

    /// By partial pivoting, unless an element of U is then far larger than all of its row of `a`, or all of its column.
    pub(super) fn eliminate_stably(&mut self, a: &Matrix) -> Outcome<Eliminated> {
        let ([n, _], source) = (a.size(), self.dense_copy(a)?);
        let eliminated = self.eliminate(&source)?;
        let (order, packed) =
            (self.order(&eliminated.row_swaps, n)?.transposed()?, &eliminated.packed);
        let (of_column, unordered, of_row) =
            (self.largest([1, n], a)?, self.largest([n, 1], a)?, self.scratch(F64, [n, 1])?);
        self.take(&unordered, Side::Rows, &order, &of_row)?;
        // A random matrix's elements grow by about `√n`.
        let has_grown = "i <= j && largest_part(packed) > (256 + rows) * fmin(of_row, of_column)";
        let wanted = self.any(has_grown, named![packed, of_row, of_column])?;
        self.eliminate_again(&source, &wanted, Pivoting::Complete, &eliminated).map(|()| eliminated)
    }

    pub(super) fn factors(
        &mut self,
        Eliminated { packed, row_swaps, column_swaps }: &Eliminated,
    ) -> Outcome<Factors> {
        let [m, n] = packed.size();
        Ok(Factors {
            packed: packed.clone(),
            forms: LU,
            row_order: self.order(row_swaps, m)?,
            column_order: self.order(column_swaps, n)?,
        })
    }

    pub(super) fn lu(&mut self, a: &Matrix, [to_l, to_u, to_order]: [&Matrix; 3]) -> Outcome<()> {
        let ([m, n], source) = (a.size(), self.dense_copy(a)?);
        let Eliminated { packed, row_swaps, .. } = self.eliminate(&source)?;
        let (l, u) =
            (packed.lines(Side::Columns, 0..m.min(n))?, packed.lines(Side::Rows, 0..m.min(n))?);
        self.assign(to_l, "i > j ? l : i == j ? one : zero", named![l])?;
        self.assign(to_u, "i <= j ? u : zero", named![u])?;
        let order = self.order(&row_swaps, m)?;
        self.copy(&order, to_order)
    }

    /// Each pivot is its row, and as a higher digit one more than its column, as on the CPU.
    pub(super) fn solve_factors(
        &mut self,
        a: &Matrix,
        to_packed: &Matrix,
        to_pivots: &Matrix,
    ) -> Outcome<()> {
        let eliminated = self.eliminate_stably(a)?;
        let factors = self.factors(&eliminated)?;
        self.require_regular(a, &factors)?;
        let Factors { packed, row_order, column_order, .. } = &factors;
        self.copy(packed, to_packed)?;
        self.assign(
            to_pivots,
            "row_order + columns * (column_order + 1)",
            named![row_order, column_order],
        )
    }

    /// The reverse of [`Self::solve_factors`]. A pivot without a higher digit has its own column.
    pub(super) fn decoded(&mut self, packed: &Matrix, pivots: &Matrix) -> Outcome<Factors> {
        let row_order = self.map(I64, "u64(pivots) % columns", named![pivots])?;
        let column_order =
            self.map(I64, "pivots < columns ? j : pivots / columns - 1", named![pivots])?;
        Ok(Factors { packed: packed.clone(), forms: LU, row_order, column_order })
    }

    /// Fails if changing each element of `a` by its own rounding error could make it singular, as far as an estimate tells.
    fn require_regular(&mut self, a: &Matrix, factors: &Factors) -> Outcome<()> {
        let ([n, _], packed) = (a.size(), &factors.packed);
        let (mirrored, pivots) = (packed.transposed()?, packed.diagonal()?);
        let term = "i < j ? largest_part(mirrored) * sqrt(precision) * largest_part(packed) : 0";
        let cancelled = self.reduce(ReduceOp::Sum, F64, [1, n], term, named![packed, mirrored])?;
        let is_doubtful =
            self.any("largest_part(pivots) <= cancelled", named![pivots, cancelled])?;
        self.repeat(&is_doubtful, |own| {
            // Two power steps towards the spectral radius of `|A⁻¹| |A|`.
            let x = own.probe(n)?;
            let signs = own.scratch(own.dtype, [n, 1])?;
            own.solve(&factors.transposed()?, &x, &signs)?;
            for _ in 0..2 {
                let (peak, row) = (own.largest([1, 1], &x)?, x.transposed()?);
                let sums = own.reduce(
                    ReduceOp::Sum,
                    F64,
                    [n, 1],
                    "op::abs(a) * (op::abs(row) / peak)",
                    named![a, row, peak],
                )?;
                let image =
                    own.map(own.dtype, "op::conj(phase(signs)) * sums", named![signs, sums])?;
                own.solve(factors, &image, &x)?;
            }
            let (radius, is_lost) = (
                own.largest([1, 1], &x)?,
                "largest_part(pivots) <= cancelled * (0x1p-52 / sqrt(precision))",
            );
            let condition = format!("!is_doubtful || !({is_lost} || radius * precision >= 1)");
            own.require(
                Defect::Singular,
                &condition,
                named![is_doubtful, pivots, cancelled, radius],
            )
        })
    }

    pub(super) fn solve(&mut self, factors: &Factors, b: &Matrix, result: &Matrix) -> Outcome<()> {
        let (triangles, ordered) =
            (self.dense_copy(&factors.packed)?, self.scratch(b.0.dtype, b.size())?);
        self.take(b, Side::Rows, &factors.row_order.transposed()?, &ordered)?;
        let x = self.dense_copy(&ordered)?;
        factors.forms.iter().try_for_each(|&form| self.substitute(&triangles, form, &x))?;
        let places =
            self.argsort(std::slice::from_ref(&factors.column_order), Direction::Ascending)?;
        let solution = self.scratch(self.dtype, b.size())?;
        self.take(&x, Side::Rows, &places.transposed()?, &solution)?;
        self.copy(&solution, result)
    }

    /// Replaces the right-hand sides by the solutions. Both operands are [dense copies](Self::dense_copy).
    fn substitute(
        &mut self,
        triangles: &Matrix,
        form: Triangular,
        solutions: &Matrix,
    ) -> Outcome<()> {
        let ([n, columns], dtype) = (solutions.size(), self.dtype);
        if n > LARGEST_SMALL {
            return self.call(
                "cuBLAS trsm",
                Routine::Trsm { dtype, form, n, columns },
                &[solutions, triangles],
            );
        }
        let (mut body, count) =
            (self.own_kernel("substitute", [n, columns]), self.count() * columns);
        body.pointer("triangles", &type_of(dtype), self.encoder.address(&triangles.0)?);
        body.pointer("solutions", &type_of(dtype), self.encoder.address(&solutions.0)?);
        body.counts([("count", count)]);
        body.flag("is_lower", matches!(form, Triangular::Lower | Triangular::UnitLower));
        body.flag("is_unit", matches!(form, Triangular::UnitLower | Triangular::UnitUpper));
        body.launch(self.encoder, "substitution", count.div_ceil(THREADS))
    }

    pub(super) fn triangular_solve(
        &mut self,
        form: Triangular,
        a: &Matrix,
        b: &Matrix,
        result: &Matrix,
    ) -> Outcome<()> {
        let counts = match form {
            Triangular::Lower => "i >= j",
            Triangular::Upper => "i <= j",
            Triangular::UnitLower => "i > j",
            Triangular::UnitUpper => "i < j",
        };
        let triangles = self.map(self.dtype, &format!("{counts} ? a : one"), named![a])?;
        self.require_finite(&triangles, Defect::NotFinite)?;
        let diagonal = triangles.diagonal()?;
        self.require(Defect::Singular, "largest_part(diagonal) != 0", named![diagonal])?;
        self.require_finite(b, Defect::RightSideNotFinite)?;
        let x = self.dense_copy(b)?;
        self.substitute(&triangles, form, &x)?;
        self.copy(&x, result)
    }
}
