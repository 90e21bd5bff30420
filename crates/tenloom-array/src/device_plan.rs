//! The plans of `tenloom-kernels`, on any device.

use std::cmp::Reverse;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use tenloom_kernels::{self as kernels, Addend, Case, ElementwisePlan, Form, Operand, TensorPlan};
use tenloom_ops::Op;
use tenloom_runtime::{Compiler, Device, Linked, Recent, Site};
use tenloom_schedule::Watch;
use tenloom_tensor::{Layout, Scalar, Tensor};

use crate::array::Repr;
use crate::thread_state::{call, isolated};
use crate::{Array, Error, ErrorKind, Result, default_device};

const NAME: &str = "device plan";

/// A [`TensorPlan`] or an [`ElementwisePlan`] that runs on a device.
///
/// Its operands are arrays or tensors. They must have their descriptors' dtypes and shapes, and may have any strides.
/// The output is written where it lies, as [`PlanOperand`] tells for each kind.
pub struct DevicePlan<P> {
    form: Form,
    device: Device,
    /// The device itself, or the default one if the device cannot run the plan's schedules.
    worker: Device,
    /// The latest schedules, each for one case and one set of strides.
    schedules: Recent<Arc<(Case, Box<dyn Linked>)>, 16>,
    kind: PhantomData<fn() -> P>,
}

/// What a [`DevicePlan`] runs on.
pub trait PlanOperand {
    /// The elements, where they lie.
    fn tensor(&self) -> Result<&Tensor>;

    /// The elements, in the device's memory.
    fn tensor_on(&self, device: &Device) -> Result<Tensor>;

    /// The operand's own tensor, if a run on the device may write to that.
    fn writable_on(&mut self, device: &Device) -> Option<&mut Tensor>;

    /// Takes the result of a run that could not write to the operand itself.
    fn replace(&mut self, result: Tensor, device: &Device) -> Result<()>;
}

/// An array that shares its memory with another, or lies elsewhere, is immutable. A run replaces it by a new, dense
/// array on the device, whose axes lie in the order of the descriptor's strides.
impl PlanOperand for Array {
    fn tensor(&self) -> Result<&Tensor> {
        match self.repr() {
            Repr::Concrete(tensor, _) => Ok(tensor),
            Repr::Traced(_) => Err(ErrorKind::Traced.into()),
        }
    }

    fn tensor_on(&self, device: &Device) -> Result<Tensor> {
        PlanOperand::tensor(&self.to(device)?).cloned()
    }

    fn writable_on(&mut self, device: &Device) -> Option<&mut Tensor> {
        match self.unshared_repr()? {
            Repr::Concrete(tensor, Some(own)) if own == device => tensor.writable_on(device),
            _ => None,
        }
    }

    fn replace(&mut self, result: Tensor, device: &Device) -> Result<()> {
        *self = Self::of(Repr::Concrete(result, Some(device.clone())));
        Ok(())
    }
}

/// An output must be in the device's memory, and share that with no other tensor. It may be a slice of a larger
/// tensor, whose other elements stay as they are.
impl PlanOperand for Tensor {
    fn tensor(&self) -> Result<&Tensor> {
        Ok(self)
    }

    fn tensor_on(&self, device: &Device) -> Result<Tensor> {
        Ok(device.runtime().upload(self)?)
    }

    fn writable_on(&mut self, device: &Device) -> Option<&mut Tensor> {
        let is_own = self.domain() == device.runtime().domain()
            && self.layout().is_non_overlapping()
            && device.runtime().compiler()?.generator().is_unshared(self);
        is_own.then_some(self)
    }

    fn replace(&mut self, _: Tensor, _: &Device) -> Result<()> {
        Err(Error::custom(format!(
            "{NAME}: the output must be on the device, must not overlap itself, and must share its memory with no other tensor"
        )))
    }
}

impl DevicePlan<TensorPlan> {
    /// As [`TensorPlan::run`].
    #[track_caller]
    pub fn run<T: PlanOperand>(
        &self,
        alpha: impl Into<Scalar>,
        inputs: &[&T],
        addend: Addend<&T>,
        output: &mut T,
    ) -> Result<()> {
        call("plan", || isolated(|| self.run_case(&[alpha.into()], inputs, &addend, output)))
    }
}

impl DevicePlan<ElementwisePlan> {
    /// As [`ElementwisePlan::run`].
    #[track_caller]
    pub fn run<S: Into<Scalar> + Copy, T: PlanOperand>(
        &self,
        inputs: &[(S, &T)],
        c: Addend<&T>,
        output: &mut T,
    ) -> Result<()> {
        let (factors, inputs): (Vec<_>, Vec<_>) =
            inputs.iter().map(|&(factor, x)| (factor.into(), x)).unzip();
        call("plan", || isolated(|| self.run_case(&factors, &inputs, &c, output)))
    }
}

