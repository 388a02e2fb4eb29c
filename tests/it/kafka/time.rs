//! Watermarks on a real broker.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use serde_json::{Value, json};

use super::client::{Broker, PATIENCE, now};
use crate::support::Sandbox;

const SUMS: &str = "
    CREATE STREAM s (k INT, v INT, t BIGINT)
      WITH (KAFKA_TOPIC='${own}s', VALUE_FORMAT='JSON', TIMESTAMP='t');
    CREATE TABLE sums AS SELECT k, SUM(v) AS total FROM s
      WINDOW TUMBLING (SIZE 1 SECOND, GRACE PERIOD 0 SECONDS) GROUP BY k EMIT FINAL;";
const HOUR: i64 = 3_600_000;
const YEAR_2999: i64 = 32_472_144_000_000;

fn event(time: i64, v: i64) -> Value {
    json!({"k": 1, "v": v, "t": time})
}

/// The start of a second, a minute ago.
fn lately() -> i64 {
    now() / 1_000 * 1_000 - 60_000
}

/// `freshet run --follow`, showing each closed window's sum.
struct Following {
    child: Child,
    lines: Receiver<String>,
    _directory: Sandbox,
}

impl Following {
    fn start(broker: &Broker, more: &str) -> Self {
        Self::run(broker, &format!("{SUMS} {more}"))
    }

    fn run(broker: &Broker, script: &str) -> Self {
        let directory = broker.sandbox(&format!("{script} SELECT total FROM sums EMIT CHANGES;"));
        let mut command = directory.command(&["run", "script.sql", "--follow"]);
        let mut child = command.args(broker.flags()).stderr(Stdio::inherit()).spawn().unwrap();
        let (stdout, (sender, lines)) =
            (BufReader::new(child.stdout.take().unwrap()), mpsc::channel());
        thread::spawn(move || {
            stdout.lines().map_while(Result::ok).try_for_each(|l| sender.send(l))
        });
        Self { child, lines, _directory: directory }
    }

    fn next_sum(&self) -> i64 {
        loop {
            let line = self.lines.recv_timeout(PATIENCE).expect("no window has closed");
            if !line.starts_with("TOTAL") {
                return line.split(',').next().unwrap().parse().unwrap();
            }
        }
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}

#[test]
fn a_silent_partition_does_not_stop_windows() {
    let Some(broker) = Broker::find() else { return };
    broker.create("s", 3);
    let start = lately();
    // Partition 1 falls silent, and partition 2 never has a record.
    broker.send("s", [(0, event(start, 1)), (1, event(start, 2)), (0, event(start + 1_000, 10))]);
    let run = Following::start(&broker, "");
    assert_eq!(run.next_sum(), 3);
    broker.send("s", [(0, event(start + 1_500, 20)), (0, event(start + 2_000, 0))]);
    assert_eq!(run.next_sum(), 30);
}

#[test]
fn the_clock_closes_windows_on_a_topic_that_the_broker_stamps() {
    let Some(broker) = Broker::find() else { return };
    broker.create_stamped("s");
    broker.send("s", [(0, event(0, 7))]);
    let run = Following::run(&broker, &SUMS.replace(", TIMESTAMP='t'", ""));
    assert_eq!(run.next_sum(), 7);
}

#[test]
fn times_far_ahead_of_the_clock_close_no_window() {
    let Some(broker) = Broker::find() else { return };
    broker.create("s", 1);
    let start = lately();
    let first = [(start, 1), (start + 1_000, 10), (YEAR_2999, 100), (now() + 9 * HOUR, 200)];
    broker.send("s", first.map(|(time, v)| (0, event(time, v))));
    // Kafka refuses a record that is stamped far ahead, which must not stop this query either.
    let run = Following::start(&broker, "CREATE STREAM copy AS SELECT * FROM s;");
    assert_eq!(run.next_sum(), 1);
    broker.send("s", [(0, event(start + 1_999, 20)), (0, event(start + 2_000, 0))]);
    assert_eq!(run.next_sum(), 30);
    assert_eq!(broker.consume("COPY").len(), 6);
}

#[test]
fn every_late_row_is_in_the_processing_log() {
    let Some(broker) = Broker::find() else { return };
    broker.create("s", 2);
    let start = lately();
    // In each partition, every third row goes back to a window that the row before it has closed.
    let is_late = |offset: i64| offset % 3 == 2;
    let time = |offset: i64| start + 1_000 * if is_late(offset) { offset - 2 } else { offset };
    broker.send("s", (0..60).map(|n| (n as i32 % 2, event(time(n / 2), n))));
    broker.run(&format!("{SUMS} SELECT SUM(total) AS counted FROM sums;")).exits(4).says("20 ");

    let place = |(_, entry): (_, Value)| {
        assert_eq!(entry["cause"], "late");
        let record: Value = serde_json::from_str(entry["record"].as_str().unwrap()).unwrap();
        [&entry["offset"], &entry["partition"], &record["v"]].map(|part| part.as_i64().unwrap())
    };
    let mut logged: Vec<_> = broker.consume("ksql_processing_log").into_iter().map(place).collect();
    logged.sort_unstable();
    let late = (0..60).filter(|n| is_late(n / 2)).map(|n| [n / 2, n % 2, n]);
    assert_eq!(logged, late.collect::<Vec<_>>());
}
