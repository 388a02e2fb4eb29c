//! `/inserts-stream`: rows in, and for each an acknowledgement once it is durable.
//!
//! The rows that have arrived while one commit was under way share the next.

use std::collections::{HashMap, VecDeque};

use axum::Extension;
use axum::body::{Body, BodyDataStream};
use axum::http::HeaderMap;
use axum::response::Response;
use bytes::{Bytes, BytesMut};
use freshet_data::{Datum, Packer, unpack};
use freshet_engine::Writes;
use freshet_formats::{Decoder, Encoding, Format};
use freshet_plan::{Kind, Relation, Role};
use freshet_sql::InsertedRow;
use freshet_sql::ast::Ident;
use futures_util::FutureExt;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::mpsc::{self, UnboundedSender};

use super::error::{BAD_REQUEST, SERVER};
use super::guard::Caller;
use super::query::streamed;
use super::request::{self, Context, DELIMITED, JSON};
use super::{ApiError, Result, blocking};
use crate::{Client, Error};

/// No more is gathered for one commit.
const COMMIT_BYTES: usize = 1 << 20;

#[derive(Deserialize)]
struct Opening {
    target: String,
    #[serde(flatten)]
    context: Context,
}

pub async fn stream(
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let content_type = request::accepted(&headers, &[DELIMITED, JSON])?.unwrap_or(DELIMITED);
    let mut lines = Lines::new(body);
    let first = lines.next().await?;
    caller.client().require_admin()?;
    let Opening { target, context } = request::parse(&first.unwrap_or_default())?;
    let stopping = caller.server.stopping.clone();
    let mut inserter = blocking(move || Inserter::new(context.client(&caller)?, &target)).await?;
    let (counts, response) = acknowledge(content_type);
    tokio::spawn(async move {
        loop {
            let gathered = stopping.run_until_cancelled(lines.gather()).await;
            let (rows, end) =
                gathered.unwrap_or_else(|| (Vec::new(), Some(Error::Stopping.into())));
            if rows.is_empty() {
                return end.into_iter().for_each(|error| drop(counts.send(Err(error))));
            }
            let inserted = blocking(move || Ok((inserter.insert(&rows), inserter))).await;
            let ((count, failure), same) = match inserted {
                Ok(inserted) => inserted,
                Err(error) => return drop(counts.send(Err(error))),
            };
            inserter = same;
            drop(counts.send(Ok(count)));
            if let Some(error) = failure.or(end) {
                drop(counts.send(Err(error)));
                drop(counts);
                // A client that sends all its rows before it reads must be able to finish.
                if let Some(rest) = lines.chunks {
                    stopping.run_until_cancelled(request::discard(rest)).await;
                }
                return;
            }
        }
    });
    Ok(response)
}

