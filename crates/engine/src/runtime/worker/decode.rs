//! A topic's records as rows: key columns, value columns, headers, then a window's bounds.

use freshet_connectors::log::{Record, headers};
use freshet_data::{Datum, Packer};
use freshet_formats::debezium::{ChangeDecoder, Effect};
use freshet_formats::{DecodeError, Decoder, Encoding, FormatError, WindowSuffix};
use freshet_plan::{Relation, Role, Storage};

use crate::runtime::process::Process;
use crate::runtime::record::window_suffix;
use crate::runtime::{Failure, Result};

/// Decodes some of a key's or a value's columns.
pub struct Part {
    decoder: Reader,
    /// The relation's field for each of the encoding's.
    fields: Vec<usize>,
    width: usize,
    /// That of the record that was decoded last. Without an envelope, always an upsert.
    pub effect: Effect,
}

enum Reader {
    Rows(Box<dyn Decoder>),
    Changes(Box<ChangeDecoder>),
}

impl Part {
    /// `plain` makes the decoder for a key or value that has no envelope.
    pub fn new(
        (storage, encoding): (&Storage, &Encoding),
        fields: Vec<usize>,
        wanted: &[usize],
        process: &Process,
        plain: impl FnOnce() -> std::result::Result<Box<dyn Decoder>, FormatError>,
    ) -> Result<Self> {
        // A key in a format without records, such as KAFKA, is not Debezium's own.
        let decoder = if storage.envelope.is_some() && encoding.wrapped {
            let changes = ChangeDecoder::new(encoding, wanted, process.config.registry.as_ref());
            changes.map(|decoder| Reader::Changes(decoder.into()))
        } else {
            plain().map(Reader::Rows)
        };
        let decoder = decoder.map_err(Failure::of)?;
        Ok(Self { decoder, fields, width: wanted.len(), effect: Effect::Upsert })
    }

    /// It waits out a registry's outage, which says nothing about the record.
    #[inline]
    pub fn decode(
        &mut self,
        bytes: Option<&[u8]>,
        out: &mut Packer<'_>,
        process: &Process,
    ) -> std::result::Result<(), String> {
        let Some(bytes) = bytes else {
            (0..self.width).for_each(|_| out.null());
            return Ok(());
        };
        let start = out.mark();
        let attempt = || {
            out.rewind(start);
            match &mut self.decoder {
                Reader::Rows(decoder) => decoder.decode(bytes, out).map(|()| Effect::Upsert),
                Reader::Changes(decoder) => decoder.decode(bytes, out),
            }
        };
        let decoded = process.outlast(attempt, |result| match result {
            Err(DecodeError::Unavailable(reason)) => Some(reason),
            _ => None,
        });
        self.effect = decoded.map_err(|error| error.to_string())?;
        Ok(())
    }

    /// The bytes of a record that has just been decoded, or `None` if it deletes a row.
    #[inline]
    pub fn value<'a>(&self, bytes: Option<&'a [u8]>, is_decoded: bool) -> Option<&'a [u8]> {
        bytes.filter(|_| !is_decoded || self.effect == Effect::Upsert)
    }

    pub fn unseen(&self) -> Vec<usize> {
        let Reader::Rows(decoder) = &self.decoder else { return Vec::new() };
        decoder.unseen().into_iter().map(|index| self.fields[index]).collect()
    }
}

pub struct RecordDecoder {
    key: Option<Part>,
    pub value: Part,
    /// `None` stands for all headers.
    headers: Vec<Option<String>>,
    window: Option<WindowSuffix>,
}

impl RecordDecoder {
    /// Also tells the fields of its rows, in order: those that are `wanted`, and a window's bounds.
    pub fn new(
        relation: &Relation,
        wanted: &[usize],
        process: &Process,
    ) -> Result<(Self, Vec<usize>)> {
        let storage = relation.storage.as_ref().expect("a relation with a topic has storage");
        let mut layout = Vec::new();
        let mut part = |encoding: &Encoding, role| {
            let fields = relation.columns(role);
            let indices: Vec<_> =
                (0..fields.len()).filter(|&at| wanted.binary_search(&fields[at]).is_ok()).collect();
            layout.extend(indices.iter().map(|&at| fields[at]));
            let plain =
                || freshet_formats::decoder(encoding, &indices, process.config.registry.as_ref());
            Part::new((storage, encoding), fields, &indices, process, plain)
        };
        let key = storage.key.as_ref().filter(|key| !key.fields.is_empty());
        let key =
            key.map(|key| part(key, &Role::Key)).transpose()?.filter(|key: &Part| key.width > 0);
        let value = part(&storage.value, &Role::Value)?;
        let mut headers = Vec::new();
        for &field in wanted {
            headers.push(match &relation.roles[field] {
                Role::Headers => None,
                Role::Header(name) => Some(name.clone()),
                _ => continue,
            });
            layout.push(field);
        }
        layout.extend(
            [Role::WindowStart, Role::WindowEnd].iter().flat_map(|role| relation.columns(role)),
        );
        Ok((Self { key, value, headers, window: relation.window.map(window_suffix) }, layout))
    }

    #[inline]
    pub fn decode(
        &mut self,
        record: &Record<'_>,
        out: &mut Vec<u8>,
        process: &Process,
    ) -> std::result::Result<(), String> {
        let out = &mut Packer::row(out);
        let (mut key, mut bounds) = (record.key, [Datum::Null; 2]);
        if let Some((suffix, windowed)) = self.window.zip(key) {
            let (plain, start, end) = suffix.split(windowed).map_err(|error| error.to_string())?;
            (key, bounds) = (Some(plain), [start, end].map(Datum::Int));
        }
        if let Some(part) = &mut self.key {
            part.decode(key, out, process).map_err(|reason| format!("in the key: {reason}"))?;
        }
        self.value.decode(record.value, out, process)?;
        for name in &self.headers {
            pack_headers(record.headers, name.as_deref(), out);
        }
        if self.window.is_some() {
            out.extend(bounds);
        }
        Ok(())
    }
}

fn pack_headers(packed: &[u8], only: Option<&str>, out: &mut Packer<'_>) {
    let datum = |value: Option<_>| value.map_or(Datum::Null, Datum::Bytes);
    if let Some(only) = only {
        let last = headers::iter(packed).filter(|(name, _)| *name == only.as_bytes()).last();
        return out.push(datum(last.and_then(|(_, value)| value)));
    }
    out.list(|list| {
        for (name, value) in headers::iter(packed) {
            list.list(|header| {
                header.str(&String::from_utf8_lossy(name));
                header.push(datum(value));
            });
        }
    });
}
