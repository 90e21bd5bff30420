//! What a plan computes, apart from the device and the strides.

use smallvec::SmallVec;
use tenloom_ops::ReduceOp;
use tenloom_tensor::{Complex64, DType, Kind, Primitive, Scalar};

use super::operand::{Space, index_space};
use super::{Addend, Operand, PlanOptions};
use crate::{Error, Result};

/// The operands and the arithmetic of a plan, once they are known to agree. A plan's `as_ref` gives it,
/// and any device can make its [schedules](Self::schedule) from it.
#[derive(Clone, Debug)]
pub struct Form {
    /// The plan's name in errors.
    pub(super) name: &'static str,
    pub(super) inputs: Vec<Operand>,
    /// `C`, if the options describe one.
    pub(super) addend: Option<Operand>,
    pub(super) output: Operand,
    /// The dtype of all arithmetic.
    pub(super) compute: DType,
    pub(super) combination: Combination,
    pub(super) space: Space,
}

#[derive(Clone, Debug)]
pub(super) enum Combination {
    /// The product of the inputs is reduced over the modes that the output lacks, and the addend is added.
    ReducedProduct(ReduceOp),
    /// Each of these joins the result so far with the next term, of which the addend is the last.
    Elementwise(Vec<ReduceOp>),
}

/// The factors that are 0 or 1 decide which steps a run needs, so each such case has a schedule of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Case {
    /// The weights of `A`'s term and of `B`'s. A tensor plan has only one term.
    pub(super) terms: [Weight; 2],
    pub(super) addend: Weight,
    pub(super) adds_output: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Weight {
    /// The term is not read.
    Zero,
    One,
    /// The factor is an argument of the schedule.
    Other,
}

impl Case {
    pub(super) const COUNT: usize = 54;
    /// The inputs as they are, and no addend.
    pub(super) const PLAIN: Self =
        Self { terms: [Weight::One; 2], addend: Weight::Zero, adds_output: false };

    /// A number below [`Self::COUNT`] that no other case has.
    pub(super) fn number(self) -> usize {
        let weights = [self.terms[0], self.terms[1], self.addend].map(|weight| weight as usize);
        weights.iter().fold(usize::from(self.adds_output), |number, weight| 3 * number + weight)
    }

    /// Whether the schedule takes a tensor `C`.
    pub fn has_tensor_addend(self) -> bool {
        self.addend != Weight::Zero && !self.adds_output
    }
}

impl Form {
    pub(super) fn new(
        name: &'static str,
        inputs: Vec<Operand>,
        combination: Combination,
        output: Operand,
        options: &PlanOptions,
    ) -> Result<Self> {
        let space = index_space(inputs.iter().chain(&options.addend), &output)?;
        let compute = options.compute_type(&inputs, &output)?;
        let (unreduced, ops) = match &combination {
            Combination::ReducedProduct(op) => (&[][..], std::slice::from_ref(op)),
            Combination::Elementwise(ops) => (&inputs[..], &ops[..]),
        };
        use ReduceOp::{Max, Min, Product, Sum};
        if !ops.iter().all(|op| matches!(op, Sum | Product | Max | Min)) {
            return Err(Error::Invalid("a plan combines elements by sum, product, max or min"));
        }
        for operand in unreduced.iter().chain(&options.addend) {
            operand.over(space.of_output())?;
        }
        for operand in inputs.iter().chain(&options.addend) {
            operand.transform().prologue(operand.descriptor().dtype(), compute)?;
        }
        let addend = options.addend.clone();
        Ok(Self { name, inputs, addend, output, compute, combination, space })
    }

    /// `A`, `B` and so on.
    pub fn inputs(&self) -> &[Operand] {
        &self.inputs
    }

    /// `C`, or the error that a run with a tensor for its addend gives.
    pub fn addend(&self) -> Result<&Operand> {
        let missing = "a run has an addend, but the plan's options describe none";
        self.addend.as_ref().ok_or(Error::Invalid(missing))
    }

    /// `D`.
    pub fn output(&self) -> &Operand {
        &self.output
    }

    /// The dtype of all arithmetic, and of the factors.
    pub fn compute(&self) -> DType {
        self.compute
    }

    /// The case of a run with these factors for its one or two terms, and those of all its factors that the
    /// schedule takes.
    #[inline]
    pub fn case<C>(
        &self,
        factors: &[Scalar],
        addend: &Addend<C>,
    ) -> Result<(Case, SmallVec<[Scalar; 3]>)> {
        let (mut case, mut arguments) = (Case::PLAIN, SmallVec::new());
        for (weight, &factor) in case.terms.iter_mut().zip(factors) {
            *weight = self.weigh(factor, &mut arguments)?;
        }
        if let Addend::Tensor(beta, _) | Addend::Output(beta) = addend {
            case.addend = self.weigh(*beta, &mut arguments)?;
            case.adds_output = matches!(addend, Addend::Output(_));
        }
        Ok((case, arguments))
    }

    #[inline]
    fn weigh(&self, value: Scalar, arguments: &mut SmallVec<[Scalar; 3]>) -> Result<Weight> {
        if matches!(value, Scalar::Real(1.0) | Scalar::Int(1)) {
            return Ok(Weight::One);
        }
        let (exact, dtype) = (Complex64::from_scalar(value), self.compute);
        let is_whole = || exact.im == 0.0 && exact.re.fract() == 0.0;
        let factor = match dtype.kind() {
            _ if exact == Complex64::ZERO => return Ok(Weight::Zero),
            _ if exact == Complex64::ONE => return Ok(Weight::One),
            Kind::Complex => value,
            Kind::Float if exact.im == 0.0 => value,
            _ if matches!(value, Scalar::Int(_)) => value,
            // As an integer, it wraps like the arithmetic that it is part of.
            _ if is_whole() && exact.re.abs() < 2_f64.powi(63) => Scalar::Int(exact.re as i128),
            _ => return Err(Error::Scale { value, dtype }),
        };
        arguments.push(factor.cast(dtype));
        Ok(Weight::Other)
    }
}
