//! Operations as the text gives them. Both printed forms are read into the generic one.

use tenloom_ops::{DimExpr, Symbol, ValueType};
use tenloom_tensor::{Scalar, Tensor};

use crate::Problem;
use crate::error::Outcome;
use crate::float8::Float8;

/// The names of a gather's and a scatter's dimension numbers: the window, the collapsed axes, both
/// sides of the batch, and the indexed axes.
pub(crate) const GATHER_FIELDS: [&str; 5] = [
    "offset_dims",
    "collapsed_slice_dims",
    "operand_batching_dims",
    "start_indices_batching_dims",
    "start_index_map",
];
pub(crate) const SCATTER_FIELDS: [&str; 5] = [
    "update_window_dims",
    "inserted_window_dims",
    "input_batching_dims",
    "scatter_indices_batching_dims",
    "scatter_dims_to_operand_dims",
];

/// The names of a convolution's dimension numbers: the first two axes and the spatial ones of its image, its kernel
/// and its result.
pub(crate) const CONVOLUTION_FIELDS: [[&str; 3]; 3] = [
    ["input_batch_dimension", "input_feature_dimension", "input_spatial_dimensions"],
    [
        "kernel_output_feature_dimension",
        "kernel_input_feature_dimension",
        "kernel_spatial_dimensions",
    ],
    ["output_batch_dimension", "output_feature_dimension", "output_spatial_dimensions"],
];

/// The extent `?`. No program has this symbol, so an op that is given it fails.
pub(crate) const OPEN: Symbol = Symbol::Runtime(u32::MAX);

/// A value's name, and which of that name's values it is: `%0#1`.
pub(crate) type Name<'t> = (&'t str, usize);

#[derive(Debug, Default)]
pub(crate) struct Operation<'t> {
    pub name: &'t str,
    /// Its byte offset in the text.
    pub at: usize,
    pub results: Vec<Name<'t>>,
    pub operands: Vec<Name<'t>>,
    /// Those of a nested record, such as a gather's dimension numbers, are listed here too.
    pub attributes: Vec<(&'t str, Attribute<'t>)>,
    pub regions: Vec<Region<'t>>,
    pub result_types: Vec<ValueType>,
    /// For each result, its format if it has 8-bit floats. Its type then has `f32`.
    pub formats: Vec<Option<Float8>>,
}

/// One block, whose last operation returns.
#[derive(Debug, Default)]
pub(crate) struct Region<'t> {
    pub parameters: Vec<Parameter<'t>>,
    pub operations: Vec<Operation<'t>>,
}

#[derive(Debug)]
pub(crate) struct Parameter<'t> {
    pub name: Name<'t>,
    pub of: ValueType,
    pub format: Option<Float8>,
    pub label: Option<Label<'t>>,
}

impl<'t> Parameter<'t> {
    pub(crate) fn new(name: Name<'t>, of: ValueType) -> Self {
        Self { name, of, format: None, label: None }
    }
}

/// What a function's argument was called in the source that the text was lowered from.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Label<'t> {
    /// A string, with its escapes.
    Text(&'t str),
    /// An alias of a location, such as `#loc1`, which may be a name.
    Alias(&'t str),
}

#[derive(Clone, Debug)]
pub(crate) enum Attribute<'t> {
    Integer(i128),
    Real(f64),
    /// What a dynamic op takes as an operand, where its static twin has an integer.
    Size(DimExpr),
    /// A keyword, an enum's member, a symbol or a string.
    Word(&'t str),
    List(Vec<Attribute<'t>>),
    Record(Vec<(&'t str, Attribute<'t>)>),
    /// One that repeats a single element has no strides.
    Dense(Box<Tensor>),
    /// Something that has no bearing on results.
    Other,
}

impl Attribute<'_> {
    /// The items of a list, or any other attribute alone.
    pub(crate) fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { std::slice::from_ref(self) }
    }
}

