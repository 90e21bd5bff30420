//! The program under construction, as something that formulas can be written in.

use std::array::from_fn;
use std::cell::{Cell, RefCell};

use tenloom_ops::{BinaryOp, Direction, Emitter, Guard, Id, IntoTerm, Mode, Op, Term, ValueType};
use tenloom_program::{
    Assumption, Body, BoundProgram, Input, Parameter, Provenance, TraceContext, Value,
};
use tenloom_tensor::{Kind, Scalar, Tensor};

use super::Terms;
use super::size_values::{self, LowerBounds, SizeValues};
use crate::Problem;
use crate::error::{Failure, Outcome, ensure};
use crate::float8::Float8;
use crate::syntax::splat;

/// Calls can multiply a short text's ops without bound.
const MOST_OPS_OF_A_SHORT_TEXT: usize = 1 << 20;
/// A value with so many axes takes about as much memory as an op, and counts as one.
const AXES_PER_OP: usize = 16;

pub(super) struct Recorder {
    context: RefCell<TraceContext>,
    /// Indexed by [`Id`].
    values: RefCell<Vec<Entry>>,
    failure: Cell<Option<Failure>>,
    ops: Cell<usize>,
    most_ops: usize,
    /// Whether an input has an open extent. Only then are values followed as sizes.
    is_symbolic: Cell<bool>,
    pub bounds: RefCell<LowerBounds>,
}

struct Entry {
    value: Value,
    known: Option<Known>,
    /// How many ops and sub-programs' results have taken it.
    uses: usize,
    sizes: Option<SizeValues>,
    /// Its two terms, if it is a sum in a symbolic program.
    terms: Option<[Id; 2]>,
}

/// What is known of a value's elements.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Known {
    /// Each is this constant.
    All(Scalar),
    /// Each is its position along this axis.
    Positions(usize),
    /// It is `start + stride * n` in step `n` of the loop whose counter is `of`.
    Counter { of: Option<Id>, start: i128, stride: i128 },
    /// It is `target` with one whole row replaced, at an index that is such a counter.
    RowWritten { target: Option<Id>, counter: Option<Id>, start: i128, stride: i128 },
    /// They do not matter, and the next row that is written may take the place of all.
    Blank,
}

impl Recorder {
    pub(super) fn new(text_length: usize) -> Self {
        let (context, values, failure, ops, is_symbolic, bounds) = Default::default();
        Self {
            context,
            values,
            failure,
            ops,
            is_symbolic,
            bounds,
            most_ops: MOST_OPS_OF_A_SHORT_TEXT.max(text_length),
        }
    }

