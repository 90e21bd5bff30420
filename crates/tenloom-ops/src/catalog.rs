//! One table of every op: its name, its dtypes, its meaning and its attributes.

use std::fmt;

use tenloom_tensor::{DType, Kind};

use crate::attribute::{Field, Record};
use crate::grouped::GroupedOp;
use crate::linalg::{Basis, Decomposition, FourierOp, LeadingOp, MatrixOp, MissingDerivative};
use crate::{
    Attribute, AttributeError, BinaryOp, Comparison, CumulativeOp, DimExpr, Extreme, Op, ReduceOp,
    Resolver, ScatterOp, Triangle, UnaryOp,
};

/// What all ops of one name have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpInfo {
    /// The name in messages and in program text.
    pub name: &'static str,
    /// The dtypes of the values that the op works on. Masks and indices have their own.
    pub accepts: DTypeSet,
    /// What the op computes, in a sentence or two.
    pub summary: &'static str,
    /// For an elementwise op, the StableHLO or CHLO op that means the same.
    pub stablehlo: Option<&'static str>,
}

impl OpInfo {
    pub(crate) const fn new(name: &'static str, accepts: DTypeSet, summary: &'static str) -> Self {
        Self { name, accepts, summary, stablehlo: None }
    }

    pub(crate) const fn known_as(self, stablehlo: &'static str) -> Self {
        Self { stablehlo: Some(stablehlo), ..self }
    }
}

/// A set of dtypes with a description.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DTypeSet {
    description: &'static str,
    kinds: &'static [Kind],
    smallest_size: usize,
}

macro_rules! dtype_sets {
    ($($NAME:ident $description:literal [$($kind:ident),+] $size:literal;)+) => {
        impl DTypeSet {$(
            pub(crate) const $NAME: Self = Self { description: $description, kinds: &[$(Kind::$kind),+], smallest_size: $size };
        )+}
    };
}

dtype_sets! {
    ANY "any dtype" [Bool, Signed, Unsigned, Float, Complex, Custom] 1;
    PRIMITIVES "bools and numbers" [Bool, Signed, Unsigned, Float, Complex] 1;
    PLAIN_BYTES "any dtype but bool" [Signed, Unsigned, Float, Complex, Custom] 1;
    NUMBERS "numbers" [Signed, Unsigned, Float, Complex] 1;
    REAL_NUMBERS "integers and floats" [Signed, Unsigned, Float] 1;
    INEXACT "floats and complex numbers" [Float, Complex] 1;
    WIDE "f32, f64 and complex numbers" [Float, Complex] 4;
    FLOATS "floats" [Float] 1;
    COMPLEX_PARTS "f32 and f64" [Float] 4;
    COMPLEX "complex numbers" [Complex] 1;
    INTEGERS "integers" [Signed, Unsigned] 1;
    BITS "bools and integers" [Bool, Signed, Unsigned] 1;
    BOOL "bools" [Bool] 1;
}

impl DTypeSet {
    /// Whether `dtype` is in the set.
    #[inline]
    pub fn contains(self, dtype: DType) -> bool {
        self.kinds.contains(&dtype.kind()) && dtype.size() >= self.smallest_size
    }
}

impl fmt::Display for DTypeSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.description)
    }
}

