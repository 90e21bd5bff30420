//! Reading sizes, guards and attributes.

use std::collections::HashMap;

use tenloom_ops::{Attribute, DimExpr, Guard, Relation};

use super::lexer::Lexer;
use crate::Result;

/// Deeper than anything that a size or an attribute can hold, and shallow enough for any stack.
const MAX_DEPTH: usize = 128;
const MOST_GROWTH: usize = 16;

/// Reads expressions in which these names stand for run-time symbols.
#[derive(Clone, Copy)]
pub(super) struct Expressions<'a> {
    symbols: &'a HashMap<&'a str, DimExpr>,
    depth: usize,
}

impl<'a> Expressions<'a> {
    pub(super) fn new(symbols: &'a HashMap<&'a str, DimExpr>) -> Self {
        Self { symbols, depth: 0 }
    }

    pub(super) fn guard(self, lexer: &mut Lexer) -> Result<Guard> {
        let left = self.size(lexer)?;
        let relations =
            [("==", Relation::Equal), ("<=", Relation::AtMost), (">=", Relation::AtLeast)];
        let relation = relations.into_iter().find(|(token, _)| lexer.accept(token));
        let (_, relation) = relation.ok_or_else(|| lexer.expected("'==', '<=' or '>='"))?;
        Ok(Guard::new(left, relation, self.size(lexer)?))
    }

    pub(super) fn size(self, lexer: &mut Lexer) -> Result<DimExpr> {
        let start = *lexer;
        let mut terms = Vec::new();
        let mut sign = if lexer.accept("-") { "-" } else { "" };
        loop {
            let term = self.product(lexer, sign)?;
            lexer.check_room_after(terms.len())?;
            terms.push(term);
            sign = match () {
                _ if lexer.accept("+") => "",
                _ if lexer.accept("-") => "-",
                _ => break,
            };
        }
        let sum: DimExpr = if terms.len() == 1 { terms.remove(0) } else { terms.into_iter().sum() };
        sum.error().map_or(Ok(sum), |error| Err(start.error(error)))
    }

    fn product(self, lexer: &mut Lexer, sign: &str) -> Result<DimExpr> {
        let (start, mut product) = (*lexer, self.factor(lexer, sign)?);
        if !lexer.sees("*") {
            return Ok(product);
        }
        while lexer.accept("*") {
            product = product * self.factor(lexer, "")?;
        }
        // A few sums multiply out to megabytes. A printed program has them multiplied out already.
        if product.to_string().len() > MOST_GROWTH * lexer.bytes_since(&start) + 64 {
            return Err(start.error(format_args!(
                "this product grows more than {MOST_GROWTH}-fold when it is multiplied out"
            )));
        }
        Ok(product)
    }

    /// The sign goes with the factor, since the most negative integer has no positive twin.
    fn factor(self, lexer: &mut Lexer, sign: &str) -> Result<DimExpr> {
        let signed = |size: DimExpr| if sign.is_empty() { size } else { -&size };
        type Function = fn(&DimExpr, DimExpr) -> DimExpr;
        let functions: [(_, Function); 3] = [
            ("floordiv", DimExpr::floor_div),
            ("min", DimExpr::minimum),
            ("max", DimExpr::maximum),
        ];
        if let Some((_, function)) = functions.into_iter().find(|(name, _)| lexer.accept(name)) {
            let inner = self.deeper(lexer)?;
            lexer.expect("(")?;
            let first = inner.size(lexer)?;
            lexer.expect(",")?;
            let second = inner.size(lexer)?;
            return lexer.expect(")").map(|()| signed(function(&first, second)));
        }
        lexer.word("a size that has a value here", |word| {
            let extent = word.strip_prefix('x').and_then(|rest| rest.split_once('.'));
            if let Some((input, axis)) = extent {
                return Some(signed(DimExpr::input(input.parse().ok()?, axis.parse().ok()?)));
            }
            let number = format!("{sign}{word}").parse::<i64>().ok().map(DimExpr::from);
            number.or_else(|| self.symbols.get(word).cloned().map(signed))
        })
    }

    pub(super) fn field(self, lexer: &mut Lexer) -> Result<(String, Attribute)> {
        let name = lexer.word("a value or an attribute", Some)?;
        lexer.expect("=")?;
        Ok((name.into(), self.attribute(lexer)?))
    }

    fn attribute(self, lexer: &mut Lexer) -> Result<Attribute> {
        let inner = self.deeper(lexer)?;
        Ok(if lexer.sees("\"") {
            Attribute::Text(lexer.string()?)
        } else if lexer.accept("[") {
            Attribute::List(lexer.list("]", |lexer| inner.attribute(lexer))?)
        } else if lexer.accept("{") {
            Attribute::Record(lexer.list("}", |lexer| inner.field(lexer))?)
        } else {
            Attribute::Size(inner.size(lexer)?)
        })
    }

    fn deeper(self, lexer: &Lexer) -> Result<Self> {
        if self.depth == MAX_DEPTH {
            return Err(lexer.error(format_args!("brackets nest more than {MAX_DEPTH} deep")));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}
