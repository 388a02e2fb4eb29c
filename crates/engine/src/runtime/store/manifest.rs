//! What a commit saves, as plain data. It is stored as JSON; see `docs/storage.md`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use freshet_connectors::file::Fingerprint;
use freshet_dataflow::{Blob, DataflowId, Layout, Location, Mark, Rows, Saved, Spec};
use freshet_plan::{Query, Relation, RelationId};
use freshet_sql::Catalog;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Store;
use crate::runtime::coordinator::Life;
use crate::runtime::protocol::{CursorId, Destination, Feed};
use crate::runtime::{Failure, Result};

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub epoch: u64,
    pub now: i64,
    pub contents: Contents,
}

/// A commit that leaves these as they were writes no manifest.
#[derive(Serialize, Deserialize)]
pub struct Contents {
    pub definitions: Location,
    pub progress: Progress,
    pub stored: Stored,
    /// How much of each stream's file has been written.
    pub file_lengths: BTreeMap<RelationId, u64>,
}

/// The state of some workers.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stored {
    pub states: BTreeMap<DataflowId, Vec<Saved<Location>>>,
    /// Blobs that no state uses yet, whose files must not be lost track of.
    pub rewrites: Vec<Location>,
}

/// What only statements change.
#[derive(Serialize, Deserialize)]
pub struct Definitions {
    pub catalog: Catalog,
    pub relations: Vec<SavedRelation>,
    /// Each after those that it reads.
    pub dataflows: Vec<Recipe>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SavedRelation {
    pub relation: Arc<Relation>,
    /// The dataflow that keeps the table, or makes the stream.
    pub dataflow: Option<DataflowId>,
    /// Those that kept it under earlier definitions, for the queries that still read them.
    pub earlier: Vec<DataflowId>,
    /// Where its topic ended when its query started.
    pub base: Option<Vec<u64>>,
    /// Its readers must use its topic.
    pub has_other_writers: bool,
}

/// How to build a dataflow.
#[derive(Clone, Serialize, Deserialize)]
pub struct Recipe {
    pub spec: Arc<Spec>,
    pub destination: Option<Destination>,
    pub query: Option<Query>,
    /// What the processing log calls it; `None` if another dataflow reports the same faults.
    pub name: Option<String>,
    /// The dataflows whose tables it reads.
    pub tables: Vec<DataflowId>,
    /// Dataflows that exist for its sake only.
    pub helpers: Vec<DataflowId>,
    pub paused: bool,
    /// The query has been ended, and only its result is kept.
    pub terminated: bool,
    /// That result's, if it is a table.
    pub layout: Option<Layout>,
    /// Set for a client's query, in process 0.
    #[serde(skip)]
    pub leash: Option<Arc<freshet_dataflow::Leash>>,
}

/// How far the inputs have been read.
#[derive(Serialize, Deserialize)]
pub struct Progress {
    pub cursors: Vec<SavedCursor>,
    pub feeds: BTreeMap<DataflowId, Vec<Feed>>,
}

#[derive(Serialize, Deserialize)]
pub struct SavedCursor {
    pub id: CursorId,
    pub relation: RelationId,
    /// Set if the relation has been given another since.
    pub definition: Option<Arc<Relation>>,
    /// Each partition's next offset and highest event time.
    pub partitions: Vec<(u64, i64)>,
    pub provenance: Provenance,
    pub life: Life,
    pub paused: bool,
    pub is_at_beginning: bool,
    pub fixed_time: Option<i64>,
    pub has_append_times: bool,
    pub mark: Mark,
}

/// What tells whether a cursor's input is still the one that it has read.
#[derive(Clone, Serialize, Deserialize)]
pub enum Provenance {
    Topic(u128),
    Files(Vec<(PathBuf, FileIdentity)>),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum FileIdentity {
    /// A pipe, or a growing file that nothing has been read from.
    Unknown,
    Small {
        hash: u64,
    },
    Large {
        length: u64,
        modified: SystemTime,
    },
    /// What has been read of a growing file.
    Prefix(Fingerprint),
}

impl Stored {
    pub fn absorb(&mut self, other: Stored) {
        self.rewrites.extend(other.rewrites);
        for (id, parts) in other.states {
            match self.states.get_mut(&id) {
                Some(own) => own.iter_mut().zip(parts).for_each(|(own, part)| own.absorb(part)),
                None => drop(self.states.insert(id, parts)),
            }
        }
    }

    pub fn blobs(&self) -> impl Iterator<Item = &Location> {
        self.states.values().flatten().flat_map(|part| &part.pieces).map(|piece| &piece.blob)
    }
}

impl Contents {
    pub fn locations(&self) -> impl Iterator<Item = &Location> {
        self.stored.blobs().chain(&self.stored.rewrites).chain([&self.definitions])
    }
}

/// A blob of one row, which is the value as JSON.
pub fn json_blob(value: &impl Serialize) -> Result<Arc<Blob>> {
    let mut rows = Rows::default();
    serde_json::to_writer(rows.packed.buffer(), value)
        .map_err(|error| Failure(format!("cannot save the catalog: {error}")))?;
    rows.packed.seal(0, 0, 1);
    Ok(Blob::new(rows.into()))
}

impl Store {
    pub fn load_json<T: DeserializeOwned>(&self, location: &Location) -> Result<T> {
        self.prepare(&[location])?;
        let (_, rows) = self.load(location)?;
        // Other blobs of the same file have yet to be verified.
        self.end_recovery();
        let mut reader = serde_json::Deserializer::from_slice(rows.bytes());
        reader.disable_recursion_limit();
        T::deserialize(&mut reader).map_err(|error| {
            Failure(format!("{} cannot be read: {error}", self.path(&location.file).display()))
        })
    }
}
