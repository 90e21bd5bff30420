//! What gradients cost beside values, and as programs grow.

use criterion::{BenchmarkId, Criterion, SamplingMode};
use tenloom::cpu::CpuBackend;
use tenloom::{Array, DType, Result, Runtime, ScanOptions, jit, scan_with, value_and_grad};
use tenloom_benches::suite;

/// One Runge-Kutta step of a damped pendulum.
fn step([angle, speed]: [Array; 2], damping: &Array) -> Result<[Array; 2]> {
    const STEP: f64 = 0.01;
    let slope = |[angle, speed]: [Array; 2]| -> Result<_> {
        Ok([speed.clone(), -angle.sin()? - damping * speed])
    };
    let ahead = |[a, b]: &[Array; 2], time: f64| [&angle + a * time, &speed + b * time];
    let first = slope([angle.clone(), speed.clone()])?;
    let second = slope(ahead(&first, STEP / 2.0))?;
    let third = slope(ahead(&second, STEP / 2.0))?;
    let fourth = slope(ahead(&third, STEP))?;
    Ok(ahead(&[0, 1].map(|i| &first[i] + (&second[i] + &third[i]) * 2 + &fourth[i]), STEP / 6.0))
}

fn unrolled(steps: usize, [angle, speed, damping]: [Array; 3]) -> Result<Array> {
    (0..steps).try_fold([angle, speed], |state, _| step(state, &damping))?[0].pow(2)
}

fn scanned(steps: usize, [angle, speed, damping]: [Array; 3]) -> Result<Array> {
    let options = ScanOptions::default().length(steps);
    scan_with(|state, ()| Ok((step(state, &damping)?, ())), [angle, speed], (), options)?.0[0]
        .pow(2)
}

fn main() {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();

    let mut group = criterion.benchmark_group("losses");
    group.sampling_mode(SamplingMode::Flat);
    for case in suite("gradients").unwrap() {
        let (operands, function) =
            (case.operands(DType::F64).unwrap(), case.work.function().unwrap());
        let (value, both) = (jit(|x: Vec<Array>| function(&x)), jit(case.work.gradient().unwrap()));
        group.bench_function(BenchmarkId::new(&case.name, "value"), |bencher| {
            bencher.iter(|| value.call(operands.clone()).unwrap());
        });
        group.bench_function(BenchmarkId::new(&case.name, "value and gradient"), |bencher| {
            bencher.iter(|| both.call(operands.clone()).unwrap());
        });
    }
    group.finish();

    let start = [1.0, 0.0, 0.1].map(|value| Array::scalar(value).unwrap());
    let mut group = criterion.benchmark_group("pendulum");
    group.sampling_mode(SamplingMode::Flat);
    for steps in [100, 1000] {
        group.bench_function(BenchmarkId::new("prepare unrolled gradient", steps), |bencher| {
            bencher.iter(|| {
                // A new runtime has nothing in its caches.
                let device = Runtime::new(CpuBackend::new()).device();
                let start = start.each_ref().map(|x| x.to(&device).unwrap());
                jit(value_and_grad(|x| unrolled(steps, x))).prepare(start).unwrap();
            });
        });
    }
    let gradient = jit(value_and_grad(|x| scanned(10_000, x)));
    group.bench_function("gradient of a scan of 10000", |bencher| {
        bencher.iter(|| gradient.call(start.clone()).unwrap());
    });
    group.finish();
    criterion.final_summary();
}
