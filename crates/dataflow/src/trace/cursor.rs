//! Looking keys up in a snapshot.

use std::ops::Range;
use std::sync::Arc;

use freshet_data::{compare_bytes, same_bytes};

use super::Snapshot;
use crate::rows::{Entry, Packed};

/// Enough reads at once to keep a disk busy.
const KEYS_AHEAD: usize = 512;

/// Finds keys in any order, fastest in the order of their hashes, and walks a key's values.
pub struct Cursor<'a> {
    batches: Vec<Finder<'a>>,
    floor: Option<&'a [u8]>,
    /// The rows of the sought key that have not been walked yet.
    rows: Vec<(&'a Packed, Range<usize>)>,
    cancelled: usize,
    /// Those of the keys to be sought whose rows have not been prefetched yet.
    coming: &'a [Entry],
    /// The hash at which more are prefetched.
    refill_at: u32,
}

struct Finder<'a> {
    batch: &'a Packed,
    /// Where the last search ended.
    at: usize,
    rows_per_hash: f32,
}

/// The first index in `range` for which `before` is false; it is true for all lower ones.
fn first_not(range: Range<usize>, before: impl Fn(usize) -> bool) -> usize {
    let Range { mut start, mut end } = range;
    while start < end {
        let middle = start + (end - start) / 2;
        if before(middle) { start = middle + 1 } else { end = middle }
    }
    start
}

/// As [`first_not`], in time that grows with the distance from the start of the range.
#[inline]
fn gallop(range: Range<usize>, before: impl Fn(usize) -> bool) -> usize {
    let (mut start, mut step) = (range.start, 1);
    while start + step <= range.end && before(start + step - 1) {
        start += step;
        step *= 2;
    }
    first_not(start..range.end.min(start + step - 1), before)
}

impl Finder<'_> {
    /// The rows that have this hash. It touches none of their bytes.
    #[inline]
    fn find_hash(&mut self, hash: u32) -> Range<usize> {
        let entries = self.batch.entries();
        // Hashes are spread evenly, so the difference between two tells how far apart they lie.
        let mut at = self.at.min(entries.len() - 1);
        for _ in 0..3 {
            let gap = i64::from(hash) - i64::from(entries[at].hash);
            let rows = (gap as f32 * self.rows_per_hash) as isize;
            if rows.abs() < 8 {
                break;
            }
            at = at.saturating_add_signed(rows).min(entries.len() - 1);
        }
        let start = if entries[at].hash < hash {
            gallop(at + 1..entries.len(), |index| entries[index].hash < hash)
        } else {
            at - gallop(0..at, |back| entries[at - 1 - back].hash >= hash)
        };
        let end = gallop(start..entries.len(), |index| entries[index].hash == hash);
        self.at = start;
        start..end
    }

    #[inline]
    fn find(&mut self, hash: u32, key: &[u8]) -> Range<usize> {
        let Range { start, end } = self.find_hash(hash);
        let key_at = |index| self.batch.get(index).key();
        if start == end
            || same_bytes(key_at(start), key)
                && (start + 1 == end || same_bytes(key_at(end - 1), key))
        {
            return start..end;
        }
        let start = first_not(start..end, |index| key_at(index) < key);
        start..first_not(start..end, |index| key_at(index) == key)
    }
}

