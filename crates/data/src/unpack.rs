//! Reading packed values. The bytes must come from a [`Packer`](crate::Packer).

use crate::{Datum, List, PackedDecimal, tag};

/// The values of a packed row or key.
#[inline]
pub fn unpack(bytes: &[u8]) -> Datums<'_> {
    Datums(bytes)
}

/// Appends the values of a packed row or key.
#[inline(always)]
pub fn unpack_into<'a>(bytes: &'a [u8], out: &mut Vec<Datum<'a>>) {
    let mut datums = unpack(bytes);
    while !datums.0.is_empty() {
        // The slot is made first, so that no call comes between reading a value and storing it.
        let slot = out.push_mut(Datum::Null);
        datums.next_with(
            #[inline(always)]
            |datum| *slot = datum,
        );
    }
}

#[derive(Clone)]
pub struct Datums<'a>(&'a [u8]);

impl<'a> Datums<'a> {
    /// The packed values that have not been read yet.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    #[inline]
    fn take(&mut self, length: usize) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(length);
        self.0 = rest;
        taken
    }

    /// Reads `width` big-endian bytes, filling the rest of the word with `fill`.
    #[inline(always)]
    fn word(&mut self, width: u8, fill: u64) -> u64 {
        let bits = 8 * u32::from(width);
        let whole = self.0.first_chunk().map(|chunk| u64::from_be_bytes(*chunk));
        let bytes = self.take(width.into());
        match whole {
            Some(whole) => whole.unbounded_shr(64 - bits) | fill.unbounded_shl(bits),
            None => bytes.iter().fold(fill, |word, &byte| word << 8 | u64::from(byte)),
        }
    }

    fn counted(&mut self) -> &'a [u8] {
        let length = self.take(4).try_into().map_or(0, u32::from_le_bytes);
        self.take(length as usize)
    }

    #[inline]
    fn sorted(&mut self) -> &'a [u8] {
        let stop = memchr::memchr2(tag::END, tag::ESCAPE, self.0).expect("a terminated string");
        if self.0[stop] == tag::END {
            return &self.take(stop + 1)[..stop];
        }
        let mut length = 0;
        loop {
            match self.take(1)[0] {
                tag::END => return self.take(length),
                tag::ESCAPE => drop(self.take(1)),
                _ => {}
            }
            length += 1;
        }
    }

    fn uncommon(&mut self, tag: u8) -> Datum<'a> {
        match tag {
            tag::FALSE => Datum::Bool(false),
            tag::TRUE => Datum::Bool(true),
            tag::SORTED_BYTES => Datum::Bytes(self.sorted()),
            tag::SORTED_DECIMAL => {
                self.take(memchr::memchr(tag::END, self.0).expect("a terminated decimal") + 1);
                self.next().expect("a decimal after its sort prefix")
            }
            tag::SORTED_LIST => {
                let start = self.0;
                while self.0[0] != tag::END {
                    self.next();
                }
                let items = &start[..start.len() - self.0.len()];
                self.take(1);
                Datum::List(List(items))
            }
            tag::STRING => Datum::Str(text(self.counted())),
            tag::BYTES => Datum::Bytes(self.counted()),
            tag::DECIMAL => Datum::Decimal(PackedDecimal::new(self.counted())),
            tag::LIST => Datum::List(List(self.counted())),
            tag::INVALID => Datum::Invalid(text(self.counted())),
            tag::SHORT_DECIMAL..=tag::SHORT_DECIMAL_MAX => {
                Datum::Decimal(PackedDecimal::new(self.take((tag - tag::SHORT_DECIMAL).into())))
            }
            _ => unreachable!("no packed value starts with byte {tag}"),
        }
    }
}

impl<'a> Datums<'a> {
    /// Gives the next value to `take`, which is inlined for each common kind of value, so that it
    /// can write the value straight to where it belongs.
    #[inline(always)]
    fn next_with<R>(&mut self, mut take: impl FnMut(Datum<'a>) -> R) -> Option<R> {
        let (&tag, rest) = self.0.split_first()?;
        self.0 = rest;
        Some(match tag {
            tag::ZERO..=tag::INT_MAX => take(Datum::Int(self.word(tag - tag::ZERO, 0) as i64)),
            tag::SHORT_STRING..=tag::SHORT_STRING_MAX => {
                take(Datum::Str(text(self.take((tag - tag::SHORT_STRING).into()))))
            }
            tag::NULL => take(Datum::Null),
            tag::SORTED_STRING => take(Datum::Str(text(self.sorted()))),
            tag::INT_MIN..tag::ZERO => {
                take(Datum::Int(self.word(tag::ZERO - tag, u64::MAX) as i64))
            }
            tag::DOUBLE => {
                let bits = self.word(8, 0);
                let bits = if bits >> 63 == 1 { bits ^ 1 << 63 } else { !bits };
                take(Datum::Double(f64::from_bits(bits)))
            }
            _ => {
                // A copy goes to the call, so that the reader itself can stay in registers.
                let mut rest = self.clone();
                let datum = rest.uncommon(tag);
                *self = rest;
                take(datum)
            }
        })
    }
}

impl<'a> Iterator for Datums<'a> {
    type Item = Datum<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Datum<'a>> {
        self.next_with(|datum| datum)
    }
}

/// Checking for ASCII takes a fraction of the time of checking for UTF-8 on short strings.
#[inline]
#[allow(unsafe_code)]
pub fn ascii(bytes: &[u8]) -> Option<&str> {
    // SAFETY: ASCII is valid UTF-8.
    bytes.is_ascii().then(|| unsafe { std::str::from_utf8_unchecked(bytes) })
}

#[inline]
pub fn utf8(bytes: &[u8]) -> Option<&str> {
    ascii(bytes).or_else(|| std::str::from_utf8(bytes).ok())
}

#[inline]
fn text(bytes: &[u8]) -> &str {
    utf8(bytes).expect("a packed string is UTF-8")
}
