//! The Python literals that a header may hold.

/// Deeper than any structured dtype in use, and shallow enough for any stack.
const DEEPEST: usize = 32;

#[derive(Debug, PartialEq)]
pub(super) enum Literal {
    None,
    Bool(bool),
    Integer(i128),
    Text(String),
    /// A tuple or a list.
    Sequence(Vec<Literal>),
    Dictionary(Vec<(Literal, Literal)>),
}

impl Literal {
    pub(super) fn get(&self, key: &str) -> Option<&Literal> {
        let Self::Dictionary(entries) = self else { return None };
        let entry = entries.iter().rfind(|(name, _)| matches!(name, Self::Text(it) if it == key));
        entry.map(|(_, value)| value)
    }
}

pub(super) fn parse(text: &[u8]) -> Result<Literal, String> {
    let mut parser = Parser { rest: text };
    let literal = parser.literal(0).and_then(|literal| {
        let is_at_end = parser.rest.iter().all(|byte| byte.is_ascii_whitespace() || *byte == 0);
        if is_at_end { Ok(literal) } else { Err("the end") }
    });
    literal.map_err(|expected| {
        format!("expected {expected} at its byte {}", text.len() - parser.rest.len())
    })
}

struct Parser<'a> {
    rest: &'a [u8],
}

/// What was expected instead.
type Parsed<T> = Result<T, &'static str>;

impl<'a> Parser<'a> {
    fn literal(&mut self, depth: usize) -> Parsed<Literal> {
        if depth > DEEPEST {
            return Err("less nesting");
        }
        let item = |parser: &mut Self| parser.literal(depth + 1);
        if self.eat(b'(') {
            self.items(b')', item).map(Literal::Sequence)
        } else if self.eat(b'[') {
            self.items(b']', item).map(Literal::Sequence)
        } else if self.eat(b'{') {
            let entry = |parser: &mut Self| {
                let key = item(parser)?;
                if parser.eat(b':') { Ok((key, item(parser)?)) } else { Err("':'") }
            };
            self.items(b'}', entry).map(Literal::Dictionary)
        } else {
            self.atom()
        }
    }

    fn atom(&mut self) -> Parsed<Literal> {
        let word = self.take_while(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        match (word, self.rest.first()) {
            // Python 2 marks some strings with `u`, and some integers with `L`.
            (b"" | b"u" | b"b", Some(&quote @ (b'\'' | b'"'))) => {
                self.rest = &self.rest[1..];
                let mut is_escaped = false;
                let text = self.take_while(|byte| {
                    let goes_on = is_escaped || byte != quote;
                    is_escaped = !is_escaped && byte == b'\\';
                    goes_on
                });
                let text = Literal::Text(String::from_utf8_lossy(text).into());
                if self.eat(quote) { Ok(text) } else { Err("a closing quote") }
            }
            (b"None", _) => Ok(Literal::None),
            (b"True" | b"False", _) => Ok(Literal::Bool(word == b"True")),
            _ => {
                let number = String::from_utf8_lossy(word).trim_end_matches(['L', 'l']).parse();
                number.map(Literal::Integer).map_err(|_| "a value")
            }
        }
    }

    fn items<T>(&mut self, close: u8, item: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(b',') {
                return if self.eat(close) { Ok(items) } else { Err("',' or a closing bracket") };
            }
        }
        Ok(items)
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.strip_prefix(&[byte]).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, mut test: impl FnMut(u8) -> bool) -> &'a [u8] {
        let length = self.rest.iter().take_while(|&&byte| test(byte)).count();
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }
}
