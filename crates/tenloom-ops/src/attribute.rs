//! An op's fields as plain data, for printing and reading programs.

mod equation;

use std::sync::Arc;

use tenloom_tensor::{Complex64, DType, Kind, Order, Scalar};

use crate::grouped::{CopyGroup, MatrixGroup, ProductGroup, TiledVector};
use crate::linalg::{Basis, FourierScale, TrackMasks, Triangular, VectorUse};
use crate::{DimExpr, Direction, DotAxes, EinsumDerivative, ExtensionOp, IndexAxes, Mode, Window};

/// The value of one field of an op.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attribute {
    /// An integer, or an expression of symbols.
    Size(DimExpr),
    /// Any text.
    Text(String),
    /// A sequence of values.
    List(Vec<Attribute>),
    /// Named values.
    Record(Vec<(String, Attribute)>),
}

/// Supplies what a saved program names but cannot contain. By default it knows nothing.
pub trait Resolver {
    /// The extension op with this identity and these parameters.
    fn extension(&self, _identity: &str, _parameters: &str) -> Option<ExtensionOp> {
        None
    }

    /// The caller-defined dtype with this identity.
    fn custom_dtype(&self, _identity: &str) -> Option<DType> {
        None
    }
}

/// The [`Resolver`] for programs without extension ops or caller-defined dtypes.
#[derive(Clone, Copy, Debug, Default)]
pub struct BuiltInOnly;

impl Resolver for BuiltInOnly {}

/// Why attributes do not describe an op.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum AttributeError {
    #[error("there is no op named '{0}'")]
    UnknownOp(String),
    #[error("the attribute '{0}' is missing")]
    Missing(&'static str),
    #[error(
        "the attribute '{0}' has a value that it cannot take, or that the resolver does not know"
    )]
    Malformed(&'static str),
    #[error("the attribute '{0}' is unknown or repeated")]
    Unexpected(String),
    #[error(
        "the resolver does not know the extension op {identity:?} with parameters {parameters:?}"
    )]
    UnknownExtension { identity: String, parameters: String },
}

/// Named values, each of which must be taken exactly once.
pub(crate) struct Record<'a> {
    remaining: Vec<&'a (String, Attribute)>,
    resolver: &'a dyn Resolver,
}

impl<'a> Record<'a> {
    pub(crate) fn new(fields: &'a [(String, Attribute)], resolver: &'a dyn Resolver) -> Self {
        Self { remaining: fields.iter().collect(), resolver }
    }

    pub(crate) fn take<T: Field>(&mut self, name: &'static str) -> Result<T, AttributeError> {
        let position = self.remaining.iter().position(|field| field.0 == name);
        let (_, value) = self.remaining.remove(position.ok_or(AttributeError::Missing(name))?);
        T::from_attribute(value, self.resolver).ok_or(AttributeError::Malformed(name))
    }

    pub(crate) fn take_optional<T: Field>(
        &mut self,
        name: &'static str,
    ) -> Result<Option<T>, AttributeError> {
        self.remaining.iter().any(|field| field.0 == name).then(|| self.take(name)).transpose()
    }

    pub(crate) fn take_extension(&mut self) -> Result<ExtensionOp, AttributeError> {
        let identity: String = self.take("identity")?;
        let parameters: String = self.take("parameters")?;
        let found =
            self.resolver.extension(&identity, &parameters).filter(|op| op.identity() == identity);
        found.ok_or(AttributeError::UnknownExtension { identity, parameters })
    }

    pub(crate) fn finish(self) -> Result<(), AttributeError> {
        let Some((name, _)) = self.remaining.first() else { return Ok(()) };
        Err(AttributeError::Unexpected(name.clone()))
    }
}

impl ExtensionOp {
    pub(crate) fn attributes(&self) -> Vec<(String, Attribute)> {
        let identity = Attribute::Text(self.identity().into());
        let parameters = Attribute::Text(self.parameters());
        vec![("identity".into(), identity), ("parameters".into(), parameters)]
    }
}

/// A type that ops have fields of.
pub(crate) trait Field: Sized {
    fn to_attribute(&self) -> Attribute;
    fn from_attribute(attribute: &Attribute, resolver: &dyn Resolver) -> Option<Self>;

    fn sizes(&self) -> impl Iterator<Item = &DimExpr> {
        std::iter::empty()
    }

