//! What is particular to Kafka.

use std::env;
use std::io::Write;
use std::net::TcpListener;

use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::*;

fn brokers() -> Option<String> {
    const MISSING: &str = "FRESHET_TEST_KAFKA names no broker; `cargo xtask test` starts one";
    let brokers = env::var("FRESHET_TEST_KAFKA").ok();
    if brokers.is_none() {
        assert!(env::var("CI").as_deref() != Ok("true"), "{MISSING}");
        // The test harness would swallow `eprintln!`.
        let test = std::thread::current();
        writeln!(std::io::stderr(), "SKIPPED {}: {MISSING}", test.name().unwrap_or("")).unwrap();
    }
    brokers
}

pub fn connect() -> Option<KafkaLog> {
    brokers().map(|brokers| KafkaLog::connect(&brokers, &[]).unwrap())
}

#[test]
fn keys_land_where_another_client_puts_them() {
    let Some(brokers) = brokers() else { return };
    let log = KafkaLog::connect(&brokers, &[]).unwrap();
    let topic = new_topic(&log, 5);
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("partitioner", "murmur2");
    let producer: BaseProducer = config.create().unwrap();
    let mut random = fastrand::Rng::with_seed(2);
    for length in 0..100 {
        let key: Vec<u8> = (0..length % 20).map(|_| random.u8(..)).collect();
        producer.send(BaseRecord::to(&topic).key(&key).payload("")).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
    let mut count = 0;
    for partition in 0..5 {
        for entry in read_all(&log, &topic, partition) {
            assert_eq!(partition_for(&entry.key.unwrap(), 5), partition);
            count += 1;
        }
    }
    assert_eq!(count, 100);
}

#[test]
fn a_record_that_the_broker_refuses_fails_its_transaction() {
    let Some(log) = connect() else { return };
    let topic = unique("compacted");
    log.create(&topic, &TopicSpec { cleanup: Cleanup::Compact, ..TopicSpec::default() }).unwrap();
    let mut writer = log.writer(&unique("writer")).unwrap();
    send(&mut *writer, &topic, 0, &[Entry { key: None, ..Entry::new("", "") }]);
    let error = writer.commit().unwrap_err();
    assert!(error.kind == ErrorKind::Invalid && error.message.contains(&topic), "{error:?}");
    writer.abort().unwrap();

    // The refused record left a gap in the producer's sequence, which may cost one more abort.
    send(&mut *writer, &topic, 0, &numbered(1, 1));
    if let Err(error) = writer.commit() {
        assert_eq!(error.kind, ErrorKind::Abortable);
        writer.abort().unwrap();
        send(&mut *writer, &topic, 0, &numbered(1, 1));
        writer.commit().unwrap();
    }
    assert_eq!(read_all(&log, &topic, 0), numbered(1, 1));
}

#[test]
fn a_silent_broker_is_named() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let error = KafkaLog::connect(&address, &[]).err().unwrap();
    assert!(error.kind == ErrorKind::Unavailable && error.message.contains(&address), "{error:?}");
}

#[test]
fn a_refused_setting_is_named_without_its_value() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    for name in ["sasl.pasword", "consumer.isolation.level", "producer.transactional.id"] {
        let settings = [(name.to_owned(), "hunter2".to_owned())];
        let Error { kind, message } = KafkaLog::connect(&address, &settings).err().unwrap();
        assert_eq!(kind, ErrorKind::Invalid);
        assert!(message.contains(name) && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn the_stable_offset_is_past_a_commit_as_soon_as_that_returns() {
    let Some(log) = connect() else { return };
    let topic = new_topic(&log, 1);
    let mut writer = log.writer(&unique("writer")).unwrap();
    for _ in 0..20 {
        send(&mut *writer, &topic, 0, &numbered(1, 1));
        writer.commit().unwrap();
        let Offsets { stable, high, .. } = log.offsets(&topic).unwrap()[0];
        assert_eq!(stable, high);
    }
}
