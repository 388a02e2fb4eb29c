//! What a newcomer is likely to get wrong, and the remedy that each answer must name.

use crate::rest_support::Server;
use crate::support::Sandbox;

const SOURCES: &str = "CREATE STREAM o WITH (FILE='o.csv');
    CREATE STREAM t (k STRING KEY, ts BIGINT) WITH (KAFKA_TOPIC='t', VALUE_FORMAT='JSON', TIMESTAMP='ts');";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("o.csv", "id,status\n1,paid\n").write("book.csv", b"PK\x03\x04\x14\0");
    sandbox
}

#[test]
fn a_refusal_names_its_remedy() {
    let sandbox = sandbox();
    for (sql, remedy) in [
        ("SELECT * FROM 'o.csv'", "CREATE STREAM name WITH (FILE="),
        ("SELECT * FROM o.csv", "CREATE STREAM name WITH (FILE="),
        ("CREATE STREAM s WITH (FILE='book.csv')", "spreadsheet or a zip archive, not text"),
        ("CREATE STREAM s WITH (FILE='https://example.invalid/o.csv')", "Download it"),
        ("CREATE STREAM s WITH (FILE='o.csv', DELIMITER=';')", "\"VALUE_DELIMITER\"?"),
        ("CREATE STREAM s WITH (FILE='o.csv', HEADER=true)", "A file takes FILE, FORMAT"),
        ("CREATE STREAM s (a INT) WITH (TOPIC='s')", "\"KAFKA_TOPIC\"?"),
        ("CREATE STREAM s (a INT) WITH (PATH='o.csv')", "KAFKA_TOPIC or FILE"),
        ("CREATE STREAM s (a LONG) WITH (FILE='o.csv')", "BIGINT"),
        ("CREATE STREAM s (a INT NOT NULL) WITH (FILE='o.csv')", "no constraints"),
        ("CREATE STREAM s WITH (FILE='s.csv.gz') AS SELECT * FROM o", "last extension"),
        ("SELECT status, COUNT(*) AS n FROM o GROUP BY status HAVING n > 1", "It is an alias"),
        ("SELECT id * 2 AS twice FROM o WHERE twice > 1", "It is an alias"),
        ("SELECT amount AS amount FROM o", "The columns are ID, STATUS."),
        (
            "SELECT k, COUNT(*) FROM t GROUP BY k WINDOW TUMBLING (SIZE 1 HOUR)",
            "WINDOW goes after FROM",
        ),
        ("SELECT NVL(id, 0) FROM o", "SHOW FUNCTIONS"),
        ("INSERT INTO t VALUES ('a')", "Give K, TS,"),
        ("\\dt", "SHOW STREAMS"),
    ] {
        sandbox.run(&format!("{SOURCES} {sql};"), &[]).exits(3).says(remedy);
    }
}

#[test]
fn a_puzzling_result_gets_a_note() {
    let run = |time: u64, query: &str| {
        sandbox().run(&format!("{SOURCES} INSERT INTO t VALUES ('a', {time}); {query};"), &[])
    };
    let finals = "SELECT k, COUNT(*) FROM t WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY k EMIT FINAL";
    run(5, finals).exits(0).says("SELECT left 1 window open");
    run(1_772_629_500, "SELECT * FROM t").exits(0).says("probably count seconds");
    assert!(!run(1_772_629_500_000, "SELECT * FROM t").exits(0).stderr.contains("note"));
}

#[test]
fn a_wrong_command_names_the_right_one() {
    let sandbox = sandbox();
    sandbox.freshet(&["orders.sql"]).exits(2).says("freshet run orders.sql");
    sandbox.freshet(&["run", "o.csv"]).exits(2).says("WITH (FILE='o.csv')");
    sandbox
        .write("s.sql", SOURCES)
        .write("in.json", r#"{"inputs": [{"topic": "t", "timestamp": 1.5}]}"#);
    sandbox.freshet(&["test", "-s", "s.sql", "-i", "in.json"]).exits(1).says("input 1: timestamp:");
}

#[test]
fn a_wrong_port_names_its_flag() {
    let sandbox = sandbox();
    let server = Server::start(&sandbox, &[]);
    let demo = ["demo", "--listen", "127.0.0.1:0", "--pg-listen", &server.postgres];
    sandbox.freshet(&demo).exits(1).says("Give --pg-listen a free");
    sandbox.freshet(&["shell", &server.postgres]).exits(1).says("its --listen address");
}
