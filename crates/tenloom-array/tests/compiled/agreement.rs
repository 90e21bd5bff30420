//! Random programs, compiled, against the reference backend.

use std::ops::Range;

use tenloom_array::{Array, trace};
use tenloom_program::Input;
use tenloom_reference::ReferenceBackend;
use tenloom_runtime::{InputSignature, Runtime};
use tenloom_tensor::{DType, Domain, Kind, Tensor};

use crate::compare::{Outcome, compare};
use crate::draw::{Draw, Values};
use crate::generator::{Generator, Known};

/// Draws three extents and the number of ops.
pub(crate) type Sizes = fn(&mut Draw) -> ([usize; 3], usize);

/// `TENLOOM_ROUNDS=100` runs a hundred times as many programs.
pub(crate) fn check(runtime: &Runtime, seeds: Range<u64>, sizes: Sizes) {
    let rounds = std::env::var("TENLOOM_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    for seed in seeds.start..seeds.end * rounds {
        let mut draw = Draw::new(seed, DType::F64, 1);
        draw.dtype = draw.pick(&[
            DType::F64,
            DType::F64,
            DType::F32,
            DType::Complex64,
            DType::I16,
            DType::F16,
        ]);
        let (extents, length) = sizes(&mut draw);
        let inputs: Vec<_> = (0..3).map(|number| input(&mut draw, extents, number)).collect();
        let program = |arrays: Vec<Array>| {
            let known = |(array, input): (Array, &(Tensor, f64))| Known { array, bound: input.1 };
            let values = arrays.into_iter().zip(&inputs).map(known).rev().collect();
            Generator {
                draw: Draw::new(!seed, draw.dtype, 1),
                extents,
                values,
                depth: 0,
                is_smooth: false,
            }
            .run(length)
        };
        let tensors: Vec<_> = inputs.iter().map(|input| input.0.clone()).collect();
        let declared = tensors.iter().map(|x| Input::fixed(x.dtype(), x.shape().iter().copied()));
        let bound = trace(declared, program).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let arguments = [&tensors, bound.bindings().constants()].concat();

        let agree = || -> Outcome<()> {
            let expected = Runtime::new(ReferenceBackend).run(bound.program(), &arguments)?;
            let arguments =
                arguments.iter().map(|x| runtime.upload(x)).collect::<Result<Vec<_>, _>>()?;
            let signatures: Vec<_> = arguments.iter().map(InputSignature::of).collect();
            let prepared = runtime.prepare(bound.program(), &signatures)?;
            let mut found = prepared.run(&arguments)?;
            if prepared.outputs().is_ok() && runtime.domain() == Domain::HOST {
                found.extend(prepared.run_views(
                    &arguments.iter().map(Tensor::view).collect::<Result<Vec<_>, _>>()?,
                )?);
            }
            let agreement = found
                .iter()
                .zip(expected.iter().cycle())
                .try_for_each(|(x, y)| compare(&runtime.download(x)?, y, 0.0));
            Ok(agreement.map_err(|failure| format!("{failure}\n{}", prepared.explain()))?)
        };
        agree().unwrap_or_else(|failure| panic!("seed {seed}: {failure}\n{}", bound.program()));
    }
}

/// A tensor with any strides, and the bound of its elements. The first has every extent.
fn input(draw: &mut Draw, extents: [usize; 3], number: usize) -> (Tensor, f64) {
    let axes = if number == 0 { draw.order(3) } else { draw.axes(3) };
    let shape: Vec<_> = axes.iter().map(|&axis| extents[axis]).collect();
    // In a long sum, frequent NaNs would hide everything else.
    let is_long = extents.iter().product::<usize>() > 1000;
    match draw.below(3) {
        0 if !is_long && draw.dtype.kind() != Kind::Complex => {
            (draw.tensor(&shape, Values::Wild), f64::INFINITY)
        }
        _ if matches!(draw.dtype.kind(), Kind::Float | Kind::Complex) => {
            (draw.tensor(&shape, Values::Whole), 4.0)
        }
        _ => (draw.tensor(&shape, Values::Wild), f64::INFINITY),
    }
}
