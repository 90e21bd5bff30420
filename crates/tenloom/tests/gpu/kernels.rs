//! Sizes at which each kernel takes its other paths, against the CPU. The elements are small whole numbers, so
//! every order of summation gives the same result.

use tenloom::{Array, DType, IndexAxes, Result, Runtime, ScatterOp, einsum, jit};

use crate::adapter::{gpu, gpu_with};
use crate::draw::{Draw, Values};

pub(crate) fn digits(shape: &[usize], dtype: DType, seed: u64) -> Array {
    let noise = Array::uniform(shape, DType::Complex32, seed).unwrap();
    ((noise * 3).floor().unwrap() - tenloom::Complex64::new(1.0, 1.0)).astype(dtype).unwrap()
}

/// Gives the explanation of the run on the GPU.
#[track_caller]
pub(crate) fn agree(
    gpu: &Runtime,
    inputs: Vec<Array>,
    function: impl Fn(Vec<Array>) -> Result<Array>,
) -> String {
    let (expected, compiled) =
        (function(inputs.clone()).unwrap(), jit(&function).on(&gpu.device()));
    let found = Array::from(compiled.call(inputs.clone()).unwrap().to_tensor().unwrap());
    let explanation = compiled.explain(inputs).unwrap().to_string();
    assert_eq!(
        (found.dtype(), found.shape().unwrap()),
        (expected.dtype(), expected.shape().unwrap())
    );
    let is_equal = found.equal(&expected).unwrap().all(..).unwrap().item::<bool>().unwrap();
    assert!(is_equal, "{found}\nis not\n{expected}\n{explanation}");
    explanation
}

#[test]
fn tiled_contractions_read_any_strides() {
    let dtypes =
        [DType::F32, DType::F64, DType::Complex32, DType::Complex64, DType::I16, DType::Bool];
    let Some(gpu) = gpu_with(&dtypes) else { return };
    for seed in 0..24 {
        let mut draw = Draw::new(seed, dtypes[seed as usize % dtypes.len()], 1);
        let sizes = [0; 7].map(|_| 3 + draw.below(8));
        let mut labels = |letters: &[u8]| {
            String::from_iter(draw.order(5).into_iter().map(|i| letters[i] as char))
        };
        let [a, b, d] = [b"abcfg", b"adefg", b"abcde"].map(|letters| labels(letters));
        let operand = |labels: &String| {
            let shape =
                Vec::from_iter(labels.bytes().map(|label| sizes[usize::from(label - b'a')]));
            Array::from(draw.tensor(&shape, Values::Summable))
        };
        agree(&gpu, [&a, &b].map(operand).into(), |x| einsum(format!("{a},{b}->{d}"), x));
    }
}

#[test]
fn permutations_go_through_tiles() {
    let Some(gpu) = gpu() else { return };
    let cases: [(&[usize], &[usize], _); 4] = [
        (&[70, 45], &[1, 0], DType::F32),
        (&[3, 33, 5, 40], &[3, 0, 2, 1], DType::Complex64),
        (&[2; 12], &[11, 3, 10, 5, 9, 8, 7, 6, 4, 2, 1, 0], DType::I8),
        (&[9, 100, 11], &[2, 1, 0], DType::Complex32),
    ];
    for (shape, axes, dtype) in cases.into_iter().filter(|case| gpu_with(&[case.2]).is_some()) {
        let explanation = agree(&gpu, vec![digits(shape, dtype, 3)], |x| x[0].transpose(axes));
        assert!(explanation.starts_with("tiled permutation"), "{explanation}");
    }
}

#[test]
fn reductions_of_every_proportion() {
    let Some(gpu) = gpu() else { return };
    for shape in [[1, 300_000], [300_000, 3], [700, 900], [17, 20_000]] {
        for axis in [0, 1] {
            agree(&gpu, vec![digits(&shape, DType::F32, 4)], |x| {
                Ok(x[0].sum(axis)? + (&x[0] * 2).max(axis)?)
            });
        }
    }
}

#[test]
fn no_sum_is_a_negative_zero() -> Result<()> {
    let Some(gpu) = gpu() else { return Ok(()) };
    let zeros = Array::full([3], -0.0_f32)?.to(&gpu.device())?;
    assert_eq!(zeros.sum(0)?.item::<f32>()?.to_bits(), 0);
    Ok(())
}

#[test]
fn long_sorts_scans_and_scatters() -> Result<()> {
    let Some(gpu) = gpu() else { return Ok(()) };
    let x = digits(&[100_003, 2], DType::F32, 6);
    agree(&gpu, vec![x.clone()], |x| x[0].argsort(0));
    agree(&gpu, vec![x.clone()], |x| x[0].cumsum(0));
    let rows = (digits(&[100_003, 1], DType::I32, 7) + 1) * 2;
    let axes =
        IndexAxes { window: vec![1], collapsed: vec![0], batch: Vec::new(), indexed: vec![0] };
    for op in [ScatterOp::Add, ScatterOp::Set] {
        agree(&gpu, vec![digits(&[4, 2], DType::F32, 8), rows.clone(), x.clone()], |x| {
            x[0].scatter(op, &x[1], &x[2], axes.clone())
        });
    }
    Ok(())
}
