//! Java's date and time patterns, time zones and calendar arithmetic.
//!
//! Names are English and weeks are American (they start on Sunday, and week 1 holds January 1),
//! as on a JVM with the `en_US` locale. Years run from -9999 to 9999.

pub(crate) mod calendar;
mod field;
mod parse;
mod pattern;
mod print;
mod resolve;
#[cfg(test)]
mod tests;
mod zone;

pub use pattern::{Leniency, TimePattern};
pub use zone::Zone;

/// The error is a message for the user.
type Result<T> = std::result::Result<T, String>;
