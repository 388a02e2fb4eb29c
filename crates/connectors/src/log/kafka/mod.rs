//! A log in a Kafka cluster, through librdkafka.

mod cluster;
mod group;
mod native;
mod reader;
mod security;
mod settings;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use self::cluster::Cluster;
pub use self::group::Membership;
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

    /// Begins to join a group under a name. Kafka removes a member that it has not heard from for
    /// `timeout`. A group needs a `topic` that exists, though none of it is read.
    pub fn join(
        &self,
        group: &str,
        topic: &str,
        name: &str,
        timeout: Duration,
    ) -> Result<Membership> {
        Membership::new(&self.cluster, group, topic, name, timeout)
    }

    /// The names of a group's members. One is listed as soon as it asks to join.
    pub fn members(&self, group: &str) -> Result<Vec<String>> {
        self.cluster.members(group)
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
