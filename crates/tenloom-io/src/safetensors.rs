//! The safetensors format: the length of a JSON header, that header, then all arrays' elements.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fmt;
use std::io::{Read, Write};

use serde_core::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tenloom_tensor::{DType, Layout, Tensor};

use crate::elements::{self, Endian, Stored};
use crate::{Format, Problem};

pub(crate) const METADATA: &str = "__metadata__";
/// The metadata of a file whose header has the order of the arrays, since aligning them moved their data.
const IN_HEADER_ORDER: &str = r#"{"tenloom.order":"header"}"#;

/// The format's own limit.
const LONGEST_HEADER: u64 = 100_000_000;
/// The most bytes of one array's entry in the header.
const LONGEST_ENTRY: usize = 1 << 20;
const MOST_ARRAYS: usize = 1 << 19;

const DTYPES: [(&str, DType); 14] = [
    ("BOOL", DType::Bool),
    ("I8", DType::I8),
    ("I16", DType::I16),
    ("I32", DType::I32),
    ("I64", DType::I64),
    ("U8", DType::U8),
    ("U16", DType::U16),
    ("U32", DType::U32),
    ("U64", DType::U64),
    ("F16", DType::F16),
    ("BF16", DType::BF16),
    ("F32", DType::F32),
    ("F64", DType::F64),
    ("C64", DType::Complex32),
];

/// The format has no magic string, but its header opens at byte 8.
pub(crate) fn may_start_with(bytes: &[u8]) -> bool {
    matches!(bytes, [_, _, _, _, 0, 0, 0, 0, b'{', ..])
}

/// One array of the header.
pub(crate) struct Record {
    pub name: String,
    /// The position of the array's first byte in the file.
    pub offset: u64,
    bytes: u64,
    dtype: String,
    shape: Vec<usize>,
}

impl Record {
    /// Reads one entry. The record's offset still counts from the start of the data, not of the file.
    fn parse(name: String, text: &str) -> Result<Self, String> {
        if text.len() > LONGEST_ENTRY {
            return Err(format!("the entry of {name:?} has more than {LONGEST_ENTRY} bytes"));
        }
        let fields: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
        let wrong = |field: &str, needed: &str| format!("\"{field}\" of {name:?} must be {needed}");
        let dtype = fields["dtype"].as_str().ok_or_else(|| wrong("dtype", "a string"))?.into();
        let shape = sizes(&fields["shape"]).ok_or_else(|| wrong("shape", "a list of sizes"))?;
        match sizes(&fields["data_offsets"]).as_deref() {
            Some(&[start, end]) if start <= end => {
                Ok(Self { name, offset: start as u64, bytes: (end - start) as u64, dtype, shape })
            }
            _ => Err(wrong("data_offsets", "a start and an end")),
        }
    }

    pub(crate) fn stored(&self) -> Result<Stored, Problem> {
        let Some(&(_, dtype)) = DTYPES.iter().find(|(name, _)| *name == self.dtype) else {
            let kind = if self.dtype.starts_with('F') { "narrow float" } else { "such" };
            let descriptor = format!("{:?}", self.dtype);
            return Err(Problem::UnsupportedDType { kind, descriptor });
        };
        let stored = Stored {
            dtype,
            layout: Layout::row_major(&self.shape)?,
            endian: Endian::Little,
            raw_descriptor: None,
        };
        match stored.bytes()? {
            needed if needed == self.bytes => Ok(stored),
            needed => Err(Problem::Header(format!(
                "{dtype}{:?} takes {needed} bytes, but its offsets span {}",
                self.shape, self.bytes
            ))),
        }
    }
}

