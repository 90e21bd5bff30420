//! What is refused, and in which words.

use std::fmt::Debug;

use tenloom_array::{Array, Result, jit, while_loop};
use tenloom_linalg::Truncation;
use tenloom_symmetric::{
    Direction, Fermionic, Leg, SymmetricTensor, U1, Z, einsum, expm, split_eigh, split_svd,
};
use tenloom_tensor::DType;

#[track_caller]
fn assert_refused(result: Result<impl Debug>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

fn spin() -> Leg {
    Leg::new(Direction::Out, [(U1(1), 1), (U1(-1), 2)]).unwrap()
}

#[test]
fn legs_that_do_not_match_are_named() -> Result<()> {
    let (a, b) = (
        SymmetricTensor::eye(&spin())?,
        SymmetricTensor::eye(&Leg::new(Direction::In, [(U1(1), 3)])?)?,
    );
    assert_refused(
        einsum("ij,jk->ik", [&a, &b]),
        "einsum: label 'j' on leg 1 of operand 0 is in {1: 1, -1: 2}, but label 'j' on leg 0 of operand 1 is out {1: 3}",
    );
    assert_refused(einsum("ij,ik->jk", [&a, &a]), "they need opposite directions");
    assert_refused(einsum("ij->i", [&a]), "label 'j' stands 1 time");
    assert_refused(einsum("ii->i", [&a]), "label 'i' stands 3 time");
    assert_refused(
        a.add(&a.conj()?),
        "add: leg 0 of the first tensor is out {1: 1, -1: 2}, but leg 0 of the second",
    );
    let raising = SymmetricTensor::zeros(a.legs(), U1(2), DType::F64)?;
    assert_refused(a.vdot(&raising), "the total charge is 2, but must be 0");
    assert_refused(expm(&raising, 0), "expm: the total charge is 2, but must be 0");
    assert_refused(expm(&a, [0, 1]), "but has 2 and 0");
    assert_refused(a.split_axis(1), "leg 1 is in {1: 1, -1: 2}, which was not made by fusing");
    assert_refused(a.multiply(a.data()), "a factor must have the shape [], not [5]");
    assert_refused(split_svd(&a, 0, &b), "leg 0 of the left factor to keep is out {1: 3}, but");
    let wide = SymmetricTensor::zeros([spin(), b.legs()[1].clone()], U1(0), DType::F64)?;
    assert_refused(
        split_svd(&a, 0, &wide),
        "3 values of charge 1 are to be kept, but there are only 1",
    );
    let truncated = jit(|a: SymmetricTensor| split_svd(&a, 0, Truncation::default().max_rank(1)));
    assert_refused(truncated.call(a), "give an earlier left factor");
    Ok(())
}

#[test]
fn legs_of_different_parts_do_not_meet() -> Result<()> {
    let legs = [Leg::new(Direction::Out, [(U1(0), 2)])?, Leg::new(Direction::Out, [(U1(0), 3)])?];
    let a = SymmetricTensor::normal(legs, U1(0), DType::F64, 0)?;
    let (one, other) = (a.fuse_axes([0, 1])?, a.fuse_axes([1, 0])?);
    assert_refused(einsum("a,a->", [&one.conj()?, &other]), "to be fused from the same legs");
    assert_refused(
        one.add(&other.forget_parts(0)?),
        "is out {0: 6} of [out {0: 2}, out {0: 3}], but",
    );
    assert_eq!(one.forget_parts(0)?.legs(), other.forget_parts(0)?.legs());
    let goes_on = |it: &SymmetricTensor| it.norm()?.greater(0);
    assert_refused(
        while_loop(goes_on, |it| it.multiply(0)?.conj(), a),
        "a symmetric tensor's legs",
    );
    Ok(())
}

#[test]
fn a_sector_of_rounding_errors_counts_as_hermitian() -> Result<()> {
    let with = |x: f64| {
        let a = SymmetricTensor::eye(&spin())?
            .with_data(Array::from_vec([5], vec![1.0, x, 2.0 * x, -x, x])?)?;
        split_eigh(&a, 0, Truncation::default().max_rank(1))?.values.to_vec::<f64>()
    };
    assert_eq!(with(1e-17)?, [1.0]);
    assert_refused(with(1e-12), "not Hermitian in the sector of charge -1");
    Ok(())
}

#[test]
fn charges_must_form_one_group() -> Result<()> {
    assert_refused(
        Leg::new(Direction::In, [(Z::<2>(1), 1), (Z::<2>(3), 1)]),
        "the charge 1 is given twice",
    );
    assert_refused(
        Leg::new(Direction::In, [(Fermionic(Z::<3>(1)), 1)]),
        "fermionic Z3 has no parity",
    );
    assert_refused(
        SymmetricTensor::zeros([spin()], Z::<2>(0), DType::F64),
        "charges of U(1) and of Z2",
    );
    let parity = SymmetricTensor::eye(&Leg::new(Direction::In, [(Z::<2>(1), 1)])?)?;
    assert_refused(
        einsum("ij,kl", [SymmetricTensor::eye(&spin())?, parity]),
        "charges of U(1) and of Z2",
    );
    Ok(())
}

#[test]
fn dense_data_that_breaks_the_symmetry_is_located() -> Result<()> {
    let convert =
        |dense: Array| SymmetricTensor::from_dense([spin(), spin().dual()], U1(0), &dense);
    for stray in [1e-300, f64::NAN] {
        let dense = Array::from_vec([3, 3], vec![1.0, 0.0, 0.0, 0.0, 1.0, 1.0, stray, 1.0, 1.0])?;
        let words = "do not add up to 0: index 2 of leg 0 has the charge -1 out, index 0 of leg 1 has the charge 1 in";
        assert_refused(convert(dense.clone()), words);
        assert_refused(jit(convert).call(dense), words);
    }
    assert_refused(
        convert(Array::eye(2)?),
        "the dense array must have the shape [3, 3], not [2, 2]",
    );
    Ok(())
}

#[test]
fn what_is_too_large_is_refused_at_once() -> Result<()> {
    let huge = Leg::new(Direction::Out, [(U1(0), 1 << 40)])?;
    assert_refused(
        SymmetricTensor::zeros(vec![spin(); 60], U1(0), DType::F64),
        "more than 4194304 blocks",
    );
    assert_refused(
        SymmetricTensor::zeros(vec![spin(); 65], U1(65), DType::F64),
        "more than 64 legs",
    );
    assert_refused(SymmetricTensor::zeros([&huge, &huge], U1(0), DType::F64), "elements");
    assert_refused(
        SymmetricTensor::zeros([&huge, &huge], U1(1), DType::F64)?.to_dense(),
        "elements",
    );
    Ok(())
}

#[test]
fn version_1_is_read_and_damage_is_refused() -> Result<()> {
    // A vector of total charge 1, whose one leg was fused from one leg.
    let numbers = [1_i64, 1, 0, 0, 1, 1, 1, 0, 0, 2, 1, 1, -1, 2];
    let read = |numbers: &[i64]| {
        SymmetricTensor::from_arrays([
            Array::from_vec([numbers.len()], numbers.to_vec())?,
            Array::ones([1])?,
        ])
    };
    assert_eq!(read(&numbers)?.legs()[0].parts(), [spin()]);
    assert_eq!(read(&numbers)?.to_arrays()?[0].to_vec::<i64>()?, numbers);
    (0..numbers.len()).for_each(|len| assert_refused(read(&numbers[..len]), "damaged"));
    assert_refused(read(&[2]), "version 2");
    assert_refused(read(&[&[1, 0], &[1; 5000][..]].concat()), "legs in a fused one");
    for (at, wild) in
        (0..numbers.len()).flat_map(|at| [-1, 3, i64::MAX, i64::MIN].map(|wild| (at, wild)))
    {
        let mut changed = numbers;
        changed[at] = wild;
        assert!(read(&changed).map_or(true, |tensor| tensor.norm().is_ok()));
    }
    Ok(())
}

#[test]
fn extreme_numbers_are_refused_by_their_charges() -> Result<()> {
    assert_refused(
        Leg::new(Direction::Out, [(U1(i64::MAX), 1)]),
        "the charge 9223372036854775807 is too large",
    );
    let operator = |elements: Vec<f64>| {
        SymmetricTensor::from_dense(
            [spin(), spin().dual()],
            U1(0),
            &Array::from_vec([3, 3], elements)?,
        )
    };
    let broken = operator(vec![f64::NAN, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0])?;
    assert_refused(
        split_svd(&broken, 0, Truncation::default()),
        "split_svd: the matrix of the sector of charge 1 has a NaN",
    );
    assert_refused(expm(&broken, 0), "sector of charge 1 has a NaN");
    let huge =
        operator([1.0, 0.0, 0.0, 0.0, 1.0, 1.0, 0.0, -1.0, 1.0].map(|x| x * 1.5e308).into())?;
    assert_refused(
        split_eigh(&huge, 0, Truncation::default()),
        "not Hermitian in the sector of charge -1",
    );
    Ok(())
}
