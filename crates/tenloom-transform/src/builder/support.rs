//! Where a derivative's zeros are structural, and where they are values that happen to be zero.
//!
//! The cotangent of an untaken branch is zero at every point nearby, so it stays zero through an infinite
//! partial. That of `y` in `y²` is zero only at `y = 0`, and if `y = sqrt(x)` the product is undetermined. The
//! *support* of a derivative is where it is not structurally zero. It is worked out from the linear ops that
//! made the derivative, and only when a partial that may be infinite asks for it.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenloom_ops::{BinaryOp, DimExpr, Emitter, Id, Op, ReduceOp, Term, ValueType};
use tenloom_program::Program;
use tenloom_tensor::{DType, Scalar};

use super::{Builder, Terms, Varying, contains};
use crate::Result;
use crate::forward::{equation_of, is_linear, may_be_singular};
use crate::terms::other_axes;

/// Where a derivative is not structurally zero.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Support {
    Everywhere,
    /// Where it is not zero, as for the tangents and cotangents that a caller gives.
    Nonzero,
    Mask(Id),
}

/// The tangents or cotangents that a builder has recorded.
#[derive(Default)]
pub(super) struct Derivatives {
    origins: FxHashMap<Id, Origin>,
    supports: FxHashMap<Id, Support>,
    /// The keys of `supports` in the order of their arrival. A mask does not outlive its body.
    found: Vec<Id>,
    are_asked_for: bool,
}

