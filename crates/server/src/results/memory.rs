//! What a shared query keeps for a client that joins it later.
//!
//! Invariant: [`Memory::recall`], followed by the batches that come after it, shows what a query
//! of the newcomer's own would have shown, but for a table's intermediate changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_data::{Packer, unpack};
use freshet_plan::{Kind, Node, Relation, Select, Start};

use super::Batch;

/// A query that would have to keep more takes no more newcomers.
const MOST_BYTES: usize = 16 << 20;
/// What an entry of a table costs beside its bytes.
const ENTRY_BYTES: usize = 96;

pub(super) struct Memory {
    kept: Kept,
    bytes: usize,
}

enum Kept {
    /// A newcomer wants only what is to come.
    Nothing,
    Stream(Vec<Arc<Batch>>),
    /// Without key columns, a row is its own key and may be there several times.
    Table {
        key: Option<Vec<usize>>,
        rows: BTreeMap<Vec<u8>, (Vec<u8>, usize)>,
    },
}

impl Memory {
    /// `None` if the query's rows depend on when it began.
    pub fn for_query(select: &Select, sources: &[&Relation]) -> Option<Self> {
        let reads_stream = sources.iter().any(|source| source.kind == Kind::Stream);
        // Windows leave such a table without a deletion.
        let forgets = sources.iter().any(|s| s.kind == Kind::Table && s.window.is_some());
        let mut is_stateless = true;
        select.plan.visit(&mut |plan| {
            is_stateless &=
                matches!(plan.node, Node::Records { .. } | Node::Map { .. } | Node::Union { .. });
        });
        let kept = match select.plan.kind() {
            _ if forgets => None,
            _ if reads_stream && select.start == Start::Latest => {
                is_stateless.then_some(Kept::Nothing)
            }
            Kind::Stream => Some(Kept::Stream(Vec::new())),
            Kind::Table => Some(Kept::Table { key: select.key.clone(), rows: BTreeMap::new() }),
        };
        Some(Self { kept: kept?, bytes: 0 })
    }

    /// `None` once there is too much to keep.
    pub fn with(mut self, batch: &Arc<Batch>) -> Option<Self> {
        match &mut self.kept {
            Kept::Nothing => {}
            Kept::Stream(batches) => {
                self.bytes += batch.size();
                batches.push(Arc::clone(batch));
            }
            Kept::Table { key, rows } => {
                let (mut identity, mut datums) = (Vec::new(), Vec::new());
                for row in batch.iter() {
                    identity.clear();
                    datums.clear();
                    datums.extend(row.datums());
                    match key {
                        Some(key) => {
                            Packer::key(&mut identity).extend(key.iter().map(|&k| datums[k]))
                        }
                        None => Packer::key(&mut identity).extend(datums.iter().copied()),
                    }
                    let size = |row: &[u8]| ENTRY_BYTES + identity.len() + row.len();
                    if !rows.contains_key(&identity) {
                        self.bytes += size(&[]);
                        rows.insert(identity.clone(), Default::default());
                    }
                    let (kept, count) = rows.get_mut(&identity).expect("it was just inserted");
                    self.bytes = self.bytes - kept.len() + row.bytes.len();
                    row.bytes.clone_into(kept);
                    *count = match (row.deleted, &key) {
                        (true, _) => count.saturating_sub(1),
                        (false, Some(_)) => 1,
                        (false, None) => *count + 1,
                    };
                    if *count == 0 {
                        self.bytes -= size(row.bytes);
                        rows.remove(&identity);
                    }
                }
            }
        }
        (self.bytes <= MOST_BYTES).then_some(self)
    }

    pub fn recall(&self) -> Vec<Arc<Batch>> {
        match &self.kept {
            Kept::Nothing => Vec::new(),
            Kept::Stream(batches) => batches.clone(),
            Kept::Table { rows, .. } => {
                let mut batches: Vec<Batch> = Vec::new();
                for row in rows.values().flat_map(|(row, count)| std::iter::repeat_n(row, *count)) {
                    if batches.last().is_none_or(Batch::is_full) {
                        batches.push(Batch::default());
                    }
                    batches.last_mut().expect("there is a batch").push(unpack(row), false);
                }
                batches.into_iter().map(Arc::new).collect()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use freshet_data::Datum;

    use super::*;

    fn table(key: Option<Vec<usize>>, changes: &[([i64; 2], bool)]) -> (Vec<Vec<i64>>, usize) {
        let mut batch = Batch::default();
        changes.iter().for_each(|(row, deleted)| batch.push(row.map(Datum::Int), *deleted));
        let memory = Memory { kept: Kept::Table { key, rows: BTreeMap::new() }, bytes: 0 };
        let memory = memory.with(&Arc::new(batch)).unwrap();
        let recalled = memory.recall();
        let rows = recalled.iter().flat_map(|batch| batch.iter());
        (rows.map(|row| row.datums().filter_map(Datum::int).collect()).collect(), memory.bytes)
    }

    #[test]
    fn a_key_keeps_its_last_row_and_a_keyless_row_its_count() {
        let changes = [([1, 5], false), ([1, 5], false), ([2, 6], false), ([1, 5], true)];
        assert_eq!(table(Some(vec![0]), &changes).0, [[2, 6]]);
        assert_eq!(table(None, &changes).0, [[1, 5], [2, 6]]);
        let replaced = [([1, 5], false), ([1, 1 << 40], false), ([1, 1 << 40], true)];
        assert_eq!(table(Some(vec![0]), &replaced), (vec![], 0));
    }
}
