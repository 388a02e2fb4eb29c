//! Over a backlog, results do not depend on workers or epochs. Plans too tangled for a model are
//! compared with their own run on one worker in one epoch.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::events::{History, Traffic};
use crate::rig::{Rig, Row, assert_same, fuzz, pick};

const WITHIN: &str = "WITHIN 5 MILLISECONDS GRACE PERIOD 3 MILLISECONDS";
const GRACE: &str = "GRACE PERIOD 2 MILLISECONDS";

/// Streams made from `l` and `r`, with the columns `k`, `id` and `v`.
fn first_steps() -> Vec<String> {
    let finals = |window: &str| {
        format!(
            "SELECT k, MAX(id) AS id, SUM(v) AS v FROM l WINDOW {window}, {GRACE}) GROUP BY k \
             EMIT ON WATERMARK EARLY EVERY 2 ROWS LATE EVERY 1 ROW"
        )
    };
    vec![
        "SELECT v % 2 AS k, id, v FROM l PARTITION BY v % 2".to_owned(),
        "SELECT k, id, EXPLODE(ARRAY[v, id, 3]) AS v FROM l PARTITION BY k".to_owned(),
        format!("SELECT l.k AS k, l.id AS id, r.v AS v FROM l JOIN r {WITHIN} ON l.k = r.k"),
        format!("SELECT l.k AS k, l.id AS id, r.v AS v FROM l LEFT JOIN r {WITHIN} ON l.k = r.k"),
        format!(
            "SELECT a.k AS k, b.id AS id, r.v AS v FROM l a LEFT JOIN l b {WITHIN} ON a.k = b.k \
             AND a.id < b.id JOIN r {WITHIN} ON a.k = r.k"
        ),
        "SELECT l.k AS k, l.id AS id, d.w AS v FROM l LEFT JOIN d ON l.k = d.k".to_owned(),
        "SELECT l.k AS k, l.id AS id, d.w AS v FROM l \
         LEFT JOIN d FOR SYSTEM_TIME AS OF l.ROWTIME ON l.k = d.k"
            .to_owned(),
        finals("HOPPING (SIZE 8 MILLISECONDS, ADVANCE BY 4 MILLISECONDS"),
        finals("SESSION (3 MILLISECONDS"),
    ]
}

/// What is made of the stream `x`.
fn second_steps() -> Vec<(&'static str, String)> {
    let lists = |window: &str, emit: &str| {
        format!(
            "SELECT k, COLLECT_LIST(id) AS ids, COLLECT_LIST(v) AS vs FROM x {window} GROUP BY k {emit}"
        )
    };
    let tumbling = format!("WINDOW TUMBLING (SIZE 9 MILLISECONDS, {GRACE})");
    vec![
        ("TABLE", lists("", "")),
        ("TABLE", lists(&tumbling, "EMIT FINAL")),
        ("TABLE", format!("SELECT k, SUM(v) AS v FROM x {tumbling} GROUP BY k")),
        ("TABLE", lists("WINDOW TUMBLING (SIZE 3 ROWS)", "EMIT FINAL")),
        ("TABLE", lists(&format!("WINDOW SESSION (4 MILLISECONDS, {GRACE})"), "")),
        ("STREAM", lists(&tumbling, "EMIT EVERY 2 ROWS DISCARDING")),
        ("STREAM", format!("SELECT x.k, x.id, r.id FROM x LEFT JOIN r {WITHIN} ON x.k = r.k")),
        ("STREAM", "SELECT x.k, x.id, d.w FROM x JOIN d ON x.k = d.k".to_owned()),
    ]
}

/// For each key, a stream's values in order, or a table's last.
fn by_key(rig: &Rig, topic: &str, kind: &str) -> Vec<Row> {
    let mut keys = BTreeMap::<_, Vec<_>>::new();
    // A stream's records with no key are in no order.
    let records = rig.records(topic).into_iter().flatten();
    for record in records.filter(|record| record.key.is_some()) {
        let values = keys.entry(record.key.unwrap()).or_default();
        if kind == "TABLE" {
            values.clear();
        }
        values.extend(record.value);
    }
    keys.retain(|_, values| !values.is_empty());
    keys.iter().map(|(key, values)| json!([key.escape_ascii().to_string(), values])).collect()
}

/// The two queries' topics, and the processing log.
fn outcome(rig: &mut Rig, rng: &mut Rng) -> [Vec<Row>; 3] {
    let traffic = Traffic::random(rng);
    History::new(rig, rng, &["l", "r"], traffic);
    rig.create_topic("d", 2);
    for w in 0..10 {
        let (key, time) = (rng.usize(1..=3), 1_000 + w * 6);
        let value = if rng.u8(..5) == 0 { Value::Null } else { json!({"w": w}) };
        rig.send("d", key % 2, time, &key.into(), &value);
    }
    let formats = "KEY_FORMAT='JSON', VALUE_FORMAT='JSON'";
    let (first, (kind, second)) = (pick(rng, &first_steps()), pick(rng, &second_steps()));
    rig.sql(&format!(
        "CREATE TABLE d (k BIGINT PRIMARY KEY, w BIGINT) WITH (KAFKA_TOPIC='d', {formats});
CREATE STREAM x WITH ({formats}) AS {first};
CREATE {kind} y WITH ({formats}) AS {second}"
    ));
    rig.end_input();
    rig.drain();
    let entry = |entry: &Value| {
        json!([entry["query"], entry["cause"], entry["partition"], entry["offset"], entry["line"]])
    };
    [
        by_key(rig, "X", "STREAM"),
        by_key(rig, "Y", kind),
        rig.processing_log().iter().map(entry).collect(),
    ]
}

#[test]
fn a_backlog_gives_the_same_records_however_it_is_read() {
    fuzz(100, |rig, rng| {
        let expected = outcome(&mut Rig::with(0, 1, 1 << 30), &mut rng.clone());
        let parts = ["x", "y", "the processing log"].into_iter().zip(outcome(rig, rng));
        parts
            .zip(expected)
            .for_each(|((name, rows), expected)| assert_same(name, &rows, &expected));
    });
}
