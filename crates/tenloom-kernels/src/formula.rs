//! Expressions over the elements of several tensors.

use smallvec::SmallVec;
use tenloom_tensor::{DType, Kind, Scalar};

use crate::footprint::footprint;
use crate::loops::{Loop, MAX_INPUTS, bytes_of, conversion, widened};
use crate::statistic::Statistic;
use crate::{Descriptor, Error, Fold, Function, Result};

/// A value of a [`Formula`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term(pub(crate) usize);

/// What to compute at each index from one element of each input, and which terms to store or fold.
///
/// Every term is rounded to its dtype, so a formula gives the bits that its functions would give one
/// at a time.
#[derive(Clone, Debug, Default)]
pub struct Formula {
    pub(crate) nodes: Vec<Node>,
    pub(crate) inputs: SmallVec<[DType; 4]>,
    pub(crate) outputs: SmallVec<[Output; 1]>,
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub dtype: DType,
    pub source: Source,
    /// The latest conversion of this term, which the next use may want too.
    converted: Option<Term>,
}

#[derive(Clone, Debug)]
pub(crate) enum Source {
    Input(usize),
    Constant([u64; 2]),
    Apply { function: Option<Function>, body: Loop, operands: [Term; MAX_INPUTS] },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Output {
    pub term: Term,
    pub fold: Option<Fold>,
    /// What is made of the fold, which is then a sum.
    pub statistic: Option<Statistic>,
    pub dtype: DType,
}

impl Node {
    pub(crate) fn operands(&self) -> &[Term] {
        match &self.source {
            Source::Apply { body, operands, .. } => &operands[..body.inputs.len()],
            _ => &[],
        }
    }
}

impl Formula {
    /// An element of the next input.
    pub fn input(&mut self, dtype: DType) -> Result<Term> {
        if dtype.kind() == Kind::Custom {
            return Err(Error::Unsupported { plan: "formula", dtype });
        }
        self.inputs.push(dtype);
        Ok(self.add(dtype, Source::Input(self.inputs.len() - 1)))
    }

    /// `value`, converted to `dtype`.
    pub fn constant(&mut self, dtype: DType, value: Scalar) -> Result<Term> {
        let bytes = bytes_of(value, dtype).ok_or(Error::Unsupported { plan: "formula", dtype })?;
        Ok(self.add(dtype, Source::Constant(bytes)))
    }

    /// `function` of terms that have the last one's dtype, or are masks. The result is converted to
    /// `dtype`.
    pub fn apply(&mut self, function: Function, terms: &[Term], dtype: DType) -> Result<Term> {
        let plan = function.name();
        let given = terms.last().map_or(Ok(dtype), |&last| self.dtype(last))?;
        let body = function.loop_for(given).ok_or(Error::Unsupported { plan, dtype: given })?;
        if terms.len() != body.inputs.len() {
            return Err(Error::InputCount { plan, needed: body.inputs.len(), found: terms.len() });
        }
        let mut operands = [terms[0]; MAX_INPUTS];
        for (i, &needed) in body.inputs.iter().enumerate() {
            operands[i] = self.convert(terms[i], needed)?;
        }
        let result =
            self.add(body.output, Source::Apply { function: Some(function), body, operands });
        self.convert(result, dtype)
    }

    /// By the rules of [`Primitive::from_scalar`](tenloom_tensor::Primitive::from_scalar).
    pub fn convert(&mut self, term: Term, dtype: DType) -> Result<Term> {
        let from = self.dtype(term)?;
        let known = self.nodes[term.0].converted.filter(|known| self.nodes[known.0].dtype == dtype);
        if let Some(same) = (from == dtype).then_some(term).or(known) {
            return Ok(same);
        }
        let Some(body) = conversion(from, dtype) else {
            if widened(from) == from || dtype.kind() == Kind::Custom {
                return Err(Error::Unsupported { plan: "convert", dtype });
            }
            return self.convert(term, widened(from)).and_then(|wide| self.convert(wide, dtype));
        };
        let operands = [term; MAX_INPUTS];
        let result = self.add(dtype, Source::Apply { function: None, body, operands });
        self.nodes[term.0].converted = Some(result);
        Ok(result)
    }

