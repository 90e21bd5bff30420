//! Loops over the slices of a contraction tree.

use std::ops::Range;

use tenloom_einsum::{ContractionTree, Cut, EinsumOptions, SliceLoop};
use tenloom_ops::{BinaryOp, DimExpr, Direction, Op, Term};
use tenloom_tensor::{DType, Scalar};

use crate::Result;
use crate::builder::{Builder, Terms};

/// More iterations are summed in blocks, so that rounding errors grow slowly.
const LONGEST_PLAIN_SUM: usize = 256;

/// A term with a label for each axis.
pub(super) type Labelled<'b, 'l> = (Term<'b>, &'l [usize]);

/// The carries after a slice, from those before it.
type LoopBody<'t, 'b> = &'t dyn Fn(&Slice<'b>, &[Term<'b>]) -> Result<Terms<'b>>;

/// The sum of two sets of carries.
type Merge<'t, 'b> = &'t dyn Fn(&[Term<'b>], &[Term<'b>]) -> Terms<'b>;

/// How to sum a block of iterations.
struct Blocks<'t, 'b> {
    zeros: &'t [Term<'b>],
    /// The carries after the iteration of this number, from those before it.
    body: &'t dyn Fn(Term<'b>, &[Term<'b>]) -> Result<Terms<'b>>,
    merge: Merge<'t, 'b>,
}

pub(super) struct Slices<'b, 't> {
    builder: &'b Builder,
    tree: &'t ContractionTree,
    loops: Vec<SliceLoop>,
}

impl<'b, 't> Slices<'b, 't> {
    pub(super) fn new(
        builder: &'b Builder,
        tree: &'t ContractionTree,
        options: &EinsumOptions,
    ) -> Result<Self> {
        // With an empty label there are no terms.
        let loops = if tree.sizes().contains(&0) { Vec::new() } else { tree.slice_loops(options)? };
        Ok(Self { builder, tree, loops })
    }

    /// Adds up each slice's shares of some tensors.
    pub(super) fn sum<'l>(
        &self,
        whole: &[Labelled<'b, 'l>],
        share: &dyn Fn(&[Term<'b>]) -> Vec<Labelled<'b, 'l>>,
    ) -> Result<Terms<'b>> {
        let shares_in = |slice: &Slice<'b>| {
            share(&Vec::from_iter(whole.iter().map(|&tensor| slice.of(tensor))))
        };
        // These are recorded only for their types.
        let thinnest = self.tree.sliced().iter().map(|&label| (label, integer(self.builder, 0), 1));
        let examples = shares_in(&Slice { builder: self.builder, ranges: thinnest.collect() });
        let zeros = Vec::from_iter(examples.iter().map(|&example| self.zeros_around(example)));
        let labels = Vec::from_iter(examples.iter().map(|example| example.1));
        let body = |slice: &Slice<'b>, sums: &[Term<'b>]| {
            let pairs = sums.iter().zip(shares_in(slice));
            Ok(pairs.map(|(&sum, share)| slice.add(sum, share)).collect())
        };
        self.reduce(&zeros, &labels, &body, &|a, b| a.iter().zip(b).map(|(&a, &b)| a + b).collect())
    }

    /// Zeros for the tensor that this is a slice of.
    fn zeros_around(&self, (slice, labels): Labelled<'b, '_>) -> Term<'b> {
        let extent = |(own, label): (DimExpr, &usize)| {
            let is_sliced = self.tree.sliced().binary_search(label).is_ok();
            if is_sliced { self.tree.sizes()[*label].into() } else { own }
        };
        slice.zeros(&Vec::from_iter(slice.shape().into_iter().zip(labels).map(extent)))
    }

    /// Runs `body` for every slice. `labels` are those of each tensor that is summed.
    pub(super) fn reduce(
        &self,
        zeros: &[Term<'b>],
        labels: &[&[usize]],
        body: LoopBody<'_, 'b>,
        merge: Merge<'_, 'b>,
    ) -> Result<Terms<'b>> {
        let mut carries = zeros.to_vec();
        for SliceLoop { cuts, iterations: Range { start, end }, .. } in &self.loops {
            // A tensor that has a sliced label gets each of those slices in other elements.
            let terms = |own: &&[usize]| {
                let summed = cuts.iter().filter(|cut| !own.contains(&cut.label));
                summed.map(|cut| cut.count).product::<usize>()
            };
            let body = |number, carries: &[Term<'b>]| {
                body(&Slice::new(self.builder, cuts, number), carries)
            };
            let blocks = Blocks { zeros, merge, body: &body };
            let (first, terms) = (integer(self.builder, *start), labels.iter().map(terms).max());
            carries = self.in_blocks(&blocks, first, end - start, terms.unwrap_or(0), &carries)?;
        }
        Ok(carries)
    }

    /// Runs `count` iterations from number `first` on, in which an element gets at most this many `terms`. Long
    /// sums are cut into blocks, and long blocks again.
    fn in_blocks(
        &self,
        blocks: &Blocks<'_, 'b>,
        first: Term<'b>,
        count: usize,
        terms: usize,
        carries: &[Term<'b>],
    ) -> Result<Terms<'b>> {
        let terms = terms.min(count);
        if terms <= LONGEST_PLAIN_SUM {
            return self.repeat(first, count, 1, carries, blocks.body);
        }
        let mut block = 1 << count.ilog2().div_ceil(2);
        if terms > LONGEST_PLAIN_SUM.pow(2) {
            block = count.div_ceil(LONGEST_PLAIN_SUM).next_power_of_two();
        }
        let within = terms.div_ceil(LONGEST_PLAIN_SUM);
        let add_block = |first, length, carries: &[Term<'b>]| {
            let sums = self.in_blocks(blocks, first, length, within, blocks.zeros)?;
            Ok((blocks.merge)(carries, &sums))
        };
        let add_whole = |first, carries: &[Term<'b>]| add_block(first, block, carries);
        let carries = self.repeat(first, count / block, block, carries, &add_whole)?;
        // What is left over forms a short block, unless it has few terms.
        let (first, rest) = (first + (count - count % block) as i128, count % block);
        if within.min(rest) <= LONGEST_PLAIN_SUM {
            return self.repeat(first, rest, 1, &carries, blocks.body);
        }
        add_block(first, rest, &carries)
    }

    /// A loop whose counter goes up by `stride`.
    fn repeat(
        &self,
        first: Term<'b>,
        count: usize,
        stride: usize,
        carries: &[Term<'b>],
        body: &dyn Fn(Term<'b>, &[Term<'b>]) -> Result<Terms<'b>>,
    ) -> Result<Terms<'b>> {
        match count {
            0 => return Ok(carries.into()),
            1 => return body(first, carries),
            _ => {}
        }
        let operands = [&[first], carries].concat();
        let steady = Vec::from_iter(operands.iter().map(|carry| vec![false; carry.rank()]));
        let direction = Direction::Ascending;
        let scan = Op::Scan { carries: operands.len(), length: count.into(), direction };
        let mut last = self.builder.control(scan, &steady, &operands, |_, inputs| {
            Ok([vec![inputs[0] + stride as i128], body(inputs[0], &inputs[1..])?].concat())
        })?;
        Ok(last.split_off(1))
    }
}

