//! The load: transfers between accounts, and receipts for most of them.
//!
//! Event times rise evenly and the declared delay is generous, so no row is late, and the results
//! do not depend on when the engine reads what.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use freshet_connectors::log::{KafkaLog, Log, TopicSpec};
use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::{Value, json};

const ACCOUNTS: u64 = 40;
const PARTITIONS: u64 = 3;
const STEP_MILLIS: u64 = 20;
const SOURCES: [(&str, &str, &str); 3] = [
    ("TABLE", "accounts", "id BIGINT PRIMARY KEY, region STRING"),
    ("STREAM", "transfers", "id BIGINT KEY, payer BIGINT, payee BIGINT, amount BIGINT, ts BIGINT"),
    ("STREAM", "receipts", "id BIGINT KEY, ts BIGINT"),
];

/// Topics in which each record must appear once. The first has one for each transfer.
pub const APPENDED: [&str; 5] = ["NAMED", "SETTLED", "LEGS", "TURNOVER", "SPREES"];
/// A table's topic, in which each key's `VERSION` must rise.
pub const UPDATED: &str = "BALANCES";
pub const VIEWS: [&str; 4] = ["balances", "regions", "richest", "recent"];

/// The statements, over topics or over growing files.
pub fn script(on_kafka: bool) -> String {
    let source = |(kind, name, columns)| {
        let place = match on_kafka {
            true => format!("KAFKA_TOPIC='{name}', FORMAT='JSON'"),
            false => format!("FILE='{name}.jsonl', VALUE_FORMAT='JSON', GROWING=true"),
        };
        let time =
            if kind == "TABLE" { "" } else { ", TIMESTAMP='ts', WATERMARK_DELAY='5 SECONDS'" };
        format!("CREATE {kind} {name} ({columns}) WITH ({place}{time});\n")
    };
    SOURCES.map(source).concat() + include_str!("bank.sql")
}

enum Outlet {
    Kafka(BaseProducer),
    Files(Vec<File>),
}

pub struct Bank {
    outlet: Outlet,
    rng: Rng,
    pub transfers: u64,
}

impl Bank {
    /// Makes the inputs, in Kafka or else in `directory`, and opens the accounts.
    pub fn open(kafka: Option<&str>, directory: &Path, seed: u64) -> Result<Self> {
        let outlet = if let Some(brokers) = kafka {
            let log = KafkaLog::connect(brokers, &[])?;
            let spec = TopicSpec { partitions: Some(PARTITIONS as u32), ..TopicSpec::default() };
            SOURCES.iter().try_for_each(|(_, name, _)| log.create(name, &spec).map(drop))?;
            let mut config = ClientConfig::new();
            config.set("bootstrap.servers", brokers).set("enable.idempotence", "true");
            Outlet::Kafka(config.set("reconnect.backoff.max.ms", "200").create()?)
        } else {
            let create = |(_, name, _)| File::create(directory.join(format!("{name}.jsonl")));
            Outlet::Files(SOURCES.into_iter().map(create).collect::<Result<_, _>>()?)
        };
        let mut bank = Self { outlet, rng: Rng::with_seed(seed), transfers: 0 };
        for id in 0..ACCOUNTS {
            bank.send(0, id, json!({"id": id, "region": format!("r{}", id % 7)}))?;
        }
        bank.flush()?;
        Ok(bank)
    }

    /// Makes some transfers, and waits until they can be read.
    pub fn trade(&mut self) -> Result<()> {
        for _ in 0..5 {
            let has_receipt = self.rng.u8(..10) > 0;
            self.transfer(self.transfers * STEP_MILLIS, has_receipt)?;
        }
        self.flush()
    }

    /// Moves the time of every partition on, so that all windows before these transfers close.
    pub fn close(&mut self) -> Result<()> {
        let time = self.transfers * STEP_MILLIS + 60_000;
        (0..PARTITIONS).try_for_each(|_| self.transfer(time, true))?;
        self.flush()
    }

    fn transfer(&mut self, ts: u64, has_receipt: bool) -> Result<()> {
        let [payer, payee, amount] = [ACCOUNTS, ACCOUNTS, 500].map(|end| self.rng.u64(..end));
        let id = self.transfers;
        self.transfers += 1;
        let row = json!({"id": id, "payer": payer, "payee": payee, "amount": amount + 1, "ts": ts});
        self.send(1, id, row)?;
        if has_receipt {
            self.send(2, id, json!({"id": id, "ts": ts + 300}))?;
        }
        Ok(())
    }

    fn send(&mut self, source: usize, id: u64, row: Value) -> Result<()> {
        let (key, line) = (id.to_string(), format!("{row}\n"));
        match &mut self.outlet {
            Outlet::Kafka(producer) => {
                let record = BaseRecord::to(SOURCES[source].1).key(&key).payload(&line);
                let record = record.partition((id % PARTITIONS) as i32);
                Ok(producer.send(record).map_err(|(error, _)| error)?)
            }
            Outlet::Files(files) => Ok(files[source].write_all(line.as_bytes())?),
        }
    }

    fn flush(&self) -> Result<()> {
        if let Outlet::Kafka(producer) = &self.outlet {
            // The client's own flush waits in steps of 100 ms.
            while producer.in_flight_count() > 0 {
                producer.poll(Duration::from_millis(2));
            }
        }
        Ok(())
    }
}
