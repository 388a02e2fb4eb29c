//! Turns a subquery that reads the enclosing row into a plan that can be joined to that row.
//!
//! While a subquery is bound, each value of the enclosing row is a parameter. Where parameters
//! occur only in filters, those are lifted out and become the join's conditions. Otherwise the
//! subquery is computed for each distinct set of values, its domain, as Neumann and Kemper do in
//! "Unnesting Arbitrary Queries".

use std::cell::RefCell;
use std::ops::Range;

use freshet_data::Value;
use freshet_expr::{AggregateCall, Comparison, Context, Expr, Op};
use freshet_plan::{Join, JoinKind, Node, Plan, SortKey, Step};

use super::build::{self, shifted};
use super::rows::Rows;
use super::scope::Scope;
use super::{Binder, unsupported};
use crate::ast::Ident;
use crate::{Result, Span};

/// These variables are parameters. Those below belong to lambdas, and those above to a prepared
/// statement.
const PARAMETERS: Range<usize> = 1 << 20..1 << 30;

/// The query around a subquery.
pub(super) struct Enclosing<'a> {
    pub scope: &'a Scope,
    pub parent: Option<&'a Enclosing<'a>>,
    /// What each parameter stands for, in terms of the enclosing row and its own parameters.
    pub arguments: RefCell<Vec<Expr>>,
}

impl Enclosing<'_> {
    /// The parameter for a column of this query or of one around it.
    pub fn resolve(&self, qualifier: Option<&Ident>, name: &Ident) -> Option<Result<Expr>> {
        let argument = match self.scope.claims(qualifier, name) {
            true => self.scope.resolve(qualifier, name).map(|column| column.expr()),
            false => self.parent?.resolve(qualifier, name)?,
        };
        Some(argument.map(|argument| {
            let mut known = self.arguments.borrow_mut();
            let number = known.iter().position(|other| *other == argument).unwrap_or(known.len());
            let parameter = Expr::variable(PARAMETERS.start + number, argument.ty().clone());
            if number == known.len() {
                known.push(argument);
            }
            parameter
        }))
    }
}

/// A subquery's rows for all enclosing rows at once: a column for each key, then its own columns.
pub(super) struct Keyed {
    pub plan: Plan,
    /// Over the enclosing row.
    pub keys: Vec<Expr>,
    pub nulls_match: bool,
}

impl Keyed {
    pub fn join(self, left: Plan, kind: JoinKind) -> Join {
        let on = self.keys.into_iter().zip(self.plan.columns()).collect();
        Join { on, nulls_match: self.nulls_match, ..build::pairs(left, self.plan, kind) }
    }

    /// One row for each key that has any, with `calls` over the subquery's own columns.
    pub fn grouped(self, mut calls: Vec<AggregateCall>) -> Self {
        let (mut keys, width) = (self.plan.columns(), self.keys.len());
        keys.truncate(width);
        for expr in calls.iter_mut().flat_map(|call| call.args.iter_mut().chain(&mut call.filter)) {
            expr.remap_columns(&mut |index| index + width);
        }
        Self { plan: build::grouped(self.plan, keys, calls), ..self }
    }
}

impl Binder<'_> {
    pub(super) fn depth(&self) -> usize {
        std::iter::successors(self.enclosing, |query| query.parent).count()
    }

    /// The subquery by key, and if `conditions` is given, what else a match needs, over the
    /// enclosing row followed by the keyed one.
    pub(super) fn keyed(
        &self,
        rows: &mut Rows,
        subquery: Plan,
        arguments: &[Expr],
        conditions: Option<&mut Vec<Expr>>,
        span: Span,
    ) -> Result<Keyed> {
        if arguments.is_empty() {
            return Ok(Keyed { plan: subquery, keys: Vec::new(), nulls_match: false });
        }
        if let Some((plan, mut predicates)) = lift(self.shared.copy(&subquery, span)?) {
            let (mut keys, mut columns) = (Vec::new(), Vec::new());
            predicates.retain(|predicate| {
                let Some((inner, outer)) = equality(predicate) else { return true };
                keys.push(with_arguments(outer.clone(), arguments));
                columns.push(inner.clone());
                false
            });
            if predicates.is_empty() || conditions.is_some() {
                let first = rows.width() + keys.len();
                let others = predicates.into_iter();
                let others = others.map(|other| with_arguments(shifted(other, first), arguments));
                if let Some(conditions) = conditions {
                    conditions.extend(others);
                }
                columns.extend(plan.columns());
                let plan = plan.then(Step::Project(columns));
                return Ok(Keyed { plan, keys, nulls_match: false });
            }
        }
        rows.plan = self.share(std::mem::replace(&mut rows.plan, Plan::empty()), span)?;
        let outer = self.shared.copy(&rows.plan, span)?;
        let values = self.share(build::grouped(outer, arguments.to_vec(), Vec::new()), span)?;
        let plan = Domain { binder: self, values, span }.apply(subquery)?;
        Ok(Keyed { plan, keys: arguments.to_vec(), nulls_match: true })
    }
}

