//! Numbering the distinct packed keys of an epoch.

use hashbrown::HashTable;

use crate::rows::{Packed, Row};

#[derive(Default)]
pub struct Groups {
    /// Each key's hash and slot.
    table: HashTable<(u32, u32)>,
    keys: Packed,
}

/// A worker's keys share their top bits, which the table relies on, so the hash is mixed again.
#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

impl Groups {
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// The key's slot. A new key gets the next one, which is the number of keys before it.
    #[inline]
    pub fn slot(&mut self, hash: u32, key: &[u8]) -> usize {
        let keys = &mut self.keys;
        let same =
            |&(other, slot): &(u32, u32)| other == hash && keys.get(slot as usize).bytes == key;
        if let Some(&(_, slot)) = self.table.find(spread(hash), same) {
            return slot as usize;
        }
        self.table
            .insert_unique(spread(hash), (hash, keys.len() as u32), |&(hash, _)| spread(hash));
        keys.push_parts(hash, key, &[], 1);
        keys.len() - 1
    }

    pub fn key(&self, slot: usize) -> Row<'_> {
        self.keys.get(slot)
    }

    pub fn clear(&mut self) {
        self.table.clear();
        self.keys.clear();
    }
}
