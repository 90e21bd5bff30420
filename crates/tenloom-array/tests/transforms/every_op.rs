//! Every op and random programs: derivatives against finite differences, and batches against a loop.

use tenloom_array::{
    Array, GradientCheckOptions, Result, VmapOptions, check_gradients_with, grad, jit, run, stack,
    trace, vmap_with,
};
use tenloom_ops::{Mode, Op};
use tenloom_program::{BoundProgram, Input};
use tenloom_tensor::{DType, Element, Kind, Tensor};

use crate::compare::{Outcome, compare};
use crate::draw::{Draw, Triple, Values};
use crate::generator::{Generator, Known};
use crate::table::{Case, is_linalg, row};

/// `TENLOOM_ROUNDS=100` draws a hundred times as many.
fn seeds(count: u64) -> std::ops::Range<u64> {
    0..count * std::env::var("TENLOOM_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap())
}

fn for_each_case(dtypes: &[DType], count: u64, check: impl Fn(&Case, &mut Draw) -> Outcome<()>) {
    // The ops of linear algebra need suitable matrices, and have a table of their own in tenloom-linalg.
    for (number, info) in Op::catalog().enumerate().filter(|(_, info)| !is_linalg(info.name)) {
        for &dtype in dtypes.iter().filter(|&&dtype| info.accepts.contains(dtype)) {
            for seed in seeds(count) {
                let mut draw =
                    Draw::new(seed << 32 | (number as u64) << 8 | dtype.size() as u64, dtype, 1);
                let case = row(info.name, &mut draw).unwrap();
                check(&case, &mut draw).unwrap_or_else(|failure| {
                    panic!("{:?} on {:?}, seed {seed}: {failure}", case.op, case.operands)
                });
            }
        }
    }
}

/// Floats that are distinct, and in the op's domain.
fn smooth(x: &Tensor, op: &str, draw: &mut Draw) -> Result<Array> {
    if !x.dtype().is_inexact() {
        return Ok(x.clone().into());
    }
    let values = Array::normal(x.shape(), x.dtype(), draw.below(1 << 40) as u64)?;
    let needs_positive =
        matches!(op, "log" | "log1p" | "sqrt" | "rsqrt" | "pow") && x.dtype().kind() == Kind::Float;
    match op {
        // A small divisor puts the jumps closer together than the step of a difference.
        "rem" => values.add(values.sign()? * 0.2),
        _ if needs_positive => values.abs()?.add(0.2),
        _ => Ok(values),
    }
}

#[test]
fn every_op_has_its_derivatives_to_second_order() {
    for_each_case(&[DType::F64, DType::Complex64], 3, |case, draw| {
        let x = case
            .operands
            .iter()
            .map(|x| smooth(x, case.op.name(), draw))
            .collect::<Result<Vec<_>>>()?;
        // These have no derivative, or not that of their values.
        if !x.iter().any(|x| x.dtype().is_inexact())
            || matches!(case.op, Op::Check { .. } | Op::StopGradient)
            || matches!(case.op, Op::Reduce { op, .. } if op.is_statistic() && case.operands[0].layout().is_empty())
        {
            return Ok(());
        }
        let options = if case.op == Op::While {
            GradientCheckOptions::default().only(Mode::Forward)
        } else {
            GradientCheckOptions::default()
        };
        let program = case.trace()?;
        // A caller-defined type has no zero to be its derivative, so such arrays stay outside.
        let number = |x: &Array| (x.dtype() != Triple::DTYPE).then(|| x.clone());
        let function = |numbers: Vec<Option<Array>>| {
            let results = run(
                &program,
                numbers.iter().zip(&x).map(|(given, x)| given.as_ref().unwrap_or(x)),
            )?;
            Ok(Vec::from_iter(results.iter().filter_map(number)))
        };
        Ok(check_gradients_with(function, x.iter().map(number).collect(), options)?)
    });
}

#[test]
fn every_op_is_batched_as_a_loop_would() {
    for_each_case(
        &[DType::F64, DType::Complex32, DType::I16, DType::Bool, Triple::DTYPE],
        6,
        |case, draw| {
            let redraw = |x: &Tensor, draw: &mut Draw| match x.dtype().kind() {
                _ if matches!(case.op, Op::Check { .. }) => x.clone(),
                Kind::Signed | Kind::Unsigned => {
                    draw.tensor_of(x.dtype(), x.shape(), Values::Indices)
                }
                _ => draw.tensor_of(x.dtype(), x.shape(), Values::Summable),
            };
            let is_ragged = matches!(case.op, Op::Truncate { .. } | Op::Cond);
            batch_agrees(&case.trace()?, &case.operands, redraw, draw, case.ulps, is_ragged)
        },
    );
}

/// Some inputs, at least one, get new values for each example. A ragged result is padded with zeros.
fn batch_agrees(
    program: &BoundProgram,
    inputs: &[Tensor],
    redraw: impl Fn(&Tensor, &mut Draw) -> Tensor,
    draw: &mut Draw,
    ulps: f64,
    is_ragged: bool,
) -> Outcome<()> {
    if inputs.is_empty() {
        return Ok(());
    }
    let (count, sure) = (1 + draw.below(3), draw.below(inputs.len()));
    let (mut examples, mut arguments, mut axes) = (vec![Vec::new(); count], Vec::new(), Vec::new());
    for (number, x) in inputs.iter().enumerate() {
        let axis = (number == sure || draw.below(2) == 0).then(|| draw.below(x.rank() + 1));
        let mut each = Vec::from_iter((0..count).map(|_| Array::from(redraw(x, draw))));
        if axis.is_none() {
            each = vec![each[0].clone(); count];
        }
        arguments.push(axis.map_or(Ok(each[0].clone()), |axis| stack(&each, axis))?);
        axes.push(axis);
        examples.iter_mut().zip(each).for_each(|(example, x)| example.push(x));
    }
    let batched = vmap_with(|x: Vec<Array>| run(program, x), VmapOptions::default().in_axes(axes));
    let looped = examples.iter().map(|example| run(program, example)).collect::<Result<Vec<_>>>();
    for found in [batched(arguments.clone()), jit(&batched).call(arguments)] {
        let (found, looped) = match (found, &looped) {
            (Err(error), Err(expected)) if error.to_string() == expected.to_string() => continue,
            (found, Err(expected)) => return Err(format!("gave {found:?}, not {expected}").into()),
            (found, Ok(looped)) => (found?, looped),
        };
        for (number, found) in found.iter().enumerate() {
            let mut each = Vec::from_iter(looped.iter().map(|results| results[number].clone()));
            for axis in (0..each[0].rank()).filter(|_| is_ragged) {
                let largest = each.iter().map(|y| y.shape().unwrap()[axis]).max().unwrap();
                each = each.iter().map(|y| y.pad_to(largest, axis)).collect::<Result<_>>()?;
            }
            compare(&found.to_tensor()?, &stack(each, 0)?.to_tensor()?, ulps)?;
        }
    }
    Ok(())
}

fn random_program(seed: u64, is_smooth: bool) -> (BoundProgram, Vec<Tensor>, Draw) {
    let mut draw = Draw::new(seed, DType::F64, 1);
    draw.dtype = draw.pick(&[DType::F64, DType::F64, DType::Complex64]);
    let (extents, length) = ([(); 3].map(|()| draw.extent()), 1 + draw.below(16));
    let axes = [draw.order(3), draw.axes(3), draw.axes(3)];
    let inputs = axes.map(|axes| {
        draw.tensor(&Vec::from_iter(axes.iter().map(|&axis| extents[axis])), Values::Whole)
    });
    let program = |arrays: Vec<Array>| {
        let values = arrays.into_iter().rev().map(|array| Known { array, bound: 4.0 }).collect();
        Generator { draw: Draw::new(!seed, draw.dtype, 1), extents, values, depth: 0, is_smooth }
            .run(length)
    };
    let declared = inputs.iter().map(|x| Input::fixed(x.dtype(), x.shape().iter().copied()));
    (trace(declared, program).unwrap(), inputs.into(), draw)
}

#[test]
fn random_programs_have_their_derivatives_to_second_order() {
    for seed in seeds(50) {
        let (program, inputs, mut draw) = random_program(seed, true);
        let x =
            inputs.iter().map(|x| smooth(x, "", &mut draw)).collect::<Result<Vec<_>>>().unwrap();
        let outcome = check_gradients_with(
            |x: Vec<Array>| run(&program, x),
            x,
            GradientCheckOptions::default(),
        );
        outcome.unwrap_or_else(|failure| panic!("seed {seed}: {failure}\n{}", program.program()));
    }
}

#[test]
fn random_programs_are_batched_as_a_loop_would() {
    for seed in seeds(150) {
        let (program, inputs, mut draw) = random_program(seed, false);
        let outcome = batch_agrees(
            &program,
            &inputs,
            |x, draw| draw.tensor(x.shape(), Values::Whole),
            &mut draw,
            0.0,
            false,
        );
        outcome.unwrap_or_else(|failure| panic!("seed {seed}: {failure}\n{}", program.program()));
    }
}

/// This batches what the backward passes are made of, and differentiates what batching is.
#[test]
fn batched_gradients_of_random_programs_are_the_gradients_of_their_batches() {
    for seed in seeds(40) {
        let (program, inputs, mut draw) = random_program(seed, true);
        let loss =
            |x: Vec<Array>| run(&program, x)?[0].astype(DType::Complex64)?.sum_of_squares(..);
        let mut agree = || -> Result<()> {
            let mut example =
                || inputs.iter().map(|x| smooth(x, "", &mut draw)).collect::<Result<Vec<_>>>();
            let examples = [example()?, example()?];
            let stacked = |[a, b]: &[Vec<Array>; 2]| {
                a.iter().zip(b).map(|(a, b)| stack([a, b], 0)).collect::<Result<Vec<_>>>()
            };
            let expected =
                stacked(&[grad(loss)(examples[0].clone())?, grad(loss)(examples[1].clone())?])?;
            let inside = tenloom_array::vmap(grad(loss))(stacked(&examples)?)?;
            let outside =
                jit(grad(|x| tenloom_array::vmap(loss)(x)?.sum(..))).call(stacked(&examples)?)?;
            for (found, expected) in inside.iter().chain(&outside).zip(expected.iter().cycle()) {
                let (gap, size): (f64, f64) =
                    ((found - expected).norm(..)?.item()?, expected.norm(..)?.item()?);
                assert!(
                    gap <= 1e-11 * size.max(1.0),
                    "seed {seed}: {found} is not {expected}\n{}",
                    program.program()
                );
            }
            Ok(())
        };
        agree().unwrap_or_else(|failure| panic!("seed {seed}: {failure}\n{}", program.program()));
    }
}
