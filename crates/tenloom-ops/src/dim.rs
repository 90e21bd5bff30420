//! Sizes that are known only when a program is called, or while it runs.

mod arithmetic;
mod bounds;

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

pub use bounds::Extent;

/// A size without a value yet. It is never negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Symbol {
    /// The extent of an axis of one of the outermost program's inputs, printed as `x0.1`.
    #[allow(missing_docs)]
    Input { input: u32, axis: u32 },
    /// An extent that an instruction or a loop iteration defines, printed as `n0`.
    Runtime(u32),
}

/// An integer expression over [`Symbol`]s: `+`, `-`, `*`, floor division, minimum and maximum.
///
/// It is kept as a polynomial in a normal form, so `2 * n` equals `n + n`. Arithmetic never panics:
/// an expression that overflows, or grows beyond all reason, fails when it is evaluated.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DimExpr(Repr);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Repr {
    Symbol(Symbol),
    /// Any polynomial that is not a bare symbol or a constant.
    Polynomial(Arc<Polynomial>),
    Constant(i64),
    Invalid(DimError),
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Polynomial {
    /// Sorted by factors, which are distinct. No coefficient is zero.
    terms: Vec<Term>,
    /// The number of nodes and the depth of the expression as a tree, which bound every walk of it.
    weight: usize,
    depth: usize,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Term {
    /// Sorted.
    factors: SmallVec<[Atom; 1]>,
    coefficient: i64,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Atom {
    Symbol(Symbol),
    Call(Function, DimExpr, DimExpr),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Function {
    FloorDiv,
    Min,
    Max,
}

/// Why a [`DimExpr`] has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum DimError {
    #[error("a size overflows 64 bits")]
    Overflow,
    #[error("a size is divided by zero")]
    DivisionByZero,
    #[error("a size expression has grown too large to track")]
    TooComplex,
    #[error("the size {0} has no value here")]
    Unbound(Symbol),
    #[error("a size is {0}, but must not be negative")]
    Negative(i64),
}

impl DimExpr {
    /// The extent of axis `axis` of input number `input`.
    pub fn input(input: u32, axis: u32) -> Self {
        Symbol::Input { input, axis }.into()
    }

    /// The value, if it depends on no symbol.
    #[inline]
    pub fn as_constant(&self) -> Option<i64> {
        if let Repr::Constant(value) = self.0 { Some(value) } else { None }
    }

    /// The symbol, if the expression is nothing else.
    pub fn as_symbol(&self) -> Option<Symbol> {
        if let Repr::Symbol(symbol) = self.0 { Some(symbol) } else { None }
    }

    /// What went wrong while building the expression, if anything did.
    pub fn error(&self) -> Option<DimError> {
        if let Repr::Invalid(error) = self.0 { Some(error) } else { None }
    }

    /// The first symbol in the expression that passes `test`.
    pub fn find_symbol(&self, test: &mut dyn FnMut(Symbol) -> bool) -> Option<Symbol> {
        match &self.0 {
            Repr::Symbol(symbol) => test(*symbol).then_some(*symbol),
            Repr::Polynomial(polynomial) => {
                polynomial.terms.iter().flat_map(|term| &term.factors).find_map(|atom| match atom {
                    Atom::Symbol(symbol) => test(*symbol).then_some(*symbol),
                    Atom::Call(_, x, y) => x.find_symbol(test).or_else(|| y.find_symbol(test)),
                })
            }
            Repr::Constant(_) | Repr::Invalid(_) => None,
        }
    }

    /// The value for these values of the symbols, in checked arithmetic.
    pub fn evaluate(&self, value_of: &dyn Fn(Symbol) -> Option<i64>) -> Result<i64, DimError> {
        let symbol = |symbol: &Symbol| value_of(*symbol).ok_or(DimError::Unbound(*symbol));
        let polynomial = match &self.0 {
            Repr::Constant(value) => return Ok(*value),
            Repr::Symbol(only) => return symbol(only),
            Repr::Invalid(error) => return Err(*error),
            Repr::Polynomial(polynomial) => polynomial,
        };
        let mut sum = 0_i128;
        for term in &polynomial.terms {
            // Saturating, because a later factor of zero makes an overflowed product right again.
            let mut product = i128::from(term.coefficient);
            for atom in &term.factors {
                product = product.saturating_mul(i128::from(match atom {
                    Atom::Symbol(factor) => symbol(factor)?,
                    Atom::Call(f, x, y) => f.apply(x.evaluate(value_of)?, y.evaluate(value_of)?)?,
                }));
            }
            sum += i128::from(i64::try_from(product).map_err(|_| DimError::Overflow)?);
        }
        i64::try_from(sum).map_err(|_| DimError::Overflow)
    }

    /// As [`Self::evaluate`], for a value that serves as an extent.
    pub fn evaluate_extent(
        &self,
        value_of: &dyn Fn(Symbol) -> Option<i64>,
    ) -> Result<usize, DimError> {
        let value = self.evaluate(value_of)?;
        usize::try_from(value)
            .map_err(|_| if value < 0 { DimError::Negative(value) } else { DimError::Overflow })
    }

    /// Replaces each symbol for which `replacement` gives an expression.
    pub fn substitute(&self, replacement: &dyn Fn(Symbol) -> Option<DimExpr>) -> DimExpr {
        let symbol = |symbol: &Symbol| replacement(*symbol).unwrap_or_else(|| (*symbol).into());
        let atom = |atom: &Atom| match atom {
            Atom::Symbol(factor) => symbol(factor),
            Atom::Call(f, x, y) => f.call(x.substitute(replacement), y.substitute(replacement)),
        };
        let term = |term: &Term| {
            term.factors.iter().map(atom).chain([term.coefficient.into()]).product::<DimExpr>()
        };
        match &self.0 {
            Repr::Symbol(only) => symbol(only),
            Repr::Polynomial(polynomial) => polynomial.terms.iter().map(term).sum::<DimExpr>(),
            Repr::Constant(_) | Repr::Invalid(_) => self.clone(),
        }
    }

    /// The size of the expression as a tree; 0 for a lone number or symbol.
    pub fn node_count(&self) -> usize {
        if let Repr::Polynomial(polynomial) = &self.0 { polynomial.weight } else { 0 }
    }
}

impl From<Symbol> for DimExpr {
    fn from(symbol: Symbol) -> Self {
        Self(Repr::Symbol(symbol))
    }
}

macro_rules! from_integer {
    ($($Integer:ty),+) => {$(
        impl From<$Integer> for DimExpr {
            #[inline]
            fn from(value: $Integer) -> Self {
                Self(i64::try_from(value as i128).map_or(Repr::Invalid(DimError::Overflow), Repr::Constant))
            }
        }
    )+};
}
from_integer!(i32, i64, isize, usize);

impl From<&DimExpr> for DimExpr {
    fn from(expression: &DimExpr) -> Self {
        expression.clone()
    }
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Input { input, axis } => write!(f, "x{input}.{axis}"),
            Self::Runtime(number) => write!(f, "n{number}"),
        }
    }
}

