//! The link between Rust types and [`DType`]s.

use crate::{Buffer, Complex32, Complex64, CustomType, DType, Scalar, bf16, f16};

/// A Rust type that a tensor can hold.
///
/// # Safety
///
/// `Self` must have the size, the alignment and the valid bit patterns of `DTYPE`, and no padding:
/// memory of that dtype is read as `Self`, and values of `Self` are read as bytes.
pub unsafe trait Element: Copy + Send + Sync + 'static {
    /// The run-time name of this type.
    const DTYPE: DType;
}

/// Declares a type of the caller's as an element type.
///
/// Tensors of it can be stored, viewed, moved by structural ops and passed to extension ops. Where
/// an op fills with zeros, it writes zero bytes.
///
/// ```
/// use tenloom_tensor::{CustomElement, Tensor};
///
/// #[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
/// #[repr(C)]
/// struct Interval([f64; 2]);
///
/// impl CustomElement for Interval {
///     const IDENTITY: &'static str = "org.example.interval.v1";
/// }
///
/// let tensor = Tensor::from_vec(&[], vec![Interval([0.9, 1.1])])?.broadcast(&[3])?;
/// assert_eq!(tensor.to_vec::<Interval>()?, [Interval([0.9, 1.1]); 3]);
/// # Ok::<(), tenloom_tensor::Error>(())
/// ```
pub trait CustomElement: bytemuck::Pod + Send + Sync {
    /// The name under which saved programs know this type. Change it when the meaning of the bytes
    /// changes.
    const IDENTITY: &'static str;
}

// SAFETY: the dtype records the type's own size and alignment. Any type that shares it is `Pod`
// too, so has no padding and accepts every bit pattern.
unsafe impl<T: CustomElement> Element for T {
    const DTYPE: DType = {
        assert!(size_of::<T>() > 0, "an element must have a size");
        assert!(align_of::<T>() <= Buffer::ALIGNMENT, "an element's alignment is at most 64");
        DType::Custom(&CustomType {
            name: T::IDENTITY,
            size: size_of::<T>(),
            alignment: align_of::<T>(),
        })
    };
}

/// A built-in element type: a boolean or a number.
pub trait Primitive: Element + Into<Scalar> {
    /// Converts as Rust's `as` does: integers wrap, floats round to nearest, and a float becomes an
    /// integer by truncating and saturating (NaN gives 0). A complex number gives its real part to
    /// a real type, and anything but zero is `true`.
    fn from_scalar(value: Scalar) -> Self;
}

/// Evaluates an expression with a type name bound to the Rust type of a [`DType`].
///
/// The last arm serves dtypes that are not [`Primitive`].
///
/// ```
/// use tenloom_tensor::{DType, dispatch};
///
/// let bits = dispatch!(DType::F16, T => 8 * size_of::<T>(), _ => 0);
/// assert_eq!(bits, 16);
/// ```
#[macro_export]
macro_rules! dispatch {
    ($dtype:expr, $T:ident => $body:expr, _ => $otherwise:expr $(,)?) => {
        $crate::dispatch!(@arms $dtype, $T, $body, $otherwise,
            Bool: bool, I8: i8, I16: i16, I32: i32, I64: i64, U8: u8, U16: u16, U32: u32, U64: u64,
            F16: $crate::f16, BF16: $crate::bf16, F32: f32, F64: f64,
            Complex32: $crate::Complex32, Complex64: $crate::Complex64)
    };
    (@arms $dtype:expr, $T:ident, $body:expr, $otherwise:expr, $($variant:ident: $type:ty),*) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $T = $type;
                $body
            })*
            #[allow(unreachable_patterns)]
            _ => $otherwise,
        }
    };
}

macro_rules! primitive {
    ($($type:ty: $dtype:ident),* => |$x:ident| $widen:expr, |$value:ident| $narrow:expr) => {$(
        // SAFETY: `DType` defines each variant as this very type, and none has padding.
        unsafe impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }

        impl From<$type> for Scalar {
            #[inline(always)]
            fn from($x: $type) -> Self {
                $widen
            }
        }

        impl Primitive for $type {
            #[inline(always)]
            fn from_scalar($value: Scalar) -> Self {
                $narrow
            }
        }
    )*};
}

macro_rules! cast {
    ($value:expr) => {
        match $value {
            Scalar::Bool(x) => u8::from(x) as Self,
            Scalar::Int(x) => x as Self,
            Scalar::Real(x) => x as Self,
            Scalar::Complex(x) => x.re as Self,
        }
    };
}

primitive!(bool: Bool => |x| Scalar::Bool(x), |value| match value {
    Scalar::Bool(x) => x,
    Scalar::Int(x) => x != 0,
    Scalar::Real(x) => x != 0.0,
    Scalar::Complex(x) => x.re != 0.0 || x.im != 0.0,
});
primitive!(i8: I8, i16: I16, i32: I32, i64: I64, u8: U8, u16: U16, u32: U32, u64: U64
    => |x| Scalar::Int(x.into()), |value| cast!(value));
primitive!(f32: F32, f64: F64 => |x| Scalar::Real(x as f64), |value| cast!(value));
primitive!(f16: F16, bf16: BF16
    => |x| Scalar::Real(x.to_f32().into()), |value| Self::from_f32(round_to_odd(value)));
primitive!(Complex32: Complex32, Complex64: Complex64
    => |x| Scalar::Complex(Complex64::new(x.re as _, x.im as _)), |value| match value {
    Scalar::Complex(x) => Self::new(x.re as _, x.im as _),
    real => Self::new(Primitive::from_scalar(real), 0.0),
});

/// The neighbouring `f32` with an odd last bit, or the value itself if it is exact. Rounding that
/// to a 16-bit float gives the same result as rounding once.
#[inline(always)]
fn round_to_odd(value: Scalar) -> f32 {
    let nearest = f32::from_scalar(value);
    let overshoot = match value {
        Scalar::Int(x) => Some((nearest.abs() as u128).cmp(&x.unsigned_abs())),
        _ => f64::from(nearest.abs()).partial_cmp(&f64::from_scalar(value).abs()),
    };
    match overshoot {
        Some(std::cmp::Ordering::Greater) => f32::from_bits((nearest.to_bits() - 1) | 1),
        Some(std::cmp::Ordering::Less) => f32::from_bits(nearest.to_bits() | 1),
        _ => nearest,
    }
}
