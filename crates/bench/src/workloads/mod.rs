//! Queries and their inputs, a family to a file.

pub mod event_time;
pub mod nexmark;
pub mod relational;
pub mod shop;

use freshet_plan::Kind;

use crate::dataset::Dataset;

/// Makes workloads, with their inputs' sizes multiplied by a scale.
pub type Family = fn(f64) -> Vec<Workload>;

pub struct Workload {
    /// Also selects the topology of a peer that takes no SQL.
    pub name: &'static str,
    pub inputs: Vec<Dataset>,
    /// Of the result.
    pub kind: Kind,
    /// Key columns come first, where Freshet writes them.
    pub query: String,
}

impl Workload {
    pub fn events(&self) -> u64 {
        self.inputs.iter().map(|input| input.rows).sum()
    }

    /// The query, or the one of its name among a peer's own.
    pub fn spelled(&self, own: &'static str) -> &str {
        named_queries(own).find(|(name, _)| *name == self.name).map_or(&self.query, |(_, own)| own)
    }
}

/// Each follows a blank line and a comment that starts with its name and a colon.
fn named_queries(file: &'static str) -> impl Iterator<Item = (&'static str, &'static str)> {
    file.split("\n\n-- ").skip(1).map(|entry| {
        let (comment, query) = entry.split_once('\n').expect("a query follows its comment");
        let (name, _) = comment.split_once(':').expect("a colon follows the name");
        (name, query.trim_end().trim_end_matches(';'))
    })
}

/// At least 1.
pub fn scaled(count: u64, scale: f64) -> u64 {
    (count as f64 * scale).ceil() as u64
}
