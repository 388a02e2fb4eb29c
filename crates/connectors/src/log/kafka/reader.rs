//! Reading Kafka partitions, each from a queue of its own that the client keeps filled.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList};

use super::cluster::Cluster;
use super::native::{Failure, Fetched, PartitionQueue};
use super::settings::refused;
use crate::log::{Error, ErrorKind, Limit, Progress, Reader, Record, Result, Waker, lock};

/// Under the half second that the client waits after a fetch has failed, as one from a deleted
/// topic does; after that it would carry on in a new topic of the same name.
const CHECK_INTERVAL: Duration = Duration::from_millis(400);
/// A reader rides out a shorter loss of the cluster in silence.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct KafkaReader {
    topic: String,
    cursors: BTreeMap<u32, Cursor>,
    trouble: Arc<Mutex<Option<Error>>>,
    /// Dropped last, which ends the [`Keeper`].
    _alive: mpsc::Sender<()>,
}

struct Cursor {
    queue: PartitionQueue,
    next: u64,
    /// The last stable offset, when a fetch last came back empty.
    stable: Option<u64>,
}

/// Does on a thread of its own what would block a worker: it checks that the topic is still the
/// same one, and closes the consumer.
struct Keeper {
    cluster: Arc<Cluster>,
    consumer: Arc<BaseConsumer>,
    topic: String,
    id: u128,
    trouble: Arc<Mutex<Option<Error>>>,
    waker: Waker,
}

impl KafkaReader {
    pub fn new(
        cluster: Arc<Cluster>,
        topic: &str,
        starts: &[(u32, u64)],
        waker: Waker,
    ) -> Result<Self> {
        let info = cluster.existing(topic)?;
        info.check_starts(topic, starts)?;
        let config = cluster.settings.consumer(info.partitions);
        let consumer = Arc::new(config.create::<BaseConsumer>().map_err(refused)?);

        let mut assignment = TopicPartitionList::new();
        let mut cursors = BTreeMap::new();
        for (partition, next) in BTreeMap::from_iter(starts.iter().copied()) {
            let start =
                i64::try_from(next).map_err(|_| Error::out_of_range(topic, partition, next));
            assignment
                .add_partition_offset(topic, partition as i32, Offset::Offset(start?))
                .map_err(refused)?;
            let queue = PartitionQueue::new(consumer.clone(), topic, partition, waker.clone());
            let queue = queue.map_err(|failure| read_error(topic, partition, next, failure))?;
            cursors.insert(partition, Cursor { queue, next, stable: None });
        }
        consumer.assign(&assignment).map_err(refused)?;

        let (topic, trouble) = (topic.to_owned(), Arc::default());
        let (_alive, ended) = mpsc::channel();
        let reader = Self { topic: topic.clone(), cursors, trouble: Arc::clone(&trouble), _alive };
        let keeper = Keeper { cluster, consumer, topic, id: info.id, trouble, waker };
        let spawned =
            thread::Builder::new().name("kafka-reader".into()).spawn(move || keeper.run(&ended));
        spawned.map_err(|e| Error::new(ErrorKind::Fatal, format!("cannot start a thread: {e}")))?;
        Ok(reader)
    }
}

impl Reader for KafkaReader {
    fn read(
        &mut self,
        partition: u32,
        limit: Limit,
        visit: &mut dyn FnMut(&Record),
    ) -> Result<Progress> {
        if let Some(error) = &*lock(&self.trouble) {
            return Err(error.clone());
        }
        let cursor = self.cursors.get_mut(&partition);
        let cursor = cursor.ok_or_else(|| Error::not_assigned(&self.topic, partition))?;
        cursor.read(limit, visit).map_err(|f| read_error(&self.topic, partition, cursor.next, f))
    }
}

impl Cursor {
    fn read(&mut self, limit: Limit, visit: &mut dyn FnMut(&Record)) -> Result<Progress, Failure> {
        let stop = limit.end.unwrap_or(u64::MAX).max(self.next);
        let mut budget = limit.max_bytes;
        let is_drained = loop {
            match self.queue.peek() {
                Fetched::Record(record) if record.offset >= stop || budget == 0 => {
                    self.next = record.offset.min(stop);
                    break false;
                }
                Fetched::Record(record) => {
                    visit(&record);
                    self.next = record.offset + 1;
                    budget = budget.saturating_sub(record.size());
                }
                Fetched::End(offset) => self.stable = Some(offset),
                // It stays at the head of the queue, so no later read can pass over it.
                Fetched::Failed(failure) => return Err(failure),
                Fetched::Nothing => break true,
            }
            self.queue.advance();
        };
        if is_drained {
            // Transaction markers and aborted records move the position without being seen.
            let position = self.queue.position().max(self.stable).unwrap_or(0);
            self.next = position.clamp(self.next, stop);
        }
        let high = self.queue.high_watermark();
        let is_at_end = [self.stable, high].contains(&Some(self.next));
        let end = high.unwrap_or(0).max(self.next);
        let (caught_up, has_append_times) =
            (is_drained && is_at_end, self.queue.has_append_times());
        Ok(Progress { next: self.next, end, caught_up, has_append_times })
    }
}

impl Keeper {
    fn run(self, ended: &mpsc::Receiver<()>) {
        let mut last_answer = Instant::now();
        while ended.recv_timeout(CHECK_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            // Only reports of lost connections arrive here, and the client reconnects by itself.
            while self.consumer.poll(Duration::ZERO).is_some() {}
            match self.cluster.describe(&self.topic) {
                Ok(Some(info)) if info.id == self.id => {
                    last_answer = Instant::now();
                    self.report(None);
                }
                Ok(_) => return self.report(Some(Error::deleted(&self.topic))),
                Err(error) if last_answer.elapsed() > PATIENCE => self.report(Some(error)),
                Err(_) => {}
            }
        }
    }

    fn report(&self, trouble: Option<Error>) {
        let is_trouble = trouble.is_some();
        let was_trouble = std::mem::replace(&mut *lock(&self.trouble), trouble).is_some();
        if is_trouble != was_trouble {
            (self.waker)();
        }
    }
}

fn read_error(topic: &str, partition: u32, offset: u64, failure: Failure) -> Error {
    match failure.code {
        Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation => {
            Error::out_of_range(topic, partition, offset)
        }
        Code::UnknownTopicOrPartition
        | Code::UnknownTopic
        | Code::UnknownTopicId
        | Code::UnknownPartition => Error::deleted(topic),
        _ => {
            let cause = failure.message;
            let message = format!("cannot read partition {partition} of topic '{topic}': {cause}");
            Error::new(ErrorKind::Fatal, message)
        }
    }
}
