//! Writing and scanning segment files: a version, then blocks.
//!
//! No file stays open between calls, so partitions do not use up file descriptors.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::{ControlFlow, Range};
use std::path::PathBuf;

use super::block::{self, Block};
use super::catalog::{Segment, Stage};
use super::store::Store;
use super::{damaged, failed_at};
use crate::log::{Record, Result};

const VERSION: &[u8] = b"freshet segment 1\n";
/// Bounds what a reader scans to find its start, and what retention keeps beyond its time.
const TARGET_BYTES: u64 = 16 << 20;
const READ_BYTES: u64 = 128 << 10;

impl Segment {
    pub fn is_full(&self) -> bool {
        self.bytes >= TARGET_BYTES
    }
}

/// Adds blocks to a segment, beyond what the manifest names and so unseen by readers.
pub struct Appender<'a> {
    store: &'a Store,
    path: PathBuf,
    file: File,
    is_new: bool,
    pub segment: Segment,
}

impl<'a> Appender<'a> {
    pub fn create(store: &'a Store, base: u64, stage: Stage) -> Result<Self> {
        let number = store.new_file();
        let path = store.path(number);
        let mut file = File::create(&path).map_err(failed_at(&path))?;
        file.write_all(VERSION).map_err(failed_at(&path))?;
        let bytes = VERSION.len() as u64;
        let segment =
            Segment { file: number, bytes, base, end: base, max_timestamp: i64::MIN, stage };
        Ok(Self { store, path, file, is_new: true, segment })
    }

    /// Continues a segment, overwriting whatever an unfinished commit left at its end.
    pub fn resume(store: &'a Store, segment: Segment) -> Result<Self> {
        let path = store.path(segment.file);
        let mut file = File::options().write(true).open(&path).map_err(failed_at(&path))?;
        file.seek(SeekFrom::Start(segment.bytes)).map_err(failed_at(&path))?;
        Ok(Self { store, path, file, is_new: false, segment })
    }

    pub fn append(&mut self, block: &mut Block, base: u64) -> Result<()> {
        self.file.write_all(block.seal(base)).map_err(failed_at(&self.path))?;
        self.segment.bytes += block.bytes.len() as u64;
        self.segment.end = base + u64::from(block.span);
        self.segment.max_timestamp = self.segment.max_timestamp.max(block.max_timestamp);
        Ok(())
    }

    /// Makes the segment ready to be named in the manifest.
    pub fn finish(self) -> Result<Segment> {
        self.store.durability.sync(&self.file).map_err(failed_at(&self.path))?;
        if self.is_new {
            self.store.durability.sync_entry(&self.path).map_err(failed_at(&self.path))?;
        }
        Ok(self.segment)
    }
}

/// Reads a segment's records from its start, through a small buffer.
pub struct Scanner {
    pub file: u64,
    path: PathBuf,
    /// How much of the file has been read.
    position: u64,
    buffer: Vec<u8>,
    /// The unvisited records of the current block, in `buffer`. Unchecked bytes follow them.
    records: Range<usize>,
    base: u64,
}

impl Scanner {
    pub fn new(store: &Store, file: u64) -> Self {
        let path = store.path(file);
        Self { file, path, position: 0, buffer: Vec::new(), records: 0..0, base: 0 }
    }

    pub fn open(&self) -> Result<File> {
        File::open(&self.path).map_err(failed_at(&self.path))
    }

    /// Reads more of the segment, once the buffer is scanned. Returns false at the segment's end.
    pub fn refill(&mut self, mut file: &File, segment: &Segment) -> Result<bool> {
        self.buffer.drain(..self.records.end);
        self.records = 0..0;
        let wanted = READ_BYTES.min(segment.bytes - self.position);
        if wanted == 0 {
            let is_whole = self.buffer.is_empty();
            return is_whole.then_some(false).ok_or_else(|| self.damaged("a block is cut off"));
        }
        self.buffer.reserve(wanted as usize);
        file.seek(SeekFrom::Start(self.position)).map_err(failed_at(&self.path))?;
        let read =
            file.take(wanted).read_to_end(&mut self.buffer).map_err(failed_at(&self.path))?;
        if (read as u64) < wanted {
            return Err(self.damaged("it is shorter than what was committed"));
        }
        if self.position == 0 {
            if !self.buffer.starts_with(VERSION) {
                return Err(self.damaged("it does not begin with a known version"));
            }
            self.records = VERSION.len()..VERSION.len();
        }
        self.position += wanted;
        Ok(true)
    }

    /// Visits the buffered records. One that `visit` breaks at comes first in the next scan.
    pub fn scan(
        &mut self,
        mut visit: impl FnMut(&Record) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        loop {
            let mut records = &self.buffer[self.records.clone()];
            while !records.is_empty() {
                let record = block::take_record(&mut records, self.base)
                    .ok_or_else(|| self.damaged("a record is cut off"))?;
                if visit(&record).is_break() {
                    return Ok(ControlFlow::Break(()));
                }
                self.records.start = self.records.end - records.len();
            }
            let Some(block) = block::first(&self.buffer[self.records.end..]) else {
                return Ok(ControlFlow::Continue(()));
            };
            if !block.is_intact {
                return Err(self.damaged("a block does not match its checksum"));
            }
            let end = self.records.end + block.length;
            self.records = end - block.records.len()..end;
            self.base = block.base;
        }
    }

    fn damaged(&self, cause: &str) -> crate::log::Error {
        damaged(&self.path, cause)
    }
}
