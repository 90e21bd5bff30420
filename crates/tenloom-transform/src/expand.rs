//! Writing out the ops that backends do not run, once sizes are known.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use tenloom_einsum::{ContractionTree, Equation};
use tenloom_ops::{Direction, EinsumDerivative, Op, Term, formulas};
use tenloom_program::{Instruction, Program, Sizes};

use crate::builder::{Builder, Copying, Terms, contains};
use crate::networks::{contract, shapes_of, tree_for};
use crate::sums::{LONGEST_PLAIN_SUM, two_sum};
use crate::{Error, Result};

/// Whether [`expand`] writes the op in terms of others, whatever its sizes.
#[inline]
pub fn is_composite(op: &Op) -> bool {
    match op {
        Op::Einsum { equation } => equation.may_slice(),
        op => matches!(op, Op::EinsumDerivative { .. } | Op::Recurrence { .. }),
    }
}

/// The program without [composite](is_composite) ops, or `None` if it has none and no einsum of three or more operands.
///
/// Each such einsum gets an order that suits `sizes`, and fails if a step of that needs more than `memory` bytes. An einsum and its
/// derivatives become the steps of one tree. Simplifying the result makes them share their intermediates.
pub fn expand(program: &Program, sizes: &Sizes, memory: usize) -> Result<Option<Program>> {
    let mut open = Vec::new();
    find_open(program, &mut open);
    if open.is_empty() {
        return Ok(None);
    }
    let differentiated = open.into_iter().filter_map(|op| match op {
        Op::EinsumDerivative { derivative } => Some(&*derivative.equation),
        _ => None,
    });
    let differentiated = differentiated.collect();
    let expansion = Expansion { sizes, memory, differentiated, trees: RefCell::default() };
    expansion.program(program).map(Some)
}

/// The program with its means and norms written as [plain reductions](formulas::statistic).
pub fn expand_statistics(program: &Program) -> Result<Program> {
    let has_statistics =
        contains(program, &|op| matches!(op, Op::Reduce { op, .. } if op.is_statistic()));
    if has_statistics { PlainReductions.program(program) } else { Ok(program.clone()) }
}

struct PlainReductions;

impl Copying for PlainReductions {
    fn replace<'b>(
        &self,
        _: &'b Builder,
        instruction: &Instruction,
        uses: &[Term<'b>],
    ) -> Result<Option<Terms<'b>>> {
        let Op::Reduce { op, axes } = instruction.op() else { return Ok(None) };
        Ok(op.is_statistic().then(|| vec![formulas::statistic(*op, uses[0], axes)]))
    }
}

fn is_open(op: &Op) -> bool {
    is_composite(op) || matches!(op, Op::Einsum { equation } if equation.inputs().len() > 2)
}

fn find_open<'p>(program: &'p Program, found: &mut Vec<&'p Op>) {
    for instruction in program.instructions() {
        found.extend(Some(instruction.op()).filter(|op| is_open(op)));
        instruction.bodies().iter().for_each(|body| find_open(body.program(), found));
    }
}

struct Expansion<'a> {
    sizes: &'a Sizes,
    memory: usize,
    differentiated: FxHashSet<&'a Equation>,
    /// A search can take long, and against the clock it need not give one tree twice.
    trees: RefCell<FxHashMap<Network, Rc<ContractionTree>>>,
}

type Network = (Equation, Vec<Vec<usize>>);

impl Copying for Expansion<'_> {
    fn replace<'b>(
        &self,
        builder: &'b Builder,
        instruction: &Instruction,
        uses: &[Term<'b>],
    ) -> Result<Option<Terms<'b>>> {
        builder.status()?;
        Ok(Some(match instruction.op() {
            op @ Op::Einsum { equation } if is_open(op) => {
                let tree = self.tree(equation, uses)?;
                let is_sliced = !tree.sliced().is_empty() || equation.options().part.count > 1;
                let is_differentiated = self.differentiated.contains(&**equation);
                if is_sliced || is_differentiated && uses[0].dtype().is_inexact() {
                    let (equation, wanted) = (equation.clone(), vec![uses.len()]);
                    let value = EinsumDerivative { equation, directions: Vec::new(), wanted };
                    contract(builder, &value, &tree, uses)?
                } else if self.are_known(equation, uses) || equation.may_slice() {
                    let ordered = Op::Einsum { equation: equation.along(&tree)?.into() };
                    builder.apply(ordered, uses, Vec::new())?
                } else {
                    // The backend orders it when the sizes are found.
                    return Ok(None);
                }
            }
            Op::EinsumDerivative { derivative } => {
                contract(builder, derivative, &*self.tree(&derivative.equation, uses)?, uses)?
            }
            &Op::Recurrence { axis } => recurrence(builder, uses, axis, self.sizes)?,
            _ => return Ok(None),
        }))
    }
}

impl Expansion<'_> {
    fn are_known(&self, equation: &Equation, operands: &[Term<'_>]) -> bool {
        let operands = &operands[..equation.inputs().len()];
        operands.iter().all(|x| self.sizes.shape(&x.value_type()).is_ok())
    }

    fn tree(&self, equation: &Equation, operands: &[Term<'_>]) -> Result<Rc<ContractionTree>> {
        let network = (equation.clone(), shapes_of(equation, operands, self.sizes));
        let known = self.trees.borrow().get(&network).cloned();
        let tree =
            known.map_or_else(|| tree_for(equation, operands, self.sizes).map(Rc::new), Ok)?;
        self.trees.borrow_mut().insert(network, tree.clone());
        if self.are_known(equation, operands) {
            tree.check_fit(operands[0].dtype().size(), self.memory)?;
        } else if equation.may_slice() {
            return Err(Error::SlicedAtRunTime);
        }
        Ok(tree)
    }
}

/// A scan along the axis. A long one also carries the rounding error of its sums into the next step.
fn recurrence<'b>(
    builder: &'b Builder,
    operands: &[Term<'b>],
    axis: usize,
    sizes: &Sizes,
) -> Result<Terms<'b>> {
    let shape = operands[0].shape();
    let row = [&shape[..axis], &shape[axis + 1..]].concat();
    let [a, b] = [0, 1].map(|i| operands[i].with_axis_moved(axis, 0).widened());
    let is_short = sizes.extent(&shape[axis]).is_ok_and(|length| length <= LONGEST_PLAIN_SUM);
    let carries = if is_short { 1 } else { 2 };
    let scan = Op::Scan { carries, length: shape[axis].clone(), direction: Direction::Ascending };
    let (steady, first) = (vec![vec![false; row.len()]; carries], vec![a.zeros(&row); carries]);
    let results = builder.control(scan, &steady, &[first, vec![a, b]].concat(), |_, inputs| {
        let (a, b) = (inputs[carries], inputs[carries + 1]);
        if is_short {
            return Ok(vec![a.absorbing_mul(inputs[0]) + b; 2]);
        }
        let [y, error] = two_sum([a.absorbing_mul(inputs[0]), a.absorbing_mul(inputs[1]) + b]);
        Ok(vec![y, error, y])
    })?;
    Ok(vec![results[carries].with_axis_moved(0, axis).convert(operands[0].dtype())])
}
