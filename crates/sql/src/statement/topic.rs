//! What a statement asks of a topic.

use freshet_formats::Encoding;
use freshet_plan::{Kind, Relation};

use super::properties::{Owner, Properties};
use crate::ast::Property;
use crate::{Code, Error, RelationEntry, Result, Span, TopicOptions};

/// Kafka's own limit.
const MAX_NAME_LENGTH: usize = 249;

/// A topic that must exist, and be as `options` say.
#[derive(Clone, Debug, PartialEq)]
pub struct TopicRequest {
    pub name: String,
    pub options: TopicOptions,
    pub retain: Retain,
    /// A query writes it, so it is created whatever `options` say.
    pub is_sink: bool,
    /// The topic whose partitions and replicas a new one copies, where `options` leave them open.
    pub like: Option<String>,
    /// The encodings whose schemas belong in the registry.
    pub schemas: Vec<Encoding>,
    /// Where the statement names it.
    pub span: Span,
}

/// Which records a new topic keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retain {
    Recent,
    LatestOfKey,
    RecentLatestOfKey,
}

impl TopicRequest {
    /// The request for a relation's topic, if it has one.
    pub(super) fn of(relation: &Relation, options: TopicOptions, span: Span) -> Option<Self> {
        let storage = relation.storage.as_ref()?;
        // The schemas of records in an envelope are for their producer to register.
        let registered = |encoding: &&Encoding| {
            encoding.format.needs_registry()
                && !encoding.fields.is_empty()
                && storage.envelope.is_none()
        };
        Some(Self {
            name: relation.topic()?.to_owned(),
            options,
            retain: match (relation.kind, relation.window) {
                (Kind::Stream, _) => Retain::Recent,
                (Kind::Table, None) => Retain::LatestOfKey,
                (Kind::Table, Some(_)) => Retain::RecentLatestOfKey,
            },
            is_sink: false,
            like: None,
            schemas: storage
                .key
                .iter()
                .chain([&storage.value])
                .filter(registered)
                .cloned()
                .collect(),
            span,
        })
    }

    /// Makes this the request of a query, whose topic takes after its first source's.
    pub(super) fn derived_from(mut self, source: Option<&RelationEntry>) -> Self {
        self.is_sink = true;
        if let Some(source) = source {
            self.like = source.relation.topic().map(str::to_owned);
            if self.retain != Retain::LatestOfKey {
                self.options.retention = self.options.retention.or(source.topic.retention);
            }
        }
        self
    }
}

/// The partitions and replicas that `ASSERT TOPIC … WITH` expects.
pub fn asserted_topic(properties: &[Property]) -> Result<TopicOptions> {
    let properties = Properties(properties);
    properties.check_names(Owner::TopicAssertion)?;
    options(properties, Kind::Stream, false)
}

pub(super) fn options(properties: Properties, kind: Kind, windowed: bool) -> Result<TopicOptions> {
    let retention = properties.integer("RETENTION_MS")?;
    if retention.is_some() && kind == Kind::Table && !windowed {
        let message = "RETENTION_MS does not apply to a table without windows";
        let error = properties.invalid("RETENTION_MS", message);
        return Err(error.hint("Its topic is compacted, and keeps the latest row of every key."));
    }
    Ok(TopicOptions {
        partitions: properties.positive("PARTITIONS")?,
        replicas: properties.positive("REPLICAS")?,
        retention,
    })
}

pub(super) fn check_name(topic: &str, span: Span) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    if topic.len() <= MAX_NAME_LENGTH
        && topic.chars().all(allowed)
        && !matches!(topic, "" | "." | "..")
    {
        return Ok(());
    }
    Err(Error::new(Code::InvalidProperty, format!("'{topic}' cannot name a topic")).at(span).hint(
        format!(
            "KAFKA_TOPIC takes up to {MAX_NAME_LENGTH} ASCII letters, digits, '.', '_' and '-'."
        ),
    ))
}
