//! Loops that reduce some of their axes, or keep a running reduction along one.
//!
//! How the terms are shared out follows from the shape alone, so results repeat.

use std::fmt::Write;

use tenloom_schedule::{BufferView, Walk};
use tenloom_tensor::Layout;

use super::{FusedLoop, variable};
use crate::Outcome;
use crate::command::Address;
use crate::driver::THREADS;
use crate::kernels::body::Access;
use crate::kernels::{Total, type_of};
use crate::module::Header;

/// So many blocks keep a large device busy.
const ENOUGH_BLOCKS: usize = 1024;
/// The terms that are worth a thread; those that are worth another launch; and the most that a thread takes.
const FEWEST_TERMS: usize = 8;
const FEWEST_TERMS_OF_A_PART: usize = 32;
const MOST_TERMS: usize = 4096;
/// So many neighbouring threads read whole lines of memory.
const COALESCED: usize = 32;
/// The terms that a thread of a reduction loads at once, and those that a thread of a running reduction takes.
const MOST_UNROLLED: usize = 4;
const RUN: usize = 8;

pub(super) struct Reduction {
    total: Total,
    /// An expression for the total of the current index alone.
    term: String,
    result: BufferView,
}

/// The axes of a loop, as those that tell its results apart and those of each result's terms.
struct Sides {
    results: Walk,
    terms: Walk,
    /// Whether neighbouring threads take neighbouring terms, and not neighbouring results.
    is_along_terms: bool,
}

impl Sides {
    /// The threads of a block that share one result, and the terms of it that they take together.
    fn split(&self) -> (usize, usize) {
        let (results, terms) = (self.results.count(), self.terms.count());
        // More lanes than fill the device would only spend more time on joining their totals.
        let useful = (terms / FEWEST_TERMS).min(THREADS * ENOUGH_BLOCKS / results);
        let lanes = match self.is_along_terms {
            true => useful.max((terms / MOST_UNROLLED).min(COALESCED)).min(THREADS),
            false => useful.min(THREADS / results.min(COALESCED).next_power_of_two()),
        };
        let lanes = 1 << lanes.max(1).ilog2();
        let parts = ENOUGH_BLOCKS / results.div_ceil(THREADS / lanes);
        let each = terms.div_ceil(lanes * parts.max(1)).clamp(FEWEST_TERMS_OF_A_PART, MOST_TERMS);
        (lanes, lanes * each.next_multiple_of(MOST_UNROLLED))
    }

    /// The layout of a total for each result and part. The parts are its last axis.
    fn partials(&self, parts: usize) -> Outcome<Layout> {
        let mut shape = Vec::from_iter(self.results.0.iter().rev().map(|axis| axis.extent));
        if self.is_along_terms {
            shape.push(parts);
            return Ok(Layout::row_major(&shape)?);
        }
        shape.insert(0, parts);
        Ok(Layout::row_major(&shape)?.permute(&Vec::from_iter((1..shape.len()).chain([0])))?)
    }
}

impl FusedLoop<'_, '_> {
    /// Reduces the total of one term into a view that repeats along the reduced axes.
    pub(crate) fn reduce(&mut self, total: Total, term: String, result: &BufferView) {
        self.reductions.push(Reduction { total, term, result: result.clone() });
    }

    /// Adds the loop to its step. Its shape must not be empty along a reduced axis alone.
    pub(crate) fn finish_reducing(self) -> Outcome<()> {
        let Some(first) = self.reductions.first().filter(|_| !self.shape.contains(&0)) else {
            return self.finish();
        };
        let reduced = first.result.strides().iter().zip(&self.shape).filter(|axis| *axis.0 == 0);
        let term_count = reduced.map(|axis| axis.1).product();
        self.launch_reduction(term_count)
    }

