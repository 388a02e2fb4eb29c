//! `STATE_TTL`: how long a table or an aggregate keeps a key that is idle.

use freshet_plan::{Kind, Millis, Node, Plan};

use super::properties::Properties;
use crate::Result;

const NAME: &str = "STATE_TTL";

pub(super) fn stated(properties: Properties, kind: Kind) -> Result<Option<Millis>> {
    match properties.duration(NAME)? {
        Some(_) if kind == Kind::Stream => {
            let error = properties.invalid(NAME, "a stream has no keys for STATE_TTL to expire");
            Err(error.hint("RETENTION_MS limits what its topic keeps."))
        }
        Some(0) => Err(properties.invalid(NAME, "STATE_TTL must be longer than 0")),
        ttl => Ok(ttl),
    }
}

/// Gives the stated time to each of a query's aggregates that groups a stream without a window.
pub(super) fn limit_aggregates(properties: Properties, kind: Kind, plan: &mut Plan) -> Result<()> {
    if stated(properties, kind)?.is_none_or(|ttl| limit(plan, ttl) > 0) {
        return Ok(());
    }
    let message = "STATE_TTL needs a query that groups a stream by a key, without a window";
    Err(properties.invalid(NAME, message).hint(
        "A window takes RETENTION. Over a table, give STATE_TTL to that table: what is computed \
         from a row goes when the row does.",
    ))
}

/// Tells how many aggregates it has limited.
fn limit(plan: &mut Plan, ttl: Millis) -> usize {
    let below = plan.inputs_mut().into_iter().map(|input| limit(input, ttl)).sum();
    let is_table = plan.kind() == Kind::Table;
    match &mut plan.node {
        Node::Aggregate(node)
            if is_table
                && node.window.is_none()
                && !node.keys.is_empty()
                && node.input.kind() == Kind::Stream =>
        {
            node.ttl = Some(ttl);
            below + 1
        }
        _ => below,
    }
}
