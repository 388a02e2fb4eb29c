//! A shop's orders, payments, customers and accounts. Each stream has an event a millisecond.

use std::ops::Range;

use anyhow::Result;
use fastrand::Rng;
use freshet_data::{Datum, Type};
use freshet_plan::Kind;

use crate::dataset::Dataset;

/// 2026-01-01T00:00Z, when streams begin. Tables were written before.
pub const START: i64 = 1_767_225_600_000;
/// About how long an order is, as a line of JSON.
pub const ORDER_BYTES: f64 = 130.0;

const PRODUCTS: [&str; 8] =
    ["kettle", "green tea", "mug", "teapot", "coffee grinder", "tray", "milk jug", "sugar bowl"];
const CITIES: [&str; 6] = ["Seoul", "Lisbon", "Nairobi", "Buenos Aires", "Toronto", "Melbourne"];
const STATUSES: [&str; 4] = ["paid", "paid", "pending", "cancelled"];

/// Every customer orders once, and then they order at random. Half the orders are paid.
pub fn orders(rows: u64, customers: u64) -> Dataset {
    let columns = [
        ("customer", Type::BigInt),
        ("id", Type::BigInt),
        ("product", Type::String),
        ("city", Type::String),
        ("status", Type::String),
        ("quantity", Type::Int),
        ("price", Type::BigInt),
        ("ts", Type::BigInt),
    ];
    Dataset::new("orders", Kind::Stream, rows, &columns, move |index, rng, row| {
        let time = event_time(index, rng);
        let first = index < customers;
        row.int(if first { scatter(index, customers) } else { rng.u64(..customers) as i64 });
        row.int(index as i64);
        row.str(pick(&PRODUCTS, rng));
        row.str(pick(&CITIES, rng));
        row.str(pick(&STATUSES, rng));
        row.int(rng.i64(1..10));
        row.int(price(rng));
        row.int(time);
        time
    })
}

/// How many of these [`orders`] are paid.
pub fn count_paid(orders: &Dataset) -> Result<usize> {
    let mut count = 0;
    orders.visit(u64::MAX, |row, _| {
        count += usize::from(matches!(row[4], Datum::Str("paid")));
        Ok(())
    })?;
    Ok(count)
}

pub fn invoices(rows: u64) -> Dataset {
    amounts("invoices", rows, |index, _| index)
}

/// Each is for an invoice of the last 12 seconds.
pub fn payments(rows: u64) -> Dataset {
    amounts("payments", rows, |index, rng| index - rng.u64(..=index.min(12_000)))
}

/// Narrow rows, for runs that are long.
pub fn sales(rows: u64, tills: u64) -> Dataset {
    amounts("sales", rows, move |_, rng| rng.u64(..tills))
}

/// Nine in ten are by the same twentieth of the customers.
pub fn visits(rows: u64, customers: u64) -> Dataset {
    amounts("visits", rows, move |_, rng| {
        let (regulars, is_regular) = (customers.div_ceil(20), rng.u8(..10) < 9);
        rng.u64(if is_regular { 0..regulars } else { regulars.min(customers - 1)..customers })
    })
}

fn amounts(name: &'static str, rows: u64, id: impl Fn(u64, &mut Rng) -> u64 + 'static) -> Dataset {
    let columns = [("id", Type::BigInt), ("price", Type::BigInt), ("ts", Type::BigInt)];
    let dataset = Dataset::new(name, Kind::Stream, rows, &columns, move |index, rng, row| {
        let time = event_time(index, rng);
        row.int(id(index, rng) as i64);
        row.int(price(rng));
        row.int(time);
        time
    });
    dataset.timed()
}

pub fn customers(rows: u64) -> Dataset {
    customers_with_names(rows, 8..20)
}

pub fn customers_with_names(rows: u64, letters: Range<usize>) -> Dataset {
    let columns = [("id", Type::BigInt), ("name", Type::String), ("city", Type::String)];
    Dataset::new("customers", Kind::Table, rows, &columns, move |index, rng, row| {
        row.int(index as i64);
        row.str(&(0..rng.usize(letters.clone())).map(|_| rng.lowercase()).collect::<String>());
        row.str(pick(&CITIES, rng));
        START - 1
    })
}

/// One for each of as many customers, in another order.
pub fn accounts(rows: u64) -> Dataset {
    accounts_of(rows, move |index| scatter(index, rows))
}

pub fn accounts_of(rows: u64, customer: impl Fn(u64) -> i64 + 'static) -> Dataset {
    let columns = [("id", Type::BigInt), ("balance", Type::BigInt), ("opened", Type::BigInt)];
    Dataset::new("accounts", Kind::Table, rows, &columns, move |index, rng, row| {
        row.int(customer(index));
        row.int(price(rng));
        row.int(START - rng.i64(1..100_000_000_000));
        START - 1
    })
}

/// Less than a second out of order.
fn event_time(index: u64, rng: &mut Rng) -> i64 {
    START + index as i64 + rng.i64(0..900)
}

fn price(rng: &mut Rng) -> i64 {
    rng.i64(100..100_000)
}

pub fn pick(choices: &[&'static str], rng: &mut Rng) -> &'static str {
    choices[rng.usize(..choices.len())]
}

/// A permutation of `0..count`, because the stride is a greater prime.
fn scatter(index: u64, count: u64) -> i64 {
    const STRIDE: u64 = 2_654_435_761;
    (index * STRIDE % count) as i64
}
