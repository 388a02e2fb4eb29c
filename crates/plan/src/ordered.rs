//! Operators that put each partition's rows in order.
//!
//! Rows that tie under the sort keys are ordered by their other columns, so a result depends on
//! the rows alone and not on when they came.

use freshet_expr::{AggregateCall, Expr};
use serde::{Deserialize, Serialize};

use crate::{Plan, SortKey};

/// Each partition's rows whose rank is above `offset` and at most `offset + limit`, as a table.
///
/// Columns: the input's, then the rank (`BIGINT`) if `shows_rank` is set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TopK {
    pub input: Plan,
    pub partition: Vec<usize>,
    pub order: Vec<SortKey>,
    pub ranking: Ranking,
    pub offset: u64,
    /// `u64::MAX` for no limit.
    pub limit: u64,
    pub shows_rank: bool,
    /// The input is a table that never retracts a row. As over a stream, only winners are kept.
    pub only_grows: bool,
}

/// How rows are numbered, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ranking {
    RowNumber,
    /// Ties share a rank, and leave a gap after it.
    Rank,
    /// Ties share a rank, and leave no gap.
    DenseRank,
}

/// Which of a stream's rows is the first of its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FirstBy {
    /// The order of arrival.
    Position,
    /// Event time, and then position. A row is emitted once the watermark has reached it.
    Time,
}

/// Window functions that share a `PARTITION BY` and an `ORDER BY`, as a table.
///
/// Columns: the input's, then one for each call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Over {
    pub input: Plan,
    pub partition: Vec<usize>,
    pub order: Vec<SortKey>,
    pub calls: Vec<OverCall>,
}

/// Expressions are over the input's columns. Ranks and tiles are `BIGINT`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum OverCall {
    Rank(Ranking),
    /// `NTILE`, with at least one tile.
    Tile(u64),
    /// The `value` of the row `by` places later (`LEAD`) or, if negative, earlier (`LAG`). With no
    /// such row, this row's `default`, which has the same type.
    Shift {
        value: Expr,
        by: i64,
        default: Expr,
    },
    FirstValue(Expr, Frame),
    LastValue(Expr, Frame),
    Aggregate(AggregateCall, Frame),
}

/// The rows around the current one that a call sees. Both bounds are inclusive distances from the
/// current row, negative for `PRECEDING`; `None` is `UNBOUNDED`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    pub unit: FrameUnit,
    pub start: Option<i64>,
    pub end: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FrameUnit {
    Rows,
    /// A distance of 0 takes in the row's ties. Any other needs exactly one sort key: a number, or
    /// a time, in the unit that its type is stored in.
    Range,
}

impl Frame {
    /// SQL's frame where none is stated: up to the row and its ties.
    pub const DEFAULT: Self = Self { unit: FrameUnit::Range, start: None, end: Some(0) };
}

impl OverCall {
    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Self::Rank(_) | Self::Tile(_) => Vec::new(),
            Self::Shift { value, default, .. } => vec![value, default],
            Self::FirstValue(value, _) | Self::LastValue(value, _) => vec![value],
            Self::Aggregate(call, _) => call.args.iter_mut().chain(&mut call.filter).collect(),
        }
    }
}

impl TopK {
    /// Whether a row that has lost can never come back.
    pub fn keeps_only_winners(&self) -> bool {
        self.only_grows || self.input.kind() == crate::Kind::Stream
    }
}
