//! Contractions against their definition, on every instruction set that this processor has.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tenloom_kernels::{Addend, Descriptor, Error, InstructionSet, Mode, PlanOptions, TensorPlan};
use tenloom_tensor::{Complex64, DType, Layout, Primitive, Scalar, Tensor, dispatch};

/// A tensor's modes in the order of its axes, and how each axis is stored: its place in the memory
/// order and its step.
type Axes = Vec<(usize, u8, isize)>;

fn layout(axes: &Axes, extents: &[usize]) -> Layout {
    let shape: Vec<_> = axes.iter().map(|axis| extents[axis.0]).collect();
    let mut order: Vec<_> = (0..axes.len()).collect();
    order.sort_by_key(|&axis| axes[axis].1);
    let (mut strides, mut span) = (vec![0; axes.len()], 1);
    for axis in order {
        strides[axis] = span * axes[axis].2;
        span *= (shape[axis] as isize * axes[axis].2.abs()).max(1);
    }
    Layout::strided(&shape, &strides).unwrap()
}

/// Small integers, whose sums are exact in every order.
fn filled(dtype: DType, layout: Layout, seed: usize) -> Tensor {
    let part = |i: usize| ((i + seed).wrapping_mul(2_654_435_761) >> 7) as f64 % 7.0 - 3.0;
    let values =
        (0..layout.span()).map(|i| Scalar::Complex(Complex64::new(part(i), part(3 * i + 1))));
    dispatch!(dtype, T => {
        Tensor::from_parts(layout.clone(), values.map(T::from_scalar).collect::<Vec<_>>()).unwrap()
    }, _ => unreachable!())
}

/// The value of `tensor` at every combination of all modes, in row-major order.
fn spread(
    tensor: &Tensor,
    modes: &[usize],
    extents: &[usize],
) -> impl Iterator<Item = usize> + use<> {
    let mut strides = vec![0; extents.len()];
    modes.iter().zip(tensor.layout().strides()).for_each(|(&mode, stride)| strides[mode] += stride);
    let spread = Layout::new(extents, &strides, tensor.layout().offset()).unwrap();
    spread.offsets().collect::<Vec<_>>().into_iter()
}

fn buffer(tensor: &Tensor) -> Vec<Complex64> {
    let whole = Layout::row_major(&[tensor.layout().span()]).unwrap();
    let whole = tensor.clone().with_layout(whole).unwrap();
    let value = |i| Complex64::from_scalar(whole.view().unwrap().scalar(&[i]).unwrap());
    (0..whole.layout().len()).map(value).collect()
}

fn plan(isa: InstructionSet, tensors: [&Tensor; 3], modes: &[Vec<usize>; 3]) -> TensorPlan {
    let [a, b, d] = [0, 1, 2].map(|t| Descriptor::of(tensors[t]).with_modes(&modes[t]));
    TensorPlan::contraction([a, b], d, PlanOptions::default().instruction_set(isa)).unwrap()
}

fn contract(isa: InstructionSet, [a, b]: [&Tensor; 2], d: &mut Tensor, modes: &[Vec<usize>; 3]) {
    let (plan, inputs) = (plan(isa, [a, b, d], modes), [a, b].map(|it| it.view().unwrap()));
    plan.run(1, &inputs, Addend::Zero, &mut d.view_mut().unwrap()).unwrap();
}

