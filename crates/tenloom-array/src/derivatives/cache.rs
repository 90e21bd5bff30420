//! Gradients outside `jit`.
//!
//! The function runs at every call, since it may branch on values or read the caller's state. If it then records
//! a program that this thread has lately differentiated, the gradient is neither derived nor prepared again.

use std::rc::Rc;

use tenloom_program::{Fingerprint, Program};
use tenloom_runtime::Recent;
use tenloom_tensor::{Domain, Tensor};

use super::{NEEDS_INEXACT, Wanted, record_gradient};
use crate::array::Repr;
use crate::error::ensure;
use crate::program::Launch;
use crate::staging::{Function, record_with_values};
use crate::trace::{Enclosure, Recorded};
use crate::tree::Structure;
use crate::{Array, Flattened, Result};

struct Derived {
    function: Fingerprint,
    wanted: Wanted,
    /// It takes the function's constants after its inputs, and so keeps none of them alive.
    gradient: Recorded,
}

thread_local! {
    static DERIVED: Recent<Rc<Derived>, 16> = Recent::default();
}

/// As [`record_gradient`], for concrete arrays.
pub(super) fn gradient(
    function: Function<'_>,
    x: &[Array],
    wanted: Wanted,
) -> Result<(Vec<Array>, Structure)> {
    ensure(x.iter().any(|x| x.dtype().is_inexact()), NEEDS_INEXACT)?;
    let mut structure = Structure::default();
    let Recorded { program, device } = record_with_values(x, |trace, x| {
        let results = trace.inside(Enclosure::Derivative, || function(x))?;
        structure = results.structure;
        Ok(results.arrays.into_vec())
    })?;
    let constant = |tensor: &Tensor| {
        let device = device.clone().filter(|_| tensor.domain() != Domain::HOST);
        Array::of(Repr::Concrete(tensor.clone(), device))
    };
    let constants = program.bindings().constants().iter().map(constant);
    let (arguments, program) =
        (Vec::from_iter(x.iter().cloned().chain(constants)), program.program());

    let function = program.fingerprint();
    let make = || {
        derive(program, &arguments, wanted)
            .map(|gradient| Rc::new(Derived { function, wanted, gradient }))
    };
    let fits = |known: &Rc<Derived>| (known.function, known.wanted) == (function, wanted);
    // While the thread exits there is no list.
    let derived =
        DERIVED.try_with(|all| all.find_or_make(fits, make)).unwrap_or_else(|_| make())?;
    let launch = Launch::new(&derived.gradient.program, device.as_ref(), &arguments)?;
    Ok((launch.run(&arguments)?.into_vec(), structure))
}

fn derive(program: &Program, arguments: &[Array], wanted: Wanted) -> Result<Recorded> {
    record_with_values(arguments, |trace, arguments| {
        let (x, constants) = arguments.split_at(program.inputs().len());
        let function =
            |x: Vec<Array>| Ok(Flattened::of(&trace.inline(program, &[&x, constants].concat())?));
        Ok(record_gradient(trace, &function, x, wanted)?.0)
    })
}
