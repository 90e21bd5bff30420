//! Eigenvalues and singular values.

use tenloom_array::{Array, Result, grad, s, stack, vmap};
use tenloom_linalg::{eig, eigh, qr, svd};
use tenloom_solve::{Eigenpairs, Solution, Unconverged, Wanted, cg, eigs, eigsh, svds};
use tenloom_tensor::DType;

use crate::fixtures::{
    DTYPES, assert_close, both_ways, fails, gives, random, times, usual, vector, with_spectrum,
};

fn values_of(a: &Array, guess: &Array, wanted: Wanted) -> Result<Array> {
    Ok(eigsh(times(a), guess.clone(), wanted, usual())?.result.values)
}

#[test]
fn hermitian_pairs_are_the_dense_ones() -> Result<()> {
    for dtype in DTYPES {
        let a = with_spectrum(&Vec::from_iter((0..60).map(|i| f64::from(i) - 29.8)), dtype)?;
        let dense = eigh(&a)?;
        for (wanted, order) in [
            (Wanted::smallest(3), [0, 1, 2]),
            (Wanted::largest(3), [59, 58, 57]),
            (Wanted::largest_modulus(3), [0, 59, 1]),
        ] {
            let order = Array::from_vec([3], order.to_vec())?;
            for found in
                both_ways(|a: Array| eigsh(times(&a), Array::zeros([60])?, wanted, usual()), &a)
            {
                let Eigenpairs { values, vectors } = found?.result;
                assert_close(&values, &dense.values.take(&order, 0)?, 1e-14);
                assert_close(&stack(vectors, 1)?, &dense.vectors.take(&order, 1)?, 1e-8);
            }
        }
    }
    Ok(())
}

/// Outside a trace this takes the three-term recurrence, and under `jit` the general search.
#[test]
fn one_pair_within_a_small_budget_has_its_true_residual() -> Result<()> {
    let spectrum = Vec::from_iter((0..40).map(|i| f64::from(i) / 40.0).chain([-9.0, 12.0]));
    let ends =
        [(Wanted::smallest(1), 0), (Wanted::largest(1), 41), (Wanted::largest_modulus(1), 41)];
    for (dtype, (wanted, position)) in DTYPES.into_iter().cycle().zip(ends) {
        let (a, guess) = (with_spectrum(&spectrum, dtype)?, random(&[42], DType::F64, 1));
        let solve = |budget| {
            let options = usual().max_iterations(budget).unconverged(Unconverged::Return);
            both_ways(|a: Array| eigsh(times(&a), guess.clone(), wanted.near_guess(), options), &a)
        };
        let dense = eigh(&a)?;
        for found in solve(20) {
            let Solution { result, converged, .. } = found?;
            assert!(converged.item::<bool>()?);
            assert_close(&result.values.squeeze(0)?, &dense.values.slice(s![position])?, 1e-14);
            assert_close(&result.vectors[0], &dense.vectors.slice(s![.., position])?, 1e-9);
        }
        let [eager, compiled] = solve(4);
        let (eager, compiled) = (eager?, compiled?);
        assert_eq!((eager.iterations.item::<i64>()?, eager.converged.item::<bool>()?), (4, false));
        assert_close(&eager.residual, &compiled.residual, 1e-9);
    }
    let (skew, options) = (random(&[9, 9], DType::F64, 2), usual().max_iterations(5));
    let solve =
        |a: Array| eigsh(times(&a), Array::ones([9])?, Wanted::smallest(1).near_guess(), options);
    fails(solve, &skew, "not linear and Hermitian");
    fails(solve, &(skew * f64::NAN), "NaN");
    Ok(())
}

#[test]
fn neither_repeated_values_nor_a_blind_guess_hide_one() -> Result<()> {
    let spectrum =
        Vec::from_iter([0.0, 0.0, 0.0, 1.0, 1.0].into_iter().chain((2..70).map(f64::from)));
    let (a, everywhere) = (vector(&spectrum).embed_diagonal()?, Array::ones([73])?);
    gives(
        |a: Array| values_of(&a, &everywhere, Wanted::smallest(5)),
        &a,
        &vector(&spectrum[..5]),
        1e-12,
    );
    // The last two are invariant subspaces: one larger than the basis, and an eigenvector.
    for guess in [Array::arange(73)?.greater(4)?, Array::arange(73)?.equal(5)?] {
        gives(|a: Array| values_of(&a, &guess, Wanted::smallest(1)), &a, &vector(&[0.0]), 1e-12);
        gives(
            |a: Array| values_of(&a, &guess, Wanted::smallest(1).near_guess()),
            &a,
            &vector(&[2.0]),
            1e-12,
        );
        let general = eigs(times(&a), guess, Wanted::smallest(4), usual())?.result.values;
        assert_close(&general, &vector(&spectrum[..4]), 1e-9);
    }
    Ok(())
}

#[test]
fn a_random_guess_is_not_drawn_again() -> Result<()> {
    let a = vector(&[-3.0, -1.0, 1.0, -1.0, 1.0, 3.0, -3.0]).embed_diagonal()?;
    for seed in 0..8 {
        assert_close(
            &values_of(&a, &random(&[7], DType::F64, seed), Wanted::smallest(3))?,
            &vector(&[-3.0, -3.0, -1.0]),
            1e-14,
        );
    }
    Ok(())
}

