//! Statements as they were written, before any name is resolved.
//!
//! Every name and expression has a span in the script. Spans take no part in equality, so two
//! mentions of one expression are equal wherever they stand.

mod dashboard;
mod expr;
mod query;
mod statement;

use std::fmt;

pub use dashboard::*;
pub use expr::*;
pub use query::*;
pub use statement::*;

use crate::Span;

/// A node with its place in the script.
#[derive(Clone, Debug)]
pub struct Spanned<T> {
    pub value: T,
    pub span: Span,
}

impl<T: PartialEq> PartialEq for Spanned<T> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

/// A name: upper-cased unless it was quoted.
#[derive(Clone, Debug)]
pub struct Ident {
    pub name: String,
    pub quoted: bool,
    pub span: Span,
}

impl PartialEq for Ident {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl fmt::Display for Ident {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// A type as written.
#[derive(Clone, Debug, PartialEq)]
pub enum DataType {
    /// A built-in type that holds no other, with synonyms resolved and `DECIMAL`'s bounds checked.
    Scalar(freshet_data::Type),
    Array(Box<DataType>),
    Map(Box<DataType>, Box<DataType>),
    Struct(Vec<(Ident, DataType)>),
    /// A name that `CREATE TYPE` may have given.
    Custom(Ident),
}