    /// `term_count` is that of the whole reduction, of which this loop may be a later stage.
    fn launch_reduction(mut self, term_count: usize) -> Outcome<()> {
        let (reductions, first_result) = (std::mem::take(&mut self.reductions), self.layouts.len());
        // Several totals are a list of pairs, in which this is the path to each.
        let member =
            |n: usize| ".rest".repeat(n) + if n + 1 < reductions.len() { ".first" } else { "" };
        let (mut ending, mut terms) = (String::new(), String::from("Total total;\n"));
        for (n, Reduction { total, term, result }) in reductions.iter().enumerate() {
            let (element, own) =
                (self.element(result, Access::Typed, None)?, type_of(result.dtype));
            _ = writeln!(ending, "{element} = cast<{own}>(total{}.{});", member(n), total.result);
            _ = writeln!(terms, "total{} = {term};", member(n));
        }
        let names = reductions.iter().rev().map(|it| it.total.name.clone());
        let name = names.reduce(|rest, first| format!("Both<{first}, {rest}>")).unwrap_or_default();
        let bytes = reductions.iter().map(|it| it.total.bytes).sum();

        let sides = self.sides(|axis| reductions[0].result.strides()[axis] == 0);
        let (lanes, share) = sides.split();
        let parts = sides.terms.count().div_ceil(share);
        self.body.for_template("reduce", &[Header::Totals, Header::Reduce]);
        // Told nothing, ptxas spills within the loop to fit one more block.
        self.body.resident_blocks = Some(1);
        let partials = self.share_out(&sides, (&name, bytes), parts)?;
        let columns = THREADS / lanes;
        let low_bits = if sides.is_along_terms { lanes } else { columns }.ilog2() as usize;
        self.body.counts([
            ("lanes", lanes),
            ("columns", columns),
            ("low_bits", low_bits),
            ("share", share),
        ]);
        self.body.integer("term_count", term_count as i64);
        self.complete(self.unrolling().min(MOST_UNROLLED));
        self.body.function("Total term(const Values& v)", &(terms + "return total;"));
        self.body.function("void finish(const Index* at, Total total)", &ending);
        let blocks = sides.results.count().div_ceil(columns).saturating_mul(parts);
        self.body.launch(self.encoder, &self.name, blocks)?;
        if parts == 1 {
            return Ok(());
        }

        let layout = sides.partials(parts)?;
        let mut rest = FusedLoop::new(self.encoder, "reduction of the parts", layout.shape());
        let whole = rest.load_totals((&name, bytes), partials, &layout).0;
        for (n, Reduction { total, result, .. }) in reductions.iter().enumerate() {
            let strides = sides.results.0.iter().rev().map(|axis| axis.strides[first_result + n]);
            let own = Layout::new(
                layout.shape(),
                &Vec::from_iter(strides.chain([0])),
                result.layout.offset(),
            )?;
            rest.reduce(total.clone(), whole.clone() + &member(n), &result.with_layout(own));
        }
        rest.launch_reduction(term_count)
    }

    /// Adds the loop to its step as a running reduction of `term` along an axis. At each index, the statements
    /// of `ending` get the `total` so far.
    pub(crate) fn finish_scanning(
        mut self,
        axis: usize,
        total: &Total,
        term: &str,
        ending: &str,
    ) -> Outcome<()> {
        if self.shape.contains(&0) {
            return Ok(());
        }
        let (sides, own) = (self.sides(|other| other == axis), (total.name.as_str(), total.bytes));
        let parts = sides.terms.count().div_ceil(RUN);
        self.body.for_template("scan", &[Header::Totals, Header::Scan]);
        let partials = self.share_out(&sides, own, parts)?;
        self.complete(RUN);
        self.body.function("Total term(const Values& v)", &format!("return {term};"));
        self.body.function("void finish(const Index* at, Total total)", ending);
        let blocks = (sides.results.count() * parts).div_ceil(THREADS);
        if parts > 1 {
            let mut first = self.body.clone();
            first.flag("is_first_launch", true);
            first.launch(self.encoder, &self.name, blocks)?;
            let layout = sides.partials(parts)?;
            let mut upper =
                FusedLoop::new(self.encoder, "running reduction of the parts", layout.shape());
            let (term, element) = upper.load_totals(own, partials, &layout);
            upper.finish_scanning(
                layout.rank() - 1,
                total,
                &term,
                &format!("{element} = total;"),
            )?;
        }
        self.body.flag("is_first_launch", false);
        self.body.launch(self.encoder, &self.name, blocks)
    }

    fn sides(&self, is_reduced: impl Fn(usize) -> bool) -> Sides {
        let leader = self.fullest.map_or(0, |(view, _)| view);
        let (results, terms) =
            (self.walk(leader, |axis| !is_reduced(axis)), self.walk(leader, &is_reduced));
        let is_along_terms =
            results.0.is_empty() || terms.distance(leader) < results.distance(leader);
        Sides { results, terms, is_along_terms }
    }

    /// Adds the fields that both templates have, and gives the address of the parts' totals.
    fn share_out(
        &mut self,
        sides: &Sides,
        (name, bytes): (&str, usize),
        parts: usize,
    ) -> Outcome<Address> {
        let count = sides.results.count().saturating_mul(parts);
        let partials =
            self.encoder.reserve(if parts > 1 { count.saturating_mul(bytes) } else { 0 })?;
        self.body.declare(format_args!("using Total = {name}"));
        self.body.declare(format_args!("static_assert(sizeof(Total) <= {bytes})"));
        self.body.pointer("partials", "Total", partials);
        self.body.walks(
            self.layouts.len(),
            &[("results", &sides.results), ("terms", &sides.terms)],
            count,
        );
        self.body.counts([("parts", parts)]);
        self.body.flag("is_along_terms", sides.is_along_terms);
        Ok(partials)
    }

    /// Loads the totals that an earlier launch has left. Gives expressions for the value, and for its place in memory.
    fn load_totals(
        &mut self,
        (name, bytes): (&str, usize),
        address: Address,
        layout: &Layout,
    ) -> (String, String) {
        let element = format!("totals[at[{}]]", self.layouts.len());
        self.body.pointer("totals", name, address);
        self.layouts.push(layout.clone());
        self.loaded_bytes += bytes;
        let value = variable(&mut self.values, name.into());
        _ = writeln!(self.loads, "{value} = {element};");
        (value, element)
    }
}
