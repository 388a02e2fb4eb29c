//! The server: one engine behind ksqlDB's REST API and the Postgres protocol.
//!
//! Both protocols share a [`Server`], which knows the users and the limits, and run statements
//! through a [`Client`], which keeps each user to its role.

mod client;
mod config;
mod console;
mod http;
mod listen;
mod postgres;
mod results;
mod server;
mod switchboard;
mod users;

pub use client::{Client, Error};
pub use config::{Config, Limits, Tls};
pub use listen::{Endpoint, Listening, Stopper};
pub use results::{Batch, Results, Row};
pub use server::Server;
pub use switchboard::Switchboard;
pub use users::{Role, User, Users, Verifier};

/// Why the server cannot start, or the users cannot be read or saved, in words for the operator.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(pub String);

impl SetupError {
    fn of(place: impl std::fmt::Display, cause: impl std::fmt::Display) -> Self {
        Self(format!("{place}: {cause}"))
    }
}

/// Nothing that is locked here is left half changed by a panic.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
