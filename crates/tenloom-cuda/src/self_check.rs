//! Only a GPU can show that its tensor cores hold their operands where the kernels expect them. So before they first
//! multiply a dtype, they must agree with the plain kernel on one product.

use std::sync::Arc;

use tenloom_runtime::{Linked, Memory};
use tenloom_schedule::{Builder, Factor, Watch};
use tenloom_tensor::{Complex64, DType, Layout, Primitive, Scalar, Tensor, dispatch};

use crate::device::Device;
use crate::encoder::Abilities;
use crate::generator::CudaTarget;
use crate::kernels::widened;
use crate::linked::CudaSchedule;
use crate::{Outcome, lock};

/// The first architecture whose tensor cores take all the dtypes that the kernels use.
const FIRST_ARCHITECTURE: u32 = 80;
/// The rows, the columns and the depth. Each leaves a fragment partly filled.
const SPACE: [usize; 3] = [70, 45, 75];

impl Device {
    /// Whether contractions may multiply factors of this dtype on tensor cores.
    pub(crate) fn has_tensor_cores(self: &Arc<Self>, dtype: DType) -> bool {
        if self.driver.properties().architecture < FIRST_ARCHITECTURE {
            return false;
        } else if let Some(&known) = lock(&self.tensor_cores).get(&dtype) {
            return known;
        }
        match self.product(dtype, true).and_then(|found| Ok(found == self.product(dtype, false)?)) {
            Ok(agrees) => {
                if !agrees {
                    tracing::warn!(%dtype, "tensor cores fail their check, and are not used");
                }
                *lock(&self.tensor_cores).entry(dtype).or_insert(agrees)
            }
            // The cause may pass, as a lack of memory does, so the next contraction asks again.
            Err(error) => {
                tracing::warn!(%dtype, %error, "tensor cores could not be checked");
                false
            }
        }
    }

    /// The factors are small whole numbers, so every order of summation gives the same result.
    fn product(self: &Arc<Self>, dtype: DType, on_tensor_cores: bool) -> Outcome<Vec<Complex64>> {
        let (memory, [m, n, k], mut builder) =
            (Memory::default(), SPACE, Builder::new(&CudaTarget));
        let (mut inputs, mut factors) = (Vec::new(), Vec::new());
        for (side, lines) in [m, n].into_iter().enumerate() {
            let digit = |at: usize| ((at + side).wrapping_mul(2_654_435_761) >> 9) % 15;
            let values = (0..lines * k).map(|at| {
                Scalar::Complex(Complex64::new(
                    digit(2 * at) as f64 - 7.0,
                    digit(2 * at + 1) as f64 - 7.0,
                ))
            });
            let host = dispatch!(dtype, T => Tensor::from_vec(&[lines, k], values.map(T::from_scalar).collect())?, _ => return Ok(Vec::new()));
            inputs.push(self.upload(&host, &memory)?);
            factors.push(
                builder
                    .input(dtype, &Layout::row_major(&[lines, k])?)?
                    .spread(&[side, 2], &SPACE)?,
            );
        }
        let result = builder.scratch(widened(dtype), &[m, n])?;
        builder.product([0, 1].map(|side| Factor::from(factors[side].clone())), &result)?;
        let wide = builder.convert(&result, DType::Complex64)?;

        let abilities = Abilities {
            has_tensor_cores: &|_| on_tensor_cores,
            has_blas: &|| false,
            single: self.single,
        };
        let linked = CudaSchedule::new(self, builder.finish(vec![wide])?, abilities)?;
        let results =
            linked.run(&Vec::from_iter(&inputs), &mut [], &memory, &mut Watch::default())?;
        Ok(self.download(&results[0])?.to_vec()?)
    }
}
