//! NVIDIA's own compiler on the generated source. It needs no GPU.

use std::io::Write;

use rayon::prelude::*;
use tenloom::cuda::driver::Nvrtc;
use tenloom::cuda::{CudaOptions, Emitter, SourceFile};
use tenloom::{Array, DType, Result, Runtime, ScatterOp, default_device, einsum, jit, linalg};

#[path = "../../../../benches/src/functions.rs"]
#[allow(dead_code)]
mod functions;

/// Collects the kernels of some functions.
struct Kernels(Emitter);

impl Kernels {
    fn new() -> Self {
        Self(Emitter::new(CudaOptions::default().tf32(), default_device().runtime()))
    }

    fn add(&self, dtype: DType, shapes: &[&[usize]], function: impl Fn(&[Array]) -> Result<Array>) {
        let zeros =
            shapes.iter().map(|shape| Array::from(tenloom::Tensor::zeros(dtype, shape).unwrap()));
        jit(|x: Vec<Array>| function(&x))
            .on(&Runtime::new(self.0.clone()).device())
            .prepare(zeros.collect())
            .unwrap();
    }

    /// Compiles each for these architectures without a warning, and gives what ptxas reports. With the variable
    /// `TENLOOM_NVRTC` set, the compiler must be there.
    fn compile(&self, architectures: &[u32]) -> Vec<(SourceFile, String)> {
        let nvrtc = match Nvrtc::open() {
            Err(error) if std::env::var_os("TENLOOM_NVRTC").is_none() => {
                _ = writeln!(std::io::stderr(), "skipped: {error}");
                return Vec::new();
            }
            opened => opened.unwrap(),
        };
        let jobs = Vec::from_iter(
            self.0
                .files()
                .into_iter()
                .flat_map(|file| architectures.iter().map(move |&it| (file.clone(), it))),
        );
        let compile = |(file, architecture): (SourceFile, u32)| {
            let log = nvrtc
                .compile(&file.source, architecture)
                .unwrap_or_else(|error| panic!("{error}\n{}", body(&file)))
                .log;
            assert!(!log.contains("warning"), "{log}\n{}", body(&file));
            (file, log)
        };
        assert!(!jobs.is_empty());
        jobs.into_par_iter().map(compile).collect()
    }

    fn assert_no_spills(&self) {
        for (file, log) in self.compile(&[80, 90]) {
            // The slow path of a sine keeps a small array on the stack.
            let has_angles = ["op::sin(v", "op::cos(v", "op::exp(v"]
                .iter()
                .any(|call| body(&file).contains(call));
            let frame = if has_angles { "" } else { " 0 bytes stack frame" };
            assert!(
                log.contains(&format!("{frame}, 0 bytes spill stores, 0 bytes spill loads")),
                "{log}\n{}",
                body(&file)
            );
        }
    }
}

fn body(file: &SourceFile) -> &str {
    &file.source[file.source.rfind("struct Body").unwrap()..]
}

#[test]
fn no_tile_of_a_contraction_or_a_permutation_spills() {
    let kernels = Kernels::new();
    for dtype in [
        DType::F16,
        DType::BF16,
        DType::F32,
        DType::F64,
        DType::Complex32,
        DType::Complex64,
        DType::I32,
    ] {
        for [rows, columns] in [[2048, 2048], [2048, 24], [60, 60]] {
            kernels.add(dtype, &[&[rows, 64], &[64, columns]], |x| einsum("ik,kj->ij", x));
        }
        kernels.add(dtype, &[&[64, 64]], |x| x[0].transpose([1, 0]));
    }
    kernels.assert_no_spills();
}

#[test]
fn no_kernel_of_the_fused_suite_spills() {
    let kernels = Kernels::new();
    functions::FUSED
        .iter()
        .for_each(|&(_, dtype, shapes, function)| kernels.add(dtype, shapes, function));
    kernels.assert_no_spills();
}

#[test]
fn the_other_templates_compile() {
    let kernels = Kernels::new();
    kernels.add(DType::F16, &[&[3000]], |x| x[0].sort(0)?.cumprod(0)?.argmax(0));
    kernels.add(DType::Complex32, &[&[30]], |x| {
        let z = x[0].pow(x[0].tan()?.log1p()?.sqrt()?)?.sin()?;
        z.put(ScatterOp::Add, &z.real()?.astype(DType::I32)?, &z, 0)?.norm(..)
    });
    kernels
        .add(DType::Complex64, &[&[3, 3]], |x| linalg::solve(&x[0], &linalg::pivoted_qr(&x[0])?.r));
    kernels.compile(&[90]);
}
