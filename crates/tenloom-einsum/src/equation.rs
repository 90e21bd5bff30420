//! An einsum with one numbered label per axis.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::{ContractionTree, EinsumOptions, Error, Label, Part, Result};

/// An einsum for operands of known ranks.
///
/// Labels are numbered from 0 in order of first appearance, so equations that differ only in their
/// labels' names are equal.
#[derive(Clone, Debug)]
pub struct Equation {
    inputs: Vec<Vec<usize>>,
    output: Vec<usize>,
    groups: Vec<Vec<usize>>,
    sliced: Vec<usize>,
    options: EinsumOptions,
    pub(crate) names: Arc<[Label]>,
}

impl Equation {
    pub(crate) fn new(inputs: &[Vec<Label>], output: &[Label]) -> Result<Self> {
        if inputs.is_empty() {
            return Err(Error::NoOperands);
        }
        let (mut numbers, mut names) = (BTreeMap::new(), Vec::new());
        let mut number = |label: &Label| {
            *numbers.entry(label.clone()).or_insert_with(|| {
                names.push(label.clone());
                names.len() - 1
            })
        };
        let inputs = inputs.iter().map(|term| term.iter().map(&mut number).collect()).collect();
        let known = |label: &Label| {
            let unknown = || Error::UnknownOutputLabel { label: label.clone() };
            numbers.get(label).copied().ok_or_else(unknown)
        };
        let output = output.iter().map(known).collect::<Result<_>>()?;
        let (groups, sliced, options) = Default::default();
        Ok(Self { inputs, output, groups, sliced, options, names: names.into() })
    }

    /// The equation with these labels for the operands' axes and for the result's.
    pub fn from_labels(
        inputs: impl IntoIterator<Item: AsRef<[usize]>>,
        output: &[usize],
    ) -> Result<Self> {
        let named = |term: &[usize]| Vec::from_iter(term.iter().map(|&n| Label::Int(n as i64)));
        let inputs = Vec::from_iter(inputs.into_iter().map(|term| named(term.as_ref())));
        Self::new(&inputs, &named(output))
    }

    /// Replaces the [`groups`](Self::groups).
    pub fn with_groups(self, groups: Vec<Vec<usize>>) -> Result<Self> {
        let mut unused = vec![true; self.inputs.len()];
        for (step, group) in groups.iter().enumerate() {
            let take = |&member: &usize| unused.get_mut(member).is_some_and(std::mem::take);
            if group.is_empty() || !group.iter().all(take) {
                return Err(Error::InvalidStep { step });
            }
            unused.push(true);
        }
        Ok(Self { groups, ..self })
    }

    /// Replaces the [`sliced`](Self::sliced) labels.
    pub fn with_sliced(self, mut sliced: Vec<usize>) -> Result<Self> {
        sliced.sort_unstable();
        sliced.dedup();
        match sliced.last().filter(|&&label| label >= self.names.len()) {
            Some(label) => Err(Error::UnknownSlicedLabel { label: label.to_string() }),
            None => Ok(Self { sliced, ..self }),
        }
    }

    /// Replaces the [`options`](Self::options).
    pub fn with_options(self, options: EinsumOptions) -> Result<Self> {
        match options {
            EinsumOptions { max_size: Some(0), .. } => Err(Error::ZeroMaxSize),
            EinsumOptions { part: Part { index, count }, .. } if index >= count => {
                Err(Error::NoSuchPart { index, count })
            }
            _ => Ok(Self { options, ..self }),
        }
    }

    /// Takes the groups, the options and the sliced labels of an equation with the same operands, where each label
    /// of that one is `Label::Int` of its number here.
    pub fn ordered_as(self, other: &Self) -> Result<Self> {
        let is_sliced = |label: &usize| matches!(self.names[*label], Label::Int(number) if other.sliced.binary_search(&(number as usize)).is_ok());
        let sliced = (0..self.names.len()).filter(is_sliced).collect();
        Self { sliced, options: other.options, ..self }.with_groups(other.groups.clone())
    }

    /// The equation with all its order fixed to that of its tree, and without slices.
    pub fn along(&self, tree: &ContractionTree) -> Result<Self> {
        let groups = tree.steps().iter().map(|step| vec![step.left, step.right]).collect();
        Self { sliced: Vec::new(), options: EinsumOptions::default(), ..self.clone() }
            .with_groups(groups)
    }

