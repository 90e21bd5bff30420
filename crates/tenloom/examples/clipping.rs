//! Trains a small network on data with outliers, by clipping each example's own gradient.
//!
//! `vmap` of `grad` gives all the gradients in one pass. The plot goes to `clipping.svg`, or to the path
//! that is given.

mod plot;

use tenloom::{Array, DType, Result, einsum, grad, impl_tree, jit, select, vmap};

use plot::{Mark, Panel, Series};

const EXAMPLES: usize = 128;
const WIDTH: usize = 16;
const EPOCHS: usize = 1000;

#[derive(Clone)]
struct Network {
    slopes: Array,
    shifts: Array,
    weights: Array,
}
impl_tree!(Network { slopes, shifts, weights });

impl Network {
    fn random() -> Result<Self> {
        let normal = |seed: i64| Array::normal([WIDTH], DType::F64, seed);
        Ok(Self { slopes: normal(1)?, shifts: normal(2)?, weights: 0.1 * normal(3)? })
    }

    /// For one number.
    fn predict(&self, x: Array) -> Result<Array> {
        (x * &self.slopes + &self.shifts).tanh()?.matmul(&self.weights)
    }

    /// A step of gradient descent in which no example's gradient is longer than `limit`.
    fn improved(self, data: [Array; 2], limit: f64) -> Result<Self> {
        let gradient_of = |[x, y]: [Array; 2]| {
            grad(|network: Self| (network.predict(x.clone())? - &y).pow(2))(self.clone())
        };
        let Self { slopes, shifts, weights } = vmap(gradient_of)(data)?;
        let lengths = (slopes.pow(2)? + shifts.pow(2)? + weights.pow(2)?).sum(1)?.sqrt()?;
        let shares = (limit / lengths).minimum(1)? * (0.05 / EXAMPLES as f64);
        let step = |gradients: Array| einsum("e,ew->w", [&shares, &gradients]);
        Ok(Self {
            slopes: self.slopes - step(slopes)?,
            shifts: self.shifts - step(shifts)?,
            weights: self.weights - step(weights)?,
        })
    }
}

/// The mean squared distance from the true curve without clipping and with it, and the plot.
fn train() -> Result<(Vec<f64>, String)> {
    let x = Array::linspace(-3.0, 3.0, EXAMPLES)?;
    let (truth, is_outlier) = (x.sin()?, Array::uniform([EXAMPLES], DType::F64, 4)?.less(0.12)?);
    let y = &truth + select(&is_outlier, 4.0, 0.1 * Array::normal([EXAMPLES], DType::F64, 5)?)?;
    let assess = jit(|network: Network| {
        let curve = vmap(|x| network.predict(x))(x.clone())?;
        Ok([(&curve - &truth).pow(2)?.mean(..)?, curve])
    });

    let mut curves = vec![Series::new("data", Mark::Dots, x.to_vec()?, y.to_vec()?)];
    let (mut progress, mut errors) = (vec![Series::new("", Mark::Line, [], [])], Vec::new());
    for (name, limit) in [("plain", f64::INFINITY), ("clipped", 1.0)] {
        let step = jit(|network: Network| network.improved([x.clone(), y.clone()], limit));
        let (mut network, mut history) = (Network::random()?, Vec::new());
        for epoch in 0..EPOCHS {
            network = step.call(network)?;
            if epoch % 10 == 0 {
                history.push(assess.call(network.clone())?[0].item::<f64>()?.log10());
            }
        }
        let [error, curve] = assess.call(network)?;
        errors.push(error.item()?);
        curves.push(Series::new(name, Mark::Line, x.to_vec()?, curve.to_vec()?));
        progress.push(Series::new(name, Mark::Line, (0..).step_by(10).map(f64::from), history));
    }
    let panels = [
        Panel { title: "A sine with outliers", x_label: "x", series: curves },
        Panel {
            title: "log10 of the squared distance from the sine",
            x_label: "epoch",
            series: progress,
        },
    ];
    Ok((errors, plot::svg(&panels)))
}

fn main() -> Result<()> {
    let ((errors, plot), path) =
        (train()?, std::env::args().nth(1).unwrap_or("clipping.svg".into()));
    println!(
        "Squared distance from the sine: {:.4} plain, {:.4} clipped. The plot is {path}.",
        errors[0], errors[1]
    );
    Ok(std::fs::write(path, plot)?)
}

#[test]
fn clipping_resists_the_outliers() {
    let (errors, _) = train().unwrap();
    assert!(errors[1] < 0.02 && errors[0] > 0.1, "{errors:?}");
}
