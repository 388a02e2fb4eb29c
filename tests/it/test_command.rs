//! `freshet test`

use serde_json::{Value, json};

use crate::support::{Ran, Sandbox};

const VISITS: &str = "
    CREATE STREAM visits (page STRING KEY, ms INT) WITH (KAFKA_TOPIC='visits', VALUE_FORMAT='JSON');
    CREATE TABLE totals AS SELECT page, SUM(ms) AS ms FROM visits GROUP BY page;";

fn test(sql: &str, input: &Value, expected: Option<Value>) -> Ran {
    let sandbox = Sandbox::new();
    sandbox.write("s.sql", sql).write("in.json", input.to_string());
    let mut args = vec!["test", "-s", "s.sql", "-i", "in.json"];
    if let Some(expected) = expected {
        sandbox.write("out.json", expected.to_string());
        args.extend(["-o", "out.json"]);
    }
    sandbox.freshet(&args)
}

fn results(sql: &str, input: &Value) -> Value {
    serde_json::from_str(&test(sql, input, None).exits(0).stdout).unwrap()
}

fn record(topic: &str, page: &str, ms: i32) -> Value {
    json!({"topic": topic, "key": page, "value": {"ms": ms}})
}

fn visits() -> Value {
    json!({"inputs": [record("visits", "a", 1), record("visits", "b", 5), record("visits", "a", 2)]})
}

#[test]
fn it_prints_outputs_sources_and_queries() {
    let results = results(&format!("{VISITS} SELECT * FROM totals WHERE page = 'a';"), &visits());
    let outputs = results["outputs"].as_array().unwrap().iter();
    let of_a: Vec<_> = outputs.filter(|record| record["key"] == "a").map(|r| &r["value"]).collect();
    assert_eq!(of_a, [&json!({"MS": 1}), &json!({"MS": 3})]);
    let visits =
        json!({"name": "VISITS", "type": "stream", "schema": "`PAGE` STRING KEY, `MS` INTEGER"});
    assert_eq!(results["sources"][0], visits);
    let query = json!({"schema": "`PAGE` STRING KEY, `MS` BIGINT", "rows": [["a", 3]]});
    assert_eq!(results["queries"], json!([query]));
}

#[test]
fn the_order_counts_within_a_key_only() {
    let check = |outputs: [(&str, i32); 3]| {
        let outputs = outputs.map(|(page, ms)| record("TOTALS", page, ms));
        test(VISITS, &visits(), Some(json!({"outputs": outputs})))
    };
    check([("b", 5), ("a", 1), ("a", 3)]).exits(0);
    let ran = check([("b", 5), ("a", 3), ("a", 1)]);
    ran.exits(1).says("topic TOTALS, key \"a\"\n  record 1\n  - ").says(r#"{"MS":1}"#);
    assert!(!ran.stderr.contains("key \"b\""));
}

#[test]
fn missing_and_surplus_results_are_differences() {
    let sql = format!("{VISITS} SELECT ms FROM totals;");
    let check = |expected| test(&sql, &visits(), Some(expected));
    check(json!({"outputs": []})).exits(1).says("  + ");
    check(json!({"outputs": [record("ELSEWHERE", "a", 1)]})).exits(1).says("topic ELSEWHERE");
    check(json!({"queries": [{"rows": [[5], [3]]}]})).exits(0);
    check(json!({"queries": [{"rows": [[5], [4]]}]})).exits(1).says("  - [4]\n  + [3]");
    check(json!({"sources": [{"name": "totals", "type": "stream"}]}))
        .exits(1)
        .says("source totals");
    check(json!({"output": []})).exits(1).says("expects nothing");
}

#[test]
fn a_schema_gives_the_columns_and_windows_have_bounds() {
    let sql = "CREATE STREAM s (k STRING KEY) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='AVRO');
        CREATE TABLE t AS SELECT k, MAX(n) AS n FROM s WINDOW TUMBLING (SIZE 1 SECOND) GROUP BY k;";
    let schema = json!({"type": "record", "name": "S", "fields": [{"name": "n", "type": "long"}]});
    let input = json!({
        "topics": [{"name": "s", "valueSchema": schema}],
        "inputs": [{"topic": "s", "key": "a", "value": {"n": 7}, "timestamp": 1500}],
    });
    let output = &results(sql, &input)["outputs"][0];
    assert_eq!(output["value"], json!({"N": 7}));
    assert_eq!(output["window"], json!({"start": 1000, "end": 2000}));
}

#[test]
fn faults_in_the_files_name_their_place() {
    test("CREATE STREAM;", &visits(), None).exits(3).says("s.sql:1:");
    test(VISITS, &json!({"input": []}), None).exits(1).says("in.json: missing field `inputs`");
    let misspelt = json!({"inputs": [record("visits", "a", 1), record("vists", "a", 1)]});
    test(VISITS, &misspelt, None).exits(1).says("input 2").says("vists");
}
