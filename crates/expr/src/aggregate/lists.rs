//! Aggregates that keep some of their values in an order. A value whose turn matters is saved with
//! its position, so states merge rightly whichever is the older.

use std::cmp::Ordering;
use std::collections::{BTreeMap, VecDeque};

use freshet_data::{Datum, Packer, Position, Type};
use serde::{Deserialize, Serialize};

use super::column::{Aggregate, next_int, parts};
use super::held::Held;
use crate::{Context, Outcome};

type Entry<'a> = (Position, Datum<'a>);

fn save_entries<'a>(
    entries: impl Iterator<Item = Entry<'a>>,
    positioned: bool,
    out: &mut Packer<'_>,
) {
    out.list(|out| {
        for (at, value) in entries {
            out.push(value);
            if positioned {
                let words = [
                    at.high,
                    at.source.into(),
                    at.partition.into(),
                    at.offset as i64,
                    at.sequence.into(),
                ];
                out.extend(words.map(Datum::Int));
            }
        }
    });
}

fn saved_entries(saved: Datum<'_>, positioned: bool) -> impl Iterator<Item = Entry<'_>> {
    let mut saved = parts(saved);
    std::iter::from_fn(move || {
        let value = saved.next()?;
        let mut word = || if positioned { next_int(&mut saved) } else { 0 };
        let (high, source, partition) = (word(), word() as u32, word() as u32);
        Some((
            Position { high, source, partition, offset: word() as u64, sequence: word() as u32 },
            value,
        ))
    })
}

fn borrowed((position, value): &(Position, Held)) -> Entry<'_> {
    (*position, value.datum())
}

fn array<'a>(entries: impl Iterator<Item = Entry<'a>>, cx: &'a Context) -> Outcome<'a> {
    cx.list(|out| {
        out.extend(entries.map(|(_, value)| value));
        Ok(())
    })
}

/// The first `limit` values in the order of their arrival. A retraction takes the last equal one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct CollectList {
    pub(super) limit: usize,
}

impl Aggregate for CollectList {
    type State = Vec<(Position, Held)>;

    fn is_retractable(&self) -> bool {
        true
    }

    fn is_order_sensitive(&self) -> bool {
        true
    }

    fn update(&self, list: &mut Self::State, args: &[Datum<'_>], diff: i64, position: &Position) {
        let added = usize::try_from(diff).unwrap_or(0).min(self.limit - list.len());
        list.extend((0..added).map(|_| (*position, Held::new(args[0]))));
        for _ in diff..0 {
            let Some(last) = list.iter().rposition(|(_, held)| held.datum() == args[0]) else {
                break;
            };
            list.remove(last);
        }
    }

    fn merge(&self, list: &mut Self::State, saved: Datum<'_>) {
        let was_empty = list.is_empty();
        list.extend(
            saved_entries(saved, true).map(|(position, value)| (position, Held::new(value))),
        );
        if !was_empty {
            list.sort_by_key(|(position, _)| *position);
            list.truncate(self.limit);
        }
    }

    fn save(&self, list: &Self::State, out: &mut Packer<'_>) {
        save_entries(list.iter().map(borrowed), true, out);
    }

    fn finish<'a>(&self, saved: Datum<'a>, _: &Type, cx: &'a Context) -> Outcome<'a> {
        array(saved_entries(saved, true), cx)
    }
}

/// The first `limit` distinct values in the order of their arrival.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct CollectSet {
    pub(super) limit: usize,
}

#[derive(Default)]
pub(super) struct FirstSeen {
    /// Where each value first came, and how many others had by then, which settles ties.
    arrivals: BTreeMap<Held, (Position, usize)>,
    probe: Held,
}

impl Aggregate for CollectSet {
    type State = FirstSeen;

    fn is_retractable(&self) -> bool {
        false
    }

    fn is_order_sensitive(&self) -> bool {
        true
    }

