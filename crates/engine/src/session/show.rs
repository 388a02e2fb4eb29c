//! `SHOW`.

use freshet_sql::ast::{Listing, RelationKind};
use freshet_sql::{Catalog, RelationEntry};

use super::Session;
use super::describe::Inspector;
use super::report::{Index, Report, Topic};
use crate::{Engine, Result};

impl Session {
    pub(super) fn show(&self, what: Listing, extended: bool) -> Result<Report> {
        let engine = &self.engine;
        let relations = |kind| {
            if extended {
                return self.describe_all(kind, true);
            }
            Ok(Report::Relations(
                kind,
                by_name(&engine.catalog(), kind).into_iter().cloned().collect(),
            ))
        };
        Ok(match what {
            Listing::Streams => relations(RelationKind::Stream)?,
            Listing::Tables => relations(RelationKind::Table)?,
            Listing::Views => relations(RelationKind::View)?,
            Listing::Queries => {
                let inspector = Inspector::new(engine, extended)?;
                let queries = inspector.catalog.queries().into_iter();
                if extended {
                    Report::Explanations(queries.map(|entry| inspector.explain(entry)).collect())
                } else {
                    Report::Queries(queries.filter_map(|entry| inspector.running(entry)).collect())
                }
            }
            Listing::Watermarks => Report::Watermarks(Inspector::new(engine, true)?.statuses()),
            Listing::Cluster => {
                settle(engine, true)?;
                Report::Cluster(engine.members()?)
            }
            Listing::Topics { all } => {
                settle(engine, extended)?;
                let names =
                    engine.log().list()?.into_iter().filter(|name| all || !is_internal(name));
                let topics = names.filter_map(|name| topic(engine, name, extended).transpose());
                Report::Topics { topics: topics.collect::<Result<_>>()?, extended }
            }
            Listing::Properties => Report::Properties(self.settings().shown()),
            Listing::Functions => Report::Functions(super::functions::all(&engine.catalog())),
            Listing::Types => Report::Types(engine.catalog().types().clone().into_iter().collect()),
            Listing::Dashboards => {
                Report::Dashboards(engine.catalog().dashboards().values().cloned().collect())
            }
            Listing::Variables => {
                let owned = |(name, value): (&str, &str)| {
                    (name.to_owned(), freshet_sql::shown_value(name, value).to_owned())
                };
                Report::Variables(self.variables.iter().map(owned).collect())
            }
            Listing::Indexes => {
                let catalog = engine.catalog();
                let listed = catalog.indexes().iter().filter_map(|(name, index)| {
                    let table = catalog.get(index.relation)?.relation.name.clone();
                    Some(Index { name: name.clone(), table, columns: index.columns.clone() })
                });
                Report::Indexes(listed.collect())
            }
        })
    }
}

/// In a script, counts and watermarks are those after the input that precedes the statement.
pub(super) fn settle(engine: &Engine, shows_counts: bool) -> Result<()> {
    if shows_counts && !engine.is_following() {
        engine.runtime().drain()?;
    }
    Ok(())
}

pub(super) fn by_name(catalog: &Catalog, kind: RelationKind) -> Vec<&RelationEntry> {
    let mut entries: Vec<_> = catalog.entries().filter(|entry| entry.kind() == kind).collect();
    entries.sort_by_key(|entry| &entry.relation.name);
    entries
}

pub(super) fn topic(engine: &Engine, name: String, extended: bool) -> Result<Option<Topic>> {
    let Some(info) = engine.log().describe(&name)? else { return Ok(None) };
    let offsets = if extended { engine.log().offsets(&name)? } else { Vec::new() };
    Ok(Some(Topic { name, info, offsets }))
}

/// Whether a topic is one that Kafka, its tools or an engine keep for themselves.
fn is_internal(topic: &str) -> bool {
    const PREFIXES: &[&str] = &["__", "_confluent", "_freshet"];
    const NAMES: &[&str] = &["_schemas", "connect-configs", "connect-offsets", "connect-status"];
    NAMES.contains(&topic) || PREFIXES.iter().any(|prefix| topic.starts_with(prefix))
}
