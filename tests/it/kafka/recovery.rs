//! Running again after something has happened to the machine or to the topics.

use std::fs;
use std::io::{BufRead, BufReader};

use rdkafka::producer::Producer;
use serde_json::json;

use super::NUMBERS;
use super::client::{Broker, PATIENCE};
use crate::recovery::{DAMAGES, damage_state};
use crate::support::{Ran, Sandbox};

const QUERIES: &str = "CREATE STREAM copied AS SELECT n FROM s;
    CREATE MATERIALIZED VIEW total AS SELECT SUM(n) AS total FROM s;";

/// An engine that has read the numbers from 1 to 3.
struct Deployment {
    broker: Broker,
    sandbox: Sandbox,
}

impl Deployment {
    fn start() -> Option<Self> {
        let broker = Broker::find()?;
        let sandbox = broker.sandbox(&format!("{NUMBERS}{QUERIES} SELECT * FROM total;"));
        let deployment = Self { broker, sandbox };
        deployment.broker.create("s", 1);
        deployment.send(0, 1..=3);
        deployment.has_read(3);
        Some(deployment)
    }

    fn send(&self, partition: i32, numbers: impl IntoIterator<Item = u64>) {
        self.broker.send("s", numbers.into_iter().map(|n| (partition, json!({"n": n}))));
    }

    fn arguments<'a>(&'a self, script: &'a str, directory: &'a str) -> Vec<&'a str> {
        [&["run", script, "--data-dir", directory][..], &self.broker.flags()].concat()
    }

    fn run(&self) -> Ran {
        self.sandbox.freshet(&self.arguments("script.sql", "data"))
    }

    /// A run finds each number up to `last` once in the view, and once in the output.
    #[track_caller]
    fn has_read(&self, last: u64) {
        self.run().exits(0).prints(&format!("TOTAL\n{}\n", (1..=last).sum::<u64>()));
        self.has_written(last);
    }

    #[track_caller]
    fn has_written(&self, last: u64) {
        let records = self.broker.consume("COPIED");
        let mut numbers: Vec<_> = records.iter().map(|(_, row)| row["N"].as_u64()).collect();
        numbers.sort();
        assert_eq!(numbers, Vec::from_iter((1..=last).map(Some)));
    }
}

#[test]
fn kafka_alone_restores_a_machine_whose_input_has_aged_out() {
    let Some(deployment) = Deployment::start() else { return };
    deployment.broker.purge("s", 3);
    fs::remove_dir_all(deployment.sandbox.path("data")).unwrap();
    deployment.send(0, 4..=5);
    deployment.has_read(5);
}

#[test]
fn damaged_state_is_fetched_from_kafka() {
    let Some(deployment) = Deployment::start() else { return };
    for (damage, next) in DAMAGES.into_iter().zip(4..) {
        damage_state(&deployment.sandbox.path("data"), damage);
        deployment.send(0, [next]);
        deployment.has_read(next);
    }
}

#[test]
fn input_that_was_purged_unread_stops_the_query() {
    let Some(deployment) = Deployment::start() else { return };
    deployment.send(0, 4..=6);
    deployment.broker.purge("s", 5);
    deployment.run().exits(1).says(&deployment.broker.topic("s")).says("purged");
    deployment.has_written(3);
}

#[test]
fn a_recreated_topic_stops_the_query() {
    let Some(deployment) = Deployment::start() else { return };
    deployment.broker.delete("s");
    deployment.broker.create("s", 1);
    deployment.send(0, 11..=16);
    deployment.run().exits(1).says(&deployment.broker.topic("s")).says("deleted");
    deployment.has_written(3);
}

#[test]
fn partitions_that_were_added_are_read_from_their_start() {
    let Some(deployment) = Deployment::start() else { return };
    deployment.broker.widen("s", 3);
    deployment.send(2, 4..=5);
    deployment.send(0, [6]);
    deployment.has_read(6);
    deployment.has_read(6);
}

#[test]
fn a_transaction_that_is_open_across_a_restart_counts_only_if_it_commits() {
    let Some(deployment) = Deployment::start() else { return };
    let broker = &deployment.broker;
    let producer = broker.producer(&[("transactional.id", &broker.topic("upstream"))]);
    producer.init_transactions(PATIENCE).unwrap();
    for (n, commits) in [(99, false), (4, true)] {
        producer.begin_transaction().unwrap();
        broker.send_with(&producer, "s", [(0, json!({"n": n}))]);
        deployment.has_read(3);
        match commits {
            true => producer.commit_transaction(PATIENCE).unwrap(),
            false => producer.abort_transaction(PATIENCE).unwrap(),
        }
    }
    deployment.has_read(4);
}

#[test]
fn a_second_engine_with_the_same_service_id_fences_the_first() {
    let Some(deployment) = Deployment::start() else { return };
    deployment.sandbox.write("follow.sql", "SELECT n FROM s EMIT CHANGES;");
    let mut command = deployment.sandbox.command(&deployment.arguments("follow.sql", "other"));
    let mut first = command.arg("--follow").spawn().unwrap();
    BufReader::new(first.stdout.as_mut().unwrap()).lines().nth(1).unwrap().unwrap();

    deployment.has_read(3);
    deployment.send(0, 4..=5);
    Ran::from(first.wait_with_output().unwrap()).exits(1).says("another");
    deployment.has_read(5);
}

#[test]
fn resumed_queries_read_what_came_while_they_were_paused() {
    let Some(deployment) = Deployment::start() else { return };
    let run = |script| {
        deployment.sandbox.write("step.sql", script);
        deployment.sandbox.freshet(&deployment.arguments("step.sql", "data"))
    };
    run("PAUSE ALL;").exits(0);
    let script =
        "INSERT INTO s (n) VALUES (4); SELECT * FROM total; RESUME ALL; SELECT * FROM total;";
    let ran = run(script);
    assert_eq!(
        ran.exits(0).stdout.split_whitespace().collect::<Vec<_>>(),
        ["TOTAL", "6", "TOTAL", "10"]
    );
}
