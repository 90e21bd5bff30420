//! The derivatives of an einsum as one op, and its expansion along a contraction tree.

use std::sync::Arc;

use tenloom_einsum::{ContractionTree, Equation};

use crate::{DimExpr, Op, Term};

/// Derivatives of an einsum, whose order of contraction is still open.
///
/// An einsum of `n` operands has `n + 1` *slots*: its operands, and its result. Fill the last with a tensor
/// too and sum over all labels, and there is a scalar that is linear in every slot. This op differentiates
/// that scalar along each of the `directions`, at the einsum's operands and at zero in the last slot, and
/// gives the plain gradient of that for each `wanted` slot. So one direction in the last slot gives the
/// einsum's gradients, and wanting the last slot gives its tangent. The op's own derivatives are of the
/// same form.
///
/// Its operands are the einsum's, and then a tensor for each slot of each direction.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct EinsumDerivative {
    #[allow(missing_docs)]
    pub equation: Arc<Equation>,
    /// For each direction, the slots in which it is not zero, ascending.
    pub directions: Vec<Vec<usize>>,
    /// Ascending.
    pub wanted: Vec<usize>,
}

/// A tensor's derivative along each subset of the directions, which is a bit set. `None` is zero.
type Jet<'a> = Vec<Option<Term<'a>>>;

impl EinsumDerivative {
    /// The work grows as 3 to the power of the number of directions.
    pub const MOST_DIRECTIONS: usize = 10;

    /// The slot of the einsum's result.
    pub fn output_slot(&self) -> usize {
        self.equation.inputs().len()
    }

    /// The labels of a slot's axes.
    pub fn labels(&self, slot: usize) -> &[usize] {
        self.equation.inputs().get(slot).map_or(self.equation.output(), Vec::as_slice)
    }

    /// The slot of each operand.
    pub fn operand_slots(&self) -> impl Iterator<Item = usize> {
        (0..self.output_slot()).chain(self.directions.iter().flatten().copied())
    }

    /// The results by einsums of one or two operands, which share what they can with each other and with
    /// the einsum's own steps along the same `tree`.
    ///
    /// # Panics
    ///
    /// If the operands do not pass the op's shape rule, or the tree is another equation's.
    pub fn expand<'a>(&self, tree: &ContractionTree, operands: &[Term<'a>]) -> Vec<Term<'a>> {
        let (last, all) = (self.output_slot(), (1 << self.directions.len()) - 1);
        let mut sizes = vec![DimExpr::from(0); self.equation.names().len()];
        for (labels, operand) in self.equation.inputs().iter().zip(operands).rev() {
            let of = operand.value_type();
            labels.iter().zip(of.shape()).for_each(|(&label, size)| sizes[label] = size.clone());
        }
        let network = Network { sizes };

        let mut jets: Vec<Jet<'a>> = vec![vec![None; all + 1]; last + 1];
        let subsets =
            self.directions.iter().enumerate().flat_map(|(i, slots)| vec![1 << i; slots.len()]);
        let subsets = std::iter::repeat_n(0, last).chain(subsets);
        for ((slot, subset), &operand) in self.operand_slots().zip(subsets).zip(operands) {
            jets[slot][subset] = Some(operand);
        }
        let outside = jets.split_off(last).remove(0);

        let root = last + tree.steps().len() - 1;
        let labels = |tensor: usize| match tensor {
            _ if tensor < last => self.labels(tensor),
            _ if tensor == root => self.labels(last),
            _ => tree.labels(tensor),
        };
        let mut is_wanted: Vec<_> =
            (0..last).map(|slot| self.wanted.binary_search(&slot).is_ok()).collect();
        for step in tree.steps() {
            let factors = [step.left, step.right].map(|tensor| (&jets[tensor], labels(tensor)));
            jets.push(network.product(factors, labels(jets.len())));
            is_wanted.push(is_wanted[step.left] || is_wanted[step.right]);
        }
        let relabelled = |jet: &Jet<'a>, from, to| -> Jet<'a> {
            jet.iter().map(|part| part.map(|part| network.contract(&[(part, from)], to))).collect()
        };
        let result = relabelled(&jets[root], labels(root), self.labels(last));

        // What the rest of the network is to each tensor.
        let mut around = vec![Vec::new(); root];
        around.push(relabelled(&outside, self.labels(last), labels(root)));
        for (number, step) in tree.steps().iter().enumerate().rev() {
            for (own, other) in [(step.left, step.right), (step.right, step.left)] {
                if is_wanted[own] {
                    let factors = [
                        (&around[last + number], labels(last + number)),
                        (&jets[other], labels(other)),
                    ];
                    around[own] = network.product(factors, labels(own));
                }
            }
        }
        let gradient = |&slot: &usize| {
            let zeros = || operands[0].zeros(&network.shape(self.labels(slot)));
            (if slot == last { &result } else { &around[slot] })[all].unwrap_or_else(zeros)
        };
        self.wanted.iter().map(gradient).collect()
    }
}

struct Network {
    /// By label.
    sizes: Vec<DimExpr>,
}

impl Network {
    fn shape(&self, labels: &[usize]) -> Vec<DimExpr> {
        labels.iter().map(|&label| self.sizes[label].clone()).collect()
    }

    /// Leibniz's rule.
    fn product<'a>(
        &self,
        [(a, left), (b, right)]: [(&Jet<'a>, &[usize]); 2],
        output: &[usize],
    ) -> Jet<'a> {
        let along = |subset: usize| {
            let splits = (0..=subset).filter(|part| part & subset == *part);
            let pairs =
                splits.filter_map(|part| Some([(a[part]?, left), (b[subset ^ part]?, right)]));
            pairs.map(|factors| self.contract(&factors, output)).reduce(|sum, term| sum + term)
        };
        (0..a.len()).map(along).collect()
    }

    /// An einsum whose result repeats along the labels that no factor has.
    fn contract<'a>(&self, factors: &[(Term<'a>, &[usize])], output: &[usize]) -> Term<'a> {
        let is_given = |label: &usize| factors.iter().any(|(_, labels)| labels.contains(label));
        if output.iter().all(is_given) {
            return einsum(factors, output);
        }
        let mut distinct = Vec::new();
        output
            .iter()
            .for_each(|&label| distinct.extend((!distinct.contains(&label)).then_some(label)));
        let (axes, given): (Vec<_>, Vec<_>) =
            distinct.iter().copied().enumerate().filter(|(_, label)| is_given(label)).unzip();
        let spread = einsum(factors, &given).broadcast(&self.shape(&distinct), &axes);
        einsum(&[(spread, &distinct)], output)
    }
}

fn einsum<'a>(factors: &[(Term<'a>, &[usize])], output: &[usize]) -> Term<'a> {
    let is_distinct = || (0..output.len()).all(|axis| !output[..axis].contains(&output[axis]));
    if let &[(only, labels)] = factors
        && labels == output
        && is_distinct()
    {
        return only;
    }
    let equation = Equation::from_labels(factors.iter().map(|factor| factor.1), output);
    let equation = Arc::new(equation.expect("a factor has each label of the output"));
    factors[0]
        .0
        .apply(Op::Einsum { equation }, &Vec::from_iter(factors[1..].iter().map(|factor| factor.0)))
}
