//! One key's versions in a table that a stream looks rows up in.

use std::borrow::Cow;

use freshet_data::{Datum, Packer, unpack};

use crate::operators::upsert::replace;
use crate::rows::{Key, Packed, next_ints, packed_ints};
use crate::time::Timers;

/// The key's rows from some time on.
pub struct Version<'a> {
    pub time: i64,
    /// An earlier version has been let go.
    pub had_forerunner: bool,
    /// Each packed row as a value of its own; none after a deletion.
    rows: Cow<'a, [u8]>,
    stored: Option<&'a [u8]>,
    changed: bool,
}

impl Version<'_> {
    pub fn rows(&self) -> impl Iterator<Item = &[u8]> {
        unpack(&self.rows).filter_map(Datum::bytes)
    }
}

/// In the order of their times.
#[derive(Default)]
pub struct Versions<'a> {
    versions: Vec<Version<'a>>,
    /// Emptied buffers, to be used again.
    spare: Vec<Vec<u8>>,
    buffer: Vec<u8>,
}

impl<'a> Versions<'a> {
    pub fn load(&mut self, values: impl Iterator<Item = (&'a [u8], i64)>) {
        self.versions.extend(values.map(|(value, _)| {
            let mut datums = unpack(value);
            let [time, had_forerunner] = next_ints(&mut datums);
            let rows = datums.rest().into();
            Version {
                time,
                had_forerunner: had_forerunner != 0,
                rows,
                stored: Some(value),
                changed: false,
            }
        }));
    }

    /// The version at `time`, or else the earliest.
    pub fn at(&self, time: i64) -> Option<&Version<'a>> {
        self.versions
            .get(self.versions.partition_point(|version| version.time <= time).saturating_sub(1))
    }

    pub fn is_earliest(&self, version: &Version<'_>) -> bool {
        self.versions[0].time == version.time
    }

    /// Makes `row`, or nothing, the key's version from `time` on.
    pub fn set(&mut self, time: i64, row: Option<&[u8]>) {
        let mut rows = self.spare.pop().unwrap_or_default();
        Packer::row(&mut rows).extend(row.map(Datum::Bytes));
        self.put(time, rows);
    }

    /// Makes a new last version from the last one and some changes.
    pub fn apply<'c>(&mut self, time: i64, changes: impl Iterator<Item = (&'c [u8], i64)>) {
        let last = self.versions.last();
        let mut counts: Vec<(&[u8], i64)> =
            last.iter().flat_map(|last| last.rows()).map(|row| (row, 1)).collect();
        changes.for_each(|change| counts.push(change));
        counts.sort_unstable();
        let mut rows = self.spare.pop().unwrap_or_default();
        for equal in counts.chunk_by(|a, b| a.0 == b.0) {
            let copies: i64 = equal.iter().map(|change| change.1).sum();
            (0..copies).for_each(|_| Packer::row(&mut rows).bytes(equal[0].0));
        }
        self.put(last.map_or(time, |last| last.time.max(time)), rows);
    }

    fn put(&mut self, time: i64, rows: Vec<u8>) {
        let version =
            Version { time, had_forerunner: false, rows: rows.into(), stored: None, changed: true };
        match self.versions.binary_search_by_key(&time, |version| version.time) {
            Ok(index) => {
                (self.versions[index].rows, self.versions[index].changed) = (version.rows, true)
            }
            Err(index) => self.versions.insert(index, version),
        }
    }

    /// Lets go of the versions that `watermark` has passed, and adds what has changed. A timer is
    /// set for when the next one can go. It leaves the list empty.
    pub fn save(
        &mut self,
        key: Key<'_>,
        watermark: i64,
        changes: &mut Packed,
        timers: &mut Timers,
    ) {
        let passed = self.versions.partition_point(|version| version.time <= watermark);
        let ends_deleted = passed == self.versions.len()
            && self.versions.last().is_some_and(|last| last.rows.is_empty());
        let gone = if ends_deleted { passed } else { passed.saturating_sub(1) };
        let kept = &self.versions[gone..];
        let next = kept.get(1).or(kept.first().filter(|only| only.rows.is_empty()));
        if let Some(next) =
            next.filter(|_| gone > 0 || kept.iter().take(2).any(|version| version.changed))
        {
            timers.set(next.time, key, []);
        }
        for (index, version) in self.versions.drain(..).enumerate() {
            let orphaned = index == gone && gone > 0 && !version.had_forerunner;
            if index < gone {
                replace(changes, key.hash, key.bytes, version.stored, None);
            } else if version.changed || orphaned {
                packed_ints(
                    &mut self.buffer,
                    [version.time, (version.had_forerunner || orphaned).into()],
                );
                self.buffer.extend_from_slice(&version.rows);
                replace(changes, key.hash, key.bytes, version.stored, Some(&self.buffer));
            }
            if let Cow::Owned(mut rows) = version.rows {
                rows.clear();
                self.spare.push(rows);
            }
        }
    }
}
