//! Tests of the formats that need no registry, through the crate's public interface.

mod csv;
mod properties;
mod records;

use freshet_data::{Datum, Field, Packer, Type, unpack};

use crate::{DecodeError, Decoder, Encoded, Encoding, JsonWriter, Spelling, encoder};

const MONEY: Type = Type::Decimal { precision: 8, scale: 2 };

fn fields(columns: &[(&str, Type)]) -> Vec<Field> {
    columns.iter().map(|(name, ty)| Field::new(*name, ty.clone())).collect()
}

fn all(encoding: &Encoding) -> Vec<usize> {
    (0..encoding.fields.len()).collect()
}

fn decode(decoder: &mut dyn Decoder, bytes: &[u8]) -> Result<Vec<u8>, DecodeError> {
    let mut row = Vec::new();
    decoder.decode(bytes, &mut Packer::row(&mut row))?;
    Ok(row)
}

fn encode(encoding: &Encoding, row: &[Datum<'_>]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let encoded = encoder(encoding, None).unwrap().encode(row, &mut bytes).unwrap();
    (encoded == Encoded::Written).then_some(bytes)
}

/// A record's values as readable JSON with spaces between them, and any fault after a `!`.
fn show(decoder: &mut dyn Decoder, fields: &[Field], bytes: &[u8]) -> String {
    let row = match decode(decoder, bytes) {
        Ok(row) => row,
        Err(error) => return format!("!{error}"),
    };
    assert_eq!(unpack(&row).count(), fields.len());
    let values = unpack(&row).zip(fields).map(|(datum, field)| match datum {
        Datum::Invalid(why) => format!("!{why}"),
        _ => {
            let mut text = Vec::new();
            JsonWriter::new(&field.ty, Spelling::Readable).write(datum, &mut text);
            String::from_utf8(text).unwrap()
        }
    });
    values.collect::<Vec<_>>().join(" ")
}

/// `expected` is either what [`show`] gives or, after a `!`, part of a fault's message.
#[track_caller]
fn check(shown: &str, expected: &str) {
    match expected.strip_prefix('!') {
        Some(part) => assert!(shown.contains('!') && shown.contains(part), "{shown} lacks {part}"),
        None => assert_eq!(shown, expected),
    }
}
