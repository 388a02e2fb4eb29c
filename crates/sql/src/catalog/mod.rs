//! What has been created: relations, persistent queries, types, functions and dashboards.
//!
//! Invariant: every relation that a query or another relation names is in the catalog. Planning
//! keeps it, by refusing the statements that would break it.

mod dashboard;
mod function;
mod history;
mod processing_log;
mod types;

use std::collections::BTreeMap;

use freshet_data::Type;
use freshet_plan::{Kind, Millis, Query, QueryId, Relation, RelationId};
use serde::{Deserialize, Serialize};

pub use dashboard::{Chart, Dashboard, Panel};
pub(crate) use function::Body;
pub use function::SqlFunction;
pub use history::Executed;

use crate::ast::{Ident, RelationKind};
use crate::{Code, Error, Result};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    relations: BTreeMap<RelationId, RelationEntry>,
    names: BTreeMap<String, RelationId>,
    queries: BTreeMap<QueryId, QueryEntry>,
    types: BTreeMap<String, Type>,
    functions: BTreeMap<String, SqlFunction>,
    indexes: BTreeMap<String, IndexEntry>,
    dashboards: BTreeMap<String, Dashboard>,
    histories: BTreeMap<String, Vec<Executed>>,
    next_relation: u32,
    next_query: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RelationEntry {
    pub relation: Relation,
    /// The statement that created it, as it was written.
    pub statement: String,
    /// `CREATE SOURCE …`: no statement may write to it, change it or delete its topic.
    pub read_only: bool,
    /// What `WITH` said of its topic.
    pub topic: TopicOptions,
    /// The relations that it was derived from, even if its query has since been terminated.
    pub sources: Vec<RelationId>,
    /// All its rows come from complete files.
    pub bounded: bool,
}

/// What is `None` is left to the topic as it exists, or else to the source or the broker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicOptions {
    pub partitions: Option<u32>,
    pub replicas: Option<u32>,
    /// Negative for no limit.
    pub retention: Option<Millis>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueryEntry {
    pub query: Query,
    /// Counts queries in the order of their creation.
    pub number: u64,
    /// The statement that started it, as it was written.
    pub statement: String,
    /// The relations that it reads, from left to right.
    pub sources: Vec<RelationId>,
    pub paused: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IndexEntry {
    pub relation: RelationId,
    /// By name, since a new definition of the relation may move them.
    pub columns: Vec<String>,
}

/// One step from a catalog to the next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Change {
    /// Adds a relation, or replaces the one with its id.
    PutRelation(Box<RelationEntry>),
    DropRelation(RelationId),
    /// Adds a query, or replaces the one with its id.
    PutQuery(Box<QueryEntry>),
    DropQuery(QueryId),
    SetPaused(QueryId, bool),
    PutType(String, Type),
    DropType(String),
    /// Adds a function, or replaces the one with its name.
    PutFunction(Box<SqlFunction>),
    DropFunction(String),
    PutIndex(String, IndexEntry),
    DropIndex(String),
    /// Adds a dashboard, or replaces the one with its name.
    PutDashboard(Dashboard),
    DropDashboard(String),
    /// See [`Catalog::history`].
    SetHistory(String, Vec<Executed>),
}

impl RelationEntry {
    pub fn kind(&self) -> RelationKind {
        match (self.relation.kind, &self.relation.storage) {
            (Kind::Stream, _) => RelationKind::Stream,
            (Kind::Table, Some(_)) => RelationKind::Table,
            (Kind::Table, None) => RelationKind::View,
        }
    }
}

impl Catalog {
    /// The relation of this name, or an error that points at the name.
    pub fn relation(&self, name: &Ident) -> Result<&Relation> {
        Ok(&self.entry(name)?.relation)
    }

    pub fn entry(&self, name: &Ident) -> Result<&RelationEntry> {
        self.find(&name.name).ok_or_else(|| {
            let message = format!("there is no stream, table or view \"{name}\"");
            let error = Error::new(Code::UndefinedRelation, message).at(name.span);
            match self.names.keys().find(|known| known.eq_ignore_ascii_case(&name.name)) {
                Some(known) => error.hint(format!(
                    "Did you mean `{known}`? A name is upper-cased unless it is quoted."
                )),
                None => error.did_you_mean(&name.name, self.names.keys()),
            }
        })
    }

    pub fn find(&self, name: &str) -> Option<&RelationEntry> {
        self.get(*self.names.get(name)?)
    }

