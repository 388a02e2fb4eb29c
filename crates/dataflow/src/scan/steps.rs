//! Running a program's ops on one row.
//!
//! All columns live on one stack: a projection pushes its results and makes them the row.

use freshet_data::{Datum, Datums};
use freshet_expr::{AggregateCall, Compiled, Context, Expr};
use freshet_plan::Step;

use super::program::{Op, Pick};
use crate::fault::Cause;
use crate::rows::Stamp;

pub enum Code {
    Filter(Compiled),
    Project(Vec<Source>),
    Unnest(Vec<Compiled>),
    SetTime(Compiled),
    Require(Compiled, String),
    RequireValid,
}

pub enum Source {
    Column(usize),
    Expr(Compiled),
    Result(usize, AggregateCall),
    Time,
    Partition,
    Offset,
}

pub struct Failure {
    /// The index of the op that failed.
    pub op: usize,
    pub cause: Cause,
    pub reason: String,
}

impl Code {
    pub fn new(op: &Op) -> Self {
        let source = |expr: &Expr| {
            expr.as_column().map_or_else(|| Source::Expr(Compiled::new(expr)), Source::Column)
        };
        let pick = |pick: &Pick| match pick {
            Pick::Column(column) => Source::Column(*column),
            Pick::Result(column, call) => Source::Result(*column, call.clone()),
            Pick::Time => Source::Time,
            Pick::Partition => Source::Partition,
            Pick::Offset => Source::Offset,
        };
        match op {
            Op::Step(Step::Filter(predicate)) => Self::Filter(Compiled::new(predicate)),
            Op::Step(Step::Project(exprs)) => Self::Project(exprs.iter().map(source).collect()),
            Op::Step(Step::Unnest(arrays)) => {
                Self::Unnest(arrays.iter().map(Compiled::new).collect())
            }
            Op::Step(Step::SetTime(time)) => Self::SetTime(Compiled::new(time)),
            Op::Step(Step::Require { predicate, reason }) => {
                Self::Require(Compiled::new(predicate), reason.clone())
            }
            Op::Pick(picks) => Self::Project(picks.iter().map(pick).collect()),
            Op::RequireValid => Self::RequireValid,
        }
    }
}

/// One packed row on its way through the ops.
pub struct Run<'a, 'r> {
    pub code: &'a [Code],
    pub context: &'a Context,
    pub stack: &'r mut Vec<Datum<'a>>,
    pub failures: &'r mut Vec<Failure>,
    /// The record has a null value.
    pub null_value: bool,
    /// How many rows the ops have made of it so far.
    pub made: u32,
}

impl<'a> Run<'a, '_> {
    /// Runs the ops from `first` on the row that starts at `base` on the stack.
    pub fn from(
        &mut self,
        first: usize,
        mut base: usize,
        stamp: &mut Stamp,
        emit: &mut dyn FnMut(&[Datum<'_>], &Stamp),
    ) {
        let context = self.context;
        for (op, code) in self.code.iter().enumerate().skip(first) {
            let row = &self.stack[base..];
            match code {
                Code::Project(sources) => {
                    let end = self.stack.len();
                    for source in sources {
                        let row = &self.stack[base..end];
                        let value = match source {
                            Source::Column(column) => Ok(row[*column]),
                            Source::Expr(expr) => expr.eval(row, context),
                            Source::Result(column, call) => call.finish(row[*column], context),
                            Source::Time => Ok(Datum::Int(stamp.time)),
                            Source::Partition => Ok(Datum::Int(stamp.position.partition.into())),
                            Source::Offset => Ok(Datum::Int(stamp.position.offset as i64)),
                        };
                        match value {
                            Ok(value) => self.stack.push(value),
                            Err(_) if self.null_value => self.stack.push(Datum::Null),
                            Err(error) => return self.fail(op, Cause::Expression, error),
                        }
                    }
                    base = end;
                }
                Code::RequireValid => {
                    if let Some(Datum::Invalid(reason)) =
                        row.iter().find(|datum| matches!(datum, Datum::Invalid(_)))
                    {
                        return self.fail(op, Cause::Undecodable, *reason);
                    }
                }
                Code::SetTime(_) if self.null_value => {}
                _ if self.null_value => return,
                Code::Filter(predicate) => match predicate.eval(row, context) {
                    Ok(Datum::Bool(true)) => {}
                    Ok(_) => return,
                    Err(error) => return self.fail(op, Cause::Expression, error),
                },
                Code::Require(predicate, reason) => match predicate.eval(row, context) {
                    Ok(Datum::Bool(true)) => {}
                    Ok(_) => return self.fail(op, Cause::Expression, reason),
                    Err(error) => return self.fail(op, Cause::Expression, error),
                },
                Code::SetTime(time) => match time.eval(row, context) {
                    Ok(Datum::Int(time)) => (stamp.time, stamp.changed_at) = (time, i64::MIN),
                    Ok(_) => {
                        return self.fail(op, Cause::Expression, "the TIMESTAMP column is NULL");
                    }
                    Err(error) => return self.fail(op, Cause::Expression, error),
                },
                Code::Unnest(arrays) => return self.unnest(op, arrays, base, stamp, emit),
            }
        }
        self.made += 1;
        emit(&self.stack[base..], stamp);
    }

    fn unnest(
        &mut self,
        op: usize,
        arrays: &'a [Compiled],
        base: usize,
        stamp: &Stamp,
        emit: &mut dyn FnMut(&[Datum<'_>], &Stamp),
    ) {
        let mut lists: Vec<Datums<'a>> = Vec::with_capacity(arrays.len());
        for array in arrays {
            match array.eval(&self.stack[base..], self.context) {
                Ok(array) => lists.push(array.list().unwrap_or_default().iter()),
                Err(error) => return self.fail(op, Cause::Expression, error),
            }
        }
        let end = self.stack.len();
        while lists.iter().any(|list| !list.rest().is_empty()) {
            self.stack.truncate(end);
            self.stack.extend(lists.iter_mut().map(|list| list.next().unwrap_or(Datum::Null)));
            let mut stamp = *stamp;
            // Rows of an earlier unnesting keep their order, with room between them for these.
            let sequence = &mut stamp.position.sequence;
            *sequence = sequence.saturating_mul(1 << 12).saturating_add(self.made);
            self.from(op + 1, base, &mut stamp, emit);
        }
    }

    #[cold]
    fn fail(&mut self, op: usize, cause: Cause, reason: impl ToString) {
        self.failures.push(Failure { op, cause, reason: reason.to_string() });
    }
}
