//! The plans with modes, transforms and factors, against a loop over every index.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use tenloom_kernels::{
    Addend, Descriptor, ElementwisePlan, Fold, Input, InstructionSet, Operand, PlanOptions,
    TensorPlan, Transform,
};
use tenloom_tensor::{Complex64 as C, DType, Kind, Layout, Primitive, Tensor, dispatch};

/// A tensor with a mode for each axis, which indexes a list of extents.
#[derive(Clone, Debug)]
struct Named {
    modes: Vec<usize>,
    dtype: DType,
    transform: Transform,
    /// Decides the order of the axes in memory, and their directions.
    seed: usize,
}

impl Named {
    fn plain(modes: &[usize], dtype: DType) -> Self {
        Self { modes: modes.into(), dtype, transform: Transform::Identity, seed: 0 }
    }

    /// Of values between ½ and 2, which every dtype holds and every transform takes.
    fn tensor(&self, extents: &[usize]) -> Tensor {
        let shape: Vec<_> = self.modes.iter().map(|&mode| extents[mode]).collect();
        let (mut strides, mut span) = (vec![0; shape.len()], 1);
        for axis in (0..shape.len()).rev().map(|axis| (axis + self.seed) % shape.len()) {
            strides[axis] = if self.seed >> (4 + axis) & 3 == 3 { -span } else { span };
            span *= shape[axis].max(1) as isize;
        }
        let value = |i: usize| {
            C::new(0.5 + ((i * i + i / 7 + self.seed) % 7) as f64 / 4.0, (i % 3) as f64 / 2.0)
                .into()
        };
        let layout = Layout::strided(&shape, &strides).unwrap();
        dispatch!(self.dtype, T => Tensor::from_parts(layout, (0..span as usize).map(|i| T::from_scalar(value(i))).collect()).unwrap(), _ => unreachable!())
    }

    fn operand(&self, tensor: &Tensor) -> Operand {
        Descriptor::of(tensor).with_modes(&self.modes).with_transform(self.transform)
    }

    fn read(&self, tensor: &Tensor, index: &[usize]) -> C {
        let at: Vec<_> = self.modes.iter().map(|&mode| index[mode]).collect();
        let z = C::from_scalar(tensor.view().unwrap().scalar(&at).unwrap());
        match self.transform {
            Transform::Negate => -z,
            Transform::Abs => z.norm().into(),
            Transform::Sqrt => z.sqrt(),
            Transform::Exp => z.exp(),
            Transform::Log => z.ln(),
            Transform::Sin => z.sin(),
            Transform::Cos => z.cos(),
            Transform::Tanh => z.tanh(),
            Transform::Reciprocal => z.inv(),
            Transform::Conjugate => z.conj(),
            _ => z,
        }
    }
}

/// Calls `visit` with `index` at every combination of these modes.
fn for_each(
    modes: &[usize],
    extents: &[usize],
    index: &mut [usize],
    visit: &mut dyn FnMut(&mut [usize]),
) {
    let Some((&mode, rest)) = modes.split_first() else { return visit(index) };
    for position in 0..extents[mode] {
        index[mode] = position;
        for_each(rest, extents, index, visit);
    }
}

fn distinct(modes: impl IntoIterator<Item = usize>) -> Vec<usize> {
    std::collections::BTreeSet::from_iter(modes).into_iter().collect()
}

/// `expected` gives the value at an index, and the size of the terms that made it.
fn compare(
    output: &Named,
    found: &Tensor,
    extents: &[usize],
    compute: DType,
    expected: impl Fn(&mut [usize]) -> (C, f64),
) {
    let epsilon = |dtype: DType| {
        [(DType::BF16, 4e-3), (DType::F16, 5e-4), (DType::F32, 6e-8)]
            .iter()
            .find(|(known, _)| *known == dtype.real())
            .map_or(2e-16, |pair| pair.1)
    };
    for_each(&distinct(output.modes.clone()), extents, &mut vec![0; extents.len()], &mut |index| {
        let (found, (value, size)) = (output.read(found, index), expected(index));
        let allowed = epsilon(output.dtype) * value.norm() + 40.0 * epsilon(compute) * size;
        assert!(
            found == value || (found - value).norm() <= allowed,
            "{found}, not {value}, at {index:?}"
        );
    });
}

