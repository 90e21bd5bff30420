//! The Krylov-Schur method (Stewart, 2002), which for a Hermitian operator is Lanczos's with thick restarts.
//!
//! A Krylov space holds one vector of each eigenspace, and none that its start has no overlap with. So once the wanted
//! values have converged they are *locked*, and the search goes on from a random vector. It ends when that has found
//! the next value, and none that belongs among the wanted.

use tenloom_array::{Array, Result, check, cond, impl_tree, s, select, while_loop};

use super::ritz::{Ritz, check_hermitian};
use super::{Problem, Subspace, Symmetry};
use crate::arnoldi::{Arnoldi, orthogonalise, row};
use crate::vectors::{Map, counter, random_like, real_number, unit};

/// The next value counts as found when its residual is this share of its distance from the wanted ones.
const SHARE_OF_GAP: f64 = 1e-3;
/// Up to this size, a Hermitian projection is cheap enough to be diagonalised after each step.
const SMALL_BASIS: usize = 32;

struct State {
    arnoldi: Arnoldi,
    iterations: Array,
    /// The sum of the wanted keys when they were last locked, or infinity before that.
    locked: Array,
    is_complete: Array,
}
impl_tree!(State { arnoldi, iterations, locked, is_complete });

struct Search<'a> {
    problem: &'a Problem,
    operator: Map<'a>,
    room: usize,
    /// For each Schur vector.
    tolerance: f64,
    most_iterations: usize,
}

/// What to do with the basis as it is.
struct Verdict {
    is_complete: Array,
    /// Whether the wanted values have converged to others than those that were locked.
    locks: Array,
    sum_of_keys: Array,
}

/// The subspace's rows are constants.
pub(super) fn search(problem: &Problem, operator: Map<'_>, guess: &Array) -> Result<Subspace> {
    let (count, limits) = (problem.wanted.count, problem.limits(guess)?);
    let search = Search {
        problem,
        operator,
        room: problem.room(),
        tolerance: problem.tolerance_of_vectors(limits),
        most_iterations: limits.iterations.max(count),
    };
    let is_given = guess.not_equal(0)?.any(..)?;
    let first = cond(&is_given, || Ok(guess.clone()), || random_like(guess, &counter(0)?))?;
    let first = State {
        arnoldi: Arnoldi::new(&unit(&first)?, search.room)?,
        iterations: counter(0)?,
        locked: real_number(f64::INFINITY, guess)?,
        is_complete: Array::scalar(false)?,
    };
    let goes_on =
        |state: &State| search.has_budget(state)?.bitwise_and(state.is_complete.invert()?);
    let State { arnoldi, iterations, is_complete, .. } =
        while_loop(goes_on, |state| search.restart(search.expand(state)?), first)?;
    let fixed = match problem.symmetry {
        Symmetry::Hermitian => arnoldi.basis.slice(s![..count])?,
        Symmetry::None => complex_rows(&arnoldi, count)?,
    };
    Ok(Subspace { rows: fixed.clone(), fixed, scale: arnoldi.scale, iterations, is_complete })
}

