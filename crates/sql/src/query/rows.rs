//! A plan under construction, with the names and the key of its rows.

use freshet_expr::Expr;
use freshet_plan::{FirstBy, Kind, Node, Plan, Ranking, Step};

use super::key::Key;
use super::scope::Scope;
use super::{Binder, Purpose, invalid};
use crate::optimize::push_down;
use crate::{Result, Span};

/// Methods only ever append columns, so expressions that were bound earlier stay valid.
pub(super) struct Rows {
    pub plan: Plan,
    pub scope: Scope,
    /// A table's key is unique. A stream's only says how its records are keyed.
    pub key: Option<Key>,
}

impl Rows {
    pub fn width(&self) -> usize {
        self.plan.fields.len()
    }

    pub fn is_table(&self) -> bool {
        self.plan.kind() == Kind::Table
    }

    pub fn then(&mut self, step: Step) {
        self.rebuild(|plan| plan.then(step));
    }

    pub fn rebuild(&mut self, build: impl FnOnce(Plan) -> Plan) {
        let was_stream = !self.is_table();
        self.plan = build(std::mem::replace(&mut self.plan, Plan::empty()));
        if was_stream && self.is_table() {
            // A stream's key is not unique.
            self.key = None;
        }
    }

    /// Turns each expression into a column of the row, and gives their places.
    pub fn compute<'e>(&mut self, exprs: impl IntoIterator<Item = &'e mut Expr>) -> Vec<usize> {
        let mut row = self.plan.columns();
        let mut places = Vec::new();
        for expr in exprs {
            let place = expr.as_column().unwrap_or(row.len());
            if place == row.len() {
                let column = Expr::column(place, expr.ty().clone());
                row.push(std::mem::replace(expr, column));
            }
            places.push(place);
        }
        if row.len() > self.width() {
            self.then(Step::Project(row));
        }
        places
    }

    /// The places of the key's columns, which are computed if they are not in the row.
    fn key_columns(&mut self) -> Option<Vec<usize>> {
        let mut key = self.key.take()?;
        let places = self.compute(key.values_mut());
        self.key = Some(key);
        Some(places)
    }

    /// Puts a node that keeps the columns on top of the plan.
    pub fn wrap(&mut self, node: impl FnOnce(Box<Plan>) -> Node) {
        self.rebuild(|plan| Plan { fields: plan.fields.clone(), node: node(Box::new(plan)) });
    }
}

impl Binder<'_> {
    /// Turns a table into the stream of its changes.
    pub(super) fn changes(&self, rows: &mut Rows, span: Span) -> Result<()> {
        if self.read_records(&mut rows.plan) {
            return Ok(());
        }
        let key = rows.key_columns().ok_or_else(|| {
            invalid("these rows have no key, so their changes cannot form a stream", span)
                .hint("Use CREATE MATERIALIZED VIEW.")
        })?;
        rows.wrap(|input| Node::Changes { input, key });
        Ok(())
    }

    /// Where the rows are the earliest of each key of a stream, makes them a stream again.
    pub(super) fn first_rows(&self, rows: &mut Rows) -> bool {
        rows.rebuild(|plan| push_down(plan, Vec::new()));
        let plan = match &mut rows.plan {
            Plan { node: Node::Map { input, .. }, .. } => &mut **input,
            plan => plan,
        };
        let Node::TopK(top) = &mut plan.node else { return false };
        let by = match top.order[..] {
            [] => FirstBy::Position,
            [key] if !key.descending && self.holds_event_time(&top.input, key.column) => {
                FirstBy::Time
            }
            _ => return false,
        };
        if (top.ranking, top.offset, top.limit) != (Ranking::RowNumber, 0, 1)
            || top.input.kind() != Kind::Stream
        {
            return false;
        }
        let mut row = top.input.columns();
        row.extend(top.shows_rank.then(|| Expr::bigint(1)));
        let (input, key) = (Box::new(top.input.clone()), top.partition.clone());
        let first = Plan { fields: input.fields.clone(), node: Node::First { input, key, by } };
        *plan = first.then(Step::Project(row));
        true
    }

    /// A table retracts a row by computing it again, so values that depend on the clock or on
    /// chance are computed once and stored by key.
    pub(super) fn pin<'e>(
        &self,
        rows: &mut Rows,
        exprs: impl IntoIterator<Item = &'e mut Expr>,
        span: Span,
    ) -> Result<()> {
        let volatile: Vec<_> = exprs.into_iter().filter(|expr| !expr.is_deterministic()).collect();
        if volatile.is_empty() || self.purpose == Purpose::Pull || !rows.is_table() {
            return Ok(());
        }
        let key = rows.key_columns().ok_or_else(|| {
            invalid("a table without a key cannot depend on the clock or on chance", span)
        })?;
        rows.compute(volatile);
        rows.wrap(|input| Node::Upsert { input, key, ttl: None });
        Ok(())
    }
}
