//! A few eigenvalues of an operator, with their vectors.
//!
//! [`search`] finds their invariant subspace as a constant, and an equation gives that its derivatives. The pairs are
//! then those of a small dense matrix, whose rules take care of repeated values.

mod lanczos;
mod ritz;
mod search;

use tenloom_array::{
    Array, Closure, Result, Tree, call_as, check, impl_tree, keepdims, s, scan, stop_gradient,
};
use tenloom_linalg::{
    Eigen, Hermitian, Triangular, cholesky_with, eig, eigh_with, solve_triangular,
};
use tenloom_ops::linalg::PIVOT_SHARE;

use crate::implicit::{explain_nan, root};
use crate::linear::{Krylov, LinearSolver};
use crate::options::{Limits, USUAL};
use crate::space::Space;
use crate::vectors::{Map, add_scaled, constant, ensure, over};
use crate::{Options, Solution};

/// Which eigenvalues to find, and how many.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wanted {
    count: usize,
    end: End,
    looks_further: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum End {
    Smallest,
    Largest,
    LargestModulus,
}

impl Wanted {
    /// Those of the smallest real parts, ascending.
    pub fn smallest(count: usize) -> Self {
        Self { count, end: End::Smallest, looks_further: true }
    }

    /// Those of the largest real parts, descending.
    pub fn largest(count: usize) -> Self {
        Self { end: End::Largest, ..Self::smallest(count) }
    }

    /// Those of the largest moduli, descending.
    pub fn largest_modulus(count: usize) -> Self {
        Self { end: End::LargestModulus, ..Self::smallest(count) }
    }

    /// Stops as soon as so many have converged, which is quicker and stays in the guess's symmetry sector.
    ///
    /// By default the search goes on from a random vector. That finds what the guess has no overlap with, and each
    /// further copy of a repeated value.
    pub fn near_guess(self) -> Self {
        Self { looks_further: false, ..self }
    }

    /// Real numbers that ascend in the wanted order.
    fn keys(self, values: &Array) -> Result<Array> {
        match self.end {
            End::Smallest => values.real(),
            End::Largest => values.real()?.negative(),
            End::LargestModulus => values.abs()?.negative(),
        }
    }
}

/// `operator(vectors[i]) = values[i] · vectors[i]`.
#[derive(Clone, Debug)]
pub struct Eigenpairs<T> {
    /// In the order that [`Wanted`] names.
    pub values: Array,
    /// Each has length 1. Its first element with 0.9 of the largest modulus is real and positive.
    pub vectors: Vec<T>,
}
impl_tree!(Eigenpairs<T: Tree> { values, vectors });

/// Real eigenvalues and orthonormal eigenvectors of a Hermitian operator, by Lanczos's method with thick restarts.
///
/// The residual is the largest `‖operator(v) − λ v‖`, over an estimate of the operator's norm. A guess of zeros stands for a random one.
#[track_caller]
pub fn eigsh<T: Tree>(
    operator: impl Fn(T) -> Result<T>,
    guess: T,
    wanted: Wanted,
    options: Options,
) -> Result<Solution<Eigenpairs<T>>> {
    call_as("eigsh", || {
        of_tree(Problem::new("eigsh", Symmetry::Hermitian, wanted, options)?, &operator, &guess)
    })
}

/// As [`eigsh`], for any linear operator, by the Krylov-Schur method. The results are complex.
///
/// A real operator is only ever called with real arrays.
#[track_caller]
pub fn eigs<T: Tree>(
    operator: impl Fn(T) -> Result<T>,
    guess: T,
    wanted: Wanted,
    options: Options,
) -> Result<Solution<Eigenpairs<T>>> {
    call_as("eigs", || {
        of_tree(Problem::new("eigs", Symmetry::None, wanted, options)?, &operator, &guess)
    })
}

