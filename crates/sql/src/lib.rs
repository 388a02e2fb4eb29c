//! Parser, catalog, binder and optimizer.

pub mod ast;
mod catalog;
mod error;
mod settings;

pub use catalog::{Catalog, Change, QueryEntry, RelationEntry, TopicOptions};
pub use error::{Code, Error, Result, Span, nearest};
pub use settings::{Accepts, Scope, Setting, Settings, ShownSetting};
