//! Sliced and scaled einsums, against the reference backend and against formulas.

use std::ops::ControlFlow;

use tenloom_array::{Array, Result, einsum, einsum_scaled, einsum_with, grad, hvp, jit, vjp, vmap};
use tenloom_einsum::{EinsumOptions, Part, Path, Subscripts};
use tenloom_ops::BuiltInOnly;
use tenloom_program::Program;
use tenloom_reference::ReferenceBackend;
use tenloom_runtime::{Runtime, RuntimeOptions};
use tenloom_tensor::DType;

use crate::{assert_close, fails, normal};

const NETWORKS: [&str; 9] = [
    "abc,ade,bdf,cef->",
    "ab,bc,cd,de,ea,ff->",
    "ab,ac,ad,bcd,,e->ea",
    "aab,bcd,dce,ef->afa",
    "ab,cd,bf,fd->ca",
    "ab,bc->ca",
    "a,b,c->abc",
    "abb->a",
    "ag,bg,ab->ab",
];

fn operands(spec: &str, dtype: DType) -> Vec<Array> {
    let extent = |label: u8| [3, 5, 2, 4, 7, 2, 0][usize::from(label - b'a')];
    let terms = spec.split("->").next().unwrap().split(',');
    let operand = |(term, seed): (&str, u64)| {
        Array::normal(Vec::from_iter(term.bytes().map(extent)), dtype, seed).unwrap()
    };
    terms.zip(1..).map(operand).collect()
}

fn on_reference(arrays: &[Array]) -> Vec<Array> {
    let device = Runtime::new(ReferenceBackend).device();
    arrays.iter().map(|array| array.to(&device).unwrap()).collect()
}

#[track_caller]
fn assert_all_close(found: &[Array], expected: &[Array]) {
    assert_eq!(found.len(), expected.len());
    let on_host = |array: &Array| array.to(tenloom_array::default_device()).unwrap();
    found
        .iter()
        .zip(expected)
        .for_each(|(found, expected)| assert_close(found, &on_host(expected)));
}

fn capped(size: u64) -> EinsumOptions {
    EinsumOptions::default().max_size(size)
}

/// The value, its gradients and their derivative along the operands.
fn derivatives(contract: impl Fn(Vec<Array>) -> Result<Array>, x: &[Array]) -> Vec<Array> {
    let loss = |x| contract(x)?.norm(..)?.pow(2);
    let (gradients, curvatures) =
        (grad(loss)(x.to_vec()).unwrap(), hvp(loss)((x.to_vec(), x.to_vec())).unwrap());
    [vec![contract(x.to_vec()).unwrap()], gradients, curvatures].concat()
}

#[test]
fn slices_add_up_to_the_einsum_and_to_its_derivatives() {
    for (spec, dtype) in
        NETWORKS.into_iter().zip([DType::F64, DType::Complex64].into_iter().cycle())
    {
        let x = operands(spec, dtype);
        let expected = derivatives(|x| einsum(spec, x), &on_reference(&x));
        for cap in [1, 6, 20] {
            assert_all_close(&derivatives(|x| einsum_with(spec, x, capped(cap)), &x), &expected);
        }
        for options in [EinsumOptions::default(), capped(6)] {
            let unscaled = |x| {
                let scaled = einsum_scaled(spec, x, options)?;
                scaled.mantissa.multiply(Array::scalar(2.0)?.pow(scaled.exponent)?)
            };
            assert_all_close(&derivatives(unscaled, &x), &expected);
        }
    }
}

#[test]
fn parts_add_up_in_every_kind_of_dtype() {
    for spec in NETWORKS {
        for dtype in [DType::I16, DType::Bool, DType::F32] {
            let x = Vec::from_iter(
                operands(spec, DType::F64)
                    .iter()
                    .map(|x| x.astype(DType::I64).unwrap().astype(dtype).unwrap()),
            );
            let part =
                |index| einsum_with(spec, &x, capped(10).part(Part { index, count: 3 })).unwrap();
            let exact = |x: Array| x.astype(DType::I64).unwrap().to_vec::<i64>().unwrap();
            assert_eq!(
                exact(part(0) + part(1) + part(2)),
                exact(einsum(spec, on_reference(&x)).unwrap()),
                "{spec} {dtype}"
            );
        }
    }
}

#[test]
fn one_trace_serves_all_sizes_and_batches_and_its_text_keeps_the_options() {
    let options = capped(9).seed(u64::MAX).objective(tenloom_einsum::Objective::Size);
    let ring = Subscripts::from_labels([[0, 1], [1, 2], [2, 0]], []);
    let ring = ring.with_path(&Path::new([[0, 2], [0, 1]]).with_sliced([1])).unwrap();
    let cubes = jit(vmap(|x: Array| einsum_with(&ring, [&x, &x, &x], options)));
    for x in [normal([2, 5, 5], 1), normal([3, 11, 11], 2)] {
        let expected =
            einsum("nij,njk,nki->n", on_reference(&[x.clone(), x.clone(), x.clone()])).unwrap();
        assert_all_close(&[cubes.call(x).unwrap()], &[expected]);
    }
    let program = cubes.program(normal([2, 5, 5], 1)).unwrap();
    let text = program.program().to_string();
    assert!(text.contains("max_size") && text.contains("sliced"), "{text}");
    assert!(Program::parse(&text, &BuiltInOnly).unwrap() == *program.program());
}

