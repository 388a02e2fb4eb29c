//! The examples' topologies, without the broker that their `main` functions connect to.
#![expect(dead_code, reason = "each example has a `main`")]

#[path = "../../examples/custom_window.rs"]
mod custom_window;
#[path = "../../examples/enrich_orders.rs"]
mod enrich_orders;
#[path = "../../examples/filter_orders.rs"]
mod filter_orders;
#[path = "../../examples/orders_per_minute.rs"]
mod orders_per_minute;
#[path = "../../examples/serve_counts.rs"]
mod serve_counts;

use std::io::{Read, Write};
use std::net::TcpStream;

use freshet::{Config, TestDriver, Windowed};

#[test]
fn large_orders_are_copied() {
    use filter_orders::{Order, topology};
    let mut driver = TestDriver::new(&topology()).unwrap();
    let order = |amount| Order { item: "tea".into(), amount };
    for amount in [99, 100] {
        driver.send("orders", &format!("k{amount}"), &order(amount)).unwrap();
    }
    assert_eq!(driver.read("large-orders").unwrap(), [("k100".to_owned(), Some(order(100)))]);
    assert_eq!(driver.read::<String, Order>("large-orders").unwrap(), []);
    assert!(driver.describe().unwrap().contains("Filter FILTER_2(ROWKEY, item, amount)"));
}

#[test]
fn counts_are_served_over_http() {
    use serve_counts::{Click, answer, topology};
    let app = topology().start(Config::new("serve-counts").workers(2)).unwrap();
    for user in ["ana", "bo", "ana"] {
        app.send("clicks", &(), &Click { user: user.into() }).unwrap();
    }
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let mut client = TcpStream::connect(server.server_addr().to_ip().unwrap()).unwrap();
    client.write_all(b"GET /ana HTTP/1.0\r\n\r\n").unwrap();
    answer(server.recv().unwrap(), &app.view("counts").unwrap()).unwrap();
    let mut reply = String::new();
    client.read_to_string(&mut reply).unwrap();
    assert!(reply.ends_with("\r\n\r\n2"), "{reply}");
}

#[test]
fn a_minute_takes_stragglers_until_its_grace_ends() {
    use orders_per_minute::{Order, topology};
    let (mut driver, shop) = (TestDriver::new(&topology()).unwrap(), "north".to_owned());
    for second in [10, 70, 20, 95, 30] {
        driver.send("orders", &shop, &Order { placed_at: second * 1000 }).unwrap();
    }
    let first = Windowed { key: shop.clone(), start: 0, end: 60_000 };
    assert_eq!(driver.read("orders-per-minute").unwrap(), [(first.clone(), Some(2_i64))]);
    let view = driver.view::<Windowed<String>, i64>("per_minute").unwrap();
    assert_eq!(view.get(&first).unwrap(), Some(2));
    assert_eq!(view.windows(&shop, 0..1).unwrap(), [(first, 2)]);
    assert_eq!(view.windows(&shop, 1..60_000).unwrap(), []);
    assert_eq!(driver.query::<String>("SELECT cause FROM KSQL_PROCESSING_LOG").unwrap(), ["late"]);
}

#[test]
fn orders_get_their_customers_names() {
    use enrich_orders::{Customer, Order, Parcel, topology};
    let mut driver = TestDriver::new(&topology()).unwrap();
    driver.send("customers", &1_i64, &Customer { name: "Ana".into() }).unwrap();
    for customer in [1, 2] {
        driver.send("orders", &(), &Order { customer, item: "tea".into() }).unwrap();
    }
    let parcel =
        |to: Option<&str>| Some(Parcel { item: "tea".into(), recipient: to.map(Into::into) });
    assert_eq!(driver.read("parcels").unwrap(), [(1_i64, parcel(Some("Ana"))), (2, parcel(None))]);
}

#[test]
fn a_long_video_keeps_its_sitting_open() {
    use custom_window::{Play, topology};
    let (mut driver, ana) = (TestDriver::new(&topology()).unwrap(), "ana".to_owned());
    for (minute, minutes) in [(0, 60), (10, 1), (62, 3), (70, 1), (100, 1)] {
        driver.send_at("plays", &ana, &Play { minutes }, minute * 60_000).unwrap();
    }
    let sitting = |start: i64, end: i64| Windowed {
        key: ana.clone(),
        start: start * 60_000,
        end: end * 60_000,
    };
    let expected = [(sitting(0, 70), Some(3_i64)), (sitting(70, 76), Some(1))];
    assert_eq!(driver.read("sittings").unwrap(), expected);
}
