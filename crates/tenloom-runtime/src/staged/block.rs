//! A program or sub-program with a node for each stage.

use std::sync::Arc;
use std::time::Instant;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenloom_ops::{Op, ValueType};
use tenloom_program::{Instruction, Program, Sizes, Value};
use tenloom_tensor::{Scalar, Tensor};

use super::control;
use super::stages::{Segment, Stage, stages};
use crate::compiled::Compiled;
use crate::lower::Results;
use crate::{
    Compiler, Executable, Explanation, InputSignature, Kernel, Recent, Result, RunContext, Site,
    Tensors,
};

/// The timed kernels of each node that has run, by the node's address.
pub(super) type Profile = FxHashMap<usize, Vec<Kernel>>;

/// What all blocks share during one call.
pub(super) struct Call<'a> {
    pub compiler: &'a Compiler,
    pub sizes: Sizes,
    pub context: RunContext<'a>,
    pub profile: Option<&'a mut Profile>,
}

pub(super) struct Block {
    pub program: Program,
    nodes: Vec<Node>,
}

struct Node {
    stage: Stage,
    /// Where an instruction that is alone runs.
    site: Site,
    bodies: Vec<Block>,
    /// A segment's plans, each with the values that its symbols had.
    plans: Recent<Planned, 16>,
    /// The values that no later stage reads.
    frees: Vec<Value>,
}

type Planned = Arc<(Vec<i64>, Compiled)>;

impl Block {
    /// The instructions for which `runs_alone` holds stay out of segments, like those that no schedule can have.
    pub(super) fn new(
        compiler: &Compiler,
        program: &Program,
        runs_alone: fn(&Instruction) -> bool,
    ) -> Result<Self> {
        let mut is_read_later = vec![false; program.value_count()];
        program.outputs().iter().for_each(|value| is_read_later[value.index()] = true);
        let node = |stage: Stage| {
            let (mut frees, bodies, site) = match &stage {
                Stage::Segment(segment) => (segment.inputs.clone(), &[][..], Site::Schedule),
                &Stage::Alone(number) => {
                    let instruction = &program.instructions()[number];
                    let touched = instruction.results().chain(instruction.uses()).collect();
                    (touched, instruction.bodies(), compiler.site(program, instruction)?)
                }
            };
            frees.retain(|value| !std::mem::replace(&mut is_read_later[value.index()], true));
            // A segment cannot write to its inputs, so it would copy a loop's array to update it.
            let updates =
                |instruction: &Instruction| matches!(instruction.op(), Op::DynamicUpdateSlice);
            let bodies = bodies.iter().map(|body| Self::new(compiler, body.program(), updates));
            let bodies = bodies.collect::<Result<_>>()?;
            Ok(Node { stage, site, bodies, plans: Recent::default(), frees })
        };
        let is_alone =
            |it: &Instruction| Ok(!compiler.can_schedule(program, it)? || runs_alone(it));
        let is_alone = program.instructions().iter().map(is_alone).collect::<Result<Vec<_>>>()?;
        let mut nodes =
            stages(program, &is_alone).into_iter().rev().map(node).collect::<Result<Vec<_>>>()?;
        nodes.reverse();
        Ok(Self { program: program.clone(), nodes })
    }

    /// `symbols` are the values that the segment's symbols have in `sizes`.
    fn plan(
        &self,
        compiler: &Compiler,
        segment: &Segment,
        inputs: &[InputSignature],
        sizes: &Sizes,
        symbols: Vec<i64>,
    ) -> Result<Planned> {
        let (generator, instructions) = (compiler.generator(), (&self.program, segment));
        let compiled = Compiled::new(generator, instructions, inputs, sizes, Results::Strided)?;
        Ok(Arc::new((symbols, compiled)))
    }

    pub(super) fn plan_ahead(
        &self,
        compiler: &Compiler,
        arguments: &[InputSignature],
        sizes: &Sizes,
    ) -> Result<()> {
        let mut known: FxHashMap<_, _> =
            self.program.arguments().zip(arguments.iter().cloned()).collect();
        for node in &self.nodes {
            if let Stage::Segment(segment @ Segment { symbols, .. }) = &node.stage
                && symbols.is_empty()
                && let signatures = segment.inputs.iter().map(|input| known.get(input).cloned())
                && let Some(inputs) = signatures.collect::<Option<Vec<_>>>()
            {
                let plan = || self.plan(compiler, segment, &inputs, sizes, Vec::new());
                let planned = node.plans.find_or_make(|_| false, plan)?;
                let results =
                    planned.1.results().iter().map(|it| InputSignature::new(it.dtype, &it.layout));
                known.extend(segment.outputs.iter().copied().zip(results));
            }
        }
        Ok(())
    }

