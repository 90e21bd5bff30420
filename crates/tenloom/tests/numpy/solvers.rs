//! The solvers against SciPy's, on clustered spectra, an invariant starting subspace and operators that are far from normal.

use std::collections::HashMap;

use tenloom::linalg::{generalized_eigh, logm, null_space, sqrtm};
use tenloom::solve::{
    Options, Wanted, cg, eigs, eigsh, expm_multiply, fixed_point, gmres, minimize, odeint, svds,
};
use tenloom::{Array, Result, load_all, s, stack};

use crate::python;

#[test]
fn hard_problems_have_the_answers_of_scipy() -> Result<()> {
    let folder = tempfile::tempdir()?;
    if !python::run("scipy", include_str!("solvers.py"), folder.path()) {
        return Ok(());
    }
    let given: HashMap<_, _> = load_all(folder.path().join("solvers.npz"))?.into_iter().collect();
    let (b, options) = (|| given["b"].clone(), Options::default());
    let times = |name: &'static str| {
        let matrix = &given[name];
        move |x: Array| matrix.matmul(&x)
    };
    let check = |name: &str, found: &Array, tolerance: f64| {
        let largest = |x: &Array| x.abs()?.max(..)?.item::<f64>();
        let error = largest(&(found - &given[name]))? / largest(&given[name])?.max(1.0);
        assert!(error <= tolerance, "{name} is off by {error:e}");
        Result::Ok(())
    };

    check(
        "of_clustered",
        &eigsh(times("clustered"), b(), Wanted::smallest(4), options)?.result.values,
        1e-12,
    )?;
    let in_one_chain = b() * Array::arange(120)?.less(60)?;
    check(
        "of_chains",
        &eigsh(times("chains"), in_one_chain, Wanted::smallest(2), options)?.result.values,
        1e-12,
    )?;
    check(
        "of_convection",
        &eigs(times("convection"), b(), Wanted::largest(3), options.tolerance(1e-13))?
            .result
            .values,
        1e-8,
    )?;
    check("of_grcar", &svds(times("grcar"), b(), 3, options)?.result.values, 1e-12)?;
    check("flowed", &expm_multiply(times("convection"), 20.0, b(), options)?.result, 1e-12)?;

    let by_cg = cg(times("stiffness"), b(), options.tolerance(1e-10))?;
    let by_gmres = gmres(times("grcar"), b(), options.tolerance(1e-10))?;
    check("cg", &by_cg.result, 1e-9).and(check("gmres", &by_gmres.result, 1e-9))?;
    let rosenbrock = |x: Array| {
        ((x.slice(s![1..])? - x.slice(s![..-1])?.pow(2)?).pow(2)? * 100
            + (1.0 - x.slice(s![..-1])?).pow(2)?)
        .sum(..)
    };
    let lowest = minimize(rosenbrock, Array::zeros([20])?, options)?;
    check("minimum", &lowest.result.point, 1e-7)?;
    let steps = stack([by_cg.iterations, by_gmres.iterations, lowest.iterations], 0)?;
    assert!(
        steps.less_equal(&given["steps"] * 1.2)?.all(..)?.item::<bool>()?,
        "{steps}, where SciPy takes {}",
        given["steps"]
    );

    check(
        "fixed",
        &fixed_point(|x| (times("weak")(x)? + b()).tanh(), b(), options.history(5))?.result,
        1e-8,
    )?;
    let van_der_pol = |_, [x, v]: [Array; 2]| Ok([v.clone(), 8.0 * (1.0 - x.pow(2)?) * v - x]);
    let orbit =
        odeint(van_der_pol, [Array::scalar(2.0)?, Array::scalar(0.0)?], &given["times"], options)?;
    check("orbit", &stack(orbit.result, 1)?, 1e-7)?;

    let corner = given["grcar"].slice(s![..30, ..30])?;
    check("root", &sqrtm(&corner)?, 1e-13).and(check("logarithm", &logm(&corner)?, 1e-13))?;
    check("pencil", &generalized_eigh(&given["chains"], &given["stiffness"])?.values, 1e-12)?;
    let null = null_space(&given["grcar"].slice(s![..30, ..40])?)?;
    check("projector", &null.matmul(&null.adjoint()?)?, 1e-13)
}
