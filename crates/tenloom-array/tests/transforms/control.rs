//! Derivatives through branches, loops and checkpoints.

use tenloom_array::{
    Array, Result, ScanOptions, check, check_gradients, checkpoint, concatenate, cond, grad, jit,
    jvp, s, scan, scan_with, truncate, vmap, while_loop,
};
use tenloom_ops::Direction;

use crate::{assert_close, fails, gives, normal, scalar, vector};

/// Under `jit` no value can be read, so that a `cond` is recorded.
#[track_caller]
fn is_smooth(function: impl Fn(Vec<Array>) -> Result<Array>, at: &[Array]) {
    check_gradients(jit(function).as_fn(), at.to_vec()).unwrap();
}

#[test]
fn scans_with_carries_rows_captures_and_outputs() {
    for direction in [Direction::Ascending, Direction::Descending] {
        let recurrent = |x: Vec<Array>| {
            let step = |(state, count): (Array, Array), row: Array| {
                let next = (x[1].matmul(&state)? + &row * &count).tanh()?;
                let chosen = cond(
                    &row.sum(..)?.greater(0)?,
                    || x[1].sum(0)?.multiply(&next),
                    || state.sin(),
                )?;
                Ok(((next, count + 1), chosen))
            };
            let ((last, _), all) = scan_with(
                step,
                (x[0].clone(), Array::scalar(0)?),
                x[2].clone(),
                ScanOptions::default().direction(direction),
            )?;
            Ok(all.sum(0)? * last)
        };
        for length in [0, 1, 5] {
            is_smooth(recurrent, &[normal([3], 1), normal([3, 3], 2), normal([length, 3], 3)]);
        }
    }
}

#[test]
fn a_tangent_reaches_carries_that_start_without_one() {
    let shift = |x: Array| {
        let step = |[a, b, c]: [Array; 3], ()| Ok(([&x * a.cos()?, &a * 2, b.exp()? + c], ()));
        Ok(scan_with(step, [0.0; 3].map(scalar), (), ScanOptions::default().length(4))?.0[2]
            .clone())
    };
    check_gradients(shift, scalar(0.3)).unwrap();
}

#[test]
fn carries_may_grow_and_shrink() {
    let breathing = |x: Vec<Array>| {
        let step = |state: Array, row: Array| {
            let longer = concatenate([state.sin()?, &row * &x[0].sum(..)?], 0)?;
            let [kept] = truncate([(&longer, 0)], &(row.greater(0)?.sum(..)? * 2 + 1))?;
            Ok((kept.cumsum(0)?, longer.sum_of_squares(..)?))
        };
        let (last, sizes) = scan(step, x[0].clone(), x[1].clone())?;
        Ok(last * sizes.sum(..)?)
    };
    is_smooth(breathing, &[normal([1], 1), normal([5, 3], 2)]);
}

#[test]
fn a_while_loop_has_forward_derivatives_only() {
    let root = |a: Array| {
        while_loop(
            |x: &Array| (x * x - &a).abs()?.greater(1e-14),
            |x| Ok((&a / &x + x) / 2),
            scalar(1.0),
        )
    };
    gives(|a| Ok(jvp(root)((a, scalar(1.0)))?.1), scalar(4.0), &[0.25]);
    gives(grad(root), scalar(4.0), &[0.25]);
    check_gradients(root, scalar(2.0)).unwrap();
    gives(vmap(grad(root)), Array::from_vec([2], vec![4.0, 100.0]).unwrap(), &[0.25, 0.05]);
    // No step at all, a state that grows, and a loop within a loop.
    let doubled = |x: Array| {
        while_loop(|x: &Array| x.sum(..)?.less(10), |x| concatenate([&x, &(&x * &x)], 0), x)?
            .sum(..)
    };
    gives(grad(doubled), Array::from_vec([1], vec![11.0]).unwrap(), &[1.0]);
    gives(grad(doubled), Array::from_vec([1], vec![2.0]).unwrap(), &[1.0 + 2.0 * 4.0 + 32.0]);
    let nested = |x: Array| while_loop(|x: &Array| x.greater(2.5), root, x);
    gives(grad(nested), scalar(16.0), &[0.25 / 8.0]);
    // A loop that no gradient passes through is no obstacle.
    gives(
        grad(|x: Array| Ok(root(tenloom_array::stop_gradient(x.clone())?)? * x)),
        scalar(4.0),
        &[2.0],
    );
}

