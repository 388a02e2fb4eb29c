//! Partitioned, transactional topics, in Kafka or in a directory, behind one trait.

mod embedded;
mod error;
mod field;
pub mod headers;
mod kafka;
mod partitioner;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

pub use embedded::{Durability, EmbeddedLog};
pub use error::{Error, ErrorKind, Result};
pub use kafka::{KafkaLog, Membership};
pub use partitioner::partition_for;

/// A set of topics.
pub trait Log: Send + Sync {
    /// The topic's shape and identity, or `None` if there is no such topic.
    fn describe(&self, topic: &str) -> Result<Option<TopicInfo>>;

    /// The names of all topics, sorted.
    fn list(&self) -> Result<Vec<String>>;

    /// Creates a topic and waits until it can be used. Fails with [`ErrorKind::TopicExists`].
    fn create(&self, topic: &str, spec: &TopicSpec) -> Result<TopicInfo>;

    /// Deletes a topic. Fails with [`ErrorKind::UnknownTopic`].
    fn delete(&self, topic: &str) -> Result<()>;

    /// The present bounds of each partition, in order.
    fn offsets(&self, topic: &str) -> Result<Vec<Offsets>>;

    /// Starts reading committed records from each `(partition, offset)`.
    ///
    /// Once a [`Reader::read`] has stopped for want of records, `waker` is called when there is
    /// reason to read that partition again. It may be called more often, from any thread; it must
    /// be quick and must not call into the log.
    fn reader(&self, topic: &str, starts: &[(u32, u64)], waker: Waker) -> Result<Box<dyn Reader>>;

    /// Opens a writer. The earlier holder of the id is fenced, and its open transaction aborted.
    ///
    /// Nothing else touches transactions, so a run that opens no writer pays nothing for them.
    fn writer(&self, transactional_id: &str) -> Result<Box<dyn Writer + Send>>;

    /// Applies retention and compaction, at `now` in milliseconds since 1970, where no broker
    /// does. It may take a while, but does not hold up readers or writers.
    fn maintain(&self, now: i64) -> Result<()>;
}

/// Tells a reader's thread that there may be something to read.
pub type Waker = Arc<dyn Fn() + Send + Sync>;

/// A position in each of some partitions of one topic.
pub trait Reader: Send {
    /// Visits the next records of a partition, in order, without waiting for any to arrive.
    ///
    /// Fails with [`ErrorKind::DataLost`] rather than pass over records that are gone.
    fn read(
        &mut self,
        partition: u32,
        limit: Limit,
        visit: &mut dyn FnMut(&Record),
    ) -> Result<Progress>;
}

/// Writes transactions, each of which begins with its first record.
pub trait Writer {
    /// Looks a topic up. The handle serves this writer until the topic is deleted.
    fn topic(&mut self, name: &str) -> Result<TopicHandle>;

    /// Adds a record, whose `offset` is ignored, to the transaction. Waits while buffers are full.
    fn send(&mut self, topic: TopicHandle, partition: u32, record: &Record) -> Result<()>;

    /// Makes the transaction's records visible, in all topics or in none. Free if there are none.
    fn commit(&mut self) -> Result<()>;

    /// Discards the transaction's records.
    fn abort(&mut self) -> Result<()>;
}

/// A topic, as one [`Writer`] knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicHandle(usize);

/// One entry of a partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Record<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// Milliseconds since 1970, or -1 if there is none.
    pub timestamp: i64,
    pub offset: u64,
    /// Packed by [`headers::push`]; empty if there are none.
    pub headers: &'a [u8],
}

impl Record<'_> {
    /// What the record counts for against [`Limit::max_bytes`]. Never 0, so that a limit also
    /// bounds a run of empty records.
    pub fn size(&self) -> usize {
        let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        16 + length(self.key) + length(self.value) + self.headers.len()
    }
}

/// Where a read stops.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    /// Stop once the visited records' [sizes](Record::size) reach this.
    pub max_bytes: usize,
    /// Stop before this offset.
    pub end: Option<u64>,
}

/// Where a read has left a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// Every record before this offset has been visited. Offsets have gaps, so this can move
    /// without any record; it never moves beyond [`Limit::end`].
    pub next: u64,
    /// The end of the partition as last heard, at least `next`.
    pub end: u64,
    /// Whether `next` is the end of the committed records, as last heard.
    pub caught_up: bool,
    /// The last record that this reader saw had the broker's clock as its timestamp.
    pub has_append_times: bool,
}

/// The bounds of a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offsets {
    /// The lowest offset that a reader can start from.
    pub first: u64,
    /// The last stable offset: every transaction below it has ended, so readers can get this far.
    pub stable: u64,
    /// The high watermark, which counts open transactions too.
    pub high: u64,
}

/// What an existing topic is like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicInfo {
    pub partitions: u32,
    pub replicas: u32,
    /// Changes when the topic is deleted and created again.
    pub id: u128,
}

impl TopicInfo {
    fn check_partition(&self, topic: &str, partition: u32) -> Result<()> {
        let exists = partition < self.partitions;
        exists.then_some(()).ok_or_else(|| Error::unknown_partition(topic, partition))
    }

    fn check_starts(&self, topic: &str, starts: &[(u32, u64)]) -> Result<()> {
        starts.iter().try_for_each(|&(partition, _)| self.check_partition(topic, partition))
    }
}

/// What a new topic is to be like. `None` takes the log's default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TopicSpec {
    pub partitions: Option<u32>,
    pub replicas: Option<u32>,
    pub cleanup: Cleanup,
    /// How far back from now timestamps are kept; [`Duration::MAX`] keeps all.
    pub retention: Option<Duration>,
}

/// Which records a topic lets go of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cleanup {
    /// Those older than the retention.
    #[default]
    Delete,
    /// Those that a later record with the same key replaces.
    Compact,
    /// Both.
    CompactAndDelete,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("another thread panicked inside the log")
}
