//! Records that are set aside: counted, placed, and written to `KSQL_PROCESSING_LOG`.

use std::collections::HashSet;
use std::sync::Arc;

use base64::Engine;
use freshet_connectors::file::LineIndex;
use freshet_connectors::log::{ErrorKind, Log, TopicSpec};
use freshet_data::{Datum, Position, Type, unpack};
use freshet_dataflow::{Cause, Fault, Rows, Stamp};
use freshet_formats::{JsonWriter, Spelling};
use freshet_plan::RelationId;
use serde_json::json;

use super::Coordinator;
use crate::runtime::committer::Target;
use crate::runtime::protocol::Flaw;
use crate::runtime::record::write_keyless;
use crate::runtime::source_file::{Edition, SourceFile, location};
use crate::runtime::{Failure, Result, SetAside, SetAsideRecord};

pub const RELATION: RelationId = RelationId(0);
const EXAMPLES_PER_CAUSE: usize = 3;
/// Beyond this many, a record that is set aside again is counted again.
const MOST_REMEMBERED: usize = 1 << 20;
/// An entry holds its record twice, and must itself fit Kafka's usual limit of a megabyte.
const MOST_CONTENT_BYTES: usize = 100_000;

pub struct ProcessingLog {
    pub summary: SetAside,
    has_topic: bool,
    /// Each record's source, partition and offset, with a cause that it has been counted under.
    counted: HashSet<(u32, u32, u64, Cause)>,
    /// The file that was looked into last, by its source and partition.
    file: Option<((u32, u32), Arc<SourceFile>, LineIndex)>,
}

#[derive(Default)]
struct Place {
    source: Option<String>,
    topic: Option<String>,
    file: Option<String>,
    line: Option<u64>,
    text: String,
}

impl ProcessingLog {
    pub fn new(service_id: &str) -> Self {
        let summary =
            SetAside { topic: format!("{service_id}ksql_processing_log"), ..SetAside::default() };
        Self { summary, has_topic: false, counted: HashSet::new(), file: None }
    }

    pub fn create_topic(&mut self, log: &dyn Log) -> Result<()> {
        if !self.has_topic {
            match log.create(
                &self.summary.topic,
                &TopicSpec { partitions: Some(1), ..TopicSpec::default() },
            ) {
                Err(error) if error.kind != ErrorKind::TopicExists => {
                    return Err(Failure(format!("cannot create the processing log: {error}")));
                }
                _ => self.has_topic = true,
            }
        }
        Ok(())
    }
}

/// The row as a JSON object.
fn show(fault: &Fault) -> Vec<u8> {
    let valid = |datum| if let Datum::Invalid(_) = datum { Datum::Null } else { datum };
    let row = unpack(&fault.row).take(fault.fields.len()).map(valid);
    let mut text = Vec::new();
    JsonWriter::new(&Type::Struct(fault.fields.to_vec()), Spelling::Readable)
        .write_row(row, &mut text);
    text
}

impl Coordinator {
    pub(super) fn log_flaws(&mut self, mut flaws: Vec<Flaw>) -> Result<()> {
        flaws.sort_by_key(|flaw| {
            let Position { source, partition, offset, .. } = flaw.fault.position;
            (source, partition, offset, flaw.dataflow)
        });
        let mut entries = Rows::default();
        for flaw in flaws {
            self.log_flaw(flaw, &mut entries);
        }
        if !entries.is_empty() {
            self.log.create_topic(&*self.process.config.log)?;
            let topic = &self.log.summary.topic;
            *self.topic_writes.entry(topic.clone()).or_default() += 1;
            self.own_output.push((Target::Topic(topic.as_str().into()), entries.into()));
        }
        Ok(())
    }

