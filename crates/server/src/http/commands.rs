//! The statements that have changed the catalog since the server started.
//!
//! A statement has ended before its request is answered, so none is ever queued or executing.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::response::Response;
use freshet_engine::Done;
use freshet_sql::ast::{QueryAction, RelationKind, Statement};
use serde_json::{Map, Value, json};
use tokio::sync::watch;

use super::error::{COMMAND_WAIT, NOT_FOUND};
use super::{Api, ApiError, Result, json};

const REMEMBERED: usize = 10_000;
const WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Commands(watch::Sender<Log>);

#[derive(Default)]
struct Log {
    count: u64,
    /// Each command's id and status, oldest first.
    recent: VecDeque<(String, Value)>,
}

impl Commands {
    /// Gives the fields of a `currentStatus` entity.
    pub fn record(&self, id: String, done: &Done) -> Value {
        let query = done.query.as_ref().map(|query| &query.0);
        let status = json!({"status": "SUCCESS", "message": done.message, "queryId": query});
        tracing::info!(command = id, query, "executed");
        let mut entity = json!({"commandId": id, "commandStatus": status});
        self.0.send_modify(|log| {
            entity["commandSequenceNumber"] = log.count.into();
            log.count += 1;
            log.recent.push_back((id, status));
            log.recent.drain(..log.recent.len().saturating_sub(REMEMBERED));
        });
        entity
    }

    pub async fn wait_for(&self, number: Option<&Value>) -> Result<()> {
        let Some(number) = number.and_then(Value::as_u64) else { return Ok(()) };
        let mut log = self.0.subscribe();
        let reached = tokio::time::timeout(WAIT, log.wait_for(|log| log.count > number)).await;
        reached.map(drop).map_err(|_| {
            ApiError::new(COMMAND_WAIT, format!("command {number} did not come within {WAIT:?}"))
        })
    }
}

/// As ksqlDB spells it: `type/entity/action`.
pub fn command_id(statement: &Statement) -> String {
    let noun = |kind: &RelationKind| if *kind == RelationKind::Stream { "stream" } else { "table" };
    match statement {
        Statement::CreateSource(new) => format!("{}/`{}`/create", noun(&new.kind), new.name.name),
        Statement::CreateAs(new) => format!("{}/`{}`/create", noun(&new.kind), new.name.name),
        Statement::InsertSelect { target, .. } => format!("stream/`{}`/create", target.name),
        Statement::Drop { kind, name, .. } => format!("{}/{}/drop", noun(kind), name.name),
        Statement::Alter { kind, name, .. } => format!("{}/{}/alter", noun(kind), name.name),
        Statement::CreateType { name, .. } => format!("type/{}/create", name.name),
        Statement::DropType { name, .. } => format!("type/{}/drop", name.name),
        Statement::CreateFunction(new) => format!("function/{}/create", new.name.name),
        Statement::DropFunction { name, .. } => format!("function/{}/drop", name.name),
        Statement::CreateIndex { name, on, .. } => {
            format!("index/{}/create", name.as_ref().unwrap_or(on).name)
        }
        Statement::DropIndex { name, .. } => format!("index/{}/drop", name.name),
        Statement::Dashboard(about) => format!("dashboard/{}/execute", about.name.name),
        Statement::Update { target, .. } => format!("table/{}/update", target.name),
        Statement::Delete { target, .. } => format!("table/{}/delete", target.name),
        Statement::Control { action, query } => {
            let action = match action {
                QueryAction::Terminate => "terminate",
                QueryAction::Pause => "pause",
                QueryAction::Resume => "resume",
            };
            format!("{action}/{}/execute", query.as_ref().map_or("ALL", |query| &query.name))
        }
        _ => "cluster/statement/execute".to_owned(),
    }
}

pub async fn statuses(State(api): State<Arc<Api>>) -> Response {
    let log = api.commands.0.borrow();
    let statuses = log.recent.iter().map(|(id, status)| (id.clone(), status["status"].clone()));
    json(&json!({"commandStatuses": statuses.collect::<Map<_, _>>()}))
}

pub async fn status(State(api): State<Arc<Api>>, Path(id): Path<String>) -> Result<Response> {
    let log = api.commands.0.borrow();
    let found = log.recent.iter().rfind(|(own, _)| *own == id);
    found.map(|(_, status)| json(status)).ok_or_else(|| ApiError::new(NOT_FOUND, "no such command"))
}
