//! The plans that take named modes, transforms and factors.

mod elementwise;
mod form;
mod helpers;
mod network;
mod step;
mod tensor_plan;

use tenloom_tensor::{DType, Kind, Scalar, View};

pub use elementwise::ElementwisePlan;
pub use form::{Combination, Form};
pub use helpers::{Input, binary, contract, contract_in, permute, reduce, trinary};
pub use tensor_plan::TensorPlan;

use crate::blend::{Part, Scale};
use crate::plan::Signature;
use crate::{Descriptor, Error, InstructionSet, Mode, Operand, Result, widened};

/// How a plan is built.
#[derive(Clone, Debug, Default)]
pub struct PlanOptions {
    compute: Option<DType>,
    addend: Option<Operand>,
    instruction_set: Option<InstructionSet>,
}

impl PlanOptions {
    /// The dtype of all arithmetic: `f32`, `f64`, a complex type, `i64` or `u64`.
    ///
    /// By default it is of the highest kind among the tensors, and as wide as the widest.
    pub fn compute(self, dtype: DType) -> Self {
        Self { compute: Some(dtype), ..self }
    }

    /// Describes `C`, for [`Addend::Tensor`]. Its transform applies to [`Addend::Output`] too.
    pub fn addend(self, operand: Operand) -> Self {
        Self { addend: Some(operand), ..self }
    }

    /// The instructions of the matrix kernel, instead of the best that the processor has.
    pub fn instruction_set(self, set: InstructionSet) -> Self {
        Self { instruction_set: Some(set), ..self }
    }

    fn compute_type(&self, inputs: &[Operand], output: &Operand) -> Result<DType> {
        let dtypes = || {
            inputs.iter().chain(&self.addend).chain([output]).map(|operand| operand.tensor.dtype())
        };
        let level = |dtype: DType| {
            [Kind::Float, Kind::Complex, Kind::Custom].iter().position(|&kind| kind == dtype.kind())
        };
        let is_double =
            dtypes().any(|dtype| dtype.real().size() >= if level(dtype).is_some() { 8 } else { 4 });
        let natural = match (dtypes().filter_map(level).max(), is_double) {
            (None, _) if dtypes().any(|dtype| dtype.kind() == Kind::Signed) => DType::I64,
            (None, _) => DType::U64,
            (Some(0), _) => [DType::F32, DType::F64][usize::from(is_double)],
            (Some(_), _) => [DType::Complex32, DType::Complex64][usize::from(is_double)],
        };
        let compute = self.compute.unwrap_or(natural);
        let misfit =
            dtypes().find(|&dtype| level(dtype) > level(compute) || dtype.kind() == Kind::Custom);
        let drops_a_part =
            compute.kind() == Kind::Complex && output.tensor.dtype().kind() != Kind::Complex;
        match misfit {
            _ if widened(compute) != compute || compute.kind() == Kind::Custom => {
                Err(Error::Unsupported { plan: "compute type", dtype: compute })
            }
            Some(dtype) => Err(Error::Compute { compute, dtype }),
            None if drops_a_part => {
                Err(Error::Invalid("complex arithmetic needs a complex output"))
            }
            None if self.compute.is_none()
                && compute == DType::I64
                && dtypes().any(|dtype| dtype == DType::U64) =>
            {
                Err(Error::Invalid(
                    "u64 and signed integers have no common type; choose a compute type",
                ))
            }
            None => Ok(compute),
        }
    }

    /// The output as an addend, and then `C` if there is one, over the output's modes.
    fn addends(&self, output: &Operand, space: &[(Mode, usize)]) -> Result<Vec<Descriptor>> {
        let transform =
            self.addend.as_ref().map(|addend| addend.tensor.transform).unwrap_or_default();
        let own = output.clone().with_transform(transform);
        [&own]
            .into_iter()
            .chain(&self.addend)
            .map(|operand| Ok(operand.over(space)?.tensor))
            .collect()
    }
}

/// The `β·op(C)` of a run. With a `β` of 0, nothing is read. On the host, `C` is a [`View`].
#[derive(Clone, Debug)]
pub enum Addend<C> {
    /// There is none.
    Zero,
    /// `β`, and a tensor that matches the plan's descriptor of `C`.
    Tensor(Scalar, C),
    /// `β`, with the output itself as `C`.
    Output(Scalar),
}

impl<C> Addend<C> {
    /// `β·op(C)`.
    pub fn tensor(beta: impl Into<Scalar>, c: C) -> Self {
        Self::Tensor(beta.into(), c)
    }

    /// `β·op(D)`, so that `Addend::output(1.0)` makes a run `D += ...`.
    pub fn output(beta: impl Into<Scalar>) -> Self {
        Self::Output(beta.into())
    }
}

impl Addend<View<'_>> {
    /// `sources` is the number, in a blend, of the first of [`PlanOptions::addends`].
    fn bind(
        &self,
        signature: &Signature,
        planned: Option<&Descriptor>,
        output: *mut u8,
        compute: DType,
        sources: usize,
    ) -> Result<Part> {
        Ok(match self {
            Self::Zero => Part { source: sources, first: std::ptr::null(), scale: Scale::Zero },
            Self::Output(beta) => {
                Part { source: sources, first: output, scale: Scale::new(*beta, compute)? }
            }
            Self::Tensor(beta, c) => {
                signature.need_match(
                    "the addend",
                    planned.ok_or(Error::Invalid(
                        "a run has an addend, but the plan's options describe none",
                    ))?,
                    c,
                )?;
                Part { source: sources + 1, first: c.as_ptr(), scale: Scale::new(*beta, compute)? }
            }
        })
    }
}

fn signature(name: &'static str, inputs: &[Operand], output: &Operand) -> Signature {
    Signature {
        plan: name,
        inputs: inputs.iter().map(|input| input.tensor.clone()).collect(),
        output: output.tensor.clone(),
        compute: None,
    }
}
