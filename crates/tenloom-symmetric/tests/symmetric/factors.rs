//! Factorisations, against those of the dense matrices.

use tenloom_array::{Array, Result, s};
use tenloom_linalg::{self as linalg, Absorb, Truncation};
use tenloom_symmetric::{
    Charge, Direction, Leg, SymmetricTensor, einsum, expm, split, split_eigh, split_qr, split_svd,
};
use tenloom_tensor::DType;

use crate::random::{BOSONS, FERMIONS, assert_close, assert_same, cases, dense};

#[test]
fn factors_are_orthonormal_and_multiply_to_the_tensor() -> Result<()> {
    for mut random in cases(&BOSONS, 2).chain(cases(&FERMIONS, 4)) {
        let legs = random.legs(4);
        let (a, all) = (random.tensor(&legs, DType::Complex64), Truncation::default());
        let (qr, svd) = (split_qr(&a, [3, 1])?, split_svd(&a, [3, 1], all)?);
        let (left, even) =
            (split(&a, [3, 1], all, Absorb::Left)?, split(&a, [3, 1], all, Absorb::Evenly)?);
        let scaled = svd.vh.scale_axis(0, &svd.s)?;
        for pair in [
            [&qr.q, &qr.r],
            [&svd.u, &scaled],
            [&left.left, &left.right],
            [&even.left, &even.right],
        ] {
            assert_same(&einsum("dbx,xac->abcd", pair)?, &a);
        }
        for q in [qr.q, svd.u, left.right.transpose([1, 2, 0])?] {
            let incoming =
                Vec::from_iter((0..2).filter(|&axis| q.legs()[axis].direction() == Direction::In));
            let gram = einsum("abx,aby->xy", [&q.conj()?, &q.twist(incoming)?])?;
            assert_same(&gram, &SymmetricTensor::eye(&q.legs()[2])?.astype(q.dtype())?);
        }
    }
    Ok(())
}

#[test]
fn a_truncation_keeps_the_largest_values_of_all_sectors() -> Result<()> {
    let all = Truncation::default();
    let truncations = [
        all.max_rank(3),
        all.cutoff(0.4),
        all.discarded_weight(0.2).max_rank(5),
        all.absolute_cutoff(1e9),
    ];
    for (mut random, truncation) in cases(&BOSONS, 4).zip(truncations.into_iter().cycle()) {
        let legs = random.legs(4);
        let a = random.tensor(&legs, DType::F64);
        let found = split_svd(&a, [0, 1], truncation)?;
        // The dense matrix has further values, which are zero.
        let expected = linalg::split_svd(
            &dense(&a),
            [0, 1],
            truncation.cutoff(1e-13).max_rank(found.s.shape()?[0]),
        )?;
        let asked = linalg::split_svd(&dense(&a), [0, 1], truncation)?.s;
        assert_eq!(asked.greater(1e-13)?.sum(..)?.item::<i64>()? as usize, found.s.shape()?[0]);
        assert_close(&found.s.sort(0)?.flip(0)?, &expected.s);
        assert_close(&found.discarded_weight, &expected.discarded_weight);
        assert_close(&found.first_discarded, &expected.first_discarded);
        let rebuilt = einsum("abx,xcd->abcd", [&found.u.scale_axis(-1, &found.s)?, &found.vh])?;
        assert_close(
            &dense(&rebuilt),
            &tenloom_array::einsum("abx,x,xcd->abcd", [expected.u, expected.s, expected.vh])?,
        );
        let mirrored = split(&a, [0, 1], &found.u, Absorb::Left)?;
        assert_same(&einsum("abx,xcd->abcd", [&mirrored.left, &mirrored.right])?, &rebuilt);
        assert_same(&split_svd(&a, [0, 1], &mirrored.left)?.u, &found.u);
    }
    Ok(())
}

#[test]
fn operators_have_their_dense_spectra_and_exponentials() -> Result<()> {
    for mut random in cases(&BOSONS, 2) {
        let (i, j) = (random.leg(), random.leg());
        let legs: [Leg; 4] = [i.dual(), i.clone(), j.dual(), j.clone()];
        let a =
            SymmetricTensor::normal(legs, Charge::neutral(), DType::Complex64, random.below(100))?;
        let matrix = |a: &SymmetricTensor| {
            dense(a).transpose([1, 3, 0, 2])?.reshape([i.size() * j.size(); 2])
        };
        assert_close(&matrix(&expm(&a, [1, 3])?)?, &linalg::expm(&matrix(&a)?)?);

        let (h, three) =
            (a.add(&a.conj()?.transpose([1, 0, 3, 2])?)?, Truncation::default().max_rank(3));
        let (found, expected) =
            (split_eigh(&h, [1, 3], three)?, linalg::truncated_eigh(&matrix(&h)?, three)?);
        assert_close(&found.values.sort(0)?, &expected.values.sort(0)?);
        assert_close(&found.discarded_weight, &expected.discarded_weight);
        assert_close(&found.first_discarded, &expected.first_discarded.abs()?);
        assert_same(
            &einsum("kilj,klx->ijx", [&h, &found.vectors])?,
            &found.vectors.scale_axis(2, &found.values)?,
        );
    }
    Ok(())
}

#[test]
fn functions_of_fermionic_operators_follow_their_action() -> Result<()> {
    for mut random in cases(&FERMIONS, 4) {
        let (i, j) = (random.leg(), random.leg());
        let a = &SymmetricTensor::normal(
            [&i, &j, &i.dual(), &j.dual()],
            Charge::neutral(),
            DType::F64,
            0,
        )? * 0.05;
        let state = random.tensor(&[i, j], DType::F64);
        let (mut term, mut series) = (state.clone(), state.clone());
        for order in 1..12 {
            term = einsum("ijkl,kl->ij", [&a, &term])?.divide(order)?;
            series = series.add(&term)?;
        }
        assert_same(&einsum("ijkl,kl->ij", [&expm(&a, [0, 1])?, &state])?, &series);
    }
    Ok(())
}

#[test]
fn a_side_may_have_no_legs() -> Result<()> {
    let mut random = cases(&BOSONS, 1).next().unwrap();
    let legs = random.legs(3);
    let a = random.tensor(&legs, DType::F64);
    for left in [vec![], vec![0, 1, 2]] {
        let values: Array = split_svd(&a, left, Truncation::default())?.s;
        assert_close(&values.slice(s![0])?, &a.norm()?);
    }
    Ok(())
}
