//! Lets rankings and extremes keep only the rows that can matter.

use freshet_expr::{Comparison, Expr, Extreme, Op};
use freshet_plan::{JoinKind, Kind, LocalId, Node, OverCall, Plan, Ranking, SortKey, Step, TopK};

use super::replace_input;

/// Turns a lone ranking function into a top-k, if one of the predicates limits it.
pub(super) fn limit_rank(plan: &mut Plan, predicates: &mut Vec<Expr>) {
    let Node::Over(over) = &mut plan.node else { return };
    let [OverCall::Rank(ranking)] = over.calls[..] else { return };
    let (mut first, mut last) = (1, None);
    predicates.retain(|predicate| {
        let Some((least, most)) = ranks(predicate, over.input.fields.len()) else { return true };
        (first, last) = (first.max(least), Some(most.min(last.unwrap_or(most))));
        false
    });
    let Some(last) = last else { return };
    plan.node = Node::TopK(Box::new(TopK {
        input: std::mem::replace(&mut over.input, Plan::empty()),
        partition: std::mem::take(&mut over.partition),
        order: std::mem::take(&mut over.order),
        ranking,
        offset: first - 1,
        limit: (last + 1).saturating_sub(first),
        shows_rank: true,
        only_grows: false,
    }));
}

/// The least and the greatest rank that a comparison lets pass, if there is a greatest.
fn ranks(predicate: &Expr, rank: usize) -> Option<(u64, u64)> {
    let (Op::Compare(op), [left, right]) = (&predicate.op, &predicate.args[..]) else {
        return None;
    };
    let (op, column, bound) =
        if left.constant().is_some() { (op.flipped(), right, left) } else { (*op, left, right) };
    let bound = bound.constant().filter(|_| column.as_column() == Some(rank))?.int()?;
    let bound = u64::try_from(bound).ok()?;
    match op {
        Comparison::Eq => Some((bound, bound)),
        Comparison::LtEq => Some((1, bound)),
        Comparison::Lt => Some((1, bound.saturating_sub(1))),
        _ => None,
    }
}

/// Tells operators which of their inputs never retract a row, and says whether the plan is such.
pub(super) fn mark_growing(plan: &mut Plan, locals: &mut Vec<LocalId>) -> bool {
    if let Node::Let { id, value, body } = &mut plan.node {
        if mark_growing(value, locals) {
            locals.push(*id);
        }
        return mark_growing(body, locals);
    }
    let inputs: Vec<_> =
        plan.inputs_mut().into_iter().map(|input| mark_growing(input, locals)).collect();
    let inputs_grow = inputs.iter().all(|&grows| grows);
    let grows = match &mut plan.node {
        Node::Values { .. } | Node::Map { .. } | Node::Union { .. } => inputs_grow,
        Node::Local { id, .. } => locals.contains(id),
        Node::Join(join) => inputs_grow && matches!(join.kind, JoinKind::Inner | JoinKind::Semi),
        Node::TopK(top) => {
            top.only_grows = inputs_grow && top.input.kind() == Kind::Table;
            false
        }
        Node::Aggregate(aggregate) => {
            if inputs_grow && aggregate.input.kind() == Kind::Table && aggregate.window.is_none() {
                keep_extreme(aggregate);
            }
            false
        }
        _ => false,
    };
    grows || plan.kind() == Kind::Stream
}

/// Over a table, `MIN` or `MAX` keeps every value. Where none is retracted, one is enough.
fn keep_extreme(aggregate: &mut freshet_plan::Aggregate) {
    let [call] = &aggregate.calls[..] else { return };
    let (Some(extreme), None) = (call.extreme(), &call.filter) else { return };
    let width = aggregate.keys.len();
    let row = [&aggregate.keys[..], &call.args].concat();
    replace_input(&mut aggregate.input, |input| {
        let input = input.then(Step::Project(row));
        let fields = input.fields.clone();
        let top = TopK {
            input,
            partition: (0..width).collect(),
            order: vec![SortKey {
                column: width,
                descending: extreme == Extreme::Max,
                nulls_first: false,
            }],
            ranking: Ranking::RowNumber,
            offset: 0,
            limit: 1,
            shows_rank: false,
            only_grows: true,
        };
        Plan { node: Node::TopK(Box::new(top)), fields }
    });
    aggregate.keys = aggregate.input.columns();
    aggregate.calls[0].args = aggregate.keys.split_off(width);
}
