//! Running a program stage by stage, where it must stop to learn sizes or to call extensions.

use std::sync::Arc;
use std::time::Instant;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenloom_ops::{Op, ValueType};
use tenloom_program::{Instruction, Program, Sizes, Value};
use tenloom_runtime::planning::{Segment, Stage, stages};
use tenloom_runtime::{
    Executable, Explanation, InputSignature, Kernel, Memory, Recent, Result, RunContext, Tensors,
};
use tenloom_tensor::{Layout, Tensor};

use crate::compiled::{Compiled, explanation};
use crate::{Outcome, control, host, lower};

pub(crate) struct StagedProgram {
    block: Block,
    sizes: Sizes,
}

impl StagedProgram {
    /// Plans each segment whose inputs' layouts follow from the arguments'. The others are planned when
    /// they run, once for each set of sizes and layouts.
    pub(crate) fn new(
        program: &Program,
        arguments: &[InputSignature],
        sizes: Sizes,
    ) -> Result<Self> {
        let block = Block::new(program, |_| false);
        let mut known: FxHashMap<_, _> =
            program.arguments().zip(arguments.iter().cloned()).collect();
        for node in &block.nodes {
            if let Stage::Segment(segment @ Segment { symbols, .. }) = &node.stage
                && symbols.is_empty()
                && let Some(inputs) = segment
                    .inputs
                    .iter()
                    .map(|input| known.get(input).cloned())
                    .collect::<Option<Vec<_>>>()
            {
                let plan =
                    || lower::segment(program, segment, &inputs, &sizes, lower::Results::Strided);
                let planned = node.plans.find_or_make(
                    |_| false,
                    || plan().map(|compiled| Arc::new((Vec::new(), compiled))),
                )?;
                let results = planned
                    .1
                    .schedule
                    .results()
                    .map(|(dtype, layout)| InputSignature::new(dtype, layout));
                known.extend(segment.outputs.iter().copied().zip(results));
            }
        }
        Ok(Self { block, sizes })
    }

    fn call(
        &self,
        arguments: &[&Tensor],
        context: RunContext<'_>,
        profile: Option<&mut Profile>,
    ) -> Outcome<Tensors> {
        let mut call = Call { sizes: self.sizes.clone(), context, profile };
        let outputs = self.block.run(arguments.iter().copied().cloned(), &mut call)?;
        outputs
            .into_iter()
            .map(|output| {
                if output.layout().is_row_major() {
                    Ok(output)
                } else {
                    dense_copy(&output, context.memory())
                }
            })
            .collect()
    }

    fn explanation(&self, profile: &mut Profile) -> Explanation {
        let mut kernels = Vec::new();
        let peak_bytes = self.block.explain(0, profile, &mut kernels);
        explanation(kernels, peak_bytes)
    }
}

impl Executable for StagedProgram {
    fn run(&self, arguments: &[&Tensor], context: &RunContext<'_>) -> Result<Tensors> {
        Ok(self.call(arguments, *context, None)?)
    }

    fn retained_bytes(&self) -> usize {
        size_of::<Self>() + self.block.retained_bytes()
    }

    fn explain(&self) -> Explanation {
        self.explanation(&mut Profile::default())
    }

    fn profile(&self, arguments: &[&Tensor], context: &RunContext<'_>) -> Result<Explanation> {
        let mut profile = Profile::default();
        self.call(arguments, *context, Some(&mut profile))?;
        Ok(self.explanation(&mut profile))
    }
}

fn dense_copy(tensor: &Tensor, memory: &Memory) -> Outcome<Tensor> {
    let mut copy = memory.allocate(tensor.dtype(), &Layout::row_major(tensor.shape())?)?;
    host::copy(tensor.view()?, copy.view_mut()?).map(|()| copy)
}

/// The timed kernels of each node that has run, by the node's address.
type Profile = FxHashMap<*const Node, Vec<Kernel>>;

/// What all blocks share during one call.
pub(crate) struct Call<'a> {
    pub sizes: Sizes,
    pub context: RunContext<'a>,
    profile: Option<&'a mut Profile>,
}

/// A program or sub-program with a node for each stage.
pub(crate) struct Block {
    pub program: Program,
    nodes: Vec<Node>,
}

struct Node {
    stage: Stage,
    bodies: Vec<Block>,
    /// A segment's plans, each with the values that its symbols had.
    plans: Recent<Arc<(Vec<i64>, Compiled)>, 16>,
    /// The values that no later stage reads.
    frees: Vec<Value>,
}

