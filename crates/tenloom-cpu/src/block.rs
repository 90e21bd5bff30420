//! Running a program's instructions in order, each by its routine.

use std::sync::{Arc, Mutex, PoisonError};

use smallvec::SmallVec;
use tenloom_ops::{DimExpr, Op, ValueType};
use tenloom_program::{Instruction, Program, Sizes, Value};
use tenloom_runtime::{Executable, InputSignature, Result};
use tenloom_tensor::Tensor;

use crate::pool::Pool;
use crate::routine::Routine;
use crate::{control, host, lower};

pub(crate) struct PreparedProgram {
    block: Block,
    sizes: Sizes,
    pool: Pool,
}

impl PreparedProgram {
    /// Plans each instruction whose operands' layouts follow from the arguments'. The others are
    /// planned when they first run, and again when their operands' layouts change.
    pub(crate) fn new(
        program: &Program,
        arguments: &[InputSignature],
        sizes: Sizes,
        pool: Pool,
    ) -> Result<Self> {
        let block = Block::new(program);
        let mut known = vec![None; program.value_count()];
        for (value, signature) in program.arguments().zip(arguments) {
            known[value.index()] = Some(signature.clone());
        }
        for (instruction, node) in program.instructions().iter().zip(&block.nodes) {
            let operands = instruction.operands().iter().map(|value| known[value.index()].clone());
            let is_kernel = node.bodies.is_empty() && !host::runs(instruction.op());
            if let Some(operands) = operands
                .collect::<Option<_>>()
                .filter(|_| is_kernel && node.run_time_sizes.is_empty())
            {
                let routine = block.lower(instruction, operands, &sizes)?;
                instruction
                    .results()
                    .zip(routine.result_signatures())
                    .for_each(|(value, of)| known[value.index()] = Some(of));
                node.remember(Vec::new(), routine);
            }
        }
        Ok(Self { block, sizes, pool })
    }
}

impl Executable for PreparedProgram {
    fn run(&self, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        let mut call = Call { sizes: self.sizes.clone(), pool: &self.pool };
        let outputs = self.block.run(arguments.iter().cloned(), &mut call)?;
        let row_major = |output: Tensor| match output.layout().is_row_major() {
            true => Ok(output),
            false => Ok(lower::dense_copy(InputSignature::of(&output))?
                .run(&[&output], &self.pool)?
                .swap_remove(0)),
        };
        outputs.into_iter().map(row_major).collect()
    }
}

/// What all blocks share during one call.
pub(crate) struct Call<'a> {
    pub sizes: Sizes,
    pub pool: &'a Pool,
}

/// A program or sub-program with a node for each instruction.
pub(crate) struct Block {
    pub program: Program,
    nodes: Vec<Node>,
}

#[derive(Default)]
struct Node {
    bodies: Vec<Block>,
    /// The op's sizes that may differ from one run to the next.
    run_time_sizes: Vec<DimExpr>,
    /// The latest routine, and the values that those sizes had for it.
    routine: Mutex<Option<(Vec<i64>, Arc<Routine>)>>,
    /// The values that no later instruction reads.
    frees: Vec<Value>,
}

impl Node {
    fn recall(&self, sizes: &[i64], operands: &[&Tensor]) -> Option<Arc<Routine>> {
        let latest = self.routine.lock().unwrap_or_else(PoisonError::into_inner);
        let (planned_sizes, routine) = latest.as_ref()?;
        (planned_sizes == sizes && routine.accepts(operands)).then(|| routine.clone())
    }

    fn remember(&self, sizes: Vec<i64>, routine: Routine) -> Arc<Routine> {
        let routine = Arc::new(routine);
        *self.routine.lock().unwrap_or_else(PoisonError::into_inner) =
            Some((sizes, routine.clone()));
        routine
    }
}

