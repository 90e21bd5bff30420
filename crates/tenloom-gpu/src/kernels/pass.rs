//! One pass over the indices of a shape, which loads, computes, stores and folds at each.

use std::fmt::{self, Write};

use tenloom_ops::{BinaryOp, Op};
use tenloom_runtime::planning::Axes;
use tenloom_tensor::{DType, Scalar};

use super::fold::Fold;
use crate::builder::{Builder, Summary};
use crate::place::{Place, Source};
use crate::shader::{Shader, THREADS, Type, Walk, functions};
use crate::{Outcome, unsupported};

/// A thread of a long pass takes this many indices, to read its parameters less often.
const MOST_PER_THREAD: usize = 4;
/// So many workgroups keep a large device busy.
pub(super) const ENOUGH_WORKGROUPS: usize = 1024;

/// A value at the current index.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Term {
    number: usize,
    pub dtype: DType,
    /// Whether it is only moved.
    is_raw: bool,
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.number)
    }
}

/// Every place that is given to it must have its shape.
pub(crate) struct Pass {
    pub(super) shader: Shader,
    pub(super) shape: Axes,
    /// The places whose positions are kept, in variables from `o0` on.
    pub(super) streams: Vec<Place>,
    pub(super) body: String,
    pub(super) folds: Vec<Fold>,
    pub(super) summary: Summary,
    terms: usize,
    /// The stream whose order the threads follow: the first that is stored to.
    leader: Option<usize>,
}

impl Pass {
    pub(crate) fn new(name: &str, shape: &[usize]) -> Self {
        Self {
            shader: Shader::new(),
            shape: shape.into(),
            streams: Vec::new(),
            body: String::new(),
            folds: Vec::new(),
            summary: Summary::named(name),
            terms: 0,
            leader: None,
        }
    }

    /// The value of an expression, in which terms stand as they print.
    pub(crate) fn define(&mut self, dtype: DType, expression: &str) -> Term {
        let term = Term { number: self.terms, dtype, is_raw: false };
        self.terms += 1;
        _ = writeln!(self.body, "let {term} = {expression};");
        term
    }

    pub(crate) fn constant(&mut self, dtype: DType, value: Scalar) -> Term {
        let value = self.shader.constant(dtype, value, Type::of(dtype));
        self.define(dtype, &value)
    }

    /// An `i32`, for arithmetic on positions.
    pub(crate) fn integer(&mut self, value: isize) -> Term {
        self.constant(DType::I32, Scalar::Int(value as i128))
    }

    /// The current index's component along an axis, as an `i32`.
    pub(crate) fn index(&mut self, axis: usize) -> Outcome<Term> {
        Ok(self.load(&Place::counter(DType::I32, &self.shape, axis)?))
    }

    pub(crate) fn load(&mut self, place: &Place) -> Term {
        self.load_as(place, None, Type::of(place.dtype))
    }

    /// Loads from `shift` positions further on, which is an integer of 32 bits.
    pub(crate) fn load_shifted(&mut self, place: &Place, shift: Term) -> Term {
        self.load_as(place, Some(shift), Type::of(place.dtype))
    }

    /// As [`Self::load_shifted`], for a term that is only stored.
    pub(crate) fn load_raw(&mut self, place: &Place, shift: Option<Term>) -> Term {
        let is_raw = place.source != Source::Counter;
        let element = if is_raw { Type::raw(place.dtype) } else { Type::of(place.dtype) };
        Term { is_raw, ..self.load_as(place, shift, element) }
    }

    fn load_as(&mut self, place: &Place, shift: Option<Term>, element: Type) -> Term {
        let at = if matches!(place.source, Source::Constant(_)) {
            String::new()
        } else {
            self.position(place, shift)
        };
        self.summary.reads(place);
        let value = self.shader.load(place.source, place.dtype, element, &at);
        self.define(place.dtype, &value)
    }