    /// Makes a term the next output.
    pub fn store(&mut self, term: Term) -> Result<()> {
        self.outputs.push(Output { term, fold: None, statistic: None, dtype: self.dtype(term)? });
        Ok(())
    }

    /// Makes the fold of a term the next output. A narrow dtype is [`widened`] to be folded, and the
    /// result is converted to `dtype`.
    pub fn fold(&mut self, fold: Fold, term: Term, dtype: DType) -> Result<()> {
        let is_logic = self.dtype(term)? == DType::Bool && matches!(fold, Fold::Max | Fold::Min);
        let term = if is_logic { term } else { self.convert(term, widened(self.dtype(term)?))? };
        self.outputs.push(Output { term, fold: Some(fold), statistic: None, dtype });
        Ok(())
    }

    /// As [`Self::fold`], for a statistic of a term that is a float or a complex number.
    pub fn statistic(&mut self, statistic: Statistic, term: Term, dtype: DType) -> Result<()> {
        let given = self.dtype(term)?;
        if !given.is_inexact() {
            return Err(Error::Unsupported { plan: statistic.name(), dtype: given });
        }
        let term = self.convert(term, widened(given))?;
        self.outputs.push(Output {
            term,
            fold: Some(Fold::Sum),
            statistic: Some(statistic),
            dtype,
        });
        Ok(())
    }

    /// Whether a pass may read its inputs a second time, and so must not overwrite them.
    pub(crate) fn may_repeat(&self) -> bool {
        self.outputs.iter().any(|output| output.statistic.is_some())
    }

    /// A term's dtype.
    pub fn dtype(&self, term: Term) -> Result<DType> {
        let node = self.nodes.get(term.0).ok_or(Error::Invalid("a term is another formula's"))?;
        Ok(node.dtype)
    }

    /// The next input as a descriptor has it: converted to `dtype`, transformed and scaled.
    pub(crate) fn read(&mut self, input: &Descriptor, dtype: DType) -> Result<Term> {
        let mut term = self.input(input.dtype()).and_then(|term| self.convert(term, dtype))?;
        if let Some(function) = input.transform.function(dtype) {
            term = self.apply(function, &[term], dtype)?;
        }
        let Some(factor) = input.factor else { return Ok(term) };
        let factor = self.constant(dtype, factor)?;
        self.apply(Function::MUL, &[term, factor], dtype)
    }

    /// The name of each function and fold, in order.
    pub(crate) fn operations(&self) -> impl Iterator<Item = &'static str> {
        let applied = self.nodes.iter().filter_map(|node| match &node.source {
            Source::Apply { function, .. } => Some(function.map_or("convert", |f| f.name())),
            _ => None,
        });
        let fold =
            |output: &Output| output.statistic.map(Statistic::name).or(output.fold.map(Fold::name));
        applied.chain(self.outputs.iter().filter_map(fold))
    }

    /// The operations on floats at one index, where one on complex numbers counts as several.
    pub(crate) fn flops(&self) -> f64 {
        let count = |dtype: DType, multiplies: bool| match dtype.kind() {
            Kind::Complex if multiplies => 6.0,
            Kind::Complex => 2.0,
            kind => f64::from(kind == Kind::Float),
        };
        let applied = self.nodes.iter().filter_map(|node| match node.source {
            Source::Apply { function: Some(function), .. } if function != Function::SELECT => {
                Some(count(node.dtype, function == Function::MUL))
            }
            _ => None,
        });
        let folded = self.outputs.iter().filter_map(|output| {
            let squaring = f64::from(output.statistic.is_some_and(Statistic::sums_squares));
            Some(count(output.dtype, output.fold? == Fold::Product) + squaring)
        });
        applied.chain(folded).fold(0.0, |sum, count| sum + count)
    }

    fn add(&mut self, dtype: DType, source: Source) -> Term {
        self.nodes.push(Node { dtype, source, converted: None });
        Term(self.nodes.len() - 1)
    }
}

footprint!(Formula { ; nodes, inputs, outputs });
