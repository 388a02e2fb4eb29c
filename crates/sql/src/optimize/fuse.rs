//! Folds constants, and merges neighbouring steps where that repeats no work.

use freshet_expr::{Expr, Op};
use freshet_plan::{Kind, Node, Plan, Step};

use super::{is_movable, is_trivial, replace_input};

pub(super) fn fuse(mut plan: Plan) -> Plan {
    let ignores_null_values = matches!(
        plan.node,
        Node::Aggregate(_)
            | Node::Join(_)
            | Node::StreamJoin(_)
            | Node::TopK(_)
            | Node::First { .. }
            | Node::Process(_)
            | Node::Over(_)
            | Node::During { .. }
    );
    for input in plan.inputs_mut() {
        replace_input(input, fuse);
        if ignores_null_values
            && let Node::Map { input: below, steps } = &mut input.node
            && steps.iter().all(keeps_all)
        {
            *input = std::mem::replace(below, Plan::empty());
        }
    }
    for expr in plan.exprs_mut() {
        *expr = std::mem::replace(expr, Expr::boolean(true)).folded();
    }
    let Node::Map { input, steps } = plan.node else { return plan };
    let mut fused = Vec::new();
    steps.into_iter().for_each(|step| append(&mut fused, step));

    let drops_null_values =
        |step: &Step| matches!(step, Step::Filter(_) | Step::Unnest(_)) && !keeps_all(step);
    let may_have_null_values = input.kind() == Kind::Stream
        && matches!(
            input.node,
            Node::Records { .. }
                | Node::Changes { .. }
                | Node::Union { .. }
                | Node::Let { .. }
                | Node::Local { .. }
        );
    if !may_have_null_values || fused.iter().any(drops_null_values) {
        fused.retain(|step| !keeps_all(step));
    }
    fused.into_iter().fold(*input, |plan, step| match &step {
        Step::Project(exprs) if *exprs == plan.columns() => plan,
        _ => plan.then(step),
    })
}

fn keeps_all(step: &Step) -> bool {
    matches!(step, Step::Filter(predicate) if *predicate == Expr::boolean(true))
}

fn append(steps: &mut Vec<Step>, mut step: Step) {
    let Some(Step::Project(inner)) = steps.last() else { return steps.push(step) };
    let merges = match &step {
        Step::Project(outer) => can_inline(inner, outer),
        Step::Unnest(_) => false,
        // These go before a projection that only picks columns, which may then merge with the next.
        Step::Filter(_) | Step::SetTime(_) | Step::Require { .. } => inner.iter().all(is_trivial),
    };
    if !merges {
        return steps.push(step);
    }
    step.exprs_mut().iter_mut().for_each(|expr| expr.substitute(inner));
    let inner = steps.pop().filter(|_| !matches!(step, Step::Project(_)));
    append(steps, step);
    steps.extend(inner);
}

/// Whether each computed column of `inner` would still be computed once, and fail as it did.
fn can_inline(inner: &[Expr], outer: &[Expr]) -> bool {
    let mut uses = vec![0_usize; inner.len()];
    for expr in outer {
        let repeats = expr.contains(&|part| matches!(part.op, Op::Lambda { .. }));
        expr.visit_columns(&mut |index| {
            let safe = expr.as_column().is_some()
                || !repeats && uses[index] == 0 && is_movable(&inner[index]);
            uses[index] += if safe { 1 } else { 2 };
        });
    }
    inner.iter().zip(uses).all(|(expr, uses)| uses <= 1 || is_trivial(expr))
}
