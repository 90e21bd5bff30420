//! The plans of `tenloom-kernels`, on arrays of any device.

mod formula;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use tenloom_array::{Array, Error, Jit, Result, call_as, jit};
use tenloom_kernels::{self as kernels, ElementwisePlan, Fold, Form, Operand, TensorPlan};
use tenloom_runtime::Device;
use tenloom_tensor::{Complex64, Primitive, Scalar};

use formula::{aligned, distinct, folded_product, number, scaled, stored, unknown};

/// The `β·op(C)` of a run on a device, as [`kernels::Addend`] is on the host.
#[derive(Clone, Debug)]
pub enum DeviceAddend {
    /// There is none.
    Zero,
    /// `β`, and an array like the plan's descriptor of `C`.
    Array(Scalar, Array),
    /// `β`, with the output itself as `C`.
    Output(Scalar),
}

impl DeviceAddend {
    /// `β·op(C)`.
    pub fn array(beta: impl Into<Scalar>, c: &Array) -> Self {
        Self::Array(beta.into(), c.clone())
    }

    /// `β·op(D)`.
    pub fn output(beta: impl Into<Scalar>) -> Self {
        Self::Output(beta.into())
    }
}

/// A [`TensorPlan`] or an [`ElementwisePlan`] that runs on a device.
///
/// Arrays must have their descriptors' dtypes and shapes, and may have any strides. They are immutable, so a run
/// replaces its output by a new array: a dense one, whose axes lie in the order of the descriptor's strides.
pub struct DevicePlan<P> {
    form: Arc<Form>,
    compiled: Jit<Arguments, Array, Function>,
    kind: PhantomData<P>,
}

type Function = Box<dyn Fn(Arguments) -> Result<Array> + Send + Sync>;
/// Some arrays and their factor, which is left out if it is 1. A term whose factor is 0 is left out whole.
type Term = Option<(Vec<Array>, Option<Array>)>;
/// The terms of the inputs, those of `C` and of `D` as the addend, and `D` if some of its elements must stay.
type Arguments = (Vec<Term>, [Term; 2], Option<Array>);

impl DevicePlan<TensorPlan> {
    /// A contraction, a reduction or a permutation.
    pub fn new(plan: &TensorPlan, device: &Device) -> Self {
        Self::of(plan.form(), device, |form, terms, addend| {
            let product =
                |(arrays, factor): &(Vec<Array>, _)| scaled(folded_product(form, arrays)?, factor);
            match (terms[0].as_ref().map(product).transpose()?, addend) {
                (Some(result), Some(addend)) => result.add(addend),
                (result, addend) => {
                    result.or(addend).map_or_else(|| number(form.compute, Scalar::Int(0)), Ok)
                }
            }
        })
    }

    /// As [`TensorPlan::run`].
    #[track_caller]
    pub fn run(
        &self,
        alpha: impl Into<Scalar>,
        inputs: &[&Array],
        addend: DeviceAddend,
        output: &mut Array,
    ) -> Result<()> {
        call_as("plan", || {
            self.check(inputs)?;
            self.call(vec![self.term(alpha.into(), inputs)?], addend, output)
        })
    }
}

impl DevicePlan<ElementwisePlan> {
    /// A binary or a trinary form.
    pub fn elementwise(plan: &ElementwisePlan, device: &Device) -> Self {
        Self::of(plan.form(), device, |form, terms, addend| {
            let mut values = Vec::new();
            for (term, operand) in terms.iter().zip(&form.inputs) {
                values.push(aligned(form, term, operand)?);
            }
            let zero = number(form.compute, Scalar::Int(0))?;
            let mut values = values
                .into_iter()
                .chain([addend])
                .map(|value| value.unwrap_or_else(|| zero.clone()));
            let first = values.next().unwrap_or_else(|| zero.clone());
            values.zip(&form.folds).try_fold(first, |x, (y, fold)| match fold {
                Fold::Sum => x.add(y),
                Fold::Product => x.multiply(y),
                Fold::Max => x.maximum(y),
                Fold::Min => x.minimum(y),
                _ => Err(unknown(fold)),
            })
        })
    }

