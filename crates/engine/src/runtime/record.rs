//! A relation's rows as the records of its topic.

use std::sync::Arc;

use freshet_connectors::log::{Record, partition_for};
use freshet_data::Datum;
use freshet_dataflow::{Change, Chunk};
use freshet_formats::{EncodeError, Encoded, Encoder, Format, WindowSuffix};
use freshet_plan::{Kind, Node, Query, Relation, Role, Step, WindowedKey};
use serde::{Deserialize, Serialize};

use super::process::Process;
use super::{Failure, Result};

/// An encoded record begins with these flags and its key's length.
const HAS_KEY: u8 = 1;
const HAS_VALUE: u8 = 2;
const PREFIX: usize = 5;

pub fn window_suffix(window: WindowedKey) -> WindowSuffix {
    match window {
        WindowedKey::Tumbling { size } | WindowedKey::Hopping { size } => {
            WindowSuffix::Start { size }
        }
        WindowedKey::Session => WindowSuffix::Session,
    }
}

/// Encodes some of a row's columns.
pub struct Part {
    encoder: Box<dyn Encoder>,
    columns: Vec<usize>,
    /// It waits until the registry answers and accepts its schema.
    waits: bool,
}

impl Part {
    pub fn new(encoder: Box<dyn Encoder>, columns: Vec<usize>) -> Self {
        Self { encoder, columns, waits: true }
    }

    /// Tells whether anything was written; a null is not.
    #[inline]
    pub fn encode(
        &mut self,
        row: &[Datum<'_>],
        out: &mut Vec<u8>,
        process: &Process,
    ) -> std::result::Result<bool, String> {
        let picked: Vec<_>;
        let datums = match self.columns[..] {
            [] => &[],
            [only] => &row[only..=only],
            [first, .., last] if last - first + 1 == self.columns.len() => &row[first..=last],
            _ => {
                picked = self.columns.iter().map(|&column| row[column]).collect();
                &picked[..]
            }
        };
        let start = out.len();
        let attempt = || {
            out.truncate(start);
            self.encoder.encode(datums, out)
        };
        let encoded = process.outlast(attempt, |result| match result {
            Err(EncodeError::Unavailable(reason)) if self.waits => Some(reason),
            _ => None,
        });
        encoded.map(|encoded| encoded == Encoded::Written).map_err(|error| error.to_string())
    }
}

/// What makes the rows that are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    /// `INSERT … VALUES`, whose user is told at once if the registry is in the way.
    Insert,
    Query {
        /// Key columns that are all NULL stand for a null key that was read.
        keeps_key: bool,
        /// The records' times come from a `TIMESTAMP` column.
        states_time: bool,
    },
}

impl Origin {
    pub fn of(query: &Query) -> Self {
        let states_time = matches!(&query.plan.node, Node::Map { steps, .. }
            if matches!(steps.last(), Some(Step::SetTime(_))));
        Self::Query { keeps_key: query.keeps_key, states_time }
    }
}

pub struct RecordEncoder {
    key: Option<Part>,
    value: Part,
    /// With the column of the window's start, which its end follows.
    window: Option<(WindowSuffix, usize)>,
    partitions: u32,
    /// The topic is a compacted one in Kafka, which takes no record without a key.
    needs_key: bool,
    /// Records with a NULL key replace each other too, so they must share a partition.
    keeps_order: bool,
    key_is_json: bool,
    /// Several key columns form a record even if all are NULL.
    key_is_record: bool,
    states_time: bool,
    process: Arc<Process>,
}

