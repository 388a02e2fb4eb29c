//! Row-by-row steps that no operator has run yet, as plain data.

use std::sync::Arc;

use freshet_data::Field;
use freshet_expr::{AggregateCall, Expr};
use freshet_plan::{Column, Step};
use serde::{Deserialize, Serialize};

/// How to get a collection's rows from the packed ones on its edge.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    /// The columns of the packed rows, to show a row that is set aside.
    pub fields: Arc<[Field]>,
    /// Each packed row ends with its event time, as in an arrangement.
    pub timed: bool,
    pub ops: Vec<Op>,
    /// This many ops belong to a relation that reports their failures itself.
    pub inherited: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Op {
    Step(Step),
    Pick(Vec<Pick>),
    /// Sets a row aside if one of its columns could not be decoded.
    RequireValid,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Pick {
    Column(usize),
    /// The result of the accumulator that is saved in this column.
    Result(usize, Box<AggregateCall>),
    Time,
    Partition,
    Offset,
}

impl Program {
    pub fn new(fields: &[Field], timed: bool) -> Self {
        Self { fields: fields.into(), timed, ops: Vec::new(), inherited: 0 }
    }

    /// The same program, for a reader that must not report its failures a second time.
    pub fn inherit(&self) -> Self {
        Self { inherited: self.ops.len(), ..self.clone() }
    }

    pub fn pick(&mut self, picks: impl IntoIterator<Item = Pick>) {
        self.ops.push(Op::Pick(picks.into_iter().collect()));
    }

    /// Reads columns of a table that has `width` of them. If no query maintains the table, its last
    /// two are the partition and offset of each row's record.
    pub fn read(&mut self, width: usize, columns: &[Column]) {
        self.pick(columns.iter().map(|column| match column {
            Column::Field(field) => Pick::Column(*field),
            Column::Time => Pick::Time,
            Column::Partition => Pick::Column(width - 2),
            Column::Offset => Pick::Column(width - 1),
        }));
        self.ops.push(Op::RequireValid);
    }

    pub fn project(&mut self, exprs: Vec<Expr>) {
        self.ops.push(Op::Step(Step::Project(exprs)));
    }

    pub fn extend(&mut self, steps: &[Step]) {
        self.ops.extend(steps.iter().cloned().map(Op::Step));
    }

    /// The packed column that a result column is a plain copy of.
    pub fn origin(&self, column: usize) -> Option<usize> {
        self.ops.iter().try_rfold(column, |column, op| match op {
            Op::Pick(picks) => match picks[column] {
                Pick::Column(origin) => Some(origin),
                _ => None,
            },
            Op::Step(Step::Project(exprs)) => exprs[column].as_column(),
            Op::Step(Step::Unnest(_)) => None,
            Op::Step(_) | Op::RequireValid => Some(column),
        })
    }
}