/// A range of each sliced label.
pub(super) struct Slice<'b> {
    builder: &'b Builder,
    /// The label, the start and the length, by ascending label.
    ranges: Vec<(usize, Term<'b>, usize)>,
}

impl<'b> Slice<'b> {
    fn new(builder: &'b Builder, cuts: &[Cut], iteration: Term<'b>) -> Self {
        let (mut ranges, mut stride) = (Vec::new(), 1);
        for &Cut { label, start, width, count, .. } in cuts.iter().rev() {
            let digit = (iteration / stride).binary(BinaryOp::Rem, count as i128);
            ranges.push((label, digit * width as i128 + start as i128, width));
            stride *= count as i128;
        }
        ranges.reverse();
        Self { builder, ranges }
    }

    /// The part of a tensor that is in the slice.
    pub(super) fn of(&self, (whole, labels): Labelled<'b, '_>) -> Term<'b> {
        let Some(starts) = self.starts(labels) else { return whole };
        let extent = |(own, &label): (DimExpr, &usize)| {
            self.range(label).map_or(own, |range| range.1.into())
        };
        let sizes = whole.shape().into_iter().zip(labels).map(extent).collect();
        whole.apply(Op::DynamicSlice { sizes }, &starts)
    }

    /// Adds to the part of `sum` that is in the slice.
    pub(super) fn add(&self, sum: Term<'b>, (share, labels): Labelled<'b, '_>) -> Term<'b> {
        let updated = self.of((sum, labels)) + share;
        let Some(starts) = self.starts(labels) else { return updated };
        sum.apply(Op::DynamicUpdateSlice, &[vec![updated], starts].concat())
    }

    fn range(&self, label: usize) -> Option<(Term<'b>, usize)> {
        let (_, start, length) =
            self.ranges[self.ranges.binary_search_by_key(&label, |range| range.0).ok()?];
        Some((start, length))
    }

    /// Where the slice starts on each axis, or `None` if no axis is sliced.
    fn starts(&self, labels: &[usize]) -> Option<Terms<'b>> {
        let zero =
            labels.iter().find_map(|&label| self.range(label)).map(|_| integer(self.builder, 0))?;
        Some(labels.iter().map(|&label| self.range(label).map_or(zero, |range| range.0)).collect())
    }
}

pub(super) fn integer(builder: &Builder, number: usize) -> Term<'_> {
    Term::constant(builder, DType::I64, Scalar::Int(number as i128))
}
