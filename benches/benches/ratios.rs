//! What one piece of work costs beside another. The two take turns, and each one's best time counts.

use std::hint::black_box;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use tenloom::cpu::CpuBackend;
use tenloom::{Array, DType, Result, Runtime, ScanOptions, jit, scan_with, value_and_grad};
use tenloom_benches::suite;

/// Prints both times and their ratio, if the command line has no word or one in the name.
fn compare<T, U>(
    name: &str,
    first: impl Fn() -> Result<T>,
    second: impl Fn() -> Result<U>,
) -> Result<()> {
    let filter = std::env::args().skip(1).find(|word| !word.starts_with('-'));
    if filter.is_some_and(|word| !name.contains(&word)) {
        return Ok(());
    }
    let (start, mut best, mut rounds) = (Instant::now(), [Duration::MAX; 2], 0);
    while rounds < 5 || start.elapsed() < Duration::from_secs(3) {
        best = [best[0].min(time(&first)?), best[1].min(time(&second)?)];
        rounds += 1;
    }
    println!(
        "{name}: {:.3?} / {:.3?} = {:.2}",
        best[0],
        best[1],
        best[0].div_duration_f64(best[1])
    );
    Ok(())
}

fn time<T>(work: impl Fn() -> Result<T>) -> Result<Duration> {
    let start = Instant::now();
    black_box(work()?);
    Ok(start.elapsed())
}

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

fn scanned([angle, speed, damping]: [Array; 3]) -> Result<Array> {
    let options = ScanOptions::default().length(10_000);
    scan_with(|state, ()| Ok((step(state, &damping)?, ())), [angle, speed], (), options)?.0[0]
        .pow(2)
}

/// A recurrence of about this many ops.
fn chain(ops: usize, [x, y]: [Array; 2]) -> Result<Array> {
    (0..ops / 4).try_fold(x, |x, _| (&x * &y + x.sin()?).tanh())
}

/// On a new runtime, which has nothing in its caches.
fn fresh<const N: usize>(arrays: &[Array; N]) -> [Array; N] {
    let device = Runtime::new(CpuBackend::new()).device();
    arrays.each_ref().map(|x| x.to(&device).unwrap())
}

fn gradients() -> Result<()> {
    for case in suite("gradients").unwrap() {
        let (operands, function) = (case.operands(DType::F64)?, case.work.function(None).unwrap());
        let (value, both) = (jit(|x: Vec<Array>| function(&x)), jit(case.work.gradient().unwrap()));
        let name = format!("{}, value and gradient / value", case.name);
        compare(&name, || both.call(operands.clone()), || value.call(operands.clone()))?;
    }
    let start = [1.0, 0.0, 0.1].map(|value| Array::scalar(value).unwrap());
    let (value, both) = (jit(scanned), jit(value_and_grad(scanned)));
    compare(
        "scan of 10000 steps, value and gradient / value",
        || both.call(start.clone()),
        || value.call(start.clone()),
    )?;
    let prepare = |steps| jit(value_and_grad(|x| unrolled(steps, x))).prepare(fresh(&start));
    compare("preparing an unrolled gradient, 1000 steps / 100", || prepare(1000), || prepare(100))
}

/// Each of so many threads makes `CALLS` calls.
fn on_threads(count: usize, call: impl Fn([Array; 2]) -> Result<Array> + Sync) -> Result<()> {
    const CALLS: usize = 100_000;
    let barrier = Barrier::new(count);
    let client = || {
        let x = Array::uniform([4, 4], DType::F64, 0)?;
        barrier.wait();
        (0..CALLS).try_for_each(|_| call([x.clone(), x.clone()]).map(drop))
    };
    std::thread::scope(|scope| {
        Vec::from_iter((0..count).map(|_| scope.spawn(client)))
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap())
    })
}

fn main() -> Result<()> {
    let x = [Array::uniform([4, 4], DType::F64, 0)?, Array::uniform([4, 4], DType::F64, 1)?];
    let prepare = |ops| jit(|inputs| chain(ops, inputs)).prepare(fresh(&x));
    compare("preparing, 100000 ops / 10000", || prepare(100_000), || prepare(10_000))?;
    gradients()?;

    let small = jit(|inputs| chain(4, inputs));
    let twice_on_one = || on_threads(1, small.as_fn()).and_then(|()| on_threads(1, small.as_fn()));
    compare("200000 small calls, one thread / two", twice_on_one, || on_threads(2, small.as_fn()))?;
    let calls = || (0..1000).try_for_each(|_| small.call(x.clone()).map(drop));
    compare(
        "1000 small runs, submitted and awaited / called",
        || (0..1000).try_for_each(|_| Ok(small.submit(x.clone())?.1.wait()?)),
        calls,
    )?;
    let chained = || {
        (0..1000)
            .try_fold(x[0].clone(), |y, _| {
                small.submit([y, x[1].clone()]).map(|pending| pending.0)
            })?
            .to_vec::<f64>()
    };
    compare("1000 small runs, submitted as a chain / called", chained, calls)
}