impl Search<'_> {
    fn has_budget(&self, state: &State) -> Result<Array> {
        state.iterations.less(self.most_iterations)
    }

    /// Adds vectors until there is no room or no need for more.
    fn expand(&self, state: State) -> Result<State> {
        let looks = self.problem.symmetry == Symmetry::Hermitian && self.room <= SMALL_BASIS;
        let goes_on = |(state, is_due): &(State, Array)| {
            state
                .arnoldi
                .is_open()?
                .bitwise_and(self.has_budget(state)?)?
                .bitwise_and(is_due.invert()?)
        };
        let step = |(state, mut is_due): (State, Array)| {
            let (arnoldi, iterations) =
                (state.arnoldi.extend(self.operator)?, state.iterations.add(1)?);
            let message = format!(
                "{}: the guess or the operator's result has a NaN or an infinity",
                self.problem.name
            );
            check(&arnoldi.scale.isfinite()?, &message, &[])?;
            let state = State { arnoldi, iterations, ..state };
            if looks {
                let verdict = self.judge(&state, &Ritz::new(self.problem, &state.arnoldi)?)?;
                is_due = verdict.is_complete.bitwise_or(verdict.locks)?;
            }
            Ok((state, is_due))
        };
        Ok(while_loop(goes_on, step, (state, Array::scalar(false)?))?.0)
    }

    fn judge(&self, State { arnoldi, locked, .. }: &State, ritz: &Ritz) -> Result<Verdict> {
        let (count, allowed) = (self.problem.wanted.count, arnoldi.scale.multiply(self.tolerance)?);
        let wanted = ritz.whole(&counter(count as i64)?)?;
        let has_converged = ritz.error(&counter(0)?, &wanted)?.less_equal(&allowed)?;
        let has_converged = has_converged.bitwise_and(arnoldi.count.greater_equal(count)?)?;
        let sum_of_keys = ritz.keys.slice(s![..count])?.sum(..)?;
        if !self.problem.wanted.looks_further {
            return Ok(Verdict {
                is_complete: has_converged,
                locks: Array::scalar(false)?,
                sum_of_keys,
            });
        }
        let is_new = sum_of_keys.less(locked.subtract(allowed.multiply(count)?)?)?;
        let gap = ritz
            .keys
            .dynamic_slice([&wanted], [1])?
            .squeeze(0)?
            .subtract(ritz.keys.slice(s![count - 1])?)?;
        let error_of_next = ritz.error(&wanted, &ritz.whole(&wanted.add(1)?)?)?;
        let has_next = error_of_next.less_equal(gap.multiply(SHARE_OF_GAP)?.maximum(allowed)?)?;
        let is_settled =
            has_next.bitwise_and(arnoldi.count.greater(wanted)?)?.bitwise_and(is_new.invert()?)?;
        let spans_all = arnoldi.count.greater_equal(arnoldi.basis.dim(1)?)?;
        Ok(Verdict {
            is_complete: has_converged.bitwise_and(is_settled.bitwise_or(spans_all)?)?,
            locks: has_converged.bitwise_and(is_new)?,
            sum_of_keys,
        })
    }

    /// Shrinks the basis to its best Schur vectors.
    fn restart(&self, state: State) -> Result<State> {
        let (count, ritz) = (self.problem.wanted.count, Ritz::new(self.problem, &state.arnoldi)?);
        let Verdict { is_complete, locks, sum_of_keys } = self.judge(&state, &ritz)?;
        let State { arnoldi, iterations, locked, .. } = state;
        if self.problem.symmetry == Symmetry::Hermitian {
            check_hermitian(self.problem.name, &arnoldi, self.tolerance)?;
        }
        let usual = count + (self.room - count) / 2;
        let kept = ritz.whole(&select(&locks, count, arnoldi.count.minimum(usual)?)?)?;
        let rows = arnoldi.rows()?.expand_dims(1)?;
        let (is_kept, is_next) = (rows.less(&kept)?, rows.equal(&kept)?);

        let vectors = arnoldi.combine(&ritz.form.z.slice(s![.., ..usual + 1])?.transpose(..)?)?;
        let basis = select(&is_kept, vectors.pad([(0, self.room - usual), (0, 0)], 0)?, 0)?;
        let next = row(&arnoldi.basis, &arnoldi.count)?;
        let needs_new_start =
            locks.bitwise_or(arnoldi.can_grow.invert()?)?.bitwise_and(is_complete.invert()?)?;
        let new_start = || Ok(orthogonalise(&basis, &random_like(&next, &iterations)?)?.direction);
        let next = cond(&needs_new_start, new_start, || Ok(next.clone()))?;

        let couplings = select(&is_next, select(&locks, 0, &ritz.couplings)?, 0)?;
        let projection = select(&is_kept, ritz.form.t.pad([(0, 1), (0, 0)], 0)?, couplings)?;
        let arnoldi = Arnoldi {
            basis: basis.dynamic_update_slice([&kept, &counter(0)?], &next.expand_dims(0)?)?,
            projection: select(&Array::arange(self.room)?.less(&kept)?, projection, 0)?,
            count: kept,
            scale: arnoldi.scale,
            // Even a vector of zeros takes an iteration, so that the search ends.
            can_grow: Array::scalar(true)?,
        };
        Ok(State { arnoldi, iterations, locked: select(&locks, sum_of_keys, locked)?, is_complete })
    }
}

/// The first Schur vectors as complex ones. Of a conjugate pair that they part, they span the vector of the value
/// with the positive imaginary part.
fn complex_rows(arnoldi: &Arnoldi, count: usize) -> Result<Array> {
    let rows = arnoldi.basis.slice(s![..count])?;
    if rows.dtype() != rows.dtype().real() {
        return Ok(rows);
    }
    let [above, below] =
        [s![count - 1, count], s![count, count - 1]].map(|at| arnoldi.projection.slice(at));
    let (above, below) = (above?, below?);
    let is_parted = below.not_equal(0)?.bitwise_and(arnoldi.count.greater(count)?)?;
    let [along, across] = [above.abs()?.sqrt()?.multiply(above.sign()?)?, below.abs()?.sqrt()?];
    let mixed = rows
        .slice(s![-1])?
        .multiply(&along)?
        .complex(arnoldi.basis.slice(s![count])?.multiply(across)?)?;
    let is_mixed = Array::arange(count)?.equal(count - 1)?.bitwise_and(is_parted)?;
    select(&is_mixed.expand_dims(1)?, unit(&mixed)?, rows)
}
