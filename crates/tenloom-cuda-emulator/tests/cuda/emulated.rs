//! What only the emulator can show: how often the backend calls its driver, and what it does about faults.

use std::sync::atomic::Ordering::Relaxed;

use tenloom::cuda::driver::Library;
use tenloom::{Array, DType, Result, Runtime, einsum, jit, linalg, scan};
use tenloom_cuda_emulator::Model;

use crate::adapter::{emulated, options};
use crate::kernels::{agree, digits};
use crate::products::contract;

fn faulty(right: &'static str, wrong: &'static str) -> tenloom::cuda::CudaBackend {
    emulated(Model { fault: Some([right, wrong]), ..Model::default() }, options()).1
}

#[test]
fn the_emulator_catches_a_missing_barrier() -> Result<()> {
    let gpu = Runtime::new(faulty(
        "return body.convert_right(x); });\n        __syncthreads();",
        "return body.convert_right(x); });",
    ));
    let x = digits(&[64, 64], DType::Complex32, 1);
    let found = Array::from(x.to(&gpu.device())?.matmul(&x)?.to_tensor()?);
    assert!(!found.equal(x.matmul(&x)?)?.all(..)?.item::<bool>()?);
    Ok(())
}

#[test]
fn tensor_cores_with_other_lanes_fail_their_check_and_are_not_used() {
    let backend = faulty("lanes[4 * column + k % 4]", "lanes[column + 8 * (k % 4)]");
    assert!(!backend.has_tensor_cores(DType::F64));
    let explanation = agree(&Runtime::new(backend), vec![digits(&[50, 50], DType::F64, 1)], |x| {
        x[0].matmul(&x[0])
    });
    assert!(explanation.starts_with("tiled contraction"), "{explanation}");
}

#[test]
fn a_prepared_program_is_one_graph_that_follows_its_arguments() -> Result<()> {
    let (emulator, backend) = emulated(Model::default(), options());
    let gpu = Runtime::new(backend).device();
    let function = |x: Array| {
        let step = |total: Array, row: Array| Ok((total.add(row)?.cumsum(0)?, ()));
        Ok(scan(step, x.sum(0)?, x)?.0)
    };
    let (compiled, counters) = (jit(function), &emulator.counters);
    let counts = || {
        [
            &counters.launches,
            &counters.graph_launches,
            &counters.graph_updates,
            &counters.allocations,
        ]
        .map(|it| it.swap(0, Relaxed))
    };
    let hosts = [1, 2].map(|seed| digits(&[4, 6], DType::F32, seed));
    let arguments = [hosts[0].to(&gpu)?, hosts[1].to(&gpu)?];
    let call = |which: usize| -> Result<_> {
        let found = compiled.call(arguments[which].clone())?.to_vec::<f32>()?;
        assert_eq!(found, function(hosts[which].clone())?.to_vec::<f32>()?);
        Ok(counts())
    };
    assert!(matches!(call(0)?, [(9..), 0, 0, _]));
    assert_eq!([call(0)?, call(0)?], [[0, 1, 0, 0]; 2]);
    assert!(matches!(call(1)?, [0, 1, (1..), 0]));
    Ok(())
}

/// A step of CTMRG for a symmetric tensor, and the split of a DMRG step.
#[test]
fn a_renormalisation_step_reads_back_only_a_few_words() -> Result<()> {
    let step = |[corner, edge, site]: [Array; 3]| {
        let grown =
            einsum("ab,aci,bdj,ijkl->ckdl", [&corner, &edge, &edge, &site])?.reshape([12, 12])?;
        let basis = linalg::eigh(&(&grown + grown.transpose([1, 0])?))?.vectors;
        let split = linalg::svd(&linalg::qr(&basis.matmul(&grown)?)?.r)?;
        (split.u * split.s).matmul(&split.vh)?.sum(..)
    };
    let inputs = [[6, 6].as_slice(), &[6, 6, 2], &[2; 4]]
        .map(|shape| Array::normal(shape, DType::F64, shape.len()).unwrap());
    let (emulator, backend) = emulated(Model { architecture: 75, ..Model::default() }, options());
    let compiled = jit(step).on(&Runtime::new(backend).device());
    compiled.prepare(inputs.clone())?;
    emulator.counters.read_bytes.store(0, Relaxed);
    let found = compiled.call(inputs.clone())?;
    assert!(emulator.counters.read_bytes.load(Relaxed) <= 64);
    assert!((found.item::<f64>()? / step(inputs)?.item::<f64>()? - 1.0).abs() < 1e-10);
    Ok(())
}

#[test]
fn eigenvectors_that_fail_their_check_are_found_again() -> Result<()> {
    let (emulator, backend) = emulated(Model::default(), options());
    let (gpu, a) = (Runtime::new(backend).device(), Array::normal([5, 5], DType::F64, 1)?);
    let eig = |spoilt| {
        emulator.spoilt_eigenvectors.store(spoilt, Relaxed);
        linalg::eig(&a.to(&gpu)?)
    };
    let error = Array::from(eig(1)?.vectors.to_tensor()?) - linalg::eig(&a)?.vectors;
    assert!(error.abs()?.max(..)?.item::<f64>()? < 1e-12);
    assert!(eig(2).unwrap_err().to_string().contains("does not converge"));
    Ok(())
}

#[test]
fn a_missing_library_is_named_with_its_package() -> Result<()> {
    let gpu = Runtime::new(
        emulated(Model { missing: vec![Library::Solver], ..Model::default() }, options()).1,
    );
    let message = linalg::svd(&Array::eye(2)?.to(&gpu.device())?).unwrap_err().to_string();
    assert!(
        message.contains("libcusolver") && message.contains("pip install nvidia-cusolver"),
        "{message}"
    );
    Ok(())
}

#[test]
fn memory_is_the_devices_own_and_all_of_it_comes_back() -> Result<()> {
    let (emulator, backend) =
        emulated(Model { memory_bytes: 1 << 20, ..Model::default() }, options());
    let gpu = Runtime::new(backend);
    let x = Array::ones([20; 3])?.to(&gpu.device())?;
    let message = einsum("abc,ade,bdf,cef->", [&x; 4]).unwrap_err().to_string();
    assert!(message.contains("max_size"), "{message}");
    let message = x.expand_dims(0)?.add(x.expand_dims(1)?).unwrap_err().to_string();
    assert!(message.contains("out of memory"), "{message}");
    assert_eq!(x.sum(..)?.item::<f64>()?, 8000.0);
    drop((x, gpu));
    assert_eq!(emulator.allocated_bytes(), 0);
    Ok(())
}

#[test]
fn older_architectures_have_other_instructions_or_none() {
    for (architecture, kernel) in [(80, "contraction on tensor cores"), (75, "tiled contraction")] {
        let gpu = Runtime::new(emulated(Model { architecture, ..Model::default() }, options()).1);
        for dtype in [DType::F16, DType::F64, DType::Complex64] {
            assert!(contract(&gpu, dtype, "adb,cd->abc", &[7, 10, 45, 20]).starts_with(kernel));
        }
    }
}

#[test]
fn without_cublas_they_take_tiles() {
    let gpu = Runtime::new(
        emulated(Model { missing: vec![Library::Blas], ..Model::default() }, options()).1,
    );
    assert!(
        contract(&gpu, DType::F32, "ac,cb->ab", &[256, 256, 256]).starts_with("tiled contraction")
    );
}
