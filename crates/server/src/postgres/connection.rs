//! A client's messages, in the simple and the extended protocol.

use std::collections::HashMap;
use std::io::Write;
use std::rc::Rc;

use bytes::BufMut;
use freshet_data::{Field, Value};
use pgwire::messages::PgWireFrontendMessage as Message;
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    Bind, BindComplete, Close, CloseComplete, Describe, Execute, Parse, ParseComplete,
    PortalSuspended,
};
use pgwire::messages::response::{EmptyQueryResponse, ReadyForQuery, TransactionStatus};

use super::cancel::{Backend, Interrupt};
use super::cursor::{Cursor, Delivery, Layout};
use super::execute::Reply;
use super::fault::{Fault, Result, state, terminable};
use super::settings::Settings;
use super::startup::Admitted;
use super::statement::{Formats, Statement};
use super::transaction::Transaction;
use super::wire::Wire;
use super::{system, types};
use crate::Client;

/// Of each, on one connection.
const MOST_STATEMENTS: usize = 10_000;
const MOST_PORTALS: usize = 1_000;

pub struct Connection<'a> {
    pub wire: &'a mut Wire,
    pub client: Client,
    pub settings: Settings,
    pub backend: Backend,
    /// That of the running statement.
    pub interrupt: Interrupt,
    pub transaction: Transaction,
    pub statements: HashMap<String, Rc<Statement>>,
    /// Declared cursors too.
    pub portals: HashMap<String, Portal>,
    pub system: Option<system::Database>,
}

pub struct Portal {
    pub progress: Progress,
    pub formats: Vec<i16>,
    /// It outlasts its transaction.
    pub is_held: bool,
}

pub enum Progress {
    Bound(Rc<Statement>, Vec<Value>),
    Open(Cursor),
}

impl<'a> Connection<'a> {
    pub fn new(wire: &'a mut Wire, Admitted { client, settings, backend }: Admitted) -> Self {
        let (transaction, statements, portals, system) = Default::default();
        let interrupt = backend.begin(None);
        Self {
            wire,
            client,
            settings,
            backend,
            interrupt,
            transaction,
            statements,
            portals,
            system,
        }
    }

    pub fn run(mut self) -> Result<()> {
        self.ready()?;
        // After an error in the extended protocol, everything up to `Sync` is dropped.
        let mut is_skipping = false;
        loop {
            let result = match self.wire.receive()? {
                Message::Terminate(_) => return Ok(()),
                Message::Sync(_) => {
                    is_skipping = false;
                    self.ready()
                }
                _ if is_skipping => Ok(()),
                Message::Query(query) => {
                    self.simple_query(&query.query).or_else(|fault| self.report(fault))?;
                    self.ready()
                }
                Message::Parse(parse) => self.parse(parse),
                Message::Bind(bind) => self.bind(bind),
                Message::Describe(describe) => self.send_description(describe),
                Message::Execute(execute) => self.run_portal(execute),
                Message::Close(close) => self.close(close),
                Message::Flush(_) => self.wire.flush(),
                // What is left of a `COPY` that has failed.
                Message::CopyData(_) | Message::CopyDone(_) | Message::CopyFail(_) => Ok(()),
                _ => Err(Fault::protocol("a message came out of turn").fatal()),
            };
            if let Err(fault) = result {
                self.report(fault)?;
                is_skipping = true;
            }
            if self.wire.is_full() {
                self.wire.flush()?;
            }
        }
    }

    fn report(&mut self, fault: Fault) -> Result<()> {
        if fault.is_fatal {
            return Err(fault);
        }
        self.transaction.fail();
        self.wire.send(&fault.response());
        Ok(())
    }

    /// Outside `BEGIN`, all since the last time is one transaction.
    fn ready(&mut self) -> Result<()> {
        if self.transaction.status == TransactionStatus::Idle {
            self.commit().map(drop).or_else(|fault| self.report(fault))?;
        }
        self.settings.report(self.wire);
        self.wire.send(&ReadyForQuery::new(self.transaction.status));
        Ok(())
    }

    fn begin_statement(&mut self) {
        self.interrupt = self.backend.begin(self.settings.timeout());
    }

    fn simple_query(&mut self, script: &str) -> Result<()> {
        let mut statements = freshet_sql::split(script).peekable();
        if statements.peek().is_none() {
            self.wire.send(&EmptyQueryResponse::new());
        }
        while let Some(statement) = statements.next() {
            let is_last = statements.peek().is_none();
            self.simple_statement(statement.text, is_last).map_err(|mut fault| {
                let before = script[..statement.span.start].chars().count();
                fault.position = fault.position.map(|position| position + before);
                fault
            })?;
        }
        Ok(())
    }

