//! A program or sub-program with a node for each stage.

use std::sync::Arc;
use std::time::Instant;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenloom_ops::{Op, ValueType};
use tenloom_program::{Instruction, Program, Sizes, Value};
use tenloom_tensor::Tensor;

use super::{SegmentPlan, Stager, control};
use crate::planning::stages::{Stage, stages};
use crate::planning::{Recent, Segment};
use crate::{Explanation, InputSignature, Kernel, Result, RunContext, Tensors};

/// The timed kernels of each node that has run, by the node's address.
pub(super) type Profile = FxHashMap<usize, Vec<Kernel>>;

/// What all blocks share during one call.
pub(super) struct Call<'a, S> {
    pub stager: &'a S,
    pub sizes: Sizes,
    pub context: RunContext<'a>,
    pub profile: Option<&'a mut Profile>,
}

pub(super) struct Block<S: Stager> {
    pub program: Program,
    nodes: Vec<Node<S>>,
}

struct Node<S: Stager> {
    stage: Stage,
    bodies: Vec<Block<S>>,
    /// A segment's plans, each with the values that its symbols had.
    plans: Recent<Planned<S>, 16>,
    /// The values that no later stage reads.
    frees: Vec<Value>,
}

type Planned<S> = Arc<(Vec<i64>, <S as Stager>::Plan)>;

impl<S: Stager> Block<S> {
    pub(super) fn new(stager: &S, program: &Program, runs_alone: fn(&Instruction) -> bool) -> Self {
        let mut is_read_later = vec![false; program.value_count()];
        program.outputs().iter().for_each(|value| is_read_later[value.index()] = true);
        let node = |stage: Stage| {
            let (mut frees, bodies): (Vec<_>, _) = match &stage {
                Stage::Segment(segment) => (segment.inputs.clone(), &[][..]),
                &Stage::Alone(number) => {
                    let instruction = &program.instructions()[number];
                    (
                        instruction.results().chain(instruction.uses()).collect(),
                        instruction.bodies(),
                    )
                }
            };
            frees.retain(|value| !std::mem::replace(&mut is_read_later[value.index()], true));
            // A segment cannot write to its inputs, so it would copy a loop's array to update it.
            let updates =
                |instruction: &Instruction| matches!(instruction.op(), Op::DynamicUpdateSlice);
            let bodies =
                bodies.iter().map(|body| Self::new(stager, body.program(), updates)).collect();
            Node { stage, bodies, plans: Recent::default(), frees }
        };
        let is_alone = |it: &Instruction| runs_alone(it) || stager.runs_alone(program, it);
        let mut nodes: Vec<_> = stages(program, is_alone).into_iter().rev().map(node).collect();
        nodes.reverse();
        Self { program: program.clone(), nodes }
    }

    pub(super) fn plan_ahead(
        &self,
        stager: &S,
        arguments: &[InputSignature],
        sizes: &Sizes,
    ) -> Result<()> {
        let mut known: FxHashMap<_, _> =
            self.program.arguments().zip(arguments.iter().cloned()).collect();
        for node in &self.nodes {
            if let Stage::Segment(segment @ Segment { symbols, .. }) = &node.stage
                && symbols.is_empty()
                && let Some(inputs) = segment
                    .inputs
                    .iter()
                    .map(|input| known.get(input).cloned())
                    .collect::<Option<Vec<_>>>()
            {
                let plan = || stager.plan(&self.program, segment, &inputs, sizes);
                let planned = node
                    .plans
                    .find_or_make(|_| false, || plan().map(|plan| Arc::new((Vec::new(), plan))))?;
                known.extend(segment.outputs.iter().copied().zip(planned.1.results()));
            }
        }
        Ok(())
    }