#[derive(Clone, Debug)]
enum With {
    Nothing,
    Output,
    Tensor(Named),
}

fn apply(fold: Fold, x: C, y: C) -> C {
    match fold {
        Fold::Sum => x + y,
        Fold::Product => x * y,
        Fold::Max => x.re.max(y.re).into(),
        _ => x.re.min(y.re).into(),
    }
}

/// A contraction if the fold is a sum, and else a reduction of the first input.
fn check(
    fold: Fold,
    extents: &[usize],
    inputs: &[Named],
    with: &With,
    output: &Named,
    compute: DType,
    [alpha, beta]: [C; 2],
) {
    let tensors: Vec<_> = inputs.iter().map(|input| input.tensor(extents)).collect();
    let added = if let With::Tensor(c) = with { c } else { output };
    let (c, mut options) = (added.tensor(extents), PlanOptions::default().compute(compute));
    if let With::Tensor(_) = with {
        options = options.addend(added.operand(&c));
    }
    let mut summed = distinct(inputs.iter().flat_map(|input| input.modes.clone()));
    summed.retain(|mode| !output.modes.contains(mode));

    for &set in InstructionSet::available() {
        let (mut d, options) = (output.tensor(extents), options.clone().instruction_set(set));
        let mut operands = inputs.iter().zip(&tensors).map(|(input, tensor)| input.operand(tensor));
        let plan = match fold {
            Fold::Sum => TensorPlan::contraction(operands, output.operand(&d), options),
            _ => TensorPlan::reduction(fold, operands.next().unwrap(), output.operand(&d), options),
        };
        let addend = match with {
            With::Nothing => Addend::Zero,
            With::Output => Addend::output(beta),
            With::Tensor(_) => Addend::tensor(beta, c.view().unwrap()),
        };
        let views: Vec<_> = tensors.iter().map(|tensor| tensor.view().unwrap()).collect();
        plan.unwrap().run(alpha, &views, addend, &mut d.view_mut().unwrap()).unwrap();
        compare(output, &d, extents, compute, |index| {
            let (mut total, mut size) = (None, 1.0);
            for_each(&summed, extents, index, &mut |index| {
                let term: C = inputs
                    .iter()
                    .zip(&tensors)
                    .map(|(input, tensor)| input.read(tensor, index))
                    .product();
                (total, size) = (
                    Some(total.map_or(term, |total| apply(fold, total, term))),
                    size + term.norm() + 1.0,
                );
            });
            let old = if let With::Nothing = with { C::ZERO } else { beta * added.read(&c, index) };
            let total = total.unwrap_or(C::ZERO);
            (
                alpha * total + old,
                4.0 * (size + total.norm() * if fold == Fold::Product { size } else { 0.0 })
                    + old.norm(),
            )
        });
    }
}

const TRANSFORMS: &[Transform] = &[
    Transform::Negate,
    Transform::Abs,
    Transform::Sqrt,
    Transform::Exp,
    Transform::Log,
    Transform::Sin,
    Transform::Cos,
    Transform::Tanh,
    Transform::Reciprocal,
    Transform::Conjugate,
];
const FLOATS: &[DType] =
    &[DType::F16, DType::BF16, DType::F32, DType::F64, DType::Complex32, DType::Complex64];
const FOLDS: &[Fold] = &[Fold::Sum, Fold::Product, Fold::Max, Fold::Min];
const MODES: usize = 4;

/// The same dtype is likelier than a mix, since only that takes the fastest paths.
fn named(compute: DType) -> impl Strategy<Value = Named> + Clone {
    let storable = &FLOATS[..if compute.kind() == Kind::Complex { 6 } else { 4 }];
    let transform = prop_oneof![2 => Just(Transform::Identity), 1 => select(TRANSFORMS)];
    (
        vec(0..MODES, 0..4),
        prop_oneof![2 => Just(compute), 1 => select(storable)],
        transform,
        0..1024_usize,
    )
        .prop_map(|(modes, dtype, transform, seed)| Named { modes, dtype, transform, seed })
}

fn as_output(mut named: Named, compute: DType) -> Named {
    if compute.kind() == Kind::Complex && named.dtype.kind() != Kind::Complex {
        named.dtype = compute;
    }
    Named { transform: Transform::Identity, ..named }
}

