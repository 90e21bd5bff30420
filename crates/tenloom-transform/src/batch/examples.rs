//! Batching by a scan over the examples, for what cannot be done to all at once.

use tenloom_ops::{Batched, DimExpr, Direction, Extent, Op, ReduceOp, Term};
use tenloom_program::Body;
use tenloom_tensor::DType;

use super::Batch;
use crate::Result;
use crate::builder::{Copying, Replay, Terms, Verbatim};

impl<'b> Batch<'b, '_> {
    fn scan(self) -> Op {
        Op::Scan { carries: 0, length: self.size.clone(), direction: Direction::Ascending }
    }

    /// Stacks what `function` gives for each example.
    pub(super) fn one_by_one(
        self,
        arguments: &[Batched<'b>],
        function: impl Fn(&[Term<'b>]) -> Result<Terms<'b>>,
    ) -> Result<Terms<'b>> {
        let step = |_, rows: &[Term<'b>]| function(&example(arguments, rows));
        self.builder.control(self.scan(), &[], &sequences(arguments), step)
    }

    /// As [`Self::one_by_one`], for a function whose results have extents of their own.
    pub(super) fn padded(self, function: &Body, arguments: &[Batched<'b>]) -> Result<Terms<'b>> {
        let (program, signature) = (function.program(), function.signature());
        // Each such extent, with its bound and with the results and axes that have it.
        let mut ragged = Vec::<(&DimExpr, Option<DimExpr>, Vec<(usize, usize)>)>::new();
        for (result, (of, &output)) in signature.results.iter().zip(program.outputs()).enumerate() {
            let extents = of.shape().iter().zip(program.extents(output)?);
            for (axis, (extent, known)) in extents.enumerate() {
                let bound = if let Extent::AtMost(bound) = known { Some(bound) } else { None };
                match ragged.iter_mut().find(|other| other.0 == extent) {
                    _ if !signature.is_local(extent) => {}
                    Some(other) => other.2.push((result, axis)),
                    None => ragged.push((extent, bound, vec![(result, axis)])),
                }
            }
        }
        let firsts = Vec::from_iter(ragged.iter().map(|(.., positions)| positions[0]));
        let extents = |outputs: &[Term<'b>]| {
            Vec::from_iter(firsts.iter().map(|&(y, axis)| outputs[y].shape().swap_remove(axis)))
        };
        let room = match ragged.iter().map(|(_, bound, _)| bound.clone()).collect() {
            Some(bounds) => bounds,
            None => {
                let constant = |&x: &Batched<'b>| Batched { term: x.term.stop_gradient(), ..x };
                let (fixed, count) = (Vec::from_iter(arguments.iter().map(constant)), ragged.len());
                self.builder.largest_sizes(self.scan(), &[], &sequences(&fixed), count, |rows| {
                    let outputs = Replay.outputs(self.builder, program, &example(&fixed, rows))?;
                    Ok((Vec::new(), extents(&outputs)))
                })?
            }
        };

        let mut stacks = self.one_by_one(arguments, |arguments| {
            let mut outputs = Verbatim.outputs(self.builder, program, arguments)?;
            let size = |extent| outputs[0].size(DType::I64, extent);
            let sizes = extents(&outputs).into_iter().map(size).collect();
            for ((.., positions), length) in ragged.iter().zip(&room) {
                for &(result, axis) in positions {
                    outputs[result] =
                        outputs[result].apply(Op::PadTo { axis, length: length.clone() }, &[]);
                }
            }
            Ok([outputs, sizes].concat())
        })?;
        let all_sizes = stacks.split_off(program.outputs().len());
        for (((.., positions), length), sizes) in ragged.iter().zip(room).zip(all_sizes) {
            let largest = self.builder.extent_from(sizes.reduce(ReduceOp::Max, &[0]), length)?;
            for &(result, axis) in positions {
                stacks[result] = stacks[result].slice(axis + 1, 0, &largest, 1);
            }
        }
        Ok(stacks)
    }
}

fn sequences<'b>(arguments: &[Batched<'b>]) -> Terms<'b> {
    arguments.iter().filter(|x| x.is_batched).map(|x| x.term).collect()
}

/// The arguments, with a row in the place of each that is batched.
fn example<'b>(arguments: &[Batched<'b>], rows: &[Term<'b>]) -> Terms<'b> {
    let mut rows = rows.iter().copied();
    arguments.iter().filter_map(|x| if x.is_batched { rows.next() } else { Some(x.term) }).collect()
}
