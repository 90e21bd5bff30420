//! What a schedule's steps are called, and what they cost.

use std::time::Duration;

use tenloom_ops::{BinaryOp, Op, ReduceOp};
use tenloom_tensor::{DType, Kind, Layout};

use crate::{BufferView, Control, Definition, Formula, Schedule, Step, Store, Work};

/// Starting a step takes about as long as visiting this many indices.
const START_COST: f64 = 500.0;

/// One entry of an explanation: a step of a schedule, or a kernel that a device launches for one.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Kernel {
    /// What it does, in words that may change between releases.
    pub name: String,
    /// The number of loops, branches and blocks around it.
    pub depth: usize,
    /// What it reads. Along an axis without a stride, an input repeats.
    pub inputs: Vec<(DType, Layout)>,
    /// What it writes. Along an axis without a stride, an output is reduced.
    pub outputs: Vec<(DType, Layout)>,
    /// Floating-point operations in one call. A function such as `exp` counts as one, a loop of
    /// unknown length as one turn, and either branch as taken. Of integers, only products and reductions count.
    pub flops: f64,
    /// In a profile, its time in that call. The kernels of a block, or of one step on a GPU, are timed as a whole.
    pub time: Option<Duration>,
}

impl Kernel {
    /// An entry that has only a name and a depth.
    pub fn named(name: String, depth: usize) -> Self {
        Self { name, depth, ..Self::default() }
    }
}

impl Schedule {
    /// An entry for each step that has a [name](Step::name), followed by those of its blocks. `times` may have the
    /// time of each step.
    pub fn report(&self, times: &[Duration]) -> Vec<Kernel> {
        let mut kernels = Vec::new();
        for (number, (step, depth, turns)) in self.nested_steps().enumerate() {
            let Some(name) = step.name() else { continue };
            let is_kernel = !matches!(step.work, Work::Control(_) | Work::Blocks(_));
            let layouts = |views: &[BufferView]| {
                views.iter().filter(|_| is_kernel).map(|it| (it.dtype, it.layout.clone())).collect()
            };
            let is_timed = !matches!(step.work, Work::Control(Control::Else));
            kernels.push(Kernel {
                inputs: layouts(&step.inputs),
                outputs: layouts(&step.outputs),
                flops: (turns * step.flops()).round(),
                time: times.get(number).copied().filter(|_| is_timed),
                ..Kernel::named(name, depth)
            });
            if let Work::Blocks(blocks) = &step.work {
                let turns = turns * blocks.rows as f64 / blocks.block_rows as f64;
                kernels.extend(blocks.whole.report(&[]).into_iter().map(|inner| Kernel {
                    depth: depth + 1 + inner.depth,
                    flops: (turns * inner.flops).round(),
                    ..inner
                }));
            }
        }
        kernels
    }

    /// As [`Self::report`], for a device that may launch several kernels for a step. `names` gives theirs by the step's
    /// number. The first stands for the step, and the others follow it one level deeper.
    pub fn report_launches<Names: Iterator<Item = String>>(
        &self,
        times: &[Duration],
        names: impl Fn(usize) -> Names,
    ) -> Vec<Kernel> {
        let named = (0..self.steps.len()).filter(|&number| self.steps[number].name().is_some());
        let mut kernels = Vec::new();
        for (mut first, mut names) in self.report(times).into_iter().zip(named.map(names)) {
            let depth = first.depth + 1;
            first.name = names.next().unwrap_or(first.name);
            kernels.push(first);
            kernels.extend(names.map(|name| Kernel::named(name, depth)));
        }
        kernels
    }

    /// For each step, an estimate of the share of a whole run that one turn of it is.
    pub fn step_shares(&self) -> Vec<f64> {
        let total = self.cost().max(1.0);
        self.steps.iter().map(|step| step.cost() / total).collect()
    }

    fn cost(&self) -> f64 {
        self.nested_steps().map(|(step, _, turns)| turns * step.cost()).sum()
    }

    /// Each step, with the number of loops and branches around it, and how often it runs.
    pub(crate) fn nested_steps(&self) -> impl Iterator<Item = (&Step, usize, f64)> {
        let mut turns = vec![1.0];
        self.steps.iter().map(move |step| {
            use Control::{Else, EndIf, EndLoop, If, Loop};
            if let Work::Control(EndLoop { .. } | Else | EndIf) = step.work {
                turns.pop();
            }
            let (depth, current) = (turns.len() - 1, turns[turns.len() - 1]);
            match step.work {
                Work::Control(Loop { count, .. }) => {
                    turns.push(current * count.unwrap_or(1) as f64)
                }
                Work::Control(If | Else) => turns.push(current),
                _ => {}
            }
            (step, depth, current)
        })
    }
}

