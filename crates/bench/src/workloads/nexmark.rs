//! Nexmark: an auction site's people, auctions and bids, and the queries in `nexmark.sql`.
//!
//! There is an event each millisecond, in order, so no two bids tie in time. Of every fifty, the
//! first is a person, the next three are auctions, and the rest are bids.

use std::ops::Range;

use fastrand::Rng;
use freshet_data::Type;
use freshet_plan::Kind;

use super::shop::{START, pick};
use super::{Workload, named_queries, scaled};
use crate::dataset::Dataset;

const ROUND: u64 = 50;
/// The places that each kind of event has in a round.
const PEOPLE: Range<u64> = 0..1;
const AUCTIONS: Range<u64> = 1..4;
const BIDS: Range<u64> = 4..ROUND;

/// Bids go to the latest auctions, and come from the latest people.
const OPEN_AUCTIONS: u64 = 100;
const ACTIVE_PEOPLE: u64 = 1000;
/// One in so many auctions or people is, while it is the latest such, far busier than the rest.
const HOT_EVERY: u64 = 100;

pub fn all(scale: f64) -> Vec<Workload> {
    let rounds = scaled(5_000_000, scale).div_ceil(ROUND);
    let workload = |(name, query): (&'static str, &str)| {
        let (kind, inputs) = match name {
            "q0" | "q1" | "q2" | "q10" | "q14" | "q21" | "q22" => {
                (Kind::Stream, vec![bids(rounds)])
            }
            "q13" => (Kind::Stream, vec![bids(rounds), side_input()]),
            "q3" | "q8" => (Kind::Table, vec![people(rounds), auctions(rounds)]),
            "q4" | "q6" | "q9" | "q20" => (Kind::Table, vec![auctions(rounds), bids(rounds)]),
            _ => (Kind::Table, vec![bids(rounds)]),
        };
        Workload { name, inputs, kind, query: query.to_owned() }
    };
    named_queries(include_str!("nexmark.sql")).map(workload).collect()
}

fn people(rounds: u64) -> Dataset {
    let columns = [
        ("id", Type::BigInt),
        ("name", Type::String),
        ("email", Type::String),
        ("credit_card", Type::String),
        ("city", Type::String),
        ("state", Type::String),
        ("ts", Type::Timestamp),
        ("extra", Type::String),
    ];
    let rows = rounds * count(PEOPLE);
    let dataset = Dataset::new("person", Kind::Stream, rows, &columns, |index, rng, row| {
        let time = time(index, PEOPLE);
        row.int(index as i64);
        row.str(&format!("{} {}", letters(4..8, rng), letters(4..9, rng)));
        row.str(&format!("{}@{}.example", letters(3..8, rng), letters(3..6, rng)));
        row.str(&format!("{:016}", rng.u64(..10_u64.pow(16))));
        row.str(pick(&["Phoenix", "Fresno", "Boise", "Salem", "Tacoma", "Laramie"], rng));
        row.str(pick(&["AZ", "CA", "ID", "OR", "WA", "WY"], rng));
        row.int(time);
        row.str(&letters(100..160, rng));
        time
    });
    dataset.timed()
}

fn auctions(rounds: u64) -> Dataset {
    let columns = [
        ("id", Type::BigInt),
        ("item", Type::String),
        ("description", Type::String),
        ("initial_bid", Type::BigInt),
        ("reserve", Type::BigInt),
        ("ts", Type::Timestamp),
        ("expires", Type::Timestamp),
        ("seller", Type::BigInt),
        ("category", Type::BigInt),
        ("extra", Type::String),
    ];
    let rows = rounds * count(AUCTIONS);
    let dataset = Dataset::new("auction", Kind::Stream, rows, &columns, |index, rng, row| {
        let (time, initial_bid) = (time(index, AUCTIONS), price(rng));
        let mean_length = OPEN_AUCTIONS * ROUND / count(AUCTIONS);
        row.int(index as i64);
        row.str(&letters(3..20, rng));
        row.str(&letters(3..100, rng));
        row.int(initial_bid);
        row.int(initial_bid + price(rng));
        row.int(time);
        row.int(time + rng.u64(1..2 * mean_length) as i64);
        row.int(recent(index / count(AUCTIONS), ACTIVE_PEOPLE, 0.75, rng));
        row.int(rng.i64(10..15));
        row.str(&letters(310..470, rng));
        time
    });
    dataset.timed()
}

fn bids(rounds: u64) -> Dataset {
    let columns = [
        ("auction", Type::BigInt),
        ("bidder", Type::BigInt),
        ("price", Type::BigInt),
        ("channel", Type::String),
        ("url", Type::String),
        ("ts", Type::Timestamp),
        ("extra", Type::String),
    ];
    let rows = rounds * count(BIDS);
    let dataset = Dataset::new("bid", Kind::Stream, rows, &columns, |index, rng, row| {
        let (time, round) = (time(index, BIDS), index / count(BIDS));
        row.int(recent((round + 1) * count(AUCTIONS) - 1, OPEN_AUCTIONS, 0.5, rng));
        row.int(recent(round, ACTIVE_PEOPLE, 0.75, rng));
        row.int(price(rng));
        let directories = [(); 3].map(|()| letters(3..6, rng)).join("/");
        let mut url = format!("https://auctions.example/{directories}/item.htm?query=1");
        if rng.bool() {
            row.str(pick(&["Apple", "Google", "Facebook", "Baidu"], rng));
        } else {
            let channel = rng.u32(..10_000);
            row.str(&format!("channel-{channel}"));
            if channel % 10 != 0 {
                url += &format!("&channel_id={channel}");
            }
        }
        row.str(&url);
        row.int(time);
        row.str(&letters(54..82, rng));
        time
    });
    dataset.timed()
}

fn side_input() -> Dataset {
    let columns = [("id", Type::BigInt), ("label", Type::String)];
    Dataset::new("side_input", Kind::Table, 10_000, &columns, |index, _, row| {
        row.int(index as i64);
        row.str(&index.to_string());
        START - 1
    })
}

fn count(places: Range<u64>) -> u64 {
    places.end - places.start
}

/// Of the event with this index among those of its kind.
fn time(index: u64, places: Range<u64>) -> i64 {
    let (first, count) = (places.start, count(places));
    START + (index / count * ROUND + first + index % count) as i64
}

/// The hot id, or any of the last `among` up to `latest`.
fn recent(latest: u64, among: u64, hot_share: f64, rng: &mut Rng) -> i64 {
    let back =
        if rng.f64() < hot_share { latest % HOT_EVERY } else { rng.u64(..among.min(latest + 1)) };
    (latest - back) as i64
}

/// In cents, spread evenly over six orders of magnitude.
fn price(rng: &mut Rng) -> i64 {
    (10_f64.powf(rng.f64() * 6.0) * 100.0) as i64
}

fn letters(lengths: Range<usize>, rng: &mut Rng) -> String {
    (0..rng.usize(lengths)).map(|_| rng.lowercase()).collect()
}
