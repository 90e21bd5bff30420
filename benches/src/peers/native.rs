//! The contestants that are written in Rust.

use std::path::Path;
use std::time::Instant;

use faer::linalg::matmul::matmul;
use faer::traits::ComplexField;
use faer::{Accum, MatMut, MatRef, Par};
use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2, LinalgScalar};
use tenloom::cpu::CpuBackend;
use tenloom::kernels::{Addend, Descriptor, PlanOptions, TensorPlan};
use tenloom::tensor::Element;
use tenloom::{
    Array, Complex32, Complex64, DType, Device, Runtime, Tensor, Tree, concatenate, einsum, jit,
};
use tenloom_benches::{Phase, Steps, Work};

use crate::Result;
use crate::contestant::{Contestant, Processor, Request};
use crate::limits::{self, PlainCopy};

pub(crate) trait Call {
    fn repeat(&mut self, count: u32) -> Result;

    /// The result of the last call.
    fn result(&self) -> Result<Array>;
}

pub(crate) fn serve(contestant: Contestant) -> Result {
    let (mut loaded, mut gpu) = (None, None);
    for line in std::io::stdin().lines() {
        let answer = match serde_json::from_str(&line?)? {
            Request::Load { work, path, phase, processor, operands, result } => {
                let operands =
                    operands.iter().map(tenloom::load).collect::<tenloom::Result<_>>()?;
                loaded = match (contestant, work) {
                    (_, work) if processor != Processor::Cpu => {
                        let open = if processor == Processor::Cuda { open_cuda } else { open_gpu };
                        let device = gpu.take().map_or_else(open, Ok)?;
                        Some(on_device(&work, path, operands, gpu.insert(device))?)
                    }
                    (Contestant::Tenloom, Work::Imported(_)) => {
                        imported(&result.with_extension("mlir"), phase, &operands)?
                    }
                    (Contestant::Tenloom, work) => {
                        Some(with_tenloom(&work, path, phase, operands)?)
                    }
                    (
                        Contestant::Limit,
                        work @ (Work::Einsum(_)
                        | Work::Function(_)
                        | Work::Gradient(_)
                        | Work::Op(_)),
                    ) if phase != Phase::Prepare => limits::of(&work, path, &operands)?,
                    _ if phase != Phase::Warm || path.is_some() => None,
                    (Contestant::Imported, Work::Function(_) | Work::Gradient(_)) => {
                        imported(&result.with_extension("mlir"), phase, &operands)?
                    }
                    (_, Work::Einsum(spec)) => prepare(contestant, spec, operands)?,
                    _ => None,
                };
                let time = loaded.as_deref_mut().map(|call| time(call, 1)).transpose()?;
                if let Some(call) = &loaded {
                    tenloom::save(&result, &call.result()?)?;
                }
                time
            }
            Request::Time { seconds } => {
                loaded.as_deref_mut().map(|call| best_time(call, seconds)).transpose()?
            }
        };
        println!("{}", serde_json::to_string(&answer)?);
    }
    Ok(())
}

fn time(call: &mut dyn Call, count: u32) -> Result<f64> {
    let start = Instant::now();
    call.repeat(count)?;
    Ok(start.elapsed().as_secs_f64() / f64::from(count))
}

/// Short calls are timed in batches, since the clock itself takes time.
pub(crate) fn best_time(call: &mut dyn Call, seconds: f64) -> Result<f64> {
    let (start, mut best) = (Instant::now(), time(call, 1)?);
    while start.elapsed().as_secs_f64() < seconds {
        best = best.min(time(call, (2e-4 / best).clamp(1.0, 1e4) as u32)?);
    }
    Ok(best)
}

fn with_tenloom(
    work: &Work,
    path: Option<Steps>,
    phase: Phase,
    operands: Vec<Array>,
) -> Result<Box<dyn Call>> {
    if let Some(gradient) = work.gradient() {
        return with_jit(gradient, phase, operands);
    }
    let function = work.function(path).ok_or("there is no such function")?;
    match (phase, <[Array; 2]>::try_from(operands.clone())) {
        (Phase::Eager, _) => Ok(Compiled::boxed(move || function(&operands))),
        (Phase::Warm, Ok(pair)) => {
            let compiled = jit(move |pair: [Array; 2]| function(&pair));
            Ok(Compiled::boxed(move || compiled.call(pair.clone())))
        }
        _ => with_jit(move |operands| function(&operands), phase, operands),
    }
}

