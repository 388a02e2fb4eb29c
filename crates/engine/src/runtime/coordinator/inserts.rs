//! Reading the rows that this engine has inserted in whole commits.
//!
//! Invariant: a cursor that is level reads all of a commit's inserted rows in one epoch. While the
//! commit is under way, their topics are read only up to where they ended before it. Once it is
//! through, the next epoch reads up to where they end then, whatever its budget.

use std::collections::{HashMap, HashSet};

use freshet_dataflow::Chunk;

use super::Coordinator;
use super::cursor::Cursor;
use crate::runtime::committer::Target;

/// A cursor with more unread records than this is working off a backlog, at the budget's pace.
const LEVEL_WITHIN: u64 = 1 << 16;

#[derive(Default)]
pub struct Inserts {
    /// The topics that have been inserted into since the last commit began.
    pub uncommitted: HashSet<String>,
    /// The engine's own rows, until their commit begins. In an open transaction they would look
    /// like the last commit's, still unmarked, and whoever asked for their topic's end would wait.
    pub held: Vec<(Target, Chunk)>,
    /// Where the topics of the commits that are under way ended before them.
    fences: HashMap<String, Vec<u64>>,
    /// The last of those commits.
    epoch: u64,
}

impl Inserts {
    pub fn fence(&self, topic: Option<&str>) -> Option<&[u64]> {
        self.fences.get(topic?).map(Vec::as_slice)
    }

    /// The offset that a partition must not be read beyond for now.
    pub fn limit(&self, cursor: &Cursor, partition: u32) -> Option<u64> {
        let fence = self.fence(cursor.relation.topic()).filter(|_| !cursor.is_bounded())?;
        Some(fence.get(partition as usize).copied().unwrap_or(0))
    }
}

impl Coordinator {
    /// Empty if the log cannot tell. A reader of the topic then finds out why.
    fn ends_of(&self, topic: &str) -> Vec<u64> {
        let offsets = self.process.config.log.offsets(topic).unwrap_or_default();
        offsets.iter().map(|offsets| offsets.stable).collect()
    }

    /// Must come before the committer has all of the present epoch, which ends a commit.
    pub(super) fn fence_inserts(&mut self) {
        // The commit before it may have ended during this epoch.
        self.release_inserts();
        let topics = std::mem::take(&mut self.inserts.uncommitted);
        // Otherwise nothing is shown before its inputs are read to their end.
        if !self.process.is_following() || self.process.config.stepped {
            return;
        }
        for topic in topics {
            self.inserts.epoch = self.epoch;
            if !self.inserts.fences.contains_key(&topic) {
                let ends = self.ends_of(&topic);
                self.inserts.fences.insert(topic, ends);
            }
        }
    }

    /// Lifts the fences if their commits are through.
    pub(super) fn release_inserts(&mut self) {
        if self.commits.last() < self.inserts.epoch {
            return;
        }
        for (topic, before) in std::mem::take(&mut self.inserts.fences) {
            let after = self.ends_of(&topic);
            let cursors = self.cursors.values_mut().filter(|cursor| !cursor.is_bounded());
            for cursor in cursors.filter(|cursor| cursor.relation.topic() == Some(&topic)) {
                let partitions = cursor.partitions.iter().zip(&before);
                let unread =
                    partitions.map(|(own, end)| end.saturating_sub(own.next.max(own.owed)));
                if cursor.is_active() && unread.sum::<u64>() <= LEVEL_WITHIN {
                    cursor.partitions.iter_mut().zip(&after).for_each(|(own, &end)| own.owed = end);
                }
            }
            self.stirred = true;
        }
    }
}
