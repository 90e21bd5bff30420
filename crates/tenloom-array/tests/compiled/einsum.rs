//! Random subscripts, strides and dtypes, against the reference backend.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestRunner};
use tenloom_array::{Array, einsum, jit};
use tenloom_einsum::Subscripts;
use tenloom_runtime::{Device, Runtime};
use tenloom_tensor::{Complex64, DType, Layout, Tensor};

const LABELS: usize = 6;

#[derive(Clone, Debug)]
struct Operand {
    /// Each axis's label and stride. Any strides will do for reading, even overlapping ones.
    axes: Vec<(usize, isize)>,
    /// The label, if any, along which the operand has extent 1.
    broadcast: usize,
    seed: u64,
}

fn operand() -> impl Strategy<Value = Operand> {
    let stride = prop_oneof![Just(0), Just(1), Just(-1), -40_isize..40];
    (vec((0..LABELS, stride), 0..5), 0..4 * LABELS, any::<u64>())
        .prop_map(|(axes, broadcast, seed)| Operand { axes, broadcast, seed })
}

impl Operand {
    /// The elements' parts are -1, 0 or 1, so that every order of summation is exact.
    fn array(&self, sizes: &[usize], dtype: DType) -> Array {
        let extent = |label| if label == self.broadcast { 1 } else { sizes[label] };
        let (shape, strides): (Vec<_>, Vec<_>) =
            self.axes.iter().map(|&(label, stride)| (extent(label), stride)).unzip();
        let layout = Layout::strided(&shape, &strides).unwrap();
        let noise = Array::uniform([layout.span()], DType::Complex64, self.seed).unwrap();
        let digits = (noise * 3).floor().unwrap() - Complex64::new(1.0, 1.0);
        let storage: Tensor = digits.astype(dtype).unwrap().to_tensor().unwrap();
        storage.with_layout(layout).unwrap().into()
    }
}

/// Eagerly and under `jit`.
pub(crate) fn check(device: &Device, dtypes: &[DType], cases: u32) {
    let config = ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let sizes = vec(select(&[0, 1, 2, 2, 2, 3, 3, 3, 4, 5, 9][..]), LABELS);
    let cases = (vec(operand(), 1..5), sizes, vec(0..LABELS, 0..4), select(dtypes.to_vec()));
    let outcome = TestRunner::new(config).run(&cases, |(operands, sizes, mut output, dtype)| {
        output.retain(|&label| {
            operands.iter().any(|operand| operand.axes.iter().any(|axis| axis.0 == label))
        });
        let inputs = operands
            .iter()
            .map(|operand| operand.axes.iter().map(|axis| axis.0 as i64).collect::<Vec<_>>());
        let subscripts = Subscripts::from_labels(
            inputs,
            output.iter().map(|&label| label as i64).collect::<Vec<_>>(),
        );
        let on = |device| {
            Vec::from_iter(
                operands.iter().map(|operand| operand.array(&sizes, dtype).to(device).unwrap()),
            )
        };

        let reference = Runtime::new(tenloom_reference::ReferenceBackend).device();
        let (expected, arrays) = (einsum(&subscripts, on(&reference))?, on(device));
        let values =
            |x: &Array| Array::from(x.to_tensor()?).astype(DType::Complex64)?.to_vec::<Complex64>();
        for found in [
            einsum(&subscripts, &arrays)?,
            jit(|x: Vec<Array>| einsum(&subscripts, x)).call(arrays.clone())?,
        ] {
            prop_assert_eq!((found.dtype(), found.shape()?), (dtype, expected.shape()?));
            prop_assert_eq!(values(&found)?, values(&expected)?);
        }
        Ok(())
    });
    outcome.unwrap();
}
