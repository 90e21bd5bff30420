//! Compensated sums for the carries that a long scan only adds to, such as the gradient of a capture.
//!
//! Such a carry gets a companion. The steps add to the carry as before, and every so often its contents
//! move into the companion and leave the rounding error of that addition behind.

mod accumulators;
mod corrections;

use std::collections::BTreeMap;

use tenloom_ops::{Op, Term};
use tenloom_program::{Instruction, Program, Sizes};
use tenloom_tensor::DType;

use self::accumulators::{Accumulator, Readers};
pub(crate) use self::corrections::two_sum;
use self::corrections::{Clock, Pair};
use crate::Result;
use crate::builder::{Builder, Copying, Terms, varying_axes};

/// A sum of at most this many terms stays as it is.
pub(crate) const LONGEST_PLAIN_SUM: usize = 1024;
/// The terms that are added between two corrections.
const BLOCK: usize = 128;
/// A correction of the whole waits until the steps have touched one in this many of the carry's elements.
const ELEMENTS_PER_TOUCH: usize = 4;
/// A companion is made only for a scan that touches one in this many, so that it costs no more than the scan.
const MOST_ELEMENTS_PER_TOUCH: usize = 256;

/// What a branch in a loop costs on a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Branches {
    /// Less than a few additions.
    Cheap,
    /// The host must wait for the condition.
    Costly,
}

/// The program with compensated sums in its long scans, or `None` if it has no such sums.
///
/// It must be [simplified](crate::simplify) already, and the result is a program to run.
pub fn compensate_sums(
    program: &Program,
    sizes: &Sizes,
    branches: Branches,
) -> Result<Option<Program>> {
    let pass = Compensation { sizes, branches };
    pass.applies_within(program).then(|| pass.program(program)).transpose()
}

struct Compensation<'a> {
    sizes: &'a Sizes,
    branches: Branches,
}

/// Which elements of a carry are corrected, and how often.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Correction {
    /// Corrects all elements, once in this many steps.
    Whole(usize),
    /// Corrects the elements that a step has touched, once in [`BLOCK`] steps.
    Touched,
}

/// The carries that need compensation. Those with one kind of correction share a clock.
type Groups<'p> = BTreeMap<Correction, Vec<Accumulator<'p>>>;

impl Compensation<'_> {
    fn applies_within(&self, program: &Program) -> bool {
        program.instructions().iter().any(|instruction| {
            !self.groups(instruction).is_empty()
                || instruction.bodies().iter().any(|body| self.applies_within(body.program()))
        })
    }

    fn groups<'p>(&'p self, instruction: &'p Instruction) -> Groups<'p> {
        let mut groups = Groups::new();
        let Op::Scan { length, .. } = instruction.op() else { return groups };
        let (step, steps) = (instruction.bodies()[0].program(), self.sizes.extent(length));
        let (steps, readers) = (steps.unwrap_or(usize::MAX), Readers::new(step, self.sizes));
        for (carry, varying) in varying_axes(instruction).iter().enumerate() {
            let first = step.inputs()[carry];
            let has_digits = |dtype: DType| matches!(dtype.real(), DType::F32 | DType::F64);
            if !varying.contains(&true)
                && step.value_type(first).is_ok_and(|of| has_digits(of.dtype()))
                && let Some(sum) = readers.accumulator(first).filter(|sum| sum.output == carry)
                && let Some(correction) = self.correction(&sum, readers.len(first), steps)
            {
                groups.entry(correction).or_default().push(sum);
            }
        }
        groups
    }

    /// What a sum of `len` elements needs in a scan of so many steps, if anything.
    fn correction(&self, sum: &Accumulator<'_>, len: usize, steps: usize) -> Option<Correction> {
        if steps.saturating_mul(sum.terms) <= LONGEST_PLAIN_SUM {
            return None;
        }
        let steps_to_cover = len / sum.touched.max(1);
        let mut period = steps_to_cover / ELEMENTS_PER_TOUCH;
        if period > BLOCK && sum.updates.is_some() {
            return (steps_to_cover / MOST_ELEMENTS_PER_TOUCH < steps)
                .then_some(Correction::Touched);
        }
        if self.branches == Branches::Cheap {
            period = period.max(BLOCK / sum.terms);
        }
        (period < steps).then(|| Correction::Whole(period.next_power_of_two()))
    }
}

