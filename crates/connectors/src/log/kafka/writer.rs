//! Kafka transactions, on one producer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::Producer as _;

use super::cluster::Cluster;
use super::native::{Failure, Producer, TIMEOUT};
use super::settings::refused;
use crate::log::{Error, ErrorKind, Record, Result, TopicHandle, TopicInfo, Writer};

/// For each step of a transaction. A cluster's first one also creates the transaction log.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(60);
const FULL_QUEUE_PAUSE: Duration = Duration::from_millis(2);
/// Delivery ends this wait at once; only a failure is noticed this late.
const FLUSH_PAUSE: Duration = Duration::from_millis(20);

pub struct KafkaWriter {
    cluster: Arc<Cluster>,
    id: String,
    producer: Producer,
    /// In the order of the producer's topic handles.
    topics: Vec<(String, TopicInfo)>,
    in_transaction: bool,
    /// For each of `topics`, whether this transaction has written to it.
    written: Vec<bool>,
    /// The topics of the last commit.
    committed: Vec<usize>,
}

impl KafkaWriter {
    pub fn new(cluster: Arc<Cluster>, id: &str) -> Result<Self> {
        let producer = Producer::new(&cluster.settings.producer(id)).map_err(refused)?;
        // With no connection yet, the client would look for its coordinator half a second later.
        // Asking for metadata makes one; merely waiting for it can take a second.
        if producer.client().fetch_metadata(None, TIMEOUT).is_err() {
            return Err(cluster.unreachable(&producer, "no broker answered"));
        }
        let (id, (topics, written, committed)) = (id.to_owned(), Default::default());
        let writer =
            Self { cluster, id, producer, topics, in_transaction: false, written, committed };
        let initialized = writer.producer.init_transactions(TRANSACTION_TIMEOUT);
        initialized.map_err(|error| writer.error("start transactions", error))?;
        Ok(writer)
    }

    /// Waits for every record to be delivered or given up on, which `message.timeout.ms` bounds.
    fn drain(&self) {
        while !self.producer.flush_for(FLUSH_PAUSE) {}
    }

    fn set_unmarked(&self, since: Option<Instant>) {
        for &topic in &self.committed {
            self.cluster.set_unmarked(&self.topics[topic].0, since);
        }
    }

    /// Kafka ends a transaction that has timed out just as it does that of a replaced writer.
    fn fenced(&self) -> Error {
        let mut error = Error::fenced(&self.id);
        error.message += ", or a transaction was open for longer than 'transaction.timeout.ms'";
        error
    }

    fn error(&self, action: &str, error: KafkaError) -> Error {
        let KafkaError::Transaction(error) = error else {
            return self.failure(action, ErrorKind::Fatal, error.to_string());
        };
        if error.code() == Code::Fenced {
            return self.fenced();
        }
        let kind = if error.txn_requires_abort() { ErrorKind::Abortable } else { ErrorKind::Fatal };
        self.failure(action, kind, error.string())
    }

    /// Prefers what the client knows of the root cause to the symptom that a call returned.
    fn failure(&self, action: &str, kind: ErrorKind, symptom: String) -> Error {
        let (kind, cause) = match (self.producer.client().fatal_error(), self.producer.rejection())
        {
            (Some((Code::Fenced | Code::ProducerFenced, _)), _) => return self.fenced(),
            (Some((_, cause)), _) => (ErrorKind::Fatal, cause),
            (None, Some(Failure { code, message })) => (rejection_kind(code, kind), message),
            (None, None) => (kind, symptom),
        };
        Error::new(kind, format!("cannot {action} in Kafka: {cause}"))
    }
}

/// Sending a record again is of no use if the fault is in the record or its topic.
fn rejection_kind(code: Code, otherwise: ErrorKind) -> ErrorKind {
    match code {
        Code::MessageSizeTooLarge
        | Code::MessageBatchTooLarge
        | Code::InvalidRecord
        | Code::InvalidTimestamp
        | Code::TopicAuthorizationFailed => ErrorKind::Invalid,
        Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::UnknownPartition => {
            ErrorKind::UnknownTopic
        }
        _ => otherwise,
    }
}

impl Writer for KafkaWriter {
    fn topic(&mut self, name: &str) -> Result<TopicHandle> {
        let info = self.cluster.existing(name)?;
        let index = match self.topics.iter().position(|(known, _)| known == name) {
            Some(index) if self.topics[index].1 == info => return Ok(TopicHandle(index)),
            Some(index) => index,
            None => {
                let opened = self.producer.open_topic(name);
                opened.map_err(|failure| Error::new(ErrorKind::Invalid, failure.message))?;
                self.topics.push((name.to_owned(), info));
                self.written.push(false);
                self.topics.len() - 1
            }
        };
        // Learning the leaders now spares the first commit a wait for the client's next scan.
        let metadata = self.producer.client().fetch_metadata(Some(name), TIMEOUT);
        metadata.map_err(|_| self.cluster.unreachable(&self.producer, "no broker answered"))?;
        self.topics[index].1 = info;
        Ok(TopicHandle(index))
    }

    fn send(&mut self, topic: TopicHandle, partition: u32, record: &Record) -> Result<()> {
        let (name, info) = &self.topics[topic.0];
        info.check_partition(name, partition)?;
        if !self.in_transaction {
            self.producer.begin_transaction().map_err(|e| self.error("begin a transaction", e))?;
            self.in_transaction = true;
            self.written.fill(false);
        }
        self.written[topic.0] = true;
        loop {
            match self.producer.produce(topic.0, partition, record) {
                Code::NoError => return Ok(()),
                Code::QueueFull => self.producer.flush_for(FULL_QUEUE_PAUSE),
                code => {
                    let kind = rejection_kind(code, ErrorKind::Abortable);
                    let action = format!("write to topic '{name}'");
                    return Err(self.failure(&action, kind, code.to_string()));
                }
            };
        }
    }

    fn commit(&mut self) -> Result<()> {
        if self.in_transaction {
            // The wrapper's own flush would wait in steps of 100 ms.
            self.drain();
            let committed = self.producer.commit_transaction(TRANSACTION_TIMEOUT);
            committed.map_err(|error| self.error("commit", error))?;
            // Kafka took this transaction's records only once it had marked the one before.
            self.set_unmarked(None);
            self.committed = (0..self.topics.len()).filter(|&topic| self.written[topic]).collect();
            self.set_unmarked(Some(Instant::now()));
            self.in_transaction = false;
        }
        Ok(())
    }

    fn abort(&mut self) -> Result<()> {
        if self.in_transaction {
            // An abort waits for the reports of the records that it purges, but serves none.
            self.drain();
            let aborted = self.producer.abort_transaction(TRANSACTION_TIMEOUT);
            aborted.map_err(|error| self.error("abort", error))?;
            self.producer.forget_rejection();
            self.in_transaction = false;
        }
        Ok(())
    }
}
