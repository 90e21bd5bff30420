//! Compiled kernels, large tensors, and what a device lacks.

use tenloom::cuda::{CudaBackend, Error};
use tenloom::ops::Op;
use tenloom::tensor::{Layout, Slice};
use tenloom::{Array, DType, Result, Runtime, Tensor, default_device, jit};

use crate::adapter::{open, options, runtime};
use crate::compare::Outcome;
use crate::kernels::agree;
use crate::runtime::{inputs, layer};
use crate::table::Twice;

#[test]
fn kernels_serve_every_size_and_are_kept_on_disk() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let compiled_for = |sizes: std::ops::Range<usize>| {
        let backend = open(options().cache_folder(folder.path()));
        let compiled = jit(layer).on(&Runtime::new(backend.clone()).device());
        for rows in sizes {
            let (found, expected) =
                (compiled.call(inputs(rows, rows + 7)?)?, layer(inputs(rows, rows + 7)?)?);
            assert!((found.item::<f32>()? / expected.item::<f32>()? - 1.0).abs() < 1e-5);
        }
        Result::<_>::Ok(backend.compiled_kernels())
    };
    assert_eq!([compiled_for(40..41)?, compiled_for(41..50)?], [2, 0]);
    for file in std::fs::read_dir(folder.path()).unwrap() {
        std::fs::write(file.unwrap().path(), "damaged").unwrap();
    }
    assert_eq!(compiled_for(40..41)?, 2);
    Ok(())
}

/// Only a few elements of five billion are touched.
#[test]
fn offsets_have_64_bits() -> Outcome<()> {
    let (gpu, step) = (runtime(), 8_000_000);
    if gpu.memory().limit() < 8 << 30 {
        return Ok(());
    }
    let compiler = gpu.compiler().unwrap();
    let whole = compiler.generator().allocate(
        DType::U8,
        &Layout::row_major(&[625 * step])?,
        gpu.memory(),
    )?;
    let mut spread =
        whole.slice_axis(0, Slice::from(..).step(step as isize))?.reshape(&[25, 25])?;
    let values = Tensor::from_vec(&[25, 25], (0..625).map(|n| (n % 251) as u8).collect())?;
    compiler.copy(&gpu.upload(&values)?.permute(&[1, 0])?, &mut spread, gpu.memory())?;

    let (host, positions) = (values.permute(&[1, 0])?, Tensor::from_vec(&[], vec![24_i64])?);
    let axes = tenloom::DotAxes { batch: Vec::new(), contracted: vec![[0, 1]] };
    let ops = [
        (Op::Reduce { op: tenloom::ops::ReduceOp::Sum, axes: vec![0] }, 1, 0),
        (Op::Cumulative { op: tenloom::ops::CumulativeOp::Sum, axis: 0 }, 1, 0),
        (Op::DotGeneral { axes: axes.into() }, 2, 0),
        (Op::DynamicSlice { sizes: vec![1.into(), 3.into()] }, 1, 2),
        (Op::StopGradient, 1, 0),
    ];
    for (op, count, starts) in ops {
        let run = |runtime: &Runtime, x: &Tensor| {
            let start = runtime.upload(&positions)?;
            Outcome::Ok(
                runtime
                    .download(
                        &runtime.run_op(&op, &[vec![x; count], vec![&start; starts]].concat())?[0],
                    )?
                    .to_vec::<u8>()?,
            )
        };
        assert_eq!(run(&gpu, &spread)?, run(default_device().runtime(), &host)?, "{}", op.name());
    }
    Ok(())
}

#[test]
fn an_extension_runs_on_the_host_or_not_at_all() -> Outcome<()> {
    let (op, x) = (
        Op::Extension(tenloom::ops::ExtensionOp::new(Twice)),
        Tensor::from_vec(&[2], vec![1.0, 2.0])?,
    );
    let run = |gpu: Runtime| gpu.download(&gpu.run_op(&op, &[&gpu.upload(&x)?])?[0]);
    assert!(run(runtime()).unwrap_err().to_string().contains("host_fallback"));
    let expected = default_device().runtime().run_op(&op, &[&x])?[0].to_vec::<f64>()?;
    assert_eq!(
        run(Runtime::new(open(options().host_fallback(default_device().runtime()))))?
            .to_vec::<f64>()?,
        expected
    );
    Ok(())
}

#[test]
fn a_long_chain_of_many_operands_is_split() -> Result<()> {
    let terms =
        (0..100).map(|n| Array::from_vec([2], vec![n, -2 * n])).collect::<Result<Vec<_>>>()?;
    let total =
        jit(|terms: Vec<Array>| terms[1..].iter().try_fold(terms[0].clone(), |sum, x| sum.add(x)));
    assert_eq!(total.on(&runtime().device()).call(terms)?.to_vec::<i32>()?, [4950, -9900]);
    Ok(())
}

/// Each constant is a field of the kernel's parameter, and no field may hide a type.
#[test]
fn a_complex_polynomial_has_many_constants() -> Result<()> {
    let horner = |z: Array| (0..70).try_fold(z.clone(), |sum, k| sum.multiply(&z)?.add(k));
    for dtype in [DType::Complex32, DType::Complex64] {
        let z = Array::from_vec([2], vec![tenloom::Complex64::I, (-1.0).into()])?.astype(dtype)?;
        agree(&runtime(), vec![z], |x| horner(x[0].clone()));
    }
    Ok(())
}

#[test]
fn a_device_that_is_not_there_is_an_error_that_says_why() {
    let error = CudaBackend::with_options(options().device(999)).unwrap_err();
    let expected = match error {
        Error::Missing { .. } => "install a current driver",
        Error::NoDevice => "CUDA_VISIBLE_DEVICES",
        _ => "no CUDA device 999",
    };
    assert!(error.to_string().contains(expected), "{error}");
}
