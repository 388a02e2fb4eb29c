//! Subqueries in expressions. Each becomes a join that adds its value to the row, or, as a whole
//! conjunct of a filter, a join that keeps or drops the row.

use std::cell::RefCell;

use freshet_data::Type;
use freshet_expr::{AggregateCall, Comparison, Expr, Op, Semantics};
use freshet_plan::{JoinKind, LookupJoin, Node, Plan, Step, Version};

use super::build::{self, shifted};
use super::decorrelate::{Enclosing, Keyed, reads_parameter, results, with_arguments};
use super::expr::{Deferred, ExprBinder, FIRST_DEFERRED, Place, comparison};
use super::nested::Derived;
use super::rows::Rows;
use super::scope::Scope;
use super::{Binder, Located, invalid};
use crate::ast::{self, ExprKind};
use crate::{Result, Span};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Subquery {
    plan: Plan,
    /// The values of its parameters.
    pub arguments: Vec<Expr>,
    /// For `Test::Any`, one for each column, and of its type.
    pub operands: Vec<Expr>,
    test: Test,
    span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Test {
    Value,
    Exists,
    Any(Comparison),
}

impl ExprBinder<'_> {
    pub fn subquery(&mut self, expr: &ast::Expr) -> Result<Expr> {
        let span = expr.span;
        let (query, test, operand, negated) = match &expr.kind {
            ExprKind::InSubquery { operand, query, negated } => {
                (query, Test::Any(Comparison::Eq), Some(&**operand), *negated)
            }
            ExprKind::Quantified { left, op, all, query } => {
                let op = comparison(*op).expect("the parser takes only comparisons");
                (query, Test::Any(if *all { opposite(op) } else { op }), Some(&**left), *all)
            }
            ExprKind::Exists(query) => (query, Test::Exists, None, false),
            ExprKind::Subquery(query) => (query, Test::Value, None, false),
            _ => unreachable!("only subqueries come here"),
        };
        if !self.place.subqueries {
            return Err(invalid(format!("a subquery cannot be used in {}", self.place.name), span));
        }
        let written = match operand {
            Some(ast::Expr { kind: ExprKind::Row(items), .. }) => items.iter().collect(),
            operand => Vec::from_iter(operand),
        };
        let name = "the operand of a subquery";
        let place = Place { name, table_functions: false, window_functions: false, ..self.place };
        let mut operands = self.outside_lambdas(place, |this| {
            written.iter().map(|operand| this.bind(operand)).collect::<Result<Vec<_>>>()
        })?;
        let (derived, arguments) = self.binder.correlated(query, self.scope)?;
        let mut plan = derived.visible();
        let mut columns = plan.columns();
        let wanted = operands.len().max(1);
        if test == Test::Exists {
            columns.clear();
        } else if columns.len() != wanted {
            let message = format!("this subquery has {} columns, not {wanted}", columns.len());
            return Err(invalid(message, query.span));
        } else if wanted > 1 && test != Test::Any(Comparison::Eq) {
            return Err(invalid("several columns can be compared only with IN", span));
        }
        for (operand, column) in operands.iter_mut().zip(&mut columns) {
            let (left, right) = (operand.clone(), column.clone());
            let mut both =
                Expr::compare(Comparison::Lt, left, right, Semantics::Standard).at(span)?;
            (*operand, *column) = (both.args.remove(0), both.args.remove(0));
        }
        let ty = if test == Test::Value { columns[0].ty().clone() } else { Type::Boolean };
        plan = plan.then(Step::Project(columns));
        let subquery = Subquery { plan, arguments, operands, test, span };
        self.deferred.push(Deferred::Subquery(Box::new(subquery)));
        let value = Expr::column(FIRST_DEFERRED + self.deferred.len() - 1, ty);
        Ok(if negated { build::not(value) } else { value })
    }
}

