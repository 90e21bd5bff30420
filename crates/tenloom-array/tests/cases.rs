//! Small inputs of kinds that trip tensor libraries, eagerly and under `jit`.

use tenloom_array::{Array, Result, einsum, jit};
use tenloom_einsum::{ContractionTree, Subscripts};
use tenloom_tensor::{DType, f16};

fn floats<const N: usize>(shape: [usize; N], elements: impl IntoIterator<Item = i32>) -> Array {
    Array::from_vec(shape, elements.into_iter().map(f64::from).collect()).unwrap()
}

/// Ones that are really in memory.
fn ones<const N: usize>(shape: [usize; N]) -> Array {
    floats(shape, vec![1; shape.iter().product()])
}

#[track_caller]
fn gives(
    function: impl Fn(Vec<Array>) -> Result<Array>,
    operands: &[Array],
    shape: &[usize],
    expected: &[f64],
) {
    for found in [function(operands.to_vec()), jit(&function).call(operands.to_vec())] {
        let found = found.unwrap().astype(DType::F64).unwrap();
        assert_eq!(found.shape().unwrap(), shape);
        assert!(found.to_vec::<f64>().unwrap() == expected, "{found}");
    }
}

#[test]
fn a_diagonal_beside_a_free_axis() {
    gives(
        |x| einsum("iij->ij", x),
        &[floats([2, 2, 3], 0..12)],
        &[2, 3],
        &[0., 1., 2., 9., 10., 11.],
    );
}

#[test]
fn an_axis_of_extent_one_broadcasts_in_einsum() {
    let dot = |x| einsum("i,i->", x);
    gives(dot, &[floats([1], [2]), floats([3], 1..4)], &[], &[12.0]);
    gives(dot, &[floats([1], [2]), floats([0], [])], &[], &[0.0]);
    gives(|x| einsum("...i,...i->...", x), &[ones([4, 2, 3]), ones([3])], &[4, 2], &[3.0; 8]);
}

#[test]
fn an_empty_product_does_not_show_freed_memory() {
    // The larger size is one that the backend keeps buffers of.
    for [rows, columns] in [[2, 3], [200, 300]] {
        let product = |x: Vec<Array>| {
            drop(ones([rows, columns]) * f64::NAN);
            x[0].matmul(&x[1])
        };
        gives(
            product,
            &[ones([rows, 0]), ones([0, columns])],
            &[rows, columns],
            &vec![0.0; rows * columns],
        );
    }
}

#[test]
fn a_chain_of_a_hundred_matrices_is_one_einsum() {
    let chain = Subscripts::from_labels((0..100).map(|i| [i, i + 1]), [0, 100]);
    let shears = vec![floats([2, 2], [1, 1, 0, 1]); 100];
    gives(|x| einsum(&chain, x), &shears, &[2, 2], &[1.0, 100.0, 0.0, 1.0]);
}

fn order(spec: &str, shapes: &[&[usize]]) -> ContractionTree {
    let ranks: Vec<_> = shapes.iter().map(|shape| shape.len()).collect();
    ContractionTree::search(&spec.parse::<Subscripts>().unwrap().resolve(&ranks).unwrap(), shapes)
        .unwrap()
}

#[test]
fn orders_avoid_costly_intermediates() {
    let spec = "abc,ade,bdf,cef->";
    gives(|x| einsum(spec, x), &vec![ones([30; 3]); 4], &[], &[729_000_000.0]);
    assert!(order(spec, &[&[30; 3][..]; 4]).log2_cost().exp2() < 2.1 * 30_f64.powi(5));

    let spec = "ik,kj,k->ij";
    gives(
        |x| einsum(spec, x),
        &[ones([2, 1000]), ones([1000, 1000]), ones([1000])],
        &[2, 1000],
        &[1000.0; 2000],
    );
    assert!(order(spec, &[&[2, 1000], &[1000, 1000], &[1000]]).log2_size() <= 2000.5_f64.log2());
}

#[test]
fn a_batched_product_broadcasts_without_expanding() {
    let (product, operands) =
        (|x: Vec<Array>| x[0].matmul(&x[1]), [ones([1000, 8, 1, 64]), ones([8, 64, 64])]);
    gives(product, &operands, &[1000, 8, 1, 64], &vec![64.0; 1000 * 8 * 64]);
    let program = jit(product).program(operands.into()).unwrap();
    assert_eq!(
        program.program().instructions().iter().map(|step| step.op().name()).collect::<Vec<_>>(),
        ["einsum"]
    );
}

#[test]
fn long_sums_of_narrow_floats_are_exact() {
    let tall = Array::from_vec([1 << 25, 2], vec![1_f32; 1 << 26]).unwrap();
    gives(|x| x[0].sum(0), &[tall], &[2], &[33_554_432.0; 2]);

    let halves = [Array::from_vec([3000], vec![f16::ONE; 3000]).unwrap()];
    gives(|x| x[0].sum(..), &halves, &[], &[3000.0]);
    gives(|x| x[0].mean(..), &halves, &[], &[1.0]);
}

#[test]
fn nothing_is_simplified_on_the_traced_size() {
    let sum = jit(|x: Array| x.sum(..));
    for (elements, total) in
        [(floats([1], [5]), 5.0), (floats([3], 1..4), 6.0), (floats([0], []), 0.0)]
    {
        assert_eq!(sum.call(elements).unwrap().item::<f64>().unwrap(), total);
    }
}

#[test]
fn overflow_is_not_rewritten_away() {
    gives(
        |x| (&x[0] * &x[0]).abs()?.sqrt(),
        &[Array::scalar(1e30_f32).unwrap()],
        &[],
        &[f64::INFINITY],
    );
}
