//! Loops that reduce some of their axes.
//!
//! Each thread reduces a few terms, its workgroup reduces those in a tree, and further loops reduce what the workgroups
//! leave. The split follows from the shape alone, so results repeat.

use std::fmt::Write;

use tenloom_ops::{BinaryOp, Op, ReduceOp};
use tenloom_schedule::{Combining, Walk};
use tenloom_tensor::{DType, Kind, Layout};

use super::fused::ENOUGH_WORKGROUPS;
use super::{FusedLoop, Value};
use crate::encoder::Encoder;
use crate::operand::{Operand, OperandSource};
use crate::shader::{THREADS, Type, functions, widened};
use crate::{Outcome, unsupported};

/// The most terms that a thread adds one after another, and the fewest that are worth a thread.
const MOST_TERMS: usize = 64;
const FEWEST_TERMS: usize = 8;
/// So many neighbouring threads read whole lines of memory.
const COALESCED: usize = 32;
/// So many read whole sectors, the least that a device fetches.
const SECTOR: usize = 8;

pub(super) struct Reduction {
    join: Join,
    term: Value,
    /// It repeats along the reduced axes.
    result: Operand,
}

#[derive(Clone, Copy)]
enum Join {
    Plain(BinaryOp),
    /// The sum of the scaled pairs of `statistics.wgsl`, and the statistic to make of it unless it is only a part.
    Scaled(Option<Statistic>),
}

#[derive(Clone, Copy)]
struct Statistic {
    op: ReduceOp,
    /// The number of terms.
    count: usize,
}

/// How the terms of each result are shared out.
struct Split {
    /// The threads of a workgroup that work on one result.
    lanes: usize,
    /// The terms of one result that a workgroup takes.
    share: usize,
    /// Whether neighbouring threads take neighbouring terms, and not neighbouring results.
    is_along_terms: bool,
}

impl Split {
    fn new(results: usize, terms: usize, is_along_terms: bool) -> Self {
        let side_by_side = match is_along_terms {
            true => terms.div_ceil(FEWEST_TERMS).max(terms.min(COALESCED)),
            false if results >= THREADS * ENOUGH_WORKGROUPS => terms.div_ceil(MOST_TERMS),
            false => terms.div_ceil(FEWEST_TERMS),
        };
        let columns = if is_along_terms { 1 } else { results.min(COALESCED).next_power_of_two() };
        let room = THREADS / columns;
        let mut lanes = side_by_side.min(room).next_power_of_two();
        // Fewer results side by side are worth it if that spares a second dispatch.
        let enough = terms.div_ceil(MOST_TERMS).next_power_of_two();
        if enough <= THREADS / SECTOR {
            lanes = lanes.max(enough);
        }
        Self { lanes, share: lanes * MOST_TERMS, is_along_terms }
    }
}

impl FusedLoop {
    /// Reduces a value into an operand that repeats along the reduced axes. Narrow dtypes are rounded once, at the end.
    pub(crate) fn reduce(&mut self, op: ReduceOp, value: Value, result: &Operand) -> Outcome<()> {
        let combiner =
            op.combiner().ok_or_else(|| unsupported(&Op::Reduce { op, axes: Vec::new() }))?;
        let value = self.convert(value, widened(value.dtype));
        let (real, is_complex) = (value.dtype.real(), value.dtype.kind() == Kind::Complex);
        let parts = if is_complex {
            vec![format!("{value}.x"), format!("{value}.y")]
        } else {
            vec![value.to_string()]
        };
        let pair = DType::from_kind(Kind::Complex, 2 * real.size()).unwrap_or(real);
        let own = Type::of(real);
        let reduced = (0..result.rank()).filter(|&axis| result.strides()[axis] == 0);
        let count = reduced.map(|axis| self.shape[axis]).product();
        let join = Join::Scaled(Some(Statistic { op, count }));
        match op {
            ReduceOp::SumOfSquares => {
                let squares = parts.iter().map(|x| format!("mul_{own}({x}, {x})"));
                let sum = squares.reduce(|x, y| format!("add_{own}({x}, {y})")).unwrap_or_default();
                let sum = self.define(real, &sum);
                self.combine(combiner, sum, result);
            }
            ReduceOp::Mean => {
                for (number, part) in parts.iter().enumerate() {
                    let term = self.define(pair, &format!("scaled_term_{own}({part})"));
                    let result =
                        if is_complex { result.complex_part(number)? } else { result.clone() };
                    self.reductions.push(Reduction { join, term, result });
                }
            }
            _ if op.is_statistic() => {
                let z = self.convert(value, pair);
                let term = self.define(pair, &format!("scaled_square_{}({z})", Type::of(pair)));
                self.reductions.push(Reduction { join, term, result: result.clone() });
            }
            _ => self.combine(combiner, value, result),
        }
        Ok(())
    }