impl Binder<'_> {
    /// Binds a query that may read the columns of `scope`, and gives the values of its parameters.
    pub(super) fn correlated(
        &self,
        query: &ast::Query,
        scope: &Scope,
    ) -> Result<(Derived, Vec<Expr>)> {
        let enclosing = Enclosing { scope, parent: self.enclosing, arguments: RefCell::default() };
        let binder = Binder { enclosing: Some(&enclosing), relational: true, ..self.clone() };
        let derived = binder.derived(query)?;
        Ok((derived, enclosing.arguments.take()))
    }

    /// Adds to the row the values of the subqueries that `expr` uses, and points it at them.
    pub(super) fn run_subqueries(
        &self,
        rows: &mut Rows,
        deferred: &mut [Deferred],
        expr: &mut Expr,
    ) -> Result<()> {
        let Some(index) = deferred_index(expr) else {
            return expr
                .args
                .iter_mut()
                .try_for_each(|arg| self.run_subqueries(rows, deferred, arg));
        };
        if let Some(subquery) = self.take_subquery(rows, deferred, index)? {
            let span = subquery.span;
            let mut value = self.value(rows, subquery)?;
            self.shared.check_height(&rows.plan, span)?;
            deferred[index] = Deferred::Placed(rows.compute([&mut value])[0]);
        }
        if let Deferred::Placed(place) = deferred[index] {
            *expr = build::column(&rows.plan, place);
        }
        Ok(())
    }

    /// Applies a conjunct that is `IN`, `EXISTS` or `NOT EXISTS`, and says whether it was one.
    pub(super) fn filter_by_match(
        &self,
        rows: &mut Rows,
        deferred: &mut [Deferred],
        conjunct: &Expr,
    ) -> Result<bool> {
        let (kind, tested) = match conjunct.op {
            Op::Not => (JoinKind::Anti, &conjunct.args[0]),
            _ => (JoinKind::Semi, conjunct),
        };
        let suits = |index: &usize| match &deferred[*index] {
            Deferred::Subquery(subquery) if !self.looks_up(rows) => {
                subquery.test == Test::Exists
                    || (subquery.test, kind) == (Test::Any(Comparison::Eq), JoinKind::Semi)
            }
            _ => false,
        };
        let Some(index) = deferred_index(tested).filter(suits) else { return Ok(false) };
        let Subquery { plan, arguments, operands, span, .. } =
            self.take_subquery(rows, deferred, index)?.expect("it suits");
        let mut conditions = Vec::new();
        let mut keyed = self.keyed(rows, plan, &arguments, Some(&mut conditions), span)?;
        if keyed.nulls_match {
            conditions.extend(operands.iter().cloned().map(Expr::is_not_null));
        }
        keyed.keys.extend(operands);
        rows.rebuild(|left| {
            let mut join = keyed.join(left, kind);
            join.condition = (!conditions.is_empty()).then(|| Expr::all(conditions));
            build::joined(join)
        });
        self.shared.check_height(&rows.plan, span)?;
        Ok(true)
    }

    /// Takes a subquery that has not run yet, after running those in its operands.
    fn take_subquery(
        &self,
        rows: &mut Rows,
        deferred: &mut [Deferred],
        index: usize,
    ) -> Result<Option<Subquery>> {
        let Deferred::Subquery(subquery) = &mut deferred[index] else { return Ok(None) };
        let plan = std::mem::replace(&mut subquery.plan, Plan::empty());
        let mut subquery = Subquery { plan, ..(**subquery).clone() };
        for operand in &mut subquery.operands {
            self.run_subqueries(rows, deferred, operand)?;
        }
        self.pin(rows, &mut subquery.operands, subquery.span)?;
        rows.compute(&mut subquery.operands);
        Ok(Some(subquery))
    }

    /// Whether the rows are a stream that must stay one, so that each sees a subquery just once.
    fn looks_up(&self, rows: &Rows) -> bool {
        !self.is_relational() && !rows.is_table()
    }

    fn value(&self, rows: &mut Rows, subquery: Subquery) -> Result<Expr> {
        let Subquery { plan, arguments, operands, test, span } = subquery;
        if let Some((input, calls, mut value)) = as_total(&plan).filter(|_| test == Test::Value) {
            let keyed = self.keyed(rows, input.clone(), &arguments, None, span)?;
            value.substitute(&self.summarize(rows, keyed, calls));
            return Ok(with_arguments(value, &arguments));
        }
        let columns = plan.columns();
        let keyed = self.keyed(rows, plan, &arguments, None, span)?;
        let of_column = |name| {
            AggregateCall::new(name, columns.clone(), false, None, Semantics::Standard).at(span)
        };
        match test {
            Test::Exists => Ok(self.exists(rows, keyed)),
            Test::Value => {
                let calls = vec![of_column("MAX")?, build::aggregate_call("COUNT", Vec::new())];
                let mut found = self.summarize(rows, keyed, calls);
                let predicate = build::compare(found.remove(1), Comparison::LtEq, Expr::bigint(1));
                let reason = "a subquery that is used as a value has more than one row".to_owned();
                rows.then(Step::Require { predicate, reason });
                Ok(found.remove(0))
            }
            Test::Any(Comparison::Eq) => self.is_among(rows, keyed, operands, span),
            Test::Any(op) => {
                // If the comparison holds for any value, it holds for the least or the greatest.
                let ends: &[_] = match op {
                    Comparison::Lt | Comparison::LtEq => &["MAX"],
                    Comparison::Gt | Comparison::GtEq => &["MIN"],
                    _ => &["MIN", "MAX"],
                };
                let mut calls = vec![has_null(&columns[0])];
                for end in ends {
                    calls.push(of_column(end)?);
                }
                let mut found = self.summarize(rows, keyed, calls).into_iter();
                let nulls = found.next().expect("there is a value for each call");
                let holds = found.map(|end| build::compare(operands[0].clone(), op, end));
                Ok(three_valued(build::any(holds.collect()), &operands[0], nulls))
            }
        }
    }

    fn is_among(
        &self,
        rows: &mut Rows,
        keyed: Keyed,
        operands: Vec<Expr>,
        span: Span,
    ) -> Result<Expr> {
        let plan = self.share(keyed.plan, span)?;
        let (keys, nulls_match) = (keyed.keys, keyed.nulls_match);
        let all = Keyed { plan: self.shared.copy(&plan, span)?, keys: keys.clone(), nulls_match };
        let equal = Keyed { plan, keys: [keys, operands.clone()].concat(), nulls_match };
        let mut found = vec![self.exists(rows, equal)];
        found.extend(operands.iter().cloned().map(Expr::is_not_null));
        if let [operand] = &operands[..] {
            let call = has_null(&Expr::column(0, operand.ty().clone()));
            let nulls = self.summarize(rows, all, vec![call]).remove(0);
            return Ok(three_valued(Expr::all(found), operand, nulls));
        }

        // A row of several values may equal any other that it does not differ from where both are
        // known, so the rows are compared pair by pair.
        rows.plan = self.share(std::mem::replace(&mut rows.plan, Plan::empty()), span)?;
        let keys = [all.keys.clone(), operands.clone()].concat();
        let asked = build::grouped(self.shared.copy(&rows.plan, span)?, keys.clone(), Vec::new());
        let (mut own, first) = (asked.columns(), all.keys.len());
        let values = own.split_off(first).into_iter().zip(all.plan.columns().split_off(first));
        let equalities =
            values.map(|(a, b)| build::compare(a, Comparison::Eq, shifted(b, keys.len())));
        let may_match = build::coalesce(Expr::all(equalities.collect()), Expr::boolean(true));
        let mut join = Keyed { keys: own, ..all }.join(asked, JoinKind::Semi);
        join.condition = Some(may_match);
        let possible =
            self.exists(rows, Keyed { plan: build::joined(join), keys, nulls_match: true });
        let branches =
            vec![(Expr::all(found), Expr::boolean(true)), (possible, Expr::null(Type::Boolean))];
        Ok(build::case(branches, Some(Expr::boolean(false))))
    }

    fn exists(&self, rows: &mut Rows, keyed: Keyed) -> Expr {
        let mut keyed = keyed.grouped(Vec::new());
        let marked = [keyed.plan.columns(), vec![Expr::boolean(true)]].concat();
        keyed.plan = keyed.plan.then(Step::Project(marked));
        self.attach(rows, keyed);
        build::column(&rows.plan, rows.width() - 1).is_not_null()
    }

    /// The values of `calls` over each row's subquery.
    fn summarize(&self, rows: &mut Rows, keyed: Keyed, calls: Vec<AggregateCall>) -> Vec<Expr> {
        self.attach(rows, keyed.grouped(calls.clone()));
        results(&rows.plan, &calls)
    }

    /// Appends the columns of the one row, if any, that each row's key has.
    fn attach(&self, rows: &mut Rows, keyed: Keyed) {
        let looks_up = self.looks_up(rows) && !keyed.nulls_match;
        rows.rebuild(|left| match keyed.join(left, JoinKind::Left) {
            join if looks_up => Plan {
                fields: build::joined_fields(&join),
                node: Node::LookupJoin(Box::new(LookupJoin { join, version: Version::AtRowTime })),
            },
            join => build::joined(join),
        });
    }
}

