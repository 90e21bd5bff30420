//! The steps of a contraction, which depend only on its operands' structures.

use std::sync::Arc;

use tenloom_array::Result;
use tenloom_einsum::Equation;

use crate::matrices::{FromMatrices, Signs, ToMatrices};
use crate::order::{Outline, cheapest_order};
use crate::structure::Structure;
use crate::{Charge, Direction, Leg, Problem, SymmetricTensor};

/// The operands fill the first slots, and each step fills the next.
pub(crate) struct Plan {
    pub steps: Vec<Step>,
    /// The order of the last slot's legs in the result.
    pub axes: Vec<usize>,
    /// Whether the steps exchange operands of odd charge an odd number of times.
    pub is_negated: bool,
}

pub(crate) enum Step {
    /// It has the dtype of the slot `like`.
    Identity {
        leg: Leg,
        like: usize,
    },
    Product(Box<Product>),
}

/// One matrix product for each charge that passes between two tensors.
pub(crate) struct Product {
    pub slots: [usize; 2],
    pub operands: [ToMatrices; 2],
    pub result: FromMatrices,
}

impl Plan {
    pub(crate) fn new(equation: &Equation, operands: &[SymmetricTensor]) -> Result<Self> {
        let (inputs, output) = (equation.inputs(), equation.output());
        let zero = Charge::common_zero(operands.iter().map(SymmetricTensor::charge))?;
        check_labels(operands, inputs, output, equation.names())?;

        let mut planner = Planner { operand_count: operands.len(), output, steps: Vec::new() };
        let mut factors = Vec::new();
        for (slot, (tensor, labels)) in operands.iter().zip(inputs).enumerate() {
            let (structure, labels) = (tensor.structure.in_group(&zero)?, labels.clone());
            let odd_operands = Vec::from_iter(structure.charge.is_odd().then_some(slot));
            factors.push(Some(planner.traced(Factor { slot, structure, labels, odd_operands })?));
        }
        for group in equation.groups() {
            let members = group.iter().filter_map(|&member| factors[member].take()).collect();
            factors.push(Some(planner.product(members)?));
        }
        let Factor { labels, odd_operands: odd, .. } =
            planner.product(factors.into_iter().flatten().collect())?;
        let passed = |i: usize| odd[..i].iter().filter(|&&earlier| earlier > odd[i]).count();
        Ok(Self {
            steps: planner.steps,
            axes: output.iter().filter_map(|&label| position(&labels, label)).collect(),
            is_negated: (0..odd.len()).map(passed).sum::<usize>() % 2 == 1,
        })
    }

    /// Roughly the memory that it holds.
    pub(crate) fn bytes(&self) -> usize {
        let of_step = |step: &Step| match step {
            Step::Identity { .. } => 0,
            Step::Product(it) => {
                it.operands[0].bytes() + it.operands[1].bytes() + it.result.bytes()
            }
        };
        self.steps.iter().map(of_step).sum()
    }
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

/// An operand, or the contraction of some.
struct Factor {
    slot: usize,
    structure: Arc<Structure>,
    labels: Vec<usize>,
    /// The operands in it whose total charge is odd, in the order in which they are multiplied.
    odd_operands: Vec<usize>,
}

struct Planner<'a> {
    operand_count: usize,
    output: &'a [usize],
    steps: Vec<Step>,
}

impl Planner<'_> {
    /// Gives the step's slot.
    fn push(&mut self, step: Step) -> usize {
        self.steps.push(step);
        self.operand_count + self.steps.len() - 1
    }

    /// There must be at least one factor.
    fn product(&mut self, factors: Vec<Factor>) -> Result<Factor> {
        let outline =
            |it: &Factor| Outline::new(&it.labels, &it.structure.legs, &it.structure.charge);
        let order = cheapest_order(factors.iter().map(outline).collect());
        let mut factors = Vec::from_iter(factors.into_iter().map(Some));
        for pair in order {
            let [left, right] =
                pair.map(|it| factors[it].take().expect("an order uses each tensor once"));
            factors.push(Some(self.pair(left, right)?));
        }
        Ok(factors.pop().flatten().expect("an equation has an operand, and a group a member"))
    }

    /// Contracts each label that stands twice, through an identity.
    fn traced(&mut self, mut factor: Factor) -> Result<Factor> {
        const SPARE: usize = usize::MAX;
        let repeated =
            |labels: &[usize]| (0..labels.len()).find(|&i| labels[..i].contains(&labels[i]));
        while let Some(axis) = repeated(&factor.labels) {
            let (leg, label) =
                (&factor.structure.legs[axis], std::mem::replace(&mut factor.labels[axis], SPARE));
            let (legs, labels) = match leg.direction() {
                Direction::Out => (vec![leg.clone(), leg.dual()], vec![label, SPARE]),
                Direction::In => (vec![leg.dual(), leg.clone()], vec![SPARE, label]),
            };
            let structure = Arc::new(Structure::new(legs, &factor.structure.charge.zero())?);
            let slot = self.push(Step::Identity { leg: leg.clone(), like: factor.slot });
            factor =
                self.pair(factor, Factor { slot, structure, labels, odd_operands: Vec::new() })?;
        }
        Ok(factor)
    }

    /// Contracts the labels that both have. Those of the output come last and in its order.
    fn pair(&mut self, left: Factor, right: Factor) -> Result<Factor> {
        let (a, b) = (&left.structure, &right.structure);
        let partner = |axis: usize| Some((axis, position(&right.labels, left.labels[axis])?));
        let (a_inner, b_inner): (Vec<_>, Vec<_>) = (0..a.legs.len()).filter_map(partner).unzip();
        let (rows, columns) = (a.others(&a_inner), b.others(&b_inner));

        let free = rows.iter().map(|&axis| (left.labels[axis], &a.legs[axis]));
        let free = free.chain(columns.iter().map(|&axis| (right.labels[axis], &b.legs[axis])));
        let mut free = Vec::from_iter(free.enumerate());
        free.sort_by_key(|&(_, (label, _))| position(self.output, label));
        let mut axes = Vec::from_iter(0..free.len());
        axes.sort_by_key(|&axis| free[axis].0);
        let (labels, legs) = free.into_iter().map(|(_, (label, leg))| (label, leg.clone())).unzip();
        let structure = Arc::new(Structure::new(legs, &a.charge.plus(&b.charge))?);

        let slot = self.push(Step::Product(Box::new(Product {
            slots: [left.slot, right.slot],
            operands: [
                ToMatrices::new(a, [&rows, &a_inner], Signs::Acting)?,
                ToMatrices::new(b, [&b_inner, &columns], Signs::Permuted)?,
            ],
            result: FromMatrices::new(
                structure.clone(),
                axes.split_at(rows.len()).into(),
                Signs::Permuted,
            )?,
        })));
        Ok(Factor {
            slot,
            structure,
            labels,
            odd_operands: [left.odd_operands, right.odd_operands].concat(),
        })
    }
}

fn position(labels: &[usize], label: usize) -> Option<usize> {
    labels.iter().position(|&other| other == label)
}
