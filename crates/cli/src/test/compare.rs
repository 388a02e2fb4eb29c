//! How a test's results differ from those expected.
//!
//! Each key's records must come in the expected order, but the order between keys is free.

use std::collections::HashSet;
use std::fmt::Write;

use freshet_data::Decimal;
use serde::Serialize;
use serde_json::Value;

use super::files::{Answer, Record, Results, Source};

/// One paragraph for each difference. `tables` are the topics that hold tables.
pub fn differences(expected: &Results, actual: &Results, tables: &HashSet<String>) -> Vec<String> {
    let mut found = Vec::new();
    if let (Some(expected), Some(actual)) = (&expected.outputs, &actual.outputs) {
        let histories = histories(expected, actual).into_iter();
        found.extend(histories.filter_map(|history| history.difference(tables)));
    }
    if let (Some(expected), Some(actual)) = (&expected.sources, &actual.sources) {
        found.extend(expected.iter().filter_map(|expected| source(expected, actual)));
    }
    if let (Some(expected), Some(actual)) = (&expected.queries, &actual.queries) {
        if expected.len() != actual.len() {
            found.push(format!(
                "queries\n{}{}",
                line('-', &expected.len()),
                line('+', &actual.len())
            ));
        }
        let pairs = expected.iter().zip(actual).zip(1..);
        found.extend(pairs.filter_map(|((expected, actual), number)| {
            answer(expected, actual).map(|lines| format!("query {number}\n{lines}"))
        }));
    }
    found
}

/// The records of one key.
struct History<'a> {
    first: &'a Record,
    /// Expected, then actual.
    sides: [Vec<&'a Record>; 2],
}

/// A topic that is not expected to have any record is left out, unless no topic is.
fn histories<'a>(expected: &'a [Record], actual: &'a [Record]) -> Vec<History<'a>> {
    let topics: HashSet<_> = expected.iter().map(|record| &record.topic).collect();
    let actual = actual.iter().filter(|record| topics.is_empty() || topics.contains(&record.topic));
    let mut histories: Vec<History<'_>> = Vec::new();
    for (side, record) in expected.iter().map(|r| (0, r)).chain(actual.map(|r| (1, r))) {
        let known = histories.iter().position(|History { first, .. }| {
            (&first.topic, first.window) == (&record.topic, record.window)
                && same(&first.key, &record.key)
        });
        let index = known.unwrap_or_else(|| {
            histories.push(History { first: record, sides: Default::default() });
            histories.len() - 1
        });
        histories[index].sides[side].push(record);
    }
    histories
}

impl History<'_> {
    fn difference(mut self, tables: &HashSet<String>) -> Option<String> {
        let Record { topic, key, window, .. } = self.first;
        if tables.contains(topic) {
            // Only what changes the row counts.
            for records in &mut self.sides {
                records.dedup_by(|next, last| same(&last.value, &next.value));
                records.drain(..usize::from(records.first().is_some_and(|r| r.value.is_null())));
            }
        }
        let [expected, actual] = &self.sides;
        let mut lines = String::new();
        for index in 0..expected.len().max(actual.len()) {
            let (expected, actual) = (expected.get(index), actual.get(index));
            if !expected.zip(actual).is_some_and(|(expected, actual)| same_record(expected, actual))
            {
                _ = writeln!(lines, "  record {}", index + 1);
                lines.extend(expected.map(|record| line('-', record)));
                lines.extend(actual.map(|record| line('+', record)));
            }
        }
        let window = window.map(|window| format!(", window {} to {}", window.start, window.end));
        let window = window.unwrap_or_default();
        (!lines.is_empty()).then(|| format!("topic {topic}, key {key}{window}\n{lines}"))
    }
}

fn same_record(expected: &Record, actual: &Record) -> bool {
    let untimed = expected.timestamp.is_none() || expected.value.is_null();
    same(&expected.value, &actual.value)
        && (untimed || expected.timestamp == actual.timestamp)
        && (expected.headers.is_none() || expected.headers == actual.headers)
}

fn source(expected: &Source, actual: &[Source]) -> Option<String> {
    let named = |name: &str| actual.iter().find(|source| source.name == name);
    let actual = named(&expected.name).or_else(|| named(&expected.name.to_uppercase()));
    let fits = actual.is_some_and(|actual| {
        expected.kind.eq_ignore_ascii_case(&actual.kind)
            && same_schema(expected.schema.as_deref(), actual.schema.as_deref())
    });
    let actual = actual.map(|actual| line('+', actual)).unwrap_or_default();
    (!fits).then(|| format!("source {}\n{}{actual}", expected.name, line('-', expected)))
}

/// Rows may come in any order.
fn answer(expected: &Answer, actual: &Answer) -> Option<String> {
    let mut lines = String::new();
    if !same_schema(expected.schema.as_deref(), actual.schema.as_deref()) {
        lines = line('-', &expected.schema) + &line('+', &actual.schema);
    }
    let mut unmatched: Vec<_> = actual.rows.iter().collect();
    for row in &expected.rows {
        match unmatched.iter().position(|other| same(row, other)) {
            Some(index) => _ = unmatched.remove(index),
            None => lines += &line('-', row),
        }
    }
    lines.extend(unmatched.into_iter().map(|row| line('+', row)));
    Some(lines).filter(|lines| !lines.is_empty())
}

/// Quotes, case, spaces and the synonyms of types make no difference.
fn same_schema(expected: Option<&str>, actual: Option<&str>) -> bool {
    let words = |schema: &str| -> Vec<String> {
        let schema = schema.to_uppercase();
        let words = schema.split(|next: char| !next.is_alphanumeric() && next != '_');
        let plain = |word| match word {
            "" | "PRIMARY" => None,
            "INT" => Some("INTEGER".into()),
            "VARCHAR" => Some("STRING".into()),
            other => Some(String::from(other)),
        };
        words.filter_map(plain).collect()
    };
    expected.is_none_or(|expected| Some(words(expected)) == actual.map(words))
}

/// An expected name may be in lower case, and an expected decimal in quotes.
fn same(expected: &Value, actual: &Value) -> bool {
    const DOUBLE_TOLERANCE: f64 = 1e-6;
    let decimal = |text: &str| text.parse::<Decimal>().ok();
    match (expected, actual) {
        (Value::Object(expected), Value::Object(actual)) => {
            let field = |name: &str| actual.get(name).or_else(|| actual.get(&name.to_uppercase()));
            expected.len() == actual.len()
                && expected.iter().all(|(name, value)| field(name).is_some_and(|v| same(value, v)))
        }
        (Value::Array(expected), Value::Array(actual)) => {
            expected.len() == actual.len() && expected.iter().zip(actual).all(|(a, b)| same(a, b))
        }
        (Value::Number(expected), Value::Number(actual)) => {
            let close = match (expected.as_f64(), actual.as_f64()) {
                (Some(a), Some(b)) => actual.is_f64() && (a - b).abs() < DOUBLE_TOLERANCE,
                _ => false,
            };
            close || decimal(expected.as_str()).is_some_and(|a| Some(a) == decimal(actual.as_str()))
        }
        (Value::String(expected), Value::Number(actual)) if actual.is_f64() => {
            decimal(expected).is_some_and(|expected| Some(expected) == decimal(actual.as_str()))
        }
        _ => expected == actual,
    }
}

fn line(sign: char, value: &impl Serialize) -> String {
    format!("  {sign} {}\n", serde_json::to_string(value).expect("all keys are strings"))
}
