//! Library functions that are made of several ops. Called eagerly, each runs as one compiled program, so that its
//! intermediates are never stored and its ops are not dispatched one by one.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use tenloom_runtime::Recent;

use crate::thread_state::active_trace;
use crate::{Array, Jit, Result, jit};

type Compiled<const N: usize> = Jit<[Array; N], Array, Box<dyn Fn([Array; N]) -> Result<Array>>>;
/// The programs of one function, for the parameters that it has lately had.
type Kept<P, const N: usize> = Recent<Rc<(P, Compiled<N>)>, 16>;

thread_local! {
    /// Keyed by the type of the function.
    static KEPT: RefCell<FxHashMap<TypeId, Rc<dyn Any>>> = RefCell::default();
}

/// Gives `function(parameters, operands)`. The function must capture nothing.
pub(crate) fn composite<P, F, const N: usize>(
    parameters: P,
    operands: [&Array; N],
    function: F,
) -> Result<Array>
where
    P: Clone + PartialEq + 'static,
    F: Fn(&P, [&Array; N]) -> Result<Array> + Copy + 'static,
{
    const { assert!(size_of::<F>() == 0) };
    let compiled = || {
        let own = |all: &RefCell<FxHashMap<_, Rc<dyn Any>>>| {
            all.borrow_mut()
                .entry(TypeId::of::<F>())
                .or_insert_with(|| Rc::new(Kept::<P, N>::default()))
                .clone()
        };
        // While the thread exits there is no table.
        let kept = KEPT.try_with(own).ok()?.downcast::<Kept<P, N>>().ok()?;
        let compile = || {
            let own = parameters.clone();
            let compiled: Compiled<N> =
                jit(Box::new(move |operands| function(&own, operands.each_ref())));
            Ok::<_, ()>(Rc::new((parameters.clone(), compiled)))
        };
        kept.find_or_make(|known| known.0 == parameters, compile)
            .ok()?
            .1
            .call(operands.map(Array::clone))
            .ok()
    };
    let is_eager =
        operands.iter().all(|operand| operand.plain().is_some()) && active_trace().is_none();
    // After a failure the ops run one by one, which gives the error in the function's own words.
    is_eager.then(compiled).flatten().map_or_else(|| function(&parameters, operands), Ok)
}
