//! One step of a program.

use std::ops::Range;

use smallvec::SmallVec;
use tenloom_ops::{BodyType, Effect, Op, Symbol, SymbolDefinition};

use crate::value::ScopeId;
use crate::{Assumption, Program, Provenance, Value};

/// An op, its operands and, for control flow, its sub-programs.
#[derive(Clone, Debug)]
pub struct Instruction {
    pub(crate) op: Op,
    pub(crate) operands: SmallVec<[Value; 2]>,
    pub(crate) bodies: Vec<Body>,
    pub(crate) scope: ScopeId,
    pub(crate) results: Range<u32>,
    pub(crate) symbols: Vec<SymbolDefinition>,
    pub(crate) guards: Vec<Assumption>,
    pub(crate) provenance: Provenance,
}

impl Instruction {
    /// What the instruction does.
    pub fn op(&self) -> &Op {
        &self.op
    }

    /// The op's operands.
    pub fn operands(&self) -> &[Value] {
        &self.operands
    }

    /// The op's sub-programs.
    pub fn bodies(&self) -> &[Body] {
        &self.bodies
    }

    /// Every value that the instruction reads: its operands, then what each body captures.
    pub fn uses(&self) -> impl Iterator<Item = Value> {
        self.operands.iter().chain(self.bodies.iter().flat_map(Body::captured)).copied()
    }

    /// Cuts a list with an entry for each of the [`uses`](Self::uses) into the operands' and each body's.
    ///
    /// # Panics
    ///
    /// If the list is too short.
    pub fn split_uses<'a, T>(&self, uses: &'a [T]) -> (&'a [T], Vec<&'a [T]>) {
        let (operands, mut rest) = uses.split_at(self.operands.len());
        let own =
            |body: &Body| rest.split_off(..body.captured.len()).expect("each use has an entry");
        (operands, self.bodies.iter().map(own).collect())
    }

    /// The values that the instruction defines.
    pub fn results(&self) -> impl ExactSizeIterator<Item = Value> + Clone + use<> {
        let scope = self.scope;
        self.results.clone().map(move |index| Value { scope, index })
    }

    /// The run-time extents that get their values from the results.
    pub fn symbols(&self) -> &[SymbolDefinition] {
        &self.symbols
    }

    /// The guards that can be checked once those extents are known.
    pub fn guards(&self) -> &[Assumption] {
        &self.guards
    }

    /// Calls `visit` for each run-time symbol whose value the instruction needs beyond its operands'
    /// shapes, or that its bodies define. One may come more than once.
    pub fn for_each_symbol(&self, visit: &mut dyn FnMut(Symbol)) {
        let programs = || self.bodies.iter().map(Body::program);
        let guards = self.guards.iter().chain(programs().flat_map(Program::guards));
        let bounds = self.symbols.iter().flat_map(|definition| &definition.bound);
        let parameters = programs()
            .flat_map(|body| body.inputs().iter().flat_map(|&input| body.0.type_of(input).shape()));
        let guarded = guards.flat_map(|needed| needed.guard.sides());
        for size in self.op.sizes().into_iter().chain(guarded).chain(bounds).chain(parameters) {
            size.find_symbol(&mut |symbol| {
                if matches!(symbol, Symbol::Runtime(_)) {
                    visit(symbol);
                }
                false
            });
        }
        programs().flat_map(Program::instructions).for_each(|inner| inner.for_each_symbol(visit));
    }

    /// The effects of the op and of its sub-programs. One may come more than once.
    pub fn effects(&self) -> impl Iterator<Item = Effect> {
        let nested = self.bodies.iter().flat_map(|body| body.program.effects());
        self.op.effects().iter().chain(nested).copied()
    }

    /// Pairs of a result and an operand whose memory it may share.
    pub fn aliases(&self) -> impl Iterator<Item = [Value; 2]> {
        self.op.aliases().into_iter().filter_map(|alias| {
            Some([self.results().nth(alias.result)?, *self.operands.get(alias.operand)?])
        })
    }

    /// Where the instruction was traced.
    pub fn provenance(&self) -> &Provenance {
        &self.provenance
    }
}

/// A sub-program with the values of the enclosing program that it reads.
#[derive(Clone, Debug)]
pub struct Body {
    pub(crate) program: Program,
    pub(crate) captured: Vec<Value>,
    pub(crate) parent: ScopeId,
    pub(crate) first_local_symbol: u32,
}

impl Body {
    /// The sub-program. Its sizes may use the symbols of the programs around it.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// The enclosing program's value for each of the sub-program's captures.
    pub fn captured(&self) -> &[Value] {
        &self.captured
    }

    /// The types of the parameters and the results.
    pub fn signature(&self) -> BodyType {
        let types = |values: &[Value]| {
            values.iter().map(|&value| self.program.0.type_of(value).clone()).collect()
        };
        BodyType {
            parameters: types(self.program.inputs()),
            results: types(self.program.outputs()),
            first_local_symbol: self.first_local_symbol,
        }
    }
}
