//! A page's WebSocket.
//!
//! The page sends `{"id", "ask", …}` and gets any number of `{"id", "body"}` for each, until it
//! cancels that id. The catalog comes unasked, under id 0, whenever it has changed.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::{Message, WebSocket};
use futures_util::{SinkExt, StreamExt};
use serde::Deserialize;
use tokio::sync::{Mutex, mpsc};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};

use super::board::Boards;
use super::{overview, script};
use crate::http::Caller;

/// Requests that one page may have open.
const MOST_OPEN: usize = 32;
/// Between looks at the catalog, and between reports of the engine's status.
const PERIOD: Duration = Duration::from_secs(1);
/// After this much silence `{}` is sent, by which the page knows that the connection holds.
const HEARTBEAT: Duration = Duration::from_secs(15);

#[derive(Deserialize)]
struct Request {
    id: u64,
    #[serde(flatten)]
    ask: Ask,
}

#[derive(Deserialize)]
#[serde(tag = "ask", rename_all = "lowercase")]
enum Ask {
    Watch { queries: Vec<String> },
    Run { sql: String },
    Check { sql: String },
    Status,
    Cancel,
}

/// The way back to the page, for one request.
#[derive(Clone)]
pub struct Reply {
    id: u64,
    pub caller: Caller,
    out: mpsc::Sender<String>,
    /// The catalog as the page has it.
    catalog: Arc<Mutex<String>>,
}

impl Reply {
    /// Waits while the page is behind, so that what is sent next is the latest.
    pub async fn send(&self, json: impl Display) {
        self.send_as(self.id, json.to_string()).await;
    }

    async fn send_as(&self, id: u64, json: String) {
        drop(self.out.send(format!(r#"{{"id":{id},"body":{json}}}"#)).await);
    }

    pub async fn send_catalog(&self) {
        let (mut sent, client) = (self.catalog.lock().await, self.caller.client());
        let now = blocking(move || overview::catalog(&client).to_string()).await;
        if now != *sent {
            self.send_as(0, now.clone()).await;
            *sent = now;
        }
    }
}

/// A panic ends the request that caused it.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_shutting_down)) => std::future::pending().await,
    }
}

pub async fn serve(caller: Caller, boards: Arc<Boards>, socket: WebSocket) {
    let server = Arc::clone(&caller.server);
    let ((mut sink, mut stream), (out, mut queue)) = (socket.split(), mpsc::channel::<String>(1));
    let reply = Reply { id: 0, caller, out, catalog: Arc::default() };
    let writing = async {
        loop {
            let text = timeout(HEARTBEAT, queue.recv()).await.ok().flatten();
            let message = text.unwrap_or_else(|| "{}".into()).into();
            let sent = timeout(server.config.limits.client_patience, sink.send(message)).await;
            if !matches!(sent, Ok(Ok(()))) {
                return;
            }
        }
    };
    let reading = async {
        let (mut tasks, mut open) = (JoinSet::new(), HashMap::<u64, AbortHandle>::new());
        while let Some(Ok(message)) = stream.next().await {
            let Message::Text(text) = message else { continue };
            let Ok(Request { id, ask }) = serde_json::from_str(&text) else { return };
            while tasks.try_join_next().is_some() {}
            open.retain(|_, task| !task.is_finished());
            open.remove(&id).inspect(|task| task.abort());
            if open.len() >= MOST_OPEN {
                return;
            }
            open.insert(
                id,
                tasks.spawn(answer(ask, Reply { id, ..reply.clone() }, boards.clone())),
            );
        }
    };
    let listing = async {
        loop {
            reply.send_catalog().await;
            sleep(PERIOD).await;
        }
    };
    tokio::select! {
        () = writing => {}
        () = reading => {}
        () = listing => {}
        () = server.stopping.cancelled() => {}
    }
}

async fn answer(ask: Ask, reply: Reply, boards: Arc<Boards>) {
    let client = reply.caller.client();
    match ask {
        Ask::Watch { queries } => {
            let mut viewer = blocking(move || boards.share(client, queries)).await;
            while let Some(changes) = viewer.next().await {
                reply.send(format!("[{}]", changes.join(","))).await;
            }
        }
        Ask::Run { sql } => script::run(sql.into(), &reply, &boards).await,
        Ask::Check { sql } => reply.send(blocking(move || script::check(client, &sql)).await).await,
        Ask::Status => loop {
            let engine = client.server.engine.clone();
            reply.send(blocking(move || overview::status(&engine)).await).await;
            sleep(PERIOD).await;
        },
        Ask::Cancel => {}
    }
}
