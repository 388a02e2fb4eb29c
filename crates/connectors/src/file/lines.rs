//! Line numbers for byte offsets, counted only when someone asks.

use super::{FileError, Input};

const BLOCK_BYTES: u64 = 64 << 10;

/// Ascending lookups read the file once in all; any other reads at most one block more.
pub struct LineIndex {
    input: Input,
    /// The line at the start of each block that has been reached.
    blocks: Vec<u64>,
    /// The last offset that was looked up, and its line.
    last: (u64, u64),
    buffer: Vec<u8>,
}

impl LineIndex {
    pub fn new(input: Input) -> Self {
        Self { input, blocks: vec![1], last: (0, 1), buffer: Vec::new() }
    }

    /// The line, counted from 1, that holds the byte at `offset`.
    pub fn line_of(&mut self, offset: u64) -> Result<u64, FileError> {
        let block = offset / BLOCK_BYTES;
        for known in self.blocks.len() as u64 - 1..block {
            let start = (known * BLOCK_BYTES, self.blocks[known as usize]);
            let line = self.count(start, (known + 1) * BLOCK_BYTES)?;
            self.blocks.push(line);
        }
        let start = (block * BLOCK_BYTES, self.blocks[block as usize]);
        let nearest = if (start.0..=offset).contains(&self.last.0) { self.last } else { start };
        self.last = (offset, self.count(nearest, offset)?);
        Ok(self.last.1)
    }

    fn count(&mut self, (from, line): (u64, u64), to: u64) -> Result<u64, FileError> {
        // A line ends with either byte, or with both, so the byte before the first one matters.
        let before = from.min(1);
        let bytes = self.input.read(from - before..to, &mut self.buffer)?;
        let ends_line = |&at: &usize| {
            at as u64 >= before && (bytes[at] == b'\r' || !bytes[..at].ends_with(b"\r"))
        };
        Ok(line + memchr::memchr2_iter(b'\n', b'\r', bytes).filter(ends_line).count() as u64)
    }
}