impl<'t> Operation<'t> {
    pub(crate) fn attribute(&self, name: &str) -> Option<&Attribute<'t>> {
        self.attributes.iter().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    pub(crate) fn word(&self, name: &'static str) -> Outcome<&'t str> {
        match self.attribute(name) {
            Some(&Attribute::Word(word)) => Ok(word),
            _ => Err(Problem::Attribute { name, needed: "a name" }.into()),
        }
    }

    pub(crate) fn dense(&self, name: &'static str) -> Outcome<&Tensor> {
        match self.attribute(name) {
            Some(Attribute::Dense(tensor)) => Ok(tensor),
            _ => Err(Problem::Attribute { name, needed: "`dense<...>` elements" }.into()),
        }
    }

    /// One that is left out has its `default`, if it has one.
    pub(crate) fn integer<T: TryFrom<i128>>(
        &self,
        name: &'static str,
        default: Option<T>,
    ) -> Outcome<T> {
        let value = match self.attribute(name) {
            Some(&Attribute::Integer(value)) => value.try_into().ok(),
            Some(_) => None,
            None => default,
        };
        Ok(value.ok_or(Problem::Attribute { name, needed: "an integer in range" })?)
    }

    /// One that is left out is false.
    pub(crate) fn flag(&self, name: &'static str) -> Outcome<bool> {
        match self.attribute(name) {
            None | Some(Attribute::Word("false")) => Ok(false),
            Some(Attribute::Word("true")) => Ok(true),
            _ => Err(Problem::Attribute { name, needed: "true or false" }.into()),
        }
    }

    /// A list that is left out is empty. Lists of lists are joined, and `true` is 1.
    pub(crate) fn integers<T: TryFrom<i128>>(&self, name: &'static str) -> Outcome<Vec<T>> {
        const LONGEST: usize = 1 << 16;
        let narrow = |value: i128| T::try_from(value).ok();
        let integer = |item: &Attribute<'_>| match *item {
            Attribute::Integer(value) => narrow(value),
            Attribute::Size(ref size) => narrow(size.as_constant()?.into()),
            Attribute::Word(word) => narrow(word.parse::<bool>().ok()?.into()),
            _ => None,
        };
        let is_symbolic = |item: &Attribute<'_>| matches!(item, Attribute::Size(size) if size.as_constant().is_none());
        let values = match self.attribute(name) {
            Some(list) if list.items().iter().any(is_symbolic) => {
                return Err(Problem::SymbolicSize.into());
            }
            None => Some(Vec::new()),
            Some(Attribute::List(items)) => {
                items.iter().flat_map(Attribute::items).map(integer).collect()
            }
            Some(Attribute::Dense(tensor)) if tensor.layout().len() <= LONGEST => {
                let flags =
                    || Some(tensor.to_vec::<bool>().ok()?.into_iter().map(i64::from).collect());
                let values = tensor.to_vec::<i64>().ok().or_else(flags);
                values.and_then(|all| all.into_iter().map(|value| narrow(value.into())).collect())
            }
            Some(_) => None,
        };
        Ok(values.ok_or(Problem::Attribute { name, needed: "a list of integers in range" })?)
    }

    /// As [`Self::integers`], but they may be symbolic.
    pub(crate) fn sizes(&self, name: &'static str) -> Outcome<Vec<DimExpr>> {
        let size = |item: &Attribute<'_>| match item {
            Attribute::Size(size) => Some(size.clone()),
            _ => None,
        };
        match self.attribute(name).and_then(|list| list.items().iter().map(size).collect()) {
            Some(sizes) => Ok(sizes),
            None => Ok(self.integers::<i64>(name)?.into_iter().map(DimExpr::from).collect()),
        }
    }

    pub(crate) fn result_type(&self) -> Outcome<&ValueType> {
        Ok(self.result_types.first().ok_or(Problem::Invalid("there must be a result"))?)
    }

    /// The one value of a constant that has no other.
    pub(crate) fn splat(&self) -> Option<Scalar> {
        splat(self.dense("value").ok().filter(|_| self.name == "stablehlo.constant")?)
    }

    /// The function that the operation calls.
    pub(crate) fn callee(&self) -> Option<&'t str> {
        let mut named = ["callee", "decomposition", "called_computations"].into_iter();
        match named.find_map(|name| self.attribute(name))?.items() {
            &[Attribute::Word(name)] => Some(name),
            _ => None,
        }
    }

    /// Visits this operation and all within it.
    pub(crate) fn walk(&self, visit: &mut dyn FnMut(&Self)) {
        visit(self);
        for inner in self.regions.iter().flat_map(|region| &region.operations) {
            inner.walk(visit);
        }
    }
}

pub(crate) fn splat(tensor: &Tensor) -> Option<Scalar> {
    let repeats = tensor.layout().span() == 1;
    tensor.view().ok().filter(|_| repeats)?.scalar(&vec![0; tensor.rank()]).ok()
}

impl<'t> Region<'t> {
    /// The operations before the return, and what it returns.
    pub(crate) fn split(&self) -> Outcome<(&[Operation<'t>], &[Name<'t>])> {
        match self.operations.split_last() {
            Some((last, body)) if last.name.ends_with("return") => Ok((body, &last.operands)),
            _ => Err(Problem::Invalid("a region must end with a return").into()),
        }
    }

    pub(crate) fn definition(&self, name: Name<'t>) -> Option<&Operation<'t>> {
        self.operations.iter().find(|operation| operation.results.contains(&name))
    }

    pub(crate) fn parameter(&self, name: Name<'t>) -> Option<usize> {
        self.parameters.iter().position(|parameter| parameter.name == name)
    }
}
