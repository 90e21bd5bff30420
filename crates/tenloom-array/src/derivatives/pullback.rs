//! Reverse mode for results of any shape.

use std::collections::BTreeSet;
use std::fmt;
use std::marker::PhantomData;

use tenloom_ops::{Op, Symbol};
use tenloom_program::{Body, Program, Renaming};
use tenloom_tensor::DType;

use super::record_at;
use crate::staging::{Function, enclosing_trace, flat, staged, staged_transform};
use crate::thread_state::{Site, call};
use crate::trace::Trace;
use crate::tree::Structure;
use crate::{Array, Flattened, Result, Tree};

/// Reverse mode. The new function gives the result at a point, and the [`Pullback`] there.
///
/// ```
/// use tenloom_array::{Array, vjp};
///
/// let (sums, pullback) = vjp(|x: Array| x.cumsum(0))(Array::ones([3])?)?;
/// assert_eq!(pullback.call(sums)?.to_vec::<f64>()?, [6.0, 5.0, 3.0]);
/// # Ok::<(), tenloom_array::Error>(())
/// ```
#[track_caller]
pub fn vjp<In: Tree, Out: Tree>(
    function: impl Fn(In) -> Result<Out>,
) -> impl Fn(In) -> Result<(Out, Pullback<In, Out>)> {
    Site::here("vjp").wrap(move |x| {
        let linear = Linearized::new(&flat(&function, x), &x.arrays)?;
        let results = linear.results.structure.rebuild(linear.results.arrays.clone())?;
        Ok((results, Pullback { linear, arguments: x.structure.clone(), trees: PhantomData }))
    })
}

/// The transposed derivative of a function at one point; see [`vjp`]. It keeps what it needs of the function's
/// intermediate arrays, and can be called many times.
pub struct Pullback<In, Out> {
    linear: Linearized,
    arguments: Structure,
    trees: PhantomData<fn(Out) -> In>,
}

impl<In: Tree, Out: Tree> Pullback<In, Out> {
    /// The gradient of `Σ Re(conj(cotangent) · result)`, for cotangents of the result's structure and shapes.
    #[track_caller]
    pub fn call(&self, cotangents: Out) -> Result<In> {
        call("pullback", || {
            let cotangents = Flattened::of(&cotangents)
                .fitted_to(&self.linear.results, "the cotangents and the results")?;
            self.arguments.rebuild(self.linear.pull_back(&cotangents)?)
        })
    }

    /// The pullback as a closure, to hand to another transform.
    pub fn as_fn(&self) -> impl Fn(Out) -> Result<In> + Copy {
        |cotangents| self.call(cotangents)
    }
}

impl<In, Out> fmt::Debug for Pullback<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pullback").finish_non_exhaustive()
    }
}

/// A function's results, and its backward pass as a sub-program with the arrays that it captures.
pub(super) struct Linearized {
    pub results: Flattened,
    backward: Program,
    captured: Vec<Array>,
    /// The trace whose sizes the backward pass uses, if that is still open. If not, `sizes` has their values.
    trace: Option<Trace>,
    sizes: Renaming,
}

impl Linearized {
    pub(super) fn new(function: Function<'_>, x: &[Array]) -> Result<Self> {
        let trace = enclosing_trace(x)?;
        let (mut structure, mut made) = (Structure::default(), Vec::new());
        let mut arrays = staged(trace.clone(), x, |own, x| {
            let body;
            (body, structure) = record_at(own, function, &x)?;
            own.transform(&x, |context, x| {
                let (mut values, backward) = tenloom_transform::vjp(context, &body, x)?;
                let symbols =
                    if trace.is_none() { outer_symbols(&backward)? } else { BTreeSet::new() };
                values.extend(backward.captured());
                for &symbol in &symbols {
                    let size = Op::Size { dtype: DType::I64, size: symbol.into() };
                    values.extend(context.apply(size, &[])?);
                }
                made.push((backward.program().clone(), symbols));
                Ok(values)
            })
        })?;
        let ((backward, symbols), mut sizes) = (made.remove(0), Renaming::default());
        for (&symbol, size) in symbols.iter().zip(arrays.split_off(arrays.len() - symbols.len())) {
            sizes.insert(symbol, size.item::<i64>()?.into());
        }
        let captured = arrays.split_off(backward.inputs().len());
        let captured = captured.into_iter().map(Array::into_owned).collect::<Result<_>>()?;
        let results = Flattened { arrays: arrays.into(), structure };
        Ok(Self { results, backward, captured, trace, sizes })
    }

    pub(super) fn pull_back(&self, cotangents: &[Array]) -> Result<Vec<Array>> {
        let arguments = [cotangents, &self.captured].concat();
        let trace = self.trace.clone().or(enclosing_trace(&arguments)?);
        staged_transform(trace, &arguments, |context, arguments| {
            Ok(context.copy_program(&self.backward, arguments, &mut self.sizes.clone())?)
        })
    }
}

/// The run-time extents that a sub-program takes from around it.
fn outer_symbols(body: &Body) -> tenloom_program::Result<BTreeSet<Symbol>> {
    let (program, signature, mut symbols) = (body.program(), body.signature(), BTreeSet::new());
    let mut note = |symbol: Symbol| {
        symbols.extend((!signature.is_local(&symbol.into())).then_some(symbol));
        false
    };
    for instruction in program.instructions() {
        instruction.for_each_symbol(&mut |symbol| _ = note(symbol));
    }
    program.guards().iter().for_each(|assumption| _ = assumption.guard().find_symbol(&mut note));
    for argument in program.arguments() {
        let shape = program.value_type(argument)?.shape();
        shape.iter().for_each(|extent| _ = extent.find_symbol(&mut note));
    }
    Ok(symbols)
}
