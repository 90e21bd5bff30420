//! The two notations that only a convolution has. They are read into the attributes of the generic form.

use super::Cursor;
use crate::error::Outcome;
use crate::syntax::{Attribute, CONVOLUTION_FIELDS};

type Fields<'t> = Outcome<Vec<(&'t str, Attribute<'t>)>>;

impl<'t> Cursor<'t> {
    /// `[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`
    pub(super) fn convolution_axes(&mut self) -> Fields<'t> {
        let mut fields = Vec::new();
        let parts = [("", ["b", "f"]), ("x", ["o", "i"]), ("->", ["b", "f"])];
        for ((separator, letters), [first, second, spatial]) in
            parts.into_iter().zip(CONVOLUTION_FIELDS)
        {
            self.expect(separator)?;
            let labels = self.list("[", "]", Self::word)?;
            let axis = |label: &str| {
                let position = labels.iter().position(|&own| own == label);
                let found = position.map(|axis| Attribute::Integer(axis as i128));
                found.ok_or_else(|| self.expected(&format!("an axis `{label}` before this")))
            };
            let mut numbered = vec![Attribute::Other; labels.len().saturating_sub(2)];
            for (position, label) in labels.iter().enumerate() {
                let slot = label.parse().ok().and_then(|number: usize| numbered.get_mut(number));
                slot.into_iter().for_each(|slot| *slot = Attribute::Integer(position as i128));
            }
            fields.extend([(first, axis(letters[0])?), (second, axis(letters[1])?)]);
            fields.push((spatial, Attribute::List(numbered)));
        }
        Ok(fields)
    }

    /// `{stride = [2], pad = [[1, 1]], ...}`
    pub(super) fn window(&mut self) -> Fields<'t> {
        self.list("{", "}", |cursor| {
            let (name, value) = cursor.entry()?;
            let generic = match name {
                "stride" => "window_strides",
                "pad" => "padding",
                "lhs_dilate" => "lhs_dilation",
                "rhs_dilate" => "rhs_dilation",
                "reverse" => "window_reversal",
                _ => {
                    return Err(
                        cursor.expected(&format!("a window's attribute in place of `{name}`"))
                    );
                }
            };
            Ok((generic, value))
        })
    }
}
