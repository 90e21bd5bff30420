//! `tenloom run --grad`.

use tenloom::tensor::Kind;
use tenloom::{Array, BoundProgram, Error, Input, Result, grad, run, trace};

use crate::binding::Signature;

/// A program with the same inputs, whose outputs are the gradients with respect to those that `names` give.
pub(crate) fn gradient(bound: &BoundProgram, names: &[String]) -> Result<BoundProgram> {
    let (program, refusal) =
        (bound.program(), |why: String| Err(Error::custom(format!("--grad: {why}"))));
    let types = program
        .inputs()
        .iter()
        .map(|&input| program.value_type(input))
        .collect::<Result<Vec<_>, _>>()?;
    let (signature, mut chosen) = (Signature::Program(bound), Vec::new());
    for name in names {
        let number = match signature.find(name) {
            Ok(number) => number,
            Err(error) => return refusal(error.to_string()),
        };
        if !types[number].dtype().is_inexact() {
            return refusal(format!("input {name} is {}, and has no gradient", types[number]));
        }
        chosen.push(number);
    }
    if program.outputs().len() != 1 {
        return refusal(format!(
            "the program must have one result, not {}",
            program.outputs().len()
        ));
    }
    let result = program.value_type(program.outputs()[0])?;
    if result.rank() > 0 || result.dtype().kind() != Kind::Float {
        return refusal(format!("the result must be one float of rank 0, not {result}"));
    }
    let inputs = types.iter().zip(bound.bindings().defaults()).map(|(of, default)| {
        let input = Input::partial(
            of.dtype(),
            of.shape().iter().map(|extent| extent.as_constant()?.try_into().ok()),
        );
        default.iter().cloned().fold(input, Input::with_default)
    });
    trace(inputs, |inputs: Vec<Array>| {
        for (number, input) in inputs.iter().enumerate() {
            signature.label(number).map(|label| input.clone().label(label)).transpose()?;
        }
        let free = Vec::from_iter((0..inputs.len()).filter(|number| chosen.contains(number)));
        let result = |values: Vec<Array>| {
            let mut inputs = inputs.clone();
            free.iter().zip(values).for_each(|(&number, value)| inputs[number] = value);
            Ok(run(bound, inputs)?.remove(0))
        };
        let gradients = grad(result)(free.iter().map(|&number| inputs[number].clone()).collect())?;
        Ok(Vec::from_iter(
            chosen
                .iter()
                .map(|number| gradients[free.partition_point(|other| other < number)].clone()),
        ))
    })
}
