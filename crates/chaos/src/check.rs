//! Compares what a disturbed engine has produced with what an undisturbed one has.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::bank::{APPENDED, UPDATED};

#[derive(Clone)]
pub struct Record {
    key: String,
    value: String,
}

#[derive(Clone)]
pub struct Results {
    pub views: Vec<String>,
    /// The records of each of [`APPENDED`].
    pub appended: Vec<Vec<Record>>,
    /// Those of [`UPDATED`], in order within each key.
    pub updated: Vec<Record>,
}

impl Record {
    pub fn new(key: Option<&[u8]>, value: Option<&[u8]>) -> Self {
        let key = key.unwrap_or_default().escape_ascii().to_string();
        Self { key, value: String::from_utf8_lossy(value.unwrap_or(b"null")).into_owned() }
    }

    fn line(&self) -> String {
        format!("{} {}", self.key, self.value)
    }
}

/// Each way in which the guarantee was broken.
pub fn violations(actual: &Results, expected: &Results, transfers: u64) -> Vec<String> {
    let mut found = Vec::new();
    let count = expected.appended[0].len();
    if count as u64 != transfers || expected.appended.iter().any(Vec::is_empty) {
        found.push(format!("the undisturbed run is incomplete: {count} of {transfers} transfers"));
    }
    for (index, name) in APPENDED.into_iter().enumerate() {
        let lines = |results: &Results| results.appended[index].iter().map(Record::line).collect();
        found.extend(difference(name, lines(actual), lines(expected)));
    }
    found.extend(difference(UPDATED, latest(&actual.updated), latest(&expected.updated)));
    found.extend(step_back(&actual.updated));
    found.extend(difference("the views", actual.views.clone(), expected.views.clone()));
    found
}

fn difference(what: &str, actual: Vec<String>, expected: Vec<String>) -> Option<String> {
    let mut surplus = BTreeMap::<String, i64>::new();
    for (lines, sign) in [(actual, 1), (expected, -1)] {
        lines.into_iter().for_each(|line| *surplus.entry(line).or_default() += sign);
    }
    let side = |(sign, label): (i64, &str)| {
        let lines = || surplus.iter().filter(|(_, count)| count.signum() == sign);
        let total: i64 = lines().map(|(_, count)| count.abs()).sum();
        Some(format!("{total} {label}, such as {}", lines().next()?.0))
    };
    let sides: Vec<_> =
        [(-1, "lost"), (1, "duplicated or wrong")].into_iter().filter_map(side).collect();
    (!sides.is_empty()).then(|| format!("{what}: {}", sides.join("; ")))
}

fn latest(records: &[Record]) -> Vec<String> {
    let by_key: BTreeMap<_, _> = records.iter().map(|record| (&record.key, record)).collect();
    by_key.into_values().map(Record::line).collect()
}

/// The first update that repeats or takes back an earlier one.
fn step_back(records: &[Record]) -> Option<String> {
    let mut versions = BTreeMap::new();
    let record = records.iter().find(|record| {
        let value = serde_json::from_str::<Value>(&record.value).unwrap_or_default();
        let version = value["VERSION"].as_u64();
        versions.insert(&record.key, version).flatten() >= version
    })?;
    Some(format!("{UPDATED}: an update goes back to {}", record.line()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_damage_is_found() {
        let record = |n| Record::new(Some(b"k"), Some(format!(r#"{{"VERSION":{n}}}"#).as_bytes()));
        let records = vec![record(1), record(2)];
        let appended = vec![records.clone(); APPENDED.len()];
        let good = Results { views: vec!["row".into()], appended, updated: records };
        let found = |damage: &dyn Fn(&mut Results)| {
            let mut actual = good.clone();
            damage(&mut actual);
            violations(&actual, &good, 2).concat()
        };
        assert_eq!(found(&|results| results.appended[1].reverse()), "");
        assert_eq!(found(&|results| drop(results.updated.remove(0))), "");
        assert!(found(&|results| drop(results.appended[1].pop())).contains("1 lost"));
        assert!(found(&|results| results.appended[2].push(record(1))).contains("1 duplicated"));
        assert!(found(&|results| results.updated.push(record(2))).contains("goes back"));
        assert!(found(&|results| drop(results.updated.pop())).contains("1 lost"));
        assert!(found(&|results| results.views.clear()).contains("the views"));
        assert!(violations(&good, &good, 3).concat().contains("incomplete"));
    }
}
