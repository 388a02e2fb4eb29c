//! What is particular to the embedded log: its files, and its own retention and compaction.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use tempfile::tempdir;

use super::*;

const DAY: i64 = 24 * 60 * 60 * 1000;

fn open(directory: &Path) -> Result<EmbeddedLog> {
    EmbeddedLog::open(directory, Durability::Unsynced)
}

/// Leaves a log whose topics `a` and `b` got one record each in each of two commits.
fn write_two_commits(directory: &Path) {
    let log = EmbeddedLog::open(directory, Durability::Synced).unwrap();
    log.create("a", &TopicSpec::default()).unwrap();
    log.create("b", &TopicSpec::default()).unwrap();
    let mut writer = log.writer("writer").unwrap();
    for _ in 0..2 {
        send(&mut *writer, "a", 0, &numbered(1, 1));
        send(&mut *writer, "b", 0, &numbered(1, 1));
        writer.commit().unwrap();
    }
}

#[test]
fn a_directory_opens_once() {
    let directory = tempdir().unwrap();
    let log = open(directory.path()).unwrap();
    assert_eq!(kind(open(directory.path())), ErrorKind::Unavailable);
    drop(log);
    open(directory.path()).unwrap();
}

#[test]
fn a_commit_torn_anywhere_is_undone_in_every_topic() {
    let directory = tempdir().unwrap();
    write_two_commits(directory.path());
    let path = directory.path().join("manifest");
    let manifest = fs::read(&path).unwrap();
    let last_line = manifest[..manifest.len() - 1].iter().rposition(|&b| b == b'\n').unwrap() + 1;
    for length in last_line..manifest.len() {
        fs::write(&path, &manifest[..length]).unwrap();
        commit(&open(directory.path()).unwrap(), "a", &[Entry::new("later", "")]);
        let log = open(directory.path()).unwrap();
        assert_eq!(read_all(&log, "a", 0), [Entry::new("0", "v"), Entry::new("later", "")]);
        assert_eq!(read_all(&log, "b", 0), numbered(1, 1));
    }
}

#[test]
fn damage_is_reported() {
    let directory = tempdir().unwrap();
    write_two_commits(directory.path());
    let path = directory.path().join("segments/0");
    let segment = fs::read(&path).unwrap();
    let log = open(directory.path()).unwrap();
    for at in 0..segment.len() {
        let mut flipped = segment.clone();
        flipped[at] ^= 1;
        for bytes in [&flipped, &segment[..at]] {
            fs::write(&path, bytes).unwrap();
            assert_eq!(kind(read_with_offsets(&log, "a", 0)), ErrorKind::DataLost);
        }
    }
    drop(log);

    let path = directory.path().join("manifest");
    let manifest = fs::read_to_string(&path).unwrap();
    fs::write(&path, manifest.replacen("\"a\"", "\"c\"", 1)).unwrap();
    assert_eq!(kind(open(directory.path())), ErrorKind::DataLost);
    fs::write(&path, manifest.replacen("log 1", "log 2", 1)).unwrap();
    assert_eq!(kind(open(directory.path())), ErrorKind::Invalid);
    fs::remove_file(&path).unwrap();
    assert_eq!(kind(open(directory.path())), ErrorKind::Fatal);
    assert!(directory.path().join("segments/0").exists());
}

#[test]
fn the_manifest_stays_short() {
    let directory = tempdir().unwrap();
    let log = open(directory.path()).unwrap();
    let (topic, entries) = (new_topic(&log, 1), numbered(5000, 1));
    entries.chunks(1).for_each(|entry| commit(&log, &topic, entry));
    drop(log);
    assert!(fs::metadata(directory.path().join("manifest")).unwrap().len() < 300_000);
    assert!(read_all(&open(directory.path()).unwrap(), &topic, 0) == entries);
}

#[test]
fn retention_purges_and_readers_notice() {
    let directory = tempdir().unwrap();
    let log = open(directory.path()).unwrap();
    let retention = Some(Duration::from_secs(1));
    log.create("t", &TopicSpec { retention, ..TopicSpec::default() }).unwrap();
    commit(&log, "t", &numbered(3, 1));
    log.maintain(1007).unwrap();
    assert_eq!(read_all(&log, "t", 0).len(), 3);

    log.maintain(1008).unwrap();
    assert_eq!(fs::read_dir(directory.path().join("segments")).unwrap().count(), 0);
    let outcome = Follower::new(&log, "t", &[(0, 0)]).until(0, UNLIMITED, |_| true);
    assert_eq!(kind(outcome), ErrorKind::DataLost);
    drop(log);
    let log = open(directory.path()).unwrap();
    commit(&log, "t", &numbered(1, 1));
    assert_eq!(read_with_offsets(&log, "t", 0).unwrap(), [(3, Entry::new("0", "v"))]);
}

#[test]
fn compaction_keeps_the_last_of_each_key_and_tombstones_for_a_day() {
    let log = EmbeddedLog::temporary().unwrap();
    log.create("t", &TopicSpec { cleanup: Cleanup::Compact, ..TopicSpec::default() }).unwrap();
    let mut random = fastrand::Rng::with_seed(3);
    let mut follower = Follower::new(&log, "t", &[(0, 0)]);
    let (mut model, mut offsets) = (BTreeMap::new(), 0..);
    for (round, now) in [0, DAY - 1, DAY].into_iter().enumerate() {
        let mut entries: Vec<_> = (0..2000)
            .map(|_| Entry::new(&random.u8(..50).to_string(), &"v".repeat(random.usize(..100))))
            .collect();
        entries.push(Entry { value: None, ..Entry::new(&format!("gone {round}"), "") });
        commit(&log, "t", &entries);
        model.extend(entries.into_iter().map(|e| (e.key.clone(), (offsets.next().unwrap(), e))));
        if now == DAY {
            model.remove(&Some(b"gone 0".to_vec()));
        }
        // A reader stands in the middle of a segment while it is replaced.
        let middle = offsets.start - 1000;
        let limit = Limit { end: Some(middle), ..UNLIMITED };
        follower.until(0, limit, |progress| progress.next == middle).unwrap();
        log.maintain(now).unwrap();

        let mut expected: Vec<_> = model.values().cloned().collect();
        expected.sort_by_key(|(offset, _)| *offset);
        assert_eq!(read_with_offsets(&log, "t", 0).unwrap(), expected);
        let rest = follower.until(0, UNLIMITED, |progress| progress.caught_up).unwrap();
        assert!(rest.is_sorted_by(|a, b| a.0 < b.0) && rest[0].0 >= middle);
        assert!(expected.iter().all(|kept| kept.0 < middle || rest.contains(kept)));
    }
}

#[test]
fn version_1_opens() {
    let directory = tempdir().unwrap();
    fs::create_dir(directory.path().join("segments")).unwrap();
    fs::write(directory.path().join("manifest"), include_bytes!("version-1/manifest")).unwrap();
    fs::write(directory.path().join("segments/0"), include_bytes!("version-1/segment")).unwrap();
    let log = open(directory.path()).unwrap();
    assert_eq!(log.list().unwrap(), ["t"]);
    assert_eq!(log.describe("t").unwrap().unwrap().id, 1 << 100);
    assert_eq!(log.offsets("t").unwrap(), [Offsets { first: 5, stable: 9, high: 9 }]);
    let mut first = Entry::new("k", "v");
    headers::push(&mut first.headers, b"h", None);
    let tombstone = Entry { value: None, ..Entry::new("gone", "") };
    assert_eq!(read_with_offsets(&log, "t", 0).unwrap(), [(5, first), (7, tombstone)]);
}
