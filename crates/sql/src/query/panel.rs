//! Queries whose whole result is shown, and kept up to date.

use freshet_plan::{Emit, Kind, Node, Plan, Select, Start};

use super::{Binder, Purpose, Target, invalid};
use crate::{Catalog, Result, Settings, ast};

/// Plans a pull query if a scan of one table answers it. Otherwise the result is a push query that
/// gives a table, as a materialized view of it would.
pub fn bind_panel(query: &ast::Query, catalog: &Catalog, settings: &Settings) -> Result<Select> {
    let emit = query.emit.clone().filter(|emit| emit.value != Emit::Changes);
    let query = ast::Query { emit, ..query.clone() };
    let bind = |purpose| Binder::new(purpose, catalog, settings).for_client(&query);
    if query.emit.is_none() {
        let pull = bind(Purpose::Pull)?.select;
        if is_scan(&pull.plan) {
            return Ok(pull);
        }
    }
    let select = bind(Purpose::Persistent(Target::View))?.select;
    if select.plan.kind() == Kind::Stream {
        return Err(invalid("a panel cannot show all rows of a stream", query.span)
            .hint("Aggregate them, or keep the latest with ORDER BY ROWTIME DESC LIMIT 20."));
    }
    Ok(Select { start: Start::Earliest, ..select })
}

fn is_scan(plan: &Plan) -> bool {
    match &plan.node {
        Node::Map { input, .. } => is_scan(input),
        node => matches!(node, Node::Table { .. }),
    }
}
