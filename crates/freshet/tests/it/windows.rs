use std::ops::Range;
use std::time::Duration;

use freshet::{
    Config, Every, Pane, TestDriver, Timing, Topology, Trigger, Window, Windowed, Windows,
};

use crate::builder::REASONS;

#[test]
fn sessions_merge_their_states() {
    let topology = Topology::new();
    let sessions = topology.stream::<i32, i32>("in").group_by_key();
    sessions
        .windowed_by(Window::session(Duration::from_millis(10)))
        .reduce(|a, b| a + b)
        .name("sums");
    let driver = TestDriver::new(&topology).unwrap();
    for time in [1, 20, 10] {
        driver.send_at("in", &1, &(time as i32), time).unwrap();
    }
    let sums = driver.view::<Windowed<i32>, i32>("sums").unwrap().range(..).unwrap();
    assert_eq!(sums, [(Windowed { key: 1, start: 1, end: 20 }, 31)]);
}

#[test]
fn a_trigger_shows_early_and_late_panes() {
    let topology = Topology::new();
    let window = Window::tumbling(Duration::from_millis(10));
    let trigger = Trigger {
        early: Some(Every::Records(2)),
        late: Some(Every::Records(1)),
        discarding: false,
    };
    let numbers = topology.stream::<i32, i32>("in").group_by_key();
    numbers.panes(&window, trigger, || 0, |a, b| a + b, |a, b| a + b).to("panes");
    let mut driver = TestDriver::new(&topology).unwrap();
    for time in [1, 2, 3, 15, 4] {
        driver.send_at("in", &1, &(time as i32), time).unwrap();
    }
    let pane = |timing, index, value| (1, Some(Pane { start: 0, end: 10, timing, index, value }));
    let expected =
        [pane(Timing::Early, 0, 3), pane(Timing::OnTime, 1, 6), pane(Timing::Late, 2, 10)];
    assert_eq!(driver.read("panes").unwrap(), expected);
}

/// A record lists its windows as their starts and ends in turn.
struct Listed {
    merges: bool,
}

impl Windows<Vec<i64>> for Listed {
    fn longest(&self) -> Duration {
        Duration::from_millis(100)
    }

    fn assign(&self, _: i64, bounds: &Vec<i64>) -> Vec<Range<i64>> {
        bounds.chunks(2).map(|pair| pair[0]..pair[1]).collect()
    }

    fn merges(&self, _: &Range<i64>, _: &Range<i64>) -> bool {
        self.merges
    }
}

#[test]
fn custom_windows_count_a_record_once_and_set_bad_ones_aside() {
    let topology = Topology::new();
    for (name, merges) in [("apart", false), ("merged", true)] {
        let window = Window::custom(Listed { merges }).grace(Duration::from_millis(50));
        topology
            .stream::<i32, Vec<i64>>("in")
            .group_by_key()
            .windowed_by(window)
            .count()
            .name(name);
    }
    let driver = TestDriver::new(&topology).unwrap();
    let records: [(i64, &[i64]); 9] = [
        (5, &[0, 10, 5, 20, 0, 10]),
        (35, &[30, 40]),
        (6, &[0, 10]),
        (25, &[20, 30]),
        (7, &[]),
        (7, &[8, 9]),
        (7, &[0, 101]),
        (200, &[200, 201]),
        (8, &[0, 10]),
    ];
    for (time, bounds) in records {
        driver.send_at("in", &1, &bounds.to_vec(), time).unwrap();
    }
    let counts = |name| -> Vec<_> {
        let all = driver.view::<Windowed<i32>, i64>(name).unwrap().windows(&1, 0..100).unwrap();
        all.into_iter().map(|(window, count)| (window.start..window.end, count)).collect()
    };
    assert_eq!(counts("apart"), [(0..10, 2), (5..20, 1), (20..30, 1), (30..40, 1)]);
    assert_eq!(counts("merged"), [(0..40, 4)]);
    let reasons = driver.query::<String>(REASONS).unwrap();
    for part in ["8..9 must hold the row's time, 7", "0..101", "had closed its window"] {
        assert_eq!(reasons.iter().filter(|why| why.contains(part)).count(), 2, "{reasons:?}");
    }
}

#[test]
fn custom_windows_merge_across_a_restart() {
    let (topology, directory) = (Topology::new(), tempfile::tempdir().unwrap());
    let records = topology.stream::<i32, i64>("in").map_values(|_| ());
    struct Hours;
    impl Windows<()> for Hours {
        fn longest(&self) -> Duration {
            Duration::from_hours(1)
        }

        fn assign(&self, start: i64, (): &()) -> Vec<Range<i64>> {
            vec![Range { start, end: start + 3_600_000 }]
        }

        fn merges(&self, _: &Range<i64>, _: &Range<i64>) -> bool {
            true
        }
    }
    records.group_by_key().windowed_by(Window::custom(Hours)).count().name("counts");
    for workers in [1, 3] {
        let config = Config::new("merging").workers(workers).data_dir(directory.path());
        let app = topology.start(config).unwrap();
        app.send("in", &1, &0_i64).unwrap();
        let counts = app.query::<usize>("SELECT ROWVAL FROM counts").unwrap();
        assert_eq!(counts, [workers.min(2)]);
        app.close().unwrap();
    }
}