fn factor(compute: DType) -> impl Strategy<Value = C> {
    select(vec![
        C::ZERO,
        C::ONE,
        C::ONE,
        C::new(-2.0, 0.0),
        C::new(0.5, f64::from(compute.kind() == Kind::Complex)),
    ])
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 700, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn sums_of_products_and_reductions(
        (compute, mut tensors, alpha, beta) in select(&FLOATS[2..]).prop_flat_map(|c| (Just(c), vec(named(c), 3..7), factor(c), factor(c))),
        extents in vec(select(&[0_usize, 1, 2, 2, 3, 3, 3, 4, 5, 5, 9][..]), MODES),
        (fold, with) in (select(FOLDS), 0..3),
    ) {
        let (output, mut c) = (as_output(tensors.remove(0), compute), tensors.remove(0));
        c.modes.retain(|mode| output.modes.contains(mode));
        let is_ordered = compute.kind() == Kind::Float && !extents.contains(&0) && extents.iter().product::<usize>() < 60;
        let fold = if tensors.len() == 1 && is_ordered && output.dtype == compute { fold } else { Fold::Sum };
        let output = if extents.iter().product::<usize>() > 100 && output.dtype == DType::F16 { Named { dtype: DType::BF16, ..output } } else { output };
        check(fold, &extents, &tensors, &[With::Nothing, With::Output, With::Tensor(c)][with as usize], &output, compute, [alpha, beta]);
    }

    #[test]
    fn elementwise_forms(
        (compute, mut tensors, factors) in select(&FLOATS[2..4]).prop_flat_map(|c| (Just(c), vec(named(c), 3..5), vec(factor(c), 3))),
        extents in vec(select(&[0_usize, 1, 2, 3, 5, 30][..]), MODES),
        (folds, is_in_place) in (vec(select(FOLDS), 2), any::<bool>()),
    ) {
        let output = as_output(tensors.remove(0), compute);
        tensors.iter_mut().for_each(|input| input.modes.retain(|mode| output.modes.contains(mode)));
        let last = tensors.len() - 1;
        if is_in_place {
            tensors[last] = Named { transform: tensors[last].transform, ..output.clone() };
        }
        let (values, mut d) = (Vec::from_iter(tensors.iter().map(|input| input.tensor(&extents))), output.tensor(&extents));
        let operand = |i: usize| tensors[i].operand(&values[i]);
        let options = PlanOptions::default().compute(compute).addend(operand(last));
        let plan = match last {
            1 => ElementwisePlan::binary(operand(0), folds[0], output.operand(&d), options),
            _ => ElementwisePlan::trinary([operand(0), operand(1)], [folds[0], folds[1]], output.operand(&d), options),
        };
        let inputs: Vec<_> = (0..last).map(|i| (factors[i], values[i].view().unwrap())).collect();
        let c = if is_in_place { Addend::output(factors[last]) } else { Addend::tensor(factors[last], values[last].view()?) };
        plan?.run(&inputs, c, &mut d.view_mut()?)?;
        compare(&output, &d, &extents, compute, |index| {
            let part = |i: usize| factors[i] * tensors[i].read(&values[i], index);
            let size = (0..=last).map(|i| part(i).norm() + 1.0).product();
            ((1..=last).fold(part(0), |total, i| apply(folds[i - 1], total, part(i))), size)
        });
    }

    #[test]
    fn permutations_move_every_element(
        extents in vec(select(&[1_usize, 2, 2, 3, 4, 8, 9, 17, 40, 300][..]), 1..7),
        order in Just(vec![0_usize, 1, 2, 3, 4, 5]).prop_shuffle(),
        dtype in select(&[DType::U8, DType::I16, DType::F32, DType::F64, DType::Complex64][..]),
    ) {
        let mut shape = Vec::new();
        extents.into_iter().for_each(|extent| shape.push(extent.min(40_000 / shape.iter().product::<usize>())));
        let (own, order): (Vec<_>, Vec<_>) = ((0..shape.len()).collect(), order.into_iter().filter(|&axis| axis < shape.len()).collect());
        dispatch!(dtype, T => {
            let numbers = (0..shape.iter().product::<usize>()).map(|i| T::from_scalar(((i + i / 251) as i64).into()));
            let input = Tensor::from_vec(&shape, numbers.collect())?;
            let expected = input.clone().permute(&order)?;
            let mut output = Tensor::zeros(dtype, expected.shape())?;
            tenloom_kernels::permute(1, Input::new(input.view()?, &own), &mut output.view_mut()?, &order)?;
            prop_assert!(output.to_vec::<T>()? == expected.to_vec::<T>()?);
        }, _ => unreachable!());
    }
}

