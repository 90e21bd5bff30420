//! Contraction, reduction and permutation with factors.

use std::cmp::Reverse;

use tenloom_tensor::{Scalar, View, ViewMut};

use super::network::Network;
use super::step::{Arithmetic, Step, dense, flops};
use super::{Addend, Combination, Form, PlanOptions, signature};
use crate::blend::{Blend, Part, Scale};
use crate::contraction::{Store, Update};
use crate::operand::index_space;
use crate::plan::{Bound, Signature};
use crate::scratch::Scratch;
use crate::{Error, Fold, InstructionSet, Operand, Result, Transform};

/// A result that cannot go straight to the output is made this many elements at a time.
pub(super) const PIECE: usize = 1 << 19;
const MOST_PIECES: usize = 1 << 12;

/// The sources of a plan's blends: the result before its factor, then the addends.
const RESULT: usize = 0;
const ADDENDS: usize = 1;

/// Computes `D = α·F + β·op(C)`, where `F` is a contraction, a reduction or a permutation of inputs.
///
/// A plan is built once, holds no data, and may be run from several threads at a time.
#[derive(Clone, Debug)]
pub struct TensorPlan {
    signature: Signature,
    form: Form,
    network: Network,
    /// The last step and the blend, on the output itself. A product needs that to have the compute type.
    whole: (Option<Step>, Blend),
    /// The same by way of a buffer in the compute type.
    pieces: Vec<Piece>,
    piece_bytes: usize,
    flops: f64,
}

#[derive(Clone, Debug)]
struct Piece {
    step: Step,
    blend: Blend,
    /// In bytes: in the step's inputs, in the output and in the addend.
    offsets: Vec<isize>,
}

impl TensorPlan {
    /// `F` is the product of one or more inputs, summed over the modes that the output lacks. More
    /// than two are contracted in pairs, in a greedy order.
    pub fn contraction(
        inputs: impl IntoIterator<Item = Operand>,
        output: Operand,
        options: PlanOptions,
    ) -> Result<Self> {
        Self::new("contraction", Fold::Sum, &Vec::from_iter(inputs), &output, &options)
    }

    /// `F` is the fold of the input over the modes that the output lacks.
    pub fn reduction(
        fold: Fold,
        input: Operand,
        output: Operand,
        options: PlanOptions,
    ) -> Result<Self> {
        Self::new("reduction", fold, &[input], &output, &options)
    }

    /// `F` is the input, with its axes where the output has their modes.
    pub fn permutation(input: Operand, output: Operand, options: PlanOptions) -> Result<Self> {
        input.over(index_space([&input], &output)?.of_output())?;
        Self::new("permutation", Fold::Sum, &[input], &output, &options)
    }

    fn new(
        name: &'static str,
        fold: Fold,
        inputs: &[Operand],
        given: &Operand,
        options: &PlanOptions,
    ) -> Result<Self> {
        let signature = signature(name, inputs, given);
        signature.need_input_count(inputs.len(), inputs.len().max(1))?;
        let (space, compute) = (
            index_space(inputs.iter().chain(&options.addend), given)?,
            options.compute_type(inputs, given)?,
        );
        let instruction_set = options.instruction_set.unwrap_or_else(InstructionSet::best);
        if !InstructionSet::available().contains(&instruction_set) {
            return Err(Error::InstructionSet(instruction_set));
        }
        let (arithmetic, output) = (
            Arithmetic { name, fold, compute, stored: given.tensor.dtype(), instruction_set },
            given.over(space.of_output())?,
        );
        let addends = options.addends(given, space.of_output())?;
        let (network, mut last) = Network::new(arithmetic, inputs, &space)?;
        if last.is_empty() {
            // Only the output has the empty mode, so nothing is ever read.
            last.push(dense(compute, &[])?);
        }

        let blend = Blend::new(
            name,
            &[std::slice::from_ref(&output.tensor), &addends].concat(),
            &[Fold::Sum],
            &output.tensor,
            compute,
        )?;
        let mut plan = Self {
            signature,
            form: Form::new(inputs, Combination::FoldedProduct(fold), given, options, compute),
            flops: network.flops + flops(compute, &last, &output)?,
            network,
            whole: (
                (last.len() == 1 || output.tensor.dtype() == compute)
                    .then(|| Step::new(arithmetic, &last, &output))
                    .transpose()?,
                blend,
            ),
            pieces: Vec::new(),
            piece_bytes: 0,
        };
        let addends = addends.into_iter().map(|addend| addend.with_modes(output.modes.clone()));
        let operands = last.iter().cloned().chain(addends).map(|operand| (operand, 0)).collect();
        plan.add_pieces(
            arithmetic,
            operands,
            last.len(),
            PIECE.max(output.tensor.layout().len() / MOST_PIECES),
        )?;
        Ok(plan)
    }

