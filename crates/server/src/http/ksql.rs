//! `/ksql`: statements that give no rows.

use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::response::Response;
use freshet_engine::{Done, Outcome, Rehearsal};
use freshet_sql::ast::{Ident, QueryAction, Statement};
use freshet_sql::{Catalog, Span, StatementText, split};
use regex_lite::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::commands::command_id;
use super::entities::{self, entity};
use super::error::{BAD_REQUEST, BAD_STATEMENT, WRONG_ENDPOINT};
use super::guard::Caller;
use super::request::{self, Statements};
use super::{Api, ApiError, Result, blocking, json};
use crate::{Client, Error};

pub async fn statements(
    State(api): State<Arc<Api>>,
    Extension(caller): Extension<Caller>,
    body: Body,
) -> Result<Response> {
    let request: Statements = request::read(&caller, body).await?;
    api.commands.wait_for(request.command_sequence_number.as_ref()).await?;
    blocking(move || {
        let script = &request.ksql;
        let (mut client, mut entities) = (request.context.client(&caller)?, Vec::new());
        let rehearsal = || Ok(Rehearsal::new(request.context.client(&caller)?.session));
        let statements = validate(&client, rehearsal, script)?;
        // Several statements share one commit.
        let is_batch = statements.len() > 1 && client.require_admin().is_ok();
        if is_batch {
            client.session.defer_saving();
        }
        let failure = statements.iter().find_map(|(statement, text)| {
            let done = execute(&api, &mut client, statement, *text).map(|e| entities.extend(e));
            Some(ApiError::of_statement(done.err()?, *text, script))
        });
        if is_batch {
            api.server.engine.save_changes()?;
        }
        match failure {
            Some(mut error) => {
                error.entities = entities;
                Err(error)
            }
            None => Ok(json(&entities.into())),
        }
    })
    .await
}

/// Refuses the whole script if any of its statements would be refused.
fn validate<'a>(
    client: &Client,
    rehearsal: impl FnOnce() -> Result<Rehearsal>,
    script: &'a str,
) -> Result<Vec<(Statement, StatementText<'a>)>> {
    let texts: Vec<_> = split(script).collect();
    let mut rehearsal = (texts.len() > 1).then(rehearsal).transpose()?;
    let check = |text| {
        let blame = |error: Error| ApiError::of_statement(error, text, script);
        let session = rehearsal.as_ref().map_or(&client.session, |rehearsal| &rehearsal.session);
        let statement = session.parse(text).map_err(|error| blame(error.into()))?;
        let misplaced = |code, why| Err(ApiError::new(code, why).about(text));
        match &statement {
            Statement::Query(_) | Statement::Print { .. } => {
                return misplaced(
                    WRONG_ENDPOINT,
                    "send SELECT and PRINT to /query or /query-stream",
                );
            }
            Statement::RunScript { .. } => {
                return misplaced(BAD_STATEMENT, "RUN SCRIPT is for clients; send the statements");
            }
            _ if push_query_to_close(&statement).is_some() => return Ok((statement, text)),
            _ => client.authorize(&statement).map_err(blame)?,
        }
        if let Some(rehearsal) = &mut rehearsal {
            rehearsal.check(&statement, text).map_err(|e| blame(e.into()))?;
        }
        Ok((statement, text))
    };
    texts.into_iter().map(check).collect()
}

fn push_query_to_close(statement: &Statement) -> Option<&str> {
    let Statement::Control { action: QueryAction::Terminate, query: Some(query) } = statement
    else {
        return None;
    };
    query.name.to_lowercase().starts_with("transient_").then_some(&query.name)
}

fn execute(
    api: &Api,
    client: &mut Client,
    statement: &Statement,
    text: StatementText<'_>,
) -> Result<Option<Value>, Error> {
    if let Some(id) = push_query_to_close(statement)
        && let Some(id) = client.close_push_query(id)?
    {
        let fields = json!({"queryId": id, "wasTerminated": true});
        return Ok(Some(entity("terminate_query", text.text, fields)));
    }
    let creates = matches!(statement, Statement::CreateSource(_) | Statement::CreateAs(_));
    let (kind, fields) = match client.execute(statement, text)? {
        Outcome::Done(Done { changed: false, message, .. }) if creates => {
            ("warning_entity", json!({"message": message}))
        }
        Outcome::Done(done) => ("currentStatus", api.commands.record(command_id(statement), &done)),
        Outcome::Report(report) => entities::report(&report, &api.server),
        _ => return Ok(None),
    };
    Ok(Some(entity(kind, text.text, fields)))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Termination {
    delete_topic_list: Option<Vec<String>>,
}

/// Drops everything, with those of its topics that are listed, and stops the server.
pub async fn terminate(
    State(api): State<Arc<Api>>,
    Extension(caller): Extension<Caller>,
    body: Body,
) -> Result<Response> {
    const TEXT: &str = "TERMINATE CLUSTER;";
    let mut client = caller.client();
    client.require_admin()?;
    let request: Termination = request::read(&caller, body).await?;
    let doomed = request.delete_topic_list.iter().flatten().map(|pattern| {
        Regex::new(&format!("^(?:{pattern})$"))
            .map_err(|why| ApiError::new(BAD_REQUEST, format!("the pattern {pattern}: {why}")))
    });
    let doomed = doomed.collect::<Result<Vec<_>>>()?;
    blocking(move || {
        let catalog = api.server.engine.catalog().clone();
        let all = Statement::Control { action: QueryAction::Terminate, query: None };
        client.execute(&all, TEXT.into())?;
        for entry in catalog.entries().rev().filter(|e| e.relation.id != Catalog::PROCESSING_LOG) {
            let is_doomed = |topic| doomed.iter().any(|pattern| pattern.is_match(topic));
            let drop = Statement::Drop {
                kind: entry.kind(),
                name: Ident {
                    name: entry.relation.name.clone(),
                    quoted: true,
                    span: Span::default(),
                },
                if_exists: true,
                delete_topic: !entry.read_only && entry.relation.topic().is_some_and(is_doomed),
            };
            client.execute(&drop, TEXT.into())?;
        }
        let done =
            Done { message: "The cluster has been terminated".into(), query: None, changed: true };
        let fields = api.commands.record("terminate/CLUSTER/execute".into(), &done);
        api.server.exit.cancel();
        Ok(json(&json!([entity("currentStatus", TEXT, fields)])))
    })
    .await
}
