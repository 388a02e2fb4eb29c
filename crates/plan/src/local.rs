//! Collections that have a name within one plan.

use serde::{Deserialize, Serialize};

use crate::{Node, Plan};

/// A [`Node::Local`] reads the nearest [`Node::Let`] or [`Recursive`] above it that has its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LocalId(pub u32);

/// `WITH RECURSIVE`: the rows of `base`, those that `step` makes of them, those that it makes of
/// these, and so on, as a table. All three have the same column types.
///
/// `step` must pass [`Plan::is_linear_in`], and what it computes from each round must be
/// deterministic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recursive {
    pub id: LocalId,
    /// For messages.
    pub name: String,
    pub base: Plan,
    pub step: Plan,
    /// `UNION` and not `UNION ALL`.
    pub distinct: bool,
    /// The query fails if it takes more rounds than this.
    pub max_rounds: u64,
    /// Likewise if the rounds make more rows than this in one epoch on one worker.
    pub max_rows: u64,
}

impl Recursive {
    pub const MAX_ROUNDS: u64 = 100_000;
    pub const MAX_ROWS: u64 = 10_000_000;
}

impl Plan {
    pub fn reads_local(&self, local: LocalId) -> bool {
        match &self.node {
            Node::Local { id, .. } => *id == local,
            _ => self.inputs().into_iter().any(|input| input.reads_local(local)),
        }
    }

    /// Whether only maps, unions and joins lie above the reads of `local`, and each such join
    /// reads it on one side only, which it does not pad with NULL or merely test for a match.
    pub fn is_linear_in(&self, local: LocalId) -> bool {
        use crate::JoinKind::{Full, Inner, Right};
        match &self.node {
            Node::Local { .. } => true,
            Node::Map { input, .. } => input.is_linear_in(local),
            Node::Union { inputs } => inputs.iter().all(|input| input.is_linear_in(local)),
            Node::Join(join) => match [&join.left, &join.right].map(|s| s.reads_local(local)) {
                [true, false] => {
                    !matches!(join.kind, Right | Full) && join.left.is_linear_in(local)
                }
                [false, true] => {
                    matches!(join.kind, Inner | Right) && join.right.is_linear_in(local)
                }
                [left, _] => !left,
            },
            _ => !self.reads_local(local),
        }
    }
}