    pub(super) fn run(
        &self,
        arguments: impl Iterator<Item = Tensor>,
        call: &mut Call<'_, S>,
    ) -> Result<Tensors> {
        let mut values = Values(vec![None; self.program.value_count()]);
        values.set(self.program.arguments(), arguments);
        for node in &self.nodes {
            match &node.stage {
                Stage::Segment(segment) => {
                    let results = self.run_segment(node, segment, &values, call)?;
                    values.set(segment.outputs.iter().copied(), results.into_iter());
                }
                &Stage::Alone(number) => {
                    let (instruction, start) = (
                        &self.program.instructions()[number],
                        (call.profile.is_some() || call.context.is_recording()).then(Instant::now),
                    );
                    call.context.check_cancelled()?;
                    let results = self.run_alone(node, instruction, &mut values, call)?;
                    call.sizes.define(&self.program, instruction, &results)?;
                    values.set(instruction.results(), results.into_iter());
                    if let Some(start) = start {
                        let name = call.stager.describe(&self.program, instruction);
                        call.context.record_kernel(&name, start);
                        call.note(
                            node,
                            vec![Kernel { time: Some(start.elapsed()), ..named(name) }],
                        );
                    }
                }
            }
            node.frees.iter().for_each(|value| values.0[value.index()] = None);
        }
        Ok(values.get(self.program.outputs()).cloned().collect())
    }

    fn run_segment(
        &self,
        node: &Node<S>,
        segment: &Segment,
        values: &Values,
        call: &mut Call<'_, S>,
    ) -> Result<Tensors> {
        let inputs: SmallVec<[_; 8]> = values.get(&segment.inputs).collect();
        let sizes = segment
            .symbols
            .iter()
            .map(|&symbol| call.sizes.value(&symbol.into()))
            .collect::<Result<Vec<_>, _>>()?;
        let planned = node.plans.find_or_make(
            |planned| planned.0 == sizes && planned.1.accepts(&inputs),
            || {
                let _span = tracing::debug_span!("plan", instructions = segment.instructions.len())
                    .entered();
                let signatures: Vec<_> =
                    inputs.iter().map(|tensor| InputSignature::of(tensor)).collect();
                call.stager
                    .plan(&self.program, segment, &signatures, &call.sizes)
                    .map(|plan| Arc::new((sizes.clone(), plan)))
            },
        )?;
        if call.profile.is_none() {
            return planned.1.run(&inputs, &call.context);
        }
        let (results, kernels) = planned.1.profile(&inputs, &call.context)?;
        call.note(node, kernels);
        Ok(results)
    }

    fn run_alone(
        &self,
        node: &Node<S>,
        instruction: &Instruction,
        values: &mut Values,
        call: &mut Call<'_, S>,
    ) -> Result<Tensors> {
        if matches!(instruction.op(), Op::DynamicUpdateSlice) {
            return node.update(instruction.operands(), values, call);
        }
        let operands: SmallVec<[_; 3]> = values.get(instruction.operands()).collect();
        let body = |number: usize| control::Closure {
            block: &node.bodies[number],
            captured: values.get(instruction.bodies()[number].captured()).collect(),
        };
        match instruction.op() {
            Op::Cond => {
                let holds = call.stager.is_true(operands[0], &call.context)?;
                body(usize::from(!holds)).call(Tensors::new(), call)
            }
            Op::Checkpoint => body(0).call(Tensors::new(), call),
            Op::While => control::while_loop(&body(0), &body(1), &operands, call),
            Op::Scan { carries, length, direction } => {
                let rows =
                    control::Rows { count: call.sizes.extent(length)?, direction: *direction };
                let stacked = instruction
                    .results()
                    .skip(*carries)
                    .map(|result| self.program.value_type(result).cloned());
                let stacked = stacked.collect::<Result<Vec<ValueType>, _>>()?;
                control::scan(&body(0), operands.split_at(*carries), rows, &stacked, call)
            }
            op => call.stager.run_alone(
                &*call.sizes.resolve(op)?,
                &operands,
                instruction.provenance(),
                &call.context,
            ),
        }
    }

