//! `PRINT`: a topic's records as lines of text.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use freshet_connectors::log::{Limit, Reader, Record};
use freshet_data::{Packer, Type, text, unpack};
use freshet_formats::{Decoder, Encoded, Encoder, Encoding, Format, WindowSuffix};
use freshet_sql::ast::Spanned;

use super::topics::no_such_topic;
use crate::{Engine, Result};

const BATCH_BYTES: usize = 64 << 10;

/// Unless the engine is following, it shows what the topic holds and ends.
pub struct Print {
    reader: Box<dyn Reader>,
    woken: Receiver<()>,
    /// The partitions that may have more, each with the offset to stop at.
    open: Vec<(u32, Option<u64>)>,
    layout: Layout,
    interval: u64,
    seen: u64,
    left: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Printed {
    Lines(Vec<String>),
    /// Nothing came in time.
    Pending,
    Ended,
}

impl Print {
    pub(super) fn start(
        engine: &Engine,
        topic: &Spanned<String>,
        from_beginning: bool,
        interval: Option<u64>,
        limit: Option<u64>,
    ) -> Result<Self> {
        let (log, name, following) = (engine.log(), &topic.value, engine.is_following());
        if !following {
            engine.runtime().drain()?;
        }
        if log.describe(name)?.is_none() {
            let error = no_such_topic(engine, name, "Topic names are case-sensitive.")?;
            return Err(error.at(topic.span).into());
        }
        let partitions: Vec<_> = (0..).zip(log.offsets(name)?).collect();
        let from_beginning = from_beginning || !following;
        let starts = partitions.iter().map(|&(partition, offsets)| {
            (partition, if from_beginning { offsets.first } else { offsets.stable })
        });
        let ends = partitions
            .iter()
            .map(|&(partition, offsets)| (partition, (!following).then_some(offsets.stable)));
        let (waker, woken) = mpsc::sync_channel(1);
        // If the channel is full, a wake-up is waiting already.
        let waker = Arc::new(move || waker.try_send(()).unwrap_or(()));
        Ok(Self {
            reader: log.reader(name, &starts.collect::<Vec<_>>(), waker)?,
            woken,
            open: ends.collect(),
            layout: Layout::of(engine, name),
            interval: interval.unwrap_or(1).max(1),
            seen: 0,
            left: limit.unwrap_or(u64::MAX),
        })
    }

    /// Waits for the next lines, but not for longer than `patience` at a time.
    pub fn poll(&mut self, patience: Duration) -> Result<Printed> {
        while self.left > 0 && !self.open.is_empty() {
            let (seen, open) = (self.seen, self.open.len());
            let lines = self.read()?;
            if !lines.is_empty() {
                return Ok(Printed::Lines(lines));
            }
            let stalled = (seen, open) == (self.seen, self.open.len());
            if stalled && self.woken.recv_timeout(patience).is_err() {
                return Ok(Printed::Pending);
            }
        }
        Ok(Printed::Ended)
    }

    fn read(&mut self) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        for (partition, end) in std::mem::take(&mut self.open) {
            let limit = Limit { max_bytes: BATCH_BYTES, end };
            let progress = self.reader.read(partition, limit, &mut |record| {
                if self.left > 0 && self.seen.is_multiple_of(self.interval) {
                    lines.push(self.layout.line(partition, record));
                    self.left -= 1;
                }
                self.seen += 1;
            })?;
            if end.is_none_or(|end| progress.next < end) {
                self.open.push((partition, end));
            }
        }
        Ok(lines)
    }
}

/// What the catalog knows of a topic's records.
#[derive(Default)]
struct Layout {
    key: Option<Transcoder>,
    value: Option<Transcoder>,
    window: Option<WindowSuffix>,
}

impl Layout {
    fn of(engine: &Engine, topic: &str) -> Self {
        let catalog = engine.catalog();
        let relation = catalog.entries().map(|e| &e.relation).rfind(|r| r.topic() == Some(topic));
        let Some((relation, storage)) = relation.and_then(|r| Some((r, r.storage.as_ref()?)))
        else {
            return Self::default();
        };
        Self {
            key: storage.key.as_ref().and_then(|key| Transcoder::new(key, engine)),
            value: Transcoder::new(&storage.value, engine),
            window: relation.window.map(WindowSuffix::from),
        }
    }

    fn line(&mut self, partition: u32, record: &Record) -> String {
        let time = match record.timestamp {
            ..0 => "N/A".to_owned(),
            time => format!("{} Z", text::timestamp(time)).replace('-', "/").replace('T', " "),
        };
        let windowed = self.window.zip(record.key).and_then(|(suffix, key)| suffix.split(key).ok());
        let key = match (windowed, self.window) {
            (None, _) => show(record.key, &mut self.key),
            (Some((key, start, end)), Some(WindowSuffix::Session)) => {
                format!("[{}@{start}/{end}]", show(Some(key), &mut self.key))
            }
            (Some((key, start, _)), _) => format!("[{}@{start}/-]", show(Some(key), &mut self.key)),
        };
        let value = show(record.value, &mut self.value);
        format!("rowtime: {time}, key: {key}, value: {value}, partition: {partition}")
    }
}

/// One line, which holds nothing that a terminal would act on.
fn show(bytes: Option<&[u8]>, transcoder: &mut Option<Transcoder>) -> String {
    let Some(bytes) = bytes else { return "<null>".to_owned() };
    let json = transcoder.as_mut().and_then(|transcoder| transcoder.json(bytes));
    let bytes = json.as_deref().unwrap_or(bytes);
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains(char::is_control) => text.to_owned(),
        _ => bytes.escape_ascii().to_string(),
    }
}

/// Rewrites a binary format's records as JSON.
struct Transcoder(Box<dyn Decoder>, Box<dyn Encoder>);

impl Transcoder {
    fn new(encoding: &Encoding, engine: &Engine) -> Option<Self> {
        let is_text = match encoding.format {
            Format::Kafka => encoding.fields.iter().all(|field| field.ty == Type::String),
            format => matches!(format, Format::Json | Format::Delimited | Format::None),
        };
        if is_text {
            return None;
        }
        let all: Vec<_> = (0..encoding.fields.len()).collect();
        let json = Encoding::value(Format::Json, encoding.fields.clone());
        let json = Encoding { wrapped: !encoding.is_bare(), ..json };
        let decoder = freshet_formats::decoder(encoding, &all, engine.registry()).ok()?;
        Some(Self(decoder, freshet_formats::encoder(&json, None).ok()?))
    }

    fn json(&mut self, bytes: &[u8]) -> Option<Vec<u8>> {
        let (mut row, mut json) = (Vec::new(), Vec::new());
        self.0.decode(bytes, &mut Packer::row(&mut row)).ok()?;
        let written = self.1.encode(&unpack(&row).collect::<Vec<_>>(), &mut json).ok()?;
        (written == Encoded::Written).then_some(json)
    }
}