fn deferred_index(expr: &Expr) -> Option<usize> {
    expr.as_column()?.checked_sub(FIRST_DEFERRED)
}

/// For an aggregate without `GROUP BY`: its input, its calls, and its value in terms of those.
fn as_total(plan: &Plan) -> Option<(&Plan, Vec<AggregateCall>, Expr)> {
    let Node::Map { input, steps } = &plan.node else { return None };
    let (Node::Aggregate(total), [Step::Project(items), Step::Project(_)]) =
        (&input.node, &steps[..])
    else {
        return None;
    };
    let mut inputs = total.calls.iter().flat_map(|call| call.args.iter().chain(&call.filter));
    let suits = total.row_when_empty
        && !inputs.any(reads_parameter)
        && !total.calls.iter().any(AggregateCall::is_order_sensitive);
    suits.then(|| (&total.input, total.calls.clone(), items[0].clone()))
}

/// NULL over no rows, and otherwise whether any has a NULL.
fn has_null(column: &Expr) -> AggregateCall {
    build::aggregate_call("MAX", vec![column.clone().is_null()])
}

/// `operand op ANY (…)`, given whether it `holds` for a known value and the result of [`has_null`].
fn three_valued(holds: Expr, operand: &Expr, nulls: Expr) -> Expr {
    let branches = vec![
        (holds, Expr::boolean(true)),
        (nulls.clone().is_null(), Expr::boolean(false)),
        (build::any(vec![nulls, operand.clone().is_null()]), Expr::null(Type::Boolean)),
    ];
    build::case(branches, Some(Expr::boolean(false)))
}

fn opposite(comparison: Comparison) -> Comparison {
    match comparison {
        Comparison::Eq => Comparison::NotEq,
        Comparison::NotEq => Comparison::Eq,
        Comparison::Lt => Comparison::GtEq,
        Comparison::LtEq => Comparison::Gt,
        Comparison::Gt => Comparison::LtEq,
        Comparison::GtEq => Comparison::Lt,
    }
}