impl fmt::Display for DimExpr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = match &self.0 {
            Repr::Constant(value) => return write!(f, "{value}"),
            Repr::Symbol(symbol) => return write!(f, "{symbol}"),
            Repr::Invalid(error) => return write!(f, "<{error}>"),
            Repr::Polynomial(polynomial) => &polynomial.terms,
        };
        // The constant sorts first but reads best last.
        let (constant, others) = terms.split_at(terms[0].factors.is_empty().into());
        for (i, term) in others.iter().chain(constant).enumerate() {
            let signs = if i == 0 { ["", "-"] } else { [" + ", " - "] };
            f.write_str(signs[usize::from(term.coefficient < 0)])?;
            let mut separator = "";
            if term.coefficient.unsigned_abs() != 1 || term.factors.is_empty() {
                write!(f, "{}", term.coefficient.unsigned_abs())?;
                separator = "*";
            }
            for atom in &term.factors {
                f.write_str(std::mem::replace(&mut separator, "*"))?;
                match atom {
                    Atom::Symbol(symbol) => write!(f, "{symbol}")?,
                    Atom::Call(Function::FloorDiv, x, y) => write!(f, "floordiv({x}, {y})")?,
                    Atom::Call(Function::Min, x, y) => write!(f, "min({x}, {y})")?,
                    Atom::Call(Function::Max, x, y) => write!(f, "max({x}, {y})")?,
                }
            }
        }
        Ok(())
    }
}

impl fmt::Debug for DimExpr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
