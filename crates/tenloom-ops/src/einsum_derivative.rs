//! The derivatives of an einsum as one op, and its expansion along a contraction tree.

use std::cell::Cell;
use std::convert::Infallible;
use std::sync::Arc;

use tenloom_einsum::{ContractionTree, Equation, Steps};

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
    /// The slots whose gradients are the results, ascending.
    pub wanted: Vec<usize>,
}

/// A tensor's derivative along each subset of the directions, which is a bit set. `None` is zero.
type Jet<'a> = Vec<Option<Term<'a>>>;

/// A term, and a label for each of its axes.
type Labelled<'a, 'l> = (Term<'a>, &'l [usize]);

impl EinsumDerivative {
    /// The work grows as 3 to the power of the number of directions.
    pub(crate) const MOST_DIRECTIONS: usize = 10;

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
    /// the einsum's own steps along the same `tree`. Nothing is sliced.
    ///
    /// # Panics
    ///
    /// If the operands do not pass the op's shape rule, or the tree is another equation's.
    pub fn expand<'a>(&self, tree: &ContractionTree, operands: &[Term<'a>]) -> Vec<Term<'a>> {
        let Ok(results) = self.expand_in_slices(tree, operands, |whole, share| {
            let shares = share(&Vec::from_iter(whole.iter().map(|tensor| tensor.0)));
            Ok::<_, Infallible>(shares.into_iter().map(|share| share.0).collect())
        });
        results
    }

    /// As [`Self::expand`], leaving what depends on the tree's slices to `sum`.
    ///
    /// `sum` gets whole tensors with their labels, and a function from one slice of each to that slice's shares of
    /// some other tensors. It calls that once at least, and returns those others.
    pub fn expand_in_slices<'a, E>(
        &self,
        tree: &ContractionTree,
        operands: &[Term<'a>],
        sum: impl for<'l> FnOnce(
            &[Labelled<'a, 'l>],
            &dyn Fn(&[Term<'a>]) -> Vec<Labelled<'a, 'l>>,
        ) -> Result<Vec<Term<'a>>, E>,
    ) -> Result<Vec<Term<'a>>, E> {
        let (walk, last) = (Walk::new(self, tree), self.output_slot());
        let (all, root, outside) = (walk.subsets - 1, walk.root, walk.root + 1);
        let subsets =
            self.directions.iter().enumerate().flat_map(|(i, slots)| vec![1 << i; slots.len()]);
        let tensor_of = |slot: usize| if slot == last { outside } else { slot };
        let tensors = self.operand_slots().map(tensor_of);
        let parts = Vec::from_iter(tensors.zip(std::iter::repeat_n(0, last).chain(subsets)));
        let (network, mut jets) = (walk.network(&parts, operands), walk.jets(&parts, operands));
        walk.up(&network, &mut jets, Steps::Once);

        let entering = Vec::from_iter(tree.slice_inputs().into_iter().chain([outside]));
        let given = Vec::from_iter(walk.parts_of(&jets, &entering));
        let found = Cell::new(Vec::new());
        let share = |slices: &[Term<'a>]| {
            let (network, mut jets) = (walk.network(&given, slices), walk.jets(&given, slices));
            walk.up(&network, &mut jets, Steps::PerSlice);
            let relabelled = |from: usize, to: usize| -> Jet<'a> {
                let relabel =
                    |part| network.contract(&[(part, walk.labels(from))], walk.labels(to));
                jets[from].iter().map(|part| part.map(relabel)).collect()
            };
            let mut around = walk.jets(&[], &[]);
            around[root] = relabelled(outside, root);
            around[outside] = relabelled(root, outside);
            walk.down(&network, &jets, &mut around, Steps::PerSlice);
            let is_needed = |&(tensor, subset): &Part| {
                walk.is_wanted[tensor] && (subset == all || (last..outside).contains(&tensor))
            };
            let needed = Vec::from_iter(walk.parts_of(&around, &entering).filter(is_needed));
            let shares = walk.labelled(&around, &needed);
            found.set(needed);
            shares
        };
        let sums = sum(&walk.labelled(&jets, &given), &share)?;

        let mut around = walk.jets(&found.take(), &sums);
        walk.down(&network, &jets, &mut around, Steps::Once);
        let zeros = |slot| operands[0].zeros(&network.shape(self.labels(slot)));
        let result = |&slot: &usize| around[tensor_of(slot)][all].unwrap_or_else(|| zeros(slot));
        Ok(self.wanted.iter().map(result).collect())
    }
}

