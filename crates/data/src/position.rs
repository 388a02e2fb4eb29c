//! The order of stream rows.

use serde::{Deserialize, Serialize};

/// A row's place in the one order that every worker agrees on. Fields compare in turn.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Position {
    /// The highest event time in the row's partition, up to and including the row.
    pub high: i64,
    pub source: u32,
    pub partition: u32,
    /// The record's offset, or for a file that of its first byte.
    pub offset: u64,
    /// Tells apart the rows that one record gave rise to.
    pub sequence: u32,
}

impl Position {
    pub const MIN: Self = Self { high: i64::MIN, source: 0, partition: 0, offset: 0, sequence: 0 };
    pub const MAX: Self = Self {
        high: i64::MAX,
        source: u32::MAX,
        partition: u32::MAX,
        offset: u64::MAX,
        sequence: u32::MAX,
    };
}
