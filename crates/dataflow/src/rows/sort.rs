//! Sorting an epoch's rows.
//!
//! Hashes decide almost every comparison, so they are sorted as plain integers. Rows are then
//! copied into place in one tight loop. A large epoch is first [divided](by_hash) into parts that
//! fit the cache.

use std::cmp::Ordering;

use freshet_data::compare_bytes;

use super::{Chunk, Entry, Row, Rows, Stamp};

/// A part, its sorted copy and what an operator makes of it all fit a core's cache.
const PART_BYTES: usize = 256 << 10;
/// Parts begin where this many top bits of the hash change.
const CELL_BITS: u32 = 14;

/// The rows in parts that each hold a range of hashes, lowest first, unsorted within. Each chunk is
/// freed as it is copied, and each part can be as it is used.
pub fn by_hash(chunks: Vec<Chunk>) -> Vec<Rows> {
    if chunks.iter().map(Chunk::size).sum::<usize>() < 2 * PART_BYTES {
        return vec![Rows::concat(chunks)];
    }
    let cell = |row: &Row<'_>| (row.hash >> (u32::BITS - CELL_BITS)) as usize;
    let mut cells = vec![(0, 0); 1 << CELL_BITS];
    for row in chunks.iter().flat_map(|chunk| (0..chunk.len()).map(|index| chunk.get(index))) {
        let (rows, bytes) = &mut cells[cell(&row)];
        (*rows, *bytes) = (*rows + 1, *bytes + row.bytes.len());
    }
    let stamped = chunks.iter().any(|chunk| !chunk.stamps.is_empty());
    let overhead = size_of::<Entry>() + usize::from(stamped) * size_of::<Stamp>();
    let (mut parts, mut part_of) = (Vec::new(), Vec::with_capacity(cells.len()));
    let (mut rows, mut bytes) = (0, 0);
    for (index, cell) in cells.iter().enumerate() {
        part_of.push(parts.len() as u16);
        (rows, bytes) = (rows + cell.0, bytes + cell.1);
        if bytes + rows * overhead >= PART_BYTES || index + 1 == cells.len() {
            parts.push(Rows::with_capacity(rows, bytes, stamped));
            (rows, bytes) = (0, 0);
        }
    }
    for chunk in chunks {
        for (index, row) in (0..chunk.len()).map(|index| (index, chunk.get(index))) {
            let part = &mut parts[usize::from(part_of[cell(&row)])];
            part.packed.push(row);
            part.stamp_as(&chunk.stamps, index);
        }
    }
    parts
}

impl Rows {
    /// Sorts by key, and a key's rows by their bytes: the order of a trace.
    pub fn sorted(self) -> Rows {
        self.sorted_by(|rows, a, b| {
            compare_bytes(rows.packed.get(a).bytes, rows.packed.get(b).bytes)
        })
    }

    /// Sorts by key, and a key's rows by position.
    pub fn sorted_by_position(self) -> Rows {
        self.sorted_by(|rows, a, b| {
            let rank = |index| (rows.packed.get(index).key(), &rows.stamps.get(index).position);
            rank(a).cmp(&rank(b))
        })
    }

    /// Sorts, sums the diffs of equal rows, and drops those that cancel.
    pub fn consolidated(self) -> Rows {
        let sorted = self.sorted();
        let (packed, stamps) = (&sorted.packed, &sorted.stamps);
        let repeats = |index: usize| packed.get(index - 1).order(&packed.get(index)).is_eq();
        if !(1..packed.len()).any(repeats) {
            return sorted;
        }
        let mut rows = Rows::default();
        let mut start = 0;
        while start < packed.len() {
            let end = (start + 1..packed.len()).find(|&index| !repeats(index));
            let equal = start..end.unwrap_or(packed.len());
            let diff = equal.clone().map(|index| packed.get(index).diff).sum();
            if diff != 0 {
                rows.packed.push(Row { diff, ..packed.get(start) });
                let latest = equal.clone().max_by_key(|&index| stamps.get(index).changed_at);
                rows.stamp_as(stamps, latest.unwrap_or(start));
            }
            start = equal.end;
        }
        rows
    }

    fn sorted_by(self, order: impl Fn(&Rows, usize, usize) -> Ordering) -> Rows {
        let index = |item: u64| item as u32 as usize;
        let entries = self.packed.entries().iter().zip(0..);
        let mut items: Vec<u64> =
            entries.map(|(entry, at)| u64::from(entry.hash) << 32 | at).collect();
        items.sort_unstable();
        let gathered = self.gather(items.iter().map(|&item| index(item)));
        drop(self);

        // Ties are broken on the copy, where the rows that share a hash are neighbours.
        let mut start = 0;
        let mut moved = false;
        for run in items.chunk_by_mut(|a, b| a >> 32 == b >> 32) {
            run.iter_mut().zip(start..).for_each(|(item, at)| *item = at);
            start += run.len() as u64;
            if !run.is_sorted_by(|&a, &b| order(&gathered, index(a), index(b)).is_le()) {
                run.sort_by(|&a, &b| order(&gathered, index(a), index(b)));
                moved = true;
            }
        }
        if moved { gathered.gather(items.iter().map(|&item| index(item))) } else { gathered }
    }

    fn gather(&self, order: impl Iterator<Item = usize> + Clone) -> Rows {
        let mut rows =
            Rows::with_capacity(self.len(), self.packed.byte_len(), !self.stamps.is_empty());
        order.clone().for_each(|index| rows.packed.push(self.packed.get(index)));
        if !self.stamps.is_empty() {
            for (at, index) in order.enumerate() {
                rows.stamps.set(at, self.stamps.get(index), self.stamps.headers(index));
            }
        }
        rows
    }
}

/// The same rows in position order. Chunks that are in order already are not copied.
pub fn in_position_order(mut chunks: Vec<Chunk>) -> Vec<Chunk> {
    chunks.sort_by_key(|chunk| chunk.stamps.get(0).position);
    let positions = chunks
        .iter()
        .flat_map(|chunk| (0..chunk.len()).map(|index| &chunk.stamps.get(index).position));
    if positions.is_sorted() {
        return chunks;
    }
    let rows = Rows::concat(chunks);
    let mut order: Vec<usize> = (0..rows.len()).collect();
    order.sort_by_key(|&index| &rows.stamps.get(index).position);
    vec![rows.gather(order.into_iter()).into()]
}
