//! A place in a topic or in some files, shared by all queries that stand there.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use freshet_data::Position;
use freshet_dataflow::Mark;
use freshet_plan::{EventTime, Kind, Location, Millis, Relation};
use serde::{Deserialize, Serialize};

use super::files::{Files, Split};
use crate::runtime::Result;
use crate::runtime::protocol::{Consumed, CursorId, InletId, PartitionShare, Piece, Shares};
use crate::runtime::store::manifest::{Provenance, SavedCursor};

/// A partition that has been caught up for this long is quiet.
const QUIET_AFTER: Millis = 5_000;
/// How often an epoch is cut while a watermark follows the clock or a growing file is watched.
const TICK: Millis = 100;

#[derive(Clone, Copy)]
pub struct Partition {
    pub next: u64,
    /// The end, as last heard.
    pub end: u64,
    /// The next epoch reads at least up to here, where a commit of inserted rows ends.
    pub owed: u64,
    pub high: i64,
    /// The clock when it was first found caught up after its last record.
    caught_up_at: Option<i64>,
    /// The clock when it was last caught up, or opened.
    pub level_at: i64,
}

impl Partition {
    pub fn left(&self) -> u64 {
        if self.is_caught_up() { 0 } else { self.end - self.next }
    }

    pub fn new(next: u64, end: u64, now: i64) -> Self {
        Self {
            next,
            end,
            owed: 0,
            high: i64::MIN,
            caught_up_at: (next >= end).then_some(now),
            level_at: now,
        }
    }

    pub fn is_caught_up(&self) -> bool {
        self.caught_up_at.is_some()
    }

    fn reach(&mut self, next: u64, end: u64, caught_up: bool, had_records: bool, now: i64) {
        (self.next, self.end) = (next, end.max(next));
        let earlier = self.caught_up_at.filter(|_| !had_records);
        self.caught_up_at = caught_up.then(|| earlier.unwrap_or(now));
        if caught_up || earlier.is_some() {
            self.level_at = now;
        }
    }

    pub fn owes(&self) -> bool {
        self.next < self.owed
    }

    /// Learns of records that the reader has not heard of yet.
    pub fn extend_to(&mut self, end: u64, now: i64) {
        if end > self.end {
            self.end = end;
        }
        if end > self.next && self.caught_up_at.take().is_some() {
            self.level_at = now;
        }
    }
}

/// For how long a cursor reads.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Life {
    /// For as long as it has readers.
    Open,
    /// As `Open`, but once it is level, its readers take their rows from the stream's query.
    CatchingUp,
    /// Up to where the partitions ended when it was opened, where it is complete.
    Bounded,
}

pub struct Cursor {
    pub relation: Arc<Relation>,
    /// Each with the fields that it reads.
    pub readers: BTreeMap<InletId, Vec<usize>>,
    /// What the workers have been told to decode.
    pub decoded: Option<Vec<usize>>,
    pub partitions: Vec<Partition>,
    pub files: Option<Files>,
    /// Known only if state is saved.
    pub topic_id: u128,
    pub life: Life,
    pub paused: bool,
    pub failure: Option<String>,
    /// It has read nothing, and starts where a new query would.
    pub is_at_beginning: bool,
    /// It is reading the last of a derived stream's topic, whose query stands still for it.
    pub is_handing_over: bool,
    /// In the last epoch it read as far as the cursor ahead of it had come before.
    pub close_behind: bool,
    /// The event time of all rows, in a complete file that states none.
    fixed_time: Option<i64>,
    /// The broker stamps the topic's records with its clock.
    has_append_times: bool,
    /// The last mark; its watermark never goes back.
    pub mark: Mark,
}

fn is_complete_file(relation: &Relation) -> bool {
    let location = relation.storage.as_ref().map(|storage| &storage.location);
    matches!(location, Some(Location::File { growing: false, .. }))
}

/// With no stated delay, no row of a complete file is late.
pub fn watermark_delay(relation: &Relation) -> Millis {
    relation.timing.watermark_delay.unwrap_or(if is_complete_file(relation) {
        Millis::MAX / 2
    } else {
        0
    })
}

impl Cursor {
    pub fn new(
        relation: Arc<Relation>,
        mut partitions: Vec<Partition>,
        files: Option<Files>,
        life: Life,
        now: i64,
    ) -> Self {
        let is_timeless =
            is_complete_file(&relation) && relation.timing.event_time == EventTime::Record;
        // A table's rows then come before any stream's.
        let fixed_time = is_timeless.then_some(if relation.kind == Kind::Table { 0 } else { now });
        partitions.iter_mut().for_each(|partition| partition.high = fixed_time.unwrap_or(i64::MIN));
        let mut cursor = Self {
            relation,
            topic_id: 0,
            readers: BTreeMap::new(),
            decoded: None,
            partitions,
            files,
            life,
            paused: false,
            failure: None,
            is_at_beginning: false,
            is_handing_over: false,
            close_behind: false,
            fixed_time,
            has_append_times: false,
            mark: Mark::START,
        };
        cursor.mark = cursor.blank_mark();
        cursor
    }

