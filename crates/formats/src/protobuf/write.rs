//! Writes Protobuf from values of the message's own SQL type.

use freshet_data::Datum;
use jiff::SignedDuration;
use jiff::civil::{Date, date};
use prost_types::field_descriptor_proto::Type as ProtoType;

use super::schema::{Field, Kind, Label, Leaf, Message};
use super::wire::{self, COUNTED, Raw, VARINT};
use crate::registry::convert::{integer, unfit, with_twos_complement};
use crate::registry::wire::{Fault, zigzag};
use crate::{EncodeError, Encoded, Encoder};

pub const EPOCH: Date = date(1970, 1, 1);

pub struct Writer {
    pub message: Message,
    pub bare: bool,
}

impl Encoder for Writer {
    fn encode(&mut self, row: &[Datum<'_>], out: &mut Vec<u8>) -> Result<Encoded, EncodeError> {
        let written = match row {
            [Datum::List(fields)] if self.bare => message(&self.message, fields.iter(), out),
            _ if self.bare => return Ok(Encoded::Null),
            _ => message(&self.message, row.iter().copied(), out),
        };
        written.map(|()| Encoded::Written).map_err(EncodeError::Unfit)
    }
}

fn message<'a>(
    message: &Message,
    mut values: impl Iterator<Item = Datum<'a>>,
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    message.0.iter().filter(|own| own.is_visible()).try_for_each(|own| {
        field(own, values.next().unwrap_or(Datum::Null), out)
            .map_err(|fault| format!("field {}: {fault}", own.name))
    })
}

#[inline(always)]
fn field(field: &Field, datum: Datum<'_>, out: &mut Vec<u8>) -> Result<(), Fault> {
    match (field.label, &field.kind, datum) {
        (Label::Required, _, Datum::Null) => Err(unfit(datum)),
        (_, _, Datum::Null) => Ok(()),
        (Label::Plain, Kind::Leaf(leaf), _) => {
            let (raw, wire_type) = scalar(leaf, datum)?;
            wire::put_plain(field.number, raw, wire_type, out);
            Ok(())
        }
        (Label::Packed, _, Datum::List(items)) if items.is_empty() => Ok(()),
        (Label::Packed, Kind::Leaf(leaf), Datum::List(items)) => {
            wire::put_counted(field.number, out, |out| {
                items.iter().try_for_each(|item| {
                    scalar(leaf, item).map(|(raw, wire_type)| wire::put_raw(raw, wire_type, out))
                })
            })
        }
        (Label::Repeated, _, Datum::List(items)) => {
            items.iter().try_for_each(|item| value(field, item, out))
        }
        (Label::Map, Kind::Message(entry), Datum::List(map)) => {
            map.entries().try_for_each(|pair| {
                wire::put_counted(field.number, out, |out| {
                    message(entry, <[_; 2]>::from(pair).into_iter(), out)
                })
            })
        }
        (_, Kind::Oneof(members), Datum::List(values)) => {
            if values.iter().filter(|value| !value.is_null()).count() > 1 {
                return Err("only one field of a oneof can be set".into());
            }
            message(members, values.iter(), out)
        }
        _ => value(field, datum, out),
    }
}

/// Writes one value, even a default one.
fn value(field: &Field, datum: Datum<'_>, out: &mut Vec<u8>) -> Result<(), Fault> {
    match (&field.kind, datum) {
        (Kind::Leaf(leaf @ (Leaf::Scalar(_) | Leaf::Enum(_))), _) => {
            let (raw, wire_type) = scalar(leaf, datum)?;
            wire::put_tag(field.number, wire_type, out);
            wire::put_raw(raw, wire_type, out);
            Ok(())
        }
        (_, Datum::Null) => Err("Protobuf has no NULL for an item of an array".into()),
        (Kind::Leaf(leaf), _) => {
            wire::put_counted(field.number, out, |out| well_known(leaf, datum, out))
        }
        (Kind::Message(inner), Datum::List(values)) => {
            wire::put_counted(field.number, out, |out| message(inner, values.iter(), out))
        }
        _ => Err(unfit(datum)),
    }
}

/// A scalar with its wire type. NULL gives the default value.
#[inline(always)]
fn scalar<'a>(leaf: &Leaf, datum: Datum<'a>) -> Result<(Raw<'a>, u8), Fault> {
    use ProtoType::*;
    let own = match leaf {
        Leaf::Scalar(own) | Leaf::Wrapper(own) => *own,
        _ => Enum,
    };
    let counted = |bytes| Ok((Raw { bits: 0, bytes }, COUNTED));
    let bits = match (own, datum, leaf) {
        (_, Datum::Null, _) => 0,
        (String, Datum::Str(text), _) => return counted(text.as_bytes()),
        (Bytes, Datum::Bytes(bytes), _) => return counted(bytes),
        (Double, Datum::Double(value), _) => value.to_bits(),
        (Float, Datum::Double(value), _) => (value as f32).to_bits().into(),
        (Bool, Datum::Bool(value), _) => value.into(),
        (Bool, Datum::Str(key), _) => key.parse::<bool>().map_err(|_| unfit(datum))?.into(),
        (Int32 | Sfixed32, ..) => integer::<i32>(datum)? as u64,
        (Uint32 | Fixed32, ..) => integer::<u32>(datum)?.into(),
        (Sint32, ..) => zigzag(integer::<i32>(datum)?.into()),
        (Sint64, ..) => zigzag(integer(datum)?),
        (Uint64 | Fixed64, ..) => integer(datum)?,
        (Int64 | Sfixed64, ..) => integer::<i64>(datum)? as u64,
        (_, Datum::Str(text), Leaf::Enum(symbols)) => {
            let known = symbols.iter().find(|(_, symbol)| symbol == text);
            known.map_or_else(|| integer(datum), |(number, _)| Ok(*number))? as u64
        }
        _ => return Err(unfit(datum)),
    };
    Ok((Raw { bits, bytes: &[] }, wire::wire_type(own)))
}

fn well_known(leaf: &Leaf, datum: Datum<'_>, out: &mut Vec<u8>) -> Result<(), Fault> {
    let integers = |first: u32, values: &[i64], out: &mut Vec<u8>| {
        for (&value, number) in values.iter().zip(first..) {
            wire::put_plain(number, Raw { bits: value as u64, bytes: &[] }, VARINT, out);
        }
    };
    match (leaf, datum) {
        (Leaf::Timestamp, Datum::Int(millis)) => {
            integers(1, &[millis.div_euclid(1000), millis.rem_euclid(1000) * 1_000_000], out);
        }
        (Leaf::Time, Datum::Int(millis)) => {
            let (seconds, nanos) = (millis / 1000, millis % 1000 * 1_000_000);
            integers(1, &[seconds / 3600, seconds / 60 % 60, seconds % 60, nanos], out);
        }
        (Leaf::Date, _) => {
            let since = SignedDuration::from_hours(i64::from(integer::<i32>(datum)?) * 24);
            let date = EPOCH.checked_add(since).map_err(|_| unfit(datum))?;
            integers(1, &[date.year().into(), date.month().into(), date.day().into()], out);
        }
        (Leaf::Decimal(_), Datum::Decimal(value)) => {
            let value = value.get();
            with_twos_complement(&value.unscaled, |bytes| {
                wire::put_plain(1, Raw { bits: 0, bytes }, COUNTED, out);
            });
            integers(2, &[value.digits().into(), value.scale.into()], out);
        }
        _ => scalar(leaf, datum).map(|(raw, wire_type)| wire::put_plain(1, raw, wire_type, out))?,
    }
    Ok(())
}
