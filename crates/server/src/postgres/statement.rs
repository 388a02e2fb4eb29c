//! Preparing a statement: finding out who runs it, and what its parameters and columns are.

use std::rc::Rc;

use freshet_data::{Field, Type, Value};
use freshet_engine::{Outcome, Prepared};
use freshet_sql::StatementText;
use freshet_sql::ast::Statement as Syntax;
use pgwire::messages::extendedquery::Bind;

use super::command::{self, Command};
use super::connection::Connection;
use super::cursor::Shape;
use super::fault::{Fault, Result, state};
use super::{binary, dialect, system, text, types};

/// The column that tells a table's deleted rows from its new ones.
const DELETED: &str = "_deleted";
/// A row says in 16 bits how many values it has.
const MOST_COLUMNS: usize = i16::MAX as usize;

pub struct Statement {
    /// As Freshet spells it.
    pub text: String,
    pub action: Action,
    /// Each one's type on the wire and in Freshet.
    pub parameters: Vec<(u32, Type)>,
    /// Those of a query, under the names that clients see.
    pub columns: Option<Rc<Shape>>,
}

pub enum Action {
    Empty,
    Engine(Box<Prepared>),
    System(system::Query),
    /// With the query that it runs, if any.
    Command(Command, Option<Box<Statement>>),
}

impl Statement {
    /// Whether a transaction that has failed still takes it.
    pub fn ends_transaction(&self) -> bool {
        matches!(self.action, Action::Command(Command::Commit | Command::Rollback, _))
    }

    pub fn arguments(&self, bind: &Bind) -> Result<Vec<Value>> {
        let (given, wanted) = (bind.parameters.len(), self.parameters.len());
        if given != wanted {
            return Err(Fault::protocol(format!("{given} values came for {wanted} parameters")));
        }
        let formats = Formats::new(&bind.parameter_format_codes, wanted)?;
        let mut values = Vec::with_capacity(wanted);
        for (index, (bytes, (oid, ty))) in bind.parameters.iter().zip(&self.parameters).enumerate()
        {
            let value = text::value(|out| match bytes {
                Some(bytes) if formats.is_binary(index) => binary::read(bytes, *oid, ty, out),
                Some(bytes) => text::read(text::utf8(bytes)?, ty, out),
                None => {
                    out.null();
                    Ok(())
                }
            });
            values.push(value.map_err(|fault| fault.within(format_args!("${}", index + 1)))?);
        }
        Ok(values)
    }
}

/// Whether values are text or binary: one code for each, one for all, or none for text.
#[derive(Clone, Copy, Default)]
pub struct Formats<'a>(&'a [i16]);

impl<'a> Formats<'a> {
    pub fn new(codes: &'a [i16], values: usize) -> Result<Self> {
        if codes.len() > 1 && codes.len() != values || codes.iter().any(|code| code & !1 != 0) {
            return Err(Fault::protocol("the format codes do not fit the values"));
        }
        Ok(Self(codes))
    }

    pub fn is_binary(self, index: usize) -> bool {
        self.0.get(index).or(self.0.first()) == Some(&1)
    }
}

