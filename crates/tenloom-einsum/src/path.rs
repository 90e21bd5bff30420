//! Contraction orders in opt_einsum's notation.

use serde_json::{Value, json};

use crate::json::{self, label_texts, malformed};
use crate::{Error, Result};

/// An order of contraction as opt_einsum and `numpy.einsum_path` write it.
///
/// Each step names positions in the list of remaining tensors. Those tensors leave the list, and
/// their product joins it at the end. A step of more than two is ordered by the search.
/// A path may also name labels to slice.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Path {
    steps: Vec<Vec<usize>>,
    sliced: Vec<String>,
}

impl Path {
    /// A path of these steps. It is checked when it meets the subscripts.
    pub fn new(steps: impl IntoIterator<Item = impl AsRef<[usize]>>) -> Self {
        let steps = steps.into_iter().map(|step| step.as_ref().to_vec()).collect();
        Self { steps, sliced: Vec::new() }
    }

    /// Replaces the sliced labels, which may be characters, integers or names.
    pub fn with_sliced(self, labels: impl IntoIterator<Item: ToString>) -> Self {
        Self { sliced: labels.into_iter().map(|label| label.to_string()).collect(), ..self }
    }

    /// Reads a list of steps, on its own or as the `"path"` of an object, which may also list `"sliced"` labels.
    pub fn from_json(text: &str) -> Result<Self> {
        let file = json::parse(text)?;
        let steps = if file.is_object() { file.get("path") } else { Some(&file) };
        let no_steps = || malformed("path", "a list of lists of positions", steps);
        let steps = steps.and_then(Value::as_array).ok_or_else(no_steps)?;
        // `numpy.einsum_path` opens its list with this word.
        let steps = steps.strip_prefix(&["einsum_path".into()]).unwrap_or(steps);
        let steps = steps.iter().enumerate().map(|(number, step)| {
            let positions =
                step.as_array().and_then(|step| step.iter().map(json::whole_number).collect());
            let wrong = || malformed(&format!("step {number}"), "a list of positions", Some(step));
            positions.ok_or_else(wrong)
        });
        let sliced = match file.get("sliced") {
            None | Some(Value::Null) => Ok(Vec::new()),
            Some(Value::Array(labels)) => label_texts("sliced", labels),
            other => Err(malformed("sliced", "a list of labels", other)),
        };
        Ok(Self { steps: steps.collect::<Result<_>>()?, sliced: sliced? })
    }

    /// The object `{"path", "sliced"}`.
    pub fn to_json(&self) -> String {
        json!({"path": self.steps, "sliced": self.sliced}).to_string()
    }

    /// The [text](crate::Label::text) of each sliced label.
    pub fn sliced(&self) -> &[String] {
        &self.sliced
    }

    /// The positions that each step contracts.
    pub fn steps(&self) -> &[Vec<usize>] {
        &self.steps
    }

    /// The same order as [`Equation::groups`](crate::Equation::groups).
    pub(crate) fn groups(&self, operand_count: usize) -> Result<Vec<Vec<usize>>> {
        let mut remaining: Vec<usize> = (0..operand_count).collect();
        let mut groups = Vec::with_capacity(self.steps.len());
        for (step, positions) in self.steps.iter().enumerate() {
            let mut positions = positions.clone();
            positions.sort_unstable();
            let repeats = positions.windows(2).any(|pair| pair[0] == pair[1]);
            let &position =
                positions.last().filter(|_| !repeats).ok_or(Error::InvalidStep { step })?;
            if position >= remaining.len() {
                return Err(Error::PathPosition { step, position, remaining: remaining.len() });
            }
            groups.push(positions.iter().map(|&position| remaining[position]).collect());
            for &position in positions.iter().rev() {
                remaining.remove(position);
            }
            remaining.push(operand_count + step);
        }
        if remaining.len() > 1 {
            return Err(Error::IncompletePath { remaining: remaining.len() });
        }
        Ok(groups)
    }
}
