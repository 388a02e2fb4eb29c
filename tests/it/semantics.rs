//! The records that queries write, one input at a time, under both semantics.

use serde_json::{Value, json};

use crate::support::Sandbox;

const SOURCES: &str = "
    CREATE STREAM calls (id STRING KEY, n INT) WITH (KAFKA_TOPIC='calls', VALUE_FORMAT='JSON');
    CREATE STREAM replies (id STRING KEY, n INT) WITH (KAFKA_TOPIC='replies', VALUE_FORMAT='JSON');
    CREATE TABLE lines (id STRING PRIMARY KEY, n INT) WITH (KAFKA_TOPIC='lines', VALUE_FORMAT='JSON');";

/// A topic, a key, the column `n` or else a null value, and a time.
type Input = (&'static str, &'static str, Option<i32>, i64);

/// The keys and values that `statement` writes to `OUT`, by default and under ksqlDB's semantics.
fn written(statement: &str, inputs: &[Input]) -> [String; 2] {
    let record = |&(topic, key, n, timestamp): &Input| json!({"topic": topic, "key": key, "value": n.map(|n| json!({"n": n})), "timestamp": timestamp});
    let inputs: Vec<_> = inputs.iter().map(record).collect();
    ["default", "ksqldb"].map(|semantics| {
        let given = json!({"inputs": inputs, "properties": {"freshet.semantics": semantics}});
        let sandbox = Sandbox::new();
        sandbox.write("s.sql", format!("{SOURCES}{statement}")).write("i.json", given.to_string());
        let ran = sandbox.freshet(&["test", "-s", "s.sql", "-i", "i.json"]);
        let results: Value = ran.exits(0).stdout.parse().unwrap();
        let outputs = results["outputs"].as_array().unwrap().iter();
        let shown = outputs.map(|record| format!("{}={}", record["key"], record["value"]));
        shown.collect::<Vec<_>>().join(" ").replace('"', "")
    })
}

#[test]
fn an_emptied_group_is_deleted() {
    let sql = "CREATE TABLE out AS SELECT n, COUNT(*) AS c FROM lines GROUP BY n;";
    let inputs = [("lines", "a", Some(1), 1), ("lines", "a", None, 2)];
    assert_eq!(written(sql, &inputs), ["1={C:1} 1=null", "1={C:1} 1={C:0}"]);
}

#[test]
fn an_update_is_one_change_of_a_sum() {
    let sql = "CREATE TABLE out AS SELECT LEN(id) AS k, SUM(n) AS s FROM lines GROUP BY LEN(id);";
    let inputs =
        [("lines", "a", Some(8), 1), ("lines", "b", Some(3), 2), ("lines", "a", Some(9), 3)];
    assert_eq!(written(sql, &inputs), ["1={S:8} 1={S:11} 1={S:12}"; 2]);
}

#[test]
fn a_row_that_leaves_having_is_deleted_once() {
    let sql =
        "CREATE TABLE out AS SELECT id, SUM(n) AS s FROM calls GROUP BY id HAVING SUM(n) < 5;";
    let inputs =
        [("calls", "a", Some(4), 1), ("calls", "a", Some(4), 2), ("calls", "a", Some(4), 3)];
    assert_eq!(written(sql, &inputs), ["a={S:4} a=null"; 2]);
}

#[test]
fn an_outer_join_waits_until_no_match_can_come() {
    let sql = "CREATE STREAM out AS SELECT c.id, r.n AS r FROM calls c
               LEFT JOIN replies r WITHIN 1 SECOND ON c.id = r.id;";
    let inputs = [
        ("calls", "a", Some(0), 100),
        ("replies", "a", Some(7), 200),
        ("calls", "b", Some(0), 300),
        ("replies", "x", Some(0), 60_000),
        ("calls", "y", Some(0), 60_000),
    ];
    let at_once = "a={R:null} a={R:7} b={R:null} y={R:null}";
    assert_eq!(written(sql, &inputs), ["a={R:7} b={R:null}", at_once]);
}

#[test]
fn a_final_result_has_five_seconds_of_grace() {
    let sql = "CREATE TABLE out AS SELECT id, COUNT(*) AS c FROM calls
               WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY id EMIT FINAL;";
    let inputs = [1_000, 64_999, 2_000, 65_000, 3_000].map(|time| ("calls", "a", Some(0), time));
    assert_eq!(written(sql, &inputs), ["a={C:2}", "a={C:1}"]);
}

#[test]
fn a_session_ends_at_its_last_row() {
    let sql = "CREATE TABLE out AS SELECT id, WINDOWEND AS e FROM calls
               WINDOW SESSION (1 SECOND) GROUP BY id HAVING COUNT(*) > 1 EMIT FINAL;";
    let inputs = [300, 900, 60_000].map(|time| ("calls", "a", Some(0), time));
    assert_eq!(written(sql, &inputs), ["a={E:900}"; 2]);
}

#[test]
fn a_stream_row_meets_the_table_as_of_its_own_time() {
    let sql =
        "CREATE STREAM out AS SELECT c.id, l.n AS l FROM calls c JOIN lines l ON c.id = l.id;";
    let inputs =
        [("lines", "a", Some(1), 100), ("lines", "a", Some(2), 300), ("calls", "a", Some(0), 200)];
    assert_eq!(written(sql, &inputs), ["a={L:1}", "a={L:2}"]);
}

#[test]
fn a_null_value_is_keyed_by_its_old_key_alone() {
    let sql = "CREATE STREAM out WITH (KEY_FORMAT='JSON') AS
               SELECT UCASE(id) AS a, n IS NULL AS b, n FROM calls PARTITION BY UCASE(id), (n IS NULL);";
    assert_eq!(written(sql, &[("calls", "k", None, 1)]), ["{A:K,B:null}=null"; 2]);
}

#[test]
fn a_row_with_a_time_before_1970_is_not_written() {
    let sql =
        "CREATE TABLE out WITH (TIMESTAMP='t') AS SELECT id, CAST(n AS BIGINT) AS t FROM lines;";
    let inputs = [5, -5, 6].map(|n| ("lines", "a", Some(n), 1));
    assert_eq!(written(sql, &inputs), ["a={T:5} a={T:6}"; 2]);
}
