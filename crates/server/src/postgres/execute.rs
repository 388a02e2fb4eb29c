//! Running a prepared statement.

use std::borrow::Cow;
use std::rc::Rc;

use freshet_data::{Datum, Field, Type, Value};
use freshet_engine::{Outcome, Prepared};
use freshet_sql::StatementText;
use freshet_sql::ast::{Argument, QueryAction, Statement as Syntax};
use pgwire::messages::response::TransactionStatus;

use super::command::Command;
use super::connection::{Connection, Portal, Progress, no_cursor, no_statement};
use super::cursor::{Cursor, Shape, Source};
use super::fault::{Fault, Result, state};
use super::statement::{Action, Statement, is_report, shown_fields};
use super::{dialect, settings, types};

pub enum Reply {
    Empty,
    /// With the command's tag.
    Done(Cow<'static, str>),
    Rows(Cursor),
    /// At most so many rows of a declared cursor.
    Fetch(String, u64),
}

impl Connection<'_> {
    pub fn execute(&mut self, statement: &Statement, values: &[Value]) -> Result<Reply> {
        if !statement.ends_transaction() {
            self.transaction.check_usable()?;
        }
        match &statement.action {
            Action::Empty => Ok(Reply::Empty),
            Action::Engine(prepared) => self
                .in_engine(statement, prepared, values)
                .map_err(|f| f.placed_in(&statement.text)),
            Action::System(query) => {
                let fields = statement.columns.iter().flat_map(|shape| shape.fields.clone());
                let fields: Vec<_> = fields.collect();
                let types = statement.parameters.iter().map(|(_, ty)| ty);
                let arguments: Vec<_> = types.zip(values).collect();
                let rows = self.system(query)?.rows(query, &arguments, &fields)?;
                Ok(Reply::Rows(Cursor::of_rows(fields, &rows)))
            }
            Action::Command(command, query) => {
                let rows = query.as_ref().map(|query| self.execute(query, values)).transpose()?;
                match (command, rows) {
                    (Command::Declare { name, hold, .. }, Some(Reply::Rows(cursor))) => {
                        let is_held = *hold || self.transaction.status == TransactionStatus::Idle;
                        let (progress, formats) = (Progress::Open(cursor), Vec::new());
                        self.add_portal(name.clone(), Portal { progress, formats, is_held })?;
                        Ok(Reply::Done("DECLARE CURSOR".into()))
                    }
                    (Command::CopyOut { options, .. }, Some(Reply::Rows(cursor))) => {
                        self.copy_out(cursor, options).map(copied)
                    }
                    _ => self.command(command),
                }
            }
        }
    }

    fn in_engine(
        &mut self,
        statement: &Statement,
        prepared: &Prepared,
        values: &[Value],
    ) -> Result<Reply> {
        if let (Some(lookup), Some(shape)) = (&prepared.lookup, &statement.columns) {
            self.write_gathered_rows()?;
            if let Some(rows) = self.client.session.look_up(lookup, values)? {
                let source = Source::Rows(Box::new(rows));
                return Ok(Reply::Rows(Cursor::new(Rc::clone(shape), source)));
            }
        }
        let text = StatementText::from(statement.text.as_str());
        let argument =
            |(ty, value): (&Type, &Value)| Argument { ty: ty.clone(), value: Some(value.clone()) };
        let arguments: Vec<_> = prepared.parameters.iter().zip(values).map(argument).collect();
        let syntax = match values {
            [] => &prepared.statement,
            _ => &self.client.session.parse_prepared(text, &arguments)?,
        };
        self.authorize(syntax)?;
        if let Syntax::InsertValues { target, columns, rows } = syntax {
            self.client.session.stage(&mut self.transaction.writes, target, columns, rows)?;
            return Ok(Reply::Done(format!("INSERT 0 {}", rows.len()).into()));
        }
        self.write_gathered_rows()?;
        let planned = prepared.fields.as_deref().unwrap_or_default();
        if let (Syntax::Query(query), Some(shape)) = (syntax, &statement.columns)
            && query.emit.is_some()
        {
            let results = Box::new(self.client.query(query, text.text)?);
            let shape = current_shape(shape, planned, &results.fields)?;
            return Ok(Reply::Rows(Cursor::new(shape, Source::Live(results))));
        }
        if let Syntax::Control { action: QueryAction::Terminate, query: Some(id) } = syntax
            && self.client.close_push_query(&id.name)?.is_some()
        {
            return Ok(Reply::Done("TERMINATE".into()));
        }
        let interrupt = self.interrupt.at_most(self.client.server.config.limits.query_time);
        let (watched, stopping) = (interrupt.clone(), self.client.server.stopping.clone());
        self.client
            .session
            .cancel_when(move || stopping.is_cancelled() || watched.check().is_err());
        let outcome = self.client.execute(syntax, text);
        if outcome.is_err() && matches!(syntax, Syntax::Query(_)) {
            self.backend.check_server()?;
            interrupt.check()?;
        }
        Ok(match (outcome?, &statement.columns) {
            (Outcome::Rows(answer), Some(shape)) => {
                let shape = current_shape(shape, planned, answer.rows.fields())?;
                Reply::Rows(Cursor::new(shape, Source::Rows(Box::new(answer.rows))))
            }
            (Outcome::Print(print), Some(shape)) => {
                let results = Box::new(self.client.print(print, text.text)?);
                Reply::Rows(Cursor::new(Rc::clone(shape), Source::Live(results)))
            }
            (Outcome::Report(report), _) if is_report(syntax) => {
                let table = report.table();
                Reply::Rows(Cursor::of_rows(shown_fields(&table.fields), &table.rows))
            }
            (Outcome::RunScript(_), _) => {
                return Err(Fault::unsupported("RUN SCRIPT").hint("In psql, use \\i FILE."));
            }
            (Outcome::Done(done), _) => {
                self.transaction.is_irrevocable |= done.changed;
                if matches!(syntax, Syntax::Update { .. } | Syntax::Delete { .. }) {
                    let count = done.message.trim_matches(|c: char| !c.is_ascii_digit());
                    return Ok(Reply::Done(format!("{} {count}", tag(&statement.text)).into()));
                }
                if !done.changed || done.query.is_some() {
                    self.wire.send(&Fault::new(state::SUCCESS, done.message).notice());
                }
                Reply::Done(tag(&statement.text).into())
            }
            _ => Reply::Done(tag(&statement.text).into()),
        })
    }

