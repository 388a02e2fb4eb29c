//! Opening cursors, anew or where a commit left them, and learning where their inputs end.

use std::ops::Range;
use std::sync::Arc;

use freshet_connectors::log::Offsets;
use freshet_plan::Relation;

use super::cursor::{Cursor, Life, Partition};
use super::files::Files;
use super::{Coordinator, processing_log};
use crate::runtime::protocol::{Command, CursorId};
use crate::runtime::store::manifest::{Provenance, SavedCursor};
use crate::runtime::{Failure, Result};

/// Where a cursor starts.
pub enum Opening {
    /// Partitions that have no offset here start at their beginning.
    At(Vec<u64>),
    /// At a topic's present end.
    End,
}

impl Opening {
    fn offset(&self, partition: usize, first: u64, end: u64) -> u64 {
        match self {
            Self::At(offsets) => offsets.get(partition).copied().unwrap_or(first),
            Self::End => end,
        }
    }

    fn in_topic(&self, offsets: &[Offsets], now: i64) -> Vec<Partition> {
        let partition = |(index, offsets): (usize, &Offsets)| {
            let next = self.offset(index, offsets.first, offsets.stable);
            Partition::new(next, offsets.stable.max(next), now)
        };
        offsets.iter().enumerate().map(partition).collect()
    }

    /// Only reading a file tells that it is at its end.
    fn in_files(&self, files: &Files, now: i64) -> Vec<Partition> {
        let partition = |(index, extent): (usize, Range<u64>)| {
            let next = self.offset(index, extent.start, extent.start);
            Partition::new(next, extent.end.max(next + 1), now)
        };
        files.extents().into_iter().enumerate().map(partition).collect()
    }
}

impl Coordinator {
    pub(super) fn open_cursor(
        &mut self,
        relation: Arc<Relation>,
        opening: Opening,
        life: Life,
    ) -> Result<CursorId> {
        let (now, log) = (self.process.now(), &*self.process.config.log);
        let Some(topic) = relation.topic() else {
            let others = self.cursors.values().filter(|other| other.relation.id == relation.id);
            let leader =
                others.max_by_key(|other| other.offsets()).and_then(|it| it.files.as_ref());
            let files = Files::new(&relation, &self.process, leader)?;
            return self.add_cursor(Cursor::new(
                relation,
                opening.in_files(&files, now),
                Some(files),
                life,
                now,
            ));
        };
        if relation.id == processing_log::RELATION {
            self.log.create_topic(log)?;
        }
        let mut offsets = log.offsets(topic).map_err(Failure::of)?;
        let fence = self.inserts.fence(Some(topic)).unwrap_or_default();
        offsets.iter_mut().zip(fence).for_each(|(offsets, &end)| offsets.stable = end);
        let partitions = opening.in_topic(&offsets, now);
        let info = self
            .process
            .store
            .as_ref()
            .map(|_| log.describe(topic))
            .transpose()
            .map_err(Failure::of)?;
        let mut cursor = Cursor::new(relation, partitions, None, life, now);
        cursor.topic_id = info.flatten().map_or(0, |info| info.id);
        self.add_cursor(cursor)
    }

    /// A cursor whose input is not what it was fails, and keeps its place for a later start.
    pub(super) fn restore_cursor(&mut self, saved: SavedCursor) -> Result<CursorId> {
        let relation = match &saved.definition {
            Some(relation) => Arc::clone(relation),
            None => Arc::clone(&self.known(saved.relation)?.saved.relation),
        };
        let (now, log) = (self.process.now(), &*self.process.config.log);
        let offsets: Vec<_> = saved.partitions.iter().map(|&(next, _)| next).collect();
        let standing_still = offsets.iter().map(|&next| Partition::new(next, next, now)).collect();
        let mut cursor = match &saved.provenance {
            Provenance::Topic(id) => {
                let topic = relation.topic().expect("it has been read from its topic");
                let is_same =
                    log.describe(topic).map_err(Failure::of)?.is_some_and(|info| info.id == *id);
                let failure = (!is_same).then(|| {
                    format!("the topic '{topic}' has been deleted since it was last read")
                });
                let partitions = if is_same {
                    Opening::At(offsets).in_topic(&log.offsets(topic).map_err(Failure::of)?, now)
                } else {
                    standing_still
                };
                let mut cursor = Cursor::new(relation, partitions, None, saved.life, now);
                (cursor.topic_id, cursor.failure) = (*id, failure);
                cursor
            }
            Provenance::Files(known) => {
                let mut files = Files::known(&relation, &self.process, known);
                let is_complete = saved.mark.watermark == i64::MAX;
                let resumed = files.resume(offsets, is_complete);
                let (partitions, failure) = match resumed {
                    Ok(offsets) if !is_complete => {
                        (Opening::At(offsets).in_files(&files, now), None)
                    }
                    resumed => (standing_still, resumed.err()),
                };
                let mut cursor = Cursor::new(relation, partitions, Some(files), saved.life, now);
                cursor.failure = failure.map(|failure| failure.0);
                cursor
            }
        };
        cursor.restore(&saved);
        self.add_cursor(cursor)
    }

