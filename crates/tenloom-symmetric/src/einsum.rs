//! Contracting any number of tensors, a pair at a time.

use std::sync::Arc;

use tenloom_array::{Result, ToSubscripts};

use crate::error::call;
use crate::matrices::{Matrices, MatrixForm, Signs};
use crate::order::{Outline, cheapest_order};
use crate::structure::Structure;
use crate::{Charge, Direction, Problem, SymmetricTensor};

/// As [`tenloom_array::einsum`], in the order that costs the least for the blocks that there are.
///
/// Each label stands twice: on a leg and on its dual, or on a leg and in the output. For fermions the result is the
/// product of the operands as they are listed, whichever order computes it.
#[track_caller]
pub fn einsum(
    subscripts: impl ToSubscripts,
    operands: impl IntoIterator<Item: AsRef<SymmetricTensor>>,
) -> Result<SymmetricTensor> {
    let operands = Vec::from_iter(operands.into_iter().map(|it| it.as_ref().clone()));
    call("einsum", || {
        let ranks = Vec::from_iter(operands.iter().map(SymmetricTensor::rank));
        let equation = subscripts.to_subscripts()?.resolve(&ranks)?;
        let (inputs, output) = (equation.inputs(), equation.output());
        let zero = Charge::common_zero(operands.iter().map(SymmetricTensor::charge))?;
        check_labels(&operands, inputs, output, equation.names())?;

        let mut factors = Vec::new();
        for (number, (tensor, labels)) in operands.into_iter().zip(inputs).enumerate() {
            let tensor = tensor.in_group(&zero)?;
            let odd_operands = Vec::from_iter(tensor.charge().is_odd().then_some(number));
            factors.push(Some(Factor { tensor, labels: labels.clone(), odd_operands }.traced()?));
        }
        for group in equation.groups() {
            let members = group.iter().filter_map(|&member| factors[member].take()).collect();
            factors.push(Some(product(members, output)?));
        }
        product(factors.into_iter().flatten().collect(), output)?.finished(output)
    })
}

fn check_labels(
    operands: &[SymmetricTensor],
    inputs: &[Vec<usize>],
    output: &[usize],
    names: &[impl ToString],
) -> Result<(), Problem> {
    let mut uses = vec![Vec::new(); names.len()];
    for (operand, labels) in inputs.iter().enumerate() {
        labels.iter().enumerate().for_each(|(axis, &label)| uses[label].push((operand, axis)));
    }
    for (label, (uses, name)) in uses.iter().zip(names).enumerate() {
        match (&uses[..], output.iter().filter(|&&other| other == label).count()) {
            ([_], 1) => {}
            (&[first, second], 0) => {
                let [one, other] = [first, second].map(|(it, axis)| &operands[it].legs()[axis]);
                let place = |(it, axis)| {
                    format!("label {} on leg {axis} of operand {it}", name.to_string())
                };
                one.check_dual(other, || [first, second].map(place))?;
            }
            (_, kept) => {
                return Err(Problem::Label { label: name.to_string(), count: uses.len() + kept });
            }
        }
    }
    Ok(())
}

/// There must be at least one factor.
fn product(factors: Vec<Factor>, output: &[usize]) -> Result<Factor> {
    let outline = |it: &Factor| Outline::new(&it.labels, it.tensor.legs(), it.tensor.charge());
    let order = cheapest_order(factors.iter().map(outline).collect());
    let mut factors = Vec::from_iter(factors.into_iter().map(Some));
    for pair in order {
        let [left, right] =
            pair.map(|it| factors[it].take().expect("an order uses each tensor once"));
        factors.push(Some(left.times(right, output)?));
    }
    Ok(factors.pop().flatten().expect("an equation has an operand, and a group a member"))
}

/// An operand, or the contraction of some.
struct Factor {
    tensor: SymmetricTensor,
    labels: Vec<usize>,
    /// The operands in it whose total charge is odd, in the order in which they were multiplied.
    odd_operands: Vec<usize>,
}

impl Factor {
    /// Contracts each label that stands twice, through an identity.
    fn traced(mut self) -> Result<Self> {
        let is_repeated = |labels: &[usize], axis: usize| labels[..axis].contains(&labels[axis]);
        while let Some(axis) = (0..self.labels.len()).find(|&axis| is_repeated(&self.labels, axis))
        {
            let leg = &self.tensor.legs()[axis];
            let mut labels =
                vec![std::mem::replace(&mut self.labels[axis], usize::MAX), usize::MAX];
            if leg.direction() == Direction::In {
                labels.reverse();
            }
            let tensor = SymmetricTensor::eye(leg)?.in_group(&self.tensor.charge().zero())?;
            let tensor = tensor.astype(self.tensor.dtype())?;
            self = self.times(Self { tensor, labels, odd_operands: Vec::new() }, &[])?;
        }
        Ok(self)
    }

    /// Contracts the labels that both have. Those of the `output` come last and in its order.
    fn times(self, other: Self, output: &[usize]) -> Result<Self> {
        let (left, right) = (&self.tensor, &other.tensor);
        let partner = |axis: usize| Some((axis, position(&other.labels, self.labels[axis])?));
        let (left_inner, right_inner): (Vec<_>, Vec<_>) =
            (0..left.rank()).filter_map(partner).unzip();
        let (rows, columns) =
            (left.structure.others(&left_inner), right.structure.others(&right_inner));

        let rights = right.matrices([&right_inner, &columns], Signs::Permuted)?;
        let mut products = Matrices::new();
        for (flow, matrix) in left.matrices([&rows, &left_inner], Signs::Acting)? {
            if let Some(partner) = rights.get(&flow.minus(left.charge())) {
                products.insert(flow, matrix.matmul(partner)?);
            }
        }

        let free = rows.iter().map(|&axis| (self.labels[axis], &left.legs()[axis]));
        let free =
            free.chain(columns.iter().map(|&axis| (other.labels[axis], &right.legs()[axis])));
        let mut free = Vec::from_iter(free.enumerate());
        free.sort_by_key(|&(_, (label, _))| position(output, label));
        let mut axes = Vec::from_iter(0..free.len());
        axes.sort_by_key(|&axis| free[axis].0);
        let (labels, legs) = free.into_iter().map(|(_, (label, leg))| (label, leg.clone())).unzip();
        let structure = Arc::new(Structure::new(legs, &left.charge().plus(right.charge()))?);
        let form = MatrixForm::new(&structure, axes.split_at(rows.len()).into(), Signs::Permuted);
        let tensor = form.tensor(&products, &left.empty()?.multiply(right.empty()?)?)?;
        Ok(Self { tensor, labels, odd_operands: [self.odd_operands, other.odd_operands].concat() })
    }

    /// Orders the legs, and undoes the exchanges of odd operands.
    fn finished(self, output: &[usize]) -> Result<SymmetricTensor> {
        let order =
            Vec::from_iter(output.iter().filter_map(|&label| position(&self.labels, label)));
        let (tensor, odd) = (self.tensor.permuted(&order)?, self.odd_operands);
        let passed = |i: usize| odd[..i].iter().filter(|&&earlier| earlier > odd[i]).count();
        if (0..odd.len()).map(passed).sum::<usize>() % 2 == 1 {
            tensor.negative()
        } else {
            Ok(tensor)
        }
    }
}

fn position(labels: &[usize], label: usize) -> Option<usize> {
    labels.iter().position(|&other| other == label)
}