    fn simple_statement(&mut self, text: &str, is_last: bool) -> Result<()> {
        self.begin_statement();
        let statement = self.prepare(text, &[])?;
        if !statement.parameters.is_empty() {
            let message = "a statement with parameters must be prepared";
            return Err(Fault::new(state::UNDEFINED_OBJECT, message));
        }
        let (formats, all) = (Formats::default(), u64::MAX);
        match self.execute(&statement, &[])? {
            Reply::Empty => self.wire.send(&EmptyQueryResponse::new()),
            Reply::Done(tag) => {
                // As in Postgres, the last statement is not done before it is committed.
                if is_last && self.transaction.status == TransactionStatus::Idle {
                    self.write_gathered_rows()?;
                }
                self.complete(format_args!("{tag}"));
            }
            Reply::Rows(mut cursor) => {
                describe_rows(self.wire, Some(cursor.columns()), formats);
                let count = self.deliver(&mut cursor, all, Layout::Rows(formats))?;
                self.complete(format_args!("SELECT {count}"));
            }
            Reply::Fetch(name, most) => {
                let columns = self.cursor(&name)?.columns().to_vec();
                describe_rows(self.wire, Some(&columns), formats);
                self.fetch(name, most, &[])?;
            }
        }
        Ok(())
    }

    fn parse(&mut self, parse: Parse) -> Result<()> {
        let name = parse.name.unwrap_or_default();
        if !name.is_empty() && self.statements.contains_key(&name) {
            let message = format!("the prepared statement \"{name}\" already exists");
            return Err(Fault::new(state::DUPLICATE_STATEMENT, message));
        }
        check_room(self.statements.len(), MOST_STATEMENTS, "prepared statements")?;
        let mut statements = freshet_sql::split(&parse.query);
        let end = statements.next().map_or(0, |first| first.span.end);
        if statements.next().is_some() {
            return Err(Fault::new(state::SYNTAX, "only one statement can be prepared at a time"));
        }
        self.begin_statement();
        let statement = self.prepare(&parse.query[..end], &parse.type_oids)?;
        self.statements.insert(name, Rc::new(statement));
        self.wire.send(&ParseComplete::new());
        Ok(())
    }

    fn statement(&self, name: Option<&str>) -> Result<Rc<Statement>> {
        let name = name.unwrap_or_default();
        self.statements.get(name).cloned().ok_or_else(|| no_statement(name))
    }

    fn bind(&mut self, bind: Bind) -> Result<()> {
        let statement = self.statement(bind.statement_name.as_deref())?;
        let values = statement.arguments(&bind)?;
        let progress = Progress::Bound(statement, values);
        let portal = Portal { progress, formats: bind.result_column_format_codes, is_held: false };
        self.add_portal(bind.portal_name.unwrap_or_default(), portal)?;
        self.wire.send(&BindComplete::new());
        Ok(())
    }

    pub fn add_portal(&mut self, name: String, portal: Portal) -> Result<()> {
        if !name.is_empty() && self.portals.contains_key(&name) {
            let message = format!("the cursor \"{name}\" already exists");
            return Err(Fault::new(state::DUPLICATE_CURSOR, message));
        }
        check_room(self.portals.len(), MOST_PORTALS, "cursors")?;
        self.portals.insert(name, portal);
        Ok(())
    }

    pub fn cursor(&self, name: &str) -> Result<&Cursor> {
        match self.portals.get(name).map(|portal| &portal.progress) {
            Some(Progress::Open(cursor)) => Ok(cursor),
            _ => Err(no_cursor(name)),
        }
    }

    fn send_description(&mut self, describe: Describe) -> Result<()> {
        let name = describe.name.unwrap_or_default();
        if describe.target_type == b'S' {
            let statement = self.statement(Some(&name))?;
            let shape = self.describe(&statement)?;
            let oids = statement.parameters.iter().map(|(oid, _)| *oid).collect();
            self.wire.send(&ParameterDescription::new(oids));
            describe_rows(self.wire, shape.as_ref().map(|s| &s.fields[..]), Formats::default());
            return Ok(());
        }
        let shape = match &self.portals.get(&name).ok_or_else(|| no_cursor(&name))?.progress {
            Progress::Bound(statement, _) => self.describe(&Rc::clone(statement))?,
            Progress::Open(cursor) => Some(cursor.shape()),
        };
        let columns = shape.as_ref().map(|shape| &shape.fields[..]);
        let codes = columns.map_or(&[][..], |_| &self.portals[&name].formats);
        describe_rows(self.wire, columns, Formats::new(codes, columns.map_or(0, <[_]>::len))?);
        Ok(())
    }

