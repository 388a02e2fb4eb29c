//! One partition's fetch queue, emptied a batch at a time.

use std::ffi::{CStr, CString, c_void};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use rdkafka::TopicPartitionList;
use rdkafka::bindings::rd_kafka_resp_err_t::{
    RD_KAFKA_RESP_ERR__NOENT as NO_ENTRY, RD_KAFKA_RESP_ERR__PARTITION_EOF as END,
    RD_KAFKA_RESP_ERR_NO_ERROR as OK,
};
use rdkafka::bindings::*;
use rdkafka::consumer::{BaseConsumer, Consumer};

use super::{Failure, Owned, c_string, slice};
use crate::log::{Record, Waker, headers};

const BATCH: usize = 256;

pub enum Fetched<'a> {
    Record(Record<'a>),
    /// A fetch found nothing at this offset, the last stable one.
    End(u64),
    Failed(Failure),
    Nothing,
}

pub struct PartitionQueue {
    /// Messages taken from the queue. Those from `head` on are live and owned.
    batch: Vec<*mut rd_kafka_message_t>,
    head: usize,
    headers: Vec<u8>,
    /// Of the last record that was looked at.
    time_type: rd_kafka_timestamp_type_t,
    topic: CString,
    partition: i32,
    /// This partition alone, for asking its position.
    list: TopicPartitionList,
    queue: Owned<rd_kafka_queue_t>,
    /// The client holds a pointer to this until the queue is dropped.
    _waker: Arc<Waker>,
    /// Last, so that it outlives the queue.
    consumer: Arc<BaseConsumer>,
}

// SAFETY: the messages are owned, and may be read and destroyed on any thread.
unsafe impl Send for PartitionQueue {}

impl PartitionQueue {
    /// Must come before the partition is assigned, or its first records go to the common queue.
    pub fn new(
        consumer: Arc<BaseConsumer>,
        topic: &str,
        partition: u32,
        waker: Waker,
    ) -> Result<Self, Failure> {
        let (name, partition, _waker) = (c_string(topic)?, partition as i32, Arc::new(waker));
        let mut list = TopicPartitionList::new();
        list.add_partition(topic, partition);
        let rk = consumer.client().native_ptr();
        // SAFETY: `rk` is live, and `drop` unregisters the waker before freeing it.
        let queue = unsafe {
            let queue = rd_kafka_queue_get_partition(rk, name.as_ptr(), partition);
            let queue = Owned::new(queue, rd_kafka_queue_destroy)?;
            rd_kafka_queue_forward(queue.pointer, null_mut());
            let waker = Arc::as_ptr(&_waker).cast_mut().cast();
            rd_kafka_queue_cb_event_enable(queue.pointer, Some(wake), waker);
            queue
        };
        let (batch, headers) = (Vec::with_capacity(BATCH), Vec::new());
        let time_type = rd_kafka_timestamp_type_t::RD_KAFKA_TIMESTAMP_NOT_AVAILABLE;
        Ok(Self {
            batch,
            head: 0,
            headers,
            time_type,
            topic: name,
            partition,
            list,
            queue,
            _waker,
            consumer,
        })
    }

    /// What comes next. Never waits.
    pub fn peek(&mut self) -> Fetched<'_> {
        if self.head == self.batch.len() {
            self.head = 0;
            // SAFETY: the client initializes as many slots as it says, and `BATCH` at most.
            unsafe {
                let slots = self.batch.as_mut_ptr();
                let count = rd_kafka_consume_batch_queue(self.queue.pointer, 0, slots, BATCH);
                self.batch.set_len(count.max(0) as usize);
            }
        }
        let Some(&message) = self.batch.get(self.head) else { return Fetched::Nothing };
        // SAFETY: the message lives until `advance`, which cannot run while `self` is borrowed.
        unsafe {
            let rd_kafka_message_t { err, key, key_len, payload, len, offset, .. } = *message;
            match err {
                OK => match pack_headers(message, &mut self.headers) {
                    Ok(()) => Fetched::Record(Record {
                        key: slice(key.cast(), key_len),
                        value: slice(payload.cast(), len),
                        timestamp: rd_kafka_message_timestamp(message, &mut self.time_type),
                        offset: offset as u64,
                        headers: &self.headers,
                    }),
                    Err(failure) => Fetched::Failed(failure),
                },
                END => Fetched::End(offset as u64),
                _ => Fetched::Failed(Failure::new(err, rd_kafka_message_errstr(message))),
            }
        }
    }

    pub fn has_append_times(&self) -> bool {
        self.time_type == rd_kafka_timestamp_type_t::RD_KAFKA_TIMESTAMP_LOG_APPEND_TIME
    }

    /// Lets go of what [`peek`](Self::peek) gave.
    pub fn advance(&mut self) {
        if let Some(&message) = self.batch.get(self.head) {
            self.head += 1;
            // SAFETY: it is owned, and `head` has passed it.
            unsafe { rd_kafka_message_destroy(message) }
        }
    }

    /// The offset after the last record or transaction marker taken from the queue.
    pub fn position(&mut self) -> Option<u64> {
        // SAFETY: the client is live, and the list has one element.
        let offset = unsafe {
            rd_kafka_position(self.consumer.client().native_ptr(), self.list.ptr());
            (*(*self.list.ptr()).elems).offset
        };
        offset.try_into().ok()
    }

    /// The high watermark in the last answer to a fetch.
    pub fn high_watermark(&self) -> Option<u64> {
        let (rk, topic) = (self.consumer.client().native_ptr(), self.topic.as_ptr());
        let (mut low, mut high) = (-1, -1);
        // SAFETY: the client and the name are live.
        unsafe { rd_kafka_get_watermark_offsets(rk, topic, self.partition, &mut low, &mut high) };
        high.try_into().ok()
    }
}

impl Drop for PartitionQueue {
    fn drop(&mut self) {
        // SAFETY: the queue is live. This takes its lock, under which the waker is called.
        unsafe { rd_kafka_queue_cb_event_enable(self.queue.pointer, None, null_mut()) };
        while self.head < self.batch.len() {
            self.advance();
        }
    }
}

unsafe extern "C" fn wake(_: *mut rd_kafka_t, waker: *mut c_void) {
    // SAFETY: `PartitionQueue` keeps the waker for as long as it is registered.
    unsafe { (*waker.cast::<Waker>())() }
}

/// # Safety
/// `message` is live.
unsafe fn pack_headers(
    message: *const rd_kafka_message_t,
    packed: &mut Vec<u8>,
) -> Result<(), Failure> {
    packed.clear();
    let (mut all, mut name, mut value, mut length) = (null_mut(), null(), null(), 0);
    // SAFETY: the message owns its headers, and their names are C strings.
    unsafe {
        match rd_kafka_message_headers(message, &mut all) {
            NO_ENTRY => return Ok(()),
            code => Failure::check(code, null())?,
        }
        for index in 0..rd_kafka_header_cnt(all) {
            let code = rd_kafka_header_get_all(all, index, &mut name, &mut value, &mut length);
            Failure::check(code, null())?;
            headers::push(packed, CStr::from_ptr(name).to_bytes(), slice(value.cast(), length));
        }
    }
    Ok(())
}
