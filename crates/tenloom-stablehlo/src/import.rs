//! From operations to a program.

mod bitonic;
mod bits;
mod checks;
mod control;
mod convolution;
mod derivatives;
mod dynamic;
mod elementwise;
mod fourier;
mod indexing;
mod linalg;
mod loops;
mod pattern;
mod random;
mod recorder;
mod reduction;
mod select_and_scatter;
mod size_values;
mod sorting;
mod structure;
mod windows;

use std::collections::HashMap;

use tenloom_ops::{DimExpr, Term, ValueType};
use tenloom_program::BoundProgram;
use tenloom_tensor::{DType, Kind};

use crate::error::{Outcome, ensure};
use crate::syntax::{Name, Operation, Parameter, Region};
use crate::{MAX_NESTING, Module, Problem};
use recorder::Recorder;

pub(crate) use bits::reduce_precision;
pub(crate) use elementwise::COMPARISONS;

pub(crate) fn function(module: &Module<'_>, function: &Operation<'_>) -> Outcome<BoundProgram> {
    let (recorder, region) = (Recorder::new(module.text.len()), only_region(function)?);
    let input = |(position, parameter): (usize, &Parameter<'_>)| {
        let label = module.label(function, position, parameter);
        recorder.rounded(recorder.input(&parameter.of, label.as_deref())?, parameter.format)
    };
    let inputs = region.parameters.iter().enumerate().map(input).collect::<Outcome<Vec<_>>>()?;
    let (values, extent) = (HashMap::new(), Extent::Declared);
    let scope = Scope { module, recorder: &recorder, outer: None, values, depth: 0, extent };
    let outputs = scope.inner(Extent::Declared).run(region, &inputs)?;
    if !function.result_types.is_empty() {
        scope.check_types(&outputs, function.result_types.iter())?;
    }
    let outputs = recorder.values(&outputs)?;
    recorder.freeze(&outputs)
}

pub(crate) fn knows(op: &str) -> bool {
    rule(op).is_some()
        || ["builtin.module", "func.func", "func.return", "stablehlo.return"].contains(&op)
}

/// One operation with its operands, as a rule sees it.
struct Use<'s, 'r> {
    scope: &'s Scope<'s, 'r>,
    op: &'s Operation<'s>,
    operands: &'s [Term<'r>],
}

type Terms<'r> = Outcome<Vec<Term<'r>>>;
type Rule = for<'s, 'r> fn(&Use<'s, 'r>) -> Terms<'r>;

fn rule(op: &str) -> Option<Rule> {
    let (dialect, name) = op.split_once('.')?;
    Some(match (dialect, name) {
        _ if elementwise::knows(op) => elementwise::apply,
        ("stablehlo", "bitcast_convert") => bits::bitcast,
        ("stablehlo", "broadcast_in_dim") => structure::broadcast,
        ("stablehlo", "case") => control::case,
        ("stablehlo", "cholesky") => linalg::cholesky,
        ("stablehlo", "composite") | ("func", "call") => control::call,
        ("stablehlo", "concatenate") => structure::concatenate,
        ("stablehlo" | "chlo", "constant") => structure::constant,
        ("stablehlo", "convolution") => convolution::apply,
        ("stablehlo", "custom_call") => control::custom_call,
        ("stablehlo", "dot_general") => structure::dot_general,
        ("stablehlo", "real_dynamic_slice") => dynamic::slice,
        ("stablehlo", _) if dynamic::has_twin(name) => {
            |it| dynamic::as_twin(it, &it.op.name["stablehlo.".len()..])
        }
        ("stablehlo", "dynamic_slice") => indexing::dynamic_slice,
        ("stablehlo", "dynamic_update_slice") => indexing::dynamic_update_slice,
        ("stablehlo", "fft") => fourier::apply,
        ("stablehlo", "gather") => indexing::gather,
        ("stablehlo", "get_dimension_size") => structure::dimension_size,
        ("stablehlo", "if") => control::branch,
        ("stablehlo", "iota") => structure::iota,
        ("stablehlo", "optimization_barrier" | "tuple" | "get_tuple_element")
        | ("sdy", "sharding_constraint") => |it| Ok(it.operands.into()),
        ("stablehlo", "pad") => structure::pad,
        ("stablehlo", "reduce") => reduction::reduce,
        ("stablehlo", "reduce_window") => windows::reduce_window,
        ("stablehlo", "select_and_scatter") => select_and_scatter::apply,
        ("stablehlo", "reshape") => structure::reshape,
        ("stablehlo", "reverse") => structure::reverse,
        ("stablehlo", "rng_bit_generator") => random::bit_generator,
        ("stablehlo", "scatter") => indexing::scatter,
        ("stablehlo", "slice") => structure::slice,
        ("stablehlo", "sort") => sorting::sort,
        ("stablehlo", "transpose") => structure::transpose,
        ("stablehlo", "triangular_solve") => linalg::triangular_solve,
        ("stablehlo", "while") => loops::while_loop,
        ("chlo", "top_k") => sorting::top_k,
        ("check", _) => |it| checks::expect(it, it.op.name),
        _ => return None,
    })
}

