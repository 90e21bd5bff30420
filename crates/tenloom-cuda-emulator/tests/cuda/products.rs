//! Each way in which a contraction is done, against the CPU. The elements are small whole numbers, so every order
//! of summation gives the same result.

use tenloom::{Array, DType, Result, Runtime, einsum, s};

use crate::adapter::{open, options, runtime, shared};
use crate::kernels::{agree, digits};

const ON_TENSOR_CORES: [DType; 4] = [DType::F16, DType::BF16, DType::F64, DType::Complex64];

/// By its architecture, and not by the check that these tests are about.
fn has_tensor_cores() -> bool {
    shared().architecture() >= 80
}

/// Gives the explanation. The labels are letters from `a` on, and have these extents.
#[track_caller]
pub(crate) fn contract(gpu: &Runtime, dtype: DType, subscripts: &str, extents: &[usize]) -> String {
    let operand = |(labels, seed): (&str, u64)| {
        digits(
            &Vec::from_iter(labels.bytes().map(|label| extents[usize::from(label - b'a')])),
            dtype,
            seed,
        )
    };
    let operands = subscripts.split([',', '-']).zip(1..3).map(operand).collect();
    agree(gpu, operands, |x| einsum(subscripts, x))
}

/// Square tiles, narrow ones and the largest, each partly filled. None is a plain matrix product.
fn check_every_tile(gpu: &Runtime, dtype: DType, kernel: &str) {
    for (subscripts, extents) in [
        ("adb,cd->abc", [7, 10, 45, 150]),
        ("bda,dc->cab", [12, 20, 24, 37]),
        ("abd,adc->abc", [128, 125, 120, 5]),
    ] {
        let explanation = contract(gpu, dtype, subscripts, &extents);
        assert!(explanation.starts_with(kernel), "{explanation}");
    }
}

/// On a GPU that has them, this fails if the kernels are wrong about the lanes of its tensor cores.
#[test]
fn tensor_cores_multiply_half_and_double_precision() {
    for dtype in ON_TENSOR_CORES.into_iter().filter(|_| has_tensor_cores()) {
        assert!(shared().has_tensor_cores(dtype), "{dtype}");
        check_every_tile(&runtime(), dtype, "contraction on tensor cores");
    }
}

#[test]
fn other_dtypes_take_plain_tiles() {
    for dtype in [DType::F32, DType::Complex32, DType::I8] {
        check_every_tile(&runtime(), dtype, "tiled contraction");
    }
}

#[test]
fn tf32_is_used_only_when_asked_for() -> Result<()> {
    // The last bit is the 13th.
    let x = Array::full([64, 64], 1.0 + 2_f32.powi(-12))?;
    let corner = |gpu: Runtime| {
        x.to(&gpu.device())?
            .matmul(&Array::eye(64)?.astype(DType::F32)?)?
            .slice(s![0, 0])?
            .item::<f32>()
    };
    assert_eq!(corner(runtime())?, 1.0 + 2_f32.powi(-12));
    assert_eq!(corner(Runtime::new(open(options().tf32())))? == 1.0, has_tensor_cores());
    Ok(())
}

#[test]
fn long_sums_are_cut_into_parts() {
    let count = |subscripts, extents: &[usize]| {
        let explanation = contract(&runtime(), DType::I32, subscripts, extents);
        ["tiled contraction", "thin contraction", "reduction of the parts"]
            .map(|it| explanation.matches(it).count())
    };
    assert_eq!(count("ac,cb->ab", &[20, 70, 3001]), [1, 0, 1]);
    assert_eq!(count("ac,cb->ab", &[3, 2, 70_000]), [0, 1, 1]);
}

#[test]
fn plain_matrix_products_go_to_cublas_in_any_layout() {
    let dtypes =
        [DType::F64, DType::Complex64, DType::F32, DType::F16, DType::Complex32, DType::BF16];
    let layouts =
        ["ac,cb->ab", "ca,cb->ab", "ac,bc->ba", "ca,bc->ba", "dac,dcb->dab", "adc,cdb->adb"];
    for (subscripts, dtype) in layouts.into_iter().zip(dtypes) {
        let explanation = contract(&runtime(), dtype, subscripts, &[300, 270, 210, 2]);
        let is_refused = dtype == DType::BF16 && !has_tensor_cores();
        assert!(
            is_refused || explanation.starts_with("cuBLAS gemm"),
            "{subscripts}: {explanation}"
        );
    }
    let explanation = contract(&runtime(), DType::F32, "dac,dcb->dab", &[16, 17, 8200, 128]);
    assert_eq!(explanation.matches("cuBLAS gemm").count(), 2, "{explanation}");
}

#[test]
fn a_factor_is_conjugated_or_scaled_as_it_is_read() {
    for dtype in [DType::Complex64, DType::F64] {
        let operands = vec![digits(&[1100, 40], dtype, 1), digits(&[40, 20], dtype, 2)];
        let changed = |x: &Array| if dtype == DType::F64 { x.multiply(3) } else { x.conj() };
        let explanation = agree(&runtime(), operands, |x| changed(&x[0])?.matmul(&x[1]));
        assert!(!explanation.contains("fused"), "{explanation}");
    }
}