    fn log_flaw(&mut self, Flaw { dataflow, fault, mut record }: Flaw, entries: &mut Rows) {
        let Position { source, partition, offset, .. } = fault.position;
        let (cause, reason) = (fault.cause, &fault.reason);
        let feeds = dataflow
            .and_then(|id| self.dataflows.get(&id))
            .map(|dataflow| dataflow.feeds.clone())
            .unwrap_or_default();
        let query = match dataflow.and_then(|id| self.dataflows.get_mut(&id)) {
            Some(dataflow) if dataflow.recipe.name.is_none() || dataflow.replaces.is_some() => {
                return;
            }
            Some(dataflow) => {
                *dataflow.counts.set_aside.entry(cause).or_default() += 1;
                if cause == Cause::Expression {
                    dataflow.first_fault.get_or_init(|| reason.clone());
                }
                dataflow.recipe.name.clone()
            }
            None => None,
        };
        let is_placed = source != RELATION.0;
        let name = (source, partition, offset, cause);
        let is_new = !is_placed || !self.log.counted.contains(&name);
        // Each cursor that passes a record which cannot be read finds it so.
        if !is_new && query.is_none() {
            return;
        }
        if is_placed && self.log.counted.len() < MOST_REMEMBERED {
            self.log.counted.insert(name);
        }
        let place =
            if is_placed { self.place(&fault.position, &mut record) } else { Place::default() };
        let mut record =
            record.unwrap_or_else(|| if fault.row.is_empty() { Vec::new() } else { show(&fault) });
        record.truncate(MOST_CONTENT_BYTES);
        let content = match std::str::from_utf8(&record) {
            Ok(text) if !text.starts_with('\0') => text.to_owned(),
            _ if !fault.row.is_empty() => String::from_utf8_lossy(&show(&fault)).into_owned(),
            _ => String::from_utf8_lossy(&record).into_owned(),
        };

        // A query on the log itself could otherwise feed on its own failures without end.
        if !feeds.iter().any(|&feed| self.source_of(feed) == RELATION) {
            let encoded = base64::engine::general_purpose::STANDARD.encode(&record);
            let message = match cause {
                Cause::Undecodable => json!({"type": 0, "deserializationError":
                    {"target": "value", "errorMessage": reason, "recordB64": encoded, "cause": [], "topic": place.topic}}),
                Cause::Late | Cause::Expression => json!({"type": 1, "recordProcessingError":
                    {"errorMessage": reason, "record": content, "cause": []}}),
                Cause::Unwritable => json!({"type": 3, "serializationError":
                    {"target": "value", "errorMessage": reason, "record": content, "cause": []}}),
            };
            let now = self.process.now();
            let entry = json!({
                "logger": format!("processing.{}", query.as_ref().or(place.source.as_ref()).map_or("", |name| name)),
                "level": "ERROR", "time": now, "message": message, "cause": cause.name(), "query": query,
                "source": place.source, "place": place.text, "partition": place.topic.as_ref().map(|_| partition),
                "offset": place.topic.as_ref().map(|_| offset), "file": place.file, "line": place.line,
                "reason": reason, "record": content,
            });
            write_keyless(entry.to_string().as_bytes(), entries.packed.buffer());
            entries.seal(1, &Stamp { time: now, ..Stamp::NONE }, &[]);
        }

        let summary = &mut self.log.summary;
        if is_new {
            let count = summary.counts.entry(cause).or_default();
            *count += 1;
            if *count <= EXAMPLES_PER_CAUSE as u64 {
                summary.examples.push(SetAsideRecord {
                    cause,
                    query,
                    place: place.text,
                    reason: fault.reason,
                    content,
                });
            }
        }
    }

    /// Fills in a file's record, if it is missing.
    fn place(&mut self, position: &Position, record: &mut Option<Vec<u8>>) -> Place {
        let Position { source, partition, offset, .. } = *position;
        let Some(known) = self.relations.get(&RelationId(source)) else { return Place::default() };
        let mut place =
            Place { source: Some(known.saved.relation.name.clone()), ..Place::default() };
        if let Some(topic) = known.saved.relation.topic() {
            let text = format!("topic {topic}, partition {partition}, offset {offset}");
            return Place { topic: Some(topic.into()), text, ..place };
        }
        let Some(path) = known.notes.files.get(partition as usize) else { return place };
        let relation = &known.saved.relation;
        let base = Edition::base_of(offset, relation);
        let (name, offset) = ((source, partition), offset - base);
        // A growing file may have been rotated since it was looked into.
        let cursors = self.cursors.values().filter(|cursor| cursor.relation.id == relation.id);
        let editions = cursors.filter_map(|cursor| cursor.files.as_ref()?.edition(partition));
        let edition = editions
            .filter(|edition| edition.base == base)
            .max_by_key(|edition| edition.read.map(|read| read.length))
            .or((!location(relation).1).then(Edition::default));
        let is_open = |(open, file, _): &(_, Arc<SourceFile>, _)| {
            *open == name && edition.is_some_and(|edition| file.is(edition))
        };
        if !self.log.file.as_ref().is_some_and(is_open) {
            let file = edition.and_then(|edition| {
                SourceFile::open(relation, path, edition, &self.process).ok().flatten()
            });
            self.log.file =
                file.map(|file| (name, Arc::clone(&file), LineIndex::new(file.input.clone())));
        }
        if let Some((_, file, lines)) = &mut self.log.file {
            place.line = lines.line_of(offset).ok();
            if record.is_none() {
                *record = file.input.record_at(file.framing, offset).ok().flatten();
            }
        }
        let file = path.display().to_string();
        let text = place.line.map_or_else(
            || format!("{file}, byte {offset}"),
            |line| format!("{file}, line {line}"),
        );
        Place { file: Some(file), text, ..place }
    }

    /// Logs the rows that a read has set aside, and tells why an expression failed, if one did.
    pub fn log_read_faults(&mut self, faults: Vec<Fault>) -> Result<Option<String>> {
        let failed = faults.iter().find(|fault| fault.cause == Cause::Expression);
        let reason = failed.map(|fault| fault.reason.clone());
        self.log_flaws(
            faults.into_iter().map(|fault| Flaw { dataflow: None, fault, record: None }).collect(),
        )?;
        Ok(reason)
    }
}
