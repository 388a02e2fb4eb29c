//! Keeping count, and telling how things stand.

use std::ops::Range;
use std::path::PathBuf;

use freshet_dataflow::DataflowId;
use freshet_plan::RelationId;

use super::Coordinator;
use super::dataflow::Dataflow;
use super::relations::Known;
use crate::runtime::protocol::{Consumed, CursorId, Written};
use crate::runtime::{Holder, Progress, QueryState, QueryStatus, Status};

/// As seconds, the years from 2001 to 2096.
const LIKE_SECONDS: Range<i64> = 1_000_000_000..4_000_000_000;

/// What has been learnt of a source by reading it.
#[derive(Default)]
pub struct SourceNotes {
    /// Its partitions, if they are files.
    pub files: Vec<PathBuf>,
    ahead_of_clock: u64,
    /// The highest event time.
    latest: i64,
    /// For each field that has been decoded, whether any record has had it.
    seen: std::collections::BTreeMap<usize, bool>,
}

impl Known {
    fn notices(&self) -> impl Iterator<Item = String> {
        let (name, notes) = (&self.saved.relation.name, &self.notes);
        let unseen = notes.seen.iter().filter(|(_, seen)| !**seen).map(move |(&field, _)| {
            let column = &self.saved.relation.fields[field].name;
            format!("no record of {name} has had the column {column}, so it is NULL throughout; is it spelt as in the data?")
        });
        let ahead = (notes.ahead_of_clock > 0).then(|| {
            let count = notes.ahead_of_clock;
            format!("{count} of {name}'s records were stamped more than MAX_CLOCK_SKEW ahead of the clock; they were processed, but moved no watermark")
        });
        let seconds = LIKE_SECONDS.contains(&notes.latest).then(|| {
            format!("{name}'s event times are in early 1970, so they probably count seconds; derive a stream whose TIMESTAMP column is 1000 times as much")
        });
        unseen.chain(ahead).chain(seconds)
    }
}

impl Coordinator {
    pub(super) fn count_reading(&mut self, id: CursorId, reports: &[&Consumed]) {
        let cursor = &self.cursors[&id];
        let rows: u64 = reports.iter().map(|report| report.rows).sum();
        self.progress.rows_read += rows;
        self.progress.bytes_read += reports.iter().map(|report| report.bytes).sum::<u64>();
        for inlet in cursor.readers.keys() {
            self.dataflows.entry(inlet.0).and_modify(|dataflow| dataflow.counts.rows_read += rows);
        }
        let Some(Known { notes, .. }) = self.relations.get_mut(&cursor.relation.id) else { return };
        notes.latest =
            cursor.partitions.iter().fold(notes.latest, |latest, it| latest.max(it.high));
        notes.ahead_of_clock += reports.iter().map(|report| report.ahead).sum::<u64>();
        for unseen in reports.iter().filter_map(|report| report.unseen.as_ref()) {
            for field in cursor.decoded.iter().flatten() {
                *notes.seen.entry(*field).or_default() |= !unseen.contains(field);
            }
        }
    }

    pub(super) fn count_writing(&mut self, written: &Written) {
        let Some(dataflow) = self.dataflows.get_mut(&written.dataflow) else { return };
        dataflow.counts.rows_written += written.rows;
        dataflow.counts.last_written = self.epoch;
        if dataflow.recipe.query.is_some() {
            self.progress.rows_written += written.rows;
        }
        if let Some(topic) = dataflow.topic() {
            *self.topic_writes.entry(topic.into()).or_default() += 1;
        }
    }

    pub fn status(&self) -> Status {
        let left = |files: bool| {
            let cursors = self
                .cursors
                .values()
                .filter(|cursor| cursor.is_active() && cursor.files.is_some() == files);
            cursors.map(|cursor| cursor.left()).sum()
        };
        let mut relations: Vec<_> = self.relations.values().collect();
        relations.sort_by_key(|known| known.saved.relation.id);
        let stalled = self.stalled.iter().map(|reason| format!("waiting: {reason}"));
        Status {
            queries: self
                .dataflows
                .iter()
                .filter_map(|(&id, dataflow)| self.query_status(id, dataflow))
                .collect(),
            progress: Progress {
                bytes_left: left(true),
                records_left: left(false),
                ..self.progress
            },
            set_aside: self.log.summary.clone(),
            unanswered_windows: self.unanswered_windows,
            notices: stalled.chain(relations.into_iter().flat_map(Known::notices)).collect(),
        }
    }

    fn query_status(&self, id: DataflowId, dataflow: &Dataflow) -> Option<QueryStatus> {
        let query = dataflow
            .recipe
            .query
            .as_ref()
            .filter(|_| !dataflow.recipe.terminated && dataflow.replaces.is_none())?;
        let upstream = self.upstream(&[id], false);
        let cursors = || upstream.cursors.iter().map(|id| &self.cursors[id]);
        let behind = cursors()
            .flat_map(|cursor| &cursor.partitions)
            .filter(|partition| !partition.is_caught_up());
        let uncommitted = self
            .commits
            .uncommitted
            .iter()
            .filter(|epoch| epoch.epoch <= dataflow.counts.last_written);
        let work = (behind.map(|partition| partition.level_at))
            .chain(dataflow.standing.waits.iter().map(|wait| wait.since))
            .chain(uncommitted.map(|epoch| epoch.at));
        // A complete file with no stated delay has a watermark far below any time.
        let known = |watermark: i64| Some(watermark).filter(|&watermark| watermark > i64::MIN / 4);
        let input = dataflow.standing.marks.map(|(input, _)| input);
        let holder = input.filter(|mark| mark.watermark < i64::MAX).and_then(|mark| {
            let source =
                self.relations.get(&RelationId(mark.holder.0))?.saved.relation.name.clone();
            Some(Holder { source, partition: mark.holder.1, quiet: mark.quiet })
        });
        Some(QueryStatus {
            id: query.id.clone(),
            state: match self.failure_among(&upstream) {
                Some(failure) => QueryState::Failed(failure.0),
                None if dataflow.recipe.paused => QueryState::Paused,
                None => QueryState::Running,
            },
            rows_read: dataflow.counts.rows_read,
            rows_written: dataflow.counts.rows_written,
            lag: cursors()
                .filter(|cursor| cursor.files.is_none())
                .map(|cursor| cursor.left())
                .sum(),
            state_bytes: dataflow.standing.state_bytes,
            set_aside: dataflow.counts.set_aside.clone(),
            input_watermark: input.and_then(|mark| known(mark.watermark)),
            output_watermark: dataflow
                .standing
                .marks
                .and_then(|(_, output)| known(output.watermark)),
            held_by: holder,
            oldest_work: work.min().map(|since| (self.process.now() - since).max(0)),
            open_windows: dataflow.standing.open_windows,
            stages: dataflow.standing.stages.clone(),
        })
    }
}
