//! The plans that take named modes, transforms and factors.

mod descriptor;
mod elementwise;
mod form;
mod helpers;
mod linked;
mod lowering;
mod operand;
mod tensor_plan;
mod transform;

/// How a plan combines elements: by `Sum`, `Product`, `Max` or `Min`.
pub use tenloom_ops::ReduceOp as Fold;
use tenloom_tensor::{DType, Kind, Scalar};

pub use self::descriptor::Descriptor;
pub use self::elementwise::ElementwisePlan;
pub use self::form::{Case, Form};
pub use self::helpers::{Input, binary, contract, contract_in, permute, reduce, trinary};
pub(crate) use self::operand::index_space;
pub use self::operand::{IntoModes, Mode, Operand};
pub use self::tensor_plan::TensorPlan;
pub use self::transform::Transform;
use crate::simd::loops::widened;
use crate::{Error, InstructionSet, Result};

/// How a plan is built.
#[derive(Clone, Debug, Default)]
pub struct PlanOptions {
    compute: Option<DType>,
    addend: Option<Operand>,
    instruction_set: Option<InstructionSet>,
    /// Whether the plan runs once and at once, so that only that run's case is worth a schedule.
    is_for_one_run: bool,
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
        let operands = inputs.iter().chain(&self.addend).chain([output]);
        let dtypes = || operands.clone().map(|operand| operand.tensor.dtype());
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
        let is_ambiguous =
            self.compute.is_none() && compute == DType::I64 && dtypes().any(|it| it == DType::U64);
        if widened(compute) != compute || compute.kind() == Kind::Custom {
            Err(Error::Unsupported { plan: "compute type", dtype: compute })
        } else if let Some(dtype) = misfit {
            Err(Error::Compute { compute, dtype })
        } else if drops_a_part {
            Err(Error::Invalid("complex arithmetic needs a complex output"))
        } else if is_ambiguous {
            Err(Error::Invalid(
                "u64 and signed integers have no common type; choose a compute type",
            ))
        } else {
            Ok(compute)
        }
    }
}

/// The `β·op(C)` of a run. With a `β` of 0, nothing is read. On the host, `C` is a [`View`](tenloom_tensor::View).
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
