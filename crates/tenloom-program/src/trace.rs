//! Recording a program, one op at a time.

mod guards;
mod inline;
mod input;
mod renaming;
mod scope;
mod source;

use std::collections::BTreeSet;
use std::sync::Arc;

use smallvec::SmallVec;
use tenloom_ops::{DimExpr, Extent, Op, ShapeContext, Symbol, ValueType};
use tenloom_tensor::{DType, Kind, Placement, Scalar, Tensor};

use crate::value::ScopeId;
use crate::{Bindings, Body, BoundProgram, Error, Instruction, Program, Provenance, Result, Value};
pub use inline::Rewriter;
pub use input::{Input, Parameter};
pub use renaming::Renaming;
use scope::Scope;
pub use source::Source;

/// How deep sub-programs may nest.
pub const MAX_NESTING: usize = 64;

/// A program under construction.
///
/// Ops are recorded in the innermost open scope: the program itself, or a sub-program between
/// [`open_body`](Self::open_body) and [`close_body`](Self::close_body). A sub-program may read the
/// values and sizes of the scopes around it. A call that fails records no instruction.
#[derive(Debug)]
pub struct TraceContext {
    /// The program, then each open sub-program.
    scopes: Vec<Scope>,
    /// The run-time symbols, indexed by their numbers.
    symbols: Vec<SymbolInfo>,
    /// The example shape of each input that has one.
    examples: Vec<Option<Vec<usize>>>,
    bindings: Bindings,
}

#[derive(Debug)]
struct SymbolInfo {
    scope: ScopeId,
    /// The instruction that defines the symbol, or `None` if a parameter does.
    instruction: Option<usize>,
    /// The symbol's upper bound, in terms of the inputs' sizes.
    bound: Option<DimExpr>,
}

impl Default for TraceContext {
    fn default() -> Self {
        Self::new()
    }
}

impl TraceContext {
    /// An empty program.
    pub fn new() -> Self {
        let scopes = vec![Scope::program()];
        Self { scopes, symbols: Vec::new(), examples: Vec::new(), bindings: Bindings::default() }
    }

    /// Adds an input to the program.
    #[track_caller]
    pub fn input(&mut self, input: Input) -> Result<Value> {
        self.input_from(input, Provenance::here())
    }

    /// As [`Self::input`], for a caller that knows better where the input comes from.
    pub fn input_from(&mut self, input: Input, provenance: Provenance) -> Result<Value> {
        let value_type = input.value_type(self.examples.len())?;
        let value = self.scopes[0].add_input(value_type, provenance)?;
        self.examples.push(input.example);
        self.bindings.defaults.push(input.default);
        Ok(value)
    }

    /// Adds a constant. A scalar becomes an instruction; anything else goes to the [`Bindings`].
    #[track_caller]
    pub fn constant(&mut self, tensor: Tensor) -> Result<Value> {
        self.constant_from(tensor, Provenance::here())
    }

    /// As [`Self::constant`], for a caller that knows better where the constant comes from.
    pub fn constant_from(&mut self, tensor: Tensor, provenance: Provenance) -> Result<Value> {
        let dtype = tensor.dtype();
        let is_on_host = tensor.placement() == Placement::Host;
        if tensor.rank() == 0 && dtype.kind() != Kind::Custom && is_on_host {
            let op = Op::Constant { dtype, value: tensor.view()?.scalar(&[])? };
            return Ok(self.apply_with(op, &[], Vec::new(), provenance)?[0]);
        }
        let tensor = tensor.into_owned()?;
        let value = self.capture_constant(ValueType::of(&tensor), provenance)?;
        self.bindings.constants.push(tensor);
        Ok(value)
    }

    pub(crate) fn capture_constant(&mut self, of: ValueType, from: Provenance) -> Result<Value> {
        self.scopes[0].add_capture(of, from)
    }

    /// Adds a constant of any shape, symbolic or not, whose elements all have one value.
    #[track_caller]
    pub fn fill(&mut self, dtype: DType, shape: &[DimExpr], value: Scalar) -> Result<Value> {
        let scalar = self.apply(Op::Constant { dtype, value: value.cast(dtype) }, &[])?;
        Ok(self.apply(Op::Broadcast { shape: shape.into(), axes: Vec::new() }, &scalar)?[0])
    }

