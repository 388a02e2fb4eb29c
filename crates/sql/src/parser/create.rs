//! `CREATE`, `ALTER` and `DROP`.

use std::collections::{HashMap, HashSet};

use super::cursor::{Parser, syntax};
use super::lexer::Kind;
use crate::ast::{
    ColumnDef, ColumnRole, CreateAs, CreateSource, Ident, Property, RelationKind, Statement,
};
use crate::{Code, Error, Result};

const RELATIONS: &[(&str, RelationKind)] = &[
    ("STREAM", RelationKind::Stream),
    ("TABLE", RelationKind::Table),
    ("MATERIALIZED VIEW", RelationKind::View),
];

impl Parser<'_> {
    pub(super) fn create(&mut self) -> Result<Statement> {
        if self.eat("SOURCE CONNECTOR") || self.eat("SINK CONNECTOR") {
            return Ok(self.connector());
        }
        if self.eat("TYPE") {
            let (if_not_exists, name) = (self.if_not_exists()?, self.name()?);
            self.expect("AS")?;
            return Ok(Statement::CreateType { name, ty: self.data_type()?, if_not_exists });
        }
        if self.eat("INDEX") {
            let if_not_exists = self.if_not_exists()?;
            let name = (!self.sees("ON")).then(|| self.name()).transpose()?;
            self.expect("ON")?;
            let (on, columns) = (self.name()?, self.parenthesized(Self::name)?);
            return Ok(Statement::CreateIndex { name, on, columns, if_not_exists });
        }
        self.create_relation()
    }

    fn create_relation(&mut self) -> Result<Statement> {
        let or_replace = self.begins("OR REPLACE")?;
        if self.eat("DASHBOARD") {
            return self.create_dashboard(or_replace);
        }
        if self.eat("FUNCTION") {
            return self.create_function(or_replace, false);
        }
        if self.begins("AGGREGATE FUNCTION")? {
            return self.create_function(or_replace, true);
        }
        let read_only = self.eat("SOURCE");
        let kind = self.one_of(if read_only { &RELATIONS[..2] } else { RELATIONS })?;
        let (if_not_exists, name) = (self.if_not_exists()?, self.name()?);
        let is_view = kind == RelationKind::View;
        let names = if is_view { self.optional_names()? } else { Vec::new() };
        let columns = if !is_view && self.sees("(") { self.columns()? } else { Vec::new() };
        let properties = self.properties()?;
        if !is_view && !self.sees("AS") {
            if columns.is_empty() && properties.is_empty() {
                return Err(self.expected("a list of columns, WITH or AS"));
            }
            let source = CreateSource {
                kind,
                name,
                or_replace,
                if_not_exists,
                read_only,
                columns,
                properties,
            };
            return Ok(Statement::CreateSource(source));
        }
        if read_only || !columns.is_empty() {
            let what = if read_only { "be a SOURCE" } else { "declare its columns" };
            return Err(syntax(format!("what is created AS a query cannot {what}"), self.here()));
        }
        self.expect("AS")?;
        let (columns, query) = (names, self.query()?);
        let create = CreateAs { kind, name, or_replace, if_not_exists, columns, properties, query };
        Ok(Statement::CreateAs(create))
    }

    pub(super) fn if_not_exists(&mut self) -> Result<bool> {
        self.after("IF NOT", |parser| parser.expect("EXISTS")).map(|found| found.is_some())
    }

    fn columns(&mut self) -> Result<Vec<ColumnDef>> {
        let mut key = Vec::new();
        let mut columns = Vec::new();
        self.parenthesized(|parser| {
            if key.is_empty() && parser.eat("PRIMARY KEY") {
                key = parser.parenthesized(Self::name)?;
            } else {
                columns.push(parser.column_def()?);
            }
            Ok(())
        })?;
        let mut roles: HashMap<_, _> =
            columns.iter_mut().map(|column| (&column.name.name, &mut column.role)).collect();
        for part in key {
            match roles.get_mut(&part.name) {
                Some(role) if **role == ColumnRole::Value => **role = ColumnRole::PrimaryKey,
                Some(_) => {
                    return Err(syntax(format!("column \"{part}\" is marked twice"), part.span));
                }
                None => {
                    let message = format!("column \"{part}\" does not exist");
                    let error = Error::new(Code::UndefinedColumn, message).at(part.span);
                    let names = columns.iter().map(|column| &column.name.name);
                    return Err(error.did_you_mean(&part.name, names));
                }
            }
        }
        Ok(columns)
    }

    fn column_def(&mut self) -> Result<ColumnDef> {
        let (name, ty) = (self.name()?, self.data_type()?);
        let role = if self.begins("PRIMARY KEY")? {
            ColumnRole::PrimaryKey
        } else if self.begins("HEADER (")? {
            let header = self.string()?.value;
            self.expect(")")?;
            ColumnRole::Header(header)
        } else {
            self.eat_one_of(&[("KEY", ColumnRole::Key), ("HEADERS", ColumnRole::Headers)])
                .unwrap_or(ColumnRole::Value)
        };
        Ok(ColumnDef { name, ty, role })
    }

    /// `WITH (name = value, …)`, if it comes next.
    pub(super) fn properties(&mut self) -> Result<Vec<Property>> {
        let properties = self.after("WITH", |parser| parser.parenthesized(Self::property))?;
        let properties = properties.unwrap_or_default();
        let mut seen = HashSet::new();
        if let Some(Property { name, .. }) =
            properties.iter().find(|it| !seen.insert(&it.name.name))
        {
            let message = format!("property {name} is given twice");
            return Err(Error::new(Code::InvalidProperty, message).at(name.span));
        }
        Ok(properties)
    }

    fn property(&mut self) -> Result<Property> {
        let token = self.peek(0);
        if !matches!(token.kind, Kind::Word | Kind::QuotedName | Kind::String) {
            return Err(self.expected_name("a property"));
        }
        let quoted = token.kind != Kind::Word;
        let name = Ident { name: token.text.to_uppercase(), quoted, span: token.span };
        self.advance();
        self.expect("=")?;
        Ok(Property { name, value: self.spanned(Self::literal)? })
    }

    pub(super) fn alter(&mut self) -> Result<Statement> {
        if self.eat("DASHBOARD") {
            return self.alter_dashboard();
        }
        if self.eat("SYSTEM") {
            let (name, value) = self.setting()?;
            return Ok(Statement::AlterSystem { name, value });
        }
        let (kind, name) = (self.one_of(&RELATIONS[..2])?, self.name()?);
        let add = self.list(|parser| {
            parser.expect("ADD")?;
            parser.eat("COLUMN");
            parser.column_def()
        })?;
        Ok(Statement::Alter { kind, name, add })
    }

    pub(super) fn drop_object(&mut self) -> Result<Statement> {
        if self.eat("CONNECTOR") {
            Ok(self.connector())
        } else if self.eat("DASHBOARD") {
            self.drop_dashboard()
        } else if self.eat("FUNCTION") {
            Ok(Statement::DropFunction { if_exists: self.eat("IF EXISTS"), name: self.name()? })
        } else if self.eat("TYPE") {
            Ok(Statement::DropType { if_exists: self.eat("IF EXISTS"), name: self.name()? })
        } else if self.eat("INDEX") {
            Ok(Statement::DropIndex { if_exists: self.eat("IF EXISTS"), name: self.name()? })
        } else {
            Ok(Statement::Drop {
                kind: if self.eat("VIEW") { RelationKind::View } else { self.one_of(RELATIONS)? },
                if_exists: self.eat("IF EXISTS"),
                name: self.name()?,
                delete_topic: self.begins("DELETE TOPIC")?,
            })
        }
    }
}
