//! Factors multiply back to their matrix and are in their gauge, whatever its rank and scale.

use tenloom_array::{Array, Result, einsum, s};
use tenloom_linalg::*;
use tenloom_tensor::{Complex64, DType};

use crate::fixtures::{
    DTYPES, adjoint, assert_close, composed, diagonal, largest, random, rotated, square,
};

const TOLERANCE: f64 = 1e-12;

#[track_caller]
fn assert_orthonormal(q: &Array, what: &str) -> Result<()> {
    assert_close(&adjoint(q)?.matmul(q)?, &Array::eye(q.dim(-1)?)?, TOLERANCE, what);
    Ok(())
}

fn assert_in_gauge(vectors: &Array, what: &str) -> Result<()> {
    let elements = vectors.transpose(..)?.astype(DType::Complex64)?.to_vec::<Complex64>()?;
    for column in elements.chunks(vectors.shape()?[0].max(1)) {
        let peak = column.iter().map(|z| z.norm()).fold(0.0, f64::max);
        let pivot = column.iter().find(|z| z.norm() >= 0.9 * peak).unwrap();
        assert!(pivot.re > 0.0 && pivot.im == 0.0, "{what}: {pivot}");
    }
    Ok(())
}

fn assert_upper_with_positive_diagonal(r: &Array, what: &str) -> Result<()> {
    let diagonal = r.diagonal(0, [0, 1])?;
    assert_eq!(largest(&r.tril(-1)?) + largest(&(diagonal.abs()? - diagonal)), 0.0, "{what}");
    Ok(())
}

fn check_factors(a: &Array, what: &str) -> Result<()> {
    // Backward errors are relative to the matrix's norm, not to its elements.
    let allowed = 1e-13 * largest(&matrix_norm(a, Norm::Frobenius)?);
    let same = |found: Array, expected: &Array, name: &str| {
        let error = largest(&(found - expected));
        assert!(
            error <= allowed,
            "{name} of {what}: off by {error:e}, where {allowed:e} is allowed"
        );
    };
    let close = |found: Array, name: &str| same(found, a, name);
    let (Svd { u, s, vh }, full) = (svd(a)?, full_svd(a)?);
    close(composed(&u, &s, &vh)?, "svd");
    assert!(s.to_vec::<f64>()?.is_sorted_by(|x, y| x >= y));
    assert_close(&svdvals(a)?, &s, TOLERANCE, what);
    assert_in_gauge(&u, what)?;
    let k = s.dim(0)?;
    close(composed(&full.u.slice(s![.., ..&k])?, &full.s, &full.vh.slice(s![..&k])?)?, "full_svd");

    let (Qr { q, r }, pivoted, Lq { l, q: rows }) = (qr(a)?, pivoted_qr(a)?, lq(a)?);
    close(q.matmul(&r)?, "qr");
    close(l.matmul(&rows)?, "lq");
    close(pivoted.q.matmul(&pivoted.r)?.take(&pivoted.columns.argsort(0)?, 1)?, "pivoted_qr");
    let (steps, slack) =
        (pivoted.r.diagonal(0, [0, 1])?.real()?.to_vec::<f64>()?, largest(&s) * 1e-7);
    assert!(steps.is_sorted_by(|x, y| x + slack >= *y), "{what}");
    for triangle in [r, pivoted.r, adjoint(&l)?] {
        assert_upper_with_positive_diagonal(&triangle, what)?;
    }
    let Polar { unitary, positive } = polar(a)?;
    close(unitary.matmul(&positive)?, "polar");
    for basis in [u, adjoint(&vh)?, full.u, full.vh, q, pivoted.q, adjoint(&rows)?] {
        assert_orthonormal(&basis, what)?;
    }

    let Lu { l, u, rows } = lu(a)?;
    close(l.matmul(&u)?.take(&rows.argsort(0)?, 0)?, "lu");
    assert!(largest(&l) <= 1.5 && largest(&l.triu(1)?) + largest(&u.tril(-1)?) == 0.0, "{what}");
    if a.shape()?[0] == a.shape()?[1] {
        let (Eigen { values, vectors }, hermitian) =
            (eigh_with(a, Hermitian::Part)?, (a + adjoint(a)?) * 0.5);
        same(composed(&vectors, &values, &adjoint(&vectors)?)?, &hermitian, "eigh");
        assert_close(&eigvalsh(&hermitian)?, &values, TOLERANCE, what);
        assert!(values.to_vec::<f64>()?.is_sorted());
        assert_orthonormal(&vectors, what)?;
        assert_in_gauge(&vectors, what)?;

        let Eigen { values, vectors } = eig(a)?;
        let residual = largest(&(a.matmul(&vectors)? - &vectors * &values));
        assert!(residual <= TOLERANCE * largest(&s), "eig of {what}: {residual:e}");
        assert!(values.abs()?.to_vec::<f64>()?.is_sorted_by(|x, y| x * (1.0 + 1e-15) >= *y));
        assert_close(&vectors.norm(0)?, &Array::ones([k])?, TOLERANCE, what);
        assert_in_gauge(&vectors, what)?;
    }
    Ok(())
}

