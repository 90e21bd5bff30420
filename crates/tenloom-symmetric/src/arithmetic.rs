//! Sums, multiples and inner products.

use tenloom_array::{Array, Axis, Operand, Result};
use tenloom_tensor::{Complex64, DType};

use crate::error::call;
use crate::tensor::check_shape;
use crate::{Charge, Problem, SymmetricTensor};

impl SymmetricTensor {
    /// The two must have equal legs and total charges.
    #[track_caller]
    pub fn add(&self, other: &Self) -> Result<Self> {
        call("add", || Ok(self.around(self.elements()?.add(self.alike(other)?)?)))
    }

    /// The two must have equal legs and total charges.
    #[track_caller]
    pub fn subtract(&self, other: &Self) -> Result<Self> {
        call("subtract", || Ok(self.around(self.elements()?.subtract(self.alike(other)?)?)))
    }

    /// Multiplies by a number, or by an array of rank 0.
    #[track_caller]
    pub fn multiply(&self, factor: impl Into<Operand>) -> Result<Self> {
        call("multiply", || Ok(self.around(self.elements()?.multiply(scalar(factor.into())?)?)))
    }

    /// Divides by a number, or by an array of rank 0.
    #[track_caller]
    pub fn divide(&self, divisor: impl Into<Operand>) -> Result<Self> {
        call("divide", || Ok(self.around(self.elements()?.divide(scalar(divisor.into())?)?)))
    }

    /// Negates every element.
    #[track_caller]
    pub fn negative(&self) -> Result<Self> {
        call("negative", || Ok(self.around(self.elements()?.negative()?)))
    }

    /// Converts the elements.
    #[track_caller]
    pub fn astype(&self, dtype: DType) -> Result<Self> {
        call("astype", || Ok(self.around(self.data.astype(dtype)?)))
    }

    /// Multiplies each index of a leg by its own factor, such as a singular value.
    #[track_caller]
    pub fn scale_axis(&self, axis: impl Into<Axis>, factors: &Array) -> Result<Self> {
        call("scale_axis", || {
            let axis = self.resolve(axis.into())?;
            let factors = check_shape(factors, &[self.legs()[axis].size()], "the factors")?;
            let strides = Vec::from_iter((0..self.rank()).map(|other| usize::from(other == axis)));
            let factors = factors.take(&self.structure.positions(&strides)?, 0)?;
            Ok(self.around(self.elements()?.multiply(factors)?))
        })
    }

    /// The square root of the sum of the squared moduli.
    #[track_caller]
    pub fn norm(&self) -> Result<Array> {
        call("norm", || self.elements()?.norm(..))
    }

    /// The sum of the conjugates of these elements times the other's, with no signs of fermions.
    #[track_caller]
    pub fn vdot(&self, other: &Self) -> Result<Array> {
        call("vdot", || self.elements()?.vdot(self.alike(other)?))
    }

    /// The other's elements, if they correspond to these.
    fn alike<'a>(&self, other: &'a Self) -> Result<&'a Array> {
        if self.rank() != other.rank() {
            return Err(Problem::Ranks([self.rank(), other.rank()]).into());
        }
        for (axis, (own, theirs)) in self.legs().iter().zip(other.legs()).enumerate() {
            own.check_equal(theirs, || {
                ["first", "second"].map(|it| format!("leg {axis} of the {it} tensor"))
            })?;
        }
        let [needed, found] = [self, other].map(|tensor| tensor.charge().clone());
        Charge::common_zero([&needed, &found])?;
        if !needed.minus(&found).is_neutral() {
            return Err(Problem::TotalCharge { found, needed }.into());
        }
        other.elements()
    }
}

/// A longer array would broadcast against the buffer, whose order means nothing to the caller.
fn scalar(operand: Operand) -> Result<Operand> {
    check_shape(&Array::scalar(0.0)?.add(operand.clone())?, &[], "a factor").map(|_| operand)
}

/// Operators panic at the caller's line, with the message of their method's error.
macro_rules! operators {
    ($($Trait:ident::$operator:ident($Right:ty) => $method:ident;)+) => {$(
        impl std::ops::$Trait<$Right> for &SymmetricTensor {
            type Output = SymmetricTensor;

            #[track_caller]
            fn $operator(self, right: $Right) -> SymmetricTensor {
                or_panic(SymmetricTensor::$method(self, right))
            }
        }
    )+};
}
operators! {
    Add::add(&SymmetricTensor) => add;
    Sub::sub(&SymmetricTensor) => subtract;
    Mul::mul(f64) => multiply;
    Mul::mul(Complex64) => multiply;
    Mul::mul(&Array) => multiply;
    Div::div(f64) => divide;
    Div::div(Complex64) => divide;
    Div::div(&Array) => divide;
}

impl std::ops::Neg for &SymmetricTensor {
    type Output = SymmetricTensor;

    #[track_caller]
    fn neg(self) -> SymmetricTensor {
        or_panic(self.negative())
    }
}

#[track_caller]
fn or_panic(result: Result<SymmetricTensor>) -> SymmetricTensor {
    match result {
        Ok(tensor) => tensor,
        Err(error) => panic!("{error}"),
    }
}
