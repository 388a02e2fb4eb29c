//! `DESCRIBE` and `EXPLAIN`.

use std::collections::HashMap;
use std::sync::RwLockReadGuard;

use freshet_dataflow::StageMetrics;
use freshet_plan::{Plan, QueryId, Relation, RelationId, Role};
use freshet_sql::ast::{Ident, RelationKind, Statement};
use freshet_sql::{
    BoundSelect, Catalog, Change, Code, Definition, QueryEntry, RelationEntry, bind_select,
};

use super::report::{Description, Explanation, Report, RunningQuery};
use super::{Session, show};
use crate::runtime::QueryStatus;
use crate::{Engine, Result};

/// The catalog, with the state of its queries.
pub(super) struct Inspector<'a> {
    engine: &'a Engine,
    pub catalog: RwLockReadGuard<'a, Catalog>,
    statuses: HashMap<QueryId, QueryStatus>,
    extended: bool,
}

impl<'a> Inspector<'a> {
    pub fn new(engine: &'a Engine, extended: bool) -> Result<Self> {
        show::settle(engine, extended)?;
        let catalog = engine.catalog();
        let statuses = engine.runtime().status()?.queries.into_iter();
        let statuses = statuses.map(|status| (status.id.clone(), status)).collect();
        Ok(Self { engine, catalog, statuses, extended })
    }

    pub fn statuses(&self) -> Vec<QueryStatus> {
        let queries = self.catalog.queries().into_iter();
        queries.filter_map(|entry| self.statuses.get(&entry.query.id).cloned()).collect()
    }

    /// `None` if the query is just being terminated.
    pub fn running(&self, entry: &QueryEntry) -> Option<RunningQuery> {
        let sink = &self.catalog.get(entry.query.target)?.relation;
        Some(RunningQuery {
            id: entry.query.id.clone(),
            statement: entry.statement.clone(),
            sink: sink.name.clone(),
            sink_topic: sink.topic().map(str::to_owned),
            status: self.statuses.get(&entry.query.id)?.clone(),
        })
    }

    pub fn explain(&self, entry: &QueryEntry) -> Explanation {
        let sink = self.catalog.get(entry.query.target).map(|sink| &sink.relation);
        let explanation = explanation(&self.catalog, &entry.query.plan, sink, &entry.statement);
        Explanation { running: self.running(entry), ..explanation }
    }

    fn describe(&self, entry: &RelationEntry) -> Result<Description> {
        let (catalog, id) = (&self.catalog, entry.relation.id);
        let topic = entry.relation.topic().filter(|_| self.extended);
        let topic = topic.map(|name| show::topic(self.engine, name.to_owned(), true));
        Ok(Description {
            entry: entry.clone(),
            extended: self.extended,
            readers: catalog.readers(id).filter_map(|query| self.running(query)).collect(),
            writers: catalog.writers(id).filter_map(|query| self.running(query)).collect(),
            dependents: catalog.dependents(id).map(|entry| entry.relation.name.clone()).collect(),
            topic: topic.transpose()?.flatten(),
        })
    }
}

impl Session {
    pub(super) fn describe(&self, name: &Ident, extended: bool) -> Result<Report> {
        let inspector = Inspector::new(&self.engine, extended)?;
        Ok(Report::Description(Box::new(inspector.describe(inspector.catalog.entry(name)?)?)))
    }

    pub(super) fn describe_all(&self, kind: RelationKind, extended: bool) -> Result<Report> {
        let inspector = Inspector::new(&self.engine, extended)?;
        let entries = show::by_name(&inspector.catalog, kind).into_iter();
        entries
            .map(|entry| inspector.describe(entry))
            .collect::<Result<_>>()
            .map(Report::Descriptions)
    }

    /// Explains a query by its id, or by the name of the relation that it defines.
    pub(super) fn explain_named(&self, name: &Ident, analyze: bool) -> Result<Report> {
        let inspector = Inspector::new(&self.engine, analyze)?;
        let catalog = &inspector.catalog;
        let defining = catalog.find(&name.name).and_then(|e| catalog.defining_query(e.relation.id));
        let entry = defining.map_or_else(|| catalog.query(name), Ok)?;
        let mut explanation = inspector.explain(entry);
        if let Some(running) = explanation.running.as_ref().filter(|_| analyze) {
            explanation.plan = measured(catalog, &entry.query.plan, &running.status.stages);
        }
        Ok(Report::Explanation(Box::new(explanation)))
    }

