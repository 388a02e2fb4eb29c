//! A log in a directory. `docs/storage.md` describes its files.
//!
//! Invariant: the manifest alone says what exists. Bytes are put in segment files first, and
//! become part of a topic when one line of the manifest names them.

mod block;
mod catalog;
mod maintenance;
mod manifest;
mod reader;
mod segment;
mod store;
mod writer;

use std::path::Path;
use std::sync::Arc;

use self::catalog::{Change, Definition};
use self::reader::EmbeddedReader;
use self::store::Store;
use self::writer::EmbeddedWriter;
use super::{
    Cleanup, Error, ErrorKind, Log, Offsets, Reader, Result, TopicInfo, TopicSpec, Waker, Writer,
};

const MAX_PARTITIONS: u32 = 100_000;

/// A log that needs no broker. A topic has one partition and keeps everything, by default.
pub struct EmbeddedLog {
    store: Arc<Store>,
}

/// What a commit survives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// The loss of power: a commit waits for the disk.
    Synced,
    /// The end of the process only.
    Unsynced,
}

impl EmbeddedLog {
    /// Opens or creates the log in a directory, and locks it until the log and its readers and
    /// writers are dropped.
    pub fn open(directory: &Path, durability: Durability) -> Result<Self> {
        Ok(Self { store: Arc::new(Store::open(directory, durability)?) })
    }

    /// Creates a log in a temporary directory, which goes when the log does.
    pub fn temporary() -> Result<Self> {
        Ok(Self { store: Arc::new(Store::temporary()?) })
    }
}

impl Log for EmbeddedLog {
    fn describe(&self, topic: &str) -> Result<Option<TopicInfo>> {
        Ok(self.store.catalog().topics.get(topic).map(|topic| topic.definition.info()))
    }

    fn list(&self) -> Result<Vec<String>> {
        Ok(self.store.catalog().topics.keys().cloned().collect())
    }

    fn create(&self, topic: &str, spec: &TopicSpec) -> Result<TopicInfo> {
        let partitions = spec.partitions.unwrap_or(1);
        if !(1..=MAX_PARTITIONS).contains(&partitions) {
            let message = format!("topic '{topic}' must have 1 to {MAX_PARTITIONS} partitions");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let retention = spec.retention.filter(|_| spec.cleanup != Cleanup::Compact);
        let definition = Definition {
            id: fastrand::u128(..),
            partitions,
            replicas: spec.replicas.unwrap_or(1),
            compact: spec.cleanup != Cleanup::Delete,
            retention_ms: retention.and_then(|time| time.as_millis().try_into().ok()),
        };
        let mut editor = self.store.edit()?;
        if self.store.catalog().topics.contains_key(topic) {
            return Err(Error::topic_exists(topic));
        }
        editor.commit(&[(topic, Change::Create(definition))])?;
        Ok(definition.info())
    }

    fn delete(&self, topic: &str) -> Result<()> {
        let mut editor = self.store.edit()?;
        self.store.catalog().topic(topic)?;
        editor.commit(&[(topic, Change::Delete)])
    }

    fn offsets(&self, topic: &str) -> Result<Vec<Offsets>> {
        let catalog = self.store.catalog();
        let partitions = catalog.topic(topic)?.partitions.iter();
        Ok(partitions.map(|p| Offsets { first: p.first, stable: p.end(), high: p.end() }).collect())
    }

    fn reader(&self, topic: &str, starts: &[(u32, u64)], waker: Waker) -> Result<Box<dyn Reader>> {
        Ok(Box::new(EmbeddedReader::new(self.store.clone(), topic, starts, waker)?))
    }

    fn writer(&self, transactional_id: &str) -> Result<Box<dyn Writer + Send>> {
        Ok(Box::new(EmbeddedWriter::new(self.store.clone(), transactional_id)?))
    }

    fn maintain(&self, now: i64) -> Result<()> {
        maintenance::run(&self.store, now)
    }
}

/// Names the file that an operation failed on.
fn failed_at(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |error| Error::new(ErrorKind::Fatal, format!("{}: {error}", path.display()))
}

fn damaged(path: &Path, cause: &str) -> Error {
    Error::new(ErrorKind::DataLost, format!("{} is damaged: {cause}", path.display()))
}
