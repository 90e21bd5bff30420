//! What the files of networks and of paths have in common.

use serde_json::Value;

use crate::{Error, Result};

/// A message shows at most this much of a value.
const MOST_CHARACTERS: usize = 40;

/// Ten times what a lattice of 20,000 tensors takes. Reading can need 300 bytes for each.
const MOST_VALUES: usize = 1 << 21;

pub(crate) fn parse(text: &str) -> Result<Value> {
    // One of these stands before each key and each value.
    if text.bytes().filter(|byte| b",:[{".contains(byte)).count() > MOST_VALUES {
        return Err(Error::TooManyValues { limit: MOST_VALUES });
    }
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| Error::NotJson { cause: error.to_string() })
}

pub(crate) fn malformed(field: &str, needed: &'static str, found: Option<&Value>) -> Error {
    let mut found = found.map_or("missing".into(), Value::to_string);
    if let Some((end, _)) = found.char_indices().nth(MOST_CHARACTERS) {
        found.replace_range(end.., "...");
    }
    Error::Field { field: field.into(), needed, found }
}

/// Some writers give `2` as `2.0`.
pub(crate) fn whole_number(value: &Value) -> Option<usize> {
    let is_whole = |number: &f64| number.fract() == 0.0 && (0.0..9e15).contains(number);
    value.as_u64().or_else(|| Some(value.as_f64().filter(is_whole)? as u64))?.try_into().ok()
}

/// The text of each label in a list. An integer is the same label as its digits.
pub(crate) fn label_texts(list: &str, labels: &[Value]) -> Result<Vec<String>> {
    let text = |(at, label): (usize, &Value)| match label {
        Value::String(text) => Ok(text.clone()),
        Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
        _ => Err(malformed(&format!("{list}[{at}]"), "a string or an integer", Some(label))),
    };
    labels.iter().enumerate().map(text).collect()
}
