//! Cuts a file into chunks of whole records.
//!
//! Invariant: chunks are contiguous, and each ends where a record does or at the final end.

use std::ops::Range;

use super::{FileError, Fingerprint, Framing, Input, LineIndex, Problem};

pub const MAX_RECORD_BYTES: u64 = 64 << 20;
/// How much of a chunk's end is read to find its last line break.
const PROBE_BYTES: u64 = 4096;

pub struct Splitter {
    input: Input,
    framing: Framing,
    offset: u64,
    growing: bool,
    finished: bool,
    /// What has been given out of a growing file, to notice if it is written over.
    given: Option<Fingerprint>,
    buffer: Vec<u8>,
}

impl Splitter {
    /// Starts at `offset`: the first record's, or the end of an earlier chunk. The last record of
    /// a `growing` file, or of an open pipe, is held back until it is whole.
    pub fn new(input: Input, framing: Framing, offset: u64, growing: bool) -> Self {
        Self { input, framing, offset, growing, finished: false, given: None, buffer: Vec::new() }
    }

    /// Goes on after what an earlier splitter has `given` out of a growing file.
    pub fn after(input: Input, framing: Framing, given: Fingerprint) -> Self {
        Self { given: Some(given), ..Self::new(input, framing, given.length, true) }
    }

    /// Where the next chunk will start.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// What has been given out of a growing file.
    pub fn given(&self) -> Option<Fingerprint> {
        self.given
    }

    /// Whether a complete file or a closed pipe has been given out to its end.
    pub fn is_finished(&self) -> bool {
        self.finished
    }

    /// The next records: up to `target` bytes of them, or more if the first alone is longer.
    /// `None` if there are none for now.
    pub fn next_chunk(&mut self, target: u64) -> Result<Option<Range<u64>>, FileError> {
        let followed = self.growing && !self.input.is_pipe();
        // Asked first, so that all that was written to a replaced file is seen below.
        let superseded = followed.then(|| self.input.superseded()).flatten();
        if let Some(given) = self.given
            && !given.matches(&self.input)?
        {
            return Err(self.input.error(Problem::Truncated));
        }
        let (end, at_end) = self.chunk_end(target, followed && superseded.is_none())?;
        if end == self.offset {
            if let Some(problem) = superseded {
                return Err(self.input.error(problem));
            }
            if at_end && !followed && self.framing == Framing::JsonArray {
                self.check_array_is_closed()?;
            }
        }
        // An array is finished only once its end has been checked, after its last chunk.
        let unchecked = self.framing == Framing::JsonArray && end > self.offset;
        self.finished = at_end && !followed && !unchecked;
        let chunk = std::mem::replace(&mut self.offset, end)..end;
        if followed && !chunk.is_empty() {
            self.given = Some(Fingerprint::of(&self.input, end)?);
        }
        Ok(Some(chunk).filter(|chunk| !chunk.is_empty()))
    }

    /// Where the next chunk ends, and whether that is the final end.
    fn chunk_end(&mut self, target: u64, growing: bool) -> Result<(u64, bool), FileError> {
        let mut size = target.clamp(1, MAX_RECORD_BYTES);
        loop {
            let limit = self.offset + size;
            let (length, ended) = self.input.extent(limit + 1, growing)?;
            if length < self.offset {
                return Err(self.input.error(Problem::Truncated));
            }
            if ended && length <= limit {
                return Ok((length, true));
            }
            let end = self.last_boundary(limit.min(length))?;
            if end > self.offset || length <= limit {
                return Ok((end, false));
            }
            if size == MAX_RECORD_BYTES {
                let line = LineIndex::new(self.input.clone()).line_of(self.offset)?;
                return Err(self.input.error(Problem::RecordTooLarge { line }));
            }
            size = (size * 2).min(MAX_RECORD_BYTES);
        }
    }

    /// The end of the last whole record before `limit`, or the present offset.
    fn last_boundary(&mut self, limit: u64) -> Result<u64, FileError> {
        // A line's end can be told without knowing where the line starts.
        let mut probe = if self.framing == Framing::Lines { PROBE_BYTES } else { u64::MAX };
        loop {
            let start = limit.saturating_sub(probe).max(self.offset);
            let whole = self.framing.whole_length(self.input.read(start..limit, &mut self.buffer)?);
            if whole > 0 || start == self.offset {
                return Ok(start + whole as u64);
            }
            probe *= 8;
        }
    }

    fn check_array_is_closed(&mut self) -> Result<(), FileError> {
        let tail = self.offset.saturating_sub(PROBE_BYTES)..self.offset;
        match self.input.read(tail, &mut self.buffer)?.trim_ascii_end() {
            [] | [.., b']'] => Ok(()),
            _ => Err(self.input.error(Problem::UnclosedArray)),
        }
    }
}