fn check(dtype: DType, extents: &[usize], tensors: &[Axes; 3]) {
    let modes = tensors.clone().map(|axes| axes.iter().map(|axis| axis.0).collect::<Vec<_>>());
    let tensor = |t: usize| filled(dtype, layout(&tensors[t], extents), t);
    let (a, b, d) = (tensor(0), tensor(1), tensor(2));

    // Gaps between the output's elements must keep their values.
    let (in_a, in_b, mut expected) = (buffer(&a), buffer(&b), buffer(&d));
    d.layout().offsets().for_each(|position| expected[position] = Complex64::ZERO);
    let terms = spread(&a, &modes[0], extents).zip(spread(&b, &modes[1], extents));
    terms
        .zip(spread(&d, &modes[2], extents))
        .for_each(|((i, j), k)| expected[k] += in_a[i] * in_b[j]);

    for &isa in InstructionSet::available() {
        let mut d = tensor(2);
        contract(isa, [&a, &b], &mut d, &modes);
        assert!(buffer(&d) == expected, "{isa:?} {dtype} {extents:?} {tensors:?}");

        // `3·A·B - 2·D` leaves the product as it is.
        let (plan, inputs) =
            (plan(isa, [&a, &b, &d], &modes), [&a, &b].map(|it| it.view().unwrap()));
        plan.run(3, &inputs, Addend::output(-2), &mut d.view_mut().unwrap()).unwrap();
        assert!(buffer(&d) == expected, "updating: {isa:?} {dtype} {extents:?} {tensors:?}");
    }
}

const DTYPES: [DType; 6] =
    [DType::F32, DType::F64, DType::Complex32, DType::Complex64, DType::I64, DType::I32];

fn row_major(modes: &[usize]) -> Axes {
    modes.iter().enumerate().map(|(axis, &mode)| (mode, 100 - axis as u8, 1)).collect()
}

