//! Gradients of loops that read and write a few elements at each step grow linearly.

use tenloom_array::{Array, Result, check_gradients, cond, grad, jit, s, scan, stack};
use tenloom_ops::{IndexAxes, ScatterOp};
use tenloom_runtime::Explanation;
use tenloom_tensor::DType;

use crate::{assert_close, gives, normal};

/// The next array, from the current one, the first one and the step's number.
type Step = fn(&Array, &Array, usize) -> Result<Array>;
type ScanStep = fn(&Array, &Array, &Array) -> Result<Array>;

/// The elements that the kernels of a call move. One that indexes moves its smaller tensor.
fn work(explanation: &Explanation) -> usize {
    let (mut turns, mut total) = (vec![1], 0);
    for kernel in &explanation.kernels {
        turns.truncate(kernel.depth + 1);
        let tensors = kernel.inputs.first().into_iter().chain(kernel.outputs.first());
        total += turns[kernel.depth] * tensors.map(|tensor| tensor.1.len()).min().unwrap_or(0);
        let count = kernel.name.strip_prefix("loop of ").and_then(|it| it.strip_suffix(" turns"));
        turns.push(turns[kernel.depth] * count.map_or(1, |count| count.parse().unwrap()));
    }
    total
}

/// Doubling `rows` must no more than double the work and the memory, give or take rounding.
fn grows_linearly(loss: impl Fn(Array) -> Result<Array>, rows: usize, row: &[usize], dtype: DType) {
    let draw = |rows| Array::normal([&[rows], row].concat(), dtype, 1).unwrap();
    let gradient = jit(grad(&loss));
    let [short, long] = [rows, 2 * rows].map(|rows| gradient.explain(draw(rows)).unwrap());
    assert!(10 * work(&long) <= 23 * work(&short), "{} and then {long}", work(&short));
    assert!(10 * long.peak_bytes <= 23 * short.peak_bytes, "{} and then {long}", short.peak_bytes);
    if dtype == DType::F64 {
        check_gradients(&loss, draw(4)).unwrap();
        assert_close(&gradient.call(draw(rows)).unwrap(), &grad(&loss)(draw(rows)).unwrap());
    }
}

fn unrolled(step: Step) -> impl Fn(Array) -> Result<Array> {
    move |x| (1..x.shape()?[0]).try_fold(x.clone(), |y, i| step(&y, &x, i))?.sum_of_squares(..)
}

fn scanned(step: ScanStep) -> impl Fn(Array) -> Result<Array> {
    move |x| {
        let turn = |y: Array, i: Array| Ok((step(&y, &x, &i)?, ()));
        scan(turn, x.clone(), Array::arange(x.dim(0)?)?)?.0.sum_of_squares(..)
    }
}

#[test]
fn unrolled_updates() {
    let of_vectors: [Step; 5] = [
        |y, x, i| y.with_slice(s![i], x.slice(s![i - 1])? * 2),
        |y, _, i| y.with_slice(s![i], y.slice(s![i - 1])?.sin()?),
        |y, x, i| y.with_slice(s![i], y.slice(s![i - 1])?.tanh()? * x.slice(s![i])?),
        |y, _, i| y.with_slice(s![i - 1..i + 1], y.slice(s![i - 1..i + 1])?.flip(0)?.sin()?),
        |y, _, i| y.dynamic_update_slice([i as i64], &y.slice(s![i..i - 1;-1])?.cos()?),
    ];
    of_vectors.into_iter().for_each(|step| grows_linearly(unrolled(step), 32, &[], DType::F64));
    let of_rows: [Step; 2] = [
        |y, x, i| y.with_slice(s![i], y.slice(s![i - 1])?.sin()? * x.slice(s![i])?),
        |y, _, i| y.with_slice(s![i, ..;2], y.slice(s![i - 1, ..;-2])?.sin()?),
    ];
    of_rows.into_iter().for_each(|step| grows_linearly(unrolled(step), 32, &[3], DType::F64));
}

