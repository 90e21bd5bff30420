//! `tenloom run --grad`.

use tenloom::tensor::Kind;
use tenloom::{Array, BoundProgram, Error, Input, Result, grad, run, trace};

use crate::binding::{Language, Signature};

/// A program with the same inputs, whose outputs are the gradients with respect to those that `names` give.
pub(crate) fn gradient(bound: &BoundProgram, names: &[String]) -> Result<BoundProgram> {
    let program = bound.program();
    let refusal = |why: String| Error::custom(format!("--grad: {why}"));
    let types = program.inputs().iter().map(|&input| program.value_type(input));
    let types = types.collect::<Result<Vec<_>, _>>()?;
    let (signature, mut chosen) = (Signature::Program(bound, Language::Tenloom), Vec::new());
    for name in names {
        let number = signature.find(name).map_err(|error| refusal(error.to_string()))?;
        if !types[number].dtype().is_inexact() {
            return Err(refusal(format!("input {name} is {}, and has no gradient", types[number])));
        }
        chosen.push(number);
    }
    let count = program.outputs().len();
    if count != 1 {
        return Err(refusal(format!("the program must have one result, not {count}")));
    }
    let result = program.value_type(program.outputs()[0])?;
    if result.rank() > 0 || result.dtype().kind() != Kind::Float {
        return Err(refusal(format!("the result must be one float of rank 0, not {result}")));
    }
    let inputs = types.iter().zip(bound.bindings().defaults()).map(|(of, default)| {
        let fixed = of.shape().iter().map(|extent| extent.as_constant()?.try_into().ok());
        default.iter().cloned().fold(Input::partial(of.dtype(), fixed), Input::with_default)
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
        let position = |number| free.partition_point(|other| other < number);
        Ok(Vec::from_iter(chosen.iter().map(|number| gradients[position(number)].clone())))
    })
}