impl<'a> Cursor<'a> {
    pub(super) fn new(snapshot: &'a Snapshot) -> Self {
        let finder = |batch: &'a Arc<Packed>| {
            let spread = batch.entries().last()?.hash - batch.entries()[0].hash;
            Some(Finder { batch, at: 0, rows_per_hash: batch.len() as f32 / (spread as f32 + 1.0) })
        };
        let batches = snapshot.batches.iter().filter_map(finder).collect();
        let floor = snapshot.floor.as_deref();
        Self { batches, floor, rows: Vec::new(), cancelled: 0, coming: &[], refill_at: 0 }
    }

    /// Tells of sorted rows whose keys will be sought in turn, so that what is on disk can be read
    /// ahead, many keys at once.
    pub fn expecting(mut self, rows: &'a Packed) -> Self {
        if self.batches.iter().any(|finder| finder.batch.is_mapped()) {
            self.coming = rows.entries();
        }
        self
    }

    #[inline]
    fn keep_ahead_of(&mut self, hash: u32) {
        if !self.coming.is_empty() && hash >= self.refill_at {
            self.prefetch();
        }
    }

    #[cold]
    fn prefetch(&mut self) {
        self.refill_at = self.coming[0].hash;
        for run in self.coming.chunk_by(|a, b| a.hash == b.hash).take(KEYS_AHEAD) {
            for finder in self.batches.iter_mut().filter(|finder| finder.batch.is_mapped()) {
                finder.batch.prefetch(finder.find_hash(run[0].hash));
            }
            self.coming = &self.coming[run.len()..];
        }
    }

    /// How many values it has stepped over because their counts cancel.
    pub(super) fn cancelled(&self) -> usize {
        self.cancelled
    }

    /// The value of a key that never has more than one. Only the newest batch that knows the key
    /// is read.
    #[inline]
    pub fn only_value(&mut self, hash: u32, key: &[u8]) -> Option<&'a [u8]> {
        self.keep_ahead_of(hash);
        for finder in self.batches.iter_mut().rev() {
            let rows = finder.find(hash, key);
            if !rows.is_empty() {
                let batch = finder.batch;
                return rows
                    .map(|at| batch.get(at))
                    .find(|row| row.diff > 0)
                    .map(|row| row.value());
            }
        }
        None
    }

    /// Makes the cursor an iterator over the key's values, in byte order, with their counts.
    pub fn seek(&mut self, hash: u32, key: &[u8]) -> &mut Self {
        self.keep_ahead_of(hash);
        self.rows.clear();
        for finder in &mut self.batches {
            let rows = finder.find(hash, key);
            if !rows.is_empty() {
                self.rows.push((finder.batch, rows));
            }
        }
        match self.floor {
            Some(floor) => self.from(floor),
            None => self,
        }
    }

    /// Leaves out the values that sort before `bound`.
    pub fn from(&mut self, bound: &[u8]) -> &mut Self {
        for (batch, rows) in &mut self.rows {
            rows.start = gallop(rows.clone(), |index| {
                compare_bytes(batch.get(index).value(), bound).is_lt()
            });
        }
        self
    }

    /// Leaves out the values that sort after all that begin with `bound`.
    pub fn through(&mut self, bound: &[u8]) -> &mut Self {
        for (batch, rows) in &mut self.rows {
            rows.end = first_not(rows.clone(), |index| {
                let value = batch.get(index).value();
                value < bound || value.starts_with(bound)
            });
        }
        self
    }

    /// The one value that begins with `prefix`, if there is one. It leaves out the values before.
    #[inline]
    pub fn starting_with(&mut self, prefix: &[u8]) -> Option<&'a [u8]> {
        self.from(prefix);
        // The newest batch that knows the value has the last word.
        self.rows.iter().rev().find_map(|&(batch, ref rows)| {
            let rows = rows.clone().map(|index| batch.get(index));
            let mut rows = rows.take_while(|row| row.value().starts_with(prefix)).peekable();
            rows.peek()?;
            Some(rows.find(|row| row.diff > 0).map(|row| row.value()))
        })?
    }

    /// The count of a value. It leaves out the values before it.
    pub fn count_of(&mut self, value: &[u8]) -> i64 {
        self.from(value);
        let firsts = self.rows.iter().filter(|(_, rows)| !rows.is_empty());
        let firsts = firsts.map(|(batch, rows)| batch.get(rows.start));
        firsts.filter(|row| row.value() == value).map(|row| row.diff).sum()
    }

    /// Takes the next value from one end, skipping those whose counts cancel.
    #[inline]
    fn step(&mut self, back: bool) -> Option<(&'a [u8], i64)> {
        let peek = |batch: &'a Packed, rows: &Range<usize>| {
            (!rows.is_empty()).then(|| batch.get(if back { rows.end - 1 } else { rows.start }))
        };
        loop {
            let ends =
                self.rows.iter().filter_map(|(batch, rows)| Some(peek(batch, rows)?.value()));
            let value = if back { ends.max()? } else { ends.min()? };
            let mut count = 0;
            for (batch, rows) in &mut self.rows {
                if let Some(row) = peek(batch, rows)
                    && (std::ptr::eq(row.value(), value) || row.value() == value)
                {
                    count += row.diff;
                    if back { rows.end -= 1 } else { rows.start += 1 }
                }
            }
            if count != 0 {
                return Some((value, count));
            }
            self.cancelled += 1;
        }
    }
}

impl<'a> Iterator for Cursor<'a> {
    type Item = (&'a [u8], i64);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.step(false)
    }
}

impl DoubleEndedIterator for Cursor<'_> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.step(true)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::rows::Rows;
    use crate::trace::Arrangement;

    /// Few distinct hashes, so that keys collide.
    fn hash(key: u8) -> u32 {
        u32::from(key / 2).wrapping_mul(0x9E37_79B9)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 60, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default()
        })]

        #[test]
        fn an_arrangement_reads_as_the_sum_of_its_changes(
            epochs in prop::collection::vec(
                prop::collection::vec((0..90u8, 0..4u8, prop_oneof![Just(-1i64), Just(1)]), 0..150),
                1..20,
            ),
        ) {
            let arrangement = Arrangement::new(false);
            let mut model = BTreeMap::new();
            for (changes, epoch) in epochs.iter().zip(0..) {
                let mut rows = Rows::default();
                for &(key, value, diff) in changes {
                    rows.packed.push_parts(hash(key), &[key], &[value], diff);
                }
                arrangement.insert(epoch, Arc::new(rows.consolidated().packed));

                let before = arrangement.before(epoch);
                let mut cursor = before.cursor();
                for key in 0..90 {
                    let mut expected: Vec<_> = (model.range((key, 0)..(key, 4)))
                        .map(|(&(_, value), &count)| (value, count))
                        .filter(|&(_, count)| count != 0)
                        .collect();
                    let plain = |(value, count): (&[u8], i64)| (value[0], count);
                    let found: Vec<_> = cursor.seek(hash(key), &[key]).map(plain).collect();
                    prop_assert_eq!(&found, &expected);

                    expected.retain(|(value, _)| (1..=2).contains(value));
                    expected.reverse();
                    let middle = cursor.seek(hash(key), &[key]).from(&[1]).through(&[2]);
                    prop_assert_eq!(middle.rev().map(plain).collect::<Vec<_>>(), expected);
                }
                for &(key, value, diff) in changes {
                    *model.entry((key, value)).or_insert(0) += diff;
                }
            }
        }
    }
}
