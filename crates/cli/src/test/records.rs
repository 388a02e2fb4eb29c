//! Records as test files spell them, to a topic's bytes and back.

use std::error::Error;

use base64::prelude::{BASE64_STANDARD, Engine};
use freshet_connectors::log::{self, headers};
use freshet_data::{Datum, Packer, unpack};
use freshet_formats::registry::{Registry, from_spelling, to_spelling};
use freshet_formats::{Encoded, Encoding, Format, WindowSuffix, decoder, encoder};
use freshet_plan::{Relation, Storage};
use serde_json::Value;

use super::files::{Header, Record, Window, text};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The records of one relation's topic.
pub struct Codec<'a> {
    key: Option<&'a Encoding>,
    value: &'a Encoding,
    suffix: Option<WindowSuffix>,
    registry: &'a dyn Registry,
}

pub struct Written {
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<u8>,
    timestamp: i64,
}

impl Written {
    pub fn record(&self) -> log::Record<'_> {
        let (key, value) = (self.key.as_deref(), self.value.as_deref());
        log::Record { key, value, timestamp: self.timestamp, offset: 0, headers: &self.headers }
    }
}

impl<'a> Codec<'a> {
    pub fn new(relation: &'a Relation, registry: &'a dyn Registry) -> Self {
        let Storage { key, value, .. } = relation.storage.as_ref().expect("it has a topic");
        let suffix = relation.window.map(WindowSuffix::from);
        Self { key: key.as_ref().filter(|key| !key.fields.is_empty()), value, suffix, registry }
    }

    pub fn write(&self, record: &Record) -> Result<Written> {
        let mut key = self.key.map_or(Ok(None), |encoding| self.bytes(encoding, &record.key))?;
        if let (Some(key), Some(suffix)) = (&mut key, self.suffix) {
            let window = record.window.ok_or("the topic's keys are windowed: give a \"window\"")?;
            suffix.write(window.start, window.end, key);
        }
        let mut packed = Vec::new();
        for Header { key, value } in record.headers.iter().flatten() {
            let value = value.as_ref().map(|value| BASE64_STANDARD.decode(value)).transpose();
            let value = value.map_err(|why| format!("header {key} is not base64: {why}"))?;
            headers::push(&mut packed, key.as_bytes(), value.as_deref());
        }
        let value = self.bytes(self.value, &record.value)?;
        Ok(Written { key, value, headers: packed, timestamp: record.timestamp.unwrap_or(0) })
    }

    pub fn read(&self, topic: &str, record: &log::Record<'_>) -> Result<Record> {
        let (mut key, mut window) = (record.key, None);
        if let (Some(bytes), Some(suffix)) = (key, self.suffix) {
            let (bare, start, end) = suffix.split(bytes)?;
            (key, window) = (Some(bare), Some(Window { start, end }));
        }
        let header = |(key, value): (&[u8], Option<&[u8]>)| Header {
            key: String::from_utf8_lossy(key).into(),
            value: value.map(|value| BASE64_STANDARD.encode(value)),
        };
        Ok(Record {
            topic: topic.into(),
            key: self.key.map_or(Ok(Value::Null), |encoding| self.spell(encoding, key))?,
            value: self.spell(self.value, record.value)?,
            timestamp: Some(record.timestamp),
            window,
            headers: Some(headers::iter(record.headers).map(header).collect()),
        })
    }

    fn bytes(&self, encoding: &Encoding, spelled: &Value) -> Result<Option<Vec<u8>>> {
        match encoding.format {
            _ if spelled.is_null() => Ok(None),
            Format::None => Ok(None),
            Format::Json => Ok(Some(spelled.to_string().into())),
            Format::Delimited => Ok(Some(text(spelled).into())),
            Format::Kafka => convert(spelled.to_string().as_bytes(), &as_json(encoding), encoding),
            _ => Ok(from_spelling(encoding, spelled, self.registry)?),
        }
    }

    fn spell(&self, encoding: &Encoding, bytes: Option<&[u8]>) -> Result<Value> {
        let Some(bytes) = bytes else { return Ok(Value::Null) };
        Ok(match encoding.format {
            Format::None => Value::Null,
            Format::Json => serde_json::from_slice(bytes)?,
            Format::Delimited => str::from_utf8(bytes)?.into(),
            Format::Kafka => {
                let json = as_json(encoding);
                self.spell(&json, convert(bytes, encoding, &json)?.as_deref())?
            }
            _ => to_spelling(encoding, bytes, self.registry)?,
        })
    }
}

fn as_json(primitive: &Encoding) -> Encoding {
    Encoding::key(Format::Json, primitive.fields.clone())
}

fn convert(bytes: &[u8], from: &Encoding, to: &Encoding) -> Result<Option<Vec<u8>>> {
    let (mut packed, mut converted) = (Vec::new(), Vec::new());
    let all: Vec<_> = (0..from.fields.len()).collect();
    decoder(from, &all, None)?.decode(bytes, &mut Packer::row(&mut packed))?;
    let row: Vec<_> = unpack(&packed).collect();
    if let [Datum::Invalid(why)] = row[..] {
        return Err(why.into());
    }
    let encoded = encoder(to, None)?.encode(&row, &mut converted)?;
    Ok((encoded == Encoded::Written).then_some(converted))
}
