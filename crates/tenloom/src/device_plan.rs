//! The plans of `tenloom-kernels`, on arrays of any device.

mod formula;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use tenloom_array::{Array, Error, Jit, Result, call_as, jit};
use tenloom_kernels::{self as kernels, Addend, ElementwisePlan, Form, Operand, TensorPlan};
use tenloom_runtime::Device;
use tenloom_tensor::{Complex64, Primitive, Scalar};

use formula::{aligned, combined, distinct, number, stored};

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
    /// As [`TensorPlan::run`].
    #[track_caller]
    pub fn run(
        &self,
        alpha: impl Into<Scalar>,
        inputs: &[&Array],
        addend: Addend<&Array>,
        output: &mut Array,
    ) -> Result<()> {
        call_as("plan", || {
            self.check(inputs)?;
            self.call(vec![self.term(alpha.into(), inputs)?], addend, output)
        })
    }
}

impl DevicePlan<ElementwisePlan> {
    /// As [`ElementwisePlan::run`].
    #[track_caller]
    pub fn run<S: Into<Scalar> + Copy>(
        &self,
        inputs: &[(S, &Array)],
        c: Addend<&Array>,
        output: &mut Array,
    ) -> Result<()> {
        call_as("plan", || {
            self.check(&Vec::from_iter(inputs.iter().map(|input| input.1)))?;
            let terms = inputs.iter().map(|&(factor, x)| self.term(factor.into(), &[x]));
            self.call(terms.collect::<Result<_>>()?, c, output)
        })
    }
}

impl<P: AsRef<Form>> DevicePlan<P> {
    /// The same plan for arrays of this device.
    pub fn new(plan: &P, device: &Device) -> Self {
        let (form, own) = (Arc::new(plan.as_ref().clone()), plan.as_ref().clone());
        let function = move |(terms, [c, d], old): Arguments| {
            let transform = own.addend.as_ref().map(Operand::transform).unwrap_or_default();
            let addend = match own.addend.as_ref().filter(|_| c.is_some()) {
                Some(operand) => aligned(&own, &c, operand)?,
                None => aligned(&own, &d, &own.output.clone().with_transform(transform))?,
            };
            stored(&own.output, &combined(&own, &terms, addend)?, old)?
                .transpose(slowest_first(&own.output))
        };
        Self { form, compiled: jit(Box::new(function) as Function).on(device), kind: PhantomData }
    }

    fn check(&self, inputs: &[&Array]) -> Result<()> {
        let (needed, found) = (self.form.inputs.len(), inputs.len());
        if needed != found {
            return Err(Error::custom(kernels::Error::InputCount { plan: NAME, needed, found }));
        }
        let mut pairs = inputs.iter().zip(&self.form.inputs).enumerate();
        pairs.try_for_each(|(number, (x, operand))| {
            check(format_args!("input {number}"), x, operand)
        })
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

    fn call(&self, terms: Vec<Term>, addend: Addend<&Array>, output: &mut Array) -> Result<()> {
        let (form, order) = (&self.form, slowest_first(&self.form.output));
        check("the output", output, &form.output)?;
        let addends = match (addend, &form.addend) {
            (Addend::Zero, _) => [None, None],
            (Addend::Output(beta), _) => [None, self.term(beta, &[output])?],
            (Addend::Tensor(beta, c), Some(operand)) => {
                [check("the addend", c, operand).and_then(|()| self.term(beta, &[c]))?, None]
            }
            (Addend::Tensor(..), None) => {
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

fn check(role: impl fmt::Display, x: &Array, operand: &Operand) -> Result<()> {
    let (dtype, shape) = (operand.descriptor().dtype(), operand.descriptor().layout().shape());
    match (x.dtype(), x.shape()?) {
        (own, extents) if own == dtype && extents == shape => Ok(()),
        (own, extents) => Err(Error::custom(format!(
            "{NAME}: {role} is {own}{extents:?}, but the plan was built for {dtype}{shape:?}"
        ))),
    }
}

fn slowest_first(operand: &Operand) -> Vec<usize> {
    let strides = operand.descriptor().layout().strides();
    let mut axes = Vec::from_iter(0..strides.len());
    axes.sort_by_key(|&axis| std::cmp::Reverse(strides[axis].unsigned_abs()));
    axes
}
