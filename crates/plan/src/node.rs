//! The tree of operators.
//!
//! Beside its columns every row carries an event time and its record's headers, and a stream row
//! also its position. No node needs to pass these on.

use freshet_data::{Field, Type, Value};
use freshet_expr::{AggregateCall, Expr};
use serde::{Deserialize, Serialize};

use crate::{Emit, FirstBy, LocalId, Millis, Over, Recursive, RelationId, TopK, Window};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// Rows are only ever added.
    Stream,
    /// Rows are added and retracted.
    Table,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub node: Node,
    /// The result's columns. Names serve `EXPLAIN` and messages, and need not be unique.
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Node {
    /// The records of a stream, or of a table's topic or file, as a stream.
    ///
    /// A record with a null value has NULL value columns and is marked. It passes projections and
    /// reaches sinks, [`Node::Upsert`] and a [`LookupJoin`]'s table; everything else drops it.
    Records {
        relation: RelationId,
        columns: Vec<Column>,
        /// Reads a derived relation's topic even where its query could feed this one directly.
        from_topic: bool,
    },
    /// The rows of a table or view.
    Table {
        relation: RelationId,
        columns: Vec<Column>,
    },
    /// A table of constant rows.
    Values {
        rows: Vec<Vec<Value>>,
    },
    /// Row-by-row steps, in order.
    Map {
        input: Box<Plan>,
        steps: Vec<Step>,
    },
    /// The latest row for each key, as a table. A null value or a retraction deletes the key.
    ///
    /// Over a table, this pins down values that would differ if they were computed again.
    Upsert {
        input: Box<Plan>,
        key: Vec<usize>,
        /// Over a stream: a key that has been idle for this long in event time is deleted.
        ttl: Option<Millis>,
    },
    /// A table's changes as a stream, one for each changed key and epoch; a deletion is a record
    /// with a null value.
    Changes {
        input: Box<Plan>,
        key: Vec<usize>,
    },
    Aggregate(Box<Aggregate>),
    Join(Box<Join>),
    StreamJoin(Box<StreamJoin>),
    LookupJoin(Box<LookupJoin>),
    /// All rows of all inputs: a stream if every input is one.
    Union {
        inputs: Vec<Plan>,
    },
    TopK(Box<TopK>),
    /// The first row of each key of a stream, as a stream.
    First {
        input: Box<Plan>,
        key: Vec<usize>,
        by: FirstBy,
    },
    Process(Box<Process>),
    Over(Box<Over>),
    /// A table that holds each row while `from <= NOW() < until`.
    ///
    /// Each list holds `BIGINT` or `TIMESTAMP` expressions over the row, in milliseconds, that do
    /// not read the clock. All must hold, and a NULL never does.
    During {
        input: Box<Plan>,
        from: Vec<Expr>,
        until: Vec<Expr>,
    },
    /// The rows of `body`, which reads `value` at least once. It is computed only once.
    Let {
        id: LocalId,
        value: Box<Plan>,
        body: Box<Plan>,
    },
    /// Columns of a [`Node::Let`]'s value, or of the last round of a [`Recursive`].
    Local {
        id: LocalId,
        columns: Vec<usize>,
        /// That of the value; a table in a recursion.
        kind: Kind,
    },
    Recursive(Box<Recursive>),
}

/// What a plan reads from a relation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Column {
    /// An index into [`Relation::fields`](crate::Relation::fields).
    Field(usize),
    /// `ROWTIME`.
    Time,
    /// `ROWPARTITION`: of [`Node::Records`], or of a table that no query maintains.
    Partition,
    /// `ROWOFFSET`, likewise.
    Offset,
}

/// A row whose expression fails is set aside.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    /// Keeps the rows for which the predicate is true.
    Filter(Expr),
    Project(Vec<Expr>),
    /// Repeats the row for each item of the arrays, which are zipped and padded with NULL, and
    /// appends one column for each array.
    Unnest(Vec<Expr>),
    /// Makes a `BIGINT` or `TIMESTAMP` the row's event time. NULL sets the row aside.
    SetTime(Expr),
    /// Sets the row aside, for this reason, unless the predicate is true.
    Require {
        predicate: Expr,
        reason: String,
    },
}

/// Columns: the keys, a window's start and end (`BIGINT`), the calls, and under a pane trigger
/// `PANE_TIMING` (`STRING`), `PANE_INDEX` (`BIGINT`) and `IS_RETRACTION` (`BOOLEAN`).
///
/// Panes form a stream; every other result is a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Aggregate {
    pub input: Plan,
    pub keys: Vec<Expr>,
    pub calls: Vec<AggregateCall>,
    pub window: Option<Window>,
    pub emit: Emit,
    /// A group stays after its last row is retracted.
    pub keep_empty_groups: bool,
    /// With no keys and no window: the one row exists before any input.
    pub row_when_empty: bool,
    /// Over a stream, with no window: a group that has been idle for this long is deleted.
    pub ttl: Option<Millis>,
}

/// Runs a step for each row of a stream and for each timer, in order, with a state for each key.
/// The result is a stream. Columns: the key, and an item of the step's output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub input: Plan,
    pub key: usize,
    pub state: Type,
    /// Reads the input's columns, of which a timer has only the key, and [`Self::VARIABLES`].
    ///
    /// It gives a struct of the next state, an array of output, and an array of timers: each a
    /// time, whether that is the clock's and not the watermark's, and whether it is cancelled.
    pub step: Expr,
}

