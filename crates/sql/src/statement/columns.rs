//! The columns of a relation that is being defined, and the rules that they obey.

use std::collections::HashSet;

use freshet_data::{Field, Type};
use freshet_plan::{Kind, Relation, Role};

use crate::ast::{ColumnDef, ColumnRole};
use crate::{Catalog, Code, Error, Result, Span};

const RESERVED: &[&str] = &["ROWTIME", "ROWPARTITION", "ROWOFFSET", "WINDOWSTART", "WINDOWEND"];

/// Columns in any order, without window bounds.
#[derive(Default)]
pub(super) struct Columns {
    columns: Vec<(Field, Role)>,
    names: HashSet<String>,
}

impl Columns {
    pub fn of(relation: &Relation) -> Self {
        let all = relation.fields.iter().cloned().zip(relation.roles.iter().cloned());
        let columns: Vec<_> = all.filter(|(_, role)| !is_bound(role)).collect();
        Self { names: columns.iter().map(|(field, _)| field.name.clone()).collect(), columns }
    }

    pub fn declare(&mut self, written: &[ColumnDef], kind: Kind, catalog: &Catalog) -> Result<()> {
        for ColumnDef { name, ty, role } in written {
            let misplaced = |mark: &str, noun: &str, other: &str| {
                Error::new(Code::InvalidStatement, format!("a {noun} has no {mark} column"))
                    .at(name.span)
                    .hint(format!("Mark \"{name}\" as {other}."))
            };
            let role = match (role, kind) {
                (ColumnRole::Key, Kind::Table) => Err(misplaced("KEY", "table", "PRIMARY KEY")),
                (ColumnRole::PrimaryKey, Kind::Stream) => {
                    Err(misplaced("PRIMARY KEY", "stream", "KEY"))
                }
                (ColumnRole::Key | ColumnRole::PrimaryKey, _) => Ok(Role::Key),
                (ColumnRole::Value, _) => Ok(Role::Value),
                (ColumnRole::Headers, _) => Ok(Role::Headers),
                (ColumnRole::Header(header), _) => Ok(Role::Header(header.clone())),
            }?;
            self.push(Field::new(&name.name, catalog.resolve_type(ty)?), role, name.span)?;
        }
        Ok(())
    }

    pub fn push(&mut self, field: Field, role: Role, span: Span) -> Result<()> {
        let name = &field.name;
        let refuse = |code, message: String| Err(Error::new(code, message).at(span));
        if RESERVED.contains(&name.as_str()) {
            return refuse(Code::InvalidStatement, format!("{name} is a reserved column name"));
        }
        if !self.names.insert(name.clone()) {
            return refuse(Code::DuplicateColumn, format!("two columns are named \"{name}\""));
        }
        match &role {
            Role::Key => check_key(&field, span)?,
            Role::Headers | Role::Header(_) => self.check_header(&field, &role, span)?,
            _ => {}
        }
        self.columns.push((field, role));
        Ok(())
    }

    fn check_header(&self, Field { name, ty }: &Field, role: &Role, span: Span) -> Result<()> {
        let entry = vec![Field::new("KEY", Type::String), Field::new("VALUE", Type::Bytes)];
        let all = *role == Role::Headers;
        let wanted = if all { Type::array(Type::Struct(entry)) } else { Type::Bytes };
        if *ty != wanted {
            let message = format!("the header column \"{name}\" must be {wanted}, not {ty}");
            return Err(Error::new(Code::TypeMismatch, message).at(span));
        }
        let overlaps = |other: &Role| match other {
            Role::Headers => true,
            Role::Header(_) => all || other == role,
            _ => false,
        };
        match self.columns.iter().find(|(_, other)| overlaps(other)) {
            Some((other, _)) => {
                let message = format!("\"{}\" and \"{name}\" read the same header", other.name);
                Err(Error::new(Code::DuplicateColumn, message).at(span))
            }
            None => Ok(()),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    pub fn reads_headers(&self) -> bool {
        self.columns.iter().any(|(_, role)| is_header(role))
    }

    pub fn contains(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    pub fn with_role(&self, role: &Role) -> Vec<Field> {
        let chosen = self.columns.iter().filter(|(_, other)| other == role);
        chosen.map(|(field, _)| field.clone()).collect()
    }

    /// The fields and roles of a relation: keys first, window bounds last.
    pub fn arrange(mut self, windowed: bool) -> (Vec<Field>, Vec<Role>) {
        self.columns.sort_by_key(|(_, role)| *role != Role::Key);
        if windowed {
            self.columns.push((Field::new("WINDOWSTART", Type::BigInt), Role::WindowStart));
            self.columns.push((Field::new("WINDOWEND", Type::BigInt), Role::WindowEnd));
        }
        self.columns.into_iter().unzip()
    }
}

pub(super) fn is_bound(role: &Role) -> bool {
    matches!(role, Role::WindowStart | Role::WindowEnd)
}

pub(super) fn is_header(role: &Role) -> bool {
    matches!(role, Role::Headers | Role::Header(_))
}

/// Equal maps can be written as different bytes, so they would not meet in one partition.
pub(super) fn check_key(Field { name, ty }: &Field, span: Span) -> Result<()> {
    if ty.contains(&|ty| matches!(ty, Type::Map(..))) {
        let message = format!("the key column \"{name}\" holds a map, which no key may");
        return Err(Error::new(Code::TypeMismatch, message).at(span));
    }
    Ok(())
}

/// Columns as they would be declared, without window bounds: `` `ID` INTEGER KEY, `NAME` STRING ``.
pub fn schema_text(fields: &[Field], roles: &[Role]) -> String {
    let column = |(field, role): (&Field, &Role)| match role {
        Role::Key => Some(format!("{field} KEY")),
        Role::Value => Some(field.to_string()),
        Role::Headers => Some(format!("{field} HEADERS")),
        Role::Header(name) => Some(format!("{field} HEADER('{}')", name.replace('\'', "''"))),
        Role::WindowStart | Role::WindowEnd => None,
    };
    fields.iter().zip(roles).filter_map(column).collect::<Vec<_>>().join(", ")
}