type Fill<'f, 'b> = dyn FnMut(usize, &[Term<'b>]) -> Result<(Terms<'b>, Vec<bool>)> + 'f;

#[derive(Clone)]
enum Origin {
    Given(Support),
    Result { op: Op, operands: SmallVec<[Id; 3]>, position: usize },
}

impl Derivatives {
    pub(super) fn open_body(&self) -> usize {
        self.found.len()
    }

    pub(super) fn close_body(&mut self, opened_at: usize) {
        self.found.drain(opened_at..).for_each(|id| _ = self.supports.remove(&id));
    }

    /// The results of an op on derivatives are derivatives.
    pub(super) fn record(&mut self, op: Op, operands: &[Id], results: &[Id]) {
        for (position, &result) in results.iter().enumerate() {
            let origin = Origin::Result { op: op.clone(), operands: operands.into(), position };
            self.origins.insert(result, origin);
        }
    }

    pub(super) fn contains(&self, id: Id) -> bool {
        self.origins.contains_key(&id)
    }
}

impl Builder {
    /// Says that a term is a tangent or a cotangent, unless that is known.
    pub(crate) fn note_derivative(&self, term: Term<'_>, support: Support) {
        if let Some(id) = term.id() {
            self.derivatives.borrow_mut().origins.entry(id).or_insert(Origin::Given(support));
        }
    }

    /// A derivative times or over a partial, in which only structural zeros stay zero. `None` for any other op.
    pub(super) fn chain_rule(&self, op: &Op, operands: &[Id]) -> Option<Term<'_>> {
        let is_derivative = |id| self.derivatives.borrow().contains(id);
        let (&Op::Binary(binary), &[x, y]) = (op, operands) else { return None };
        let [derivative, partial] = match (binary, is_derivative(x), is_derivative(y)) {
            (BinaryOp::Mul | BinaryOp::Div, true, false) => [x, y],
            (BinaryOp::Mul, false, true) => [y, x],
            _ => return None,
        };
        let [t, p] = [derivative, partial].map(|id| self.plain(id));
        let product = match (self.support(derivative), binary) {
            (Support::Everywhere, _) => t.binary(binary, p),
            (Support::Nonzero, BinaryOp::Mul) => t.left_absorbing_mul(p),
            (support, _) => t
                .left_absorbing_mul(if binary == BinaryOp::Mul { p } else { 1.0 / p })
                .unless(self.mask(derivative, support), t.binary(binary, p)),
        };
        let (scaling, operands) = (Op::Binary(BinaryOp::LeftAbsorbingMul), [derivative, partial]);
        self.derivatives.borrow_mut().record(scaling, &operands, product.id().as_slice());
        Some(product)
    }

    /// Says which function is being differentiated. Supports go through its loops and branches only if it may ask for one.
    pub(crate) fn differentiating(&self, function: &Program) {
        self.derivatives.borrow_mut().are_asked_for = contains(function, &may_be_singular);
    }

    /// As [`Self::control`], with the supports of the operands that `are_derivatives` as further operands. `fill` also
    /// says which of its outputs are derivatives.
    pub(crate) fn control_of_derivatives<'b>(
        &'b self,
        op: Op,
        varying: &[Varying],
        (operands, are_derivatives): (&[Term<'b>], &[bool]),
        fill: &mut Fill<'_, 'b>,
    ) -> Result<Terms<'b>> {
        if !self.derivatives.borrow().are_asked_for {
            return self.control(op, varying, operands, |body, inputs| Ok(fill(body, inputs)?.0));
        }
        let copies = |(axes, &is_derivative): (&Varying, &bool)| {
            vec![axes.clone(); 1 + usize::from(is_derivative)]
        };
        let varying = Vec::from_iter(varying.iter().zip(are_derivatives).flat_map(copies));
        let mut of_results = None;
        let operands = self.with_masks(operands, are_derivatives);
        let results = self.control(op, &varying, &operands, |body, inputs| {
            let (outputs, of_outputs) = fill(body, &self.without_masks(inputs, are_derivatives))?;
            let outputs = self.with_masks(&outputs, &of_outputs);
            of_results.get_or_insert(of_outputs);
            Ok(outputs)
        })?;
        Ok(self.without_masks(&results, &of_results.unwrap_or_default()))
    }

    /// Each derivative is followed by its mask.
    fn with_masks<'b>(&'b self, terms: &[Term<'b>], are_derivatives: &[bool]) -> Terms<'b> {
        let mask = |term: Term<'b>| {
            term.id().map_or(term, |id| self.mask(id, self.support(id)).like(term))
        };
        let pair = |(&term, is_derivative): (&Term<'b>, &bool)| {
            [Some(term), is_derivative.then(|| mask(term))]
        };
        terms.iter().zip(are_derivatives).flat_map(pair).flatten().collect()
    }

    fn without_masks<'b>(&'b self, terms: &[Term<'b>], are_derivatives: &[bool]) -> Terms<'b> {
        let mut terms = terms.iter().copied();
        let next = |&is_derivative: &bool| {
            let term = terms.next()?;
            if is_derivative {
                self.note_derivative(term, Support::Mask(terms.next()?.like(term).id()?));
            }
            Some(term)
        };
        are_derivatives.iter().map_while(next).collect()
    }

    /// The same value under a name that is no derivative, so that ops on it are recorded as they are.
    fn plain(&self, id: Id) -> Term<'_> {
        Term::new(self, self.value(id).map_or(id, |value| self.name(&[value])[0]))
    }

    fn mask(&self, derivative: Id, support: Support) -> Term<'_> {
        let value = self.plain(derivative);
        match support {
            Support::Everywhere => {
                Term::constant(self, DType::Bool, Scalar::Bool(true)).broadcast(&value.shape(), &[])
            }
            Support::Nonzero => value.not_equal(0.0),
            Support::Mask(mask) => Term::new(self, mask),
        }
    }

    /// A chain of ops may have any length, so this keeps a stack of its own.
    fn support(&self, derivative: Id) -> Support {
        let known = |id: Id| {
            let derivatives = self.derivatives.borrow();
            match derivatives.origins.get(&id) {
                None => Some(Support::Nonzero),
                Some(&Origin::Given(support)) => Some(support),
                Some(_) => derivatives.supports.get(&id).copied(),
            }
        };
        let mut wanted = vec![derivative];
        while let Some(&id) = wanted.last() {
            let origin = self.derivatives.borrow().origins.get(&id).cloned();
            let (None, Some(Origin::Result { op, operands, position })) = (known(id), origin)
            else {
                wanted.pop();
                continue;
            };
            match operands.iter().map(|&x| known(x)).collect::<Option<SmallVec<[_; 3]>>>() {
                None => wanted.extend(operands.iter().filter(|&&x| known(x).is_none())),
                Some(supports) => {
                    let support = self.support_of_result(&op, &operands, &supports, (id, position));
                    let mut derivatives = self.derivatives.borrow_mut();
                    derivatives.supports.insert(id, support);
                    derivatives.found.push(id);
                }
            }
        }
        known(derivative).unwrap_or(Support::Nonzero)
    }

    fn support_of_result(
        &self,
        op: &Op,
        operands: &[Id],
        supports: &[Support],
        (result, position): (Id, usize),
    ) -> Support {
        use BinaryOp::{AbsorbingMul, Add, Complex, LeftAbsorbingMul, Sub};
        let is_derivative = |i: &usize| self.derivatives.borrow().contains(operands[*i]);
        let linear = Vec::from_iter((0..operands.len()).filter(is_derivative));
        let all_are = |support| linear.iter().all(|&i| supports[i] == support);
        let mask = |i: usize| self.mask(operands[i], supports[i]);
        let found = match op {
            Op::Binary(LeftAbsorbingMul) if supports[0] != Support::Nonzero => return supports[0],
            Op::Binary(LeftAbsorbingMul) => mask(0),
            Op::Binary(Add | Sub | Complex) if supports.contains(&Support::Everywhere) => {
                return Support::Everywhere;
            }
            _ if all_are(Support::Everywhere) && !brings_zeros(op, operands.len()) => {
                return Support::Everywhere;
            }
            Op::Einsum { .. } | Op::DotGeneral { .. } | Op::EinsumDerivative { .. }
                if operands.len() > 1 =>
            {
                let types = Vec::from_iter(operands.iter().filter_map(|&id| self.value_type(id)));
                let Some((inputs, outputs)) = labels(op, &types) else { return Support::Nonzero };
                let shape = self.plain(result).shape();
                let reached =
                    |&i: &usize| spread(mask(i), [&inputs[i], &outputs[position]], &shape);
                linear[1..].iter().fold(reached(&linear[0]), |all, i| all | reached(i))
            }
            // A result is reached where one of its products has a factor that is.
            Op::Convolution { .. } | Op::GroupedProduct { .. } => {
                let factor = |i: usize| {
                    let support =
                        if linear.contains(&i) { supports[i] } else { Support::Everywhere };
                    self.mask(operands[i], support).convert(DType::F32)
                };
                factor(0).apply(op.clone(), &[factor(1)]).greater(0.0)
            }
            _ if all_are(Support::Nonzero) => return Support::Nonzero,
            Op::Binary(Add | Sub | Complex) => mask(0) | mask(1),
            // The rules use it for a factor whose zeros are structural.
            Op::Binary(AbsorbingMul) => mask(0) & mask(1),
            Op::Unary(_) | Op::Convert { .. } if is_linear(op) => return supports[0],
            Op::Reduce { op: ReduceOp::Sum | ReduceOp::Mean, axes } => {
                mask(0).reduce(ReduceOp::Any, axes)
            }
            Op::Bitcast { .. } => return Support::Nonzero,
            Op::GroupedCopy { .. } => {
                mask(0).convert(DType::F32).apply(op.clone(), &[]).not_equal(0.0)
            }
            // Booleans add as `or`, so the op itself moves the masks.
            _ if is_linear(op) || matches!(op, Op::Einsum { .. }) => {
                let operand = |i: usize| match self.plain(operands[i]) {
                    x if x.dtype().is_inexact() => mask(i),
                    index => index,
                };
                Term::of(self, op.clone(), &Vec::from_iter((0..operands.len()).map(operand)))
            }
            _ => return Support::Nonzero,
        };
        found.id().map_or(Support::Nonzero, Support::Mask)
    }
}

