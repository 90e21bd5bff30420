//! Implicit derivatives, against those of the dense functions.

use tenloom_array::{Array, Result, grad, hvp, jit, jvp, run, s, stack, vmap};
use tenloom_linalg::{eig, eigh, expm, solve, svd};
use tenloom_solve::{
    Hints, Wanted, cg, eigs, eigsh, expm_multiply, fixed_point, gmres_with, minimize, svds,
};
use tenloom_tensor::DType;

use crate::fixtures::{
    DTYPES, assert_close, fails, gives, random, times, usual, vector, with_spectrum,
};

type Function<'a> = &'a dyn Fn(Array) -> Result<Array>;

/// A real number that depends on every element, and not linearly.
fn scalar_of(function: Function<'_>) -> impl Fn(Array) -> Result<Array> + Copy {
    move |a| {
        let y = function(a)?;
        y.multiply(Array::normal(y.dims(), y.dtype(), 5)?)?.real()?.sin()?.sum(..)
    }
}

/// The gradient, the forward derivative and the product with the Hessian.
#[track_caller]
fn agree(found: Function<'_>, expected: Function<'_>, at: &Array) -> Result<()> {
    let (found, expected) = (scalar_of(found), scalar_of(expected));
    let both = (at.clone(), Array::normal(at.dims(), at.dtype(), 9)?);
    assert_close(&jit(grad(found)).call(at.clone())?, &grad(expected)(at.clone())?, 1e-7);
    assert_close(&jvp(found)(both.clone())?.1, &jvp(expected)(both.clone())?.1, 1e-7);
    assert_close(&hvp(found)(both.clone())?, &hvp(expected)(both)?, 1e-6);
    Ok(())
}

fn hermitian(a: &Array) -> Result<Array> {
    a.add(a.adjoint()?)?.multiply(0.5)
}

#[test]
fn of_linear_systems() -> Result<()> {
    let a = with_spectrum(&[1.0, 2.0, 3.0, 5.0, 8.0, 9.0], DType::Complex64)?;
    let b = |a: &Array| a.slice(s![0])?.cos();
    let by_cg = |a: Array| Ok(cg(times(&hermitian(&a)?), b(&a)?, usual())?.result);
    agree(&by_cg, &|a| solve(&hermitian(&a)?, &b(&a)?), &a)?;
    let by_gmres = |a: Array| {
        let jacobi = |x: Array| x.divide(a.diagonal(0, [0, 1])?);
        Ok(gmres_with(times(&a), b(&a)?, Hints::default().preconditioner(&jacobi), usual())?.result)
    };
    agree(&by_gmres, &|a| solve(&a, &b(&a)?), &(&a + random(&[6, 6], DType::Complex64, 0) * 0.3))?;

    let curvature = |function: Function<'_>| {
        let slope = |x: Array| Ok(jvp(scalar_of(function))((x, a.clone()))?.1);
        jvp(slope)((a.clone(), a.sin()?)).map(|(_, second)| second)
    };
    assert_close(&curvature(&by_cg)?, &curvature(&|a| solve(&hermitian(&a)?, &b(&a)?))?, 1e-7);
    let batch = stack([a.clone(), a * 2], 0)?;
    let expected = vmap(grad(scalar_of(&|a| solve(&hermitian(&a)?, &b(&a)?))))(batch.clone())?;
    assert_close(&vmap(grad(scalar_of(&by_cg)))(batch.clone())?, &expected, 1e-7);
    assert_close(&grad(|all| vmap(scalar_of(&by_cg))(all)?.sum(..))(batch)?, &expected, 1e-7);
    Ok(())
}

#[test]
fn of_hermitian_pairs() -> Result<()> {
    let a = with_spectrum(&[-3.0, -2.0, 0.0, 1.0, 2.0, 2.0, 4.0], DType::Complex64)?;
    let lowest = |a: Array| {
        let found =
            eigsh(times(&hermitian(&a)?), Array::ones([7])?, Wanted::smallest(2), usual())?.result;
        Ok(stack(found.vectors, 1)? * found.values)
    };
    agree(
        &lowest,
        &|a| eigh(&hermitian(&a)?).and_then(|it| (it.vectors * it.values).slice(s![.., ..2])),
        &a,
    )
}

#[test]
fn of_repeated_values() -> Result<()> {
    let a = with_spectrum(&[0.0, 0.0, 1.0, 2.0, 3.0], DType::F64)?;
    let lowest = |a: Array, count| -> Result<_> {
        Ok(eigsh(times(&hermitian(&a)?), Array::ones([5])?, Wanted::smallest(count), usual())?
            .result)
    };
    let projector = |v: Array| v.matmul(&v.adjoint()?);
    let dense = |a: Array| projector(eigh(&hermitian(&a)?)?.vectors.slice(s![.., ..2])?);
    let found = |a: Array| projector(stack(lowest(a, 2)?.vectors, 1)?);
    assert_close(&grad(scalar_of(&found))(a.clone())?, &grad(scalar_of(&dense))(a.clone())?, 1e-7);
    assert_close(&grad(|a| lowest(a, 2)?.values.sum(..))(a.clone())?, &dense(a.clone())?, 1e-8);
    let weighted = |a: Array| {
        lowest(a, 2)
            .and_then(|it| (stack(it.vectors, 1)?.slice(s![0])?.pow(2)? * it.values.exp()?).sum(..))
    };
    fails(grad(weighted), &a, "eigsh: a gradient is not finite");
    // One value of the pair has a subgradient, but its vector has no derivative.
    assert_close(
        &grad(|a| lowest(a, 1)?.values.sum(..))(a.clone())?.trace()?,
        &Array::scalar(1.0)?,
        1e-8,
    );
    fails(
        grad(|a| lowest(a, 1)?.vectors[0].slice(s![0])),
        &a,
        "eigsh: the linear system of its derivative",
    );
    Ok(())
}

