//! The `WITH` list: which properties a statement takes, and their values as typed data.

use std::fmt::Display;
use std::str::FromStr;

use freshet_plan::Millis;

use crate::ast::{Literal, Property};
use crate::error::listed;
use crate::{Code, Error, Result, Span};

/// The properties of a topic and of how its records are written.
const TOPIC: &[&str] = &[
    "KAFKA_TOPIC",
    "PARTITIONS",
    "REPLICAS",
    "RETENTION_MS",
    "KEY_FORMAT",
    "KEY_DELIMITER",
    "KEY_SCHEMA_ID",
    "KEY_SCHEMA_FULL_NAME",
    "KEY_PROTOBUF_NULLABLE_REPRESENTATION",
    "VALUE_SCHEMA_ID",
    "VALUE_SCHEMA_FULL_NAME",
    "VALUE_AVRO_SCHEMA_FULL_NAME",
    "VALUE_PROTOBUF_NULLABLE_REPRESENTATION",
    "WRAP_SINGLE_VALUE",
];
const VALUES: &[&str] = &["FORMAT", "VALUE_FORMAT", "VALUE_DELIMITER"];
const TIME: &[&str] = &[
    "TIMESTAMP",
    "TIMESTAMP_FORMAT",
    "WATERMARK_DELAY",
    "IDLE_TIMEOUT",
    "MAX_CLOCK_SKEW",
    "STATE_TTL",
];
const SOURCE: &[&str] = &["TIME_DOMAIN", "ENVELOPE"];
const SOURCE_TOPIC: &[&str] =
    &["WINDOW_TYPE", "WINDOW_SIZE", "SOURCE_CONNECTOR", "SOURCED_BY_CONNECTOR"];
const FILE: &[&str] = &["FILE"];
const SOURCE_FILE: &[&str] = &["GROWING", "ENCODING", "DATE_ORDER", "DECIMAL_SEPARATOR"];

/// What a `WITH` list belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Owner {
    TopicSource,
    FileSource,
    TopicSink,
    FileSink,
    View,
    Insert,
    TopicAssertion,
}

impl Owner {
    const ALL: [Self; 7] = [
        Self::TopicSource,
        Self::FileSource,
        Self::TopicSink,
        Self::FileSink,
        Self::View,
        Self::Insert,
        Self::TopicAssertion,
    ];

    fn names(self) -> impl Iterator<Item = &'static str> + Clone {
        let groups: &[&[&str]] = match self {
            Self::TopicSource => &[VALUES, TOPIC, TIME, SOURCE, SOURCE_TOPIC],
            Self::FileSource => &[FILE, VALUES, TIME, SOURCE, SOURCE_FILE],
            Self::TopicSink => &[TOPIC, VALUES, TIME],
            Self::FileSink => &[FILE, VALUES, TIME],
            Self::View => &[TIME],
            Self::Insert => &[&["QUERY_ID"]],
            Self::TopicAssertion => &[&["PARTITIONS", "REPLICAS"]],
        };
        groups.iter().copied().flatten().copied()
    }

    fn description(self) -> &'static str {
        match self {
            Self::TopicSource => "a source that reads a topic",
            Self::FileSource => "a source that reads a file",
            Self::TopicSink => "a query that writes a topic",
            Self::FileSink => "a query that writes a file",
            Self::View => "a materialized view",
            Self::Insert => "INSERT INTO",
            Self::TopicAssertion => "ASSERT TOPIC",
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Properties<'a>(pub &'a [Property]);

impl<'a> Properties<'a> {
    /// Refuses the properties that `owner` does not take.
    pub fn check_names(self, owner: Owner) -> Result<()> {
        let takes = |owner: Owner, name: &str| owner.names().any(|known| known == name);
        let Some(Property { name, .. }) = self.0.iter().find(|p| !takes(owner, &p.name.name))
        else {
            return Ok(());
        };
        let refuse = |message: String| Error::new(Code::InvalidProperty, message).at(name.span);
        Err(if name.name == "CLEANUP_POLICY" {
            refuse("CLEANUP_POLICY cannot be set".into())
                .hint("A stream's topic deletes old records, and a table's topic is compacted.")
        } else if Owner::ALL.iter().any(|other| takes(*other, &name.name)) {
            refuse(format!("{name} does not apply to {}", owner.description()))
        } else {
            let known = Owner::ALL.into_iter().flat_map(Owner::names);
            let mut fuller =
                known.clone().filter(|known| known.split('_').any(|word| word == name.name));
            let hint = match fuller.next() {
                Some(known) => format!("Did you mean \"{known}\"?"),
                None if self.has("FILE") => format!("A file takes {}.", listed(owner.names())),
                None => {
                    "The commonest are KAFKA_TOPIC or FILE, VALUE_FORMAT, PARTITIONS and TIMESTAMP."
                        .into()
                }
            };
            refuse(format!("there is no property {name}"))
                .hint(hint)
                .did_you_mean(&name.name, known)
        })
    }

