//! Programs to text. Values and run-time symbols are numbered as they are defined.

use std::collections::HashMap;
use std::fmt::{self, Write};

use tenloom_ops::{Attribute, DimExpr, Symbol, ValueType};
use tenloom_tensor::Kind;

use super::{VERSION, tensor_data};
use crate::{Assumption, BoundProgram, Instruction, Program, Result, Value};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    Everything,
    /// No labels, no reasons for guards, and guards in a fixed order.
    Structure,
}

pub(crate) fn print_bound(bound: &BoundProgram) -> Result<String> {
    let mut text = bound.program().to_string();
    // The arguments are the first values that the text defines.
    for (name, tensor) in bound.tensors().enumerate() {
        if let Some(tensor) = tensor {
            let digits = tensor_data::to_hex(tensor)?;
            text += &format!("bind %{name} {:?} \"{digits}\"\n", tensor.shape());
        }
    }
    Ok(text)
}

pub(super) struct Printer<'a, 'f> {
    out: &'a mut fmt::Formatter<'f>,
    detail: Detail,
    depth: usize,
    next_name: usize,
    symbols: HashMap<Symbol, Symbol>,
}

/// A program with the number that each of its values has in the text.
struct Names<'a> {
    program: &'a Program,
    numbers: Vec<usize>,
}

impl<'a> Names<'a> {
    fn new(program: &'a Program) -> Self {
        Self { program, numbers: vec![0; program.value_count()] }
    }
}

impl<'a, 'f> Printer<'a, 'f> {
    pub(super) fn new(out: &'a mut fmt::Formatter<'f>, detail: Detail) -> Self {
        Self { out, detail, depth: 0, next_name: 0, symbols: HashMap::new() }
    }

    pub(super) fn program(&mut self, program: &Program) -> fmt::Result {
        writeln!(self.out, "tenloom {VERSION}")?;
        let mut names = Names::new(program);
        if !program.0.is_sub_program {
            self.number_symbols(program);
        }
        self.declare("input", &mut names, program.inputs())?;
        self.declare("constant", &mut names, program.captures())?;
        self.block(&mut names)
    }

    /// Numbers the run-time symbols in the order in which reading the text defines them.
    fn number_symbols(&mut self, program: &Program) {
        program.0.input_symbols.iter().for_each(|&symbol| self.number_symbol(symbol));
        for instruction in program.instructions() {
            instruction.bodies.iter().for_each(|body| self.number_symbols(&body.program));
            instruction.symbols.iter().for_each(|new| self.number_symbol(new.symbol));
        }
    }

    fn number_symbol(&mut self, symbol: Symbol) {
        self.symbols.insert(symbol, Symbol::Runtime(self.symbols.len() as u32));
    }

    fn declare(&mut self, keyword: &str, names: &mut Names, values: &[Value]) -> fmt::Result {
        for &value in values {
            self.indent()?;
            write!(self.out, "{keyword} ")?;
            self.define(names, value)?;
            self.out.write_char('\n')?;
        }
        Ok(())
    }

    fn block(&mut self, names: &mut Names) -> fmt::Result {
        let program = names.program;
        self.guards(program.guards())?;
        for instruction in program.instructions() {
            self.instruction(names, instruction)?;
            self.guards(&instruction.guards)?;
        }
        self.indent()?;
        self.out.write_str(if program.outputs().is_empty() { "return" } else { "return " })?;
        self.values(names, program.outputs())?;
        self.out.write_char('\n')
    }

    fn instruction(&mut self, names: &mut Names, instruction: &Instruction) -> fmt::Result {
        self.indent()?;
        self.separated(instruction.results(), |printer, result| printer.define(names, result))?;
        self.out.write_str(if instruction.results.is_empty() { "" } else { " = " })?;
        write!(self.out, "{}(", instruction.op.info().name)?;
        self.values(names, &instruction.operands)?;
        let attributes = instruction.op.attributes();
        if !attributes.is_empty() && !instruction.operands.is_empty() {
            self.out.write_str(", ")?;
        }
        self.fields(&attributes)?;
        self.out.write_char(')')?;
        for body in &instruction.bodies {
            let mut inner = Names::new(&body.program);
            for (capture, captured) in body.program.captures().iter().zip(&body.captured) {
                inner.numbers[capture.index()] = names.numbers[captured.index()];
            }
            self.out.write_str(" {\n")?;
            self.depth += 1;
            self.declare("input", &mut inner, body.program.inputs())?;
            self.block(&mut inner)?;
            self.depth -= 1;
            self.indent()?;
            self.out.write_char('}')?;
        }
        self.out.write_char('\n')
    }

