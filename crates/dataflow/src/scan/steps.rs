//! Running a program's ops on one row.
//!
//! All columns live on one stack: a projection pushes its results and makes them the row.

use freshet_data::{Datum, Datums};
use freshet_expr::{Compiled, Context};

use super::code::{Code, Source};
use crate::fault::Cause;
use crate::rows::Stamp;
use crate::stage::Site;

pub struct Failure {
    /// The index of the op that failed.
    pub op: usize,
    pub cause: Cause,
    pub reason: String,
}

/// One packed row on its way through the ops.
pub struct Run<'a, 'r> {
    pub code: &'a [(usize, Code)],
    pub context: &'a Context,
    pub site: &'r Site,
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
        for (op, (_, code)) in self.code.iter().enumerate().skip(first) {
            let row = &self.stack[base..];
            match code {
                Code::Project(sources) => {
                    let end = self.stack.len();
                    for source in sources {
                        let row = &self.stack[base..end];
                        let value = match source {
                            Source::Column(column) => {
                                self.stack.push(row[*column]);
                                continue;
                            }
                            // A record with a null value has only its key to compute from.
                            Source::Expr(_, reads)
                                if self.null_value && reads.iter().any(|&at| row[at].is_null()) =>
                            {
                                Ok(Datum::Null)
                            }
                            Source::Time | Source::Partition | Source::Offset
                                if self.null_value =>
                            {
                                Ok(Datum::Null)
                            }
                            Source::Expr(expr, _) => expr.eval(row, context),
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
                Code::Truncate(width) => self.stack.truncate(base + width),
                Code::RequireValid(columns) => {
                    for &column in columns {
                        if let Datum::Invalid(reason) = row[column] {
                            return self.fail(op, Cause::Undecodable, reason);
                        }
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
        let columns = self.stack[base..].to_vec();
        while lists.iter().any(|list| !list.rest().is_empty()) && !self.site.is_cancelled(1) {
            self.stack.truncate(base);
            self.stack.extend_from_slice(&columns);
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
        self.failures.push(Failure { op: self.code[op].0, cause, reason: reason.to_string() });
    }
}