fn of_tree<T: Tree>(
    problem: Problem,
    operator: &dyn Fn(T) -> Result<T>,
    guess: &T,
) -> Result<Solution<Eigenpairs<T>>> {
    let (space, image) = Space::of_operator(operator, guess)?;
    let (guess, operator) = (space.pack(guess)?, space.map(operator));
    let found = match lanczos::single_pair(&problem, &operator, [&guess, &space.pack(&image)?])? {
        Some(found) => found,
        None => problem.pairs(&operator, &guess)?,
    };
    let found = found.try_map(|[values, rows]| {
        let vectors = (0..problem.wanted.count).map(|i| space.unpack(&rows.slice(s![i])?));
        Ok(Eigenpairs { values, vectors: vectors.collect::<Result<_>>()? })
    })?;
    found.checked(problem.name, &problem.options, problem.limits(&guess)?)
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Symmetry {
    Hermitian,
    None,
}

#[derive(Clone, Copy)]
pub(crate) struct Problem {
    /// The function that the user called.
    name: &'static str,
    symmetry: Symmetry,
    wanted: Wanted,
    options: Options,
}

/// An invariant subspace.
pub(crate) struct Subspace {
    /// Orthonormal rows, as constants.
    fixed: Array,
    /// The same rows as functions of the operator. They change only at right angles to the fixed ones.
    pub rows: Array,
    /// An estimate of the operator's norm.
    pub scale: Array,
    pub iterations: Array,
    /// Whether the search came to its end.
    pub is_complete: Array,
}

impl Problem {
    pub(crate) fn new(
        name: &'static str,
        symmetry: Symmetry,
        wanted: Wanted,
        options: Options,
    ) -> Result<Self> {
        ensure(
            (1..=1 << 13).contains(&wanted.count),
            "the number of values that are wanted must be from 1 to 8,192",
        )?;
        Ok(Self { name, symmetry, wanted, options })
    }

    pub(crate) fn limits(&self, like: &Array) -> Result<Limits> {
        self.options.limits(like.dtype(), USUAL)
    }

    /// The most vectors of a basis. A restart keeps the wanted ones, the next one, the partners of two of these, and
    /// room to grow.
    fn room(&self) -> usize {
        let count = self.wanted.count;
        let least = count + if self.symmetry == Symmetry::Hermitian { 3 } else { 6 };
        self.options.basis_size.unwrap_or(20.max(2 * count + 10)).max(least)
    }

    /// The tolerance for each Schur vector, so that any combination of the wanted ones meets the user's.
    fn tolerance_of_vectors(&self, limits: Limits) -> f64 {
        limits.tolerance / (2.0 * ((self.wanted.count + 1) as f64).sqrt())
    }

    /// The values, and a row for each vector.
    fn pairs(&self, operator: Map<'_>, guess: &Array) -> Result<Solution<[Array; 2]>> {
        let (size, message) = (
            guess.size().to_array()?,
            format!(
                "{}: {} values are wanted of an operator that has {{}}",
                self.name, self.wanted.count
            ),
        );
        check(&size.greater_equal(self.wanted.count)?, &message, &[&size])?;
        let operator = Closure::new(operator, guess)?;
        let Subspace { fixed, rows, scale, iterations, is_complete } =
            self.subspace(&operator, guess)?;
        let images = apply_to_rows(&operator, guess, &rows)?;

        let Eigen { values, vectors } = self.within([&fixed, &rows, &images], &scale)?;
        let weights = vectors.transpose(..)?;
        let (vectors, images) = (weights.matmul(&rows)?, weights.matmul(&images)?);
        let misfits = images
            .subtract(vectors.multiply(values.expand_dims(1)?)?)?
            .norm(1)?
            .divide(vectors.norm(1)?)?;
        let found = Solution::new(
            [values, in_gauge(&vectors)?],
            iterations,
            over(&misfits.max(..)?, &scale)?,
            self.limits(guess)?,
        )?;
        Ok(Solution { converged: found.converged.bitwise_and(is_complete)?, ..found })
    }

    /// The pairs within a subspace, in the wanted order. Each vector is a column of weights of the rows.
    fn within(&self, [fixed, rows, images]: [&Array; 3], scale: &Array) -> Result<Eigen> {
        // The shift makes values count as repeated by the operator's rounding, and not by their own. It also gives the
        // cotangent of the rows a large part within the subspace, so that rounding error outside needs no solving for.
        let shift = scale.multiply(2)?;
        let overlaps = |x: &Array, y: &Array| x.conj()?.matmul(&y.transpose(..)?);
        let small = overlaps(fixed, &add_scaled(images, &shift, rows)?)?;
        let Eigen { values, vectors } = match self.symmetry {
            Symmetry::None => eig(&explain_nan(self.name, small)?)?,
            Symmetry::Hermitian => {
                let factor = cholesky_with(&overlaps(rows, rows)?, Hermitian::Part)?.adjoint()?;
                let identity = Array::eye(self.wanted.count)?.astype(rows.dtype())?;
                let inverse = solve_triangular(&factor, &identity, Triangular::Upper)?;
                let pairs = eigh_with(
                    &explain_nan(self.name, factor.matmul(&small)?.matmul(&inverse)?)?,
                    Hermitian::Part,
                )?;
                Eigen { vectors: inverse.matmul(&pairs.vectors)?, ..pairs }
            }
        };
        let values = values.subtract(shift)?;
        Ok(match (self.symmetry, self.wanted.end) {
            (Symmetry::Hermitian, End::Smallest) => Eigen { values, vectors },
            (Symmetry::Hermitian, End::Largest) => {
                Eigen { values: values.flip(0)?, vectors: vectors.flip(1)? }
            }
            _ => {
                let order = self.wanted.keys(&stop_gradient(values.clone())?)?.argsort(0)?;
                Eigen { values: values.take(&order, 0)?, vectors: vectors.take(&order, 1)? }
            }
        })
    }

    /// The subspace of the wanted values.
    pub(crate) fn subspace(
        &self,
        operator: &Closure<'_, Array, Array>,
        guess: &Array,
    ) -> Result<Subspace> {
        let found = search::search(self, &constant(operator)?, &stop_gradient(guess.clone())?)?;
        let (fixed, adjoint) = (&found.fixed, found.fixed.adjoint()?);
        let (method, sign) = match (self.symmetry, self.wanted.end) {
            (Symmetry::Hermitian, End::Smallest) => (Krylov::Cg, 1),
            (Symmetry::Hermitian, End::Largest) => (Krylov::Cg, -1),
            _ => (Krylov::Gmres, -1),
        };
        // The images stay in the span of the rows, whose overlaps with the fixed ones stay as they are. The weight of the
        // second condition keeps the Jacobian definite where that of the first is.
        let weight = found.scale.multiply(sign)?;
        let equation = |rows: Array| {
            let rows = rows.reshape(fixed.dims())?;
            let images = apply_to_rows(operator, guess, &rows)?;
            let outside = images.subtract(images.matmul(&adjoint)?.matmul(&rows)?)?;
            let within = rows.subtract(fixed)?.multiply(&weight)?.subtract(&outside)?;
            outside.add(within.matmul(&adjoint)?.matmul(fixed)?)?.ravel()
        };
        let solver = LinearSolver::new(self.name, method, &self.options, fixed.dtype())?;
        let rows = root(&equation, &fixed.ravel()?, solver)?.reshape(fixed.dims())?;
        Ok(Subspace { rows, ..found })
    }
}

/// The image of each row. An operator whose `example` is real takes the two parts of complex rows in turn.
pub(crate) fn apply_to_rows(
    operator: &Closure<'_, Array, Array>,
    example: &Array,
    rows: &Array,
) -> Result<Array> {
    let image = |x: Array| match x.dtype() == example.dtype() {
        true => operator.call(x),
        false => operator.call(x.real()?)?.complex(operator.call(x.imag()?)?),
    };
    Ok(scan(|(), x| Ok(((), image(x)?)), (), rows.clone())?.1)
}

/// Rows of length 1, each with its [pivot](PIVOT_SHARE) real and positive.
fn in_gauge(rows: &Array) -> Result<Array> {
    let phases = rows.take_along_axis(&pivots(rows)?, 1)?.sign()?;
    over(&rows.multiply(phases.conj()?)?, &rows.norm(keepdims(1))?)
}

/// The position of the pivot along the last axis, which stays.
fn pivots(rows: &Array) -> Result<Array> {
    let moduli = stop_gradient(rows.clone())?.abs()?;
    moduli.greater_equal(moduli.max(keepdims(-1))?.multiply(PIVOT_SHARE)?)?.argmax(keepdims(-1))
}
