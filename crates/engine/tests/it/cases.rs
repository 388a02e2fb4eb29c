//! Particular histories whose results are written out.

use serde_json::{Value, json};

use crate::rig::{Rig, Row, assert_same, fuzz};

fn stream(rig: &mut Rig, partitions: usize, options: &str) {
    rig.create_topic("s", partitions);
    rig.sql(&format!(
        "CREATE STREAM s (k BIGINT KEY, v BIGINT) \
         WITH (KAFKA_TOPIC='s', KEY_FORMAT='JSON', VALUE_FORMAT='JSON' {options})"
    ));
}

fn send(rig: &mut Rig, time: i64, v: i64) {
    rig.send("s", 0, time, &json!(1), &json!({"v": v}));
}

fn final_sums(rig: &mut Rig) {
    rig.start(
        "CREATE TABLE w AS SELECT k, SUM(v) AS c0 FROM s \
         WINDOW TUMBLING (SIZE 1 SECOND, GRACE PERIOD 0 SECONDS) GROUP BY k EMIT FINAL",
    );
}

#[track_caller]
fn assert_written(rig: &mut Rig, name: &str, expected: Value) {
    rig.drain();
    assert_eq!(Value::from(rig.stream_topic(name)), expected);
}

#[test]
fn early_on_time_and_late_panes_in_each_mode() {
    let pane = |timing: &str, sum: i64| json!([timing, sum.abs(), sum < 0, 0]);
    let modes: [(_, &[_]); 3] = [
        ("ACCUMULATING", &[("EARLY", 12), ("ON_TIME", 13), ("LATE", 22)]),
        ("DISCARDING", &[("EARLY", 12), ("ON_TIME", 1), ("LATE", 9)]),
        (
            "RETRACTING",
            &[("EARLY", 12), ("ON_TIME", -12), ("ON_TIME", 13), ("LATE", -13), ("LATE", 22)],
        ),
    ];
    fuzz(12, |rig, rng| {
        stream(rig, 1, "");
        for (mode, _) in modes {
            rig.start(&format!(
                "CREATE STREAM {mode}_sums AS SELECT k, PANE_TIMING AS c0, SUM(v) AS c1, \
                 IS_RETRACTION AS c2, AS_VALUE(WINDOWSTART) AS c3 FROM s \
                 WINDOW TUMBLING (SIZE 2 MINUTES, GRACE PERIOD 5 MINUTES) GROUP BY k \
                 EMIT ON WATERMARK EARLY EVERY 2 ROWS LATE EVERY 1 ROW {mode}"
            ));
        }
        let one_by_one = rng.bool();
        for (second, v) in [(10, 5), (20, 7), (30, 1), (130, 4), (40, 9), (500, 2)] {
            send(rig, second * 1_000, v);
            if one_by_one {
                rig.drain();
            }
        }
        rig.drain();
        for (mode, panes) in modes {
            let mut written = rig.stream_topic(&format!("{mode}_sums"));
            written.retain(|row| row[3] == 0);
            let expected: Vec<_> = panes.iter().map(|&(timing, sum)| pane(timing, sum)).collect();
            assert_eq!(written, expected, "{mode}");
        }
    });
}

#[test]
fn a_silent_partition_holds_windows_for_five_seconds() {
    let rig = &mut Rig::new(0);
    stream(rig, 2, "");
    final_sums(rig);
    send(rig, 100, 1);
    rig.drain();
    rig.wait(4_999);
    send(rig, 1_000, 2);
    assert_written(rig, "w", json!([]));
    rig.wait(1);
    assert_written(rig, "w", json!([[1]]));
}

#[test]
fn after_the_idle_timeout_the_watermark_follows_the_clock() {
    let rig = &mut Rig::new(1);
    stream(rig, 1, ", IDLE_TIMEOUT='20 SECONDS'");
    final_sums(rig);
    send(rig, rig.now(), 1);
    rig.drain();
    rig.wait(19_999);
    assert_written(rig, "w", json!([]));
    rig.wait(1);
    assert_written(rig, "w", json!([[1]]));
}

#[test]
fn ingress_time_ignores_the_records_times() {
    let rig = &mut Rig::new(2);
    stream(rig, 1, ", TIME_DOMAIN='ingress'");
    final_sums(rig);
    send(rig, 5_000_000, 1);
    send(rig, 0, 2);
    assert_written(rig, "w", json!([]));
    rig.wait(1_000);
    assert_written(rig, "w", json!([[3]]));
}