impl Connection<'_> {
    /// `oids` are the types that the client has declared for parameters.
    pub fn prepare(&mut self, written: &str, oids: &[u32]) -> Result<Statement> {
        if written.len() > freshet_sql::MAX_STATEMENT_BYTES {
            let most = freshet_sql::MAX_STATEMENT_BYTES >> 20;
            let message = format!("the statement is longer than {most} MiB");
            return Err(Fault::new(state::LIMIT_EXCEEDED, message));
        }
        let mut tokens = dialect::tokens(written);
        tokens.pop_if(|last| last.is(";"));
        let mut declared: Vec<_> = oids.iter().map(|&oid| types::declared(oid)).collect();
        let text = dialect::translate(written, &self.client.server.engine.catalog());
        let is_system = system::is_meant(&tokens, &self.client.server.engine.catalog());
        // Only this command names a relation. A query within one is translated when it is prepared.
        let command = match &tokens[..] {
            [first, second, ..] if first.is("COPY") && !second.is("(") => {
                let mut tokens = dialect::tokens(&text);
                tokens.pop_if(|last| last.is(";"));
                command::parse(&text, &tokens)
            }
            _ => command::parse(written, &tokens),
        };
        let (action, columns) = match command.map_err(|fault| fault.placed_in(written))? {
            Some(command) => {
                let query = match &command {
                    Command::Declare { query, .. } => Some(&written[query.range()]),
                    Command::CopyOut { query, .. } => Some(query.as_str()),
                    _ => None,
                };
                let query = query.map(|query| self.prepare_query(query, oids)).transpose()?;
                if let Some(query) = &query {
                    declared = query.parameters.iter().map(|(_, ty)| ty.clone()).collect();
                }
                (Action::Command(command, query.map(Box::new)), None)
            }
            None if tokens.is_empty() => (Action::Empty, None),
            None if is_system => {
                let query = system::Query::new(&tokens, &mut declared)?;
                let columns = self.system(&query)?.columns(&query)?;
                (Action::System(query), Some(columns))
            }
            None => {
                let prepared = self.client.session.prepare(text.as_str().into(), &declared);
                let prepared = prepared.map_err(|error| Fault::from(error).placed_in(&text))?;
                declared.clone_from(&prepared.parameters);
                let columns = columns(&prepared, &tokens)?;
                (Action::Engine(Box::new(prepared)), columns)
            }
        };
        let parameter = |(index, ty): (usize, Type)| {
            let known = oids.get(index).copied().filter(|&oid| types::find(oid).is_some());
            (known.unwrap_or_else(|| types::oid(&ty)), ty)
        };
        let parameters = declared.into_iter().enumerate().map(parameter).collect();
        Ok(Statement { text, action, parameters, columns: columns.map(Shape::new) })
    }

    fn prepare_query(&mut self, text: &str, oids: &[u32]) -> Result<Statement> {
        let no_query = || Fault::new(state::SYNTAX, "expected a query or PRINT");
        let starts = ["SELECT", "WITH", "VALUES", "(", "PRINT"];
        dialect::tokens(text).first().filter(|first| first.is_any(&starts)).ok_or_else(no_query)?;
        self.prepare(text, oids).map_err(|fault| Fault { position: None, ..fault })
    }

    /// The columns that a statement would give now, if it gives rows.
    pub fn describe(&mut self, statement: &Statement) -> Result<Option<Rc<Shape>>> {
        Ok(match &statement.action {
            Action::Command(Command::Fetch { name, .. }, _) => Some(self.cursor(name)?.shape()),
            Action::Command(Command::Show(name), _) => Some(self.show(name.as_deref()).shape()),
            Action::Engine(prepared) if is_report(&prepared.statement) => {
                let text = StatementText::from(statement.text.as_str());
                match self.client.execute(&prepared.statement, text)? {
                    Outcome::Report(report) => {
                        Some(Shape::new(shown_fields(&report.table().fields)))
                    }
                    _ => None,
                }
            }
            _ => statement.columns.clone(),
        })
    }
}

/// Whether a statement changes nothing, and has columns that only running it can tell.
pub fn is_report(statement: &Syntax) -> bool {
    use Syntax::*;
    matches!(statement, Show { .. } | Explain { .. } | ExplainNamed { .. })
        || matches!(statement, Describe { .. } | DescribeAll { .. } | DescribeFunction(_))
}

pub fn shown_fields(fields: &[Field]) -> Vec<Field> {
    fields.iter().map(|field| Field::new(dialect::shown(&field.name), field.ty.clone())).collect()
}

fn columns(prepared: &Prepared, tokens: &[dialect::Token]) -> Result<Option<Vec<Field>>> {
    if let Syntax::Print { .. } = prepared.statement {
        return Ok(Some(vec![Field::new("record", Type::String)]));
    }
    let Some(fields) = &prepared.fields else { return Ok(None) };
    if fields.len() >= MOST_COLUMNS {
        let message = format!("a result must have fewer than {MOST_COLUMNS} columns");
        return Err(Fault::new(state::LIMIT_EXCEEDED, message));
    }
    let (aliases, mut columns) = (dialect::quoted_aliases(tokens), shown_fields(fields));
    for (column, field) in columns.iter_mut().zip(fields) {
        if aliases.contains(&field.name) {
            column.name.clone_from(&field.name);
        }
    }
    columns.extend(prepared.may_delete.then(|| Field::new(DELETED, Type::Boolean)));
    Ok(Some(columns))
}
