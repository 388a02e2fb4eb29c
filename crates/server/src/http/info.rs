//! What the server says of itself.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::response::{Redirect, Response};
use freshet_engine::{Engine, Topics};
use freshet_sql::Settings;
use serde_json::{Value, json};

use super::{Api, ApiError, Result, blocking, json, not_found};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

pub async fn root() -> Redirect {
    Redirect::temporary("/info")
}

pub async fn info(State(api): State<Arc<Api>>) -> Result<Response> {
    blocking(move || {
        let engine = &api.server.engine;
        Ok(json(&json!({"KsqlServerInfo": {
            "version": VERSION,
            "kafkaClusterId": log_name(engine),
            "ksqlServiceId": engine.config().service_id,
            "serverStatus": if engine.runtime().status().is_ok() { "RUNNING" } else { "ERROR" },
        }})))
    })
    .await
}

pub async fn health(State(api): State<Arc<Api>>) -> Result<Response> {
    blocking(move || {
        let engine = &api.server.engine;
        let (runs, has_log) = (engine.runtime().status().is_ok(), engine.log().list().is_ok());
        Ok(json(&json!({
            "isHealthy": runs && has_log,
            "details": {
                "metastore": {"isHealthy": runs},
                "kafka": {"isHealthy": has_log},
                "commandRunner": {"isHealthy": runs},
            },
            "serverState": "READY",
        })))
    })
    .await
}

pub async fn cluster_status(State(api): State<Arc<Api>>) -> Response {
    let engine = &api.server.engine;
    if engine.config().settings.named("ksql.heartbeat.enable") != Some("true") {
        return not_found();
    }
    // Only this process answers clients, so there is no other host, standby or store to tell of.
    let now = engine.runtime().now();
    json(&json!({"clusterStatus": {&api.server.config.listen: {
        "hostAlive": true,
        "lastStatusUpdateMs": now,
        "activeStandbyPerQuery": {},
        "hostStoreLags": {"updateTimeMs": now, "stateStoreLags": {}},
    }}}))
}

pub async fn metadata(State(api): State<Arc<Api>>) -> Response {
    json(&json!({"version": VERSION, "clusterId": cluster_id(&api.server.engine)}))
}

pub async fn metadata_id(State(api): State<Arc<Api>>) -> Response {
    json(&cluster_id(&api.server.engine))
}

pub async fn is_valid_property(Path(name): Path<String>) -> Result<Response> {
    let known = Settings::default().unset(&name).map_err(freshet_engine::Error::from);
    known.map(|()| json(&true.into())).map_err(ApiError::bad_request)
}

fn cluster_id(engine: &Engine) -> Value {
    let clusters =
        json!({"kafka-cluster": log_name(engine), "ksql-cluster": engine.config().service_id});
    json!({"id": "", "scope": {"path": [], "clusters": clusters}})
}

fn log_name(engine: &Engine) -> &str {
    match &engine.config().topics {
        Topics::Kafka(brokers) => brokers,
        _ => "embedded",
    }
}
