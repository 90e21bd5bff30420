//! What can be said about an expression without the values of its symbols.

use super::{Atom, DimExpr, Function, Symbol, Term};

/// How many minima and maxima a proof may split into cases.
const CASE_SPLITS: usize = 3;

/// What is known of an axis's length once a program's inputs are known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Extent {
    /// It is this expression of the inputs' sizes.
    Exact(DimExpr),
    /// It is found while the program runs, and is at most this expression of the inputs' sizes.
    AtMost(DimExpr),
    /// It is found while the program runs.
    Unknown,
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Upper,
    Lower,
}

type BoundOf<'a> = &'a dyn Fn(Symbol) -> Option<DimExpr>;

impl DimExpr {
    /// Whether the value is provably at least 0. `false` means only that no proof was found.
    pub fn is_never_negative(&self) -> bool {
        match self.as_constant() {
            Some(value) => value >= 0,
            None => self.as_symbol().is_some() || self.proves_non_negative(CASE_SPLITS),
        }
    }

    fn proves_non_negative(&self, splits: usize) -> bool {
        let terms = self.terms();
        let is_plain =
            |term: &Term| term.coefficient > 0 && term.factors.iter().all(Atom::is_never_negative);
        if self.error().is_some() || terms.iter().all(is_plain) {
            return self.error().is_none();
        }
        let split = terms.iter().enumerate().find_map(|(i, term)| match &term.factors[..] {
            [Atom::Call(f, x, y)] if *f != Function::FloorDiv && splits > 0 => {
                Some((i, *f, [x, y]))
            }
            _ => None,
        });
        let Some((i, function, arguments)) = split else { return false };
        let mut others = terms.to_vec();
        let coefficient = others.remove(i).coefficient;
        let rest = Self::from_terms(others);
        let holds_with =
            |argument: &DimExpr| (argument * coefficient + &rest).proves_non_negative(splits - 1);
        // The term is at least what either argument would make it, or else it equals one of them.
        if (function == Function::Max) == (coefficient > 0) {
            arguments.into_iter().any(holds_with)
        } else {
            arguments.into_iter().all(holds_with)
        }
    }

    /// Whether the value depends on a [`Symbol::Runtime`].
    pub fn is_known_only_at_run_time(&self) -> bool {
        self.find_symbol(&mut |symbol| matches!(symbol, Symbol::Runtime(_))).is_some()
    }

    /// Classifies the expression. `bound_of` gives the upper bound of each run-time symbol that has
    /// one, in terms of the inputs' sizes alone.
    pub fn extent(&self, bound_of: BoundOf<'_>) -> Extent {
        if !self.is_known_only_at_run_time() {
            return Extent::Exact(self.clone());
        }
        self.bound(Side::Upper, bound_of).map_or(Extent::Unknown, Extent::AtMost)
    }

    fn bound(&self, side: Side, bound_of: BoundOf<'_>) -> Option<DimExpr> {
        let term = |term: &Term| {
            let flipped = if side == Side::Upper { Side::Lower } else { Side::Upper };
            let side = if term.coefficient > 0 { side } else { flipped };
            // A product follows its factors only if none of them can be negative.
            let is_monotonic =
                term.factors.len() == 1 || term.factors.iter().all(Atom::is_never_negative);
            let factors =
                term.factors.iter().map(|atom| atom.bound(side, bound_of).filter(|_| is_monotonic));
            let factors: Vec<_> = factors.collect::<Option<_>>()?;
            let at_least_zero =
                |factor: DimExpr| if term.factors.len() > 1 { factor.maximum(0) } else { factor };
            Some(factors.into_iter().map(at_least_zero).product::<DimExpr>() * term.coefficient)
        };
        Some(self.terms().iter().map(term).collect::<Option<Vec<_>>>()?.into_iter().sum())
    }
}

impl Atom {
    fn is_never_negative(&self) -> bool {
        let plain = |argument: &DimExpr| argument.proves_non_negative(0);
        match self {
            Self::Symbol(_) => true,
            Self::Call(Function::Max, x, y) => plain(y) || plain(x),
            Self::Call(_, x, y) => plain(y) && plain(x),
        }
    }

    fn bound(&self, side: Side, bound_of: BoundOf<'_>) -> Option<DimExpr> {
        match self {
            Self::Symbol(symbol @ Symbol::Input { .. }) => Some((*symbol).into()),
            Self::Symbol(symbol) if side == Side::Upper => bound_of(*symbol),
            Self::Symbol(_) => Some(0.into()),
            Self::Call(Function::FloorDiv, x, y) => {
                let is_fixed = y.is_never_negative() && !y.is_known_only_at_run_time();
                x.bound(side, bound_of).filter(|_| is_fixed).map(|x| x.floor_div(y))
            }
            Self::Call(function, x, y) => {
                let one_suffices = (*function == Function::Min) == (side == Side::Upper);
                match (x.bound(side, bound_of), y.bound(side, bound_of)) {
                    (Some(x), Some(y)) => Some(function.call(x, y)),
                    (x, y) => x.or(y).filter(|_| one_suffices),
                }
            }
        }
    }
}
