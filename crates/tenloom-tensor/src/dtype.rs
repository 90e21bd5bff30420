//! Element types as run-time values.

use std::fmt;

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum DType {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    BF16,
    F32,
    F64,
    /// A pair of `f32`, which NumPy calls `complex64`.
    Complex32,
    /// A pair of `f64`, which NumPy calls `complex128`.
    Complex64,
    /// A type of the caller's; see [`CustomElement`](crate::CustomElement).
    Custom(&'static CustomType),
}

/// The identity of a caller-defined element type.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct CustomType {
    pub(crate) name: &'static str,
    pub(crate) size: usize,
    pub(crate) alignment: usize,
}

/// A family of dtypes that differ only in width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Kind {
    Bool,
    Signed,
    Unsigned,
    Float,
    Complex,
    Custom,
}

impl DType {
    /// The built-in dtypes, narrowest first within each kind.
    pub const PRIMITIVES: &'static [DType] = &[
        Self::Bool,
        Self::I8,
        Self::I16,
        Self::I32,
        Self::I64,
        Self::U8,
        Self::U16,
        Self::U32,
        Self::U64,
        Self::F16,
        Self::BF16,
        Self::F32,
        Self::F64,
        Self::Complex32,
        Self::Complex64,
    ];

    /// Bytes per element.
    #[inline]
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::Complex32 => 8,
            Self::Complex64 => 16,
            Self::Custom(custom) => custom.size,
        }
    }

    /// The alignment of an element, in bytes.
    #[inline]
    pub fn alignment(self) -> usize {
        match self {
            Self::Custom(custom) => custom.alignment,
            _ => self.real().size().min(align_of::<f64>()),
        }
    }

    /// The family that this dtype belongs to.
    #[inline]
    pub fn kind(self) -> Kind {
        match self {
            Self::Bool => Kind::Bool,
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => Kind::Signed,
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => Kind::Unsigned,
            Self::F16 | Self::BF16 | Self::F32 | Self::F64 => Kind::Float,
            Self::Complex32 | Self::Complex64 => Kind::Complex,
            Self::Custom(_) => Kind::Custom,
        }
    }

    /// Whether the elements are floats or complex numbers, the dtypes that have derivatives.
    pub fn is_inexact(self) -> bool {
        matches!(self.kind(), Kind::Float | Kind::Complex)
    }

    /// The dtype of one part of a complex number; any other dtype is returned unchanged.
    pub fn real(self) -> DType {
        match self {
            Self::Complex32 => Self::F32,
            Self::Complex64 => Self::F64,
            other => other,
        }
    }

    /// The name used in messages and printed programs.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::I8 => "i8",
            Self::I16 => "i16",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::U8 => "u8",
            Self::U16 => "u16",
            Self::U32 => "u32",
            Self::U64 => "u64",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::Complex32 => "complex<f32>",
            Self::Complex64 => "complex<f64>",
            Self::Custom(custom) => custom.name,
        }
    }

    /// The built-in dtype with this [`name`](Self::name).
    pub fn from_name(name: &str) -> Option<DType> {
        Self::PRIMITIVES.iter().copied().find(|dtype| dtype.name() == name)
    }

    /// The built-in dtype of this kind with `size` bytes. Of the 2-byte floats it gives `F16`.
    pub fn from_kind(kind: Kind, size: usize) -> Option<DType> {
        Self::PRIMITIVES.iter().copied().find(|dtype| dtype.kind() == kind && dtype.size() == size)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
