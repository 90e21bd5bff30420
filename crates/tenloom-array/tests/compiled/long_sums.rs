//! Sums of millions of terms on the CPU.

use tenloom_array::{
    Array, Result, ScanOptions, einsum, einsum_with, grad, jit, s, scan, scan_with,
};
use tenloom_einsum::EinsumOptions;
use tenloom_ops::ScatterOp;
use tenloom_runtime::Kernel;
use tenloom_tensor::DType;

use crate::long_reductions::{gives, into_first};

const TENTH: f64 = 0.1_f32 as f64;

fn filled(shape: &[usize], value: f32) -> Result<Array> {
    Array::scalar(value)?.broadcast_to(shape)
}

#[test]
fn thirty_million_tenths_in_one_bin() -> Result<()> {
    let (target, first) =
        (filled(&[1], 0.0)?, Array::scalar(0_i64)?.broadcast_to([30_000_000, 1])?);
    let axes =
        tenloom_ops::IndexAxes { collapsed: vec![0], indexed: vec![0], ..Default::default() };
    let add = |x: Array| target.scatter(ScatterOp::Add, &first, &x, axes.clone());
    gives(add, &filled(&[30_000_000], 0.1)?, &[3e6], 0.0);
    Ok(())
}

#[test]
fn one_crowded_element_among_many_in_the_gradient_of_a_gather() -> Result<()> {
    // Every odd position is 7, which a sample at regular intervals would miss.
    let positions = (0..200_000).map(|i| if i % 2 == 1 { 7 } else { 8 + i });
    let positions = Array::from_vec([200_000], positions.collect::<Vec<i64>>())?;
    let loss = |x: Array| x.take(&positions, 0)?.multiply(0.1)?.sum(..);
    let expected = [0.0, 1e5 * TENTH, TENTH];
    gives(|x| grad(loss)(x)?.slice(s![6..9]), &filled(&[300_000], 1.0)?, &expected, 1e-7);
    Ok(())
}

#[test]
fn a_few_updates_of_a_narrow_dtype_do_not_widen_the_array() -> Result<()> {
    let updates = Array::from_vec([3], vec![2.0, 5.0, 3.0])?;
    let folds = [
        (ScatterOp::Add, 14.0),
        (ScatterOp::Mul, 120.0),
        (ScatterOp::Min, 2.0),
        (ScatterOp::Max, 5.0),
    ];
    for dtype in [DType::I8, DType::U16, DType::I32, DType::F16, DType::BF16] {
        let target = filled(&[10_000], 4.0)?.astype(dtype)?;
        for (op, expected) in folds {
            let function = |target: Array| into_first(op, &target, &updates);
            gives(function, &target, &[expected], 0.0);
            assert!(jit(function).explain(target.clone())?.peak_bytes < 11_000 * dtype.size());
        }
    }
    Ok(())
}

#[test]
fn running_sums_along_and_across_lanes() -> Result<()> {
    let last = |x: Array| x.cumsum(0)?.slice(s![-1]);
    gives(last, &filled(&[3_000_000], 0.1)?, &[3e6 * TENTH], 1e-7);
    gives(last, &Array::scalar(0.1)?.broadcast_to([10_000_000])?, &[1e6], 2e-14);
    // Beside the first row, a plain sum in `f32` would drop each later block of rows.
    let rows = filled(&[100_000, 8], 2_f32.powi(-34))?.with_slice(s![0], 1.0)?;
    gives(last, &rows, &[1.0 + 99_999.0 * 2_f64.powi(-34); 8], 2e-7);
    Ok(())
}

#[test]
fn deep_contractions() -> Result<()> {
    let dense = |shape: &[usize], value| filled(shape, 0.0)?.with_slice(s![..], value);
    let (interleaved, ones) = (dense(&[2, 30_000, 16], 0.1)?, dense(&[30_000, 16], 1.0)?);
    gives(|x| einsum("ikb,kb->ib", [&x, &ones]), &interleaved, &[3e4 * TENTH; 32], 5e-6);

    let (ones, one_by_one) = (dense(&[100, 100], 1.0)?, EinsumOptions::default().max_size(1));
    let sliced = |x| einsum_with("ij,jk,ki->", [&x, &ones, &ones], one_by_one);
    gives(sliced, &dense(&[100, 100], 0.1)?, &[1e6 * TENTH], 5e-6);
    Ok(())
}

