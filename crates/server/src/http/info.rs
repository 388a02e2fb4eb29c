//! What the server says of itself.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::response::{Redirect, Response};
use freshet_engine::service::{Member, Role};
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

pub async fn cluster_status(State(api): State<Arc<Api>>) -> Result<Response> {
    blocking(move || {
        let engine = &api.server.engine;
        let is_enabled = engine.config().settings.named("ksql.heartbeat.enable") == Some("true");
        if !is_enabled && !engine.is_clustered() {
            return Ok(not_found());
        }
        let now = engine.runtime().now();
        let host = |member: Member| {
            let status = json!({
                "hostAlive": member.role != Role::Unreachable,
                "lastStatusUpdateMs": now,
                // State is divided by key, and not by query and partition as these have it.
                "activeStandbyPerQuery": {},
                "hostStoreLags": {"updateTimeMs": now, "stateStoreLags": {}},
                "role": member.role.to_string(),
                "partitions": member.share.partitions,
                "lag": member.share.lag,
                "stateBytes": member.share.state_bytes,
            });
            let name = member.http.or(member.address);
            (name.unwrap_or_else(|| api.server.config.listen.clone()), status)
        };
        let hosts: serde_json::Map<_, _> = engine.members()?.into_iter().map(host).collect();
        Ok(json(&json!({"clusterStatus": hosts})))
    })
    .await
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