    /// The place's dtype must be the term's.
    pub(crate) fn store(&mut self, term: Term, place: &Place) {
        self.store_shifted(term, place, None);
    }

    pub(crate) fn store_shifted(&mut self, term: Term, place: &Place, shift: Option<Term>) {
        let element = if term.is_raw { Type::raw(place.dtype) } else { Type::of(place.dtype) };
        self.leader.get_or_insert(self.streams.len());
        let (array, at) = (self.shader.output(place.source, element), self.position(place, shift));
        self.summary.writes(place);
        _ = writeln!(self.body, "{array}[{at}] = {term};");
    }

    /// Does nothing more at an index where the condition fails.
    pub(crate) fn only_if(&mut self, condition: &str) {
        _ = writeln!(self.body, "if !({condition}) {{ continue; }}");
    }

    pub(super) fn position(&mut self, place: &Place, shift: Option<Term>) -> String {
        self.streams.push(place.clone());
        let variable = format!("o{}", self.streams.len() - 1);
        shift.map_or(variable.clone(), |shift| format!("{variable} + u32({shift})"))
    }

    /// An elementwise op.
    pub(crate) fn apply(&mut self, op: &Op, operands: &[Term]) -> Outcome<Term> {
        let names = Vec::from_iter(operands.iter().map(Term::to_string));
        let found = operands.last().and_then(|last| functions::expression(op, last.dtype, &names));
        let (dtype, expression) = found.ok_or_else(|| unsupported(op))?;
        self.summary.flops += if dtype.is_inexact() { self.len() } else { 0.0 };
        Ok(self.define(dtype, &expression))
    }

    pub(crate) fn binary(&mut self, op: BinaryOp, x: Term, y: Term) -> Outcome<Term> {
        self.apply(&Op::Binary(op), &[x, y])
    }

    pub(crate) fn convert(&mut self, x: Term, dtype: DType) -> Term {
        if x.dtype == dtype {
            x
        } else {
            self.define(dtype, &functions::convert(&x.to_string(), x.dtype, dtype))
        }
    }

    pub(super) fn len(&self) -> f64 {
        self.shape.iter().map(|&extent| extent as f64).product()
    }

    /// The `chosen` axes, for all streams.
    pub(super) fn walk(&self, chosen: impl Fn(usize) -> bool) -> Walk {
        Walk::new(&self.shape, &Vec::from_iter(self.streams.iter().map(Place::strides)), chosen)
    }

    /// Statements that declare a variable for each stream, at its first position, and the variables' names.
    pub(super) fn declare(&mut self, prefix: char) -> (String, Vec<String>) {
        let names =
            Vec::from_iter((0..self.streams.len()).map(|number| format!("{prefix}{number}")));
        let declare = |(name, place): (&String, &Place)| {
            format!("var {name} = {};", self.shader.position(place.source, place.layout.offset()))
        };
        (names.iter().zip(&self.streams).map(declare).collect(), names)
    }

    /// Adds a pass that has no folds to a schedule.
    pub(crate) fn finish(mut self, builder: &mut Builder<'_>) -> Outcome<()> {
        if self.shape.contains(&0) {
            return Ok(());
        }
        let walk = self.walk(|_| true).following(self.leader.unwrap_or(0));
        let per_group =
            THREADS * (walk.len() / (THREADS * ENOUGH_WORKGROUPS)).clamp(1, MOST_PER_THREAD);
        let (declarations, names) = self.declare('o');
        let [count, share] = [self.shader.count(walk.len())?, self.shader.count(per_group)?];
        let advance = self.shader.advance(&walk, "at", &names)?;
        let main = format!(
            "let end = min((group + 1u) * {share}, {count});
            for (var at = group * {share} + thread; at < end; at += {THREADS}u) {{
                {declarations} {advance} {}
            }}",
            self.body
        );
        builder.push(self.shader.finish(walk.len().div_ceil(per_group), &main)?, self.summary)
    }
}
