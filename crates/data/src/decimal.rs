//! Exact decimal numbers. Those of up to 38 digits need no allocation.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use dashu_int::ops::{Abs, DivRem, UnsignedAbs};
use dashu_int::{IBig, Sign, UBig};

/// `unscaled` × 10^-`scale`. Equality and order go by value: 1.0 equals 1.00.
#[derive(Clone, Debug, Default)]
pub struct Decimal {
    pub unscaled: IBig,
    pub scale: u32,
}

/// A decimal inside a packed row: two bytes of scale, then little-endian two's complement.
#[derive(Clone, Copy)]
pub struct PackedDecimal<'a>(&'a [u8]);

impl<'a> PackedDecimal<'a> {
    /// Wraps a copy of another packed decimal's bytes.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    #[inline]
    pub fn get(self) -> Decimal {
        let (scale, digits) = self.0.split_first_chunk().expect("a packed decimal has a scale");
        let unscaled = if digits.len() <= 8 {
            let sign = digits.last().map_or(0, |&top| i64::from(top as i8 >> 7));
            digits.iter().rfold(sign, |word, &byte| word << 8 | i64::from(byte)).into()
        } else {
            IBig::from_le_bytes(digits)
        };
        Decimal { unscaled, scale: u16::from_le_bytes(*scale).into() }
    }
}

impl fmt::Debug for PackedDecimal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.get())
    }
}

impl Decimal {
    /// The most digits that a decimal may have on either side of its point. Whatever builds a
    /// decimal from input or by arithmetic enforces it.
    pub const MAX_DIGITS: u32 = 1000;

    pub fn new(unscaled: impl Into<IBig>, scale: u32) -> Self {
        Self { unscaled: unscaled.into(), scale }
    }

    pub fn power_of_ten(exponent: u32) -> IBig {
        10u128
            .checked_pow(exponent)
            .map_or_else(|| IBig::from(10).pow(exponent as usize), IBig::from)
    }

    /// Lends the packed form to `read`.
    #[inline]
    pub fn with_packed<R>(&self, read: impl FnOnce(PackedDecimal<'_>) -> R) -> R {
        let scale = (self.scale as u16).to_le_bytes();
        let Ok(small) = i128::try_from(&self.unscaled) else {
            return read(PackedDecimal(&[&scale[..], &self.unscaled.to_le_bytes()].concat()));
        };
        let mut bytes = [0; 18];
        bytes[..2].copy_from_slice(&scale);
        bytes[2..].copy_from_slice(&small.to_le_bytes());
        let width = (128 - (small ^ small >> 127).leading_zeros()) / 8 + 1;
        read(PackedDecimal(&bytes[..2 + width as usize]))
    }

    /// The number of digits in `unscaled`; one for zero.
    pub fn digits(&self) -> u32 {
        match i128::try_from(&self.unscaled) {
            Ok(small) => small.unsigned_abs().checked_ilog10().unwrap_or(0) + 1,
            Err(_) => (&self.unscaled).unsigned_abs().ilog(&UBig::from(10u8)) as u32 + 1,
        }
    }

    /// The same value with no trailing zero after the point.
    pub fn normalized(mut self) -> Self {
        while self.scale > 0 && &self.unscaled % 10i8 == 0 {
            self.unscaled /= 10i8;
            self.scale -= 1;
        }
        self
    }

    /// The value at another scale, rounding half away from zero.
    pub fn rounded(&self, scale: u32) -> Self {
        if scale >= self.scale {
            return Self::new(self.unscaled_at(scale).into_owned(), scale);
        }
        let divisor = Self::power_of_ten(self.scale - scale);
        let (quotient, remainder) = (&self.unscaled).div_rem(&divisor);
        let away = remainder.abs() * 2u8 >= divisor;
        Self::new(if away { quotient + self.unscaled.signum() } else { quotient }, scale)
    }

    /// `unscaled` as it would be at a scale no lower than this one.
    #[inline]
    pub fn unscaled_at(&self, scale: u32) -> Cow<'_, IBig> {
        match scale - self.scale {
            0 => Cow::Borrowed(&self.unscaled),
            more => Cow::Owned(&self.unscaled * Self::power_of_ten(more)),
        }
    }

