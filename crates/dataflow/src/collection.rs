//! A plan's result while the dataflow is being built.

use std::rc::Rc;

use freshet_expr::Expr;

use crate::scan::Program;
use crate::stage::Edge;
use crate::tap::Inlet;
use crate::time::Clock;
use crate::trace::{Arrangement, Snapshot};

#[derive(Clone)]
pub struct Collection<'s> {
    pub edge: Edge<'s>,
    pub program: Program,
    pub clock: Clock,
    /// Set if the edge carries the changes of an arrangement: sorted, consolidated, and in at most
    /// one chunk an epoch.
    pub index: Option<Index>,
}

#[derive(Clone)]
pub struct Index {
    pub arrangement: Arrangement,
    /// How many packed columns the key has.
    pub key: usize,
    /// If the rows are unique, by how many of their first packed columns. At least `key`; any
    /// further ones begin the value, and are packed as keys are.
    pub identity: Option<usize>,
    /// The way in, if another dataflow maintains the arrangement.
    pub inlet: Option<Rc<Inlet>>,
}

impl Index {
    /// The rows that the edge had brought when the epoch began.
    pub fn before(&self, epoch: u64) -> Snapshot {
        self.inlet
            .as_ref()
            .map_or_else(|| self.arrangement.before(epoch), |inlet| inlet.before(epoch))
    }
}

impl Collection<'_> {
    /// Whether the rows are arranged by exactly these expressions, in this order.
    pub fn is_arranged_by(&self, key: &[Expr]) -> bool {
        let origins = key.iter().map(|expr| self.program.origin(expr.as_column()?));
        self.index.as_ref().is_some_and(|index| origins.eq((0..index.key).map(Some)))
    }

    /// Whether these columns are the ones that the arrangement tells its rows apart by.
    pub fn is_identified_by(&self, columns: &[usize]) -> bool {
        let mut origins: Vec<_> =
            columns.iter().map(|&column| self.program.origin(column)).collect();
        origins.sort_unstable();
        origins.dedup();
        let identity = self.index.as_ref().and_then(|index| index.identity);
        identity.is_some_and(|identity| origins.into_iter().eq((0..identity).map(Some)))
    }
}
