//! `pg_catalog` and `information_schema`.
//!
//! A query on them runs on a private SQLite database in memory, which is filled from Freshet's
//! catalog and which the query can only read.

mod fill;
mod functions;
mod rewrite;
mod statistics;

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use freshet_data::{Datum, Field, Type, Value};
use freshet_sql::{Catalog, TokenKind};
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::types::{Value as Cell, ValueRef};

use super::cancel::Interrupt;
use super::connection::Connection;
use super::dialect::Token;
use super::fault::{Fault, Result, state};
use super::text::{self, Writer};

const SCHEMAS: &[&str] = &["pg_catalog", "information_schema"];
const MOST_VALUE_BYTES: i32 = 1 << 20;
const MOST_RESULT_BYTES: usize = 256 << 20;
const STEPS_BETWEEN_CHECKS: i32 = 1000;

/// Whether a statement is a query that names something of Postgres's and none of Freshet's
/// relations.
pub fn is_meant(tokens: &[Token], catalog: &Catalog) -> bool {
    const FUNCTIONS: &[&str] =
        &["version", "current_database", "current_setting", "to_regclass", "to_regtype"];
    let is_system = |token: &Token| {
        let name = token.text.trim_matches('"');
        token.is_name()
            && (name.get(..3).is_some_and(|prefix| prefix.eq_ignore_ascii_case("pg_"))
                || [SCHEMAS, FUNCTIONS, rewrite::BARE_FUNCTIONS]
                    .iter()
                    .any(|names| names.iter().any(|known| known.eq_ignore_ascii_case(name))))
    };
    let reads_relation = |pair: &[Token]| {
        let name = || pair[1].value();
        pair[0].is_any(&["FROM", "JOIN"])
            && (catalog.find(&name()).or(catalog.find(&name().to_uppercase())).is_some()
                || !is_system(&pair[1]) && name() == "public")
    };
    let reads_system =
        |pair: &[Token]| pair[0].is_any(&["FROM", "JOIN", ","]) && is_system(&pair[1]);
    tokens.first().is_some_and(|first| first.is_any(&["SELECT", "WITH", "("]))
        && tokens.iter().any(is_system)
        && !tokens.windows(2).any(reads_relation)
        && (tokens.windows(2).any(reads_system) || !tokens.iter().any(|token| token.is("FROM")))
}

pub struct Query {
    sql: String,
    /// Which columns are conditions. SQLite has only numbers for them.
    conditions: Vec<bool>,
    /// The names in the query, one of which is each column's unless it has none.
    names: HashSet<String>,
}

impl Query {
    /// Adds the parameters that were not declared, and makes text of those without a type.
    pub fn new(tokens: &[Token], parameters: &mut Vec<Type>) -> Result<Self> {
        let mentioned = tokens.iter().filter(|token| token.kind == TokenKind::Parameter);
        let count = mentioned.filter_map(|token| token.text[1..].parse::<u16>().ok()).max();
        parameters.resize(parameters.len().max(count.unwrap_or(0).into()), Type::Null);
        parameters.iter_mut().filter(|ty| **ty == Type::Null).for_each(|ty| *ty = Type::String);
        let (sql, conditions) = rewrite::query(tokens)?;
        let names = tokens.iter().filter(|token| token.is_name()).map(Token::value).collect();
        Ok(Self { sql, conditions, names })
    }
}

pub struct Database {
    sqlite: rusqlite::Connection,
    /// Of what it was filled from.
    fingerprint: u64,
    interrupt: Interrupt,
}

impl Connection<'_> {
    /// The database, up to date and under the running statement's limits.
    pub fn system(&mut self, query: &Query) -> Result<&Database> {
        let server = &self.client.server;
        let interrupt = self.interrupt.at_most(server.config.limits.query_time);
        let is_measured = statistics::TABLES.iter().any(|&table| query.names.contains(table));
        let status = is_measured.then(|| server.engine.runtime().status()).transpose()?;
        let (catalog, mut hasher) = (server.engine.catalog(), DefaultHasher::new());
        for entry in catalog.entries() {
            (entry.relation.id, &entry.relation.fields, &entry.statement).hash(&mut hasher);
        }
        self.settings.iter().for_each(|setting| setting.hash(&mut hasher));
        let fingerprint = hasher.finish();
        let current = self.system.take().filter(|old| old.fingerprint == fingerprint);
        let mut sqlite = match current.filter(|_| !is_measured) {
            Some(current) => current.sqlite,
            None => {
                let mut sqlite = rusqlite::Connection::open_in_memory()?;
                functions::define(&sqlite, &self.settings, self.backend.key.0)?;
                let objects = fill::fill(&sqlite, &catalog, &self.settings)?;
                statistics::fill(&sqlite, &status.unwrap_or_default().queries)?;
                functions::define_lookups(&sqlite, objects)?;
                sqlite.set_limit(Limit::SQLITE_LIMIT_LENGTH, MOST_VALUE_BYTES)?;
                sqlite.authorizer(Some(allow_reading))?;
                sqlite
            }
        };
        let watched = interrupt.clone();
        sqlite.progress_handler(STEPS_BETWEEN_CHECKS, Some(move || watched.check().is_err()))?;
        Ok(self.system.insert(Database { sqlite, fingerprint, interrupt }))
    }
}

