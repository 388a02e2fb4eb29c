//! Values in Postgres's binary format.

use std::fmt::Write;

use bytes::{Buf, BufMut};
use freshet_data::text::MILLIS_PER_DAY;
use freshet_data::{Datum, Decimal, Packer, Type};

use super::fault::{Fault, Result, state};
use super::text::{self, Writer};
use super::types;
use super::wire::with_length;

/// Postgres counts from 2000-01-01.
const EPOCH_DAYS: i64 = 10_957;
const EPOCH_MILLIS: i64 = EPOCH_DAYS * MILLIS_PER_DAY;
/// A `numeric` has digits in base 10,000.
const GROUP: usize = 4;
const NEGATIVE: u16 = 0x4000;
pub const NULL_LENGTH: i32 = -1;

/// `datum` is not NULL.
pub fn write(datum: Datum<'_>, writer: &Writer, out: &mut Vec<u8>) {
    match writer {
        Writer::Plain(ty) => write_plain(datum, ty, out),
        Writer::Json(_) => writer.write(datum, out),
    }
}

fn write_plain(datum: Datum<'_>, ty: &Type, out: &mut Vec<u8>) {
    match (datum, ty) {
        (Datum::Int(number), Type::Int) => out.put_i32(number as i32),
        (Datum::Int(days), Type::Date) => out.put_i32((days - EPOCH_DAYS) as i32),
        (Datum::Int(millis), Type::Time) => out.put_i64(millis * 1000),
        (Datum::Int(millis), Type::Timestamp) => {
            // The ends of the range stand for the infinities.
            out.put_i64(millis.saturating_sub(EPOCH_MILLIS).saturating_mul(1000));
        }
        (Datum::Int(number), _) => out.put_i64(number),
        (Datum::Bool(value), _) => out.push(value.into()),
        (Datum::Double(number), _) => out.put_f64(number),
        (Datum::Decimal(number), _) => write_numeric(&number.get(), out),
        (Datum::Str(text) | Datum::Invalid(text), _) => out.extend(text.as_bytes()),
        (Datum::Bytes(bytes), _) => out.extend(bytes),
        (Datum::List(items), _) => {
            let (item_type, count) = (types::item(ty).unwrap_or(ty), items.iter().count() as u32);
            let has_null = items.iter().any(Datum::is_null);
            let header = [count.min(1), has_null.into(), types::oid(item_type), count, 1];
            header[..if count == 0 { 3 } else { 5 }].iter().for_each(|&word| out.put_u32(word));
            for item in items.iter() {
                match item {
                    Datum::Null => out.put_i32(NULL_LENGTH),
                    _ => with_length(out, 0, |out| write_plain(item, item_type, out)),
                }
            }
        }
        (Datum::Null, _) => {}
    }
}

/// The decimal digits are written first, as scratch, and taken out at the end.
fn write_numeric(number: &Decimal, out: &mut Vec<u8>) {
    let (start, scale) = (out.len(), number.scale as usize);
    drop(std::io::Write::write_fmt(out, format_args!("{}", number.unscaled)));
    let is_negative = out[start] == b'-';
    out.resize(out.len() + scale.next_multiple_of(GROUP) - scale, b'0');
    let (first, end) = (start + usize::from(is_negative), out.len());
    let groups = if out[first] == b'0' { 0 } else { (end - first).div_ceil(GROUP) };
    let weight = if groups == 0 { 0 } else { groups as i16 - scale.div_ceil(GROUP) as i16 - 1 };
    let sign = if is_negative { NEGATIVE } else { 0 };
    [groups as u16, weight as u16, sign, scale as u16].into_iter().for_each(|w| out.put_u16(w));
    for group_end in (0..groups).rev().map(|after| end - after * GROUP) {
        let digits = &out[group_end.saturating_sub(GROUP).max(first)..group_end];
        out.put_u16(digits.iter().fold(0, |sum, digit| sum * 10 + u16::from(digit - b'0')));
    }
    out.drain(start..end);
}

