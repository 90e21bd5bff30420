//! The steps of a contraction, which depend only on its operands' structures.

use std::sync::Arc;

use tenloom_array::{Array, Result, promote_types};
use tenloom_einsum::Equation;

use crate::copies::Copies;
use crate::order::{Outline, cheapest_order};
use crate::placement::Placement;
use crate::product::Product;
use crate::structure::Structure;
use crate::{Charge, Direction, Leg, Problem, SymmetricTensor};

/// The operands fill the first slots, and each step fills the next.
pub(crate) struct Plan {
    steps: Vec<Step>,
    /// From the last slot to the result.
    last: Copies,
    result: Arc<Structure>,
}

enum Step {
    Identity(Leg),
    Product([usize; 2], Product),
}

impl Plan {
    pub(crate) fn new(equation: &Equation, operands: &[SymmetricTensor]) -> Result<Self> {
        let (inputs, output) = (equation.inputs(), equation.output());
        let zero = Charge::common_zero(operands.iter().map(SymmetricTensor::charge))?;
        check_labels(operands, inputs, output, equation.names())?;

        let mut planner = Planner { operand_count: operands.len(), zero, steps: Vec::new() };
        let mut factors = Vec::new();
        for (slot, (tensor, labels)) in operands.iter().zip(inputs).enumerate() {
            let (blocks, charge) =
                (Placement::of(&tensor.structure), planner.zero.plus(tensor.charge()));
            let (labels, odd_operands) =
                (labels.clone(), Vec::from_iter(charge.is_odd().then_some(slot)));
            factors.push(Some(planner.traced(Factor {
                slot,
                blocks,
                charge,
                labels,
                odd_operands,
            })?));
        }
        for group in equation.groups() {
            let members = group.iter().filter_map(|&member| factors[member].take()).collect();
            factors.push(Some(planner.product(members)?));
        }
        let Factor { blocks, charge, labels, odd_operands: odd, .. } =
            planner.product(factors.into_iter().flatten().collect())?;
        let axes = Vec::from_iter(output.iter().filter_map(|&label| position(&labels, label)));
        let result =
            Structure::new(axes.iter().map(|&axis| blocks.legs[axis].clone()).collect(), &charge)?;
        // Operands of odd charge anticommute.
        let passed = |i: usize| odd[..i].iter().filter(|&&earlier| earlier > odd[i]).count();
        let last =
            blocks.copies_to(&result, &axes, (0..odd.len()).map(passed).sum::<usize>() % 2 == 1)?;
        Ok(Self { steps: planner.steps, last, result: result.into() })
    }

    /// The operands must have the structures that it was made for.
    pub(crate) fn run(&self, operands: &[SymmetricTensor]) -> Result<SymmetricTensor> {
        const USED_ONCE: &str = "a plan makes each tensor before its one use";
        let dtype = operands
            .iter()
            .try_fold(operands[0].dtype(), |dtype, it| promote_types(dtype, it.dtype()))?;
        let slots = operands.iter().map(|it| it.elements()?.astype(dtype).map(Some));
        let mut slots = slots.collect::<Result<Vec<Option<Array>>>>()?;
        for step in &self.steps {
            let data = match step {
                Step::Identity(leg) => SymmetricTensor::eye(leg)?.data.astype(dtype)?,
                Step::Product(pair, product) => {
                    product.run(pair.map(|slot| slots[slot].take().expect(USED_ONCE)))?
                }
            };
            slots.push(Some(data));
        }
        let data = self.last.apply(&slots.pop().flatten().expect(USED_ONCE))?;
        Ok(SymmetricTensor { structure: self.result.clone(), data })
    }

    /// Roughly the memory that it holds.
    pub(crate) fn bytes(&self) -> usize {
        let of_step = |step: &Step| if let Step::Product(_, it) = step { it.bytes() } else { 0 };
        self.steps.iter().map(of_step).sum::<usize>() + self.last.bytes() + self.result.bytes()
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
    blocks: Placement,
    charge: Charge,
    labels: Vec<usize>,
    /// The operands in it whose total charge is odd, in the order in which they are multiplied.
    odd_operands: Vec<usize>,
}

struct Planner {
    operand_count: usize,
    /// That of the operands' group.
    zero: Charge,
    steps: Vec<Step>,
}

impl Planner {
    /// Gives the step's slot.
    fn push(&mut self, step: Step) -> usize {
        self.steps.push(step);
        self.operand_count + self.steps.len() - 1
    }

    /// There must be at least one factor.
    fn product(&mut self, factors: Vec<Factor>) -> Result<Factor> {
        let outlines = factors.iter().map(|it| Outline {
            labels: &it.labels,
            legs: &it.blocks.legs,
            charge: &it.charge,
        });
        let order = cheapest_order(&Vec::from_iter(outlines), &self.zero);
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
                (&factor.blocks.legs[axis], std::mem::replace(&mut factor.labels[axis], SPARE));
            let (legs, labels) = match leg.direction() {
                Direction::Out => (vec![leg.clone(), leg.dual()], vec![label, SPARE]),
                Direction::In => (vec![leg.dual(), leg.clone()], vec![SPARE, label]),
            };
            let (blocks, charge) =
                (Placement::of(&Structure::new(legs, &self.zero)?), self.zero.clone());
            let slot = self.push(Step::Identity(leg.clone()));
            factor = self
                .pair(factor, Factor { slot, blocks, charge, labels, odd_operands: Vec::new() })?;
        }
        Ok(factor)
    }

    /// Contracts the labels that both have.
    fn pair(&mut self, left: Factor, right: Factor) -> Result<Factor> {
        let partner = |axis: usize| Some((axis, position(&right.labels, left.labels[axis])?));
        let (of_left, of_right): (Vec<_>, Vec<_>) =
            (0..left.labels.len()).filter_map(partner).unzip();
        let (product, blocks) = Product::new([&left.blocks, &right.blocks], [&of_left, &of_right])?;
        let is_free = |label: &usize| left.labels.contains(label) != right.labels.contains(label);
        Ok(Factor {
            slot: self.push(Step::Product([left.slot, right.slot], product)),
            blocks,
            charge: left.charge.plus(&right.charge),
            labels: left.labels.iter().chain(&right.labels).copied().filter(is_free).collect(),
            odd_operands: [left.odd_operands, right.odd_operands].concat(),
        })
    }
}

fn position(labels: &[usize], label: usize) -> Option<usize> {
    labels.iter().position(|&other| other == label)
}
