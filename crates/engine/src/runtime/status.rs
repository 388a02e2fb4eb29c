//! What the runtime tells about itself.

use std::collections::{BTreeMap, BTreeSet};

use freshet_dataflow::{Cause, StageMetrics};
use freshet_plan::QueryId;

use super::Traffic;

#[derive(Clone, Debug, Default)]
pub struct Status {
    pub queries: Vec<QueryStatus>,
    pub progress: Progress,
    pub set_aside: SetAside,
    /// What the user should know, though nothing has failed.
    pub notices: Vec<String>,
    /// Windows whose results were still to come when their `SELECT` met the end of its input.
    pub unanswered_windows: u64,
}

#[derive(Clone, Debug)]
pub struct QueryStatus {
    pub id: QueryId,
    pub state: QueryState,
    /// Records read from topics and files by this query itself.
    pub rows_read: u64,
    pub rows_written: u64,
    /// Records that its inputs' topics hold but that have not been read.
    pub lag: u64,
    pub state_bytes: u64,
    pub set_aside: BTreeMap<Cause, u64>,
    /// `None` before any event time is known; `i64::MAX` once the inputs are complete.
    pub input_watermark: Option<i64>,
    pub output_watermark: Option<i64>,
    /// The partition whose watermark is the query's.
    pub held_by: Option<Holder>,
    /// For how many milliseconds the oldest unfinished work has waited: records that are not read
    /// yet, rows held for their order, or output that is not committed.
    pub oldest_work: Option<i64>,
    /// Windows and joined rows whose results are still to come.
    pub open_windows: u64,
    /// Summed over the workers, inputs first.
    pub stages: Vec<StageMetrics>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum QueryState {
    Running,
    Paused,
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    pub source: String,
    pub partition: u32,
    pub quiet: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub epochs: u64,
    pub rows_read: u64,
    pub bytes_read: u64,
    pub rows_written: u64,
    /// Of files.
    pub bytes_left: u64,
    /// Of topics.
    pub records_left: u64,
}

#[derive(Clone, Debug, Default)]
pub struct SetAside {
    /// A record that several queries set aside for one cause counts once.
    pub counts: BTreeMap<Cause, u64>,
    /// The first few of each cause.
    pub examples: Vec<SetAsideRecord>,
    /// The topic that holds them all.
    pub topic: String,
}

impl SetAside {
    pub fn total(&self) -> u64 {
        self.counts.values().sum()
    }
}

#[derive(Clone, Debug)]
pub struct SetAsideRecord {
    pub cause: Cause,
    pub query: Option<String>,
    /// A file and line, or a topic, partition and offset. Empty if no one record is at fault.
    pub place: String,
    pub reason: String,
    pub content: String,
}

/// One process's part of the work.
#[derive(Clone, Debug, Default)]
pub struct Share {
    /// Those that it reads, by topic.
    pub partitions: BTreeMap<String, BTreeSet<u32>>,
    /// Records in them that have not been read.
    pub lag: u64,
    pub state_bytes: u64,
    /// Since the cluster last formed.
    pub received: Traffic,
}
