//! The console: one page, and the WebSocket that feeds it.
//!
//! The page's sources are in `crates/server/console`, where `npm run build` makes `dist`.

mod board;
mod overview;
mod replies;
mod script;
mod socket;

use std::sync::Arc;

use axum::extract::{Request, WebSocketUpgrade};
use axum::http::{HeaderValue, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};

use crate::Limits;
use crate::http::Caller;

const PAGE: &str = include_str!("../../console/index.html");
/// Each with its path under `/console` and its type.
const ASSETS: [(&str, &str, &str); 3] = [
    ("main.js", "text/javascript", include_str!("../../console/dist/main.js")),
    ("main.css", "text/css", include_str!("../../console/dist/main.css")),
    ("icon.svg", "image/svg+xml", include_str!("../../console/icon.svg")),
];

/// Only the server's own files load, and no text can be made into markup or code.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let boards = Arc::new(board::Boards::default());
    let connect = |Extension(caller): Extension<Caller>, upgrade: WebSocketUpgrade| async {
        let upgrade = upgrade.read_buffer_size(4 << 10).max_message_size(Limits::REQUEST_BYTES);
        upgrade.on_upgrade(|socket| socket::serve(caller, boards, socket))
    };
    let router = Router::new().route("/console/socket", get(connect));
    ASSETS.into_iter().fold(router, |router, (path, ty, text)| {
        router.route(&format!("/console/{path}"), get(move || async move { file(ty, text) }))
    })
}

/// Answers a browser with the page, and leaves other clients to `next`.
pub async fn page(request: Request, next: Next) -> Response {
    let accept = request.headers().get(header::ACCEPT).and_then(|value| value.to_str().ok());
    let is_browser = accept.is_some_and(|accept| accept.contains("text/html"));
    let mut response = if is_browser { file("text/html", PAGE) } else { next.run(request).await };
    response.headers_mut().append(header::VARY, HeaderValue::from_static("accept"));
    response
}

fn file(ty: &str, text: &'static str) -> Response {
    let headers = [(header::CONTENT_SECURITY_POLICY, POLICY), (header::CACHE_CONTROL, "no-cache")];
    ([(header::CONTENT_TYPE, format!("{ty}; charset=utf-8"))], headers, text).into_response()
}
