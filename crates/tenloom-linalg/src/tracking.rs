//! Giving the factors of a spectral decomposition their derivatives.
//!
//! The factors are computed from a constant matrix. This op passes them on, with a [coupling](crate::spectrum), as
//! functions of the matrix itself. In between, a function can read the values and choose which to keep. When the op is
//! about to be differentiated, it learns what is done with the factors, and becomes a [`Stage`] that suits that.

mod rules;

use tenloom_array::{Array, Result, apply, array_rule, select, stop_gradient};
use tenloom_ops::{
    Alias, Batched, Coupled, Decomposition, DimExpr, Dual, Extension, ExtensionError, ExtensionOp,
    Op, Problem, RuleError, ShapeContext, Term, Usage, ValueType, VectorUsage,
};
use tenloom_tensor::Tensor;

use crate::dense::svd::Vectors;
use crate::eigen::EigenOp;
use crate::matrix::Matrices;
use crate::op::Element::{Complex, Mask, Real, Same};
use crate::op::Extent::{K, M, N};
use crate::op::{MatrixOp, Signature, Slot};
use crate::product::AbsorbingProduct;
use crate::rules::Terms;
use crate::spectrum::Groups;
use crate::svd::SvdOp;

/// A decomposition. The values are the second of its factors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Spectral {
    /// Into `u`, `s` and `vh`.
    Singular,
    /// Into vectors and values.
    Hermitian,
    General,
}

impl Spectral {
    /// The factors, without derivatives.
    pub(crate) fn constant_factors(self, a: &Array) -> Result<Vec<Array>> {
        let a = [stop_gradient(a.clone())?];
        match self {
            Self::Singular => SvdOp(Vectors::Thin).of::<3>(a).map(Vec::from),
            Self::Hermitian => EigenOp::Hermitian.of::<2>(a).map(Vec::from),
            Self::General => EigenOp::General.of::<2>(a).map(Vec::from),
        }
    }

    /// Constant factors of `a` as functions of it. The caller may use only the values that it `keeps`, with their vectors.
    pub(crate) fn track<const COUNT: usize>(
        self,
        a: &Array,
        factors: [Array; COUNT],
        keeps: Option<&Array>,
    ) -> Result<[Array; COUNT]> {
        if !a.is_traced() {
            return Ok(factors);
        }
        let op = Tracking { is_truncated: keeps.is_some(), ..Tracking::new(self) };
        let results = apply(op, [a].into_iter().chain(&factors).chain(keeps))?;
        Ok(std::array::from_fn(|i| results[i].clone()))
    }

    fn factor_count(self) -> usize {
        if self == Self::Singular { 3 } else { 2 }
    }
}

/// The operands are the matrix and its factors, and the results the factors and the coupling.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tracking {
    spectral: Spectral,
    stage: Stage,
    /// One more operand then says which values are kept.
    is_truncated: bool,
}

/// What the op knows of the function around it. An SVD that knows anything has two more results: zeros of the shapes of
/// `u` and `vh`, whose tangents are those of the vectors of values that vanish, once those are [raised](Groups::raised).
#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Traced,
    /// The function may tell close vectors apart.
    Turning,
    /// It [does not](Usage::is_invariant).
    Invariant,
}

impl Tracking {
    pub(crate) fn new(spectral: Spectral) -> Self {
        Self { spectral, stage: Stage::Traced, is_truncated: false }
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        [Spectral::Singular, Spectral::Hermitian, Spectral::General].into_iter().flat_map(
            |spectral| {
                [Stage::Traced, Stage::Turning, Stage::Invariant].into_iter().flat_map(
                    move |stage| {
                        [false, true].map(|is_truncated| Self { spectral, stage, is_truncated })
                    },
                )
            },
        )
    }

    fn signature(self) -> Signature {
        const U: Slot = Slot(Same, &[M, K]);
        const VH: Slot = Slot(Same, &[K, N]);
        const SQUARE: Slot = Slot(Same, &[N, N]);
        const COMPLEX_SQUARE: Slot = Slot(Complex, &[N, N]);
        match self.spectral {
            Spectral::Singular => Signature {
                operands: &[Slot(Same, &[M, N]), U, Slot(Real, &[K]), VH, Slot(Mask, &[K])],
                results: match self.stage {
                    Stage::Traced => &[U, Slot(Real, &[K]), VH, Slot(Same, &[K, K])],
                    _ => &[U, Slot(Real, &[K]), VH, Slot(Same, &[K, K]), U, VH],
                },
            },
            Spectral::Hermitian => Signature {
                operands: &[SQUARE, SQUARE, Slot(Real, &[N]), Slot(Mask, &[N])],
                results: &[SQUARE, Slot(Real, &[N]), SQUARE],
            },
            Spectral::General => Signature {
                operands: &[SQUARE, COMPLEX_SQUARE, Slot(Complex, &[N]), Slot(Mask, &[N])],
                results: &[COMPLEX_SQUARE, Slot(Complex, &[N]), COMPLEX_SQUARE],
            },
        }
    }

    /// A saved program may have further operands: the masks for which its own terms in the coupling were written.
    fn operand_count(self) -> usize {
        1 + self.spectral.factor_count() + usize::from(self.is_truncated)
    }

