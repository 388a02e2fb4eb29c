//! Joins of a stream to a table, against a list of all the table's records.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::events::{Event, History, Traffic};
use crate::rig::{Rig, Row, assert_same, fuzz, numbered, pick};

/// The table `d`. Its records are in order of time, and each key's are in one partition.
struct Versions {
    partitions: usize,
    /// Each record's key, time and value; no value is a deletion.
    records: Vec<(i64, i64, Option<i64>)>,
    time: i64,
}

impl Versions {
    fn new(rig: &mut Rig, rng: &mut Rng) -> Self {
        let partitions = rng.usize(1..=2);
        rig.create_topic("d", partitions);
        rig.sql(
            "CREATE TABLE d (k BIGINT PRIMARY KEY, w BIGINT) \
             WITH (KAFKA_TOPIC='d', KEY_FORMAT='JSON', VALUE_FORMAT='JSON')",
        );
        Self { partitions, records: Vec::new(), time: 995 }
    }

    fn change(&mut self, rig: &mut Rig, rng: &mut Rng) {
        for _ in 0..rng.usize(..14) {
            self.time += rng.i64(0..9);
            let (key, value) = (rng.i64(1..=3), (rng.u8(..5) > 0).then(|| rng.i64(0..9)));
            let record = value.map_or(Value::Null, |w| json!({"w": w}));
            rig.send("d", key as usize % self.partitions, self.time, &key.into(), &record);
            self.records.push((key, self.time, value));
        }
    }

    /// The value of the key's version at `time`, or `None` if the key had no record by then.
    fn at(&self, key: Option<i64>, time: i64) -> Option<Option<i64>> {
        let found = self.records.iter().rfind(|record| Some(record.0) == key && record.1 <= time);
        found.map(|record| record.2)
    }

    fn earliest(&self, key: Option<i64>) -> Option<i64> {
        self.at(key, self.records.iter().find(|record| Some(record.0) == key)?.1)?
    }

    /// Lets go of the keys whose last record is a deletion that the watermark has passed.
    fn forget_deleted(&mut self, watermark: i64) {
        for key in 1..=3 {
            let last = self.records.iter().rfind(|record| record.0 == key);
            if last.is_some_and(|&(_, time, value)| value.is_none() && time <= watermark) {
                self.records.retain(|record| record.0 != key);
            }
        }
    }

    fn watermark(&self) -> i64 {
        let high = |partition| {
            let last = self.records.iter().rfind(|r| r.0 as usize % self.partitions == partition);
            last.map_or(i64::MIN, |record| record.1)
        };
        (0..self.partitions).map(high).min().unwrap()
    }
}

struct Join {
    is_left: bool,
    compares_values: bool,
}

impl Join {
    fn start(rig: &mut Rig, rng: &mut Rng, table: &str) -> Self {
        let (is_left, compares_values) = (rng.bool(), rng.bool());
        rig.start(&format!(
            "CREATE STREAM j WITH (KEY_FORMAT='JSON', VALUE_FORMAT='JSON') AS \
             SELECT {} FROM s {} JOIN {table} ON s.k = d.k {}",
            numbered(&["s.id", "d.w"]),
            if is_left { "LEFT" } else { "INNER" },
            if compares_values { "AND s.v <= d.w" } else { "" },
        ));
        Self { is_left, compares_values }
    }

    fn row(&self, event: &Event, found: Option<i64>) -> Option<Row> {
        let found = found.filter(|&w| !self.compares_values || event.v.is_some_and(|v| v <= w));
        (self.is_left || found.is_some()).then(|| json!([event.id, found]))
    }
}

#[test]
fn a_row_sees_the_version_at_its_time_or_the_earliest_that_is_kept() {
    fuzz(60, |rig, rng| {
        let traffic = Traffic::random(rng);
        let (mut history, mut table) =
            (History::new(rig, rng, &["s"], traffic), Versions::new(rig, rng));
        let (join, mut expected) = (Join::start(rig, rng, "d"), Vec::new());
        table.change(rig, rng);
        while let Some(round) = history.next(rig, rng) {
            for event in &round.events {
                // Versions before the watermark are gone.
                let version = table.at(event.k, event.time.max(event.watermark));
                expected.extend(join.row(event, version.unwrap_or(table.earliest(event.k))));
                table.time = table.time.max(event.time + 1);
            }
            assert_same("the join", &rig.stream_topic("j"), &expected);
            table.forget_deleted(round.watermark);
            table.change(rig, rng);
            rig.drain();
        }
        history.assert_late(rig, &[]);
    });
}

#[test]
fn as_of_waits_for_the_table_and_never_takes_a_later_version() {
    fuzz(60, |rig, rng| {
        let traffic = Traffic { from_files: false, ..Traffic::punctual(rng) };
        let (mut history, mut table) =
            (History::new(rig, rng, &["s"], traffic), Versions::new(rig, rng));
        let (join, mut events) =
            (Join::start(rig, rng, "d FOR SYSTEM_TIME AS OF s.ROWTIME"), Vec::new());
        table.time += pick(rng, &[0, 30]);
        table.change(rig, rng);
        while let Some(round) = history.next(rig, rng) {
            events.extend(round.events);
            let passed = if history.has_ended() { i64::MAX } else { table.watermark() };
            let released = events.iter().filter(|event| event.position.0 < passed);
            let row = |event: &Event| join.row(event, table.at(event.k, event.time).flatten());
            assert_same(
                "the join",
                &rig.stream_topic("j"),
                &released.filter_map(row).collect::<Vec<_>>(),
            );
            history.assert_late(rig, &[]);
            table.change(rig, rng);
        }
    });
}
