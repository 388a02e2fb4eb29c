//! The broker, and the topics that a run makes on it.

use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use freshet_connectors::log::{KafkaLog, Limit, Log, Reader, Record, TopicSpec, partition_for};
use freshet_formats::{Encoding, Format, line_encoder};
use freshet_plan::Kind;
use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _};
use xtask::Broker;

use crate::dataset::Dataset;
use crate::digest::{Digester, Written};
use crate::options::Options;
use crate::process;

const RECORDS_PER_TRANSACTION: u64 = 250_000;
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Kafka {
    pub address: String,
    /// Is in the name of every topic of this run, the engines' own included.
    pub run: String,
    partitions: u32,
    log: KafkaLog,
    broker: Option<Broker>,
}

pub struct Sent {
    /// When each row was handed to the producer.
    pub times: Vec<Instant>,
    pub seconds: f64,
}

impl Kafka {
    pub fn start(options: &Options) -> Result<Self> {
        let (address, broker) = match &options.kafka {
            Some(address) => (address.clone(), None),
            None => {
                let broker = Broker::start()?;
                (broker.address().to_owned(), Some(broker))
            }
        };
        let log = KafkaLog::connect(&address, &[])?;
        let run = format!("bench-{:08x}", fastrand::u32(..));
        Ok(Self { address, run, partitions: options.workers.get(), log, broker })
    }

    /// The CPU time that the broker has used so far, if it is this run's own.
    pub fn cpu_seconds(&self) -> Result<Option<f64>> {
        self.broker.as_ref().map(|broker| process::cpu_seconds(broker.pid())).transpose()
    }

    /// Makes a topic that keeps every record, so that all can be counted.
    pub fn create(&self, topic: &str) -> Result<()> {
        let (partitions, retention) = (Some(self.partitions), Some(Duration::MAX));
        self.log.create(topic, &TopicSpec { partitions, retention, ..TopicSpec::default() })?;
        Ok(())
    }

    /// Makes a topic of the rows: the key as Java writes a `long`, and the rest as JSON.
    pub fn load(&self, topic: &str, dataset: &Dataset) -> Result<()> {
        self.create(topic)?;
        self.append(topic, dataset, 0..dataset.rows)
    }

    pub fn append(&self, topic: &str, dataset: &Dataset, rows: Range<u64>) -> Result<()> {
        let mut writer = self.log.writer(topic)?;
        let handle = writer.topic(topic)?;
        self.visit_records(dataset, rows, |index, partition, record| {
            writer.send(handle, partition, record)?;
            if (index + 1) % RECORDS_PER_TRANSACTION == 0 {
                writer.commit()?;
            }
            Ok(())
        })?;
        writer.commit()?;
        self.settled_ends(topic).map(drop)
    }

    /// Sends `rate` rows a second, outside any transaction, so that each can be read at once.
    pub fn pace(&self, topic: &str, dataset: &Dataset, rate: u64) -> Result<Sent> {
        let producer: BaseProducer = ClientConfig::new()
            .set("bootstrap.servers", &self.address)
            .set("enable.idempotence", "true")
            .set("delivery.report.only.error", "true")
            // No limit, so that a slow broker shows as latency and holds no record back.
            .set("queue.buffering.max.messages", "0")
            .create()?;
        producer.client().fetch_metadata(Some(topic), PATIENCE)?;
        // A new idempotent producer can wait half a second for its id.
        thread::sleep(Duration::from_secs(1));
        let (mut times, start) = (Vec::with_capacity(dataset.rows as usize), Instant::now());
        self.visit_records(dataset, 0..dataset.rows, |index, partition, record| {
            while start.elapsed().as_secs_f64() < index as f64 / rate as f64 {
                thread::sleep(Duration::from_millis(1));
            }
            let record = BaseRecord::to(topic)
                .partition(partition as i32)
                .key(record.key.unwrap_or_default())
                .payload(record.value.unwrap_or_default())
                .timestamp(record.timestamp);
            times.push(Instant::now());
            Ok(producer.send(record).map_err(|(error, _)| error)?)
        })?;
        let seconds = start.elapsed().as_secs_f64();
        producer.flush(PATIENCE)?;
        Ok(Sent { times, seconds })
    }

    /// Visits each row's index, partition and record.
    fn visit_records(
        &self,
        dataset: &Dataset,
        rows: Range<u64>,
        mut visit: impl FnMut(u64, u32, &Record<'_>) -> Result<()>,
    ) -> Result<()> {
        let encoding = Encoding::value(Format::Json, dataset.fields[1..].to_vec());
        let (mut encoder, mut value, mut seen) = (line_encoder(&encoding)?, Vec::new(), 0);
        dataset.visit(rows.end, |row, timestamp| {
            seen += 1;
            if seen <= rows.start {
                return Ok(());
            }
            let key = row[0].int().context("a key is not a BIGINT")?.to_be_bytes();
            value.clear();
            encoder.encode(&row[1..], &mut value)?;
            let record =
                Record { key: Some(&key), value: Some(&value), timestamp, ..Record::default() };
            visit(seen - 1, partition_for(&key, self.partitions), &record)
        })
    }

    /// Reads all of a topic from its start, and wakes this thread when there is more.
    pub fn follow(&self, topic: &str) -> Result<Box<dyn Reader>> {
        let (this, starts) = (thread::current(), (0..self.partitions).map(|each| (each, 0)));
        Ok(self.log.reader(topic, &starts.collect::<Vec<_>>(), Arc::new(move || this.unpark()))?)
    }

    /// Reads a topic's committed records.
    pub fn digest(&self, topic: &str, kind: Kind) -> Result<Written> {
        let mut digester = Digester::new(kind);
        for (partition, end) in (0..).zip(self.settled_ends(topic)?) {
            let this = thread::current();
            let mut reader =
                self.log.reader(topic, &[(partition, 0)], Arc::new(move || this.unpark()))?;
            let limit = Limit { max_bytes: usize::MAX, end: Some(end) };
            let (mut next, mut moved) = (0, Instant::now());
            while next < end {
                let progress = reader.read(partition, limit, &mut |record| {
                    digester.add(record.key.unwrap_or_default(), record.value);
                })?;
                if progress.next > next {
                    (next, moved) = (progress.next, Instant::now());
                } else {
                    ensure!(moved.elapsed() < PATIENCE, "{topic} cannot be read past {next}");
                    thread::park_timeout(Duration::from_millis(100));
                }
            }
        }
        Ok(digester.finish())
    }

    /// Where each partition ends. A commit returns before its markers are written, so this waits.
    fn settled_ends(&self, topic: &str) -> Result<Vec<u64>> {
        let start = Instant::now();
        loop {
            let offsets = self.log.offsets(topic)?;
            if offsets.iter().all(|offsets| offsets.stable == offsets.high) {
                return Ok(offsets.iter().map(|offsets| offsets.high).collect());
            }
            ensure!(start.elapsed() < PATIENCE, "a transaction was left open on {topic}");
            thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn delete_topics(&self) -> Result<()> {
        for topic in self.log.list()?.iter().filter(|topic| topic.contains(&self.run)) {
            self.log.delete(topic)?;
        }
        Ok(())
    }
}