fn allow_reading(context: AuthContext<'_>) -> Authorization {
    use AuthAction::{Function, Read, Select};
    match context.action {
        Select | Read { .. } | Function { .. } => Authorization::Allow,
        _ => Authorization::Deny,
    }
}

impl Database {
    /// A computed column has the type of its value in the first row, or else is text.
    pub fn columns(&self, query: &Query) -> Result<Vec<Field>> {
        let mut statement = self.sqlite.prepare(&query.sql)?;
        let columns = statement.columns();
        let declared: Vec<_> = columns
            .map(|column| (query.column_name(column.name()), column.decl_type().map(declared_type)))
            .collect();
        let conditions = Some(&query.conditions).filter(|known| known.len() == declared.len());
        let mut rows = statement.raw_query();
        let first = rows.next().ok().flatten();
        let field = |(index, (name, ty)): (usize, (String, Option<Type>))| {
            let computed = || match first.and_then(|row| row.get_ref(index).ok()) {
                _ if conditions.is_some_and(|conditions| conditions[index]) => Type::Boolean,
                Some(ValueRef::Integer(_)) => Type::BigInt,
                Some(ValueRef::Real(_)) => Type::Double,
                _ => Type::String,
            };
            Field::new(name, ty.unwrap_or_else(computed))
        };
        Ok(declared.into_iter().enumerate().map(field).collect())
    }

    pub fn rows(
        &self,
        query: &Query,
        arguments: &[(&Type, &Value)],
        fields: &[Field],
    ) -> Result<Vec<Vec<Value>>> {
        let mut statement = self.sqlite.prepare(&query.sql)?;
        for (number, (ty, value)) in (1..=statement.parameter_count()).zip(arguments) {
            statement.raw_bind_parameter(number, cell(ty, value.datum()))?;
        }
        let (mut cursor, mut rows, mut bytes) = (statement.raw_query(), Vec::new(), 0);
        let interrupted =
            |error| self.interrupt.check().err().unwrap_or_else(|| Fault::from(error));
        while let Some(row) = cursor.next().map_err(interrupted)? {
            let value = |(index, field): (usize, &Field)| {
                let written = functions::text(row.get_ref(index)?);
                bytes += size_of::<Value>() * 2 + written.as_ref().map_or(0, String::len);
                let Some(written) = written else { return Ok(Datum::Null.into()) };
                text::value(|out| text::read(&written, &field.ty, out))
            };
            rows.push(fields.iter().enumerate().map(value).collect::<Result<_>>()?);
            if bytes > MOST_RESULT_BYTES {
                let message = format!("the result is over {} MiB", MOST_RESULT_BYTES >> 20);
                return Err(Fault::new(state::LIMIT_EXCEEDED, message));
            }
        }
        Ok(rows)
    }
}

impl Query {
    /// SQLite names a column without a name by its text, and Postgres by its function.
    fn column_name(&self, given: &str) -> String {
        let is_plain = given.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
        match given.split_once('(') {
            _ if is_plain || self.names.contains(given) => given,
            Some((function, _)) if self.names.contains(function) => function,
            _ => "?column?",
        }
        .to_owned()
    }
}

fn declared_type(name: &str) -> Type {
    match name {
        "BOOL" => Type::Boolean,
        "INT" => Type::Int,
        "BIGINT" => Type::BigInt,
        _ => Type::String,
    }
}

fn cell(ty: &Type, datum: Datum<'_>) -> Cell {
    match datum {
        Datum::Null => Cell::Null,
        Datum::Bool(value) => Cell::Integer(value.into()),
        Datum::Int(number) if ty.is_numeric() => Cell::Integer(number),
        Datum::Double(number) => Cell::Real(number),
        _ => {
            let mut written = Vec::new();
            Writer::new(ty).write(datum, &mut written);
            Cell::Text(String::from_utf8_lossy(&written).into_owned())
        }
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        let message = match error {
            // Its `Display` adds the rewritten query, which is not the user's.
            rusqlite::Error::SqlInputError { msg, .. } => msg,
            other => other.to_string(),
        };
        Self::new(state::UNSUPPORTED, format!("cannot run this query on the catalog: {message}"))
    }
}
