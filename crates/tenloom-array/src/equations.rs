//! The equations that this thread has lately parsed.

use std::cell::RefCell;
use std::sync::Arc;

use tenloom_einsum::Equation;

use crate::{Array, Result, ToSubscripts};

const MOST_KEPT: usize = 32;
/// The work of a longer einsum dwarfs its parsing.
const LONGEST_TEXT: usize = 256;

thread_local! {
    /// Equations with their texts. One that is used again moves towards the front.
    static PARSED: RefCell<Vec<(Box<str>, Arc<Equation>)>> = const { RefCell::new(Vec::new()) };
}

/// What the subscripts mean for operands of these ranks.
pub(crate) fn equation(subscripts: &dyn ToSubscripts, operands: &[Array]) -> Result<Arc<Equation>> {
    let text = subscripts.text().filter(|text| text.len() <= LONGEST_TEXT);
    let ranks = || operands.iter().map(Array::rank);
    let find = |parsed: &RefCell<Vec<(Box<str>, Arc<Equation>)>>| {
        let mut parsed = parsed.borrow_mut();
        let position = parsed.iter().position(|(own, equation)| {
            Some(&**own) == text && equation.inputs().iter().map(Vec::len).eq(ranks())
        })?;
        parsed.swap(position, position / 2);
        Some(parsed[position / 2].1.clone())
    };
    // While the thread exits there is no list.
    if let Ok(Some(known)) = PARSED.try_with(find) {
        return Ok(known);
    }
    let equation = Arc::new(subscripts.to_subscripts()?.resolve(&Vec::from_iter(ranks()))?);
    if let Some(text) = text {
        _ = PARSED.try_with(|parsed| {
            let mut parsed = parsed.borrow_mut();
            parsed.truncate(MOST_KEPT - 1);
            parsed.insert(0, (text.into(), equation.clone()));
        });
    }
    Ok(equation)
}
