//! What exists, and how it is doing.

use freshet_engine::Engine;
use freshet_engine::runtime::{QueryState, QueryStatus};
use freshet_plan::{Location, RelationId};
use freshet_sql::ast::RelationKind;
use freshet_sql::{QueryEntry, RelationEntry};
use serde_json::{Value, json};

use super::replies;
use crate::Client;

pub fn catalog(client: &Client) -> Value {
    let catalog = client.server.engine.catalog();
    let name = |id: &RelationId| catalog.get(*id).map(|entry| &entry.relation.name);
    let query = |entry: &QueryEntry| {
        json!({
            "id": entry.query.id.0,
            "sources": entry.sources.iter().filter_map(name).collect::<Vec<_>>(),
            "target": name(&entry.query.target),
            "paused": entry.paused,
        })
    };
    json!({
        "user": client.user,
        "mayChange": client.require_admin().is_ok(),
        "relations": catalog.entries().map(relation).collect::<Value>(),
        "queries": catalog.queries().into_iter().map(query).collect::<Value>(),
        "dashboards": catalog.dashboards().values().collect::<Vec<_>>(),
    })
}

fn relation(entry: &RelationEntry) -> Value {
    let relation = &entry.relation;
    let kind = match entry.kind() {
        RelationKind::Stream => "stream",
        RelationKind::Table => "table",
        RelationKind::View => "view",
    };
    let storage = relation.storage.as_ref().map(|storage| match &storage.location {
        Location::Topic(topic) => format!("topic {topic}"),
        Location::File { path, .. } => format!("file {}", path.display()),
    });
    json!({
        "name": relation.name,
        "kind": kind,
        "columns": relation.fields.iter().map(replies::column).collect::<Value>(),
        "key": relation.key(),
        "storage": storage,
        "statement": entry.statement,
    })
}

/// Its counts only grow; the page makes rates of them.
pub fn status(engine: &Engine) -> Value {
    let status = match engine.runtime().status() {
        Ok(status) => status,
        Err(failure) => return json!({"now": 0, "queries": [], "notices": [failure.0]}),
    };
    let query = |query: &QueryStatus| {
        json!({
            "id": query.id.0,
            "failure": if let QueryState::Failed(why) = &query.state { Some(why) } else { None },
            "rows": query.stages.iter().map(|stage| stage.rows_in).fold(query.rows_read, u64::max),
            "lag": query.lag,
            "stateBytes": query.state_bytes,
            "watermark": query.input_watermark,
            "setAside": query.set_aside.values().sum::<u64>(),
        })
    };
    json!({
        "now": engine.runtime().now(),
        "queries": status.queries.iter().map(query).collect::<Value>(),
        "notices": status.notices,
    })
}