    fn run_portal(&mut self, execute: Execute) -> Result<()> {
        self.begin_statement();
        let name = execute.name.unwrap_or_default();
        let most = u64::try_from(execute.max_rows).ok().filter(|most| *most > 0);
        let mut portal = self.portals.remove(&name).ok_or_else(|| no_cursor(&name))?;
        let reply = match portal.progress {
            Progress::Bound(statement, values) => self.execute(&statement, &values)?,
            Progress::Open(cursor) => {
                self.transaction.check_usable().map(|()| Reply::Rows(cursor))?
            }
        };
        match reply {
            Reply::Empty => self.wire.send(&EmptyQueryResponse::new()),
            Reply::Done(tag) => self.complete(format_args!("{tag}")),
            Reply::Fetch(name, most) => self.fetch(name, most, &portal.formats)?,
            Reply::Rows(mut cursor) => {
                let layout = Layout::Rows(Formats::new(&portal.formats, cursor.columns().len())?);
                let count = self.deliver(&mut cursor, most.unwrap_or(u64::MAX), layout)?;
                if cursor.has_ended() {
                    self.complete(format_args!("SELECT {count}"));
                } else {
                    self.wire.send(&PortalSuspended::new());
                }
                portal.progress = Progress::Open(cursor);
                self.portals.insert(name, portal);
            }
        }
        Ok(())
    }

    /// A cursor that fails is closed.
    fn fetch(&mut self, name: String, most: u64, formats: &[i16]) -> Result<()> {
        let mut portal = self.portals.remove(&name).ok_or_else(|| no_cursor(&name))?;
        let Progress::Open(cursor) = &mut portal.progress else { return Err(no_cursor(&name)) };
        let layout = Layout::Rows(Formats::new(formats, cursor.columns().len())?);
        let count = self.deliver(cursor, most, layout)?;
        self.portals.insert(name, portal);
        self.complete(format_args!("FETCH {count}"));
        Ok(())
    }

    pub fn deliver(&mut self, cursor: &mut Cursor, most: u64, layout: Layout) -> Result<u64> {
        let interrupt = match cursor.is_live() {
            true => self.interrupt.clone(),
            false => self.interrupt.at_most(self.client.server.config.limits.query_time),
        };
        cursor.deliver(
            most,
            &mut Delivery { wire: self.wire, backend: &self.backend, interrupt, layout },
        )
    }

    fn close(&mut self, close: Close) -> Result<()> {
        let name = close.name.unwrap_or_default();
        match close.target_type {
            b'S' => drop(self.statements.remove(&name)),
            b'P' => drop(self.portals.remove(&name)),
            _ => return Err(Fault::protocol("only a statement or a portal can be closed")),
        }
        self.wire.send(&CloseComplete::new());
        Ok(())
    }

    fn complete(&mut self, tag: std::fmt::Arguments) {
        self.wire.send_with(b'C', |out| drop(write!(out, "{tag}\0")));
    }
}

/// Written in place, as a prepared lookup is described each time that it runs.
fn describe_rows(wire: &mut Wire, columns: Option<&[Field]>, formats: Formats) {
    let Some(columns) = columns else { return wire.send(&NoData::new()) };
    wire.send_with(b'T', |out| {
        out.put_u16(columns.len() as u16);
        for (index, Field { name, ty }) in columns.iter().enumerate() {
            match name.contains('\0') {
                true => out.extend(terminable(name).as_bytes()),
                false => out.extend(name.as_bytes()),
            }
            // The end of the name, and no table or column that it comes from.
            out.put_bytes(0, 7);
            let oid = types::oid(ty);
            out.put_u32(oid);
            out.put_i16(types::size(oid));
            out.put_i32(types::modifier(ty));
            out.put_i16(formats.is_binary(index).into());
        }
    });
}

fn check_room(count: usize, most: usize, what: &str) -> Result<()> {
    let full =
        || Fault::new(state::LIMIT_EXCEEDED, format!("a connection has at most {most} {what}"));
    (count < most).then_some(()).ok_or_else(full)
}

pub fn no_statement(name: &str) -> Fault {
    Fault::new(state::UNDEFINED_STATEMENT, format!("there is no prepared statement \"{name}\""))
}

pub fn no_cursor(name: &str) -> Fault {
    Fault::new(state::UNDEFINED_CURSOR, format!("there is no cursor \"{name}\""))
}
