//! A topic, and how its records are written.

use freshet_data::Type;

use crate::rows::{Part, VALUE, list, name, string};
use crate::value::Shape;

/// A topic to read or write. A plain name converts to one.
///
/// Values are JSON. A key that is a number, string or bytes is written as Kafka's own serializers
/// write it, and any other as JSON.
#[derive(Clone, Debug)]
pub struct Topic {
    /// Names, and values as SQL.
    properties: Vec<(String, String)>,
}

impl From<&str> for Topic {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl Topic {
    /// The topic of this name.
    pub fn new(name: &str) -> Self {
        Self { properties: Vec::new() }.with("KAFKA_TOPIC", name)
    }

    /// Creates the topic with this many partitions if it does not exist.
    pub fn partitions(self, partitions: u32) -> Self {
        self.set("PARTITIONS", partitions.to_string())
    }

    /// Takes event time from this field of the value, in milliseconds since 1970.
    pub fn timestamp(self, field: &str) -> Self {
        self.set("TIMESTAMP", format!("'{}'", name(field).replace('\'', "''")))
    }

    /// Sets any property of SQL's `WITH` clause, such as `VALUE_FORMAT` or `WATERMARK_DELAY`.
    pub fn with(self, property: &str, value: &str) -> Self {
        self.set(&property.to_uppercase(), string(value))
    }

    fn set(mut self, property: &str, value: String) -> Self {
        self.properties.retain(|(old, _)| old != property);
        self.properties.push((property.to_owned(), value));
        self
    }

    /// The `WITH` clause for a key of this type, if any, and the columns of the value.
    pub(crate) fn layout(&self, key: Option<&Type>, value: &Shape) -> (String, Part) {
        let key_format = match key {
            None => "'NONE'",
            Some(ty) if ty.is_nested() || *ty == Type::Boolean => "'JSON'",
            Some(_) => "'KAFKA'",
        };
        let stated = |property: &str| self.properties.iter().find(|(name, _)| name == property);
        let mut defaults = vec![("KEY_FORMAT", key_format), ("VALUE_FORMAT", "'JSON'")];
        defaults.retain(|(name, _)| stated(name).or(stated("FORMAT")).is_none());
        if value.fields().is_none() && stated("WRAP_SINGLE_VALUE").is_none() {
            defaults.push(("WRAP_SINGLE_VALUE", "false"));
        }
        let all = self.properties.iter().map(|(name, value)| (&**name, &**value)).chain(defaults);
        let clause =
            format!("WITH ({})", list(all.map(|(key, value)| format!("{}={value}", name(key)))));
        (clause, value.fields().map_or(Part::whole(VALUE), Part::spread))
    }
}
