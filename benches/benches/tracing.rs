//! What it costs to trace, and to call small functions.

use criterion::{BenchmarkId, Criterion, SamplingMode};
use tenloom::{Array, DType, Input, Result, einsum, jit, trace};

/// A recurrence of about this many ops.
fn chain(ops: usize, [x, y]: [Array; 2]) -> Result<Array> {
    (0..ops / 4).try_fold(x, |x, _| (&x * &y + x.sin()?).tanh())
}

fn main() {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();

    let mut group = criterion.benchmark_group("trace and freeze");
    group.sampling_mode(SamplingMode::Flat);
    for ops in [10_000, 100_000] {
        let inputs = || [(); 2].map(|()| Input::of_rank(DType::F64, 2));
        group.bench_function(BenchmarkId::from_parameter(ops), |bencher| {
            bencher.iter(|| trace(inputs(), |inputs| chain(ops, inputs)).unwrap());
        });
    }
    group.finish();

    let x = Array::uniform([4, 4], DType::F64, 0).unwrap();
    let compiled = jit(|inputs| chain(4, inputs));
    let mut group = criterion.benchmark_group("4x4");
    group.bench_function("add", |bencher| bencher.iter(|| &x + &x));
    group.bench_function("einsum of two", |bencher| {
        bencher.iter(|| einsum("ij,jk->ik", [&x, &x]).unwrap())
    });
    group.bench_function("einsum of three", |bencher| {
        bencher.iter(|| einsum("ij,jk,kl->il", [&x, &x, &x]).unwrap())
    });
    group.bench_function("jit call", |bencher| {
        bencher.iter(|| compiled.call([x.clone(), x.clone()]).unwrap())
    });
    group.finish();
    criterion.final_summary();
}