    fn sizes_mut(&mut self) -> impl Iterator<Item = &mut DimExpr> {
        std::iter::empty()
    }
}

impl Field for DimExpr {
    fn to_attribute(&self) -> Attribute {
        Attribute::Size(self.clone())
    }

    fn from_attribute(attribute: &Attribute, _: &dyn Resolver) -> Option<Self> {
        if let Attribute::Size(size) = attribute { Some(size.clone()) } else { None }
    }

    fn sizes(&self) -> impl Iterator<Item = &DimExpr> {
        std::iter::once(self)
    }

    fn sizes_mut(&mut self) -> impl Iterator<Item = &mut DimExpr> {
        std::iter::once(self)
    }
}

impl Field for String {
    fn to_attribute(&self) -> Attribute {
        Attribute::Text(self.clone())
    }

    fn from_attribute(attribute: &Attribute, _: &dyn Resolver) -> Option<Self> {
        if let Attribute::Text(text) = attribute { Some(text.clone()) } else { None }
    }
}

impl<T: Field> Field for Vec<T> {
    fn to_attribute(&self) -> Attribute {
        Attribute::List(self.iter().map(T::to_attribute).collect())
    }

    fn from_attribute(attribute: &Attribute, resolver: &dyn Resolver) -> Option<Self> {
        let Attribute::List(items) = attribute else { return None };
        items.iter().map(|item| T::from_attribute(item, resolver)).collect()
    }

    fn sizes(&self) -> impl Iterator<Item = &DimExpr> {
        self.iter().flat_map(T::sizes)
    }

    fn sizes_mut(&mut self) -> impl Iterator<Item = &mut DimExpr> {
        self.iter_mut().flat_map(T::sizes_mut)
    }
}

impl Field for Window {
    fn to_attribute(&self) -> Attribute {
        Attribute::Record(vec![
            ("count".into(), self.count.to_attribute()),
            ("padding".into(), self.padding.to_attribute()),
            ("stride".into(), self.stride.to_attribute()),
            ("dilation".into(), self.dilation.to_attribute()),
            ("image_dilation".into(), self.image_dilation.to_attribute()),
        ])
    }

    fn from_attribute(attribute: &Attribute, resolver: &dyn Resolver) -> Option<Self> {
        let Attribute::Record(fields) = attribute else { return None };
        let mut record = Record::new(fields, resolver);
        let window = Self {
            count: record.take("count").ok()?,
            padding: record.take("padding").ok()?,
            stride: record.take("stride").ok()?,
            dilation: record.take("dilation").ok()?,
            image_dilation: record.take("image_dilation").ok()?,
        };
        record.finish().ok().map(|()| window)
    }

    fn sizes(&self) -> impl Iterator<Item = &DimExpr> {
        [&self.count, &self.padding].into_iter()
    }

    fn sizes_mut(&mut self) -> impl Iterator<Item = &mut DimExpr> {
        [&mut self.count, &mut self.padding].into_iter()
    }
}

/// Implements [`Field`] through another type that has it.
macro_rules! field_as {
    ($($Type:ty as $Stored:ty: |$value:ident| $store:expr, |$stored:ident, $resolver:pat_param| $load:expr;)+) => {$(
        impl Field for $Type {
            fn to_attribute(&self) -> Attribute {
                let $value = self;
                <$Stored>::to_attribute(&$store)
            }

            fn from_attribute(attribute: &Attribute, resolver: &dyn Resolver) -> Option<Self> {
                let ($stored, $resolver) = (<$Stored>::from_attribute(attribute, resolver)?, resolver);
                $load
            }
        }
    )+};
}

const CUSTOM: &str = "custom:";

field_as! {
    i64 as DimExpr: |value| (*value).into(), |size, _| size.as_constant();
    usize as DimExpr: |value| (*value).into(), |size, _| size.as_constant()?.try_into().ok();
    [usize; 2] as Vec<usize>: |pair| pair.to_vec(), |items, _| items.try_into().ok();
    [usize; 3] as Vec<usize>: |triple| triple.to_vec(), |items, _| items.try_into().ok();
    TiledVector as Arc<TiledVector>: |vector| Arc::new(vector.clone()), |shared, _| Arc::into_inner(shared);
    DType as String:
        |dtype| format!("{}{dtype}", if dtype.kind() == Kind::Custom { CUSTOM } else { "" }),
        |text, resolver| text.strip_prefix(CUSTOM).map_or(DType::from_name(&text), |name| resolver.custom_dtype(name));
    Scalar as String: |value| scalar_text(*value), |text, _| parse_scalar(&text);
}

