//! The transforms with each other, with `jit`, over trees, and with what they capture.

use std::cell::Cell;

use tenloom_array::{
    Array, GradientCheckOptions, Result, check_gradients, check_gradients_with, cond,
    default_device, einsum, grad, hessian, hessians, hvp, impl_tree, jacobian, jacobians, jit, jvp,
    truncate, value_and_grad, value_and_grad_with_aux, vjp, vmap,
};
use tenloom_ops::Mode;
use tenloom_tensor::{Complex64, DType};

use crate::{assert_close, fails, gives, normal, scalar, vector};

#[test]
fn one_trace_serves_every_size() {
    let traces = Cell::new(0);
    let step = jit(value_and_grad(|[x, h]: [Array; 2]| {
        traces.set(traces.get() + 1);
        Ok(einsum("i,ij,j->", [&x, &h, &x])? / (&x * &x).sum(..)?)
    }));
    for n in 2..9 {
        let (x, h) = (normal([n], 1), normal([n, n], 2));
        let (energy, [dx, dh]) = step.call([x.clone(), h.clone()]).unwrap();
        let norm = x.sum_of_squares(..).unwrap();
        assert_close(&dh, &(einsum("i,j->ij", [&x, &x]).unwrap() / &norm));
        assert_close(
            &dx,
            &(((&h + h.transpose(..).unwrap()).matmul(&x).unwrap() - 2.0 * energy * &x) / &norm),
        );
    }
    assert_eq!(traces.get(), 1);
}

#[test]
fn transforms_nest_in_any_order() {
    type Function = Box<dyn Fn(Array) -> Result<Array>>;
    // Each of these differentiates a function of a scalar once, or leaves it as it is.
    type Transform = fn(Function) -> Function;
    let transforms: [(usize, Transform); 6] = [
        (1, |f| Box::new(grad(f))),
        (1, |f| Box::new(move |x| Ok(jvp(&f)((x, scalar(1.0)))?.1))),
        (1, |f| Box::new(move |x| vjp(&f)(x)?.1.call(scalar(1.0)))),
        (0, |f| Box::new(move |x| jit(&f).call(x))),
        (0, |f| Box::new(move |x| vmap(&f)(x.broadcast_to([2])?)?.mean(..))),
        (0, |f| Box::new(tenloom_array::checkpoint(f))),
    ];
    for code in 0..6_usize.pow(3) {
        let chosen = [code % 6, code / 6 % 6, code / 36].map(|digit| transforms[digit]);
        let function = chosen
            .iter()
            .fold(Box::new(|x: Array| (x * 2).exp()) as Function, |f, (_, transform)| transform(f));
        let order: usize = chosen.iter().map(|(order, _)| order).sum();
        assert_close(
            &function(scalar(0.5)).unwrap(),
            &scalar(2_f64.powi(order as i32) * 1_f64.exp()),
        );
    }
}

#[test]
fn a_captured_array_is_constant_only_to_the_inner_derivative() {
    gives(grad(|x: Array| Ok(&x * grad(|y: Array| Ok(&x + y))(x.clone())?)), scalar(3.0), &[1.0]);
    gives(grad(|x: Array| Ok(&x * grad(|y: Array| Ok(&x * y))(scalar(7.0))?)), scalar(3.0), &[6.0]);
    gives(
        grad(|x: Array| vmap(|y: Array| Ok(&x * y))(vector(&[1.0, 2.0]))?.sum(..)),
        scalar(3.0),
        &[3.0],
    );
}

#[test]
fn values_can_be_read_outside_jit() {
    let halved_until_small = |mut x: Array| {
        while x.item::<f64>()? > 1.0 {
            x /= 2;
        }
        x.pow(3)
    };
    assert_close(&grad(halved_until_small)(scalar(6.0)).unwrap(), &scalar(3.0 * 36.0 / 512.0));
    assert_close(&hessian(halved_until_small)(scalar(6.0)).unwrap(), &scalar(36.0 / 512.0));
    fails(jit(grad(halved_until_small)).call(scalar(6.0)), "`cond`");
    fails(grad(jit(halved_until_small).as_fn())(scalar(6.0)), "`cond`");
    fails(vmap(grad(halved_until_small))(vector(&[6.0])), "`cond`");

    let positive_part = |x: Array| {
        let [kept] = truncate([(&x, 0)], &x.greater(0)?.sum(..)?)?;
        assert_eq!((kept.shape()?, kept.to_string()), (vec![2], "[2.0 1.0]".into()));
        let total =
            tenloom_array::scan(|sum: Array, x: Array| Ok((sum + x, ())), scalar(0.0), kept)?.0;
        assert_eq!(total.item::<f64>()?, 3.0);
        cond(&total.greater(0)?, || Ok(&total * total.item::<f64>()?), || unreachable!())
    };
    assert_close(
        &grad(positive_part)(vector(&[2.0, 1.0, -1.0])).unwrap(),
        &vector(&[3.0, 3.0, 0.0]),
    );
    fails(grad(|x: Array| x.to(default_device()))(scalar(1.0)), "traced");
}

#[derive(Clone)]
struct Model {
    weights: Array,
    bias: Option<Array>,
    steps: Array,
}
impl_tree!(Model { weights, bias, steps });