fn is_parameter(expr: &Expr) -> bool {
    matches!(expr.op, Op::Variable(number) if PARAMETERS.contains(&number))
}

pub(super) fn reads_parameter(expr: &Expr) -> bool {
    expr.contains(&is_parameter)
}

fn node_has_parameters(plan: &mut Plan) -> bool {
    plan.exprs_mut().into_iter().any(|expr| reads_parameter(expr))
}

pub(super) fn has_parameters(plan: &mut Plan) -> bool {
    node_has_parameters(plan) || plan.inputs_mut().into_iter().any(has_parameters)
}

pub(super) fn with_arguments(mut expr: Expr, arguments: &[Expr]) -> Expr {
    if let Op::Variable(number) = expr.op
        && PARAMETERS.contains(&number)
    {
        return arguments[number - PARAMETERS.start].clone();
    }
    expr.args = expr.args.into_iter().map(|arg| with_arguments(arg, arguments)).collect();
    expr
}

/// The two sides of an equality between the subquery's row and the enclosing one.
fn equality(predicate: &Expr) -> Option<(&Expr, &Expr)> {
    let (Op::Compare(Comparison::Eq), [a, b]) = (&predicate.op, &predicate.args[..]) else {
        return None;
    };
    [(a, b), (b, a)].into_iter().find(|(inner, outer)| {
        !reads_parameter(inner) && !outer.contains(&|part| part.as_column().is_some())
    })
}

/// A plan without parameters, which may have more columns, and the predicates that it leaves out.
fn lift(mut plan: Plan) -> Option<(Plan, Vec<Expr>)> {
    if !has_parameters(&mut plan) {
        return Some((plan, Vec::new()));
    }
    match plan.node {
        Node::Map { input, steps } => steps.into_iter().try_fold(lift(*input)?, lift_step),
        Node::Join(mut join) => {
            let in_keys = join.on.iter().any(|(l, r)| reads_parameter(l) || reads_parameter(r));
            let mut own = join.condition.take().map_or(Vec::new(), Expr::conjuncts);
            let mut lifted: Vec<_> = own.extract_if(.., |own| reads_parameter(own)).collect();
            if in_keys
                || has_parameters(&mut join.right)
                || join.kind.keeps_unmatched_right()
                || join.kind != JoinKind::Inner && !lifted.is_empty()
            {
                return None;
            }
            let width = join.left.fields.len();
            let (left, predicates) = lift(join.left)?;
            if left.fields.len() != width {
                return None;
            }
            lifted.extend(predicates);
            let condition = (!own.is_empty()).then(|| Expr::all(own));
            Some((build::joined(Join { left, condition, ..*join }), lifted))
        }
        _ => None,
    }
}

fn lift_step((plan, mut lifted): (Plan, Vec<Expr>), step: Step) -> Option<(Plan, Vec<Expr>)> {
    let step = match step {
        Step::Filter(predicate) => {
            let mut own = predicate.conjuncts();
            lifted.extend(own.extract_if(.., |own| reads_parameter(own)));
            Step::Filter(Expr::all(own))
        }
        Step::Project(mut exprs) if !exprs.iter().any(reads_parameter) => {
            for predicate in &mut lifted {
                predicate.remap_columns(&mut |index| {
                    exprs.iter().position(|expr| expr.as_column() == Some(index)).unwrap_or_else(
                        || {
                            exprs.push(build::column(&plan, index));
                            exprs.len() - 1
                        },
                    )
                });
            }
            Step::Project(exprs)
        }
        _ => return None,
    };
    Some((plan.then(step), lifted))
}

/// The distinct values of a subquery's parameters.
struct Domain<'a> {
    binder: &'a Binder<'a>,
    values: Plan,
    span: Span,
}

