//! From a program to text, in the generic form.
//!
//! An op that StableHLO lacks, or that XLA does not compile for some dtype, is first expanded into
//! others, which come back here.

mod checks;
mod control;
mod convolution;
mod einsum;
mod expand;
mod grouped;
mod linalg;
mod native;
mod scatter;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::fmt::Write;

use tenloom_ops::{Emitter, Id, Op, ShapeContext, Term, ValueType};
use tenloom_program::{BoundProgram, Input, Program, Provenance, Sizes, TraceContext};
use tenloom_tensor::{DType, Kind, Tensor, dispatch};

use crate::{Error, Result};
pub use checks::Checks;

/// Writes a program as a module whose `@main` takes inputs of these shapes.
///
/// Inputs past the last shape take their defaults, and the guards are decided here. A `check` that
/// fails makes every output NaN; see [`Checks`]. Extension ops, custom dtypes and extents that are
/// known only at run time are errors.
pub fn export(bound: &BoundProgram, shapes: &[&[usize]]) -> Result<String> {
    export_with(bound, shapes, ExportOptions::default())
}

/// The options of [`export_with`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExportOptions {
    /// What becomes of the program's `check`s.
    pub checks: Checks,
}

impl ExportOptions {
    /// Sets what becomes of the program's `check`s.
    #[must_use]
    pub fn checks(self, checks: Checks) -> Self {
        Self { checks }
    }
}

/// As [`export`], with options.
pub fn export_with(
    bound: &BoundProgram,
    shapes: &[&[usize]],
    options: ExportOptions,
) -> Result<String> {
    let constants = bound.bindings().after(shapes.len())?;
    let fixed = at_shapes(bound.program(), shapes, &constants)?;
    let printer = Printer { options, ..Printer::default() };
    let inputs =
        fixed.inputs()[..shapes.len()].iter().map(|&input| printer.fresh(fixed.value_type(input)?));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let constants =
        constants.into_iter().map(|tensor| printer.constant(tensor)).collect::<Result<Vec<_>>>()?;
    let outputs = printer.program(&fixed, &[&inputs[..], &constants].concat())?;
    let outputs = printer.nan_unless_passed(outputs)?;
    printer.line("func.return", &outputs, "", &[]);
    let body: String = printer.text.take().lines().map(|line| format!("    {line}\n")).collect();
    let signature = format!("({}) -> ({})", printer.parameters(&inputs), types(&outputs));
    Ok(format!("module @tenloom {{\n  func.func public @main{signature} {{\n{body}  }}\n}}\n"))
}

/// The same program with numbers for its sizes, and with all its arguments as inputs.
fn at_shapes(program: &Program, shapes: &[&[usize]], constants: &[&Tensor]) -> Result<Program> {
    let shapes = shapes.iter().copied().chain(constants.iter().map(|tensor| tensor.shape()));
    let dtypes = program.arguments().map(|argument| Ok(program.value_type(argument)?.dtype()));
    let types: Vec<_> = dtypes.collect::<Result<Vec<_>>>()?.into_iter().zip(shapes).collect();
    Sizes::of_call(program, &types)?;
    let mut trace = TraceContext::new();
    let inputs = types.iter().map(|&(dtype, shape)| {
        trace.input_from(Input::fixed(dtype, shape.iter().copied()), Provenance::default())
    });
    let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
    let outputs = trace.inline(program, &inputs)?;
    Ok(trace.freeze(&outputs)?.program().clone())
}

#[derive(Default)]
struct Printer {
    /// The text of the innermost open region.
    text: RefCell<String>,
    /// The type of each value, indexed by its [`Id`], which is also its number in the text.
    types: RefCell<Vec<ValueType>>,
    failure: Cell<Option<Error>>,
    options: ExportOptions,
    /// A `bool` of rank 0 that says whether every check so far has passed. `None` before the first.
    passed: Cell<Option<Id>>,
    /// The message of the first check that was printed.
    first_check: OnceCell<String>,
}

type Terms<'p> = Result<Vec<Term<'p>>>;