#[test]
fn many_slices_are_summed_in_blocks() {
    let tenths = Array::full([300_007], 0.1_f32).unwrap().astype(DType::F32).unwrap();
    let dot =
        "i,i,i->".parse::<Subscripts>().unwrap().with_path(&Path::new([[0, 1], [0, 1]])).unwrap();
    let sum =
        einsum_with(dot, [&tenths, &tenths, &tenths], capped(1)).unwrap().item::<f32>().unwrap();
    assert!((sum / 300.007 - 1.0).abs() < 3e-5, "{sum}");
}

#[test]
fn work_that_no_slice_changes_is_done_once() {
    let (m, v) = (normal([16, 16], 1), normal([16, 64], 2));
    let path = Path::new([[0, 1], [0, 2], [0, 1]]).with_sliced(['d']);
    let subscripts = "ab,bc,cd,ad->".parse::<Subscripts>().unwrap().with_path(&path).unwrap();
    let plan =
        jit(|[m, v]: [Array; 2]| einsum(&subscripts, [&m, &m, &v, &v])).explain([m, v]).unwrap();
    let products = Vec::from_iter(
        plan.kernels
            .iter()
            .filter(|kernel| kernel.name == "contraction")
            .map(|kernel| (kernel.depth, kernel.flops)),
    );
    assert_eq!(
        products[..2],
        [(0, 2.0 * 16.0 * 16.0 * 16.0), (1, 2.0 * 16.0 * 16.0 * 64.0)],
        "{plan}"
    );
}

#[test]
fn what_cannot_fit_is_refused_before_it_starts_and_fits_in_slices() {
    let runtime = Runtime::with_options(
        tenloom_cpu::CpuBackend::new(),
        RuntimeOptions::default().memory_budget(2 << 20),
    );
    let (spec, x) =
        (NETWORKS[0], vec![Array::ones([24; 3]).unwrap().to(&runtime.device()).unwrap(); 4]);
    fails(einsum(spec, &x), "max_size");
    fails(jit(|x: Vec<Array>| einsum(spec, x)).call(x.clone()), "max_size");
    fails(einsum_scaled(spec, &x, EinsumOptions::default()), "max_size");
    assert_eq!(runtime.memory().statistics().peak_bytes, 0);
    let (value, pullback) = vjp(|x: Vec<Array>| einsum_with(spec, x, capped(20_000)))(x).unwrap();
    assert_eq!(value.item::<f64>().unwrap(), 24_f64.powi(6));
    assert_eq!(
        pullback.call(Array::scalar(1.0).unwrap()).unwrap()[2].to_vec::<f64>().unwrap(),
        [24_f64.powi(3); 24 * 24 * 24]
    );

    let huge = Array::scalar(1.0).unwrap().broadcast_to([1 << 19; 3]).unwrap();
    fails(einsum(spec, [&huge; 4]), "max_size");
}

/// A ring of `n` transfer matrices `[[c, 1/c], [1/c, c]]` has the trace `(c + 1/c)^n + (c - 1/c)^n`.
#[test]
fn a_separate_exponent_carries_what_overflows_and_underflows() {
    const N: i64 = 200;
    let ring = Subscripts::from_labels((0..N).map(|i| [i, (i + 1) % N]), []);
    for (scale, options) in [(1e200_f64, EinsumOptions::default()), (1e-200, capped(2))] {
        let log_trace = |c: Array| {
            let matrix = (Array::eye(2)? * (&c - 1.0 / &c) + 1.0 / &c) * scale;
            einsum_scaled(&ring, vec![matrix; N as usize], options)?.log_abs()
        };
        let (c, n) = (Array::scalar(2.0).unwrap(), N as f64);
        assert_close(
            &log_trace(c.clone()).unwrap(),
            &Array::scalar(n * (2.5 * scale).ln()).unwrap(),
        );
        assert_close(
            &jit(grad(log_trace)).call(c).unwrap(),
            &Array::scalar(n * 0.75 / 2.5).unwrap(),
        );
    }
    fails(einsum_scaled("i->", [Array::arange(3).unwrap()], capped(1)), "float");
}

#[test]
fn a_watched_call_reports_and_can_be_cancelled() {
    let (x, mut fractions) = (vec![Array::ones([200; 3]).unwrap(); 4], Vec::new());
    let endless = jit(|x: Vec<Array>| einsum_with(NETWORKS[0], x, capped(16)));
    let outcome = endless.call_watched(x, |fraction| {
        fractions.push(fraction);
        if fractions.len() < 3 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    fails(outcome, "cancelled");
    assert!(
        matches!(fractions[..], [0.0, second, third] if 0.0 < second && second < third && third < 1.0),
        "{fractions:?}"
    );
}

#[test]
fn a_large_result_is_held_once_and_refused_if_it_cannot_be() {
    let options = EinsumOptions::default().max_size(1 << 12);
    let outer = jit(|x: Array| einsum_with("a,b,c->abc", [&x; 3], options));
    let peak = outer.explain(Array::ones([256]).unwrap()).unwrap().peak_bytes;
    assert!(peak < (8 << 24) * 11 / 10, "{peak}");
    fails(outer.call(Array::ones([100_000]).unwrap()), "the result has about 2^50 elements");
}
