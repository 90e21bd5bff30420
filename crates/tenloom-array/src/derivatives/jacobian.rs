//! Whole matrices of derivatives, as a batch of directional ones.

use tenloom_ops::{Mode, Op};
use tenloom_tensor::DType;

use super::pullback::Linearized;
use super::{NEEDS_INEXACT, gradient_of, push_forward};
use crate::dim::exprs;
use crate::dispatch::emit_sized;
use crate::error::{dtype_error, ensure};
use crate::functions::creation::iota;
use crate::promotion::is_complex;
use crate::staging::{Function, enclosing_trace, flat, staged};
use crate::thread_state::Site;
use crate::vmap::over_examples;
use crate::{Array, Dim, Flattened, Result, Tree, s, stack};

/// The derivative of each element of a function's result by each element of its argument, in reverse mode.
///
/// It has the structure of the argument. Each array in it has the result's axes, and then that array's own.
/// The argument must be real; pass the two parts of a complex one.
#[track_caller]
pub fn jacobian<In: Tree>(function: impl Fn(In) -> Result<Array>) -> impl Fn(In) -> Result<In> {
    let all = matrices(Site::here("jacobian"), function, Mode::Reverse);
    move |arguments| Ok(all(arguments)?.remove(0))
}

/// The [`jacobian`] of each array in a function's result, in order.
///
/// Forward mode costs a pass for each element of the argument, and reverse mode one for each of the result.
#[track_caller]
pub fn jacobians<In: Tree, Out: Tree>(
    function: impl Fn(In) -> Result<Out>,
    mode: Mode,
) -> impl Fn(In) -> Result<Vec<In>> {
    matrices(Site::here("jacobians"), function, mode)
}

/// The second derivatives of a function from a real array to a float. They have the array's axes twice.
#[track_caller]
pub fn hessian(function: impl Fn(Array) -> Result<Array>) -> impl Fn(Array) -> Result<Array> {
    let all = second_derivatives(Site::here("hessian"), function);
    move |argument| Ok(all(argument)?.remove(0))
}

/// The [`hessian`] of a function of a tree. Entry `i` is the [`jacobian`] of the gradient's array `i`.
#[track_caller]
pub fn hessians<In: Tree>(
    function: impl Fn(In) -> Result<Array>,
) -> impl Fn(In) -> Result<Vec<In>> {
    second_derivatives(Site::here("hessians"), function)
}

fn matrices<In: Tree, Out: Tree>(
    site: Site,
    function: impl Fn(In) -> Result<Out>,
    mode: Mode,
) -> impl Fn(In) -> Result<Vec<In>> {
    site.wrap(move |x| trees(x, blocks(&flat(&function, x), &x.arrays, mode)?))
}

fn second_derivatives<In: Tree>(
    site: Site,
    function: impl Fn(In) -> Result<Array>,
) -> impl Fn(In) -> Result<Vec<In>> {
    site.wrap(move |x| trees(x, blocks(&gradient_of(&function, x), &x.arrays, Mode::Forward)?))
}

fn trees<In: Tree>(x: &Flattened, blocks: Vec<Array>) -> Result<Vec<In>> {
    blocks.chunks(x.arrays.len()).map(|row| x.structure.rebuild(row)).collect()
}

/// For each result, its derivative by each argument.
fn blocks(function: Function<'_>, x: &[Array], mode: Mode) -> Result<Vec<Array>> {
    if let Some(found) = x.iter().map(Array::dtype).find(|&dtype| is_complex(dtype)) {
        let needed =
            "real (a complex one has two derivatives; pass its parts, or use `jvp` or `vjp`)";
        return Err(dtype_error("an argument", needed, found));
    }
    ensure(!x.is_empty(), NEEDS_INEXACT)?;
    staged(enclosing_trace(x)?, x, |_, x| {
        if mode == Mode::Forward { by_columns(function, &x) } else { by_rows(function, &x) }
    })
}

