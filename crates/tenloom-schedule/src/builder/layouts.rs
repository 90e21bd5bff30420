//! The memory order of the tensors between the steps of an einsum.
//!
//! A batch of products runs fastest in one of two forms: as a stack of matrices, with the batch's labels
//! slowest, or, if the matrices are small, interleaved, with one long label of the batch fastest. A
//! step writes its result in the form that the step which reads it needs.

use tenloom_einsum::ContractionTree;

/// A label of this extent fills vectors well.
const SHORTEST_INTERLEAVED: usize = 32;
/// Matrices are small if they have so few terms, and a side or a depth of at most [`THIN`].
const MOST_INTERLEAVED_TERMS: usize = 1 << 16;
const THIN: usize = 16;

/// The layout in which its reader would like each tensor of a tree.
pub(super) struct PreferredLayouts<'a> {
    tree: &'a ContractionTree,
    /// The step that reads each tensor.
    readers: Vec<Option<usize>>,
    /// The label that should vary fastest in each tensor.
    fastest: Vec<Option<usize>>,
}

impl<'a> PreferredLayouts<'a> {
    pub(super) fn of(tree: &'a ContractionTree) -> Self {
        let count = tree.operand_count() + tree.steps().len();
        let mut preferred = Self { tree, readers: vec![None; count], fastest: vec![None; count] };
        for (number, step) in tree.steps().iter().enumerate().rev() {
            let inherited = preferred.fastest[tree.operand_count() + number]
                .filter(|&label| !preferred.is_batch(number, label));
            let label = preferred.interleaving(number).or(inherited);
            for tensor in [step.left, step.right] {
                preferred.readers[tensor] = Some(number);
                preferred.fastest[tensor] =
                    label.filter(|label| tree.labels(tensor).contains(label));
            }
        }
        preferred
    }

    /// The label along which a step's products are best interleaved.
    pub(super) fn interleaving(&self, step: usize) -> Option<usize> {
        let ([a, b, d], sizes) = (self.labels(step), self.tree.sizes());
        let is_candidate =
            |&label: &usize| sizes[label] >= SHORTEST_INTERLEAVED && self.is_batch(step, label);
        let longest = d.iter().copied().filter(is_candidate).max_by_key(|&label| sizes[label])?;
        let [rows, columns, depth] = [(a, b), (b, a), (a, d)].map(|(labels, others)| {
            let own = labels.iter().filter(|label| !others.contains(label));
            own.fold(1_usize, |extent, &label| extent.saturating_mul(sizes[label]))
        });
        let terms = rows.saturating_mul(columns).saturating_mul(depth);
        (terms <= MOST_INTERLEAVED_TERMS && rows.min(columns).min(depth) <= THIN).then_some(longest)
    }

    /// The labels of a step's result, slowest first, given those of its inputs likewise.
    pub(super) fn order(&self, step: usize, inputs: [&[usize]; 2]) -> Vec<usize> {
        let (result, [a, b]) = (self.tree.operand_count() + step, inputs);
        let fastest = match self.interleaving(step) {
            Some(label) if inputs.iter().all(|input| input.last() == Some(&label)) => Some(label),
            _ => self.fastest[result].filter(|&label| !self.is_batch(step, label)),
        };
        let [a, b] = if fastest.is_some_and(|label| a.contains(&label)) { [b, a] } else { [a, b] };
        let mut order = a.to_vec();
        order.extend(b.iter().filter(|label| !a.contains(label)));
        order.retain(|label| self.tree.labels(result).contains(label));
        let reader = self.readers[result].filter(|&reader| self.is_a_matrix_product(reader));
        order.sort_by_key(|&label| match label {
            _ if Some(label) == fastest => 3,
            _ if self.is_batch(step, label) => 0,
            _ if reader.is_some_and(|reader| self.is_batch(reader, label)) => 1,
            _ => 2,
        });
        order
    }

    fn labels(&self, step: usize) -> [&'a [usize]; 3] {
        let (tree, inputs) = (self.tree, &self.tree.steps()[step]);
        [inputs.left, inputs.right, tree.operand_count() + step].map(|tensor| tree.labels(tensor))
    }

    fn is_batch(&self, step: usize, label: usize) -> bool {
        self.labels(step).iter().all(|labels| labels.contains(&label))
    }

    fn is_a_matrix_product(&self, step: usize) -> bool {
        let [a, b, d] = self.labels(step);
        let has_more = |x: &[usize], y: &[usize]| x.iter().any(|label| !y.contains(label));
        has_more(a, b) && has_more(b, a) && has_more(a, d)
    }
}
