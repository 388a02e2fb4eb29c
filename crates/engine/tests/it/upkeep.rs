//! Views that are restarted and replaced, against the same query run once from scratch.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::rig::{Rig, assert_same, pick};

const SOURCES: &str = "
    CREATE TABLE t (id INT PRIMARY KEY, k INT, v INT) WITH (KAFKA_TOPIC='t', FORMAT='JSON');
    CREATE STREAM s (id INT KEY, k INT, v INT) WITH (KAFKA_TOPIC='s', FORMAT='JSON')";

/// Each has two columns.
const VIEWS: &[&str] = &[
    "SELECT id AS c0, v AS c1 FROM t ORDER BY v DESC, id LIMIT 3",
    "SELECT id AS c0, SUM(v) OVER (PARTITION BY k ORDER BY id) AS c1 FROM t",
    "SELECT k AS c0, v AS c1 FROM (SELECT k, v, ROW_NUMBER() OVER (PARTITION BY k ORDER BY v) AS n FROM s) WHERE n <= 2",
    "SELECT k AS c0, COUNT(DISTINCT v) + MIN(v) AS c1 FROM t GROUP BY k",
    "SELECT COUNT(*) AS c0, MAX(v) AS c1 FROM t",
    "SELECT DISTINCT k AS c0, v AS c1 FROM s",
    "SELECT a.id AS c0, b.id AS c1 FROM t a FULL JOIN t b ON a.k = b.v",
    "SELECT a.id AS c0, b.id AS c1 FROM t a, t b WHERE a.v < b.k",
    "SELECT id AS c0, (SELECT MAX(v) FROM s) AS c1 FROM t WHERE k NOT IN (SELECT v FROM t WHERE v > 4)",
    "SELECT k AS c0, v AS c1 FROM t EXCEPT SELECT k, v FROM s",
    "SELECT 1 AS c0, 2 AS c1 UNION ALL SELECT k, v FROM t",
    "WITH RECURSIVE r (a, b) AS (SELECT k, v FROM t UNION SELECT r.a, t.v FROM r JOIN t ON r.b = t.k) SELECT a AS c0, b AS c1 FROM r",
];

fn rig(seed: u64) -> (Rig, Rng) {
    let mut rig = Rig::restarting(seed);
    ["s", "t"].into_iter().for_each(|topic| rig.create_topic(topic, 2));
    rig.sql(SOURCES);
    (rig, Rng::with_seed(seed))
}

fn change(rig: &mut Rig, rng: &mut Rng) {
    for _ in 0..rng.usize(1..12) {
        let (topic, id) = (pick(rng, &["s", "t"]), rng.usize(..10));
        let row = json!({"k": rng.i32(0..6), "v": rng.i32(0..6)});
        let value = if topic == "t" && rng.u8(..4) == 0 { Value::Null } else { row };
        rig.send(topic, id % 2, 0, &id.into(), &value);
    }
    rig.drain();
}

#[test]
fn every_kind_of_view_goes_on_after_a_restart() {
    for seed in 0..2 {
        let (mut rig, mut rng) = rig(seed);
        for (index, query) in VIEWS.iter().enumerate() {
            rig.start(&format!("CREATE MATERIALIZED VIEW v{index} AS {query}"));
        }
        for _ in 0..6 {
            change(&mut rig, &mut rng);
            for (index, query) in VIEWS.iter().enumerate() {
                let expected = rig.sql(query);
                rig.assert_view(&format!("v{index}"), 2, &expected);
            }
        }
    }
}

#[test]
fn a_replaced_table_and_its_readers_equal_new_ones() {
    let queries = [
        "SUM(v) AS c1 FROM t",
        "MAX(v) + COUNT(*) AS c1 FROM t",
        "SUM(v) AS c1 FROM s",
        "SUM(v) * 2 AS c1 FROM s",
    ];
    for seed in 0..4 {
        let (mut rig, mut rng) = rig(seed);
        for round in 0..6 {
            let query =
                format!("SELECT k, AS_VALUE(k) AS c0, {} GROUP BY k", pick(&mut rng, &queries));
            rig.sql(&format!("CREATE OR REPLACE TABLE sums AS {query}"));
            if round == 0 {
                rig.start("CREATE TABLE total AS SELECT c0 % 2 AS k, AS_VALUE(c0 % 2) AS c0, SUM(c1) AS c1 FROM sums GROUP BY c0 % 2");
            }
            change(&mut rig, &mut rng);
            let expected = rig.sql(&format!("SELECT c0, c1 FROM ({query})"));
            rig.assert_table("sums", 2, &expected);
            let expected =
                rig.sql(&format!("SELECT c0 % 2, SUM(c1) FROM ({query}) GROUP BY c0 % 2"));
            rig.assert_table("total", 2, &expected);
        }
    }
}

#[test]
fn a_replaced_stream_repeats_nothing() {
    let (mut rig, _) = rig(0);
    let queries = [
        "v AS c1 FROM s",
        "v + 10 AS c1 FROM s",
        "s.v + 20 AS c1 FROM s LEFT JOIN t ON s.id = t.id",
        "v + 30 AS c1 FROM s",
    ];
    for (query, v) in queries.into_iter().zip(0..) {
        rig.start(&format!(
            "CREATE OR REPLACE STREAM copy AS SELECT s.id AS id, s.k AS c0, {query}"
        ));
        rig.send("s", 0, v, &0.into(), &json!({"k": 0, "v": v}));
        rig.drain();
    }
    let expected = [0, 11, 22, 33].map(|v| json!([0, v]));
    assert_same("the topic", &rig.stream_topic("copy"), &expected);
}
