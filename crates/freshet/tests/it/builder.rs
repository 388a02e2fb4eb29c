use std::collections::BTreeMap;

use freshet::{Config, TestDriver, Topology, functions};
use serde::{Deserialize, Serialize};

pub const REASONS: &str = "SELECT reason FROM KSQL_PROCESSING_LOG";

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

    #[derive(Serialize, Deserialize)]
    struct Renamed {
        #[serde(alias = "old")]
        new: i32,
    }
    let topology = Topology::new();
    topology.stream::<i32, Vec<Renamed>>("in");
    let error = TestDriver::new(&topology).err().unwrap().to_string();
    assert!(error.ends_with("has an alias"), "{error}");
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

#[test]
fn a_changed_type_is_noticed() {
    let directory = tempfile::tempdir().unwrap();
    let config = || Config::new("retyped").workers(1).data_dir(directory.path());
    let (narrow, wide) = (Topology::new(), Topology::new());
    narrow.stream::<i32, i32>("in").group_by_key().aggregate(|| 0, i32::max, i32::max).name("t");
    let add = |most: i64, n: i32| most.max(n.into());
    wide.stream::<i32, i32>("in").group_by_key().aggregate(|| 0, add, i64::max).name("t");
    narrow.start(config()).unwrap().close().unwrap();
    let error = wide.start(config()).err().unwrap().to_string();
    assert!(error.contains("made by another topology"), "{error}");
}

#[test]
fn a_struct_passes_filters_and_new_keys_as_its_columns() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Reading {
        age: std::time::Duration,
        level: i32,
        unit: Option<String>,
    }
    let topology = Topology::new();
    let high = topology.stream::<(), Reading>("in").filter(|(), reading| reading.level > 1);
    let keyed = high.select_key(|(), reading| reading.level % 2);
    keyed.to("out");
    let levels = keyed.group_by_key().unordered();
    levels.aggregate(|| 0, |sum, reading| sum + reading.level, |a, b| a + b).name("sums");
    let mut driver = TestDriver::new(&topology).unwrap();
    let reading =
        |level| Reading { age: std::time::Duration::from_millis(1500), level, unit: None };
    for level in 1..5 {
        driver.send("in", &(), &reading(level)).unwrap();
    }
    assert_eq!(driver.read("out").unwrap(), [2, 3, 4].map(|n| (n % 2, Some(reading(n)))));
    assert_eq!(driver.view::<i32, i32>("sums").unwrap().range(..).unwrap(), [(0, 6), (1, 3)]);
    assert!(!driver.describe().unwrap().contains("STRUCT("));
}

#[test]
fn a_chain_of_steps_has_a_limit() {
    let chain = |maps| {
        let topology = Topology::new();
        let first = topology.stream::<i32, i32>("in");
        (0..maps).fold(first, |stream, _| stream.map(|key, n| (key, n + 1))).to("out");
        TestDriver::new(&topology)
    };
    let mut driver = chain(45).unwrap();
    driver.send("in", &1, &0).unwrap();
    assert_eq!(driver.read("out").unwrap(), [(1, Some(45))]);
    assert!(driver.describe().unwrap().contains("MAP_46("));
    let nested = format!("SELECT {}1{}", "ABS(".repeat(200), ")".repeat(200));
    assert_eq!(driver.query::<i32>(&nested).unwrap(), [1]);
    let error = chain(50).err().unwrap().to_string();
    assert!(error.contains("500 levels deep") && error.len() < 500, "{error}");
}