#[test]
fn random_matrices_of_any_shape_and_layout() -> Result<()> {
    for dtype in DTYPES {
        for shape in [
            [1, 1],
            [2, 2],
            [7, 7],
            [9, 4],
            [4, 9],
            [1, 5],
            [40, 40],
            [150, 20],
            [70, 140],
            [0, 3],
            [3, 0],
            [0, 0],
        ] {
            let (a, what) = (random(&shape, dtype, 0), format!("{dtype}{shape:?}"));
            check_factors(&a, &what)?;
            check_factors(&a.transpose(..)?, &what)?;
            check_factors(&a.slice(s![..;-1, ..;2])?, &what)?;
        }
    }
    Ok(())
}

#[test]
fn deficient_and_badly_scaled_matrices() -> Result<()> {
    for (dtype, n) in
        DTYPES.into_iter().flat_map(|dtype| [(dtype, 6), (dtype, 45), (dtype, 1100 / dtype.size())])
    {
        let a = random(&[n, n], dtype, 1);
        let grades = Array::linspace(-150.0, 150.0, n)?.multiply(10_f64.ln())?.exp()?;
        let kinds = [
            ("zeros", &a * 0.0),
            ("ones", a.full_like(1)?),
            ("identity", Array::eye(n)?.astype(dtype)?),
            ("shift", Array::eye(n - 1)?.pad([(0, 1), (1, 0)], 0)?.astype(dtype)?),
            (
                "cycle",
                Array::eye(n)?.take(&Array::arange(n)?.add(1)?.remainder(n)?, 0)?.astype(dtype)?,
            ),
            (
                "chequers",
                Array::arange(n)?
                    .expand_dims(1)?
                    .add(Array::arange(n)?)?
                    .remainder(2)?
                    .astype(dtype)?,
            ),
            ("triangle", a.full_like(1)?.triu(0)?),
            ("rank two", rotated(&[3.0, 3.0], [n, n], dtype, [1, 2])),
            ("repeated columns", a.take(&Array::arange(n)?.floor_divide(2)?, 1)?),
            ("zero columns", &a * Array::arange(n)?.remainder(3)?),
            ("huge", &a * 1e150),
            ("tiny", &a * 1e-150),
            ("huger", &a * 1e290),
            ("tinier", &a * 1e-290),
            ("graded columns", &a * &grades),
            ("graded rows", &a * grades.expand_dims(1)?),
        ];
        for (name, a) in kinds {
            let what = format!("{name}, {dtype}[{n}, {n}]");
            check_factors(&a, &what).unwrap_or_else(|error| panic!("{what}: {error}"));
        }
    }
    Ok(())
}

#[test]
fn large_matrices_at_several_thread_counts() -> Result<()> {
    for (threads, dtype, scale) in
        [(1, DType::F64, 1.0), (2, DType::Complex64, 1e-150), (5, DType::F64, 1e150)]
    {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let ones = Array::full([300, 300], scale)?.astype(dtype)?;
        pool.install(|| check_factors(&ones, &format!("ones on {threads} threads")))?;
        pool.install(|| check_factors(&(random(&[260, 210], dtype, 2) * scale), "noise"))?;
    }
    Ok(())
}

#[test]
fn a_large_batch_has_each_matrix_in_its_place() -> Result<()> {
    let a = random(&[7, 151, 3, 3], DType::F64, 3);
    let Svd { u, s, vh } = svd(&a)?;
    assert_close(&composed(&u, &s, &vh)?, &a, TOLERANCE, "svd");
    assert_close(&det(&a)?.abs()?, &s.prod(-1)?, TOLERANCE, "det");
    Ok(())
}

#[test]
fn solvers_hold_at_any_scale() -> Result<()> {
    for (dtype, n, scale) in DTYPES
        .into_iter()
        .flat_map(|dtype| [(dtype, 5, 1e150), (dtype, 60, 1e-150), (dtype, 30, 1e290)])
    {
        let (unit, b) = (random(&[n, n], dtype, 4), random(&[n, 3], dtype, 5));
        let a = &unit * scale;
        assert_close(&a.matmul(&solve(&a, &b)?)?, &b, 1e-11, "solve");
        assert_close(&inv(&a)?.matmul(&a)?, &Array::eye(n)?, 1e-11, "inv");
        assert_close(&pinv(&a)?, &inv(&a)?, 1e-11, "pinv");
        let (sum, LogDet { sign, log_abs }) = (svdvals(&a)?.log()?.sum(..)?, slogdet(&a)?);
        assert_close(&log_abs, &sum, TOLERANCE, "slogdet");
        assert_close(&sign, &det(&unit)?.sign()?, 1e-11, "sign");
        assert_close(
            &matrix_norm(&a, Norm::Frobenius)?,
            &(unit.norm(..)? * scale),
            TOLERANCE,
            "norm",
        );

        let positive = unit.matmul(&adjoint(&unit)?)? * scale;
        let l = cholesky(&positive)?;
        assert_close(&l.matmul(&adjoint(&l)?)?, &positive, TOLERANCE, "cholesky");
        assert_upper_with_positive_diagonal(&adjoint(&l)?, "cholesky")?;
        let unread = &l + l.full_like(f64::NAN)?.triu(1)?;
        assert_close(
            &l.matmul(&solve_triangular(&unread, &b, Triangular::Lower)?)?,
            &b,
            1e-11,
            "lower",
        );
    }
    let graded = diagonal(&[1e200, 1e200, 1e-150, 1e-250]);
    assert_close(&det(&graded)?, &Array::scalar(1.0)?, TOLERANCE, "det");
    assert_close(&inv(&graded)?.matmul(&graded)?, &Array::eye(4)?, TOLERANCE, "graded");
    Ok(())
}

