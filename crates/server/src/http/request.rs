//! What a request holds.

use axum::body::{Body, BodyDataStream};
use axum::http::{HeaderMap, header};
use bytes::Bytes;
use futures_util::StreamExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::error::{BAD_REQUEST, NOT_ACCEPTABLE, TOO_LARGE, TOO_SLOW};
use super::guard::Caller;
use super::{ApiError, Result};
use crate::{Client, Limits};

pub const V1: &str = "application/vnd.ksql.v1+json";
pub const JSON: &str = "application/json";
pub const DELIMITED: &str = "application/vnd.ksqlapi.delimited.v1";
pub const PROTOBUF: &str = "application/vnd.ksql.v1+protobuf";

/// The body of `/ksql` and `/query`, or under other names that of `/query-stream`.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Statements {
    #[serde(alias = "sql")]
    pub ksql: String,
    #[serde(flatten)]
    pub context: Context,
    pub command_sequence_number: Option<Value>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Context {
    #[serde(alias = "streamsProperties")]
    properties: Option<Map<String, Value>>,
    session_variables: Option<Map<String, Value>>,
}

impl Context {
    /// A session with the request's settings and variables.
    pub fn client(&self, caller: &Caller) -> Result<Client> {
        let mut client = caller.client();
        for (name, value) in texts(self.properties.as_ref()) {
            client.session.set(name, &value).map_err(ApiError::bad_request)?;
        }
        for (name, value) in texts(self.session_variables.as_ref()) {
            client.session.define(name, &value);
        }
        Ok(client)
    }
}

fn texts(entries: Option<&Map<String, Value>>) -> impl Iterator<Item = (&str, String)> {
    let given = entries.into_iter().flatten().filter(|(_, value)| !value.is_null());
    given.map(|(name, value)| {
        (name.as_str(), value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    })
}

pub async fn read<T: DeserializeOwned>(caller: &Caller, body: Body) -> Result<T> {
    let whole = async {
        let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
        while let Some(chunk) = next_chunk(&mut chunks).await? {
            bytes.extend_from_slice(&chunk);
            check_size(bytes.len())?;
        }
        parse(&bytes)
    };
    let patience = caller.server.config.limits.client_patience;
    let late =
        |_| ApiError::new(TOO_SLOW, format!("the request did not arrive within {patience:?}"));
    tokio::time::timeout(patience, whole).await.map_err(late)?
}

pub async fn next_chunk(chunks: &mut BodyDataStream) -> Result<Option<Bytes>> {
    let broken = |why| ApiError::new(BAD_REQUEST, format!("cannot read the request: {why}"));
    chunks.next().await.transpose().map_err(broken)
}

pub async fn discard(mut chunks: BodyDataStream) {
    while let Some(Ok(_)) = chunks.next().await {}
}

pub fn check_size(bytes: usize) -> Result<()> {
    if bytes <= Limits::REQUEST_BYTES {
        return Ok(());
    }
    let most = Limits::REQUEST_BYTES >> 20;
    Err(ApiError::new(TOO_LARGE, format!("a request or a row may have {most} MiB at most")))
}

pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    serde_json::from_slice(bytes)
        .map_err(|why| ApiError::new(BAD_REQUEST, format!("invalid JSON in the request: {why}")))
}

/// The type that the client likes best of those `offered`, of which a wildcard takes the first.
/// `None` if it does not say.
pub fn accepted(headers: &HeaderMap, offered: &[&'static str]) -> Result<Option<&'static str>> {
    let Some(accept) = headers.get(header::ACCEPT) else { return Ok(None) };
    let choices = accept.to_str().unwrap_or_default().split(',').filter_map(|choice| {
        let mut parts = choice.split(';').map(str::trim);
        let wanted = parts.next()?;
        let quality = parts.find_map(|part| part.strip_prefix("q=")?.parse().ok()).unwrap_or(1f32);
        let is_wildcard = matches!(wanted, "*/*" | "application/*");
        let found = offered.iter().find(|ty| is_wildcard || ty.eq_ignore_ascii_case(wanted))?;
        (quality > 0.0).then_some((*found, (quality, !is_wildcard)))
    });
    let best = choices.reduce(|best, next| if next.1 > best.1 { next } else { best });
    let refusal = || ApiError::new(NOT_ACCEPTABLE, format!("accept one of {}", offered.join(", ")));
    best.map(|(found, _)| Some(found)).ok_or_else(refusal)
}