    pub fn get(&self, id: RelationId) -> Option<&RelationEntry> {
        self.relations.get(&id)
    }

    /// In the order of their creation.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &RelationEntry> {
        self.relations.values()
    }

    /// In the order of their creation.
    pub fn queries(&self) -> Vec<&QueryEntry> {
        let mut queries: Vec<_> = self.queries.values().collect();
        queries.sort_by_key(|entry| entry.number);
        queries
    }

    pub fn find_query(&self, id: &QueryId) -> Option<&QueryEntry> {
        self.queries.get(id)
    }

    /// The query with this id, in any case, or an error that points at the id.
    pub fn query(&self, id: &Ident) -> Result<&QueryEntry> {
        self.find_query(&QueryId(id.name.to_uppercase())).ok_or_else(|| {
            Error::new(Code::UndefinedObject, format!("there is no query \"{id}\""))
                .at(id.span)
                .hint("SHOW QUERIES lists their ids.")
                .did_you_mean(&id.name, self.queries.keys().map(|id| &id.0))
        })
    }

    pub fn readers(&self, id: RelationId) -> impl Iterator<Item = &QueryEntry> {
        self.queries.values().filter(move |entry| entry.sources.contains(&id))
    }

    pub fn writers(&self, id: RelationId) -> impl Iterator<Item = &QueryEntry> {
        self.queries.values().filter(move |entry| entry.query.target == id)
    }

    /// The query that was created with a relation, unless it has been terminated.
    pub fn defining_query(&self, id: RelationId) -> Option<&QueryEntry> {
        self.writers(id).find(|entry| entry.query.defines_target)
    }

    /// The relations that were derived from this one.
    pub fn dependents(&self, id: RelationId) -> impl Iterator<Item = &RelationEntry> {
        self.entries().filter(move |entry| entry.sources.contains(&id))
    }

    /// In the order of their names.
    pub fn functions(&self) -> impl Iterator<Item = &SqlFunction> {
        self.functions.values()
    }

    /// The function with this name, in any case.
    pub fn function(&self, name: &str) -> Option<&SqlFunction> {
        self.functions.get(&name.to_uppercase())
    }

    pub fn indexes(&self) -> &BTreeMap<String, IndexEntry> {
        &self.indexes
    }

    pub fn dashboards(&self) -> &BTreeMap<String, Dashboard> {
        &self.dashboards
    }

    pub fn next_relation_id(&self) -> RelationId {
        RelationId(self.next_relation)
    }

    pub fn next_query_number(&self) -> u64 {
        self.next_query
    }

    pub fn apply(&mut self, change: Change) {
        match change {
            Change::PutRelation(entry) => {
                let id = entry.relation.id;
                self.next_relation = self.next_relation.max(id.0 + 1);
                self.names.insert(entry.relation.name.clone(), id);
                self.relations.insert(id, *entry);
            }
            Change::DropRelation(id) => {
                self.indexes.retain(|_, index| index.relation != id);
                if let Some(entry) = self.relations.remove(&id) {
                    self.names.remove(&entry.relation.name);
                }
            }
            Change::PutQuery(entry) => {
                self.next_query = self.next_query.max(entry.number + 1);
                self.queries.insert(entry.query.id.clone(), *entry);
            }
            Change::DropQuery(id) => drop(self.queries.remove(&id)),
            Change::SetPaused(id, paused) => {
                if let Some(entry) = self.queries.get_mut(&id) {
                    entry.paused = paused;
                }
            }
            Change::PutType(name, ty) => drop(self.types.insert(name, ty)),
            Change::PutFunction(new) => drop(self.functions.insert(new.name.clone(), *new)),
            Change::DropFunction(name) => drop(self.functions.remove(&name)),
            Change::PutIndex(name, index) => drop(self.indexes.insert(name, index)),
            Change::DropIndex(name) => drop(self.indexes.remove(&name)),
            Change::PutDashboard(new) => drop(self.dashboards.insert(new.name.clone(), new)),
            Change::DropDashboard(name) => drop(self.dashboards.remove(&name)),
            Change::DropType(name) => drop(self.types.remove(&name)),
            Change::SetHistory(subject, history) if history.is_empty() => {
                self.histories.remove(&subject);
            }
            Change::SetHistory(subject, history) => drop(self.histories.insert(subject, history)),
        }
    }
}