    fn add_cursor(&mut self, cursor: Cursor) -> Result<CursorId> {
        let id = CursorId(self.new_id());
        self.known(cursor.relation.id)?.notes.files = cursor.paths();
        self.broadcast(opening_of(id, &cursor));
        self.cursors.insert(id, cursor);
        Ok(id)
    }

    /// A new cursor where this one stands.
    pub(super) fn fork(&mut self, id: CursorId, relation: Arc<Relation>) -> Result<CursorId> {
        self.add_cursor(self.cursors[&id].fork(relation))
    }

    /// Gives a cursor on growing files a partition for each that has come to match its pattern.
    pub(super) fn add_new_files(&mut self, id: CursorId) {
        let now = self.process.now();
        let cursor = self.cursors.get_mut(&id).expect("the cursor is open");
        let is_open = cursor.is_active() && !cursor.is_bounded();
        let Some(files) = cursor.files.as_mut().filter(|_| is_open) else { return };
        match files.discover() {
            Ok(false) => {}
            Ok(true) => {
                let all = Opening::At(Vec::new()).in_files(files, now);
                cursor.partitions.extend(&all[cursor.partitions.len()..]);
                cursor.decoded = None;
                if let Some(known) = self.relations.get_mut(&cursor.relation.id) {
                    known.notes.files = cursor.paths();
                }
                self.broadcast(opening_of(id, &self.cursors[&id]));
                self.stirred = true;
            }
            Err(failure) => cursor.failure = Some(failure.0),
        }
    }

    /// Learns where the partitions end now. A file's end is not known before it is reached.
    pub(super) fn refresh_ends(&mut self, id: CursorId) -> Result<Vec<u64>> {
        let now = self.process.now();
        self.add_new_files(id);
        let cursor = self.cursors.get_mut(&id).expect("the cursor is open");
        let ends = match (&cursor.files, cursor.relation.topic()) {
            _ if cursor.is_bounded() => Vec::new(),
            (Some(files), _) => files.extents().into_iter().map(|extent| extent.end).collect(),
            (None, topic) => {
                let offsets = self
                    .process
                    .config
                    .log
                    .offsets(topic.expect("a cursor reads a topic or files"));
                let offsets = offsets.map_err(|error| {
                    Failure(format!("cannot read {}: {error}", cursor.relation.name))
                })?;
                if let Some(added @ [_, ..]) = offsets.get(cursor.partitions.len()..) {
                    cursor.partitions.extend(Opening::At(Vec::new()).in_topic(added, now));
                    cursor.decoded = None;
                    self.broadcast(opening_of(id, &self.cursors[&id]));
                    self.stirred = true;
                }
                offsets.iter().map(|offsets| offsets.stable).collect()
            }
        };
        let cursor = self.cursors.get_mut(&id).expect("the cursor is open");
        cursor
            .partitions
            .iter_mut()
            .zip(ends)
            .for_each(|(partition, end)| partition.extend_to(end, now));
        Ok(cursor
            .partitions
            .iter()
            .map(|partition| if cursor.files.is_some() { u64::MAX } else { partition.end })
            .collect())
    }
}

fn opening_of(id: CursorId, cursor: &Cursor) -> Command {
    Command::OpenCursor {
        id,
        relation: Arc::clone(&cursor.relation),
        files: cursor.paths(),
        starts: cursor.offsets(),
    }
}