/// Whether a linear op may give structural zeros although its derivatives have none.
fn brings_zeros(op: &Op, operand_count: usize) -> bool {
    match op {
        Op::Einsum { .. } => operand_count == 1,
        Op::Binary(op) => *op == BinaryOp::AbsorbingMul,
        Op::GroupedCopy { group } => !group.gaps().is_empty(),
        Op::Select | Op::Pad { .. } | Op::PadTo { .. } | Op::Concatenate { .. } => true,
        Op::EmbedDiagonal | Op::Triangle { .. } | Op::Recurrence { .. } => true,
        Op::Scatter { .. } | Op::DynamicUpdateSlice | Op::Convolution { .. } => true,
        _ => false,
    }
}

type Labels = Vec<Vec<usize>>;

/// The labels of a contraction's operands, and of its results.
fn labels(op: &Op, operands: &[ValueType]) -> Option<(Labels, Labels)> {
    let Op::EinsumDerivative { derivative } = op else {
        let equation = equation_of(op, operands).ok()?;
        return Some((equation.inputs().into(), vec![equation.output().into()]));
    };
    let labels = |slot: usize| derivative.labels(slot).to_vec();
    let wanted = derivative.wanted.iter().copied();
    Some((derivative.operand_slots().map(labels).collect(), wanted.map(labels).collect()))
}

/// The elements of a contraction's result that some true element of an operand's mask goes into.
fn spread<'b>(mask: Term<'b>, [from, to]: [&[usize]; 2], shape: &[DimExpr]) -> Term<'b> {
    let destination = |axis: usize| {
        let is_first = !from[..axis].contains(&from[axis]);
        to.iter().position(|&label| is_first && label == from[axis])
    };
    let kept = Vec::from_iter((0..from.len()).filter(|&axis| destination(axis).is_some()));
    mask.reduce(ReduceOp::Any, &other_axes(&kept, from.len()))
        .broadcast(shape, &Vec::from_iter(kept.into_iter().filter_map(destination)))
}
