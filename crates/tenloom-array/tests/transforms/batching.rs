//! `vmap` with chosen axes, control flow, checks and run-time extents.

use std::cell::Cell;

use tenloom_array::{
    Array, VmapOptions, check, check_gradients, concatenate, cond, einsum, grad, jit, truncate,
    vmap, vmap_with, while_loop,
};

use crate::{assert_close, fails, gives, normal, scalar, vector};

#[test]
fn axes_are_chosen_for_each_array() {
    let (a, x) = (normal([2, 3], 1), normal([3, 4], 2));
    let options = VmapOptions::default().in_axes([None, Some(-1)]).out_axes([1, 0]);
    let (products, shared) =
        vmap_with(|(a, x): (Array, Array)| Ok((a.matmul(&x)?, a)), options)((a.clone(), x.clone()))
            .unwrap();
    assert_close(&products, &a.matmul(&x).unwrap());
    assert_close(&shared, &a.broadcast_to([4, 2, 3]).unwrap());

    let pairs =
        vmap(|u: Array| vmap(|v: Array| (&u * v).sum(..))(x.clone()))(normal([5, 4], 3)).unwrap();
    assert_close(&pairs, &einsum("ik,jk->ij", [normal([5, 4], 3), x]).unwrap());
}

#[test]
fn one_trace_serves_every_number_of_examples() {
    let traces = Cell::new(0);
    let slopes = jit(vmap(grad(|x: Array| {
        traces.set(traces.get() + 1);
        x.sum_of_squares(..)
    })));
    for shape in [[2, 3], [5, 2], [0, 4]] {
        assert_close(&slopes.call(normal(shape, 0)).unwrap(), &(normal(shape, 0) * 2));
    }
    assert_eq!(traces.get(), 1);
}

#[test]
fn each_example_takes_its_own_path() {
    let log_or_zero = |x: Array| {
        let guarded = || {
            check(&x.greater(0)?, "the branch is not this example's", &[]).and_then(|()| x.log())
        };
        Ok(cond(&x.greater(0)?, guarded, || Ok(scalar(0.0)))?
            + cond(&x.greater(0)?, || x.sqrt(), || Ok(-&x))?)
    };
    gives(vmap(log_or_zero), vector(&[1.0, -2.0]), &[1.0, 2.0]);
    gives(grad(|x| vmap(log_or_zero)(x)?.sum(..)), vector(&[1.0, -2.0]), &[1.5, -1.0]);

    let doublings = |x: Array| {
        Ok(while_loop(
            |(x, _): &(Array, Array)| x.less(10),
            |(x, n)| Ok((x * 2, n + 1)),
            (x, scalar(0.0)),
        )?
        .1)
    };
    gives(vmap(doublings), vector(&[1.0, 20.0, 6.0]), &[4.0, 0.0, 1.0]);
    gives(vmap(doublings), vector(&[]), &[]);
}

#[test]
fn a_check_shows_the_first_example_that_fails() {
    let checked = vmap(|x: Array| check(&x.greater(0)?, "{} is not positive", &[&x]).map(|()| x));
    gives(&checked, vector(&[1.0, 2.0]), &[1.0, 2.0]);
    gives(&checked, vector(&[]), &[]);
    fails(checked(vector(&[1.0, -2.5, -3.5])), "-2.5 is not positive");
}

#[test]
fn run_time_extents_are_padded_to_the_largest() {
    let head = |x: Array| {
        let [kept] = truncate([(&x, 0)], &x.greater(0)?.sum(..)?)?;
        Ok((kept.cos()?, kept.dim(0)?.to_array()?, kept.mean(..)?))
    };
    let x = Array::from_vec([2, 4], vec![1.0, -1.0, -1.0, -1.0, 2.0, 4.0, -1.0, -1.0]).unwrap();
    gives(|x| Ok(vmap(head)(x)?.0), x.clone(), &[1_f64.cos(), 0.0, 2_f64.cos(), 4_f64.cos()]);
    gives(|x| Ok(vmap(head)(x)?.1), x.clone(), &[1.0, 2.0]);
    gives(|x| Ok(vmap(head)(x)?.2), x.clone(), &[1.0, 3.0]);
    check_gradients(vmap(head), x).unwrap();

    let grown = |x: Array| {
        while_loop(|y: &Array| y.sum(..)?.less(4), |y| concatenate([&y, &y], 0), x.reshape([1])?)
    };
    gives(vmap(grown), vector(&[2.0, 1.0]), &[2.0, 2.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0]);
}

#[test]
fn misuse_is_named() {
    let add = |[x, y]: [Array; 2]| x.add(y);
    fails(
        vmap(add)([normal([2], 0), normal([3], 0)]),
        "vmap: the arrays must have one number of examples; given [2] and [3]",
    );
    fails(
        vmap(add)([normal([2], 0), scalar(1.0)]),
        "vmap: array 1 of the argument has no axis of examples",
    );
    let with = |options| vmap_with(add, options)([normal([2], 0), normal([2], 0)]);
    fails(with(VmapOptions::default().in_axes([Some(0); 3])), "one of `in_axes` for each array");
    fails(with(VmapOptions::default().in_axes([None::<i32>])), "must have an axis of examples");
    fails(with(VmapOptions::default().out_axes([1])), "axis 1 is out of range");
}