/// A family's row gives the field that holds the member, then the other fields. Any other op's row
/// gives its fields and its [`OpInfo`].
macro_rules! catalog {
    (
        families { $($Variant:ident { $member:tt: $Family:ident $(, $family_field:ident)* })+ }
        others { $($Other:ident { $($field:ident),* } $name:literal $accepts:ident $summary:literal)+ }
    ) => {
        impl Op {
            /// Every op name there is.
            pub fn catalog() -> impl Iterator<Item = &'static OpInfo> {
                const OTHERS: &[OpInfo] = &[$(OpInfo::new($name, DTypeSet::$accepts, $summary)),+];
                std::iter::empty()$(.chain($Family::ALL.iter().map(|member| member.info())))+.chain(OTHERS).chain([&EXTENSION])
            }

            /// The op's entry in the [`catalog`](Self::catalog).
            pub fn info(&self) -> &'static OpInfo {
                match self {
                    $(Self::$Variant { $member: member, .. } => member.info(),)+
                    $(Self::$Other { .. } => &const { OpInfo::new($name, DTypeSet::$accepts, $summary) },)+
                    Self::Extension(_) => &EXTENSION,
                }
            }

            /// What tells this op from others with its [`info`](Self::info).
            pub fn attributes(&self) -> Vec<(String, Attribute)> {
                match self {
                    // The usual dtype of a size goes without saying.
                    Self::Size { dtype: DType::I64, size } => vec![("size".into(), size.to_attribute())],
                    $(Self::$Variant { $($family_field,)* .. } => vec![$((stringify!($family_field).into(), $family_field.to_attribute())),*],)+
                    $(Self::$Other { $($field),* } => vec![$((stringify!($field).into(), $field.to_attribute())),*],)+
                    Self::Extension(extension) => extension.attributes(),
                }
            }

            /// Rebuilds an op from its catalog name and its [`attributes`](Self::attributes).
            pub fn from_attributes(name: &str, attributes: &[(String, Attribute)], resolver: &dyn Resolver) -> Result<Op, AttributeError> {
                let mut record = Record::new(attributes, resolver);
                let op = match name {
                    "size" if attributes.len() == 1 => Self::Size { dtype: DType::I64, size: record.take("size")? },
                    $($name => Self::$Other { $($field: record.take(stringify!($field))?),* },)+
                    $(_ if let Some(&member) = $Family::ALL.iter().find(|member| member.info().name == name) => {
                        Self::$Variant { $member: member, $($family_field: record.take(stringify!($family_field))?),* }
                    })+
                    _ if name == EXTENSION.name => Self::Extension(record.take_extension()?),
                    _ => return Err(AttributeError::UnknownOp(name.into())),
                };
                record.finish().map(|()| op)
            }

            /// Every size that the op holds.
            pub fn sizes(&self) -> Vec<&DimExpr> {
                match self {
                    $(Self::$Variant { $($family_field,)* .. } => std::iter::empty()$(.chain($family_field.sizes()))*.collect(),)+
                    $(Self::$Other { $($field),* } => std::iter::empty()$(.chain($field.sizes()))*.collect(),)+
                    Self::Extension(_) => Vec::new(),
                }
            }

            /// Every size that the op holds, for replacing.
            pub fn sizes_mut(&mut self) -> Vec<&mut DimExpr> {
                match self {
                    $(Self::$Variant { $($family_field,)* .. } => std::iter::empty()$(.chain($family_field.sizes_mut()))*.collect(),)+
                    $(Self::$Other { $($field),* } => std::iter::empty()$(.chain($field.sizes_mut()))*.collect(),)+
                    Self::Extension(_) => Vec::new(),
                }
            }
        }
    };
}

const EXTENSION: OpInfo =
    OpInfo::new("extension", DTypeSet::ANY, "An op that another crate defines.");

