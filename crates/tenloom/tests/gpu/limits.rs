//! What a device lacks.

use tenloom::gpu::{Error, GpuBackend, GpuOptions};
use tenloom::kernels::{Addend, Descriptor, PlanOptions, TensorPlan};
use tenloom::ops::Op;
use tenloom::{Array, DType, Device, DevicePlan, Result, Runtime, Tensor, cond, jacobian, jit};

use crate::adapter::{open, with_host};
use crate::compare::Outcome;

fn baseline() -> Option<Device> {
    Some(Runtime::new(open(GpuOptions::default().baseline())?).device())
}

fn baseline_with_host() -> Option<Device> {
    Some(with_host(GpuOptions::default().baseline())?.device())
}

#[track_caller]
fn fails<T: std::fmt::Debug>(outcome: Result<T>, cause: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
}

/// Only the branch for a negative sum needs `f64`.
fn rarely_wide(x: Array) -> Result<Array> {
    cond(&x.sum(..)?.less(0)?, || x.astype(DType::F64)?.exp()?.astype(DType::F32), || x.negative())
}

#[test]
fn a_missing_dtype_is_refused_when_preparing_even_in_a_branch() -> Result<()> {
    let Some(gpu) = baseline() else { return Ok(()) };
    let x = Array::from_vec([2], vec![1.0_f32, 2.0])?.to(&gpu)?;
    fails(jit(rarely_wide).prepare(x.clone()), "has no f64");
    fails(x.argmax(0), "has no i64");
    // It can still be stored.
    assert_eq!(Array::scalar(0.1)?.to(&gpu)?.item::<f64>()?, 0.1);
    Ok(())
}

#[test]
fn means_and_jacobians_need_no_wide_integers() -> Result<()> {
    let Some(gpu) = baseline() else { return Ok(()) };
    let x = Array::from_vec([2], vec![1.0_f32, 5.0])?.to(&gpu)?;
    assert_eq!(jit(|x: Array| x.var(0)).call(x.clone())?.item::<f32>()?, 4.0);
    let slopes = jit(jacobian(|x: Array| x.multiply(&x))).call(x)?;
    assert_eq!(slopes.to_vec::<f32>()?, [2.0, 0.0, 0.0, 10.0]);
    Ok(())
}

#[test]
fn a_view_is_uploaded_without_gaps_that_do_not_fit() -> Result<()> {
    let Some(gpu) = baseline() else { return Ok(()) };
    let column = Tensor::zeros(DType::U8, &[8_400_000, 4])?.index_axis(1, 0)?;
    assert_eq!(gpu.runtime().upload(&column)?.layout().strides(), [1]);
    Ok(())
}

#[test]
fn the_host_takes_over_only_when_asked_and_is_named() -> Result<()> {
    let Some(gpu) = baseline_with_host() else {
        return Ok(());
    };
    let (x, compiled) = (Array::from_vec([2], vec![-1.0_f32, 0.0])?.to(&gpu)?, jit(rarely_wide));
    let result = compiled.call(x.clone())?;
    assert_eq!(
        (result.to_vec::<f32>()?, result.device()),
        (vec![(-1_f64).exp() as f32, 1.0], Some(&gpu))
    );
    let explanation = compiled.explain(x)?.to_string();
    assert!(
        explanation.contains("exp on the host") && explanation.starts_with("fused(sum"),
        "{explanation}"
    );
    Ok(())
}

#[cfg(feature = "linalg")]
#[test]
fn an_extension_runs_on_the_host_or_not_at_all() -> Result<()> {
    let (matrix, det) = (Array::from_vec([2, 2], vec![2.0_f32, 1.0, 1.0, 3.0])?, |a: Array| {
        tenloom::linalg::det(&(a * 2))
    });
    let Some(strict) = baseline() else { return Ok(()) };
    fails(jit(det).on(&strict).prepare(matrix.clone()), "does not run on a GPU");
    let Some(lenient) = baseline_with_host() else {
        return Ok(());
    };
    assert!((jit(det).on(&lenient).call(matrix.clone())?.item::<f32>()? - 20.0).abs() < 1e-5);
    assert!((det(matrix.to(&lenient)?)?.item::<f32>()? - 20.0).abs() < 1e-5);
    Ok(())
}

