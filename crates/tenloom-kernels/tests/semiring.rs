//! Contraction in a semiring of the caller's.

use tenloom_kernels::{Input, Semiring, contract_in};
use tenloom_tensor::Tensor;

/// The product does not commute, so that a swap of the inputs would show.
struct LargestDifference;

impl Semiring for LargestDifference {
    type Element = i32;
    const ZERO: i32 = i32::MIN;

    fn add(x: i32, y: i32) -> i32 {
        x.max(y)
    }

    fn mul(x: i32, y: i32) -> i32 {
        x - y
    }
}

#[test]
fn a_semiring_spans_blocks_and_threads() {
    for ([m, n, k], modes) in [([170, 290, 300], "ij"), ([37, 5, 9], "ji"), ([3, 1, 0], "ij")] {
        let values = |rows: usize, columns: usize| {
            Tensor::from_vec(
                &[rows, columns],
                (0..rows * columns).map(|i| (i * i % 10_007) as i32).collect(),
            )
            .unwrap()
        };
        let (a, b, mut d) =
            (values(m, k), values(k, n), if modes == "ij" { values(m, n) } else { values(n, m) });
        let inputs = [Input::new(a.view().unwrap(), "ik"), Input::new(b.view().unwrap(), "kj")];
        contract_in::<LargestDifference>(inputs, &mut d.view_mut().unwrap(), modes).unwrap();
        let [a, b, d] = [a, b, if modes == "ij" { d } else { d.permute(&[1, 0]).unwrap() }]
            .map(|x| x.to_vec::<i32>().unwrap());
        for at in (0..m * n).step_by(1 + m * n / 3000) {
            assert_eq!(
                d[at],
                (0..k).map(|l| a[at / n * k + l] - b[l * n + at % n]).max().unwrap_or(i32::MIN)
            );
        }
    }
}