/// Reads what a client sent as the type `oid`, which stands for `ty`.
pub fn read(bytes: &[u8], oid: u32, ty: &Type, out: &mut Packer<'_>) -> Result<()> {
    let invalid = || Fault::new(state::BAD_VALUE, format!("the bytes are not a valid {ty}"));
    let integer =
        |size| Some(bytes).filter(|bytes| bytes.len() == size).map(|mut b| b.get_int(size));
    let datum = match (oid, ty) {
        (types::JSONB, _) => {
            return text::read(text::utf8(bytes.get(1..).unwrap_or(&[]))?, ty, out);
        }
        (types::NUMERIC, _) => return text::read(&numeric(bytes).ok_or_else(invalid)?, ty, out),
        (types::UUID, _) => return text::read(&uuid(bytes).ok_or_else(invalid)?, ty, out),
        (types::JSON, _) | (_, Type::String) => return text::read(text::utf8(bytes)?, ty, out),
        (_, Type::Array(item)) => {
            let (oid, items) = array(bytes).ok_or_else(invalid)?;
            let mut items = items.into_iter();
            return out.list(|out| {
                items.try_for_each(|bytes| match bytes {
                    Some(bytes) => read(bytes, oid, item, out),
                    None => {
                        out.null();
                        Ok(())
                    }
                })
            });
        }
        (_, Type::Bytes) => Some(Datum::Bytes(bytes)),
        (_, Type::Boolean) => integer(1).map(|value| Datum::Bool(value != 0)),
        (_, Type::Int) => integer(4).or_else(|| integer(2)).map(Datum::Int),
        (_, Type::BigInt) => integer(8).or_else(|| integer(4)).map(Datum::Int),
        (_, Type::Double) => {
            let single = || bytes.try_into().map(|bytes| f32::from_be_bytes(bytes).into());
            bytes.try_into().map(f64::from_be_bytes).or_else(|_| single()).ok().map(Datum::Double)
        }
        (_, Type::Date) => integer(4).map(|days| Datum::Int(days + EPOCH_DAYS)),
        (_, Type::Time) => {
            let millis = integer(8).map(|micros| micros.div_euclid(1000));
            millis.filter(|millis| (0..MILLIS_PER_DAY).contains(millis)).map(Datum::Int)
        }
        (_, Type::Timestamp) => {
            integer(8).map(|micros| Datum::Int(micros.div_euclid(1000) + EPOCH_MILLIS))
        }
        _ => None,
    };
    out.push(datum.ok_or_else(invalid)?);
    Ok(())
}

/// In scientific notation. NaN and the infinities have none.
fn numeric(mut bytes: &[u8]) -> Option<String> {
    let mut next = || bytes.try_get_u16().ok();
    let (count, weight, sign, _scale) = (next()?, next()? as i16, next()?, next()?);
    let mut text = String::from(match sign {
        0 => "0",
        NEGATIVE => "-0",
        _ => return None,
    });
    for _ in 0..count {
        write!(text, "{:04}", next().filter(|group| *group < 10_000)?).ok()?;
    }
    Some(format!("{text}e{}", (i32::from(weight) + 1 - i32::from(count)) * GROUP as i32))
}

fn uuid(bytes: &[u8]) -> Option<String> {
    let digits = format!("{:032x}", u128::from_be_bytes(bytes.try_into().ok()?));
    Some([0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-"))
}

/// The type of the items of an array of one dimension, and the items.
fn array(mut bytes: &[u8]) -> Option<(u32, Vec<Option<&[u8]>>)> {
    let mut next = || bytes.try_get_u32().ok();
    let (dimensions, _has_null, oid) = (next()?, next()?, next()?);
    let (count, _first_index) = match dimensions {
        0 => (0, 1),
        1 => (next()?, next()?),
        _ => return None,
    };
    let item = |_| match bytes.try_get_i32().ok()? {
        NULL_LENGTH => Some(None),
        length => bytes.split_off(..usize::try_from(length).ok()?).map(Some),
    };
    Some((oid, (0..count).map(item).collect::<Option<_>>()?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_numeric_is_read_as_it_was_written(unscaled: i64, shift in 0..64, scale in 0..30u32) {
            let (number, mut bytes) = (Decimal::new(unscaled >> shift, scale), Vec::new());
            write_numeric(&number, &mut bytes);
            prop_assert!(numeric(&bytes).unwrap().parse::<Decimal>().unwrap() == number);
        }

        #[test]
        fn any_bytes_are_a_value_or_a_fault(bytes in prop::collection::vec(0..3u8, 0..32)) {
            for oid in types::BUILTINS.iter().flat_map(|known| [known.oid, known.array_oid]) {
                let read = text::value(|out| read(&bytes, oid, &types::declared(oid), out));
                prop_assert!(read.is_ok() || read.is_err_and(|fault| !fault.is_fatal));
            }
        }
    }
}