    /// Records an op and gives its results.
    #[track_caller]
    pub fn apply(&mut self, op: Op, operands: &[Value]) -> Result<Vec<Value>> {
        self.apply_with(op, operands, Vec::new(), Provenance::here())
    }

    /// Records an op with its sub-programs, which must have been opened in the current scope.
    pub fn apply_with(
        &mut self,
        op: Op,
        operands: &[Value],
        mut bodies: Vec<Body>,
        provenance: Provenance,
    ) -> Result<Vec<Value>> {
        let scope = self.current().id();
        if bodies.iter().any(|body| body.parent != scope) {
            return Err(Error::ForeignBody);
        }
        let types: SmallVec<[_; 3]> =
            operands.iter().map(|&value| self.value_type(value)).collect::<Result<_>>()?;
        let signatures = bodies.iter().map(Body::signature).collect();
        let mut context = ShapeContext::new(self.next_symbol()?, signatures);
        let results = op.infer(&types, &mut context)?;

        let is_new = |symbol| context.symbols().iter().any(|new| new.symbol == symbol);
        let bounds = context.symbols().iter().flat_map(|definition| &definition.bound);
        let guards = context.requirements().iter().flat_map(|needed| needed.guard.sides());
        for size in op.sizes().into_iter().chain(bounds).chain(guards) {
            self.check_visible(size, &|_| false)?;
        }
        for size in results.iter().flat_map(ValueType::shape) {
            self.check_visible(size, &is_new)?;
        }
        let assumptions = self.assumptions_of(&op, &types, &context, &provenance)?;
        drop(types);

        assumptions.into_iter().for_each(|assumption| self.record_guard(assumption));
        let operands = operands.iter().map(|&value| self.lift(value)).collect::<Result<_>>()?;
        for captured in bodies.iter_mut().flat_map(|body| &mut body.captured) {
            *captured = self.lift(*captured)?;
        }
        let instruction = Some(self.current().graph.instructions.len());
        for definition in context.symbols() {
            let bound = definition.bound.as_ref().and_then(|bound| self.upper_bound(bound));
            self.symbols.push(SymbolInfo { scope, instruction, bound });
        }
        let results = self.current_mut().add_results(results, &provenance)?;
        let (symbols, guards) = (context.symbols().to_vec(), Vec::new());
        let instruction =
            Instruction { op, operands, bodies, scope, results, symbols, guards, provenance };
        let results = instruction.results().collect();
        self.current_mut().graph.instructions.push(instruction);
        Ok(results)
    }

    /// The type of a value of any open scope.
    pub fn value_type(&self, value: Value) -> Result<&ValueType> {
        let depth = self.depth_of(value.scope).ok_or(Error::ForeignValue)?;
        Ok(&self.scopes[depth].graph.info(value)?.value_type)
    }

    /// Labels a value, for people who read the program.
    pub fn set_label(&mut self, value: Value, label: &str) -> Result<()> {
        let depth = self.depth_of(value.scope).ok_or(Error::ForeignValue)?;
        self.scopes[depth].graph.values[value.index()].provenance.label = Some(label.into());
        Ok(())
    }

    /// Starts a sub-program, and gives its parameters.
    #[track_caller]
    pub fn open_body(&mut self, parameters: &[Parameter]) -> Result<Vec<Value>> {
        self.open_body_from(parameters, &Provenance::here())
    }

    /// As [`Self::open_body`], for a caller that knows better where the parameters come from.
    pub fn open_body_from(
        &mut self,
        parameters: &[Parameter],
        provenance: &Provenance,
    ) -> Result<Vec<Value>> {
        if self.scopes.len() > MAX_NESTING {
            return Err(Error::TooDeep);
        }
        for size in parameters.iter().flat_map(|parameter| parameter.shape.iter().flatten()) {
            self.check_visible(size, &|_| false)?;
        }
        let mut scope = Scope::body(self.next_symbol()?);
        for parameter in parameters {
            let mut shape = Vec::with_capacity(parameter.shape.len());
            for extent in &parameter.shape {
                shape.push(match extent {
                    Some(size) => size.clone(),
                    None => {
                        let symbol = Symbol::Runtime(self.next_symbol()?);
                        let info = SymbolInfo { scope: scope.id(), instruction: None, bound: None };
                        self.symbols.push(info);
                        scope.graph.input_symbols.push(symbol);
                        symbol.into()
                    }
                });
            }
            scope.add_input(ValueType::new(parameter.dtype, shape), provenance.clone())?;
        }
        let values = scope.graph.inputs.clone();
        self.scopes.push(scope);
        Ok(values)
    }

