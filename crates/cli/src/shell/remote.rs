//! Statements on a server, through its REST API.
//!
//! A request has no memory, so the shell keeps the settings and variables and sends them each time.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, fs, thread};

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use freshet_data::{Datum, Field, Type};
use freshet_sql::ast::{Query, Statement};
use freshet_sql::{Code, Span, StatementText, Variables, parse_statement};
use serde_json::{Map, Value as Json, json};
use ureq::Agent;
use ureq::tls::{PemItem, TlsConfig, parse_pem};

use super::entities::{self, RowReader};
use super::screen::{Screen, TICK};
use super::{Backend, Error};
use crate::failure::{Failure, Result};

const KSQL: &str = "application/vnd.ksql.v1+json";
const LINES: &str = "application/vnd.ksqlapi.delimited.v1";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const LINES_AHEAD: usize = 1024;
const BAD_STATEMENT: u64 = 40_001;

pub struct Remote {
    server: Server,
    settings: Map<String, Json>,
    variables: Variables,
    directory: PathBuf,
}

#[derive(Clone)]
struct Server {
    agent: Agent,
    url: String,
    authorization: Option<String>,
}

impl Remote {
    pub fn connect(url: &str, user: Option<&str>, ca_cert: Option<&Path>) -> Result<Self> {
        if url.contains('@') {
            return Err(Failure::usage("give the user with --user, and not in the address"));
        }
        let scheme = if url.contains("://") { "" } else { "http://" };
        let url = format!("{scheme}{}", url.trim_end_matches('/'));
        let authorization = user.map(authorization).transpose()?;
        let server = Server { agent: agent(ca_cert)?, url, authorization };
        let (settings, variables, directory) = Default::default();
        let remote = Self { server, settings, variables, directory };
        match remote.statement("SHOW VARIABLES;".into()) {
            Ok(_) => Ok(remote),
            Err(Error::Statement(error)) => Err(error.into()),
            Err(Error::Other(failure)) => Err(failure),
        }
    }

    fn request(&self, text: &str) -> Json {
        let variables = self.variables.iter().map(|(name, value)| (name.into(), value.into()));
        let variables: Map<_, _> = variables.collect();
        json!({"ksql": text, "streamsProperties": self.settings, "sessionVariables": variables})
    }

    fn statement(&self, text: StatementText) -> Result<Vec<Json>, Error> {
        let body = self.server.post("/ksql", KSQL, &self.request(text.text), text)?;
        serde_json::from_reader(body).map_err(|why| self.server.failure(why))
    }

    /// A push query's header marks no key. A view of the same query has one only if it is whole.
    fn key(&self, query: &Query, text: StatementText) -> Option<Vec<usize>> {
        let end = query.emit.as_ref()?.span.start - text.span.start;
        let view =
            format!("EXPLAIN CREATE MATERIALIZED VIEW `-explained-` AS {}", &text.text[..end]);
        entities::key(self.statement(view.as_str().into()).ok()?.first()?)
    }

