//! Every shape of window under every trigger.

use fastrand::Rng;
use jiff::{Span, Timestamp, ToSpan, tz::TimeZone};
use serde_json::json;

use crate::events::{History, Traffic};
use crate::rig::{Rig, Row, assert_same, fuzz, numbered, pick};
use crate::window_model::{Cadence, Emit, Model, Rules, Shape};

const MINUTE: i64 = 60_000;

/// A shape, and its SQL up to the options.
pub type Spelled = (Shape, String);

pub fn tumbling(rng: &mut Rng) -> Spelled {
    let (size, offset) = (rng.i64(1..20), pick(rng, &[0, 0, 3, -2]));
    let sql = format!("TUMBLING (SIZE {size} MILLISECONDS, OFFSET {offset} MILLISECONDS");
    (Shape::Hopping { size, advance: size, offset }, sql)
}

pub fn hopping(rng: &mut Rng) -> Spelled {
    let size = rng.i64(2..24);
    let advance = rng.i64(1..size).min(rng.i64(1..size));
    let sql = format!("HOPPING (SIZE {size} MILLISECONDS, ADVANCE BY {advance} MILLISECONDS");
    (Shape::Hopping { size, advance, offset: 0 }, sql)
}

pub fn session(rng: &mut Rng) -> Spelled {
    let gap = rng.i64(1..9);
    (Shape::Session { gap }, format!("SESSION ({gap} MILLISECONDS"))
}

pub fn sliding(rng: &mut Rng) -> Spelled {
    let size = rng.i64(1..14);
    (Shape::Sliding { size }, format!("SLIDING (SIZE {size} MILLISECONDS"))
}

fn count(rng: &mut Rng) -> Spelled {
    let size = rng.i64(1..6);
    let advance = rng.i64(1..=size);
    (
        Shape::Count { size, advance },
        format!("HOPPING (SIZE {size} ROWS, ADVANCE BY {advance} ROWS"),
    )
}

/// Windows of a zone's calendar, and traffic that crosses a change of its clocks.
fn calendar(rng: &mut Rng) -> (Spelled, Traffic) {
    let changes = [
        ("America/New_York", "2021-03-14T07:00Z"),
        ("America/New_York", "2021-11-07T06:00Z"),
        // Midnight is skipped, and then the hour before it comes twice.
        ("America/Sao_Paulo", "2017-10-15T03:00Z"),
        ("America/Sao_Paulo", "2018-02-18T02:00Z"),
        ("Australia/Lord_Howe", "2021-04-03T15:00Z"),
        ("Asia/Seoul", "2020-02-29T15:00Z"),
    ];
    let (name, change) = pick(rng, &changes);
    let (zone, change) = (TimeZone::get(name).unwrap(), change.parse::<Timestamp>().unwrap());
    let sizes: [(_, Span, _); 3] =
        [("DAY", 1.day(), 60), ("WEEK", 1.week(), 6 * 60), ("MONTH", 1.month(), 24 * 60)];
    let (size, step, minutes) = pick(rng, &sizes);
    let (unit, hours) = (minutes * MINUTE, pick(rng, &[0, 0, 2, 9]));
    // The first of a month, and a Monday.
    let days = jiff::civil::date(2016, 2, 1).series(step).take_while(|day| day.year() < 2026);
    let instants = days.map(|day| zone.to_timestamp(day.at(hours, 0, 0, 0)).unwrap());
    let shape = Shape::Calendar(instants.map(Timestamp::as_millisecond).collect());
    let sql = format!("TUMBLING (SIZE 1 {size}, TIME ZONE '{name}', OFFSET {hours} HOURS");
    let start = change.as_millisecond() - 40 * unit - rng.i64(0..2);
    ((shape, sql), Traffic { start, unit, ..Traffic::random(rng) })
}

fn cadence(rng: &mut Rng) -> (Cadence, String) {
    match rng.usize(..5) {
        0 => (Cadence::Millis(2_000), "EVERY 2 SECONDS".to_owned()),
        rows => (Cadence::Rows(rows), format!("EVERY {rows} ROWS")),
    }
}

fn panes(rng: &mut Rng, on_watermark: bool) -> (Emit, String) {
    let mode = pick(rng, &["ACCUMULATING", "DISCARDING", "RETRACTING"]);
    if !on_watermark {
        let (every, sql) = cadence(rng);
        return (Emit::Panes { early: every, late: every, mode }, format!("{sql} {mode}"));
    }
    let [early, late] = ["EARLY", "LATE"].map(|timing| match (rng.bool(), cadence(rng)) {
        (true, (every, sql)) => (every, format!("{timing} {sql}")),
        (false, _) => (Cadence::Never, String::new()),
    });
    let sql = format!("ON WATERMARK {} {} {mode}", early.1, late.1);
    (Emit::Panes { early: early.0, late: late.0, mode }, sql)
}

