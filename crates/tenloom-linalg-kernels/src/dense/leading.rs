//! All values of a decomposition, with only the vectors of the largest.
//!
//! The matrix is reduced to a band, as for a whole decomposition. Inverse iteration then finds just the wanted vectors
//! of the band, and only those are transformed back.

use faer::linalg::evd::tridiag::{tridiag_in_place, tridiag_in_place_scratch};
use faer::linalg::svd::bidiag::{bidiag_in_place, bidiag_in_place_scratch};
use faer::{Conj, Mat, MatRef, Par};

use super::inverse_iteration::Tridiagonal;
use super::svd::{Factors, Vectors};
use super::{
    Field, REFLECTIONS_IN_BLOCK, Result, copy, fix_phase, has_the_norm_of, hermitian,
    make_hermitian, multiply, normalised, qr, reflect, small, with_workspace, zeros,
};

/// Whether so few vectors are quicker to find than all.
fn pays(count: usize, all: usize) -> bool {
    all >= 48 && count <= all / 4
}

/// The eigenvalues of the Hermitian part by descending modulus, and the first `count` vectors.
pub(crate) fn eigh<T: Field>(
    a: MatRef<'_, T>,
    count: usize,
    threads: Par,
) -> Result<(Vec<f64>, Mat<T>)> {
    if pays(count, a.nrows())
        && let Some(pairs) = partial_eigh(a, count, threads)?
    {
        return Ok(pairs);
    }
    let (values, all) = hermitian::eigh(a, Vectors::Thin, threads)?;
    let (order, mut vectors) = (by_modulus(&values), zeros(a.nrows(), count)?);
    (0..count).for_each(|j| vectors.col_mut(j).copy_from(all.col(order[j])));
    Ok((order.iter().map(|&i| values[i]).collect(), vectors))
}

/// All singular values, and the first `count` pairs of vectors.
pub(crate) fn svd<T: Field>(a: MatRef<'_, T>, count: usize, threads: Par) -> Result<Factors<T>> {
    if pays(count, a.nrows().min(a.ncols()))
        && let Some(mut factors) = partial_svd(a, count, threads)?
    {
        let Factors { u, v, .. } = &mut factors;
        (0..count).for_each(|j| multiply(v.col_as_slice_mut(j), fix_phase(u.col_as_slice_mut(j))));
        return Ok(factors);
    }
    let mut factors = super::svd::svd(a, Vectors::Thin, threads)?;
    factors.u.truncate(a.nrows(), count);
    factors.v.truncate(a.ncols(), count);
    Ok(factors)
}

/// The positions of ascending values, by descending modulus.
fn by_modulus(values: &[f64]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..values.len());
    order.sort_by(|&i, &j| values[j].abs().total_cmp(&values[i].abs()));
    order
}

/// Real vectors with a phase for each row, and with rows of zeros up to this `height`.
fn with_phases<T: Field>(vectors: &Mat<f64>, phases: &[T], height: usize) -> Mat<T> {
    Mat::from_fn(height, vectors.ncols(), |i, j| {
        phases.get(i).map_or(0.0.into(), |&phase| phase * vectors[(i, j)])
    })
}

/// `None` if it does not converge, or its result is wrong.
fn partial_eigh<T: Field>(
    a: MatRef<'_, T>,
    count: usize,
    threads: Par,
) -> Result<Option<(Vec<f64>, Mat<T>)>> {
    let (n, (mut a, unit)) = (a.nrows(), normalised(a)?);
    make_hermitian(&mut a);
    let (norm, mut factors) = (a.squared_norm_l2(), zeros(REFLECTIONS_IN_BLOCK, n - 1)?);
    with_workspace(tridiag_in_place_scratch::<T>(n, threads, Default::default()), |stack| {
        tridiag_in_place(a.as_mut(), factors.as_mut(), threads, stack, Default::default())
    })?;
    let mut phases = vec![T::from(1.0)];
    (1..n).for_each(|i| phases.push((phases[i - 1] * a[(i, i - 1)].phase()).phase()));
    let band = Tridiagonal {
        diagonal: (0..n).map(|i| a[(i, i)].real_part()).collect(),
        beside: (1..n).map(|i| a[(i, i - 1)].modulus()).chain([0.0]).collect(),
    };
    let Some(values) = small::tridiagonal_values(band.diagonal.clone(), band.beside.clone()) else {
        return Ok(None);
    };
    let values = Vec::from_iter(by_modulus(&values).into_iter().map(|i| values[i]));
    let vectors = band.vectors(&values[..count])?;
    if !has_the_norm_of(norm, &values) || !band.has_pairs(&values[..count], &vectors) {
        return Ok(None);
    }
    let mut vectors = with_phases(&vectors, &phases, n);
    reflect([a.get(1.., ..n - 1), factors.as_ref()], Conj::No, vectors.get_mut(1.., ..), threads)?;
    (0..count).for_each(|j| _ = fix_phase(vectors.col_as_slice_mut(j)));
    Ok(Some((values.into_iter().map(|value| value * unit).collect(), vectors)))
}