    /// Ends the innermost sub-program. Its values and sizes cannot be used afterwards.
    pub fn close_body(&mut self, outputs: &[Value]) -> Result<Body> {
        if self.scopes.len() == 1 {
            return Err(Error::NoBodyOpen);
        }
        let outputs = outputs.iter().map(|&value| self.lift(value)).collect::<Result<_>>()?;
        let mut scope = self.scopes.pop().ok_or(Error::NoBodyOpen)?;
        let captured = std::mem::take(&mut scope.captured);
        let first_local_symbol = scope.first_symbol;
        let program = self.seal(scope, outputs);
        Ok(Body { program, captured, parent: self.current().id(), first_local_symbol })
    }

    /// Drops the innermost sub-program, if one is open.
    pub fn abandon_body(&mut self) {
        self.scopes.truncate((self.scopes.len() - 1).max(1));
    }

    /// Ends the trace.
    pub fn freeze(mut self, outputs: &[Value]) -> Result<BoundProgram> {
        let bindings = std::mem::take(&mut self.bindings);
        BoundProgram::new(self.freeze_unbound(outputs)?, bindings)
    }

    pub(crate) fn freeze_unbound(mut self, outputs: &[Value]) -> Result<Program> {
        if self.scopes.len() > 1 {
            return Err(Error::BodyOpen);
        }
        outputs.iter().try_for_each(|&value| self.value_type(value).map(drop))?;
        let scope = self.scopes.swap_remove(0);
        let program = self.seal(scope, outputs.into());
        if cfg!(debug_assertions) {
            program.verify()?;
        }
        Ok(program)
    }

    fn seal(&self, scope: Scope, outputs: Vec<Value>) -> Program {
        let mut graph = scope.graph;
        graph.outputs = outputs;
        let effects: BTreeSet<_> =
            graph.instructions.iter().flat_map(Instruction::effects).collect();
        graph.effects = effects.into_iter().collect();
        for size in graph.values.iter().flat_map(|value| value.value_type.shape()) {
            size.find_symbol(&mut |symbol| {
                graph.bounds.extend(self.bound_of(symbol).map(|bound| (symbol, bound)));
                false
            });
        }
        Program(Arc::new(graph))
    }

    /// The current scope's name for a value of any open scope.
    fn lift(&mut self, value: Value) -> Result<Value> {
        if value.scope == self.current().id() {
            return Ok(value);
        }
        let value_type = self.value_type(value)?.clone();
        self.current_mut().capture(value, value_type)
    }

    fn bound_of(&self, symbol: Symbol) -> Option<DimExpr> {
        self.symbol_info(symbol)?.bound.clone()
    }

    fn upper_bound(&self, size: &DimExpr) -> Option<DimExpr> {
        match size.extent(&|symbol| self.bound_of(symbol)) {
            Extent::Exact(bound) | Extent::AtMost(bound) => Some(bound),
            Extent::Unknown => None,
        }
    }

    fn next_symbol(&self) -> Result<u32> {
        // Leaves an op room to define any number of symbols that memory could hold.
        i32::try_from(self.symbols.len()).map(i32::cast_unsigned).map_err(|_| Error::TooLarge)
    }

    fn depth_of(&self, scope: ScopeId) -> Option<usize> {
        self.scopes.iter().rposition(|open| open.id() == scope)
    }

    fn current(&self) -> &Scope {
        &self.scopes[self.scopes.len() - 1]
    }

    fn current_mut(&mut self) -> &mut Scope {
        let last = self.scopes.len() - 1;
        &mut self.scopes[last]
    }
}
