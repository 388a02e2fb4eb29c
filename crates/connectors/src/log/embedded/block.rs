//! Blocks: checksummed runs of records, the unit in which segments are written and read.

use crate::log::Record;
use crate::log::field::{put_bytes, take, take_bytes};

/// A checksum of all that follows it, the length of the records, and the base offset.
const HEADER_BYTES: usize = 16;
const TARGET_BYTES: usize = 64 << 10;

/// A block being built. Records are numbered from a base that is given only when it is sealed.
pub struct Block {
    pub bytes: Vec<u8>,
    /// How many offsets the block covers.
    pub span: u32,
    pub max_timestamp: i64,
}

impl Default for Block {
    fn default() -> Self {
        Self { bytes: vec![0; HEADER_BYTES], span: 0, max_timestamp: i64::MIN }
    }
}

impl Block {
    /// Adds a record at `delta` from the base, which must be at least `span` and not the maximum.
    pub fn push(&mut self, delta: u32, record: &Record) {
        self.bytes.extend_from_slice(&delta.to_le_bytes());
        self.bytes.extend_from_slice(&record.timestamp.to_le_bytes());
        put_bytes(&mut self.bytes, record.key);
        put_bytes(&mut self.bytes, record.value);
        put_bytes(&mut self.bytes, Some(record.headers));
        self.span = delta + 1;
        self.max_timestamp = self.max_timestamp.max(record.timestamp);
    }

    pub fn is_full(&self) -> bool {
        self.bytes.len() >= TARGET_BYTES
    }

    /// Fills in the header, and gives the bytes to store.
    pub fn seal(&mut self, base: u64) -> &[u8] {
        let length = (self.bytes.len() - HEADER_BYTES) as u32;
        self.bytes[4..8].copy_from_slice(&length.to_le_bytes());
        self.bytes[8..HEADER_BYTES].copy_from_slice(&base.to_le_bytes());
        let checksum = crc32fast::hash(&self.bytes[4..]);
        self.bytes[..4].copy_from_slice(&checksum.to_le_bytes());
        &self.bytes
    }
}

/// A stored block.
pub struct Sealed<'a> {
    pub base: u64,
    pub records: &'a [u8],
    /// The length of the header and the records.
    pub length: usize,
    pub is_intact: bool,
}

/// The block at the front of `bytes`, if all of it is there.
pub fn first(bytes: &[u8]) -> Option<Sealed<'_>> {
    let mut rest = bytes;
    let checksum = u32::from_le_bytes(take(&mut rest)?);
    let records_length = u32::from_le_bytes(take(&mut rest)?) as usize;
    let base = u64::from_le_bytes(take(&mut rest)?);
    let records = rest.get(..records_length)?;
    let length = HEADER_BYTES + records_length;
    let is_intact = crc32fast::hash(&bytes[4..length]) == checksum;
    Some(Sealed { base, records, length, is_intact })
}

/// Takes the next of a block's records.
pub fn take_record<'a>(records: &mut &'a [u8], base: u64) -> Option<Record<'a>> {
    let offset = base.checked_add(u32::from_le_bytes(take(records)?).into())?;
    let timestamp = i64::from_le_bytes(take(records)?);
    let key = take_bytes(records)?;
    let value = take_bytes(records)?;
    let headers = take_bytes(records)??;
    Some(Record { key, value, timestamp, offset, headers })
}
