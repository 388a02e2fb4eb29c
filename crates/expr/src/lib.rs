//! Expressions and functions.
//!
//! An [`Expr`] is typed, plain data. Its constructors check types and settle the [`Semantics`];
//! [`Compiled`] turns it into code that runs over borrowed values. Each [`Function`] is declared
//! once. An [`AggregateCall`] makes the [`Accumulators`] that an operator keeps for its groups.

mod aggregate;
mod check;
mod context;
pub mod datetime;
mod display;
mod error;
mod eval;
mod expr;
mod fold;
mod function;
mod scalar;
mod script;

pub use aggregate::{Accumulators, AggregateCall, EXAMPLE_ROWS, Extreme};
pub use check::common_type;
pub use context::Context;
pub use error::{EvalError, Outcome, TypeError};
pub use eval::{Compiled, write_text};
pub use expr::{Arithmetic, Comparison, Conversion, Expr, Op, Overflow, Semantics};
pub use function::custom::{Custom, Fold, Implementation, Written};
pub use function::{Function, Kind, Overload, Param};
pub use script::{Script, ScriptAggregate};
