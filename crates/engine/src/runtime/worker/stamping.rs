//! Giving each decoded record its event time and position, or setting it aside.

use std::sync::Arc;

use freshet_data::{Datum, Position, Type, unpack};
use freshet_dataflow::{Cause, Chunk, Fault, Rows, Stamp};
use freshet_expr::datetime::{Leniency, TimePattern, Zone};
use freshet_plan::{EventTime, Kind, Relation, Role};

use super::Reading;
use crate::runtime::coordinator::watermark_delay;
use crate::runtime::protocol::Flaw;
use crate::runtime::{Failure, Result};

const DAY: i64 = 86_400_000;

/// A record whose columns have just been written to the rows' buffer.
pub struct Arrival<'a> {
    pub partition: u32,
    pub offset: u64,
    pub timestamp: i64,
    /// `None` for a null value.
    pub value: Option<&'a [u8]>,
    pub headers: &'a [u8],
}

pub struct Stamper {
    pub rows: Rows,
    layout: Arc<[usize]>,
    source: u32,
    time: TimeSource,
    delay: i64,
    max_skew: i64,
    /// A table's row needs a key: the places of its columns.
    table_key: Option<Vec<usize>>,
    is_topic: bool,
    /// As in ksqlDB, a null value is set aside if the event time is in a value column.
    lossy: bool,
}

enum TimeSource {
    Record,
    Ingress,
    Column { place: usize, name: String, unit: i64, pattern: Option<TimePattern> },
}

/// The fields that queries read and those that must be decoded anyway, in ascending order.
pub fn with_required_fields(relation: &Relation, read: &[usize]) -> Vec<usize> {
    let mut fields = read.to_vec();
    if relation.kind == Kind::Table {
        fields.extend(relation.columns(&Role::Key));
    }
    if let EventTime::Column { field, .. } = relation.timing.event_time {
        fields.push(field);
    }
    fields.sort_unstable();
    fields.dedup();
    fields
}

impl Stamper {
    /// `layout` lists the fields in the order in which they are decoded.
    pub fn new(relation: &Relation, layout: Vec<usize>) -> Result<Self> {
        let place =
            |field| layout.iter().position(|&other| other == field).expect("a required field");
        let lossy = relation.storage.as_ref().is_some_and(|storage| storage.value.lossy);
        let leniency = if lossy { Leniency::Clamp } else { Leniency::Strict };
        let time = match &relation.timing.event_time {
            EventTime::Record => TimeSource::Record,
            EventTime::Ingress => TimeSource::Ingress,
            EventTime::Column { field, pattern } => TimeSource::Column {
                place: place(*field),
                name: relation.fields[*field].name.clone(),
                unit: if relation.fields[*field].ty == Type::Date { DAY } else { 1 },
                pattern: pattern
                    .as_deref()
                    .map(|pattern| TimePattern::with_leniency(pattern, leniency))
                    .transpose()
                    .map_err(Failure::of)?,
            },
        };
        let key: Vec<_> =
            if relation.kind == Kind::Table { relation.columns(&Role::Key) } else { Vec::new() };
        Ok(Self {
            rows: Rows::default(),
            source: relation.id.0,
            time,
            delay: watermark_delay(relation),
            max_skew: relation.timing.max_clock_skew,
            table_key: (!key.is_empty()).then(|| key.into_iter().map(place).collect()),
            is_topic: relation.topic().is_some(),
            lossy: lossy && relation.storage.as_ref().is_some_and(|s| s.envelope.is_none()),
            layout: layout.into(),
        })
    }

    pub fn has_time_column(&self) -> bool {
        matches!(self.time, TimeSource::Column { .. })
    }

    /// Ends the row in the buffer. `high` is the partition's highest event time so far.
    #[inline]
    pub fn accept(
        &mut self,
        decoded: std::result::Result<(), String>,
        arrival: &Arrival<'_>,
        high: &mut i64,
        reading: &mut Reading<'_>,
    ) {
        let (source, partition, offset) = (self.source, arrival.partition, arrival.offset);
        let position = |high| Position { high, source, partition, offset, sequence: 0 };
        reading.consumed.rows += 1;
        match decoded
            .and_then(|()| self.check_key())
            .and_then(|()| self.time(arrival, reading.epoch.now))
        {
            Ok(time) => {
                if time.saturating_sub(reading.epoch.now) > self.max_skew {
                    reading.consumed.ahead += 1;
                } else {
                    *high = time.max(*high);
                }
                let watermark = high.saturating_sub(self.delay);
                let stamp = Stamp { position: position(*high), time, watermark, ..Stamp::NONE };
                self.rows.seal(arrival.value.is_some().into(), &stamp, arrival.headers);
            }
            Err(reason) => {
                self.rows.packed.discard();
                let (cause, position) = (Cause::Undecodable, position(*high));
                let fault =
                    Fault { cause, reason, position, row: Vec::new(), fields: Arc::default() };
                reading.flaws.push(Flaw {
                    dataflow: None,
                    fault,
                    record: arrival.value.map(Vec::from),
                });
            }
        }
    }

    /// Raises the positions and watermarks of rows that were stamped as if nothing came before.
    pub fn follow(&self, rows: &mut Rows, high: i64) {
        for stamp in
            rows.stamps.as_mut_slice().iter_mut().take_while(|stamp| stamp.position.high < high)
        {
            stamp.position.high = high;
            stamp.watermark = high.saturating_sub(self.delay);
        }
    }

    pub fn chunk(&self, rows: Rows) -> Chunk {
        Chunk { decoded: Some(Arc::clone(&self.layout)), ..rows.into() }
    }

    pub fn send(&mut self, reading: &mut Reading<'_>) {
        if !self.rows.is_empty() {
            let rows = self.rows.take();
            reading.tap.send(&self.chunk(rows));
            (reading.step)();
        }
    }

    #[inline]
    fn column(&self, place: usize) -> Datum<'_> {
        unpack(self.rows.packed.unsealed()).nth(place).unwrap_or(Datum::Null)
    }

    #[inline]
    fn check_key(&self) -> std::result::Result<(), String> {
        let Some(places) = &self.table_key else { return Ok(()) };
        let mut all_null = true;
        for &place in places {
            match self.column(place) {
                Datum::Invalid(reason) => return Err(reason.into()),
                datum => all_null &= datum.is_null(),
            }
        }
        if all_null {
            Err("a table's record needs a key, and this one's is NULL".into())
        } else {
            Ok(())
        }
    }

    #[inline]
    fn time(&self, arrival: &Arrival<'_>, now: i64) -> std::result::Result<i64, String> {
        let time = match &self.time {
            TimeSource::Record => arrival.timestamp,
            TimeSource::Ingress => now,
            TimeSource::Column { place, name, unit, pattern } => {
                match (self.column(*place), pattern) {
                    (Datum::Int(time), _) => time.saturating_mul(*unit),
                    (Datum::Str(text), Some(pattern)) => pattern
                        .parse(text, &Zone::UTC)
                        .map_err(|error| format!("column {name}: {error}"))?,
                    (Datum::Invalid(reason), _) => return Err(reason.into()),
                    // A deletion has no value to take its time from.
                    _ if arrival.value.is_none() && !self.lossy => arrival.timestamp,
                    _ => return Err(format!("column {name} gives the event time, but is NULL")),
                }
            }
        };
        if time < 0 && self.is_topic {
            return Err(format!("the event time {time} is before 1970, which a topic cannot hold"));
        }
        Ok(time)
    }
}
