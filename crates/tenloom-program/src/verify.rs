//! Checking that a program is well formed.

use std::collections::HashSet;

use tenloom_ops::{DimExpr, Guard, ShapeContext, Symbol};

use crate::program::Graph;
use crate::{Assumption, Body, Definition, Error, Instruction, Program, Result, Value};

impl Program {
    /// Checks the invariants below. Freezing does so in debug builds, and parsing always.
    ///
    /// 1. Each value is defined once, where its [`Definition`] says.
    /// 2. Each use of a value comes after its definition, in the same program.
    /// 3. Each instruction's results and symbols are what its op's shape rule gives.
    /// 4. Each guard that a shape rule needs is checked before the instruction runs.
    /// 5. Each symbol is defined once, and is used only after that, in its scope.
    /// 6. A sub-program's captures have the types of the values that they stand for.
    pub(crate) fn verify(&self) -> Result<()> {
        if self.0.is_sub_program {
            return Err(Error::SubProgram);
        }
        let extents = self.inputs().iter().flat_map(|&input| self.0.type_of(input).shape());
        let symbols: Vec<_> = extents.filter_map(DimExpr::as_symbol).collect();
        Verifier::default().graph(&self.0, &symbols).map_err(Error::Invalid)
    }
}

type Finding = Result<(), String>;

