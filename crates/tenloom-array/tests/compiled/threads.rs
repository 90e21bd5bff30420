//! How work is divided among threads, for more of them than the machine need have.

use tenloom_array::{Array, Result, einsum, jit, keepdims, s};
use tenloom_kernels::{InstructionSet, Load, simulate_threads};
use tenloom_ops::ScatterOp;
use tenloom_tensor::DType;

type Function = fn(Vec<Array>) -> Result<Array>;

/// Work pays for a thread if it is as much as visiting so many elements.
const WORK_PER_THREAD: usize = 1 << 16;
const THREADS: [usize; 12] = [2, 3, 5, 7, 12, 16, 24, 32, 48, 64, 96, 128];

/// Gives the cases in which the busiest thread gets over 1.3 times the mean, each with its number of threads. Each result
/// must have the same bits as on one thread.
fn uneven(function: Function, all_shapes: &[&[&[usize]]]) -> Result<Vec<(usize, String)>> {
    let mut failures = Vec::new();
    for &shapes in all_shapes {
        let operands = shapes
            .iter()
            .zip(0_i64..)
            .map(|(&shape, seed)| Array::uniform(shape, DType::F32, seed));
        let (operands, compiled) = (operands.collect::<Result<Vec<_>>>()?, jit(function));
        let run = |threads| simulate_threads(threads, || compiled.call(operands.clone()));
        let (alone, Load { total: work, .. }) = run(1);
        let alone = alone?.to_vec::<f32>()?;
        assert!(work >= 2 * WORK_PER_THREAD, "{shapes:?} is too small to be divided");
        for threads in THREADS.into_iter().filter(|threads| threads * WORK_PER_THREAD <= work) {
            let (result, Load { total, span }) = run(threads);
            assert!(
                result?.to_vec::<f32>()? == alone,
                "{shapes:?} has other bits on {threads} threads"
            );
            let ratio = (span * threads) as f64 / total as f64;
            failures.extend((ratio > 1.3).then(|| (threads, format!("{shapes:?}: {ratio:.2}"))));
        }
    }
    Ok(failures)
}

fn assert_even(function: Function, shapes: &[&[&[usize]]]) {
    let failures = uneven(function, shapes).unwrap();
    assert!(failures.is_empty(), "{failures:#?}");
}

const MATRICES: &[&[&[usize]]] = &[
    &[&[900, 1024]],
    &[&[1500, 1024]],
    &[&[4099, 2053]],
    &[&[17, 100_003]],
    &[&[3, 1_000_000]],
    &[&[300_007, 7]],
    &[&[130, 20_000]],
];

#[test]
fn chains_over_rows_are_divided_evenly() {
    let softmax: Function = |x| {
        let weights = (&x[0] - x[0].max(keepdims(1))?).exp()?;
        Ok(&weights / weights.sum(keepdims(1))?)
    };
    assert_even(softmax, MATRICES);
}

#[test]
fn elementwise_loops_and_copies_are_divided_evenly() {
    assert_even(|x| (x[0].slice(s![1.., 1..])? * x[0].slice(s![..-1, ..-1])?).tanh(), MATRICES);
    assert_even(|x| x[0].transpose(..)?.ravel(), MATRICES);
}

#[test]
fn reductions_are_divided_evenly() {
    assert_even(|x| x[0].sum(..), MATRICES);
    assert_even(|x| x[0].sum(0), MATRICES);
    assert_even(|x| x[0].exp()?.sum(1), MATRICES);
}

#[test]
fn products_are_divided_evenly() {
    let shapes: &[&[&[usize]]] = &[
        &[&[200, 200], &[200, 200]],
        &[&[512, 512], &[512, 512]],
        &[&[701, 300], &[300, 333]],
        &[&[20_000, 64], &[64, 60]],
        &[&[40, 500], &[500, 5000]],
        &[&[48, 40_000], &[40_000, 48]],
        &[&[2000, 3], &[3, 2500]],
        &[&[3000, 3000], &[3000]],
        &[&[3000], &[3000, 3000]],
        &[&[3, 300, 300], &[3, 300, 300]],
        &[&[17, 128, 100], &[17, 100, 64]],
        &[&[5000, 16, 16], &[5000, 16, 16]],
    ];
    let contraction: Function = |x| einsum("aebf,dfce->abcd", [&x[0], &x[1]]);
    let mut failures = uneven(|x| x[0].matmul(&x[1]), shapes).unwrap();
    failures.extend(uneven(contraction, &[&[&[21, 18, 19, 23], &[20, 23, 22, 18]]]).unwrap());
    // Threads take whole register tiles. AVX-512's are four times as large as the others, so they run out sooner.
    failures
        .retain(|&(threads, _)| threads <= 48 || InstructionSet::best() != InstructionSet::Avx512);
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn sums_into_bins_are_divided_evenly() {
    let histogram: Function =
        |x| x[0].put(ScatterOp::Add, &(&x[1] * x[0].dim(0)?).astype(DType::I32)?, &x[1], 0);
    assert_even(histogram, &[&[&[100], &[8_400_017]]]);
}

/// Each product alone has work for only one thread.
#[test]
fn independent_steps_overlap() -> Result<()> {
    let function: Function = |x| {
        let cubes = x.iter().map(|x| x.matmul(x)?.matmul(x)).collect::<Result<Vec<_>>>()?;
        Ok(cubes.iter().skip(1).fold(cubes[0].clone(), |sum, cube| sum + cube))
    };
    let operands = (0..8)
        .map(|seed| Array::uniform([90, 90], DType::F64, seed))
        .collect::<Result<Vec<_>>>()?;
    let (compiled, expected) = (jit(function), function(operands.clone())?.to_vec::<f64>()?);
    let (simulated, Load { total, span }) = simulate_threads(8, || compiled.call(operands.clone()));
    assert!(6 * span < total, "{span} of {total}");
    assert_eq!(simulated?.to_vec::<f64>()?, expected);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
    (0..50).try_for_each(|_| {
        pool.install(|| compiled.call(operands.clone()))?
            .to_vec::<f64>()
            .map(|found| assert_eq!(found, expected))
    })
}
