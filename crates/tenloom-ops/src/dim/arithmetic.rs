//! Arithmetic that keeps expressions in their normal form.

use std::borrow::Cow;
use std::iter::{Product, Sum};
use std::ops::{Add, Mul, Neg, Sub};
use std::sync::Arc;

use smallvec::smallvec;

use super::{Atom, DimError, DimExpr, Function, Polynomial, Repr, Term};

const MOST_NODES: usize = 1 << 16;
const MOST_LEVELS: usize = 64;
/// Enough to count any tensor's elements. A product takes time quadratic in its factors.
const MOST_FACTORS: usize = tenloom_tensor::MAX_RANK;
/// Below this, merging two divisions cannot make a size of a real tensor overflow.
const MERGED_DIVISORS: i64 = 1 << 32;

impl DimExpr {
    /// The quotient, rounded towards negative infinity.
    pub fn floor_div(&self, divisor: impl Into<DimExpr>) -> DimExpr {
        Function::FloorDiv.call(self.clone(), divisor.into())
    }

    /// The smaller of two sizes.
    pub fn minimum(&self, other: impl Into<DimExpr>) -> DimExpr {
        Function::Min.call(self.clone(), other.into())
    }

    /// The larger of two sizes.
    pub fn maximum(&self, other: impl Into<DimExpr>) -> DimExpr {
        Function::Max.call(self.clone(), other.into())
    }

    fn invalid(error: DimError) -> Self {
        Self(Repr::Invalid(error))
    }

    fn checked(value: Option<i64>) -> Self {
        value.map_or(Self::invalid(DimError::Overflow), Self::from)
    }

    pub(super) fn from_atom(atom: Atom) -> Self {
        Self::from_terms(vec![Term { factors: smallvec![atom], coefficient: 1 }])
    }