    fn guards(&mut self, assumptions: &[Assumption]) -> fmt::Result {
        let rename = |symbol| self.symbols.get(&symbol).map(|&new| new.into());
        let mut guards: Vec<_> =
            assumptions.iter().map(|a| (a.guard.substitute(&rename), a)).collect();
        if self.detail == Detail::Structure {
            guards.sort_by(|x, y| x.0.cmp(&y.0));
        }
        for (guard, assumption) in guards {
            self.indent()?;
            write!(self.out, "guard {guard}")?;
            if self.detail == Detail::Everything {
                write!(self.out, " for {}: {}", Quoted(&assumption.op), Quoted(&assumption.need))?;
            }
            self.out.write_char('\n')?;
        }
        Ok(())
    }

    fn define(&mut self, names: &mut Names, value: Value) -> fmt::Result {
        let info = &names.program.0.values[value.index()];
        names.numbers[value.index()] = self.next_name;
        write!(self.out, "%{}: ", self.next_name)?;
        self.next_name += 1;
        self.value_type(&info.value_type)?;
        match info.provenance.label().filter(|_| self.detail == Detail::Everything) {
            Some(label) => write!(self.out, " as {}", Quoted(label)),
            None => Ok(()),
        }
    }

    fn values(&mut self, names: &Names, values: &[Value]) -> fmt::Result {
        self.separated(values, |printer, value| {
            write!(printer.out, "%{}", names.numbers[value.index()])
        })
    }

    fn value_type(&mut self, value_type: &ValueType) -> fmt::Result {
        match value_type.dtype() {
            dtype if dtype.kind() == Kind::Custom => write!(self.out, "{}[", Quoted(dtype.name()))?,
            dtype => write!(self.out, "{dtype}[")?,
        }
        self.separated(value_type.shape(), Self::size)?;
        self.out.write_char(']')
    }

    fn size(&mut self, size: &DimExpr) -> fmt::Result {
        if !size.is_known_only_at_run_time() {
            return write!(self.out, "{size}");
        }
        let renamed = size.substitute(&|symbol| self.symbols.get(&symbol).map(|&new| new.into()));
        write!(self.out, "{renamed}")
    }

    fn fields(&mut self, fields: &[(String, Attribute)]) -> fmt::Result {
        self.separated(fields, |printer, (name, value)| {
            write!(printer.out, "{name}=")?;
            printer.attribute(value)
        })
    }

    fn attribute(&mut self, attribute: &Attribute) -> fmt::Result {
        match attribute {
            Attribute::Size(size) => self.size(size),
            Attribute::Text(text) => write!(self.out, "{}", Quoted(text)),
            Attribute::List(items) => {
                self.out.write_char('[')?;
                self.separated(items, Self::attribute)?;
                self.out.write_char(']')
            }
            Attribute::Record(fields) => {
                self.out.write_char('{')?;
                self.fields(fields)?;
                self.out.write_char('}')
            }
        }
    }

    fn separated<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut print: impl FnMut(&mut Self, T) -> fmt::Result,
    ) -> fmt::Result {
        items.into_iter().enumerate().try_for_each(|(i, item)| {
            self.out.write_str(if i == 0 { "" } else { ", " })?;
            print(self, item)
        })
    }

    fn indent(&mut self) -> fmt::Result {
        (0..self.depth).try_for_each(|_| self.out.write_str("  "))
    }
}

/// Not `{:?}`, whose escapes depend on the Unicode version and would change fingerprints.
struct Quoted<'a>(&'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        self.0.chars().try_for_each(|c| match c {
            '"' | '\\' => write!(f, "\\{c}"),
            _ if c.is_ascii_control() => write!(f, "\\x{:02x}", u32::from(c)),
            _ => f.write_char(c),
        })?;
        f.write_char('"')
    }
}
