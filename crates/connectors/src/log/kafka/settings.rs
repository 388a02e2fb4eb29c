//! Client settings: Freshet's defaults, then the user's, then those that its guarantees rest on.

use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;

use super::security;
use crate::log::{Error, ErrorKind, Result};

type Pairs = &'static [(&'static str, &'static str)];

const COMMON_DEFAULTS: Pairs = &[
    ("client.id", "freshet"),
    ("enable.metrics.push", "false"),
    ("reconnect.backoff.max.ms", "1000"),
    ("retry.backoff.ms", "10"),
    ("socket.keepalive.enable", "true"),
];
const COMMON_FIXED: Pairs = &[("allow.auto.create.topics", "false"), ("log_level", "0")];

const CONSUMER_DEFAULTS: Pairs = &[
    // The client wants a group before it takes an assignment, but never joins it.
    ("group.id", "freshet"),
    ("fetch.max.bytes", "4194304"),
    // A partition whose queue was full waits for both of these before it is fetched again.
    ("fetch.queue.backoff.ms", "5"),
    ("fetch.wait.max.ms", "10"),
];
const CONSUMER_FIXED: Pairs = &[
    ("auto.offset.reset", "error"),
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("enable.partition.eof", "true"),
    ("isolation.level", "read_committed"),
];

const PRODUCER_DEFAULTS: Pairs = &[
    // A reader holds at least one batch of each partition, so batches are kept modest.
    ("batch.size", "131072"),
    // A commit does not wait for this.
    ("linger.ms", "50"),
    ("queue.buffering.max.kbytes", "16384"),
    ("queue.buffering.max.messages", "65536"),
];
const PRODUCER_FIXED: Pairs =
    &[("delivery.report.only.error", "true"), ("enable.idempotence", "true")];

/// One fetch from every partition of a topic, and so from all its readers together. The client's
/// bookkeeping takes about three times as much again when records are small.
const FETCH_BYTES: u32 = 3 << 20;
/// Enough to keep a worker busy while a fetch from idle partitions holds up that of a busy one.
const QUEUED_FETCHES: u32 = 3;

pub struct Settings {
    pub brokers: String,
    user: Vec<(String, String)>,
}

impl Settings {
    pub fn new(brokers: &str, user: &[(String, String)]) -> Result<Self> {
        for (name, value) in user {
            let bare = split_role(name).1;
            let mut fixed = COMMON_FIXED.iter().chain(CONSUMER_FIXED).chain(PRODUCER_FIXED);
            if bare == "transactional.id" || fixed.any(|&(n, v)| n == bare && v != value) {
                let message = format!("the Kafka setting '{name}' cannot be changed");
                return Err(Error::new(ErrorKind::Invalid, message));
            }
        }
        let settings = Self { brokers: brokers.to_owned(), user: security::translate(user)? };
        settings.consumer(1).create_native_config().map_err(refused)?;
        settings.producer("").create_native_config().map_err(refused)?;
        Ok(settings)
    }

    pub fn admin(&self) -> ClientConfig {
        self.complete(ClientConfig::new(), "admin", &[])
    }

    /// For a reader of a topic that has this many partitions in all.
    pub fn consumer(&self, partitions: u32) -> ClientConfig {
        let share = (FETCH_BYTES / partitions.max(1)).clamp(16 << 10, 1 << 20);
        let mut config = from_pairs(CONSUMER_DEFAULTS);
        config.set("max.partition.fetch.bytes", share.to_string());
        config.set("queued.max.messages.kbytes", (QUEUED_FETCHES * share / 1024).to_string());
        config.set("queued.min.messages", (QUEUED_FETCHES * share / 128).to_string());
        self.complete(config, "consumer", CONSUMER_FIXED)
    }

    /// For a member of a group, which others know by its client id.
    pub fn member(&self, group: &str, name: &str, timeout: Duration) -> ClientConfig {
        let (mut config, millis) = (self.consumer(1), timeout.as_millis());
        config.set("group.id", group).set("client.id", name).set("group.protocol", "classic");
        config.set("session.timeout.ms", millis.to_string());
        config.set("max.poll.interval.ms", millis.max(300_000).to_string());
        config.set("heartbeat.interval.ms", (millis / 10).max(1).to_string());
        config
    }

    pub fn producer(&self, transactional_id: &str) -> ClientConfig {
        let mut config = from_pairs(PRODUCER_DEFAULTS);
        config.set("transactional.id", transactional_id);
        self.complete(config, "producer", PRODUCER_FIXED)
    }

    fn complete(&self, mut config: ClientConfig, role: &str, fixed: Pairs) -> ClientConfig {
        config.set("bootstrap.servers", &self.brokers).set_log_level(RDKafkaLogLevel::Emerg);
        let user = |wanted| {
            self.user.iter().filter_map(move |(name, value)| {
                let (role, name) = split_role(name);
                (role == wanted).then_some((name, value.as_str()))
            })
        };
        let chosen = COMMON_DEFAULTS.iter().copied().chain(user(None)).chain(user(Some(role)));
        for (name, value) in chosen.chain(COMMON_FIXED.iter().chain(fixed).copied()) {
            // The client knows some settings by two names, and would take either value.
            match name {
                "fetch.message.max.bytes" => config.set("max.partition.fetch.bytes", value),
                "queue.buffering.max.ms" => config.set("linger.ms", value),
                _ => config.set(name, value),
            };
        }
        config
    }
}

/// Why the client would not start, without the value of the setting, which may be a secret.
pub fn refused(error: KafkaError) -> Error {
    let message = match error {
        KafkaError::ClientConfig(_, cause, name, _) => {
            format!("the Kafka setting '{name}' was refused: {cause}")
        }
        KafkaError::Nul(_) => "a Kafka setting holds a NUL character".to_owned(),
        KafkaError::ClientCreation(cause) => {
            format!("cannot start a Kafka client: {}", security::explain(&cause))
        }
        other => format!("cannot start a Kafka client: {other}"),
    };
    Error::new(ErrorKind::Invalid, message)
}

fn from_pairs(pairs: Pairs) -> ClientConfig {
    pairs.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect()
}

fn split_role(name: &str) -> (Option<&str>, &str) {
    match name.split_once('.') {
        Some((role @ ("consumer" | "producer"), rest)) => (Some(role), rest),
        _ => (None, name),
    }
}