    pub(super) fn terms(&self) -> Cow<'_, [Term]> {
        let single = |factors, coefficient| Cow::Owned(vec![Term { factors, coefficient }]);
        match &self.0 {
            Repr::Constant(0) | Repr::Invalid(_) => Cow::Borrowed(&[]),
            Repr::Constant(value) => single(smallvec![], *value),
            Repr::Symbol(symbol) => single(smallvec![Atom::Symbol(*symbol)], 1),
            Repr::Polynomial(polynomial) => Cow::Borrowed(&polynomial.terms),
        }
    }

    /// The sum of terms in any order, each with sorted factors.
    pub(super) fn from_terms(mut unsorted: Vec<Term>) -> Self {
        unsorted.sort_by(|x, y| x.factors.cmp(&y.factors));
        let mut terms: Vec<Term> = Vec::with_capacity(unsorted.len());
        for term in unsorted {
            match terms.last_mut() {
                Some(last) if last.factors == term.factors => {
                    let sum = last.coefficient.checked_add(term.coefficient);
                    let Some(sum) = sum else { return Self::invalid(DimError::Overflow) };
                    last.coefficient = sum;
                }
                _ => terms.push(term),
            }
        }
        terms.retain(|term| term.coefficient != 0);
        match &terms[..] {
            [] => return 0.into(),
            [only] => match (&only.factors[..], only.coefficient) {
                ([], value) => return value.into(),
                ([Atom::Symbol(symbol)], 1) => return (*symbol).into(),
                _ => {}
            },
            _ => {}
        }
        let (mut weight, mut depth) = (terms.len(), 1);
        for atom in terms.iter().flat_map(|term| &term.factors) {
            weight += 1;
            let Atom::Call(_, x, y) = atom else { continue };
            for argument in [x, y] {
                if let Repr::Polynomial(inner) = &argument.0 {
                    weight = weight.saturating_add(inner.weight);
                    depth = depth.max(inner.depth + 1);
                }
            }
        }
        let is_long = |term: &Term| term.factors.len() > MOST_FACTORS;
        if weight > MOST_NODES || depth > MOST_LEVELS || terms.iter().any(is_long) {
            return Self::invalid(DimError::TooComplex);
        }
        Self(Repr::Polynomial(Arc::new(Polynomial { terms, weight, depth })))
    }

    fn plus(&self, other: &DimExpr) -> DimExpr {
        match (&self.0, &other.0) {
            (Repr::Constant(x), Repr::Constant(y)) => Self::checked(x.checked_add(*y)),
            (Repr::Invalid(_), _) | (_, Repr::Constant(0)) => self.clone(),
            (_, Repr::Invalid(_)) | (Repr::Constant(0), _) => other.clone(),
            _ => Self::from_terms([self.terms(), other.terms()].concat()),
        }
    }

    fn minus(&self, other: &DimExpr) -> DimExpr {
        self.plus(&-other)
    }

    fn times(&self, other: &DimExpr) -> DimExpr {
        match (&self.0, &other.0) {
            (Repr::Constant(x), Repr::Constant(y)) => return Self::checked(x.checked_mul(*y)),
            // An empty tensor may have other extents whose product overflows.
            (Repr::Constant(0), _) | (_, Repr::Constant(0)) => return 0.into(),
            (Repr::Invalid(_), _) | (_, Repr::Constant(1)) => return self.clone(),
            (_, Repr::Invalid(_)) | (Repr::Constant(1), _) => return other.clone(),
            _ => {}
        }
        let (left, right) = (self.terms(), other.terms());
        let nodes = |terms: &[Term]| terms.iter().map(|term| 1 + term.factors.len()).sum::<usize>();
        if nodes(&left) * right.len() + nodes(&right) * left.len() > 4 * MOST_NODES {
            return Self::invalid(DimError::TooComplex);
        }
        let product = |x: &Term, y: &Term| {
            let mut factors = x.factors.clone();
            factors.extend(y.factors.iter().cloned());
            factors.sort();
            Some(Term { factors, coefficient: x.coefficient.checked_mul(y.coefficient)? })
        };
        let products = left.iter().flat_map(|x| right.iter().map(move |y| product(x, y)));
        products.collect::<Option<_>>().map_or(Self::invalid(DimError::Overflow), Self::from_terms)
    }

    /// Takes the terms that a one-term divisor divides exactly out of the division.
    fn divide(&self, divisor: DimExpr) -> DimExpr {
        let (mut quotients, mut rest) = (Vec::new(), Vec::new());
        for term in self.terms().iter() {
            match &divisor.terms()[..] {
                [only] if let Some(quotient) = term.divided_by(only) => quotients.push(quotient),
                _ => rest.push(term.clone()),
            }
        }
        let rest = Self::from_terms(rest);
        let remainder = match (rest.as_constant(), divisor.as_constant()) {
            (Some(0), _) => rest,
            (Some(_), Some(_)) => Function::FloorDiv.call(rest, divisor),
            // `(x / a + c) / b` is `(x + c a) / (a b)`, so repeated halving does not nest.
            (_, Some(b @ 1..))
                if let Some((Function::FloorDiv, x, a, c)) = rest.as_shifted_call()
                    && a > 0
                    && let Some(both @ ..MERGED_DIVISORS) = a.checked_mul(b) =>
            {
                (x + c * a).floor_div(both)
            }
            _ => Self::from_atom(Atom::Call(Function::FloorDiv, rest, divisor)),
        };
        Self::from_terms(quotients) + remainder
    }

    /// Reads `self` as `function(x, constant) + shift` with a constant `shift`.
    fn as_shifted_call(&self) -> Option<(Function, DimExpr, i64, DimExpr)> {
        let terms = self.terms();
        let (last, shift) = terms.split_last()?;
        match (&last.factors[..], shift) {
            ([Atom::Call(function, x, y)], [] | [_])
                if last.coefficient == 1 && shift.iter().all(|term| term.factors.is_empty()) =>
            {
                Some((*function, x.clone(), y.as_constant()?, Self::from_terms(shift.to_vec())))
            }
            _ => None,
        }
    }

    /// Reads `self` as `max(x, floor)` with a constant `floor`, and gives both.
    fn as_shifted_max(&self) -> Option<(DimExpr, DimExpr)> {
        let (function, x, floor, shift) = self.as_shifted_call()?;
        (function == Function::Max).then(|| (x + &shift, shift + floor))
    }
}

