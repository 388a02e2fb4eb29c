//! The stream of records that were set aside, which every engine's catalog starts with.

use freshet_data::{Field, Type};
use freshet_formats::{Encoding, Format};
use freshet_plan::{Kind, Location, Relation, RelationId, Role, Storage, Timing, Writer};

use super::{Catalog, Change, RelationEntry, TopicOptions};
use crate::schema_text;

const NAME: &str = "KSQL_PROCESSING_LOG";

impl Catalog {
    pub const PROCESSING_LOG: RelationId = RelationId(0);

    /// A catalog that holds the processing log and nothing else.
    pub fn new(service_id: &str) -> Self {
        let topic = format!("{service_id}ksql_processing_log");
        let fields = fields();
        let roles = vec![Role::Value; fields.len()];
        let statement = format!(
            "CREATE SOURCE STREAM {NAME} ({}) WITH (KAFKA_TOPIC='{topic}', VALUE_FORMAT='JSON');",
            schema_text(&fields, &roles)
        );
        let storage = Storage {
            location: Location::Topic(topic),
            key: Some(Encoding::key(Format::Kafka, Vec::new())),
            value: Encoding::value(Format::Json, fields.clone()),
            envelope: None,
        };
        let relation = Relation {
            id: Self::PROCESSING_LOG,
            name: NAME.to_owned(),
            kind: Kind::Stream,
            fields,
            roles,
            window: None,
            storage: Some(storage),
            timing: Timing::default(),
            writer: Writer::External,
        };
        let mut catalog = Self::default();
        catalog.apply(Change::PutRelation(Box::new(RelationEntry {
            relation,
            statement,
            read_only: true,
            topic: TopicOptions::default(),
            sources: Vec::new(),
            bounded: false,
        })));
        catalog
    }
}

/// ksqlDB's columns, then flat ones that are easier to query.
fn fields() -> Vec<Field> {
    let text = |name| Field::new(name, Type::String);
    let error = |name, members: &[&'static str]| {
        let member = |member: &&'static str| match *member {
            "CAUSE" => Field::new("CAUSE", Type::array(Type::String)),
            other => text(other),
        };
        Field::new(name, Type::Struct(members.iter().map(member).collect()))
    };
    let message = vec![
        Field::new("TYPE", Type::Int),
        error("DESERIALIZATIONERROR", &["TARGET", "ERRORMESSAGE", "RECORDB64", "CAUSE", "topic"]),
        error("RECORDPROCESSINGERROR", &["ERRORMESSAGE", "RECORD", "CAUSE"]),
        error("PRODUCTIONERROR", &["ERRORMESSAGE"]),
        error("SERIALIZATIONERROR", &["TARGET", "ERRORMESSAGE", "RECORD", "CAUSE", "topic"]),
        error("KAFKASTREAMSTHREADERROR", &["ERRORMESSAGE", "THREADNAME", "CAUSE"]),
    ];
    vec![
        text("LOGGER"),
        text("LEVEL"),
        Field::new("TIME", Type::BigInt),
        Field::new("MESSAGE", Type::Struct(message)),
        text("CAUSE"),
        text("QUERY"),
        text("SOURCE"),
        text("PLACE"),
        Field::new("PARTITION", Type::Int),
        Field::new("OFFSET", Type::BigInt),
        text("FILE"),
        Field::new("LINE", Type::BigInt),
        text("REASON"),
        text("RECORD"),
    ]
}
