//! NumPy's file of one array: a magic string, a version, a Python literal, then the elements.

mod literal;

use std::io::{Read, Write};

use tenloom_tensor::{DType, Kind, Layout, Order, Tensor};

use crate::elements::{self, Endian, Stored};
use crate::{Format, Problem};
use literal::Literal;

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";

/// Far more than the largest rank takes.
const LONGEST_HEADER: u64 = 1 << 20;
const ALIGNMENT: usize = 64;

/// Reads up to the elements, in a source of at most `size` bytes, and checks that they fit in it.
pub(crate) fn read_header(source: &mut dyn Read, size: u64) -> Result<Stored, Problem> {
    let mut remaining = size;
    let mut take = |count: u64| {
        Problem::check_fits("the header", (size - remaining).saturating_add(count), size)?;
        if count > LONGEST_HEADER {
            let why = format!("it has {count} bytes, more than {LONGEST_HEADER}");
            return Err(Problem::Header(why));
        }
        remaining -= count;
        let mut bytes = vec![0; count as usize];
        source.read_exact(&mut bytes).map(|()| bytes).map_err(Problem::from)
    };
    let start = take(8)?;
    let length = match start.strip_prefix(MAGIC) {
        Some([1, 0]) => take(2)?,
        Some([2 | 3, 0]) => take(4)?,
        Some(&[major, minor]) => return Err(Problem::Version { major, minor }),
        _ => return Err(Problem::UnknownFormat),
    };
    let text = take(length.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))?;
    let stored = interpret(&literal::parse(&text).map_err(Problem::Header)?)?;
    Problem::check_fits("the array", stored.bytes()?, remaining).map(|()| stored)
}

fn interpret(header: &Literal) -> Result<Stored, Problem> {
    let wrong = |key: &str, needed: &str| Problem::Header(format!("'{key}' must be {needed}"));
    let mut raw_descriptor = None;
    let (dtype, endian) = match header.get("descr") {
        Some(Literal::Text(descriptor)) if ["|V2", "<V2"].contains(&descriptor.as_str()) => {
            raw_descriptor = Some(format!("{descriptor:?}"));
            (DType::BF16, Endian::Little)
        }
        Some(Literal::Text(descriptor)) => parse_descriptor(descriptor)?,
        Some(Literal::Sequence(_) | Literal::Dictionary(_)) => {
            let descriptor = "with fields".into();
            return Err(Problem::UnsupportedDType { kind: "structured", descriptor });
        }
        _ => return Err(wrong("descr", "a string")),
    };
    let order = match header.get("fortran_order") {
        Some(Literal::Bool(true)) => Order::ColumnMajor,
        Some(Literal::Bool(false)) => Order::RowMajor,
        _ => return Err(wrong("fortran_order", "True or False")),
    };
    let extent = |item: &Literal| {
        if let Literal::Integer(n) = *item { usize::try_from(n).ok() } else { None }
    };
    let shape: Option<Vec<_>> = match header.get("shape") {
        Some(Literal::Sequence(items)) => items.iter().map(extent).collect(),
        _ => None,
    };
    let shape = shape.ok_or_else(|| wrong("shape", "a tuple of sizes"))?;
    Ok(Stored { dtype, layout: Layout::dense(&shape, order)?, endian, raw_descriptor })
}

const KINDS: [(char, Kind); 5] = [
    ('b', Kind::Bool),
    ('i', Kind::Signed),
    ('u', Kind::Unsigned),
    ('f', Kind::Float),
    ('c', Kind::Complex),
];

/// A descriptor is a byte order, a letter for the kind and a size: `<f8`.
fn parse_descriptor(descriptor: &str) -> Result<(DType, Endian), Problem> {
    let endian = match descriptor.chars().next() {
        Some('<') => Endian::Little,
        Some('>') => Endian::Big,
        _ => Endian::NATIVE,
    };
    let mut rest = descriptor.strip_prefix(['<', '>', '|', '=']).unwrap_or(descriptor).chars();
    let (letter, size) = (rest.next(), rest.as_str().parse().ok());
    let kind = KINDS.iter().find(|(code, _)| Some(*code) == letter);
    let dtype = kind.zip(size).and_then(|(&(_, kind), size)| DType::from_kind(kind, size));
    dtype.map(|dtype| (dtype, endian)).ok_or_else(|| {
        let kind = match (letter, size) {
            (Some('O'), _) => "object",
            (Some('U' | 'S' | 'a' | 'T'), _) => "string",
            (Some('M' | 'm'), _) => "date and time",
            (Some('V'), _) => "raw-byte",
            (Some('f'), Some(12 | 16)) | (Some('c'), Some(24 | 32)) => "long double",
            _ => "such",
        };
        Problem::UnsupportedDType { kind, descriptor: format!("{descriptor:?}") }
    })
}

/// A column-major tensor is stored in that order, as NumPy does.
pub(crate) fn write(tensor: &Tensor, sink: &mut dyn Write) -> Result<(), Problem> {
    let (dtype, layout) = (tensor.dtype(), tensor.layout());
    let kind = KINDS.iter().find(|(_, kind)| *kind == dtype.kind() && dtype != DType::BF16);
    let (letter, _) = kind.ok_or(Problem::Unstorable { format: Format::Npy, dtype })?;
    let is_fortran = layout.is_column_major() && !layout.is_row_major();
    let extents: Vec<_> = tensor.shape().iter().map(usize::to_string).collect();
    let text = format!(
        "{{'descr': '{}{letter}{}', 'fortran_order': {}, 'shape': ({}{}), }}",
        if dtype.size() == 1 { '|' } else { '<' },
        dtype.size(),
        if is_fortran { "True" } else { "False" },
        extents.join(", "),
        if extents.len() == 1 { "," } else { "" },
    );

    let (version, length_bytes) =
        if text.len() + ALIGNMENT <= u16::MAX.into() { (1, 2) } else { (2, 4) };
    let prefix = MAGIC.len() + 2 + length_bytes;
    let length = (prefix + text.len() + 1).next_multiple_of(ALIGNMENT) - prefix;
    if length as u64 > LONGEST_HEADER {
        return Err(Problem::Header(format!("{} axes are too many to store", tensor.rank())));
    }
    let padding = vec![b' '; length - text.len() - 1];
    let length = &length.to_le_bytes()[..length_bytes];
    sink.write_all(&[MAGIC, &[version, 0], length, text.as_bytes(), &padding, b"\n"].concat())?;
    if is_fortran {
        let reversed: Vec<_> = (0..tensor.rank()).rev().collect();
        return elements::write(&tensor.clone().permute(&reversed)?, sink);
    }
    elements::write(tensor, sink)
}
