//! Truncations that compute and differentiate only what they keep, against slices of the whole factors.

use tenloom_array::{Array, Result, check_gradients, grad, hvp, jit, s};
use tenloom_linalg::{
    Hermitian, Svd, Truncation, eigh, low_rank, qr, split_eigh, svd, truncated_eigh,
    truncated_eigh_with, truncated_svd,
};
use tenloom_tensor::DType;

use crate::fixtures::{
    DTYPES, assert_close, both_ways, composed, counting, diagonal, fails, gives, random, rotated,
};

fn rank(count: usize) -> Truncation {
    Truncation::default().max_rank(count)
}

#[test]
fn a_few_vectors_are_those_of_the_whole_decomposition() -> Result<()> {
    for dtype in DTYPES {
        for shape in [[60, 50], [50, 120]] {
            let a = random(&shape, dtype, 0);
            let Svd { u, s, vh } = svd(&a)?;
            gives(|a| Ok(truncated_svd(&a, rank(4))?.u), &a, &u.slice(s![.., ..4])?, 1e-12);
            gives(|a| svd(&a)?.vh.slice(s![..4]), &a, &vh.slice(s![..4])?, 1e-12);
            gives(|a| Ok(truncated_svd(&a, rank(4))?.first_discarded), &a, &s.slice(s![4])?, 1e-14);
        }
        let values = Vec::from_iter((0..60).map(|i| (-0.8_f64).powi(i)));
        let a = rotated(&values, [60; 2], dtype, [0; 2]);
        let vectors = eigh(&a)?.vectors.take(&Array::from_vec([3], vec![59, 0, 58])?, 1)?;
        gives(|a| Ok(truncated_eigh(&a, rank(3))?.vectors), &a, &vectors, 1e-13);
        gives(
            |a| Ok(truncated_eigh(&a, rank(3))?.first_discarded),
            &a,
            &Array::scalar(values[3])?,
            1e-14,
        );
        gives(|a| Ok(truncated_eigh(&a, rank(60))?.first_discarded), &a, &Array::scalar(0.0)?, 0.0);
        let of_tensor =
            |a: Array| Ok(split_eigh(&a.reshape([6, 10, 6, 10])?, [0, 1], rank(3))?.vectors);
        gives(of_tensor, &a, &vectors.reshape([6, 10, 3])?, 1e-13);
    }
    Ok(())
}

#[test]
fn a_tall_matrix_keeps_its_small_values() -> Result<()> {
    let values = Vec::from_iter((0..45).map(|i| 0.4_f64.powi(i)));
    let a = rotated(&values, [1000, 45], DType::F64, [0, 1]);
    gives(|a| Ok(truncated_svd(&a, rank(45))?.s), &a, &Array::from_vec([45], values)?, 2e-15);
    gives(|a| qr(&a).and_then(|it| it.q.matmul(&it.r)), &a, &a, 2e-14);
    Ok(())
}

#[test]
fn a_program_computes_only_the_vectors_that_it_reads() -> Result<()> {
    let a = random(&[64, 64], DType::F64, 0);
    let kept = |a: Array| Ok(truncated_eigh_with(&a, rank(4), Hermitian::Part)?.vectors);
    let of_value = jit(kept).explain(a.clone())?.schedules.remove(0);
    let step = of_value
        .steps()
        .iter()
        .find(|step| step.name().is_some_and(|name| name.contains("leading_eigh")));
    assert_eq!(step.unwrap().outputs[0].shape(), [64, 4]);

    let rebuilt =
        |a: Array| truncated_svd(&a, rank(4)).and_then(|it| composed(&it.u, &it.s, &it.vh));
    let losses: [&dyn Fn(Array) -> Result<Array>; 2] =
        [&|a| kept(a)?.sin()?.sum(..), &|a| rebuilt(a)?.sin()?.sum(..)];
    for loss in losses {
        let schedule = jit(grad(loss)).explain(a.clone())?.schedules.remove(0);
        let volumes =
            schedule.steps().iter().flat_map(|step| &step.inputs).map(|view| view.layout.len());
        assert_eq!(volumes.max(), Some(64 * 64 * 4), "a product costs more than n²k");
    }
    Ok(())
}

#[test]
fn derivatives_are_those_of_finite_differences() -> Result<()> {
    for (dtype, truncation) in DTYPES.into_iter().zip([rank(2), rank(3).cutoff(1e-9)]) {
        let of_svd = |a: Array| {
            truncated_svd(&a, truncation)
                .map(|it| [it.u, it.s, it.vh, it.discarded_weight, it.first_discarded])
        };
        check_gradients(of_svd, random(&[5, 4], dtype, 1))?;
        let of_eigh = |a: Array| {
            truncated_eigh_with(&a, truncation, Hermitian::Part)
                .map(|it| [it.vectors, it.values, it.first_discarded])
        };
        check_gradients(of_eigh, random(&[5, 5], dtype, 2))?;
    }
    Ok(())
}

#[test]
fn repeated_values_on_either_side_of_the_cut_have_two_derivatives() -> Result<()> {
    for (dtype, shape) in DTYPES.into_iter().zip([[6, 5], [5, 7]]) {
        let (a, along) =
            (rotated(&[2.0, 2.0, 1.0, 1.0, 0.0], shape, dtype, [0, 1]), random(&shape, dtype, 2));
        let loss = |b: Array| b.multiply(counting(&b)?)?.sin()?.real()?.sum(..).map(|x| x * 1e-3);
        let leading = |a: Array| {
            truncated_svd(&a, rank(2)).and_then(|it| loss(composed(&it.u, &it.s, &it.vh)?))
        };
        let whole = |a: Array| loss(low_rank(&a, rank(2))?);
        gives(grad(leading), &a, &grad(whole)(a.clone())?, 1e-12);
        let expected = hvp(whole)((a.clone(), along.clone()))?;
        for found in both_ways(|a| hvp(leading)((a, along.clone())), &a) {
            assert_close(&found?, &expected, 1e-11, "the second derivative");
        }
    }
    Ok(())
}

#[test]
fn a_failed_derivative_names_the_function_and_its_line() {
    let first = |a: Array| truncated_svd(&a, rank(1))?.u.sum(..);
    let line = line!();
    let second = |a: Array| truncated_eigh(&a, rank(2))?.vectors.sum(..);
    let both = || grad(|a: Array| first(a.clone())?.add(second(a)?));
    for (values, function, line) in [
        ([2.0, 2.0, 1.0], "truncated_svd", line - 1),
        ([2.0, 1.0, 1.0], "truncated_eigh", line + 1),
    ] {
        fails(both(), &diagonal(&values), &format!("{function}: the matrix has repeated values"));
        fails(both(), &diagonal(&values), &format!("leading.rs:{line})"));
    }
}
