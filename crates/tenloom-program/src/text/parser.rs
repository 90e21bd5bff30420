//! Text to programs. It replays the text through a trace, which checks every op.

use std::collections::HashMap;

use tenloom_ops::{DimExpr, Op, Resolver, ValueType};
use tenloom_tensor::DType;

use super::expression::Expressions;
use super::lexer::Lexer;
use super::migration::migrated;
use super::{VERSION, tensor_data};
use crate::{
    Assumption, Bindings, Body, Definition, Input, Parameter, Program, Provenance, Result,
    TraceContext, Value,
};

pub(crate) fn parse(text: &str, resolver: &dyn Resolver) -> Result<(Program, Bindings)> {
    let (values, symbols, trace) = Default::default();
    let mut parser = Parser { lexer: Lexer::new(text), resolver, trace, values, symbols };
    parser.header()?;
    parser.arguments()?;
    let outputs = parser.block()?;
    let program = std::mem::take(&mut parser.trace).freeze_unbound(&outputs)?;
    program.verify()?;
    let bindings = parser.bindings(&program)?;
    Ok((program, bindings))
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    resolver: &'a dyn Resolver,
    trace: TraceContext,
    values: HashMap<&'a str, Value>,
    symbols: HashMap<&'a str, DimExpr>,
}

/// `%name: dtype[extents] as "label"`.
struct Declaration<'a> {
    at: Lexer<'a>,
    name: &'a str,
    dtype: DType,
    /// Where each extent starts. It is read once the symbols that it may use have their values.
    extents: Vec<Lexer<'a>>,
    label: Option<String>,
}

impl<'a> Parser<'a> {
    fn header(&mut self) -> Result<()> {
        if !self.lexer.accept("tenloom") {
            return Err(self.lexer.expected("a tenloom program, which starts with 'tenloom 1'"));
        }
        let at = self.lexer;
        match self.lexer.word("a version", |word| word.parse().ok())? {
            1..=VERSION => Ok(()),
            version => Err(at.error(format_args!(
                "the format's version is {version}, but this release reads versions up to {VERSION}"
            ))),
        }
    }

    fn arguments(&mut self) -> Result<()> {
        let keywords = ["input", "constant"];
        while let Some(keyword) = keywords.into_iter().find(|word| self.lexer.accept(word)) {
            let declared = self.declaration()?;
            let mut fixed = Vec::new();
            for mut at in declared.extents.iter().copied() {
                let extent = Expressions::new(&self.symbols).size(&mut at)?.as_constant();
                fixed.push(extent.and_then(|extent| usize::try_from(extent).ok()));
            }
            let value = if keyword == "input" {
                self.trace.input_from(Input::partial(declared.dtype, fixed), Provenance::default())
            } else {
                let shape: Option<Vec<_>> = fixed.into_iter().collect();
                let shape =
                    shape.ok_or_else(|| declared.at.error("a constant must have a fixed shape"))?;
                let of = ValueType::new(declared.dtype, shape);
                self.trace.capture_constant(of, Provenance::default())
            };
            self.define(&[declared], &[value?])?;
        }
        Ok(())
    }

    /// Reads up to the end of the `return`, and gives its values.
    fn block(&mut self) -> Result<Vec<Value>> {
        while !self.lexer.accept("return") {
            if self.lexer.accept("guard") { self.guard()? } else { self.instruction()? }
        }
        let mut outputs = Vec::new();
        while if outputs.is_empty() { self.lexer.sees("%") } else { self.lexer.accept(",") } {
            outputs.push(self.value()?);
        }
        Ok(outputs)
    }

    fn guard(&mut self) -> Result<()> {
        let at = self.lexer;
        let guard = Expressions::new(&self.symbols).guard(&mut self.lexer)?;
        let (mut op, mut need) = ("guard".to_owned(), "the sizes must fit the program".to_owned());
        if self.lexer.accept("for") {
            op = self.lexer.string()?;
            self.lexer.expect(":")?;
            need = self.lexer.string()?;
        }
        let assumption = Assumption::new(guard, op, need, Provenance::default());
        self.trace.require(assumption).map_err(|error| at.error(error))
    }

    fn instruction(&mut self) -> Result<()> {
        let mut declared = Vec::new();
        while if declared.is_empty() { self.lexer.sees("%") } else { self.lexer.accept(",") } {
            declared.push(self.declaration()?);
        }
        if !declared.is_empty() {
            self.lexer.expect("=")?;
        }
        let at = self.lexer;
        let name = self.lexer.word("an instruction, 'guard' or 'return'", Some)?;
        self.lexer.expect("(")?;
        let (mut operands, mut attributes) = (Vec::new(), Vec::new());
        self.lexer.list(")", |lexer| {
            if lexer.sees("%") {
                operands.push(read_value(lexer, &self.values)?);
            } else {
                attributes.push(Expressions::new(&self.symbols).field(lexer)?);
            }
            Ok(())
        })?;
        let op = migrated(name, &attributes, &mut operands, &self.trace)
            .map_or_else(|| Op::from_attributes(name, &attributes, self.resolver), Ok)
            .map_err(|error| at.error(error))?;
        let bodies = (0..op.body_count()).map(|_| self.body()).collect::<Result<_>>()?;
        let results = self.trace.apply_with(op, &operands, bodies, Provenance::default());
        let results = results.map_err(|error| at.error(error))?;
        let (found, stated) = (results.len(), declared.len());
        if found != stated {
            return Err(at.error(format_args!("{name} gives {found} result(s), not {stated}")));
        }
        self.define(&declared, &results)
    }

