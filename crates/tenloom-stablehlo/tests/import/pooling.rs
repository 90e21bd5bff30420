//! `select_and_scatter`, against a scan of each window in order.

use tenloom_array::Array;

use crate::{draws, results, tensor};

struct Pool {
    shape: [usize; 2],
    window: [usize; 2],
    strides: [usize; 2],
    /// At both ends of each axis.
    padding: [usize; 2],
}

impl Pool {
    fn counts(&self) -> [usize; 2] {
        [0, 1].map(|axis| {
            let length = self.shape[axis] + 2 * self.padding[axis];
            (length + 1).saturating_sub(self.window[axis]).div_ceil(self.strides[axis])
        })
    }

    fn imported(&self, direction: &str, x: &[f64], source: &[f64]) -> Vec<f64> {
        let (of, pooled, one) =
            (tensor(&self.shape, "f64"), tensor(&self.counts(), "f64"), "tensor<f64>");
        let Self { window, strides, padding: [p, q], .. } = self;
        let text = format!(
            "func.func @main(%x: {of}, %source: {pooled}) -> {of} {{
               %zero = stablehlo.constant dense<0.0> : {one}
               %y = \"stablehlo.select_and_scatter\"(%x, %source, %zero) ({{
               ^bb0(%a: {one}, %b: {one}):
                 %keeps = stablehlo.compare {direction}, %a, %b : ({one}, {one}) -> tensor<i1>
                 stablehlo.return %keeps : tensor<i1>
               }}, {{
               ^bb0(%a: {one}, %b: {one}):
                 %sum = stablehlo.add %a, %b : {one}
                 stablehlo.return %sum : {one}
               }}) {{window_dimensions = {window:?}, window_strides = {strides:?},
                    padding = dense<[[{p}, {p}], [{q}, {q}]]> : tensor<2x2xi64>}} : ({of}, {pooled}, {one}) -> {of}
               return %y : {of}
             }}"
        );
        let inputs = [(self.shape, x), (self.counts(), source)]
            .map(|(shape, values)| Array::from_vec(shape, values.into()).unwrap());
        results(&text, &inputs).remove(0)
    }

    fn scanned(&self, keeps: Select, x: &[f64], source: &[f64]) -> Vec<f64> {
        let (mut result, columns) = (vec![0.0; x.len()], self.counts()[1]);
        for (number, amount) in source.iter().enumerate() {
            let covered = |axis: usize, window: usize| {
                (0..self.window[axis])
                    .filter_map(move |k| {
                        (window * self.strides[axis] + k).checked_sub(self.padding[axis])
                    })
                    .filter(move |&position| position < self.shape[axis])
            };
            let chosen = covered(0, number / columns)
                .flat_map(|i| covered(1, number % columns).map(move |j| i * self.shape[1] + j))
                .reduce(|held, next| if keeps(&x[held], &x[next]) { held } else { next });
            chosen.into_iter().for_each(|position| result[position] += amount);
        }
        result
    }
}

type Select = fn(&f64, &f64) -> bool;

#[test]
fn a_nan_in_a_max_pool_hands_the_choice_on() {
    let pool = Pool { shape: [1, 4], window: [1, 4], strides: [1, 1], padding: [0, 0] };
    assert_eq!(pool.imported("GE", &[5.0, 1.0, f64::NAN, 2.0], &[1.0]), [0.0, 0.0, 0.0, 1.0]);
}

#[test]
fn any_select_region_chooses_as_a_scan_in_order_does() {
    let pools = [
        Pool { shape: [6, 7], window: [2, 2], strides: [2, 2], padding: [0, 0] },
        Pool { shape: [6, 7], window: [3, 4], strides: [1, 2], padding: [1, 2] },
        Pool { shape: [11, 13], window: [8, 9], strides: [2, 3], padding: [2, 1] },
        Pool { shape: [3, 3], window: [1, 2], strides: [1, 1], padding: [1, 2] },
        Pool { shape: [3, 3], window: [9, 9], strides: [1, 1], padding: [0, 0] },
    ];
    let selects: [(&str, Select); 3] = [("GE", f64::ge), ("LT", f64::lt), ("NE", f64::ne)];
    for (seed, pool) in (0..).zip(&pools) {
        let mut x = draws(pool.shape.iter().product(), 6.0, seed);
        x.iter_mut().filter(|x| **x == 0.0).for_each(|x| *x = f64::NAN);
        let source = draws(pool.counts().iter().product(), 1000.0, 100 + seed);
        for (direction, keeps) in selects {
            let expected = pool.scanned(keeps, &x, &source);
            assert_eq!(
                pool.imported(direction, &x, &source),
                expected,
                "{direction} in pool {seed}"
            );
        }
    }
}