/// Modes with their extents, each in a random set of the three tensors.
fn contractions() -> impl Strategy<Value = (Vec<usize>, [Axes; 3])> {
    let extent = prop_oneof![1 => 0..2_usize, 12 => 2..10_usize, 6 => 10..40_usize];
    let users = prop::sample::select(vec![
        &[0, 2][..],
        &[0, 2],
        &[0, 2],
        &[1, 2],
        &[1, 2],
        &[1, 2],
        &[0, 1],
        &[0, 1],
        &[0, 1],
        &[0, 1, 2],
        &[0],
        &[2],
        &[0, 0, 1],
    ]);
    let step = prop_oneof![8 => Just(1_isize), 2 => Just(-1), 1 => Just(2), 1 => Just(0)];
    let mode = (extent, users, prop::array::uniform3((any::<u8>(), step)));
    prop::collection::vec(mode, 0..7).prop_map(|modes| {
        let (mut extents, mut tensors, mut terms) = (Vec::new(), <[Axes; 3]>::default(), 1);
        for (mode, (extent, users, storage)) in modes.into_iter().enumerate() {
            extents.push(extent.min(60_000 / terms).min(if users.len() == 3 { 5 } else { 40 }));
            terms *= extents[mode].max(1);
            for (&t, (place, step)) in users.iter().zip(storage) {
                tensors[t].push((mode, place, if t == 2 && step == 0 { 1 } else { step }));
            }
        }
        (extents, tensors)
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_modes_and_strides((extents, tensors) in contractions(), dtype in prop::sample::select(&DTYPES[..])) {
        check(dtype, &extents, &tensors);
    }
}

#[test]
fn products_that_span_several_blocks() {
    let matrices = [row_major(&[0, 2]), row_major(&[2, 1]), row_major(&[0, 1])];
    for dtype in DTYPES {
        check(dtype, &[151, 7, 530], &matrices);
        check(dtype, &[5, 301, 270], &matrices);
        check(dtype, &[9, 10, 4200], &matrices);
        // A tall product runs as a batch of strips.
        check(dtype, &[1056, 20, 20], &matrices);
        // Matrix times vector, and vector times matrix.
        check(dtype, &[5, 1, 4200], &matrices);
        check(dtype, &[1, 530, 70], &matrices);
    }
    check(DType::F64, &[160, 2100, 3], &matrices);
    // Scaling the output is large enough for blocks of rows, of which the last would have one.
    check(DType::F64, &[257, 257, 6], &matrices);
    // Short axes that would be unrolled, with gaps in the output.
    let padded = vec![(0, 1, 2), (1, 0, 1)];
    check(DType::F64, &[1100, 3, 3], &[matrices[0].clone(), matrices[1].clone(), padded]);
    // A batch with a long depth, whose products lie interleaved.
    check(
        DType::F64,
        &[5, 6, 2100, 3],
        &[row_major(&[2, 3, 0]), row_major(&[2, 3, 1]), row_major(&[3, 0, 1])],
    );
    // The input and the output are contiguous along different modes of one side.
    check(
        DType::F64,
        &[37, 41, 60, 7],
        &[row_major(&[0, 2, 1]), row_major(&[3, 2]), row_major(&[3, 1, 0])],
    );
    // The inputs are contiguous along different summed modes.
    check(
        DType::F32,
        &[9, 11, 45, 50],
        &[row_major(&[3, 0, 2]), row_major(&[1, 2, 3]), row_major(&[1, 0])],
    );
}

#[test]
fn batches_that_lie_interleaved() {
    let (a, b) = (row_major(&[4, 0, 2, 3]), row_major(&[2, 4, 1, 3]));
    for dtype in DTYPES {
        // Rows, columns, depth, the batch's fastest mode, and another of the batch.
        for extents in [[3, 5, 4, 601, 2], [7, 1, 3, 16, 1], [1, 6, 11, 37, 3], [4, 2, 2, 7, 1]] {
            check(dtype, &extents, &[a.clone(), b.clone(), row_major(&[1, 0, 4, 3])]);
        }
    }
}

#[test]
fn the_bits_are_the_same_at_any_thread_count_and_right() {
    let irrational = |shape: &[usize]| {
        let values = (0..shape.iter().product()).map(|i: usize| (i as f64).sin()).collect();
        Tensor::from_vec(shape, values).unwrap()
    };
    for [m, n, k] in [
        [1700, 140, 256],
        [300, 310, 320],
        [30, 40, 9000],
        [1, 1, 300_000],
        [1, 700, 900],
        [900, 1, 700],
        [128, 64, 200],
    ] {
        let (a, b) = (irrational(&[m, k]), irrational(&[k, n]));
        let on = |threads: usize| {
            let mut d = Tensor::zeros(DType::F64, &[m, n]).unwrap();
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| {
                contract(
                    InstructionSet::best(),
                    [&a, &b],
                    &mut d,
                    &[vec![0, 2], vec![2, 1], vec![0, 1]],
                )
            });
            d.to_vec::<f64>().unwrap()
        };
        let alone = on(1);
        assert!(alone == on(2) && alone == on(3) && alone == on(8), "{m}×{n}×{k}");
        for at in (0..m * n).step_by(997).chain([m * n - 1]) {
            let term = |l: usize| ((at / n * k + l) as f64).sin() * ((l * n + at % n) as f64).sin();
            assert!((alone[at] - (0..k).map(term).sum::<f64>()).abs() < 1e-13 * k as f64);
        }
    }
}

#[test]
fn operands_that_disagree_are_refused() {
    let tensor = |shape: &[usize]| Tensor::zeros(DType::F64, shape).unwrap();
    let operand =
        |shape: &[usize], modes: &[usize]| Descriptor::of(&tensor(shape)).with_modes(modes);
    let dot = |b, d| TensorPlan::contraction([operand(&[3], &[7]), b], d, PlanOptions::default());
    assert_eq!(
        dot(operand(&[4], &[7]), operand(&[], &[])).unwrap_err(),
        Error::ModeExtent { mode: Mode::Number(7), extents: [3, 4] }
    );
    assert_eq!(
        dot(operand(&[3], &[7]), operand(&[1], &[7])).unwrap_err(),
        Error::ModeExtent { mode: Mode::Number(7), extents: [1, 3] }
    );
    assert!(matches!(dot(operand(&[3], &[]), operand(&[], &[])), Err(Error::ModeCount { .. })));

    let plan = dot(operand(&[3], &[7]), operand(&[], &[])).unwrap();
    let (right, short) = (tensor(&[3]), tensor(&[2]));
    let error = plan.run(
        1,
        &[right.view().unwrap(), short.view().unwrap()],
        Addend::Zero,
        &mut tensor(&[]).view_mut().unwrap(),
    );
    assert_eq!(
        error.unwrap_err().to_string(),
        "contraction: input 1 is (f64, shape [2], strides [1]), but the plan was built for (f64, shape [3], strides [1])"
    );
}
