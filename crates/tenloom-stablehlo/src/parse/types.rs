//! Types. Tuples are taken apart here, so that every later stage sees only tensors.

use tenloom_ops::{DimExpr, ValueType};
use tenloom_tensor::DType;

use super::Cursor;
use crate::Problem;
use crate::error::{Failure, Outcome};
use crate::export::element_name;
use crate::float8::Float8;
use crate::syntax::{Label, Name, OPEN, Operation, Parameter};

/// A tensor's type, and the format of its elements if they are 8-bit floats.
pub(super) type Leaf = (ValueType, Option<Float8>);

#[derive(Clone)]
pub(super) enum Type {
    Tensor(Leaf),
    Tuple(Vec<Type>),
}

impl Type {
    fn leaves(&self) -> Vec<Leaf> {
        match self {
            Self::Tensor(leaf) => vec![leaf.clone()],
            Self::Tuple(elements) => elements.iter().flat_map(Self::leaves).collect(),
        }
    }

    /// The names of the tensors in a value of this type. A tuple's are numbered far beyond an op's results.
    fn names<'t>(&self, (name, position): Name<'t>) -> Vec<Name<'t>> {
        match self {
            Self::Tensor(_) => vec![(name, position)],
            Self::Tuple(_) => (1..=self.leaves().len())
                .map(|leaf| (name, position.wrapping_add(leaf << 20)))
                .collect(),
        }
    }

    pub(super) fn parameters<'t>(
        &self,
        name: Name<'t>,
        label: Option<Label<'t>>,
    ) -> Vec<Parameter<'t>> {
        let label = label.filter(|_| matches!(self, Self::Tensor(_)));
        let leaves = self.names(name).into_iter().zip(self.leaves());
        leaves.map(|(name, (of, format))| Parameter { name, of, format, label }).collect()
    }
}

/// Gives an operation its types. Those of the operands may be left out where none is a tuple.
pub(super) fn declare<'t>(
    operation: &mut Operation<'t>,
    operands: &[Type],
    results: &[Type],
) -> Outcome<()> {
    let flattened = |names: &mut Vec<Name<'t>>, types: &[Type]| {
        if names.len() == types.len() {
            *names = names.iter().zip(types).flat_map(|(&name, of)| of.names(name)).collect();
        }
    };
    let operands = match (operation.name, results) {
        ("stablehlo.tuple", [Type::Tuple(elements)]) => elements,
        _ => operands,
    };
    flattened(&mut operation.operands, operands);
    flattened(&mut operation.results, results);
    (operation.result_types, operation.formats) = results.iter().flat_map(Type::leaves).unzip();

    if operation.name == "stablehlo.get_tuple_element" {
        let index: usize = operation.integer("index", None)?;
        let element = || {
            let [Type::Tuple(elements)] = operands else { return None };
            let start = elements.get(..index)?.iter().map(|it| it.leaves().len()).sum();
            operation.operands.get(start..start + elements.get(index)?.leaves().len())
        };
        operation.operands =
            element().ok_or(Problem::Invalid("the tuple has no such element"))?.into();
    }
    Ok(())
}

impl Cursor<'_> {
    /// One type, or several in parentheses.
    pub(super) fn types(&mut self) -> Outcome<Vec<Type>> {
        if self.peek() != Some('(') {
            return Ok(vec![self.any_type()?]);
        }
        self.list("(", ")", |cursor| {
            let of = cursor.any_type()?;
            cursor.argument_attributes()?;
            cursor.location().map(|_| of)
        })
    }

    pub(super) fn any_type(&mut self) -> Outcome<Type> {
        match self.keyword("tuple") {
            true => self.nested(|cursor| cursor.list("<", ">", Self::any_type)).map(Type::Tuple),
            false => self.tensor_type().map(Type::Tensor),
        }
    }

    /// `tensor<2x3xf32>`
    pub(super) fn tensor_type(&mut self) -> Outcome<Leaf> {
        self.peek();
        let at = self.offset();
        let unsupported = |what: String| Err(Failure::from(Problem::Unsupported(what)).at(at));
        if !self.keyword("tensor") {
            self.eat("!");
            return match self.word().map_err(|_| self.expected("a type"))? {
                // Tokens put the calls into Python in order.
                "stablehlo.token" => Err(Failure::from(Problem::HostCallback).at(at)),
                name => unsupported(format!("the type `{name}`")),
            };
        }
        self.expect("<")?;
        let mut shape = Vec::new();
        while self.peek().is_some_and(|letter| letter.is_ascii_digit() || letter == '?') {
            self.check_room_after(shape.len())?;
            shape.push(if self.eat("?") { None } else { Some(self.size()?) });
            self.expect("x")?;
        }
        if self.eat("*") {
            return unsupported("a tensor of unknown rank".into());
        }
        let name = self.text_of(|cursor| {
            cursor.eat("!");
            cursor.word()?;
            if cursor.peek() == Some('<') { cursor.skip_group() } else { Ok(()) }
        })?;
        let format = Float8::named(name);
        let dtype = match name {
            // Custom calls give their layouts in this type.
            "index" => Some(DType::I64),
            _ if format.is_some() => Some(DType::F32),
            _ => DType::PRIMITIVES.iter().copied().find(|&dtype| element_name(dtype) == name),
        };
        let Some(dtype) = dtype else { return unsupported(format!("the element type `{name}`")) };
        let least = Vec::from_iter(shape.iter().map(|extent| extent.unwrap_or(1)));
        tenloom_tensor::Layout::row_major(&least).map_err(|error| Failure::from(error).at(at))?;
        let shape = shape.into_iter().map(|extent| extent.map_or(OPEN.into(), DimExpr::from));
        self.expect(">").map(|()| (ValueType::new(dtype, shape), format))
    }
}
