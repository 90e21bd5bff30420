//! Passes that fold some of their axes.
//!
//! Each thread folds a few terms, its workgroup folds those in a tree, and further passes fold what the workgroups
//! leave. The split follows from the shape alone, so results repeat.

use std::fmt::Write;

use tenloom_ops::{BinaryOp, Op};
use tenloom_tensor::Layout;

use super::pass::ENOUGH_WORKGROUPS;
use super::{Pass, Term};
use crate::Outcome;
use crate::builder::Builder;
use crate::place::{Place, Source};
use crate::shader::{THREADS, Type, Walk, functions, widened};

/// The most terms that a thread adds one after another, and the fewest that are worth a thread.
const MOST_TERMS: usize = 64;
const FEWEST_TERMS: usize = 8;
/// So many neighbouring threads read whole lines of memory.
const COALESCED: usize = 32;

pub(super) struct Fold {
    op: BinaryOp,
    term: Term,
    /// It repeats along the folded axes.
    result: Place,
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
        let room = if is_along_terms {
            THREADS
        } else {
            THREADS / results.min(COALESCED).next_power_of_two()
        };
        let lanes = side_by_side.min(room).next_power_of_two();
        Self { lanes, share: lanes * MOST_TERMS, is_along_terms }
    }
}

impl Pass {
    /// Folds a term into a place that repeats along the folded axes. Narrow dtypes are rounded once, at the end.
    pub(crate) fn fold(&mut self, op: BinaryOp, term: Term, result: &Place) {
        let term = self.convert(term, widened(term.dtype));
        self.summary.flops += if term.dtype.is_inexact() { self.len() } else { 0.0 };
        self.folds.push(Fold { op, term, result: result.clone() });
    }

    /// Adds the pass to a schedule. None of the `folded` axes may be empty.
    pub(crate) fn finish_folding(
        mut self,
        folded: &[usize],
        builder: &mut Builder<'_>,
    ) -> Outcome<()> {
        if self.folds.is_empty() || self.shape.contains(&0) {
            return self.finish(builder);
        }
        let is_folded = |axis| folded.contains(&axis);
        let leader = self.fullest_stream();
        let (kept, terms) = (self.walk(|axis| !is_folded(axis)), self.walk(is_folded));
        let is_along_terms =
            kept.0.is_empty() || leader.is_some_and(|it| terms.pace(it) < kept.pace(it));
        let split = Split::new(kept.len(), terms.len(), is_along_terms);
        let parts = terms.len().div_ceil(split.share);
        if parts == 1 {
            return self.launch(folded, &split, builder);
        }

        // Partial results have the parts for their first axis, and an extent of 1 along the folded ones.
        let kept_extent =
            |(axis, &extent): (usize, &usize)| if is_folded(axis) { 1 } else { extent };
        let shape = Vec::from_iter(
            [parts].into_iter().chain(self.shape.iter().enumerate().map(kept_extent)),
        );
        let mut rest = Pass::new("fold of the parts", &shape);
        for fold in &mut self.folds {
            let partial = builder.scratch(fold.term.dtype, &shape)?;
            let own = |axis| (!is_folded(axis)).then_some(axis + 1);
            let term = rest.load(&partial);
            rest.fold(fold.op, term, &fold.result.following(&shape, own)?);
            fold.result =
                partial.with_layout(Layout::row_major(&shape[1..])?.broadcast(&self.shape)?);
        }
        self.launch(folded, &split, builder)?;
        rest.finish_folding(&[0], builder)
    }

    /// The stream that moves through the most memory.
    fn fullest_stream(&self) -> Option<usize> {
        let elements = |place: &Place| {
            let axes = place.shape().iter().zip(place.strides()).filter(|axis| *axis.1 != 0);
            (place.source != Source::Counter, axes.map(|axis| axis.0).product::<usize>())
        };
        (0..self.streams.len()).rev().max_by_key(|&stream| elements(&self.streams[stream]))
    }

    /// Part `n` of a result goes `n` times the number of results further on.
    fn launch(mut self, folded: &[usize], split: &Split, builder: &mut Builder<'_>) -> Outcome<()> {
        let (leader, moving) = (self.fullest_stream().unwrap_or(0), self.streams.len());
        let folds = std::mem::take(&mut self.folds);
        folds.iter().for_each(|fold| _ = self.position(&fold.result, None));
        let [kept, terms]: [Walk; 2] = [false, true]
            .map(|side| self.walk(|axis| folded.contains(&axis) == side).following(leader));
        let (parts, columns) = (terms.len().div_ceil(split.share), THREADS / split.lanes);
        let workgroups = parts.saturating_mul(kept.len().div_ceil(columns));

        let (declarations, starts) = self.declare('s');
        let names = Vec::from_iter((0..moving).map(|number| format!("o{number}")));
        let restart =
            String::from_iter((0..moving).map(|number| format!("var o{number} = s{number};")));
        let shader = &mut self.shader;
        let (to_result, to_term) = (
            shader.advance(&kept, "result", &starts)?,
            shader.advance(&terms, "first + at", &names)?,
        );
        let [lanes, share, parts, results, terms] =
            [split.lanes, split.share, parts, kept.len(), terms.len()]
                .map(|count| shader.count(count));
        let (lanes, share, parts, results, terms) = (lanes?, share?, parts?, results?, terms?);
        let is_along_terms = shader.flag(split.is_along_terms);

        let [mut totals, mut updates, mut endings] = [const { String::new() }; 3];
        for (number, Fold { op, term, result }) in folds.iter().enumerate() {
            let (own, total) = (Type::of(term.dtype), format!("total{number}"));
            let combine =
                |other: &str| format!("{}_{own}({total}, {other})", Op::Binary(*op).name());
            let (tree, array) =
                (format!("tree_{own}"), shader.output(result.source, Type::of(result.dtype)));
            shader.share(&tree, own, THREADS);
            _ = writeln!(totals, "var {total} = {own}();");
            let next = combine(&term.to_string());
            _ = match op {
                // From +0, as on the CPU, so that no sum is -0.
                BinaryOp::Add => writeln!(updates, "{total} = {next};"),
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
                functions::convert(&total, term.dtype, result.dtype),
            );
            self.summary.writes(result);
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
        builder.push(self.shader.finish(workgroups, &main)?, self.summary)
    }
}
