//! One op's pullback: its forward rule is applied to tangents that have no values, and what it does to them
//! is transposed.

use std::cell::RefCell;
use std::ops::Range;

use tenloom_ops::{Dual, Emitter, Guard, Id, Op, Role, ShapeContext, Term, ValueType};
use tenloom_tensor::Tensor;

use super::Cotangent;
use super::transpose::transpose;
use crate::builder::Builder;
use crate::forward::tangents;
use crate::terms::total;
use crate::{Error, Result};

/// Adds to the `sums` of the `active` operands what the results' cotangents give them.
pub(super) fn pull_back<'b>(
    builder: &'b Builder,
    op: &Op,
    [operands, results]: [&[Term<'b>]; 2],
    active: &[bool],
    cotangents: &[Cotangent<'b>],
    sums: &mut [Cotangent<'b>],
) -> Result<()> {
    let tape = Tape { builder, types: RefCell::default(), steps: RefCell::default() };
    let on_tape = |term: &Term<'b>| Term::new(&tape, term.id().unwrap_or(Id(LINEAR - 1)));
    let dual = |(x, is_active): (&Term<'b>, &bool)| Dual {
        value: on_tape(x),
        tangent: is_active.then(|| Term::new(&tape, tape.tangent(x.value_type()))),
    };
    let duals = Vec::from_iter(operands.iter().zip(active).map(dual));
    let results = Vec::from_iter(results.iter().map(on_tape));
    let outputs = builder.ruled(op, "differentiated", tangents(op, &duals, &results))?;

    let number = |tangent: Option<Term<'_>>| number_of(tangent?.id()?);
    let types = tape.types.take();
    let mut of_tangents = vec![None; types.len()];
    let inputs = Vec::from_iter(duals.iter().map(|x| number(x.tangent)));
    let seeds = outputs.into_iter().map(number).zip(cotangents);
    for (number, &term) in inputs.iter().copied().zip(&*sums).chain(seeds) {
        add(&mut of_tangents, number, term);
    }
    for LinearOp { op, operands, results } in tape.steps.take().into_iter().rev() {
        if of_tangents[results.clone()].iter().all(Option::is_none) {
            continue;
        }
        let role = |&id: &Id| match number_of(id) {
            Some(number) => Role::Linear(types[number].clone()),
            None => Role::Fixed(Term::new(builder, id)),
        };
        let roles = Vec::from_iter(operands.iter().map(role));
        let mut sums =
            Vec::from_iter(operands.iter().map(|&id| of_tangents[number_of(id)?].take()));
        let outcome =
            transpose(&op, &roles, (&of_tangents[results.clone()], &types[results]), &mut sums);
        if builder.ruled(&op, "transposed", outcome.transpose())?.is_none() {
            return Err(Error::NotLinear { op: op.name().into(), at: builder.here() });
        }
        for (id, term) in operands.into_iter().zip(sums) {
            add(&mut of_tangents, number_of(id), term);
        }
    }
    for (sum, number) in sums.iter_mut().zip(inputs) {
        *sum = number.and_then(|number| of_tangents[number]);
    }
    Ok(())
}

fn add<'b>(sums: &mut [Cotangent<'b>], number: Option<usize>, term: Cotangent<'b>) {
    if let Some(number) = number {
        sums[number] = total([sums[number], term]);
    }
}

/// The ids from here on are tangents. The others are the builder's.
const LINEAR: usize = 1 << (usize::BITS - 1);

fn number_of(Id(id): Id) -> Option<usize> {
    id.checked_sub(LINEAR)
}

/// An emitter that only notes the ops on tangents, and passes the others on.
struct Tape<'b> {
    builder: &'b Builder,
    /// The type of each tangent.
    types: RefCell<Vec<ValueType>>,
    steps: RefCell<Vec<LinearOp>>,
}

struct LinearOp {
    op: Op,
    operands: Vec<Id>,
    results: Range<usize>,
}

impl Tape<'_> {
    fn tangent(&self, of: ValueType) -> Id {
        let mut types = self.types.borrow_mut();
        types.push(of);
        Id(LINEAR + types.len() - 1)
    }
}

impl Emitter for Tape<'_> {
    fn emit(&self, op: Op, operands: &[Id]) -> Option<Vec<Id>> {
        if operands.iter().all(|&id| number_of(id).is_none()) {
            return self.builder.emit(op, operands);
        }
        let types: Vec<_> =
            operands.iter().map(|&id| self.value_type(id)).collect::<Option<_>>()?;
        let mut context = ShapeContext::default();
        let fail = |error| self.builder.fail(tenloom_program::Error::from(error).into());
        let inferred = op.infer(&Vec::from_iter(&types), &mut context).map_err(fail).ok()?;
        if !context.symbols().is_empty() {
            self.builder.fail(Error::NotLinear { op: op.name().into(), at: self.builder.here() });
            return None;
        }
        let first = self.types.borrow().len();
        let (operands, results) = (operands.into(), first..first + inferred.len());
        self.steps.borrow_mut().push(LinearOp { op, operands, results });
        Some(inferred.into_iter().map(|of| self.tangent(of)).collect())
    }

    fn value_type(&self, id: Id) -> Option<ValueType> {
        let Some(number) = number_of(id) else { return self.builder.value_type(id) };
        self.types.borrow().get(number).cloned()
    }

    fn tensor(&self, tensor: &Tensor) -> Option<Id> {
        self.builder.tensor(tensor)
    }

    fn require(&self, guard: Guard, need: &str) -> Option<()> {
        self.builder.require(guard, need)
    }
}