    /// The labels that a path says to slice, ascending. The search adds what the options need.
    pub fn sliced(&self) -> &[usize] {
        &self.sliced
    }

    /// How the search orders and slices it.
    pub fn options(&self) -> &EinsumOptions {
        &self.options
    }

    /// Whether its tree can have slices.
    #[inline]
    pub fn may_slice(&self) -> bool {
        self.options.max_size.is_some() || self.options.part.count > 1 || !self.sliced.is_empty()
    }

    /// The label of each axis of each operand.
    pub fn inputs(&self) -> &[Vec<usize>] {
        &self.inputs
    }

    /// The label of each axis of the result.
    pub fn output(&self) -> &[usize] {
        &self.output
    }

    /// What parentheses or a path fix of the order: sets of tensors to contract, one after another.
    ///
    /// With `n` operands, a member below `n` is an operand and `n + g` is the result of group `g`.
    /// The search orders each group's members, and then whatever is left.
    pub fn groups(&self) -> &[Vec<usize>] {
        &self.groups
    }

    /// What the user called each label.
    pub fn names(&self) -> &[Label] {
        &self.names
    }

    /// The size of each label. An axis of size 1 broadcasts against other operands' axes.
    pub fn sizes(&self, shapes: &[&[usize]]) -> Result<Vec<usize>> {
        self.check_ranks(shapes.iter().map(|shape| shape.len()))?;
        // For each label: its size with the operand that set it, and its size in the latest operand.
        let mut sizes = vec![(1, 0); self.names.len()];
        let mut latest = vec![None; self.names.len()];
        for (operand, (labels, &shape)) in self.inputs.iter().zip(shapes).enumerate() {
            for (&number, &size) in labels.iter().zip(shape) {
                let label = || self.names[number].clone();
                if let Some((earlier, seen_in)) = latest[number].replace((size, operand))
                    && seen_in == operand
                    && earlier != size
                {
                    let (sizes, shape) = ([earlier, size], shape.into());
                    return Err(Error::DiagonalMismatch { label: label(), sizes, operand, shape });
                }
                match sizes[number] {
                    (1, _) => sizes[number] = (size, operand),
                    (known, _) if size == known || size == 1 => {}
                    (known, first) => {
                        return Err(Error::SizeMismatch {
                            label: label(),
                            sizes: [known, size],
                            operands: [first, operand],
                            shapes: [shapes[first].into(), shape.into()],
                        });
                    }
                }
            }
        }
        Ok(sizes.into_iter().map(|(size, _)| size).collect())
    }

    /// Checks the number of operands and the rank of each.
    pub(crate) fn check_ranks(&self, ranks: impl ExactSizeIterator<Item = usize>) -> Result<()> {
        if ranks.len() != self.inputs.len() {
            return Err(Error::OperandCount { needed: self.inputs.len(), found: ranks.len() });
        }
        match ranks.zip(&self.inputs).enumerate().find(|(_, (rank, term))| *rank != term.len()) {
            Some((operand, (rank, term))) => Err(Error::Rank { operand, rank, labels: term.len() }),
            None => Ok(()),
        }
    }

    /// The equation of operands that have only the axes for which `keep(operand, axis)` is true.
    pub fn retain_axes(&self, mut keep: impl FnMut(usize, usize) -> bool) -> Result<Self> {
        let mut inputs = Vec::with_capacity(self.inputs.len());
        for (operand, labels) in self.inputs.iter().enumerate() {
            let kept = labels.iter().enumerate().filter(|&(axis, _)| keep(operand, axis));
            inputs.push(kept.map(|(_, &label)| self.names[label].clone()).collect());
        }
        let output: Vec<_> = self.output.iter().map(|&label| self.names[label].clone()).collect();
        let kept = Self::new(&inputs, &output)?;
        let is_sliced =
            |label: &usize| self.sliced.iter().any(|&own| self.names[own] == kept.names[*label]);
        let sliced = (0..kept.names.len()).filter(is_sliced).collect();
        Ok(Self { groups: self.groups.clone(), sliced, options: self.options, ..kept })
    }

    fn structure(&self) -> impl Eq + Hash {
        (&self.inputs, &self.output, &self.groups, &self.sliced, &self.options)
    }
}

impl PartialEq for Equation {
    fn eq(&self, other: &Self) -> bool {
        self.structure() == other.structure()
    }
}

impl Eq for Equation {}

impl Hash for Equation {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.structure().hash(state);
    }
}