#[cfg(feature = "gpu")]
fn open_gpu() -> Result<Device> {
    let backend = tenloom::gpu::GpuBackend::new()?;
    let remark = if backend.is_software() { ", whose times say nothing of a GPU's" } else { "" };
    eprintln!("tenloom: {}{remark}", backend.adapter());
    Ok(Runtime::new(backend).device())
}

#[cfg(not(feature = "gpu"))]
fn open_gpu() -> Result<Device> {
    Err("--device gpu needs the feature `gpu`".into())
}

#[cfg(feature = "cuda")]
fn open_cuda() -> Result<Device> {
    let backend = tenloom::cuda::CudaBackend::new()?;
    eprintln!("tenloom: {}", backend.device_name());
    Ok(Runtime::new(backend).device())
}

#[cfg(not(feature = "cuda"))]
fn open_cuda() -> Result<Device> {
    Err("--device cuda needs the feature `cuda`".into())
}

/// A call ends when the device has finished, and leaves its result there.
fn on_device(
    work: &Work,
    path: Option<Steps>,
    operands: Vec<Array>,
    device: &Device,
) -> Result<Box<dyn Call>> {
    let function = work.function(path).ok_or("only functions and einsums are compared on a GPU")?;
    let operands = operands.iter().map(|x| x.to(device)).collect::<tenloom::Result<Vec<_>>>()?;
    let compiled = jit(move |operands: Vec<Array>| function(&operands));
    let runtime = device.runtime().clone();
    Ok(Compiled::boxed(move || {
        let result = compiled.call(operands.clone())?;
        Ok(runtime.synchronize().map(|()| result)?)
    }))
}

fn with_jit<T: Results>(
    function: impl Fn(Vec<Array>) -> tenloom::Result<T> + 'static,
    phase: Phase,
    operands: Vec<Array>,
) -> Result<Box<dyn Call>> {
    if phase == Phase::Warm {
        let compiled = jit(function);
        return Ok(Compiled::boxed(move || compiled.call(operands.clone())));
    }
    let result = jit(&function).call(operands.clone())?.joined()?;
    Ok(Compiled::boxed(move || {
        // A new runtime has nothing in its caches.
        let device = Runtime::new(CpuBackend::new()).device();
        let operands = operands.iter().map(|x| x.to(&device)).collect::<tenloom::Result<_>>()?;
        jit(&function).prepare(operands)?;
        Ok(result.clone())
    }))
}

fn imported(path: &Path, phase: Phase, operands: &[Array]) -> Result<Option<Box<dyn Call>>> {
    let Ok(text) = std::fs::read_to_string(path) else { return Ok(None) };
    // This runs whenever the function is traced, so preparing includes importing.
    let function = move |operands: Vec<Array>| {
        tenloom::run(&tenloom::stablehlo::import(&text).map_err(tenloom::Error::custom)?, operands)
    };
    with_jit(function, phase, operands.into()).map(Some)
}

fn prepare(
    contestant: Contestant,
    spec: String,
    operands: Vec<Array>,
) -> Result<Option<Box<dyn Call>>> {
    Ok(match (contestant, &operands[..]) {
        (Contestant::Plan, _) => Some(Box::new(Planned::new(&spec, &operands)?)),
        (Contestant::Copy, [x]) => Some(Box::new(PlainCopy::new(limits::bytes(x)?)?)),
        (Contestant::Faer | Contestant::Matrixmultiply, [a, b]) if spec == "ij,jk->ik" => {
            let product = match a.dtype() {
                DType::F32 => Product::<f32>::boxed,
                DType::F64 => Product::<f64>::boxed,
                DType::Complex32 => Product::<Complex32>::boxed,
                _ => Product::<Complex64>::boxed,
            };
            Some(product(contestant, a, b)?)
        }
        _ => None,
    })
}

trait Results: Tree + 'static {
    /// One array to compare with the peers'.
    fn joined(&self) -> tenloom::Result<Array>;
}

impl Results for Array {
    fn joined(&self) -> tenloom::Result<Array> {
        Ok(self.clone())
    }
}

impl Results for Vec<Array> {
    fn joined(&self) -> tenloom::Result<Array> {
        if let [only] = &self[..] {
            return Ok(only.clone());
        }
        concatenate(self.iter().map(Array::ravel).collect::<tenloom::Result<Vec<_>>>()?, 0)
    }
}

struct Compiled<F, T> {
    function: F,
    result: Option<T>,
}

impl<F: Fn() -> tenloom::Result<T> + 'static, T: Results> Compiled<F, T> {
    fn boxed(function: F) -> Box<dyn Call> {
        Box::new(Self { function, result: None })
    }
}

