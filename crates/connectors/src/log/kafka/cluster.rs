//! Questions to the cluster and changes to its topics, each with a time limit.

use std::collections::HashMap;
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::metadata::Metadata;
use rdkafka::producer::Producer as _;

use super::native::admin::{self, Bound};
use super::native::{Failure, Producer, TIMEOUT};
use super::security;
use super::settings::{Settings, refused};
use crate::log::{Cleanup, Error, ErrorKind, Offsets, Result, TopicInfo, TopicSpec, lock};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a change may take to reach every broker.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a commit may take to show. Another writer's open transaction looks just the same.
const MARKER_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(5);

pub struct Cluster {
    pub settings: Settings,
    /// A producer that never produces: the lighter of the two kinds of client.
    client: Producer,
    /// Kafka acknowledges a commit before it marks it in the partitions. These topics may still
    /// lack the marks of a commit that this process made at that moment.
    unmarked: Mutex<HashMap<String, Instant>>,
    /// The broker that last told of a group.
    coordinator: Mutex<Option<i32>>,
}

impl Cluster {
    pub fn connect(brokers: &str, settings: &[(String, String)]) -> Result<Self> {
        let settings = Settings::new(brokers, settings)?;
        let client = Producer::new(&settings.admin()).map_err(refused)?;
        let cluster =
            Self { settings, client, unmarked: Mutex::default(), coordinator: Mutex::default() };
        let metadata = cluster.metadata()?;
        let advertised = metadata.brokers().iter().map(|b| (b.host(), b.port() as u16));
        check_advertised(brokers, &advertised.collect::<Vec<_>>())?;
        Ok(cluster)
    }

    pub fn list(&self) -> Result<Vec<String>> {
        let metadata = self.metadata()?;
        let mut names: Vec<_> = metadata.topics().iter().map(|t| t.name().to_owned()).collect();
        names.sort();
        Ok(names)
    }

    pub fn describe(&self, topic: &str) -> Result<Option<TopicInfo>> {
        self.client.serve_events();
        match admin::describe(&self.client, topic) {
            Ok(info) => Ok(Some(info)),
            Err(Failure { code: Code::UnknownTopicOrPartition, .. }) => Ok(None),
            Err(failure) => Err(self.error("describe", topic, failure)),
        }
    }

    /// Asks the broker that answered last time, or else each in turn.
    pub fn members(&self, group: &str) -> Result<Vec<String>> {
        self.client.serve_events();
        let known = lock(&self.coordinator).take();
        let brokers = match known {
            Some(broker) => vec![broker],
            None => self.metadata()?.brokers().iter().map(|broker| broker.id()).collect(),
        };
        let mut cause = String::new();
        for broker in brokers {
            let members = match admin::members(&self.client, broker, group) {
                Ok(members) => members,
                Err(Failure { code: Code::GroupIdNotFound, .. }) => Vec::new(),
                Err(Failure { code: Code::GroupAuthorizationFailed, message }) => {
                    let message = format!("cannot describe the Kafka group '{group}': {message}");
                    return Err(Error::new(ErrorKind::Invalid, message));
                }
                Err(failure) => {
                    cause = failure.message;
                    continue;
                }
            };
            *lock(&self.coordinator) = Some(broker);
            return Ok(members);
        }
        Err(Error::new(
            ErrorKind::Unavailable,
            format!("cannot list the Kafka group '{group}': {cause}"),
        ))
    }

    pub fn existing(&self, topic: &str) -> Result<TopicInfo> {
        self.describe(topic)?.ok_or_else(|| Error::unknown_topic(topic))
    }

    pub fn create(&self, topic: &str, spec: &TopicSpec) -> Result<TopicInfo> {
        let policy = match spec.cleanup {
            Cleanup::Delete => "delete",
            Cleanup::Compact => "compact",
            Cleanup::CompactAndDelete => "compact,delete",
        };
        let retention = spec.retention.map(|time| i64::try_from(time.as_millis()).unwrap_or(-1));
        let mut config = vec![("cleanup.policy", policy.to_owned())];
        config.extend(retention.map(|ms| ("retention.ms", ms.to_string())));
        admin::create(&self.client, topic, spec, &config)
            .map_err(|failure| self.error("create", topic, failure))?;
        self.settle(topic, || match self.offsets(topic) {
            Err(error) if error.kind == ErrorKind::UnknownTopic => Ok(None),
            offsets => offsets.and_then(|_| self.describe(topic)),
        })
    }

    pub fn delete(&self, topic: &str) -> Result<()> {
        let id = self.existing(topic)?.id;
        admin::delete(&self.client, topic).map_err(|f| self.error("delete", topic, f))?;
        self.settle(topic, || Ok(self.describe(topic)?.is_none_or(|t| t.id != id).then_some(())))
    }

    /// Notes when a commit to a topic was acknowledged or, with `None`, that it is marked.
    pub fn set_unmarked(&self, topic: &str, since: Option<Instant>) {
        let mut unmarked = lock(&self.unmarked);
        match since {
            Some(since) => unmarked.insert(topic.to_owned(), since),
            None => unmarked.remove(topic),
        };
    }

