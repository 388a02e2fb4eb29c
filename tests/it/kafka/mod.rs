//! The binary on a real broker, with an ordinary client writing its input and reading its output.

mod checkpoints;
mod client;
mod cluster;
mod library;
mod peers;
mod recovery;
mod time;

use std::collections::BTreeMap;
use std::fs;
use std::net::TcpListener;

use client::Broker;
use rdkafka::producer::Producer;
use serde_json::{Value, json};

use crate::support::{Ran, Sandbox, root};

#[test]
fn an_ordinary_consumer_reads_what_the_orders_example_writes() {
    let Some(broker) = Broker::find() else { return };
    let example = fs::read_to_string(root().join("docs/examples/orders-kafka.sql")).unwrap();
    broker.run(&example.replace("'orders'", "'${own}orders'")).exits(0);

    assert_eq!(broker.consume("PAID_ORDERS").len(), 9);
    let sales = broker.consume("SALES").into_iter();
    let sales: BTreeMap<_, _> =
        sales.map(|(key, row)| (String::from_utf8(key).unwrap(), row)).collect();
    let expected = r#"{
        "green tea": {"ORDERS": 3, "UNITS": 9, "REVENUE": 52.20},
        "kettle": {"ORDERS": 2, "UNITS": 3, "REVENUE": 103.50},
        "mug": {"ORDERS": 3, "UNITS": 7, "REVENUE": 50.75},
        "teapot": {"ORDERS": 1, "UNITS": 2, "REVENUE": 44.00}
    }"#;
    assert_eq!(json!(sales), expected.parse::<Value>().unwrap());
}

const NUMBERS: &str = "CREATE STREAM s (n INT) WITH (KAFKA_TOPIC='${own}s', VALUE_FORMAT='JSON');";

#[test]
fn a_broker_that_does_not_answer_is_named() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let ran = Sandbox::new().run(&NUMBERS.replace("${own}", ""), &["--kafka", &address]);
    ran.exits(1).says(&address).says("Kafka");
}

#[test]
fn a_missing_topic_is_named_with_the_way_to_create_it() {
    let Some(broker) = Broker::find() else { return };
    broker.run(NUMBERS).exits(3).says(&broker.topic("s")).says("PARTITIONS");
}

#[test]
fn aborted_and_open_transactions_are_not_read() {
    let Some(broker) = Broker::find() else { return };
    broker.create("s", 2);
    let producer = broker.producer(&[("transactional.id", &broker.topic("upstream"))]);
    producer.init_transactions(client::PATIENCE).unwrap();
    for (n, commits) in
        [(1, Some(true)), (2, Some(false)), (3, Some(true)), (4, Some(false)), (5, None)]
    {
        producer.begin_transaction().unwrap();
        broker.send_with(&producer, "s", [0, 1].map(|partition| (partition, json!({"n": n}))));
        match commits {
            Some(true) => producer.commit_transaction(client::PATIENCE).unwrap(),
            Some(false) => producer.abort_transaction(client::PATIENCE).unwrap(),
            None => {}
        }
    }
    let ran = broker.run(&format!("{NUMBERS} SELECT n FROM s ORDER BY n;"));
    ran.exits(0).prints("N\n1\n1\n3\n3\n");
    producer.abort_transaction(client::PATIENCE).unwrap();
}

/// Out of order, and some of them late.
fn events() -> impl Iterator<Item = Value> {
    (0..3000_i64)
        .map(|n| json!({"id": n, "k": n * n % 37, "t": 100_000 + n * 10 - n * 7919 % 1000}))
}

const QUERIES: &str = "
    CREATE TABLE totals AS SELECT k, COUNT(*) AS n, LATEST_BY_OFFSET(id) AS last FROM s GROUP BY k;
    CREATE TABLE sessions AS SELECT k, COUNT(*) AS n FROM s
      WINDOW SESSION (100 MILLISECONDS, GRACE PERIOD 200 MILLISECONDS) GROUP BY k EMIT FINAL;
    CREATE TABLE hops AS SELECT k, SUM(id) AS total FROM s
      WINDOW HOPPING (SIZE 4 SECONDS, ADVANCE BY 1 SECOND, GRACE PERIOD 0 SECONDS) GROUP BY k;
    CREATE STREAM pairs AS SELECT a.k, a.id - b.id AS apart FROM s a
      JOIN s b WITHIN 50 MILLISECONDS GRACE PERIOD 300 MILLISECONDS ON a.k = b.k;
    SELECT * FROM totals ORDER BY k;
    SELECT * FROM sessions ORDER BY k, WINDOWSTART;
    SELECT * FROM hops ORDER BY k, WINDOWSTART;
    SELECT apart, COUNT(*) AS n FROM pairs GROUP BY apart ORDER BY apart;
    SELECT query, COUNT(*) AS late FROM KSQL_PROCESSING_LOG GROUP BY query ORDER BY query;";

fn source(place: &str) -> String {
    format!(
        "CREATE STREAM s (id BIGINT, k BIGINT, t BIGINT) \
         WITH ({place}, VALUE_FORMAT='JSON', TIMESTAMP='t', WATERMARK_DELAY='100 MILLISECONDS');"
    )
}

/// Runs `script.sql` on two processes, and gives what the first did.
fn run_on_two(sandbox: &Sandbox, flags: &[&str]) -> Ran {
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let peers = listeners.map(|listener| listener.local_addr().unwrap().to_string()).join(",");
    let processes = ["0", "1"].map(|index| {
        let place = ["--workers", "2", "--peers", &peers, "--index", index];
        sandbox.command(&["run", "script.sql"]).args(flags).args(place).spawn().unwrap()
    });
    let [first, second] = processes.map(|child| Ran::from(child.wait_with_output().unwrap()));
    second.exits(0);
    first
}

#[test]
fn two_processes_give_the_results_of_one_from_a_file() {
    let sandbox = Sandbox::new();
    sandbox.write("s.jsonl", events().map(|event| format!("{event}\n")).collect::<String>());
    let script = source("FILE='s.jsonl'") + QUERIES;
    let alone = sandbox.run(&script, &["--format", "csv", "--workers", "1"]);
    assert!(alone.exits(4).stdout.lines().count() > 1000);
    run_on_two(&sandbox, &["--format", "csv"]).exits(4).prints(&alone.stdout);
}

#[test]
fn two_processes_give_the_results_of_one_on_kafka() {
    let [Some(one), Some(two)] = [(); 2].map(|()| Broker::find()) else { return };
    for broker in [&one, &two] {
        broker.create("s", 5);
        broker.send("s", (0..5).cycle().zip(events()));
    }
    let script = source("KAFKA_TOPIC='${own}s'") + QUERIES;
    let alone = one.run(&script);
    assert!(alone.exits(4).stdout.lines().count() > 1000);
    run_on_two(&two.sandbox(&script), &two.flags()).exits(4).prints(&alone.stdout);
    for topic in ["TOTALS", "SESSIONS", "HOPS"] {
        let [first, second] = [&one, &two].map(|broker| BTreeMap::from_iter(broker.consume(topic)));
        assert!(!first.is_empty() && first == second, "the topics {topic} differ");
    }
}
