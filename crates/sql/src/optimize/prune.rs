//! Drops the columns that nothing reads, so that sources need not decode them nor operators keep
//! them.

use freshet_expr::Expr;
use freshet_plan::{
    Aggregate, Join, JoinKind, LocalId, Node, OverCall, Plan, Process, SortKey, Step,
};

use super::{last_step, replace_input};

/// A plan with just the `wanted` columns, which are in ascending order.
pub(super) fn prune(plan: Plan, wanted: &[usize]) -> Plan {
    let (mut plan, step) = last_step(plan);
    if let (Node::Let { id, body, .. }, None) = (&mut plan.node, &step)
        && !body.reads_local(*id)
    {
        return prune(std::mem::replace(body, Plan::empty()), wanted);
    }
    if let (Node::Over(over), None) = (&mut plan.node, &step)
        && wanted.iter().all(|&index| index < over.input.fields.len())
    {
        return prune(std::mem::replace(&mut over.input, Plan::empty()), wanted);
    }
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
        Node::Upsert { input, key, .. }
        | Node::Changes { input, key }
        | Node::First { input, key, .. } => {
            let kept = narrow(input, [wanted, key].concat(), Vec::new());
            key.iter_mut().for_each(|index| *index = place(&kept, *index));
            return kept;
        }
        Node::Aggregate(aggregate) => return prune_aggregate(aggregate, plan.fields.len(), wanted),
        Node::Process(process) => {
            let Process { input, key, step, .. } = &mut **process;
            let kept = narrow(input, vec![*key], vec![step]);
            *key = place(&kept, *key);
            return (0..plan.fields.len()).collect();
        }
        Node::Join(join) => return prune_join(join, wanted),
        Node::StreamJoin(node) => return prune_join(&mut node.join, wanted),
        Node::LookupJoin(node) => return prune_join(&mut node.join, wanted),
        Node::TopK(top) => {
            let width = top.input.fields.len();
            top.shows_rank &= wanted.last() == Some(&width);
            let mut kept = narrow_ordered(
                &mut top.input,
                wanted,
                &mut top.partition,
                &mut top.order,
                Vec::new(),
            );
            kept.extend(top.shows_rank.then_some(width));
            return kept;
        }
        Node::Over(over) => {
            let width = over.input.fields.len();
            let added = &wanted[place(wanted, width)..];
            let calls: Vec<_> = added.iter().map(|index| index - width).collect();
            over.calls = pick(std::mem::take(&mut over.calls), &calls);
            let args = over.calls.iter_mut().flat_map(OverCall::exprs_mut).collect();
            let kept =
                narrow_ordered(&mut over.input, wanted, &mut over.partition, &mut over.order, args);
            return [&kept, added].concat();
        }
        Node::During { input, from, until } => {
            return narrow(input, wanted.to_vec(), from.iter_mut().chain(until).collect());
        }
        Node::Let { id, value, body } => {
            replace_input(body, |body| prune(body, wanted));
            let mut read = Vec::new();
            each_read(body, *id, &mut |columns| read.extend_from_slice(columns));
            let kept = narrow(value, read, Vec::new());
            each_read(body, *id, &mut |columns| {
                columns.iter_mut().for_each(|index| *index = place(&kept, *index));
            });
        }
        Node::Local { columns, .. } => *columns = pick(std::mem::take(columns), wanted),
        Node::Recursive(recursive) => {
            let all: Vec<_> = (0..plan.fields.len()).collect();
            replace_input(&mut recursive.base, |base| prune(base, &all));
            replace_input(&mut recursive.step, |step| prune(step, &all));
            return all;
        }
        Node::Map { .. } => unreachable!("its steps are pruned one by one"),
    }
    wanted.to_vec()
}

/// Visits the columns of each read of a `Let`'s value.
fn each_read(plan: &mut Plan, local: LocalId, visit: &mut dyn FnMut(&mut [usize])) {
    match &mut plan.node {
        Node::Local { id, columns, .. } if *id == local => visit(columns),
        Node::Let { id, value, .. } if *id == local => each_read(value, local, visit),
        Node::Recursive(inner) if inner.id == local => each_read(&mut inner.base, local, visit),
        _ => plan.inputs_mut().into_iter().for_each(|input| each_read(input, local, visit)),
    }
}

/// As [`narrow`], for a node that passes its input's columns on, partitioned and sorted.
fn narrow_ordered(
    input: &mut Plan,
    wanted: &[usize],
    partition: &mut [usize],
    order: &mut [SortKey],
    readers: Vec<&mut Expr>,
) -> Vec<usize> {
    let keys: Vec<_> =
        partition.iter_mut().chain(order.iter_mut().map(|key| &mut key.column)).collect();
    let passed = &wanted[..place(wanted, input.fields.len())];
    let kept = narrow(
        input,
        keys.iter().map(|key| **key).chain(passed.iter().copied()).collect(),
        readers,
    );
    keys.into_iter().for_each(|key| *key = place(&kept, *key));
    kept
}

fn prune_aggregate(aggregate: &mut Aggregate, width: usize, wanted: &[usize]) -> Vec<usize> {
    let first = aggregate.keys.len() + if aggregate.window.is_some() { 2 } else { 0 };
    let calls = first..first + aggregate.calls.len();
    let is_kept = |index: &usize| !calls.contains(index) || wanted.binary_search(index).is_ok();
    let mut places = calls.clone();
    aggregate.calls.retain(|_| places.next().as_ref().is_some_and(is_kept));
    let mut input = std::mem::replace(&mut aggregate.input, Plan::empty());
    narrow(&mut input, Vec::new(), aggregate.exprs_mut());
    aggregate.input = input;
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
