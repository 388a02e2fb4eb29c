//! Rows laid end to end in one buffer: the body of every message and of every trace batch.

use std::cmp::Ordering;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use freshet_data::{compare_bytes, same_bytes};
use serde::{Deserialize, Serialize, Serializer};

use super::Mapped;

/// It is stored as it is in memory.
#[derive(Clone, Copy, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Entry {
    /// The row starts where the one before it ends.
    end: u64,
    pub hash: u32,
    key_len: u32,
    diff: i64,
}

impl Entry {
    /// For a row that has moved this far in its buffer.
    #[inline]
    pub fn moved_by(self, bytes: u64) -> Self {
        Self { end: self.end.wrapping_add(bytes), ..self }
    }
}

#[derive(Default, Deserialize)]
pub struct Packed {
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    /// If it is set the rows are there, and no more can be added.
    #[serde(skip)]
    mapped: Option<Box<Mapped>>,
}

impl Serialize for Packed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (serde_bytes::Bytes::new(self.bytes()), self.entries()).serialize(serializer)
    }
}

/// A packed key, which may be empty, and the packed values that follow it.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    /// The hash of the key.
    pub hash: u32,
    pub bytes: &'a [u8],
    pub key_len: usize,
    /// How many copies are added, or retracted. Zero marks a record with a null value.
    pub diff: i64,
}

impl<'a> Row<'a> {
    #[inline]
    pub fn key(&self) -> &'a [u8] {
        &self.bytes[..self.key_len]
    }

    #[inline]
    pub fn value(&self) -> &'a [u8] {
        &self.bytes[self.key_len..]
    }

    /// The order of a trace: by hash, then key, then value.
    #[inline]
    pub fn order(&self, other: &Row<'_>) -> Ordering {
        self.hash.cmp(&other.hash).then_with(|| compare_bytes(self.bytes, other.bytes))
    }
}

impl Packed {
    pub fn with_capacity(rows: usize, bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), entries: Vec::with_capacity(rows), mapped: None }
    }

    pub fn mapped(rows: Mapped) -> Self {
        Self { mapped: Some(Box::new(rows)), ..Self::default() }
    }

    pub fn is_mapped(&self) -> bool {
        self.mapped.is_some()
    }

    /// If the rows are in a file, has the first of these read from it in the background.
    pub fn prefetch(&self, rows: Range<usize>) {
        const MOST_BYTES: usize = 64 << 10;
        if let Some(mapped) = self.mapped.as_ref().filter(|_| !rows.is_empty()) {
            let start = self.start(rows.start);
            mapped.prefetch(start..self.start(rows.end).min(start + MOST_BYTES));
        }
    }

    /// The part of its [size](Self::size) that is not in a file.
    pub fn heap_size(&self) -> usize {
        if self.mapped.is_some() { 0 } else { self.size() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.entries().len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries().is_empty()
    }

    #[inline]
    pub fn byte_len(&self) -> usize {
        self.bytes().len()
    }

    /// All rows, end to end.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.mapped.as_ref().map_or(&self.bytes, |mapped| mapped.bytes())
    }

    /// The memory that the rows take.
    #[inline]
    pub fn size(&self) -> usize {
        self.bytes().len() + size_of_val(self.entries())
    }

    #[inline]
    pub fn entries(&self) -> &[Entry] {
        self.mapped.as_ref().map_or(&self.entries, |mapped| mapped.entries())
    }

    #[inline]
    fn start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.entries()[before].end as usize)
    }

    #[inline]
    pub fn get(&self, index: usize) -> Row<'_> {
        let (entries, bytes) = match &self.mapped {
            Some(mapped) => (mapped.entries(), mapped.bytes()),
            None => (&self.entries[..], &self.bytes[..]),
        };
        let Entry { end, hash, key_len, diff } = entries[index];
        let start = index.checked_sub(1).map_or(0, |before| entries[before].end);
        let bytes = &bytes[start as usize..end as usize];
        Row { hash, bytes, key_len: key_len as usize, diff }
    }

    /// The ranges of neighbouring rows that share a key.
    pub fn groups(&self) -> impl Iterator<Item = Range<usize>> {
        let mut start = 0;
        std::iter::from_fn(move || {
            let first = (start < self.len()).then(|| self.get(start))?;
            let same = |&index: &usize| {
                self.entries()[index].hash == first.hash
                    && same_bytes(self.get(index).key(), first.key())
            };
            let end = start + 1 + (start + 1..self.len()).take_while(same).count();
            Some(std::mem::replace(&mut start, end)..end)
        })
    }

    /// Where the next row is written, to be ended by [`seal`](Self::seal) or
    /// [`discard`](Self::discard).
    #[inline]
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    #[inline]
    pub fn seal(&mut self, hash: u32, key_len: usize, diff: i64) {
        let end = self.bytes.len() as u64;
        self.entries.push(Entry { end, hash, key_len: key_len as u32, diff });
    }

    /// What has been written to the buffer since the last row.
    #[inline]
    pub fn unsealed(&self) -> &[u8] {
        &self.bytes[self.start(self.len())..]
    }

    pub fn discard(&mut self) {
        self.bytes.truncate(self.start(self.len()));
    }

    #[inline]
    pub fn push(&mut self, row: Row<'_>) {
        self.bytes.extend_from_slice(row.bytes);
        self.seal(row.hash, row.key_len, row.diff);
    }

    #[inline]
    pub fn push_parts(&mut self, hash: u32, key: &[u8], value: &[u8], diff: i64) {
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
        self.seal(hash, key.len(), diff);
    }

    #[inline]
    pub fn extend_from(&mut self, other: &Packed, range: Range<usize>) {
        let (from, to) = (other.start(range.start), other.start(range.end));
        let shift = (self.bytes.len() as u64).wrapping_sub(from as u64);
        self.bytes.extend_from_slice(&other.bytes()[from..to]);
        self.entries.extend(other.entries()[range].iter().map(|entry| entry.moved_by(shift)));
    }

    pub fn negated(&self) -> Self {
        let negate = |entry: &Entry| Entry { diff: -entry.diff, ..*entry };
        Self {
            bytes: self.bytes().into(),
            entries: self.entries().iter().map(negate).collect(),
            mapped: None,
        }
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.entries.clear();
    }

    pub fn shrink_to_fit(&mut self) {
        self.bytes.shrink_to_fit();
        self.entries.shrink_to_fit();
    }
}
