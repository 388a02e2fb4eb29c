//! Parser, catalog, binder and optimizer.

pub mod ast;
mod catalog;
mod error;
mod optimize;
pub mod parameters;
mod parser;
mod query;
mod settings;
mod statement;

pub use catalog::{
    Catalog, Change, Chart, Dashboard, Executed, IndexEntry, Panel, QueryEntry, RelationEntry,
    SqlFunction, TopicOptions,
};
pub use error::{Code, Error, Result, Span, nearest};
pub use parser::{
    Kind as TokenKind, Lexer, MAX_DEPTH, MAX_DIGITS, MAX_STATEMENT_BYTES, StatementText, Variables,
    parse_expression, parse_prepared, parse_statement, parse_type, split,
};
pub use query::{
    BoundSelect, Persistent, Target, bind_constant, bind_panel, bind_persistent, bind_select,
};
pub use settings::{Accepts, Scope, Setting, Settings, ShownSetting, shown_value};
pub use statement::{
    Definition, Insert, InsertedRow, Modification, PlanError, Planned, Planner, Retain,
    TopicRequest, World, asserted_topic, schema_text,
};
