//! Sorts whose comparator is not read as keys, and those that tenloom exported.

use tenloom_array::{Array, Result, grad, jit, run, trace};
use tenloom_ops::{Direction, Op};
use tenloom_program::{BoundProgram, Input};
use tenloom_stablehlo::{export, import};
use tenloom_tensor::DType;

use crate::{draws, numbers, results, tensor};

/// Sorts keys and their positions by the sign of the keys' difference.
fn by_difference(shape: &[usize], axis: usize, direction: &str) -> String {
    let (of, one) = (tensor(shape, "f64"), "tensor<f64>");
    format!(
        "func.func @main(%x: {of}) -> ({of}, {of}) {{
           %i = stablehlo.iota dim = {axis} : {of}
           %y:2 = \"stablehlo.sort\"(%x, %i) ({{
           ^bb0(%a: {one}, %b: {one}, %m: {one}, %n: {one}):
             %zero = stablehlo.constant dense<0.0> : {one}
             %difference = stablehlo.subtract %a, %b : {one}
             %before = stablehlo.compare {direction}, %difference, %zero : ({one}, {one}) -> tensor<i1>
             stablehlo.return %before : tensor<i1>
           }}) {{dimension = {axis} : i64, is_stable = true}} : ({of}, {of}) -> ({of}, {of})
           return %y#0, %y#1 : {of}, {of}
         }}"
    )
}

#[test]
fn any_comparator_sorts_stably() -> Result<()> {
    for (length, direction) in
        [0, 1, 2, 3, 5, 8, 13, 17, 100, 257].into_iter().zip(["LT", "LE", "GT"].iter().cycle())
    {
        let shape = [2, length, 3];
        let x = draws(6 * length, 1.0 + length as f64 / 3.0, length as i64);
        let found =
            results(&by_difference(&shape, 1, direction), &[Array::from_vec(shape, x.clone())?]);
        for lane in 0..6 {
            let at = |position: usize| (lane / 3 * length + position) * 3 + lane % 3;
            let mut order = Vec::from_iter(0..length);
            order.sort_by_key(|&position| {
                x[at(position)] as i64 * if *direction == "GT" { -1 } else { 1 }
            });
            for (place, position) in order.into_iter().enumerate() {
                assert_eq!(
                    [found[0][at(place)], found[1][at(place)]],
                    [x[at(position)], position as f64]
                );
            }
        }
    }
    Ok(())
}

#[test]
fn a_comparator_that_is_no_order_loses_no_element() -> Result<()> {
    let x =
        Vec::from_iter(draws(37, 4.0, 0).into_iter().map(|x| if x == 0.0 { f64::NAN } else { x }));
    let mut positions =
        results(&by_difference(&[37], 0, "LT"), &[Array::from_vec([37], x)?]).remove(1);
    positions.sort_by(f64::total_cmp);
    assert_eq!(positions, Vec::from_iter((0..37).map(f64::from)));
    Ok(())
}

#[test]
fn any_comparator_takes_linear_memory_and_has_a_gradient() -> Result<()> {
    let long = import(&by_difference(&[16_000], 0, "LT")).unwrap();
    let explanation = jit(|x: Array| run(&long, [x])).explain(Array::ones([16_000])?)?;
    assert!(explanation.peak_bytes < 32 * 8 * 16_000, "{}", explanation.peak_bytes);

    let short = import(&by_difference(&[3], 0, "LT")).unwrap();
    let weights = Array::from_vec([3], vec![1.0, 10.0, 100.0])?;
    let weighted = |x: Array| (&run(&short, [x])?[0] * &weights).sum(..);
    assert_eq!(
        numbers(&grad(weighted)(Array::from_vec([3], vec![7.0, 9.0, 8.0])?)?),
        [1.0, 100.0, 10.0]
    );
    Ok(())
}

#[test]
fn an_exported_sort_comes_back_as_one_sort() -> Result<()> {
    let sorts = |bound: &BoundProgram| {
        let ops = bound.program().instructions().iter().map(|step| step.op().clone());
        Vec::from_iter(ops.filter(|op| matches!(op, Op::Sort { .. } | Op::Scan { .. })))
    };
    for direction in [Direction::Ascending, Direction::Descending] {
        for dtype in [DType::Bool, DType::U8, DType::F16, DType::F64, DType::Complex32] {
            let input = || [Input::fixed(dtype, [9])];
            let mut two_keys = tenloom_program::TraceContext::new();
            let operands = [dtype, DType::F32, DType::I32]
                .map(|dtype| two_keys.input(Input::fixed(dtype, [9])).unwrap());
            let sorted = two_keys.apply(Op::Sort { axis: 0, keys: 2, direction }, &operands)?;
            for (bound, keys) in [
                (trace(input(), |x: Array| x.sort_with(0, direction))?, 1),
                (trace(input(), |x: Array| x.argsort_with(0, direction))?, 1),
                (two_keys.freeze(&sorted)?, 2),
            ] {
                let text = export(&bound, &vec![&[9][..]; bound.program().inputs().len()]).unwrap();
                assert_eq!(
                    sorts(&import(&text).unwrap()),
                    [Op::Sort { axis: 0, keys, direction }],
                    "{text}"
                );
            }
        }
    }
    Ok(())
}