/// A tensor of a [`Walk`], and a subset of the directions.
type Part = (usize, usize);

/// A tree's tensors, and after its root the last slot.
struct Walk<'l> {
    op: &'l EinsumDerivative,
    tree: &'l ContractionTree,
    root: usize,
    subsets: usize,
    /// Whether a tensor is a wanted slot, or is made from one.
    is_wanted: Vec<bool>,
}

impl<'l> Walk<'l> {
    fn new(op: &'l EinsumDerivative, tree: &'l ContractionTree) -> Self {
        let wants = |slot: usize| op.wanted.binary_search(&slot).is_ok();
        let mut is_wanted = Vec::from_iter((0..op.output_slot()).map(wants));
        for (_, [left, right]) in tree.walk(Steps::All) {
            is_wanted.push(is_wanted[left] || is_wanted[right]);
        }
        is_wanted.push(wants(op.output_slot()));
        Self { op, tree, root: is_wanted.len() - 2, subsets: 1 << op.directions.len(), is_wanted }
    }

    fn labels(&self, tensor: usize) -> &'l [usize] {
        match self.op.equation.inputs().get(tensor) {
            Some(labels) => labels,
            None if tensor >= self.root => self.op.equation.output(),
            None => self.tree.labels(tensor),
        }
    }

    fn network(&self, parts: &[Part], terms: &[Term<'_>]) -> Network {
        let mut sizes = vec![DimExpr::from(0); self.tree.sizes().len()];
        for (&(tensor, _), term) in parts.iter().zip(terms).rev() {
            self.labels(tensor).iter().zip(term.shape()).for_each(|(&label, n)| sizes[label] = n);
        }
        Network { sizes }
    }

    /// A jet for each tensor, which is zero but for these parts.
    fn jets<'a>(&self, parts: &[Part], terms: &[Term<'a>]) -> Vec<Jet<'a>> {
        let mut jets = vec![vec![None; self.subsets]; self.root + 2];
        for (&(tensor, subset), &term) in parts.iter().zip(terms) {
            jets[tensor][subset] = Some(term);
        }
        jets
    }

    /// The parts of these tensors that are not zero.
    fn parts_of(&self, jets: &[Jet<'_>], tensors: &[usize]) -> impl Iterator<Item = Part> {
        let parts = |&tensor: &usize| (0..self.subsets).map(move |subset| (tensor, subset));
        tensors.iter().flat_map(parts).filter(|&(tensor, subset)| jets[tensor][subset].is_some())
    }

    fn labelled<'a>(&self, jets: &[Jet<'a>], parts: &[Part]) -> Vec<Labelled<'a, 'l>> {
        let labelled =
            |&(tensor, subset): &Part| Some((jets[tensor][subset]?, self.labels(tensor)));
        parts.iter().filter_map(labelled).collect()
    }

    /// Computes the result of each chosen step from its factors.
    fn up(&self, network: &Network, jets: &mut [Jet<'_>], which: Steps) {
        for (result, factors) in self.tree.walk(which) {
            let factors = factors.map(|tensor| (&jets[tensor], self.labels(tensor)));
            jets[result] = network.product(factors, self.labels(result));
        }
    }

    /// For each wanted tensor, contracts the rest of the network around it.
    fn down<'a>(&self, network: &Network, jets: &[Jet<'a>], around: &mut [Jet<'a>], which: Steps) {
        for (result, [left, right]) in self.tree.walk(which).rev() {
            for (own, other) in [(left, right), (right, left)] {
                if self.is_wanted[own] {
                    let outside = (&around[result], self.labels(result));
                    let sibling = (&jets[other], self.labels(other));
                    around[own] = network.product([outside, sibling], self.labels(own));
                }
            }
        }
    }
}

struct Network {
    /// The size of each label.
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
        let first_axes = (0..output.len()).filter(|&axis| !output[..axis].contains(&output[axis]));
        let distinct = Vec::from_iter(first_axes.map(|axis| output[axis]));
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
    let operands = Vec::from_iter(factors.iter().map(|factor| factor.0));
    Term::of(operands[0].emitter(), Op::Einsum { equation }, &operands)
}