    /// Halves the output's longest axis until a piece is small enough. The operands are the step's
    /// `inputs` and then the addends, each with its offset.
    fn add_pieces(
        &mut self,
        arithmetic: Arithmetic,
        operands: Vec<(Operand, isize)>,
        inputs: usize,
        most: usize,
    ) -> Result<()> {
        let output = operands[inputs].0.clone().with_transform(Transform::Identity);
        let mut order: Vec<_> = (0..output.modes.len()).collect();
        order.sort_by_key(|&axis| Reverse(output.tensor.byte_stride(axis).unsigned_abs()));
        let axes: Vec<_> =
            order.iter().map(|&axis| (output.modes[axis], output.tensor.shape()[axis])).collect();
        if let Some(&(mode, extent)) = axes
            .iter()
            .min_by_key(|&&(_, extent)| Reverse(extent))
            .filter(|_| output.tensor.layout().len() > most)
        {
            for range in [0..extent / 2, extent / 2..extent] {
                let part = |(operand, offset): &(Operand, isize)| {
                    operand.part(mode, &range).map(|(part, more)| (part, offset + more))
                };
                self.add_pieces(
                    arithmetic,
                    operands.iter().map(part).collect::<Result<_>>()?,
                    inputs,
                    most,
                )?;
            }
            return Ok(());
        }

        let (operands, offsets): (Vec<_>, Vec<_>) = operands.into_iter().unzip();
        let buffer = dense(self.form.compute, &axes)?.over(&output.axes()?.collect::<Vec<_>>())?;
        self.piece_bytes =
            self.piece_bytes.max(buffer.tensor.layout().byte_span(self.form.compute)?);
        let sources: Vec<_> = [&buffer]
            .into_iter()
            .chain(&operands[inputs..])
            .map(|operand| operand.tensor.clone())
            .collect();
        let blend =
            Blend::new(arithmetic.name, &sources, &[Fold::Sum], &output.tensor, self.form.compute)?;
        self.pieces.push(Piece {
            step: Step::new(arithmetic, &operands[..inputs], &buffer)?,
            blend,
            offsets,
        });
        Ok(())
    }

    /// Computes the output. Every tensor must match its descriptor. With an `alpha` of 0, the inputs
    /// are not read.
    pub fn run(
        &self,
        alpha: impl Into<Scalar>,
        inputs: &[View<'_>],
        addend: Addend<View<'_>>,
        output: &mut ViewMut<'_>,
    ) -> Result<()> {
        let bound = self.signature.bind(inputs, output)?;
        let addend = addend.bind(
            &self.signature,
            self.form.addend.as_ref().map(Operand::descriptor),
            bound.output,
            self.form.compute,
            ADDENDS,
        )?;
        if output.layout().is_empty() {
            Ok(())
        } else {
            self.run_bound(Scale::new(alpha.into(), self.form.compute)?, bound, addend)
        }
    }

    fn run_bound(&self, alpha: Scale, mut bound: Bound, addend: Part) -> Result<()> {
        let ((step, blend), output) = (&self.whole, bound.output);
        let result = |first: *mut u8, scale| Part { source: RESULT, first, scale };
        if alpha == Scale::Zero {
            return blend.run_bound(&[addend], output);
        }
        let mut workspace = None;
        if !self.network.passes_on(bound.inputs.len()) {
            let (_, [start]) = workspace.insert(Scratch::carve([self.network.workspace_bytes])?);
            bound.inputs = self.network.run_bound(&bound.inputs, *start)?;
        }

        let (is_exact, has_addend) =
            (self.signature.output.dtype() == self.form.compute, addend.scale != Scale::Zero);
        match step {
            Some(Step::Product(product)) if product.can_update() => {
                let is_in_place = addend.source == ADDENDS
                    && addend.scale == Scale::One
                    && self
                        .form
                        .addend
                        .as_ref()
                        .is_none_or(|c| c.transform() == Transform::Identity);
                if has_addend && !is_in_place {
                    blend.run_bound(&[addend], output)?;
                }
                product.run_bound(
                    &bound,
                    Update::new(
                        alpha,
                        if has_addend { Store::Accumulate } else { Store::Overwrite },
                    ),
                )
            }
            Some(step) if !has_addend && alpha == Scale::One => step.run_bound(&bound),
            Some(step) if !has_addend && is_exact => step
                .run_bound(&bound)
                .and_then(|()| blend.run_bound(&[result(output, alpha)], output)),
            _ => {
                let (_scratch, [buffer]) = Scratch::carve([self.piece_bytes])?;
                self.pieces.iter().try_for_each(|Piece { step, blend, offsets }| {
                    let inputs = bound
                        .inputs
                        .iter()
                        .zip(offsets)
                        .map(|(first, &offset)| first.wrapping_offset(offset))
                        .collect();
                    step.run_bound(&Bound { inputs, output: buffer })?;
                    let offset = |source: usize| offsets[bound.inputs.len() + source - ADDENDS];
                    let addend = Part {
                        first: addend.first.wrapping_offset(offset(addend.source)),
                        ..addend
                    };
                    blend.run_bound(
                        &[result(buffer, alpha), addend],
                        output.wrapping_offset(offset(ADDENDS)),
                    )
                })
            }
        }
    }

    /// The multiplications and additions of real numbers that `F` takes.
    pub fn flops(&self) -> f64 {
        self.flops
    }

    /// The most memory that a run on this many threads uses besides its tensors. Each thread keeps
    /// its share for the next run.
    pub fn workspace_bytes(&self, threads: usize) -> usize {
        let steps = self.pieces.iter().map(|piece| &piece.step).chain(&self.whole.0);
        let each = steps.map(Step::scratch_bytes).fold(self.network.scratch_bytes(), usize::max);
        (self.network.workspace_bytes + self.piece_bytes)
            .saturating_add(each.saturating_mul(threads))
    }
}

impl AsRef<Form> for TensorPlan {
    fn as_ref(&self) -> &Form {
        &self.form
    }
}
