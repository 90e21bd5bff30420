//! How a device holds each dtype.

use std::fmt;

use tenloom_tensor::{Complex64, DType, Kind, Primitive, Scalar};

/// Bytes per word. WGSL stores nothing narrower, and two threads cannot write to parts of one.
pub(crate) const WORD: usize = 4;

/// A type of WGSL's, for values and for the elements of buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    /// That of a built-in dtype which is [wide](widened) already.
    Number(DType),
    /// So many words, which can only be moved.
    Words(usize),
}

/// The dtype of the same values that fills whole words. A narrow element is stored as one of those.
pub(crate) fn widened(dtype: DType) -> DType {
    match dtype {
        DType::I8 | DType::I16 => DType::I32,
        DType::U8 | DType::U16 => DType::U32,
        DType::F16 | DType::BF16 => DType::F32,
        _ => dtype,
    }
}

/// The words that an element takes.
pub(crate) fn word_count(dtype: DType) -> usize {
    dtype.size().div_ceil(WORD)
}

/// The words of a built-in dtype's element, followed by zeros.
pub(crate) fn words_of(dtype: DType, value: Scalar) -> [u32; 4] {
    let (value, z) = (value.cast(dtype), Complex64::from_scalar(value.cast(dtype)));
    bytemuck::cast(match (dtype.kind(), dtype.real().size()) {
        (Kind::Float | Kind::Complex, 8) => [z.re.to_bits(), z.im.to_bits()],
        (Kind::Float | Kind::Complex, _) => [bytemuck::cast([z.re as f32, z.im as f32]), 0],
        _ => [u64::from_scalar(value), 0],
    })
}

impl Type {
    pub(crate) fn of(dtype: DType) -> Self {
        if dtype.kind() == Kind::Custom { Self::raw(dtype) } else { Self::Number(widened(dtype)) }
    }

    /// For elements that are only moved, so that dtypes of one size share a shader.
    pub(crate) fn raw(dtype: DType) -> Self {
        Self::Words(word_count(dtype))
    }

    /// The value whose words are these expressions.
    pub(crate) fn assemble(self, words: &[String]) -> String {
        let real = |dtype: DType, words: &[String]| match (Self::of(dtype), words) {
            (own, [low, high]) => format!("bitcast<{own}>(u64({low}) | (u64({high}) << 32u))"),
            (own, _) => format!("bitcast<{own}>({})", words[0]),
        };
        match self {
            Self::Number(dtype) if dtype.kind() == Kind::Complex => {
                let (re, im) = words.split_at(words.len() / 2);
                format!("{self}({}, {})", real(dtype.real(), re), real(dtype.real(), im))
            }
            Self::Number(dtype) => real(dtype, words),
            Self::Words(_) => format!("{self}({})", words.join(", ")),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Number(DType::Bool) => f.write_str("truth"),
            Self::Number(DType::Complex32) => f.write_str("c32"),
            Self::Number(DType::Complex64) => f.write_str("c64"),
            Self::Number(dtype) => dtype.fmt(f),
            Self::Words(1) => f.write_str("u32"),
            Self::Words(count @ (2 | 4)) => write!(f, "vec{count}<u32>"),
            Self::Words(count) => write!(f, "array<u32, {count}>"),
        }
    }
}
