//! What a row carries beside its columns.

use freshet_data::Position;
use serde::{Deserialize, Serialize};

/// A stream row's place in time and order or, on a table's change, those of its cause.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub position: Position,
    /// The row's event time. In a table it is part of the row: a retraction repeats it.
    pub time: i64,
    /// The watermark as it stood at this position.
    pub watermark: i64,
    /// The event time of the record that changed a table's row, which may have been a deletion.
    pub changed_at: i64,
}

impl Stamp {
    /// The stamp of a row that no one record stands behind.
    pub const NONE: Self =
        Self { position: Position::MIN, time: i64::MIN, watermark: i64::MIN, changed_at: i64::MIN };

    /// The time of the record that a change is written as.
    pub fn record_time(&self) -> i64 {
        self.time.max(self.changed_at)
    }
}

/// The stamps and packed record headers of some rows. Rows past the end of a list have none.
#[derive(Default, Serialize, Deserialize)]
pub struct Stamps {
    stamps: Vec<Stamp>,
    header_ends: Vec<usize>,
    #[serde(with = "serde_bytes")]
    headers: Vec<u8>,
}

impl Stamps {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.stamps.is_empty()
    }

    #[inline]
    pub fn size(&self) -> usize {
        size_of_val(self.stamps.as_slice()) + self.headers.len()
    }

    pub fn reserve(&mut self, rows: usize) {
        self.stamps.reserve(rows);
    }

    #[inline]
    pub fn get(&self, index: usize) -> &Stamp {
        self.stamps.get(index).unwrap_or(&Stamp::NONE)
    }

    pub fn as_mut_slice(&mut self) -> &mut [Stamp] {
        &mut self.stamps
    }

    #[inline]
    pub fn headers(&self, index: usize) -> &[u8] {
        let Some(&end) = self.header_ends.get(index) else { return &[] };
        &self.headers[index.checked_sub(1).map_or(0, |before| self.header_ends[before])..end]
    }

    /// Stamps a row past all that have been stamped.
    #[inline]
    pub fn set(&mut self, index: usize, stamp: &Stamp, headers: &[u8]) {
        if self.stamps.len() < index {
            self.stamps.resize(index, Stamp::NONE);
        }
        self.stamps.push(*stamp);
        if !headers.is_empty() {
            self.header_ends.resize(index, self.headers.len());
            self.headers.extend_from_slice(headers);
            self.header_ends.push(self.headers.len());
        }
    }

    /// Stamps the rows from `start` on as `other` does its own.
    pub fn append(&mut self, start: usize, other: &Stamps) {
        if other.headers.is_empty() && self.stamps.len() == start {
            return self.stamps.extend_from_slice(&other.stamps);
        }
        for (index, stamp) in other.stamps.iter().enumerate() {
            self.set(start + index, stamp, other.headers(index));
        }
    }
}