impl Copying for Compensation<'_> {
    /// The new carries come first: the two of each group's clock, and then a companion for each sum.
    fn replace<'b>(
        &self,
        builder: &'b Builder,
        instruction: &Instruction,
        uses: &[Term<'b>],
    ) -> Result<Option<Terms<'b>>> {
        let groups = self.groups(instruction);
        if groups.is_empty() {
            return Ok(None);
        }
        let (operands, captured) = instruction.split_uses(uses);
        let summed = Vec::from_iter(groups.values().flatten().map(|sum| sum.output));
        // The host computes in 64 bits, which a device may lack.
        let phase = if self.branches == Branches::Cheap { DType::U64 } else { DType::U32 };
        let Clock { phase, is_due } = Clock::new(builder, phase);
        let mut added = [phase, is_due].repeat(groups.len());
        added.extend(summed.iter().map(|&carry| operands[carry].zeros_like()));
        let steady = added.iter().map(|carry| vec![false; carry.rank()]);
        let varying = Vec::from_iter(steady.chain(varying_axes(instruction)));

        let (op, first) = (builder.renamed(instruction.op()), [&added, operands].concat());
        let mut results = builder.control(op, &varying, &first, |_, inputs| {
            let (own, inputs) = inputs.split_at(added.len());
            let step = instruction.bodies()[0].program();
            self.step(builder, step, &groups, own, [inputs, captured[0]].concat())
        })?;
        let companions = Vec::from_iter(results.drain(..added.len()).skip(2 * groups.len()));
        for (carry, companion) in summed.into_iter().zip(companions) {
            results[carry] = companion + results[carry];
        }
        Ok(Some(results))
    }
}

impl Compensation<'_> {
    /// The next values of the `added` carries, followed by the outputs of the step.
    fn step<'b>(
        &self,
        builder: &'b Builder,
        step: &Program,
        groups: &Groups<'_>,
        added: &[Term<'b>],
        mut arguments: Terms<'b>,
    ) -> Result<Terms<'b>> {
        let (clocks, companions) = added.split_at(2 * groups.len());
        let clocks = clocks.as_chunks().0.iter().map(|&[phase, is_due]| Clock { phase, is_due });
        let (mut companions, mut states) = (companions.iter().copied(), Vec::new());
        for ((&correction, sums), clock) in groups.iter().zip(clocks) {
            let pair = |(sum, companion): (&Accumulator<'_>, _)| [companion, arguments[sum.output]];
            let mut pairs: Vec<Pair<'b>> = sums.iter().zip(&mut companions).map(pair).collect();
            pairs = match correction {
                Correction::Whole(1) => pairs.into_iter().map(two_sum).collect(),
                Correction::Whole(_) => clock
                    .when_due(builder, &pairs, &|_, pair| corrections::of_whole(builder, pair))?,
                Correction::Touched => pairs,
            };
            sums.iter().zip(&pairs).for_each(|(sum, pair)| arguments[sum.output] = pair[1]);
            states.push((clock, pairs));
        }
        // Between the branches and the step, the clocks fuse with the step's own arithmetic.
        let mut next = Vec::new();
        for (&correction, (clock, _)) in groups.keys().zip(&states) {
            let period = if let Correction::Whole(period) = correction { period } else { BLOCK };
            let Clock { phase, is_due } = clock.advanced(period);
            next.extend([phase, is_due]);
        }

        let values = self.values(builder, step, &arguments)?;
        let mut outputs = values.of(step.outputs());
        for ((&correction, sums), (clock, mut pairs)) in groups.iter().zip(states) {
            if correction == Correction::Touched {
                sums.iter().zip(&mut pairs).for_each(|(sum, pair)| pair[1] = outputs[sum.output]);
                pairs = clock.when_due(builder, &pairs, &|number, pair| {
                    let updates = sums[number].updates.iter().flatten();
                    updates.fold(pair, |pair, it| corrections::of_touched(pair, it, &values))
                })?;
                sums.iter().zip(&pairs).for_each(|(sum, pair)| outputs[sum.output] = pair[1]);
            }
            next.extend(pairs.iter().map(|pair| pair[0]));
        }
        Ok([next, outputs].concat())
    }
}
