//! Drops the columns that nothing reads, so that sources need not decode them nor operators keep
//! them.

use freshet_expr::Expr;
use freshet_plan::{Aggregate, Join, JoinKind, Node, Plan, Step};

use super::{last_step, replace_input};

/// A plan with just the `wanted` columns, which are in ascending order.
pub(super) fn prune(plan: Plan, wanted: &[usize]) -> Plan {
    let (mut plan, step) = last_step(plan);
    // Which of the original columns the pruned plan has.
    let kept = match step {
        Some(Step::Project(exprs)) => {
            let mut exprs = pick(exprs, wanted);
            narrow(&mut plan, Vec::new(), exprs.iter_mut().collect());
            return plan.then(Step::Project(exprs));
        }
        Some(mut step) => {
            let width = plan.fields.len();
            let added = if let Step::Unnest(arrays) = &step { arrays.len() } else { 0 };
            let passed = wanted.iter().copied().filter(|&index| index < width).collect();
            let mut kept = narrow(&mut plan, passed, step.exprs_mut().iter_mut().collect());
            kept.extend(width..width + added);
            plan = plan.then(step);
            kept
        }
        None => {
            let kept = prune_node(&mut plan, wanted);
            plan.fields = pick(plan.fields, &kept);
            kept
        }
    };
    if kept == wanted {
        return plan;
    }
    let places: Vec<_> = wanted.iter().map(|&index| place(&kept, index)).collect();
    let columns = pick(plan.columns(), &places);
    plan.then(Step::Project(columns))
}

fn prune_node(plan: &mut Plan, wanted: &[usize]) -> Vec<usize> {
    match &mut plan.node {
        Node::Records { columns, .. } | Node::Table { columns, .. } => {
            *columns = pick(std::mem::take(columns), wanted);
        }
        Node::Values { rows } => {
            rows.iter_mut().for_each(|row| *row = pick(std::mem::take(row), wanted))
        }
        Node::Union { inputs } => {
            inputs.iter_mut().for_each(|input| replace_input(input, |input| prune(input, wanted)));
        }
        Node::Upsert { input, key } | Node::Changes { input, key } => {
            let kept = narrow(input, [wanted, key].concat(), Vec::new());
            key.iter_mut().for_each(|index| *index = place(&kept, *index));
            return kept;
        }
        Node::Aggregate(aggregate) => return prune_aggregate(aggregate, plan.fields.len(), wanted),
        Node::Join(join) => return prune_join(join, wanted),
        Node::StreamJoin(node) => return prune_join(&mut node.join, wanted),
        Node::LookupJoin(node) => return prune_join(&mut node.join, wanted),
        Node::Map { .. } => unreachable!("its steps are pruned one by one"),
    }
    wanted.to_vec()
}

fn prune_aggregate(aggregate: &mut Aggregate, width: usize, wanted: &[usize]) -> Vec<usize> {
    let first = aggregate.keys.len() + if aggregate.window.is_some() { 2 } else { 0 };
    let calls = first..first + aggregate.calls.len();
    let is_kept = |index: &usize| !calls.contains(index) || wanted.binary_search(index).is_ok();
    let mut places = calls.clone();
    aggregate.calls.retain(|_| places.next().as_ref().is_some_and(is_kept));
    let args =
        aggregate.calls.iter_mut().flat_map(|call| call.args.iter_mut().chain(&mut call.filter));
    narrow(&mut aggregate.input, Vec::new(), aggregate.keys.iter_mut().chain(args).collect());
    (0..width).filter(is_kept).collect()
}

fn prune_join(join: &mut Join, wanted: &[usize]) -> Vec<usize> {
    let width = join.left.fields.len();
    let mut needed = wanted.to_vec();
    join.condition
        .iter()
        .for_each(|condition| condition.visit_columns(&mut |index| needed.push(index)));
    let (left, right): (Vec<_>, Vec<_>) = needed.into_iter().partition(|&index| index < width);
    let (left_keys, right_keys) = join.on.iter_mut().map(|(left, right)| (left, right)).unzip();
    let mut kept = narrow(&mut join.left, left, left_keys);
    let right =
        narrow(&mut join.right, right.iter().map(|index| index - width).collect(), right_keys);
    kept.extend(right.iter().map(|index| index + width));
    if let Some(condition) = &mut join.condition {
        condition.remap_columns(&mut |index| place(&kept, index));
    }
    if matches!(join.kind, JoinKind::Semi | JoinKind::Anti) {
        kept.truncate(join.left.fields.len());
    }
    kept
}

/// Prunes an input to the `needed` columns and those that its `readers` use, which it gives.
fn narrow(input: &mut Plan, mut needed: Vec<usize>, readers: Vec<&mut Expr>) -> Vec<usize> {
    readers.iter().for_each(|reader| reader.visit_columns(&mut |index| needed.push(index)));
    needed.sort_unstable();
    needed.dedup();
    for reader in readers {
        reader.remap_columns(&mut |index| place(&needed, index));
    }
    replace_input(input, |input| prune(input, &needed));
    needed
}

fn place(kept: &[usize], index: usize) -> usize {
    kept.partition_point(|&other| other < index)
}

fn pick<T>(items: Vec<T>, places: &[usize]) -> Vec<T> {
    let picked =
        items.into_iter().enumerate().filter(|(index, _)| places.binary_search(index).is_ok());
    picked.map(|(_, item)| item).collect()
}