    /// As [`Self::reduce`], by a binary op on values of a wide dtype.
    pub(crate) fn combine(&mut self, op: BinaryOp, term: Value, result: &Operand) {
        self.reductions.push(Reduction { join: Join::Plain(op), term, result: result.clone() });
    }

    /// Adds the loop to a step. None of the `reduced` axes may be empty.
    pub(crate) fn finish_reducing(
        mut self,
        reduced: &[usize],
        encoder: &mut Encoder<'_>,
    ) -> Outcome<()> {
        if self.reductions.is_empty() || self.shape.contains(&0) {
            return self.finish(encoder);
        }
        let is_reduced = |axis| reduced.contains(&axis);
        let leader = self.fullest_operand();
        let (kept, terms) = (self.walk(|axis| !is_reduced(axis)), self.walk(is_reduced));
        let is_along_terms =
            kept.0.is_empty() || leader.is_some_and(|it| terms.distance(it) < kept.distance(it));
        let split = Split::new(kept.count(), terms.count(), is_along_terms);
        let parts = terms.count().div_ceil(split.share);
        if parts == 1 {
            return self.launch(reduced, &split, encoder);
        }

        // Partial results have the parts for their first axis, and an extent of 1 along the reduced ones.
        let kept_extent =
            |(axis, &extent): (usize, &usize)| if is_reduced(axis) { 1 } else { extent };
        let kept_shape = self.shape.iter().enumerate().map(kept_extent);
        let shape = Vec::from_iter([parts].into_iter().chain(kept_shape));
        let mut rest = FusedLoop::new("reduction of the parts", &shape);
        for Reduction { join, term, result } in &mut self.reductions {
            let partial = encoder.scratch(term.dtype, &shape)?;
            let own = |axis| (!is_reduced(axis)).then_some(axis + 1);
            let (term, whole) = (rest.load(&partial), result.following(&shape, own)?);
            rest.reductions.push(Reduction { join: *join, term, result: whole });
            *result = partial.with_layout(Layout::row_major(&shape[1..])?.broadcast(&self.shape)?);
            if let Join::Scaled(statistic) = join {
                *statistic = None;
            }
        }
        self.launch(reduced, &split, encoder)?;
        rest.finish_reducing(&[0], encoder)
    }

    /// The operand that moves through the most memory.
    fn fullest_operand(&self) -> Option<usize> {
        let elements = |operand: &Operand| {
            let axes = operand.shape().iter().zip(operand.strides()).filter(|axis| *axis.1 != 0);
            (operand.source != OperandSource::Counter, axes.map(|axis| axis.0).product::<usize>())
        };
        (0..self.operands.len()).rev().max_by_key(|&operand| elements(&self.operands[operand]))
    }