#[test]
fn a_row_from_the_future_counts_but_closes_nothing() {
    let rig = &mut Rig::new(3);
    stream(rig, 1, "");
    final_sums(rig);
    let now = rig.now() / 1_000 * 1_000;
    send(rig, now, 1);
    send(rig, now + 120_000, 10);
    send(rig, now + 1, 2);
    assert_written(rig, "w", json!([]));
    rig.wait(130_000);
    send(rig, now + 130_000, 100);
    assert_written(rig, "w", json!([[3], [10]]));
    assert_eq!(rig.processing_log(), [Value::Null; 0]);
}

#[test]
fn results_go_when_their_retention_is_over_and_write_no_deletion() {
    for emit in ["CHANGES", "FINAL"] {
        let rig = &mut Rig::new(4);
        stream(rig, 1, "");
        rig.start(&format!(
            "CREATE TABLE w AS SELECT k, SUM(v) AS c0 FROM s WINDOW TUMBLING \
             (SIZE 1 SECOND, RETENTION 10 SECONDS, GRACE PERIOD 0 SECONDS) GROUP BY k EMIT {emit}"
        ));
        let closed = |rig: &mut Rig| rig.sql("SELECT c0 FROM w WHERE WINDOWSTART < 9000");
        send(rig, 100, 1);
        send(rig, 1_100, 2);
        send(rig, 9_999, 0);
        assert_same(emit, &closed(rig), &[json!([1]), json!([2])]);
        send(rig, 10_000, 0);
        assert_same(emit, &closed(rig), &[json!([2])]);
        assert!(rig.records("W").iter().flatten().all(|record| record.value.is_some()));
    }
}

#[test]
fn as_of_sets_a_row_aside_if_its_version_is_gone() {
    fuzz(6, |rig, _| {
        stream(rig, 1, "");
        rig.sql(
            "CREATE TABLE d (k BIGINT PRIMARY KEY, w BIGINT) \
             WITH (KAFKA_TOPIC='d', PARTITIONS=1, KEY_FORMAT='JSON', VALUE_FORMAT='JSON');
             INSERT INTO d (ROWTIME, k, w) VALUES (10, 1, 100), (20, 1, 200);
             CREATE STREAM j AS SELECT s.k, v AS c0, w AS c1 \
             FROM s LEFT JOIN d FOR SYSTEM_TIME AS OF s.ROWTIME ON s.k = d.k",
        );
        [5, 15, 30, 16, 21].into_iter().for_each(|time| send(rig, time, time));
        rig.end_input();
        assert_written(rig, "j", json!([[5, null], [15, 100], [30, 200], [21, 200]]));
        let logged = |entry: &Value| json!([entry["cause"], entry["source"]]);
        let log: Vec<Row> = rig.processing_log().iter().map(logged).collect();
        assert_eq!(log, [json!(["late", "S"])]);
    });
}

#[test]
fn a_total_over_windows_keeps_the_share_of_those_past_retention() {
    let rig = &mut Rig::new(5);
    stream(rig, 1, "");
    rig.sql(
        "CREATE TABLE w AS SELECT k, SUM(v) AS total FROM s \
         WINDOW TUMBLING (SIZE 1 SECOND, RETENTION 2 SECONDS) GROUP BY k;
         CREATE TABLE overall AS SELECT k, SUM(total) AS c0, MAX(total) AS c1 FROM w GROUP BY k",
    );
    for second in 0..10 {
        send(rig, second * 1_000, 10 - second);
        rig.drain();
    }
    assert_same("w", &rig.sql("SELECT total FROM w"), &[json!([2]), json!([1])]);
    rig.assert_table("overall", 2, &[json!([55, 10])]);
}

#[test]
fn a_windowed_table_is_read_by_key_and_bounds_and_joined() {
    fuzz(4, |rig, _| {
        stream(rig, 1, "");
        for (name, call) in [("lows", "MIN"), ("highs", "MAX")] {
            rig.start(&format!(
                "CREATE TABLE {name} AS SELECT k, {call}(v) AS v FROM s \
                 WINDOW TUMBLING (SIZE 1 SECOND) GROUP BY k"
            ));
        }
        rig.start(
            "CREATE TABLE spreads AS SELECT l.k, h.v - l.v AS c0 FROM lows l \
             JOIN highs h ON l.k = h.k AND l.WINDOWSTART = h.WINDOWSTART",
        );
        (0..9).for_each(|n| send(rig, n * 400, n * n));
        let between = "SELECT v FROM lows WHERE k = 1 AND WINDOWSTART > 0 AND WINDOWEND <= 3000";
        assert_same("lows", &rig.sql(between), &[json!([9]), json!([25])]);
        rig.drain();
        rig.assert_table("spreads", 1, &[4, 7, 24, 0].map(|spread| json!([spread])));
    });
}
