//! The aggregates' declarations.

use super::{Count, Method, Resolved};
use crate::function::Param::{Any, BigInt};
use crate::{Function, Kind, Overload};

/// The rows that the aggregates' examples read, in order, as `(n INT, s STRING)`.
pub const EXAMPLE_ROWS: [(i64, &str); 4] = [(3, "a"), (1, "b"), (3, "a"), (9, "c")];

pub(crate) const FUNCTIONS: &[Function] = &[Function {
    name: "COUNT",
    aliases: &[],
    kind: Kind::Aggregate,
    category: "Aggregates",
    doc: "The number of rows, or of those where the argument is not NULL.",
    example: ("COUNT(*)", "4"),
    overloads: &[Overload::aggregate(&[Any], BigInt, |args, _| {
        let method = Method::Count(Count);
        Ok(Resolved { method, args, parameters: Vec::new(), counts_distinct: false, ty: None })
    })
    .variadic()],
}];
