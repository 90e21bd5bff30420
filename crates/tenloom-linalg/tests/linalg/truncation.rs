//! Ranks that depend on the data.

use std::cell::Cell;

use tenloom_array::{Array, Result, check_gradients, grad, jit, stack, vmap};
use tenloom_linalg::{Truncation, low_rank, truncated_eigh, truncated_svd};
use tenloom_tensor::DType;

use crate::fixtures::{DTYPES, assert_close, composed, diagonal, rotated};

#[test]
fn one_program_finds_each_rank() -> Result<()> {
    let traces = Cell::new(0);
    let compiled = jit(|a| {
        traces.set(traces.get() + 1);
        truncated_svd(&a, Truncation::default().cutoff(1e-8))
    });
    for (values, rank) in [([3.0, 2.0, 1e-12], 2), ([3.0, 0.0, 0.0], 1), ([0.0; 3], 0)] {
        let parts = compiled.call(diagonal(&values))?;
        assert_eq!((parts.u.shape()?, parts.vh.shape()?), (vec![3, rank], vec![rank, 3]));
        assert_eq!(
            (parts.s.to_vec::<f64>()?, parts.rank.item()?),
            (values[..rank].to_vec(), rank as i64)
        );
    }
    assert_eq!(traces.get(), 1);
    Ok(())
}

#[test]
fn each_limit_keeps_what_it_says() -> Result<()> {
    let (values, all) = ([4.0, 4.0, 2.0, 1.0, 1.0, 1.0, 0.5], Truncation::default());
    let grouped = all.whole_groups(1e-9);
    let cases = [
        (all, 7),
        (all.max_rank(4), 4),
        (all.max_rank(0), 0),
        (all.max_rank(usize::MAX), 7),
        (all.cutoff(0.3), 3),
        (all.absolute_cutoff(0.7), 6),
        (all.discarded_weight(0.04), 5),
        (all.discarded_weight(0.04).max_rank(2), 2),
        (grouped, 7),
        (grouped.discarded_weight(0.04), 6),
        (grouped.discarded_weight(0.04).max_rank(5), 3),
        (grouped.max_rank(6), 6),
        (grouped.max_rank(1), 1),
        (grouped.absolute_cutoff(5.0), 0),
    ];
    let a = rotated(&values, [8, 7], DType::F64, [0, 1]);
    let density = a.matmul(&a.transpose(..)?)?;
    for (truncation, rank) in cases {
        let weight = |values: &[f64]| values.iter().map(|x| x * x).sum::<f64>();
        let discarded = weight(&values[rank..]) / weight(&values);
        let function = |a: Array| truncated_svd(&a, truncation);
        for parts in [function(a.clone())?, jit(function).call(a.clone())?] {
            assert_eq!(
                (parts.s.shape()?[0], parts.rank.item()?),
                (rank, rank as i64),
                "{truncation:?}"
            );
            assert!((parts.discarded_weight.item::<f64>()? - discarded).abs() < 1e-14);
            assert_close(
                &composed(&parts.u, &parts.s, &parts.vh)?,
                &low_rank(&a, truncation)?,
                1e-13,
                "product",
            );
        }
    }
    assert_eq!(truncated_eigh(&density, all.discarded_weight(0.04))?.rank.item::<i64>()?, 5);
    let signed = truncated_eigh(&diagonal(&[1.0, -3.0, 0.1, 2.0]), all.cutoff(0.1))?;
    assert_eq!(signed.values.to_vec::<f64>()?, [-3.0, 2.0, 1.0]);
    Ok(())
}

#[test]
fn a_batch_is_padded_to_its_largest_rank() -> Result<()> {
    let batch = stack([diagonal(&[3.0, 1e-9, 0.0]), diagonal(&[2.0, 1.0, 1e-9])], 0)?;
    let function = |a: Array| truncated_svd(&a, Truncation::default().cutoff(1e-6));
    for parts in
        [function(batch.clone())?, jit(function).call(batch.clone())?, vmap(function)(batch)?]
    {
        assert_eq!(
            (parts.s.to_vec::<f64>()?, parts.rank.to_vec::<i64>()?),
            (vec![3.0, 0.0, 2.0, 1.0], vec![1, 2])
        );
        assert_eq!(parts.u.norm(1)?.to_vec::<f64>()?, [1.0, 0.0, 1.0, 1.0]);
        assert_eq!(parts.vh.norm(2)?.to_vec::<f64>()?, [1.0, 0.0, 1.0, 1.0]);
    }
    Ok(())
}

#[test]
fn the_gradient_has_the_discarded_part() -> Result<()> {
    let loss = |a: Array| {
        let parts = truncated_svd(&a, Truncation::default().cutoff(0.5))?;
        composed(&parts.u, &parts.s, &parts.vh)?
            .real()?
            .sin()?
            .sum(..)?
            .add(parts.discarded_weight.sum(..)?)
    };
    let compiled = jit(grad(loss));
    for dtype in DTYPES {
        let each = [[3.0, 2.0, 1.0], [3.0, 1.2, 1.0]]
            .map(|values| rotated(&values, [4, 3], dtype, [0, 1]));
        for a in [each[0].clone(), each[1].clone(), stack(&each, 0)?] {
            check_gradients(loss, a.clone())?;
            assert_close(&compiled.call(a.clone())?, &grad(loss)(a)?, 1e-12, "compiled");
        }
        let batch = stack(&each, 0)?;
        assert_close(&vmap(grad(loss))(batch.clone())?, &grad(loss)(batch)?, 1e-12, "mapped");
    }
    Ok(())
}
