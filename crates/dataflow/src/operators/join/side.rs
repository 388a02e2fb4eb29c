//! One input's rows for one key, with their counts before and after the epoch.

use std::ops::Range;

use freshet_data::Packer;

use crate::rows::{Chunk, Stamp};
use crate::scan::Scan;
use crate::trace::Cursor;

/// How much of a key's old rows the result depends on.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    /// None of them: the other input has not changed.
    Changes,
    /// Only whether there are any.
    Existence,
    All,
}

pub struct Member {
    bytes: Range<usize>,
    pub time: i64,
    /// Exact if all rows were needed; otherwise only their difference is.
    pub before: i64,
    pub after: i64,
    /// The row's index among the epoch's changes.
    pub change: Option<usize>,
}

pub struct Side {
    scan: Scan,
    bytes: Vec<u8>,
    pub members: Vec<Member>,
}

impl Side {
    pub fn new(scan: Scan) -> Self {
        Self { scan, bytes: Vec::new(), members: Vec::new() }
    }

    pub fn prepare(&mut self, changes: &Chunk) {
        self.scan.prepare(changes);
    }

    pub fn row(&self, member: &Member) -> &[u8] {
        &self.bytes[member.bytes.clone()]
    }

    /// Whether there are rows before the epoch, and after it.
    pub fn existence(&self) -> [bool; 2] {
        let any = |count: fn(&Member) -> i64| self.members.iter().any(|member| count(member) > 0);
        [any(|member| member.before), any(|member| member.after)]
    }

    /// Merges the key's old rows with its changes, and keeps those that pass the input's steps.
    pub fn load(
        &mut self,
        (hash, key): (u32, &[u8]),
        mut need: Need,
        old: &mut Cursor<'_>,
        changes: &Chunk,
        changed: Range<usize>,
    ) {
        self.bytes.clear();
        self.members.clear();
        let mut next = if need == Need::Changes { None } else { old.seek(hash, key).next() };
        let mut changed = changed.peekable();
        loop {
            let change = changed.peek().map(|&index| changes.get(index));
            let value = match (next, change) {
                (Some((value, _)), Some(change)) => value.min(change.value()),
                (Some((value, _)), None) => value,
                (None, Some(change)) => change.value(),
                (None, None) => return,
            };
            let before = next.filter(|(old, _)| *old == value).map_or(0, |(_, count)| count);
            let diff =
                change.filter(|change| change.value() == value).map_or(0, |change| change.diff);
            let change = changed.next_if(|_| diff != 0);
            let stamp = change.map_or(&Stamp::NONE, |index| changes.stamps.get(index));
            let passed = self.scan.packed([key, value], 1, stamp, &[], diff > 0, |update| {
                let start = self.bytes.len();
                Packer::row(&mut self.bytes).extend(update.row.iter().copied());
                let (bytes, time) = (start..self.bytes.len(), update.stamp.time);
                self.members.push(Member { bytes, time, before, after: before + diff, change });
                Ok(())
            });
            if need == Need::Existence && passed && diff == 0 {
                (need, next) = (Need::Changes, None);
            } else if before != 0 {
                next = old.next();
            }
        }
    }
}
