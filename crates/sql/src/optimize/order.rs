//! Orders the inputs of a cross join so that each is joined, where it can be, by an equality.
//!
//! There are no statistics, so inputs otherwise keep the order in which they were written.

use freshet_expr::{Comparison, Expr, Op};
use freshet_plan::{Join, JoinKind, Node, Plan, Step};

use super::reads_only;

pub(super) fn is_product(plan: &Plan) -> bool {
    matches!(&plan.node, Node::Join(join)
        if join.kind == JoinKind::Inner && join.on.is_empty() && join.condition.is_none())
}

/// The same rows and columns, with the equalities among `predicates` applied. `None` and no change
/// if there are no such equalities.
pub(super) fn reorder(product: &mut Plan, predicates: &mut Vec<Expr>) -> Option<Plan> {
    let mut owners = Vec::new();
    number_columns(product, &mut owners, &mut 0);
    let sources = |expr: &Expr| {
        let mut found = Vec::new();
        expr.visit_columns(&mut |index| found.push(owners[index]));
        found
    };
    // The side that reads only `next`, if the other reads only inputs that are joined already.
    let side_of = |predicate: &Expr, joined: &[usize], next: usize| {
        let is_equality =
            predicate.op == Op::Compare(Comparison::Eq) && predicate.is_deterministic();
        (0..2).filter(|_| is_equality).find(|&side| {
            let (own, other) = (sources(&predicate.args[side]), sources(&predicate.args[1 - side]));
            !own.is_empty()
                && own.iter().all(|&input| input == next)
                && !other.is_empty()
                && other.iter().all(|input| joined.contains(input))
        })
    };

    let count = factor_count(product);
    let (mut order, mut equalities) = (vec![0], vec![Vec::new()]);
    while order.len() < count {
        let mut rest = (0..count).filter(|input| !order.contains(input));
        let linked = rest
            .clone()
            .find(|&next| predicates.iter().any(|p| side_of(p, &order, next).is_some()));
        let next = linked.or(rest.next())?;
        let mut on = Vec::new();
        predicates.retain(|predicate| {
            let Some(side) = side_of(predicate, &order, next) else { return true };
            on.push((predicate.args[1 - side].clone(), predicate.args[side].clone()));
            false
        });
        order.push(next);
        equalities.push(on);
    }
    if equalities.iter().all(Vec::is_empty) {
        return None;
    }

    let mut row = product.columns();
    let mut factors = Vec::new();
    split(std::mem::replace(product, Plan::empty()), &mut factors);
    let mut places = vec![0; owners.len()];
    let moved =
        order.iter().flat_map(|input| (0..owners.len()).filter(|&index| owners[index] == *input));
    moved.enumerate().for_each(|(place, index)| places[index] = place);
    let mut take = |input: usize| std::mem::replace(&mut factors[input], Plan::empty());
    let mut plan = take(0);
    for (input, mut on) in order.into_iter().zip(equalities).skip(1) {
        let (right, width) = (take(input), plan.fields.len());
        for (of_left, of_right) in &mut on {
            of_left.remap_columns(&mut |index| places[index]);
            of_right.remap_columns(&mut |index| places[index] - width);
        }
        let fields = [&plan.fields[..], &right.fields].concat();
        let join = Join {
            left: plan,
            right,
            kind: JoinKind::Inner,
            on,
            nulls_match: false,
            condition: None,
        };
        plan = Plan { node: Node::Join(Box::new(join)), fields };
    }
    row.iter_mut().for_each(|column| column.remap_columns(&mut |index| places[index]));
    Some(plan.then(Step::Project(row)))
}

fn number_columns(plan: &Plan, owners: &mut Vec<usize>, next: &mut usize) {
    if is_product(plan) {
        return plan.inputs().into_iter().for_each(|input| number_columns(input, owners, next));
    }
    owners.extend(std::iter::repeat_n(*next, plan.fields.len()));
    *next += 1;
}

fn factor_count(plan: &Plan) -> usize {
    if is_product(plan) { plan.inputs().into_iter().map(factor_count).sum() } else { 1 }
}

fn split(plan: Plan, factors: &mut Vec<Plan>) {
    match (is_product(&plan), plan) {
        (true, Plan { node: Node::Join(join), .. }) => {
            split(join.left, factors);
            split(join.right, factors);
        }
        (_, plan) => factors.push(plan),
    }
}

/// What every branch of an `OR` requires of the columns that pass `test`, if each requires anything.
pub(super) fn implied(predicate: &Expr, test: impl Fn(usize) -> bool) -> Option<Expr> {
    if predicate.op != Op::Or || reads_only(predicate, &test) {
        return None;
    }
    let branches = predicate.args.iter().map(|branch| {
        let mut conjuncts = branch.clone().conjuncts();
        conjuncts.retain(|conjunct| reads_only(conjunct, &test) && super::is_movable(conjunct));
        (!conjuncts.is_empty()).then(|| Expr::all(conjuncts))
    });
    Expr::or(branches.collect::<Option<_>>()?, freshet_expr::Semantics::Standard).ok()
}

/// The conjuncts of a predicate, with those that all branches of an `OR` share taken out of it.
pub(super) fn factored(mut predicate: Expr) -> Vec<Expr> {
    if predicate.op != Op::Or {
        return vec![predicate];
    }
    let mut common = predicate.args[0].clone().conjuncts();
    common.retain(super::is_movable);
    for branch in &predicate.args[1..] {
        let conjuncts = branch.clone().conjuncts();
        common.retain(|conjunct| conjuncts.contains(conjunct));
    }
    if !common.is_empty() {
        for branch in &mut predicate.args {
            let mut own = branch.clone().conjuncts();
            own.retain(|conjunct| !common.contains(conjunct));
            *branch = Expr::all(own);
        }
    }
    common.extend(predicate.folded().conjuncts());
    common
}