impl<P: AsRef<Form>> DevicePlan<P> {
    /// The same plan for this device.
    pub fn new(plan: &P, device: &Device) -> Self {
        let form = plan.as_ref().clone();
        let operands = form.inputs().iter().chain(form.addend().ok()).chain([form.output()]);
        let dtypes =
            Vec::from_iter(operands.map(|it| it.descriptor().dtype()).chain([form.compute()]));
        let site = |compiler: &Compiler| {
            compiler.generator().site(&Op::Convert { dtype: form.compute() }, &dtypes)
        };
        let worker = match device.runtime().compiler().map(site) {
            None | Some(Ok(Site::HostFallback)) => default_device().clone(),
            Some(_) => device.clone(),
        };
        let (device, schedules) = (device.clone(), Recent::default());
        Self { form, device, worker, schedules, kind: PhantomData }
    }

    fn run_case<T: PlanOperand>(
        &self,
        factors: &[Scalar],
        inputs: &[&T],
        addend: &Addend<&T>,
        output: &mut T,
    ) -> Result<()> {
        let (form, runtime) = (&self.form, self.worker.runtime());
        let (needed, found) = (form.inputs().len(), inputs.len());
        if needed != found {
            return Err(Error::custom(kernels::Error::InputCount { plan: NAME, needed, found }));
        }
        let (case, factors) = form.case(factors, addend).map_err(Error::custom)?;
        let mut tensors = Vec::new();
        for (number, (&x, operand)) in inputs.iter().zip(form.inputs()).enumerate() {
            check(format_args!("input {number}"), x.tensor()?, operand)?;
            tensors.push(self.on_worker(x)?);
        }
        if let &Addend::Tensor(_, c) = addend {
            check("the addend", c.tensor()?, form.addend().map_err(Error::custom)?)?;
            tensors.extend(case.has_tensor_addend().then(|| self.on_worker(c)).transpose()?);
        }
        check("the output", output.tensor()?, form.output())?;
        let operand_count = tensors.len();
        for factor in factors {
            tensors.push(runtime.upload(&Tensor::from_scalar(form.compute(), factor)?)?);
        }
        let compiler = runtime.compiler().expect("the default device has a compiler");
        let generator = compiler.generator();
        let run = |output: &mut Tensor| {
            let serves = |known: &Arc<(Case, Box<dyn Linked>)>| {
                let mut arguments = tensors.iter().chain([&*output]).enumerate();
                known.0 == case
                    && arguments.all(|(number, it)| known.1.schedule().accepts(number, it))
            };
            let linked = self.schedules.find_or_make(serves, || {
                let layouts = Vec::from_iter(tensors[..operand_count].iter().map(Tensor::layout));
                let schedule = form.schedule(generator.target(), case, &layouts, output.layout());
                Result::<_>::Ok(Arc::new((case, generator.link(schedule.map_err(Error::custom)?)?)))
            })?;
            let (inputs, outputs) = (Vec::from_iter(&tensors), std::slice::from_mut(output));
            Ok(linked.1.run(&inputs, outputs, runtime.memory(), &mut Watch::default()).map(drop)?)
        };

        if let Some(own) = output.writable_on(&self.device).filter(|_| self.worker == self.device) {
            return run(own);
        }
        let (described, modes) = (form.output().descriptor(), form.output().modes());
        let layout = dense_like(described.layout())?;
        let mut result = generator.allocate(described.dtype(), &layout, runtime.memory())?;
        // Off the diagonal of a repeated mode, the old elements stay.
        let has_diagonal = (1..modes.len()).any(|it| modes[..it].contains(&modes[it]));
        if has_diagonal || matches!(addend, Addend::Output(_)) {
            compiler.copy(&self.on_worker(output)?, &mut result, runtime.memory())?;
        }
        run(&mut result)?;
        let home = self.device.runtime();
        let result = home.upload(&result)?;
        match output.writable_on(&self.device).zip(home.compiler()) {
            Some((own, compiler)) => Ok(compiler.copy(&result, own, home.memory())?),
            None => output.replace(result, &self.device),
        }
    }

    fn on_worker(&self, x: &impl PlanOperand) -> Result<Tensor> {
        match x.tensor()? {
            ready if ready.domain() == self.worker.runtime().domain() => Ok(ready.clone()),
            _ if self.worker == self.device => x.tensor_on(&self.device),
            _ => Ok(self.device.runtime().download(&x.tensor_on(&self.device)?)?),
        }
    }
}

impl<P> fmt::Debug for DevicePlan<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DevicePlan").field("form", &self.form).finish_non_exhaustive()
    }
}

fn check(role: impl fmt::Display, x: &Tensor, operand: &Operand) -> Result<()> {
    let (dtype, shape) = (operand.descriptor().dtype(), operand.descriptor().layout().shape());
    match (x.dtype(), x.shape()) {
        found if found == (dtype, shape) => Ok(()),
        (own, extents) => Err(Error::custom(format!(
            "{NAME}: {role} is {own}{extents:?}, but the plan was built for {dtype}{shape:?}"
        ))),
    }
}

/// The dense layout whose axes lie in the same order.
fn dense_like(layout: &Layout) -> Result<Layout> {
    let mut order = Vec::from_iter(0..layout.rank());
    order.sort_by_key(|&axis| Reverse(layout.strides()[axis].unsigned_abs()));
    let positions = (0..order.len()).filter_map(|axis| order.iter().position(|&it| it == axis));
    let extents = Vec::from_iter(order.iter().map(|&axis| layout.shape()[axis]));
    Ok(Layout::row_major(&extents)?.permute(&Vec::from_iter(positions))?)
}