#[test]
fn a_tensor_past_the_limits_is_refused() -> Result<()> {
    let Some(gpu) = baseline() else { return Ok(()) };
    let x = Array::ones([6000])?.astype(DType::F32)?.to(&gpu)?;
    let outer = |x: Array| x.reshape([6000, 1])?.multiply(&x);
    fails(jit(outer).prepare(x.clone()), "f32[6000, 6000] takes 144000000 bytes on a GPU");
    fails(
        Array::from(Tensor::zeros(DType::U8, &[40_000_000])?).to(&gpu),
        "allows 134217728 for one tensor",
    );
    fails(x.broadcast_to([1 << 20, 6000])?.sum(..), "counts only to 2147483647");
    assert_eq!(x.sum(..)?.item::<f32>()?, 6000.0);
    Ok(())
}

#[test]
fn a_group_with_more_buffers_than_a_shader_takes_is_split() -> Result<()> {
    let Some(gpu) = baseline() else { return Ok(()) };
    let terms =
        (0..40).map(|n| Array::from_vec([2], vec![n, -2 * n])).collect::<Result<Vec<_>>>()?;
    let total =
        jit(|terms: Vec<Array>| terms[1..].iter().try_fold(terms[0].clone(), |sum, x| sum.add(x)))
            .on(&gpu);
    assert_eq!(total.call(terms)?.to_vec::<i32>()?, [780, -1560]);

    let starts = (0..9).map(|n| Tensor::from_vec(&[], vec![n % 2]));
    let operands = [Tensor::from_vec(&[2; 9], Vec::from_iter(0..512))].into_iter().chain(starts);
    let (runtime, op) = (gpu.runtime(), Op::DynamicSlice { sizes: vec![1.into(); 9] });
    let operands = Vec::from_iter(operands.map(|x| runtime.upload(&x.unwrap()).unwrap()));
    let element = runtime.download(&runtime.run_op(&op, &Vec::from_iter(&operands))?[0])?;
    assert_eq!(element.to_vec::<i32>()?, [0b010101010]);
    Ok(())
}

#[test]
fn a_group_with_many_sines_is_split() -> Result<()> {
    let Some(gpu) = baseline() else { return Ok(()) };
    let (x, sines) = (Array::scalar(1.0_f32)?, |x: Array| (0..12).try_fold(x, |x, _| x.sin()));
    let compiled = jit(sines).on(&gpu);
    let expected = (0..12).fold(1.0_f32, |x, _| x.sin());
    assert!((compiled.call(x.clone())?.item::<f32>()? - expected).abs() < 1e-6);
    assert_eq!(compiled.explain(x)?.to_string().matches("fused").count(), 2);
    Ok(())
}

#[test]
fn an_adapter_that_is_not_there_is_named() {
    let error = GpuBackend::with_options(GpuOptions::default().adapter("abacus")).unwrap_err();
    assert!(
        matches!(error, Error::NoAdapter) || error.to_string().contains("named like \"abacus\""),
        "{error}"
    );
}

#[test]
fn many_long_reductions_fit_the_fewest_bindings() -> Result<()> {
    let Some(gpu) = baseline() else { return Ok(()) };
    let x = Array::from_vec([100_000], [1_f32, -2.0].repeat(50_000))?.to(&gpu)?;
    let all =
        |x: Array| Ok([x.sum(..)?, (&x * &x).sum(..)?, x.abs()?.sum(..)?, x.max(..)?, x.min(..)?]);
    let found = jit(all).call(x)?.map(|it| it.item::<f32>().unwrap());
    assert_eq!(found, [-50_000.0, 250_000.0, 150_000.0, 1.0, -2.0]);
    Ok(())
}

#[test]
fn the_host_stands_in_for_a_dtype_that_the_device_lacks() -> Outcome<()> {
    let Some(gpu) = with_host(GpuOptions::default().baseline()) else { return Ok(()) };
    let host = Tensor::from_vec(&[2], vec![0.1_f64, 0.2])?;
    let described = || Descriptor::of(&host).with_modes("i");
    let plan = TensorPlan::permutation(described(), described(), PlanOptions::default())?;
    let (a, mut d) = (gpu.upload(&host)?, gpu.upload(&host)?);
    DevicePlan::new(&plan, &gpu.device()).run(2.0, &[&a], Addend::output(2.0), &mut d)?;
    assert_eq!(gpu.download(&d)?.to_vec::<f64>()?, [0.4, 0.8]);
    Ok(())
}
