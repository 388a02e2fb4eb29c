//! Dropping, before they are exchanged, the rows that a worker's own rows have beaten.
//!
//! Invariant: a row is dropped only if enough rows that are sent rank before it. The input must
//! never retract one of those.
//! State: none between epochs.

use freshet_plan::Ranking;
use hashbrown::HashTable;

use super::{Head, Layout};
use crate::operators::aggregate::partials::spread;
use crate::rows::{Chunk, Packed};
use crate::scan::{Scan, Update};
use crate::stage::{Epoch, Operator, Output};

/// With more rows than fit the cache, it is quicker to send the best on and start again.
pub const MOST_ROWS: usize = 1 << 14;

pub struct Contenders {
    scan: Scan,
    pool: Pool,
}

struct Pool {
    layout: Layout,
    ranking: Ranking,
    /// The last rank that wins, from 1 to [`MOST_ROWS`].
    last: usize,
    head: Head,
    rows: Packed,
    /// The group of each row.
    groups: Vec<u32>,
    /// Each key's hash and group.
    table: HashTable<(u32, u32)>,
    /// The first `last` rows of each group, in order; under `DENSE_RANK`, one of each tie. Those past
    /// the groups are kept for their allocations.
    leaders: Vec<Vec<u32>>,
}

impl Contenders {
    pub fn new(scan: Scan, layout: &Layout, ranking: Ranking, last: usize) -> Self {
        let pool = Pool {
            layout: layout.clone(),
            ranking,
            last,
            head: Head::default(),
            rows: Packed::default(),
            groups: Vec::new(),
            table: HashTable::new(),
            leaders: Vec::new(),
        };
        Self { scan, pool }
    }
}

impl Pool {
    /// The part of a row's entry that decides its rank.
    #[inline]
    fn merit(&self, row: u32) -> &[u8] {
        let entry = self.rows.get(row as usize).value();
        if self.ranking == Ranking::RowNumber { entry } else { self.layout.sort_keys(entry) }
    }

    /// Whether all of a group's places are taken by rows that come before this entry's start.
    #[inline]
    fn loses(&self, group: usize, start: &[u8]) -> bool {
        self.leaders[group].get(self.last - 1).is_some_and(|&row| start > self.merit(row))
    }

    #[inline]
    fn add(&mut self, update: &Update<'_>) {
        let (hash, key_len) = self.layout.pack_head(update.row, &mut self.head);
        let (key, sort_keys) = self.head.bytes.split_at(key_len);
        let same = |&(other, group): &(u32, u32)| {
            other == hash && self.rows.get(self.leaders[group as usize][0] as usize).key() == key
        };
        let group = match self.table.find(spread(hash), same) {
            Some(&(_, group)) if self.loses(group as usize, sort_keys) => return,
            Some(&(_, group)) => group as usize,
            None => {
                let group = self.table.len();
                self.table.insert_unique(spread(hash), (hash, group as u32), |slot| spread(slot.0));
                self.leaders.resize_with(self.leaders.len().max(group + 1), Vec::new);
                self.leaders[group].clear();
                group
            }
        };
        let row = self.rows.len() as u32;
        self.layout.push(update, &self.head, (hash, key_len), &mut self.rows);
        self.groups.push(group as u32);
        let merit = self.merit(row);
        let place = match self.leaders[group].binary_search_by(|&it| self.merit(it).cmp(merit)) {
            Ok(_) if self.ranking == Ranking::DenseRank => return,
            Ok(place) | Err(place) => place,
        };
        if place < self.last {
            self.leaders[group].truncate(self.last - 1);
            self.leaders[group].insert(place, row);
        }
    }

    fn send(&mut self, out: &mut Output) {
        for (&group, index) in self.groups.iter().zip(0..) {
            if !self.loses(group as usize, self.merit(index)) {
                let row = self.rows.get(index as usize);
                out.rows_by_hash(row.hash).packed.push(row);
            }
        }
        self.rows.clear();
        self.groups.clear();
        self.table.clear();
    }
}

impl Operator for Contenders {
    fn receive(&mut self, _input: usize, chunk: Chunk, out: &mut Output) {
        self.scan.each(&chunk, |update| {
            self.pool.add(&update);
            if self.pool.rows.len() == MOST_ROWS {
                self.pool.send(out);
            }
            Ok(())
        });
    }

    fn finish(&mut self, _epoch: Epoch, out: &mut Output) {
        self.pool.send(out);
    }
}
