//! Reads one JSON value as a type.

use freshet_data::{Decimal, Field, Packer, Type};
use jiter::Jiter;

use super::Fault;
use super::cursor::{Cursor, MALFORMED};
use super::object::ObjectReader;
use crate::codec::push_invalid;
use crate::habits::times;
use crate::scalar::{NOT_BOOLEAN, NOT_NUMBER, NOT_UTF8, OUT_OF_RANGE, Rules};
use crate::scalar::{push_decimal, push_integer};

pub enum Reader {
    /// Any type that is held as an integer.
    Integer(Type, Rules),
    /// A date or a timestamp in a file, where an integer may be in another unit.
    Moment(Type, Rules),
    /// With a buffer for the text of values that are not strings.
    String(Vec<u8>),
    Scalar(Type, Rules),
    Array(Box<Reader>),
    Map(Box<Reader>),
    Struct(Box<ObjectReader>),
}

impl Reader {
    pub fn new(ty: &Type, rules: Rules) -> Self {
        match ty {
            Type::Date | Type::Timestamp if rules.habits.is_some() => {
                Self::Moment(ty.clone(), rules)
            }
            Type::Int | Type::BigInt | Type::Date | Type::Time | Type::Timestamp => {
                Self::Integer(ty.clone(), rules)
            }
            Type::String => Self::String(Vec::new()),
            Type::Array(item) => Self::Array(Box::new(Self::new(item, rules))),
            Type::Map(_, value) => Self::Map(Box::new(Self::new(value, rules))),
            Type::Struct(fields) => Self::Struct(ObjectReader::nested(fields.iter(), rules).into()),
            _ => Self::Scalar(ty.clone(), rules),
        }
    }

    /// As [`Self::read`], but a well-formed value of the wrong type is packed as invalid.
    #[inline(always)]
    pub fn read_column(
        &mut self,
        field: &Field,
        cursor: &mut Cursor<'_>,
        out: &mut Packer<'_>,
    ) -> Result<(), Fault> {
        let (start, mark) = (cursor.at, out.mark());
        let Err(why) = self.read(cursor, out) else { return Ok(()) };
        cursor.at = start;
        cursor.skip()?;
        out.rewind(mark);
        push_invalid(field, cursor.bytes[start..cursor.at].trim_ascii(), why, out);
        Ok(())
    }

    #[inline(always)]
    pub fn read(&mut self, cursor: &mut Cursor<'_>, out: &mut Packer<'_>) -> Result<(), Fault> {
        match (&*self, cursor.peek()) {
            (Self::String(_), b'"') => cursor.string(|value, _| out.str(value)),
            (Self::Integer(ty, rules), b'0'..=b'9' | b'-') => {
                let start = cursor.at;
                if let Some(value) = cursor.integer()
                    && push_integer(value, ty, out).is_ok()
                {
                    return Ok(());
                }
                cursor.at = start;
                read_awkward_integer(cursor.raw()?, ty, *rules, out)
            }
            (_, b'n') if cursor.rest().starts_with(b"null") => {
                cursor.at += 4;
                out.null();
                Ok(())
            }
            _ => self.read_other(cursor, out),
        }
    }

    fn read_other(&mut self, cursor: &mut Cursor<'_>, out: &mut Packer<'_>) -> Result<(), Fault> {
        match (self, cursor.peek()) {
            (Self::Scalar(Type::Boolean, rules), b'0' | b'1') if rules.habits.is_some() => {
                rules.read(cursor.raw()?, &Type::Boolean, &mut Vec::new(), out)?;
            }
            (Self::Scalar(Type::Boolean, rules), first)
                if first != b'"' || rules.habits.is_none() =>
            {
                out.bool(cursor.parse(Jiter::known_bool).ok_or(NOT_BOOLEAN)?);
            }
            (
                Self::Scalar(ty, rules) | Self::Integer(ty, rules) | Self::Moment(ty, rules),
                b'"',
            ) => {
                cursor.string(|value, spare| rules.read(value, ty, spare, out))??;
            }
            (Self::Scalar(Type::Double, _), _) => {
                out.double(cursor.parse(Jiter::known_float).ok_or(NOT_NUMBER)?);
            }
            (Self::Scalar(ty, _), _) if ty.is_decimal() => {
                push_decimal(cursor.raw()?.parse()?, ty, out)?;
            }
            (Self::Scalar(..), _) => return Err("it is not a string".into()),
            (Self::Moment(ty, _), _) => {
                let count = cursor.integer().ok_or("it is neither text nor a whole number")?;
                push_integer(times::read_count(count, ty)?, ty, out)?;
            }
            (Self::Integer(..), _) => return Err(NOT_NUMBER.into()),
            (Self::String(text), _) => {
                // Passing the value first limits its depth, and so the recursion below.
                let start = cursor.at;
                cursor.skip()?;
                cursor.at = start;
                text.clear();
                write_as_string(cursor, text)?;
                out.str(str::from_utf8(text).map_err(|_| NOT_UTF8)?);
            }
            (Self::Array(item), b'[') => {
                out.list(|out| cursor.each(b"[]", |cursor| item.read(cursor, out)))?;
            }
            (Self::Array(_), _) => return Err("it is not an array".into()),
            (Self::Map(value), b'{') => out.map(|out| {
                cursor.each(b"{}", |cursor| {
                    cursor.string(|key, _| out.str(key))?;
                    cursor.expect(b':')?;
                    value.read(cursor, out)
                })
            })?,
            (Self::Map(_), _) => return Err("it is not an object".into()),
            (Self::Struct(object), _) => out.list(|out| object.read(cursor, out))?,
        }
        Ok(())
    }
}

/// A number with a fraction or an exponent, or one too large for its type.
#[cold]
fn read_awkward_integer(
    number: &str,
    ty: &Type,
    rules: Rules,
    out: &mut Packer<'_>,
) -> Result<(), Fault> {
    let Decimal { unscaled, scale } = number.parse::<Decimal>()?.normalized();
    let value = if rules.lossy {
        let low_bits =
            (unscaled / Decimal::power_of_ten(scale)) & Decimal::new(u64::MAX, 0).unscaled;
        let wrapped = u64::try_from(low_bits).map_err(|_| MALFORMED)? as i64;
        if matches!(ty, Type::Int | Type::Date) { (wrapped as i32).into() } else { wrapped }
    } else if scale > 0 {
        return Err("it is not a whole number".into());
    } else {
        i64::try_from(unscaled).map_err(|_| OUT_OF_RANGE)?
    };
    Ok(push_integer(value, ty, out)?)
}

/// What a `STRING` holds of any value: an array as `[a, b]`, anything else as compact JSON.
fn write_as_string(cursor: &mut Cursor<'_>, out: &mut Vec<u8>) -> Result<(), Fault> {
    match cursor.peek() {
        b'"' => cursor.string(|value, _| out.extend_from_slice(value.as_bytes()))?,
        b'[' => {
            out.push(b'[');
            let mut separator = "";
            cursor.each(b"[]", |cursor| {
                out.extend_from_slice(std::mem::replace(&mut separator, ", ").as_bytes());
                write_as_string(cursor, out)
            })?;
            out.push(b']');
        }
        _ => {
            let (mut quoted, mut escaped) = (false, false);
            out.extend(cursor.raw()?.bytes().filter(|&byte| {
                quoted ^= byte == b'"' && !escaped;
                escaped = byte == b'\\' && !escaped;
                quoted || !byte.is_ascii_whitespace()
            }));
        }
    }
    Ok(())
}
