//! An einsum with its operands' shapes, and cotengra's file of one.

use std::ops::ControlFlow;

use serde_json::{Map, Value, json};

use crate::json::{self, label_texts, malformed};
use crate::subscripts::Term;
use crate::{
    ContractionTree, EinsumOptions, Equation, Label, Path, Result, SearchProgress, Subscripts,
};

/// A tensor network without its data: all that an order depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Network {
    subscripts: Subscripts,
    shapes: Vec<Vec<usize>>,
    equation: Equation,
}

impl Network {
    /// The network of an einsum on operands of these shapes.
    pub fn new(
        subscripts: Subscripts,
        shapes: impl IntoIterator<Item: AsRef<[usize]>>,
    ) -> Result<Self> {
        let shapes = Vec::from_iter(shapes.into_iter().map(|shape| shape.as_ref().to_vec()));
        let equation = subscripts.resolve(&Vec::from_iter(shapes.iter().map(Vec::len)))?;
        equation.sizes(&borrowed(&shapes))?;
        Ok(Self { subscripts, shapes, equation })
    }

    /// Reads `{"inputs", "output", "size_dict"}`, as cotengra stores a network. A label is a string or an integer.
    pub fn from_json(text: &str) -> Result<Self> {
        let file = json::parse(text)?;
        let file =
            file.as_object().ok_or_else(|| malformed("a network", "an object", Some(&file)))?;
        let sizes = file.get("size_dict");
        let no_sizes = || malformed("size_dict", "an object", sizes);
        let sizes = sizes.and_then(Value::as_object).ok_or_else(no_sizes)?;
        let inputs = match file.get("inputs") {
            Some(Value::Array(terms)) if !terms.is_empty() => terms,
            other => {
                return Err(malformed("inputs", "a list of one or more lists of labels", other));
            }
        };
        let input = |(at, term)| labels(&format!("inputs[{at}]"), Some(term));
        let inputs = inputs.iter().enumerate().map(input).collect::<Result<Vec<_>>>()?;
        let output = labels("output", file.get("output"))?;

        let shape = |term: &Vec<String>| term.iter().map(|label| size(sizes, label)).collect();
        let shapes = inputs.iter().map(shape).collect::<Result<Vec<Vec<_>>>>()?;
        let term = |labels: Vec<String>| Term {
            labels: labels.iter().map(|text| Label::Name(text[..].into())).collect(),
            ellipsis: None,
        };
        let inputs = inputs.into_iter().map(term).collect();
        Self::new(Subscripts::of_terms(inputs, Some(term(output))), shapes)
    }

    /// The text that [`Self::from_json`] and cotengra read. It leaves out axes that only broadcast.
    pub fn to_json(&self) -> String {
        let sizes = self.equation.sizes(&borrowed(&self.shapes)).unwrap_or_default();
        let name = |label: &usize| self.equation.names()[*label].text();
        let inputs = self.equation.inputs().iter().zip(&self.shapes).map(|(labels, shape)| {
            let kept = labels.iter().zip(shape).filter(|&(&label, &size)| sizes[label] == size);
            Vec::from_iter(kept.map(|(label, _)| name(label)))
        });
        let inputs = Vec::from_iter(inputs);
        let entries = sizes.iter().enumerate().map(|(label, &size)| (name(&label), size.into()));
        let output = Vec::from_iter(self.equation.output().iter().map(name));
        json!({"inputs": inputs, "output": output, "size_dict": Map::from_iter(entries)})
            .to_string()
    }

    /// The network with this order and these sliced labels, in place of any that it had.
    pub fn along(&self, path: &Path) -> Result<Self> {
        let unordered = Subscripts { groups: Vec::new(), ..self.subscripts.clone() };
        Self::new(unordered.with_path(path)?, &self.shapes)
    }

    /// What to give `einsum`.
    pub fn subscripts(&self) -> &Subscripts {
        &self.subscripts
    }

    /// The shape of each operand.
    pub fn shapes(&self) -> &[Vec<usize>] {
        &self.shapes
    }

    /// Searches for an order of contraction.
    pub fn search(&self, options: EinsumOptions) -> Result<ContractionTree> {
        let equation = self.equation.clone().with_options(options)?;
        ContractionTree::search(&equation, &borrowed(&self.shapes))
    }

    /// As [`Self::search`], with a callback that one of the threads calls some 20 times a second. If that breaks,
    /// the search ends with the best order so far.
    pub fn search_watched(
        &self,
        options: EinsumOptions,
        mut callback: impl FnMut(SearchProgress) -> ControlFlow<()> + Send,
    ) -> Result<ContractionTree> {
        let equation = self.equation.clone().with_options(options)?;
        ContractionTree::new(&equation, &borrowed(&self.shapes), Some(&mut callback))
    }
}

fn borrowed(shapes: &[Vec<usize>]) -> Vec<&[usize]> {
    shapes.iter().map(Vec::as_slice).collect()
}

/// A string stands for its characters, as in an einsum's subscripts.
fn labels(field: &str, value: Option<&Value>) -> Result<Vec<String>> {
    match value {
        Some(Value::String(letters)) => Ok(letters.chars().map(String::from).collect()),
        Some(Value::Array(labels)) => label_texts(field, labels),
        other => Err(malformed(field, "a list of labels", other)),
    }
}

fn size(sizes: &Map<String, Value>, label: &str) -> Result<usize> {
    let size = sizes.get(label);
    size.and_then(json::whole_number)
        .ok_or_else(|| malformed(&format!("size_dict[{label:?}]"), "a whole number", size))
}
