//! The engine: statements in, running queries and their results out.
//!
//! An [`Engine`] owns the catalog, the log and the [`runtime`]. Each client has a [`Session`],
//! which holds its settings and variables and executes its statements.

mod engine;
mod error;
pub mod runtime;
pub mod service;
mod session;

pub use engine::{Config, Engine, Topics};
pub use error::{Error, Result};
pub use runtime::network::Secret;
pub use session::{
    Answer, Done, FileAccess, Lookup, Outcome, Prepared, Print, Printed, Rehearsal, Session,
    Writes, report,
};
