//! PyTorch's derivatives, from tensor-ad-oracles. They are read from beside the project, if they are there.

use serde_json::{Map, Value};
use tenloom_array::{Array, Result, grad, hvp, jvp};
use tenloom_linalg::*;
use tenloom_tensor::Complex64;

use crate::fixtures::{adjoint, largest};

/// In the order of their names.
fn arrays(of: &Value) -> Vec<Array> {
    let array = |tensor: &Value| {
        let shape: Vec<usize> = serde_json::from_value(tensor["shape"].clone()).unwrap();
        let data = tensor["data"].clone();
        match tensor["dtype"].as_str().unwrap() {
            "float64" => Array::from_vec(shape, serde_json::from_value::<Vec<f64>>(data).unwrap()),
            _ => {
                let pairs: Vec<[f64; 2]> = serde_json::from_value(data).unwrap();
                Array::from_vec(
                    shape,
                    pairs.into_iter().map(|[re, im]| Complex64::new(re, im)).collect(),
                )
            }
        }
    };
    let mut named = Vec::from_iter(of.as_object().into_iter().flat_map(Map::iter));
    named.sort_by_key(|(name, _)| *name);
    named.into_iter().map(|(_, tensor)| array(tensor).unwrap()).collect()
}

/// The signs that LAPACK's reflections leave on R's diagonal: each opposes the element that it replaces.
fn lapack_signs(a: &Array) -> Result<Array> {
    let shape = a.shape()?;
    let (batch, &[m, n]) = shape.split_last_chunk().unwrap();
    let mut signs = Vec::new();
    for a in a.astype(tenloom_tensor::DType::Complex64)?.to_vec::<Complex64>()?.chunks_mut(m * n) {
        for k in 0..m.min(n) {
            let mut v = Vec::from_iter((k..m).map(|i| a[i * n + k]));
            if v.len() == 1 && v[0].im == 0.0 {
                signs.push(v[0].re.signum());
                continue;
            }
            let beta = -v[0].re.signum() * v.iter().map(Complex64::norm_sqr).sum::<f64>().sqrt();
            signs.push(beta.signum());
            v[0] -= beta;
            let weight = 1.0 / (beta * v[0]);
            for j in k + 1..n {
                let overlap: Complex64 = (k..m).map(|i| v[i - k].conj() * a[i * n + j]).sum();
                (k..m).for_each(|i| a[i * n + j] += weight * overlap * v[i - k]);
            }
        }
    }
    Array::from_vec([batch, &[m.min(n)]].concat(), signs)
}

/// `at` is the first input, as a constant.
fn outputs(name: &str, x: &[Array], at: &Array) -> Result<Vec<Array>> {
    let a = &x[0];
    Ok(vec![match name {
        "abs" => a.abs()?,
        "angle" => a.angle()?,
        "asinh" => a.asinh()?,
        "atan" => a.atan()?,
        "atan2" => a.atan2(&x[1])?,
        "cholesky" => cholesky(&(a + adjoint(a)?))?,
        "conj" => a.conj()?,
        "cos" => a.cos()?,
        "det" => det(a)?,
        "eigh_values_vectors_abs" => {
            return eigh(&(a + adjoint(a)?)).and_then(|x| Ok(vec![x.values, x.vectors.abs()?]));
        }
        "erf" => a.erf()?,
        "exp" => a.exp()?,
        "expm1" => a.expm1()?,
        "inv" => inv(a)?,
        "log" => a.log()?,
        "log1p" => a.log1p()?,
        "matrix_exp" => expm(a)?,
        "maximum" => a.maximum(&x[1])?,
        "mul" => a * &x[1],
        "pinv" => pinv(a)?,
        "pow" => a.pow(&x[1])?,
        "qr" => {
            let (Qr { q, r }, signs) = (qr(a)?, lapack_signs(at)?);
            return Ok(vec![q * signs.expand_dims(-2)?, r * signs.expand_dims(-1)?]);
        }
        "rsqrt" => a.rsqrt()?,
        "sgn" => a.sign()?,
        "sigmoid" => a.logistic()?,
        "sin" => a.sin()?,
        "slogdet" => return slogdet(a).map(|x| vec![x.sign, x.log_abs]),
        // PyTorch also takes a stack of vectors.
        "solve" if x[1].rank() < a.rank() => solve(a, &x[1].expand_dims(-1)?)?.squeeze(-1)?,
        "solve" => solve(a, &x[1])?,
        "sqrt" => a.sqrt()?,
        "svd_s" => svd(a)?.s,
        "svd_u_abs" => svd(a)?.u.abs()?,
        "svd_vh_abs" => return svd(a).and_then(|x| Ok(vec![x.s, x.vh.abs()?])),
        "svd_uvh_product" => return svd(a).and_then(|x| Ok(vec![x.s, x.u.matmul(&x.vh)?])),
        "tan" => a.tan()?,
        "tanh" => a.tanh()?,
        _ => panic!("{name} is no known function"),
    }])
}

fn replay(name: &str, case: &Value) -> Result<()> {
    let [x, direction, cotangents] =
        ["inputs", "direction", "cotangent"].map(|field| arrays(&case[field]));
    let function = |moved: Vec<Array>| outputs(name, &moved, &x[0]);
    let pairing = |x| {
        let mut pairs = function(x)?.into_iter().zip(&cotangents);
        pairs.try_fold(Array::scalar(0.0)?, |sum, (y, c)| {
            sum.add(y.multiply(c.conj()?)?.real()?.sum(..)?)
        })
    };
    let results = [
        ("jvp", jvp(function)((x.clone(), direction.clone()))?.1),
        ("vjp", grad(pairing)(x.clone())?),
        ("hvp", hvp(pairing)((x.clone(), direction))?),
    ];
    for (field, found) in results.into_iter().filter(|(field, _)| !case[field].is_null()) {
        let expected = arrays(&case[field]);
        let size = expected.iter().map(largest).fold(0.0, f64::max);
        assert_eq!(found.len(), expected.len());
        for (found, expected) in found.iter().zip(&expected) {
            // Where the derivative vanishes, both sides are rounding error.
            let error = largest(&(found - expected));
            assert!(
                error <= (1e-8 * size).max(1e-14),
                "{field} of {}: off by {error:e} in {size:e}",
                case["id"]
            );
        }
    }
    Ok(())
}

#[test]
fn derivatives_match_pytorchs() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/data/derivatives");
    let Ok(files) = std::fs::read_dir(folder) else {
        return eprintln!("skipped: there is no {folder}");
    };
    let mut count = 0;
    for path in files
        .map(|file| file.unwrap().path())
        .filter(|path| path.extension() == Some("jsonl".as_ref()))
    {
        let name = path.file_stem().unwrap().to_str().unwrap();
        for line in std::fs::read_to_string(&path).unwrap().lines() {
            let case: Value = serde_json::from_str(line).unwrap();
            replay(name, &case).unwrap_or_else(|error| panic!("{}: {error}", case["id"]));
            count += 1;
        }
    }
    println!("{count} derivatives match");
    assert!(count > 0);
}