impl Term {
    fn divided_by(&self, divisor: &Term) -> Option<Term> {
        let mut factors = self.factors.clone();
        for factor in &divisor.factors {
            factors.remove(factors.iter().position(|candidate| candidate == factor)?);
        }
        let is_exact = self.coefficient.checked_rem(divisor.coefficient)? == 0;
        is_exact.then(|| Term { factors, coefficient: self.coefficient / divisor.coefficient })
    }
}

impl Function {
    pub(super) fn apply(self, x: i64, y: i64) -> Result<i64, DimError> {
        match self {
            Self::Min => Ok(x.min(y)),
            Self::Max => Ok(x.max(y)),
            Self::FloorDiv if y == 0 => Err(DimError::DivisionByZero),
            Self::FloorDiv => {
                let truncated = x.checked_div(y).ok_or(DimError::Overflow)?;
                Ok(truncated - i64::from(x % y != 0 && (x < 0) != (y < 0)))
            }
        }
    }

    pub(super) fn call(self, x: DimExpr, y: DimExpr) -> DimExpr {
        if let Some(error) = x.error().or(y.error()) {
            return DimExpr::invalid(error);
        }
        match (self, x.as_constant(), y.as_constant()) {
            (_, Some(x), Some(y)) => {
                return self.apply(x, y).map_or_else(DimExpr::invalid, DimExpr::from);
            }
            (Self::FloorDiv, _, Some(0)) => return DimExpr::invalid(DimError::DivisionByZero),
            (Self::FloorDiv, ..) => return x.divide(y),
            _ => {}
        }
        for (small, large) in [(&x, &y), (&y, &x)] {
            if (large - small).is_never_negative() {
                return if self == Self::Min { small.clone() } else { large.clone() };
            }
        }
        let (x, y) = if x <= y { (x, y) } else { (y, x) };
        // Slicing a slice gives max(max(n - 1, 0) - 1, 0), which must not nest ever deeper.
        if self == Self::Max
            && y.as_constant().is_some()
            && let Some((inner, floor)) = x.as_shifted_max()
        {
            return inner.maximum(floor.maximum(y));
        }
        DimExpr::from_atom(Atom::Call(self, x, y))
    }
}

macro_rules! operators {
    ($($Trait:ident $method:ident $implementation:ident),+) => {$(
        impl<Other: Into<DimExpr>> $Trait<Other> for &DimExpr {
            type Output = DimExpr;

            fn $method(self, other: Other) -> DimExpr {
                self.$implementation(&other.into())
            }
        }

        impl<Other: Into<DimExpr>> $Trait<Other> for DimExpr {
            type Output = DimExpr;

            fn $method(self, other: Other) -> DimExpr {
                self.$implementation(&other.into())
            }
        }
    )+};
}
operators!(Add add plus, Sub sub minus, Mul mul times);

impl Neg for &DimExpr {
    type Output = DimExpr;

    fn neg(self) -> DimExpr {
        self * -1
    }
}

impl<Item: Into<DimExpr>> Sum<Item> for DimExpr {
    fn sum<I: Iterator<Item = Item>>(items: I) -> Self {
        let mut terms = Vec::new();
        for item in items.map(Into::into) {
            if item.error().is_some() {
                return item;
            }
            terms.extend_from_slice(&item.terms());
        }
        Self::from_terms(terms)
    }
}

impl<Item: Into<DimExpr>> Product<Item> for DimExpr {
    fn product<I: Iterator<Item = Item>>(items: I) -> Self {
        items.fold(1.into(), Mul::mul)
    }
}
