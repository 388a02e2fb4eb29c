//! A log in a Kafka cluster, through librdkafka.

mod cluster;
mod native;
mod reader;
mod security;
mod settings;
mod writer;

use std::sync::Arc;

use self::cluster::Cluster;
use self::reader::KafkaReader;
use self::writer::KafkaWriter;
use super::{Log, Offsets, Reader, Result, TopicInfo, TopicSpec, Waker, Writer};

/// The topics of a Kafka cluster.
pub struct KafkaLog {
    cluster: Arc<Cluster>,
}

impl KafkaLog {
    /// Connects to the cluster that `brokers`, a comma-separated list of `host:port`, belong to.
    ///
    /// `settings` are librdkafka's, or the Java client's for SASL and TLS. A name that begins
    /// `consumer.` or `producer.` applies to readers or writers alone. Those that exactly-once
    /// processing rests on cannot be changed.
    pub fn connect(brokers: &str, settings: &[(String, String)]) -> Result<Self> {
        Ok(Self { cluster: Arc::new(Cluster::connect(brokers, settings)?) })
    }
}

impl Log for KafkaLog {
    fn describe(&self, topic: &str) -> Result<Option<TopicInfo>> {
        self.cluster.describe(topic)
    }

    fn list(&self) -> Result<Vec<String>> {
        self.cluster.list()
    }

    fn create(&self, topic: &str, spec: &TopicSpec) -> Result<TopicInfo> {
        self.cluster.create(topic, spec)
    }

    fn delete(&self, topic: &str) -> Result<()> {
        self.cluster.delete(topic)
    }

    fn offsets(&self, topic: &str) -> Result<Vec<Offsets>> {
        self.cluster.offsets(topic)
    }

    fn reader(&self, topic: &str, starts: &[(u32, u64)], waker: Waker) -> Result<Box<dyn Reader>> {
        Ok(Box::new(KafkaReader::new(self.cluster.clone(), topic, starts, waker)?))
    }

    fn writer(&self, transactional_id: &str) -> Result<Box<dyn Writer + Send>> {
        Ok(Box::new(KafkaWriter::new(self.cluster.clone(), transactional_id)?))
    }

    fn maintain(&self, _now: i64) -> Result<()> {
        Ok(())
    }
}
