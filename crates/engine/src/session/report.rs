//! What `SHOW`, `DESCRIBE`, `EXPLAIN` and `ASSERT` give.

use freshet_connectors::log::{Offsets, TopicInfo};
use freshet_data::{Field, Type};
use freshet_plan::{QueryId, Role, WindowedKey};
use freshet_sql::ast::RelationKind;
use freshet_sql::{Dashboard, RelationEntry, ShownSetting};

pub use super::functions::FunctionFacts;
pub use super::table::Table;
use crate::runtime::QueryStatus;
use crate::service::Member;

#[derive(Clone)]
pub enum Report {
    /// By name.
    Relations(RelationKind, Vec<RelationEntry>),
    Description(Box<Description>),
    Descriptions(Vec<Description>),
    Queries(Vec<RunningQuery>),
    Watermarks(Vec<QueryStatus>),
    Cluster(Vec<Member>),
    Explanation(Box<Explanation>),
    /// `SHOW QUERIES EXTENDED`.
    Explanations(Vec<Explanation>),
    Topics {
        topics: Vec<Topic>,
        extended: bool,
    },
    Properties(Vec<ShownSetting>),
    Functions(Vec<FunctionFacts>),
    Function(FunctionFacts),
    Types(Vec<(String, Type)>),
    Dashboards(Vec<Dashboard>),
    Indexes(Vec<Index>),
    Variables(Vec<(String, String)>),
    TopicAsserted {
        topic: String,
        exists: bool,
    },
    SchemaAsserted {
        subject: Option<String>,
        id: Option<u64>,
        exists: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Index {
    pub name: String,
    pub table: String,
    pub columns: Vec<String>,
}

/// A stream, table or view.
#[derive(Clone, Debug)]
pub struct Description {
    pub entry: RelationEntry,
    pub extended: bool,
    pub readers: Vec<RunningQuery>,
    pub writers: Vec<RunningQuery>,
    /// The relations that must be dropped before this one can be.
    pub dependents: Vec<String>,
    /// Looked up only for `EXTENDED`.
    pub topic: Option<Topic>,
}

#[derive(Clone, Debug)]
pub struct RunningQuery {
    pub id: QueryId,
    pub statement: String,
    pub sink: String,
    pub sink_topic: Option<String>,
    pub status: QueryStatus,
}

/// A query's plan.
#[derive(Clone, Debug)]
pub struct Explanation {
    /// `None` for a statement that has not been run.
    pub running: Option<RunningQuery>,
    pub statement: String,
    pub fields: Vec<Field>,
    /// One for each field.
    pub roles: Vec<Role>,
    pub window: Option<WindowedKey>,
    pub sources: Vec<String>,
    /// `None` for a `SELECT`.
    pub sink: Option<String>,
    pub plan: String,
}

#[derive(Clone, Debug)]
pub struct Topic {
    pub name: String,
    pub info: TopicInfo,
    /// Each partition's bounds, for `EXTENDED`.
    pub offsets: Vec<Offsets>,
}
