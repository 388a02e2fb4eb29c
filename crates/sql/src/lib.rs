//! Parser, catalog, binder and optimizer.

pub mod ast;
mod error;

pub use error::{Code, Error, Result, Span, nearest};
