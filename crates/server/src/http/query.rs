//! `/query`, `/query-stream` and `/close-query`: a `SELECT` or `PRINT`, and its rows.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{Version, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use freshet_engine::Outcome;
use freshet_sql::ast::Statement;
use freshet_sql::split;
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::time::timeout;

use super::error::{BAD_REQUEST, BAD_STATEMENT, NOT_ACCEPTABLE};
use super::forms::{Form, RowWriter};
use super::guard::Caller;
use super::request::{self, DELIMITED, JSON, PROTOBUF, Statements, V1};
use super::{Api, ApiError, Result, blocking};
use crate::{Error, Results};

const OFFERED: &[&str] = &[DELIMITED, JSON, V1, PROTOBUF];

pub async fn query(
    State(api): State<Arc<Api>>,
    Extension(caller): Extension<Caller>,
    head: Parts,
    body: Body,
) -> Result<Response> {
    let request = request::read(&caller, body).await?;
    let form = match request::accepted(&head.headers, OFFERED)? {
        Some(DELIMITED) => Form::Lines,
        Some(PROTOBUF) => Form::Protobuf,
        _ => Form::Wrapped,
    };
    Running::start(&api, caller, request, form, Some(Form::Text)).await?.respond(head.version)
}

pub async fn query_stream(
    State(api): State<Arc<Api>>,
    Extension(caller): Extension<Caller>,
    head: Parts,
    body: Body,
) -> Result<Response> {
    let request = request::read(&caller, body).await?;
    let form = match request::accepted(&head.headers, OFFERED)? {
        Some(V1) => Form::Wrapped,
        Some(JSON) => Form::Array,
        Some(PROTOBUF) => Form::Protobuf,
        _ => Form::Lines,
    };
    let printed = (form == Form::Lines).then_some(Form::Text);
    Running::start(&api, caller, request, form, printed).await?.respond(head.version)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Close {
    query_id: String,
}

pub async fn close(Extension(caller): Extension<Caller>, body: Body) -> Result<()> {
    let Close { query_id } = request::read(&caller, body).await?;
    let unknown = || ApiError::new(BAD_REQUEST, format!("there is no push query {query_id}"));
    caller.client().close_push_query(&query_id)?.map(drop).ok_or_else(unknown)
}

pub struct Running {
    pub results: Results,
    pub writer: RowWriter,
    /// How long the client may leave rows unread.
    pub patience: Duration,
}

impl Running {
    /// `printed` is the form of a `PRINT`, if the client takes one.
    pub async fn start(
        api: &Api,
        caller: Caller,
        request: Statements,
        form: Form,
        printed: Option<Form>,
    ) -> Result<Self> {
        api.commands.wait_for(request.command_sequence_number.as_ref()).await?;
        let limits = api.server.config.limits;
        let started = blocking(move || {
            let (mut client, script) = (request.context.client(&caller)?, &request.ksql);
            let [text] = split(script).take(2).collect::<Vec<_>>()[..] else {
                let error = ApiError::new(BAD_STATEMENT, "send exactly one SELECT or PRINT");
                return Err(error);
            };
            let blame = |error: Error| ApiError::of_statement(error, text, script);
            let statement = client.session.parse(text).map_err(|error| blame(error.into()))?;
            let (results, form) = match (&statement, printed) {
                (Statement::Query(query), _) => (client.query(query, text.text), form),
                (Statement::Print { .. }, Some(form)) => {
                    let Outcome::Print(print) = client.execute(&statement, text).map_err(blame)?
                    else {
                        unreachable!("PRINT prints")
                    };
                    (client.print(print, text.text), form)
                }
                (Statement::Print { .. }, None) => {
                    return Err(ApiError::new(NOT_ACCEPTABLE, format!("PRINT needs {DELIMITED}")));
                }
                _ => {
                    let why = "only SELECT and PRINT give rows; send other statements to /ksql";
                    return Err(ApiError::new(BAD_STATEMENT, why).about(text));
                }
            };
            let results = results.map_err(blame)?;
            let writer =
                RowWriter::new(form, &results, client.session.settings().ksqldb_semantics());
            Ok(Self { results, writer, patience: limits.client_patience })
        });
        let late = |_| Error::TimedOut(limits.query_time);
        timeout(limits.query_time, started).await.map_err(late)?
    }

    /// The next rows: each by itself if they are to be `apart`, or else all in one piece.
    pub async fn next(&mut self, apart: bool) -> Result<Option<Vec<Bytes>>> {
        let Some(batch) = self.results.next().await? else { return Ok(None) };
        let (mut out, mut ends) = (Vec::new(), Vec::new());
        for row in batch.iter() {
            self.writer.row(row, self.results.is_push(), &mut out)?;
            ends.extend(apart.then_some(out.len()));
        }
        ends.push(out.len());
        let (out, mut start) = (Bytes::from(out), 0);
        let pieces = ends.into_iter().map(|end| out.slice(std::mem::replace(&mut start, end)..end));
        Ok(Some(pieces.filter(|piece| !piece.is_empty()).collect()))
    }

    fn respond(mut self, version: Version) -> Result<Response> {
        let (header, form) = (self.writer.header(&self.results)?, self.writer.form);
        // npm's ksqldb-client takes each DATA frame for one line.
        let apart = form == Form::Lines && version == Version::HTTP_2;
        let (sender, receiver) = mpsc::channel(2);
        tokio::spawn(async move {
            let end = self.send_rows(header, apart, &sender).await;
            if let Err(error) = &end {
                tracing::info!(query = self.results.id, reason = error.message, "ended early");
            }
            let trailer = self.writer.trailer(&self.results, &end);
            // The query ends now. Its client is told why if it ever reads again.
            drop(self);
            drop(sender.send(vec![trailer.into()]).await);
        });
        let content_type = match form {
            Form::Lines | Form::Text => DELIMITED,
            Form::Protobuf => PROTOBUF,
            _ => JSON,
        };
        Ok(streamed(content_type, receiver))
    }

    async fn send_rows(
        &mut self,
        header: String,
        apart: bool,
        to: &Sender<Vec<Bytes>>,
    ) -> Result<()> {
        let mut next = Some(vec![header.into()]);
        while let Some(pieces) = next {
            drop(timeout(self.patience, to.send(pieces)).await.map_err(|_| Error::Slow)?);
            next = tokio::select! {
                biased;
                () = to.closed() => None,
                pieces = self.next(apart) => pieces?,
            };
        }
        Ok(())
    }
}

/// A response that writes each piece by itself.
pub fn streamed(content_type: &'static str, mut receiver: Receiver<Vec<Bytes>>) -> Response {
    let pieces = stream::poll_fn(move |context| receiver.poll_recv(context)).flat_map(|pieces| {
        stream::iter(pieces.into_iter().filter(|piece| !piece.is_empty()).map(Ok::<_, Infallible>))
    });
    ([(header::CONTENT_TYPE, content_type)], Body::from_stream(pieces)).into_response()
}
