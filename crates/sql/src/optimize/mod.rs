//! The optimizer: rewrites that keep a plan's rows, and never set aside a row that it would not.

mod filters;
mod fuse;
mod order;
mod prune;
mod repeats;
mod winners;

use freshet_expr::{Expr, Op};
use freshet_plan::{Node, Plan, Step};

pub(crate) use filters::push_down;

pub(crate) fn optimize(plan: Plan) -> Plan {
    let fields = plan.fields.clone();
    let all: Vec<_> = (0..fields.len()).collect();
    let mut plan = push_down(plan, Vec::new());
    winners::mark_growing(&mut plan, &mut Vec::new());
    let plan = fuse::fuse(prune::prune(plan, &all));
    Plan { fields, ..repeats::share_repeats(plan) }
}

/// Takes off the last step of a `Map`. Any other plan comes back as it is.
fn last_step(plan: Plan) -> (Plan, Option<Step>) {
    let Node::Map { input, mut steps } = plan.node else { return (plan, None) };
    match steps.pop() {
        Some(last) => (steps.into_iter().fold(*input, Plan::then), Some(last)),
        None => last_step(*input),
    }
}

fn replace_input(input: &mut Plan, rewrite: impl FnOnce(Plan) -> Plan) {
    *input = rewrite(std::mem::replace(input, Plan::empty()));
}

/// Whether an expression costs nothing to repeat.
fn is_trivial(expr: &Expr) -> bool {
    expr.as_column().is_some() || expr.constant().is_some()
}

/// Whether nobody can tell on which rows an expression was evaluated.
fn is_movable(expr: &Expr) -> bool {
    !expr.can_fail() && !expr.contains(&|part| part.op == Op::Try) && expr.is_deterministic()
}

/// Whether every column that an expression reads passes the test.
fn reads_only(expr: &Expr, test: impl Fn(usize) -> bool) -> bool {
    !expr.contains(&|part| part.as_column().is_some_and(|index| !test(index)))
}
