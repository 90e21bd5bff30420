//! Attributes. Those of other dialects are passed over.

use super::Cursor;
use super::dense::integer;
use crate::error::Outcome;
use crate::syntax::{Attribute, Operation};

impl<'t> Cursor<'t> {
    /// Reads `{name = value, ...}`, if that comes next.
    pub(super) fn dictionary_into(&mut self, operation: &mut Operation<'t>) -> Outcome<()> {
        if self.peek() == Some('{') {
            for (name, value) in self.list("{", "}", Self::entry)? {
                match value {
                    Attribute::Record(fields)
                        if name.ends_with("dimension_numbers")
                            || name.ends_with("backend_config") =>
                    {
                        operation.attributes.extend(fields)
                    }
                    value => operation.attributes.push((name, value)),
                }
            }
        }
        Ok(())
    }

    pub(super) fn entry(&mut self) -> Outcome<(&'t str, Attribute<'t>)> {
        let name = if self.peek() == Some('"') { self.string() } else { self.word() }?;
        if !self.eat("=") {
            return Ok((name, Attribute::Other));
        }
        if name == "arg_attrs" && self.peek() == Some('[') {
            let labels = self.list("[", "]", |cursor| cursor.nested(Self::argument_attributes))?;
            let word = |label: Option<_>| label.map_or(Attribute::Other, Attribute::Word);
            return Ok((name, Attribute::List(labels.into_iter().map(word).collect())));
        }
        if name.ends_with("backend_config") && self.peek() == Some('{') {
            let fields = self.counted(|cursor| cursor.list("{", "}", Self::entry))?;
            return Ok((name, Attribute::Record(fields)));
        }
        let value = self.attribute()?;
        // A number's type.
        if self.eat(":") {
            self.attribute()?;
        }
        Ok((name, value))
    }

    pub(super) fn attribute(&mut self) -> Outcome<Attribute<'t>> {
        self.counted(|cursor| match cursor.peek() {
            Some('"') => cursor.string().map(Attribute::Word),
            Some('@') => cursor.symbol().map(Attribute::Word),
            Some('[') => cursor.list("[", "]", Self::attribute).map(Attribute::List),
            Some('#') => cursor.of_dialect(),
            Some('{' | '<') => cursor.skip_group().map(|()| Attribute::Other),
            Some('(') => {
                // A function's type, which its parameters and its return tell as well.
                cursor.skip_group()?;
                cursor.expect("->")?;
                match cursor.peek() {
                    Some('(') => cursor.skip_group()?,
                    _ => _ = cursor.attribute()?,
                }
                Ok(Attribute::Other)
            }
            Some('-' | '+' | '0'..='9') => {
                let text = cursor.literal()?;
                let whole = integer(text).map(Attribute::Integer);
                let number = whole.or_else(|| text.parse().ok().map(Attribute::Real));
                number.ok_or_else(|| cursor.expected("a number"))
            }
            _ if cursor.keyword("dense") => Ok(Attribute::Dense(cursor.dense()?.into())),
            _ if cursor.keyword("array") => {
                cursor.expect("<")?;
                cursor.word()?;
                cursor.eat(":");
                cursor.items(">", Self::attribute).map(Attribute::List)
            }
            _ => match (cursor.word()?, cursor.peek()) {
                (_, Some('<')) | ("loc", Some('(')) => {
                    cursor.skip_group().map(|()| Attribute::Other)
                }
                (word, _) => Ok(Attribute::Word(word)),
            },
        })
    }

    /// `#stablehlo<comparison_direction LT>` or `#stablehlo.gather<offset_dims = [1], ...>`
    fn of_dialect(&mut self) -> Outcome<Attribute<'t>> {
        self.expect("#")?;
        match (self.word()?, self.peek()) {
            ("stablehlo.gather" | "stablehlo.scatter" | "stablehlo.dot", _) => {
                self.list("<", ">", Self::entry).map(Attribute::Record)
            }
            ("stablehlo.conv", _) => {
                self.expect("<")?;
                let fields = match self.keyword("raw") {
                    true => self.items(">", Self::entry)?,
                    false => {
                        self.convolution_axes().and_then(|it| self.expect(">").map(|()| it))?
                    }
                };
                Ok(Attribute::Record(fields))
            }
            ("stablehlo", _) => {
                self.expect("<")?;
                self.word()?;
                let member = self.word()?;
                self.expect(">").map(|()| Attribute::Word(member))
            }
            (_, Some('<')) => self.skip_group().map(|()| Attribute::Other),
            _ => Ok(Attribute::Other),
        }
    }
}
