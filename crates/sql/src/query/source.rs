//! The `FROM` clause: reading streams, tables and views.

use freshet_data::{Field, Type};
use freshet_expr::Expr;
use freshet_plan::{Column, Kind, Node, Plan, Relation, RelationId, Role, Step, Writer};

use super::key::{Bounds, Key, Part};
use super::names::{ROWOFFSET, ROWPARTITION, ROWTIME};
use super::rows::Rows;
use super::scope::{Class, Named, Scope};
use super::{Binder, Purpose, build, invalid, unsupported};
use crate::Result;
use crate::ast::{Alias, Ident, TableRef};
use crate::optimize::optimize;

impl<'a> Binder<'a> {
    /// Without `FROM`, a query reads one row of no columns.
    pub(super) fn input(&self, from: Option<&TableRef>) -> Result<Rows> {
        let Some(from) = from else {
            return Ok(Rows {
                plan: build::one_row(),
                scope: Scope::default(),
                key: Some(Key::new(Vec::new(), None)),
            });
        };
        refuse_as_of(from)?;
        let mut rows = self.table_ref(from)?;
        if rows.scope.is_join() {
            self.name_join_key(&mut rows);
        }
        Ok(rows)
    }

    pub(super) fn table_ref(&self, item: &TableRef) -> Result<Rows> {
        match item {
            TableRef::Named { schema: Some(schema), .. } => {
                Err(unsupported("a schema's name", schema.span).hint(crate::error::FILE_IN_FROM))
            }
            TableRef::Named { name, alias, .. } => {
                let own = Alias { name: name.clone(), columns: Vec::new() };
                let alias = alias.as_ref().unwrap_or(&own);
                if let Some(table) = self.common_table(name)? {
                    return table.into_rows(Some(alias), name.span);
                }
                let rows = self.scan(self.catalog.relation(name)?, &alias.name);
                Ok(Rows { scope: rows.scope.renamed(alias)?, ..rows })
            }
            TableRef::Join(join) => self.join(join),
            TableRef::Subquery { query, alias, .. } => {
                self.derived(query)?.into_rows(alias.as_ref(), query.span)
            }
            TableRef::Function { .. } => {
                let mut rows = self.input(None)?;
                self.expand(&mut rows, item, false).map(|()| rows)
            }
            TableRef::Processed(table) => self.processed_table(table),
            TableRef::Windowed(table) => Ok(self.windowed_table(table, None)?.0),
        }
    }

    /// Whether an item only names and joins relations of the catalog.
    pub(super) fn is_stored(&self, item: &TableRef) -> bool {
        match item {
            TableRef::Named { name, .. } => !self.is_common_table(name),
            TableRef::Join(join) => self.is_stored(&join.left) && self.is_stored(&join.right),
            _ => false,
        }
    }

    /// A join of streams may give a table too, but not one that another stream looks up.
    pub(super) fn names_no_stream(&self, item: &TableRef) -> bool {
        match item {
            TableRef::Named { name, .. } => {
                self.catalog.relation(name).is_ok_and(|relation| relation.kind == Kind::Table)
            }
            TableRef::Join(join) => {
                self.names_no_stream(&join.left) && self.names_no_stream(&join.right)
            }
            _ => false,
        }
    }

    fn scan(&self, relation: &Relation, source: &Ident) -> Rows {
        let mut fields = relation.fields.clone();
        let mut columns: Vec<_> = (0..fields.len()).map(Column::Field).collect();
        let mut classes: Vec<_> = relation.roles.iter().map(class).collect();
        let has_offsets = relation.writer == Writer::External || relation.topic().is_some();
        for (name, column, ty) in [
            (ROWTIME, Column::Time, Type::BigInt),
            (ROWPARTITION, Column::Partition, Type::Int),
            (ROWOFFSET, Column::Offset, Type::BigInt),
        ] {
            let hidden = relation.fields.iter().any(|field| field.name == name);
            if !hidden && (column == Column::Time || has_offsets) {
                fields.push(Field::new(name, ty));
                columns.push(column);
                classes.push(Class::Pseudo);
            }
        }

        let mut order: Vec<_> = (0..fields.len()).collect();
        if relation.storage.is_some() {
            order.sort_by_key(|&index| classes[index]);
        }
        let mut scope = Scope::of_source(source.clone());
        for index in order {
            let Field { name, ty } = fields[index].clone();
            scope.add(Named {
                source: Some(source.name.clone()),
                name,
                class: classes[index],
                index,
                ty,
            });
        }

        // ksqlDB answers a push query by replaying the topic, every old version of a row included.
        let replays = self.ksqldb() && self.purpose == Purpose::Push && relation.topic().is_some();
        let plan = match relation.kind {
            Kind::Stream => records(relation, columns, fields, replays),
            Kind::Table if replays => latest_records(relation, columns, fields),
            Kind::Table => Plan { node: Node::Table { relation: relation.id, columns }, fields },
        };
        Rows { plan, scope, key: key_of(relation) }
    }

