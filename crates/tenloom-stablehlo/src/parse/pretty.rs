//! The pretty forms. All but a few are operands and `key = value` pairs, and then types.

use tenloom_ops::ValueType;

use super::Cursor;
use super::types::declare;
use crate::error::{Outcome, ensure};
use crate::syntax::{Attribute, Operation, Parameter, Region};

/// The op, an attribute's name in the pretty form, and its name in the generic form.
const RENAMED: &[(&str, &str, &str)] = &[
    ("stablehlo.broadcast_in_dim", "dims", "broadcast_dimensions"),
    ("stablehlo.concatenate", "dim", "dimension"),
    ("stablehlo.dynamic_broadcast_in_dim", "dims", "broadcast_dimensions"),
    ("stablehlo.dynamic_iota", "dim", "iota_dimension"),
    ("stablehlo.dynamic_slice", "sizes", "slice_sizes"),
    ("stablehlo.fft", "length", "fft_length"),
    ("stablehlo.fft", "type", "fft_type"),
    ("stablehlo.get_dimension_size", "dim", "dimension"),
    ("stablehlo.iota", "dim", "iota_dimension"),
    ("stablehlo.pad", "low", "edge_padding_low"),
    ("stablehlo.pad", "high", "edge_padding_high"),
    ("stablehlo.pad", "interior", "interior_padding"),
    ("stablehlo.reverse", "dims", "dimensions"),
    ("stablehlo.rng_bit_generator", "algorithm", "rng_algorithm"),
    ("stablehlo.transpose", "dims", "permutation"),
];

impl<'t> Cursor<'t> {
    pub(super) fn pretty(&mut self, operation: &mut Operation<'t>) -> Outcome<()> {
        operation.name = match operation.name {
            "module" => "builtin.module",
            "call" => "func.call",
            "return" => "func.return",
            name => name,
        };
        match operation.name {
            "builtin.module" | "func.func" => self.function(operation),
            "func.return" | "stablehlo.return" if self.peek() != Some('%') => Ok(()),
            "sdy.mesh" => self
                .symbol()
                .and_then(|_| self.expect("="))
                .and_then(|()| self.skip_group())
                .and_then(|()| self.dictionary_into(operation)),
            "stablehlo.reduce" => self.reduce(operation),
            "stablehlo.while" => self.while_loop(operation),
            _ => self.plain(operation),
        }
    }

    /// Also reads a module, which is like a function without parameters.
    fn function(&mut self, operation: &mut Operation<'t>) -> Outcome<()> {
        _ = self.keyword("public") || self.keyword("private") || self.keyword("nested");
        if self.peek() == Some('@') {
            operation.attributes.push(("sym_name", Attribute::Word(self.symbol()?)));
        }
        let parameters = if self.peek() == Some('(') { self.parameters()? } else { Vec::new() };
        if self.eat("->") {
            declare(operation, &[], &self.types()?)?;
        }
        if self.keyword("attributes") {
            self.skip_group()?;
        }
        operation.regions.push(self.region(parameters)?);
        Ok(())
    }

    fn plain(&mut self, operation: &mut Operation<'t>) -> Outcome<()> {
        while !self.eat(":") {
            match self.peek() {
                Some('%') => operation.operands.push(self.name()?),
                Some(',' | '(' | ')') => _ = self.eat(",") || self.eat("(") || self.eat(")"),
                Some('{') => self.dictionary_into(operation)?,
                Some('[') if operation.name == "stablehlo.slice" => self.slice_bounds(operation)?,
                Some('[') if operation.name == "stablehlo.get_tuple_element" => {
                    self.expect("[")?;
                    operation.attributes.push(("index", self.attribute()?));
                    self.expect("]")?;
                }
                Some('@') if operation.name == "func.call" => {
                    operation.attributes.push(("callee", self.attribute()?))
                }
                Some('@') => operation.attributes.push(("call_target_name", self.attribute()?)),
                _ => match self.attribute()? {
                    Attribute::Word(key) if self.eat("=") => self.named(key, operation)?,
                    Attribute::Dense(tensor) => {
                        // Its type was the operation's.
                        let of = operation.results.first().map(|_| ValueType::of(&tensor));
                        operation.result_types.extend(of);
                        operation.attributes.push(("value", Attribute::Dense(tensor)));
                        while self.eat(",") {
                            let key = self.word()?;
                            self.expect("=")?;
                            self.named(key, operation)?;
                        }
                        return self.dictionary_into(operation);
                    }
                    word @ Attribute::Word(_) if operation.name == "stablehlo.compare" => {
                        let is_first = operation.attribute("comparison_direction").is_none();
                        let name = if is_first { "comparison_direction" } else { "compare_type" };
                        operation.attributes.push((name, word));
                    }
                    _ => {}
                },
            }
        }
        self.signature(operation)
    }

    /// `(types) -> types`, or a list of types whose last ones are the results'.
    fn signature(&mut self, operation: &mut Operation<'t>) -> Outcome<()> {
        let mut types = self.types()?;
        while self.eat(",") {
            types.push(self.any_type()?);
        }
        match self.eat("->") {
            true => declare(operation, &types, &self.types()?),
            false => {
                let first_result = types.len().saturating_sub(operation.results.len());
                declare(operation, &types, &types[first_result..])
            }
        }
    }

