//! Membership of a consumer group that reads nothing: Kafka's coordinator only tells who is alive.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};

use super::cluster::Cluster;
use super::settings::refused;
use crate::log::{Error, ErrorKind, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A member that cannot say goodbye this soon is left for the coordinator to time out.
const LEAVE_PATIENCE: Duration = Duration::from_secs(1);

/// A member of a group, until it is dropped.
pub struct Membership {
    refusal: Arc<OnceLock<Error>>,
    leave: Sender<()>,
    left: Receiver<()>,
}

/// Declines every partition.
struct Idle;

impl ClientContext for Idle {}

impl ConsumerContext for Idle {
    fn rebalance(&self, own: &BaseConsumer<Self>, why: RDKafkaRespErr, _: &mut TopicPartitionList) {
        // Either fails only while the consumer closes.
        drop(match why {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS => {
                own.assign(&TopicPartitionList::new())
            }
            _ => own.unassign(),
        });
    }
}

impl Membership {
    pub(super) fn new(
        cluster: &Cluster,
        group: &str,
        topic: &str,
        name: &str,
        timeout: Duration,
    ) -> Result<Self> {
        let config = cluster.settings.member(group, name, timeout);
        let consumer: BaseConsumer<Idle> = config.create_with_context(Idle).map_err(refused)?;
        consumer.subscribe(&[topic]).map_err(refused)?;
        let ((leave, leaving), (has_left, left)) = (mpsc::channel(), mpsc::channel());
        let membership = Self { refusal: Arc::default(), leave, left };
        let (refusal, group) = (Arc::clone(&membership.refusal), group.to_owned());
        let attend = move || {
            while leaving.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let code =
                    consumer.poll(Duration::ZERO).and_then(|e| e.err()?.rdkafka_error_code());
                let why = match code {
                    Some(Code::InvalidSessionTimeout) => {
                        "the brokers do not allow this 'session.timeout.ms'"
                    }
                    Some(Code::GroupAuthorizationFailed) => "this user may not read it",
                    _ => continue,
                };
                let message = format!("cannot join the Kafka group '{group}': {why}");
                refusal.get_or_init(|| Error::new(ErrorKind::Invalid, message));
            }
            drop((consumer, has_left));
        };
        let spawned = thread::Builder::new().name("kafka-member".into()).spawn(attend);
        spawned.map_err(|e| Error::new(ErrorKind::Fatal, format!("cannot start a thread: {e}")))?;
        Ok(membership)
    }

    /// Fails if the coordinator will never admit this member.
    pub fn check(&self) -> Result<()> {
        self.refusal.get().cloned().map_or(Ok(()), Err)
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        if self.leave.send(()).is_ok() {
            _ = self.left.recv_timeout(LEAVE_PATIENCE);
        }
    }
}
