//! A share of the broker for one test, whose topics have a prefix of their own.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use freshet_connectors::log::{KafkaLog, Log, TopicSpec};
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::Value;

use crate::support::{Ran, Sandbox, kafka};

/// After this long, a test that waits for something fails.
pub const PATIENCE: Duration = Duration::from_secs(90);

pub struct Broker {
    address: String,
    prefix: String,
}

pub fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

impl Broker {
    pub fn find() -> Option<Self> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let address = kafka(std::thread::current().name().unwrap_or_default())?;
        Some(Self {
            address,
            prefix: format!("t{}-{}-", now(), COUNT.fetch_add(1, Ordering::Relaxed)),
        })
    }

    /// For an application of the library.
    pub fn application(&self) -> freshet::Config {
        freshet::Config::new(&self.prefix).kafka(&self.address)
    }

    pub fn topic(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    pub fn create(&self, name: &str, partitions: u32) {
        let spec = TopicSpec { partitions: Some(partitions), ..TopicSpec::default() };
        KafkaLog::connect(&self.address, &[]).unwrap().create(&self.topic(name), &spec).unwrap();
    }

    /// With one partition, whose records get the broker's clock as their timestamps.
    pub fn create_stamped(&self, name: &str) {
        let name = self.topic(name);
        let topic = NewTopic::new(&name, 1, TopicReplication::Fixed(1));
        let topic = topic.set("message.timestamp.type", "LogAppendTime");
        block_on(self.admin().create_topics([&topic], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
    }

    pub fn delete(&self, name: &str) {
        KafkaLog::connect(&self.address, &[]).unwrap().delete(&self.topic(name)).unwrap();
    }

    /// Removes the records of partition 0 that come before `offset`, as retention does.
    pub fn purge(&self, name: &str, offset: i64) {
        let mut ends = TopicPartitionList::new();
        ends.add_partition_offset(&self.topic(name), 0, Offset::Offset(offset)).unwrap();
        let purged = block_on(self.admin().delete_records(&ends, &AdminOptions::new())).unwrap();
        purged.elements()[0].error().unwrap();
    }

    pub fn widen(&self, name: &str, partitions: usize) {
        let topic = self.topic(name);
        let wider = [NewPartitions::new(&topic, partitions)];
        let results = block_on(self.admin().create_partitions(&wider, &AdminOptions::new()));
        results.unwrap().remove(0).unwrap();
        let log = KafkaLog::connect(&self.address, &[]).unwrap();
        while log.offsets(&topic).unwrap().len() < partitions {}
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.config(&[]).create().unwrap()
    }

    pub fn flags(&self) -> [&str; 6] {
        ["--kafka", &self.address, "--service-id", &self.prefix, "--format", "csv"]
    }

    /// A directory with `sql` as `script.sql`, in which `${own}` is the prefix.
    pub fn sandbox(&self, sql: &str) -> Sandbox {
        let (sandbox, prefix) = (Sandbox::new(), &self.prefix);
        let settings =
            format!("DEFINE own='{prefix}'; SET 'ksql.output.topic.name.prefix'='{prefix}';");
        sandbox.write("script.sql", format!("{settings}\n{sql}"));
        sandbox
    }

    pub fn run(&self, sql: &str) -> Ran {
        self.sandbox(sql).freshet(&[&["run", "script.sql"][..], &self.flags()].concat())
    }

    fn config(&self, settings: &[(&str, &str)]) -> ClientConfig {
        let all =
            [("bootstrap.servers", &self.address[..])].into_iter().chain(settings.iter().copied());
        all.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    pub fn producer(&self, settings: &[(&str, &str)]) -> BaseProducer {
        self.config(settings).set("enable.idempotence", "true").create().unwrap()
    }

    /// Writes each value to its partition.
    pub fn send(&self, name: &str, values: impl IntoIterator<Item = (i32, Value)>) {
        self.send_with(&self.producer(&[]), name, values);
    }

    pub fn send_with(
        &self,
        producer: &BaseProducer,
        name: &str,
        values: impl IntoIterator<Item = (i32, Value)>,
    ) {
        let topic = self.topic(name);
        for (partition, value) in values {
            let text = value.to_string();
            producer
                .send(BaseRecord::<(), _>::to(&topic).partition(partition).payload(&text))
                .unwrap();
        }
        producer.flush(PATIENCE).unwrap();
    }

    /// The keys and values that a topic has committed. A deletion's value is null.
    pub fn consume(&self, name: &str) -> Vec<(Vec<u8>, Value)> {
        let topic = self.topic(name);
        let settings = [
            ("group.id", &topic[..]),
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
            ("isolation.level", "read_committed"),
        ];
        let consumer: BaseConsumer = self.config(&settings).create().unwrap();
        let metadata = consumer.fetch_metadata(Some(&topic), PATIENCE).unwrap();
        let mut unfinished: Vec<_> =
            metadata.topics()[0].partitions().iter().map(|p| p.id()).collect();
        let mut assignment = TopicPartitionList::new();
        for &partition in &unfinished {
            assignment.add_partition_offset(&topic, partition, Offset::Beginning).unwrap();
        }
        consumer.assign(&assignment).unwrap();
        let mut records = Vec::new();
        while !unfinished.is_empty() {
            match consumer.poll(PATIENCE).expect("the topic's end is not reached") {
                Err(KafkaError::PartitionEOF(ended)) => unfinished.retain(|&other| other != ended),
                polled => {
                    let message = polled.unwrap();
                    let value = serde_json::from_slice(message.payload().unwrap_or(b"null"));
                    records.push((message.key().unwrap_or_default().to_vec(), value.unwrap()));
                }
            }
        }
        records
    }
}
