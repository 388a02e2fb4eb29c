//! The editor's scripts. Each has a session of its own, and stops at its first error.
//!
//! The page gets `{"index", "statement", "live", "outcome"}` for each statement, again whenever a
//! push query's rows have changed, and `null` at the end.

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::Arc;

use freshet_engine::{Outcome, Rehearsal};
use freshet_plan::Kind;
use freshet_sql::ast::{Query, Spanned, Statement};
use freshet_sql::{Code, StatementText, split};
use serde_json::{Value, json};
use tokio::time::{MissedTickBehavior, interval};

use super::board::{self, Boards};
use super::replies::{self, Grid};
use super::socket::{Reply, blocking};
use crate::{Client, Error, Results};

/// Of a result that is sent once.
const MOST_ROWS: usize = 10_000;
const MOST_BYTES: usize = 16 << 20;
/// Of the latest rows of a push query on a stream.
const TAIL_BYTES: usize = 1 << 20;

enum Started {
    /// With its outcome, as JSON.
    Finished(String),
    Rows(Results),
    /// A push query on a table, whose rows are shown and not its changes.
    Table(Box<Query>),
}

/// The first error that running the script would meet, as far as that can be told, or null.
pub fn check(client: Client, script: &str) -> Value {
    let mut rehearsal = Rehearsal::new(client.server.client(crate::Role::ReadOnly).session);
    let checked = split(script).try_for_each(|text| {
        let statement = rehearsal.session.parse(text)?;
        client.authorize(&statement)?;
        if let Statement::Query(_) = statement {
            let explain = Statement::Explain { analyze: false, statement: Box::new(statement) };
            return Ok(rehearsal.session.execute_parsed(&explain, text).map(drop)?);
        }
        Ok(rehearsal.check(&statement, text)?)
    });
    checked.err().map_or(Value::Null, |error| replies::failure(&error, script))
}

pub async fn run(script: Arc<str>, reply: &Reply, boards: &Boards) {
    let mut client = reply.caller.client();
    let spans: Vec<_> = split(&script).map(|statement| statement.span).collect();
    for (index, span) in spans.into_iter().enumerate() {
        let (own, progress) =
            (Arc::clone(&script), Progress { reply, index, text: &script[span.range()] });
        let result;
        (client, result) = blocking(move || {
            let result = start(&mut client, StatementText { text: &own[span.range()], span });
            (client, result)
        })
        .await;
        let ended = match result {
            Ok(Started::Finished(outcome)) => {
                reply.send_catalog().await;
                progress.send(false, outcome).await;
                Ok(())
            }
            Ok(Started::Rows(results)) if results.is_push() => progress.latest_rows(results).await,
            Ok(Started::Rows(results)) => progress.first_rows(results).await,
            Ok(Started::Table(query)) => {
                let mut viewer = boards.start(client, vec![Ok(*query)]);
                while let Some(frame) = viewer.next().await {
                    progress.send(true, frame.concat()).await;
                }
                break;
            }
            Err(error) => Err(error),
        };
        if let Err(error) = ended {
            progress.send(false, replies::failure(&error, &script)).await;
            break;
        }
    }
    reply.send("null").await;
}

fn start(client: &mut Client, text: StatementText<'_>) -> Result<Started, Error> {
    let statement = client.session.parse(text)?;
    if let Statement::Query(mut query) = statement {
        let select = client.session.bind(&query)?.select;
        if !select.push {
            let most = select.limit.unwrap_or(u64::MAX).min(MOST_ROWS as u64 + 1);
            query.limit = Some(Spanned { value: most, span: query.span });
        } else if select.plan.kind() == Kind::Table && select.limit.is_none() {
            return Ok(Started::Table(query));
        }
        return client.query(&query, text.text).map(Started::Rows);
    }
    let said = |message: &str| json!({"message": message}).to_string();
    Ok(Started::Finished(match client.execute(&statement, text)? {
        Outcome::Print(print) => return client.print(print, text.text).map(Started::Rows),
        Outcome::Done(done) => said(&done.message),
        Outcome::Report(report) => {
            let table = report.table();
            let mut grid = Grid::new(&table.fields, MOST_ROWS, MOST_BYTES);
            table.rows.iter().for_each(|row| grid.push(row.iter().map(|value| value.datum())));
            grid.finish(Some(table.rows.len() as u64), None)
        }
        Outcome::RunScript(_) => {
            let why = "the console cannot read a script's file; paste its statements";
            let error = freshet_sql::Error::new(Code::Unsupported, why).at(text.span);
            return Err(freshet_engine::Error::from(error).into());
        }
        _ => said("Done"),
    }))
}

/// The way back to the page, for one statement.
struct Progress<'a> {
    reply: &'a Reply,
    index: usize,
    text: &'a str,
}

impl Progress<'_> {
    async fn send(&self, live: bool, outcome: impl Display) {
        let (index, text) = (self.index, json!(self.text));
        let body =
            format!(r#"{{"index":{index},"statement":{text},"live":{live},"outcome":{outcome}}}"#);
        self.reply.send(body).await;
    }

    async fn first_rows(&self, mut results: Results) -> Result<(), Error> {
        let (mut grid, mut total) = (Grid::new(&results.fields, MOST_ROWS, MOST_BYTES), Some(0));
        while total.is_some()
            && let Some(batch) = results.next().await?
        {
            for row in batch.iter() {
                total = total.filter(|_| !grid.is_full()).map(|total| total + 1);
                grid.push(row.datums());
            }
        }
        self.send(false, grid.finish(total, None)).await;
        Ok(())
    }

    /// Shows the newest first.
    async fn latest_rows(&self, mut results: Results) -> Result<(), Error> {
        let mut frames = interval(board::FRAME);
        frames.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut batches, mut kept, mut total) = (VecDeque::new(), 0, 0);
        let (mut is_live, mut is_sent) = (true, false);
        while is_live {
            tokio::select! {
                biased;
                _ = frames.tick(), if !is_sent => {}
                batch = results.next() => match batch? {
                    Some(batch) => {
                        let count = batch.iter().count();
                        (kept, total, is_sent) = (kept + count, total + count as u64, false);
                        batches.push_front((count, batch));
                        while let Some((old, _)) =
                            batches.pop_back_if(|(old, _)| kept - *old >= board::MOST_ROWS)
                        {
                            kept -= old;
                        }
                        continue;
                    }
                    None => is_live = false,
                },
            }
            let mut grid = Grid::new(&results.fields, board::MOST_ROWS, TAIL_BYTES);
            for (_, batch) in &batches {
                let rows: Vec<_> = batch.iter().filter(|row| !row.deleted).collect();
                rows.into_iter().rev().for_each(|row| grid.push(row.datums()));
            }
            self.send(is_live, grid.finish(Some(total), None)).await;
            is_sent = true;
        }
        Ok(())
    }
}
