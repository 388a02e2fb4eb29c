//! `/ws/query`: a query's rows as WebSocket messages.

use std::sync::Arc;

use axum::Extension;
use axum::extract::ws::{CloseFrame, Message, Utf8Bytes, WebSocket, WebSocketUpgrade, close_code};
use axum::extract::{Query, State};
use axum::response::Response;
use bytes::Bytes;
use futures_util::SinkExt;
use serde::Deserialize;
use serde_json::json;
use tokio::time::timeout;

use super::error::{BAD_REQUEST, COMMAND_WAIT, SERVER};
use super::forms::Form;
use super::guard::Caller;
use super::query::Running;
use super::{Api, ApiError, Result, request};
use crate::Error;

/// A client has nothing to send but pings and its goodbye.
const INCOMING_BYTES: usize = 4 << 10;
/// What a close frame has room for.
const REASON_BYTES: usize = 123;

#[derive(Deserialize)]
pub struct Parameters {
    request: Option<String>,
    version: Option<String>,
}

pub async fn query(
    State(api): State<Arc<Api>>,
    Extension(caller): Extension<Caller>,
    Query(parameters): Query<Parameters>,
    upgrade: WebSocketUpgrade,
) -> Response {
    let upgrade = upgrade.read_buffer_size(INCOMING_BYTES).max_frame_size(INCOMING_BYTES);
    upgrade.max_message_size(INCOMING_BYTES).on_upgrade(move |mut socket| async move {
        let (code, reason) = match send_rows(&api, caller, parameters, &mut socket).await {
            Ok(()) => (close_code::NORMAL, "done".to_owned()),
            Err(error) if error.code == COMMAND_WAIT => (close_code::AGAIN, error.message),
            Err(error) if error.code < SERVER => (close_code::UNSUPPORTED, error.message),
            Err(error) => (close_code::ERROR, error.message),
        };
        let goodbye = async {
            socket.send(json!({"error": reason}).to_string().into()).await?;
            let reason = reason[..reason.floor_char_boundary(REASON_BYTES)].into();
            socket.send(Message::Close(Some(CloseFrame { code, reason }))).await?;
            while socket.recv().await.transpose()?.is_some() {}
            Ok::<_, axum::Error>(())
        };
        drop(timeout(api.server.config.limits.client_patience, goodbye).await);
    })
}

async fn send_rows(
    api: &Api,
    caller: Caller,
    given: Parameters,
    socket: &mut WebSocket,
) -> Result<()> {
    let (Some(request), None | Some("1")) = (given.request, given.version.as_deref()) else {
        return Err(ApiError::new(
            BAD_REQUEST,
            "give the parameter `request`, and no version but 1",
        ));
    };
    let request = request::parse(request.as_bytes())?;
    let mut running =
        Running::start(api, caller, request, Form::Messages, Some(Form::Strings)).await?;
    let mut messages = vec![Bytes::from(running.writer.header(&running.results)?)];
    loop {
        let sending = async {
            for message in messages.drain(..).filter(|message| !message.is_empty()) {
                let text = Utf8Bytes::try_from(message).expect("JSON is UTF-8");
                socket.feed(Message::Text(text)).await?;
            }
            socket.flush().await
        };
        if timeout(running.patience, sending).await.map_err(|_| Error::Slow)?.is_err() {
            return Ok(());
        }
        tokio::select! {
            next = running.next(true) => match next? {
                Some(next) => messages = next,
                None => return Ok(()),
            },
            heard = socket.recv() => if matches!(heard, None | Some(Err(_) | Ok(Message::Close(_)))) {
                return Ok(());
            },
        }
    }
}