    /// Part `n` of a result goes `n` times the number of results further on.
    fn launch(
        mut self,
        reduced: &[usize],
        split: &Split,
        encoder: &mut Encoder<'_>,
    ) -> Outcome<()> {
        let (leader, moving) = (self.fullest_operand().unwrap_or(0), self.operands.len());
        let reductions = std::mem::take(&mut self.reductions);
        reductions.iter().for_each(|it| _ = self.position(&it.result, None));
        let [kept, terms]: [Walk; 2] = [false, true]
            .map(|side| self.walk(|axis| reduced.contains(&axis) == side).following(leader));
        let (parts, columns) = (terms.count().div_ceil(split.share), THREADS / split.lanes);
        let workgroups = parts.saturating_mul(kept.count().div_ceil(columns));
        let work = columns * terms.count().min(split.share) * self.work();

        let (declarations, starts) = self.declare('s');
        let names = Vec::from_iter((0..moving).map(|number| format!("o{number}")));
        let restart =
            String::from_iter((0..moving).map(|number| format!("var o{number} = s{number};")));
        let shader = &mut self.shader;
        let to_result = shader.advance(&kept, "result", &starts)?;
        let to_term = shader.advance(&terms, "first + at", &names)?;
        let [lanes, share, parts] = shader.counts([split.lanes, split.share, parts])?;
        let [results, terms] = shader.counts([kept.count(), terms.count()])?;
        let is_along_terms = shader.flag(split.is_along_terms);

        let [mut totals, mut updates, mut endings] = [const { String::new() }; 3];
        for (number, Reduction { join, term, result }) in reductions.iter().enumerate() {
            let (own, total) = (Type::of(term.dtype), format!("total{number}"));
            let (name, value, dtype) = match *join {
                Join::Plain(op) => (op.info().name, total.clone(), term.dtype),
                Join::Scaled(None) => ("add_scaled", total.clone(), term.dtype),
                Join::Scaled(Some(Statistic { op, count })) => {
                    let (name, real) = (op.info().name, term.dtype.real());
                    let [count] = shader.counts([count])?;
                    ("add_scaled", format!("{name}_{own}({total}, {real}({count}))"), real)
                }
            };
            let combine = |other: &str| format!("{name}_{own}({total}, {other})");
            let tree = format!("tree_{own}");
            let array = shader.output(result.source, Type::of(result.dtype));
            shader.share(&tree, own, THREADS);
            _ = writeln!(totals, "var {total} = {own}();");
            let next = combine(&term.to_string());
            _ = match join {
                // From +0, as on the CPU, so that no sum is -0.
                Join::Plain(BinaryOp::Add) | Join::Scaled(_) => {
                    writeln!(updates, "{total} = {next};")
                }
                _ => writeln!(updates, "{total} = select({next}, {term}, at == lane);"),
            };
            _ = writeln!(
                endings,
                "for (var half = {lanes} / 2u; half > 0u; half /= 2u) {{
                    if lane >= half && lane < 2u * half {{ {tree}[thread] = {total}; }}
                    workgroupBarrier();
                    if lane < half && lane + half < count {{ {total} = {}; }}
                }}
                workgroupBarrier();
                if result < {results} && lane == 0u {{ {array}[s{} + part * {results}] = {}; }}",
                combine(&format!("{tree}[thread + half * spacing]")),
                moving + number,
                functions::convert(&value, dtype, result.dtype),
            );
        }
        let main = format!(
            "let columns = {THREADS}u / {lanes};
            let lane = select(thread / columns, thread % {lanes}, {is_along_terms});
            let column = select(thread % columns, thread / {lanes}, {is_along_terms});
            let spacing = select(columns, 1u, {is_along_terms});
            let result = group / {parts} * columns + column;
            let part = group % {parts};
            let first = part * {share};
            let count = min({share}, {terms} - first);
            {declarations} {to_result} {totals}
            for (var at = lane; at < count && result < {results}; at += {lanes}) {{
                {restart} {to_term} {} {updates}
            }}
            {endings}",
            self.body
        );
        encoder.push(&self.name, self.shader.finish(workgroups, work, &main)?)
    }
}
