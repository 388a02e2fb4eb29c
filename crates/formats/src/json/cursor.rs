//! A place in a JSON text. `jiter` reads all but [`plain`] values; unlike it, a cursor can be moved.

use freshet_data::ascii;
use jiter::{Jiter, JiterResult, NumberInt, Peek};

use super::{Fault, plain};
use crate::scalar::NOT_UTF8;

pub const MALFORMED: &str = "it is not well formed";

/// Buffers that are kept from one record to the next.
#[derive(Default)]
pub struct Scratch {
    /// Where `jiter` unescapes strings.
    tape: Vec<u8>,
    spare: Vec<u8>,
}

pub struct Cursor<'a> {
    pub bytes: &'a [u8],
    pub at: usize,
    scratch: &'a mut Scratch,
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8], scratch: &'a mut Scratch) -> Self {
        Self { bytes, at: 0, scratch }
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        &self.bytes[self.at..]
    }

    /// Passes white space, and gives the next byte or zero.
    #[inline]
    pub fn peek(&mut self) -> u8 {
        loop {
            match self.bytes.get(self.at) {
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.at += 1,
                next => return next.copied().unwrap_or(0),
            }
        }
    }

    /// Passes `byte` if it comes next.
    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte;
        self.at += usize::from(found);
        found
    }

    #[inline]
    pub fn expect(&mut self, byte: u8) -> Result<(), Fault> {
        if self.eat(byte) { Ok(()) } else { Err(MALFORMED.into()) }
    }

    #[inline]
    pub fn finish(&mut self) -> Result<(), Fault> {
        self.peek();
        if self.at == self.bytes.len() { Ok(()) } else { Err(MALFORMED.into()) }
    }

    /// Has `jiter` read the next value, which needs no tape.
    #[inline(always)]
    pub fn parse<T>(
        &mut self,
        read: impl FnOnce(&mut Jiter<'a>, Peek) -> JiterResult<T>,
    ) -> Option<T> {
        let peek = Peek::new(self.peek());
        let mut jiter = Jiter::new(self.rest()).with_allow_inf_nan();
        let value = read(&mut jiter, peek).ok()?;
        self.at += jiter.current_index();
        Some(value)
    }

    /// Passes a value, refusing one that is nested more than 200 deep.
    #[inline(always)]
    pub fn skip(&mut self) -> Result<(), Fault> {
        let end = match self.peek() {
            b'"' => plain::string(self.bytes, self.at).map(|text| self.at + text.len() + 2),
            _ => plain::natural(self.bytes, self.at).map(|(_, end)| end),
        };
        let Some(end) = end else { return self.skip_any() };
        self.at = end;
        Ok(())
    }

    fn skip_any(&mut self) -> Result<(), Fault> {
        self.parse(Jiter::known_skip).ok_or_else(|| MALFORMED.into())
    }

    /// Passes a number, and gives it if it is whole and fits.
    #[inline(always)]
    pub fn integer(&mut self) -> Option<i64> {
        let Some((value, end)) = plain::natural(self.bytes, self.at) else {
            return self.parse(Jiter::known_int).map(|NumberInt::Int(value)| value);
        };
        self.at = end;
        Some(value)
    }

    /// Passes a value and gives its text.
    #[inline]
    pub fn raw(&mut self) -> Result<&'a str, Fault> {
        self.peek();
        let start = self.at;
        self.skip()?;
        str::from_utf8(&self.bytes[start..self.at]).map_err(|_| NOT_UTF8.into())
    }

    /// Lends the next value, a string, to `read`, along with a spare buffer.
    #[inline]
    pub fn string<T>(&mut self, read: impl FnOnce(&str, &mut Vec<u8>) -> T) -> Result<T, Fault> {
        if self.peek() != b'"' {
            return Err(MALFORMED.into());
        }
        if let Some(text) = plain::string(self.bytes, self.at).and_then(ascii) {
            self.at += text.len() + 2;
            return Ok(read(text, &mut self.scratch.spare));
        }
        let mut jiter = Jiter::with_tape(self.rest(), std::mem::take(&mut self.scratch.tape));
        let value = jiter.known_str().map_err(|_| NOT_UTF8)?;
        let result = read(value, &mut self.scratch.spare);
        self.at += jiter.current_index();
        self.scratch.tape = jiter.into_tape();
        Ok(result)
    }

    /// Calls `item` at each item of the array, or each key of the object, that comes next.
    #[inline]
    pub fn each(
        &mut self,
        [open, close]: &[u8; 2],
        mut item: impl FnMut(&mut Self) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.expect(*open)?;
        if self.eat(*close) {
            return Ok(());
        }
        loop {
            item(self)?;
            if !self.eat(b',') {
                return self.expect(*close);
            }
        }
    }
}
