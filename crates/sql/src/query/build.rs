//! Small constructors of plans and expressions, for rewrites whose types are known to fit.

use freshet_data::{Field, Type};
use freshet_expr::{AggregateCall, Arithmetic, Comparison, Expr, Semantics};
use freshet_plan::{Aggregate, Emit, Join, JoinKind, Node, Over, OverCall, Plan, SortKey, Step};

const FITS: &str = "the planner chose these types";

pub(super) fn column(plan: &Plan, index: usize) -> Expr {
    Expr::column(index, plan.fields[index].ty.clone())
}

pub(super) fn shifted(mut expr: Expr, by: usize) -> Expr {
    expr.remap_columns(&mut |index| index + by);
    expr
}

pub(super) fn call(function: &str, args: Vec<Expr>) -> Expr {
    Expr::call(function, args, Semantics::Standard).expect(FITS)
}

pub(super) fn aggregate_call(function: &str, args: Vec<Expr>) -> AggregateCall {
    AggregateCall::new(function, args, false, None, Semantics::Standard).expect(FITS)
}

pub(super) fn compare(left: Expr, comparison: Comparison, right: Expr) -> Expr {
    Expr::compare(comparison, left, right, Semantics::Standard).expect(FITS)
}

pub(super) fn compute(left: Expr, op: Arithmetic, right: Expr) -> Expr {
    Expr::arithmetic(op, left, right, Semantics::Standard).expect(FITS)
}

pub(super) fn plus(value: Expr, amount: i64) -> Expr {
    if amount == 0 { value } else { compute(value, Arithmetic::Add, Expr::bigint(amount)) }
}

/// The greatest multiple of `step` that is at most `value`.
pub(super) fn floor(value: Expr, step: i64) -> Expr {
    let remainder = |value| compute(value, Arithmetic::Remainder, Expr::bigint(step));
    compute(value.clone(), Arithmetic::Subtract, remainder(plus(remainder(value), step)))
}

pub(super) fn not(predicate: Expr) -> Expr {
    predicate.not(Semantics::Standard).expect(FITS)
}

pub(super) fn any(predicates: Vec<Expr>) -> Expr {
    Expr::or(predicates, Semantics::Standard).expect(FITS)
}

pub(super) fn case(branches: Vec<(Expr, Expr)>, otherwise: Option<Expr>) -> Expr {
    Expr::case(None, branches, otherwise, Semantics::Standard).expect(FITS)
}

pub(super) fn coalesce(first: Expr, second: Expr) -> Expr {
    Expr::coalesce(vec![first, second]).expect(FITS)
}

/// A time or a whole number as `BIGINT` milliseconds.
pub(super) fn millis(value: Expr) -> Option<Expr> {
    match value.ty() {
        Type::Int | Type::BigInt => value.coerce(&Type::BigInt).ok(),
        Type::Date | Type::Timestamp => {
            Some(call("UNIX_TIMESTAMP", vec![value.coerce(&Type::Timestamp).ok()?]))
        }
        _ => None,
    }
}

/// A table of one row with no columns.
pub(super) fn one_row() -> Plan {
    Plan { node: Node::Values { rows: vec![Vec::new()] }, fields: Vec::new() }
}

/// A projection that leaves the names of the first columns as they are.
pub(super) fn reshaped(plan: Plan, exprs: Vec<Expr>, names: &[Field]) -> Plan {
    let mut plan = plan.then(Step::Project(exprs));
    plan.fields.iter_mut().zip(names).for_each(|(field, old)| field.name.clone_from(&old.name));
    plan
}

/// A join on nothing, for the caller to complete.
pub(super) fn pairs(left: Plan, right: Plan, kind: JoinKind) -> Join {
    Join { left, right, kind, on: Vec::new(), nulls_match: false, condition: None }
}

pub(super) fn joined(join: Join) -> Plan {
    Plan { fields: joined_fields(&join), node: Node::Join(Box::new(join)) }
}

pub(super) fn joined_fields(join: &Join) -> Vec<Field> {
    match join.kind {
        JoinKind::Semi | JoinKind::Anti => join.left.fields.clone(),
        _ => [&join.left.fields[..], &join.right.fields].concat(),
    }
}

/// A row for each group that has any, with no window.
pub(super) fn grouped(input: Plan, keys: Vec<Expr>, calls: Vec<AggregateCall>) -> Plan {
    let names = input.names();
    let mut fields = Step::Project(keys.clone()).fields(&input.fields);
    fields.extend(calls.iter().map(|c| Field::new(c.display(&names).to_string(), c.ty().clone())));
    let aggregate = Aggregate {
        input,
        keys,
        calls,
        window: None,
        emit: Emit::Changes,
        keep_empty_groups: false,
        row_when_empty: false,
        ttl: None,
    };
    Plan { node: Node::Aggregate(Box::new(aggregate)), fields }
}

pub(super) fn ascending(column: usize) -> SortKey {
    SortKey { column, descending: false, nulls_first: false }
}

/// The input's columns, then one for each call.
pub(super) fn over(
    input: Plan,
    partition: Vec<usize>,
    order: Vec<SortKey>,
    calls: Vec<(Field, OverCall)>,
) -> Plan {
    let (added, calls): (Vec<_>, Vec<_>) = calls.into_iter().unzip();
    let fields = [&input.fields[..], &added].concat();
    Plan { node: Node::Over(Box::new(Over { input, partition, order, calls })), fields }
}