#[test]
fn checks_still_fail_the_call() {
    let guarded = checkpoint(|x: Array| {
        check(&x.greater(0)?, "{} is not positive", &[&x]).and_then(|()| x.log())
    });
    gives(grad(&guarded), scalar(4.0), &[0.25]);
    fails(grad(&guarded)(scalar(-1.0)), "is not positive");
}

#[test]
fn checkpoints_lower_the_peak_of_a_long_scan() {
    let (weights, x) = (normal([32, 32], 1) / 6, normal([8, 32], 2));
    let layers = |x: Array| (0..4).try_fold(x, |x, _| x.matmul(&weights)?.tanh());
    let repeated = |step: &dyn Fn(Array) -> Result<Array>, count: usize, x: Array| {
        Ok(scan_with(|x, ()| Ok((step(x)?, ())), x, (), ScanOptions::default().length(count))?.0)
    };
    let losses: [&dyn Fn(Array) -> Result<Array>; 3] = [
        &|x| repeated(&layers, 100, x)?.sum(..),
        &|x| repeated(&checkpoint(layers), 100, x)?.sum(..),
        &|x| repeated(&checkpoint(|x| repeated(&checkpoint(layers), 10, x)), 10, x)?.sum(..),
    ];
    let gradients = losses.map(|loss| jit(grad(loss)));
    let [plain, of_steps, nested] =
        gradients.each_ref().map(|gradient| gradient.explain(x.clone()).unwrap().peak_bytes);
    assert!(3 * of_steps < plain && 3 * nested < of_steps, "{plain}, {of_steps}, {nested}");
    let expected = gradients[0].call(x.clone()).unwrap();
    gradients[1..]
        .iter()
        .for_each(|gradient| assert_close(&gradient.call(x.clone()).unwrap(), &expected));
}

#[test]
fn a_loop_over_elements_keeps_no_copies_of_its_arrays() {
    let recurrence = |x: Array| {
        let step = |y: Array, i: Array| {
            let next = y.dynamic_slice([&i], [1])?.sin()? * x.dynamic_slice([&i], [1])?;
            Ok((y.dynamic_update_slice([i + 1], &next)?, ()))
        };
        scan(step, x.clone(), Array::arange(x.dim(0)? - 1)?)?.0.sum(..)
    };
    check_gradients(recurrence, normal([6], 0)).unwrap();
    let peak = jit(grad(recurrence)).explain(normal([2000], 0)).unwrap().peak_bytes;
    assert!(peak < 16 * 8 * 2000, "{peak}");
}

#[test]
fn a_gradient_has_the_shape_of_what_was_truncated() {
    let head = |x: Array| {
        truncate([(&x, 0)], &x.greater(0)?.sum(..)?)?[0].flip(0)?.slice(s![..2])?.prod(..)
    };
    gives(grad(head), vector(&[2.0, 3.0, 5.0, -1.0]), &[0.0, 5.0, 3.0, 0.0]);
}

#[test]
fn a_carry_that_the_result_does_not_need_is_not_differentiated() {
    let halved = |q| while_loop(|q: &Array| q.greater(1), |q| q.divide(2), q);
    let step = |[p, q]: [Array; 2], ()| Ok(([p * 3, halved(q)?], ()));
    let first = |x: Array| {
        Ok(scan_with(step, [x.clone(), x], (), ScanOptions::default().length(2))?.0[0].clone())
    };
    gives(grad(first), scalar(5.0), &[9.0]);
}
