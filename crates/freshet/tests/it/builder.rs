use std::collections::BTreeMap;
use std::time::Duration;

use freshet::{
    Config, Every, JoinWindow, Pane, TestDriver, Timing, Topology, Trigger, Window, Windowed,
    functions,
};
use serde::{Deserialize, Serialize};

const REASONS: &str = "SELECT reason FROM KSQL_PROCESSING_LOG";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Size {
    Small,
    Large,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Line {
    size: Size,
    weight: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Basket {
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    lines: Vec<Line>,
    tags: BTreeMap<String, u8>,
    #[serde(rename = "o`dd ${name}")]
    id: std::num::NonZeroU32,
}

#[test]
fn nested_types_pass_through_closures_and_sql() {
    let topology = Topology::new();
    let baskets = topology.stream::<i32, Basket>("in");
    baskets.map(|key, basket| (key + 1, basket)).to("out");
    baskets.name("baskets");
    topology.sql("CREATE STREAM lines AS SELECT ROWKEY, lines[2]->* FROM baskets;");
    topology.sql_stream::<i32, Line>("lines", "rowkey").map_values(|line| line.size).to("sizes");
    let mut driver = TestDriver::new(&topology).unwrap();
    let lines = [Size::Small, Size::Large].map(|size| Line { size, weight: 0.5 }).to_vec();
    let basket =
        Basket { note: None, lines, tags: [("a".into(), 1)].into(), id: 7.try_into().unwrap() };
    driver.send("in", &1, &basket).unwrap();
    assert_eq!(driver.read("out").unwrap(), [(2, Some(basket))]);
    assert_eq!(driver.read("sizes").unwrap(), [(1, Some(Size::Large))]);
}

#[test]
fn a_type_that_sql_lacks_is_refused() {
    let topology = Topology::new();
    topology.stream::<i32, (i32, i32)>("in");
    let error = TestDriver::new(&topology).err().unwrap().to_string();
    assert!(error.starts_with("(i32, i32) has no SQL type: it holds a tuple"), "{error}");
}

#[test]
fn a_panic_sets_its_record_aside() {
    let topology = Topology::new();
    let numbers = topology.stream::<i32, i32>("in");
    numbers.map_values(|n| 100 / n).to("out");
    numbers.group_by_key().reduce(|a, b| a.checked_add(b).expect("too much")).name("sums");
    let mut driver = TestDriver::new(&topology).unwrap();
    for n in [5, 0, i32::MAX, 2] {
        driver.send("in", &1, &n).unwrap();
    }
    assert_eq!(driver.read("out").unwrap(), [20, 0, 50].map(|n| (1, Some(n))));
    assert_eq!(driver.view::<i32, i32>("sums").unwrap().get(&1).unwrap(), Some(7));
    let reasons = driver.query::<String>(REASONS).unwrap();
    assert!(reasons[0].ends_with("panicked: attempt to divide by zero"), "{reasons:?}");
    assert!(reasons[1].ends_with("panicked: too much"), "{reasons:?}");
}

#[test]
fn branches_merge_and_aggregate_in_order() {
    let topology = Topology::new();
    let words = topology.stream::<(), String>("in").flat_map(|(), line| {
        line.split(' ').map(|word| (word.len() as i32, word.to_owned())).collect::<Vec<_>>()
    });
    let (short, long) = words.branch(|length, _| *length < 2);
    let words = short.merge(&long.map_values(|word| word.to_uppercase()));
    words.group_by_key().aggregate(String::new, |all, word| all + &word, |a, b| a + &b).name("all");
    let app = topology.start(Config::new("words").workers(2)).unwrap();
    app.send("in", &(), &"c bb a ccc".to_owned()).unwrap();
    let view = app.view::<i32, String>("all").unwrap();
    assert_eq!(view.range(..3).unwrap(), [(1, "ca".into()), (2, "BB".into())]);
    let mut changes = view.subscribe().unwrap().map(Result::unwrap);
    assert_eq!(changes.by_ref().take(3).count(), 3);
    app.send("in", &(), &"aa".to_owned()).unwrap();
    assert_eq!(changes.next(), Some((2, Some("BBAA".into()))));
    let mut changes = view.subscribe().unwrap().into_async();
    assert!(pollster::block_on(changes.next()).unwrap().unwrap().1.is_some());
    assert!(app.view::<i32, i32>("all").is_err());
    assert!(topology.start(Config::new("words")).is_err());
}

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

/// The test runs itself again as the second process.
#[test]
fn processes_share_the_work() {
    let topology = Topology::new();
    let numbers = topology.stream::<(), i32>("in").flat_map(|(), n| (0..n).map(|key| (key, 0)));
    let where_added = |_, _| std::process::id();
    numbers.group_by_key().aggregate(|| 0, where_added, u32::max).name("processes");
    let config = |peers: &str, index| {
        Config::new("shared").workers(1).peers(&Vec::from_iter(peers.split(',')), index)
    };
    if let Ok(peers) = std::env::var("FRESHET_TEST_PEERS") {
        return topology.serve(config(&peers, 1)).unwrap();
    }
    let free = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let peers = free.map(|listener| listener.local_addr().unwrap().to_string()).join(",");
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command.arg("processes_share_the_work").env("FRESHET_TEST_PEERS", &peers);
    let mut second = command.stdout(std::process::Stdio::null()).spawn().unwrap();
    let app = topology.start(config(&peers, 0)).unwrap();
    app.send("in", &(), &100).unwrap();
    let ids = app.query::<u32>("SELECT DISTINCT ROWVAL FROM processes").unwrap();
    app.close().unwrap();
    assert!(second.wait().unwrap().success());
    assert!(ids.contains(&second.id()) && ids.contains(&std::process::id()), "{ids:?}");
}

#[test]
fn streams_join_within_their_window() {
    let topology = Topology::new();
    let (left, right) = (topology.stream::<i32, i32>("l"), topology.stream::<i32, i32>("r"));
    let window = JoinWindow { within: Duration::from_millis(10), grace: Duration::ZERO };
    left.join(&right, window, |a, b| a + b).to("inner");
    left.left_join(&right, window, |a, b| a + b.unwrap_or(0)).to("left");
    let mut driver = TestDriver::new(&topology).unwrap();
    for (topic, key, time) in [("l", 1, 0), ("l", 2, 0), ("r", 1, 5), ("r", 2, 50), ("l", 3, 50)] {
        driver.send_at(topic, &key, &10, time).unwrap();
    }
    assert_eq!(driver.read("inner").unwrap(), [(1, Some(20))]);
    assert_eq!(driver.read("left").unwrap(), [(1, Some(20)), (2, Some(10))]);
}

#[test]
fn tables_join_regroup_and_retract() {
    let topology = Topology::new();
    let (stock, prices) =
        (topology.table::<i32, i32>("stock"), topology.table::<i32, i32>("prices"));
    let worth = stock.filter(|_, n| *n > 0).join(&prices, |n, price| n * price);
    worth.to("worth");
    worth.to_stream().to("changes");
    worth.group_by(|_, _| true).reduce(i32::max).map_values(|most| -most).name("most");
    stock.left_join(&prices, |_, price| price.is_some()).name("priced");
    let mut driver = TestDriver::new(&topology).unwrap();
    let sent =
        [("prices", 1, 5), ("prices", 2, 7), ("stock", 1, 1), ("stock", 2, 1), ("stock", 3, 1)];
    for (topic, key, value) in sent.into_iter().chain([("stock", 2, 0)]) {
        driver.send(topic, &key, &value).unwrap();
    }
    assert_eq!(driver.read("worth").unwrap(), [(1, Some(5)), (2, Some(7)), (2, None)]);
    assert_eq!(driver.read("changes").unwrap(), [(1, Some(5)), (2, Some(7))]);
    assert_eq!(driver.view::<bool, i32>("most").unwrap().get(&true).unwrap(), Some(-5));
    assert_eq!(driver.query::<i32>("SELECT ROWKEY FROM priced WHERE NOT ROWVAL").unwrap(), [3]);
}

#[test]
fn closures_are_sql_functions_of_each_kind() {
    functions::scalar("or_else", |(a, b): (Option<i64>, i64)| a.unwrap_or(b)).unwrap();
    functions::table("upto", |(n,): (i64,)| 1..=n).unwrap();
    functions::aggregate(
        "more_than",
        |sum: i64, (n,): (i64,)| sum + n,
        |a, b| a + b,
        |sum| sum + 1,
    )
    .unwrap();
    assert!(functions::scalar("abs", |(n,): (i64,)| n).is_err());
    assert!(functions::scalar("upto", |(n,): (i64,)| n).is_err());
    let driver = TestDriver::new(&Topology::new()).unwrap();
    let sql = "SELECT more_than(n) FROM (SELECT upto(or_else(NULL, 4)) AS n) WHERE n > ";
    assert_eq!(driver.query::<i64>(&format!("{sql} 0")).unwrap(), [11]);
    assert_eq!(driver.query::<i64>(&format!("{sql} 9")).unwrap(), [1]);
    assert!(driver.query::<i64>("SELECT or_else('a', 1)").is_err());
}

#[test]
fn state_survives_a_restart_but_not_another_topology() {
    let directory = tempfile::tempdir().unwrap();
    let config = || Config::new("restarted").workers(1).data_dir(directory.path());
    let (sums, counts) = (Topology::new(), Topology::new());
    sums.stream::<i32, i32>("in").group_by_key().reduce(|a, b| a + b).name("totals");
    counts.stream::<i32, i32>("in").group_by_key().count().name("totals");
    for total in [5, 10] {
        let app = sums.start(config()).unwrap();
        app.send("in", &1, &5).unwrap();
        assert_eq!(app.view::<i32, i32>("totals").unwrap().get(&1).unwrap(), Some(total));
        app.close().unwrap();
        let error = counts.start(config()).err().unwrap().to_string();
        assert!(error.contains("made by another topology"), "{error}");
    }
    sums.stream::<i32, i32>("more").to("copy");
    let app = sums.start(config()).unwrap();
    app.send("in", &1, &5).unwrap();
    assert_eq!(app.view::<i32, i32>("totals").unwrap().get(&1).unwrap(), Some(15));
    app.close().unwrap();

    let shorter = Topology::new();
    shorter.stream::<i32, i32>("in").group_by_key().reduce(|a, b| a + b).name("totals");
    assert!(shorter.start(config()).err().unwrap().to_string().contains("differs at SINK_"));
}
