//! What the joins of streams and of tables share.

use crate::call::{Call, Slot};
use crate::rows::Rows;
use crate::{Data, Topology};

/// How one input of a join reaches its closure.
pub(crate) struct Side<T> {
    pass: fn(&mut Call<'_>, &Rows, &str) -> Slot<T>,
    may_be_missing: bool,
}

pub(crate) fn present<T: Data>() -> Side<T> {
    Side { pass: |call, rows, side| call.part(&rows.value, side), may_be_missing: false }
}

pub(crate) fn optional<T: Data>() -> Side<Option<T>> {
    Side { pass: |call, rows, side| call.if_matched(rows, side), may_be_missing: true }
}

/// The rows of `left`, with the rows of `right` whose key is `on`.
pub(crate) struct Join<'r> {
    pub left: &'r Rows,
    pub right: &'r Rows,
    pub on: String,
    /// The `WITHIN` clause, or nothing.
    pub within: String,
}

impl Join<'_> {
    pub fn rows<A: Data, B: Data, R: Data>(
        self,
        topology: &Topology,
        (first, second): (Side<A>, Side<B>),
        join: impl Fn(A, B) -> R + Send + Sync + 'static,
    ) -> Rows {
        let Self { left, right, on, within } = self;
        let mut call = Call::new(topology);
        let slots = ((first.pass)(&mut call, left, "L"), (second.pass)(&mut call, right, "R"));
        let value = call.binary("JOIN", slots, join);
        let rest =
            |kind| format!("{kind} JOIN {} R {within} ON {}", right.from, right.key.equals(&on));
        if first.may_be_missing {
            let key = format!("COALESCE({on}, {})", right.key.of("R"));
            return left.rekeyed(&key, &value, &rest("FULL"));
        }
        left.with_value(&value, &rest(if second.may_be_missing { "LEFT" } else { "INNER" }))
    }
}
