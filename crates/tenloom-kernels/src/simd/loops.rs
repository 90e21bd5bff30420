//! Precompiled loops over contiguous tiles, and the conversions between dtypes.

use tenloom_tensor::{
    Complex32, Complex64, DType, Element, Kind, Primitive, Scalar, bf16, dispatch, f16,
};

use crate::codegen::Trace;
use crate::simd::isa::{run_inlined, with_fma};

/// The most inputs that a loop takes.
pub(crate) const MAX_INPUTS: usize = 3;

/// The first element of each input tile.
pub(crate) type Tiles = [*const u8; MAX_INPUTS];

/// Each pointer must lead to `len` aligned elements of its dtype, and the output must not overlap an
/// input. Any bytes will do for the inputs: one that is not 0 is a true `bool`.
pub(crate) type Run = unsafe fn(inputs: Tiles, output: *mut u8, len: usize);

/// Computes one output element from one element of each input, `len` times.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Loop {
    pub inputs: &'static [DType],
    pub output: DType,
    pub run: Run,
    /// The same loop where the first input, or the second, is a single element.
    pub with_uniform: Option<[Run; 2]>,
    /// Cost per element, where one addition costs 1.
    pub cost: usize,
    /// The same function on symbols, if it has a form without branches.
    pub trace: Option<Trace>,
}

