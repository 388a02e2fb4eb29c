//! Splits a row into cells.
//!
//! The `csv` crate cannot serve here: it does not say whether a cell was quoted, takes no padding
//! before a quote, and has only one-byte delimiters.

use std::ops::Range;

use memchr::memchr;

use crate::scalar::Why;
use crate::words::{equal, find};

#[derive(Clone)]
pub struct Cell {
    /// Inside any quotes, with inner ones still doubled.
    pub range: Range<usize>,
    pub quoted: bool,
}

pub struct Dialect {
    delimiter: Box<[u8]>,
    /// Whether spaces and tabs may stand around quotes without being part of the cell.
    padded: bool,
}

impl Dialect {
    pub fn new(delimiter: Option<char>, padded: bool) -> Self {
        Self { delimiter: delimiter.unwrap_or(',').to_string().into_bytes().into(), padded }
    }

    /// Finds the cells of the row that `bytes` starts with, and gives its length with its ending.
    pub fn split(&self, bytes: &[u8], cells: &mut Vec<Cell>) -> Result<usize, Why> {
        cells.clear();
        let mut at = 0;
        loop {
            let first = if self.padded { self.pass_padding(bytes, at) } else { at };
            if bytes.get(first) == Some(&b'"') {
                let close = closing_quote(bytes, first + 1)
                    .ok_or("a quote is never closed, so all that follows it is in this record")?;
                cells.push(Cell { range: first + 1..close, quoted: true });
                at = self.pass_padding(bytes, close + 1);
            } else {
                at = self.unquoted_end(bytes, first);
                cells.push(Cell { range: first..at, quoted: false });
            }
            match &bytes[at..] {
                [] => return Ok(at),
                [b'\r', b'\n', ..] => return Ok(at + 2),
                [b'\r' | b'\n', ..] => return Ok(at + 1),
                rest if self.is_delimiter(rest) => at += self.delimiter.len(),
                _ => {
                    return Err("text follows a closing quote; inside quotes, write a quote twice");
                }
            }
        }
    }

    #[inline]
    fn is_delimiter(&self, bytes: &[u8]) -> bool {
        match *self.delimiter {
            [delimiter] => bytes.first() == Some(&delimiter),
            _ => bytes.starts_with(&self.delimiter),
        }
    }

    #[inline]
    fn pass_padding(&self, bytes: &[u8], at: usize) -> usize {
        let is_padding = |byte: &&u8| matches!(byte, b' ' | b'\t') && **byte != self.delimiter[0];
        at + bytes[at..].iter().take_while(is_padding).count()
    }

    #[inline]
    fn unquoted_end(&self, bytes: &[u8], mut at: usize) -> usize {
        let stops = |word| equal(word, self.delimiter[0]) | equal(word, b'\n') | equal(word, b'\r');
        loop {
            at = find(bytes, at, stops);
            if bytes.get(at).is_none_or(u8::is_ascii) || self.is_delimiter(&bytes[at..]) {
                return at;
            }
            at += 1;
        }
    }
}

fn closing_quote(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr(b'"', &bytes[at..])?;
        if bytes.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

impl Cell {
    /// The cell's content, in `buffer` if its quotes have to be undoubled.
    #[inline]
    pub fn content<'a>(&self, row: &'a [u8], buffer: &'a mut Vec<u8>) -> &'a [u8] {
        let raw = &row[self.range.clone()];
        if !self.quoted || !raw.contains(&b'"') {
            return raw;
        }
        buffer.clear();
        let mut second = false;
        buffer.extend(raw.iter().filter(|&&byte| {
            second = byte == b'"' && !second;
            byte != b'"' || second
        }));
        buffer
    }
}
