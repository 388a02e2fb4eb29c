//! The journal: a compacted topic whose last record says which manifest is the committed one.
//!
//! A record is written in the same transaction as the output of its epochs, so output, offsets and
//! state are committed together or not at all.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use freshet_connectors::log::{self, Cleanup, ErrorKind, Limit, Log, Record, TopicSpec, Writer};
use freshet_dataflow::Location;
use serde::{Deserialize, Serialize};

use super::Store;
use crate::runtime::{Failure, Result};

/// Of the journal's records, manifests, definitions and blobs together.
const VERSION: u32 = 1;
const KEY: &[u8] = b"commit";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    version: u32,
    /// The start of the engine that wrote it.
    run: u64,
    /// `None` before the first commit.
    pub manifest: Option<Location>,
    /// The address of the bucket that has its files.
    #[serde(skip_serializing_if = "Option::is_none")]
    checkpoints: Option<String>,
    /// How many processes the engine had, if it had several.
    #[serde(skip_serializing_if = "Option::is_none")]
    processes: Option<usize>,
}

impl Entry {
    pub fn processes(&self) -> usize {
        self.processes.unwrap_or(1)
    }
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

/// Visits the committed records at these offsets of a topic's one partition.
pub fn read(
    log: &dyn Log,
    topic: &str,
    offsets: Range<u64>,
    visit: &mut dyn FnMut(&Record<'_>),
) -> Result<()> {
    if offsets.is_empty() {
        return Ok(());
    }
    let thread = std::thread::current();
    let reader = log.reader(topic, &[(0, offsets.start)], Arc::new(move || thread.unpark()));
    let (mut reader, limit) =
        (reader.map_err(Failure::of)?, Limit { max_bytes: usize::MAX, end: Some(offsets.end) });
    while reader.read(0, limit, visit).map_err(Failure::of)?.next < offsets.end {
        std::thread::park_timeout(Duration::from_millis(20));
    }
    Ok(())
}

/// Of a service's journal or state.
pub fn topic_name(service_id: &str, role: &str) -> String {
    format!("_freshet_{service_id}_{role}")
}

/// Creates one of a service's own topics, unless it exists.
pub fn create_topic(log: &dyn Log, topic: &str) -> Result<()> {
    let spec = TopicSpec { partitions: Some(1), cleanup: Cleanup::Compact, ..TopicSpec::default() };
    if log.describe(topic).map_err(Failure::of)?.is_none()
        && let Err(error) = log.create(topic, &spec)
        && error.kind != ErrorKind::TopicExists
    {
        return Err(Failure(format!("cannot create the topic {topic}: {error}")));
    }
    Ok(())
}

impl Store {
    pub fn create_topics(&self) -> Result<()> {
        let mut topics = self.state_topic().into_iter().chain([&self.journal_topic]);
        topics.try_for_each(|topic| create_topic(&*self.log, topic))
    }

    pub fn entry(&self, manifest: Option<Location>) -> Entry {
        let checkpoints = self.bucket().map(|bucket| bucket.address.clone());
        let processes = Some(self.processes).filter(|&count| count > 1);
        Entry { version: VERSION, run: self.run, manifest, checkpoints, processes }
    }

    /// Another mirror would lack the files that are saved already.
    pub fn check_mirror(&self, last: &Entry) -> Result<()> {
        if last.manifest.is_none() || last.checkpoints == self.entry(None).checkpoints {
            return Ok(());
        }
        let flag = match &last.checkpoints {
            Some(address) => format!("with --checkpoints {address}"),
            None => "without --checkpoints".into(),
        };
        Err(Failure(format!(
            "this service's state was saved {flag}. Start it so, or use another --service-id"
        )))
    }

    pub fn send_entry(&self, entry: &Entry, writer: &mut dyn Writer, now: i64) -> log::Result<()> {
        let value = serde_json::to_vec(entry).expect("an entry is plain data");
        let topic = writer.topic(&self.journal_topic)?;
        writer.send(
            topic,
            0,
            &Record { key: Some(KEY), value: Some(&value), timestamp: now, ..Record::default() },
        )
    }

    /// The last committed entry. After fencing, it waits for the transaction that was open to end.
    pub fn last_entry(&self, has_fenced: bool) -> Result<Option<Entry>> {
        let topic = &self.journal_topic;
        let offsets = self.log.offsets(topic).map_err(Failure::of)?[0];
        let end = if has_fenced { offsets.high } else { offsets.stable };
        let (mut last, mut reach) = (None, 16);
        while last.is_none() {
            let start = end.saturating_sub(reach).max(offsets.first);
            read(&*self.log, topic, start..end, &mut |record| last = record.value.map(Vec::from))?;
            if start == offsets.first {
                break;
            }
            reach *= 16;
        }
        let Some(last) = last else { return Ok(None) };
        let damaged =
            |error| Failure(format!("the last record of {topic} is not Freshet's: {error}"));
        match serde_json::from_slice(&last).map_err(damaged)? {
            Versioned { version: VERSION } => {
                serde_json::from_slice(&last).map(Some).map_err(damaged)
            }
            Versioned { version } => Err(Failure(format!(
                "the saved state has format version {version}, and this Freshet reads {VERSION}; use a newer one"
            ))),
        }
    }
}