    /// One without readers that stands where this one does.
    pub fn fork(&self, relation: Arc<Relation>) -> Self {
        let files = self.files.as_ref().map(|files| files.fork(&relation));
        let (partitions, readers, failure) =
            (self.partitions.clone(), BTreeMap::new(), self.failure.clone());
        Self {
            relation,
            files,
            partitions,
            readers,
            failure,
            decoded: None,
            paused: false,
            is_at_beginning: false,
            ..*self
        }
    }

    /// `present` is its relation as it is now declared.
    pub fn save(&self, id: CursorId, present: &Arc<Relation>) -> SavedCursor {
        SavedCursor {
            id,
            relation: self.relation.id,
            definition: (!Arc::ptr_eq(present, &self.relation)).then(|| Arc::clone(&self.relation)),
            partitions: self
                .partitions
                .iter()
                .map(|partition| (partition.next, partition.high))
                .collect(),
            provenance: self
                .files
                .as_ref()
                .map_or(Provenance::Topic(self.topic_id), Files::provenance),
            life: self.life,
            paused: self.paused,
            is_at_beginning: self.is_at_beginning,
            fixed_time: self.fixed_time,
            has_append_times: self.has_append_times,
            mark: self.mark,
        }
    }

    pub fn restore(&mut self, saved: &SavedCursor) {
        self.partitions
            .iter_mut()
            .zip(&saved.partitions)
            .for_each(|(partition, &(_, high))| partition.high = high);
        (self.paused, self.is_at_beginning) = (saved.paused, saved.is_at_beginning);
        (self.fixed_time, self.mark) = (saved.fixed_time, saved.mark);
        self.has_append_times = saved.has_append_times;
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.files.as_ref().map(|files| files.paths()).unwrap_or_default()
    }

    /// Says only what kind of input this is.
    pub fn blank_mark(&self) -> Mark {
        Mark { delay: watermark_delay(&self.relation), bounded: self.is_bounded(), ..Mark::START }
    }

    pub fn is_active(&self) -> bool {
        !self.paused && self.failure.is_none()
    }

    pub fn is_caught_up(&self) -> bool {
        self.partitions.iter().all(Partition::is_caught_up)
    }

    /// Whether the partitions' ends are final.
    pub fn is_bounded(&self) -> bool {
        self.life == Life::Bounded || is_complete_file(&self.relation)
    }

    /// Records of a topic, or bytes of files, that are known to be unread.
    pub fn left(&self) -> u64 {
        self.partitions.iter().map(Partition::left).sum()
    }

    pub fn offsets(&self) -> Vec<u64> {
        self.partitions.iter().map(|partition| partition.next).collect()
    }

    /// Whether readers of one could as well be readers of the other, once both stand alike.
    pub fn is_like(&self, other: &Cursor) -> bool {
        let shareable = |cursor: &Cursor| cursor.is_active() && cursor.life != Life::Bounded;
        Arc::ptr_eq(&self.relation, &other.relation)
            && self.life == other.life
            && self.partitions.len() == other.partitions.len()
            && shareable(self)
            && shareable(other)
            && self.paths() == other.paths()
    }

    /// What the workers are to read: up to `budget` bytes of the partitions that `may_read`, and
    /// not beyond `limits` or `fences`.
    pub fn shares(
        &mut self,
        budget: usize,
        limits: Option<&[u64]>,
        fences: &[Option<u64>],
        may_read: &dyn Fn(u32) -> bool,
        now: i64,
    ) -> Result<Option<Shares>> {
        self.is_at_beginning = false;
        let bounded = self.is_bounded();
        let is_wanted = |&(index, partition): &(u32, &Partition)| {
            may_read(index) && !(bounded && partition.is_caught_up())
        };
        let wanted: Vec<_> = (0..).zip(&self.partitions).filter(is_wanted).collect();
        let behind = wanted.iter().filter(|(_, partition)| !partition.is_caught_up()).count();
        if wanted.is_empty() {
            return Ok(None);
        }
        let Some(files) = &mut self.files else {
            let share = |(index, partition): (u32, &Partition)| {
                let end = if bounded {
                    Some(partition.end)
                } else {
                    limits.map(|limits| limits[index as usize])
                };
                let fence = fences[index as usize].map(|fence| fence.max(partition.next));
                let end = end.into_iter().chain(fence).min();
                PartitionShare {
                    partition: index,
                    high: partition.high,
                    expected: partition.end.max(partition.owed),
                    least: partition.owed.min(end.unwrap_or(u64::MAX)),
                    end,
                }
            };
            let bytes_each = budget.div_ceil(if behind > 0 { behind } else { wanted.len() });
            return Ok(Some(Shares::Topic {
                partitions: wanted.into_iter().map(share).collect(),
                bytes_each,
            }));
        };

        // Files that are furthest behind in time go first, since rows of the others may have to wait.
        let mut order: Vec<_> =
            wanted.into_iter().map(|(index, partition)| (partition.high, index)).collect();
        order.sort_unstable();
        files.begin_epoch();
        let (mut pieces, mut left) = (Vec::<Piece>::new(), budget as u64);
        for (_, index) in order {
            let partition = &mut self.partitions[index as usize];
            let first = pieces.len();
            let Split { next, end, caught_up } =
                files.split(index, partition.next, &mut left, &mut pieces)?;
            partition.reach(next, end, caught_up, pieces.len() > first, now);
            if left == 0 {
                break;
            }
        }
        let time = self.fixed_time.unwrap_or(now);
        Ok((!pieces.is_empty()).then_some(Shares::Files { pieces, time }))
    }