#[test]
fn trees_keep_their_structure() {
    let model = Model {
        weights: vector(&[1.0, 2.0]),
        bias: Some(scalar(3.0)),
        steps: Array::scalar(4).unwrap(),
    };
    let loss =
        |model: Model| Ok(model.weights.sum_of_squares(..)? * model.bias.unwrap() * model.steps);
    let with_aux = value_and_grad_with_aux(|model: Model| {
        Ok((loss(model.clone())?, vec![model.weights.exp()?]))
    });
    let ((value, aux), gradient) = jit(with_aux).call(model.clone()).unwrap();
    assert_close(&value, &scalar(60.0));
    assert_close(&aux[0], &model.weights.exp().unwrap());
    assert_close(&gradient.weights, &vector(&[24.0, 48.0]));
    assert_close(&gradient.bias.unwrap(), &scalar(20.0));
    assert_eq!(gradient.steps.item::<i32>().unwrap(), 0);

    let second = hessians(loss)(model.clone()).unwrap();
    assert_close(&second[0].weights, &(Array::eye(2).unwrap() * 24));
    assert_close(&second[1].weights, &vector(&[8.0, 16.0]));
    assert_close(&hvp(loss)((model.clone(), model)).unwrap().weights, &vector(&[48.0, 96.0]));
}

#[test]
fn jacobians_have_the_result_axes_first_in_both_modes() {
    let (a, x) = (normal([2, 3], 1), normal([3, 4], 2));
    let function =
        |(a, x): (Array, Array)| Ok([a.matmul(&x)?, x.sum(0)?.complex(x.sum_of_squares(0)?)?]);
    for mode in [Mode::Forward, Mode::Reverse] {
        let all = jacobians(function, mode);
        for found in
            [all((a.clone(), x.clone())).unwrap(), jit(&all).call((a.clone(), x.clone())).unwrap()]
        {
            let eye = |n: usize| Array::eye(n).unwrap();
            assert_close(&found[0].0, &einsum("ik,lj->ijkl", [&eye(2), &x]).unwrap());
            assert_close(&found[0].1, &einsum("ik,jl->ijkl", [&a, &eye(4)]).unwrap());
            assert_close(&found[1].0, &Array::zeros([4, 2, 3]).unwrap());
            assert_close(
                &found[1].1,
                &einsum("jl,kl->jkl", [eye(4), Complex64::new(0.0, 2.0) * &x + 1]).unwrap(),
            );
        }
    }
    fails(
        jacobian(|z: Array| z.exp())(Array::scalar(Complex64::I).unwrap()),
        "jacobian: an argument must be real",
    );
}

#[test]
fn a_pullback_serves_many_calls_and_transforms() {
    let calls = Cell::new(0);
    let squares_of_positives = |x: Array| {
        calls.set(calls.get() + 1);
        truncate([(&x, 0)], &x.greater(0)?.sum(..)?)?[0].pow(2)
    };
    let (squares, pullback) = vjp(squares_of_positives)(vector(&[2.0, 3.0, -1.0])).unwrap();
    assert_close(&squares, &vector(&[4.0, 9.0]));
    gives(pullback.as_fn(), vector(&[1.0, 10.0]), &[4.0, 60.0, 0.0]);
    gives(vmap(pullback.as_fn()), Array::eye(2).unwrap(), &[4.0, 0.0, 0.0, 0.0, 6.0, 0.0]);
    fails(
        pullback.call(vector(&[1.0; 3])),
        "corresponding arrays of two trees must have one shape; given [3] and [2]",
    );
    assert_eq!(calls.get(), 1);
}

fn ring(tensors: Vec<Array>) -> Result<Array> {
    let count = tensors.len() as i64;
    einsum(
        tenloom_einsum::Subscripts::from_labels(
            (0..count).map(|i| vec![i, (i + 1) % count]),
            Vec::new(),
        ),
        tensors,
    )
}

#[test]
fn the_gradient_of_a_network_shares_its_intermediates() {
    let tensors = Vec::from_iter((0..40).map(|seed| normal([6, 6], seed)));
    let value = jit(ring).explain(tensors.clone()).unwrap().flops();
    let all = jit(value_and_grad(ring)).explain(tensors.clone()).unwrap().flops();
    let first_only = jit(value_and_grad(|x: Array| ring([&[x], &tensors[1..]].concat())));
    let one = first_only.explain(tensors[0].clone()).unwrap().flops();
    assert!(all <= 3.0 * value && one <= 2.0 * value, "{value}, {all}, {one}");

    let complex = (0..4).map(|seed| Array::normal([2, 2], DType::Complex64, seed).unwrap());
    check_gradients_with(ring, complex.collect(), GradientCheckOptions::default().order(3))
        .unwrap();
    check_gradients(|x: Array| ring(vec![x; 5]), normal([3, 3], 0)).unwrap();
}

#[test]
fn misuse_is_named() {
    fails(
        grad(|x: Array| x.exp())(vector(&[1.0, 2.0])),
        "grad: the function's result must be one float of rank 0, not f64[2]",
    );
    fails(grad(|z: Array| z.exp())(Array::scalar(Complex64::I).unwrap()), "one float of rank 0");
    fails(grad(|n: Array| n.exp())(Array::scalar(1).unwrap()), "must be float or complex");
    fails(
        jvp(|x: Array| x.exp())((scalar(1.0), Array::scalar(1_f32).unwrap())),
        "jvp: the tangents and the arguments must agree",
    );

    let leaked = Cell::new(None);
    grad(|x: Array| Ok(leaked.replace(Some(x.clone())).unwrap_or(x)))(scalar(1.0)).unwrap();
    fails(leaked.take().unwrap().exp(), "has finished");
    let from_another_thread = |x: Array| {
        std::thread::scope(|scope| scope.spawn(|| grad(|y: Array| y.sin())(x)).join().unwrap())
    };
    fails(jit(grad(from_another_thread)).call(scalar(1.0)), "only one thread at a time");
}
