//! Debezium's change events, and the keys that go with them.
//!
//! The row inside an event is read by the format's own decoder. Which types it asks for depends
//! on the event's schema, so the decoder is made again whenever that changes.

mod logical;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use freshet_data::{Datum, Field, Packer, Type, unpack};

use self::logical::{Names, Repair};
use crate::json::Event;
use crate::registry::{self, Registry};
use crate::{DecodeError, Decoder, Encoding, Format, FormatError};

/// What a record does to its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Upsert,
    /// The columns are those of the old row in JSON, as far as the event has them, or else NULL.
    Delete,
    /// A null inside Kafka Connect's schema wrapper. The columns are NULL.
    Tombstone,
}

pub struct ChangeDecoder {
    /// Of the wanted columns alone.
    encoding: Encoding,
    registry: Option<Arc<dyn Registry>>,
    reading: Option<Reading>,
    packed: Vec<u8>,
}

/// How the records of one schema are read.
struct Reading {
    /// The schema's text in JSON, or else the bytes that hold its id.
    schema: Box<[u8]>,
    decoder: Box<dyn Decoder>,
    repairs: Vec<Repair>,
}

impl ChangeDecoder {
    /// As [`decoder`](crate::decoder). The encoding's fields are those of the row or the key.
    pub fn new(
        encoding: &Encoding,
        wanted: &[usize],
        registry: Option<&Arc<dyn Registry>>,
    ) -> Result<Self, FormatError> {
        crate::decoder(encoding, wanted, registry)?;
        let fields = wanted.iter().map(|&index| encoding.fields[index].clone()).collect();
        let encoding =
            Encoding { fields, wrapped: true, iso_times: true, lossy: false, ..encoding.clone() };
        Ok(Self { encoding, registry: registry.cloned(), reading: None, packed: Vec::new() })
    }

    /// As [`Decoder::decode`]. A key is always an upsert.
    pub fn decode(&mut self, bytes: &[u8], out: &mut Packer<'_>) -> Result<Effect, DecodeError> {
        let is_key = self.encoding.is_key;
        if self.encoding.format == Format::Json {
            let event = Event::split(bytes, is_key)?;
            let effect = match event.payload {
                None => Effect::Tombstone,
                Some(_) if is_key => Effect::Upsert,
                Some(_) => effect_of(event.op)?,
            };
            let row = match effect {
                _ if is_key => event.payload,
                Effect::Upsert => Some(event.after.ok_or_else(lacks_row)?),
                _ => event.before,
            };
            match row {
                Some(row) => self.read(event.schema, row)?,
                None => self.packed.clear(),
            }
            self.push_repaired(unpack(&self.packed), out);
            return Ok(effect);
        }
        self.read(bytes.get(..registry::ID_END).unwrap_or(bytes), bytes)?;
        let mut datums = unpack(&self.packed);
        if is_key {
            self.push_repaired(datums, out);
            return Ok(Effect::Upsert);
        }
        let effect = effect_of(datums.next().and_then(Datum::str))?;
        let row = match (effect, datums.next()) {
            (Effect::Upsert, Some(Datum::List(row))) => row,
            (Effect::Upsert, Some(Datum::Invalid(why))) => {
                return Err(DecodeError::Malformed(why.into()));
            }
            (Effect::Upsert, _) => return Err(lacks_row()),
            _ => Default::default(),
        };
        self.push_repaired(row.iter(), out);
        Ok(effect)
    }

    /// Fills `packed`.
    fn read(&mut self, schema: &[u8], bytes: &[u8]) -> Result<(), DecodeError> {
        let reading = match self.reading.take() {
            Some(reading) if *reading.schema == *schema => reading,
            _ => self.compile(schema)?,
        };
        self.packed.clear();
        self.reading.insert(reading).decoder.decode(bytes, &mut Packer::row(&mut self.packed))
    }

    #[cold]
    fn compile(&self, schema: &[u8]) -> Result<Reading, DecodeError> {
        let is_json = self.encoding.format == Format::Json;
        let names = match self.registry.as_ref().filter(|_| !is_json) {
            Some(registry) => Names::of(registry::schema_of(schema, &**registry)?.text.as_bytes()),
            None => Names::of(schema),
        };
        let columns = self.encoding.fields.iter().map(|field| names.plan(field, is_json));
        let (mut fields, repairs): (Vec<_>, _) = columns.unzip();
        if !is_json && !self.encoding.is_key {
            fields = vec![Field::new("op", Type::String), Field::new(AFTER, Type::Struct(fields))];
        }
        let all: Vec<_> = (0..fields.len()).collect();
        let encoding = Encoding { fields, ..self.encoding.clone() };
        let decoder = crate::decoder(&encoding, &all, self.registry.as_ref())
            .map_err(|error| DecodeError::Malformed(error.0))?;
        Ok(Reading { schema: schema.into(), decoder, repairs })
    }

    /// Columns that `row` lacks are NULL.
    fn push_repaired<'a>(&self, mut row: impl Iterator<Item = Datum<'a>>, out: &mut Packer<'_>) {
        for (index, field) in self.encoding.fields.iter().enumerate() {
            match (row.next(), &self.reading) {
                (Some(datum), Some(reading)) => reading.repairs[index].push(field, datum, out),
                _ => out.null(),
            }
        }
    }
}

const AFTER: &str = "after";

/// The columns of the row, given those that a registry has for the whole event.
pub fn row_columns(event: Vec<Field>) -> Option<Vec<Field>> {
    match event.into_iter().find(|field| field.name.eq_ignore_ascii_case(AFTER))?.ty {
        Type::Struct(fields) => Some(fields),
        _ => None,
    }
}

fn effect_of(op: Option<&str>) -> Result<Effect, DecodeError> {
    Err(DecodeError::Malformed(match op {
        Some("c" | "u" | "r") => return Ok(Effect::Upsert),
        Some("d") => return Ok(Effect::Delete),
        Some("t") => "the source table was truncated, which is not applied: its rows remain".into(),
        Some(other) => format!("a Debezium event with op '{other:.20}' changes no row"),
        None => "the record is no Debezium event: it has no \"op\"".into(),
    }))
}

fn lacks_row() -> DecodeError {
    DecodeError::Malformed("the Debezium event has no row in \"after\"".into())
}