fn by_columns(function: Function<'_>, x: &[Array]) -> Result<Vec<Array>> {
    let (basis, mut blocks) = (Basis::of(x), Vec::new());
    let column = |tangents: Vec<Array>| {
        push_forward(function, x, &tangents).map(|(results, tangents)| results.with(tangents))
    };
    for columns in over_examples(&column, &basis.vectors()?)?.arrays {
        for (number, x) in x.iter().enumerate() {
            let block = basis.block(&columns, number)?;
            let order = Vec::from_iter((x.rank()..block.rank()).chain(0..x.rank()));
            blocks.push(block.transpose(order)?);
        }
    }
    Ok(blocks)
}

fn by_rows(function: Function<'_>, x: &[Array]) -> Result<Vec<Array>> {
    // A complex result becomes two real ones, along a new first axis.
    let dtypes = std::cell::RefCell::new(Vec::new());
    let in_parts = |arrays| {
        let results = function(arrays)?;
        dtypes.replace(results.arrays.iter().map(Array::dtype).collect());
        let parts = |y: &Array| {
            if is_complex(y.dtype()) { stack([y.real()?, y.imag()?], 0) } else { Ok(y.clone()) }
        };
        Ok(results.with(results.arrays.iter().map(parts).collect::<Result<Vec<_>>>()?))
    };
    let linear = Linearized::new(&in_parts, x)?;
    let (basis, mut blocks) = (Basis::of(&linear.results.arrays), Vec::new());
    if basis.arrays.is_empty() {
        return Ok(blocks);
    }
    let row = |cotangents: Vec<Array>| Ok(Flattened::of(&linear.pull_back(&cotangents)?));
    let rows = over_examples(&row, &basis.vectors()?)?;
    for (number, dtype) in dtypes.take().into_iter().enumerate() {
        for rows in &rows.arrays {
            let mut block = basis.block(rows, number)?;
            if is_complex(dtype) {
                block = block.slice(s![0])?.complex(block.slice(s![1])?)?;
            }
            blocks.push(block);
        }
    }
    Ok(blocks)
}

/// One unit vector for each element of some arrays that can have a derivative.
struct Basis<'a> {
    arrays: &'a [Array],
    /// Where each array's vectors start, and then their number.
    starts: Vec<Dim>,
}

impl<'a> Basis<'a> {
    fn of(arrays: &'a [Array]) -> Self {
        let mut starts = vec![Dim::from(0)];
        for (number, x) in arrays.iter().enumerate() {
            starts.push(&starts[number] + if x.dtype().is_inexact() { x.size() } else { 0.into() });
        }
        Self { arrays, starts }
    }

    /// Each array's part of every vector, with the vectors along a first axis.
    fn vectors(&self) -> Result<Vec<Array>> {
        let count = &self.starts[self.arrays.len()];
        // Every device has `i32`, and no memory holds more vectors than that counts.
        let numbers = iota(DType::I32, count.clone())?.reshaped(&[count.clone(), 1.into()])?;
        let part = |(x, start): (&Array, &Dim)| {
            let is_own = numbers.equal(iota(DType::I32, x.size())?.add(start)?)?;
            is_own.astype(x.dtype())?.reshaped(&[vec![count.clone()], x.dims()].concat())
        };
        self.arrays.iter().zip(&self.starts).map(part).collect()
    }

    /// The entries of `stack` for the vectors of array `number`, with that array's axes in place of the first.
    fn block(&self, stack: &Array, number: usize) -> Result<Array> {
        let (x, mut sizes) = (&self.arrays[number], stack.dims());
        let shape = [&x.dims(), &sizes[1..]].concat();
        if !x.dtype().is_inexact() {
            return Array::full(shape, false)?.astype(stack.dtype());
        }
        let mut starts = vec![Dim::from(0); sizes.len()];
        (starts[0], sizes[0]) = (self.starts[number].clone(), x.size());
        let slice =
            Op::Slice { starts: exprs(&starts), sizes: exprs(&sizes), steps: vec![1; sizes.len()] };
        emit_sized(slice, &[stack], &[starts, sizes].concat())?.reshaped(&shape)
    }
}
