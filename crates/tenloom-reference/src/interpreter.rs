//! Running a program instruction by instruction.

use std::collections::HashMap;

use tenloom_ops::{Direction, Op, ValueType};
use tenloom_program::{Body, Instruction, Program, Sizes, Value};
use tenloom_runtime::Result;
use tenloom_tensor::{Scalar, Tensor};

use crate::elements::{assemble, rearrange, value};
use crate::ops;

pub(crate) fn run(
    program: &Program,
    arguments: &[Tensor],
    sizes: &mut Sizes,
) -> Result<Vec<Tensor>> {
    let values = program.arguments().zip(arguments.iter().cloned()).collect();
    let mut frame = Frame { program, values, sizes };
    for instruction in program.instructions() {
        let results = frame.execute(instruction)?;
        frame.sizes.define(program, instruction, &results)?;
        frame.values.extend(instruction.results().zip(results));
    }
    Ok(frame.tensors(program.outputs()))
}

struct Frame<'a> {
    program: &'a Program,
    values: HashMap<Value, Tensor>,
    sizes: &'a mut Sizes,
}

impl Frame<'_> {
    fn tensors(&self, values: &[Value]) -> Vec<Tensor> {
        values.iter().map(|value| self.values[value].clone()).collect()
    }

    fn call(&mut self, body: &Body, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.sizes.enter(body.program(), inputs)?;
        run(body.program(), &[inputs, &self.tensors(body.captured())].concat(), self.sizes)
    }

    fn execute(&mut self, instruction: &Instruction) -> Result<Vec<Tensor>> {
        let (mut operands, bodies) = (self.tensors(instruction.operands()), instruction.bodies());
        let is_true = |x: &Tensor| value(x, &[]).map(|x| x == Scalar::Bool(true));
        let types =
            instruction.results().map(|result| Ok(self.program.value_type(result)?.clone()));
        let types = types.collect::<Result<Vec<_>>>()?;
        match instruction.op() {
            Op::Cond => self.call(&bodies[if is_true(&operands[0])? { 0 } else { 1 }], &[]),
            Op::Checkpoint => self.call(&bodies[0], &[]),
            Op::CustomDerivative { arguments, .. } => Ok(operands.split_off(*arguments)),
            Op::While => {
                while is_true(&self.call(&bodies[1], &operands)?[0])? {
                    operands = self.call(&bodies[0], &operands)?;
                }
                Ok(operands)
            }
            &Op::Scan { carries, ref length, direction } => {
                let (sequences, length) = (operands.split_off(carries), self.sizes.extent(length)?);
                let mut rows = vec![Vec::new(); length];
                for step in 0..length {
                    let row =
                        if direction == Direction::Ascending { step } else { length - 1 - step };
                    for x in &sequences {
                        let slice = rearrange(x, &x.shape()[1..], |at| Some([&[row], at].concat()));
                        operands.push(slice?);
                    }
                    operands = self.call(&bodies[0], &operands)?;
                    rows[row] = operands.split_off(carries);
                }
                for (output, of) in types[carries..].iter().enumerate() {
                    let source = |at: &[usize]| Ok(Some((&rows[at[0]][output], at[1..].to_vec())));
                    operands.push(assemble(of.dtype(), &self.sizes.shape(of)?, source)?);
                }
                Ok(operands)
            }
            op => {
                // Only an op that defines a run-time extent has a result whose shape is unknown.
                let known = |of: &ValueType| match self.sizes.shape(of) {
                    Ok(shape) => ValueType::new(of.dtype(), shape),
                    Err(_) => of.clone(),
                };
                let op = self.sizes.resolve(op)?;
                let types = Vec::from_iter(types.iter().map(known));
                ops::evaluate(&op, &Vec::from_iter(&operands), &types, instruction.provenance())
            }
        }
    }
}
