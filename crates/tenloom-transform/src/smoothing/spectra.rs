//! Rewriting the sites that the [analysis](super::bonds) has found, so that they see the coupling.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use tenloom_einsum::Equation;
use tenloom_ops::{BinaryOp, Dual, Op, ReduceOp, Term};
use tenloom_program::{Instruction, Parameter, Value};
use tenloom_tensor::{DType, Kind};

use super::bonds::{Bonds, Cut, Part, Role, Side, Site};
use super::coupling::Expansion;
use super::{Source, maker};
use crate::builder::{Builder, Terms};
use crate::linalg::{Coupled, coupled};
use crate::marks::Marks;
use crate::terms::{cusp_where, other_axes};
use crate::{Result, forward};

pub(super) struct Spectra<'b, 'p> {
    pub source: Source<'b, 'p>,
    bonds: Bonds,
    /// Each decomposition, keyed by the number of its instruction.
    coupled: FxHashMap<usize, Coupled<'b>>,
}

type Function<'b, 'f> = &'f dyn Fn(Term<'b>) -> Result<Term<'b>>;

impl<'b, 'p> Spectra<'b, 'p> {
    pub(super) fn new(source: Source<'b, 'p>, bonds: Bonds) -> Self {
        Self { source, bonds, coupled: FxHashMap::default() }
    }

    /// Whether an instruction has a bond among its operands.
    pub(super) fn concerns(&self, instruction: &Instruction) -> bool {
        instruction.uses().any(|value| self.bonds.roles.contains_key(&value))
    }

    /// The results of a decomposition or of a site.
    pub(super) fn replace(
        &mut self,
        number: usize,
        instruction: &Instruction,
        uses: &[Term<'b>],
    ) -> Result<Option<Terms<'b>>> {
        let (op, operands) = (instruction.op(), instruction.operands());
        let builder = self.source.builder;
        if let Some(findings) = self.bonds.findings.get(&number) {
            let uses = self.uses(number, instruction, uses);
            let coupled =
                builder.ruled(op, "differentiated", coupled(op, &uses, findings.usage))?;
            return Ok(Some(self.coupled.entry(number).or_insert(coupled).results.clone()));
        }
        let Some(sites) = self.bonds.sites.get(&number) else { return Ok(None) };
        let mut uses = uses.to_vec();
        for &site in sites {
            let Site::Product { vectors, values } = site else {
                return self.sum(op, operands[0]).map(|sum| Some(vec![sum]));
            };
            let [of_vectors, of_values] =
                [vectors, values].map(|i| &self.bonds.roles[&operands[i]]);
            let is_divisor = *op == Op::Binary(BinaryOp::Div);
            let finish = |f: Term<'b>| if is_divisor { 1.0 / f } else { f };
            uses[vectors] = self.product((uses[vectors], of_vectors), of_values, &finish)?;
            if op.is_elementwise() {
                return Ok(Some(vec![uses[vectors]]));
            }
            uses[values] = match of_values.part {
                Part::Diagonal { other, .. } => {
                    let x = uses[values];
                    x.positions(of_values.axis).equal(x.positions(other)).convert(x.dtype())
                }
                _ => uses[values].zeros_like() + 1.0,
            };
        }
        builder.apply(builder.renamed(op), &uses, Vec::new()).map(Some)
    }

    /// The uses of an instruction that is no site.
    pub(super) fn uses(
        &self,
        number: usize,
        instruction: &Instruction,
        uses: &[Term<'b>],
    ) -> Terms<'b> {
        if self.bonds.escapes.binary_search(&number).is_err() {
            return uses.into();
        }
        // A reduction along the bond leaves nothing that could meet a single vector.
        let is_reduced = |role: &Role| match instruction.op() {
            Op::Reduce { axes, .. } => axes.contains(&role.axis),
            Op::CustomDerivative { .. } => instruction.results().all(|result| {
                self.source.program.value_type(result).is_ok_and(|of| of.rank() <= role.batch.len())
            }),
            _ => false,
        };
        let escaping = |(value, &term): (Value, &Term<'b>)| match self.bonds.roles.get(&value) {
            Some(role) if is_reduced(role) => self.with_cusp(value, term, 2),
            _ => self.escaping(value, term),
        };
        instruction.uses().zip(uses).map(escaping).collect()
    }

