//! The plan API's forms on the GPU, against the same plans on the host.

use tenloom::kernels::{
    Addend, Descriptor, ElementwisePlan, Fold, Operand, PlanOptions, TensorPlan, Transform,
};
use tenloom::tensor::Layout;
use tenloom::{Array, DType, DevicePlan, Tensor, default_device};

use crate::adapter::gpu;
use crate::compare::Outcome;
use crate::draw::{Draw, Values};

type Modes = &'static [usize];

const EXTENTS: [usize; 4] = [9, 12, 5, 1];

fn operand(draw: &mut Draw, dtype: DType, modes: &[usize]) -> (Tensor, Operand) {
    let tensor = draw.tensor_of(
        dtype,
        &Vec::from_iter(modes.iter().map(|&mode| EXTENTS[mode])),
        Values::Summable,
    );
    let transform = draw.pick(&[Transform::Identity, Transform::Negate, Transform::Conjugate]);
    (tensor.clone(), Descriptor::of(&tensor).with_modes(modes).with_transform(transform))
}

/// Column-major, and unshared.
fn output(draw: &mut Draw, dtype: DType, modes: &[usize]) -> Outcome<(Tensor, Array, Operand)> {
    let values = operand(draw, dtype, modes).0;
    let mut own = Tensor::zeros_in(dtype, Layout::column_major(values.shape())?)?;
    own.view_mut()?.copy_from(&values.view()?)?;
    let described = Descriptor::of(&own).with_modes(modes);
    Ok((own, values.into(), described))
}

#[track_caller]
fn assert_same(found: &Array, expected: Tensor) -> Outcome<()> {
    let found = found.to_tensor()?;
    assert!(found.layout().is_column_major(), "{}", found.layout());
    assert!(
        Array::from(found.clone()).equal(Array::from(expected.clone()))?.all(..)?.item::<bool>()?,
        "{found}\nis not\n{expected}"
    );
    Ok(())
}

#[test]
fn contractions_reductions_and_permutations() -> Outcome<()> {
    let Some(gpu) = gpu() else { return Ok(()) };
    let forms: [(&[Modes], Modes, Fold); 6] = [
        (&[&[0, 2], &[2, 1, 3]], &[0, 1], Fold::Sum),
        (&[&[0, 0, 2], &[2, 1], &[1]], &[2, 0, 3], Fold::Sum),
        (&[&[0, 2]], &[0, 1, 0], Fold::Sum),
        (&[&[0, 1, 2]], &[2, 0], Fold::Max),
        (&[&[2, 0]], &[0, 1], Fold::Product),
        (&[&[0, 1, 2]], &[1, 2, 0], Fold::Sum),
    ];
    for (seed, (inputs, modes, fold)) in (0..).zip(forms.repeat(3)) {
        let mut draw = Draw::new(seed, DType::F32, 1);
        let dtype = draw.pick(&[DType::F32, DType::Complex32]);
        let (tensors, operands): (Vec<_>, Vec<_>) =
            inputs.iter().map(|modes| operand(&mut draw, dtype, modes)).unzip();
        let ((c, addend), (mut d, mut on_device, described)) =
            (operand(&mut draw, DType::F16, &modes[..1]), output(&mut draw, dtype, modes)?);
        let options = PlanOptions::default().addend(addend);
        let plan = match fold {
            Fold::Sum => TensorPlan::contraction(operands, described, options)?,
            _ => TensorPlan::reduction(fold, operands[0].clone(), described, options)?,
        };
        let c_array = Array::from(c.clone());
        let (host, device) = match seed / 6 {
            0 => (Addend::Zero, Addend::Zero),
            1 => (Addend::output(0.5), Addend::output(0.5)),
            _ => (Addend::tensor(-2, c.view()?), Addend::tensor(-2, &c_array)),
        };
        let (alpha, views) = (
            draw.pick(&[1.0, 1.5, -2.0, 0.0]),
            tensors.iter().map(Tensor::view).collect::<Result<Vec<_>, _>>()?,
        );
        plan.run(alpha, &views, host, &mut d.view_mut()?)?;
        let arrays = tensors
            .iter()
            .map(|x| Array::from(x.clone()).to(&gpu.device()))
            .collect::<Result<Vec<_>, _>>()?;
        DevicePlan::new(&plan, &gpu.device()).run(
            alpha,
            &Vec::from_iter(&arrays),
            device,
            &mut on_device,
        )?;
        assert_eq!(on_device.device(), Some(&gpu.device()));
        assert_same(&on_device, d)?;
    }
    Ok(())
}

