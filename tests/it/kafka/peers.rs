//! Records that other software writes and reads: Confluent's serializers and Kafka Streams.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use serde_json::{Value, json};

use super::client::Broker;
use crate::support::{Ran, Sandbox, root};

/// `tests/mock_registry.py`, which ends when its input is closed.
struct Registry {
    process: Child,
    url: String,
}

impl Registry {
    fn start() -> Self {
        let mut python = Command::new("python3");
        python.arg(root().join("tests/mock_registry.py"));
        let mut process = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, url }
    }

    /// With 0, it answers as usual again.
    fn answer_with(&self, status: u16) {
        let mut stream = TcpStream::connect(self.url.trim_start_matches("http://")).unwrap();
        write!(stream, "PUT /mock/status/{status} HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_end(&mut Vec::new()).unwrap();
    }

    fn setting(&self) -> String {
        format!("ksql.schema.registry.url={}", self.url)
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.process.wait().unwrap();
    }
}

/// A variable that `cargo xtask test` sets along with the broker's address.
fn provided(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("there is a broker, but {name} is not set"))
}

fn confluent(action: &str, registry: &Registry, format: &str, topic: &str) -> Vec<Value> {
    let mut python = Command::new(provided("FRESHET_TEST_PYTHON"));
    python.arg(root().join("tests/peers/confluent_client.py"));
    python.args([action, &provided("FRESHET_TEST_KAFKA"), &registry.url, format, topic]);
    json_lines(Ran::from(python.output().unwrap()).exits(0))
}

fn json_lines(ran: &Ran) -> Vec<Value> {
    ran.stdout.lines().map(|line| line.parse().unwrap()).collect()
}

fn freshet(sandbox: &Sandbox, broker: &Broker, registry: &Registry, sql: &str) -> Command {
    sandbox.write("script.sql", sql);
    let mut command = sandbox.command(&["run", "script.sql", "--format", "json"]);
    command.args(["--kafka", &provided("FRESHET_TEST_KAFKA"), "--set", &registry.setting()]);
    command.args(["--service-id", &broker.topic("peers")]);
    command
}

#[test]
fn confluents_serializers_and_freshet_read_each_other() {
    let Some(broker) = Broker::find() else { return };
    let (registry, formats) = (Registry::start(), ["AVRO", "PROTOBUF", "JSON_SR"]);
    let mut sql = String::new();
    for format in formats {
        broker.create(format, 1);
        let topic = broker.topic(format);
        confluent("write", &registry, format, &topic);
        let name = if format == "PROTOBUF" { ", VALUE_SCHEMA_FULL_NAME='Parcel'" } else { "" };
        sql += &format!(
            "CREATE STREAM in_{format} WITH (KAFKA_TOPIC='{topic}', VALUE_FORMAT='{format}'{name});
             CREATE STREAM out_{format} WITH (KAFKA_TOPIC='{topic}-out') AS
               SELECT UCASE(label) AS `label`, CAST(grams + 1 AS INT) AS `grams`,
                      price * 2 AS `price`, stops AS `stops` FROM in_{format};"
        );
    }
    Ran::from(freshet(&Sandbox::new(), &broker, &registry, &sql).output().unwrap()).exits(0);
    let expected = [
        json!({"label": "CRÈME", "grams": -6, "price": 5.0, "stops": ["Oslo", "Riga"]}),
        json!({"label": "TEA", "grams": 2_000_000_001, "price": 0.25, "stops": ["Cork"]}),
    ];
    for format in formats {
        let topic = format!("{}-out", broker.topic(format));
        assert_eq!(confluent("read", &registry, format, &topic), expected, "{format}");
    }
}