    fn update(&self, set: &mut FirstSeen, args: &[Datum<'_>], _: i64, position: &Position) {
        set.probe.set(args[0]);
        match set.arrivals.get_mut(&set.probe) {
            Some((first, _)) => *first = (*first).min(*position),
            None => drop(set.arrivals.insert(set.probe.clone(), (*position, set.arrivals.len()))),
        }
    }

    fn merge(&self, set: &mut FirstSeen, saved: Datum<'_>) {
        saved_entries(saved, true)
            .for_each(|(position, value)| self.update(set, &[value], 1, &position));
    }

    fn save(&self, set: &FirstSeen, out: &mut Packer<'_>) {
        let mut arrivals: Vec<_> = set.arrivals.iter().collect();
        arrivals.sort_unstable_by_key(|(_, arrival)| *arrival);
        let entries = arrivals.into_iter().map(|(value, (position, _))| (*position, value.datum()));
        save_entries(entries.take(self.limit), true, out);
    }

    fn finish<'a>(&self, saved: Datum<'a>, _: &Type, cx: &'a Context) -> Outcome<'a> {
        array(saved_entries(saved, true), cx)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Rank {
    Earliest,
    Latest,
    Greatest,
    GreatestDistinct,
    /// Of structs, by their first field and then by arrival.
    GreatestFirstField,
}

/// The values that rank highest: an array of `count` of them or, without a count, the one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Best {
    pub(super) rank: Rank,
    pub(super) count: Option<usize>,
    pub(super) skips_nulls: bool,
}

impl Best {
    fn key<'a>(&self, value: Datum<'a>) -> Datum<'a> {
        match self.rank {
            Rank::GreatestFirstField => parts(value).next().unwrap_or(Datum::Null),
            _ => value,
        }
    }

    /// Whether a value that is already kept goes before a new one.
    #[inline]
    fn precedes(&self, (position, kept): &(Position, Held), new: Entry<'_>) -> bool {
        match self.rank {
            Rank::Earliest => *position <= new.0,
            Rank::Latest => *position > new.0,
            Rank::Greatest | Rank::GreatestDistinct => kept.datum() >= new.1,
            Rank::GreatestFirstField => {
                let by_key = self.key(new.1).cmp(&self.key(kept.datum()));
                by_key.then_with(|| (*position, kept.datum()).cmp(&new)) != Ordering::Greater
            }
        }
    }
}

impl Aggregate for Best {
    type State = VecDeque<(Position, Held)>;

    fn is_retractable(&self) -> bool {
        false
    }

    fn is_order_sensitive(&self) -> bool {
        !matches!(self.rank, Rank::Greatest | Rank::GreatestDistinct)
    }

    fn update(&self, best: &mut Self::State, args: &[Datum<'_>], diff: i64, position: &Position) {
        let (value, limit) = (args[0], self.count.unwrap_or(1));
        if self.skips_nulls && self.key(value).is_null() {
            return;
        }
        let at = best.partition_point(|kept| self.precedes(kept, (*position, value)));
        let copies = match self.rank {
            Rank::GreatestDistinct => usize::from(at == 0 || best[at - 1].1.datum() != value),
            _ => diff as usize,
        };
        for _ in 0..copies.min(limit - at) {
            let evicted = if best.len() == limit { best.pop_back() } else { None };
            let mut held = evicted.unwrap_or_default().1;
            held.set(value);
            best.insert(at, (*position, held));
        }
    }

    fn merge(&self, best: &mut Self::State, saved: Datum<'_>) {
        let entries = saved_entries(saved, self.is_order_sensitive());
        if best.is_empty() {
            best.extend(entries.map(|(position, value)| (position, Held::new(value))));
        } else {
            entries.for_each(|(position, value)| self.update(best, &[value], 1, &position));
        }
    }

    fn save(&self, best: &Self::State, out: &mut Packer<'_>) {
        save_entries(best.iter().map(borrowed), self.is_order_sensitive(), out);
    }

    fn finish<'a>(&self, saved: Datum<'a>, _: &Type, cx: &'a Context) -> Outcome<'a> {
        let mut entries = saved_entries(saved, self.is_order_sensitive());
        match (self.count, self.rank) {
            (None, _) => Ok(entries.next().map_or(Datum::Null, |(_, value)| value)),
            (_, Rank::Latest) => {
                let newest_first = bumpalo::collections::Vec::from_iter_in(entries, cx.arena());
                array(newest_first.into_iter().rev(), cx)
            }
            _ => array(entries, cx),
        }
    }
}