/// The arrays of a file of `size` bytes, in the order of their data unless the metadata says otherwise.
pub(crate) fn read_header(source: &mut dyn Read, size: u64) -> Result<Vec<Record>, Problem> {
    let mut length = [0; 8];
    source.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    let data_start = length.saturating_add(8);
    Problem::check_fits("the header", data_start, size)?;
    if length > LONGEST_HEADER {
        return Err(Problem::Header(format!("it has {length} bytes, more than {LONGEST_HEADER}")));
    }
    let mut text = Vec::new();
    source.take(length).read_to_end(&mut text)?;
    let mut json = serde_json::Deserializer::from_slice(&text);
    let parsed = json.deserialize_map(Records).and_then(|records| json.end().map(|()| records));
    let (mut records, order) = parsed.map_err(|error| Problem::Header(error.to_string()))?;
    for record in &mut records {
        Problem::check_fits("the data", record.offset + record.bytes, size - data_start)?;
        record.offset += data_start;
    }
    let mut names = HashSet::new();
    if let Some(second) = records.iter().find(|record| !names.insert(&record.name)) {
        return Err(Problem::Header(format!("two arrays are named {:?}", second.name)));
    }
    let range = |record: &Record| (record.offset, record.bytes);
    let mut by_data = Vec::from_iter(&records);
    by_data.sort_by_key(|record| range(record));
    // Shared bytes would let a small file ask for any amount of memory.
    let overlap = |pair: &&[&Record]| pair[0].offset + pair[0].bytes > pair[1].offset;
    if let Some(pair) = by_data.windows(2).find(overlap) {
        return Err(Problem::Header(format!("{:?} and {:?} overlap", pair[0].name, pair[1].name)));
    }
    if order == ArrayOrder::Data {
        records.sort_by_key(range);
    }
    Ok(records)
}

/// Which part of a file gives the order of its arrays.
#[derive(PartialEq)]
enum ArrayOrder {
    Data,
    Header,
}

/// Reads an entry at a time, since a tree of the whole header can take a hundred times its bytes.
struct Records;

impl<'t> Visitor<'t> for Records {
    type Value = (Vec<Record>, ArrayOrder);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'t>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let (mut records, mut order) = (Vec::new(), ArrayOrder::Data);
        while let Some((name, fields)) = entries.next_entry::<String, &RawValue>()? {
            if name != METADATA {
                check_count(records.len() + 1).map_err(A::Error::custom)?;
                records.push(Record::parse(name, fields.get()).map_err(A::Error::custom)?);
            } else if fields.get() == IN_HEADER_ORDER {
                order = ArrayOrder::Header;
            }
        }
        Ok((records, order))
    }
}

fn check_count(arrays: usize) -> Result<(), String> {
    let fits = arrays <= MOST_ARRAYS;
    if fits { Ok(()) } else { Err(format!("it has more than {MOST_ARRAYS} arrays")) }
}

fn sizes(list: &Value) -> Option<Vec<usize>> {
    list.as_array()?.iter().map(|size| size.as_u64()?.try_into().ok()).collect()
}

/// The widest elements go first. That aligns every array without gaps, which the format forbids, so
/// that a reader can map the file and use the arrays in place.
pub(crate) fn write(arrays: &[(&str, &Tensor)], sink: &mut dyn Write) -> Result<(), Problem> {
    check_count(arrays.len()).map_err(Problem::Header)?;
    let mut by_width = Vec::from_iter(0..arrays.len());
    by_width.sort_by_key(|&index| Reverse(arrays[index].1.dtype().size()));
    let (mut entries, mut end) = (vec![String::new(); arrays.len()], 0_usize);
    for &index in &by_width {
        let (name, tensor) = arrays[index];
        let dtype = tensor.dtype();
        let known = DTYPES.iter().find(|(_, known)| *known == dtype);
        let (code, _) = known.ok_or(Problem::Unstorable { format: Format::Safetensors, dtype })?;
        let start = end;
        end = end.saturating_add(Layout::row_major(tensor.shape())?.byte_span(dtype)?);
        let fields =
            json!({ "dtype": code, "shape": tensor.shape(), "data_offsets": [start, end] });
        entries[index] = format!("{}:{fields}", json!(name));
    }
    if !by_width.is_sorted() {
        entries.insert(0, format!("{}:{IN_HEADER_ORDER}", json!(METADATA)));
    }
    let mut text = format!("{{{}}}", entries.join(",")).into_bytes();
    text.resize(text.len().next_multiple_of(8), b' ');
    sink.write_all(&(text.len() as u64).to_le_bytes())?;
    sink.write_all(&text)?;
    by_width.into_iter().try_for_each(|index| elements::write(arrays[index].1, sink))
}
