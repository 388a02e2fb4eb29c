//! Dashboards: named lists of queries for the console to show.
//!
//! A panel keeps its query as text and holds on to nothing, so what it reads may be dropped.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dashboard {
    pub name: String,
    /// The statement that created it, as it was written.
    pub statement: String,
    /// No two have the same title.
    pub panels: Vec<Panel>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Panel {
    pub title: String,
    /// With `None`, the console chooses by the query's columns.
    pub chart: Option<Chart>,
    /// With its variables replaced.
    pub query: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Chart {
    Number,
    Table,
    Bars,
    Series,
}

impl Dashboard {
    pub const MOST_PANELS: usize = 64;
}
