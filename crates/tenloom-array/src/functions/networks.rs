//! Einsums that are too large for memory, or for their dtype's range.

use std::f64::consts::LN_2;
use std::sync::Arc;

use tenloom_einsum::{ContractionTree, EinsumOptions, Equation};

use super::products::{aligned, contract};
use crate::array::collect;
use crate::dispatch::{common_device, runtime_of};
use crate::equations::equation;
use crate::error::ensure;
use crate::staging::staged_transform;
use crate::thread_state::{call, isolated};
use crate::trace::Trace;
use crate::{Array, Result, ToSubscripts, impl_tree};

/// An [`einsum`](crate::einsum) that is ordered and sliced as the options say. So are its derivatives.
///
/// ```
/// use tenloom_array::{Array, einsum_with};
/// use tenloom_einsum::EinsumOptions;
///
/// let t = Array::ones([8, 8, 8])?;
/// let sliced = einsum_with("abc,ade,bdf,cef->", [&t, &t, &t, &t], EinsumOptions::default().max_size(512))?;
/// assert_eq!(sliced.item::<f64>()?, 8_f64.powi(6));
/// # Ok::<(), tenloom_array::Error>(())
/// ```
#[track_caller]
pub fn einsum_with(
    subscripts: impl ToSubscripts,
    operands: impl IntoIterator<Item: AsRef<Array>>,
    options: EinsumOptions,
) -> Result<Array> {
    let operands = collect(operands);
    call("einsum", || contract(equation_with(&subscripts, &operands, options)?, &operands))
}

/// An array with a separate exponent: `mantissa` times 2 to the `exponent`.
#[derive(Clone, Debug)]
pub struct Scaled {
    /// Its largest real or imaginary part is from 1 to 2 in magnitude, unless all are zero.
    pub mantissa: Array,
    /// An `i64` of rank 0.
    pub exponent: Array,
}

impl_tree!(Scaled { mantissa, exponent });

impl Scaled {
    /// The natural logarithm of each element's magnitude.
    #[track_caller]
    pub fn log_abs(&self) -> Result<Array> {
        call("log_abs", || {
            let own = self.mantissa.abs()?.log()?;
            own.add(self.exponent.multiply(LN_2)?.astype(own.dtype())?)
        })
    }
}

/// As [`einsum_with`], for a network of floats whose value or intermediates would overflow or underflow.
///
/// It fixes the operands' sizes, as [`Array::shape`] does. Outside `jit`, every call searches for the order again.
///
/// ```
/// use tenloom_array::{Array, einsum_scaled};
///
/// let x = Array::from_vec([1], vec![2_f64.powi(1000)])?;
/// let cube = einsum_scaled("i,i,i->", [&x, &x, &x], Default::default())?;
/// assert_eq!((cube.mantissa.item::<f64>()?, cube.exponent.item::<i64>()?), (1.0, 3000));
/// # Ok::<(), tenloom_array::Error>(())
/// ```
#[track_caller]
pub fn einsum_scaled(
    subscripts: impl ToSubscripts,
    operands: impl IntoIterator<Item: AsRef<Array>>,
    options: EinsumOptions,
) -> Result<Scaled> {
    let operands = collect(operands);
    call("einsum_scaled", || {
        let (equation, operands) =
            aligned(equation_with(&subscripts, &operands, options)?, &operands)?;
        let dtype = operands[0].dtype();
        ensure(dtype.is_inexact(), "some operand must be float or complex")?;
        let shapes = operands.iter().map(Array::shape).collect::<Result<Vec<_>>>()?;
        let shapes = Vec::from_iter(shapes.iter().map(Vec::as_slice));
        let tree = isolated(|| ContractionTree::search(&equation, &shapes))?;
        let device = common_device(operands.iter().filter_map(Array::device))?;
        tree.check_fit(dtype.size(), runtime_of(device).memory().limit())?;
        let trace = Trace::common(operands.iter().filter_map(Array::owner))?.cloned();
        let results = staged_transform(trace, &operands, |context, values| {
            tenloom_transform::scaled_einsum(context, &equation, &tree, values)
        })?;
        Ok(Scaled { mantissa: results[0].clone(), exponent: results[1].clone() })
    })
}

fn equation_with(
    subscripts: &dyn ToSubscripts,
    operands: &[Array],
    options: EinsumOptions,
) -> Result<Arc<Equation>> {
    Ok(Arc::unwrap_or_clone(equation(subscripts, operands)?).with_options(options)?.into())
}
