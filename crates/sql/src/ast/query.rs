//! Queries.

use freshet_plan::{Emit, Millis};

use super::{DataType, Expr, Ident, Spanned};
use crate::Span;

#[derive(Clone, Debug)]
pub struct Query {
    pub with: Option<With>,
    pub body: QueryBody,
    pub order_by: Vec<OrderItem>,
    pub emit: Option<Spanned<Emit>>,
    pub limit: Option<Spanned<u64>>,
    pub offset: Option<Spanned<u64>>,
    pub span: Span,
}

impl PartialEq for Query {
    fn eq(&self, other: &Self) -> bool {
        (&self.with, &self.body, &self.order_by) == (&other.with, &other.body, &other.order_by)
            && (&self.emit, &self.limit, &self.offset) == (&other.emit, &other.limit, &other.offset)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct With {
    pub recursive: bool,
    pub tables: Vec<CommonTable>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CommonTable {
    pub alias: Alias,
    pub query: Query,
}

#[derive(Clone, Debug, PartialEq)]
pub enum QueryBody {
    Select(Box<Select>),
    Values(Vec<Spanned<Vec<Expr>>>),
    /// A query in parentheses.
    Nested(Box<Query>),
    SetOperation {
        op: Spanned<SetOp>,
        all: bool,
        left: Box<QueryBody>,
        right: Box<QueryBody>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOp {
    Union,
    Intersect,
    Except,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Select {
    pub distinct: bool,
    pub items: Vec<SelectItem>,
    /// A comma is a [`JoinKind::Cross`] that binds less tightly than `JOIN`.
    pub from: Option<TableRef>,
    pub window: Option<Spanned<Window>>,
    /// `WHERE`
    pub filter: Option<Expr>,
    /// `GROUP BY (a, b)` has two items, as does `PARTITION BY (a, b)`.
    pub group_by: Vec<Expr>,
    pub partition_by: Vec<Expr>,
    pub having: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SelectItem {
    Expr {
        expr: Expr,
        alias: Option<Ident>,
    },
    /// `*` or `source.*`
    Wildcard(Spanned<Option<Ident>>),
    /// `expr->*`
    StructWildcard(Expr),
}

#[derive(Clone, Debug, PartialEq)]
pub struct OrderItem {
    pub expr: Expr,
    pub descending: bool,
    pub nulls_first: Option<bool>,
}

/// `name` or `name (columns)`
#[derive(Clone, Debug, PartialEq)]
pub struct Alias {
    pub name: Ident,
    pub columns: Vec<Ident>,
}

/// An item of `FROM`.
#[derive(Clone, Debug, PartialEq)]
pub enum TableRef {
    /// `[schema.]name [FOR SYSTEM_TIME AS OF as_of] [alias]`
    Named {
        schema: Option<Ident>,
        name: Ident,
        as_of: Option<Box<Expr>>,
        alias: Option<Alias>,
    },
    Subquery {
        query: Box<Query>,
        lateral: bool,
        alias: Option<Alias>,
    },
    /// `UNNEST(…) [WITH ORDINALITY]` or another table function. It sees the items to its left.
    Function {
        name: Ident,
        args: Vec<Expr>,
        ordinality: bool,
        alias: Option<Alias>,
    },
    Windowed(Box<WindowedTable>),
    Processed(Box<ProcessedTable>),
    Join(Box<Join>),
}

/// `PROCESS(TABLE input PARTITION BY key, STATE type, step) [alias]`
#[derive(Clone, Debug, PartialEq)]
pub struct ProcessedTable {
    pub input: TableRef,
    pub key: Ident,
    pub state: DataType,
    pub step: Expr,
    pub alias: Option<Alias>,
}

/// `TABLE(TUMBLE(TABLE input, DESCRIPTOR(time), INTERVAL '1' MINUTE))`, `HOP` or `SESSION`.
#[derive(Clone, Debug, PartialEq)]
pub struct WindowedTable {
    pub input: TableRef,
    /// The keys of a `SESSION`.
    pub partition_by: Vec<Ident>,
    pub time: Ident,
    pub function: Spanned<WindowFunction>,
    pub alias: Option<Alias>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowFunction {
    Tumble { size: Millis, offset: Millis },
    Hop { advance: Millis, size: Millis, offset: Millis },
    Session { gap: Millis },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Join {
    pub left: TableRef,
    pub right: TableRef,
    pub kind: Spanned<JoinKind>,
    pub within: Option<Spanned<Within>>,
    pub constraint: JoinConstraint,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    Cross,
}

#[derive(Clone, Debug, PartialEq)]
pub enum JoinConstraint {
    On(Expr),
    Using(Vec<Ident>),
    Natural,
    /// Only of a cross join.
    None,
}

/// `WITHIN (before, after) GRACE PERIOD grace`. One duration sets both bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Within {
    pub before: Millis,
    pub after: Millis,
    pub grace: Option<Millis>,
}

/// The `WINDOW` clause. No amount is negative but `offset`; nothing else is checked.
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    pub kind: WindowKind,
    pub retention: Option<Spanned<Millis>>,
    pub grace: Option<Spanned<Millis>>,
    pub time_zone: Option<Spanned<String>>,
    pub offset: Option<Spanned<Millis>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum WindowKind {
    Tumbling { size: Spanned<Extent> },
    Hopping { size: Spanned<Extent>, advance: Spanned<Extent> },
    Session { gap: Spanned<Millis> },
    Sliding { size: Spanned<Extent> },
    Custom { longest: Spanned<Millis>, assign: Box<Expr>, merge: Option<Box<Expr>> },
}

/// The size of a window or of its step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Rows(u64),
    /// Written in hours or a smaller unit.
    Millis(Millis),
    Days(i64),
    Weeks(i64),
    /// Written in months, quarters or years.
    Months(i64),
}

impl Extent {
    /// The length where every day has 24 hours. Rows and months have none.
    pub fn millis(self) -> Option<Millis> {
        const DAY: Millis = 86_400_000;
        match self {
            Self::Millis(millis) => Some(millis),
            Self::Days(days) => days.checked_mul(DAY),
            Self::Weeks(weeks) => weeks.checked_mul(7 * DAY),
            Self::Rows(_) | Self::Months(_) => None,
        }
    }
}
