//! Interacting fermions that hop between all sites, against exact diagonalisation.

use tenloom_array::{Array, Result};
use tenloom_linalg::{Truncation, eigvalsh};
use tenloom_solve::{Options, Wanted, eigsh};
use tenloom_symmetric::{
    Direction, Fermionic, Leg, SymmetricTensor, U1, einsum, split_eigh, split_svd,
};
use tenloom_tensor::DType;

use crate::random::{FERMIONS, assert_close, cases, dense};

const SITES: usize = 4;

/// Each is a coefficient and a product of operators. A positive change creates a particle on its site.
fn terms() -> Vec<(f64, Vec<(usize, i64)>)> {
    let pairs = (0..SITES * SITES).map(|n| (n / SITES, n % SITES));
    let hops = pairs.map(|(i, j)| (((i + 1) as f64 * (j + 1) as f64).sin(), vec![(i, 1), (j, -1)]));
    let pair_hops = [[0, 2, 3, 1], [1, 3, 2, 0]]
        .map(|[a, b, c, d]| (0.7, vec![(a, 1), (b, 1), (c, -1), (d, -1)]));
    hops.chain(pair_hops).collect()
}

/// The matrix between occupations, by Jordan and Wigner's rule. Site 0 is the highest bit.
fn matrix() -> Result<Array> {
    let mut elements = vec![0.0; 1 << (2 * SITES)];
    for ((coefficient, operators), first) in
        terms().iter().flat_map(|it| (0..1_usize << SITES).map(move |n| (it, n)))
    {
        let act = |(state, amplitude): (usize, f64), &(site, change): &(usize, i64)| {
            let (bit, passed) = (1 << (SITES - 1 - site), (state >> (SITES - site)).count_ones());
            ((state & bit == 0) == (change > 0))
                .then_some((state ^ bit, amplitude * (-1.0_f64).powi(passed as i32)))
        };
        if let Some((last, amplitude)) = operators.iter().try_rfold((first, *coefficient), act) {
            elements[last << SITES | first] += amplitude;
        }
    }
    Array::from_vec([1 << SITES; 2], elements)
}

fn site() -> Leg {
    Leg::new(Direction::Out, [0, 1].map(|n| (Fermionic(U1(n)), 1))).unwrap()
}

/// Applies each operator to its own leg, with no sign written out. Any further legs are carried along.
fn apply(state: &SymmetricTensor) -> Result<SymmetricTensor> {
    let (mut sum, labels) = (state * 0.0, &"abcdefgh"[..state.rank()]);
    for (coefficient, operators) in terms() {
        let act = |state: SymmetricTensor, &(at, change): &(usize, i64)| {
            let operator = SymmetricTensor::project(
                [site(), site().dual()],
                Fermionic(U1(change)),
                &Array::ones([2, 2])?,
            )?;
            let label = &labels[at..=at];
            einsum(format!("x{label},{labels}->{}", labels.replace(label, "x")), [operator, state])
        };
        sum = sum.add(&operators.iter().try_rfold(state * coefficient, act)?)?;
    }
    Ok(sum)
}

#[test]
fn operators_act_as_their_many_body_matrices() -> Result<()> {
    for particles in 0..=3 {
        let state =
            SymmetricTensor::normal(vec![site(); SITES], Fermionic(U1(particles)), DType::F64, 0)?;
        assert_close(&dense(&apply(&state)?).ravel()?, &matrix()?.matmul(&dense(&state).ravel()?)?);
    }
    Ok(())
}

#[test]
fn spectra_are_those_of_exact_diagonalisation() -> Result<()> {
    let identity = einsum("ae,bf,cg,dh->abcdefgh", vec![SymmetricTensor::eye(&site())?; SITES])?;
    let (h, exact) = (apply(&identity)?, matrix()?);
    assert_close(
        &split_eigh(&h, [0, 1, 2, 3], Truncation::default())?.values.sort(0)?,
        &eigvalsh(&exact)?,
    );

    let pairs = Array::from_vec([6], (0..16_i64).filter(|n| n.count_ones() == 2).collect())?;
    let guess = SymmetricTensor::normal(vec![site(); SITES], Fermionic(U1(2)), DType::F64, 0)?;
    let action = |state: SymmetricTensor| einsum("abcdefgh,efgh->abcd", [&h, &state]);
    let lowest = eigsh(action, guess, Wanted::smallest(1), Options::default())?.result.values;
    assert_close(&lowest.min(..)?, &eigvalsh(&exact.take(&pairs, 0)?.take(&pairs, 1)?)?.min(..)?);
    Ok(())
}

#[test]
fn a_product_with_the_adjoint_has_the_squared_singular_values() -> Result<()> {
    for mut random in cases(&FERMIONS, 8) {
        let legs = random.legs(4);
        let a = random.tensor(&legs, DType::Complex64);
        let (adjoint, all) = (a.adjoint([2, 0])?, Truncation::default());
        let squares = split_svd(&a, [2, 0], all)?.s.pow(2)?;
        for product in
            [einsum("abcd,bdxy->caxy", [&a, &adjoint])?, einsum("xyca,abcd->xybd", [&adjoint, &a])?]
        {
            let values = split_eigh(&product, [0, 1], all)?.values;
            assert_close(&values.sum(..)?, &squares.sum(..)?);
            assert_close(&values.abs()?.sum(..)?, &squares.sum(..)?);
            assert_close(&values.max(..)?, &squares.max(..)?);
        }
    }
    Ok(())
}