    /// Writes bytes, none of them zero, that order as the values do.
    pub(crate) fn write_sort_prefix(&self, out: &mut Vec<u8>) {
        if self.unscaled.is_zero() {
            return out.push(2);
        }
        let negative = self.unscaled.sign() == Sign::Negative;
        out.push(if negative { 1 } else { 3 });
        let start = out.len();
        let digits = (&self.unscaled).unsigned_abs().to_string();
        let exponent = 8192 + digits.len() - self.scale as usize;
        out.extend([(exponent >> 7) as u8 + 1, (exponent & 127) as u8 + 1]);
        out.extend(digits.trim_end_matches('0').bytes());
        out.push(1);
        if negative {
            out[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        let scale = self.scale.max(other.scale);
        self.unscaled_at(scale).cmp(&other.unscaled_at(scale))
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

impl FromStr for Decimal {
    type Err = &'static str;

    /// Reads plain or scientific notation, keeping the scale as written.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const MALFORMED: &str = "not a decimal number";
        let (number, exponent) = match text.bytes().position(|byte| byte | 32 == b'e') {
            Some(at) => (&text[..at], text[at + 1..].parse::<i32>().map_err(|_| MALFORMED)?),
            None => (text, 0),
        };
        let unsigned = number.strip_prefix(['-', '+']).unwrap_or(number);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let digits = || whole.bytes().chain(fraction.bytes());
        if digits().next().is_none() || !digits().all(|byte| byte.is_ascii_digit()) {
            return Err(MALFORMED);
        }
        let scale = fraction.len() as i64 - i64::from(exponent);
        if scale.max(whole.len() as i64 + i64::from(exponent)) > Self::MAX_DIGITS.into() {
            return Err("a decimal has at most 1000 digits on either side of its point");
        }
        let mut unscaled = if whole.len() + fraction.len() <= 19 {
            digits().fold(0u64, |sum, byte| sum * 10 + u64::from(byte - b'0')).into()
        } else {
            digits().fold(IBig::ZERO, |sum, byte| sum * 10u8 + (byte - b'0'))
        };
        if number.starts_with('-') {
            unscaled = -unscaled;
        }
        if scale < 0 {
            unscaled *= Self::power_of_ten(-scale as u32);
        }
        Ok(Self::new(unscaled, scale.max(0) as u32))
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.scale == 0 {
            return write!(f, "{}", self.unscaled);
        }
        let sign = if self.unscaled.sign() == Sign::Negative { "-" } else { "" };
        let (whole, fraction) = (&self.unscaled).abs().div_rem(Self::power_of_ten(self.scale));
        write!(f, "{sign}{whole}.{fraction:0width$}", width = self.scale as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decimal(text: &str) -> Decimal {
        text.parse().unwrap()
    }

    #[test]
    fn text_survives_packing() {
        let long = "-123456789012345678901234567890123456789012345.678900";
        for text in ["0", "-0.05", "1.50", "128", "-128", "9223372036854775808", long] {
            assert_eq!(decimal(text).with_packed(|packed| packed.get()).to_string(), text);
        }
        assert_eq!(decimal("1.5e3").to_string(), "1500");
        assert_eq!(decimal("+15E-3").to_string(), "0.015");
    }

    #[test]
    fn malformed_and_huge_numbers_are_refused() {
        for text in ["", ".", "-", "1e", "1_0", "--1", "1.2.3", "1e1001", "1e-2147483648"] {
            assert!(text.parse::<Decimal>().is_err(), "{text}");
        }
    }

    #[test]
    fn halves_round_away_from_zero() {
        for (text, rounded) in [("1.25", "1.3"), ("-1.25", "-1.3"), ("1.249", "1.2"), ("2", "2.0")]
        {
            assert_eq!(decimal(text).rounded(1).to_string(), rounded);
        }
    }
}
