//! Windows and stream joins. The grace exceeds the inputs' disorder, so no row is late.

use freshet_plan::Kind;

use super::{Workload, scaled, shop};

pub const TUMBLING: &str = "TUMBLING (SIZE 1 MINUTE";
pub const HOPPING: &str = "HOPPING (SIZE 1 MINUTE, ADVANCE BY 10 SECONDS";
pub const SESSION: &str = "SESSION (10 SECONDS";

pub fn all(scale: f64) -> Vec<Workload> {
    vec![
        windows("tumbling", TUMBLING, scaled(10_000_000, scale), 1000),
        windows("hopping", HOPPING, scaled(2_000_000, scale), 1000),
        // A customer orders every 5 seconds on average, so a session has about 7 orders.
        windows("session", SESSION, scaled(1_500_000, scale), 5000),
        stream_join(scaled(2_000_000, scale)),
        stream_table_join(scale),
    ]
}

fn windows(name: &'static str, window: &str, events: u64, keys: u64) -> Workload {
    Workload {
        name,
        inputs: vec![shop::orders(events, keys).timed()],
        kind: Kind::Table,
        query: format!(
            "SELECT customer, SUM(price) AS total FROM orders \
             WINDOW {window}, GRACE PERIOD 5 SECONDS) GROUP BY customer"
        ),
    }
}

/// About five payments in six come soon enough to match.
pub fn stream_join(events: u64) -> Workload {
    let rows = events.div_ceil(2);
    Workload {
        name: "stream-join",
        inputs: vec![shop::invoices(rows), shop::payments(rows)],
        kind: Kind::Stream,
        query: "SELECT i.id AS id, i.price AS billed, p.price AS paid FROM invoices i \
                JOIN payments p WITHIN 10 SECONDS GRACE PERIOD 5 SECONDS ON i.id = p.id"
            .into(),
    }
}

fn stream_table_join(scale: f64) -> Workload {
    let customers = scaled(100_000, scale);
    let orders = shop::orders(scaled(6_000_000, scale), customers).timed();
    Workload {
        name: "stream-table-join",
        inputs: vec![orders, shop::customers(customers)],
        kind: Kind::Stream,
        query: "SELECT o.customer AS customer, o.price AS price, c.name AS name, c.city AS city \
                FROM orders o JOIN customers c ON o.customer = c.id"
            .into(),
    }
}
