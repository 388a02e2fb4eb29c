//! The library on a real broker.

use std::collections::BTreeMap;

use freshet::{Event, Keyed, Topic, Topology};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::client::Broker;

#[derive(Serialize, Deserialize)]
struct Order {
    shop: String,
    amount: i64,
}

#[test]
fn an_application_goes_on_where_it_stopped_with_no_directory() {
    let Some(broker) = Broker::find() else { return };
    broker.create("orders", 3);
    let topology = Topology::new();
    let output = |name| Topic::new(&broker.topic(name)).partitions(2);
    let orders = topology.stream::<(), Order>(&*broker.topic("orders"));
    let amounts = orders.map(|(), order| (order.shop, 12 / order.amount));
    let totals = amounts.group_by_key().reduce(|a, b| a + b);
    totals.name("totals").to(output("totals"));
    totals.to_stream().group_by(|_, _| true).count().name("changes");
    let numbered = amounts.process(|_, _: Event<i64>, key: &mut Keyed<i64, i64>| {
        let number = key.state.unwrap_or(0) + 1;
        key.state = Some(number);
        key.emit(number);
    });
    numbered.to(output("numbers"));

    for round in 1..=2_i64 {
        let order =
            |n: i32| (n % 3, json!({"shop": (["a", "b"][n as usize % 2]), "amount": n % 5}));
        broker.send("orders", (0..10).map(order));
        let app = topology.start(broker.application().workers(round as usize)).unwrap();
        app.catch_up().unwrap();
        let totals = app.view::<String, i64>("totals").unwrap().range(..).unwrap();
        assert_eq!(totals, [("a".into(), 25 * round), ("b".into(), 25 * round)]);
        assert!(app.view::<bool, i64>("changes").unwrap().get(&true).unwrap() >= Some(2 * round));
        app.close().unwrap();
    }
    let totals = BTreeMap::from_iter(broker.consume("totals"));
    assert_eq!(totals, [(b"a".to_vec(), json!(50)), (b"b".to_vec(), json!(50))].into());
    let numbers = broker.consume("numbers").into_iter().filter(|(shop, _)| shop == b"a");
    assert!(numbers.map(|(_, number)| number).eq((1..=8).map(|n| json!(n))));
}
