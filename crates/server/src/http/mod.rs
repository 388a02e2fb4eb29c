//! ksqlDB's REST API, over HTTP/1.1 and HTTP/2.

mod commands;
mod entities;
mod error;
mod forms;
mod guard;
mod info;
mod inserts;
mod ksql;
mod metrics;
mod query;
mod request;
mod websocket;

use std::sync::Arc;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Router, middleware};
use error::{ApiError, Result};
pub(crate) use guard::Caller;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::{Server, console};

/// Of a request's line and headers.
const HEAD_BYTES: usize = 64 << 10;
/// Requests in flight on one HTTP/2 connection.
const STREAMS: u32 = 1024;

/// What the handlers share.
struct Api {
    server: Arc<Server>,
    commands: commands::Commands,
    logins: guard::Logins,
}

#[derive(Clone)]
pub(crate) struct Http {
    server: Arc<Server>,
    router: Router,
    tls: Option<TlsAcceptor>,
}

impl Http {
    pub fn new(server: &Arc<Server>) -> Self {
        let (commands, logins) = Default::default();
        let api = Arc::new(Api { server: Arc::clone(server), commands, logins });
        let tls = server.config.tls.as_ref().map(|tls| tls.acceptor(&["h2", "http/1.1"]));
        Self { server: Arc::clone(server), router: router(api), tls }
    }

    pub async fn serve(self, stream: TcpStream) {
        let Some(tls) = &self.tls else { return self.converse(stream).await };
        match timeout(self.server.config.limits.client_patience, tls.accept(stream)).await {
            Ok(Ok(stream)) => self.converse(stream).await,
            Ok(Err(error)) => tracing::debug!(%error, "a TLS handshake failed"),
            Err(_) => {}
        }
    }

    async fn converse(&self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let (patience, stopping) =
            (self.server.config.limits.client_patience, &self.server.stopping);
        // Hyper's own timers start only when the first bytes have told the version.
        let mut stream = BufReader::with_capacity(1024, stream);
        let greeted = stopping.run_until_cancelled(timeout(patience, stream.fill_buf())).await;
        if !matches!(greeted, Some(Ok(Ok(_)))) {
            return;
        }
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder
            .http1()
            .timer(TokioTimer::new())
            .header_read_timeout(patience)
            .max_buf_size(HEAD_BYTES);
        builder
            .http2()
            .timer(TokioTimer::new())
            .max_concurrent_streams(STREAMS)
            .max_header_list_size(HEAD_BYTES as u32);
        let service = TowerToHyperService::new(self.router.clone());
        let connection = builder.serve_connection_with_upgrades(TokioIo::new(stream), service);
        let mut connection = std::pin::pin!(connection);
        if stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            drop(connection.await);
        }
    }
}

fn router(api: Arc<Api>) -> Router {
    let probe = || async { json(&serde_json::json!({})) };
    let internal = || async { ApiError::new(error::INTERNAL, "servers use no such endpoint") };
    Router::new()
        .route("/", get(info::root).layer(middleware::from_fn(console::page)))
        .merge(console::routes())
        .route("/ksql", post(ksql::statements))
        .route("/ksql/terminate", post(ksql::terminate))
        .route("/query", post(query::query))
        .route("/query-stream", post(query::query_stream))
        .route("/close-query", post(query::close))
        .route("/inserts-stream", post(inserts::stream))
        .route("/ws/query", get(websocket::query))
        .route("/info", get(info::info))
        .route("/healthcheck", get(info::health))
        .route("/clusterStatus", get(info::cluster_status))
        .route("/v1/metadata", get(info::metadata))
        .route("/v1/metadata/id", get(info::metadata_id))
        .route("/is_valid_property/{name}", get(info::is_valid_property))
        .route("/status", get(commands::statuses))
        .route("/status/{*command}", get(commands::status))
        .route("/metrics", get(metrics::metrics))
        .route("/heartbeat", post(internal))
        .route("/lag", post(internal))
        .fallback(|| async { not_found() })
        .layer(middleware::from_fn_with_state(Arc::clone(&api), guard::authenticate))
        .route("/chc/live", get(probe))
        .route("/chc/ready", get(probe))
        .layer(middleware::from_fn_with_state(Arc::clone(&api), guard::check_address))
        .with_state(api)
}

fn json(value: &serde_json::Value) -> Response {
    ([(header::CONTENT_TYPE, request::JSON)], value.to_string()).into_response()
}

fn not_found() -> Response {
    (StatusCode::NOT_FOUND, "Not Found").into_response()
}

/// Runs `work` where it may block.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let fault = |_| ApiError::new(error::SERVER, "a fault in Freshet stopped the request");
    tokio::task::spawn_blocking(work).await.map_err(fault)?
}