impl Block {
    fn new(program: &Program, runs_alone: fn(&Instruction) -> bool) -> Self {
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
            // A schedule cannot write to its inputs, so it would copy a loop's array to update it.
            let updates =
                |instruction: &Instruction| matches!(instruction.op(), Op::DynamicUpdateSlice);
            let bodies = bodies.iter().map(|body| Self::new(body.program(), updates)).collect();
            Node { stage, bodies, plans: Recent::default(), frees }
        };
        let mut nodes: Vec<_> = stages(program, runs_alone).into_iter().rev().map(node).collect();
        nodes.reverse();
        Self { program: program.clone(), nodes }
    }

    pub(crate) fn run(
        &self,
        arguments: impl Iterator<Item = Tensor>,
        call: &mut Call<'_>,
    ) -> Outcome<Tensors> {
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
                        call.context.record_kernel(instruction.op().name(), start);
                        let mut kernel = named(instruction.op().name());
                        kernel.time = Some(start.elapsed());
                        call.note(node, vec![kernel]);
                    }
                }
            }
            node.frees.iter().for_each(|value| values.0[value.index()] = None);
        }
        Ok(values.get(self.program.outputs()).cloned().collect())
    }

    fn run_segment(
        &self,
        node: &Node,
        segment: &Segment,
        values: &Values,
        call: &mut Call<'_>,
    ) -> Outcome<Tensors> {
        let inputs: SmallVec<[_; 8]> = values.get(&segment.inputs).collect();
        let sizes = segment
            .symbols
            .iter()
            .map(|&symbol| call.sizes.value(&symbol.into()))
            .collect::<Result<Vec<_>, _>>()?;
        let planned = node.plans.find_or_make(
            |planned| planned.0 == sizes && planned.1.schedule.accepts(&inputs),
            || {
                let _span = tracing::debug_span!("plan", instructions = segment.instructions.len())
                    .entered();
                let signatures: Vec<_> =
                    inputs.iter().map(|tensor| InputSignature::of(tensor)).collect();
                lower::segment(
                    &self.program,
                    segment,
                    &signatures,
                    &call.sizes,
                    lower::Results::Strided,
                )
                .map(|compiled| Arc::new((sizes.clone(), compiled)))
            },
        )?;
        if call.profile.is_none() {
            return Ok(planned.1.run(&inputs, &call.context)?);
        }
        let (results, kernels) = planned.1.profile(&inputs, &call.context)?;
        call.note(node, kernels);
        Ok(results)
    }

    fn run_alone(
        &self,
        node: &Node,
        instruction: &Instruction,
        values: &mut Values,
        call: &mut Call<'_>,
    ) -> Outcome<Tensors> {
        if matches!(instruction.op(), Op::DynamicUpdateSlice) {
            return update(node, instruction.operands(), values, call.context.memory());
        }
        let operands: SmallVec<[_; 3]> = values.get(instruction.operands()).collect();
        let body = |number: usize| control::Closure {
            block: &node.bodies[number],
            captured: values.get(instruction.bodies()[number].captured()).collect(),
        };
        match instruction.op() {
            Op::Cond => body(usize::from(!host::all_true(operands[0])?)).call(Tensors::new(), call),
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
            op => Ok(host::run(op, &operands, instruction.provenance(), call.context.memory())?),
        }
    }

    fn retained_bytes(&self) -> usize {
        let of_node = |node: &Node| {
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
            size_of::<Node>() + size_of_val(&*node.frees) + lists + plans + bodies.sum::<usize>()
        };
        self.nodes.iter().map(of_node).sum()
    }

    /// Gives the most bytes that one segment takes.
    fn explain(&self, depth: usize, profile: &mut Profile, kernels: &mut Vec<Kernel>) -> usize {
        let mut peak_bytes = 0;
        for node in &self.nodes {
            let planned = node.plans.latest();
            let own = profile.remove(&std::ptr::from_ref(node)).unwrap_or_else(|| {
                match (&node.stage, &planned) {
                    (&Stage::Alone(number), _) => {
                        vec![named(self.program.instructions()[number].op().name())]
                    }
                    (_, Some(planned)) => planned.1.kernels(),
                    (Stage::Segment(segment), None) => vec![named(&format!(
                        "{} op(s), planned when they run",
                        segment.instructions.len()
                    ))],
                }
            });
            kernels.extend(own.into_iter().map(|mut kernel| {
                kernel.depth += depth;
                kernel
            }));
            let nested = node.bodies.iter().map(|body| body.explain(depth + 1, profile, kernels));
            peak_bytes = nested
                .chain(planned.map(|planned| planned.1.schedule.peak_bytes()))
                .fold(peak_bytes, usize::max);
        }
        peak_bytes
    }
}

/// A dynamic update of a slice, in place if nothing else has the target.
fn update(
    node: &Node,
    operands: &[Value],
    values: &mut Values,
    memory: &Memory,
) -> Outcome<Tensors> {
    let rest: SmallVec<[_; 4]> = values.get(&operands[1..]).cloned().collect();
    let slot = &mut values.0[operands[0].index()];
    let mut target =
        if node.frees.contains(&operands[0]) { slot.take() } else { slot.clone() }.expect(ALIVE);
    if target.view_mut().is_err() {
        target = dense_copy(&target, memory)?;
    }
    host::update(target.view_mut()?, &rest[0], &Vec::from_iter(&rest[1..]))?;
    Ok([target].into())
}

fn named(name: &str) -> Kernel {
    let mut kernel = Kernel::default();
    kernel.name = name.into();
    kernel
}

impl Call<'_> {
    /// A node that runs again adds to its earlier times and operations.
    fn note(&mut self, node: &Node, mut kernels: Vec<Kernel>) {
        let Some(profile) = &mut self.profile else { return };
        for (kernel, earlier) in
            kernels.iter_mut().zip(profile.remove(&std::ptr::from_ref(node)).unwrap_or_default())
        {
            kernel.time = kernel.time.map(|time| time + earlier.time.unwrap_or_default());
            kernel.flops += earlier.flops;
        }
        profile.insert(node, kernels);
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