/// Implements [`Field`] for enums whose variants are written as words.
macro_rules! words {
    ($($Enum:ident { $($Variant:ident $word:literal),+ })+) => {
        field_as! {$(
            $Enum as String:
                |value| String::from(match value { $($Enum::$Variant => $word),+ }),
                |text, _| match text.as_str() { $($word => Some($Enum::$Variant),)+ _ => None };
        )+}
    };
}

words! {
    Direction { Ascending "ascending", Descending "descending" }
    Order { RowMajor "row_major", ColumnMajor "column_major" }
    Mode { Forward "forward", Reverse "reverse" }
    Triangular { Lower "lower", Upper "upper", UnitLower "unit_lower", UnitUpper "unit_upper" }
    FourierScale { One "1", OverRoot "1/sqrt(n)", OverLength "1/n" }
    VectorUse { Unknown "unknown", Single "single", Invariant "invariant" }
    TrackMasks { None "none", Kept "kept", Coupled "coupled", Leading "leading", LeadingKept "leading_kept" }
    Basis { Orthonormal "orthonormal", Oblique "oblique", Completion "completion" }
}

/// Text from which [`parse_scalar`] recovers every bit.
fn scalar_text(value: Scalar) -> String {
    let real =
        |x: f64| if x.is_nan() { format!("nan:{:016x}", x.to_bits()) } else { format!("{x:?}") };
    match value {
        Scalar::Real(x) => real(x),
        Scalar::Complex(z) => format!("{}, {}", real(z.re), real(z.im)),
        exact => exact.to_string(),
    }
}

fn parse_scalar(text: &str) -> Option<Scalar> {
    let real = |text: &str| match text.trim().strip_prefix("nan:") {
        Some(bits) => u64::from_str_radix(bits, 16).ok().map(f64::from_bits),
        None => text.trim().parse().ok(),
    };
    if let Some((re, im)) = text.split_once(',') {
        return Some(Scalar::Complex(Complex64::new(real(re)?, real(im)?)));
    }
    let exact = text.parse().map(Scalar::Bool).ok().or_else(|| text.parse().map(Scalar::Int).ok());
    exact.or_else(|| real(text).map(Scalar::Real))
}

/// Implements [`Field`] for a shared struct, as a record of its parts.
macro_rules! record {
    ($($Type:ty: |$value:ident| { $($part:ident: $get:expr),+ } => $build:expr;)+) => {$(
        impl Field for Arc<$Type> {
            fn to_attribute(&self) -> Attribute {
                let $value = self;
                Attribute::Record(vec![$((stringify!($part).into(), $get.to_attribute())),+])
            }

            fn from_attribute(attribute: &Attribute, resolver: &dyn Resolver) -> Option<Self> {
                let Attribute::Record(fields) = attribute else { return None };
                let mut record = Record::new(fields, resolver);
                $(let $part = record.take(stringify!($part)).ok()?;)+
                record.finish().ok().and($build).map(Arc::new)
            }
        }
    )+};
}

record! {
    DotAxes: |axes| { batch: axes.batch, contracted: axes.contracted } => Some(DotAxes { batch, contracted });
    IndexAxes: |axes| { window: axes.window, collapsed: axes.collapsed, batch: axes.batch, indexed: axes.indexed }
        => Some(IndexAxes { window, collapsed, batch, indexed });
    EinsumDerivative: |op| { equation: op.equation, directions: op.directions, wanted: op.wanted }
        => Some(EinsumDerivative { equation, directions, wanted });
    TiledVector: |vector| { len: vector.len, rows: vector.rows, columns: vector.columns } => Some(TiledVector { len, rows, columns });
    CopyGroup: |group| { from: group.vectors()[0], to: group.vectors()[1], blocks: group.rows() }
        => CopyGroup::from_rows([from, to], blocks);
    ProductGroup: |group| { sizes: ProductGroup::sizes(group).to_vec(), left: group.orders()[0], right: group.orders()[1] }
        => ProductGroup::new(sizes, [left, right]).ok();
    MatrixGroup: |group| { shapes: group.shapes().to_vec() } => MatrixGroup::new(shapes).ok();
}