    fn get(self, name: &str) -> Option<&'a Property> {
        self.0.iter().find(|property| property.name.name == name)
    }

    pub fn has(self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// The place of the first of these properties that is stated.
    pub fn span(self, names: &[&str]) -> Option<Span> {
        let property = names.iter().find_map(|name| self.get(name))?;
        Some(property.name.span.to(property.value.span))
    }

    /// An error that points at the property.
    pub fn invalid(self, name: &str, message: impl Display) -> Error {
        Error { span: self.span(&[name]), ..Error::new(Code::InvalidProperty, message.to_string()) }
    }

    /// Refuses two properties that say the same thing.
    pub fn exclude(self, first: &str, second: &str) -> Result<()> {
        if self.has(first) && self.has(second) {
            return Err(self.invalid(second, format!("{first} and {second} cannot both be set")));
        }
        Ok(())
    }

    fn read<T>(
        self,
        name: &str,
        wanted: &str,
        read: impl FnOnce(&'a Literal) -> Option<T>,
    ) -> Result<Option<T>> {
        let invalid = || self.invalid(name, format!("{name} must be {wanted}"));
        self.get(name).map(|property| read(&property.value.value).ok_or_else(invalid)).transpose()
    }

    pub fn text(self, name: &str) -> Result<Option<&'a str>> {
        self.read(name, "a string in single quotes", |value| match value {
            Literal::String(text) => Some(text.as_str()),
            _ => None,
        })
    }

    pub fn flag(self, name: &str) -> Result<Option<bool>> {
        self.read(name, "true or false", |value| match value {
            Literal::Boolean(flag) => Some(*flag),
            Literal::String(text) => text.trim().to_ascii_lowercase().parse().ok(),
            _ => None,
        })
    }

    pub fn integer(self, name: &str) -> Result<Option<i64>> {
        self.read(name, "a whole number", integer)
    }

    /// A number from 1 up that Kafka's 32-bit fields can hold.
    pub fn positive(self, name: &str) -> Result<Option<u32>> {
        self.read(name, "a whole number above 0", |value| {
            let number = i32::try_from(integer(value)?).ok()?;
            (number > 0).then_some(number.unsigned_abs())
        })
    }

    pub fn duration(self, name: &str) -> Result<Option<Millis>> {
        let wanted = "a duration such as '5 SECONDS', in MILLISECONDS, SECONDS, MINUTES, HOURS \
                      or DAYS";
        self.read(name, wanted, |value| match value {
            Literal::String(text) => duration(text),
            _ => None,
        })
    }

    /// The one of `words` that the value is, in any case.
    pub fn word(self, name: &str, words: &[&'static str]) -> Result<Option<&'static str>> {
        self.read(name, &format!("'{}'", words.join("' or '")), |value| match value {
            Literal::String(text) => words.iter().copied().find(|w| w.eq_ignore_ascii_case(text)),
            _ => None,
        })
    }

    pub fn parse<T: FromStr<Err: Display>>(self, name: &str) -> Result<Option<T>> {
        let parse = |text: &str| text.parse().map_err(|why| self.invalid(name, why));
        self.text(name)?.map(parse).transpose()
    }
}

fn integer(value: &Literal) -> Option<i64> {
    match value {
        Literal::Integer(number) => Some(*number),
        Literal::String(text) => text.trim().parse().ok(),
        _ => None,
    }
}

fn duration(text: &str) -> Option<Millis> {
    let (count, unit) = text.trim().split_once(char::is_whitespace)?;
    let unit = unit.trim().to_ascii_uppercase();
    let length = match unit.strip_suffix('S').unwrap_or(&unit) {
        "MILLISECOND" => 1,
        "SECOND" => 1_000,
        "MINUTE" => 60_000,
        "HOUR" => 3_600_000,
        "DAY" => 86_400_000,
        _ => return None,
    };
    Millis::from(count.parse::<u32>().ok()?).checked_mul(length)
}
