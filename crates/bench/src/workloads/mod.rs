//! Queries and their inputs, a family to a file.

pub mod event_time;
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
}

/// At least 1.
pub fn scaled(count: u64, scale: f64) -> u64 {
    (count as f64 * scale).ceil() as u64
}
