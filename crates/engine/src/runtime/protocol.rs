//! What the coordinator and the workers say to each other.
//!
//! An epoch takes two rounds. On [`Command::Begin`] each worker reads its share and reports how far
//! it came. From that the coordinator works out each cursor's mark, and on [`Command::Close`] the
//! workers finish the epoch and report again.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use freshet_data::Field;
use freshet_dataflow::{
    Chunk, DataflowId, Epoch, Fault, Layout, Location, Mark, Read, Saved, Standing,
};
use freshet_plan::{Relation, RelationId};
use serde::{Deserialize, Serialize};

use super::Traffic;
use super::record::Origin;
use super::source_file::Edition;
use super::store::manifest::{Recipe, Stored};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CursorId(pub u64);

/// One of a plan's `Records` nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct InletId(pub DataflowId, pub usize);

/// Where an inlet gets its records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Feed {
    Cursor(CursorId),
    /// The dataflow that exports this stream.
    Stream(RelationId),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Destination {
    Topic { relation: Arc<Relation>, partitions: u32, ordered: bool, origin: Origin },
    File { relation: Arc<Relation> },
    Client,
}

/// The state that a dataflow starts with.
#[derive(Clone, Serialize, Deserialize)]
pub enum Begin {
    Fresh,
    From(DataflowId),
    Restored(Vec<Saved<Location>>),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Command {
    Declare(RelationId, Vec<Field>),
    /// Goes on after a saved epoch, whose state is in these blobs.
    Resume {
        epoch: Epoch,
        blobs: Vec<Location>,
    },
    Install {
        recipe: Box<Recipe>,
        begin: Begin,
        is_shadow: bool,
    },
    /// Writes the changes that lead from the first table to the second.
    WriteDifference {
        id: DataflowId,
        tables: [DataflowId; 2],
        key: Vec<usize>,
        destination: Destination,
    },
    Succeed {
        old: DataflowId,
        shadow: DataflowId,
        keeps_readers: bool,
    },
    Remove(DataflowId),
    /// Sets the indexes for lookups: each one's table and key fields.
    KeepIndexes(Vec<(DataflowId, Vec<usize>)>),
    Pause(DataflowId, bool),
    /// Ends a dataflow, but keeps its table. Worker 0 answers.
    Freeze(DataflowId),
    /// One that is open already keeps its readers.
    OpenCursor {
        id: CursorId,
        relation: Arc<Relation>,
        files: Vec<PathBuf>,
        starts: Vec<u64>,
    },
    /// Sets the fields that a cursor decodes.
    Decode(CursorId, Vec<usize>),
    CloseCursor(CursorId),
    Connect {
        inlet: InletId,
        to: Feed,
    },
    Begin {
        epoch: Epoch,
        reads: Vec<CursorRead>,
    },
    Close {
        marks: Vec<CursorMark>,
        /// Set if the epoch ends a commit, to the dataflows whose state that saves.
        commit: Option<Vec<DataflowId>>,
    },
    /// Every process has committed this epoch.
    Show(u64),
    /// Reads tables in the other processes.
    Read {
        reads: Vec<Read>,
        now: i64,
    },
    Stop {
        failure: Option<String>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CursorRead {
    pub cursor: CursorId,
    pub shares: Shares,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Shares {
    Topic {
        partitions: Vec<PartitionShare>,
        bytes_each: usize,
    },
    /// Dealt out to the workers in turn.
    Files {
        pieces: Vec<Piece>,
        time: i64,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PartitionShare {
    pub partition: u32,
    pub high: i64,
    /// Records up to here are known to exist, so they are worth a short wait.
    pub expected: u64,
    /// Records up to here are read whatever the budget, and are worth a long wait.
    pub least: u64,
    pub end: Option<u64>,
}

/// Whole records of one file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece {
    pub partition: u32,
    pub bytes: Range<u64>,
    pub edition: Edition,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CursorMark {
    pub cursor: CursorId,
    pub mark: Mark,
    /// For each piece of this epoch, the highest event time in its file before it.
    pub highs: Vec<i64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Report {
    /// A topic has something to read.
    Ready,
    Read(Vec<Consumed>),
    Done(Box<Done>),
    Frozen(Option<Box<Layout>>),
    /// Another process has put its state in the state topic.
    Saved {
        epoch: u64,
        stored: Stored,
    },
    Committed {
        process: usize,
        epoch: u64,
    },
    Rows(Vec<(Chunk, Vec<Fault>)>),
    /// Work is held up by something outside, or with `None` no longer is.
    Stalled(Option<String>),
    Failed(String),
}

/// What one worker read through one cursor.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Consumed {
    pub cursor: CursorId,
    pub rows: u64,
    pub bytes: u64,
    /// Rows stamped so far ahead of the clock that they moved no watermark.
    pub ahead: u64,
    pub partitions: Vec<Reached>,
    /// The index of each piece that it read, and the highest event time in it.
    pub pieces: Vec<(usize, i64)>,
    /// The decoded fields that no record has had yet; `None` if it has seen no record.
    pub unseen: Option<Vec<usize>>,
    pub failure: Option<String>,
}

impl Consumed {
    pub fn nothing(cursor: CursorId) -> Self {
        let (partitions, pieces) = Default::default();
        Self {
            cursor,
            rows: 0,
            bytes: 0,
            ahead: 0,
            partitions,
            pieces,
            unseen: None,
            failure: None,
        }
    }

    /// Takes in the fields that one more decoder has not seen.
    pub fn note_unseen(&mut self, fields: Vec<usize>) {
        match &mut self.unseen {
            Some(unseen) => unseen.retain(|field| fields.contains(field)),
            none => *none = Some(fields),
        }
    }
}

/// A later one for a partition replaces an earlier one.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Reached {
    pub partition: u32,
    pub next: u64,
    pub end: u64,
    pub caught_up: bool,
    pub high: i64,
    pub had_records: bool,
    pub has_append_times: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Done {
    pub load: Load,
    pub standings: Vec<Standing>,
    pub faults: Vec<Flaw>,
    pub written: Vec<Written>,
    pub results: Vec<(DataflowId, Chunk)>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Load {
    pub worker: usize,
    pub state_bytes: u64,
    /// By the worker's process.
    pub received: Traffic,
}

/// A fault, with the record behind it if the worker still has that.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Flaw {
    /// `None` if the record could not be read at all.
    pub dataflow: Option<DataflowId>,
    pub fault: Fault,
    pub record: Option<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Written {
    pub dataflow: DataflowId,
    pub rows: u64,
    pub bytes: u64,
}
