//! A script's statements, in order, and the printing of what they give.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use freshet_data::{Datum, Field, Type, Value};
use freshet_engine::runtime::{Polled, Progress, Runtime};
use freshet_engine::{Answer, Outcome, Print, Printed, Session};
use freshet_plan::Writer;
use freshet_sql::ast::Statement;
use freshet_sql::{Catalog, StatementText};

use super::TICK;
use crate::failure::{Failure, Result};
use crate::output::{self, Format, Printer};
use crate::script::Script;
use crate::terminal;

const PREVIEW_ROWS: usize = 10;

pub struct Runner {
    session: Session,
    format: Format,
    stop: Arc<AtomicBool>,
    has_selected: bool,
    /// Nobody reads the results any more. The script's other effects are still wanted.
    pipe_is_closed: bool,
}

impl Runner {
    pub fn new(session: Session, format: Format, stop: Arc<AtomicBool>) -> Self {
        Self { session, format, stop, has_selected: false, pipe_is_closed: false }
    }

    /// Leaves the engine drained, or follows until it is told to stop. After a preview it gives the
    /// progress from before it, since what a preview reads is not the script's work.
    pub fn run(mut self, script: &Script) -> Result<Option<Progress>> {
        self.script(script, true)?;
        let engine = self.session.engine().clone();
        if engine.config().follow {
            if !self.pipe_is_closed && !engine.catalog().queries().is_empty() {
                engine.follow()?;
                terminal::say("Following the inputs. Ctrl-C stops.");
                while !self.is_stopped() {
                    thread::sleep(TICK);
                }
            }
        } else if !self.is_stopped() {
            engine.runtime().end_input()?;
            engine.runtime().drain()?;
            if !self.has_selected && !self.pipe_is_closed {
                let progress = engine.runtime().status()?.progress;
                return self.preview().map(|()| Some(progress));
            }
        }
        if self.pipe_is_closed { Err(Failure::ClosedPipe) } else { Ok(None) }
    }

    fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    fn runtime(&self) -> &Runtime {
        self.session.engine().runtime()
    }

    /// `is_last`: nothing that follows this script adds input or queries.
    fn script(&mut self, script: &Script, is_last: bool) -> Result<()> {
        let outer = self.session.set_directory(script.directory()?);
        let statements = script.statements();
        let last_addition = statements.iter().rposition(may_add);
        for (index, &text) in statements.iter().enumerate() {
            if self.is_stopped() {
                break;
            }
            let is_last = is_last && last_addition.is_none_or(|last| index >= last);
            match self.statement(script, text, is_last) {
                Err(Failure::ClosedPipe) => self.pipe_is_closed = true,
                result => result?,
            }
        }
        self.session.set_directory(outer);
        Ok(())
    }

    fn statement(&mut self, script: &Script, text: StatementText<'_>, is_last: bool) -> Result<()> {
        let blame = |error| script.blame(text, error);
        let statement = self.session.parse(text).map_err(blame)?;
        script.check_input(&statement).map_err(blame)?;
        if matches!(statement, Statement::Query(_) | Statement::Print { .. }) {
            self.has_selected = true;
            if self.pipe_is_closed {
                return Ok(());
            }
            if is_last && !self.session.engine().config().follow {
                self.runtime().end_input()?;
            }
        }
        match self.session.execute_parsed(&statement, text).map_err(blame)? {
            Outcome::Done(done) if !done.changed => {
                terminal::say(&format!("note: {}", terminal::printable(&done.message)));
                Ok(())
            }
            Outcome::Silent | Outcome::Done(_) => Ok(()),
            Outcome::Report(report) => {
                let table = report.table();
                let mut printer = Printer::new(self.format, &table.fields, false)?;
                printer.rows(table.rows.iter().map(|row| (row.iter().map(Value::datum), false)))?;
                printer.finish(false)
            }
            Outcome::Rows(_) if self.is_stopped() => Ok(()),
            Outcome::Rows(answer) => self.answer(*answer, usize::MAX),
            Outcome::Print(print) => self.print(*print),
            Outcome::RunScript(path) => self.script(&script.include(text, &path)?, is_last),
        }
    }

    /// Prints at most `left` rows.
    fn answer(&self, mut answer: Answer, mut left: usize) -> Result<()> {
        let mut printer = Printer::new(self.format, answer.rows.fields(), answer.may_delete)?;
        let is_live = answer.push && self.session.engine().is_following();
        while !self.is_stopped() {
            match answer.rows.poll(TICK)? {
                Polled::Rows(batch) => {
                    printer.rows(batch.iter().take(left).map(|row| (row.datums(), row.deleted)))?;
                    let Some(rest) = left.checked_sub(batch.len()) else {
                        return printer.finish(true);
                    };
                    left = rest;
                }
                Polled::Pending => {}
                Polled::Ended => break,
            }
            if is_live {
                printer.flush()?;
            }
        }
        printer.finish(self.is_stopped() && !is_live)
    }

    fn print(&self, mut print: Print) -> Result<()> {
        let field = Field::new("RECORD", Type::String);
        let mut printer = Printer::new(self.format, &[field], false)?;
        while !self.is_stopped() {
            match print.poll(TICK)? {
                Printed::Lines(lines) => {
                    let row = |line| (std::iter::once(Datum::Str(line)), false);
                    printer.rows(lines.iter().map(String::as_str).map(row))?;
                }
                Printed::Pending => printer.flush()?,
                Printed::Ended => break,
            }
        }
        printer.finish(false)
    }

    /// Shows the first rows of what the script derived or, failing that, of its sources.
    fn preview(&mut self) -> Result<()> {
        let names = previewed(&self.session.engine().catalog());
        for name in names {
            let (quoted, limit) = (name.replace('`', "``"), PREVIEW_ROWS + 1);
            let select = format!("SELECT * FROM `{quoted}` LIMIT {limit}");
            if let Outcome::Rows(answer) = self.session.execute(select.as_str())? {
                output::heading(self.format, &name)?;
                self.answer(*answer, PREVIEW_ROWS)?;
            }
        }
        Ok(())
    }
}

fn previewed(catalog: &Catalog) -> Vec<String> {
    let relations = catalog.entries().map(|entry| &entry.relation);
    let made = relations.filter(|relation| relation.id != Catalog::PROCESSING_LOG);
    let (derived, sources): (Vec<_>, _) = made.partition(|made| made.writer == Writer::Query);
    let shown = if derived.is_empty() { sources } else { derived };
    shown.into_iter().map(|relation| relation.name.clone()).collect()
}

/// Whether a statement may add input, or a query. It cannot be parsed before its turn, when its
/// variables are known.
fn may_add(statement: &StatementText<'_>) -> bool {
    let word = statement.text.split(|next: char| !next.is_alphabetic()).next().unwrap_or_default();
    ["CREATE", "INSERT", "UPDATE", "DELETE", "RUN"].iter().any(|own| own.eq_ignore_ascii_case(word))
}