    /// Takes in what the workers have read of `shares`. For each piece of a file, tells the highest
    /// event time before it.
    pub fn absorb(&mut self, shares: &Shares, reports: &[&Consumed], now: i64) -> Vec<i64> {
        self.failure = self
            .failure
            .take()
            .or_else(|| reports.iter().find_map(|report| report.failure.clone()));
        let bounded = self.is_bounded();
        let pieces = match shares {
            Shares::Files { pieces, .. } => pieces,
            Shares::Topic { partitions: shares, .. } => {
                for reached in reports.iter().flat_map(|report| &report.partitions) {
                    let partition = &mut self.partitions[reached.partition as usize];
                    let end = if bounded { partition.end } else { reached.end };
                    let caught_up = if bounded { reached.next >= end } else { reached.caught_up };
                    // A reader's end may count an open transaction, which cannot be waited for.
                    let end = if caught_up { reached.next } else { end };
                    partition.reach(reached.next, end, caught_up, reached.had_records, now);
                    partition.high = reached.high;
                    if reached.had_records {
                        self.has_append_times = reached.has_append_times;
                    }
                }
                let at_limit = |share: &PartitionShare| {
                    share
                        .end
                        .is_some_and(|end| self.partitions[share.partition as usize].next >= end)
                };
                self.close_behind = !bounded && shares.iter().all(at_limit);
                return Vec::new();
            }
        };
        let mut highs = vec![i64::MIN; pieces.len()];
        reports
            .iter()
            .flat_map(|report| &report.pieces)
            .for_each(|&(piece, high)| highs[piece] = high);
        for (piece, high) in pieces.iter().zip(&mut highs) {
            let so_far = &mut self.partitions[piece.partition as usize].high;
            (*high, *so_far) = (*so_far, (*high).max(*so_far));
        }
        highs
    }

    /// Since when all partitions have been caught up.
    fn idle_since(&self) -> Option<i64> {
        self.partitions
            .iter()
            .try_fold(i64::MIN, |since, partition| Some(since.max(partition.caught_up_at?)))
    }

    /// From when the watermark follows the clock, if no record comes.
    fn follows_clock_from(&self) -> Option<i64> {
        let timing = &self.relation.timing;
        let wait = match timing.event_time {
            EventTime::Ingress => Some(0),
            EventTime::Record if self.has_append_times => timing.idle_timeout.or(Some(QUIET_AFTER)),
            _ => timing.idle_timeout,
        };
        Some(self.idle_since()?.saturating_add(wait?)).filter(|_| !self.is_bounded())
    }

    /// How far the cursor has come by the end of this epoch.
    pub fn mark(&mut self, now: i64, input_has_ended: bool) -> Mark {
        if !self.is_active() {
            return self.mark;
        }
        let (source, delay, bounded) =
            (self.relation.id.0, watermark_delay(&self.relation), self.is_bounded());
        let mark = |(partition, state): (u32, &Partition)| {
            let Partition { next, high, caught_up_at, .. } = *state;
            let unread = Position { high, source, partition, offset: next, sequence: 0 };
            Mark {
                watermark: if bounded && state.is_caught_up() {
                    i64::MAX
                } else {
                    high.saturating_sub(delay)
                },
                holder: (source, partition),
                quiet: caught_up_at
                    .is_some_and(|since| bounded || input_has_ended || now - since >= QUIET_AFTER),
                unread: if state.is_caught_up() { Position::MAX } else { unread },
                high,
                delay,
                bounded,
            }
        };
        let mut mark =
            (0..).zip(&self.partitions).map(mark).reduce(Mark::and).unwrap_or(Mark::COMPLETE);
        if self.follows_clock_from().is_some_and(|from| now >= from) {
            mark.watermark = mark.watermark.max(now.saturating_sub(delay));
        }
        mark.watermark = mark.watermark.max(self.mark.watermark);
        self.mark = mark;
        mark
    }

    /// When an epoch is next needed, though no record comes. `last` is the last epoch's clock.
    pub fn timer(&self, last: i64) -> Option<i64> {
        if !self.is_active() || self.is_bounded() {
            return None;
        }
        let quiet = self
            .partitions
            .iter()
            .filter_map(|partition| Some(partition.caught_up_at? + QUIET_AFTER));
        let clock = self.follows_clock_from().map(|from| from.max(last + TICK));
        let growth = self.files.is_some().then_some(last + TICK);
        quiet.filter(|&time| time > last).chain(clock).chain(growth).min()
    }
}
