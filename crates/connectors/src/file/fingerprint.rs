//! Notices that a file no longer holds what was read from it.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{FileError, Input};

/// How much of each end is hashed. Stored fingerprints depend on it.
const END_BYTES: u64 = 4096;

/// Stands for the first `length` bytes of a file's text, by a hash of both their ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub length: u64,
    hash: u64,
}

impl Fingerprint {
    pub fn of(input: &Input, length: u64) -> Result<Self, FileError> {
        let (mut hash, mut buffer) = (0, Vec::new());
        for end in [0..length.min(END_BYTES), length.saturating_sub(END_BYTES)..length] {
            hash = xxh3_64_with_seed(input.read(end, &mut buffer)?, hash);
        }
        Ok(Self { length, hash })
    }

    /// Whether `input` still starts with those bytes. It may have grown.
    pub fn matches(self, input: &Input) -> Result<bool, FileError> {
        let (length, _) = input.extent(self.length, true)?;
        Ok(length >= self.length && Self::of(input, self.length)? == self)
    }
}