catalog! {
    families {
        Unary { 0: UnaryOp }
        Binary { 0: BinaryOp }
        Compare { 0: Comparison }
        Reduce { op: ReduceOp, axes }
        ArgReduce { extreme: Extreme, axis }
        Cumulative { op: CumulativeOp, axis }
        Triangle { keep: Triangle, shift }
        Scatter { op: ScatterOp, axes }
        Fourier { op: FourierOp, length, scale }
        Matrix { 0: MatrixOp }
        Leading { op: LeadingOp, count }
        Track { of: Decomposition, usage, masks }
        MissingDerivative { 0: MissingDerivative }
        DivideByGapsTransposed { basis: Basis }
        GroupedMatrix { op: GroupedOp, group }
    }
    others {
        Select {} "select" ANY "Takes each element from one of two operands, as a mask says."
        Clamp {} "clamp" PRIMITIVES "`minimum(maximum(x, low), high)`."
        Convert { dtype } "convert" PRIMITIVES "Changes the dtype. Integers wrap; floats truncate and saturate to integers."
        Bitcast { dtype } "bitcast" PLAIN_BYTES "Reads the same bytes as another dtype."
        Recurrence { axis } "recurrence" INEXACT "`y[i] = a[i] * y[i - 1] + b[i]` along an axis. The derivatives of cumulative ops use it."
        Sort { axis, keys, direction } "sort" PRIMITIVES "Sorts stably by one or more keys. NaN counts as largest."
        Argsort { axis, direction } "argsort" PRIMITIVES "The positions that `sort` would take its elements from."
        Constant { dtype, value } "constant" PRIMITIVES "A value of rank 0."
        Iota { dtype, length } "iota" NUMBERS "Counts from 0."
        Size { dtype, size } "size" PRIMITIVES "A size expression, such as an axis's length, as a value of rank 0: an `i64`, unless a dtype is given."
        Transpose { axes } "transpose" ANY "Reorders the axes."
        Reshape { shape } "reshape" ANY "The same elements in row-major order under another shape."
        Broadcast { shape, axes } "broadcast" ANY "Repeats the elements along new axes."
        Slice { starts, sizes, steps } "slice" ANY "Evenly spaced elements of each axis."
        Pad { low, high, interior } "pad" ANY "Puts a filler before, after and between elements, or cuts ends off."
        Concatenate { axis } "concatenate" ANY "Joins operands along an axis."
        Reverse { axes } "reverse" ANY "Reverses some axes."
        Diagonal { axes } "diagonal" ANY "The diagonal of two axes."
        EmbedDiagonal {} "embed_diagonal" ANY "Puts the last axis on the diagonal of a matrix of zeros."
        Gather { axes, window } "gather" ANY "Windows that start at given indices, clamped so that they fit."
        DynamicSlice { sizes } "dynamic_slice" ANY "One window whose start is a value, clamped so that it fits."
        DynamicUpdateSlice {} "dynamic_update_slice" ANY "Replaces one such window."
        Truncate { axes } "truncate" ANY "Cuts axes to a length that is computed at run time."
        PadTo { axis, length } "pad_to" ANY "Appends zeros to an axis up to a length, such as another value's."
        DotGeneral { axes } "dot_general" PRIMITIVES "A batched contraction of two operands."
        Einsum { equation } "einsum" PRIMITIVES "A sum of products of any number of operands."
        EinsumDerivative { derivative } "einsum_derivative" INEXACT "Derivatives of an `einsum`, of any order and for any of its operands, which share intermediates."
        Convolution { windows } "convolution" NUMBERS "Sums of products over sliding windows, with strides, padding, dilations and groups. The kernel is not reversed."
        GroupedCopy { group } "grouped_copy" NUMBERS "Moves blocks of different shapes from one vector to another, which is zero elsewhere. It may permute their axes and negate some."
        GroupedProduct { group } "grouped_product" NUMBERS "The products of pairs of matrices of different shapes, which follow one another in two vectors."
        TriangularSolve { form } "triangular_solve" WIDE "`a⁻¹ b` for a triangular `a`."
        DivideByGaps { basis } "divide_by_gaps" WIDE "How a change rotates the vectors of close values: the change over their gaps, and the change again."
        Cond {} "cond" ANY "Runs one of two sub-programs."
        While {} "while" ANY "Repeats a sub-program while another says so."
        Scan { carries, length, direction } "scan" ANY "Runs a sub-program on each row of some sequences, carrying values along."
        Check { message } "check" BOOL "Fails the call unless every element is true."
        StopGradient {} "stop_gradient" ANY "Its operand, which counts as a constant in derivatives."
        Checkpoint {} "checkpoint" ANY "Runs a sub-program, which a gradient runs again instead of keeping its values."
        CustomDerivative { arguments, mode } "custom_derivative" ANY "Gives some values the derivative that a sub-program computes."
    }
}