    pub(super) fn relation(&self, id: RelationId) -> &'a Relation {
        &self.catalog.get(id).expect("a plan reads only relations of its catalog").relation
    }

    /// If the plan reads a table that no query maintains, makes it read that table's records.
    pub(super) fn read_records(&self, plan: &mut Plan) -> bool {
        let (Node::Table { relation, columns } | Node::Records { relation, columns, .. }) =
            (match &plan.node {
                Node::Upsert { input, .. } => &input.node,
                node => node,
            })
        else {
            return false;
        };
        let relation = self.relation(*relation);
        // Records do not show that a key has expired.
        let suffice = relation.writer == Writer::External && relation.timing.state_ttl.is_none();
        if suffice {
            *plan = records(relation, columns.clone(), plan.fields.clone(), false);
        }
        suffice
    }

    /// Optimizes a finished plan. Only then is it known whose offsets it needs.
    pub(super) fn finish(&self, plan: Plan) -> Plan {
        let mut plan = optimize(plan);
        if self.read_offsets_from_topics(&mut plan) { optimize(plan) } else { plan }
    }

    /// A derived row has no partition or offset until it is in its topic.
    fn read_offsets_from_topics(&self, plan: &mut Plan) -> bool {
        let (Node::Table { relation, columns } | Node::Records { relation, columns, .. }) =
            &plan.node
        else {
            let changed =
                plan.inputs_mut().into_iter().map(|input| self.read_offsets_from_topics(input));
            return changed.filter(|&changed| changed).count() > 0;
        };
        let relation = self.relation(*relation);
        let reads_offsets = columns.iter().any(|c| matches!(c, Column::Partition | Column::Offset));
        if !reads_offsets || relation.writer == Writer::External {
            return false;
        }
        let (columns, fields) = (columns.clone(), plan.fields.clone());
        *plan = match plan.kind() {
            Kind::Stream => records(relation, columns, fields, true),
            Kind::Table => {
                let wanted = plan.columns();
                latest_records(relation, columns, fields).then(Step::Project(wanted))
            }
        };
        true
    }
}

pub(super) fn refuse_as_of(item: &TableRef) -> Result<()> {
    match item {
        TableRef::Named { as_of: Some(time), .. } => Err(invalid(
            "FOR SYSTEM_TIME AS OF belongs on a table that a stream is joined to",
            time.span,
        )),
        _ => Ok(()),
    }
}

fn records(
    relation: &Relation,
    columns: Vec<Column>,
    fields: Vec<Field>,
    from_topic: bool,
) -> Plan {
    let from_topic = from_topic && relation.writer == Writer::Query;
    Plan { node: Node::Records { relation: relation.id, columns, from_topic }, fields }
}

/// A table as its topic has it, with `columns` followed by any of its key that they lack.
fn latest_records(relation: &Relation, mut columns: Vec<Column>, mut fields: Vec<Field>) -> Plan {
    let mut key = Vec::new();
    for field in relation.key() {
        let place = columns.iter().position(|column| *column == Column::Field(field));
        key.push(place.unwrap_or(columns.len()));
        if place.is_none() {
            columns.push(Column::Field(field));
            fields.push(relation.fields[field].clone());
        }
    }
    let input = Box::new(records(relation, columns, fields.clone(), true));
    Plan { node: Node::Upsert { input, key, ttl: relation.timing.state_ttl }, fields }
}

fn class(role: &Role) -> Class {
    match role {
        Role::Key => Class::Key,
        Role::Value => Class::Value,
        Role::Headers | Role::Header(_) => Class::Header,
        Role::WindowStart | Role::WindowEnd => Class::WindowBound,
    }
}

fn key_of(relation: &Relation) -> Option<Key> {
    let with_role = |role| {
        let places = relation.columns(&role).into_iter();
        places.map(|index| Expr::column(index, relation.fields[index].ty.clone()))
    };
    let parts: Vec<_> = with_role(Role::Key).map(|column| Part::new(column, None)).collect();
    let window = relation.window.and_then(|kind| {
        let (start, end) = with_role(Role::WindowStart).zip(with_role(Role::WindowEnd)).next()?;
        Some(Bounds { kind, start, end })
    });
    // A stored table without key columns holds the one row of an aggregate without GROUP BY.
    let stored_table = relation.kind == Kind::Table && relation.storage.is_some();
    let nullable = !stored_table || relation.writer == Writer::Query || parts.len() != 1;
    (stored_table || !parts.is_empty() || window.is_some()).then_some(Key {
        parts,
        window,
        nullable,
        original: true,
    })
}