    /// The value of `key = value`.
    fn named(&mut self, key: &'t str, operation: &mut Operation<'t>) -> Outcome<()> {
        if operation.name == "stablehlo.convolution" {
            let fields = if key == "window" { self.window()? } else { self.convolution_axes()? };
            operation.attributes.extend(fields);
            return Ok(());
        }
        let value = self.attribute()?;
        let pair = match (key, &value) {
            ("batching_dims", _) => ["lhs_batching_dimensions", "rhs_batching_dimensions"],
            ("contracting_dims", _) => ["lhs_contracting_dimensions", "rhs_contracting_dimensions"],
            ("format", Attribute::Word(format)) => {
                let width = |bits: &str| bits.parse().map_or(Attribute::Other, Attribute::Integer);
                let widths = format.trim_start_matches('e').split('m').map(width);
                let names = ["exponent_bits", "mantissa_bits"];
                operation.attributes.extend(names.into_iter().zip(widths));
                return Ok(());
            }
            _ => {
                let renamed =
                    RENAMED.iter().find(|&&(op, pretty, _)| (op, pretty) == (operation.name, key));
                operation.attributes.push((renamed.map_or(key, |&(_, _, generic)| generic), value));
                return Ok(());
            }
        };
        self.expect("x")?;
        operation.attributes.extend(pair.into_iter().zip([value, self.attribute()?]));
        Ok(())
    }

    /// `[start:limit:stride, ...]`
    fn slice_bounds(&mut self, operation: &mut Operation<'t>) -> Outcome<()> {
        let ranges = self.list("[", "]", |cursor| {
            let start = cursor.size()?;
            cursor.expect(":")?;
            Ok([start, cursor.size()?, if cursor.eat(":") { cursor.size()? } else { 1 }])
        })?;
        for (part, name) in ["start_indices", "limit_indices", "strides"].into_iter().enumerate() {
            let values = ranges.iter().map(|range| Attribute::Integer(range[part] as i128));
            operation.attributes.push((name, Attribute::List(values.collect())));
        }
        Ok(())
    }

    /// `(%x init: %zero), ... across dimensions = [0] : types`, with `applies op` or a `reducer`.
    fn reduce(&mut self, operation: &mut Operation<'t>) -> Outcome<()> {
        let mut initial = Vec::new();
        while self.eat("(") {
            operation.operands.push(self.name()?);
            ["init", ":"].into_iter().try_for_each(|symbol| self.expect(symbol))?;
            initial.push(self.name()?);
            self.expect(")")?;
            self.eat(",");
        }
        operation.operands.append(&mut initial);
        let applied = self.keyword("applies").then(|| self.word()).transpose()?;
        self.expect("across")?;
        self.plain(operation)?;
        let region = match applied {
            Some(name) => applying(name, operation)?,
            None => {
                // The parameters come in pairs here, but the region takes all left ones first.
                self.expect("reducer")?;
                let (mut left, mut right) = (Vec::new(), Vec::new());
                while self.peek() == Some('(') {
                    let mut pair = self.parameters()?;
                    ensure(pair.len() == 2, "a reducer's parameters come in pairs")?;
                    right.extend(pair.pop());
                    left.extend(pair);
                }
                self.region(left.into_iter().chain(right).collect())?
            }
        };
        operation.regions.push(region);
        Ok(())
    }

    /// `(%carry = %first, ...) : types cond { ... } do { ... }`
    fn while_loop(&mut self, operation: &mut Operation<'t>) -> Outcome<()> {
        let carries = self.list("(", ")", |cursor| {
            let carry = cursor.name()?;
            cursor.expect("=")?;
            operation.operands.push(cursor.name()?);
            Ok(carry)
        })?;
        let mut types = Vec::new();
        while self.eat(if types.is_empty() { ":" } else { "," }) {
            types.push(self.any_type()?);
        }
        declare(operation, &types, &types)?;
        if self.keyword("attributes") {
            self.skip_group()?;
        }
        for keyword in ["cond", "do"] {
            self.expect(keyword)?;
            let typed = carries.iter().zip(&types);
            let region =
                self.region(typed.flat_map(|(&name, of)| of.parameters(name, None)).collect())?;
            operation.regions.push(region);
        }
        Ok(())
    }
}

/// The region that `applies name` stands for. No value in a text can have these names.
fn applying<'t>(name: &'t str, reduce: &Operation<'t>) -> Outcome<Region<'t>> {
    let ([x, y, z], at) = ([0, 1, 2].map(|position| ("", position)), reduce.at);
    let of = ValueType::scalar(reduce.result_type()?.dtype());
    let (results, operands, result_types) = (vec![z], vec![x, y], vec![of.clone()]);
    let apply = Operation { name, at, results, operands, result_types, ..Operation::default() };
    let end = Operation { name: "stablehlo.return", at, operands: vec![z], ..Operation::default() };
    let parameters = vec![Parameter::new(x, of.clone()), Parameter::new(y, of)];
    Ok(Region { parameters, operations: vec![apply, end] })
}
