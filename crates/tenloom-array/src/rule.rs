//! Writing an extension's rules with arrays.

use std::collections::HashMap;

use tenloom_ops::{Emitter, RuleError, Term};
use tenloom_program::{Assumption, BoundProgram, Input, Renaming};

use crate::thread_state::{active_trace, isolated};
use crate::trace::Enclosure;
use crate::{ErrorKind, Result, Tree, trace};

/// Applies a function of arrays to the terms in an [`Extension`](tenloom_ops::Extension)'s `jvp`, `transpose`
/// or `batch` rule, and gives the arrays of its result as terms.
///
/// The terms fill the function's argument as the inputs of [`trace`] do. It may apply any op, extensions
/// included, but no control flow.
pub fn array_rule<'a, In: Tree, Out: Tree>(
    terms: &[Term<'a>],
    function: impl FnOnce(In) -> Result<Out>,
) -> Result<Vec<Term<'a>>, RuleError> {
    let input = |term: &Term<'a>| {
        let of = term.value_type();
        let fixed = of.shape().iter().map(|extent| extent.as_constant()?.try_into().ok());
        Input::partial(of.dtype(), fixed)
    };
    let function = |arguments| {
        let trace = active_trace().ok_or(ErrorKind::ForeignTrace)?;
        trace.inside(Enclosure::ExtensionRule, || function(arguments))
    };
    let program = isolated(|| trace(terms.iter().map(input), function))
        .map_err(|error| RuleError::Failed(error.into()))?;
    let failed = |why: &str| RuleError::Failed(why.into());
    if program.program().instructions().iter().any(|instruction| !instruction.bodies().is_empty()) {
        return Err(failed("a rule cannot use control flow, checkpoints or custom derivatives"));
    }
    let emitter = terms.first().ok_or_else(|| failed("a rule must take a term"))?.emitter();
    replay(&program, emitter, terms)
        .ok_or_else(|| failed("an op of the rule does not apply to these operands"))
}

fn replay<'a>(
    bound: &BoundProgram,
    emitter: &'a dyn Emitter,
    inputs: &[Term<'a>],
) -> Option<Vec<Term<'a>>> {
    let (program, mut sizes, mut terms) = (bound.program(), Renaming::default(), HashMap::new());
    let require = |sizes: &Renaming, guards: &[Assumption]| {
        guards.iter().try_for_each(|it| emitter.require(sizes.guard(it.guard()), it.need()))
    };
    let constant = |tensor| Some(Term::new(emitter, emitter.tensor(tensor)?));
    let constants = bound.bindings().constants().iter().map(constant);
    let arguments: Vec<_> =
        inputs.iter().copied().map(Some).chain(constants).collect::<Option<_>>()?;
    for (value, term) in program.arguments().zip(arguments) {
        sizes.adopt(program.value_type(value).ok()?, term.value_type().shape(), &|_| true);
        terms.insert(value, term);
    }
    require(&sizes, program.guards())?;
    for instruction in program.instructions() {
        let operands = Vec::from_iter(instruction.operands().iter().map(|value| terms[value]));
        let is_new = |symbol| instruction.symbols().iter().any(|new| new.symbol == symbol);
        let results = Term::all_of(emitter, sizes.op(instruction.op()), &operands)?;
        for (value, term) in instruction.results().zip(results) {
            sizes.adopt(program.value_type(value).ok()?, term.value_type().shape(), &is_new);
            terms.insert(value, term);
        }
        require(&sizes, instruction.guards())?;
    }
    Some(program.outputs().iter().map(|value| terms[value]).collect())
}
