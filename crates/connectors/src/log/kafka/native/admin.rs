//! Blocking admin requests. librdkafka copies a request's arguments, and its answer owns all that
//! is read from it.

use std::ffi::{CStr, c_int};
use std::ptr::null_mut;
use std::time::Duration;

use rdkafka::bindings::rd_kafka_IsolationLevel_t::*;
use rdkafka::bindings::rd_kafka_admin_op_t::*;
use rdkafka::bindings::*;
use rdkafka::producer::Producer as _;
use rdkafka::{Offset, TopicPartitionList};

use super::{Failure, Owned, Producer, TIMEOUT, c_string, slice};
use crate::log::{TopicInfo, TopicSpec};

/// How long the controller has to create or delete a topic.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub enum Bound {
    First,
    Stable,
    High,
}

pub fn describe(client: &Producer, topic: &str) -> Result<TopicInfo, Failure> {
    let name = c_string(topic)?;
    // SAFETY: every pointer is to a live local or into `answer`.
    unsafe {
        let names = rd_kafka_TopicCollection_of_topic_names(&mut name.as_ptr(), 1);
        let names = Owned::new(names, rd_kafka_TopicCollection_destroy)?;
        let answer =
            ask(client, RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, TIMEOUT, |rk, options, queue| {
                rd_kafka_DescribeTopics(rk, names.pointer, options, queue);
            })?;
        let topics = items(rd_kafka_DescribeTopics_result_topics, answer.pointer);
        let &topic = topics.first().ok_or_else(empty_answer)?;
        let error = rd_kafka_TopicDescription_error(topic);
        Failure::check(rd_kafka_error_code(error), rd_kafka_error_string(error))?;
        let partitions = items(rd_kafka_TopicDescription_partitions, topic);
        let replicas = partitions.first().map(|&p| items(rd_kafka_TopicPartitionInfo_replicas, p));
        let id = rd_kafka_TopicDescription_topic_id(topic);
        let high = rd_kafka_Uuid_most_significant_bits(id) as u64;
        let low = rd_kafka_Uuid_least_significant_bits(id) as u64;
        Ok(TopicInfo {
            partitions: partitions.len() as u32,
            replicas: replicas.map_or(0, <[_]>::len) as u32,
            id: u128::from(high) << 64 | u128::from(low),
        })
    }
}

/// The client id of each of a group's members, if this broker is its coordinator. Left to find
/// that itself, librdkafka aborts the process when the broker goes away at the wrong moment.
pub fn members(client: &Producer, broker: i32, group: &str) -> Result<Vec<String>, Failure> {
    let name = c_string(group)?;
    // SAFETY: every pointer is to a live local or into `answer`.
    unsafe {
        let operation = RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS;
        let answer = ask(client, operation, TIMEOUT, |rk, options, queue| {
            rd_kafka_AdminOptions_set_broker(options, broker, null_mut(), 0);
            rd_kafka_DescribeConsumerGroups(rk, &mut name.as_ptr(), 1, options, queue);
        })?;
        let groups = items(rd_kafka_DescribeConsumerGroups_result_groups, answer.pointer);
        let &group = groups.first().ok_or_else(empty_answer)?;
        let error = rd_kafka_ConsumerGroupDescription_error(group);
        Failure::check(rd_kafka_error_code(error), rd_kafka_error_string(error))?;
        let ids = (0..rd_kafka_ConsumerGroupDescription_member_count(group))
            .map(|index| rd_kafka_ConsumerGroupDescription_member(group, index))
            .map(|member| rd_kafka_MemberDescription_client_id(member))
            .filter(|id| !id.is_null());
        Ok(ids.map(|id| CStr::from_ptr(id).to_string_lossy().into_owned()).collect())
    }
}

/// One bound of each of a topic's partitions.
pub fn offsets(
    client: &Producer,
    topic: &str,
    partitions: u32,
    bound: Bound,
) -> Result<Vec<u64>, Failure> {
    let (offset, isolation) = match bound {
        Bound::First => (Offset::Beginning, RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED),
        Bound::Stable => (Offset::End, RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED),
        Bound::High => (Offset::End, RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED),
    };
    let mut list = TopicPartitionList::new();
    list.add_partition_range(topic, 0, partitions as i32 - 1);
    list.set_all_offsets(offset).expect("both ends are valid offsets");
    let mut offsets = vec![None; partitions as usize];
    // SAFETY: every pointer is to a live local or into `answer`.
    unsafe {
        let answer = ask(client, RD_KAFKA_ADMIN_OP_LISTOFFSETS, TIMEOUT, |rk, options, queue| {
            rd_kafka_AdminOptions_set_isolation_level(options, isolation);
            rd_kafka_ListOffsets(rk, list.ptr(), options, queue);
        })?;
        for &info in items(rd_kafka_ListOffsets_result_infos, answer.pointer) {
            let found = &*rd_kafka_ListOffsetsResultInfo_topic_partition(info);
            Failure::check(found.err, null_mut())?;
            if let Some(slot) = offsets.get_mut(found.partition as usize) {
                *slot = u64::try_from(found.offset).ok();
            }
        }
    }
    offsets.into_iter().collect::<Option<_>>().ok_or_else(empty_answer)
}

