//! Arithmetic on whole trees of arrays, as on vectors.
//!
//! ```
//! use tenloom_array::Array;
//! use tenloom_solve::tree;
//!
//! let (point, gradient) = ((Array::ones([3])?, Array::scalar(1.0)?), (Array::ones([3])?, Array::scalar(1.0)?));
//! let next = tree::add_scaled(&point, -0.5, &gradient)?;
//! assert_eq!(tree::vdot(&next, &next)?.item::<f64>()?, 1.0);
//! # Ok::<(), tenloom_array::Error>(())
//! ```

use tenloom_array::{Array, Flattened, Operand, Result, Tree, as_caller, call_as, stack};

/// Applies a function to each array.
pub fn map<T: Tree>(x: &T, function: impl FnMut(&Array) -> Result<Array>) -> Result<T> {
    let x = Flattened::of(x);
    x.rebuild(x.arrays().iter().map(function).collect::<Result<_>>()?)
}

/// Applies a function to the corresponding arrays of two trees of one structure, dtypes and shapes.
#[track_caller]
pub fn zip_with<T: Tree>(
    x: &T,
    y: &T,
    mut function: impl FnMut(&Array, &Array) -> Result<Array>,
) -> Result<T> {
    call_as("zip_with", || zip(x, y, |x, y| as_caller(|| function(x, y))))
}

fn zip<T: Tree>(x: &T, y: &T, function: impl FnMut(&Array, &Array) -> Result<Array>) -> Result<T> {
    Flattened::of(x).rebuild(of_pairs(x, y, function)?)
}

fn of_pairs<T: Tree>(
    x: &T,
    y: &T,
    mut function: impl FnMut(&Array, &Array) -> Result<Array>,
) -> Result<Vec<Array>> {
    let x = Flattened::of(x);
    let y = Flattened::of(y).fitted_to(&x, "the second tree and the first")?;
    x.arrays().iter().zip(&y).map(|(x, y)| function(x, y)).collect()
}

/// Zeros of the same dtypes and shapes.
#[track_caller]
pub fn zeros_like<T: Tree>(x: &T) -> Result<T> {
    call_as("zeros_like", || map(x, |x| x.full_like(0)))
}

/// `x + y`.
#[track_caller]
pub fn add<T: Tree>(x: &T, y: &T) -> Result<T> {
    call_as("add", || zip(x, y, |x, y| x.add(y)))
}

/// `x − y`.
#[track_caller]
pub fn subtract<T: Tree>(x: &T, y: &T) -> Result<T> {
    call_as("subtract", || zip(x, y, |x, y| x.subtract(y)))
}

/// `factor · x`.
#[track_caller]
pub fn scale<T: Tree>(x: &T, factor: impl Into<Operand>) -> Result<T> {
    let factor = factor.into();
    call_as("scale", || map(x, |x| x.multiply(factor.clone())))
}

/// `x + factor · y`.
#[track_caller]
pub fn add_scaled<T: Tree>(x: &T, factor: impl Into<Operand>, y: &T) -> Result<T> {
    let factor = factor.into();
    call_as("add_scaled", || zip(x, y, |x, y| x.add(y.multiply(factor.clone())?)))
}

/// `Σ conj(x) · y` over all elements.
#[track_caller]
pub fn vdot<T: Tree>(x: &T, y: &T) -> Result<Array> {
    call_as("vdot", || gathered(of_pairs(x, y, Array::vdot)?)?.sum(..))
}

/// The Euclidean norm of all elements.
#[track_caller]
pub fn norm<T: Tree>(x: &T) -> Result<Array> {
    call_as("norm", || gathered(Flattened::of(&map(x, |x| x.norm(..))?).arrays().into())?.norm(..))
}

fn gathered(numbers: Vec<Array>) -> Result<Array> {
    if numbers.is_empty() { Array::zeros([0]) } else { stack(numbers, 0) }
}
