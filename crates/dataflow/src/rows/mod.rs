//! Rows in bulk: [`Rows`] while they are written, [`Chunk`] once they are shared.

mod keys;
mod mapped;
mod packed;
mod sort;
mod stamp;

use std::ops::Deref;
use std::sync::Arc;

use freshet_data::{Datum, Packer};
pub use keys::{Key, add_sorted, by_key, next_ints, packed_ints};
pub use mapped::{Mapped, map_file};
pub use packed::{Entry, Packed, Row};
use serde::{Deserialize, Serialize};
pub use sort::{by_hash, in_position_order};
pub use stamp::{Stamp, Stamps};

/// Large enough to spread the cost of a message, and small enough to stay in the cache.
const CHUNK_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct Rows {
    pub packed: Packed,
    pub stamps: Stamps,
}

/// Immutable rows, cheap to clone.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Chunk {
    pub packed: Arc<Packed>,
    pub stamps: Arc<Stamps>,
    /// On a source's rows, the relation's fields that they hold, in order.
    pub decoded: Option<Arc<[usize]>>,
}

impl Rows {
    pub fn with_capacity(rows: usize, bytes: usize, stamped: bool) -> Self {
        let mut stamps = Stamps::default();
        stamps.reserve(if stamped { rows } else { 0 });
        Self { packed: Packed::with_capacity(rows, bytes), stamps }
    }

    /// With room for `factor` times as much as the parts hold. Room that is not used is never
    /// touched, and so costs no memory; growing step by step would copy and touch it all twice.
    pub fn with_room_for(parts: &[Rows], factor: usize) -> Self {
        let total = |measure: fn(&Packed) -> usize| {
            factor * parts.iter().map(|part| measure(&part.packed)).sum::<usize>()
        };
        Self::with_capacity(
            total(Packed::len),
            total(Packed::byte_len),
            parts.iter().any(|part| !part.stamps.is_empty()),
        )
    }

    pub fn append(&mut self, packed: &Packed, stamps: &Stamps) {
        self.stamps.append(self.len(), stamps);
        self.packed.extend_from(packed, 0..packed.len());
    }

    pub fn len(&self) -> usize {
        self.packed.len()
    }

    pub fn is_empty(&self) -> bool {
        self.packed.is_empty()
    }

    /// Whether it is time to send the rows on.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.packed.size() + self.stamps.size() >= CHUNK_BYTES
    }

    /// Stamps the last row.
    #[inline]
    pub fn stamp(&mut self, stamp: &Stamp, headers: &[u8]) {
        self.stamps.set(self.packed.len() - 1, stamp, headers);
    }

    /// Stamps the last `count` rows alike.
    #[inline]
    pub fn stamp_last(&mut self, count: usize, stamp: &Stamp, headers: &[u8]) {
        for index in self.len() - count..self.len() {
            self.stamps.set(index, stamp, headers);
        }
    }

    /// Ends the row that was written to the buffer, which has no key.
    #[inline]
    pub fn seal(&mut self, diff: i64, stamp: &Stamp, headers: &[u8]) {
        self.packed.seal(0, 0, diff);
        self.stamp(stamp, headers);
    }

    #[inline]
    pub fn push(&mut self, row: &[Datum<'_>], diff: i64, stamp: &Stamp, headers: &[u8]) {
        Packer::row(self.packed.buffer()).extend(row.iter().copied());
        self.seal(diff, stamp, headers);
    }

    /// Adds a row that is two packed ones side by side.
    #[inline]
    pub fn push_joined(&mut self, parts: [&[u8]; 2], diff: i64, stamp: &Stamp, headers: &[u8]) {
        parts.iter().for_each(|part| self.packed.buffer().extend_from_slice(part));
        self.seal(diff, stamp, headers);
    }

    /// Gives the last row the stamp of another, if that has one.
    #[inline]
    pub fn stamp_as(&mut self, stamps: &Stamps, index: usize) {
        if !stamps.is_empty() {
            self.stamp(stamps.get(index), stamps.headers(index));
        }
    }

    pub fn concat(chunks: Vec<Chunk>) -> Self {
        let length = chunks.iter().map(|chunk| chunk.len()).sum();
        let bytes = chunks.iter().map(|chunk| chunk.byte_len()).sum();
        let stamped = chunks.iter().any(|chunk| !chunk.stamps.is_empty());
        let mut rows = Self::with_capacity(length, bytes, stamped);
        chunks.iter().for_each(|chunk| rows.append(chunk, &chunk.stamps));
        rows
    }

    /// Takes the rows, and leaves room for as many again if they filled a chunk.
    pub fn take(&mut self) -> Rows {
        let mut next = Rows::default();
        if self.is_full() && self.packed.size() < 2 * CHUNK_BYTES {
            let roomy = |length: usize| length + length / 8;
            next.packed = Packed::with_capacity(roomy(self.len()), roomy(self.packed.byte_len()));
            next.stamps.reserve(if self.stamps.is_empty() { 0 } else { roomy(self.len()) });
        }
        std::mem::replace(self, next)
    }
}

impl From<Rows> for Chunk {
    fn from(rows: Rows) -> Self {
        Self { packed: Arc::new(rows.packed), stamps: Arc::new(rows.stamps), decoded: None }
    }
}

impl Deref for Chunk {
    type Target = Packed;

    #[inline]
    fn deref(&self) -> &Packed {
        &self.packed
    }
}

impl Chunk {
    pub fn size(&self) -> usize {
        self.packed.size() + self.stamps.size()
    }

    /// A copy of some of the rows, in the given order.
    pub fn pick(&self, indices: impl Iterator<Item = usize>) -> Chunk {
        let mut rows = Rows::default();
        for index in indices {
            rows.packed.push(self.get(index));
            rows.stamp_as(&self.stamps, index);
        }
        Chunk { decoded: self.decoded.clone(), ..rows.into() }
    }
}
