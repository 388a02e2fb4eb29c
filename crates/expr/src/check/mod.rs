//! The constructors that check types. Every typing rule is here, and every choice between the two
//! semantics that concerns an operator.

mod coerce;
mod logic;
mod nested;
mod numbers;
mod predicates;

pub use coerce::common_type;
pub(crate) use coerce::{as_decimal, decimal_type, is_widening};
pub(crate) use numbers::UNITS;