    pub(super) fn input(&self, of: &ValueType, label: Option<&str>) -> Outcome<Term<'_>> {
        let input = Input::partial(
            of.dtype(),
            of.shape().iter().map(|it| Some(it.as_constant()? as usize)),
        );
        let value = self.context.borrow_mut().input_from(input, Provenance::default())?;
        label.map_or(Ok(()), |label| self.context.borrow_mut().set_label(value, label))?;
        let term = self.term(value, None);
        for extent in term.shape().into_iter().filter(|extent| extent.as_constant().is_none()) {
            self.is_symbolic.set(true);
            let (guard, need) = (Guard::at_least(extent, 1), "a symbolic size must be at least 1");
            self.context.borrow_mut().require(Assumption::new(
                guard,
                "import",
                need,
                Provenance::default(),
            ))?;
        }
        Ok(term)
    }

    pub(super) fn constant(&self, tensor: &Tensor) -> Outcome<Term<'_>> {
        if let Some(value) = splat(tensor) {
            return Ok(Term::constant(self, tensor.dtype(), value)
                .broadcast(ValueType::of(tensor).shape(), &[]));
        }
        let value =
            self.context.borrow_mut().constant_from(tensor.clone(), Provenance::default())?;
        let term = self.term(value, None);
        self.update(term, |entry| {
            entry.sizes = size_values::of_tensor(tensor).filter(|_| self.is_symbolic.get())
        });
        Ok(term)
    }

    /// Applies an op with any number of results.
    pub(super) fn apply(&self, op: Op, operands: &[Term<'_>], bodies: Vec<Body>) -> Terms<'_> {
        let (known, values) = (self.known_of(&op, operands), self.values(operands)?);
        self.count_op()?;
        let followed = self.is_symbolic.get().then(|| op.clone());
        let results =
            self.context.borrow_mut().apply_with(op, &values, bodies, Provenance::default())?;
        let results = Vec::from_iter(results.into_iter().map(|value| self.term(value, known)));
        if let (Some(op), &[result]) = (followed, &results[..]) {
            let given = operands.iter().map(|&operand| self.size_values(operand));
            let sizes = self.bounds.borrow().of_result(&op, &result.value_type(), given);
            let terms = match (op, operands) {
                (Op::Binary(BinaryOp::Add), [x, y]) => x.id().zip(y.id()).map(Into::into),
                _ => None,
            };
            self.update(result, |entry| (entry.sizes, entry.terms) = (sizes, terms));
        }
        Ok(results)
    }

    pub(super) fn size_values(&self, term: Term<'_>) -> Option<SizeValues> {
        self.values.borrow()[term.id()?.0].sizes.clone()
    }

    /// The value that was added to `part` to give `sum`.
    pub(super) fn difference(&self, sum: Term<'_>, part: Term<'_>) -> Option<Term<'_>> {
        let terms = self.values.borrow()[sum.id()?.0].terms?;
        let position = terms.iter().position(|&term| Some(term) == part.id())?;
        Some(Term::new(self, terms[1 - position]))
    }

    fn update(&self, term: Term<'_>, change: impl FnOnce(&mut Entry)) {
        if let Some(Id(id)) = term.id() {
            change(&mut self.values.borrow_mut()[id]);
        }
    }

    /// A failure ends the whole import, so the body need not be closed then.
    pub(super) fn body<'r>(
        &'r self,
        like: &[Term<'_>],
        record: impl FnOnce(Vec<Term<'r>>) -> Terms<'r>,
    ) -> Outcome<Body> {
        let parameters: Vec<_> =
            like.iter().map(|term| Parameter::from(&term.value_type())).collect();
        let inputs =
            self.context.borrow_mut().open_body_from(&parameters, &Provenance::default())?;
        let inputs = inputs.into_iter().map(|value| self.term(value, None)).collect();
        let outputs = self.values(&record(inputs)?)?;
        Ok(self.context.borrow_mut().close_body(&outputs)?)
    }

    /// `function(x)`, with `derivative(x, function(x))` in place of the derivative of its ops.
    pub(super) fn with_derivative<'r>(
        &'r self,
        x: Term<'r>,
        function: impl FnOnce(Term<'r>) -> Term<'r>,
        derivative: impl FnOnce(Term<'r>, Term<'r>) -> Term<'r>,
    ) -> Outcome<Term<'r>> {
        ensure(x.dtype().kind() == Kind::Float, "the operand must be a float")?;
        let y = function(x.stop_gradient());
        let rule = self.body(&[x, y, x], |parameters| {
            let [x, y, tangent] = [0, 1, 2].map(|i| parameters[i]);
            Ok(vec![tangent.absorbing_mul(derivative(x, y))])
        })?;
        let op = Op::CustomDerivative { arguments: 1, mode: Mode::Forward };
        Ok(self.apply(op, &[x, y], vec![rule])?[0])
    }

    /// Moves to a nearby float. That is a rounding, so it has the derivative of a conversion.
    pub(super) fn as_rounding<'r>(
        &'r self,
        x: Term<'r>,
        round: impl FnOnce(Term<'r>) -> Term<'r>,
    ) -> Outcome<Term<'r>> {
        self.with_derivative(x, round, |_, y| 1.0.beside(y).broadcast(&y.shape(), &[]))
    }

    /// The value in its 8-bit format, if it has one.
    pub(super) fn rounded<'r>(&'r self, x: Term<'r>, format: Option<Float8>) -> Outcome<Term<'r>> {
        format.map_or(Ok(x), |format| self.as_rounding(x, |x| format.round(x)))
    }

    /// A loop over the rows of some `sequences`. The `step` takes the carries and a row of each, and gives the next carries
    /// and rows of its own. Gives the last carries, and those rows stacked.
    pub(super) fn scan<'r, const C: usize, const S: usize, const R: usize>(
        &'r self,
        first: [Term<'r>; C],
        (sequences, direction): ([Term<'r>; S], Direction),
        step: impl FnOnce([Term<'r>; C], [Term<'r>; S]) -> ([Term<'r>; C], [Term<'r>; R]),
    ) -> Outcome<([Term<'r>; C], [Term<'r>; R])> {
        let length = sequences[0].shape().first().cloned().unwrap_or(0.into());
        let rows = sequences.map(|all| all.zeros(all.shape().get(1..).unwrap_or_default()));
        let body = self.body(&[&first[..], &rows].concat(), |given| {
            let (carries, rows) = step(from_fn(|i| given[i]), from_fn(|i| given[C + i]));
            Ok([&carries[..], &rows].concat())
        })?;
        let op = Op::Scan { carries: C, length, direction };
        let results = self.apply(op, &[&first[..], &sequences].concat(), vec![body])?;
        Ok((from_fn(|i| results[i]), from_fn(|i| results[C + i])))
    }

    pub(super) fn freeze(self, outputs: &[Value]) -> Outcome<BoundProgram> {
        Ok(self.context.into_inner().freeze(outputs)?)
    }

    pub(super) fn known(&self, term: Term<'_>) -> Option<Known> {
        self.values.borrow()[term.id()?.0].known
    }

    pub(super) fn learn(&self, term: Term<'_>, known: Known) {
        self.update(term, |entry| entry.known = Some(known));
    }

    pub(super) fn uses(&self, term: Term<'_>) -> usize {
        term.id().map_or(0, |Id(id)| self.values.borrow()[id].uses)
    }

    /// A [`Known::Blank`] of this type, which takes no memory.
    pub(super) fn blank(&self, like: Term<'_>) -> Term<'_> {
        let blank =
            Term::constant(self, like.dtype(), Scalar::Int(0)).broadcast(&like.shape(), &[]);
        self.learn(blank, Known::Blank);
        blank
    }

    fn known_of(&self, op: &Op, operands: &[Term<'_>]) -> Option<Known> {
        match (op, operands.first().and_then(|&first| self.known(first))) {
            (&Op::Constant { value, .. }, _) => Some(Known::All(value)),
            (&Op::Iota { dtype, .. }, _) if dtype.size() >= 4 => Some(Known::Positions(0)),
            (&Op::Convert { dtype }, Some(Known::All(value))) => {
                Some(Known::All(value.cast(dtype)))
            }
            (Op::Broadcast { axes, .. }, Some(Known::Positions(axis))) => {
                axes.get(axis).copied().map(Known::Positions)
            }
            (Op::Broadcast { .. }, known @ Some(Known::All(_))) => known,
            (Op::Binary(op @ (BinaryOp::Add | BinaryOp::Sub)), first) => {
                let sign = if *op == BinaryOp::Add { 1 } else { -1 };
                match (first?, self.known(*operands.get(1)?)?) {
                    (Known::Counter { of, start, stride }, Known::All(Scalar::Int(n))) => {
                        Some(Known::Counter { of, start: start + sign * n, stride })
                    }
                    (Known::All(Scalar::Int(n)), Known::Counter { of, start, stride }) => {
                        Some(Known::Counter { of, start: n + sign * start, stride: sign * stride })
                    }
                    _ => None,
                }
            }
            (Op::DynamicUpdateSlice, _) => {
                let [target, row, index, ..] = *operands else { return None };
                let Known::Counter { of, start, stride } = self.known(index)? else { return None };
                let mut one_row = target.shape();
                *one_row.first_mut()? = 1.into();
                let written = Known::RowWritten { target: target.id(), counter: of, start, stride };
                (row.shape() == one_row).then_some(written)
            }
            _ => None,
        }
    }

    pub(super) fn values(&self, terms: &[Term<'_>]) -> Outcome<Vec<Value>> {
        self.take_failure()?;
        let mut entries = self.values.borrow_mut();
        let value = |term: &Term<'_>| {
            let entry = &mut entries[term.id()?.0];
            entry.uses += 1;
            Some(entry.value)
        };
        let values: Option<_> = terms.iter().map(value).collect();
        Ok(values.ok_or(Problem::Invalid("an operand is missing"))?)
    }

    pub(super) fn take_failure(&self) -> Outcome<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    pub(super) fn count_op(&self) -> Outcome<()> {
        self.ops.set(self.ops.get() + 1);
        let limit = self.most_ops;
        if self.ops.get() > limit { Err(Problem::TooLarge { limit }.into()) } else { Ok(()) }
    }

    fn term(&self, value: Value, known: Option<Known>) -> Term<'_> {
        let rank = self.context.borrow().value_type(value).map_or(0, |of| of.rank());
        self.ops.set(self.ops.get() + rank / AXES_PER_OP);
        let mut values = self.values.borrow_mut();
        values.push(Entry { value, known, uses: 0, sizes: None, terms: None });
        Term::new(self, Id(values.len() - 1))
    }
}

impl Emitter for Recorder {
    fn emit(&self, op: Op, operands: &[Id]) -> Option<Vec<Id>> {
        let operands: Vec<_> = operands.iter().map(|&id| Term::new(self, id)).collect();
        // An earlier failure comes out of `apply` first, and goes back in here.
        let results = self.apply(op, &operands, Vec::new());
        let results = results.map_err(|failure| self.failure.set(Some(failure))).ok()?;
        results.into_iter().map(Term::id).collect()
    }

    fn value_type(&self, Id(id): Id) -> Option<ValueType> {
        self.context.borrow().value_type(self.values.borrow().get(id)?.value).ok().cloned()
    }
}