/// Takes the number of rows in each commit, and at last perhaps an error. Many clients read nothing
/// until they have sent all, so what waits for them is counts and not text.
fn acknowledge(content_type: &'static str) -> (UnboundedSender<Result<usize>>, Response) {
    let (counts, mut committed) = mpsc::unbounded_channel::<Result<usize>>();
    let (sender, receiver) = mpsc::channel(1);
    let is_array = content_type == JSON;
    tokio::spawn(async move {
        let mut next = 0;
        let framed = |seq: usize, ack: &dyn std::fmt::Display| match (is_array, seq) {
            (false, _) => format!("{ack}\n"),
            (true, 0) => format!("[{ack}"),
            (true, _) => format!(",{ack}"),
        };
        while let Some(outcome) = committed.recv().await {
            let seqs = next..next + outcome.as_ref().map_or(1, |count| *count);
            next = seqs.end;
            let ack = |seq| match &outcome {
                Ok(_) => framed(seq, &format_args!(r#"{{"status":"ok","seq":{seq}}}"#)),
                Err(ApiError { code, message, .. }) => framed(
                    seq,
                    &json!({"status": "error", "seq": seq, "error_code": code, "message": message}),
                ),
            };
            drop(sender.send(vec![seqs.map(ack).collect::<String>().into()]).await);
        }
        if is_array {
            drop(sender.send(vec![if next == 0 { "[]" } else { "]" }.into()]).await);
        }
    });
    (counts, streamed(content_type, receiver))
}

/// The lines of a request that are not blank.
struct Lines {
    chunks: Option<BodyDataStream>,
    partial: BytesMut,
    whole: VecDeque<Bytes>,
}

impl Lines {
    fn new(body: Body) -> Self {
        Self {
            chunks: Some(body.into_data_stream()),
            partial: BytesMut::new(),
            whole: VecDeque::new(),
        }
    }

    /// Loses nothing if it is cancelled.
    async fn next(&mut self) -> Result<Option<Bytes>> {
        while let Some(chunks) = self.chunks.as_mut().filter(|_| self.whole.is_empty()) {
            let chunk = request::next_chunk(chunks).await?.unwrap_or_else(|| {
                self.chunks = None;
                Bytes::from_static(b"\n")
            });
            for part in chunk.split_inclusive(|&byte| byte == b'\n') {
                self.partial.extend_from_slice(part);
                request::check_size(self.partial.len())?;
                if part.ends_with(b"\n") {
                    let line = self.partial.split().freeze();
                    self.whole.extend(Some(line).filter(|line| !line.trim_ascii().is_empty()));
                }
            }
        }
        Ok(self.whole.pop_front())
    }

    /// Waits for a line, and adds those that are there already. None are left if it gives none.
    async fn gather(&mut self) -> (Vec<Bytes>, Option<ApiError>) {
        let (mut lines, mut bytes, mut next) = (Vec::new(), 0, self.next().await);
        while let Ok(Some(line)) = next {
            bytes += line.len();
            lines.push(line);
            let more = (bytes < COMMIT_BYTES).then(|| self.next().now_or_never());
            next = more.flatten().unwrap_or(Ok(None));
        }
        (lines, next.err())
    }
}

struct Inserter {
    client: Client,
    relation: Relation,
    /// Each column that takes a value, by its name.
    columns: HashMap<String, (usize, Box<dyn Decoder>)>,
    key: Vec<usize>,
    ignores_unknown: bool,
}

impl Inserter {
    fn new(client: Client, target: &str) -> Result<Self> {
        let ident = |name: String| Ident { name, quoted: true, span: Default::default() };
        let target = ident(sql_name(target));
        let relation = client.server.engine.catalog().relation(&target).cloned();
        let relation = relation.map_err(freshet_engine::Error::from)?;
        let mut columns = HashMap::new();
        for (index, field) in relation.fields.iter().enumerate() {
            if matches!(relation.roles[index], Role::Key | Role::Value) {
                let bare = Encoding::key(Format::Json, vec![field.clone()]);
                let decoder = freshet_formats::decoder(&bare, &[0], None);
                let decoder = decoder.map_err(|why| ApiError::new(SERVER, why.0))?;
                columns.insert(field.name.clone(), (index, decoder));
            }
        }
        client
            .session
            .inserted_fields(&target, &columns.keys().cloned().map(ident).collect::<Vec<_>>())?;
        let ignores_unknown = client.session.settings().ksqldb_semantics();
        Ok(Self { client, key: relation.columns(&Role::Key), relation, columns, ignores_unknown })
    }

    /// Commits the rows before the first bad one. Tells how many, and what is wrong with that one.
    fn insert(&mut self, lines: &[Bytes]) -> (usize, Option<ApiError>) {
        let mut rows = Vec::new();
        let bad = lines.iter().try_for_each(|line| self.row(line).map(|row| rows.push(row))).err();
        let count = rows.len();
        match self.client.session.write(Writes::of(&self.relation, rows)) {
            Ok(()) => (count, bad),
            Err(error) => (0, Some(error.into())),
        }
    }

    fn row(&mut self, line: &[u8]) -> Result<InsertedRow> {
        let refuse = |why: String| Err(ApiError::new(BAD_REQUEST, why));
        let mut values = vec![None; self.relation.fields.len()];
        let (mut text, mut packed) = (Vec::new(), Vec::new());
        for (name, value) in request::parse::<Map<String, Value>>(line)? {
            let known = Some(sql_name(&name)).filter(|name| self.columns.contains_key(name));
            let Some((index, decoder)) = self.columns.get_mut(known.as_ref().unwrap_or(&name))
            else {
                if self.ignores_unknown {
                    continue;
                }
                return refuse(format!("{} has no column \"{name}\"", self.relation.name));
            };
            text.clear();
            packed.clear();
            serde_json::to_writer(&mut text, &value).expect("a JSON value can be written");
            if let Err(why) = decoder.decode(&text, &mut Packer::row(&mut packed)) {
                return refuse(why.to_string());
            }
            match unpack(&packed).next().unwrap_or(Datum::Null) {
                Datum::Invalid(why) => return refuse(why.to_owned()),
                _ if values[*index].is_some() => {
                    return refuse(format!("\"{name}\" is given twice"));
                }
                datum => values[*index] = Some(freshet_data::Value::from(datum)),
            }
        }
        let is_null = |&column: &usize| values[column].as_ref().is_none_or(|v| v.datum().is_null());
        let is_keyless = self.relation.kind == Kind::Table && self.key.iter().all(is_null);
        if let Some(&column) =
            self.key.iter().find(|&&column| is_keyless || values[column].is_none())
        {
            return refuse(format!(
                "the key column {} needs a value",
                self.relation.fields[column].name
            ));
        }
        let values = values.into_iter().map(|value| value.unwrap_or_else(|| Datum::Null.into()));
        Ok(InsertedRow { values: values.collect(), time: None })
    }
}

/// A name in upper case, or as it stands between its quotes.
fn sql_name(written: &str) -> String {
    let quoted = |quote| written.strip_prefix(quote)?.strip_suffix(quote);
    quoted('`').or_else(|| quoted('"')).map_or_else(|| written.to_uppercase(), str::to_owned)
}
