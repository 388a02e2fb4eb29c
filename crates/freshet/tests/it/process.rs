use std::time::Duration;

use freshet::{Config, Event, Keyed, TestDriver, Timer, Topic, Topology};
use serde::{Deserialize, Serialize};

use crate::builder::REASONS;

#[derive(Serialize, Deserialize)]
struct Beat {
    at: i64,
    size: i64,
}

#[derive(Default, Serialize, Deserialize)]
struct Run {
    last: i64,
    total: i64,
}

/// Gives the total of a key's records once it has had none for 10 ms.
fn totals_of_runs() -> Topology {
    let topology = Topology::new();
    let beats = topology.stream::<i32, Beat>(Topic::new("in").timestamp("at"));
    let totals = beats.process(|_, event, key: &mut Keyed<Run, i64>| match event {
        Event::Record(beat) => {
            let Run { last, total } = key.state.take().unwrap_or_default();
            key.cancel_timer(Timer::Watermark(last + 10));
            key.set_timer(Timer::Watermark(key.time() + 10));
            assert!(beat.size > 0, "an empty beat");
            key.state = Some(Run { last: key.time(), total: total + beat.size });
        }
        Event::Timer(_) => {
            let run = key.state.take().unwrap();
            key.emit(run.total);
        }
    });
    totals.to("out");
    totals
        .group_by_key()
        .aggregate(Vec::new, |all, n| [all, vec![n]].concat(), |a, _| a)
        .name("all");
    topology
}

#[test]
fn a_timer_fires_before_the_record_that_passes_it() {
    let mut driver = TestDriver::new(&totals_of_runs()).unwrap();
    for (key, at, size) in [(1, 0, 1), (2, 1, 2), (1, 9, 4), (1, 12, 0), (1, 19, 8), (2, 40, 1)] {
        driver.send("in", &key, &Beat { at, size }).unwrap();
    }
    assert_eq!(driver.read("out").unwrap(), [(2, Some(2_i64)), (1, Some(5)), (1, Some(8))]);
    let reasons = driver.query::<String>(REASONS).unwrap();
    assert!(!reasons.is_empty() && reasons.iter().all(|why| why.ends_with("an empty beat")));
}

#[test]
fn state_and_timers_survive_a_restart_on_other_workers() {
    let (topology, directory) = (totals_of_runs(), tempfile::tempdir().unwrap());
    let start = |workers| {
        topology.start(Config::new("runs").workers(workers).data_dir(directory.path())).unwrap()
    };
    for (workers, at) in [(1, 0), (3, 5)] {
        let app = start(workers);
        (0..4).for_each(|key| app.send("in", &key, &Beat { at, size: key.into() }).unwrap());
        app.close().unwrap();
    }
    let app = start(2);
    app.send("in", &9, &Beat { at: 15, size: 1 }).unwrap();
    let all = app.view::<i32, Vec<i64>>("all").unwrap().range(..).unwrap();
    assert_eq!(all, [(1, vec![2]), (2, vec![4]), (3, vec![6])]);
}

/// Each record asks for so many ticks, a period apart.
fn ticks(period: i64) -> Topology {
    let topology = Topology::new();
    let ticks = topology.stream::<i32, i32>("in").process(move |_, event, key| {
        let (left, now) = match event {
            Event::Record(count) => (count, key.now()),
            Event::Timer(Timer::Clock(at) | Timer::Watermark(at)) => {
                let left = key.state.take().unwrap();
                key.emit(left);
                (left - 1, at)
            }
        };
        if left > 0 {
            key.state = Some(left);
            key.set_timer(Timer::Clock(now + period));
        }
    });
    ticks.to("out");
    ticks.group_by_key().count().name("ticks");
    topology
}

#[test]
fn clock_timers_follow_the_clock() {
    let mut driver = TestDriver::new(&ticks(1000)).unwrap();
    driver.send("in", &1, &3).unwrap();
    for (millis, expected) in [(999, &[][..]), (1, &[3]), (5000, &[2, 1]), (5000, &[])] {
        driver.advance_clock(Duration::from_millis(millis)).unwrap();
        let expected = Vec::from_iter(expected.iter().map(|&left| (1, Some(left))));
        assert_eq!(driver.read::<i32, i32>("out").unwrap(), expected);
    }
}

#[test]
fn a_clock_timer_wakes_a_restarted_application() {
    let (topology, directory) = (ticks(1000), tempfile::tempdir().unwrap());
    let start = || topology.start(Config::new("ticks").data_dir(directory.path())).unwrap();
    let app = start();
    app.send("in", &1, &2).unwrap();
    app.close().unwrap();
    let mut counts = start().view::<i32, i64>("ticks").unwrap().subscribe().unwrap();
    assert!(counts.any(|change| change.unwrap() == (1, Some(2))));
}

#[test]
fn timers_that_never_end_are_dropped() {
    let topology = Topology::new();
    let numbers = topology.stream::<i32, i32>("in");
    let echoes = numbers.process(|_, event, key: &mut Keyed<(), i32>| match event {
        Event::Record(n @ 1..) => key.emit(n),
        _ => key.set_timer(Timer::Clock(0)),
    });
    echoes.to("out");
    let mut driver = TestDriver::new(&topology).unwrap();
    for n in [0, 1] {
        driver.send("in", &1, &n).unwrap();
    }
    assert_eq!(driver.read("out").unwrap(), [(1, Some(1))]);
    let reasons = driver.query::<String>(REASONS).unwrap();
    assert!(reasons.len() == 1 && reasons[0].contains("100000 times in a row"), "{reasons:?}");
}