impl Block {
    fn new(program: &Program) -> Self {
        let mut is_read_later = vec![false; program.value_count()];
        program.outputs().iter().for_each(|value| is_read_later[value.index()] = true);
        let node = |instruction: &Instruction| {
            let touched = instruction.results().chain(instruction.uses());
            let sizes = instruction.op().sizes().into_iter();
            Node {
                bodies: instruction.bodies().iter().map(|body| Self::new(body.program())).collect(),
                run_time_sizes: sizes
                    .filter(|size| size.is_known_only_at_run_time())
                    .cloned()
                    .collect(),
                frees: touched
                    .filter(|value| !std::mem::replace(&mut is_read_later[value.index()], true))
                    .collect(),
                routine: Mutex::default(),
            }
        };
        let mut nodes: Vec<_> = program.instructions().iter().rev().map(node).collect();
        nodes.reverse();
        Self { program: program.clone(), nodes }
    }

    fn lower(
        &self,
        instruction: &Instruction,
        operands: Vec<InputSignature>,
        sizes: &Sizes,
    ) -> Result<Routine> {
        lower::op(
            &*sizes.resolve(instruction.op())?,
            operands,
            &self.result_types(instruction, 0, sizes)?,
        )
    }

    /// The types of an instruction's results from `first` on, with numbers for their extents.
    fn result_types(
        &self,
        instruction: &Instruction,
        first: usize,
        sizes: &Sizes,
    ) -> Result<Vec<ValueType>> {
        let known = |result| {
            let of = self.program.value_type(result)?;
            Ok(ValueType::new(of.dtype(), sizes.shape(of)?))
        };
        instruction.results().skip(first).map(known).collect()
    }

    pub(crate) fn run(
        &self,
        arguments: impl Iterator<Item = Tensor>,
        call: &mut Call<'_>,
    ) -> Result<Vec<Tensor>> {
        let mut values = Values(vec![None; self.program.value_count()]);
        values.set(self.program.arguments(), arguments);
        for (instruction, node) in self.program.instructions().iter().zip(&self.nodes) {
            let results = self.execute(instruction, node, &values, call)?;
            if !instruction.symbols().is_empty() || matches!(instruction.op(), Op::Extension(_)) {
                call.sizes.define(&self.program, instruction, &results)?;
            }
            values.set(instruction.results(), results.into_iter());
            node.frees.iter().for_each(|value| values.0[value.index()] = None);
        }
        Ok(values.get(self.program.outputs()).cloned().collect())
    }

    fn execute(
        &self,
        instruction: &Instruction,
        node: &Node,
        values: &Values,
        call: &mut Call<'_>,
    ) -> Result<Vec<Tensor>> {
        let operands: SmallVec<[_; 3]> = values.get(instruction.operands()).collect();
        let body = |number: usize| control::Closure {
            block: &node.bodies[number],
            captured: values.get(instruction.bodies()[number].captured()).collect(),
        };
        match instruction.op() {
            Op::Cond => {
                body(if host::all_true(operands[0])? { 0 } else { 1 }).call(Vec::new(), call)
            }
            Op::While => control::while_loop(&body(0), &body(1), &operands, call),
            Op::Scan { carries, length, direction } => {
                let rows =
                    control::Rows { count: call.sizes.extent(length)?, direction: *direction };
                let stacked = self.result_types(instruction, *carries, &call.sizes)?;
                control::scan(&body(0), operands.split_at(*carries), rows, &stacked, call)
            }
            op if host::runs(op) => host::run(op, &operands, instruction.provenance()),
            _ => {
                let sizes = node.run_time_sizes.iter().map(|size| call.sizes.value(size));
                let sizes = sizes.collect::<Result<Vec<_>, _>>()?;
                let routine = match node.recall(&sizes, &operands) {
                    Some(routine) => routine,
                    None => {
                        let signatures =
                            operands.iter().map(|tensor| InputSignature::of(tensor)).collect();
                        node.remember(sizes, self.lower(instruction, signatures, &call.sizes)?)
                    }
                };
                routine.run(&operands, call.pool)
            }
        }
    }
}

/// The tensor of each value that is alive.
struct Values(Vec<Option<Tensor>>);

impl Values {
    fn set(&mut self, values: impl Iterator<Item = Value>, tensors: impl Iterator<Item = Tensor>) {
        values.zip(tensors).for_each(|(value, tensor)| self.0[value.index()] = Some(tensor));
    }

    fn get<'a>(&'a self, values: &'a [Value]) -> impl Iterator<Item = &'a Tensor> {
        values
            .iter()
            .map(|value| self.0[value.index()].as_ref().expect("a value lives until its last use"))
    }
}
