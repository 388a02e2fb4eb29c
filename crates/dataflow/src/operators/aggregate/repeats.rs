//! Counting a worker's equal arguments, so that each is exchanged and sorted once.

use freshet_data::{hash_key, same_bytes};
use hashbrown::HashTable;

use super::partials::{MOST_GROUPS, spread};
use crate::rows::{Packed, Row};
use crate::stage::Output;

#[derive(Default)]
pub struct Repeats {
    /// Each row's index, by the hash of all its bytes.
    table: HashTable<(u32, u32)>,
    rows: Packed,
    diffs: Vec<i64>,
}

impl Repeats {
    #[inline]
    pub fn add(&mut self, row: Row<'_>, out: &mut Output) {
        let hash = hash_key(row.bytes);
        let same = |&(other, index): &(u32, u32)| {
            other == hash && same_bytes(self.rows.get(index as usize).bytes, row.bytes)
        };
        if let Some(&(_, index)) = self.table.find(spread(hash), same) {
            return self.diffs[index as usize] += row.diff;
        }
        let slot = (hash, self.rows.len() as u32);
        self.table.insert_unique(spread(hash), slot, |&(hash, _)| spread(hash));
        self.rows.push(row);
        self.diffs.push(row.diff);
        if self.rows.len() == 2 * MOST_GROUPS {
            self.send(out);
        }
    }

    pub fn send(&mut self, out: &mut Output) {
        for (index, diff) in self.diffs.drain(..).enumerate().filter(|&(_, diff)| diff != 0) {
            let row = Row { diff, ..self.rows.get(index) };
            out.rows_by_hash(row.hash).packed.push(row);
        }
        self.table.clear();
        self.rows.clear();
    }
}