#[test]
fn updates_in_a_scan() {
    fn pair(i: &Array) -> Result<Array> {
        stack([i - 1, i.clone()], 0)
    }
    let steps: [ScanStep; 7] = [
        |y, _, i| {
            y.put(ScatterOp::Add, i, y.reshape([1, -1])?.take(&(i - 1), 1)?.sin()?.sum(..)?, 0)
        },
        |y, _, i| y.put(ScatterOp::Add, i, y.take(&(i - 1), 0)?.sin()?, 0),
        |y, x, i| y.put(ScatterOp::Set, i, y.take(&(i - 1), 0)?.sin()? * x.take(i, 0)?, 0),
        |y, x, i| y.put(ScatterOp::Set, &pair(i)?, x.take(&pair(i)?, 0)?.sin()?, 0),
        |y, x, i| y.put(ScatterOp::Add, i, y.slice(s![0])?.sin()? * x.slice(s![-1])?, 0),
        |y, x, i| {
            let at = i.broadcast_to(vec![1; y.rank()])?;
            let read = y.take_along_axis(&at, 0)?.sin()? * x.take_along_axis(&at, 0)?;
            y.put_along_axis(ScatterOp::Add, &(at - 1), read, 0)
        },
        |y, x, i| {
            let update = || y.put(ScatterOp::Add, i, x.take(&(i - 1), 0)?.sin()?, 0);
            cond(&(i % 2).equal(0)?, update, || Ok(y.clone()))
        },
    ];
    for step in steps {
        grows_linearly(scanned(step), 200, &[], DType::F64);
        grows_linearly(scanned(step), 200, &[3], DType::F64);
        grows_linearly(scanned(step), 200, &[], DType::F16);
    }
}

#[test]
fn sparse_reads_of_a_narrow_capture_are_summed_in_f32() -> Result<()> {
    let loss = |x: Array| {
        let turn = |total: Array, i: Array| {
            let read = cond(&i.less(1)?, || x.slice(s![0]), || x.take(&i.minimum(1)?, 0))?;
            Ok((total + read.astype(DType::F64)?, ()))
        };
        Ok(scan(turn, Array::scalar(0.0)?, Array::arange(3001)?)?.0)
    };
    // In `f16`, a count stops at 2048.
    let x = Array::zeros([4])?.astype(DType::F16)?;
    gives(|x| grad(loss)(x)?.astype(DType::F64), x, &[1.0, 3000.0, 0.0, 0.0]);
    Ok(())
}

#[test]
fn only_the_last_update_of_an_element_has_a_gradient() -> Result<()> {
    // Into a short array the winners are found with a table, and into a long one with a sort.
    for length in [5_usize, 5000] {
        let weights = Array::arange(length)? + 1.0;
        let positions = Array::from_vec([7], vec![3_i64, 0, 3, 4, 0, 3, 1])?;
        let set = |u: Array| (weights.put(ScatterOp::Set, &positions, u, 0)? * &weights).sum(..);
        gives(grad(set), normal([7], 0), &[0.0, 0.0, 0.0, 5.0, 1.0, 4.0, 2.0]);

        // Windows of two that overlap, hang over either end, or miss.
        let starts = Array::from_vec([5, 1], vec![1, 2, -1, length as i64 - 1, i64::MAX])?;
        let axes = IndexAxes { window: vec![1], indexed: vec![0], ..IndexAxes::default() };
        let last = length as f64;
        for (op, second) in [(ScatterOp::Set, 0.0), (ScatterOp::Add, 3.0)] {
            let loss =
                |u: Array| (weights.scatter(op, &starts, &u, axes.clone())? * &weights).sum(..);
            let expected = [2.0, second, 3.0, 4.0, 0.0, 1.0, last, 0.0, 0.0, 0.0];
            gives(grad(loss), normal([5, 2], 0), &expected);
        }
    }
    Ok(())
}
