//! A plan under construction, with the names and the key of its rows.

use freshet_expr::Expr;
use freshet_plan::{Kind, Node, Plan, Step};

use super::key::Key;
use super::scope::Scope;
use super::{Binder, Purpose, invalid};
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
        self.plan = build(std::mem::replace(&mut self.plan, Plan::empty()));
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
        rows.wrap(|input| Node::Upsert { input, key });
        Ok(())
    }
}
