//! Computes an aggregate once, though a query spells it out several times.

use freshet_plan::{LocalId, Node, Plan};

/// Each adds a level to the plan, and a search of it.
const MOST_SHARED: usize = 16;

pub(super) fn share_repeats(mut plan: Plan) -> Plan {
    for _ in 0..MOST_SHARED {
        let (mut aggregates, mut id) = (Vec::new(), LocalId(0));
        plan.visit(&mut |plan| match &plan.node {
            Node::Aggregate(_) => aggregates.push(plan),
            Node::Local { id: taken, .. } => id.0 = id.0.max(taken.0 + 1),
            _ => {}
        });
        // Parents come first, so the largest repeat is found first.
        let repeats = aggregates.iter().enumerate().filter(|&(index, first)| {
            aggregates[index + 1..].iter().any(|other| other.node == first.node)
        });
        let mut values = repeats.map(|(_, &value)| value.clone());
        let Some(value) = values.find_map(|mut value| stands_alone(&mut value).then_some(value))
        else {
            break;
        };
        read_instead(&mut plan, &value, id);
        let fields = plan.fields.clone();
        plan = Plan { node: Node::Let { id, value: value.into(), body: plan.into() }, fields };
    }
    plan
}

/// Whether a plan gives the same rows wherever it stands.
fn stands_alone(plan: &mut Plan) -> bool {
    !matches!(plan.node, Node::Local { .. })
        && plan.exprs_mut().iter().all(|expr| expr.is_deterministic())
        && plan.inputs_mut().into_iter().all(stands_alone)
}

fn read_instead(plan: &mut Plan, value: &Plan, id: LocalId) {
    if plan.node == value.node {
        plan.node =
            Node::Local { id, columns: (0..value.fields.len()).collect(), kind: value.kind() };
    }
    plan.inputs_mut().into_iter().for_each(|input| read_instead(input, value, id));
}
