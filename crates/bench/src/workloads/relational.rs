//! Queries that take no account of time, in SQL that a batch engine also runs.

use freshet_plan::Kind;

use super::{Workload, scaled, shop};
use crate::dataset::Dataset;

pub fn all(scale: f64) -> Vec<Workload> {
    vec![filter(scaled(15_000_000, scale)), few_keys(scale), many_keys(scale), join(scale)]
}

pub fn filter(events: u64) -> Workload {
    Workload {
        name: "filter",
        inputs: vec![shop::orders(events, 1000)],
        kind: Kind::Stream,
        query: "SELECT customer, id, product, quantity * price AS amount FROM orders \
                WHERE status = 'paid'"
            .into(),
    }
}

fn few_keys(scale: f64) -> Workload {
    sum("sum-1k", scaled(15_000_000, scale), 1000)
}

fn many_keys(scale: f64) -> Workload {
    sum("sum-2m", scaled(2_500_000, scale), scaled(2_000_000, scale))
}

pub fn sum(name: &'static str, events: u64, keys: u64) -> Workload {
    Workload {
        name,
        inputs: vec![shop::orders(events, keys)],
        kind: Kind::Table,
        query: "SELECT customer, SUM(price) AS total FROM orders GROUP BY customer".into(),
    }
}

pub fn join(scale: f64) -> Workload {
    let rows = scaled(1_000_000, scale);
    join_of(shop::customers(rows), shop::accounts(rows))
}

pub fn join_of(customers: Dataset, accounts: Dataset) -> Workload {
    Workload {
        name: "table-join",
        inputs: vec![customers, accounts],
        kind: Kind::Table,
        query: "SELECT c.id AS id, c.name AS name, c.city AS city, a.balance AS balance \
                FROM customers c JOIN accounts a ON c.id = a.id"
            .into(),
    }
}
