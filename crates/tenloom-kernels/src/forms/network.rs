//! Bringing any number of inputs down to the one or two of a plan's last step.

use std::ops::Range;

use smallvec::SmallVec;
use tenloom_einsum::{ContractionTree, Subscripts};
use tenloom_tensor::Buffer;

use super::step::{Arithmetic, Step, dense, flops};
use super::tensor_plan::PIECE;
use crate::operand::Space;
use crate::plan::Bound;
use crate::{Error, Operand, Result};

/// Where a tensor is during a run.
#[derive(Clone, Debug, PartialEq)]
enum Place {
    Input(usize),
    /// These bytes of the workspace.
    Workspace(Range<usize>),
}

/// The steps before the last, whose results share one workspace.
#[derive(Clone, Debug, Default)]
pub(super) struct Network {
    steps: Vec<(Step, Vec<Place>, Place)>,
    last: Vec<Place>,
    pub workspace_bytes: usize,
    pub flops: f64,
}

impl Network {
    /// Also gives the operands of the last step.
    pub(super) fn new(
        arithmetic: Arithmetic,
        inputs: &[Operand],
        space: &Space,
    ) -> Result<(Self, Vec<Operand>)> {
        let mut network = Self::default();
        let mut tensors: Vec<_> = inputs.iter().cloned().zip((0..).map(Place::Input)).collect();
        // With no terms at all, any one step will do, and has to give zeros.
        if let Some(&(empty, _)) =
            space.modes.iter().find(|&&(_, extent)| extent == 0).filter(|_| inputs.len() > 2)
        {
            tensors.retain(|(operand, _)| {
                operand.axes().is_ok_and(|mut axes| axes.any(|axis| axis == (empty, 0)))
            });
            tensors.truncate(1);
        }
        if tensors.len() > 1 {
            tensors = network.contract(arithmetic, tensors, space)?;
        }
        let operands;
        (operands, network.last) = tensors.into_iter().unzip();
        Ok((network, operands))
    }

    fn contract(
        &mut self,
        arithmetic: Arithmetic,
        inputs: Vec<(Operand, Place)>,
        space: &Space,
    ) -> Result<Vec<(Operand, Place)>> {
        let number =
            |mode| space.modes.iter().position(|&(known, _)| known == mode).unwrap_or(0) as i64;
        let terms: Vec<Vec<_>> = inputs
            .iter()
            .map(|(input, _)| input.modes.iter().map(|&mode| number(mode)).collect())
            .collect();
        let output: Vec<_> = (0..space.kept as i64)
            .filter(|label| terms.iter().flatten().any(|used| used == label))
            .collect();
        let shapes: Vec<_> = inputs.iter().map(|(input, _)| input.tensor.shape()).collect();
        let ranks: Vec<_> = shapes.iter().map(|shape| shape.len()).collect();
        let equation =
            Subscripts::from_labels(&terms, output).resolve(&ranks).map_err(Error::Einsum)?;
        let tree = ContractionTree::search(&equation, &shapes).map_err(Error::Einsum)?;
        let mut modes = vec![None; tree.sizes().len()];
        for (labels, (input, _)) in equation.inputs().iter().zip(&inputs) {
            labels.iter().zip(&input.modes).for_each(|(&label, &mode)| modes[label] = Some(mode));
        }
        let axes = |tensor: usize| -> Vec<_> {
            tree.labels(tensor)
                .iter()
                .filter_map(|&label| Some((modes[label]?, tree.sizes()[label])))
                .collect()
        };

        let (mut tensors, mut live) = (Vec::new(), Vec::new());
        let is_pair = inputs.len() == 2;
        for (operand, place) in inputs {
            // A mode that only this input has is summed first, unless a pair would then need much room.
            let needed = axes(tensors.len());
            let has_own_sum = operand
                .axes()?
                .any(|(mode, extent)| extent != 1 && needed.iter().all(|&(kept, _)| kept != mode));
            let is_bounded = !is_pair
                || needed.iter().map(|&(_, extent)| extent as f64).product::<f64>() <= PIECE as f64;
            tensors.push(if has_own_sum && is_bounded {
                self.add(
                    arithmetic,
                    vec![(operand, place)],
                    dense(arithmetic.compute, &needed)?,
                    &mut live,
                )?
            } else {
                (operand, place)
            });
        }
        let mut steps = tree.steps().iter().peekable();
        while let Some(step) = steps.next() {
            let pair = vec![tensors[step.left].clone(), tensors[step.right].clone()];
            if steps.peek().is_none() {
                return Ok(pair);
            }
            let result = dense(arithmetic.compute, &axes(tensors.len()))?;
            tensors.push(self.add(arithmetic, pair, result, &mut live)?);
        }
        Ok(tensors)
    }

    /// Puts the result in the first gap between the `live` ranges, which are in order.
    fn add(
        &mut self,
        arithmetic: Arithmetic,
        inputs: Vec<(Operand, Place)>,
        result: Operand,
        live: &mut Vec<Range<usize>>,
    ) -> Result<(Operand, Place)> {
        let (operands, places): (Vec<_>, Vec<_>) = inputs.into_iter().unzip();
        let bytes = result
            .tensor
            .layout()
            .byte_span(arithmetic.compute)?
            .next_multiple_of(Buffer::ALIGNMENT);
        let end_before = |at: usize| at.checked_sub(1).map_or(0, |before| live[before].end);
        let at = (0..live.len())
            .find(|&at| live[at].start - end_before(at) >= bytes)
            .unwrap_or(live.len());
        let end = end_before(at).checked_add(bytes).filter(|&end| isize::try_from(end).is_ok());
        let range = end_before(at)..end.ok_or(tenloom_tensor::Error::OutOfMemory { bytes })?;
        self.workspace_bytes = self.workspace_bytes.max(range.end);
        live.insert(at, range.clone());
        live.retain(|range| !places.contains(&Place::Workspace(range.clone())));

        self.flops += flops(arithmetic.compute, &operands, &result)?;
        self.steps.push((
            Step::new(arithmetic, &operands, &result)?,
            places,
            Place::Workspace(range.clone()),
        ));
        Ok((result, Place::Workspace(range)))
    }

    /// Whether the last step takes the inputs as they are.
    pub(super) fn passes_on(&self, inputs: usize) -> bool {
        self.last.iter().cloned().eq((0..inputs).map(Place::Input))
    }

    pub(super) fn scratch_bytes(&self) -> usize {
        self.steps.iter().map(|(step, ..)| step.scratch_bytes()).max().unwrap_or(0)
    }

    /// Gives the first elements of the last step's operands. The inputs must be bound, and the
    /// workspace must have its size.
    pub(super) fn run_bound(
        &self,
        inputs: &[*const u8],
        workspace: *mut u8,
    ) -> Result<SmallVec<[*const u8; 3]>> {
        let address = |place: &Place| match place {
            Place::Input(number) => inputs[*number],
            Place::Workspace(range) => workspace.wrapping_add(range.start),
        };
        for (step, from, to) in &self.steps {
            step.run_bound(&Bound {
                inputs: from.iter().map(address).collect(),
                output: address(to).cast_mut(),
            })?;
        }
        Ok(self.last.iter().map(address).collect())
    }
}
