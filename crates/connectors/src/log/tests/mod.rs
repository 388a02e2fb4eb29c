//! One suite for both logs, and what is particular to each.

mod embedded;
mod kafka;
mod suite;

use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::*;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);
const UNLIMITED: Limit = Limit { max_bytes: usize::MAX, end: None };

#[derive(Clone, Debug, Default, PartialEq)]
struct Entry {
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    timestamp: i64,
    headers: Vec<u8>,
}

impl Entry {
    fn new(key: &str, value: &str) -> Self {
        Self { key: Some(key.into()), value: Some(value.into()), timestamp: 7, headers: Vec::new() }
    }

    fn of(record: &Record) -> Self {
        let Record { key, value, timestamp, headers, .. } = *record;
        Self {
            key: key.map(Into::into),
            value: value.map(Into::into),
            timestamp,
            headers: headers.into(),
        }
    }

    fn record(&self) -> Record<'_> {
        let Self { key, value, timestamp, headers } = self;
        Record {
            key: key.as_deref(),
            value: value.as_deref(),
            timestamp: *timestamp,
            offset: 0,
            headers,
        }
    }
}

/// A reader that is read again only when its waker says so.
struct Follower {
    reader: Box<dyn Reader>,
    woken: mpsc::Receiver<()>,
}

impl Follower {
    fn new(log: &dyn Log, topic: &str, starts: &[(u32, u64)]) -> Self {
        let (wake, woken) = mpsc::channel();
        let waker = Arc::new(move || wake.send(()).unwrap_or_default());
        Self { reader: log.reader(topic, starts, waker).unwrap(), woken }
    }

    fn until(
        &mut self,
        partition: u32,
        limit: Limit,
        is_done: impl Fn(Progress) -> bool,
    ) -> Result<Vec<(u64, Entry)>> {
        let mut entries = Vec::new();
        loop {
            let mut bytes = 0;
            let progress = self.reader.read(partition, limit, &mut |record| {
                assert!(bytes < limit.max_bytes);
                bytes += record.size();
                entries.push((record.offset, Entry::of(record)));
            })?;
            assert!(progress.next <= progress.end.min(limit.end.unwrap_or(u64::MAX)));
            if is_done(progress) {
                return Ok(entries);
            }
            if bytes < limit.max_bytes {
                self.woken.recv_timeout(PATIENCE).expect("the waker was not called");
            }
        }
    }
}

fn unique(prefix: &str) -> String {
    format!("{prefix}-{:x}", fastrand::u64(..))
}

fn new_topic(log: &dyn Log, partitions: u32) -> String {
    let name = unique("topic");
    log.create(&name, &TopicSpec { partitions: Some(partitions), ..TopicSpec::default() }).unwrap();
    name
}

fn send(writer: &mut dyn Writer, topic: &str, partition: u32, entries: &[Entry]) {
    let topic = writer.topic(topic).unwrap();
    entries.iter().for_each(|entry| writer.send(topic, partition, &entry.record()).unwrap());
}

fn commit(log: &dyn Log, topic: &str, entries: &[Entry]) {
    let mut writer = log.writer(&unique("writer")).unwrap();
    send(&mut *writer, topic, 0, entries);
    writer.commit().unwrap();
}

fn read_with_offsets(log: &dyn Log, topic: &str, partition: u32) -> Result<Vec<(u64, Entry)>> {
    let Offsets { first, high, .. } = log.offsets(topic)?[partition as usize];
    let mut follower = Follower::new(log, topic, &[(partition, first)]);
    follower.until(partition, UNLIMITED, |progress| progress.caught_up && progress.next >= high)
}

fn read_all(log: &dyn Log, topic: &str, partition: u32) -> Vec<Entry> {
    without_offsets(read_with_offsets(log, topic, partition).unwrap())
}

fn without_offsets(entries: Vec<(u64, Entry)>) -> Vec<Entry> {
    entries.into_iter().map(|(_, entry)| entry).collect()
}

fn numbered(count: usize, value_bytes: usize) -> Vec<Entry> {
    (0..count).map(|n| Entry::new(&n.to_string(), &"v".repeat(value_bytes))).collect()
}

#[track_caller]
fn kind<T>(result: Result<T>) -> ErrorKind {
    result.err().expect("an error").kind
}
