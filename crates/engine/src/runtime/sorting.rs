//! Putting a result's rows in order.
//!
//! Rows stay where they were first written, and only their places are sorted. Sorters that were
//! filled on several threads are merged in the same way.

use std::cmp::Ordering;

use freshet_data::{Datum, Packer, unpack};
use freshet_dataflow::{Chunk, Rows};
use freshet_plan::{Select, SortKey};

/// Keeps no more than about twice as many rows as a `LIMIT` can show.
pub(super) struct Sorter {
    keys: Vec<SortKey>,
    /// Rows with equal keys are ordered by their columns, and not by arrival.
    by_row: bool,
    most: Option<usize>,
    /// Each row has its sort key as its key.
    blocks: Vec<Rows>,
    places: Vec<Place>,
    /// A row that sorts after this cannot be shown.
    bound: Option<Vec<u8>>,
}

#[derive(Clone, Copy)]
struct Place {
    /// The row's first bytes, which settle most comparisons.
    head: [u64; 2],
    block: u32,
    index: u32,
}

/// Sorted rows, a chunk at a time.
pub(super) struct Sorted {
    blocks: Vec<Rows>,
    places: std::vec::IntoIter<Place>,
}

impl Sorter {
    /// Ties are broken by arrival.
    pub fn of_stream(select: &Select) -> Self {
        let most =
            select.limit.and_then(|limit| usize::try_from(limit.checked_add(select.offset)?).ok());
        let (keys, blocks) = (select.order_by.clone(), vec![Rows::default()]);
        Self { keys, by_row: false, most, blocks, places: Vec::new(), bound: None }
    }

    /// Ties are broken by the table's key or, if it has none, by all columns.
    pub fn of_table(select: &Select) -> Self {
        let mut sorter = Self { by_row: select.key.is_none(), ..Self::of_stream(select) };
        let ascending = |&column| SortKey { column, descending: false, nulls_first: false };
        sorter.keys.extend(select.key.iter().flatten().map(ascending));
        sorter
    }

    pub fn add(&mut self, row: &[Datum<'_>], count: i64) {
        let by_row = self.by_row;
        self.add_as(row, count, |out| {
            let mut packer = if by_row { Packer::items(out) } else { Packer::row(out) };
            packer.extend(row.iter().copied());
        });
    }

    /// Keeps what `write` makes of the row, in place of its columns.
    #[inline]
    pub fn add_as(&mut self, row: &[Datum<'_>], count: i64, write: impl FnOnce(&mut Vec<u8>)) {
        let block = self.blocks.len() - 1;
        let rows = &mut self.blocks[block];
        let buffer = rows.packed.buffer();
        let start = buffer.len();
        for key in &self.keys {
            let datum = row[key.column];
            buffer.push(u8::from(datum.is_null() != key.nulls_first));
            let from = buffer.len();
            Packer::key(buffer).push(datum);
            if key.descending {
                buffer[from..].iter_mut().for_each(|byte| *byte = !*byte);
            }
        }
        let key_length = buffer.len() - start;
        if self.bound.as_ref().is_some_and(|bound| buffer[start..] > bound[..]) {
            return rows.packed.discard();
        }
        write(buffer);
        let deciding = &buffer[start..if self.by_row { buffer.len() } else { start + key_length }];
        let mut head = [0; 16];
        let length = deciding.len().min(head.len());
        head[..length].copy_from_slice(&deciding[..length]);
        let head = u128::from_be_bytes(head);
        let head = [(head >> 64) as u64, head as u64];
        self.places.push(Place { head, block: block as u32, index: rows.len() as u32 });
        rows.packed.seal(0, key_length, count);
        if rows.is_full() {
            let full = rows.take();
            self.blocks.insert(block, full);
        }
        if self.most.is_some_and(|most| self.places.len() >= most.saturating_mul(2).max(4096)) {
            self.drop_losers();
        }
    }

    #[cold]
    fn drop_losers(&mut self) {
        self.sort();
        let mut kept = Rows::default();
        for (place, index) in self.places.iter_mut().zip(0..) {
            kept.packed.push(self.blocks[place.block as usize].packed.get(place.index as usize));
            (place.block, place.index) = (0, index);
        }
        self.bound = kept.len().checked_sub(1).map(|last| kept.packed.get(last).key().to_vec());
        self.blocks = vec![kept, Rows::default()];
    }

    /// Gives `add` each row of a chunk, with its count.
    pub fn unpack(chunk: &Chunk, mut add: impl FnMut(&[Datum<'_>], i64)) {
        let mut datums = Vec::new();
        for row in (0..chunk.len()).map(|index| chunk.get(index)) {
            datums.clear();
            datums.extend(unpack(row.bytes));
            add(&datums, row.diff);
        }
    }

    fn compare(&self, a: &Place, b: &Place) -> Ordering {
        let rest = |&Place { block, index, .. }: &Place| {
            let row = self.blocks[block as usize].packed.get(index as usize);
            (if self.by_row { row.bytes } else { row.key() }, block, index)
        };
        a.head.cmp(&b.head).then_with(|| rest(a).cmp(&rest(b)))
    }

    pub fn sort(&mut self) {
        let mut places = std::mem::take(&mut self.places);
        places.sort_unstable_by(|a, b| self.compare(a, b));
        places.truncate(self.most.unwrap_or(usize::MAX));
        self.places = places;
    }

    /// The rows of this sorter and of others like it, which is quickest if those are sorted.
    pub fn finish(mut self, others: Vec<Sorter>) -> Sorted {
        self.sort();
        let mut places = std::mem::take(&mut self.places);
        for other in others {
            let shift = self.blocks.len() as u32;
            places.extend(other.places.iter().map(|&at| Place { block: at.block + shift, ..at }));
            self.blocks.extend(other.blocks);
        }
        // This sort finds the runs and merges them.
        places.sort_by(|a, b| self.compare(a, b));
        Sorted { blocks: self.blocks, places: places.into_iter() }
    }
}

impl Iterator for Sorted {
    type Item = Chunk;

    fn next(&mut self) -> Option<Chunk> {
        /// Looking rows up apart from copying them lets their cache misses overlap.
        const AT_ONCE: usize = 32;
        let (mut rows, mut found) = (Rows::default(), Vec::new());
        while !rows.is_full() && self.places.len() > 0 {
            let places = self.places.by_ref().take(AT_ONCE);
            found.extend(
                places.map(|at| self.blocks[at.block as usize].packed.get(at.index as usize)),
            );
            found.drain(..).for_each(|row| rows.packed.push_parts(0, &[], row.value(), row.diff));
        }
        (!rows.is_empty()).then(|| rows.into())
    }
}