    fn command(&mut self, command: &Command) -> Result<Reply> {
        let tag = match command {
            Command::Begin { read_only } => {
                self.transaction.status = TransactionStatus::Transaction;
                self.transaction.read_only = read_only.or(self.transaction.read_only);
                "BEGIN"
            }
            Command::Commit => self.commit()?,
            Command::Rollback => self.roll_back(),
            Command::SetMode { read_only } => {
                self.transaction.read_only = read_only.or(self.transaction.read_only);
                "SET"
            }
            Command::Set { name, value } => {
                self.set(name, value.as_deref())?;
                if value.is_some() { "SET" } else { "RESET" }
            }
            Command::ResetAll => self.reset().map(|()| "RESET")?,
            Command::DiscardAll => {
                self.statements.clear();
                self.portals.clear();
                self.reset().map(|()| "DISCARD ALL")?
            }
            Command::Deallocate(Some(name)) => self
                .statements
                .remove(name)
                .map(|_| "DEALLOCATE")
                .ok_or_else(|| no_statement(name))?,
            Command::Deallocate(None) => {
                self.statements.clear();
                "DEALLOCATE ALL"
            }
            Command::Close(Some(name)) => {
                self.portals.remove(name).map(|_| "CLOSE CURSOR").ok_or_else(|| no_cursor(name))?
            }
            Command::Close(None) => {
                self.portals.clear();
                "CLOSE CURSOR ALL"
            }
            Command::Nothing(tag) => tag,
            Command::Show(name) => return Ok(Reply::Rows(self.show(name.as_deref()))),
            Command::Fetch { name, count } => return Ok(Reply::Fetch(name.clone(), *count)),
            Command::CopyIn { target, columns, options } => {
                return self.copy_in(target, columns, options).map(copied);
            }
            Command::Declare { .. } | Command::CopyOut { .. } => {
                return Err(Fault::new(state::SYNTAX, "expected a statement that gives rows"));
            }
        };
        Ok(Reply::Done(tag.into()))
    }

    /// A name with a dot is one of Freshet's.
    fn set(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        if settings::is_known(name) || !name.contains('.') {
            return self.settings.set(name, value);
        }
        let name = dialect::quoted(name, '\'');
        let statement = match value {
            Some(value) => format!("SET {name}={}", dialect::quoted(value, '\'')),
            None => format!("UNSET {name}"),
        };
        let done = self.client.session.execute(statement.as_str());
        done.map(drop).map_err(|error| Fault { position: None, ..error.into() })
    }

    fn reset(&mut self) -> Result<()> {
        self.client.session.reset();
        self.settings.reset()
    }

    pub fn show(&self, name: Option<&str>) -> Cursor {
        let (field, text) = (|name| Field::new(name, Type::String), |text| Datum::Str(text).into());
        match name {
            Some(name) => {
                Cursor::of_rows(vec![field(name)], &[vec![text(self.settings.get(name))]])
            }
            None => {
                let rows = self.settings.iter().map(|(name, value)| vec![text(name), text(value)]);
                Cursor::of_rows(vec![field("name"), field("setting")], &rows.collect::<Vec<_>>())
            }
        }
    }
}

/// A client reads rows by the types that it was told when it prepared their query.
fn current_shape(told: &Rc<Shape>, planned: &[Field], actual: &[Field]) -> Result<Rc<Shape>> {
    let oids = |fields: &[Field]| fields.iter().map(|f| types::oid(&f.ty)).collect::<Vec<_>>();
    if oids(planned) != oids(actual) {
        // Drivers know these words, and prepare the query again.
        return Err(Fault::new(state::UNSUPPORTED, "cached plan must not change result type"));
    }
    let mut fields = told.fields.clone();
    fields.iter_mut().zip(actual).for_each(|(field, actual)| field.ty = actual.ty.clone());
    Ok(Shape::new(fields))
}

fn copied(rows: u64) -> Reply {
    Reply::Done(format!("COPY {rows}").into())
}

/// A statement's verb, and what kind of thing it acts on.
fn tag(text: &str) -> String {
    const KINDS: &[&str] = &["STREAM", "TABLE", "MATERIALIZED", "VIEW", "TYPE", "INDEX", "SYSTEM"];
    let tokens = dialect::tokens(text);
    let Some((verb, rest)) = tokens.split_first() else { return String::new() };
    let rest = rest.iter().skip_while(|word| word.is_any(&["OR", "REPLACE", "SOURCE"]));
    let words = std::iter::once(verb).chain(rest.take_while(|word| word.is_any(KINDS)).take(2));
    match words.map(|word| word.text.to_uppercase()).collect::<Vec<_>>().join(" ") {
        // Clients expect these to come with a count.
        verb if verb == "INSERT" => "INSERT 0 0".into(),
        tag => tag,
    }
}