    pub(super) fn retained_bytes(&self) -> usize {
        let of_node = |node: &Node<S>| {
            let lists = match &node.stage {
                Stage::Segment(segment) => {
                    size_of_val(&*segment.instructions)
                        + size_of_val(&*segment.inputs)
                        + size_of_val(&*segment.outputs)
                }
                Stage::Alone(_) => 0,
            };
            let plans =
                node.plans.total(|planned| size_of_val(&**planned) + planned.1.retained_bytes());
            let bodies = node.bodies.iter().map(|body| size_of::<Self>() + body.retained_bytes());
            size_of::<Node<S>>() + size_of_val(&*node.frees) + lists + plans + bodies.sum::<usize>()
        };
        self.nodes.iter().map(of_node).sum()
    }

    pub(super) fn explain(
        &self,
        stager: &S,
        depth: usize,
        profile: &mut Profile,
        whole: &mut Explanation,
    ) {
        for node in &self.nodes {
            let planned = node.plans.latest().map(|planned| planned.1.explain());
            let peak_bytes = planned.as_ref().map_or(0, |planned| planned.peak_bytes);
            let own =
                profile.remove(&node.address()).unwrap_or_else(|| match (&node.stage, planned) {
                    (&Stage::Alone(number), _) => {
                        vec![named(
                            stager.describe(&self.program, &self.program.instructions()[number]),
                        )]
                    }
                    (_, Some(planned)) => planned.kernels,
                    (Stage::Segment(segment), None) => {
                        vec![named(format!(
                            "{} op(s), planned when they run",
                            segment.instructions.len()
                        ))]
                    }
                });
            whole
                .kernels
                .extend(own.into_iter().map(|own| Kernel { depth: own.depth + depth, ..own }));
            whole.peak_bytes = whole.peak_bytes.max(peak_bytes);
            node.bodies.iter().for_each(|body| body.explain(stager, depth + 1, profile, whole));
        }
    }
}

impl<S: Stager> Node<S> {
    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// A dynamic update of a slice, which gets the target itself if no later stage reads it.
    fn update(
        &self,
        operands: &[Value],
        values: &mut Values,
        call: &Call<'_, S>,
    ) -> Result<Tensors> {
        let rest: SmallVec<[_; 4]> = values.get(&operands[1..]).cloned().collect();
        let slot = &mut values.0[operands[0].index()];
        let target = if self.frees.contains(&operands[0]) { slot.take() } else { slot.clone() }
            .expect(ALIVE);
        let starts = Vec::from_iter(&rest[1..]);
        Ok([call.stager.update(target, &rest[0], &starts, &call.context)?].into())
    }
}

fn named(name: String) -> Kernel {
    Kernel { name, ..Kernel::default() }
}

impl<S: Stager> Call<'_, S> {
    /// A node that runs again adds to its earlier times and operations.
    fn note(&mut self, node: &Node<S>, mut kernels: Vec<Kernel>) {
        let Some(profile) = &mut self.profile else { return };
        for (kernel, earlier) in
            kernels.iter_mut().zip(profile.remove(&node.address()).unwrap_or_default())
        {
            kernel.time = kernel.time.map(|time| time + earlier.time.unwrap_or_default());
            kernel.flops += earlier.flops;
        }
        profile.insert(node.address(), kernels);
    }
}

const ALIVE: &str = "a value lives until its last use";

/// The tensor of each value that is alive.
struct Values(Vec<Option<Tensor>>);

impl Values {
    fn set(&mut self, values: impl Iterator<Item = Value>, tensors: impl Iterator<Item = Tensor>) {
        values.zip(tensors).for_each(|(value, tensor)| self.0[value.index()] = Some(tensor));
    }

    fn get<'a>(&'a self, values: &'a [Value]) -> impl Iterator<Item = &'a Tensor> {
        values.iter().map(|value| self.0[value.index()].as_ref().expect(ALIVE))
    }
}