    fn body(&mut self) -> Result<Body> {
        let at = self.lexer;
        self.lexer.expect("{")?;
        let (mut declared, mut parameters) = (Vec::new(), Vec::new());
        while self.lexer.accept("input") {
            let declaration = self.declaration()?;
            let extent = |&(mut at): &Lexer<'a>| match self.new_symbol(at) {
                Some(_) => Ok(None),
                None => Expressions::new(&self.symbols).size(&mut at).map(Some),
            };
            let shape = declaration.extents.iter().map(extent).collect::<Result<Vec<_>>>()?;
            parameters.push(Parameter::new(declaration.dtype, shape));
            declared.push(declaration);
        }
        let inputs = self.trace.open_body_from(&parameters, &Provenance::default());
        self.define(&declared, &inputs.map_err(|error| at.error(error))?)?;
        let outputs = self.block()?;
        let body = self.trace.close_body(&outputs).map_err(|error| self.lexer.error(error))?;
        self.lexer.expect("}").map(|()| body)
    }

    fn declaration(&mut self) -> Result<Declaration<'a>> {
        let at = self.lexer;
        self.lexer.expect("%")?;
        let name = self.lexer.word("a name", Some)?;
        self.lexer.expect(":")?;
        let dtype = if self.lexer.sees("\"") {
            let (at, identity) = (self.lexer, self.lexer.string()?);
            let dtype =
                self.resolver.custom_dtype(&identity).filter(|dtype| dtype.name() == identity);
            dtype.ok_or_else(|| {
                at.error(format_args!("the resolver does not know the dtype {identity:?}"))
            })?
        } else {
            self.lexer.word("a dtype", DType::from_name)?
        };
        self.lexer.expect("[")?;
        let extents = self.lexer.list("]", skip_size)?;
        let label = self.lexer.accept("as").then(|| self.lexer.string()).transpose()?;
        Ok(Declaration { at, name, dtype, extents, label })
    }

    /// The name at `at`, if it is all of an extent and stands for nothing yet.
    fn new_symbol(&self, mut at: Lexer<'a>) -> Option<&'a str> {
        let is_new = |word: &&str| word.starts_with('n') && !self.symbols.contains_key(word);
        let name = at.try_word(|word| Some(word).filter(is_new))?;
        (at.sees(",") || at.sees("]")).then_some(name)
    }

    /// Names new values and the symbols that they bring, and checks their declared types.
    fn define(&mut self, declared: &[Declaration<'a>], values: &[Value]) -> Result<()> {
        for (declaration, &value) in declared.iter().zip(values) {
            let shape = self.trace.value_type(value)?.shape();
            for (&at, size) in declaration.extents.iter().zip(shape) {
                if let Some(name) = self.new_symbol(at) {
                    self.symbols.insert(name, size.clone());
                }
            }
        }
        for (declaration, &value) in declared.iter().zip(values) {
            let &Declaration { at, name, dtype, ref extents, ref label } = declaration;
            let shape =
                extents.iter().map(|&(mut at)| Expressions::new(&self.symbols).size(&mut at));
            let stated = ValueType::new(dtype, shape.collect::<Result<Vec<_>>>()?);
            let actual = self.trace.value_type(value)?;
            if stated != *actual {
                return Err(at.error(format_args!("%{name} is {actual}, not {stated}")));
            }
            if self.values.insert(name, value).is_some() {
                return Err(at.error(format_args!("%{name} is defined twice")));
            }
            label.iter().try_for_each(|label| self.trace.set_label(value, label))?;
        }
        Ok(())
    }

    fn value(&mut self) -> Result<Value> {
        let (at, value) = (self.lexer, read_value(&mut self.lexer, &self.values)?);
        self.trace.value_type(value).map(|_| value).map_err(|error| at.error(error))
    }

    fn bindings(&mut self, program: &Program) -> Result<Bindings> {
        let mut defaults = vec![None; program.inputs().len()];
        let mut constants = vec![None; program.captures().len()];
        while !self.lexer.is_at_end() {
            self.lexer.expect("bind")?;
            let (at, value) = (self.lexer, read_value(&mut self.lexer, &self.values)?);
            let slot = match program.definition(value) {
                Ok(Definition::Input(input)) => &mut defaults[input],
                Ok(Definition::Capture(constant)) => &mut constants[constant],
                _ => return Err(at.error("only the program's inputs and constants can be bound")),
            };
            self.lexer.expect("[")?;
            let shape =
                self.lexer.list("]", |lexer| lexer.word("an extent", |word| word.parse().ok()))?;
            let dtype = program.value_type(value)?.dtype();
            let tensor = tensor_data::from_hex(dtype, &shape, &self.lexer.string()?);
            if slot.replace(tensor.map_err(|why| at.error(why))?).is_some() {
                return Err(at.error("the value is bound twice"));
            }
        }
        Ok(Bindings::new(defaults, constants.into_iter().flatten().collect()))
    }
}

fn read_value(lexer: &mut Lexer, values: &HashMap<&str, Value>) -> Result<Value> {
    lexer.expect("%")?;
    lexer.word("the name of an earlier value", |name| values.get(name).copied())
}

/// Moves past a size without knowing its symbols, and gives its start.
fn skip_size<'a>(lexer: &mut Lexer<'a>) -> Result<Lexer<'a>> {
    let (start, mut open_calls) = (*lexer, 0_usize);
    loop {
        lexer.accept("-");
        lexer.word("a size", Some)?;
        if lexer.accept("(") {
            open_calls += 1;
            continue;
        }
        while open_calls > 0 && lexer.accept(")") {
            open_calls -= 1;
        }
        let goes_on = ["+", "-", "*"].iter().any(|operator| lexer.accept(operator));
        if !goes_on && open_calls == 0 {
            return Ok(start);
        } else if !goes_on {
            lexer.expect(",")?;
        }
    }
}
