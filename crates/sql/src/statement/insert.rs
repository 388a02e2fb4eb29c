//! `INSERT INTO`, with values or with a query.

use std::borrow::Cow;
use std::collections::HashMap;

use freshet_data::{Datum, Type, Value};
use freshet_plan::{Kind, QueryId, Relation, RelationId, Role, Writer};

use super::columns::{is_header, schema_text};
use super::properties::{Owner, Properties};
use super::{Definition, Planned, Planner, check_not_read_only};
use crate::ast::{self, Expr, ExprKind, Ident, Property, Spanned};
use crate::error::listed;
use crate::query::{Target, bind_constant, bind_persistent};
use crate::{Change, Code, Error, RelationEntry, Result, Setting};

/// Query ids that begin so are the planner's to give.
const GENERATED_PREFIXES: &[&str] =
    &["INSERTQUERY_", "CSAS_", "CTAS_", "CST_", "CMVAS_", "TRANSIENT_"];

/// Rows to be written to a relation's topic.
#[derive(Clone, Debug, PartialEq)]
pub struct Insert {
    pub relation: RelationId,
    pub rows: Vec<InsertedRow>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct InsertedRow {
    /// One for each of the relation's fields.
    pub values: Vec<Value>,
    /// `ROWTIME`, if it was given.
    pub time: Option<i64>,
}

/// Where one of the given values goes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Slot {
    Field(usize),
    Time,
}

impl<'a> Planner<'a> {
    pub fn insert_values(
        &self,
        target: &Ident,
        columns: &[Ident],
        rows: &[Spanned<Vec<Expr>>],
    ) -> Result<Insert> {
        let relation = self.values_target(target)?;
        let slots = slots(relation, target, columns)?;
        let rows = rows.iter().map(|row| self.inserted_row(relation, &slots, row));
        Ok(Insert { relation: relation.id, rows: rows.collect::<Result<_>>()? })
    }

    /// The relation of this name, if statements may write rows to it.
    pub(super) fn values_target(&self, target: &Ident) -> Result<&'a Relation> {
        let refuse = |message: String| Error::new(Code::InvalidStatement, message).at(target.span);
        if self.settings.flag(&Setting::INSERT_VALUES) == Some(false) {
            return Err(refuse(format!("'{}' is false", Setting::INSERT_VALUES.name)));
        }
        let relation = &self.insert_target(target)?.relation;
        if relation.window.is_some() {
            return Err(refuse(format!(
                "cannot insert values into \"{target}\", which is windowed"
            )));
        }
        if (relation.kind, relation.writer) == (Kind::Table, Writer::Query)
            && !self.settings.ksqldb_semantics()
        {
            let message = format!("the rows of \"{target}\" are computed by its query");
            return Err(refuse(message).hint("Insert into one of its sources."));
        }
        Ok(relation)
    }

    fn inserted_row(
        &self,
        relation: &Relation,
        slots: &[Slot],
        given: &Spanned<Vec<Expr>>,
    ) -> Result<InsertedRow> {
        let refuse = |message: String| Err(Error::new(Code::InvalidValue, message).at(given.span));
        if given.value.len() != slots.len() {
            let names = slots.iter().map(|slot| match *slot {
                Slot::Field(index) => &relation.fields[index].name,
                Slot::Time => "ROWTIME",
            });
            let hint = format!("Give {}, or list the columns before VALUES.", listed(names));
            let message = format!("{} values for {} columns", given.value.len(), slots.len());
            return refuse(message).map_err(|error| error.hint(hint));
        }
        let null = Value::build(|out| out.push(Datum::Null));
        let mut row = InsertedRow { values: vec![null; relation.fields.len()], time: None };
        let constant = |expr: &Expr, ty: &Type| {
            let mut expr = Cow::Borrowed(expr);
            if ty.is_nested() && self.settings.ksqldb_semantics() {
                drop_unknown_fields(expr.to_mut(), ty);
            }
            bind_constant(&expr, ty, self.catalog, self.settings)
        };
        for (slot, expr) in slots.iter().zip(&given.value) {
            match *slot {
                Slot::Field(index) => {
                    row.values[index] = constant(expr, &relation.fields[index].ty)?
                }
                Slot::Time => row.time = constant(expr, &Type::BigInt)?.datum().int(),
            }
        }
        if row.time.is_some_and(|time| time < 0) {
            return refuse("ROWTIME cannot be negative".into());
        }
        let key = relation.columns(&Role::Key);
        if relation.kind == Kind::Table && key.iter().all(|&k| row.values[k].datum().is_null()) {
            return refuse(format!("a row of \"{}\" needs a PRIMARY KEY value", relation.name));
        }
        Ok(row)
    }

    pub fn insert_select(
        &self,
        target: &Ident,
        columns: &[Ident],
        properties: &[Property],
        query: &ast::Query,
    ) -> Planned<Definition> {
        let refuse = |message: String| Error::new(Code::InvalidStatement, message).at(target.span);
        let relation = &self.insert_target(target)?.relation;
        if relation.kind == Kind::Table {
            let message = format!("a query can insert only into a stream; \"{target}\" is a table");
            return Err(refuse(message).into());
        }
        if relation.roles.iter().any(is_header) {
            let message = format!("a query cannot insert into \"{target}\", which reads headers");
            return Err(refuse(message).into());
        }
        if let Some(column) = columns.first() {
            let error = Error::new(Code::Unsupported, "INSERT … SELECT takes no column list");
            return Err(error
                .at(column.span)
                .hint("Name the columns in the SELECT, with AS.")
                .into());
        }
        let id = self.insert_query_id(Properties(properties))?;
        let bound = bind_persistent(query, Target::Stream, self.catalog, self.settings)?;
        if (&bound.plan.fields, &bound.roles) != (&relation.fields, &relation.roles) {
            let message = format!("the query's columns are not those of \"{target}\"");
            let hint = format!(
                "The query has {}, and the stream has {}.",
                schema_text(&bound.plan.fields, &bound.roles),
                schema_text(&relation.fields, &relation.roles),
            );
            return Err(Error::new(Code::TypeMismatch, message).at(query.span).hint(hint).into());
        }
        if bound.window != relation.window {
            return Err(refuse(format!("the query's windows are not those of \"{target}\"")).into());
        }
        self.check_no_cycle(relation, &bound.sources, target)?;
        let message = format!("Created query with ID {id}");
        let entry = self.query_entry(id, bound, relation.id, false);
        Ok(Definition::new(vec![Change::PutQuery(Box::new(entry))], message))
    }

    fn insert_query_id(&self, properties: Properties) -> Result<String> {
        properties.check_names(Owner::Insert)?;
        let Some(id) = properties.text("QUERY_ID")?.map(str::to_uppercase) else {
            return Ok(format!("INSERTQUERY_{}", self.catalog.next_query_number()));
        };
        let problem = if id.is_empty() || !id.chars().all(|c| c.is_alphanumeric() || c == '_') {
            "QUERY_ID takes only letters, digits and _".to_owned()
        } else if let Some(prefix) = GENERATED_PREFIXES.iter().find(|p| id.starts_with(**p)) {
            format!("QUERY_ID cannot begin with {prefix}, as generated ids do")
        } else if id == "ALL" || self.catalog.find_query(&QueryId(id.clone())).is_some() {
            format!("the query id {id} is taken")
        } else {
            return Ok(id);
        };
        Err(properties.invalid("QUERY_ID", problem))
    }

    fn insert_target(&self, target: &Ident) -> Result<&'a RelationEntry> {
        let entry = self.catalog.entry(target)?;
        check_not_read_only(entry, "insert into", target)?;
        let Some(storage) = entry.relation.topic().and(entry.relation.storage.as_ref()) else {
            let message = format!("cannot insert into \"{target}\", which has no topic");
            return Err(Error::new(Code::InvalidStatement, message).at(target.span));
        };
        if storage.envelope.is_some() {
            let message =
                format!("cannot insert into \"{target}\", whose records have an ENVELOPE");
            return Err(Error::new(Code::InvalidStatement, message).at(target.span));
        }
        Ok(entry)
    }
}