    pub(super) fn run(
        &self,
        arguments: impl Iterator<Item = Tensor>,
        call: &mut Call<'_>,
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
                    let instruction = &self.program.instructions()[number];
                    let is_timed = call.profile.is_some() || call.context.recorder.is_some();
                    let start = is_timed.then(Instant::now);
                    call.context.check_cancelled()?;
                    let results = self.run_alone(node, instruction, &mut values, call)?;
                    call.sizes.define(&self.program, instruction, &results)?;
                    values.set(instruction.results(), results.into_iter());
                    if let Some(start) = start {
                        let name = node.name(instruction);
                        call.context.record_kernel(&name, start);
                        let mut kernel = Kernel::named(name, 0);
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
    ) -> Result<Tensors> {
        let inputs: SmallVec<[_; 8]> = values.get(&segment.inputs).collect();
        let symbols = segment.symbols.iter().map(|&symbol| call.sizes.value(&symbol.into()));
        let symbols = symbols.collect::<Result<Vec<_>, _>>()?;
        let fits = |planned: &Planned| planned.0 == symbols && planned.1.accepts(&inputs);
        let planned = node.plans.find_or_make(fits, || {
            let instructions = segment.instructions.len();
            let _span = tracing::debug_span!("plan", instructions).entered();
            let signatures = Vec::from_iter(inputs.iter().map(|it| InputSignature::of(it)));
            self.plan(call.compiler, segment, &signatures, &call.sizes, symbols.clone())
        })?;
        if call.profile.is_none() {
            return planned.1.run(&inputs, &call.context);
        }
        let (results, explanation) = planned.1.timed(&inputs, &call.context)?;
        call.note(node, explanation.kernels);
        Ok(results)
    }

    fn run_alone(
        &self,
        node: &Node,
        instruction: &Instruction,
        values: &mut Values,
        call: &mut Call<'_>,
    ) -> Result<Tensors> {
        if matches!(instruction.op(), Op::DynamicUpdateSlice) && node.site == Site::Schedule {
            return node.update(instruction.operands(), values, call);
        }
        let operands: SmallVec<[_; 3]> = values.get(instruction.operands()).collect();
        let body = |number: usize| control::Closure {
            block: &node.bodies[number],
            captured: values.get(instruction.bodies()[number].captured()).collect(),
        };
        match instruction.op() {
            Op::Cond => {
                let holds = call.is_true(operands[0])?;
                body(usize::from(!holds)).call(Tensors::new(), call)
            }
            Op::Checkpoint => body(0).call(Tensors::new(), call),
            Op::While => control::while_loop(&body(0), &body(1), &operands, call),
            Op::Scan { carries, length, direction } => {
                let count = call.sizes.extent(length)?;
                let stacked = instruction.results().skip(*carries);
                let stacked = stacked.map(|result| self.program.value_type(result).cloned());
                let stacked = stacked.collect::<Result<Vec<ValueType>, _>>()?;
                let operands = operands.split_at(*carries);
                control::scan(&body(0), operands, count, *direction, &stacked, call)
            }
            op => {
                let (op, provenance) = (call.sizes.resolve(op)?, Some(instruction.provenance()));
                let results =
                    call.compiler.run_alone(&op, &operands, provenance, call.context.memory());
                results.map_err(|error| error.traced_at(instruction.provenance()))
            }
        }
    }

    pub(super) fn retained_bytes(&self) -> usize {
        let of_node = |node: &Node| {
            let plans =
                node.plans.total(|planned| size_of_val(&**planned) + planned.1.retained_bytes());
            let bodies = node.bodies.iter().map(|body| size_of::<Self>() + body.retained_bytes());
            size_of::<Node>() + plans + bodies.sum::<usize>()
        };
        // Each instruction is in the lists of about two stages.
        let lists = self.program.instructions().len() * 2 * size_of::<usize>();
        self.nodes.iter().map(of_node).sum::<usize>() + lists
    }

    pub(super) fn explain(&self, depth: usize, profile: &mut Profile, whole: &mut Explanation) {
        for node in &self.nodes {
            let planned = node.plans.latest().map(|planned| planned.1.explain());
            let is_planned = planned.is_some();
            let Explanation { kernels, peak_bytes, schedules, .. } = planned.unwrap_or_default();
            let named = |name| vec![Kernel::named(name, 0)];
            let own = profile.remove(&node.address()).unwrap_or_else(|| match &node.stage {
                &Stage::Alone(number) => named(node.name(&self.program.instructions()[number])),
                Stage::Segment(_) if is_planned => kernels,
                Stage::Segment(it) => {
                    whole.unplanned_ops += it.instructions.len();
                    named(format!("{} op(s), planned when they run", it.instructions.len()))
                }
            });
            whole.schedules.extend(schedules);
            for mut kernel in own {
                kernel.depth += depth;
                whole.kernels.push(kernel);
            }
            whole.peak_bytes = whole.peak_bytes.max(peak_bytes);
            node.bodies.iter().for_each(|body| body.explain(depth + 1, profile, whole));
        }
    }
}

impl Node {
    fn name(&self, instruction: &Instruction) -> String {
        let place = if self.site == Site::HostFallback { " on the host" } else { "" };
        format!("{}{place}", instruction.op().name())
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// A dynamic update of a slice, which gets the target itself if no later stage reads it.
    fn update(&self, operands: &[Value], values: &mut Values, call: &Call<'_>) -> Result<Tensors> {
        let rest: SmallVec<[_; 4]> = values.get(&operands[1..]).cloned().collect();
        let slot = &mut values.0[operands[0].index()];
        let target = if self.frees.contains(&operands[0]) { slot.take() } else { slot.clone() };
        let memory = call.context.memory();
        call.compiler.update_slice(target.expect(ALIVE), &Vec::from_iter(&rest), memory)
    }
}

impl Call<'_> {
    /// Reads a `bool` of rank 0.
    pub(super) fn is_true(&self, flag: &Tensor) -> Result<bool> {
        let value = self.compiler.generator().read_scalar(flag, self.context.memory())?;
        Ok(value == Scalar::Bool(true))
    }

    /// A node that runs again adds to its earlier times and operations.
    fn note(&mut self, node: &Node, mut kernels: Vec<Kernel>) {
        let Some(profile) = &mut self.profile else { return };
        let earlier = profile.remove(&node.address()).unwrap_or_default();
        for (kernel, earlier) in kernels.iter_mut().zip(earlier) {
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
