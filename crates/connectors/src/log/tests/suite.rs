//! What every log must do.

use super::*;

macro_rules! on_both_logs {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn embedded() {
                super::$test(&super::EmbeddedLog::temporary().unwrap());
            }

            #[test]
            fn kafka() {
                if let Some(log) = super::super::kafka::connect() {
                    super::$test(&log);
                }
            }
        }
    )*};
}

on_both_logs![
    topics_come_and_go,
    records_come_back_as_sent,
    random_transactions_match_a_model,
    open_transactions_are_unseen,
    reads_stop_at_their_limits,
    a_new_writer_fences_the_old,
    a_transaction_outgrows_the_buffers,
    a_missing_offset_is_an_error,
    a_recreated_topic_stops_its_readers,
];

fn topics_come_and_go(log: &dyn Log) {
    let name = new_topic(log, 3);
    let first = log.describe(&name).unwrap().unwrap();
    assert_eq!((first.partitions, first.replicas), (3, 1));
    assert_eq!(log.offsets(&name).unwrap(), [Offsets { first: 0, stable: 0, high: 0 }; 3]);
    assert_eq!(read_all(log, &name, 2), []);
    assert!(log.list().unwrap().contains(&name));
    assert_eq!(kind(log.create(&name, &TopicSpec::default())), ErrorKind::TopicExists);
    assert_eq!(kind(log.reader(&name, &[(3, 0)], Arc::new(|| ()))), ErrorKind::Invalid);

    log.delete(&name).unwrap();
    assert_eq!(log.describe(&name).unwrap(), None);
    assert_eq!(kind(log.delete(&name)), ErrorKind::UnknownTopic);
    assert_eq!(kind(log.offsets(&name)), ErrorKind::UnknownTopic);
    assert_eq!(kind(log.reader(&name, &[(0, 0)], Arc::new(|| ()))), ErrorKind::UnknownTopic);
    let spec = TopicSpec { partitions: Some(0), ..TopicSpec::default() };
    assert_eq!(kind(log.create(&name, &spec)), ErrorKind::Invalid);
    let spec = TopicSpec {
        cleanup: Cleanup::CompactAndDelete,
        retention: Some(Duration::MAX),
        ..TopicSpec::default()
    };
    assert_ne!(log.create(&name, &spec).unwrap().id, first.id);
}

fn records_come_back_as_sent(log: &dyn Log) {
    let pairs = [(&b"a"[..], Some(&b"1"[..])), (b"a", None), (b"", Some(b""))];
    let mut packed = Vec::new();
    pairs.iter().for_each(|&(name, value)| headers::push(&mut packed, name, value));
    assert_eq!(headers::iter(&packed).collect::<Vec<_>>(), pairs);
    let entries = [
        Entry { timestamp: 1_700_000_000_000, headers: packed, ..Entry::new("k", "v") },
        Entry::new("", ""),
        Entry { timestamp: -1, ..Entry::default() },
        Entry::new("large", &"x".repeat(900_000)),
    ];
    let topic = new_topic(log, 1);
    commit(log, &topic, &entries);
    assert!(read_all(log, &topic, 0) == entries);
}

fn random_transactions_match_a_model(log: &dyn Log) {
    let mut random = fastrand::Rng::with_seed(1);
    let topics = [new_topic(log, 2), new_topic(log, 2)];
    let mut writer = log.writer(&unique("writer")).unwrap();
    let mut committed = vec![Vec::new(); 4];
    for round in 0..20 {
        let mut attempt = committed.clone();
        for _ in 0..random.usize(..4) {
            let (at, count) = (random.usize(..4), random.usize(..300));
            let entries = numbered(count, round * 30);
            send(&mut *writer, &topics[at / 2], at as u32 % 2, &entries);
            attempt[at].extend(entries);
        }
        if random.bool() {
            writer.commit().unwrap();
            committed = attempt;
        } else {
            writer.abort().unwrap();
        }
    }
    for (at, expected) in committed.iter().enumerate() {
        assert!(!expected.is_empty() && read_all(log, &topics[at / 2], at as u32 % 2) == *expected);
    }
}

