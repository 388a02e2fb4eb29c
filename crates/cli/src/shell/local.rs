//! Statements on an engine of the shell's own.

use std::path::PathBuf;

use freshet_data::{Datum, Field, Type, Value};
use freshet_engine::runtime::Polled;
use freshet_engine::{Answer, Config, Engine, Outcome, Print, Printed, Session, Topics};
use freshet_sql::ast::{Query, Statement};
use freshet_sql::{StatementText, bind_select};

use super::screen::{Screen, TICK};
use super::{Backend, Error};
use crate::failure::Result;

pub struct Local {
    session: Session,
    /// Someone can end a push query, so it need not end with its input.
    is_interactive: bool,
}

impl Local {
    pub fn open(config: Config, is_interactive: bool) -> Result<Self> {
        let has_other_writers = matches!(config.topics, Topics::Kafka(_));
        let engine = Engine::open(config)?;
        if is_interactive && has_other_writers {
            engine.follow()?;
        }
        Ok(Self { session: engine.session(), is_interactive })
    }

    /// The columns that tell the rows of a table apart, if the query shows them all.
    fn key(&self, query: &Query) -> Option<Vec<usize>> {
        let (settings, catalog) = (self.session.settings(), self.session.engine().catalog());
        let select = bind_select(query, &catalog, &settings).ok()?.select;
        select.key.filter(|key| key.iter().all(|&column| column < select.fields.len()))
    }
}

impl Backend for Local {
    fn execute(
        &mut self,
        text: StatementText,
        screen: &mut Screen,
    ) -> Result<Option<PathBuf>, Error> {
        let (statement, engine) = (self.session.parse(text)?, self.session.engine());
        let mut key = None;
        match &statement {
            Statement::Query(query) if query.emit.is_some() && self.is_interactive => {
                key = self.key(query);
                engine.follow()?;
            }
            // A pull query shows the effects of all statements before it.
            Statement::Query(_) if engine.is_following() => engine.runtime().drain()?,
            _ => {}
        }
        match self.session.execute_parsed(&statement, text)? {
            Outcome::Silent => {}
            Outcome::Done(done) => screen.message(&done.message)?,
            Outcome::Report(report) => {
                let table = report.table();
                screen.begin(&table.fields, false, None)?;
                for row in &table.rows {
                    screen.row(row.iter().map(Value::datum), false)?;
                }
            }
            Outcome::Rows(answer) => show_rows(*answer, key, screen)?,
            Outcome::Print(print) => show_records(*print, screen)?,
            Outcome::RunScript(path) => return Ok(Some(path)),
        }
        Ok(None)
    }

    fn set_directory(&mut self, directory: PathBuf) -> PathBuf {
        self.session.set_directory(directory)
    }

    fn names(&mut self) -> Vec<String> {
        let catalog = self.session.engine().catalog();
        let relations = || catalog.entries().map(|entry| &entry.relation);
        let columns = relations().flat_map(|relation| &relation.fields).map(|field| &field.name);
        let queries = catalog.queries().into_iter().map(|entry| &entry.query.id.0);
        relations().map(|relation| &relation.name).chain(columns).chain(queries).cloned().collect()
    }

    fn close(&mut self) -> Result<()> {
        Ok(self.session.engine().runtime().finish().map(drop)?)
    }
}

fn show_rows(
    mut answer: Answer,
    key: Option<Vec<usize>>,
    screen: &mut Screen,
) -> Result<(), Error> {
    screen.begin(answer.rows.fields(), answer.push, key)?;
    while !screen.is_cancelled() {
        match answer.rows.poll(TICK)? {
            Polled::Rows(batch) => {
                for row in batch.iter() {
                    screen.row(row.datums(), row.deleted)?;
                    if screen.is_cancelled() {
                        break;
                    }
                }
            }
            Polled::Pending => {}
            Polled::Ended => break,
        }
        screen.refresh()?;
    }
    Ok(())
}

fn show_records(mut print: Print, screen: &mut Screen) -> Result<(), Error> {
    screen.begin(&[Field::new("RECORD", Type::String)], true, None)?;
    while !screen.is_cancelled() {
        match print.poll(TICK)? {
            Printed::Lines(lines) => {
                let mut lines = lines.iter().map(|line| [Datum::Str(line)].into_iter());
                lines.try_for_each(|line| screen.row(line, false))?;
            }
            Printed::Pending => screen.refresh()?,
            Printed::Ended => break,
        }
    }
    Ok(())
}