#[test]
fn gradients_summed_over_a_million_steps() -> Result<()> {
    let repeat = |count: usize, first: Array, step: &dyn Fn(Array) -> Result<Array>| {
        Ok(scan_with(|y, ()| Ok((step(y)?, ())), first, (), ScanOptions::default().length(count))?
            .0)
    };
    let (zero, first) = (Array::scalar(0_f32)?, Array::scalar(0_i64)?);
    let losses: [&dyn Fn(Array) -> Result<Array>; 3] = [
        &|w| repeat(1_000_000, zero.clone(), &|y| Ok(y + w.sum(..)? * 0.1)),
        &|w| repeat(1_000_000, zero.clone(), &|y| Ok(y + w.take(&first, 0)? * 0.1)),
        &|w| repeat(4000, zero.clone(), &|y| repeat(250, y, &|y| Ok(y + w.slice(s![0])? * 0.1))),
    ];
    for loss in losses {
        gives(|w| grad(loss)(w)?.slice(s![0]), &filled(&[8], 1.0)?, &[1e6 * TENTH], 5e-6);
    }
    Ok(())
}

#[test]
fn a_few_elements_of_a_large_capture_get_all_the_terms() -> Result<()> {
    let loss = |w: Array| {
        let turn =
            |y: Array, i: Array| Ok((y + (w.take(&(i % 2), 0)? + w.slice(s![2])?) * 0.1, ()));
        Ok(scan(turn, Array::scalar(0_f32)?, Array::arange(200_000)?)?.0)
    };
    let (w, expected) = (filled(&[1_000_000], 1.0)?, [1e5 * TENTH, 1e5 * TENTH, 2e5 * TENTH, 0.0]);
    gives(|w| grad(loss)(w)?.slice(s![..4]), &w, &expected, 5e-6);
    let kernels = jit(grad(loss)).explain(w)?.kernels;
    let visits_all = |kernel: &&Kernel| {
        kernel.inputs.iter().chain(&kernel.outputs).all(|it| it.1.len() == 1_000_000)
    };
    assert!(
        kernels
            .iter()
            .filter(visits_all)
            .all(|kernel| kernel.depth == 0 || kernel.outputs.is_empty())
    );
    Ok(())
}

#[test]
fn the_gradient_of_a_maximum_that_lasts() -> Result<()> {
    let x = filled(&[200_000], 0.0)?.with_slice(s![0], 1.0)?;
    let loss = |x: Array| x.cummax(0)?.multiply(0.1)?.sum(..);
    gives(|x| grad(loss)(x)?.slice(s![0]), &x, &[2e5 * TENTH], 2e-7);
    Ok(())
}

#[test]
fn a_long_scan_keeps_infinities_and_the_carries_that_it_reads() -> Result<()> {
    let total =
        |rows| Ok(scan(|y: Array, row: Array| Ok((y + row, ())), filled(&[], 0.0)?, rows)?.0);
    gives(total, &filled(&[5000], 0.1)?.with_slice(s![9], f64::INFINITY)?, &[f64::INFINITY], 0.0);

    let running = |rows| {
        scan(|y: Array, row: Array| Ok((&y + row, y)), filled(&[], 0.0)?, rows)?.1.slice(s![-1])
    };
    let in_order = (1..5000).fold(0.0, |sum, _| sum + 0.1_f32);
    gives(running, &filled(&[5000], 0.1)?, &[in_order.into()], 0.0);
    Ok(())
}

#[test]
fn negative_powers_reach_the_subnormal_numbers() -> Result<()> {
    let x = Array::from_vec([2], vec![2_f32.powi(70), 2_f32.powi(-63)])?;
    gives(|x| x.pow(-2), &x, &[2_f64.powi(-140), 2_f64.powi(126)], 0.0);
    gives(|x| x.pow(-15), &Array::scalar(-512_f32)?, &[-2_f64.powi(-135)], 0.0);
    Ok(())
}