fn open_transactions_are_unseen(log: &dyn Log) {
    let topic = new_topic(log, 1);
    let mut writer = log.writer(&unique("writer")).unwrap();
    let entries = numbered(2000, 500);
    send(&mut *writer, &topic, 0, &entries);
    let mut follower = Follower::new(log, &topic, &[(0, 0)]);
    assert_eq!(follower.until(0, UNLIMITED, |progress| progress.caught_up).unwrap(), []);
    assert_eq!(log.offsets(&topic).unwrap()[0].stable, 0);

    writer.commit().unwrap();
    follower.woken.recv_timeout(PATIENCE).unwrap();
    let seen = follower.until(0, UNLIMITED, |progress| progress.next >= 2000).unwrap();
    assert!(without_offsets(seen) == entries);
}

fn reads_stop_at_their_limits(log: &dyn Log) {
    let topic = new_topic(log, 1);
    commit(log, &topic, &numbered(600, 10));
    commit(log, &topic, &numbered(600, 10));
    let all = read_with_offsets(log, &topic, 0).unwrap();
    assert_eq!(all.len(), 1200);
    let mut follower = Follower::new(log, &topic, &[(0, 5)]);
    let mut start = 5;
    for end in [5, 6, 599, 600, 601, 602, 1100] {
        let limit = Limit { max_bytes: 100, end: Some(end) };
        let seen = follower.until(0, limit, |progress| progress.next == end).unwrap();
        let expected = all.iter().filter(|(offset, _)| (start..end).contains(offset));
        assert_eq!(seen, expected.cloned().collect::<Vec<_>>());
        start = end;
    }
}

fn a_new_writer_fences_the_old(log: &dyn Log) {
    let (topic, id) = (new_topic(log, 1), unique("writer"));
    let mut old = log.writer(&id).unwrap();
    send(&mut *old, &topic, 0, &[Entry::new("old", "")]);
    let mut new = log.writer(&id).unwrap();
    assert_eq!(kind(old.commit()), ErrorKind::Fenced);
    send(&mut *new, &topic, 0, &[Entry::new("new", "")]);
    new.commit().unwrap();
    assert_eq!(read_all(log, &topic, 0), [Entry::new("new", "")]);
}

fn a_transaction_outgrows_the_buffers(log: &dyn Log) {
    let topic = new_topic(log, 1);
    let entries = numbered(10_000, 4000);
    commit(log, &topic, &entries);
    assert!(read_all(log, &topic, 0) == entries);
    log.delete(&topic).unwrap();
}

fn a_missing_offset_is_an_error(log: &dyn Log) {
    let topic = new_topic(log, 1);
    let mut follower = Follower::new(log, &topic, &[(0, 10)]);
    for _ in 0..2 {
        assert_eq!(kind(follower.until(0, UNLIMITED, |_| false)), ErrorKind::DataLost);
    }
}

fn a_recreated_topic_stops_its_readers(log: &dyn Log) {
    let topic = new_topic(log, 1);
    let mut writer = log.writer(&unique("writer")).unwrap();
    send(&mut *writer, &topic, 0, &numbered(1, 1));
    writer.commit().unwrap();
    let mut follower = Follower::new(log, &topic, &[(0, 0)]);
    follower.until(0, UNLIMITED, |progress| progress.next > 0).unwrap();

    log.delete(&topic).unwrap();
    log.create(&topic, &TopicSpec::default()).unwrap();
    send(&mut *writer, &topic, 0, &numbered(10, 1));
    writer.commit().unwrap();
    assert_eq!(read_all(log, &topic, 0), numbered(10, 1));
    let outcome = follower.until(0, UNLIMITED, |progress| progress.next > 2);
    assert_eq!(kind(outcome), ErrorKind::DataLost);
}
