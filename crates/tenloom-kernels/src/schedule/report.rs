//! Describing a schedule's steps.

use std::time::Duration;

use tenloom_tensor::{DType, Kind, Layout};

use super::draft::{Control, Step, Work};
use super::place::Place;
use super::routine::Routine;
use crate::Transform;

/// One step of a [`Schedule`](crate::schedule::Schedule).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StepReport {
    /// What the step does, in words.
    pub name: String,
    /// The number of loops, branches and blocks around it.
    pub depth: usize,
    /// What it reads. An axis along which the step has no stride repeats.
    pub inputs: Vec<(DType, Layout)>,
    /// What it writes. An axis without a stride is folded.
    pub outputs: Vec<(DType, Layout)>,
    /// Floating-point operations in all its turns, where a function such as `exp` counts as one, and a
    /// loop of unknown length has one turn.
    pub flops: f64,
    /// In all its turns. The steps of a block have none of their own.
    pub time: Option<Duration>,
}

impl Routine {
    pub(super) fn report(&self, times: &[Duration]) -> Vec<StepReport> {
        let mut reports = Vec::new();
        self.describe(times, vec![1.0], &mut reports);
        reports
    }

    /// The indices that each step visits in one turn, with something for starting it, and their sum over all turns.
    pub(super) fn works(&self) -> (Vec<f64>, f64) {
        const START: f64 = 500.0;
        let (mut turns, mut total) = (vec![1.0], 0.0);
        let work = |step: &Step| {
            let (current, work) = (
                turns[turns.len() - 1],
                match &step.work {
                    Work::Blocks(blocks) => {
                        blocks.whole.works().1 * blocks.all_rows as f64 / blocks.rows as f64
                    }
                    Work::Control(_) => 0.0,
                    _ => START + indices(step),
                },
            );
            match step.work {
                Work::Control(Control::Loop { count, .. }) => {
                    turns.push(current * count.unwrap_or(1) as f64)
                }
                Work::Control(Control::EndLoop { .. }) => _ = turns.pop(),
                _ => total += current * work,
            }
            work
        };
        (self.steps.iter().map(work).collect(), total.max(1.0))
    }

    /// `turns` has, for each depth, how often a step there runs.
    fn describe(&self, times: &[Duration], mut turns: Vec<f64>, reports: &mut Vec<StepReport>) {
        for (number, step) in self.steps.iter().enumerate() {
            if matches!(
                step.work,
                Work::Control(Control::EndLoop { .. } | Control::Else | Control::EndIf)
            ) {
                turns.pop();
            }
            let (depth, current) = (turns.len() - 1, turns[turns.len() - 1]);
            let Some(name) = name(step) else { continue };
            let is_kernel = !matches!(step.work, Work::Control(_) | Work::Blocks(_));
            let layouts = |places: &[Place]| {
                places
                    .iter()
                    .filter(|_| is_kernel)
                    .map(|place| (place.dtype, place.layout.clone()))
                    .collect()
            };
            let time = times
                .get(number)
                .copied()
                .filter(|_| !matches!(step.work, Work::Control(Control::Else)));
            reports.push(StepReport {
                name,
                depth,
                inputs: layouts(&step.inputs),
                outputs: layouts(&step.outputs),
                flops: (current * flops(step)).round(),
                time,
            });
            match &step.work {
                Work::Control(Control::Loop { count, .. }) => {
                    turns.push(current * count.unwrap_or(1) as f64)
                }
                Work::Control(Control::If | Control::Else) => turns.push(current),
                Work::Blocks(blocks) => blocks.whole.describe(
                    &[],
                    [&turns[..], &[current * blocks.all_rows as f64 / blocks.rows as f64]].concat(),
                    reports,
                ),
                _ => {}
            }
        }
    }
}

pub(super) fn name(step: &Step) -> Option<String> {
    Some(match &step.work {
        Work::Formula(formula, in_place) => {
            let operations: Vec<_> = formula.operations().collect();
            format!(
                "fused({}){}",
                operations.join(", "),
                if in_place.is_empty() { "" } else { " in place" }
            )
        }
        Work::Copy => "copy".into(),
        Work::Product(readings) => {
            let is_conjugated = readings.iter().any(|reading| reading.0 == Transform::Conjugate);
            let is_scaled = readings.iter().any(|reading| reading.1.is_some());
            [
                "contraction",
                if is_conjugated { ", conjugating" } else { "" },
                if is_scaled { ", scaling" } else { "" },
            ]
            .concat()
        }
        Work::Plan(name, _) => (*name).into(),
        Work::Blocks(blocks) => format!("{} rows in blocks of {}", blocks.all_rows, blocks.rows),
        Work::Control(Control::Loop { count: Some(count), .. }) => format!("loop of {count} turns"),
        Work::Control(Control::Loop { count: None, .. }) => "loop".into(),
        Work::Control(Control::ExitUnless) => "exit test".into(),
        Work::Control(Control::If) => "if".into(),
        Work::Control(Control::Else) => "else".into(),
        Work::Control(Control::Require(_)) => "check".into(),
        Work::Control(Control::EndLoop { .. } | Control::EndIf | Control::Return) => return None,
    })
}

fn indices(step: &Step) -> f64 {
    step.space().map_or(0.0, |space| space.iter().map(|&extent| extent as f64).product())
}

fn flops(step: &Step) -> f64 {
    indices(step)
        * match &step.work {
            Work::Formula(formula, _) => formula.flops(),
            Work::Product(_) => match step.outputs[0].dtype.kind() {
                Kind::Complex => 8.0,
                Kind::Float => 2.0,
                _ => 0.0,
            },
            _ => 0.0,
        }
}