/// Starts a query on the stream `s`, and gives its model and the number of its columns.
pub fn start(rig: &mut Rig, name: &str, rules: Rules, window: &str, emit: &str) -> (Model, usize) {
    let (bounds, window) = match rules.shape {
        Shape::Whole => (["0", "0"], String::new()),
        _ => (
            ["AS_VALUE(WINDOWSTART)", "AS_VALUE(WINDOWEND)"],
            format!(
                "WINDOW {window}, RETENTION 9000 DAYS, GRACE PERIOD {} MILLISECONDS)",
                rules.grace
            ),
        ),
    };
    let (kind, pane) = match rules.emit {
        Emit::Panes { .. } => ("STREAM", &["PANE_TIMING", "PANE_INDEX", "IS_RETRACTION"][..]),
        _ => ("TABLE", &[][..]),
    };
    let columns = [&["AS_VALUE(k)"], &bounds[..], rules.calls(), pane].concat();
    rig.start(&format!(
        "CREATE {kind} {name} WITH (KEY_FORMAT='JSON', VALUE_FORMAT='JSON') AS \
         SELECT k, {} FROM s {window} GROUP BY k EMIT {emit}",
        numbered(&columns)
    ));
    (Model::new(rules), columns.len())
}

/// Gathers each pane's result in one column, as the model has it.
fn written_panes(rig: &Rig) -> Vec<Row> {
    let nest = |row: Row| {
        let [result @ .., timing, index, retracts] = &row.as_array().unwrap()[..] else {
            panic!("{row} is no pane")
        };
        json!([result, timing, index, retracts])
    };
    rig.stream_topic("w").into_iter().map(nest).collect()
}

/// A consumer must get each window's panes in order, and no retraction before what it takes back.
fn assert_in_order(written: &[Row], expected: &[Row]) {
    let of_window = |panes: &[Row], model: &Row| -> Vec<Row> {
        let is_alike = |pane: &&Row| (0..3).all(|column| pane[0][column] == model[0][column]);
        panes.iter().filter(is_alike).cloned().collect()
    };
    // Without a window, a NULL key is no key, and such records go to any partition.
    for pane in expected.iter().filter(|pane| !pane[0][0].is_null() || pane[0][2] != 0) {
        assert_eq!(json!(of_window(written, pane)), json!(of_window(expected, pane)));
    }
}

fn check(rig: &mut Rig, rng: &mut Rng, (shape, window): Spelled, traffic: Traffic) {
    let (emit, clause) = match rng.u8(..6) {
        _ if matches!(shape, Shape::Whole) => panes(rng, false),
        0 | 1 => (Emit::Changes, "CHANGES".to_owned()),
        2 => (Emit::Final, "FINAL".to_owned()),
        kind => panes(rng, kind > 3),
    };
    let grace = pick(rng, &[0, 0, 2, 7, 25]) * traffic.unit;
    let mut history = History::new(rig, rng, &["s"], traffic);
    let rules = Rules { shape, grace, emit, ordered: rng.u8(..3) == 0 };
    let (mut model, width) = start(rig, "w", rules, &window, &clause);
    while let Some(round) = history.next(rig, rng) {
        model.apply(&round);
        if let Emit::Panes { .. } = emit {
            let written = written_panes(rig);
            assert_same("the panes", &written, &model.panes);
            assert_in_order(&written, &model.panes);
        } else {
            let rows: Vec<_> = model.results().into_iter().map(|result| result.0).collect();
            rig.assert_table("w", width, &rows);
            if emit == Emit::Final {
                assert_same("the final results", &rig.stream_topic("w"), &rows);
            }
        }
        history.assert_late(rig, &model.late);
    }
}

fn check_shape(runs: u64, shape: fn(&mut Rng) -> Spelled) {
    fuzz(runs, |rig, rng| {
        let (shape, traffic) = (shape(rng), Traffic::random(rng));
        check(rig, rng, shape, traffic);
    });
}

#[test]
fn tumbling_windows() {
    check_shape(40, tumbling);
}

#[test]
fn hopping_windows() {
    check_shape(60, hopping);
}

#[test]
fn session_windows() {
    check_shape(80, session);
}

#[test]
fn sliding_windows() {
    check_shape(60, sliding);
}

#[test]
fn count_windows() {
    check_shape(40, count);
}

#[test]
fn triggers_without_a_window() {
    check_shape(20, |_| (Shape::Whole, String::new()));
}

#[test]
fn calendar_windows_across_changes_of_the_clocks() {
    fuzz(40, |rig, rng| {
        let (shape, traffic) = calendar(rng);
        check(rig, rng, shape, traffic);
    });
}