    /// As [`ElementwisePlan::run`].
    #[track_caller]
    pub fn run<S: Into<Scalar> + Copy>(
        &self,
        inputs: &[(S, &Array)],
        c: DeviceAddend,
        output: &mut Array,
    ) -> Result<()> {
        call_as("plan", || {
            self.check(&Vec::from_iter(inputs.iter().map(|input| input.1)))?;
            let terms = inputs.iter().map(|&(factor, x)| self.term(factor.into(), &[x]));
            self.call(terms.collect::<Result<_>>()?, c, output)
        })
    }
}

impl<P> DevicePlan<P> {
    /// `combine` takes the inputs' terms and the addend, and gives what broadcasts to the output's distinct modes.
    fn of(
        form: &Form,
        device: &Device,
        combine: fn(&Form, &[Term], Option<Array>) -> Result<Array>,
    ) -> Self {
        let (form, own) = (Arc::new(form.clone()), form.clone());
        let function = move |(terms, [c, d], old): Arguments| {
            let transform = own.addend.as_ref().map(Operand::transform).unwrap_or_default();
            let addend = match own.addend.as_ref().filter(|_| c.is_some()) {
                Some(operand) => aligned(&own, &c, operand)?,
                None => aligned(&own, &d, &own.output.clone().with_transform(transform))?,
            };
            stored(&own.output, &combine(&own, &terms, addend)?, old)?
                .transpose(slowest_first(&own.output))
        };
        Self { form, compiled: jit(Box::new(function) as Function).on(device), kind: PhantomData }
    }

    fn check(&self, inputs: &[&Array]) -> Result<()> {
        let (needed, found) = (self.form.inputs.len(), inputs.len());
        if needed != found {
            return Err(Error::custom(kernels::Error::InputCount { plan: NAME, needed, found }));
        }
        inputs.iter().zip(&self.form.inputs).try_for_each(|(x, operand)| check(x, operand))
    }

    fn term(&self, factor: Scalar, arrays: &[&Array]) -> Result<Term> {
        let (factor, arrays) =
            (self.form.factor(factor).map_err(Error::custom)?, arrays.iter().copied().cloned());
        Ok(match Complex64::from_scalar(factor) {
            Complex64::ZERO => None,
            Complex64::ONE => Some((arrays.collect(), None)),
            _ => Some((arrays.collect(), Some(number(self.form.compute, factor)?))),
        })
    }

    fn call(&self, terms: Vec<Term>, addend: DeviceAddend, output: &mut Array) -> Result<()> {
        let (form, order) = (&self.form, slowest_first(&self.form.output));
        check(output, &form.output)?;
        let addends = match (addend, &form.addend) {
            (DeviceAddend::Zero, _) => [None, None],
            (DeviceAddend::Output(beta), _) => [None, self.term(beta, &[output])?],
            (DeviceAddend::Array(beta, c), Some(operand)) => {
                [check(&c, operand).and_then(|()| self.term(beta, &[&c]))?, None]
            }
            (DeviceAddend::Array(..), None) => {
                return Err(Error::custom(
                    "a run has an addend, but the plan's options describe none",
                ));
            }
        };
        let old = (distinct(&form.output).len() < order.len()).then(|| output.clone());
        let places = Vec::from_iter(
            (0..order.len()).filter_map(|axis| order.iter().position(|&it| it == axis)),
        );
        *output = self.compiled.call((terms, addends, old))?.transpose(places)?;
        Ok(())
    }
}

impl<P> fmt::Debug for DevicePlan<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DevicePlan").field("form", &self.form).finish_non_exhaustive()
    }
}

const NAME: &str = "device plan";

fn check(x: &Array, operand: &Operand) -> Result<()> {
    let (dtype, shape, found) =
        (operand.descriptor().dtype(), operand.descriptor().layout().shape(), x.shape()?);
    if x.dtype() != dtype {
        return Err(Error::custom(kernels::Error::DType {
            plan: NAME,
            found: x.dtype(),
            needed: dtype,
        }));
    }
    if found != shape {
        return Err(Error::custom(kernels::Error::Shape {
            plan: NAME,
            found,
            needed: shape.into(),
        }));
    }
    Ok(())
}

fn slowest_first(operand: &Operand) -> Vec<usize> {
    let strides = operand.descriptor().layout().strides();
    let mut axes = Vec::from_iter(0..strides.len());
    axes.sort_by_key(|&axis| std::cmp::Reverse(strides[axis].unsigned_abs()));
    axes
}