#[test]
fn an_operator_may_hold_a_solver() -> Result<()> {
    let smallest = |a: Array| {
        let inverse = |x| Ok(cg(|x: Array| x.multiply(&a), x, usual().tolerance(1e-13))?.result);
        svds(inverse, a.full_like(1)?, 1, usual())?.result.values.pow(-1)?.sum(..)
    };
    let a = vector(&[2.0, 0.5, 3.0]);
    gives(smallest, &a, &Array::scalar(0.5)?, 1e-10);
    assert_close(&grad(smallest)(a)?, &vector(&[0.0, 1.0, 0.0]), 1e-8);
    Ok(())
}

#[test]
fn tiny_and_trivial_operators_have_all_their_values() -> Result<()> {
    for spectrum in
        [&[3.0][..], &[0.0; 4], &[2.0; 30], &[-1.0, 1.0, 5.0], &[1e-200, 2e-200], &[1e200, 2e200]]
    {
        let (a, wanted) = (vector(spectrum).embed_diagonal()?, spectrum.len().min(4));
        let guess = Array::ones([spectrum.len()])?;
        assert_close(
            &values_of(&a, &guess, Wanted::smallest(wanted))?,
            &vector(&spectrum[..wanted]),
            1e-14,
        );
        let general = eigs(times(&a), guess, Wanted::smallest(wanted), usual())?;
        assert_close(&general.result.values, &vector(&spectrum[..wanted]), 1e-14);
    }
    let batch = vector(&[3.0, 1.0, 2.0, -4.0, 0.0, 7.0]).reshape([2, 3])?.embed_diagonal()?;
    gives(
        vmap(|a: Array| values_of(&a, &Array::ones([3])?, Wanted::smallest(1))?.squeeze(0)),
        &batch,
        &vector(&[1.0, -4.0]),
        1e-14,
    );
    Ok(())
}

#[test]
fn general_pairs_are_the_dense_ones() -> Result<()> {
    for dtype in DTYPES {
        let a = random(&[50, 50], dtype, 3);
        let dense = eig(&a)?;
        // With some of these counts the last value has its conjugate left out.
        for count in 1..=4 {
            let found =
                eigs(times(&a), Array::ones([50])?, Wanted::largest_modulus(count), usual())?
                    .result;
            assert_close(&found.values.abs()?, &dense.values.slice(s![..count])?.abs()?, 1e-9);
            let vectors = stack(found.vectors, 1)?;
            assert_close(&a.matmul(&vectors)?, &(&vectors * found.values), 1e-9);
            assert_close(&vectors.norm(0)?, &Array::ones([count])?, 1e-14);
        }
        let rightmost = |a: Array| {
            eigs(times(&a), Array::ones([50])?, Wanted::largest(3), usual())?.result.values.real()
        };
        gives(rightmost, &a, &dense.values.real()?.top_k(3, 0)?.0, 1e-9);
    }
    Ok(())
}

#[test]
fn singular_triplets_are_the_dense_ones() -> Result<()> {
    for dtype in DTYPES {
        let a = random(&[30, 45], dtype, 0);
        let dense = svd(&a)?;
        for found in both_ways(|a: Array| svds(times(&a), Array::ones([45])?, 2, usual()), &a) {
            let found = found?.result;
            assert_close(&found.values, &dense.s.slice(s![..2])?, 1e-14);
            assert_close(&stack(found.left, 1)?, &dense.u.slice(s![.., ..2])?, 1e-8);
            assert_close(&stack(found.right, 0)?.conj()?, &dense.vh.slice(s![..2])?, 1e-8);
        }
    }
    // Squaring would lose the third value, and the fourth is beyond the rank.
    let spectrum = vector(&[1.0, 1e-4, 1e-9, 0.0]);
    let [u, v] = [0, 1].map(|seed| qr(&random(&[25, 4], DType::F64, seed)).unwrap().q);
    let found = svds(
        times(&(u * &spectrum).matmul(&v.adjoint()?)?),
        Array::zeros([25])?,
        4,
        usual().tolerance(1e-13),
    )?;
    assert_close(&found.result.values, &spectrum, 1e-13);
    Ok(())
}

#[test]
fn bad_problems_are_named() -> Result<()> {
    let (a, guess) = (random(&[30, 30], DType::F64, 0), Array::ones([30])?);
    fails(
        |a: Array| values_of(&a, &guess, Wanted::smallest(1)),
        &a,
        "eigsh: the operator is not linear and Hermitian",
    );
    let a = &a + a.adjoint()?;
    fails(
        |a: Array| values_of(&a, &guess, Wanted::smallest(31)),
        &a,
        "eigsh: 31 values are wanted of an operator that has 30",
    );
    fails(|a: Array| values_of(&a, &guess, Wanted::smallest(0)), &a, "eigsh: the number of values");
    fails(
        |a: Array| values_of(&(a * f64::NAN), &guess, Wanted::smallest(1)),
        &a,
        "eigsh: the guess or the operator's result has a NaN",
    );
    let error =
        eigsh(times(&a), guess, Wanted::smallest(2), usual().max_iterations(6)).unwrap_err();
    let best = Solution::<Eigenpairs<Array>>::of_error(&error).unwrap();
    assert_eq!((best.iterations.item::<i64>()?, best.result.vectors.len()), (6, 2));
    Ok(())
}