#[test]
fn elementwise_forms_and_their_misuse() -> Outcome<()> {
    let Some(gpu) = gpu() else { return Ok(()) };
    let mut draw = Draw::new(0, DType::F32, 1);
    let [(a, first), (b, second)] = [(DType::F32, &[1, 0][..]), (DType::I8, &[1])]
        .map(|(dtype, modes)| operand(&mut draw, dtype, modes));
    let (mut d, mut on_device, described) = output(&mut draw, DType::F32, &[0, 1])?;
    let plan = ElementwisePlan::trinary(
        [first.with_transform(Transform::Relu), second],
        [Fold::Product, Fold::Min],
        described,
        PlanOptions::default(),
    )?;
    let (device_plan, [x, y]) =
        (DevicePlan::new(&plan, &gpu.device()), [&a, &b].map(|x| Array::from(x.clone())));
    for factor in [2.0, 0.0] {
        plan.run(&[(factor, a.view()?), (1.0, b.view()?)], Addend::output(3), &mut d.view_mut()?)?;
        device_plan.run(&[(factor, &x), (1.0, &y)], Addend::output(3), &mut on_device)?;
        assert_same(&on_device, d.clone())?;
    }
    for (inputs, cause) in
        [(&[(1, &x)][..], "needs 2 input(s)"), (&[(1, &x), (1, &x)], "input 1 is f32[")]
    {
        let message =
            device_plan.run(inputs, Addend::Zero, &mut on_device).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    Ok(())
}

#[test]
fn strided_tensors_are_read_and_written_where_they_lie() -> Outcome<()> {
    let Some(gpu) = gpu() else { return Ok(()) };
    let counting = |shape: &[usize]| {
        let count = shape.iter().product::<usize>();
        Tensor::from_vec(shape, (0..count).map(|n| (n % 7) as f32).collect())
    };
    // Every other row, backwards; a transposed matrix; and a window of a larger output.
    let layouts = [([9, 12], [-24, 1], 192), ([12, 10], [1, 12], 0), ([9, 10], [20, 1], 43)];
    let layouts = layouts.map(|(shape, strides, offset)| Layout::new(&shape, &strides, offset));
    let [a, b, d] = layouts.map(Result::unwrap);
    let described = |layout: &Layout, modes| {
        Descriptor::new(DType::F32, layout.clone()).unwrap().with_modes(modes)
    };
    let inputs = [described(&a, "ik"), described(&b, "kj")];
    let plan = TensorPlan::contraction(inputs, described(&d, "ij"), PlanOptions::default())?;

    let (whole, values) = (counting(&[240])?, counting(&[240])?.to_vec::<f32>()?);
    let mut expected = values.clone();
    for (i, j) in (0..9).flat_map(|i| (0..10).map(move |j| (i, j))) {
        let sum: f32 = (0..12).map(|k| values[192 - 24 * i + k] * values[k + 12 * j]).sum();
        expected[43 + 20 * i + j] = 2.0 * sum - values[43 + 20 * i + j];
    }
    for runtime in [gpu, default_device().runtime().clone()] {
        let view = |layout: &Layout| {
            Outcome::Ok(runtime.upload(&counting(&[240])?)?.with_layout(layout.clone())?)
        };
        let (a, b, mut d) = (view(&a)?, view(&b)?, view(&d)?);
        let on_device = DevicePlan::new(&plan, &runtime.device());
        let moved = || runtime.memory().statistics().downloaded_bytes;
        let before = moved();
        on_device.run(2.0, &[&a, &b], Addend::output(-1.0), &mut d)?;
        assert_eq!(moved(), before);

        let shared = d.clone();
        let refusal = on_device.run(1.0, &[&a, &b], Addend::Zero, &mut d).unwrap_err();
        assert!(refusal.to_string().contains("share its memory with no other"), "{refusal}");
        let all = runtime.download(&shared.with_layout(whole.layout().clone())?)?;
        assert_eq!(all.to_vec::<f32>()?, expected);
    }
    Ok(())
}
