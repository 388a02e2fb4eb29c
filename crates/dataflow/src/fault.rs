//! Rows that are set aside.

use freshet_data::{Field, Position};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Cause {
    Undecodable,
    Late,
    Expression,
    Unwritable,
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::Undecodable => "undecodable",
            Self::Late => "late",
            Self::Expression => "expression",
            Self::Unwritable => "unwritable",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fault {
    pub cause: Cause,
    pub reason: String,
    /// That of the record behind the row; [`Position::MIN`] if no one record is.
    pub position: Position,
    /// The packed row as the operator saw it, for when the record itself is out of reach.
    pub row: Vec<u8>,
    /// The first columns of `row`.
    pub fields: Arc<[Field]>,
}
