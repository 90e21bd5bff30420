//! Rewrites that only large programs get, beside the same functions on the reference backend.

use tenloom_array::{Array, NewAxis, Result, grad, jit, keepdims, s, stack, trace};
use tenloom_program::Input;
use tenloom_reference::ReferenceBackend;
use tenloom_runtime::Runtime;
use tenloom_tensor::DType;

use crate::compare::compare;

/// Checks a function of small whole numbers, whose sums are exact in any order. Gives its schedule.
fn checked(function: impl Fn(Array) -> Result<Array>, shape: &[usize]) -> Result<String> {
    let x = (Array::uniform(shape, DType::F64, 3)? * 9.0).floor()? - 4.0;
    let bound = trace([Input::fixed(DType::F64, shape.iter().copied())], |x: Vec<Array>| {
        Ok(vec![function(x[0].clone())?])
    })?;
    let arguments = [&[x.to_tensor()?], bound.bindings().constants()].concat();
    let expected = Runtime::new(ReferenceBackend).run(bound.program(), &arguments)?;
    let compiled = jit(function);
    compare(&compiled.call(x.clone())?.to_tensor()?, &expected[0], 0.0).unwrap();
    Ok(compiled.explain(x)?.schedules[0].to_string())
}

#[test]
fn sums_over_pairs_of_points_store_no_distances() -> Result<()> {
    let schedule = checked(
        |x| (x.slice(s![.., NewAxis])? - &x).pow(2)?.sum(-1)?.minimum(20)?.sum(1),
        &[150, 3],
    )?;
    assert!(!schedule.contains("x 22500"), "{schedule}");
    Ok(())
}

#[test]
fn cross_products_are_one_loop() -> Result<()> {
    let cross = |x: Array| {
        let part = |side: isize, axis: isize| x.slice(s![side, .., axis % 3]);
        let component =
            |i: isize| Ok(part(0, i + 1)? * part(1, i + 2)? - part(0, i + 2)? * part(1, i + 1)?);
        stack([0, 1, 2].map(component).into_iter().collect::<Result<Vec<_>>>()?, 1)
    };
    let schedule = checked(cross, &[2, 2000, 3])?;
    assert!(!schedule.contains("scratch"), "{schedule}");
    Ok(())
}

#[test]
fn differences_between_neighbours_are_not_stored() -> Result<()> {
    let energy = |x: Array| (x.slice(s![1..])? - x.slice(s![..-1])?).pow(2)?.sum(..);
    let schedule = checked(grad(energy), &[300, 250])?;
    assert!(!schedule.contains("scratch f64 x 74750"), "{schedule}");
    Ok(())
}

#[test]
fn a_sum_over_rows_joins_their_blocks() -> Result<()> {
    let schedule = checked(|x| ((&x - x.max(keepdims(1))?) * &x).sum(0), &[701, 200])?;
    assert!(schedule.contains("rows in blocks") && !schedule.contains("\nfused(sub"), "{schedule}");
    Ok(())
}

#[test]
fn only_the_wanted_end_of_a_sort_is_found() -> Result<()> {
    // Dividing turns the zeros into NaN.
    let positions = checked(|x| x.argsort(1)?.slice(s![.., ..5]), &[3, 700])?;
    for schedule in [positions, checked(|x| (&x / &x * &x).sort(1)?.slice(s![.., ..5]), &[3, 700])?]
    {
        assert!(!schedule.contains("i64[3, 700]"), "{schedule}");
    }
    checked(|x| (&x / &x * &x).argsort(0)?.slice(s![-4..]), &[700, 3]).map(drop)
}
