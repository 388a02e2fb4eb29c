//! The JSON that `freshet test` reads and prints.

use std::fmt::Display;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::failure::{Failure, Result};
use crate::script::read_text;

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let blame = |error: &dyn Display| Failure::failed(format_args!("{}: {error}", path.display()));
    let json: Value = serde_json::from_str(&read_text(path)?).map_err(|error| blame(&error))?;
    serde_path_to_error::deserialize(&json).map_err(|error| blame(&error))
}

#[derive(Default, Deserialize)]
pub struct Given {
    /// Each is a [`Record`] or a [`Tick`].
    pub inputs: Vec<Value>,
    #[serde(default)]
    pub topics: Vec<Topic>,
    #[serde(default)]
    pub properties: Map<String, Value>,
}

#[derive(Deserialize)]
pub struct Tick {
    pub advance_clock_ms: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Topic {
    pub name: String,
    pub partitions: Option<u32>,
    pub replicas: Option<u32>,
    pub key_format: Option<String>,
    pub value_format: Option<String>,
    pub key_schema: Option<Value>,
    pub value_schema: Option<Value>,
    pub key_schema_id: Option<u32>,
    pub value_schema_id: Option<u32>,
    #[serde(default)]
    pub key_schema_references: Value,
    #[serde(default)]
    pub value_schema_references: Value,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub topic: String,
    #[serde(default)]
    pub key: Value,
    #[serde(default)]
    pub value: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headers: Option<Vec<Header>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Window {
    pub start: i64,
    pub end: i64,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub struct Header {
    #[serde(alias = "key")]
    pub key: String,
    /// In base64.
    #[serde(alias = "value")]
    pub value: Option<String>,
}

/// What happened, or what is expected to. An expectation may leave parts out.
#[derive(Serialize, Deserialize)]
pub struct Results {
    pub outputs: Option<Vec<Record>>,
    pub sources: Option<Vec<Source>>,
    pub queries: Option<Vec<Answer>>,
}

#[derive(Serialize, Deserialize)]
pub struct Source {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub schema: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub schema: Option<String>,
    pub rows: Vec<Value>,
}

/// A scalar without JSON's quotes.
pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}