    /// The stable offsets are past all that this process has committed.
    pub fn offsets(&self, topic: &str) -> Result<Vec<Offsets>> {
        let unmarked = || lock(&self.unmarked).get(topic).copied();
        let awaited = unmarked();
        self.settle(topic, || {
            let may_lag = awaited == unmarked()
                && awaited.is_some_and(|since| since.elapsed() < MARKER_TIMEOUT);
            let offsets = self.present_offsets(topic)?;
            let lags = may_lag && offsets.iter().any(|offsets| offsets.stable < offsets.high);
            Ok((!lags).then_some(offsets))
        })
    }

    fn present_offsets(&self, topic: &str) -> Result<Vec<Offsets>> {
        self.settle(topic, || {
            let partitions = self.existing(topic)?.partitions;
            // Offsets only grow, so asking in this order gives first <= stable <= high.
            let bounds = [Bound::First, Bound::Stable, Bound::High]
                .into_iter()
                .map(|bound| admin::offsets(&self.client, topic, partitions, bound));
            match bounds.collect::<Result<Vec<_>, _>>() {
                Ok(bounds) => {
                    let at = |p| [0, 1, 2].map(|bound: usize| bounds[bound][p]);
                    let all = (0..partitions as usize).map(at);
                    Ok(Some(
                        all.map(|[first, stable, high]| Offsets { first, stable, high }).collect(),
                    ))
                }
                Err(failure) if is_leader_change(failure.code) => {
                    // Refreshes the leaders that the client remembers.
                    self.client.client().fetch_metadata(Some(topic), TIMEOUT).ok();
                    Ok(None)
                }
                Err(failure) => Err(self.error("read the offsets of", topic, failure)),
            }
        })
    }

    /// Says that a client got no answer, with the reason that it last gave.
    pub fn unreachable(&self, client: &Producer, otherwise: &str) -> Error {
        let cause = client.take_connection_error();
        let cause = cause.map_or_else(|| otherwise.to_owned(), |cause| security::explain(&cause));
        let message = format!("cannot reach Kafka at {}: {cause}", self.settings.brokers);
        Error::new(ErrorKind::Unavailable, message)
    }

    fn metadata(&self) -> Result<Metadata> {
        let metadata = self.client.client().fetch_metadata(None, CONNECT_TIMEOUT);
        let silence = "no broker answered; check the address and 'security.protocol'";
        metadata.map_err(|_| self.unreachable(&self.client, silence))
    }

    /// Repeats `attempt` until the brokers agree enough for it to give something.
    fn settle<T>(&self, topic: &str, attempt: impl Fn() -> Result<Option<T>>) -> Result<T> {
        let start = Instant::now();
        while start.elapsed() < SETTLE_TIMEOUT {
            if let Some(result) = attempt()? {
                return Ok(result);
            }
            thread::sleep(RETRY_PAUSE.max(start.elapsed() / 8));
        }
        let message = format!("Kafka's brokers have not settled who leads topic '{topic}'");
        Err(Error::new(ErrorKind::Unavailable, message))
    }

    fn error(&self, action: &str, topic: &str, Failure { code, message }: Failure) -> Error {
        match code {
            Code::TopicAlreadyExists => Error::topic_exists(topic),
            Code::UnknownTopicOrPartition => Error::unknown_topic(topic),
            Code::OperationTimedOut
            | Code::TimedOutQueue
            | Code::RequestTimedOut
            | Code::BrokerTransportFailure
            | Code::BrokerDestroy
            | Code::AllBrokersDown => self.unreachable(&self.client, &message),
            _ => Error::new(
                ErrorKind::Invalid,
                format!("cannot {action} topic '{topic}': {message}"),
            ),
        }
    }
}

fn is_leader_change(code: Code) -> bool {
    matches!(
        code,
        Code::LeaderNotAvailable
            | Code::NotLeaderForPartition
            | Code::OffsetNotAvailable
            | Code::FencedLeaderEpoch
            | Code::UnknownLeaderEpoch
            | Code::UnknownTopicOrPartition
            | Code::UnknownTopic
            | Code::UnknownPartition
    )
}

/// Fails unless some broker can be reached at the address that it tells clients to use.
fn check_advertised(brokers: &str, advertised: &[(&str, u16)]) -> Result<()> {
    let timeout = CONNECT_TIMEOUT / advertised.len().clamp(1, 6) as u32;
    let mut addresses = advertised.iter().filter_map(|a| a.to_socket_addrs().ok()).flatten();
    if addresses.any(|address| TcpStream::connect_timeout(&address, timeout).is_ok()) {
        return Ok(());
    }
    let names: Vec<_> = advertised.iter().map(|(host, port)| format!("{host}:{port}")).collect();
    let message = format!(
        "Kafka at {brokers} tells clients to connect to {}, which cannot be reached from here; \
         correct the broker's advertised.listeners",
        names.join(", ")
    );
    Err(Error::new(ErrorKind::Unavailable, message))
}
