//! Postgres's functions, for SQLite. An array is JSON text.

use std::collections::HashMap;
use std::sync::Arc;

use fancy_regex::Regex;
use freshet_sql::TokenKind;
use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::{Value as Cell, ValueRef};
use rusqlite::{Connection, Result};
use serde_json::Value as Json;

use super::fill::Object;
use crate::postgres::settings::{Settings, VERSION};
use crate::postgres::{dialect, text as format, types};

const LONGEST_SERIES: usize = 10_000;
/// SQLite checks the length of a value only once it has been built.
const LONGEST_SEPARATOR: usize = 64;

/// Every relation is in one schema, and every user can read it.
const TRUE: &str = "pg_table_is_visible pg_type_is_visible pg_function_is_visible pg_has_role \
    has_schema_privilege has_table_privilege has_column_privilege has_database_privilege \
    has_function_privilege has_type_privilege";
const FALSE: &str = "pg_is_in_recovery pg_relation_is_publishable pg_is_other_temp_schema";
/// These describe what Freshet does not have.
const NULL: &str = "pg_get_expr col_description shobj_description pg_get_statisticsobjdef_columns \
    pg_get_function_result pg_get_function_arguments pg_get_triggerdef pg_get_ruledef \
    pg_get_partkeydef pg_get_serial_sequence pg_table_size pg_relation_size pg_total_relation_size \
    pg_database_size pg_size_pretty";

/// A call's arguments. Each is `None` if it is NULL or missing, and then so is the result.
struct Arguments<'a>(&'a Context<'a>);

impl Arguments<'_> {
    fn text(&self, index: usize) -> Option<String> {
        text((index < self.0.len()).then(|| self.0.get_raw(index))?)
    }

    fn number(&self, index: usize) -> Option<i64> {
        self.text(index)?.parse().ok()
    }

    /// From JSON, or from a literal in braces.
    fn array(&self, index: usize) -> Option<Vec<Json>> {
        let written = self.text(index)?;
        let item = |item: Option<String>| match item.as_deref().map(str::parse::<i64>) {
            Some(Ok(number)) => number.into(),
            _ => item.into(),
        };
        let literal = || Some(format::array_items(&written)?.into_iter().map(item).collect());
        serde_json::from_str(&written).ok().or_else(literal)
    }
}

pub fn text(value: ValueRef<'_>) -> Option<String> {
    match value {
        ValueRef::Null => None,
        ValueRef::Integer(number) => Some(number.to_string()),
        ValueRef::Real(number) => Some(number.to_string()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
            Some(String::from_utf8_lossy(bytes).into())
        }
    }
}

fn add<T: Into<Cell>>(
    sqlite: &Connection,
    names: &str,
    body: impl Fn(Arguments) -> Option<T> + Clone + Send + 'static,
) -> Result<()> {
    names.split_whitespace().try_for_each(|name| {
        let body = body.clone();
        let call =
            move |context: &mut Context| Ok(body(Arguments(context)).map(Into::<Cell>::into));
        sqlite.create_scalar_function(name, -1, FunctionFlags::SQLITE_UTF8, call)
    })
}

fn array(items: impl IntoIterator<Item = impl Into<Json>>) -> String {
    Json::from_iter(items).to_string()
}

fn plain(item: &Json) -> Option<String> {
    item.as_str().map(str::to_owned).or_else(|| (!item.is_null()).then(|| item.to_string()))
}

pub fn define(sqlite: &Connection, settings: &Settings, backend: i32) -> Result<()> {
    let user = settings.get("session_authorization").to_owned();
    for (names, value) in [
        (TRUE, Cell::Integer(1)),
        (FALSE, Cell::Integer(0)),
        (NULL, Cell::Null),
        ("version", format!("PostgreSQL {VERSION}").into()),
        ("current_schema", "public".to_owned().into()),
        ("current_database current_catalog", settings.get("database").to_owned().into()),
        ("current_user session_user current_role pg_get_userbyid", user.into()),
        ("pg_encoding_to_char", settings.get("server_encoding").to_owned().into()),
        ("pg_backend_pid", backend.into()),
    ] {
        add(sqlite, names, move |_| Some(value.clone()))?;
    }
    let settings = settings.iter().map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    let settings: HashMap<_, _> = settings.collect();
    add(sqlite, "current_setting", move |a| settings.get(&a.text(0)?.to_lowercase()).cloned())?;
    add(sqlite, "current_schemas", |a| {
        Some(array(["pg_catalog", "public"].into_iter().skip((a.number(0)? == 0).into())))
    })?;
    add(sqlite, "format_type", |a| {
        let modifier = a.number(1).map_or(Ok(-1), i32::try_from).ok()?;
        types::sql_name(a.number(0)?.try_into().ok()?, modifier)
    })?;
    add(sqlite, "to_regtype", |a| {
        let name = a.text(0)?;
        let name = name.trim_start_matches("pg_catalog.");
        types::BUILTINS.iter().find(|ty| [ty.name, ty.sql_name].contains(&name)).map(|ty| ty.oid)
    })?;
    add(sqlite, "quote_ident", |a| Some(quote_ident(&a.text(0)?)))?;
    add(sqlite, "parse_ident", |a| Some(array(name_parts(&a.text(0)?))))?;
    define_arrays(sqlite)?;
    define_patterns(sqlite)
}