    /// A value that goes where the coupling cannot follow. A repeated value then has a wrong derivative, so that becomes
    /// NaN: the first if it may meet the vectors, and else the second.
    pub(super) fn escaping(&self, value: Value, term: Term<'b>) -> Term<'b> {
        let uses_vectors = |role: &Role| self.bonds.findings[&role.source].uses_vectors;
        let order = if self.bonds.roles.get(&value).is_some_and(uses_vectors) { 1 } else { 2 };
        self.with_cusp(value, term, order)
    }

    fn with_cusp(&self, value: Value, term: Term<'b>, order: u8) -> Term<'b> {
        let Some(role) = self.bonds.roles.get(&value).filter(|role| !role.is_vectors()) else {
            return term;
        };
        let coupled @ Coupled { values, .. } = &self.coupled[&role.source];
        let is_repeated = coupled.are_repeated.reduce(ReduceOp::Any, &[values.rank()]);
        let cusp = cusp_where(is_repeated, *values, order);
        let cusp = self.cut(cusp, role, &[role.batch.len()]);
        term + spread(cusp.convert(term.dtype()), role, term)
    }

    /// A cut between repeated values drops their coupling. `f` is a function of the values that it leaves.
    fn with_cusp_at_cuts(&self, f: Term<'b>, role: &Role, order: u8) -> Term<'b> {
        let (coupled, last) = (&self.coupled[&role.source], role.batch.len());
        let [leading, whole] = coupled.are_repeated.matrix_shape();
        if role.cuts.is_empty() && leading == whole {
            return f;
        }
        let pairs = self.cut(coupled.are_repeated.convert(DType::I32), role, &[last]);
        let left = self.cut(pairs.first_columns(&leading), role, &[last + 1]);
        let [all, left] = [pairs, left].map(|x| x.sum(&[last + 1]));
        f + cusp_where(all.greater(left), self.cut(coupled.values, role, &[last]), order)
            .convert(f.dtype())
    }

    /// Does to some axes of `x` what has been done to a role's bond.
    fn cut(&self, x: Term<'b>, role: &Role, axes: &[usize]) -> Term<'b> {
        let builder = self.source.builder;
        let steps = role.cuts.iter().flat_map(|cut| axes.iter().map(move |&axis| (cut, axis)));
        steps.fold(x, |x, (cut, axis)| match cut {
            Cut::Slice { start, size, step } => {
                x.slice(axis, builder.renamed_size(start), builder.renamed_size(size), *step)
            }
            Cut::Reverse => x.reversed(axis),
        })
    }

    /// Some vectors times the matrix of a function of the values.
    fn product(
        &self,
        (x, of_vectors): (Term<'b>, &Role),
        of_values: &Role,
        finish: &dyn Fn(Term<'b>) -> Term<'b>,
    ) -> Result<Term<'b>> {
        let (
            Part::Vectors { side, is_conjugate },
            Part::Values { core } | Part::Diagonal { core, .. },
        ) = (of_vectors.part, of_values.part)
        else {
            unreachable!("a product's site has vectors and values")
        };
        let weights = self.coupled[&of_values.source].weights;
        let mut expansion = self.expansion(core, weights, &|f| finish(f.convert(x.dtype())))?;
        if self.bonds.findings[&of_values.source].has_pieces {
            expansion.value = self.with_cusp_at_cuts(expansion.value, of_values, 1);
        }
        if is_conjugate {
            expansion.coupling = expansion.coupling.conj();
        }
        let (bond, summed) = (of_vectors.axis, x.rank());
        let (output, mut input) = (Vec::from_iter(0..x.rank()), Vec::from_iter(0..x.rank()));
        input[bond] = summed;
        let ends = if side == Side::Left { [summed, bond] } else { [bond, summed] };
        let labels = Vec::from_iter(of_vectors.batch.iter().flatten().copied().chain(ends));
        let matrix = without_lost_axes(expansion.matrix(), of_vectors).convert(x.dtype());
        let equation = Equation::from_labels([input, labels], &output)?.into();
        Ok(x.apply(Op::Einsum { equation }, &[matrix]))
    }

    /// A sum along the bond is the trace of the matrix, and a sum of squares that of all its elements.
    fn sum(&self, op: &Op, core: Value) -> Result<Term<'b>> {
        let (role, x) = (&self.bonds.roles[&core], self.source.term(core));
        let values = self.coupled[&role.source].values;
        let [diagonal, rest] = self.expansion(core, values, &|f| f)?.parts();
        let diagonal = self.with_cusp_at_cuts(diagonal, role, 2);
        let Op::Reduce { op: op @ (ReduceOp::SumOfSquares | ReduceOp::Norm), axes } = op else {
            return Ok(spread(diagonal.convert(x.dtype()), role, x).apply(op.clone(), &[]));
        };
        let matrix = without_lost_axes(diagonal.embed_diagonal() + rest, role);
        let shape = [x.shape(), vec![x.shape().swap_remove(role.axis)]].concat();
        let elements = matrix.broadcast(&shape, &[role.axes(), vec![x.rank()]].concat());
        Ok(elements.reduce(*op, &[&axes[..], &[x.rank()]].concat()).convert(x.dtype().real()))
    }

    /// The function that takes a decomposition's `values` to `core`, and then through `finish`.
    fn expansion(
        &self,
        core: Value,
        values: Term<'b>,
        finish: &dyn Fn(Term<'b>) -> Term<'b>,
    ) -> Result<Expansion<'b>> {
        let (builder, role) = (self.source.builder, &self.bonds.roles[&core]);
        let (last, coupling) = (role.batch.len(), self.coupled[&role.source].coupling);
        let at = self.cut(values, role, &[last]);
        let coupling = self.cut(coupling, role, &[last, last + 1]);
        let function = |values| {
            let f = self.replay(core, values)?;
            let order = [other_axes(&role.axes(), f.rank()), role.axes()].concat();
            Ok(finish(f.transpose(&order).like(at)))
        };
        let first = |values| derivative(builder, &function, values);
        let (value, second) = (function(values)?, derivative(builder, &first, values)?);
        let dtype = widest([value.dtype(), coupling.dtype()]);
        let [at, value, first, second, coupling] =
            [at, value, first(values)?, second, coupling].map(|x| x.convert(dtype));
        Ok(Expansion { at, value, first, second, coupling })
    }

    /// Computes a function of a decomposition's values again, from other `values`.
    fn replay(&self, result: Value, values: Term<'b>) -> Result<Term<'b>> {
        let Source { builder, program, .. } = self.source;
        let origin = self.bonds.roles[&result].source;
        // Each step with the position of its result, in the order of the program.
        let (mut steps, mut wanted) = (BTreeSet::new(), vec![result]);
        while let Some(value) = wanted.pop() {
            let made = maker(program, value).filter(|&(number, _)| number != origin);
            let Some((number, instruction)) = made else { continue };
            let position = instruction.results().position(|own| own == value).unwrap_or(0);
            let operands = match instruction.op() {
                Op::Truncate { .. } => &instruction.operands()[position..=position],
                _ => instruction.operands(),
            };
            if steps.insert((number, position)) {
                wanted.extend(operands.iter().filter(|x| self.bonds.roles.contains_key(x)));
            }
        }
        let mut replayed = FxHashMap::default();
        for (number, position) in steps {
            let instruction = &program.instructions()[number];
            let term = |x: &Value| match self.bonds.roles.contains_key(x) {
                true => replayed.get(x).copied().unwrap_or(values),
                false => self.source.term(*x),
            };
            let operands = instruction.operands();
            let made = Vec::from_iter(instruction.results())[position];
            let term = match builder.renamed(instruction.op()) {
                Op::Truncate { axes } => {
                    let length = &program.value_type(made)?.shape()[axes[position]];
                    let length = builder.renamed_size(length);
                    term(&operands[position]).slice(axes[position], 0, length, 1)
                }
                op => Term::of(builder, op, &Vec::from_iter(operands.iter().map(term))),
            };
            replayed.insert(made, term);
        }
        Ok(replayed.get(&result).copied().unwrap_or(values))
    }
}

/// The derivative of a function that acts on each element by itself.
fn derivative<'b>(
    builder: &'b Builder,
    function: Function<'b, '_>,
    at: Term<'b>,
) -> Result<Term<'b>> {
    let body = builder.body(&[Parameter::from(&at.value_type())], |x| Ok(vec![function(x[0])?]))?;
    let (program, constant) = (body.program(), |value| Dual { value, tangent: None });
    let mut arguments = vec![Dual { value: at, tangent: Some(at.zeros_like() + 1.0) }];
    arguments.extend(builder.terms(body.captured()).into_iter().map(constant));
    let marks = Marks::differentiated(program)?;
    let tangent = forward::run(builder, program, &marks, &arguments)?[0].tangent_or_zero();
    // To what follows it is a value like any other, and no tangent.
    Ok(builder.terms(&builder.values(&[tangent])?)[0])
}

/// The dtype that holds both.
fn widest(dtypes: [DType; 2]) -> DType {
    let size = dtypes.iter().map(|dtype| dtype.real().size()).max().unwrap_or(0);
    let found = match dtypes.iter().any(|dtype| dtype.kind() == Kind::Complex) {
        true => DType::from_kind(Kind::Complex, 2 * size),
        false => DType::from_kind(Kind::Float, size),
    };
    found.unwrap_or(dtypes[0])
}

/// Drops the axes of the batch that a role no longer has.
fn without_lost_axes<'b>(x: Term<'b>, role: &Role) -> Term<'b> {
    let is_kept = |&(axis, _): &(usize, _)| role.batch.get(axis).is_none_or(Option::is_some);
    let kept = x.shape().into_iter().enumerate().filter(is_kept);
    x.reshape(&Vec::from_iter(kept.map(|(_, extent)| extent)))
}

/// A batch of vectors, repeated to the shape of a term that has this role.
fn spread<'b>(x: Term<'b>, role: &Role, like: Term<'b>) -> Term<'b> {
    without_lost_axes(x, role).broadcast(&like.shape(), &role.axes())
}
