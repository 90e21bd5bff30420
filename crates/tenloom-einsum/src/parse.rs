//! Reading [`Subscripts`] from a string.

use std::mem::take;
use std::str::FromStr;

use crate::subscripts::Term;
use crate::{Error, Label, Result, Subscripts};

impl FromStr for Subscripts {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut parser = Parser::default();
        let mut chars = text.chars().zip(1..).peekable();
        while let Some((found, column)) = chars.next() {
            let mut followed_by = |rest: &str| {
                rest.chars().all(|expected| chars.next_if(|&(c, _)| c == expected).is_some())
            };
            let outcome = match found {
                _ if found.is_ascii_whitespace() => Ok(()),
                _ if is_label(found) => parser.label(found),
                '.' if followed_by("..") => parser.ellipsis(),
                '.' => Err("an ellipsis is three dots"),
                '-' if followed_by(">") => parser.arrow(),
                '-' | '>' => Err("the output follows '->'"),
                ',' | '(' | ')' if parser.in_output => Err("the output is a single list of labels"),
                ',' => parser.comma(),
                '(' => parser.open(column),
                ')' => parser.close(),
                _ => Err("a label must be a letter or a digit"),
            };
            outcome.map_err(|reason| Error::Syntax { column, found, reason })?;
        }
        parser.finish()
    }
}

/// Takes in all that opt_einsum and cotengra generate: consecutive code points from U+00C0.
fn is_label(c: char) -> bool {
    c.is_alphanumeric() || c >= '\u{c0}'
}

#[derive(Clone, Copy)]
enum Member {
    Operand(usize),
    Group(usize),
}

#[derive(Default)]
struct Parser {
    inputs: Vec<Term>,
    term: Term,
    in_output: bool,
    /// The column and the members so far of each open parenthesis.
    open: Vec<(usize, Vec<Member>)>,
    groups: Vec<Vec<Member>>,
    /// Whether a `)` stands where the current term would.
    after_group: bool,
}

type Outcome = Result<(), &'static str>;

impl Parser {
    fn current_term(&mut self) -> Result<&mut Term, &'static str> {
        if self.after_group { Err("',' or '->' must follow ')'") } else { Ok(&mut self.term) }
    }

    fn label(&mut self, letter: char) -> Outcome {
        self.current_term().map(|term| term.labels.push(Label::Char(letter)))
    }

    fn ellipsis(&mut self) -> Outcome {
        let term = self.current_term()?;
        match term.ellipsis.replace(term.labels.len()) {
            None => Ok(()),
            Some(_) => Err("an operand or the output can have only one '...'"),
        }
    }

    fn arrow(&mut self) -> Outcome {
        if self.in_output {
            return Err("there can be only one '->'");
        }
        self.end_operand();
        self.in_output = true;
        Ok(())
    }

    fn comma(&mut self) -> Outcome {
        self.end_operand();
        Ok(())
    }

    fn open(&mut self, column: usize) -> Outcome {
        if *self.current_term()? != Term::default() {
            return Err("parentheses go around whole operands");
        }
        self.open.push((column, Vec::new()));
        Ok(())
    }

    fn close(&mut self) -> Outcome {
        self.end_operand();
        let (_, members) = self.open.pop().ok_or("no '(' comes before it")?;
        self.join_open_group(Member::Group(self.groups.len()));
        self.groups.push(members);
        self.after_group = true;
        Ok(())
    }

    fn end_operand(&mut self) {
        if !take(&mut self.after_group) {
            self.join_open_group(Member::Operand(self.inputs.len()));
            self.inputs.push(take(&mut self.term));
        }
    }

    fn join_open_group(&mut self, member: Member) {
        if let Some((_, members)) = self.open.last_mut() {
            members.push(member);
        }
    }

    fn finish(mut self) -> Result<Subscripts> {
        if let Some(&(column, _)) = self.open.last() {
            return Err(Error::Syntax { column, found: '(', reason: "it is never closed" });
        }
        if !self.in_output {
            self.end_operand();
        }
        let number = |&member: &Member| match member {
            Member::Operand(operand) => operand,
            Member::Group(group) => self.inputs.len() + group,
        };
        let groups = self.groups.iter().map(|group| group.iter().map(number).collect()).collect();
        let output = self.in_output.then_some(self.term);
        Ok(Subscripts { groups, ..Subscripts::of_terms(self.inputs, output) })
    }
}