    /// Gives `take` each line of the reply, until that ends or is cancelled.
    fn stream(
        &self,
        accept: &'static str,
        text: StatementText,
        screen: &mut Screen,
        mut take: impl FnMut(&str, &mut Screen) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (sender, lines) = mpsc::sync_channel(LINES_AHEAD);
        let (server, request) = (self.server.clone(), self.request(text.text));
        let (statement, span) = (text.text.to_owned(), text.span);
        // A read cannot be interrupted, so it has a thread, which ends with the next line.
        thread::spawn(move || {
            match server.post("/query", accept, &request, StatementText { text: &statement, span })
            {
                Ok(body) => drop(
                    body.lines()
                        .try_for_each(|line| sender.send(line.map_err(|why| server.failure(why)))),
                ),
                Err(error) => drop(sender.send(Err(error))),
            }
        });
        while !screen.is_cancelled() {
            let next = lines
                .try_recv()
                .map(Ok)
                .or_else(|_| screen.refresh().map(|()| lines.recv_timeout(TICK)));
            match next? {
                Ok(line) => take(&line?, screen)?,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        Ok(())
    }

    fn query(&self, query: &Query, text: StatementText, screen: &mut Screen) -> Result<(), Error> {
        let mut key = screen.draws_in_place().then(|| self.key(query, text)).flatten();
        let (mut reader, mut id) = (None, None);
        let streamed = self.stream(KSQL, text, screen, |line, screen| {
            // The reply is one array, with an element on each line.
            let element = line.trim_start_matches('[').trim_end_matches([',', ']']);
            if element.is_empty() {
                return Ok(());
            }
            let element: Json =
                serde_json::from_str(element).map_err(|e| self.server.failure(e))?;
            if let Some(schema) = element["header"]["schema"].as_str() {
                let fields = entities::schema(schema)?;
                id = Some(element["header"]["queryId"].clone());
                let key = key.take().filter(|key| key.iter().all(|&column| column < fields.len()));
                screen.begin(&fields, query.emit.is_some(), key)?;
                reader = Some(RowReader::new(&fields)?);
            } else if let Some((row, reader)) = element.get("row").zip(reader.as_mut()) {
                screen.row(reader.read(&row["columns"])?, row["tombstone"] == true)?;
            } else if let Some(error) = element.get("errorMessage") {
                return Err(refusal(error, text));
            }
            Ok(())
        });
        if let Some(id) = id.filter(|_| screen.is_cancelled() && query.emit.is_some()) {
            // It may have ended by itself meanwhile.
            drop(self.server.post("/close-query", KSQL, &json!({"queryId": id}), text));
        }
        streamed
    }
}

impl Backend for Remote {
    fn execute(
        &mut self,
        text: StatementText,
        screen: &mut Screen,
    ) -> Result<Option<PathBuf>, Error> {
        let statement = parse_statement(text, &self.variables)?;
        match &statement {
            Statement::RunScript { path } => return Ok(Some(self.directory.join(&path.value))),
            Statement::Query(query) => self.query(query, text, screen)?,
            Statement::Print { .. } => {
                let mut field = Some(Field::new("RECORD", Type::String));
                self.stream(LINES, text, screen, |line, screen| {
                    field.take().map_or(Ok(()), |field| screen.begin(&[field], true, None))?;
                    Ok(screen.row([Datum::Str(line)].into_iter(), false)?)
                })?;
            }
            _ => self.statement(text)?.iter().try_for_each(|one| entities::show(one, screen))?,
        }
        match statement {
            Statement::Set { name, value } => {
                drop(self.settings.insert(name.value, value.value.into()))
            }
            Statement::Unset { name } => drop(self.settings.remove(&name.value)),
            Statement::Define { name, value } => self.variables.define(&name.name, value),
            Statement::Undefine { name } => self.variables.undefine(&name.name),
            _ => {}
        }
        Ok(None)
    }

    fn set_directory(&mut self, directory: PathBuf) -> PathBuf {
        std::mem::replace(&mut self.directory, directory)
    }

    fn names(&mut self) -> Vec<String> {
        let listings = "DESCRIBE STREAMS; DESCRIBE TABLES; DESCRIBE VIEWS; SHOW QUERIES;";
        let mut names = Vec::new();
        entities::names(&self.statement(listings.into()).unwrap_or_default().into(), &mut names);
        names
    }
}

impl Server {
    fn post(
        &self,
        path: &str,
        accept: &str,
        body: &Json,
        text: StatementText,
    ) -> Result<impl BufRead + use<>, Error> {
        let mut request = self.agent.post(format!("{}{path}", self.url)).header("Accept", accept);
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization);
        }
        let sent = request.content_type(KSQL).send(body.to_string());
        let advice = "Check that `freshet server` runs, and that this is its --listen address";
        let (head, body) =
            sent.map_err(|why| self.failure(format_args!("{why}. {advice}")))?.into_parts();
        let body = BufReader::new(body.into_reader());
        match head.status.as_u16() {
            200 => Ok(body),
            401 => Err(self.failure("the server needs a user (--user) and the right password")),
            _ => Err(serde_json::from_reader(body)
                .map_or_else(|_| self.failure(head.status), |error| refusal(&error, text))),
        }
    }

    fn failure(&self, why: impl std::fmt::Display) -> Error {
        Failure::failed(format_args!("{}: {why}", self.url)).into()
    }
}

/// The server's error, with the place that its message begins with.
fn refusal(error: &Json, text: StatementText) -> Error {
    let message = error["message"].as_str().unwrap_or("the server gave no reason");
    if error["error_code"] != BAD_STATEMENT {
        return freshet_engine::Error::Failed(message.into()).into();
    }
    let placed = || {
        let (place, message) = message.strip_prefix("line ")?.split_once(": ")?;
        let (line, column) = place.split_once(':')?;
        let [line, column] =
            [line, column].map(|number| number.parse::<usize>().ok()?.checked_sub(1));
        let before: usize = text.text.split_inclusive('\n').take(line?).map(str::len).sum();
        let start = before + text.text[before..].char_indices().nth(column?)?.0;
        let (_, token) = freshet_sql::Lexer::new(&text.text[start..]).next()?;
        let start = text.span.start + start;
        Some((message, Some(Span::new(start, start + token.end))))
    };
    let (message, span) = placed().unwrap_or((message, None));
    freshet_sql::Error { span, ..freshet_sql::Error::new(Code::InvalidStatement, message) }.into()
}

fn authorization(user: &str) -> Result<String> {
    let password =
        env::var("FRESHET_PASSWORD").or_else(|_| rpassword::prompt_password("Password: "));
    let password =
        password.map_err(|why| Failure::failed(format_args!("cannot read the password: {why}")))?;
    Ok(format!("Basic {}", BASE64.encode(format!("{user}:{password}"))))
}

fn agent(ca_cert: Option<&Path>) -> Result<Agent> {
    #[expect(deprecated, reason = "ring builds with no more than a C compiler")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
    if let Some(path) = ca_cert {
        let pem = fs::read(path).map_err(|why| {
            Failure::failed(format_args!("cannot read {}: {why}", path.display()))
        })?;
        let certificate = |item| match item {
            Ok(PemItem::Certificate(certificate)) => Some(certificate),
            _ => None,
        };
        tls = tls.root_certs(parse_pem(&pem).filter_map(certificate).collect::<Vec<_>>().into());
    }
    let config = Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(None)
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .tls_config(tls.build());
    Ok(config.build().new_agent())
}
