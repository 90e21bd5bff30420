//! The numbers that a tile's kernel loads and stores.
//!
//! A *field* is a port, or one part of a complex port. Fields that alternate in memory with no gaps form a *record*, as
//! the coordinates of points do, and are moved together in whole vectors.

use smallvec::{SmallVec, smallvec};
use tenloom_tensor::DType;

use super::Port;
use crate::codegen::assembler::Address;
use crate::codegen::block::{Block, Value};
use crate::codegen::memory::{Lanes, Run};

/// With more fields, shuffling a record takes longer than moving its lanes one by one.
const LONGEST_RECORD: usize = 4;

#[derive(Clone, Debug)]
struct Field {
    is_written: bool,
    stream: usize,
    offset: i32,
    dtype: DType,
    /// The fields of its record in their order, or itself alone.
    record: SmallVec<[usize; LONGEST_RECORD]>,
}

#[derive(Debug)]
pub(super) struct Fields {
    fields: Vec<Field>,
    /// Of each stream.
    strides: Vec<i32>,
}

impl Fields {
    pub(super) fn new(strides: &[i32]) -> Self {
        Self { fields: Vec::new(), strides: strides.into() }
    }

    pub(super) fn len(&self) -> usize {
        self.fields.len()
    }

    pub(super) fn add_read(&mut self, Port { stream, offset, dtype }: Port, part: usize) -> usize {
        let (number, dtype) = (self.fields.len(), dtype.real());
        let offset = offset + (part * dtype.size()) as i32;
        self.fields.push(Field {
            is_written: false,
            stream,
            offset,
            dtype,
            record: smallvec![number],
        });
        number
    }

    pub(super) fn add_written(&mut self, port: Port, part: usize) -> usize {
        let number = self.add_read(port, part);
        self.fields[number].is_written = true;
        number
    }

    pub(super) fn is_uniform(&self, field: usize) -> bool {
        self.strides[self.fields[field].stream] == 0
    }

    pub(super) fn find_records(&mut self) {
        let mut sorted = Vec::from_iter(0..self.fields.len());
        let place = |field: &Field| (field.is_written, field.stream, field.offset);
        sorted.sort_by_key(|&field| place(&self.fields[field]));
        let mut rest = &sorted[..];
        while let Some(&first) = rest.first() {
            let Field { is_written, stream, offset, dtype, .. } = self.fields[first];
            let size = dtype.size() as i32;
            let follows = |(&field, position): (&usize, i32)| {
                let field = &self.fields[field];
                field.dtype == dtype
                    && place(field) == (is_written, stream, offset + position * size)
            };
            let count = (2..=LONGEST_RECORD.min(rest.len())).find(|&count| {
                self.strides[stream] == count as i32 * size
                    && rest[..count].iter().zip(0..).all(follows)
            });
            let record;
            (record, rest) = rest.split_at(count.unwrap_or(1));
            record.iter().for_each(|&field| self.fields[field].record = record.into());
        }
    }

    /// The run of a record's first field, from this index of a group on.
    fn run(&self, record: &[usize], index: usize, address: impl Fn(usize, i32) -> Address) -> Run {
        let Field { stream, offset, dtype, .. } = self.fields[record[0]];
        let stride = self.strides[stream] as isize;
        Run { first: address(stream, offset).plus(index as isize * stride), stride, dtype }
    }

    /// `values` holds the fields of this vector that have been loaded. `address` gives that of an offset in a stream.
    pub(super) fn load(
        &self,
        block: &mut Block,
        field: usize,
        (index, lanes): (usize, Lanes),
        values: &mut [Option<Value>],
        address: impl Fn(usize, i32) -> Address,
    ) -> Value {
        let record = &self.fields[field].record;
        if values[field].is_none() {
            let run = self.run(record, index, address);
            let loaded = block.load_interleaved(run, record.len(), lanes);
            record.iter().zip(loaded).for_each(|(&member, value)| values[member] = Some(value));
        }
        values[field].expect("a field is in its own record")
    }

    /// Stores a field's record, once `values` holds all of it.
    pub(super) fn store(
        &self,
        block: &mut Block,
        field: usize,
        (index, lanes): (usize, Lanes),
        values: &[Option<Value>],
        address: impl Fn(usize, i32) -> Address,
    ) {
        let record = &self.fields[field].record;
        if let Some(all) =
            record.iter().map(|&member| values[member]).collect::<Option<SmallVec<[_; 4]>>>()
        {
            block.store_interleaved(self.run(record, index, address), lanes, &all);
        }
    }
}
