//! Queries whose rows are awaited without a thread for each client.
//!
//! Identical push queries share one dataflow and one [`feed`], wherever its [`memory`] can give a
//! newcomer what it has missed.

mod batch;
mod feed;
mod memory;
mod push_queries;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

pub use batch::{Batch, Row};
pub(crate) use feed::Feeds;
use feed::{Feed, Source, Subscription};
use freshet_data::{Field, Type};
use freshet_engine::Print;
use freshet_plan::Select;
use freshet_sql::{BoundSelect, ast};
use memory::Memory;
use push_queries::Listed;
pub(crate) use push_queries::PushQueries;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::{Client, Error};

/// The rows of a `SELECT` or the lines of a `PRINT`. Dropping it ends the query.
pub struct Results {
    pub id: String,
    pub fields: Vec<Field>,
    /// For each field, whether its schema shows it as `KEY`.
    pub key_marks: Vec<bool>,
    /// The columns that tell a table's rows apart, if any do. Some may be beyond `fields`.
    pub key: Option<Vec<usize>>,
    subscription: Subscription,
    skip: u64,
    left: Option<u64>,
    life: Life,
}

struct Life {
    /// Cancelled to close the query, and when the server stops.
    closed: CancellationToken,
    stopping: CancellationToken,
    kind: Span,
}

enum Span {
    Push { _listed: Listed },
    Pull { began: Instant, limit: Duration },
}

impl Results {
    pub fn is_push(&self) -> bool {
        matches!(self.life.kind, Span::Push { .. })
    }

    pub fn reached_limit(&self) -> bool {
        self.left == Some(0)
    }

    /// `None` once there are no more rows, or the query has been closed. It loses nothing if it is
    /// cancelled.
    pub async fn next(&mut self) -> Result<Option<Arc<Batch>>, Error> {
        while !self.reached_limit() {
            let batch = tokio::select! {
                biased;
                end = self.life.ended() => return end.map(|()| None),
                batch = self.subscription.next() => batch?,
            };
            let Some(batch) = batch else { break };
            let count = batch.len() as u64;
            let skip = self.skip.min(count);
            let take = self.left.unwrap_or(u64::MAX).min(count - skip);
            self.skip -= skip;
            self.left = self.left.map(|left| left - take);
            match take {
                0 => {}
                _ if take == count => return Ok(Some(batch)),
                _ => return Ok(Some(Arc::new(batch.slice(skip as usize, take as usize)))),
            }
        }
        Ok(None)
    }
}

impl Life {
    fn check(&self) -> Result<(), Error> {
        match self.kind {
            _ if self.stopping.is_cancelled() => Err(Error::Stopping),
            Span::Pull { began, limit } if began.elapsed() > limit => Err(Error::TimedOut(limit)),
            _ => Ok(()),
        }
    }

    async fn ended(&self) -> Result<(), Error> {
        let closed = self.closed.cancelled();
        match self.kind {
            Span::Push { .. } => closed.await,
            Span::Pull { began, limit } => {
                let left = limit.checked_sub(began.elapsed()).ok_or(Error::TimedOut(limit))?;
                tokio::time::timeout(left, closed).await.map_err(|_| Error::TimedOut(limit))?;
            }
        }
        if self.stopping.is_cancelled() { Err(Error::Stopping) } else { Ok(()) }
    }
}

impl Client {
    /// Starts a query, which any user may. `text` is what `SHOW QUERIES` shows of it.
    pub fn query(&self, query: &ast::Query, text: &str) -> Result<Results, Error> {
        let BoundSelect { mut select, key_marks } = self.session.bind(query)?;
        let (fields, key) = (select.fields.clone(), select.key.clone());
        let engine = &self.server.engine;
        let catalog = engine.catalog();
        let sources = select.plan.relations().into_iter().filter_map(|id| catalog.get(id));
        let sources: Vec<_> = sources.map(|entry| &entry.relation).collect();
        let (id, life) = match sources.first() {
            _ if !select.push => self.begin_pull(),
            source => self.begin_push(source.map_or("VALUES", |source| &source.name), text)?,
        };
        let (mut skip, mut left, mut sharing) = (0, None, None);
        if select.push && select.order_by.is_empty() {
            (skip, left) = (std::mem::take(&mut select.offset), select.limit.take());
            select.fields.clone_from(&select.plan.fields);
            let plan = serde_json::to_string(&(&select, &sources)).ok();
            sharing = plan.zip(Memory::for_query(&select, &sources));
        }
        drop(catalog);
        let start = |select: &Select| -> Result<Source, Error> {
            let rows = engine.runtime().select_unless(select, &|| life.check().is_err());
            let rows = rows.map_err(|failure| {
                life.check().err().unwrap_or_else(|| freshet_engine::Error::from(failure).into())
            })?;
            let is_strict = !select.push && !self.session.settings().ksqldb_semantics();
            Ok(Source::Rows { rows: Box::new(rows), is_strict })
        };
        let subscription = match sharing {
            Some((plan, memory)) => self.server.feeds.subscribe(plan, memory, || start(&select))?,
            None => Feed::start(start(&select)?, None)?,
        };
        Ok(Results { id, fields, key_marks, key, subscription, skip, left, life })
    }

    /// Gives a `PRINT`'s lines as rows of one column.
    pub fn print(&self, print: Box<Print>, text: &str) -> Result<Results, Error> {
        let (id, life) = self.begin_push("PRINT", text)?;
        Ok(Results {
            id,
            fields: vec![Field::new("LINE", Type::String)],
            key_marks: vec![false],
            key: None,
            subscription: Feed::start(Source::Print(print), None)?,
            skip: 0,
            left: None,
            life,
        })
    }

    fn begin_pull(&self) -> (String, Life) {
        let stopping = self.server.stopping.clone();
        let kind =
            Span::Pull { began: Instant::now(), limit: self.server.config.limits.query_time };
        let id = format!("query_{}", self.server.engine.runtime().now());
        (id, Life { closed: stopping.clone(), stopping, kind })
    }

    fn begin_push(&self, source: &str, text: &str) -> Result<(String, Life), Error> {
        let id = format!("transient_{source}_{}", RandomState::new().hash_one(text) >> 1);
        let (closed, stopping) = (self.server.stopping.child_token(), self.server.stopping.clone());
        let kind = Span::Push { _listed: self.list_push_query(&id, text, &closed)? };
        Ok((id, Life { closed, stopping, kind }))
    }
}
