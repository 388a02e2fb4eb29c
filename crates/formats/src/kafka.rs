//! `KAFKA`, one value as Kafka's own serializers write it, and `NONE`, no value at all.

use freshet_data::{Datum, Field, Packer, Type};

use crate::codec::push_invalid;
use crate::{DecodeError, Decoder, EncodeError, Encoded, Encoder};

/// With no column, it ignores what it reads and writes null.
pub struct Primitive(pub Option<Field>);

impl Decoder for Primitive {
    fn decode(&mut self, bytes: &[u8], out: &mut Packer<'_>) -> Result<(), DecodeError> {
        let Some(field) = &self.0 else { return Ok(()) };
        let datum = match field.ty {
            Type::Int => sized(bytes).map(|bytes| Datum::Int(i32::from_be_bytes(bytes).into())),
            Type::BigInt => sized(bytes).map(|bytes| Datum::Int(i64::from_be_bytes(bytes))),
            Type::Double => sized(bytes).map(|bytes| Datum::Double(f64::from_be_bytes(bytes))),
            Type::String => str::from_utf8(bytes).map(Datum::Str).map_err(|why| why.to_string()),
            _ => Ok(Datum::Bytes(bytes)),
        };
        match datum {
            Ok(datum) => out.push(datum),
            Err(why) => push_invalid(field, bytes.escape_ascii().to_string().as_bytes(), why, out),
        }
        Ok(())
    }
}

fn sized<const N: usize>(bytes: &[u8]) -> Result<[u8; N], String> {
    bytes.try_into().map_err(|_| format!("the KAFKA format needs {N} bytes, not {}", bytes.len()))
}

impl Encoder for Primitive {
    fn encode(&mut self, row: &[Datum<'_>], out: &mut Vec<u8>) -> Result<Encoded, EncodeError> {
        let (Some(field), Some(datum)) = (&self.0, row.first()) else { return Ok(Encoded::Null) };
        match *datum {
            Datum::Int(value) if field.ty == Type::Int => out.extend((value as i32).to_be_bytes()),
            Datum::Int(value) => out.extend(value.to_be_bytes()),
            Datum::Double(value) => out.extend(value.to_be_bytes()),
            Datum::Str(value) => out.extend_from_slice(value.as_bytes()),
            Datum::Bytes(value) => out.extend_from_slice(value),
            _ => return Ok(Encoded::Null),
        }
        Ok(Encoded::Written)
    }
}