impl Domain<'_> {
    fn width(&self) -> usize {
        self.values.fields.len()
    }

    fn read(&self) -> Result<Plan> {
        self.binder.shared.copy(&self.values, self.span)
    }

    fn rewrite(&self, expr: &mut Expr) {
        *expr = with_arguments(shifted(expr.clone(), self.width()), &self.values.columns());
    }

    /// The plan's rows for each of the values, which come before its own columns.
    fn apply(&self, mut plan: Plan) -> Result<Plan> {
        if !has_parameters(&mut plan) {
            return Ok(build::joined(build::pairs(self.read()?, plan, JoinKind::Inner)));
        }
        if let Node::Join(join) = plan.node {
            return self.join(*join);
        }
        plan.exprs_mut().into_iter().for_each(|expr| self.rewrite(expr));
        for input in plan.inputs_mut() {
            *input = self.apply(std::mem::replace(input, Plan::empty()))?;
        }
        let partition_by_values = |partition: &mut Vec<usize>, order: &mut [SortKey]| {
            let sorted = order.iter_mut().map(|key| &mut key.column);
            partition.iter_mut().chain(sorted).for_each(|column| *column += self.width());
            partition.extend(0..self.width());
        };
        plan.fields.splice(..0, self.values.fields.iter().cloned());
        match &mut plan.node {
            Node::Map { steps, .. } => {
                for step in steps {
                    if let Step::Project(exprs) = step {
                        exprs.splice(..0, self.values.columns());
                    }
                }
            }
            Node::Aggregate(aggregate) if aggregate.row_when_empty => {
                let (input, calls) = (aggregate.input.clone(), aggregate.calls.clone());
                let groups = build::grouped(input, self.values.columns(), calls.clone());
                let groups = Keyed { plan: groups, keys: self.values.columns(), nulls_match: true };
                let join = build::joined(groups.join(self.read()?, JoinKind::Left));
                let row = [self.values.columns(), results(&join, &calls)].concat();
                return Ok(join.then(Step::Project(row)));
            }
            Node::Aggregate(aggregate) if aggregate.window.is_none() => {
                aggregate.keys.splice(..0, self.values.columns());
                aggregate.keep_empty_groups = false;
            }
            Node::TopK(top) => partition_by_values(&mut top.partition, &mut top.order),
            Node::Over(over) => partition_by_values(&mut over.partition, &mut over.order),
            Node::Union { .. } | Node::During { .. } => {}
            _ => {
                let what = "reading an enclosing query's column in a window, a recursion or a join by time";
                return Err(unsupported(what, self.span));
            }
        }
        Ok(plan)
    }

    fn join(&self, mut join: Join) -> Result<Plan> {
        let (width, own) = (self.width(), join.left.fields.len());
        let both = has_parameters(&mut join.right)
            || join.kind.keeps_unmatched_right()
            || join.on.iter().any(|(_, right)| reads_parameter(right));
        join.left = self.apply(join.left)?;
        join.on.iter_mut().for_each(|(left, _)| self.rewrite(left));
        if !both {
            join.condition.iter_mut().for_each(|condition| self.rewrite(condition));
            return Ok(build::joined(join));
        }

        join.right = self.apply(join.right)?;
        join.on.iter_mut().for_each(|(_, right)| self.rewrite(right));
        let mut conditions = Vec::from_iter(join.condition.take());
        for condition in &mut conditions {
            condition.remap_columns(&mut |index| if index < own { index } else { index + width });
            self.rewrite(condition);
        }
        if !std::mem::replace(&mut join.nulls_match, true) {
            conditions.extend(join.on.iter().map(|(left, _)| left.clone().is_not_null()));
        }
        join.condition = (!conditions.is_empty()).then(|| Expr::all(conditions));
        join.on.extend(self.values.columns().into_iter().zip(self.values.columns()));
        let (kind, plan) = (join.kind, build::joined(join));
        if matches!(kind, JoinKind::Semi | JoinKind::Anti) {
            return Ok(plan);
        }
        let mut row = plan.columns();
        let of_right: Vec<_> = row.drain(width + own..2 * width + own).collect();
        if kind.keeps_unmatched_right() {
            for (left, right) in row.iter_mut().zip(of_right) {
                *left = build::coalesce(left.clone(), right);
            }
        }
        Ok(plan.then(Step::Project(row)))
    }
}

/// The values of `calls`, which are the last columns of an outer join. Where no group matched, each
/// has its value over no rows, such as 0 for `COUNT`.
pub(super) fn results(join: &Plan, calls: &[AggregateCall]) -> Vec<Expr> {
    let columns = join.columns().split_off(join.fields.len() - calls.len());
    let result = |(column, call): (Expr, &AggregateCall)| {
        let (mut accumulators, context) = (call.accumulators(), Context::default());
        accumulators.resize(1);
        let state = Value::build(|out| accumulators.save(0, out));
        match call.finish(state.datum(), &context) {
            Ok(empty) if !empty.is_null() => {
                build::coalesce(column, Expr::literal(empty, call.ty().clone()))
            }
            _ => column,
        }
    };
    columns.into_iter().zip(calls).map(result).collect()
}
