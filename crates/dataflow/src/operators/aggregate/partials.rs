//! Aggregating a worker's own rows before they are exchanged.

use freshet_data::{Datum, Packer, hash_key, same_bytes};
use hashbrown::HashTable;

use super::tally::Tally;
use crate::rows::{Key, Packed, Stamp};
use crate::scan::{Taken, Update};
use crate::stage::Output;

/// With more groups than fit the cache, it is quicker to send them on and start again.
pub const MOST_GROUPS: usize = 1 << 14;

/// Rows are grouped by their key and a label. Each group is sent to its key's worker, with the
/// label and the saved tally as its value.
pub struct Partials {
    key_columns: usize,
    tally: Tally,
    /// Each group's hash and slot.
    table: HashTable<(u32, u32)>,
    /// Each slot's key, with its label as the value.
    groups: Packed,
    /// The stamp and headers of each slot's last row that had headers.
    causes: Vec<Option<(Stamp, Vec<u8>)>>,
    buffer: Vec<u8>,
}

/// The table takes its tags from the top bits of 64.
#[inline]
pub fn spread(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

impl Partials {
    pub fn new(key_columns: usize, tally: Tally) -> Self {
        Self {
            key_columns,
            tally,
            table: HashTable::new(),
            groups: Packed::default(),
            causes: Vec::new(),
            buffer: Vec::new(),
        }
    }

    /// Adds a row, and tells its key.
    #[inline]
    pub fn add<const N: usize>(
        &mut self,
        update: Update<'_>,
        label: [i64; N],
        out: &mut Output,
    ) -> (Taken, Key<'_>) {
        if self.groups.len() == MOST_GROUPS {
            self.send(out);
        }
        self.buffer.clear();
        Packer::key(&mut self.buffer).extend(update.row[..self.key_columns].iter().copied());
        let (key_len, hash) = (self.buffer.len(), hash_key(&self.buffer));
        Packer::key(&mut self.buffer).extend(label.map(Datum::Int));
        let mixed = label.iter().fold(hash, |hash, &part| {
            (hash ^ part as u32).wrapping_mul(0x9E37_79B1).rotate_left(15)
        });
        let (groups, group) = (&mut self.groups, &self.buffer[..]);
        let same = |&(other, slot): &(u32, u32)| {
            other == mixed && same_bytes(groups.get(slot as usize).bytes, group)
        };
        let slot = match self.table.find(spread(mixed), same) {
            Some(&(_, slot)) => slot as usize,
            None => {
                let slot = groups.len();
                self.table
                    .insert_unique(spread(mixed), (mixed, slot as u32), |&(hash, _)| spread(hash));
                groups.buffer().extend_from_slice(group);
                groups.seal(hash, key_len, 1);
                self.tally.reach(slot);
                slot
            }
        };
        if !update.headers.is_empty() {
            self.causes.resize(groups.len(), None);
            self.causes[slot] = Some((*update.stamp, update.headers.to_vec()));
        }
        (
            self.tally.update(slot, update.row, update.diff, update.stamp),
            Key { hash, bytes: &group[..key_len] },
        )
    }

    pub fn send(&mut self, out: &mut Output) {
        for slot in 0..self.groups.len() {
            let group = self.groups.get(slot);
            let rows = out.rows_by_hash(group.hash);
            rows.packed.buffer().extend_from_slice(group.bytes);
            self.tally.save(slot, rows.packed.buffer());
            rows.packed.seal(group.hash, group.key_len, 1);
            if let Some(Some(cause)) = self.causes.get(slot) {
                rows.stamp(&cause.0, &cause.1);
            }
        }
        if !self.groups.is_empty() {
            self.table.clear();
            self.groups.clear();
            self.causes.clear();
            self.tally.resize(0);
        }
    }
}