impl Step {
    /// What the step does, in words. The return and the ends of loops and branches have no name.
    pub fn name(&self) -> Option<String> {
        Some(match &self.work {
            Work::Fused(formula) => {
                let is_in_place = self.outputs.iter().any(|output| self.inputs.contains(output));
                let names = Vec::from_iter(formula.op_names()).join(", ");
                format!("fused({names}){}", if is_in_place { " in place" } else { "" })
            }
            Work::Copy => "copy".into(),
            Work::Product(product) => {
                let prologues = product.prologues.iter().flatten();
                let mut names = Vec::from_iter(prologues.flat_map(|formula| formula.op_names()));
                names.extend((self.inputs.len() > 2).then_some("scale"));
                names.extend((product.store == Store::Accumulate).then_some("accumulate"));
                match names.is_empty() {
                    true => "contraction".into(),
                    false => format!("contraction({})", names.join(", ")),
                }
            }
            Work::Op(op) => op.name().into(),
            Work::Blocks(blocks) => {
                format!("{} rows in blocks of {}", blocks.rows, blocks.block_rows)
            }
            Work::Control(control) => match control {
                Control::Loop { count: Some(count), .. } => format!("loop of {count} turns"),
                Control::Loop { count: None, .. } => "loop".into(),
                Control::ExitUnless => "exit test".into(),
                Control::If => "if".into(),
                Control::Else => "else".into(),
                Control::Check(_) => "check".into(),
                Control::EndLoop { .. } | Control::EndIf | Control::Return => return None,
            },
        })
    }

    /// The floating-point operations of one turn, without those of blocks.
    fn flops(&self) -> f64 {
        let multiply_add =
            || flops(self.outputs[0].dtype, true) + flops(self.outputs[0].dtype, false);
        match &self.work {
            Work::Fused(formula) => self.indices() * formula.flops(),
            Work::Product(_) => self.indices() * multiply_add(),
            Work::Op(op) if let Op::GroupedProduct { group } = &**op => {
                let terms = group
                    .sizes()
                    .iter()
                    .map(|size| size.iter().map(|&n| n as f64).product::<f64>());
                let items = self.outputs[0].layout.len() / group.lens()[2];
                terms.sum::<f64>() * items as f64 * multiply_add()
            }
            _ => 0.0,
        }
    }

    /// The cost of one turn, where visiting an index costs 1.
    fn cost(&self) -> f64 {
        match &self.work {
            Work::Blocks(blocks) => {
                blocks.whole.cost() * blocks.rows as f64 / blocks.block_rows as f64
            }
            Work::Control(_) => 0.0,
            _ => START_COST + self.indices(),
        }
    }

    fn indices(&self) -> f64 {
        self.space().map_or(0.0, |space| space.iter().map(|&extent| extent as f64).product())
    }
}

impl Formula {
    pub(crate) fn ops(&self) -> impl Iterator<Item = (&Op, DType)> {
        self.nodes().iter().filter_map(|node| match &node.definition {
            Definition::Apply(op, _) => Some((op, node.dtype)),
            _ => None,
        })
    }

    fn op_names(&self) -> impl Iterator<Item = &'static str> {
        let reductions = self.outputs().iter().filter_map(|output| output.reduction);
        self.ops().map(|(op, _)| op.info().name).chain(reductions.map(|op| op.info().name))
    }

    fn flops(&self) -> f64 {
        let counts = |op: &Op| !matches!(op, Op::Select | Op::Convert { .. });
        let computed = self.ops().filter(|(op, dtype)| counts(op) && dtype.is_inexact());
        let applied = computed.map(|(op, dtype)| flops(dtype, *op == Op::Binary(BinaryOp::Mul)));
        let reduced = self.outputs().iter().filter_map(|output| {
            let op = output.reduction?;
            let squares = op == ReduceOp::SumOfSquares || op.is_statistic() && op != ReduceOp::Mean;
            Some(flops(output.dtype, op == ReduceOp::Product) * if squares { 2.0 } else { 1.0 })
        });
        applied.chain(reduced).fold(0.0, |sum, count| sum + count)
    }
}

/// The operations on real numbers that one op on this dtype takes.
fn flops(dtype: DType, multiplies: bool) -> f64 {
    match dtype.kind() {
        Kind::Complex if multiplies => 6.0,
        Kind::Complex => 2.0,
        kind => f64::from(kind != Kind::Bool),
    }
}
