//! What the engine is asked to run.

use freshet_data::Field;
use serde::{Deserialize, Serialize};

use crate::{Plan, RelationId};

/// As users see it: `CSAS_ORDERS_3`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct QueryId(pub String);

/// A persistent query. Its plan's columns are the target's fields, in order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Query {
    pub id: QueryId,
    pub plan: Plan,
    pub target: RelationId,
    /// The query was created with its target, and does not merely insert into it.
    pub defines_target: bool,
    /// Each of the target's keys comes from the same key of one input stream, so its records are
    /// in order as they are.
    pub keeps_key: bool,
    pub start: Start,
}

/// Where a query begins to read streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Start {
    Earliest,
    Latest,
}

/// A `SELECT` whose rows go to a client.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Select {
    /// Its first columns are `fields`; any others serve `order_by` and `key`.
    pub plan: Plan,
    pub fields: Vec<Field>,
    /// The columns that tell the rows of a table result apart, if any do.
    pub key: Option<Vec<usize>>,
    /// A push query, which goes on with changes. Otherwise it ends at its inputs' present end.
    pub push: bool,
    pub start: Start,
    /// Ties, and all rows if this is empty, come in the order of a stream's positions or of a
    /// table's key.
    pub order_by: Vec<SortKey>,
    pub offset: u64,
    pub limit: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SortKey {
    pub column: usize,
    pub descending: bool,
    pub nulls_first: bool,
}