impl Printer {
    /// Prints the instructions for these values of the program's arguments, and gives its outputs.
    fn program<'p>(&'p self, program: &Program, arguments: &[Term<'p>]) -> Terms<'p> {
        let mut terms: HashMap<_, _> = program.arguments().zip(arguments.iter().copied()).collect();
        for instruction in program.instructions() {
            let of = |values: &[_]| values.iter().map(|value| terms[value]).collect::<Vec<_>>();
            let (op, operands) = (instruction.op(), of(instruction.operands()));
            let types = instruction.results().map(|result| program.value_type(result).cloned());
            let types = types.collect::<Result<Vec<_>, _>>()?;
            let bodies = instruction.bodies().iter();
            let bodies = Vec::from_iter(bodies.map(|body| (body.program(), of(body.captured()))));
            let refuse = |reason| Err(refusal(op.name(), reason));
            let results = match op {
                Op::Extension(_) => refuse("StableHLO has no such op"),
                _ if !instruction.symbols().is_empty() => {
                    refuse("its result has an extent that is known only at run time")
                }
                _ if bodies.is_empty() => self.op(op, &operands, &types),
                _ => self.control(op, &operands, &bodies, &types),
            };
            terms.extend(instruction.results().zip(results?));
        }
        Ok(program.outputs().iter().map(|output| terms[output]).collect())
    }

    fn op<'p>(&'p self, op: &Op, operands: &[Term<'p>], results: &[ValueType]) -> Terms<'p> {
        let results = match (op, results) {
            (Op::Check { message }, _) => {
                self.check(operands[0], message);
                Ok(Vec::new())
            }
            (Op::EinsumDerivative { derivative }, _)
                if let Some(results) = einsum::derivative(derivative, operands) =>
            {
                Ok(results)
            }
            (Op::GroupedMatrix { op, group }, _) if !group.shapes().is_empty() => {
                Ok(grouped::matrices(*op, group, operands[0], results))
            }
            _ if op.is_linalg() => self.linalg(op, operands, results),
            (_, [result]) if let Some(expanded) = self.expand(op, operands, result) => {
                Ok(vec![expanded])
            }
            (Op::GroupedCopy { group }, _) => self.grouped_copy(group, operands[0]),
            (Op::GroupedProduct { group }, _) => Ok(vec![grouped::product(group, operands)]),
            _ => self.native(op, operands, results),
        };
        self.failure.take().map_or(results, Err)
    }

    fn fresh(&self, of: &ValueType) -> Result<Term<'_>> {
        if of.dtype().kind() == Kind::Custom {
            return Err(refusal(of.dtype().name(), "StableHLO has no such element type"));
        }
        let mut types = self.types.borrow_mut();
        types.push(of.clone());
        Ok(Term::new(self, Id(types.len() - 1)))
    }

    /// Prints an operation. `middle` is its properties and regions.
    fn operation(
        &self,
        name: &str,
        operands: &[Term<'_>],
        middle: &str,
        results: &[ValueType],
    ) -> Terms<'_> {
        let results = results.iter().map(|of| self.fresh(of)).collect::<Result<Vec<_>>>()?;
        self.line(name, operands, middle, &results);
        Ok(results)
    }

    fn line(&self, name: &str, operands: &[Term<'_>], middle: &str, results: &[Term<'_>]) {
        let names = |terms: &[Term<'_>]| joined(terms.iter().map(|&term| value_name(term)));
        let equals = if results.is_empty() { "" } else { " = " };
        let space = if middle.is_empty() { "" } else { " " };
        let head = format!("{}{equals}\"{name}\"({})", names(results), names(operands));
        let signature = format!("({}) -> ({})", types(operands), types(results));
        _ = writeln!(self.text.borrow_mut(), "{head}{space}{middle} : {signature}");
    }

    /// The text of a region with parameters of these types.
    fn region<'p>(
        &'p self,
        types: &[ValueType],
        body: impl FnOnce(Vec<Term<'p>>) -> Terms<'p>,
    ) -> Result<String> {
        let parameters = types.iter().map(|of| self.fresh(of)).collect::<Result<Vec<_>>>()?;
        let (header, outer) = (self.parameters(&parameters), self.text.take());
        let passed = self.passed.get();
        self.line("stablehlo.return", &body(parameters)?, "", &[]);
        // What the region defines cannot be named outside it.
        self.passed.set(passed);
        let inner: String =
            self.text.replace(outer).lines().map(|line| format!("  {line}\n")).collect();
        Ok(format!("{{\n^bb0({header}):\n{inner}}}"))
    }

    fn parameters(&self, terms: &[Term<'_>]) -> String {
        joined(terms.iter().map(|&term| format!("{}: {}", value_name(term), types(&[term]))))
    }

    fn constant(&self, tensor: &Tensor) -> Result<Term<'_>> {
        let of = ValueType::of(tensor);
        let elements = elements(tensor).map_err(tenloom_program::Error::from)?;
        let value = format!("<{{value = dense<{elements}> : {}}}>", type_name(&of));
        Ok(self.operation("stablehlo.constant", &[], &value, &[of])?[0])
    }
}

impl Emitter for Printer {
    fn emit(&self, op: Op, operands: &[Id]) -> Option<Vec<Id>> {
        let operands: Vec<_> = operands.iter().map(|&id| Term::new(self, id)).collect();
        let types: Vec<_> = operands.iter().map(|operand| operand.value_type()).collect();
        let inferred = op.infer(&types.iter().collect::<Vec<_>>(), &mut ShapeContext::default());
        let inferred = inferred.map_err(|error| Error::Program(error.into()));
        let results = inferred.and_then(|results| self.op(&op, &operands, &results));
        let results = results.map_err(|error| self.failure.set(Some(error))).ok()?;
        results.into_iter().map(Term::id).collect()
    }

    fn value_type(&self, Id(id): Id) -> Option<ValueType> {
        self.types.borrow().get(id).cloned()
    }
}

fn refusal(what: &str, reason: &'static str) -> Error {
    Error::Export { what: what.into(), reason }
}

/// Little-endian bytes in hex, which keeps every bit. MLIR's versions disagree on that for `i1`.
fn elements(tensor: &Tensor) -> tenloom_tensor::Result<String> {
    fn nested(values: &[bool], shape: &[usize]) -> String {
        let Some((&extent, inner)) = shape.split_first() else { return values[0].to_string() };
        format!("[{}]", joined(values.chunks(values.len() / extent).map(|row| nested(row, inner))))
    }
    let dtype = tensor.dtype();
    if tensor.layout().is_empty() {
        return Ok(String::new());
    } else if dtype == DType::Bool {
        return Ok(nested(&tensor.to_vec()?, tensor.shape()));
    }
    let dense = dispatch!(dtype, T => Tensor::from_vec(tensor.shape(), tensor.to_vec::<T>()?)?, _ => tensor.clone());
    let mut text = String::from("\"0x");
    for number in dense.view()?.as_bytes().unwrap_or_default().chunks(dtype.real().size()) {
        let byte =
            |i: usize| number[if cfg!(target_endian = "big") { number.len() - 1 - i } else { i }];
        (0..number.len()).for_each(|i| _ = write!(text, "{:02X}", byte(i)));
    }
    Ok(text + "\"")
}

fn joined(items: impl IntoIterator<Item: ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// A failure has no name, but then the text is never used.
fn value_name(term: Term<'_>) -> String {
    term.id().map(|Id(id)| format!("%{id}")).unwrap_or_default()
}

fn types(terms: &[Term<'_>]) -> String {
    joined(terms.iter().map(|term| type_name(&term.value_type())))
}

fn type_name(of: &ValueType) -> String {
    let extents: String = of.shape().iter().map(|extent| format!("{extent}x")).collect();
    format!("tensor<{extents}{}>", element_name(of.dtype()))
}

pub(crate) fn element_name(dtype: DType) -> &'static str {
    match dtype {
        DType::Bool => "i1",
        DType::U8 => "ui8",
        DType::U16 => "ui16",
        DType::U32 => "ui32",
        DType::U64 => "ui64",
        _ => dtype.name(),
    }
}
