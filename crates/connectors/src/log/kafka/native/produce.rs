//! A producer that keeps its topic handles, and remembers why things failed.

use std::ffi::{c_int, c_void};
use std::ops::Deref;
use std::ptr::{null, null_mut};
use std::sync::Mutex;
use std::time::Duration;

use rdkafka::bindings::rd_kafka_vtype_t::*;
use rdkafka::bindings::*;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, DeliveryResult, Producer as _, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message};

use super::{Failure, Owned, c_string};
use crate::log::{Record, headers, lock};

pub struct Producer {
    /// First, so that they are dropped before the client.
    topics: Vec<Owned<rd_kafka_topic_t>>,
    inner: BaseProducer<Reports>,
}

/// What the client has reported through its events.
#[derive(Default)]
pub struct Reports {
    connection_error: Mutex<Option<String>>,
    rejection: Mutex<Option<Failure>>,
}

impl Producer {
    pub fn new(config: &ClientConfig) -> KafkaResult<Self> {
        Ok(Self { topics: Vec::new(), inner: config.create_with_context(Reports::default())? })
    }

    /// Adds a topic, which takes the next index.
    pub fn open_topic(&mut self, name: &str) -> Result<(), Failure> {
        let (rk, name) = (self.client().native_ptr(), c_string(name)?);
        // SAFETY: the client and the name are live.
        let topic = unsafe {
            Owned::new(rd_kafka_topic_new(rk, name.as_ptr(), null_mut()), rd_kafka_topic_destroy)
        };
        self.topics.push(topic?);
        Ok(())
    }

    /// Queues a copy of the record.
    pub fn produce(&self, topic: usize, partition: u32, record: &Record) -> Code {
        let (key, key_length) = raw(record.key);
        let (value, value_length) = raw(record.value);
        // The client takes 0 to mean the present, which would differ on every replay.
        let timestamp: i64 = if record.timestamp == 0 { 1 } else { record.timestamp };
        // SAFETY: each tag is followed by arguments of the types that `rdkafka.h` gives it. The
        // client copies the bytes, and takes over the headers only if it succeeds.
        unsafe {
            let all = if record.headers.is_empty() { null_mut() } else { rd_kafka_headers_new(1) };
            for (name, value) in headers::iter(record.headers) {
                let (value, length) = raw(value);
                let name_length = name.len() as isize;
                rd_kafka_header_add(all, name.as_ptr().cast(), name_length, value, length as isize);
            }
            #[rustfmt::skip]
            let code = Code::from(rd_kafka_producev(
                self.client().native_ptr(),
                RD_KAFKA_VTYPE_RKT, self.topics[topic].pointer,
                RD_KAFKA_VTYPE_PARTITION, partition as i32,
                RD_KAFKA_VTYPE_MSGFLAGS, RD_KAFKA_MSG_F_COPY,
                RD_KAFKA_VTYPE_KEY, key, key_length,
                RD_KAFKA_VTYPE_VALUE, value, value_length,
                RD_KAFKA_VTYPE_TIMESTAMP, timestamp,
                RD_KAFKA_VTYPE_HEADERS, all,
                RD_KAFKA_VTYPE_END,
            ));
            if code != Code::NoError && !all.is_null() {
                rd_kafka_headers_destroy(all);
            }
            code
        }
    }

    /// Sends what is queued without lingering. Returns true as soon as nothing is left.
    pub fn flush_for(&self, timeout: Duration) -> bool {
        // SAFETY: the client is live.
        let code =
            unsafe { rd_kafka_flush(self.client().native_ptr(), timeout.as_millis() as c_int) };
        self.serve_events();
        Code::from(code) == Code::NoError
    }

    /// Takes in the reports that are waiting.
    pub fn serve_events(&self) {
        // SAFETY: the client is live, and the handle on its queue is released at once.
        let waiting = unsafe {
            let queue = rd_kafka_queue_get_main(self.client().native_ptr());
            let length = rd_kafka_queue_length(queue);
            rd_kafka_queue_destroy(queue);
            length
        };
        (0..waiting).for_each(|_| self.poll(Duration::ZERO));
    }

    /// Why a connection last failed.
    pub fn take_connection_error(&self) -> Option<String> {
        self.serve_events();
        lock(&self.context().connection_error).take()
    }

    /// Why the first record to go undelivered did.
    pub fn rejection(&self) -> Option<Failure> {
        self.serve_events();
        lock(&self.context().rejection).clone()
    }

    pub fn forget_rejection(&self) {
        self.serve_events();
        *lock(&self.context().rejection) = None;
    }
}

impl Deref for Producer {
    type Target = BaseProducer<Reports>;

    fn deref(&self) -> &Self::Target {
        &self.inner
    }
}

impl ClientContext for Reports {
    fn error(&self, error: KafkaError, reason: &str) {
        // That all brokers are down follows from the report before it, which says why.
        if error.rdkafka_error_code() != Some(Code::AllBrokersDown) {
            *lock(&self.connection_error) = Some(reason.to_owned());
        }
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((KafkaError::MessageProduction(code), message)) = result
            && !matches!(code, Code::PurgeQueue | Code::PurgeInflight)
        {
            lock(&self.rejection).get_or_insert_with(|| Failure {
                code: *code,
                message: format!("a record for topic '{}' failed: {code}", message.topic()),
            });
        }
    }
}

fn raw(bytes: Option<&[u8]>) -> (*const c_void, usize) {
    bytes.map_or((null(), 0), |bytes| (bytes.as_ptr().cast(), bytes.len()))
}