/// As [`partial_eigh`]. The vectors have any phases.
fn partial_svd<T: Field>(
    a: MatRef<'_, T>,
    count: usize,
    threads: Par,
) -> Result<Option<Factors<T>>> {
    let (m, n) = a.shape();
    if m < n {
        let factors = partial_svd(copy(a.adjoint())?.as_ref(), count, threads)?;
        return Ok(factors.map(|Factors { u, s, v }| Factors { u: v, s, v: u }));
    }
    if m >= 2 * n {
        // A tall matrix is reduced by products first, which are much quicker.
        let (q, r) = qr::qr(a, n, threads)?;
        let Some(factors) = partial_svd(r.as_ref(), count, threads)? else { return Ok(None) };
        return Ok(Some(Factors {
            u: super::product(q.as_ref(), factors.u.as_ref(), threads)?,
            ..factors
        }));
    }
    let (mut a, unit) = normalised(a)?;
    let (mut left, mut right) =
        (zeros(REFLECTIONS_IN_BLOCK, n)?, zeros(REFLECTIONS_IN_BLOCK, n - 1)?);
    let norm = a.squared_norm_l2();
    with_workspace(bidiag_in_place_scratch::<T>(m, n, threads, Default::default()), |stack| {
        bidiag_in_place(
            a.as_mut(),
            left.as_mut(),
            right.as_mut(),
            threads,
            stack,
            Default::default(),
        )
    })?;
    // The elements (0, 0), (0, 1), (1, 1), ... join the elements of the right and the left vectors in turn.
    let elements = Vec::from_iter((0..2 * n - 1).map(|i| a[(i / 2, i.div_ceil(2))]));
    let mut phases = vec![T::from(1.0)];
    for (i, x) in elements.iter().map(|x| x.phase()).enumerate() {
        phases.push((phases[i] * if i % 2 == 0 { x } else { x.conjugate() }).phase());
    }
    let beside = Vec::from_iter(elements.iter().map(|x| x.modulus()).chain([0.0]));
    let [diagonal, above] =
        [0, 1].map(|first| beside[first..].iter().step_by(2).copied().collect());
    let Some(s) = small::bidiagonal_values(diagonal, above) else { return Ok(None) };

    let band = Tridiagonal { diagonal: vec![0.0; 2 * n], beside };
    let both = band.vectors(&s[..count])?;
    // Near zero, a value's vector mixes with its negative's, which leaves the two halves short of orthonormal.
    let half = |first: usize| {
        let half = Mat::from_fn(n, count, |i, j| both[(2 * i + first, j)]);
        qr::qr(half.as_ref(), count, threads).map(|(q, _)| q)
    };
    let halves = [half(0)?, half(1)?];
    let both = Mat::from_fn(2 * n, count, |i, j| halves[i % 2][(i / 2, j)]);
    if !has_the_norm_of(norm, &s) || !band.has_pairs(&s[..count], &both) {
        return Ok(None);
    }
    let [mut v, mut u] = [(0, n), (1, m)].map(|(first, height)| {
        with_phases(
            &halves[first],
            &Vec::from_iter(phases[first..].iter().step_by(2).copied()),
            height,
        )
    });
    reflect([a.as_ref(), left.as_ref()], Conj::No, u.as_mut(), threads)?;
    reflect(
        [a.get(..n - 1, 1..).transpose(), right.as_ref()],
        Conj::Yes,
        v.get_mut(1.., ..),
        threads,
    )?;
    Ok(Some(Factors { u, s: s.into_iter().map(|value| value * unit).collect(), v }))
}

#[cfg(test)]
mod tests {
    use faer::c64;

    use super::super::product;
    use super::*;

    /// The whole decomposition would hide a partial one that always fails.
    #[test]
    fn hard_spectra_need_no_whole_decomposition() {
        let spectra: [fn(usize) -> f64; 5] = [
            |i| 1.0 / (1 + i) as f64,
            |i| 0.03_f64.powi(i as i32),
            |i| (100 - i / 5) as f64,
            |i| 1.0 - 1e-11 * i as f64,
            |i| if i < 3 { 1.0 } else { 0.0 },
        ];
        let times = |a: &Mat<c64>, b: &Mat<c64>| product(a.as_ref(), b.as_ref(), Par::Seq).unwrap();
        let scaled = |u: &Mat<c64>, s: &dyn Fn(usize) -> f64| {
            Mat::from_fn(u.nrows(), u.ncols(), |i, j| u[(i, j)] * s(j))
        };
        let basis = |rows: usize| {
            let noise = Mat::from_fn(rows, 60, |i, j| {
                c64::cis((i * i * 7 + j * j * j + 3 * i * j + rows) as f64)
            });
            qr::qr(noise.as_ref(), 60, Par::Seq).unwrap().0
        };
        for spectrum in spectra {
            let check = |a: &Mat<c64>, Factors { u, s, v }: Factors<c64>| {
                assert!((0..60).all(|i| (s[i] - spectrum(i)).abs() < 1e-14 * spectrum(0)));
                assert!((times(a, &v) - scaled(&u, &|j| s[j])).norm_max() < 1e-14 * spectrum(0));
                for x in [u, v] {
                    let overlaps = times(&x.adjoint().to_owned(), &x);
                    assert!((overlaps - Mat::<c64>::identity(15, 15)).norm_max() < 1e-14);
                }
            };
            let matrix =
                |m, n| times(&scaled(&basis(m), &spectrum), &basis(n).adjoint().to_owned());
            let (s, v) = partial_eigh(matrix(60, 60).as_ref(), 15, Par::Seq).unwrap().unwrap();
            check(&matrix(60, 60), Factors { u: v.clone(), s, v });
            for a in [matrix(70, 60), matrix(60, 130)] {
                check(&a, partial_svd(a.as_ref(), 15, Par::Seq).unwrap().unwrap());
            }
        }
    }
}