#[test]
fn a_query_waits_out_a_registry_outage() {
    let Some(broker) = Broker::find() else { return };
    let (registry, sandbox, topic) = (Registry::start(), Sandbox::new(), broker.topic("parcels"));
    broker.create("parcels", 1);
    let sql = format!(
        "CREATE STREAM parcels (label STRING) WITH (KAFKA_TOPIC='{topic}', VALUE_FORMAT='AVRO');
         SELECT 'ready' AS state;
         ASSERT TOPIC `{topic}-go` TIMEOUT 60 SECONDS;
         SELECT label FROM parcels;"
    );
    confluent("write", &registry, "AVRO", &topic);
    let mut child = freshet(&sandbox, &broker, &registry, &sql).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), r#"{"STATE":"ready"}"#);

    registry.answer_with(503);
    broker.create("parcels-go", 1);
    thread::sleep(Duration::from_secs(2));
    assert!(child.try_wait().unwrap().is_none(), "it has not waited");
    registry.answer_with(0);
    let labels: Vec<_> = lines.filter(|line| line.contains("LABEL")).collect();
    assert_eq!(labels, [r#"{"LABEL":"crème"}"#, r#"{"LABEL":"tea"}"#]);
    Ran::from(child.wait_with_output().unwrap()).exits(0);
}

#[test]
fn kafka_streams_agrees_on_windowed_keys_and_their_partitions() {
    let Some(broker) = Broker::find() else { return };
    let doors = || (0..20).map(|door| (format!("door-é{door}"), door * 1000));
    let rows = doors()
        .map(|(door, at)| format!("({}, '{door}', 1), ({}, '{door}', 2)", at + 100, at + 400));
    let rows = rows.collect::<Vec<_>>().join(", ");
    let sql = "CREATE STREAM knocks (door STRING KEY, n INT)
                 WITH (KAFKA_TOPIC='${own}knocks', VALUE_FORMAT='JSON', PARTITIONS=1);
               INSERT INTO knocks (ROWTIME, door, n) VALUES ROWS;
               CREATE TABLE seconds WITH (KAFKA_TOPIC='${own}seconds', PARTITIONS=5) AS
                 SELECT door, COUNT(*) FROM knocks WINDOW TUMBLING (SIZE 1 SECOND) GROUP BY door;
               CREATE TABLE visits WITH (KAFKA_TOPIC='${own}visits', PARTITIONS=7) AS
                 SELECT door, COUNT(*) FROM knocks WINDOW SESSION (1 SECOND) GROUP BY door;";
    broker.run(&sql.replace("ROWS", &rows)).exits(0);

    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-Dstdout.encoding=UTF-8", "-Dfile.encoding=UTF-8"]);
    java.args(["-cp", &provided("FRESHET_TEST_KAFKA_CLASSPATH")]);
    java.arg(root().join("tests/peers/StreamsWindows.java")).arg(provided("FRESHET_TEST_KAFKA"));
    let ran =
        Ran::from(java.args(["seconds", "visits"].map(|t| broker.topic(t))).output().unwrap());
    let read: BTreeSet<_> = ran.exits(0).stdout.lines().collect();
    assert!(read.iter().all(|line| line.ends_with(" true")), "{read:?}");
    for (door, at) in doors() {
        for (start, end) in [(at, at + 1000), (at + 100, at + 400)] {
            assert!(read.contains(&*format!("{door} {start} {end} true")), "{door}: {read:?}");
        }
    }
}

#[test]
fn insert_reports_a_schema_that_the_registry_rejects() {
    let Some(broker) = Broker::find() else { return };
    let (registry, sandbox, topic) = (Registry::start(), Sandbox::new(), broker.topic("notes"));
    broker.create("notes", 1);
    let sql = format!(
        "CREATE STREAM notes (text STRING) WITH (KAFKA_TOPIC='{topic}', VALUE_FORMAT='AVRO');
         SELECT 'ready' AS state;
         ASSERT TOPIC `{topic}-go` TIMEOUT 60 SECONDS;
         INSERT INTO notes VALUES ('hello');"
    );
    let mut child = freshet(&sandbox, &broker, &registry, &sql).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    registry.answer_with(409);
    broker.create("notes-go", 1);
    Ran::from(child.wait_with_output().unwrap()).exits(1).says("cannot register a schema");
}
