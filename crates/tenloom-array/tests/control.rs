//! Branches, loops and checks, eagerly and traced.

use tenloom_array::{
    Array, Result, ScanOptions, Tree, check, concatenate, cond, jit, run, s, scan, scan_with,
    trace, while_loop,
};
use tenloom_ops::Direction;
use tenloom_program::Input;
use tenloom_runtime::Runtime;
use tenloom_tensor::DType;

fn vector(elements: &[i64]) -> Array {
    Array::from_vec([elements.len()], elements.into()).unwrap()
}

/// Each way to run a function of a vector: eagerly, compiled for both backends, and with no example.
fn outcomes(function: impl Fn(Array) -> Result<Array> + Copy, x: &[i64]) -> [Result<Array>; 4] {
    let (x, reference) = (vector(x), Runtime::new(tenloom_reference::ReferenceBackend).device());
    let frozen = trace([Input::of_rank(DType::I64, 1)], function)
        .and_then(|program| Ok(run(&program, [&x])?.remove(0)));
    [
        function(x.clone()),
        jit(function).call(x.to(&reference).unwrap()),
        jit(function).call(x),
        frozen,
    ]
}

#[track_caller]
fn gives(function: impl Fn(Array) -> Result<Array> + Copy, x: &[i64], expected: &[i64]) {
    for outcome in outcomes(function, x) {
        assert_eq!(outcome.unwrap().to_vec::<i64>().unwrap(), expected);
    }
}

#[track_caller]
fn fails(function: impl Fn(Array) -> Result<Array> + Copy, x: &[i64], opening: &str) {
    for outcome in outcomes(function, x) {
        let message = outcome.unwrap_err().to_string();
        assert!(message.starts_with(opening), "{message}");
    }
}

#[test]
fn branches_may_give_different_lengths() {
    let function = |x: Array| {
        let chosen =
            cond(&x.sum(..)?.greater(0)?, || concatenate([&x, &x], 0), || x.slice(s![..1]))?;
        chosen.add(chosen.dim(0)?)
    };
    gives(function, &[1, 2], &[5, 6, 5, 6]);
    gives(function, &[1, -2], &[2]);
}

#[test]
fn a_check_fails_only_where_the_program_gets_to_it() {
    let function = |x: Array| {
        let total = x.sum(..)?;
        cond(
            &total.less(0)?,
            || check(&Array::scalar(false)?, "a negative total", &[]),
            || Ok(()),
        )?;
        check(&x.less(10)?, "the total {} has a large part", &[&total]).map(|()| x)
    };
    gives(function, &[1, 2], &[1, 2]);
    fails(function, &[1, -2], "a negative total");
    fails(function, &[1, 20], "the total 21 has a large part");
    fails(|x| x.take(&x, 0), &[0, -3], "take: index -3 is out of range for an axis of extent 2");
}

#[test]
fn a_loop_may_grow_its_state() {
    let collatz = |x: Array| {
        let next = |path: Array| {
            let last = path.slice(s![-1..])?;
            let following =
                tenloom_array::select(&(&last % 2), 3 * &last + 1, last.floor_divide(2)?)?;
            concatenate([path, following], 0)
        };
        while_loop(|path| path.slice(s![-1])?.not_equal(1), next, x)
    };
    gives(collatz, &[6], &[6, 3, 10, 5, 16, 8, 4, 2, 1]);
    gives(collatz, &[2, 1], &[2, 1]);
}

#[test]
fn a_loop_with_a_concrete_state_may_capture_traced_values() {
    let function = |x: Array| {
        let step = |(count, total): (Array, Array)| Ok((count + 1, total + &x));
        let start = (Array::scalar(0_i64)?, Array::full([2], 0_i64)?);
        Ok(while_loop(|(count, _)| count.less(x.max(..)?), step, start)?.1)
    };
    gives(function, &[1, 3], &[3, 9]);
}

#[test]
fn a_step_may_replace_its_state_by_another_input() {
    let inputs = [(); 2].map(|()| Input::of_rank(DType::I64, 1));
    let replace =
        |[a, b]: [Array; 2]| while_loop(|x: &Array| x.sum(..)?.less(5), |_| Ok(b.clone()), a);
    let outputs = run(&trace(inputs, replace).unwrap(), [vector(&[1]), vector(&[2, 3])]).unwrap();
    assert_eq!(outputs[0].to_vec::<i64>().unwrap(), [2, 3]);
}

#[test]
fn scans_run_either_way_and_at_any_length() {
    let sums = |direction| {
        move |x: Array| {
            let step = |total: Array, row: Array| Ok((&total + row, total.broadcast_to([2])?));
            let (total, before) = scan_with(
                step,
                Array::scalar(0_i64)?,
                x,
                ScanOptions::default().direction(direction),
            )?;
            concatenate([before.sum(1)?, total.ravel()?], 0)
        }
    };
    gives(sums(Direction::Ascending), &[1, 2, 4], &[0, 2, 6, 7]);
    gives(sums(Direction::Descending), &[1, 2, 4], &[12, 8, 0, 7]);
    gives(sums(Direction::Ascending), &[], &[0]);
}

#[test]
fn scans_nest() {
    let function = |x: Array| {
        let twice_per_element = |total: Array, row: Array| {
            let options = ScanOptions::default().length(x.dim(0)?);
            scan_with(|total: Array, ()| Ok((total + &row, ())), total, (), options)
        };
        Ok(scan(twice_per_element, x.clone(), x.clone())?.0)
    };
    gives(function, &[1, 2], &[7, 8]);
}

#[test]
fn misuse_is_named_alike_in_every_mode() {
    fn forever<T: Tree>(_: &T) -> Result<Array> {
        Array::scalar(true)
    }
    fails(
        |x| while_loop(forever, |x| x.divide(2), x),
        &[1],
        "while_loop: the states before and after a step must agree",
    );
    fails(
        |x| cond(&x.greater(0)?, || x.exp(), || x.sin()),
        &[1],
        "cond: the condition must have rank 0",
    );
    fails(
        |x| cond(&x.sum(..)?, || x.exp(), || x.sin()),
        &[1],
        "cond: the condition must be bool, not i64",
    );
    fails(
        |x| Ok(scan(|x: Array, ()| Ok((x, ())), x, ())?.0),
        &[1],
        "scan: there must be a sequence, or a length",
    );
    fails(|x| while_loop(forever, |x| x.sum(1), x), &[1], "sum: axis 1 is out of range for rank 1");
}

#[test]
fn branches_that_agree_in_their_examples_give_a_known_size() -> Result<()> {
    let choose = jit(|[x, y]: [Array; 2]| {
        let step =
            |(), row: Array| Ok(((), cond(&row.equal(0)?, || Ok(x.clone()), || Ok(y.clone()))?));
        Ok(scan(step, (), Array::arange(2)?)?.1)
    });
    let rows = choose.call([Array::zeros([2])?, Array::ones([2])?])?;
    assert_eq!(rows.to_vec::<f64>()?, [0.0, 0.0, 1.0, 1.0]);
    Ok(())
}