/// Makes a [`Loop`] from a closure with typed parameters and a typed result.
///
/// Every copy costs build time, so the first word says how many to compile: `scalar` for the build's
/// own instructions, `simd` with AVX2 too, `wide` with AVX-512, and `hot` with [`Loop::with_uniform`].
/// An `approximate` body gives a value, and whether that is accurate. Where it is not, `else` gives the value.
macro_rules! tile_loop {
    (scalar $($closure:tt)+) => { tile_loop!(@loop $crate::simd::loops::run_plainly, None, $($closure)+) };
    (simd $($closure:tt)+) => { tile_loop!(@loop $crate::simd::isa::vectorized, None, $($closure)+) };
    (wide $($closure:tt)+) => { tile_loop!(@loop $crate::simd::isa::widest, None, $($closure)+) };
    (hot $($closure:tt)+) => {
        tile_loop!(@loop $crate::simd::isa::widest, Some([
            tile_loop!(@run $crate::simd::isa::widest, 0b01, $($closure)+),
            tile_loop!(@run $crate::simd::isa::widest, 0b10, $($closure)+),
        ]), $($closure)+)
    };
    (approximate |$($x:ident: $X:ty),+| -> $Output:ty { $fast:expr } else { $exact:expr }) => {
        $crate::simd::loops::Loop {
            // SAFETY: the contract of `Run` is that of `approximate`.
            run: |inputs, output, len| unsafe {
                let exact = |($($x,)+): ($($X,)+)| $exact;
                $crate::simd::loops::approximate::<($($X,)+), $Output>(inputs, output, len, #[inline(always)] |($($x,)+)| $fast, exact)
            },
            inputs: const { &[$(<$X as tenloom_tensor::Element>::DTYPE),+] },
            output: <$Output as tenloom_tensor::Element>::DTYPE,
            with_uniform: None,
            cost: 1,
            trace: None,
        }
    };
    (@loop $dispatch:path, $with_uniform:expr, |$($x:ident: $X:ty),+| -> $Output:ty $body:block) => {
        $crate::simd::loops::Loop {
            inputs: const { &[$(<$X as tenloom_tensor::Element>::DTYPE),+] },
            output: <$Output as tenloom_tensor::Element>::DTYPE,
            run: tile_loop!(@run $dispatch, 0, |$($x: $X),+| -> $Output $body),
            with_uniform: $with_uniform,
            cost: 1,
            trace: None,
        }
    };
    (@run $dispatch:path, $uniform:literal, |$($x:ident: $X:ty),+| -> $Output:ty $body:block) => {
        // SAFETY: the contract of `Run` is that of `map`.
        |inputs, output, len| $dispatch(#[inline(always)] move || unsafe {
            $crate::simd::loops::map::<($($X,)+), $Output, $uniform>(inputs, output, len, #[inline(always)] |($($x,)+)| $body)
        })
    };
}
pub(crate) use tile_loop;

#[inline(always)]
pub(crate) fn run_plainly(work: impl FnOnce()) {
    work();
}

/// Element `i` of a tile.
///
/// # Safety
///
/// As for the inputs of a [`Run`].
#[inline(always)]
pub(crate) unsafe fn element<X: Element>(tile: *const u8, i: usize) -> X {
    // SAFETY: `bool` is the only element type for which some bytes are not valid.
    unsafe {
        if const { matches!(X::DTYPE, DType::Bool) } {
            std::mem::transmute_copy(&(tile.add(i).read() != 0))
        } else {
            tile.cast::<X>().add(i).read()
        }
    }
}

/// A tuple of element types that a loop reads together.
pub(crate) trait Tiled: Copy {
    /// Element `i` of each input, but for those in the bit set `uniform`, which come from `fixed`.
    ///
    /// # Safety
    ///
    /// As for the inputs of a [`Run`].
    unsafe fn read(inputs: Tiles, i: usize, uniform: u8, fixed: Option<Self>) -> Self;
}

macro_rules! impl_tiled {
    ($($X:ident $k:tt),+) => {
        impl<$($X: Element),+> Tiled for ($($X,)+) {
            #[inline(always)]
            unsafe fn read(inputs: Tiles, i: usize, uniform: u8, fixed: Option<Self>) -> Self {
                ($(match fixed {
                    Some(fixed) if uniform >> $k & 1 == 1 => fixed.$k,
                    // SAFETY: passed on to the caller.
                    _ => unsafe { element::<$X>(inputs[$k], i) },
                },)+)
            }
        }
    };
}
impl_tiled!(A 0);
impl_tiled!(A 0, B 1);
impl_tiled!(A 0, B 1, C 2);

/// # Safety
///
/// As for a [`Run`]. An input in the bit set `UNIFORM` has one element, and then `len` is not 0.
#[inline(always)]
pub(crate) unsafe fn map<X: Tiled, R, const UNIFORM: u8>(
    inputs: Tiles,
    output: *mut u8,
    len: usize,
    f: impl Fn(X) -> R,
) {
    // SAFETY: passed on to the caller.
    unsafe {
        let fixed = if UNIFORM == 0 { None } else { Some(X::read(inputs, 0, 0, None)) };
        let mut i = 0;
        while i < len {
            output.cast::<R>().add(i).write(f(X::read(inputs, i, UNIFORM, fixed)));
            i += 1;
        }
    }
}

/// Computes `fast` without a branch, and then `exact` for the rare elements where that was not accurate.
///
/// # Safety
///
/// As for a [`Run`].
#[inline(always)]
pub(crate) unsafe fn approximate<X: Tiled, R>(
    inputs: Tiles,
    output: *mut u8,
    len: usize,
    fast: impl Fn(X) -> (R, bool) + Copy,
    exact: fn(X) -> R,
) {
    // SAFETY: passed on to the caller.
    unsafe {
        let outcome = run_inlined!(with_fma, move || {
            let mut misses = 0_u32;
            for i in 0..len {
                let (value, is_good) = fast(X::read(inputs, i, 0, None));
                output.cast::<R>().add(i).write(value);
                misses |= u32::from(!is_good);
            }
            for i in 0..if misses == 0 { 0 } else { len } {
                let x = X::read(inputs, i, 0, None);
                if !fast(x).1 {
                    output.cast::<R>().add(i).write(exact(x));
                }
            }
        });
        if outcome.is_err() {
            map::<X, R, 0>(inputs, output, len, exact);
        }
    }
}

/// The dtype in which kernels do arithmetic on elements of `dtype`: 64 bits for integers and
/// booleans, and at least 32 for floats.
pub(crate) fn widened(dtype: DType) -> DType {
    match (dtype.kind(), dtype.size()) {
        (Kind::Bool | Kind::Signed, _) => DType::I64,
        (Kind::Unsigned, _) => DType::U64,
        (Kind::Float, 2) => DType::F32,
        _ => dtype,
    }
}

/// A value as an element of a built-in dtype, whose bytes come first.
pub(crate) fn bytes_of(value: Scalar, dtype: DType) -> [u64; 2] {
    let mut bytes = [0_u64; 2];
    // SAFETY: every built-in dtype fits in these bytes, and needs no more alignment.
    dispatch!(dtype, T => unsafe { bytes.as_mut_ptr().cast::<T>().write(T::from_scalar(value)) }, _ => ());
    bytes
}

/// The loop that converts elements. A narrow dtype converts only to its [`widened`] one.
pub(crate) fn conversion(from: DType, to: DType) -> Option<Loop> {
    fn cast<From: Primitive, To: Primitive>() -> Option<Loop> {
        Some(tile_loop!(simd |x: From| -> To { To::from_scalar(x.into()) }))
    }
    fn cast_to<From: Primitive>(to: DType) -> Option<Loop> {
        dispatch!(to, To => cast::<From, To>(), _ => None)
    }
    // `as` saturates in a way that does not vectorise.
    macro_rules! truncation {
        ($From:ty => $To:ty) => {
            Some(tile_loop!(wide |x: $From| -> $To {
                let limit = -(<$To>::MIN as $From);
                let inside = if x.abs() < limit { x } else { 0.0 };
                // SAFETY: the value is finite, and in range.
                let whole = inside.to_int_unchecked();
                if x >= limit { <$To>::MAX } else if x <= -limit { <$To>::MIN } else { whole }
            }))
        };
    }
    match (from, to) {
        (DType::F32, DType::I32) => truncation!(f32 => i32),
        (DType::F32, DType::I64) => truncation!(f32 => i64),
        (DType::F64, DType::I32) => truncation!(f64 => i32),
        (DType::F64, DType::I64) => truncation!(f64 => i64),
        (DType::I32, DType::F32) => cast::<i32, f32>(),
        (DType::I32, DType::F64) => cast::<i32, f64>(),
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