    fn groups(self, operands: &[Array]) -> Result<Groups> {
        let keeps = self.is_truncated.then(|| &operands[self.operand_count() - 1]);
        let groups =
            Groups::new(self.spectral, &operands[2], keeps, self.stage == Stage::Invariant)?;
        match &operands[self.operand_count()..] {
            [are_close, vanish @ ..] if self.stage == Stage::Traced => {
                groups.with_masks(are_close, vanish.first())
            }
            _ => Ok(groups),
        }
    }

    /// The results, and then the other fields of a [`Coupled`].
    fn for_usage(self, operands: &[Array], usage: Usage) -> Result<Vec<Array>> {
        let staged = Self {
            stage: if usage.is_invariant { Stage::Invariant } else { Stage::Turning },
            ..self
        };
        let (groups, mut results) =
            (staged.groups(operands)?, apply(staged, &operands[..self.operand_count()])?);
        let loose = results.split_off(self.spectral.factor_count() + 1);
        let mut factors = results[1].clone();
        if let [loose_u, loose_vh] = &loose[..] {
            // A value that vanishes is a kink, which the rules see only to first order.
            let at_kink = |order| select(&groups.vanish, factors.cusp(order)?, 0);
            results[1] = factors.add(at_kink(2)?)?;
            let raised = groups.raised(&results[1])?;
            factors = match usage.vectors {
                VectorUsage::OneSided => raised,
                // The raised value cancels between the product and the vectors' tangents.
                VectorUsage::Rebuilt => {
                    (results[0], results[2]) =
                        (results[0].add(loose_u)?, results[2].add(loose_vh)?);
                    raised
                }
                // Other ops would drown it in their rounding errors.
                VectorUsage::Unknown => raised.add(at_kink(1)?)?,
            };
        }
        Ok([results, vec![factors, groups.are_repeated]].concat())
    }
}

impl Extension for Tracking {
    fn identity(&self) -> &str {
        match self.spectral {
            Spectral::Singular => "tenloom.linalg.track_svd.v1",
            Spectral::Hermitian => "tenloom.linalg.track_eigh.v1",
            Spectral::General => "tenloom.linalg.track_eig.v1",
        }
    }

    fn parameters(&self) -> String {
        let stage = match self.stage {
            Stage::Traced => None,
            Stage::Turning => Some("turning"),
            Stage::Invariant => Some("invariant"),
        };
        Vec::from_iter(stage.into_iter().chain(self.is_truncated.then_some("truncated"))).join(" ")
    }

    fn infer(
        &self,
        operands: &[&ValueType],
        context: &mut ShapeContext,
    ) -> Result<Vec<ValueType>, Problem> {
        let (signature, count) = (self.signature(), self.operand_count());
        Signature { operands: &signature.operands[..count], ..signature }
            .infer(&operands[..count.min(operands.len())], context)
    }

    fn evaluate(&self, operands: &[&Tensor]) -> Result<Vec<Tensor>, ExtensionError> {
        let (factors, values) = (&operands[1..=self.spectral.factor_count()], operands[2].shape());
        let square = [values, &values[values.len() - 1..]].concat();
        let shapes = [&square, factors[0].shape(), factors[factors.len() - 1].shape()];
        let mut results = Vec::from_iter(factors.iter().copied().cloned());
        for shape in &shapes[..self.signature().results.len() - factors.len()] {
            results.push(Tensor::zeros(operands[1].dtype(), &[])?.broadcast(shape)?);
        }
        Ok(results)
    }

    fn aliases(&self) -> &[Alias] {
        const FACTORS: [Alias; 3] = [
            Alias { result: 0, operand: 1 },
            Alias { result: 1, operand: 2 },
            Alias { result: 2, operand: 3 },
        ];
        &FACTORS[..self.spectral.factor_count()]
    }

    fn jvp<'a>(&self, operands: &[Dual<'a>], results: &[Term<'a>]) -> Terms<'a> {
        crate::rules::jvp(operands, results, |at| self.tangents(&at))
    }

    fn batch<'a>(&self, operands: &[Batched<'a>], size: &DimExpr) -> Terms<'a> {
        crate::rules::batch(*self, operands, size)
    }

    fn decomposition(&self) -> Option<Decomposition> {
        let right = (self.spectral == Spectral::Singular).then_some(2);
        let parts =
            Decomposition { values: 1, left: Some(0), right, expects_cut: self.is_truncated };
        (self.stage == Stage::Traced).then_some(parts)
    }

    fn coupled<'a>(&self, operands: &[Term<'a>], usage: Usage) -> Result<Coupled<'a>, RuleError> {
        let terms = array_rule(operands, |operands: Vec<Array>| self.for_usage(&operands, usage))?;
        let &[.., coupling, factors, are_repeated] = &terms[..] else {
            return Err(RuleError::Missing);
        };
        let (results, product) =
            (terms[..terms.len() - 2].into(), Op::Extension(ExtensionOp::new(AbsorbingProduct)));
        Ok(Coupled { results, factors, coupling, are_repeated, product })
    }
}