#[test]
fn large_products_with_transforms_mixed_types_and_factors() {
    let factors = [C::new(-2.0, 0.0), C::new(0.5, 0.0)];
    let with = |dtype, transform| Named { transform, ..Named::plain(&[0, 2], dtype) };
    let rows = [
        (
            [50, 30, 270],
            with(DType::Complex64, Transform::Conjugate),
            DType::F32,
            DType::Complex64,
            DType::Complex64,
        ),
        ([150, 7, 260], with(DType::F16, Transform::Relu), DType::BF16, DType::BF16, DType::F32),
        ([5, 6, 2100], with(DType::F64, Transform::Identity), DType::F64, DType::F64, DType::F64),
        ([20, 21, 22], with(DType::I32, Transform::Negate), DType::U8, DType::I32, DType::I64),
    ];
    for (extents, a, b, d, compute) in rows {
        let factors = if compute == DType::I64 { [factors[0], C::ONE] } else { factors };
        check(
            Fold::Sum,
            &extents,
            &[a, Named::plain(&[2, 1], b)],
            &With::Output,
            &Named::plain(&[0, 1], d),
            compute,
            factors,
        );
    }
}

#[test]
fn a_large_narrow_output_is_made_in_pieces() {
    let (rows, columns) =
        (Vec::from_iter((0..1500).map(|i| i % 13)), Vec::from_iter((0..1001).map(|i| i % 7)));
    let vector = |values: &[i16]| Tensor::from_vec(&[values.len()], values.to_vec()).unwrap();
    let (a, b, c) = (
        vector(&rows),
        vector(&columns),
        Tensor::from_vec(&[1500, 1001], (0..1500 * 1001).map(|i| (i % 11) as i16).collect())
            .unwrap(),
    );
    let mut d = Tensor::zeros(DType::I16, &[1500, 1001]).unwrap();
    let inputs = [Input::new(a.view().unwrap(), "i"), Input::new(b.view().unwrap(), "j")];
    tenloom_kernels::contract(
        2,
        &inputs,
        Addend::tensor(3, c.view().unwrap()),
        &mut d.view_mut().unwrap(),
        "ij",
    )
    .unwrap();
    let expected =
        (0..1500 * 1001).map(|i| 2 * rows[i / 1001] * columns[i % 1001] + 3 * (i % 11) as i16);
    assert!(d.to_vec::<i16>().unwrap().into_iter().eq(expected));
}

#[test]
fn the_one_call_forms() -> tenloom_kernels::Result<()> {
    let (matrix, pair) =
        (Descriptor::row_major(DType::F64, &[2, 2])?, Descriptor::row_major(DType::F64, &[2])?);
    let (x, v, mut d, mut sums) =
        ([1.0, -2.0, 3.0, 4.0], [10.0, 20.0], [f64::NAN; 4], [f64::NAN; 2]);
    let (x, v) = (Input::new(matrix.view(&x)?, "ij"), Input::new(pair.view(&v)?, "i"));

    tenloom_kernels::permute(
        2.0,
        x.clone().with_transform(Transform::Relu),
        &mut matrix.view_mut(&mut d)?,
        "ji",
    )?;
    assert_eq!(d, [2.0, 6.0, 0.0, 8.0]);
    // With a β of 0, the NaN in the output is not read.
    tenloom_kernels::reduce(
        Fold::Max,
        1.0,
        x.clone(),
        Addend::output(0.0),
        &mut pair.view_mut(&mut sums)?,
        "j",
    )?;
    assert_eq!(sums, [3.0, 4.0]);
    tenloom_kernels::binary(
        (1.0, x.clone()),
        Fold::Sum,
        (0.5, v.clone()),
        &mut matrix.view_mut(&mut d)?,
        "ij",
    )?;
    assert_eq!(d, [6.0, 3.0, 13.0, 14.0]);
    tenloom_kernels::trinary(
        [(1.0, x.clone()), (1.0, v), (20.0, x)],
        [Fold::Product, Fold::Min],
        &mut matrix.view_mut(&mut d)?,
        "ij",
    )?;
    assert_eq!(d, [10.0, -40.0, 60.0, 80.0]);
    Ok(())
}

