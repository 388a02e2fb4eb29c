//! The REST API, through curl.

use std::collections::BTreeMap;
use std::process::Command;
use std::thread;

use serde_json::{Value, json};

use crate::rest_support::{PETS, Server};
use crate::support::{Ran, Sandbox, lines, root};

const WRAPPED: &[&str] = &["-H", "Accept: application/vnd.ksql.v1+json"];
const HTTP2: &[&str] = &["--http2-prior-knowledge"];

fn with_pets(sandbox: &Sandbox) -> Server {
    let server = Server::start(sandbox, &[]);
    server.ksql(&format!(
        "{PETS} CREATE TABLE kinds AS SELECT kind, COUNT(*) AS n FROM pets GROUP BY kind;
         INSERT INTO pets VALUES (1, 'cat'), (2, 'dog');"
    ));
    server
}

/// The text with each query's id, which is random, as `ID`.
fn without_ids(text: &str) -> String {
    let mut parts = text.split(r#""queryId":""#);
    let first = parts.next().unwrap().to_owned();
    parts.fold(first, |text, part| text + r#""queryId":"ID"# + &part[part.find('"').unwrap()..])
}

#[test]
fn a_new_view_is_not_read_before_it_has_caught_up() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, &["--set", "freshet.epoch.max.bytes=100"]);
    let pets: Vec<_> = (0..1000).map(|id| format!("({id}, 'cat')")).collect();
    server.ksql(&format!("{PETS} INSERT INTO pets VALUES {};", pets.join(", ")));
    server.ksql("CREATE MATERIALIZED VIEW total AS SELECT COUNT(*) AS n FROM pets;");
    assert_eq!(server.rows("SELECT n FROM total;"), json!([[1000]]));
}

#[test]
fn statements_give_their_entities() {
    let sandbox = Sandbox::new();
    let server = with_pets(&sandbox);
    for (sql, pointer, expected) in [
        ("CREATE TYPE money AS DECIMAL(6, 2);", "/commandId", json!("type/MONEY/create")),
        ("SHOW TYPES;", "/types/MONEY/parameters", json!({"precision": 6, "scale": 2})),
        ("LIST TABLES;", "/tables/1/topic", json!("pets")),
        ("SHOW TABLES EXTENDED;", "/sourceDescriptions/1/sourceConstraints", json!(["KINDS"])),
        ("DESCRIBE pets;", "/sourceDescription/fields/0/type", json!("KEY")),
        ("PAUSE CTAS_KINDS_0;", "/commandId", json!("pause/CTAS_KINDS_0/execute")),
        ("SHOW QUERIES;", "/queries/0/statusCount", json!({"PAUSED": 1})),
        ("EXPLAIN CTAS_KINDS_0;", "/queryDescription/sources", json!(["PETS"])),
        ("SHOW TOPICS;", "/@type", json!("kafka_topics")),
        ("DESCRIBE FUNCTION ucase;", "/functions/0/returnType", json!("STRING")),
        ("DEFINE t = 'pets'; ASSERT TOPIC '${t}';", "/topicName", json!("pets")),
        ("SHOW VARIABLES;", "/variables", json!([])),
        ("SHOW WATERMARKS;", "/rows/0/QUERY", json!("CTAS_KINDS_0")),
        (&PETS.replace("TABLE", "TABLE IF NOT EXISTS"), "/@type", json!("warning_entity")),
    ] {
        let entities = server.ksql(sql);
        assert_eq!(entities[0].pointer(pointer), Some(&expected), "{entities}");
    }
    assert_eq!(server.get("/status").json()["commandStatuses"]["table/`PETS`/create"], "SUCCESS");
    assert_eq!(server.get("/status/table/%60KINDS%60/create").json()["queryId"], "CTAS_KINDS_0");
    server.get("/status/table/X/drop").fails(40400, "no such");
    assert_eq!(server.get("/healthcheck").json()["isHealthy"], true);
    assert_eq!(server.get("/is_valid_property/auto.offset.reset").json(), true);
    server.get("/is_valid_property/colour").fails(40000, "colour");
    assert_eq!([server.get("/").status, server.get("/clusterStatus").status], [307, 404]);
}

#[test]
fn a_script_with_a_bad_statement_does_nothing() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, &[]);
    let refused = |last: &str| server.sql("/ksql", &format!("{PETS}\n{last}"), &[]);
    let error = refused("INSERT INTO pets (id, knd) VALUES (1, 'cat');").fails(40001, "line 2:23");
    assert_eq!((&error["@type"], &error["entities"]), (&json!("statement_error"), &json!([])));
    refused("SELECT * FROM pets;").fails(40002, "/query");
    assert_eq!(server.ksql("SHOW TABLES;")[0]["tables"], json!([]));

    let error = refused("ASSERT NOT EXISTS TOPIC pets TIMEOUT 1 MILLISECOND;").fails(41700, "pets");
    assert_eq!(error["entities"][0]["commandSequenceNumber"], 0);
    server.request("/ksql", Some("{"), &[]).fails(40000, "invalid JSON");
    let unknown = json!({"ksql": "SHOW TABLES;", "streamsProperties": {"colour": 1}}).to_string();
    server.request("/ksql", Some(&unknown), &[]).fails(40000, "colour");
    server.sql("/query", "SHOW TABLES;", &[]).fails(40001, "/ksql");
}

