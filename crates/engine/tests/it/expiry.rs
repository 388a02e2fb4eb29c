//! `STATE_TTL`, against a model that takes one row at a time.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::rig::{Row, fuzz, numbered};

/// The values that each key has had since it last expired.
#[derive(Default)]
struct Model {
    groups: BTreeMap<i64, (i64, Vec<i64>)>,
    high: i64,
}

impl Model {
    fn add(&mut self, key: i64, value: i64, time: i64, delay: i64, ttl: i64) {
        self.high = self.high.max(time);
        let watermark = self.high - delay;
        self.groups.retain(|_, (active, _)| watermark < *active + ttl);
        let (active, values) = self.groups.entry(key).or_insert((i64::MIN, Vec::new()));
        *active = time.max(watermark).max(*active);
        values.push(value);
    }

    fn rows(&self, row: impl Fn(i64, &[i64]) -> Value) -> Vec<Row> {
        self.groups.iter().map(|(key, (_, values))| row(*key, values)).collect()
    }
}

#[test]
fn idle_keys_expire_however_epochs_are_cut() {
    fuzz(12, |rig, rng| {
        let (delay, ttl) = (rng.i64(0..3) * 10, rng.i64(5..60));
        let with =
            format!("KAFKA_TOPIC='t', FORMAT='JSON', WATERMARK_DELAY='{delay} MILLISECONDS'");
        let limit = format!("STATE_TTL='{ttl} MILLISECONDS'");
        let calls = ["COUNT(*)", "COUNT(DISTINCT v)", "MAX(v)", "COLLECT_LIST(v)"];
        let calls = numbered(&[&["AS_VALUE(k)"], &calls[..]].concat());
        rig.create_topic("t", 1);
        rig.sql(&format!(
            "CREATE STREAM s (k INT KEY, v INT) WITH ({with});
             CREATE TABLE latest (c0 INT PRIMARY KEY, v INT) WITH ({with}, {limit});
             CREATE MATERIALIZED VIEW shown AS SELECT c0, v AS c1 FROM latest;
             CREATE TABLE totals WITH ({limit}) AS SELECT k, {calls} FROM s GROUP BY k"
        ));
        let (mut model, mut now) = (Model::default(), 1000);
        for _ in 0..4 {
            for _ in 0..rng.usize(1..30) {
                now += rng.i64(0..12);
                let (key, value, time) = (rng.i64(0..5), rng.i64(0..3), now - rng.i64(0..30));
                rig.send("t", 0, time, &json!(key), &json!({"v": value}));
                model.add(key, value, time, delay, ttl);
            }
            rig.drain();
            let totals = model.rows(|key, values| {
                let distinct = BTreeSet::from_iter(values);
                json!([key, values.len(), distinct.len(), distinct.last(), values])
            });
            rig.assert_table("totals", 5, &totals);
            rig.assert_view("shown", 2, &model.rows(|key, values| json!([key, values.last()])));
        }
    });
}