#[test]
fn known_values() -> Result<()> {
    let a = square([[1.0, -2.0], [3.0, 4.0]]);
    let norms = [
        (Norm::One, 6.0),
        (Norm::Infinity, 7.0),
        (Norm::Frobenius, 30_f64.sqrt()),
        (Norm::Nuclear, 50_f64.sqrt()),
        (Norm::Spectral, (15.0 + 125_f64.sqrt()).sqrt()),
    ];
    for (norm, expected) in norms {
        assert_close(&matrix_norm(&a, norm)?, &Array::scalar(expected)?, 1e-15, "norm");
        assert_eq!(matrix_norm(&Array::zeros([0, 2])?, norm)?.item::<f64>()?, 0.0);
    }
    assert_eq!(det(&a.astype(DType::I32)?)?.item::<f64>()?.round(), 10.0);
    assert_eq!(det(&Array::zeros([0, 0])?)?.item::<f64>()?, 1.0);
    let LogDet { sign, log_abs } = slogdet(&Array::ones([20, 20])?)?;
    assert_eq!((sign.item()?, log_abs.item()?), (0.0, f64::NEG_INFINITY));

    let (plain, scales) = (random(&[4, 4], DType::F64, 0), diagonal(&[1.0, 1e6, 1e12, 1e18]));
    let similar = scales.matmul(&plain)?.matmul(&inv(&scales)?)?;
    assert_close(&eig(&similar)?.values, &eig(&plain)?.values, TOLERANCE, "balancing");

    // The line nearest to three points, with its slope split between two equal columns.
    let columns = Array::from_vec([3, 3], vec![1, 0, 0, 1, 1, 1, 1, 2, 2])?;
    let fit = lstsq(&columns, &Array::from_vec([3], vec![6, 0, 0])?)?;
    assert_close(&fit.solution, &Array::from_vec([3], vec![5.0, -1.5, -1.5])?, 1e-14, "lstsq");
    assert_eq!(fit.rank.item::<i64>()?, 2);
    Ok(())
}

#[test]
fn exponentials_of_every_norm() -> Result<()> {
    for angle in [0.0_f64, 1e-3, 0.1, 0.7, 1.5, 4.0, 300.0] {
        let (sin, cos) = angle.sin_cos();
        assert_close(
            &expm(&square([[0.0, -angle], [angle, 0.0]]))?,
            &square([[cos, -sin], [sin, cos]]),
            1e-13,
            "rotation",
        );
    }
    let (e, sheared) = (std::f64::consts::E, expm(&square([[1.0, 1e8], [0.0, -1.0]]))?);
    let expected = square([[e, 1e8 * 1_f64.sinh()], [1.0, 1.0 / e]]);
    assert_close(&(sheared / expected), &square([[1.0, 1.0], [0.0, 1.0]]), 1e-14, "shear");

    let h = random(&[20, 20], DType::Complex64, 6);
    let spectral =
        hermitian_function_with(&h, |x| x.multiply(Complex64::I)?.exp(), Hermitian::Part)?;
    assert_close(
        &expm(&((&h + adjoint(&h)?) * Complex64::new(0.0, 0.5)))?,
        &spectral,
        1e-13,
        "evolution",
    );
    Ok(())
}

#[test]
fn tensors_split_along_any_axes() -> Result<()> {
    let tensor = random(&[2, 3, 4, 5], DType::Complex64, 7);
    let Qr { q, r } = split_qr(&tensor, [-1, 1])?;
    assert_close(&einsum("dbk,kac->abcd", [&q, &r])?, &tensor, TOLERANCE, "split_qr");
    let split = |x: Array| split_svd(&x, [2, 0], Truncation::default().cutoff(1e-12));
    for parts in [split(tensor.clone())?, tenloom_array::jit(split).call(tensor.clone())?] {
        assert_close(
            &einsum("cak,k,kbd->abcd", [&parts.u, &parts.s, &parts.vh])?,
            &tensor,
            TOLERANCE,
            "split_svd",
        );
    }
    Ok(())
}