impl RecordEncoder {
    pub fn new(
        relation: &Relation,
        partitions: u32,
        origin: Origin,
        process: &Arc<Process>,
    ) -> Result<Self> {
        let storage = relation.storage.as_ref().expect("a relation with a topic has storage");
        let part = |encoding, role| {
            let encoder = freshet_formats::encoder(encoding, process.config.registry.as_ref());
            let part = Part::new(encoder.map_err(Failure::of)?, relation.columns(role));
            Ok(Part { waits: origin != Origin::Insert, ..part })
        };
        let key = storage.key.as_ref().filter(|key| !key.fields.is_empty());
        let start = relation.columns(&Role::WindowStart).first().copied();
        Ok(Self {
            key: key.map(|key| part(key, &Role::Key)).transpose()?,
            value: part(&storage.value, &Role::Value)?,
            window: relation.window.map(window_suffix).zip(start),
            partitions,
            needs_key: relation.kind == Kind::Table && process.config.kafka,
            keeps_order: relation.kind == Kind::Table || relation.window.is_some(),
            key_is_json: key.is_some_and(|key| key.format == Format::Json),
            key_is_record: key.is_some_and(|key| key.fields.len() > 1)
                && !matches!(origin, Origin::Query { keeps_key: true, .. }),
            states_time: matches!(origin, Origin::Query { states_time: true, .. }),
            process: Arc::clone(process),
        })
    }

    /// Appends the record in the form that [`record_at`] reads, and tells its partition.
    pub fn encode(
        &mut self,
        change: &Change<'_>,
        out: &mut Vec<u8>,
    ) -> std::result::Result<u32, String> {
        let Change { row, diff, stamp } = *change;
        if self.states_time && diff > 0 && stamp.time < 0 {
            let time = stamp.time;
            return Err(format!("the TIMESTAMP {time} is before 1970, which a topic cannot hold"));
        }
        let start = out.len() + PREFIX;
        out.resize(start, 0);
        let mut has_key = match &mut self.key {
            Some(key)
                if self.key_is_record
                    || key.columns.iter().any(|&column| !row[column].is_null()) =>
            {
                key.encode(row, out, &self.process)?
            }
            _ => false,
        };
        if !has_key && self.needs_key && self.window.is_none() {
            match &self.key {
                Some(_) if self.key_is_json => out.extend_from_slice(b"null"),
                Some(_) => return Err(NULL_KEY.into()),
                None => {}
            }
            has_key = true;
        }
        let partition = if has_key || self.keeps_order {
            partition_for(&out[start..], self.partitions)
        } else {
            stamp.position.partition % self.partitions
        };
        if let Some((suffix, column)) = self.window
            && let (Some(from), Some(to)) = (row[column].int(), row[column + 1].int())
        {
            suffix.write(from, to, out);
            has_key = true;
        }
        let key_length = (out.len() - start) as u32;
        let has_value = diff > 0 && self.value.encode(row, out, &self.process)?;
        out[start - PREFIX] = u8::from(has_key) * HAS_KEY + u8::from(has_value) * HAS_VALUE;
        out[start - 4..start].copy_from_slice(&key_length.to_le_bytes());
        Ok(partition)
    }
}

/// Appends a record that has only a value, in the form that [`record_at`] reads.
pub fn write_keyless(value: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&[HAS_VALUE, 0, 0, 0, 0]);
    out.extend_from_slice(value);
}

const NULL_KEY: &str = "the row is in the table, but a compacted topic cannot hold its NULL key; \
    use KEY_FORMAT='JSON', or COALESCE the key";

/// The partition and record of an encoded row.
#[inline]
pub fn record_at(chunk: &Chunk, index: usize) -> (u32, Record<'_>) {
    let row = chunk.get(index);
    let (&[flags, length @ ..], rest) =
        row.bytes.split_first_chunk::<PREFIX>().expect("a record's prefix");
    let (key, value) = rest.split_at(u32::from_le_bytes(length) as usize);
    let record = Record {
        key: (flags & HAS_KEY != 0).then_some(key),
        value: (flags & HAS_VALUE != 0).then_some(value),
        // Kafka has no times before 1970.
        timestamp: chunk.stamps.get(index).record_time().max(0),
        offset: 0,
        headers: chunk.stamps.headers(index),
    };
    (row.hash, record)
}