fn ensure(holds: bool, otherwise: &str) -> Finding {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

/// What is known at a point of the program, with a log by which to forget a sub-program's share.
#[derive(Default)]
struct Verifier<'a> {
    known: HashSet<Fact<'a>>,
    log: Vec<Fact<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Fact<'a> {
    Defined(Symbol),
    Checked(&'a Guard),
}

impl<'a> Verifier<'a> {
    fn graph(&mut self, graph: &'a Graph, symbols: &[Symbol]) -> Finding {
        let mark = self.log.len();
        let mut defined = vec![false; graph.values.len()];
        symbols.iter().try_for_each(|&symbol| self.define_symbol(symbol))?;
        let inputs = graph.inputs.iter().zip((0..).map(Definition::Input));
        let captures = graph.captures.iter().zip((0..).map(Definition::Capture));
        for (&value, definition) in inputs.chain(captures) {
            self.define_value(graph, &mut defined, value, definition)?;
        }
        self.check_guards(&graph.guards)?;
        for (number, instruction) in graph.instructions.iter().enumerate() {
            let finding = self.instruction(graph, &mut defined, number, instruction);
            let op = &instruction.op;
            finding.map_err(|why| format!("instruction {number} ({}): {why}", op.name()))?;
        }
        graph.outputs.iter().try_for_each(|&output| use_value(graph, &defined, output))?;
        ensure(!defined.contains(&false), "a value has no definition")?;
        self.log.drain(mark..).for_each(|fact| _ = self.known.remove(&fact));
        Ok(())
    }

    fn instruction(
        &mut self,
        graph: &'a Graph,
        defined: &mut [bool],
        number: usize,
        instruction: &'a Instruction,
    ) -> Finding {
        instruction.uses().try_for_each(|value| use_value(graph, defined, value))?;
        instruction.op.sizes().into_iter().try_for_each(|size| self.use_size(size))?;
        instruction.bodies.iter().try_for_each(|body| self.body(graph, body))?;

        let first_symbol = match instruction.symbols.first().map(|first| first.symbol) {
            Some(Symbol::Runtime(number)) => number,
            _ => 0,
        };
        let signatures = instruction.bodies.iter().map(Body::signature).collect();
        let mut context = ShapeContext::new(first_symbol, signatures);
        let operands: Vec<_> =
            instruction.operands.iter().map(|&value| graph.type_of(value)).collect();
        let inferred =
            instruction.op.infer(&operands, &mut context).map_err(|error| error.to_string())?;
        for needed in context.requirements() {
            let known: &HashSet<Fact<'_>> = &self.known;
            ensure(known.contains(&Fact::Checked(&needed.guard)), "a guard is missing")?;
        }
        ensure(context.symbols() == instruction.symbols, "the symbols are not the op's")?;
        instruction.symbols.iter().try_for_each(|new| self.define_symbol(new.symbol))?;
        for (position, value) in instruction.results().enumerate() {
            let definition = Definition::Result { instruction: number, position };
            self.define_value(graph, defined, value, definition)?;
        }
        let recorded = instruction.results().map(|value| graph.type_of(value));
        ensure(recorded.eq(&inferred), "the results' types are not the op's")?;
        self.check_guards(&instruction.guards)
    }

    fn body(&mut self, parent: &Graph, body: &'a Body) -> Finding {
        let graph = &*body.program.0;
        self.graph(graph, &graph.input_symbols)?;
        let inner = graph.captures.iter().map(|&value| graph.type_of(value));
        let outer = body.captured.iter().map(|&value| parent.type_of(value));
        ensure(inner.eq(outer), "a sub-program's captures do not match the captured values")
    }

    fn define_value(
        &self,
        graph: &Graph,
        defined: &mut [bool],
        value: Value,
        definition: Definition,
    ) -> Finding {
        let info = graph.info(value).map_err(|error| error.to_string())?;
        ensure(!std::mem::replace(&mut defined[value.index()], true), "a value is defined twice")?;
        ensure(info.definition == definition, "a value is not defined where it says")?;
        info.value_type.shape().iter().try_for_each(|size| self.use_size(size))
    }

    fn define_symbol(&mut self, symbol: Symbol) -> Finding {
        ensure(self.learn(Fact::Defined(symbol)), "a symbol is defined twice")
    }

    fn use_size(&self, size: &DimExpr) -> Finding {
        let unknown = size.find_symbol(&mut |symbol| !self.known.contains(&Fact::Defined(symbol)));
        unknown.map_or(Ok(()), |symbol| Err(format!("{symbol} is used where it has no value")))
    }

    fn check_guards(&mut self, guards: &'a [Assumption]) -> Finding {
        for assumption in guards {
            assumption.guard.sides().into_iter().try_for_each(|side| self.use_size(side))?;
            self.learn(Fact::Checked(&assumption.guard));
        }
        Ok(())
    }

    /// Records a fact, and returns whether it is new.
    fn learn(&mut self, fact: Fact<'a>) -> bool {
        let is_new = self.known.insert(fact);
        self.log.extend(is_new.then_some(fact));
        is_new
    }
}

fn use_value(graph: &Graph, defined: &[bool], value: Value) -> Finding {
    graph.info(value).map_err(|error| error.to_string())?;
    ensure(defined[value.index()], "a value is used before its definition")
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tenloom_ops::{BuiltInOnly, Op, UnaryOp};

    use super::*;

    const SOUND: &str = r#"tenloom 1
        input %x: f64[x0.0]
        input %y: f64[x1.0]
        input %k: i64[]
        input %p: bool[]
        %sum: f64[x0.0] = add(%x, %y)
        %cut: f64[n0] = truncate(%sum, %k, axes=[0])
        %chosen: f64[n0] = cond(%p) { return %cut } { return %cut }
        return %chosen"#;

    #[test]
    fn each_broken_invariant_is_found() {
        type Corruption = fn(&mut Graph);
        let corruptions: [(Corruption, &str); 8] = [
            (|g| g.instructions[0].results = 0..1, "defined twice"),
            (|g| g.values[0].definition = Definition::Capture(0), "not defined where it says"),
            (|g| g.instructions.swap(0, 1), "used before its definition"),
            (|g| g.outputs[0].scope = crate::value::ScopeId::fresh(), "another program"),
            (|g| g.guards.clear(), "a guard is missing"),
            (|g| g.guards[0].guard = Guard::equal(Symbol::Runtime(0), 1), "n0 is used where"),
            (|g| g.instructions[2].bodies[0].captured[0] = g.inputs[0], "captures do not match"),
            (
                |g| {
                    g.instructions[0].op = Op::Unary(UnaryOp::IsFinite);
                    g.instructions[0].operands.pop();
                },
                "types are not the op's",
            ),
        ];
        for (corrupt, finding) in corruptions {
            let mut program = Program::parse(SOUND, &BuiltInOnly).unwrap();
            corrupt(Arc::get_mut(&mut program.0).unwrap());
            let message = program.verify().unwrap_err().to_string();
            assert!(message.contains(finding), "{message} should say: {finding}");
        }
    }
}