#[test]
fn accept_picks_the_form() {
    let sandbox = Sandbox::new();
    let server = with_pets(&sandbox);
    let body = |path, accept: &str, sql: &str| {
        without_ids(&server.sql(path, sql, &["-H", &format!("Accept:{accept}")]).body)
    };
    let (pull, push) =
        ("SELECT * FROM pets LIMIT 1;", "SELECT id FROM pets WHERE id = 2 EMIT CHANGES LIMIT 1;");
    let wrapped = r#"[{"header":{"queryId":"ID","schema":"`ID` INTEGER KEY, `KIND` STRING"}},
{"row":{"columns":[1,"cat"]}}]"#;
    assert_eq!(body("/query", "", pull), wrapped);
    assert_eq!(body("/query-stream", "application/vnd.ksql.v1+json", pull), wrapped);
    let limited = r#"[{"header":{"queryId":"ID","schema":"`ID` INTEGER"}},
{"row":{"columns":[2]}},
{"finalMessage":"Limit Reached"}]"#;
    assert_eq!(body("/query", "application/json", push), limited);
    let header = r#"{"queryId":"ID","columnNames":["ID"],"columnTypes":["INTEGER"]}"#;
    assert_eq!(body("/query", "*/*", push), format!("{header}\n[2]\n"));
    assert_eq!(body("/query-stream", "application/json", push), format!("[{header},[2]]"));
    let protobuf = body("/query", "application/vnd.ksql.v1+protobuf", push);
    assert!(protobuf.contains("int32 ID = 1;") && protobuf.contains(r#""CAI=""#), "{protobuf}");

    let print = "PRINT pets FROM BEGINNING LIMIT 1;";
    assert!(
        body("/query-stream", "", print).ends_with("1, value: {\"KIND\":\"cat\"}, partition: 0\n")
    );
    server.sql("/query-stream", print, WRAPPED).fails(40600, "PRINT");
}

#[test]
fn inserts_are_acknowledged_up_to_the_first_bad_row() {
    let sandbox = Sandbox::new();
    let server = with_pets(&sandbox);
    let insert = |rows: &str| {
        let flags = [HTTP2, &["-H", "Accept: application/json"]].concat();
        server.request(
            "/inserts-stream",
            Some(&format!("{{\"target\":\"pets\"}}\r\n{rows}")),
            &flags,
        )
    };
    for (bad, why) in [
        (r#"{"kind":"eel"}"#, "key column ID"),
        (r#"{"id":1.5}"#, "column ID"),
        (r#"{"id":4,"knd":"eel"}"#, "no column \"knd\""),
        ("[4]", "invalid JSON"),
    ] {
        let acks =
            insert(&format!("{{\"ID\":3,\"`KIND`\":\"cat\"}}\n\n{bad}\n{{\"id\":5}}")).json();
        assert_eq!((&acks[0], &acks[2]), (&json!({"status": "ok", "seq": 0}), &Value::Null));
        assert!(
            acks[1]["seq"] == 1 && acks[1]["message"].as_str().unwrap().contains(why),
            "{acks}"
        );
    }
    assert_eq!(server.rows("SELECT * FROM kinds;"), json!([["cat", 2], ["dog", 1]]));
    assert_eq!(insert("").json(), json!([]));
    server.request("/inserts-stream", Some(r#"{"target":"kinds"}"#), &[]).fails(40001, "computed");
}

#[test]
fn a_newcomer_shares_the_dataflow_and_gets_a_snapshot() {
    let sandbox = Sandbox::new();
    let server = with_pets(&sandbox);
    let sql = "SELECT * FROM kinds WHERE kind <> 'dog' EMIT CHANGES;";
    let mut first = server.stream("/query", &json!({"ksql": sql}), WRAPPED);
    let header: Value = serde_json::from_str(first.line().trim_matches(['[', ','])).unwrap();
    assert_eq!(first.line(), r#"{"row":{"columns":["cat",1]}},"#);
    server.ksql("INSERT INTO pets VALUES (1, 'dog');");
    assert_eq!(first.line(), r#"{"row":{"columns":["cat",null],"tombstone":true}},"#);
    server.ksql("INSERT INTO pets VALUES (3, 'eel');");
    assert_eq!(first.line(), r#"{"row":{"columns":["eel",1]}},"#);

    let mut second = server.subscribe(sql);
    assert_eq!(second.line(), r#"["eel",1]"#);
    server.await_metric("freshet_push_queries 2");
    server.await_metric("freshet_shared_push_dataflows 1");
    let id = header["header"]["queryId"].as_str().unwrap();
    assert!(server.ksql("SHOW QUERIES;").to_string().contains(id));
    assert_eq!(server.ksql(&format!("TERMINATE {id};"))[0]["wasTerminated"], true);
    assert_eq!(first.rest(), [r#"{"finalMessage":"Query Completed"}]"#]);
    server.ksql("INSERT INTO pets VALUES (3, 'dog');");
    assert_eq!(second.line(), r#"["eel",null]"#);
    drop(second);
    server.await_metric("freshet_shared_push_dataflows 0");
}

#[test]
fn clients_that_join_during_changes_miss_none() {
    const KEYS: i64 = 40;
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, &[]);
    server.ksql("CREATE STREAM s (k BIGINT) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='JSON');");
    let join = |_| {
        let counts = server.subscribe("SELECT k, COUNT(*) FROM s GROUP BY k EMIT CHANGES;");
        (counts, server.subscribe("SELECT k FROM s EMIT CHANGES;"))
    };
    let clients: Vec<_> = thread::scope(|scope| {
        scope.spawn(|| {
            (0..KEYS)
                .for_each(|k| drop(server.ksql(&format!("INSERT INTO s VALUES ({k}), ({k});"))))
        });
        (0..8).map(join).collect()
    });
    for (mut counts, mut records) in clients {
        let mut table = BTreeMap::new();
        while table != (0..KEYS).map(|k| (k, 2)).collect() {
            table.extend([serde_json::from_str::<(i64, i64)>(&counts.line()).unwrap()]);
        }
        (0..2 * KEYS).for_each(|n| assert_eq!(records.line(), format!("[{}]", n / 2)));
    }
    let latest = json!({"sql": "SELECT k FROM s EMIT CHANGES LIMIT 1;", "properties": {"auto.offset.reset": "latest"}});
    let mut latest = server.stream("/query-stream", &latest, &[]);
    latest.line();
    server.ksql("INSERT INTO s VALUES (-1);");
    assert_eq!(latest.rest(), ["[-1]"]);
}

#[test]
fn no_read_shows_half_a_transfer() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, &[]);
    server.ksql(
        "CREATE STREAM moves (account INT KEY, amount INT)
           WITH (KAFKA_TOPIC='moves', VALUE_FORMAT='JSON', PARTITIONS=4);
         CREATE TABLE balances AS SELECT account, SUM(amount) AS total FROM moves GROUP BY account;
         INSERT INTO moves VALUES (0, 100);",
    );
    let transfer = |n| format!("INSERT INTO moves VALUES ({}, -{n}), ({}, {n});", n % 7, n % 5);
    let transfers: String = (1..100).map(transfer).collect();
    thread::scope(|scope| {
        let writers = [(); 2].map(|()| scope.spawn(|| server.ksql(&transfers)));
        while !writers.iter().all(|writer| writer.is_finished()) {
            let balances = server.rows("SELECT total FROM balances;");
            let totals = balances.as_array().unwrap().iter().map(|row| row[0].as_i64().unwrap());
            assert_eq!(totals.sum::<i64>(), 100, "{balances}");
            assert_eq!(server.rows("SELECT SUM(amount) FROM moves;"), json!([[100]]));
        }
    });
}

#[test]
fn a_signal_stops_the_server_and_tells_its_clients() {
    for signal in ["INT", "TERM"] {
        let sandbox = Sandbox::new();
        let server = with_pets(&sandbox);
        let mut rows = server.subscribe("SELECT * FROM kinds EMIT CHANGES;");
        let (status, log) = server.stop(signal);
        assert!(status == Some(0) && log.contains("stopped"), "{log}");
        assert!(rows.rest().last().unwrap().contains("50303"));
    }
}

#[test]
fn acknowledged_inserts_survive_a_kill() {
    let sandbox = Sandbox::new();
    sandbox.write("start.sql", PETS);
    let server = Server::start(&sandbox, &["--script", "start.sql"]);
    server.ksql("INSERT INTO pets VALUES (1, 'cat');");
    let rows = "{\"target\":\"pets\"}\n{\"id\":2,\"kind\":\"dog\"}";
    assert_eq!(server.request("/inserts-stream", Some(rows), HTTP2).json()["status"], "ok");
    assert_eq!(server.stop("KILL").0, None);
    let server = Server::start(&sandbox, &["--script", "start.sql"]);
    assert_eq!(server.rows("SELECT * FROM pets;"), json!([[1, "cat"], [2, "dog"]]));
}

#[test]
fn terminating_the_cluster_deletes_the_listed_topics() {
    let sandbox = Sandbox::new();
    let server = with_pets(&sandbox);
    let reply =
        server.request("/ksql/terminate", Some(r#"{"deleteTopicList":["KI.*","pet"]}"#), &[]);
    assert_eq!(reply.json()[0]["commandId"], "terminate/CLUSTER/execute");
    assert_eq!(server.stop("0").0, Some(0));
    let topics = Server::start(&sandbox, &[]).ksql("SHOW TOPICS;").to_string();
    assert!(topics.contains("\"pets\"") && !topics.contains("KINDS"), "{topics}");
}

/// In the manual's `console` blocks, each `$ curl` must print what follows it.
#[test]
fn the_manual_is_true() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, &[]);
    let page = std::fs::read_to_string(root().join("docs/server.md")).unwrap();
    let blocks = page.split("```console").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let examples: Vec<_> = blocks.flat_map(|block| block.split("\n$ ").skip(1)).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let example = example.replace("localhost:8088", &server.http) + "\n";
        let end = example.match_indices('\n').find(|(at, _)| !example[..*at].ends_with('\\'));
        let (command, expected) = example.split_at(end.unwrap().0);
        let ran = Command::new("sh").args(["-c", command]).env("no_proxy", "*").output().unwrap();
        let printed = without_ids(&Ran::from(ran).exits(0).stdout);
        assert_eq!(lines(&printed), lines(&without_ids(expected)), "{command}");
    }
}

#[test]
fn a_pull_query_tells_of_a_failed_expression() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, &[]);
    server.ksql(
        "CREATE TABLE t (n INT PRIMARY KEY, v INT) WITH (KAFKA_TOPIC='t', VALUE_FORMAT='JSON');
         CREATE STREAM s (v INT) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='JSON');
         INSERT INTO t VALUES (1, 0), (2, 3); INSERT INTO s VALUES (0), (3);",
    );
    for query in ["SELECT 6 / v FROM t;", "SELECT SUM(6 / v) FROM t;", "SELECT 6 / v FROM s;"] {
        let lines = server.subscribe(query).rest();
        let [.., row, error] = &lines[..] else { panic!("{lines:?}") };
        assert!(row == "[2]" && error.contains("50000") && error.contains("zero"), "{lines:?}");
    }
    assert_eq!(server.rows("SELECT 6 / v FROM t WHERE n = 2;"), json!([[2]]));
}

#[test]
fn an_index_serves_lookups_and_survives_a_restart() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, &[]);
    server.ksql(
        "CREATE TABLE t (n INT PRIMARY KEY, kind STRING, v INT)
           WITH (KAFKA_TOPIC='t', VALUE_FORMAT='JSON', PARTITIONS=3);
         INSERT INTO t VALUES (1, 'cat', 1), (2, 'dog', 0), (3, 'cat', 2);",
    );
    // Only a scan meets the dog, and divides by zero.
    let cats = "SELECT n FROM t WHERE 6 / v > 0 AND kind = 'cat';";
    let scans = |server: &Server| server.subscribe(cats).rest().concat().contains("zero");
    assert!(scans(&server));
    server.ksql("CREATE INDEX ON t (kind);");
    assert_eq!(server.rows(cats), json!([[1], [3]]));
    server.ksql("INSERT INTO t VALUES (1, 'dog', 0), (4, 'cat', 3);");
    assert_eq!(server.rows(cats), json!([[3], [4]]));
    server.stop("KILL");

    let server = Server::start(&sandbox, &[]);
    assert_eq!(server.rows(cats), json!([[3], [4]]));
    assert_eq!(server.ksql("SHOW INDEXES;")[0]["indexes"][0]["name"], "T_KIND_IDX");
    server.sql("/ksql", "CREATE INDEX ON t (kin);", &[]).fails(40001, "KIND");
    server.ksql("DROP INDEX t_kind_idx;");
    assert!(scans(&server));
    server.ksql("CREATE INDEX ON t (v); DROP TABLE t;");
    assert_eq!(server.ksql("SHOW INDEXES;")[0]["indexes"], json!([]));
}

#[test]
fn the_definitions_of_one_request_survive_a_kill() {
    let sandbox = Sandbox::new();
    let server = with_pets(&sandbox);
    let view = |n| format!("CREATE MATERIALIZED VIEW v{n} AS SELECT COUNT(*) FROM pets;");
    server.ksql(&(0..20).map(view).collect::<String>());
    server.stop("KILL");
    let server = Server::start(&sandbox, &[]);
    assert_eq!(server.rows("SELECT * FROM v19;"), server.rows("SELECT COUNT(*) FROM pets;"));
}
