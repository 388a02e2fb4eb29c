//! The `freshet` binary, on one data directory and service id.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use freshet_connectors::log::{Durability, EmbeddedLog, Limit, Log};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::check::{Record, Results};
use crate::{PATIENCE, bank};

pub const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Deployment<'a> {
    /// Its service id and data directory, and the prefix of its topics.
    pub name: &'a str,
    pub binary: &'a Path,
    pub directory: &'a Path,
    pub kafka: Option<&'a str>,
}

/// Dropping it kills it.
pub struct Running(pub Child);

impl Deployment<'_> {
    pub fn data(&self) -> PathBuf {
        self.directory.join(self.name)
    }

    pub fn topic(&self, relation: &str) -> String {
        format!("{}-{relation}", self.name)
    }

    /// What the engine last started has written to standard error.
    pub fn messages(&self) -> String {
        fs::read_to_string(self.data().with_extension("log")).unwrap_or_default()
    }

    /// Adds what all of its processes have in common.
    pub fn configure(&self, command: &mut Command) {
        command
            .current_dir(self.directory)
            .args(["--service-id", self.name])
            .args(self.kafka.iter().flat_map(|brokers| ["--kafka", brokers]))
            .arg(format!("--set=ksql.output.topic.name.prefix={}", self.topic("")))
            .stdin(Stdio::null());
    }

    fn command(&self, script: &str, workers: usize) -> Result<Command> {
        fs::write(self.directory.join("script.sql"), script)?;
        let mut command = Command::new(self.binary);
        command
            .args(["run", "script.sql", "--format", "json", "--workers", &workers.to_string()])
            .args(["--data-dir", self.name])
            .arg(format!("--set=transaction.timeout.ms={}", TRANSACTION_TIMEOUT.as_millis()))
            .stderr(File::create(self.data().with_extension("log"))?);
        self.configure(&mut command);
        Ok(command)
    }

    pub fn follow(&self, workers: usize) -> Result<Running> {
        let mut command = self.command(&bank::script(self.kafka.is_some()), workers)?;
        Ok(Running(command.arg("--follow").stdout(Stdio::null()).spawn()?))
    }

    /// Runs to the end of the input, and reads the views and the topics.
    pub fn finish(&self, isolation: &str) -> Result<Results> {
        let selects = bank::VIEWS.map(|view| format!("SELECT '{view}' AS source, * FROM {view};"));
        let script = bank::script(self.kafka.is_some()) + &selects.concat();
        let output = self.command(&script, 2)?.output()?;
        ensure!(output.status.success(), "the {} run failed:\n{}", self.name, self.messages());
        let read = |relation| match self.kafka {
            Some(brokers) => read_kafka(brokers, &self.topic(relation), isolation),
            None => read_embedded(&self.data().join("log"), &self.topic(relation)),
        };
        Ok(Results {
            views: String::from_utf8(output.stdout)?.lines().map(str::to_owned).collect(),
            appended: bank::APPENDED.into_iter().map(read).collect::<Result<_>>()?,
            updated: read(bank::UPDATED)?,
        })
    }
}

impl Running {
    pub fn has_ended(&mut self) -> Result<bool> {
        Ok(self.0.try_wait()?.is_some())
    }

    pub fn signal(&self, name: &str) -> Result<()> {
        xtask::run(Command::new("sh").arg("-c").arg(format!("kill -s {name} {}", self.0.id())))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

/// With an ordinary consumer, which shares no code with the engine's reader.
fn read_kafka(brokers: &str, topic: &str, isolation: &str) -> Result<Vec<Record>> {
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", brokers)
        .set("group.id", "checker")
        .set("enable.auto.commit", "false")
        .set("enable.partition.eof", "true")
        .set("fetch.wait.max.ms", "10")
        .set("isolation.level", isolation)
        .create()?;
    let mut unfinished =
        consumer.fetch_metadata(Some(topic), PATIENCE)?.topics()[0].partitions().len();
    let mut partitions = TopicPartitionList::new();
    for partition in 0..unfinished {
        partitions.add_partition_offset(topic, partition as i32, Offset::Beginning)?;
    }
    consumer.assign(&partitions)?;
    let mut records = Vec::new();
    while unfinished > 0 {
        match consumer.poll(PATIENCE).with_context(|| format!("{topic} cannot be read"))? {
            Ok(message) => records.push(Record::new(message.key(), message.payload())),
            Err(KafkaError::PartitionEOF(_)) => unfinished -= 1,
            Err(error) => return Err(error.into()),
        }
    }
    Ok(records)
}

fn read_embedded(directory: &Path, topic: &str) -> Result<Vec<Record>> {
    let log = EmbeddedLog::open(directory, Durability::Synced)?;
    let (mut records, limit) = (Vec::new(), Limit { max_bytes: usize::MAX, end: None });
    for (offsets, partition) in log.offsets(topic)?.into_iter().zip(0..) {
        let mut reader = log.reader(topic, &[(partition, offsets.first)], Arc::new(|| {}))?;
        let mut keep = |record: &freshet_connectors::log::Record| {
            records.push(Record::new(record.key, record.value));
        };
        while !reader.read(partition, limit, &mut keep)?.caught_up {}
    }
    Ok(records)
}