/// The values that a region has defined so far.
struct Scope<'s, 'r> {
    module: &'s Module<'s>,
    recorder: &'r Recorder,
    /// The region around this one, within the same function.
    outer: Option<&'s Scope<'s, 'r>>,
    values: HashMap<Name<'s>, Term<'r>>,
    depth: usize,
    extent: Extent,
}

#[derive(Clone, Copy, PartialEq)]
enum Extent {
    /// Values have the types that the text says.
    Declared,
    /// The region is written for single elements, and is applied to whole arrays at once.
    Lifted,
}

impl<'s, 'r> Scope<'s, 'r> {
    fn inner<'i>(&'i self, extent: Extent) -> Scope<'i, 'r> {
        let extent = if self.extent == Extent::Lifted { self.extent } else { extent };
        Scope { outer: Some(self), values: HashMap::new(), depth: self.depth + 1, extent, ..*self }
    }

    fn value(&self, name: Name<'_>) -> Outcome<Term<'r>> {
        let found = std::iter::successors(Some(self), |scope| scope.outer)
            .find_map(|scope| scope.values.get(&name).copied());
        Ok(found.ok_or_else(|| Problem::Undefined(format!("%{}", name.0)))?)
    }

    fn run(self, region: &'s Region<'s>, arguments: &[Term<'r>]) -> Terms<'r> {
        let (operations, returned) = region.split()?;
        self.run_part(region, operations.iter(), arguments, returned)
    }

    /// Runs some of a region's operations, and gives the `wanted` values.
    fn run_part(
        mut self,
        region: &Region<'s>,
        operations: impl Iterator<Item = &'s Operation<'s>>,
        arguments: &[Term<'r>],
        wanted: &[Name<'_>],
    ) -> Terms<'r> {
        if self.depth > MAX_NESTING {
            return Err(Problem::TooDeep.into());
        }
        self.check_types(arguments, region.parameters.iter().map(|parameter| &parameter.of))?;
        let names = region.parameters.iter().map(|parameter| parameter.name);
        self.values.extend(names.zip(arguments.iter().copied()));
        for op in operations {
            let results = self.apply(op).map_err(|failure| failure.in_op(op.name, op.at))?;
            self.values.extend(op.results.iter().copied().zip(results));
        }
        wanted.iter().map(|&name| self.value(name)).collect()
    }

    fn apply(&self, op: &Operation<'_>) -> Terms<'r> {
        let rule = rule(op.name).ok_or(Problem::UnsupportedOp)?;
        let operands =
            op.operands.iter().map(|&name| self.value(name)).collect::<Outcome<Vec<_>>>()?;
        let is_scalar_copy = matches!(op.name, "stablehlo.broadcast_in_dim" | "stablehlo.reshape")
            && op.result_type()?.rank() == 0;
        self.recorder.count_op()?;
        let is_scalar = op.result_types.iter().all(|of| of.rank() == 0) && op.regions.is_empty();
        let results = match self.extent {
            Extent::Lifted if !is_scalar => {
                let what = "an array or a region within a region for single elements";
                Err(Problem::Unsupported(what.into()).into())
            }
            Extent::Lifted if is_scalar_copy => Ok(operands),
            _ => rule(&Use { scope: self, op, operands: &operands }),
        };
        // An op that failed on the way is the cause of whatever the rule made of it.
        self.recorder.take_failure()?;
        let mut results = results?;
        if self.extent == Extent::Declared {
            results
                .iter_mut()
                .zip(&op.result_types)
                .for_each(|(it, of)| *it = dynamic::refined(*it, of));
        }
        for (result, &format) in results.iter_mut().zip(&op.formats) {
            *result = self.recorder.rounded(*result, format)?;
        }
        let are_named = op.results.is_empty() || op.results.len() == results.len();
        ensure(are_named, "there must be a name for each result")?;
        let are_new = op.results.iter().all(|name| !self.values.contains_key(name));
        ensure(are_new, "a result's name is taken already")?;
        self.check_types(&results, op.result_types.iter()).map(|()| results)
    }

    fn check_types<'a>(
        &self,
        terms: &[Term<'_>],
        declared: impl Iterator<Item = &'a ValueType> + Clone,
    ) -> Outcome<()> {
        let compared = |of: ValueType| {
            if self.extent == Extent::Lifted { ValueType::scalar(of.dtype()) } else { of }
        };
        let found = terms.iter().map(|term| compared(term.value_type()));
        let is_whole = terms.len() == declared.clone().count();
        if is_whole
            && found.clone().zip(declared.clone()).all(|(found, of)| dynamic::fits(&found, of))
        {
            return Ok(());
        }
        Err(Problem::Types { found: found.collect(), needed: declared.cloned().collect() }.into())
    }
}

impl<'r> Use<'_, 'r> {
    fn exactly<const N: usize>(&self) -> Outcome<[Term<'r>; N]> {
        Ok(self.operands.try_into().map_err(|_| Problem::Expected(format!("{N} operand(s)")))?)
    }

    /// Applies the op's region, which is written for single elements, to arrays of one shape.
    fn lifted(&self, arguments: &[Term<'r>]) -> Terms<'r> {
        self.lift(self.region()?, arguments)
    }

    /// The op's one region. A custom call names a function instead.
    fn region(&self) -> Outcome<&Region<'_>> {
        if self.op.regions.is_empty() && self.op.callee().is_some() {
            control::callee(self)
        } else {
            only_region(self.op)
        }
    }

    /// As [`Self::lifted`], for one of several regions.
    fn lift(&self, region: &Region<'_>, arguments: &[Term<'r>]) -> Terms<'r> {
        let shape = arguments.iter().map(|term| term.value_type()).max_by_key(ValueType::rank);
        let results = self.scope.inner(Extent::Lifted).run(region, arguments)?;
        let shape = shape.as_ref().map_or(&[][..], ValueType::shape);
        let whole =
            |term: Term<'r>| if term.rank() == 0 { term.broadcast(shape, &[]) } else { term };
        Ok(results.into_iter().map(whole).collect())
    }
}

fn only_region<'s, 't>(op: &'s Operation<'t>) -> Outcome<&'s Region<'t>> {
    ensure(op.regions.len() == 1, "there must be one region").map(|()| &op.regions[0])
}

/// Converts values to the dtypes of a combining region's first parameters, which may be wider.
fn promoted<'r>(region: &Region<'_>, values: &[Term<'r>]) -> Terms<'r> {
    let takes_pairs = region.parameters.len() == 2 * values.len();
    ensure(takes_pairs, "the region must take two elements of each input")?;
    let family =
        |dtype: DType| if dtype.kind() == Kind::Unsigned { Kind::Signed } else { dtype.kind() };
    let promote = |(value, parameter): (&Term<'r>, &Parameter<'_>)| {
        let (from, to) = (value.dtype(), parameter.of.dtype());
        if family(from) == family(to) && from.size() <= to.size() {
            Ok(value.convert(to))
        } else {
            Err(Problem::NarrowRegion { operand: from, region: to }.into())
        }
    };
    values.iter().zip(&region.parameters).map(promote).collect()
}

/// The shape, for a rule that needs numbers.
fn extents(term: Term<'_>) -> Outcome<Vec<usize>> {
    (0..term.rank()).map(|axis| extent(term, axis)).collect()
}

/// One extent likewise. That of an axis that does not exist is 0.
fn extent(term: Term<'_>, axis: usize) -> Outcome<usize> {
    let size = term.value_type().shape().get(axis).map_or(Some(0), DimExpr::as_constant);
    Ok(size.ok_or(Problem::SymbolicSize)? as usize)
}

fn is_empty(term: Term<'_>) -> bool {
    term.value_type().shape().contains(&0.into())
}

fn sizes<T: Into<DimExpr>>(numbers: impl IntoIterator<Item = T>) -> Vec<DimExpr> {
    numbers.into_iter().map(Into::into).collect()
}
