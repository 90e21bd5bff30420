//! Einsum notation as the user wrote it, before the operands' ranks are known.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::{Equation, Error, Path, Result};

/// The name of an index, as it appears in messages.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Label {
    /// One of the axes that `...` stands for, counted from its last, which is 1.
    Ellipsis(usize),
    /// A label in a string.
    Char(char),
    /// A label in a list of integers.
    Int(i64),
    /// A label in a network's file.
    Name(Arc<str>),
}

impl Label {
    /// The label as files spell it. The last axis of `...` is `...1`.
    pub fn text(&self) -> String {
        match self {
            Self::Ellipsis(from_end) => format!("...{from_end}"),
            Self::Char(letter) => letter.to_string(),
            Self::Int(number) => number.to_string(),
            Self::Name(name) => name.to_string(),
        }
    }
}

/// An integer type whose values can be labels.
pub trait IntegerLabel: Copy {
    /// A number that no other value of the type has.
    fn number(self) -> i64;
}

macro_rules! integer_labels {
    ($($T:ty),+) => {$(
        impl IntegerLabel for $T {
            fn number(self) -> i64 {
                self as i64
            }
        }
    )+};
}
integer_labels!(i32, i64, isize, u32, u64, usize);

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ellipsis(from_end) => write!(f, "'...' (its axis -{from_end})"),
            Self::Char(letter) => write!(f, "'{letter}'"),
            Self::Int(number) => write!(f, "{number}"),
            Self::Name(name) => write!(f, "{name:?}"),
        }
    }
}

/// The subscripts of one operand, or of the output.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Term {
    pub labels: Vec<Label>,
    /// How many labels stand before the `...`, if there is one.
    pub ellipsis: Option<usize>,
}

impl Term {
    fn from_integers(labels: &[impl IntegerLabel]) -> Self {
        Self {
            labels: labels.iter().map(|label| Label::Int(label.number())).collect(),
            ellipsis: None,
        }
    }

    fn expand(&self, ellipsis_rank: usize) -> Vec<Label> {
        let (before, after) = self.labels.split_at(self.ellipsis.unwrap_or(0));
        let hidden = (1..=ellipsis_rank).rev().map(Label::Ellipsis);
        before.iter().cloned().chain(hidden).chain(after.iter().cloned()).collect()
    }
}

/// Which axes an einsum pairs, sums and keeps. Parse it from a string, or list integer labels.
///
/// A string follows NumPy: `"ij,jk->ik"`, an implicit output without `->`, `...` for leading or
/// other unnamed axes, and spaces anywhere. Beyond NumPy:
///
/// - a label is any letter or digit, or any character from U+00C0 on;
/// - a label repeated in the output embeds a diagonal: `"i->ii"`;
/// - operands in parentheses are contracted first: `"ij,(jk,kl)->il"`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subscripts {
    pub(crate) inputs: Vec<Term>,
    pub(crate) output: Option<Term>,
    /// As in [`Equation::groups`].
    pub(crate) groups: Vec<Vec<usize>>,
    /// As in [`Path::sliced`].
    pub(crate) sliced: Vec<String>,
}

impl Subscripts {
    pub(crate) fn of_terms(inputs: Vec<Term>, output: Option<Term>) -> Self {
        Self { inputs, output, groups: Vec::new(), sliced: Vec::new() }
    }

    /// Subscripts with integer labels: `[[0, 1], [1, 2]]` and `[0, 2]` are a matrix product.
    pub fn from_labels<L: IntegerLabel>(
        inputs: impl IntoIterator<Item = impl AsRef<[L]>>,
        output: impl AsRef<[L]>,
    ) -> Self {
        let inputs = inputs.into_iter().map(|term| Term::from_integers(term.as_ref()));
        Self::of_terms(inputs.collect(), Some(Term::from_integers(output.as_ref())))
    }

    /// Fixes the order of contraction, and slices the labels that the path names.
    pub fn with_path(self, path: &Path) -> Result<Self> {
        if !self.groups.is_empty() {
            return Err(Error::TwoOrders);
        }
        Ok(Self { groups: path.groups(self.inputs.len())?, sliced: path.sliced().into(), ..self })
    }

    /// Gives every axis a label, for operands of these ranks.
    pub fn resolve(&self, ranks: &[usize]) -> Result<Equation> {
        if ranks.len() != self.inputs.len() {
            return Err(Error::OperandCount { needed: self.inputs.len(), found: ranks.len() });
        }
        let mut inputs = Vec::with_capacity(ranks.len());
        let mut ellipsis_rank = 0;
        for (operand, (term, &rank)) in self.inputs.iter().zip(ranks).enumerate() {
            let labels = term.labels.len();
            if rank < labels || (rank > labels && term.ellipsis.is_none()) {
                return Err(Error::Rank { operand, rank, labels });
            }
            ellipsis_rank = ellipsis_rank.max(rank - labels);
            inputs.push(term.expand(rank - labels));
        }
        let output = match &self.output {
            None => self.implicit_output().expand(ellipsis_rank),
            Some(term) if term.ellipsis.is_some() || ellipsis_rank == 0 => {
                term.expand(ellipsis_rank)
            }
            Some(_) => return Err(Error::MissingEllipsis { axes: ellipsis_rank }),
        };
        let equation = Equation::new(&inputs, &output)?.with_groups(self.groups.clone())?;
        if self.sliced.is_empty() {
            return Ok(equation);
        }
        let numbers = BTreeMap::from_iter(equation.names().iter().map(Label::text).zip(0..));
        let number = |label: &String| {
            let unknown = || Error::UnknownSlicedLabel { label: label.clone() };
            numbers.get(label).copied().ok_or_else(unknown)
        };
        equation.with_sliced(self.sliced.iter().map(number).collect::<Result<_>>()?)
    }

    /// NumPy's rule: the ellipsis, then the labels that occur once, by code point.
    fn implicit_output(&self) -> Term {
        let mut occurrences = BTreeMap::new();
        for label in self.inputs.iter().flat_map(|term| &term.labels) {
            *occurrences.entry(label).or_insert(0) += 1;
        }
        let single = occurrences.into_iter().filter(|&(_, count)| count == 1);
        Term { labels: single.map(|(label, _)| label.clone()).collect(), ellipsis: Some(0) }
    }
}
