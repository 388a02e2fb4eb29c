//! Where one record ends and the next begins.
//!
//! Invariant: scanning can start afresh at the end of any record, so an offset is all the state
//! that a reader needs.

use memchr::{memchr, memchr3, memrchr, memrchr2};
use serde::{Deserialize, Serialize};

use super::Head;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Framing {
    Lines,
    /// The items of one JSON array.
    JsonArray,
    /// JSON values one after another, with line breaks anywhere.
    JsonValues,
    /// Lines, except that a quoted cell may hold line breaks.
    Csv {
        delimiter: u8,
    },
}

impl Framing {
    /// The framing of a file with this `delimiter`, or with none of a JSON file. `None` if a
    /// growing file is still too short to tell.
    pub fn detect(head: &Head, delimiter: Option<u8>) -> Option<Self> {
        if let Some(delimiter) = delimiter {
            return Some(Self::Csv { delimiter });
        }
        let text = head.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&head.bytes);
        let text = text.trim_ascii_start();
        if text.starts_with(b"[") {
            return Some(Self::JsonArray);
        }
        let mut lines = text.split(|&byte| byte == b'\n');
        let first = lines.next().unwrap_or_default();
        let second = lines.find(|line| !line.trim_ascii().is_empty());
        let spread = match json_end(first, 0) {
            Some(end) => matches!(first[end..].trim_ascii_start(), [b'{' | b',', ..]),
            None if head.growing && second.is_none() => return None,
            // A damaged first line is followed by a new record, not by the rest of its own.
            None => second.is_some_and(|line| !line.starts_with(b"{")),
        };
        Some(if spread && first.starts_with(b"{") { Self::JsonValues } else { Self::Lines })
    }

    /// Where the first record from `at` starts and, if it is whole, where it ends.
    #[inline]
    pub(super) fn next_record(self, bytes: &[u8], at: usize) -> (usize, Option<usize>) {
        match self {
            Self::Lines => (at, memchr(b'\n', &bytes[at..]).map(|length| at + length + 1)),
            Self::Csv { delimiter } => (at, csv_end(bytes, at, delimiter)),
            Self::JsonArray | Self::JsonValues => {
                let gap = bytes[at..].iter().take_while(|byte| is_json_gap(**byte)).count();
                (at + gap, json_end(bytes, at + gap))
            }
        }
    }

    /// A record without its line ending, or `None` if it is blank.
    #[inline]
    pub(super) fn content(self, record: &[u8]) -> Option<&[u8]> {
        let Self::Csv { delimiter } = self else {
            return Some(record.trim_ascii_end()).filter(|record| !record.is_empty());
        };
        let mut cells = record.split(|&byte| byte == delimiter);
        if cells.all(|cell| matches!(cell.trim_ascii(), b"" | b"\"\"")) {
            return None;
        }
        Some(record.strip_suffix(b"\n").or(record.strip_suffix(b"\r")).unwrap_or(record))
    }

    /// The length of the whole records that `bytes` starts with, and of the gap after them.
    pub(super) fn whole_length(self, bytes: &[u8]) -> usize {
        let last_break = match self {
            Self::Lines => memrchr(b'\n', bytes),
            Self::Csv { .. } if memchr(b'"', bytes).is_none() => memrchr2(b'\n', b'\r', bytes),
            _ => {
                let mut at = 0;
                loop {
                    match self.next_record(bytes, at) {
                        (_, Some(end)) => at = end,
                        (start, None) => return start,
                    }
                }
            }
        };
        last_break.map_or(0, |at| at + 1)
    }
}

fn csv_end(bytes: &[u8], start: usize, delimiter: u8) -> Option<usize> {
    let mut at = start;
    loop {
        let found = at + memchr3(b'\n', b'\r', b'"', &bytes[at..])?;
        at = found + 1;
        if bytes[found] != b'"' {
            return Some(at);
        }
        // A quote opens a cell only at its start: the one in `5" nails` is text.
        let is_padding = |byte: u8| byte != delimiter && matches!(byte, b' ' | b'\t');
        let before = bytes[start..found].iter().rfind(|byte| !is_padding(**byte));
        if before.is_none_or(|byte| *byte == delimiter) {
            at += memchr(b'"', &bytes[at..])? + 1;
            while bytes.get(at) == Some(&b'"') {
                at += memchr(b'"', &bytes[at + 1..])? + 2;
            }
        }
    }
}

fn is_json_gap(byte: u8) -> bool {
    byte.is_ascii_whitespace() || matches!(byte, b',' | b'[' | b']')
}

/// The end of the value at `start`, found by its brackets. The decoder judges whether it is JSON.
fn json_end(bytes: &[u8], start: usize) -> Option<usize> {
    let (mut at, mut depth) = (start, 0usize);
    loop {
        let byte = *bytes.get(at)?;
        if depth == 0 && is_json_gap(byte) {
            return Some(at);
        }
        at += 1;
        match byte {
            b'"' => at = string_end(bytes, at)?,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth <= 1 => return Some(at),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
}

/// No JSON string holds a line break, so stopping at one confines a missing quote to its line.
fn string_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr3(b'"', b'\\', b'\n', bytes.get(at..)?)?;
        if bytes[at] != b'\\' {
            return Some(at + 1);
        }
        at += 2;
    }
}