impl Process {
    /// The state, the event time, and the time of the timer that is due, of either kind.
    pub const VARIABLES: [&str; 4] = ["STATE", "ROWTIME", "WATERMARK_TIMER", "CLOCK_TIMER"];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    /// The left rows that have a match, with the left columns only. For [`Join`] alone.
    Semi,
    /// The left rows that have none, likewise.
    Anti,
}

impl JoinKind {
    pub fn keeps_unmatched_left(self) -> bool {
        matches!(self, Self::Left | Self::Full | Self::Anti)
    }

    pub fn keeps_unmatched_right(self) -> bool {
        matches!(self, Self::Right | Self::Full)
    }
}

/// A relational join, whose result is a table. Columns: the left ones, then the right ones.
///
/// It keeps every row. Where both inputs are streams and the condition bounds the distance between
/// their event times, plan a [`StreamJoin`], which frees old rows, and leave the condition in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Join {
    pub left: Plan,
    pub right: Plan,
    pub kind: JoinKind,
    /// Expressions over the left row and over the right row that must be equal. Each pair has one
    /// type. With none, every row meets every row.
    pub on: Vec<(Expr, Expr)>,
    /// Whether NULL equals NULL in `on`.
    pub nulls_match: bool,
    /// What else a match needs, over both rows' columns.
    pub condition: Option<Expr>,
}

/// Joins two streams where `left time - before <= right time <= left time + after`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StreamJoin {
    pub join: Join,
    pub before: Millis,
    pub after: Millis,
    pub grace: Millis,
    pub unmatched: Unmatched,
}

/// When an outer stream join emits a row that has no match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unmatched {
    /// Once no match can come.
    WhenClosed,
    /// On arrival; matches may still follow.
    AtOnce,
}

/// Joins each row of a stream, on the left, to one version of a table: inner or left.
///
/// The right input is a table, or the [`Node::Records`] of one, under projections only; in the
/// second case every record is a version, and `on` covers exactly the table's key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LookupJoin {
    pub join: Join,
    pub version: Version,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Version {
    /// The one at the row's time among those read, or else the earliest one kept.
    AtRowTime,
    /// `FOR SYSTEM_TIME AS OF`: waits for the table, and never takes a later version.
    AsOfRowTime,
    /// The last one processed.
    Latest,
}

/// Borrows a plan's inputs, from left to right.
macro_rules! inputs {
    ($plan:ident $(, $mut:tt)?) => {
        match &$($mut)? $plan.node {
            Node::Records { .. }
            | Node::Table { .. }
            | Node::Values { .. }
            | Node::Local { .. } => Vec::new(),
            Node::Map { input, .. }
            | Node::Upsert { input, .. }
            | Node::Changes { input, .. }
            | Node::First { input, .. }
            | Node::During { input, .. } => vec![input],
            Node::Aggregate(aggregate) => vec![&$($mut)? aggregate.input],
            Node::Join(join) => vec![&$($mut)? join.left, &$($mut)? join.right],
            Node::StreamJoin(node) => vec![&$($mut)? node.join.left, &$($mut)? node.join.right],
            Node::LookupJoin(node) => vec![&$($mut)? node.join.left, &$($mut)? node.join.right],
            Node::Union { inputs } => Vec::from_iter(inputs),
            Node::TopK(top) => vec![&$($mut)? top.input],
            Node::Process(process) => vec![&$($mut)? process.input],
            Node::Over(over) => vec![&$($mut)? over.input],
            Node::Let { value, body, .. } => vec![value, body],
            Node::Recursive(node) => vec![&$($mut)? node.base, &$($mut)? node.step],
        }
    };
}

impl Plan {
    pub fn kind(&self) -> Kind {
        match &self.node {
            Node::Records { .. }
            | Node::Changes { .. }
            | Node::StreamJoin(_)
            | Node::LookupJoin(_)
            | Node::Process(_)
            | Node::First { .. } => Kind::Stream,
            Node::TopK(_) | Node::Over(_) | Node::During { .. } | Node::Recursive(_) => Kind::Table,
            Node::Let { body, .. } => body.kind(),
            Node::Local { kind, .. } => *kind,
            Node::Table { .. } | Node::Values { .. } | Node::Upsert { .. } | Node::Join(_) => {
                Kind::Table
            }
            Node::Aggregate(aggregate) => match aggregate.emit {
                Emit::Changes | Emit::Final => Kind::Table,
                Emit::Every { .. } | Emit::OnWatermark { .. } => Kind::Stream,
            },
            Node::Map { input, .. } => input.kind(),
            Node::Union { inputs } => {
                let streams = inputs.iter().all(|input| input.kind() == Kind::Stream);
                if streams { Kind::Stream } else { Kind::Table }
            }
        }
    }

    pub fn inputs(&self) -> Vec<&Plan> {
        inputs!(self)
    }

    pub fn inputs_mut(&mut self) -> Vec<&mut Plan> {
        inputs!(self, mut)
    }

    /// Visits this plan and all below it, parents first and inputs from left to right.
    pub fn visit<'a>(&'a self, visitor: &mut dyn FnMut(&'a Plan)) {
        visitor(self);
        for input in self.inputs() {
            input.visit(visitor);
        }
    }

    /// The relations that the plan reads, each once.
    pub fn relations(&self) -> Vec<RelationId> {
        let mut found = Vec::new();
        self.visit(&mut |plan| {
            if let Node::Records { relation, .. } | Node::Table { relation, .. } = &plan.node
                && !found.contains(relation)
            {
                found.push(*relation);
            }
        });
        found
    }
}
