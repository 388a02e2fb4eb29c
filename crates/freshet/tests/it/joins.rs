use std::time::Duration;

use freshet::{JoinWindow, TestDriver, Topology, Window, Windowed};
use serde::{Deserialize, Serialize};

#[test]
fn streams_join_within_their_window() {
    let topology = Topology::new();
    let (left, right) = (topology.stream::<i32, i32>("l"), topology.stream::<i32, i32>("r"));
    let window = JoinWindow { within: Duration::from_millis(10), grace: Duration::ZERO };
    left.join(&right, window, |a, b| a + b).to("inner");
    left.left_join(&right, window, |a, b| a + b.unwrap_or(0)).to("left");
    left.outer_join(&right, window, |a, b| a.unwrap_or(0) - b.unwrap_or(0)).to("outer");
    let mut driver = TestDriver::new(&topology).unwrap();
    for (topic, key, time) in [("l", 1, 0), ("l", 2, 0), ("r", 1, 5), ("r", 2, 50), ("l", 3, 50)] {
        driver.send_at(topic, &key, &10, time).unwrap();
    }
    assert_eq!(driver.read("inner").unwrap(), [(1, Some(20))]);
    assert_eq!(driver.read("left").unwrap(), [(1, Some(20)), (2, Some(10))]);
    driver.send_at("l", &4, &10, 100).unwrap();
    driver.send_at("r", &5, &10, 100).unwrap();
    let mut outer = driver.read::<i32, i32>("outer").unwrap();
    outer.sort();
    assert_eq!(outer, [(1, Some(0)), (2, Some(-10)), (2, Some(10)), (3, Some(10))]);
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

#[derive(Clone, Serialize, Deserialize)]
struct Pet {
    name: String,
    owner: Option<i32>,
}

#[derive(Serialize, Deserialize)]
struct Owner {
    city: String,
}

#[test]
fn an_outer_join_of_tables_has_the_keys_of_both() {
    let topology = Topology::new();
    let owners = topology.table::<i32, Owner>("owners").filter(|_, _| true);
    let pets = topology.table::<i32, Pet>("pets").group_by(|_, pet| pet.owner.unwrap()).count();
    let both =
        owners.outer_join(&pets, |owner, pets| format!("{:?} {pets:?}", owner.map(|o| o.city)));
    both.name("both").to("out");
    let mut driver = TestDriver::new(&topology).unwrap();
    driver.send("pets", &7, &Pet { name: "Rex".into(), owner: Some(1) }).unwrap();
    driver.send("owners", &1, &Owner { city: "Oslo".into() }).unwrap();
    driver.delete("pets", &7).unwrap();
    let view = driver.view::<i32, String>("both").unwrap();
    assert_eq!(view.get(&1).unwrap().unwrap(), r#"Some("Oslo") None"#);
    driver.delete("owners", &1).unwrap();
    let changes =
        [Some("None Some(1)"), Some(r#"Some("Oslo") Some(1)"#), Some(r#"Some("Oslo") None"#), None];
    assert_eq!(driver.read("out").unwrap(), changes.map(|value| (1, value.map(String::from))));
}

#[test]
fn windowed_tables_join_window_by_window() {
    let topology = Topology::new();
    let counts = |topic| {
        let records = topology.stream::<i32, i32>(topic).group_by_key();
        records.windowed_by(Window::tumbling(Duration::from_millis(10))).count()
    };
    let (left, right) = (counts("l"), counts("r"));
    left.outer_join(&right, |a, b| a.unwrap_or(0) - b.unwrap_or(0)).name("outer");
    left.join(&right, |a, b| a - b).name("inner");
    let driver = TestDriver::new(&topology).unwrap();
    for (topic, time) in [("l", 1), ("l", 2), ("r", 3), ("r", 13)] {
        driver.send_at(topic, &1, &0, time).unwrap();
    }
    let windows =
        |name| driver.view::<Windowed<i32>, i64>(name).unwrap().windows(&1, 0..99).unwrap();
    let window = |start| Windowed { key: 1, start, end: start + 10 };
    assert_eq!(windows("outer"), [(window(0), 1), (window(10), -1)]);
    assert_eq!(windows("inner"), [(window(0), 1)]);
}

#[test]
fn a_foreign_key_join_follows_both_sides() {
    let topology = Topology::new();
    let (pets, owners) = (topology.table::<String, Pet>("pets"), topology.table("owners"));
    pets.join_by::<i32, Owner, _, _>(&owners, |pet| pet.owner, |_, owner| owner.city).to("cities");
    pets.left_join_by(&owners, |pet| pet.owner.unwrap_or(0), |_, owner| owner.is_some())
        .name("owned");
    let mut driver = TestDriver::new(&topology).unwrap();
    let rex = || "rex".to_owned();
    let pet = |owner| Pet { name: "Rex".into(), owner };
    driver.send("pets", &rex(), &pet(Some(1))).unwrap();
    for (owner, city) in [(1, "Oslo"), (2, "Rome"), (1, "Bern")] {
        driver.send("owners", &owner, &Owner { city: city.into() }).unwrap();
    }
    driver.send("pets", &rex(), &pet(Some(2))).unwrap();
    let owned = driver.view::<String, bool>("owned").unwrap();
    assert_eq!(owned.get(&rex()).unwrap(), Some(true));
    driver.send("pets", &rex(), &pet(None)).unwrap();
    assert_eq!(owned.get(&rex()).unwrap(), Some(false));
    let cities = [Some("Oslo"), Some("Bern"), Some("Rome"), None];
    assert_eq!(driver.read("cities").unwrap(), cities.map(|city| (rex(), city.map(String::from))));
}