pub fn create(
    client: &Producer,
    topic: &str,
    spec: &TopicSpec,
    config: &[(&str, String)],
) -> Result<(), Failure> {
    let name = c_string(topic)?;
    let or_default = |count: Option<u32>| count.map_or(-1, |n| n.try_into().unwrap_or(c_int::MAX));
    let (partitions, replicas) = (or_default(spec.partitions), or_default(spec.replicas));
    let mut cause = [0; 256];
    // SAFETY: every pointer is to a live local or into `answer`; `cause` stays NUL-terminated.
    unsafe {
        let new = rd_kafka_NewTopic_new(
            name.as_ptr(),
            partitions,
            replicas,
            cause.as_mut_ptr(),
            cause.len(),
        );
        let invalid = rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR__INVALID_ARG;
        let mut new = Owned::new(new, rd_kafka_NewTopic_destroy)
            .map_err(|_| Failure::new(invalid, cause.as_ptr()))?;
        for (name, value) in config {
            let (name, value) = (c_string(name)?, c_string(value)?);
            rd_kafka_NewTopic_set_config(new.pointer, name.as_ptr(), value.as_ptr());
        }
        let operation = RD_KAFKA_ADMIN_OP_CREATETOPICS;
        let answer = ask(client, operation, CHANGE_TIMEOUT, |rk, options, queue| {
            rd_kafka_CreateTopics(rk, &mut new.pointer, 1, options, queue);
        })?;
        outcome(items(rd_kafka_CreateTopics_result_topics, answer.pointer))
    }
}

pub fn delete(client: &Producer, topic: &str) -> Result<(), Failure> {
    let name = c_string(topic)?;
    // SAFETY: every pointer is to a live local or into `answer`.
    unsafe {
        let old = rd_kafka_DeleteTopic_new(name.as_ptr());
        let mut old = Owned::new(old, rd_kafka_DeleteTopic_destroy)?;
        let operation = RD_KAFKA_ADMIN_OP_DELETETOPICS;
        let answer = ask(client, operation, CHANGE_TIMEOUT, |rk, options, queue| {
            rd_kafka_DeleteTopics(rk, &mut old.pointer, 1, options, queue);
        })?;
        outcome(items(rd_kafka_DeleteTopics_result_topics, answer.pointer))
    }
}

/// Waits for the answer to the one request that `send` makes.
fn ask(
    client: &Producer,
    operation: rd_kafka_admin_op_t,
    timeout: Duration,
    send: impl FnOnce(*mut rd_kafka_t, *mut rd_kafka_AdminOptions_t, *mut rd_kafka_queue_t),
) -> Result<Owned<rd_kafka_event_t>, Failure> {
    let rk = client.client().native_ptr();
    let timeout = timeout.as_millis() as c_int;
    // SAFETY: `rk` is live. The queue is private, so its one event is the answer or the time-out.
    unsafe {
        let queue = Owned::new(rd_kafka_queue_new(rk), rd_kafka_queue_destroy)?;
        let options = rd_kafka_AdminOptions_new(rk, operation);
        let options = Owned::new(options, rd_kafka_AdminOptions_destroy)?;
        rd_kafka_AdminOptions_set_request_timeout(options.pointer, timeout, null_mut(), 0);
        send(rk, options.pointer, queue.pointer);
        let answer = Owned::new(rd_kafka_queue_poll(queue.pointer, -1), rd_kafka_event_destroy)?;
        let event = answer.pointer;
        Failure::check(rd_kafka_event_error(event), rd_kafka_event_error_string(event))?;
        Ok(answer)
    }
}

/// # Safety
/// `owner` is of the kind that `list` expects, and outlives `'a`.
unsafe fn items<'a, O, T>(
    list: unsafe extern "C" fn(*const O, *mut usize) -> *mut *const T,
    owner: *const O,
) -> &'a [*const T] {
    let mut count = 0;
    // SAFETY: the caller's promise.
    unsafe { slice(list(owner, &mut count), count).unwrap_or_default() }
}

/// # Safety
/// The results are live.
unsafe fn outcome(results: &[*const rd_kafka_topic_result_t]) -> Result<(), Failure> {
    let &result = results.first().ok_or_else(empty_answer)?;
    // SAFETY: the caller's promise.
    unsafe {
        let message = rd_kafka_topic_result_error_string(result);
        Failure::check(rd_kafka_topic_result_error(result), message)
    }
}

fn empty_answer() -> Failure {
    Failure::invalid("the broker's answer was incomplete")
}