#[test]
fn misuse_is_refused_with_its_cause() {
    let of = |dtype, extents: &[usize], modes| {
        Descriptor::row_major(dtype, extents).unwrap().with_modes(modes)
    };
    let (real, plain) = (|extents, modes| of(DType::F64, extents, modes), PlanOptions::default());
    let refusal = |a, d, options: &PlanOptions| {
        TensorPlan::permutation(a, d, options.clone()).unwrap_err().to_string()
    };
    assert_eq!(
        refusal(real(&[2, 3], "ii"), real(&[2], "i"), &plain),
        "mode 'i' has both extent 2 and extent 3"
    );
    assert_eq!(
        refusal(real(&[2], "i"), real(&[1], "i"), &plain),
        "mode 'i' has both extent 1 and extent 2"
    );
    assert!(
        refusal(real(&[2, 3], "ij"), real(&[2], "i"), &plain)
            .starts_with("mode 'j' is missing from the output")
    );
    assert!(
        refusal(
            real(&[2], "i"),
            Descriptor::strided(DType::F64, &[2], &[0]).unwrap().with_modes("i"),
            &plain
        )
        .contains("do not overlap")
    );
    assert_eq!(
        refusal(of(DType::Complex32, &[2], "i"), real(&[2], "i"), &plain),
        "complex arithmetic needs a complex output"
    );
    assert_eq!(
        refusal(real(&[2], "i"), real(&[2], "i"), &plain.clone().compute(DType::F16)),
        "compute type: not defined for f16"
    );

    let vector = Descriptor::row_major(DType::F64, &[3]).unwrap();
    assert!(
        vector
            .view(&[0.0; 2])
            .unwrap_err()
            .to_string()
            .ends_with("needs a buffer of 3 elements, but it has 2")
    );
    let plan = TensorPlan::permutation(real(&[3], "i"), real(&[3], "i"), plain).unwrap();
    let (x, mut d) = (vector.view(&[0.0; 3]).unwrap(), [0.0; 3]);
    assert!(
        plan.run(
            C::I,
            std::slice::from_ref(&x),
            Addend::Zero,
            &mut vector.view_mut(&mut d).unwrap()
        )
        .is_err()
    );
    assert!(
        plan.run(
            1.0,
            std::slice::from_ref(&x),
            Addend::tensor(1.0, x.clone()),
            &mut vector.view_mut(&mut d).unwrap()
        )
        .is_err()
    );
}

#[test]
fn a_plan_counts_its_flops_and_needs_a_few_blocks_at_any_size() {
    let square =
        |modes| Descriptor::row_major(DType::Complex64, &[1 << 14; 2]).unwrap().with_modes(modes);
    let plan: &(dyn std::any::Any + Send + Sync) = &TensorPlan::contraction(
        [square("ik"), square("kj")],
        square("ij"),
        PlanOptions::default(),
    )
    .unwrap();
    let plan = plan.downcast_ref::<TensorPlan>().unwrap();
    assert_eq!(plan.flops(), 8.0 * 2_f64.powi(42));
    assert!(plan.workspace_bytes(2) < 20 << 20);
}

#[test]
fn large_permutations_are_streamed_whole() {
    for (shape, order) in [([3, 1201, 1171], [0, 2, 1]), ([601, 1409, 5], [1, 0, 2])] {
        let input = Tensor::from_vec(&shape, (0..shape.iter().product::<usize>() as u32).collect())
            .unwrap();
        let expected = input.clone().permute(&order).unwrap();
        let mut output = Tensor::zeros(DType::U32, expected.shape()).unwrap();
        tenloom_kernels::permute(
            1,
            Input::new(input.view().unwrap(), &[0, 1, 2]),
            &mut output.view_mut().unwrap(),
            &order,
        )
        .unwrap();
        assert!(output.to_vec::<u32>().unwrap() == expected.to_vec::<u32>().unwrap());
    }
}