fn define_arrays(sqlite: &Connection) -> Result<()> {
    let length = |a: Arguments| Some(a.array(0)?.len() as i64).filter(|length| *length > 0);
    add(sqlite, "array_length array_upper", length)?;
    add(sqlite, "array_lower", move |a| length(a).map(|_| 1))?;
    add(sqlite, "unnest", |a| Some(array(a.array(0)?)))?;
    add(sqlite, "array_item", |a| {
        let items = a.array(0)?;
        let item = items.get(usize::try_from(a.number(1)?).ok()?.checked_sub(1)?)?;
        item.as_i64().map(Cell::Integer).or_else(|| plain(item).map(Cell::Text))
    })?;
    add(sqlite, "array_to_string", |a| {
        let separator = a.text(1).filter(|separator| separator.len() <= LONGEST_SEPARATOR)?;
        Some(a.array(0)?.iter().filter_map(plain).collect::<Vec<_>>().join(&separator))
    })?;
    add(sqlite, "string_to_array", |a| Some(array(a.text(0)?.split(&a.text(1)?))))?;
    let series = |context: &mut Context| {
        let a = Arguments(context);
        let numbers = a.number(0).zip(a.number(1)).into_iter().flat_map(|(from, to)| from..=to);
        match numbers.clone().nth(LONGEST_SERIES) {
            Some(_) => Err(failure(format!("a series has at most {LONGEST_SERIES} numbers"))),
            None => Ok(array(numbers)),
        }
    };
    sqlite.create_scalar_function("generate_series", 2, FunctionFlags::SQLITE_UTF8, series)
}

/// SQLite calls these for its operators, with the pattern first. `MATCH` stands for `ILIKE`.
fn define_patterns(sqlite: &Connection) -> Result<()> {
    type AsRegex = fn(&str) -> String;
    let operators: [(_, AsRegex); 3] = [
        ("regexp", str::to_owned),
        ("like", like_as_regex),
        ("match", |pattern| format!("(?i){}", like_as_regex(pattern))),
    ];
    for (name, as_regex) in operators {
        let last = std::cell::Cell::new(None::<(String, Regex)>);
        let matches = move |context: &mut Context| {
            let a = Arguments(context);
            let Some((pattern, text)) = a.text(0).zip(a.text(1)) else { return Ok(None) };
            let regex = match last.take().filter(|(known, _)| *known == pattern) {
                Some((_, regex)) => regex,
                None => Regex::new(&as_regex(&pattern)).map_err(failure)?,
            };
            let found = regex.is_match(&text).map_err(failure);
            last.set(Some((pattern, regex)));
            found.map(Some)
        };
        sqlite.create_scalar_function(name, 2, FunctionFlags::SQLITE_UTF8, matches)?;
    }
    Ok(())
}

fn failure(why: impl ToString) -> rusqlite::Error {
    rusqlite::Error::UserFunctionError(why.to_string().into())
}

fn like_as_regex(pattern: &str) -> String {
    let (mut chars, mut regex) = (pattern.chars(), String::from("(?s)^"));
    while let Some(next) = chars.next() {
        match next {
            '%' => regex.push_str(".*"),
            '_' => regex.push('.'),
            _ => {
                let literal = if next == '\\' { chars.next().unwrap_or(next) } else { next };
                regex.push_str(&fancy_regex::escape(&literal.to_string()));
            }
        }
    }
    regex + "$"
}

/// The functions that take or give the OID of an object.
pub fn define_lookups(sqlite: &Connection, objects: HashMap<i64, Object>) -> Result<()> {
    let oids = objects.iter().map(|(oid, object)| (object.name.clone(), *oid));
    let (oids, objects) = (Arc::new(oids.collect::<HashMap<_, _>>()), Arc::new(objects));
    add(sqlite, "to_regclass to_regnamespace", move |a| {
        a.number(0).or_else(|| oids.get(name_parts(&a.text(0)?).last()?).copied())
    })?;
    let lookup = |names, read: fn(&Object, Option<i64>) -> Option<String>| {
        let objects = Arc::clone(&objects);
        add(sqlite, names, move |a| read(objects.get(&a.number(0)?)?, a.number(1)))
    };
    lookup("object_name", |object, _| Some(quote_ident(&object.name)))?;
    lookup("obj_description", |object, _| object.description.map(str::to_owned))?;
    lookup("pg_get_viewdef", |object, _| Some(object.definition.clone()))?;
    lookup("pg_get_constraintdef", |key, _| {
        Some(format!("PRIMARY KEY ({})", key.columns.join(", ")))
    })?;
    lookup("pg_get_indexdef", |index, column| match column {
        Some(column @ 1..) => index.columns.get(column as usize - 1).cloned(),
        _ => Some(index.definition.clone()),
    })
}

pub fn quote_ident(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && freshet_sql::parse_expression(name).is_ok()
        && !["true", "false", "null"].contains(&name);
    if is_plain { name.to_owned() } else { dialect::quoted(name, '"') }
}

fn name_parts(name: &str) -> Vec<String> {
    let parts = dialect::tokens(name).into_iter().filter(|part| part.kind != TokenKind::Symbol);
    parts.map(|part| part.value()).collect()
}
