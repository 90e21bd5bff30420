//! Precompiled loops over contiguous tiles, and the conversions between dtypes.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use tenloom_tensor::{Complex32, Complex64, DType, Element, Kind, Primitive, bf16, dispatch, f16};

use crate::isa::vectorized;

/// The most inputs that a loop takes.
pub(crate) const MAX_INPUTS: usize = 3;

/// The first element of each input tile.
pub(crate) type Tiles = [*const u8; MAX_INPUTS];

/// Computes one output element from one element of each input, `len` times.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Loop {
    pub inputs: &'static [DType],
    pub output: DType,
    /// Each pointer must lead to `len` aligned, valid elements of its dtype, except that the
    /// output's need not be valid yet. The output must not overlap an input.
    pub run: unsafe fn(inputs: Tiles, output: *mut u8, len: usize),
}

/// Makes a [`Loop`] from a closure with typed parameters and a typed result.
macro_rules! tile_loop {
    (|$($x:ident: $X:ty),+| -> $Output:ty $body:block) => {
        $crate::loops::Loop {
            inputs: const { &[$(<$X as tenloom_tensor::Element>::DTYPE),+] },
            output: <$Output as tenloom_tensor::Element>::DTYPE,
            // SAFETY: the contract of `Loop::run` is that of `Tiled::run`.
            run: |inputs, output, len| unsafe {
                <($($X,)+) as $crate::loops::Tiled>::run::<$Output>(inputs, output, len, |($($x,)+)| $body)
            },
        }
    };
}
pub(crate) use tile_loop;

/// A tuple of element types that a loop reads together.
pub(crate) trait Tiled: Sized {
    /// # Safety
    ///
    /// As for [`Loop::run`].
    unsafe fn run<R: Element>(inputs: Tiles, output: *mut u8, len: usize, f: impl Fn(Self) -> R);
}

macro_rules! impl_tiled {
    ($($X:ident $x:ident $i:tt),+) => {
        impl<$($X: Element),+> Tiled for ($($X,)+) {
            #[inline(always)]
            unsafe fn run<R: Element>(inputs: Tiles, output: *mut u8, len: usize, f: impl Fn(Self) -> R) {
                // SAFETY: the caller vouches for these slices.
                let ($($x,)+ output) = unsafe {(
                    $(from_raw_parts(inputs[$i].cast::<$X>(), len),)+
                    from_raw_parts_mut(output.cast::<std::mem::MaybeUninit<R>>(), len),
                )};
                vectorized(#[inline(always)] move || {
                    $(assert!($x.len() == output.len());)+
                    for (i, result) in output.iter_mut().enumerate() {
                        result.write(f(($($x[i],)+)));
                    }
                });
            }
        }
    };
}
impl_tiled!(A a 0);
impl_tiled!(A a 0, B b 1);
impl_tiled!(A a 0, B b 1, C c 2);

/// The dtype in which kernels do arithmetic on elements of `dtype`: 64 bits for integers and
/// booleans, and at least 32 for floats.
pub fn widened(dtype: DType) -> DType {
    match (dtype.kind(), dtype.size()) {
        (Kind::Bool | Kind::Signed, _) => DType::I64,
        (Kind::Unsigned, _) => DType::U64,
        (Kind::Float, 2) => DType::F32,
        _ => dtype,
    }
}

/// The loop that converts elements. A narrow dtype converts only to its [`widened`] one.
pub(crate) fn conversion(from: DType, to: DType) -> Option<Loop> {
    fn cast<From: Primitive, To: Primitive>() -> Option<Loop> {
        Some(tile_loop!(|x: From| -> To { To::from_scalar(x.into()) }))
    }
    fn cast_to<From: Primitive>(to: DType) -> Option<Loop> {
        dispatch!(to, To => cast::<From, To>(), _ => None)
    }
    match (from, to) {
        (DType::Bool, _) => cast_to::<bool>(to),
        (DType::I64, _) => cast_to::<i64>(to),
        (DType::U64, _) => cast_to::<u64>(to),
        (DType::F32, _) => cast_to::<f32>(to),
        (DType::F64, _) => cast_to::<f64>(to),
        (DType::Complex32, _) => cast_to::<Complex32>(to),
        (DType::Complex64, _) => cast_to::<Complex64>(to),
        (DType::I8, DType::I64) => cast::<i8, i64>(),
        (DType::I16, DType::I64) => cast::<i16, i64>(),
        (DType::I32, DType::I64) => cast::<i32, i64>(),
        (DType::U8, DType::U64) => cast::<u8, u64>(),
        (DType::U16, DType::U64) => cast::<u16, u64>(),
        (DType::U32, DType::U64) => cast::<u32, u64>(),
        (DType::F16, DType::F32) => cast::<f16, f32>(),
        (DType::BF16, DType::F32) => cast::<bf16, f32>(),
        _ => None,
    }
}