#[test]
fn of_general_pairs_and_singular_triplets() -> Result<()> {
    let a = random(&[6, 6], DType::F64, 4);
    let leading = |a: Array| {
        let found = eigs(times(&a), Array::ones([6])?, Wanted::largest_modulus(1), usual())?.result;
        Ok(&found.vectors[0] * found.values)
    };
    agree(&leading, &|a| eig(&a).and_then(|it| (it.vectors * it.values).slice(s![.., 0])), &a)?;
    let nearest = |a: Array| {
        let found = svds(times(&a), Array::ones([4])?, 1, usual())?.result;
        Ok(found.left[0].expand_dims(1)? * found.right[0].conj()? * found.values)
    };
    let dense = |a: Array| {
        svd(&a).and_then(|it| {
            Ok(it.u.slice(s![.., ..1])? * it.vh.slice(s![0])? * it.s.slice(s![0])?)
        })
    };
    agree(&nearest, &dense, &random(&[6, 4], DType::Complex64, 1))
}

#[test]
fn of_exponentials_even_of_an_eigenvector() -> Result<()> {
    let x = vector(&[1.0, 0.0, 0.0, 0.0]);
    let evolved =
        |a: Array| Ok(expm_multiply(times(&a), a.trace()?.cos()?, x.clone(), usual())?.result);
    let dense = |a: Array| expm(&(a.trace()?.cos()? * &a))?.matmul(&x);
    agree(&evolved, &dense, &random(&[4, 4], DType::Complex64, 0))?;
    fails(
        grad(scalar_of(&evolved)),
        &vector(&[-1.0, 1e10, -1e10, 0.0]).embed_diagonal()?,
        "its derivative needs",
    );
    let a = vector(&[0.0, -20.0, 2.0, 18.0]).embed_diagonal()? * tenloom_tensor::Complex64::I;
    assert_close(&grad(scalar_of(&evolved))(a.clone())?, &grad(scalar_of(&dense))(a)?, 1e-10);
    Ok(())
}

#[test]
fn of_fixed_points_and_minima() -> Result<()> {
    for dtype in DTYPES {
        // The conjugate makes the function linear only over the reals.
        let a = random(&[3], dtype, 0) * 0.3;
        let found = |a: Array| {
            Ok(fixed_point(|x: Array| Ok(&a * x.conj()? + 1), a.clone(), usual().history(3))?
                .result)
        };
        agree(&found, &|a| Ok((&a + 1) / (1.0 - &a * a.conj()?)), &a)?;
    }
    let lowest = |a: Array| {
        let found = minimize(
            |x: Array| (x.exp()? - &a * x).sum(..),
            a.full_like(0)?,
            usual().tolerance(1e-11),
        )?
        .result;
        Ok(found.point * found.value)
    };
    agree(&lowest, &|a| Ok(a.log()? * (&a - &a * a.log()?).sum(..)?), &vector(&[0.5, 2.0, 3.0]))
}

#[test]
fn of_a_minimum_that_has_a_gauge_freedom() -> Result<()> {
    let share = |x: Array| x.slice(s![0])?.pow(2)?.divide(x.vdot(&x)?);
    let by_descent = jit(grad(|(a, guess): (Array, Array)| {
        let quotient = |x: Array| x.vdot(&a.matmul(&x)?)?.divide(x.vdot(&x)?);
        share(minimize(quotient, guess, usual())?.result.point)
    }));
    for seed in 0..5 {
        let a = hermitian(&random(&[6, 6], DType::F64, seed))?;
        let expected =
            grad(|a: Array| share(eigh(&hermitian(&a)?)?.vectors.slice(s![.., 0])?))(a.clone())?;
        assert_close(&by_descent.call((a, Array::ones([6])?))?.0, &expected, 1e-4);
    }
    Ok(())
}

#[test]
fn memory_does_not_grow_with_the_iterations() -> Result<()> {
    let peak = |most: usize| {
        let options = usual().max_iterations(most).unconverged(tenloom_solve::Unconverged::Return);
        let total =
            |a: Array| fixed_point(|x: Array| (&a * x).cos(), a.clone(), options)?.result.sum(..);
        jit(grad(total)).explain(Array::ones([1000])?).map(|it| it.peak_bytes)
    };
    assert!(peak(10)? > 0 && peak(10)? == peak(100_000)?);
    Ok(())
}

#[test]
fn a_program_that_was_traced_without_derivatives_refuses_them() -> Result<()> {
    let (a, inverse) = (vector(&[2.0, 4.0]), |a: Array| {
        Ok(cg(|x: Array| x.multiply(&a), a.full_like(1)?, usual())?.result)
    });
    let program = jit(inverse).program(a.clone())?;
    let saved = |a: Array| run(&program, [a])?[0].sum(..);
    gives(saved, &a, &Array::scalar(0.75)?, 1e-14);
    fails(grad(saved), &a, "take the derivative before it is traced");
    Ok(())
}
