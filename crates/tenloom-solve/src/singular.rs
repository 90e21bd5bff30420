//! The largest singular values of an operator, with their vectors.

use tenloom_array::{
    Array, Closure, Result, Tree, as_caller, call_as, check, concatenate, impl_tree, s, scan, vjp,
};
use tenloom_linalg::{Svd, qr, svd};

use crate::eigen::{Problem, Subspace, Symmetry, apply_to_rows};
use crate::implicit::explain_nan;
use crate::space::Space;
use crate::vectors::{Map, over, unit};
use crate::{Options, Solution, Wanted};

/// `operator(right[i]) = values[i] · left[i]`.
#[derive(Clone, Debug)]
pub struct SingularTriplets<In, Out> {
    /// Orthonormal. In each, the first element with 0.9 of the largest modulus is real and positive.
    pub left: Vec<Out>,
    /// Descending.
    pub values: Array,
    /// Orthonormal.
    pub right: Vec<In>,
}
impl_tree!(SingularTriplets<In: Tree, Out: Tree> { left, values, right });

/// The `count` largest singular values of a linear operator. Its adjoint comes from differentiating it.
///
/// The residual is the largest `‖adjoint(left) − value · right‖`, over an estimate of the operator's norm. The
/// `guess` is like the operator's argument, and one of zeros stands for a random one.
#[track_caller]
pub fn svds<In: Tree, Out: Tree>(
    operator: impl Fn(In) -> Result<Out>,
    guess: In,
    count: usize,
    options: Options,
) -> Result<Solution<SingularTriplets<In, Out>>> {
    call_as("svds", || {
        let problem = Problem::new("svds", Symmetry::Hermitian, Wanted::largest(count), options)?;
        let apply = |space: &Space<In>, x: &Array| {
            let argument = space.unpack(x)?;
            as_caller(|| operator(argument))
        };
        let own = Space::linear(&guess, &())?;
        let image = apply(&own, &own.pack(&guess)?)?;
        let (domain, range) = (Space::linear(&guess, &image)?, Space::linear(&image, &guess)?);
        let (guess, image) = (domain.pack(&guess)?, range.pack(&image)?);
        let forward = |x: Array| range.pack(&apply(&domain, &x)?)?.reshape(image.dims());
        let found = triplets(&problem, &forward, [&image, &guess], count)?.try_map(
            |[left, values, right]| {
                Ok(SingularTriplets {
                    left: (0..count)
                        .map(|i| range.unpack(&left.slice(s![i])?))
                        .collect::<Result<_>>()?,
                    values,
                    right: (0..count)
                        .map(|i| domain.unpack(&right.slice(s![i])?))
                        .collect::<Result<_>>()?,
                })
            },
        )?;
        found.checked("svds", &options, problem.limits(&guess)?)
    })
}

/// They are eigenpairs of `[[0, A], [Aᴴ, 0]]`, which, unlike `AᴴA`, keeps the digits of small values.
fn triplets(
    problem: &Problem,
    operator: Map<'_>,
    [image, guess]: [&Array; 2],
    count: usize,
) -> Result<Solution<[Array; 3]>> {
    let (height, most) = (image.size(), image.size().minimum(guess.size()).to_array()?);
    check(
        &most.greater_equal(count)?,
        &format!("svds: {count} values are wanted of an operator that has {{}}"),
        &[&most],
    )?;
    let (_, adjoint) = vjp(operator)(guess.full_like(0)?)?;
    let operator = Closure::new(operator, guess)?;
    let both = |x: Array| {
        let (left, right) = (x.slice(s![..&height])?, x.slice(s![&height..])?);
        concatenate([operator.call(right)?, adjoint.call(left)?], 0)?.reshape(x.dims())
    };
    let first = concatenate([unit(image)?, unit(guess)?], 0)?;
    let Subspace { rows, scale, iterations, is_complete, .. } =
        problem.subspace(&Closure::new(&both, &first)?, &first)?;

    let basis = qr(&rows.slice(s![.., &height..])?.transpose(..)?)?.q.transpose(..)?;
    let Svd { u, s: values, vh } =
        svd(&explain_nan("svds", apply_to_rows(&operator, guess, &basis)?.transpose(..)?)?)?;
    let (left, right) = (u.transpose(..)?, vh.conj()?.matmul(&basis)?);
    let ((), back) = scan(|(), x| Ok(((), adjoint.call(x)?)), (), left.clone())?;
    let misfits = back.subtract(right.multiply(values.expand_dims(1)?)?)?.norm(1)?;
    let found = Solution::new(
        [left, values, right],
        iterations,
        over(&misfits.max(..)?, &scale)?,
        problem.limits(guess)?,
    )?;
    Ok(Solution { converged: found.converged.bitwise_and(is_complete)?, ..found })
}