/// ksqlDB inserts a struct without the fields that its column lacks.
fn drop_unknown_fields(expr: &mut Expr, ty: &Type) {
    match (&mut expr.kind, ty) {
        (ExprKind::Struct(members), Type::Struct(fields)) => members.retain_mut(|(name, value)| {
            let field = fields.iter().find(|field| field.name == name.name);
            field.inspect(|field| drop_unknown_fields(value, &field.ty)).is_some()
        }),
        (ExprKind::Array(items), Type::Array(ty)) => {
            items.iter_mut().for_each(|item| drop_unknown_fields(item, ty));
        }
        (ExprKind::Map(entries), Type::Map(_, ty)) => {
            entries.iter_mut().for_each(|(_, value)| drop_unknown_fields(value, ty));
        }
        _ => {}
    }
}

fn slots(relation: &Relation, target: &Ident, columns: &[Ident]) -> Result<Vec<Slot>> {
    let writable = |index: usize, place: &Ident| {
        if !is_header(&relation.roles[index]) {
            return Ok(Slot::Field(index));
        }
        let name = &relation.fields[index].name;
        let message = format!("cannot insert into the header column \"{name}\"");
        Err(Error::new(Code::InvalidStatement, message).at(place.span).hint("List the others."))
    };
    if columns.is_empty() {
        return (0..relation.fields.len()).map(|index| writable(index, target)).collect();
    }
    let names = || relation.fields.iter().map(|field| field.name.as_str());
    // `None` stands for the row's time. Each entry is taken as it is used.
    let mut unused: HashMap<_, _> = names().zip((0..).map(Some)).collect();
    unused.insert("ROWTIME", None);
    let slot = |column: &Ident| match unused.remove(column.name.as_str()) {
        Some(Some(index)) => writable(index, column),
        Some(None) => Ok(Slot::Time),
        None if names().chain(["ROWTIME"]).any(|name| name == column.name) => {
            let message = format!("the column \"{column}\" is listed twice");
            Err(Error::new(Code::DuplicateColumn, message).at(column.span))
        }
        None => {
            let message = format!("\"{target}\" has no column \"{column}\" to insert into");
            let error = Error::new(Code::UndefinedColumn, message).at(column.span);
            Err(error.did_you_mean(&column.name, names()))
        }
    };
    columns.iter().map(slot).collect()
}