    /// Runs a `SELECT`, and explains it in place of showing its rows.
    pub(super) fn analyze(&self, statement: &Statement, text: &str) -> Result<Report> {
        let Statement::Query(query) = statement else {
            let error = freshet_sql::Error::new(
                Code::InvalidStatement,
                "EXPLAIN ANALYZE takes a SELECT or a running query",
            );
            return Err(error
                .hint("Run the statement, then give the name of what it made.")
                .into());
        };
        let bound = bind_select(query, &self.engine.catalog(), &self.settings())?;
        let stages = self.engine.runtime().analyze(&bound.select)?;
        let catalog = self.engine.catalog();
        let plan = measured(&catalog, &bound.select.plan, &stages);
        Ok(Report::Explanation(Box::new(Explanation {
            plan,
            ..explain_select(&catalog, bound, text)
        })))
    }

    pub(super) fn explain(&self, statement: &Statement, text: &str) -> Result<Report> {
        let explanation = self.plan(text, |planner| {
            let catalog = planner.catalog;
            let definition = match statement {
                Statement::Query(query) => {
                    let bound = bind_select(query, catalog, planner.settings)?;
                    return Ok(Some(explain_select(catalog, bound, text)));
                }
                Statement::CreateAs(create) => planner.create_as(create)?,
                Statement::InsertSelect { target, columns, properties, query } => {
                    planner.insert_select(target, columns, properties, query)?
                }
                _ => return Ok(None),
            };
            Ok(explain_definition(catalog, &definition))
        })?;
        let no_query = || {
            freshet_sql::Error::new(Code::InvalidStatement, "the statement would start no query")
                .hint("EXPLAIN takes a SELECT, a CREATE … AS, an INSERT … SELECT or a query's id.")
        };
        Ok(Report::Explanation(Box::new(explanation.ok_or_else(no_query)?)))
    }
}

fn explain_select(catalog: &Catalog, bound: BoundSelect, text: &str) -> Explanation {
    let role = |is_key| if is_key { Role::Key } else { Role::Value };
    let explanation = explanation(catalog, &bound.select.plan, None, text);
    let roles = bound.key_marks.into_iter().map(role).collect();
    Explanation { fields: bound.select.fields, roles, ..explanation }
}

/// The plan, with a line for each stage under the node that it works for.
fn measured(catalog: &Catalog, plan: &Plan, stages: &[StageMetrics]) -> String {
    let relation = |id: RelationId| catalog.get(id).map(|entry| &entry.relation);
    let line = |StageMetrics { name, rows_in, rows_out, busy, state_bytes, .. }: &StageMetrics| {
        format!("* {name}: {rows_in} rows in, {rows_out} out, {busy:.1?}, {state_bytes} bytes kept")
    };
    let notes = |node| stages.iter().rev().filter(|stage| stage.node == node).map(line).collect();
    plan.explain_with(&relation, &notes).to_string()
}

fn explain_definition(catalog: &Catalog, definition: &Definition) -> Option<Explanation> {
    let (entry, sink) = match definition.changes.as_slice() {
        [.., Change::PutRelation(sink), Change::PutQuery(entry)] => (entry, &**sink),
        [Change::PutQuery(entry)] => (entry, catalog.get(entry.query.target)?),
        _ => return None,
    };
    Some(explanation(catalog, &entry.query.plan, Some(&sink.relation), &entry.statement))
}

fn explanation(catalog: &Catalog, plan: &Plan, sink: Option<&Relation>, text: &str) -> Explanation {
    let relation = |id: RelationId| catalog.get(id).map(|entry| &entry.relation);
    let sources = plan.relations().into_iter().filter_map(relation);
    Explanation {
        running: None,
        statement: text.to_owned(),
        fields: plan.fields.clone(),
        roles: sink.map(|sink| sink.roles.clone()).unwrap_or_default(),
        window: sink.and_then(|sink| sink.window),
        sources: sources.map(|source| source.name.clone()).collect(),
        sink: sink.map(|sink| sink.name.clone()),
        plan: plan.explain(&relation).to_string(),
    }
}
