//! Moves filters towards the sources, and into the equalities of joins.
//!
//! A filter stops at `Upsert` and `Changes`, where a hidden row would not replace its predecessor,
//! and never enters the table of a `LookupJoin`, where it would uncover an older version.

use freshet_expr::{Comparison, Expr, Op};
use freshet_plan::{Join, JoinKind, Node, Plan, Step};

use super::order::{factored, implied, is_product, reorder};
use super::winners::limit_rank;
use super::{is_movable, is_trivial, last_step, reads_only, replace_input};

/// The plan's rows for which all `predicates` hold.
pub(crate) fn push_down(plan: Plan, mut predicates: Vec<Expr>) -> Plan {
    let (mut plan, step) = last_step(plan);
    let plan = match step {
        Some(Step::Filter(predicate)) => {
            let mut own = conjuncts(predicate);
            if own.is_empty() {
                // Even this filter drops the records that have a null value.
                own.push(Expr::boolean(true));
            }
            own.append(&mut predicates);
            return push_down(plan, own);
        }
        Some(Step::Project(exprs)) => {
            let below = through(&mut predicates, &exprs);
            push_down(plan, below).then(Step::Project(exprs))
        }
        Some(Step::Unnest(arrays)) => {
            let below = take(&mut predicates, |index| index < plan.fields.len());
            push_down(plan, below).then(Step::Unnest(arrays))
        }
        Some(step) => push_down(plan, Vec::new()).then(step),
        None => {
            if is_product(&plan)
                && let Some(ordered) = reorder(&mut plan, &mut predicates)
            {
                return push_down(ordered, predicates);
            }
            limit_rank(&mut plan, &mut predicates);
            push_into(&mut plan, &mut predicates);
            plan
        }
    };
    if predicates.is_empty() { plan } else { plan.then(Step::Filter(Expr::all(predicates))) }
}

fn conjuncts(predicate: Expr) -> Vec<Expr> {
    predicate.folded().conjuncts().into_iter().flat_map(factored).collect()
}

/// Takes the predicates that a node's inputs can apply.
fn push_into(plan: &mut Plan, predicates: &mut Vec<Expr>) {
    let mut pass = |input: &mut Plan, passes: &dyn Fn(usize) -> bool| {
        replace_input(input, |input| push_down(input, take(predicates, passes)));
    };
    match &mut plan.node {
        Node::Aggregate(aggregate) if !aggregate.keys.is_empty() => {
            let below = through(predicates, &aggregate.keys);
            replace_input(&mut aggregate.input, |input| push_down(input, below));
        }
        // A whole partition may go before it is ranked, but no part of one.
        Node::TopK(top) => pass(&mut top.input, &|index| top.partition.contains(&index)),
        Node::Over(over) => pass(&mut over.input, &|index| over.partition.contains(&index)),
        Node::First { input, key, .. } => pass(input, &|index| key.contains(&index)),
        Node::During { input, .. } => pass(input, &|_| true),
        Node::Let { value, body, .. } => {
            pass(body, &|_| true);
            replace_input(value, |value| push_down(value, Vec::new()));
        }
        Node::Union { inputs } => {
            let below = take(predicates, |_| true);
            for input in inputs {
                replace_input(input, |input| push_down(input, below.clone()));
            }
        }
        Node::Join(join) => {
            let width = join.left.fields.len();
            if join.kind == JoinKind::Left && predicates.iter().any(|p| needs_right_row(p, width)) {
                join.kind = JoinKind::Inner;
            }
            push_into_join(join, predicates, false);
        }
        Node::StreamJoin(node) => push_into_join(&mut node.join, predicates, false),
        Node::LookupJoin(node) => push_into_join(&mut node.join, predicates, true),
        _ => {
            for input in plan.inputs_mut() {
                replace_input(input, |input| push_down(input, Vec::new()));
            }
        }
    }
}

fn push_into_join(join: &mut Join, predicates: &mut Vec<Expr>, is_lookup: bool) {
    let width = join.left.fields.len();
    let mut conditions = join.condition.take().map_or(Vec::new(), conjuncts);
    let (mut left, mut right) = (Vec::new(), Vec::new());
    // A side can lose rows to WHERE unless it is padded with NULL, and to ON unless it is kept.
    let (keeps_left, keeps_right) =
        (join.kind.keeps_unmatched_left(), join.kind.keeps_unmatched_right());
    for (source, to_left, to_right) in [
        (&mut conditions, !keeps_left, !keeps_right),
        (&mut *predicates, !keeps_right, !keeps_left),
    ] {
        if to_left {
            left.extend(take(source, |index| index < width));
            left.extend(
                source.iter().filter_map(|predicate| implied(predicate, |index| index < width)),
            );
        }
        if to_right && !is_lookup {
            right.extend(source.extract_if(.., |predicate| {
                reads_right(predicate, width) && is_movable(predicate)
            }));
            right.extend(
                source.iter().filter_map(|predicate| implied(predicate, |index| index >= width)),
            );
        }
    }
    right.iter_mut().for_each(|predicate| predicate.remap_columns(&mut |index| index - width));

    // The equalities of a lookup by key are fixed.
    if !join.nulls_match && !is_lookup {
        conditions.retain(|condition| {
            equality(condition, width).map(|pair| join.on.push(pair)).is_none()
        });
    }
    if join.kind == JoinKind::Inner && !join.nulls_match && (!is_lookup || join.on.is_empty()) {
        predicates.retain(|predicate| {
            equality(predicate, width).map(|pair| join.on.push(pair)).is_none()
        });
    }
    join.condition = (!conditions.is_empty()).then(|| Expr::all(conditions));
    replace_input(&mut join.left, |input| push_down(input, left));
    replace_input(&mut join.right, |input| push_down(input, right));
}

/// Whether a predicate is false or NULL wherever the right row is padding.
fn needs_right_row(predicate: &Expr, width: usize) -> bool {
    matches!(predicate.op, Op::Compare(_))
        && predicate.args.iter().any(|arg| arg.as_column() >= Some(width))
}

fn reads_right(expr: &Expr, width: usize) -> bool {
    reads_only(expr, |index| index >= width) && !reads_only(expr, |_| false)
}

/// A predicate as two expressions, over the left row and over the right, that must be equal.
fn equality(predicate: &Expr, width: usize) -> Option<(Expr, Expr)> {
    let [first, second] = &predicate.args[..] else { return None };
    let (left, right) = if reads_right(first, width) { (second, first) } else { (first, second) };
    let joins = reads_only(left, |index| index < width)
        && !reads_only(left, |_| false)
        && reads_right(right, width);
    (joins && predicate.op == Op::Compare(Comparison::Eq) && is_movable(predicate)).then(|| {
        let mut right = right.clone();
        right.remap_columns(&mut |index| index - width);
        (left.clone(), right)
    })
}

/// Takes the predicates that read only plain `columns`, in terms of the row below those.
fn through(predicates: &mut Vec<Expr>, columns: &[Expr]) -> Vec<Expr> {
    let mut taken = take(predicates, |index| columns.get(index).is_some_and(is_trivial));
    taken.iter_mut().for_each(|predicate| predicate.substitute(columns));
    taken
}

fn take(predicates: &mut Vec<Expr>, available: impl Fn(usize) -> bool) -> Vec<Expr> {
    predicates
        .extract_if(.., |predicate| reads_only(predicate, &available) && is_movable(predicate))
        .collect()
}
