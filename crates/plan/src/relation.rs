//! Streams, tables and views, and where their records are kept.

use std::path::PathBuf;

use freshet_data::Field;
use freshet_formats::{Encoding, WindowSuffix};
use serde::{Deserialize, Serialize};

use crate::{Kind, Millis};

/// Never used twice, and higher for a relation that was created later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RelationId(pub u32);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Relation {
    pub id: RelationId,
    pub name: String,
    /// A view is a table with no storage.
    pub kind: Kind,
    /// Key columns first. Windowed data ends with `WINDOWSTART` and `WINDOWEND`.
    pub fields: Vec<Field>,
    /// One for each field.
    pub roles: Vec<Role>,
    pub window: Option<WindowedKey>,
    pub storage: Option<Storage>,
    pub timing: Timing,
    pub writer: Writer,
}

/// The part of a record that a column comes from and goes to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Key,
    Value,
    /// All headers, as an array of structs.
    Headers,
    /// The last header of this name.
    Header(String),
    WindowStart,
    WindowEnd,
}

/// How a window's bounds follow the key in a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WindowedKey {
    /// The start only.
    Tumbling {
        size: Millis,
    },
    Hopping {
        size: Millis,
    },
    /// The end, then the start: for sessions and any other windows that differ in length.
    Session,
}

impl From<WindowedKey> for WindowSuffix {
    fn from(key: WindowedKey) -> Self {
        match key {
            WindowedKey::Tumbling { size } | WindowedKey::Hopping { size } => Self::Start { size },
            WindowedKey::Session => Self::Session,
        }
    }
}

/// Where a relation's rows come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Writer {
    /// Its storage, which anyone may write to.
    External,
    /// The query that was created with it.
    Query,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Storage {
    pub location: Location,
    /// For a topic, the `Role::Key` columns. A file has no keys of its own: `None`.
    pub key: Option<Encoding>,
    /// For a topic, the `Role::Value` columns. For a file, all columns.
    pub value: Encoding,
    /// What each value wraps its row in. `value` describes the row.
    pub envelope: Option<Envelope>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Envelope {
    /// A change event, with the row in `after`, with or without Kafka Connect's schema wrapper.
    Debezium,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Location {
    Topic(String),
    File {
        /// An absolute path or glob, or `-` for standard input.
        path: PathBuf,
        growing: bool,
        /// The name of the text encoding, if it is stated.
        charset: Option<String>,
    },
}

/// How stored records get their event times, and partitions their watermarks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub event_time: EventTime,
    /// With `None`, 0 for a topic; in a complete file no row is then late.
    pub watermark_delay: Option<Millis>,
    pub idle_timeout: Option<Millis>,
    pub max_clock_skew: Millis,
    /// Of a table that no query maintains: how long it keeps a key that is idle.
    pub state_ttl: Option<Millis>,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            event_time: EventTime::Record,
            watermark_delay: None,
            idle_timeout: None,
            max_clock_skew: 60_000,
            state_ttl: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum EventTime {
    /// The record's timestamp. In a file, the time at which it is read.
    Record,
    /// The engine's clock when the record is read.
    Ingress,
    /// A `BIGINT`, `TIMESTAMP` or `DATE` column, or a `STRING` one in this Java pattern.
    Column { field: usize, pattern: Option<String> },
}

impl Relation {
    /// The indices of the fields that have this role.
    pub fn columns(&self, role: &Role) -> Vec<usize> {
        (0..self.roles.len()).filter(|&index| self.roles[index] == *role).collect()
    }

    /// The columns that tell a table's rows apart, window bounds included. Empty if the relation
    /// has no key.
    pub fn key(&self) -> Vec<usize> {
        [Role::Key, Role::WindowStart, Role::WindowEnd]
            .iter()
            .flat_map(|role| self.columns(role))
            .collect()
    }

    pub fn topic(&self) -> Option<&str> {
        match &self.storage.as_ref()?.location {
            Location::Topic(topic) => Some(topic),
            Location::File { .. } => None,
        }
    }
}
