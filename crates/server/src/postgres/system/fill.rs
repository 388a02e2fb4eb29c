//! Freshet's relations and types, as rows of Postgres's catalog.

use std::collections::HashMap;

use freshet_plan::Kind;
use freshet_sql::ast::RelationKind;
use freshet_sql::{Catalog, RelationEntry};
use rusqlite::{Connection, Result, params};

use super::functions::quote_ident;
use crate::postgres::dialect::shown;
use crate::postgres::settings::Settings;
use crate::postgres::types;

/// Postgres keeps the OIDs below this for itself. A relation takes one, and its key the next.
const FIRST_OID: i64 = 16_384;

/// What functions can tell of a schema, a relation or a key.
#[derive(Default)]
pub struct Object {
    pub name: String,
    pub description: Option<&'static str>,
    pub definition: String,
    pub columns: Vec<String>,
}

pub fn fill(
    sqlite: &Connection,
    catalog: &Catalog,
    settings: &Settings,
) -> Result<HashMap<i64, Object>> {
    sqlite.execute_batch(include_str!("schema.sql"))?;
    let mut insert = sqlite.prepare("INSERT INTO pg_settings (name, setting) VALUES (?, ?)")?;
    settings.iter().try_for_each(|setting| insert.execute(setting).map(drop))?;

    let mut insert = sqlite.prepare(
        "INSERT INTO pg_type (oid, typname, typlen, typarray, typelem, typinput)
         VALUES (?1, ?3, ?4, ?2, 0, 'pg_catalog.' || ?3 || 'in'),
                (?2, '_' || ?3, -1, 0, ?1, 'pg_catalog.array_in')",
    )?;
    for ty in types::BUILTINS {
        insert.execute(params![ty.oid, ty.array_oid, ty.name, ty.size])?;
    }

    let mut schemas = sqlite.prepare("SELECT oid, nspname FROM pg_namespace")?;
    let schemas = schemas.query_map([], |row| {
        Ok((row.get(0)?, Object { name: row.get(1)?, ..Object::default() }))
    })?;
    let mut objects = schemas.collect::<Result<_>>()?;
    catalog.entries().try_for_each(|entry| add_relation(sqlite, entry, &mut objects))?;
    Ok(objects)
}

fn add_relation(
    sqlite: &Connection,
    entry: &RelationEntry,
    objects: &mut HashMap<i64, Object>,
) -> Result<()> {
    let relation = &entry.relation;
    let (oid, name) =
        (FIRST_OID + 2 * i64::from(relation.id.0), shown(&relation.name).into_owned());
    let key = if relation.kind == Kind::Table { relation.key() } else { Vec::new() };
    let (kind, description) = match entry.kind() {
        RelationKind::Stream => ("r", "stream"),
        RelationKind::Table => ("r", "table"),
        RelationKind::View => ("v", "materialized view"),
    };
    let mut class = sqlite.prepare(
        "INSERT INTO pg_class (oid, relname, relkind, relnatts, relhasindex, relam)
         VALUES (?, ?, ?, ?, ?, ?)",
    )?;
    class.execute(params![oid, name, kind, relation.fields.len() as i64, !key.is_empty(), 0])?;
    sqlite.execute(
        "INSERT INTO pg_description (objoid, description) VALUES (?, ?)",
        (oid, description),
    )?;

    let mut attribute = sqlite.prepare(
        "INSERT INTO pg_attribute (attrelid, attname, attnum, atttypid, attlen, atttypmod)
         VALUES (?, ?, ?, ?, ?, ?)",
    )?;
    for (number, field) in (1..).zip(&relation.fields) {
        let (ty, modifier) = (types::oid(&field.ty), types::modifier(&field.ty));
        attribute.execute(params![
            oid,
            shown(&field.name),
            number,
            ty,
            types::size(ty),
            modifier
        ])?;
    }

    if !key.is_empty() {
        const BTREE: i64 = 403;
        let (key_oid, key_name, width) = (oid + 1, format!("{name}_pkey"), key.len() as i64);
        let numbers = serde_json::Value::from_iter(key.iter().map(|index| index + 1)).to_string();
        class.execute(params![key_oid, key_name, "i", width, false, BTREE])?;
        sqlite.execute(
            "INSERT INTO pg_index (indexrelid, indrelid, indnatts, indnkeyatts, indkey)
             VALUES (?1, ?2, ?3, ?3, ?4)",
            params![key_oid, oid, width, numbers],
        )?;
        sqlite.execute(
            "INSERT INTO pg_constraint (oid, conindid, conname, conrelid, conkey)
             VALUES (?1, ?1, ?2, ?3, ?4)",
            params![key_oid, key_name, oid, numbers],
        )?;
        let columns = key.iter().map(|&index| quote_ident(&shown(&relation.fields[index].name)));
        let columns: Vec<_> = columns.collect();
        let (index, table, list) = (quote_ident(&key_name), quote_ident(&name), columns.join(", "));
        let definition = format!("CREATE UNIQUE INDEX {index} ON {table} USING btree ({list})");
        objects.insert(key_oid, Object { name: key_name, description: None, definition, columns });
    }
    let (description, definition) = (Some(description), entry.statement.clone());
    objects.insert(oid, Object { name, description, definition, columns: Vec::new() });
    Ok(())
}
