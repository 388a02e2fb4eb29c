//! Scalars from and to the text that JSON and delimited records share.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use freshet_data::{Datum, Decimal, Packer, Type, text};

use crate::habits::Habits;
use crate::{Encoding, Format};

/// Why a value cannot be read as its type.
pub type Why = &'static str;

pub const NOT_UTF8: Why = "it is not UTF-8; if it comes from a file, state the file's ENCODING";
pub const NOT_BOOLEAN: Why = "it is neither true nor false";
pub const NOT_NUMBER: Why = "it is not a number";
pub const OUT_OF_RANGE: Why = "it is out of range";

/// The options of an [`Encoding`] that bear on single values.
#[derive(Clone, Copy)]
pub struct Rules {
    pub iso_times: bool,
    pub lossy: bool,
    /// Without them, each value has one spelling.
    pub habits: Option<Habits>,
}

impl Rules {
    pub fn of(encoding: &Encoding) -> Self {
        Self { iso_times: encoding.iso_times, lossy: encoding.lossy, habits: None }
    }

    /// Under ksqlDB's semantics, a file in one of its formats is read as a topic is.
    pub fn of_file(encoding: &Encoding) -> Self {
        let is_lenient = encoding.iso_times || encoding.format == Format::Csv;
        Self { habits: is_lenient.then(|| Habits::of(encoding)), ..Self::of(encoding) }
    }

    /// Packs the scalar that `value` spells.
    #[inline]
    pub fn read(
        self,
        value: &str,
        ty: &Type,
        scratch: &mut Vec<u8>,
        out: &mut Packer<'_>,
    ) -> Result<(), Why> {
        match self.habits {
            Some(habits) if ty.is_numeric() || ty.is_temporal() || *ty == Type::Boolean => habits
                .read(value, ty, out, |plain, out| self.read_strictly(plain, ty, scratch, out)),
            _ => self.read_strictly(value, ty, scratch, out),
        }
    }

    #[inline]
    fn read_strictly(
        self,
        value: &str,
        ty: &Type,
        scratch: &mut Vec<u8>,
        out: &mut Packer<'_>,
    ) -> Result<(), Why> {
        match ty {
            Type::String => out.str(value),
            Type::Int | Type::BigInt => {
                push_integer(value.parse().map_err(|_| why_not_integer(value))?, ty, out)?;
            }
            Type::Double => out.double(value.trim().parse().map_err(|_| NOT_NUMBER)?),
            Type::Decimal { .. } | Type::AnyDecimal => push_decimal(value.parse()?, ty, out)?,
            Type::Boolean if value.eq_ignore_ascii_case("true") => out.bool(true),
            Type::Boolean if self.lossy || value.eq_ignore_ascii_case("false") => out.bool(false),
            Type::Boolean => return Err(NOT_BOOLEAN),
            Type::Bytes => {
                scratch.clear();
                let decoded = STANDARD_PAD_INDIFFERENT.decode_vec(value, scratch);
                decoded.map_err(|_| "it is not base64")?;
                out.bytes(scratch);
            }
            Type::Date | Type::Time | Type::Timestamp => match value.parse() {
                Ok(count) => push_integer(count, ty, out)?,
                Err(_) if !self.iso_times => return Err("ksqlDB's semantics take only integers"),
                Err(_) => out.int(parse_iso(value, ty)?),
            },
            Type::Array(_) => return Err("it is not an array"),
            Type::Map(..) | Type::Struct(_) => return Err("it is not an object"),
            Type::Null => return Err("it is not null"),
        }
        Ok(())
    }
}

pub fn parse_iso(value: &str, ty: &Type) -> Result<i64, Why> {
    match ty {
        Type::Date => text::parse_date(value),
        Type::Time => text::parse_time(value),
        _ => text::parse_timestamp(value),
    }
}

pub fn write_iso(value: i64, ty: &Type, out: &mut Vec<u8>) {
    let iso = match ty {
        Type::Date => text::date(value),
        Type::Time => text::time(value),
        _ => text::timestamp(value),
    };
    out.extend_from_slice(iso.as_bytes());
}

fn why_not_integer(value: &str) -> Why {
    match value.parse::<f64>() {
        Ok(number) if number.abs() >= i64::MAX as f64 => OUT_OF_RANGE,
        Ok(_) => "it is not a whole number",
        Err(_) => NOT_NUMBER,
    }
}

/// Packs a value of a type that is held as an integer.
#[inline]
pub fn push_integer(value: i64, ty: &Type, out: &mut Packer<'_>) -> Result<(), Why> {
    let fits = match ty {
        Type::Int | Type::Date => i32::try_from(value).is_ok(),
        Type::Time => (0..text::MILLIS_PER_DAY).contains(&value),
        _ => true,
    };
    fits.then(|| out.int(value)).ok_or(OUT_OF_RANGE)
}

/// Packs a decimal if its type holds it exactly.
pub fn push_decimal(value: Decimal, ty: &Type, out: &mut Packer<'_>) -> Result<(), Why> {
    let Type::Decimal { precision, scale } = *ty else {
        out.decimal(&value.normalized());
        return Ok(());
    };
    let scaled = value.rounded(scale);
    if value.scale > scale && scaled != value {
        return Err("it would have to be rounded");
    }
    (scaled.digits() <= precision).then(|| out.decimal(&scaled)).ok_or(OUT_OF_RANGE)
}

/// Appends a scalar as ksqlDB's text formats spell it: time values as integers, bytes as base64
/// and NULL as nothing.
#[inline]
pub fn write_scalar(datum: Datum<'_>, out: &mut Vec<u8>) {
    match datum {
        Datum::Int(value) => out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
        Datum::Str(value) => out.extend_from_slice(value.as_bytes()),
        Datum::Double(value) => out.extend_from_slice(text::double(value).as_bytes()),
        Datum::Decimal(value) => write_decimal(&value.get(), out),
        Datum::Bool(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
        Datum::Bytes(value) => {
            let start = out.len();
            out.resize(start + value.len().div_ceil(3) * 4, 0);
            STANDARD.encode_slice(value, &mut out[start..]).expect("room for the base64");
        }
        Datum::Null | Datum::List(_) | Datum::Invalid(_) => {}
    }
}

/// The same text as `Display`, without its long division where the digits fit a word.
fn write_decimal(value: &Decimal, out: &mut Vec<u8>) {
    let Ok(unscaled) = i128::try_from(&value.unscaled) else {
        return out.extend_from_slice(value.to_string().as_bytes());
    };
    let (mut buffer, scale) = (itoa::Buffer::new(), value.scale as usize);
    let digits = buffer.format(unscaled.unsigned_abs()).as_bytes();
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    if unscaled < 0 {
        out.push(b'-');
    }
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}