impl<F: Fn() -> tenloom::Result<T>, T: Results> Call for Compiled<F, T> {
    fn repeat(&mut self, count: u32) -> Result {
        for _ in 0..count {
            self.result = None;
            self.result = Some((self.function)()?);
        }
        Ok(())
    }

    fn result(&self) -> Result<Array> {
        Ok(self.result.as_ref().ok_or("there has been no call")?.joined()?)
    }
}

struct Planned {
    plan: TensorPlan,
    operands: Vec<Tensor>,
    result: Tensor,
}

impl Planned {
    fn new(spec: &str, operands: &[Array]) -> Result<Self> {
        let (inputs, output) =
            spec.split_once("->").ok_or("the subscripts need an explicit output")?;
        let like = einsum(spec, operands)?.to_tensor()?;
        let result = Tensor::zeros(like.dtype(), like.shape())?;
        let operands =
            operands.iter().map(Array::to_tensor).collect::<tenloom::Result<Vec<_>>>()?;
        let describe = |x, modes| Descriptor::of(x).with_modes(modes);
        let inputs = operands.iter().zip(inputs.split(',')).map(|(x, modes)| describe(x, modes));
        let plan =
            TensorPlan::contraction(inputs, describe(&result, output), PlanOptions::default())?;
        Ok(Self { plan, operands, result })
    }
}

impl Call for Planned {
    /// A caller of plans holds views already.
    fn repeat(&mut self, count: u32) -> Result {
        let inputs =
            self.operands.iter().map(Tensor::view).collect::<tenloom::tensor::Result<Vec<_>>>()?;
        let mut output = self.result.view_mut()?;
        Ok((0..count).try_for_each(|_| self.plan.run(1.0, &inputs, Addend::Zero, &mut output))?)
    }

    fn result(&self) -> Result<Array> {
        Ok(self.result.clone().into())
    }
}

/// Takes the sizes m, k and n, then A, B and the result.
type Multiply<T> = fn([usize; 3], &[T], &[T], &mut [T]);

/// A product of row-major matrices, into a buffer that is kept.
struct Product<T> {
    sizes: [usize; 3],
    operands: [Tensor; 2],
    result: Tensor,
    multiply: Multiply<T>,
}

impl<T: Element + ComplexField + LinalgScalar> Product<T> {
    fn boxed(contestant: Contestant, a: &Array, b: &Array) -> Result<Box<dyn Call>> {
        let multiply = if contestant == Contestant::Faer { with_faer } else { with_matrixmultiply };
        let operands = [a.to_tensor()?, b.to_tensor()?];
        let sizes @ [m, _, n] =
            [operands[0].shape()[0], operands[0].shape()[1], operands[1].shape()[1]];
        let result = Tensor::zeros(T::DTYPE, &[m, n])?;
        Ok(Box::new(Self { sizes, operands, result, multiply }))
    }
}

impl<T: Element> Call for Product<T> {
    fn repeat(&mut self, count: u32) -> Result {
        let elements = |i: usize| -> Result<&[T]> {
            Ok(self.operands[i].view()?.typed()?.as_slice().ok_or("an operand is not dense")?)
        };
        let result =
            self.result.view_mut()?.typed()?.into_slice().ok_or("the result is not dense")?;
        let (a, b) = (elements(0)?, elements(1)?);
        (0..count).for_each(|_| (self.multiply)(self.sizes, a, b, result));
        Ok(())
    }

    fn result(&self) -> Result<Array> {
        Ok(self.result.clone().into())
    }
}

fn with_faer<T: ComplexField>([m, k, n]: [usize; 3], a: &[T], b: &[T], result: &mut [T]) {
    let (a, b) = (MatRef::from_row_major_slice(a, m, k), MatRef::from_row_major_slice(b, k, n));
    // The transposed product is column-major throughout, which faer likes best.
    let result = MatMut::from_column_major_slice_mut(result, n, m);
    matmul(result, Accum::Replace, b.transpose(), a.transpose(), T::one_impl(), Par::rayon(0));
}

/// `ndarray` is the safe way to call it.
fn with_matrixmultiply<T: LinalgScalar>([m, k, n]: [usize; 3], a: &[T], b: &[T], result: &mut [T]) {
    let a = ArrayView2::from_shape((m, k), a).expect("A has this shape");
    let b = ArrayView2::from_shape((k, n), b).expect("B has this shape");
    let mut result = ArrayViewMut2::from_shape((m, n), result).expect("the result has this shape");
    general_mat_mul(T::one(), &a, &b, T::zero(), &mut result);
}