#[test]
fn integer_factors_wrap_and_an_empty_fold_gives_the_stored_types_extreme()
-> tenloom_kernels::Result<()> {
    let (pair, mut d) = (Descriptor::row_major(DType::U32, &[2])?, [10_u32; 2]);
    tenloom_kernels::contract(
        -1.0,
        &[Input::new(pair.view(&[3_u32, 4])?, "i")],
        Addend::output(1.0),
        &mut pair.view_mut(&mut d)?,
        "i",
    )?;
    assert_eq!(d, [7, 6]);
    let none = Input::new(Descriptor::row_major(DType::I32, &[0])?.view::<i32>(&[])?, "i");
    let mut d = Tensor::zeros(DType::I32, &[])?;
    tenloom_kernels::reduce(Fold::Max, 1, none, Addend::output(1), &mut d.view_mut()?, "")?;
    assert_eq!(d.to_vec::<i32>()?, [i32::MIN]);

    let of = |extents: &[usize], modes| {
        Descriptor::row_major(DType::F64, extents).unwrap().with_modes(modes)
    };
    let plan = TensorPlan::contraction(
        [of(&[8192, 8192, 2], "ikl"), of(&[8192, 64], "kj")],
        of(&[8192, 64], "ij"),
        PlanOptions::default(),
    )?;
    assert!(plan.workspace_bytes(1) < 12 << 20);
    Ok(())
}

fn described(tensor: &Tensor, modes: impl tenloom_kernels::IntoModes) -> Operand {
    Descriptor::of(tensor).with_modes(modes)
}

#[test]
fn a_mode_of_one_input_is_summed_in_the_compute_type() -> Result<(), Box<dyn std::error::Error>> {
    let ones = Tensor::from_vec(&[2], vec![1.0_f64; 2])?;
    for (a, sum) in [
        (Tensor::from_vec(&[2, 3], vec![true; 6])?, 3.0),
        (Tensor::from_vec(&[2, 3], vec![2_f32.powi(127); 6])?, 3.0 * 2_f64.powi(127)),
        (Tensor::from_vec(&[2, 3], vec![1_i64 << 62; 6])?, 3.0 * 2_f64.powi(62)),
    ] {
        let (inputs, mut d) =
            ([described(&a, "ij"), described(&ones, "i")], Tensor::zeros(DType::F64, &[2])?);
        let plan = TensorPlan::contraction(inputs, described(&d, "i"), PlanOptions::default())?;
        plan.run(1.0, &[a.view()?, ones.view()?], Addend::Zero, &mut d.view_mut()?)?;
        assert_eq!(d.to_vec::<f64>()?, [sum; 2], "{}", a.dtype());
    }
    Ok(())
}

#[test]
fn a_large_output_of_short_axes_is_updated_in_pieces() -> Result<(), Box<dyn std::error::Error>> {
    let (modes, counts) = (Vec::from_iter(0..20), || (0..1 << 20).map(|n| (n % 1000) as f32));
    let a = Tensor::from_vec(&[2; 20], counts().collect())?;
    let mut d = Tensor::from_vec(&[2; 20], vec![1_f32; 1 << 20])?;
    let inputs = [described(&a, &modes), described(&a, &modes)];
    let plan = TensorPlan::contraction(inputs, described(&d, &modes), PlanOptions::default())?;
    plan.run(1.0, &[a.view()?, a.view()?], Addend::output(1.0), &mut d.view_mut()?)?;
    assert!(d.to_vec::<f32>()?.into_iter().eq(counts().map(|x| x * x + 1.0)));
    Ok(())
}

#[test]
fn products_of_integers_count_as_operations() -> Result<(), Box<dyn std::error::Error>> {
    let x = Tensor::zeros(DType::I32, &[20, 20])?;
    let inputs = [described(&x, "ik"), described(&x, "kj")];
    let plan = TensorPlan::contraction(inputs, described(&x, "ij"), PlanOptions::default())?;
    assert_eq!(plan.flops(), 2.0 * 20.0 * 20.0 * 20.0);
    Ok(())
}
